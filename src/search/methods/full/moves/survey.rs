//! Surveys: an epoch of fresh chromosomes over the whole window. The best expression of each basin
//! that it meets is refined.

use std::cell::Cell;
use std::rc::Rc;

use serde::{Deserialize, Serialize};

use super::{Account, Claim, Context, Move, Situation, best_expressions, largest_generation};
use crate::Result;
use crate::problem::{Axis, Detail, Sample};
use crate::search::epoch::{Epoch, Recipe};
use crate::search::local::zoom_in;
use crate::search::optima::{Neighbours, has_hill_between};
use crate::search::runtime::{Evaluator, Task};
use crate::search::settings::Wanted;
use crate::vector::mean;

/// The first survey has so many expressions a generation, plus so many per axis. A small one gets
/// to the first optimum soon, and later ones see more.
const BASE_SIZE: usize = 6;
const SIZE_PER_AXIS: usize = 4;
/// Axes past these add nothing to the first size: with gradients, and without.
const COUNTED_AXES: usize = 10;
const COUNTED_BLACK_BOX_AXES: usize = 2;
/// Each survey is this much larger than the last. Faster reaches narrow basins sooner, and
/// overspends on a simple problem.
const GROWTH: f64 = 1.5;
const GENERATIONS: usize = 2;
/// Up to so many axes a survey alone covers the window well.
const FEW_AXES: usize = 2;
/// The corners are scored once, with the first survey to which they add at most this share.
const CORNERS_SHARE: f64 = 0.25;
/// The trend is followed from the middle of this share of the expressions.
const TREND_SHARE: f64 = 0.25;
/// How far the heads start from one another, so that they express different points.
const HEAD_OFFSET: f32 = 0.07;
/// The best share of the expressions that may be refined: at first, added with each survey, and at
/// most. Poor ground wastes descents, but narrow basins hide there.
const FIRST_CANDIDATE_SHARE: f64 = 0.3;
const CANDIDATE_SHARE_GROWTH: f64 = 0.04;
const LARGEST_CANDIDATE_SHARE: f64 = 0.9;
/// With both kinds of axes, a survey refines about this many candidates divided by the number of
/// discrete axes. Each takes many descents, so more would keep the other moves waiting.
const MIXED_CANDIDATES: usize = 48;
/// The claim while no optima tie and descents are by differences, which makes so many of them dear.
const SHARE_BY_DIFFERENCES: f64 = 0.5;

#[derive(Default, Deserialize, Serialize)]
pub struct Surveys {
    /// How many have begun.
    count: Cell<u32>,
    has_scored_corners: Cell<bool>,
}

impl Move for Surveys {
    fn claim(&self, at: &Situation, _: &Account) -> Option<Claim> {
        let descents_cost_much = at.tied <= 1 && !at.has_gradients && at.axes > FEW_AXES;
        // A climb from a random point seldom meets many constraints, so a dive goes first, as a
        // fit's guess does.
        let handicap = f64::from((at.is_relaxable && at.is_constrained) || at.has_guesses);
        Some(Claim { share: if descents_cost_much { SHARE_BY_DIFFERENCES } else { 1.0 }, handicap })
    }

    fn confirms(&self) -> bool {
        true
    }

    fn start<'a>(&'a self, context: Context<'a>, _: &Situation) -> Option<Task<'a>> {
        Some(self.task(context))
    }

    fn forget(&self) {
        self.count.set(0);
        self.has_scored_corners.set(false);
    }
}

impl Surveys {
    pub fn task<'a>(&'a self, context: Context<'a>) -> Task<'a> {
        Task::new(survey(
            context.independent(),
            self.count.replace(self.count.get() + 1),
            &self.has_scored_corners,
        ))
    }
}

/// The best expressions of a survey, in order, and how many it had. `earlier` is how many came before it.
pub async fn survey_samples(
    evaluator: Evaluator<'_>,
    earlier: u32,
    region: Option<&[(f64, f64)]>,
) -> Result<(Vec<Rc<Sample>>, usize)> {
    let (run, axes) = (evaluator.run, evaluator.dimensions());
    let opens_black_box = earlier == 0 && !evaluator.has_gradients();
    let counted_axes =
        axes.min(if opens_black_box { COUNTED_BLACK_BOX_AXES } else { COUNTED_AXES });
    let size = (BASE_SIZE + SIZE_PER_AXIS * counted_axes) as f64 * GROWTH.powi(earlier as i32);
    let recipe = Recipe {
        generations: if opens_black_box && run.is_fit() { 1 } else { GENERATIONS },
        offset_spread: HEAD_OFFSET,
        ..super::recipe(axes)
    };
    let recipe = recipe.sized(run.settings, (size as usize).min(largest_generation(run.problem)));
    best_expressions(evaluator, &mut Epoch::scattered(evaluator, recipe, region)?).await
}

async fn survey<'a>(
    context: Context<'a>,
    earlier: u32,
    has_scored_corners: &Cell<bool>,
) -> Result<Vec<Task<'a>>> {
    let (evaluator, settings) = (context.evaluator, context.run().settings);
    let axes = evaluator.dimensions();
    let opens_black_box = earlier == 0 && !evaluator.has_gradients();
    let region = settings.start_region.as_deref().filter(|_| {
        earlier == 0
            && !context.findings.is_restart
            && context.archive().len() <= settings.start_points.len()
    });
    let (mut samples, count) = survey_samples(evaluator, earlier, region).await?;
    let affords_corners = 2f64.powi(axes as i32) <= CORNERS_SHARE * count as f64;
    if affords_corners && region.is_none() && !has_scored_corners.replace(true) {
        samples.extend(corners(context).await);
        samples.sort_by(|a, b| a.score.order(b.score));
    }
    context
        .findings
        .median_value
        .set(samples.get(samples.len() / 2).map(|median| median.score.value));
    if opens_black_box && axes > FEW_AXES && !context.run().is_fit() && !samples.is_empty() {
        follow_trend(context, &samples[..=(TREND_SHARE * samples.len() as f64) as usize]).await;
    }
    let share = match settings.optima {
        Wanted::All => 1.0,
        Wanted::Best => (FIRST_CANDIDATE_SHARE + CANDIDATE_SHARE_GROWTH * f64::from(earlier))
            .min(LARGEST_CANDIDATE_SHARE),
    };
    samples.truncate((count as f64 * share).ceil() as usize);
    let discrete = axes - evaluator.continuous_axes().count();
    if discrete < axes && discrete > 0 {
        samples.truncate(MIXED_CANDIDATES / discrete + 1);
    }

    // Where known optima lie closer than the expressions do, it is their spacing that parts basins.
    let places = count.max(context.archive().tied(settings.ties));
    let spacing = (places as f64).powf(-1.0 / axes as f64) * (axes as f64 / 2.0).sqrt().max(1.0);
    let mut better = Neighbours::default();
    let task = |(rank, sample): (usize, &Rc<Sample>)| {
        let nearest = better.nearest(&sample.position, f64::INFINITY, |_| true);
        better.insert(&sample.position, rank as u64);
        let nearest_better = nearest.map(|(rank, gap)| (samples[rank as usize].clone(), gap));
        Task::simple(Candidate { sample: sample.clone(), nearest_better, spacing }.refine(context))
    };
    Ok(samples.iter().enumerate().map(task).collect())
}

/// A descent by differences may spend a small budget on the first ripple that it meets, so a black
/// box first gets one shrinking cloud from the middle of the best expressions.
async fn follow_trend(context: Context<'_>, best: &[Rc<Sample>]) {
    /// Wide enough to see the trend of the whole box, without most points leaving it.
    const SPREAD: f64 = 0.2;
    /// The share of that at which slopes take over. Later sees through finer ripples, for more calls.
    const HANDOVER: f64 = 0.12;
    let start = mean(best.iter().map(|sample| sample.position.as_slice()));
    let known = context.recognition(Vec::new());
    let end = zoom_in(
        context.evaluator,
        start,
        SPREAD,
        HANDOVER,
        context.options(SPREAD).knowing(&known),
    )
    .await;
    context.hand_in(end).await;
}

/// The bounds cut off most of a basin in a corner, so scattered points seldom meet it.
async fn corners(context: Context<'_>) -> impl Iterator<Item = Rc<Sample>> {
    let axes = context.evaluator.axes();
    let corner = |index: usize| {
        let end = |(bit, axis): (usize, &Axis)| [axis.start, axis.start + 1.0][index >> bit & 1];
        axes.iter().enumerate().map(end).collect()
    };
    let corners = (0..1 << axes.len()).map(corner).collect();
    let corners = context.evaluator.score_all(corners, Detail::Value).await;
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
        /// A point within so many spacings is taken to share the basin, untested.
        const UNTESTED: f64 = 0.3;
        /// The first step, as a share of the way to the next basin, and at most per axis. Longer
        /// saves steps in a wide basin, and leaps out of a narrow one.
        const FIRST_STEP_SHARE: f64 = 0.35;
        const LONGEST_STEP_PER_AXIS: f64 = 0.1;
        let Self { sample, nearest_better, spacing } = self;
        let radius = nearest_better.as_ref().map_or(f64::INFINITY, |(_, gap)| *gap);
        let known =
            context.archive().nearest(&sample.position, radius, |k| k.score <= sample.score);
        // An optimum that waits to be confirmed needs descents to end at it, so it stops none.
        let known = known
            .filter(|(id, ..)| !context.lacks_arrivals(*id))
            .map(|(_, known, gap)| (known.sample.clone(), gap));
        let mut room = spacing;
        if let Some((better, gap)) = known.or(nearest_better) {
            let tested = &TESTED[..((gap / spacing + (1.0 - UNTESTED)) as usize).min(TESTED.len())];
            if !has_hill_between(context.evaluator, &sample, &better, tested, 0.0).await {
                return;
            }
            room = room.min(gap);
        }
        let longest = LONGEST_STEP_PER_AXIS * (context.evaluator.dimensions() as f64).sqrt();
        context.refine(sample, context.exploring((FIRST_STEP_SHARE * room).min(longest))).await;
    }
}
