//! Scans: a global search along each axis in turn, from the best optimum. Where variables hardly
//! interact, this solves each for a few dozen evaluations.

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use rand::seq::SliceRandom;
use serde::{Deserialize, Serialize};

use super::{Account, Claim, Context, Move, Situation};
use crate::problem::Sample;
use crate::search::local::{Optimum, RefineOptions, scan_axis};
use crate::search::runtime::{Evaluator, Task};

/// A better point nearer than this is taken to be in the same basin.
const NEAR: f64 = 0.005;

#[derive(Default, Deserialize, Serialize)]
pub struct Scans {
    /// A second one at the same time would only repeat the first.
    is_running: Cell<bool>,
    /// The axes that the last scan did not get to, which the next one takes first.
    unscanned: RefCell<Vec<usize>>,
}

impl Move for Scans {
    fn claim(&self, at: &Situation, account: &Account) -> Option<Claim> {
        /// Before a scan has found anything, and after. Most problems' variables do interact.
        const SHARE_BEFORE_FIND: f64 = 0.2;
        const SHARE_AFTER_FIND: f64 = 2.0;
        /// In steps of refinement.
        const HANDICAP: f64 = 0.6;
        // With gradients, inheritance does the same for less.
        let applies = at.basins > 0 && at.axes > 1 && !at.has_gradients && !at.is_discrete;
        let is_hopeful = account.has_found() || at.tied <= 1;
        let share = if account.has_found() { SHARE_AFTER_FIND } else { SHARE_BEFORE_FIND };
        (applies && is_hopeful && !self.is_running.get())
            .then_some(Claim { share, handicap: HANDICAP * at.step_effort })
    }

    fn start<'a>(&'a self, context: Context<'a>, _: &Situation) -> Option<Task<'a>> {
        let best = context.best()?;
        self.is_running.set(true);
        Some(Task::simple(async move {
            self.unscanned.replace(scan(context, &best, self.unscanned.take()).await);
            self.is_running.set(false);
        }))
    }
}

/// Returns the axes that are still `unscanned`.
async fn scan(context: Context<'_>, best: &Optimum, mut unscanned: Vec<usize>) -> Vec<usize> {
    /// Until scans have paid, one ends after so many axes without a gain, and so many more for each
    /// gain: where variables interact, a few axes are enough to show it.
    const FIRST_PATIENCE: usize = 5;
    const PATIENCE_PER_GAIN: usize = 2;
    let mut axes: Vec<usize> = (0..context.evaluator.dimensions()).collect();
    axes.shuffle(&mut *context.evaluator.rng());
    if unscanned.is_empty() {
        unscanned.clone_from(&axes);
    }
    axes.sort_by_key(|axis| unscanned.contains(axis));
    let mut patience = if context.account().has_found() { axes.len() } else { FIRST_PATIENCE };
    let mut here = best.sample.clone();
    while let Some(axis) = axes.pop_if(|_| patience > 0) {
        match better_along(context.evaluator, &here, axis).await {
            Some(better) => (here, patience) = (better, patience + PATIENCE_PER_GAIN),
            None => patience -= 1,
        }
    }
    if !Rc::ptr_eq(&here, &best.sample) {
        let inverse_curvature = best.inverse_curvature;
        context.refine(here, RefineOptions { inverse_curvature, ..context.options(NEAR) }).await;
    }
    unscanned.retain(|axis| axes.contains(axis));
    unscanned
}

/// A better point on the line through `here`, in another basin.
async fn better_along(
    evaluator: Evaluator<'_>,
    here: &Rc<Sample>,
    axis: usize,
) -> Option<Rc<Sample>> {
    let line = scan_axis(evaluator, here, axis, |sample| sample.score.value, true).await;
    let best = line.into_iter().min_by(|a, b| a.score.order(b.score))?;
    let is_elsewhere = (best.position[axis] - here.position[axis]).abs() > NEAR;
    (best.score < here.score && is_elsewhere).then_some(best)
}
