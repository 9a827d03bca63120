//! Trails: from a known root of as many equations as variables, along a curve to another.

use rand::RngExt;
use serde::{Deserialize, Serialize};

use super::{Account, Claim, Context, Move, Situation};
use crate::search::local;
use crate::search::runtime::Task;

#[derive(Default, Deserialize, Serialize)]
pub struct Trails;

impl Move for Trails {
    fn claim(&self, at: &Situation, _: &Account) -> Option<Claim> {
        const SHARE: f64 = 3.0;
        at.has_trails.then_some(Claim { share: SHARE, handicap: 0.0 })
    }

    fn start<'a>(&'a self, context: Context<'a>, at: &Situation) -> Option<Task<'a>> {
        const FIRST_STEP: f64 = 0.01;
        let rank = context.evaluator.rng().random_range(0..at.tied);
        let root = context.archive().get(rank)?.1.clone();
        Some(Task::simple(async move {
            let start = local::follow_trail(context.evaluator, root.position()).await?;
            let end = local::refine(context.evaluator, &start, context.options(FIRST_STEP)).await;
            let is_other = |end: &local::Optimum| end.is_root && !root.reaches(end.position(), 1.0);
            context.independent().hand_in(end.filter(is_other)).await
        }))
    }
}
