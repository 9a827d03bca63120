//! Surveys of a best optimum's surroundings, at every distance from its own position error up to the
//! window. They find the twins and the better optima that crowd too near it for any other move.

use std::cell::Cell;
use std::rc::Rc;

use rand::RngExt;
use serde::{Deserialize, Serialize};

use super::{Account, Claim, Context, Move, Situation, best_expressions};
use crate::Result;
use crate::problem::{Axis, Detail, Sample};
use crate::search::epoch::{Epoch, Frame, Recipe};
use crate::search::local::{Optimum, Shape};
use crate::search::runtime::Task;
use crate::vector::{add_scaled, between, distance};

/// The expressions of a survey: so many, and so many per axis up to so many axes.
const BASE_SIZE: usize = 8;
const SIZE_PER_AXIS: usize = 4;
const COUNTED_AXES: usize = 6;
/// So many of the likeliest are refined, and so many others at random.
const REFINED: (usize, usize) = (2, 2);
/// The nearest distance surveyed, in position errors. Anything nearer is the same optimum.
const NEAREST: f64 = 30.0;
/// The farthest is so many windows: if that is the box, and if it may have been drawn too narrow.
const FARTHEST_IN_WHOLE_BOX: f64 = 4.0;
const FARTHEST_FROM_PART: f64 = 100.0;
/// The first step, as a share of the distance from the optimum.
const FIRST_STEP: f64 = 0.2;
/// Among tied optima, the range of distances surveyed, in gaps to the nearest other one.
const NEAREST_IN_GAPS: f64 = 0.15;
const FARTHEST_IN_GAPS: f64 = 6.0;

#[derive(Default, Deserialize, Serialize)]
pub struct Surroundings {
    /// How many have begun.
    count: Cell<usize>,
}

impl Move for Surroundings {
    fn claim(&self, at: &Situation, _: &Account) -> Option<Claim> {
        /// The usual share, and that while tied optima wait to be confirmed.
        const USUAL_SHARE: f64 = 0.4;
        const SHARE_WHILE_CONFIRMING: f64 = 3.0;
        /// In steps of refinement, times the axes squared, up to a limit: the far optima come first, as
        /// they are cheaper to find.
        const HANDICAP: f64 = 5.0;
        const LARGEST_HANDICAP: f64 = 1_000.0;
        let steps = (HANDICAP * (at.axes * at.axes) as f64).min(LARGEST_HANDICAP);
        let share = if at.needs_evidence.is_some() && (at.tied > 1 || at.lacks_surveys) {
            SHARE_WHILE_CONFIRMING
        } else {
            USUAL_SHARE
        };
        (at.tied > 0 && !at.is_discrete)
            .then_some(Claim { share, handicap: steps * at.step_effort })
    }

    fn confirms(&self) -> bool {
        true
    }

    fn start<'a>(&'a self, context: Context<'a>, at: &Situation) -> Option<Task<'a>> {
        let turn = self.count.replace(self.count.get() + 1);
        let drawn = context.archive().get(context.evaluator.rng().random_range(0..at.tied))?.0;
        let id = at.needs_evidence.filter(|&id| context.archive().contains(id)).unwrap_or(drawn);
        let centre = context.archive()[id].clone();
        let is_twin = |other: &Optimum| {
            other.sample.number != centre.sample.number
                && other.is_converged()
                && other.ties(&centre, None)
        };
        let wants_twins = at.tied > 1
            && if at.needs_evidence.is_some() { !at.lacks_surveys } else { turn.is_multiple_of(2) };
        match wants_twins
            .then(|| context.archive().nearest(centre.position(), f64::INFINITY, is_twin))
            .flatten()
        {
            Some((.., gap)) if gap > 0.0 => Some(Task::new(among_twins(context, centre, gap))),
            _ if centre.is_converged() && centre.shape != Shape::Continuum => {
                context.findings.archive.borrow_mut().add_survey(id);
                Some(Task::new(at_every_distance(context, centre)))
            }
            _ => None,
        }
    }
}

/// Scores an epoch around `centre`, from so far along each axis to `growth` times that.
async fn expressions(
    context: Context<'_>,
    centre: &Optimum,
    nearest: Vec<f64>,
    growth: f64,
) -> Result<Vec<Rc<Sample>>> {
    let (evaluator, axes) = (context.evaluator, context.evaluator.dimensions());
    let frame = Frame::Around { centre: centre.position().into(), nearest, growth };
    let recipe = Recipe { frame, generations: 1, ..super::recipe(axes) };
    let size =
        (BASE_SIZE + SIZE_PER_AXIS * axes.min(COUNTED_AXES)).min(context.largest_generation());
    let mut epoch = Epoch::scattered(evaluator, recipe.sized(context.run().settings, size), None)?;
    Ok(best_expressions(context.evaluator, &mut epoch).await?.0)
}

async fn at_every_distance(context: Context<'_>, centre: Rc<Optimum>) -> Result<Vec<Task<'_>>> {
    /// An optimum at exactly zero has no error, and its surroundings are taken to begin here.
    const LEAST_ERROR: f64 = 1e-30;
    /// Twins lie about where the bowl ends. A survey begins at this share of that distance, and half
    /// of them end at this multiple of their beginning.
    const START_OF_RIM: f64 = 0.3;
    const NARROW_SPAN: f64 = 100.0;
    /// The position errors may misjudge the shape by this factor, so one axis may overshoot by as much.
    const MOST_OVERREACH: f64 = 100.0;
    let evaluator = context.evaluator;
    let smallest =
        centre.position_error.iter().copied().filter(|&error| error > 0.0).reduce(f64::min);
    let error = |(axis, &error): (usize, &f64)| {
        let error = if error > 0.0 { error } else { smallest.unwrap_or(LEAST_ERROR) };
        NEAREST * error.max(evaluator.last_place(axis, centre.position()[axis]))
    };
    let mut nearest: Vec<f64> = centre.position_error.iter().enumerate().map(error).collect();
    let is_partial = evaluator.axes().iter().any(Axis::is_partly_outside_window);
    let farthest = if is_partial { FARTHEST_FROM_PART } else { FARTHEST_IN_WHOLE_BOX };
    let spans = || nearest.iter().map(|nearest| farthest / nearest);
    let (least, most) = (spans().fold(f64::INFINITY, f64::min), spans().fold(0.0, f64::max));
    let span = most.min(MOST_OVERREACH * least).max(NARROW_SPAN);
    let skipped = (START_OF_RIM * bowl_size(context, &centre, &nearest, span).await)
        .clamp(1.0, span / NARROW_SPAN);
    nearest.iter_mut().for_each(|nearest| *nearest *= skipped);
    let growth = if evaluator.rng().random() { NARROW_SPAN } else { span / skipped };
    let mut samples = expressions(context, &centre, nearest.clone(), growth).await?;

    // Within one basin the value rises with the distance. A point that lies lower than nearer ones do
    // is likely to be in another.
    let reach = |sample: &Sample| {
        let offsets = sample.position.iter().zip(centre.position()).zip(&nearest);
        offsets.map(|((z, centre), nearest)| (z - centre).abs() / nearest).fold(0.0, f64::max)
    };
    samples.sort_by(|a, b| reach(a).total_cmp(&reach(b)));
    let mut highest = centre.value_error.max(f64::MIN_POSITIVE);
    let dip = |sample: Rc<Sample>| {
        let rise = rise(&centre, &sample);
        let dip = rise / highest;
        highest = highest.max(rise);
        (dip, sample)
    };
    let mut ranked: Vec<(f64, Rc<Sample>)> = samples.into_iter().map(dip).collect();
    ranked.sort_by(|a, b| a.0.total_cmp(&b.0));
    let refine = |sample: Rc<Sample>| {
        let lengths: Vec<f64> =
            nearest.iter().map(|nearest| (nearest * reach(&sample).max(1.0)).min(1.0)).collect();
        let centre = centre.clone();
        Task::simple(async move {
            // From afar, roots that lie together look like one, but Newton's method is cheap.
            if centre.is_root || !follows_power_law(context, &centre, &sample).await {
                context.refine_at_scale(sample, &lengths, FIRST_STEP).await;
            }
        })
    };
    let ranked = ranked.into_iter().map(|(_, sample)| sample).collect();
    Ok(super::best_and_random(context, ranked, REFINED).into_iter().map(refine).collect())
}

/// Up to which multiple of `lengths`, within `span`, the value rises along a random line as the same
/// power of the distance with which it begins.
async fn bowl_size(context: Context<'_>, centre: &Optimum, lengths: &[f64], span: f64) -> f64 {
    /// The size is found within this factor, and the power is measured over it.
    const PRECISION: f64 = 4.0;
    /// The bowl has ended where the rise is off by this factor.
    const MISFIT: f64 = 1.5;
    let evaluator = context.evaluator;
    let draw = |(axis, length): (&Axis, &f64)| match axis.levels {
        None => length * evaluator.rng().random_range(-1.0..1.0),
        Some(_) => 0.0,
    };
    let way: Vec<f64> = evaluator.axes().iter().zip(lengths).map(draw).collect();
    let rise_at = async |times: f64| {
        let mut position = centre.position().to_vec();
        add_scaled(&mut position, times, &way);
        rise(centre, &*evaluator.score(position, Detail::Value).await)
    };
    let (first, second) = (rise_at(1.0).await, rise_at(PRECISION).await);
    // Rounding blurs the power, which is nearly always a multiple of a half.
    let power = (2.0 * (second / first).log(PRECISION)).round() / 2.0;
    let (mut inside, mut outside) = (PRECISION, span);
    while power > 0.0 && outside > PRECISION * inside {
        let times = inside.sqrt() * outside.sqrt();
        let misfit = rise_at(times).await / (second * (times / PRECISION).powf(power));
        *if (MISFIT.recip()..MISFIT).contains(&misfit) { &mut inside } else { &mut outside } =
            times;
    }
    inside
}

/// Whether the value rises from `centre` to `sample` as one power of the distance, as it does within
/// a single bowl or cone. That is far cheaper to test than a descent back to the centre.
async fn follows_power_law(context: Context<'_>, centre: &Optimum, sample: &Sample) -> bool {
    /// Each halving of the distance must divide the rise alike, within this share.
    const MISFIT: f64 = 0.03;
    let nearer = [0.5, 0.25].map(|share| between(centre.position(), &sample.position, share));
    let nearer = context.evaluator.score_all(nearer.into(), Detail::Value).await;
    let [whole, half, quarter] =
        [sample, &nearer[0], &nearer[1]].map(|sample| rise(centre, sample));
    0.0 < quarter && quarter < half && ((whole / half) / (half / quarter) - 1.0).abs() < MISFIT
}

fn rise(centre: &Optimum, sample: &Sample) -> f64 {
    sample.lagrangian(&centre.multipliers) - centre.score.value
}

/// Where optima tie `gap` apart, others are likely at about that spacing. Such a survey covers
/// several of them without favouring any, so where its descents end is evidence.
async fn among_twins(context: Context<'_>, centre: Rc<Optimum>, gap: f64) -> Result<Vec<Task<'_>>> {
    /// So many of the lowest are refined, and so many others at random.
    const REFINED_AMONG_TWINS: (usize, usize) = (4, 2);
    let (context, axes) = (context.independent(), centre.position().len());
    let farthest = if context.needs_evidence.is_some() { 1.0 } else { FARTHEST_IN_GAPS };
    let samples = expressions(
        context,
        &centre,
        vec![NEAREST_IN_GAPS * gap / (axes as f64).sqrt(); axes],
        farthest / NEAREST_IN_GAPS,
    )
    .await?;
    let refine = |sample: Rc<Sample>| {
        let first_step = FIRST_STEP * gap.min(distance(&sample.position, centre.position()));
        Task::simple(async move { context.refine(sample, context.exploring(first_step)).await })
    };
    Ok(super::best_and_random(context, samples, REFINED_AMONG_TWINS)
        .into_iter()
        .map(refine)
        .collect())
}
