//! Surveys: an epoch of fresh chromosomes over the whole box. The best expression of each basin
//! that it meets is refined.

use std::cell::Cell;
use std::rc::Rc;

use serde::{Deserialize, Serialize};

use super::{Account, Claim, Context, Move, Situation, best_expressions};
use crate::Result;
use crate::problem::{Axis, Sample};
use crate::search::epoch::{Epoch, Recipe};
use crate::search::local::zoom_in;
use crate::search::methods::full::context::UsualValues;
use crate::search::optima::{Neighbours, has_hill_between};
use crate::search::runtime::Task;
use crate::search::settings::Wanted;
use crate::vector::mean;

/// The first survey has so many expressions a generation, plus so many per axis. A small one gets
/// to the first optimum soon, and later ones see more.
const FIRST_SIZE: (usize, usize) = (6, 4);
/// Axes past these add nothing to the first size: with gradients, and without.
const FIRST_AXES: (usize, usize) = (10, 2);
/// Each survey is this much larger than the last. Faster reaches narrow basins sooner, and
/// overspends on a simple problem.
const GROWTH: f64 = 1.5;
const GENERATIONS: usize = 2;
/// How far the heads start from one another, so that they express different points.
const HEAD_OFFSET: f32 = 0.07;
/// The best share of the expressions that may be refined: at first, added with each survey, and at
/// most. Poor ground wastes descents, but narrow basins hide there.
const CANDIDATES: (f64, f64, f64) = (0.3, 0.04, 0.9);
/// The claim while no optima tie and descents are by differences, which makes so many of them dear.
const SHARE_BY_DIFFERENCES: f64 = 0.5;

#[derive(Default, Deserialize, Serialize)]
pub struct Surveys {
    /// How many have begun.
    count: Cell<u32>,
}

impl Move for Surveys {
    fn claim(&self, at: &Situation, _: &Account) -> Option<Claim> {
        let is_dear = at.tied <= 1 && !at.has_gradients && at.axes > 2;
        Some(Claim { share: if is_dear { SHARE_BY_DIFFERENCES } else { 1.0 }, handicap: 0.0 })
    }

    fn start<'a>(&'a self, context: Context<'a>) -> Option<Task<'a>> {
        Some(self.task(context))
    }
}

impl Surveys {
    pub fn task<'a>(&self, context: Context<'a>) -> Task<'a> {
        Task::new(survey(context, self.count.replace(self.count.get() + 1)))
    }
}

/// `earlier` is how many surveys came before this one.
async fn survey(context: Context<'_>, earlier: u32) -> Result<Vec<Task<'_>>> {
    let (evaluator, settings) = (context.evaluator, context.run().settings);
    let axes = evaluator.dimensions();
    let opens_black_box = earlier == 0 && !evaluator.has_gradients();
    let counted_axes = axes.min(if opens_black_box { FIRST_AXES.1 } else { FIRST_AXES.0 });
    let size = (FIRST_SIZE.0 + FIRST_SIZE.1 * counted_axes) as f64 * GROWTH.powi(earlier as i32);
    let recipe =
        Recipe { generations: GENERATIONS, offset_spread: HEAD_OFFSET, ..super::recipe(axes) };
    let recipe = recipe.sized(settings, (size as usize).min(context.largest_generation()));
    let region = settings.start_region.as_deref().filter(|_| earlier == 0);
    let (mut samples, count) =
        best_expressions(context, &mut Epoch::scattered(evaluator, recipe, region)?).await?;
    if earlier == 0 && region.is_none() && axes <= 2 {
        samples.extend(corners(context).await);
        samples.sort_by(|a, b| a.score.order(b.score));
    }
    context.findings.usual_values.set(usual_values(&samples));
    if opens_black_box && axes > 2 && !samples.is_empty() {
        follow_trend(context, &samples[..=samples.len() / 4]).await;
    }
    let share = match settings.optima {
        Wanted::All => 1.0,
        Wanted::Best => (CANDIDATES.0 + CANDIDATES.1 * f64::from(earlier)).min(CANDIDATES.2),
    };
    samples.truncate((count as f64 * share).ceil() as usize);

    let spacing = (count as f64).powf(-1.0 / axes as f64) * (axes as f64 / 2.0).sqrt().max(1.0);
    let mut better = Neighbours::default();
    let task = |(rank, sample): (usize, &Rc<Sample>)| {
        let nearest = better.nearest(&sample.position, f64::INFINITY, |_| true);
        better.insert(&sample.position, rank as u64);
        let nearest_better = nearest.map(|(rank, gap)| (samples[rank as usize].clone(), gap));
        Task::simple(Candidate { sample: sample.clone(), nearest_better, spacing }.refine(context))
    };
    Ok(samples.iter().enumerate().map(task).collect())
}

fn usual_values(ranked: &[Rc<Sample>]) -> UsualValues {
    let mut values: Vec<f64> = ranked.iter().map(|sample| sample.score.value).collect();
    let median = values.get(values.len() / 2).copied();
    values.dedup();
    UsualValues { median, top_decile: (values.len() > 4).then(|| values[values.len() / 10]) }
}

/// A descent by differences may spend a small budget on the first ripple that it meets, so a black
/// box first gets one shrinking cloud from the middle of the best expressions.
async fn follow_trend(context: Context<'_>, best: &[Rc<Sample>]) {
    /// Wide enough to see the trend of the whole box, without most points leaving it.
    const SPREAD: f64 = 0.2;
    /// The share of that at which slopes take over. Later sees through finer ripples, for more calls.
    const HANDOVER: f64 = 0.12;
    let start = mean(best.iter().map(|sample| sample.position.as_slice()));
    let end = zoom_in(context.evaluator, start, SPREAD, HANDOVER, context.options(SPREAD)).await;
    context.hand_in(end).await;
}

/// The bounds cut off most of a basin in a corner, so scattered points seldom meet it.
async fn corners(context: Context<'_>) -> impl Iterator<Item = Rc<Sample>> {
    let axes = context.evaluator.axes();
    let corner = |index: usize| {
        let end = |(bit, axis): (usize, &Axis)| [axis.low, axis.high][index >> bit & 1];
        axes.iter().enumerate().map(end).collect()
    };
    let corners = (0..1 << axes.len()).map(corner).collect();
    let corners = context.evaluator.score_all(corners, false).await;
    corners.into_iter().filter(|corner| corner.score.is_defined())
}

/// An expression that may be the best in its basin.
struct Candidate {
    sample: Rc<Sample>,
    /// The nearest better expression, and its distance.
    nearest_better: Option<(Rc<Sample>, f64)>,
    /// The usual distance between neighbouring expressions.
    spacing: f64,
}

impl Candidate {
    /// Refines it, unless it shares a basin with the nearest better expression or optimum.
    async fn refine(self, context: Context<'_>) {
        /// Where to look for a hill on the way to the better point: one place per spacing.
        const TESTED: [f64; 3] = [0.5, 0.25, 0.75];
        /// Added to the spacings before they are rounded down. A point nearer than the rest of one
        /// is taken to share the basin, untested.
        const ROUNDED_UP: f64 = 0.7;
        /// The first step, as a share of the way to the next basin, and at most per axis. Longer
        /// saves steps in a wide basin, and leaps out of a narrow one.
        const FIRST_STEP: (f64, f64) = (0.35, 0.1);
        let Self { sample, nearest_better, spacing } = self;
        let radius = nearest_better.as_ref().map_or(f64::INFINITY, |(_, gap)| *gap);
        let known =
            context.archive().nearest(&sample.position, radius, |k| k.score <= sample.score);
        let known = known.map(|(_, known, gap)| (known.sample.clone(), gap));
        let mut room = spacing;
        if let Some((better, gap)) = known.or(nearest_better) {
            let tested = &TESTED[..((gap / spacing + ROUNDED_UP) as usize).min(TESTED.len())];
            if !has_hill_between(context.evaluator, &sample, &better, tested, 0.0).await {
                return;
            }
            room = room.min(gap);
        }
        let longest = FIRST_STEP.1 * (context.evaluator.dimensions() as f64).sqrt();
        context.refine(sample, context.options((FIRST_STEP.0 * room).min(longest))).await;
    }
}
