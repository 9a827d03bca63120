//! Local refinement: from a point in a basin to its optimum, or to an early verdict against it.
//!
//! The numerical cores take plain values: `bfgs`, `gauss_newton`, `qp`, `cma` and
//! `shrinking_cloud`. The refiners drive them with an evaluator: `descent`, `lattice` and `sampling`.

mod bfgs;
mod cma;
mod descent;
mod differences;
mod gauss_newton;
mod lattice;
mod merit;
mod newton;
mod optimum;
mod qp;
mod sampling;
mod shrinking_cloud;
mod warp;

use std::rc::Rc;

pub use cma::population;
pub use optimum::{Finish, Optimum, SAME_PLACE};
pub use sampling::zoom_in;
pub use warp::Warp;

use super::runtime::Evaluator;
use super::settings::Wanted;
use crate::problem::{Sample, Score};
use crate::vector::distance;

/// What a refiner is told besides its start.
#[derive(Clone, Copy)]
pub struct RefineOptions<'a> {
    /// The length of the first step.
    pub first_step: f64,
    /// That of a similar basin, if there is one.
    pub inverse_curvature: Option<f64>,
    /// Give up on a basin that will not get down to this value.
    pub cutoff: f64,
    /// How far a typical point's value lies above the best, or 0 if that is not known.
    pub relief: f64,
    /// Differences in value below this may be a black box's own rounding.
    pub value_noise: f64,
    /// Give up on a cloud as soon as it drifts toward one of the best optima.
    pub avoids_best: bool,
    /// Give up on a basin that is known.
    pub known: Option<&'a dyn KnownOptima>,
}

/// What refiners may ask about the optima found so far, so as not to find one again.
pub trait KnownOptima {
    /// Whether `sample`, which has its gradient, lies in the bowl of one.
    fn bowl_holds(&self, sample: &Sample) -> bool;

    /// Whether a cloud that set out from `origin` is closing in on one of the best.
    fn draws_cloud(
        &self,
        origin: &[f64],
        centre: &[f64],
        spread: f64,
        options: &RefineOptions,
    ) -> bool;

    /// Whether a converged one lies at the same place as `end`, and is no worse.
    fn covers(&self, end: &Optimum) -> bool;
}

/// Refines `start` by its slopes and single steps alone.
pub async fn follow_slopes(
    evaluator: Evaluator<'_>,
    start: &Rc<Sample>,
    options: RefineOptions<'_>,
) -> Option<Optimum> {
    if evaluator.space().has_steps() {
        lattice::climb(evaluator, start, options).await
    } else {
        descent::descend(evaluator, start, options).await
    }
}

/// Refines `start` by its slopes, and by sampling if they fail somewhere promising. Returns nothing
/// if it leads to a known optimum.
pub async fn refine(
    evaluator: Evaluator<'_>,
    start: &Rc<Sample>,
    options: RefineOptions<'_>,
) -> Option<Optimum> {
    /// Slopes stop short at a kink, so an end this share of the relief above the cutoff may yet
    /// tie. More finds more kinked ties, and samples more basins in vain.
    const KINK_MARGIN: f64 = 0.01;
    /// The first spread of sampling after a descent, as a share of the descent's first step.
    const SPREAD_AFTER_DESCENT: f64 = 0.1;
    let end = follow_slopes(evaluator, start, options).await?;
    // Before there is any cutoff, only the basin of the best point so far is worth the sampling.
    let leads = |best: Rc<Sample>| distance(&best.position, end.position()) < options.first_step;
    let wanted = options.cutoff.is_finite()
        || evaluator.run.settings.optima == Wanted::All
        || evaluator.run.best().is_some_and(leads);
    let promising =
        wanted && end.score <= Score::feasible(options.cutoff + KINK_MARGIN * options.relief);
    let axes = evaluator.dimensions();
    if end.finish != Finish::Stalled || !promising || axes > sampling::MOST_AXES {
        return Some(end);
    }
    if options.known.is_some_and(|known| known.covers(&end)) {
        return None;
    }
    let size = (SPREAD_AFTER_DESCENT * options.first_step, population(axes));
    sampling::adapt(evaluator, &end.sample, size, 0.0, options).await
}

/// Refines `start` by sampling at `spread` with `population` points a generation, which sees
/// through ripples, and by its slopes once the basin looks smooth.
pub async fn refine_rough(
    evaluator: Evaluator<'_>,
    start: &Rc<Sample>,
    options: RefineOptions<'_>,
    (spread, population): (f64, usize),
) -> Option<Optimum> {
    /// The slopes are tried at this share of the first spread. Sooner saves calls in a smooth
    /// basin, and is caught by more ripples in a rough one.
    const HANDOVER: f64 = 0.015;
    if evaluator.dimensions() > sampling::MOST_AXES {
        return refine(evaluator, start, options).await;
    }
    sampling::adapt(evaluator, start, (spread, population), spread * HANDOVER, options).await
}
