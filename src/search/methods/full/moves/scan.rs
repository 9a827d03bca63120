//! Scans: a global search along each axis in turn, from the best optimum. Where variables hardly
//! interact, this solves each for a few dozen evaluations.

use std::cell::Cell;
use std::rc::Rc;

use rand::RngExt;
use rand::seq::SliceRandom;
use serde::{Deserialize, Serialize};

use super::{Account, Claim, Context, Move, Situation};
use crate::problem::{Detail, Sample};
use crate::search::local::{Optimum, RefineOptions};
use crate::search::runtime::{Evaluator, Task};
use crate::vector::{quantile, ranking};

/// An axis gets so many rounds of so many points. More finds narrower dips, on fewer axes.
const ROUNDS: usize = 10;
const POINTS_PER_ROUND: usize = 6;
/// A better point nearer than this is taken to be in the same basin.
const NEAR: f64 = 0.005;

#[derive(Default, Deserialize, Serialize)]
pub struct Scans {
    /// A second one at the same time would only repeat the first.
    is_running: Cell<bool>,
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
            scan(context, &best).await;
            self.is_running.set(false);
        }))
    }
}

async fn scan(context: Context<'_>, best: &Optimum) {
    /// Until scans have paid, one ends after so many axes without a gain, and so many more for each
    /// gain: where variables interact, a few axes are enough to show it.
    const FIRST_PATIENCE: usize = 3;
    const PATIENCE_PER_GAIN: usize = 2;
    let mut axes: Vec<usize> = (0..context.evaluator.dimensions()).collect();
    axes.shuffle(&mut *context.evaluator.rng());
    let mut patience = if context.account().has_found() { axes.len() } else { FIRST_PATIENCE };
    let mut here = best.sample.clone();
    while let Some(axis) = axes.pop().filter(|_| patience > 0) {
        match scan_axis(context.evaluator, &here, axis).await {
            Some(better) => (here, patience) = (better, patience + PATIENCE_PER_GAIN),
            None => patience -= 1,
        }
    }
    if !Rc::ptr_eq(&here, &best.sample) {
        let inverse_curvature = best.inverse_curvature;
        context.refine(here, RefineOptions { inverse_curvature, ..context.options(NEAR) }).await;
    }
}

/// A better point on the line through `here`, in another basin.
async fn scan_axis(evaluator: Evaluator<'_>, here: &Rc<Sample>, axis: usize) -> Option<Rc<Sample>> {
    const FIRST_POINTS: usize = 2 * POINTS_PER_ROUND;
    let (bounds, phase) = (&evaluator.axes()[axis], evaluator.rng().random::<f64>());
    let evenly = (0..FIRST_POINTS).map(|k| bounds.start + (k as f64 + phase) / FIRST_POINTS as f64);
    let mut places: Vec<f64> = evenly.chain([bounds.start, bounds.start + 1.0]).collect();
    let moved = |place: f64| {
        let mut position = here.position.clone();
        position[axis] = place;
        position
    };
    let mut line = vec![here.clone()];
    for _ in 0..ROUNDS {
        line.extend(
            evaluator.score_all(places.into_iter().map(moved).collect(), Detail::Value).await,
        );
        line.retain(|sample| sample.score.is_feasible());
        line.sort_by(|a, b| a.position[axis].total_cmp(&b.position[axis]));
        line.dedup_by_key(|sample| sample.position[axis]);
        let profile = line.iter().map(|sample| (sample.position[axis], sample.score.value));
        places = likeliest_dips(&profile.collect::<Vec<_>>())?;
    }
    let best = line.into_iter().min_by(|a, b| a.score.order(b.score))?;
    let is_elsewhere = (best.position[axis] - here.position[axis]).abs() > NEAR;
    (best.score < here.score && is_elsewhere).then_some(best)
}

/// The middles of the gaps in a profile of places and values where the gentlest parabola would dip
/// below the least value (STEP: Swarzberg, Seront and Bersini, 1994).
fn likeliest_dips(profile: &[(f64, f64)]) -> Option<Vec<f64>> {
    /// The parabolas aim below the least value by this share of its lead over this quantile. Less
    /// would only make the least value more exact, and more would ignore it.
    const AIM_SHARE: f64 = 0.04;
    const AIM_QUANTILE: f64 = 0.3;
    let mut values: Vec<f64> = profile.iter().map(|&(_, value)| value).collect();
    values.sort_by(f64::total_cmp);
    let aim = values.first()? - AIM_SHARE * (quantile(&values, AIM_QUANTILE) - values[0]);
    let steepness = |gap: &[(f64, f64)]| {
        ((gap[0].1 - aim).sqrt() + (gap[1].1 - aim).sqrt()) / (gap[1].0 - gap[0].0)
    };
    let gentlest = ranking(&profile.windows(2).map(steepness).collect::<Vec<_>>());
    let middle = |&gap: &usize| profile[gap].0.midpoint(profile[gap + 1].0);
    Some(gentlest.iter().take(POINTS_PER_ROUND).map(middle).collect())
}
