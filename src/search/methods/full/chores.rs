//! Work that is due when something has happened, and so goes before any scheduled move.

use std::cell::Cell;
use std::rc::Rc;

use serde::{Deserialize, Serialize};

use super::context::Context;
use crate::Result;
use crate::problem::{Axis, Sample};
use crate::search::local::{self, Finish, Optimum, RefineOptions, SAME_PLACE};
use crate::search::runtime::Task;
use crate::vector::distance;

/// How many of the best entries are finished, so that lesser optima can be listed.
pub const LISTED: usize = 10;
/// The first step from a point that is likely to be near its optimum already.
const SHORT_STEP: f64 = 0.01;

#[derive(Default, Deserialize, Serialize)]
pub struct Chores {
    has_enumerated: Cell<bool>,
    /// The evaluation whose point was last refined just for being the best.
    last_refined_best: Cell<u64>,
}

impl Chores {
    /// Scores every point of a discrete space, once the moves mostly ask for points they have had.
    /// A run that is `finishing` does so sooner, since that turns its judgement into a certainty.
    pub fn enumerate<'a>(&self, context: Context<'a>, finishing: bool) -> Option<Task<'a>> {
        /// Repeated requests, as a multiple of the size of the space.
        const REPEATS: u64 = 10;
        let (run, space) = (context.run(), context.evaluator.space());
        let size = space.size()?;
        let is_due = run.repeats() > size.saturating_mul(if finishing { 1 } else { REPEATS });
        if run.is_exhausted() || !is_due || self.has_enumerated.replace(true) {
            return None;
        }
        let position = |mut index: u64| {
            let along = |axis: &Axis| {
                let levels = axis.levels.unwrap_or(1);
                let level = index % levels;
                index /= levels;
                space.axis_domain(axis).stepped(axis.low, level as i64)
            };
            space.axes().iter().map(along).collect()
        };
        Some(Task::simple(context.evaluator.score_all((0..size).map(position).collect(), false)))
    }

    /// Refines the best point scored, if a cloud or a trial passed over it and no optimum is as good.
    pub fn refine_best_point<'a>(&self, context: Context<'a>) -> Option<Task<'a>> {
        /// Where tasks overlap, another one may still be refining the point for so many evaluations.
        const GRACE: u64 = 1_000;
        let (run, best, known) = (context.run(), context.run().best()?, context.best()?);
        let is_due = (!run.traits.concurrent || run.counts().evaluations > best.number + GRACE)
            && best.score < known.score
            && distance(&best.position, known.position()) > SAME_PLACE
            && self.last_refined_best.replace(best.number) != best.number;
        is_due.then(|| Task::simple(context.refine(best, context.options(SHORT_STEP))))
    }
}

/// Finishes the refinement of the best abandoned entry among those that would be listed.
pub fn finish_abandoned(context: Context<'_>) -> Option<Task<'_>> {
    const LEAST_FIRST_STEP: f64 = 1e-3;
    let is_abandoned = |(_, entry): &(_, &Rc<Optimum>)| entry.finish == Finish::Abandoned;
    let archive = context.archive();
    let (id, entry) = archive.ranked().take(LISTED).find(is_abandoned)?;
    let entry = entry.clone();
    Some(Task::simple(async move {
        context.findings.archive.borrow_mut().remove(id);
        let options = RefineOptions {
            inverse_curvature: entry.inverse_curvature,
            cutoff: f64::INFINITY,
            ..context.options(entry.position_error.max(LEAST_FIRST_STEP))
        };
        context.hand_in(local::follow_slopes(context.evaluator, &entry.sample, options).await).await
    }))
}

/// Scores the user's start points, or the optima of a sketch, and refines the best.
pub async fn start_from<'a>(
    context: Context<'a>,
    points: &[Vec<f64>],
    most_refined: usize,
) -> Result<Vec<Task<'a>>> {
    let mut samples = context.evaluator.score_points(points).await;
    samples.retain(|sample| sample.score.is_defined());
    samples.sort_by(|a, b| a.score.order(b.score));
    samples.truncate(most_refined);
    let refine = |sample: Rc<Sample>| {
        Task::simple(async move { context.refine(sample, context.options(SHORT_STEP)).await })
    };
    Ok(samples.into_iter().map(refine).collect())
}
