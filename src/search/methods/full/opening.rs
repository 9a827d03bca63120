//! A black box's first calls: a small design, and one descent by models from its best point.

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use rand::RngExt;
use serde::{Deserialize, Serialize};

use super::chores::start_from;
use super::context::Context;
use crate::problem::{Axis, Detail, Sample};
use crate::search::local::{Optimum, Trust, discover_grain, follow_slopes};
use crate::search::runtime::Task;
use crate::vector::distance;

/// Of the design and of the first region, as a share of the width.
const RADIUS: f64 = 0.25;

#[derive(Default, Deserialize, Serialize)]
pub struct Opening {
    /// How many of its stages have begun.
    stage: Cell<u8>,
    design: RefCell<Vec<Rc<Sample>>>,
}

/// The middle and the width of the part of each axis that is searched first.
fn extents(context: Context) -> Vec<(f64, f64)> {
    let region = context.run().settings.start_region.as_deref();
    let extent = |(index, axis): (usize, &Axis)| {
        let (low, high) = region.map_or((0.0, 1.0), |region| region[index]);
        (axis.start + low.midpoint(high), (high - low).max(1e-6))
    };
    context.evaluator.axes().iter().enumerate().map(extent).collect()
}

impl Opening {
    pub fn task<'a>(&'a self, context: Context<'a>) -> Option<Task<'a>> {
        /// With more, a model needs too many calls to gain on differences.
        const MOST_AXES: usize = 40;
        let run = context.run();
        let applies =
            !run.has_gradients() && !run.is_fit() && context.evaluator.dimensions() <= MOST_AXES;
        let has_design = || {
            run.known(0).iter().filter(|sample| sample.score.is_defined()).count()
                > 2 * context.evaluator.dimensions()
        };
        loop {
            return Some(match self.stage.replace(self.stage.get().saturating_add(1)) {
                0 if applies && !has_design() => Task::simple(self.score_design(context)),
                1 if applies => {
                    let known = run
                        .known(0)
                        .into_iter()
                        .map(|sample| context.evaluator.view.show(sample, &run.plain_view));
                    Task::simple(descend(
                        context.independent(),
                        self.design.take().into_iter().chain(known).collect(),
                    ))
                }
                2 if !run.known(0).is_empty() => Task::new(refine_known(context)),
                ..=2 => continue,
                _ => return None,
            });
        }
    }

    /// A point near the middle, and one to each side of it along every axis.
    async fn score_design(&self, context: Context<'_>) {
        /// Keeps the design off the saddle at the middle of a symmetric problem.
        const JITTER: f64 = 0.05;
        let (evaluator, extents) = (context.evaluator, extents(context));
        let jittered = |(middle, width): &(f64, f64)| {
            middle + width * evaluator.rng().random_range(-JITTER..JITTER)
        };
        let mut positions = vec![extents.iter().map(jittered).collect::<Vec<f64>>()];
        for (axis, (_, width)) in extents.iter().enumerate() {
            for sign in [1.0, -1.0] {
                let mut position = positions[0].clone();
                position[axis] += sign * RADIUS * width;
                positions.push(position);
            }
        }
        self.design.replace(evaluator.score_all(positions, Detail::Value).await);
    }
}

async fn descend(context: Context<'_>, design: Vec<Rc<Sample>>) -> Option<()> {
    /// With discrete axes, the region shrinks below their steps. It is widened to this again while that gains.
    const SECOND_RADIUS: f64 = 0.08;
    /// So many widenings may gain nothing.
    const CHANCES: u32 = 2;
    const LONGEST_FIRST_STEP: f64 = 0.1;
    let (evaluator, widths) = (context.evaluator, extents(context));
    let radii = |share: f64| widths.iter().map(|(_, width)| share * width).collect::<Vec<f64>>();
    let typical = design.iter().find(|sample| sample.score.is_defined())?.clone();
    let mut trust = Trust::new(evaluator, design, &radii(RADIUS))?;
    let is_ripple = trust.descend().await;
    let mut chances = CHANCES;
    while evaluator.has_discrete_axes() && chances > 0 {
        let before = trust.here().clone();
        trust = Trust::new(evaluator, trust.samples, &radii(SECOND_RADIUS))?;
        trust.descend().await;
        let has_stepped = |(axis, (a, b)): (&Axis, (&f64, &f64))| axis.levels.is_some() && a != b;
        chances -= u32::from(
            !evaluator
                .axes()
                .iter()
                .zip(before.position.iter().zip(&trust.here().position))
                .any(has_stepped)
                || trust.here().score >= before.score,
        );
    }
    discover_grain(evaluator, &typical).await;
    if !is_ripple && !context.run().is_inexact() {
        // A row of a table that has gone stale must be scored afresh.
        let here = match trust.here().number {
            0 => evaluator.score_points(std::slice::from_ref(&trust.here().point)).await.remove(0),
            _ => trust.here().clone(),
        };
        let end = follow_slopes(
            evaluator,
            &here,
            context.options(trust.radius().min(LONGEST_FIRST_STEP)),
        )
        .await;
        context.hand_in(end.filter(Optimum::is_at_rest)).await;
    }
    // These calls are no reason to put off the first survey.
    context.schedule.credit(context.account);
    Some(())
}

/// Refines the best evaluations that came unasked, of those that have no better one nearby.
async fn refine_known(context: Context<'_>) -> crate::Result<Vec<Task<'_>>> {
    const NEARBY: f64 = 0.1;
    /// Of the best half, at most so many.
    const MOST: usize = 20;
    let mut known = context.run().known(0);
    known.retain(|sample| sample.score.is_defined());
    known.sort_by(|a, b| a.score.order(b.score));
    known.truncate(known.len().div_ceil(2));
    let mut leaders: Vec<Vec<f64>> = Vec::new();
    for (rank, sample) in known.iter().enumerate() {
        let is_near = |better: &Rc<Sample>| distance(&better.position, &sample.position) < NEARBY;
        if leaders.len() < MOST && !known[..rank].iter().any(is_near) {
            leaders.push(sample.point.clone());
        }
    }
    start_from(context, &leaders, &[], MOST).await
}
