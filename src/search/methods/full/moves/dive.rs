//! Dives: branch and bound over a formula's stepped variables, from a random start.

use std::cell::Cell;

use rand::RngExt;
use serde::{Deserialize, Serialize};

use super::{Account, Claim, Context, Move, Situation};
use crate::search::local::{self, RefineOptions};
use crate::search::runtime::Task;

/// The first dive may take so many descents per discrete axis, and so many besides.
const DESCENTS_PER_AXIS: usize = 2;
const EXTRA_DESCENTS: usize = 4;
/// Each gets this much more than the last, up to a limit. Faster finishes a convex problem's tree
/// sooner, and tries fewer starts on any other.
const GROWTH: f64 = 1.3;
const LARGEST_GROWTH: f64 = 50.0;
const FIRST_STEP: f64 = 0.1;

#[derive(Default, Deserialize, Serialize)]
pub struct Dives {
    /// How many have begun.
    count: Cell<i32>,
}

impl Move for Dives {
    fn claim(&self, at: &Situation, account: &Account) -> Option<Claim> {
        /// While dives are paying, and otherwise. Where the values jump about from step to step, as a
        /// gear train's do, slopes are no guide.
        const SHARE_WHILE_PAYING: f64 = 3.0;
        const USUAL_SHARE: f64 = 0.15;
        /// They count as paying for so many times the effort that their finds took.
        const TRIAL: f64 = 5.0;
        let is_paying = account.effort_since_find() < TRIAL * account.effort_at_find();
        let share = if is_paying { SHARE_WHILE_PAYING } else { USUAL_SHARE };
        at.is_relaxable.then_some(Claim { share, handicap: 0.0 })
    }

    fn start<'a>(&'a self, context: Context<'a>, _: &Situation) -> Option<Task<'a>> {
        let (evaluator, earlier) = (context.evaluator, self.count.replace(self.count.get() + 1));
        let discrete = evaluator.dimensions() - evaluator.continuous_axes().count();
        let descents = (DESCENTS_PER_AXIS * discrete + EXTRA_DESCENTS) as f64
            * GROWTH.powi(earlier).min(LARGEST_GROWTH);
        let start = evaluator
            .axes()
            .iter()
            .map(|axis| axis.start + evaluator.rng().random::<f64>())
            .collect();
        Some(Task::simple(async move {
            let context = context.independent();
            let leaf = local::branch_and_bound(
                evaluator,
                start,
                context.options(FIRST_STEP),
                descents as usize,
            )
            .await?;
            let options = RefineOptions {
                inverse_curvature: leaf.inverse_curvature,
                ..context.options(FIRST_STEP.powi(2))
            };
            context.hand_in(local::follow_slopes(evaluator, &leaf.sample, options).await).await
        }))
    }
}
