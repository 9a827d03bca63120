//! Finds out whether a program is noisy, by calling its best point again up to three times.

use std::cell::Cell;

use crate::search::runtime::{Evaluator, Task};
use crate::search::settings::Noise;

#[derive(Default)]
pub struct Detection {
    repeats: Cell<u32>,
    /// The evaluation whose point was last repeated.
    last: Cell<u64>,
}

impl Detection {
    /// The first repeat comes at once. Noise may be absent there, or hidden in whole counts, so the others
    /// come when the best point is an optimum, and when it has changed again much later or the run `is_ending`.
    pub fn task<'a>(
        &'a self,
        evaluator: Evaluator<'a>,
        has_optimum: bool,
        is_ending: bool,
    ) -> Option<Task<'a>> {
        const MUCH_LATER: u64 = 3;
        /// A change within this share of the value is the rounding of sums taken in another order.
        const ROUNDING: f64 = 1e-11;
        let (run, best) = (evaluator.run, evaluator.best()?);
        let is_due = match self.repeats.get() {
            0 => true,
            1 => has_optimum,
            2 => is_ending || best.number > MUCH_LATER * self.last.get(),
            _ => false,
        };
        if let Noise::Given(_) = run.settings.noise {
            run.expect_noise();
            return Some(Task::simple(async {}));
        } else if !is_due
            || run.settings.noise == Noise::None
            || !run.traits.dear
            || !run.forget(&best.point)
        {
            return None;
        }
        self.repeats.update(|repeats| repeats + 1);
        self.last.set(run.counts().evaluations);
        Some(Task::simple(async move {
            let again = evaluator.score_points(std::slice::from_ref(&best.point)).await.remove(0);
            let differ = |a: f64, b: f64| (a - b).abs() > ROUNDING * a.abs().max(b.abs());
            let has_changed = differ(again.score.value, best.score.value)
                || again.constraints.iter().zip(&best.constraints).any(|(&a, &b)| differ(a, b));
            if has_changed && best.number == 0 {
                // A table may be rounded or out of date, which says nothing of noise.
                run.distrust_known(again);
                self.repeats.set(0);
            } else if has_changed && again.score.is_defined() {
                run.expect_noise();
            }
        }))
    }
}
