//! Local refinement: from a point in a basin to its optimum, or to an early verdict against it.
//!
//! - The numerical cores take plain values: `bfgs`, `gauss_newton`, `qp`, `cma`, `shrinking_cloud`.
//! - The refiners drive them with an evaluator: `descent` (by `newton`, `merit`, `differences`,
//!   `warp`, `scaling` and `restoration`), `roots`, `trail`, `lattice` (by `valley`), `branch`
//!   and `sampling`. This file chooses among them.
//! - `check` decides what a refiner's end really is, by `curvature`, `bowl`, `line`, `poll`,
//!   `returns` and `escape`.
//! - `trust` and `averaging` refine on models of many calls, by `region`, `surrogate`, `estimate` and `grain`.
//! - `profile` finds the confidence intervals of a fit, `projection` takes a point onto a front, and
//!   `scan` searches a whole axis.

mod averaging;
mod bfgs;
mod bowl;
mod branch;
mod check;
pub mod cma;
mod curvature;
mod descent;
mod differences;
mod escape;
mod estimate;
mod gauss_newton;
mod grain;
mod lattice;
mod line;
mod merit;
mod newton;
mod optimum;
mod poll;
pub mod profile;
mod projection;
mod qp;
mod region;
mod restoration;
mod returns;
mod roots;
mod sampling;
mod scaling;
mod scan;
mod section;
mod shrinking_cloud;
mod surrogate;
mod trail;
mod trust;
mod valley;
mod warp;

use std::rc::Rc;

pub use averaging::Site;
pub use bfgs::Bfgs;
pub use branch::search as branch_and_bound;
pub use check::check;
pub use estimate::{Estimate, observe};
pub use grain::discover as discover_grain;
pub use optimum::{Escape, Finish, Optimum, Shape};
pub use projection::Projection;
pub use roots::WIDTH_OF_MULTIPLE_ROOT;
pub use sampling::zoom_in;
pub use scan::scan_axis;
pub use section::Section;
pub use trail::follow as follow_trail;
pub use trust::Trust;
pub use warp::Warp;

use super::runtime::{Evaluator, View};
use super::settings::Wanted;
use crate::problem::{Sample, Score};
use crate::vector::distance;

/// What a refiner is told besides its start.
#[derive(Clone, Copy)]
pub struct RefineOptions<'a> {
    /// The length of the first step.
    pub first_step: f64,
    /// A first guess at the inverse of the second derivative, from a similar basin.
    pub inverse_curvature: Option<f64>,
    /// The covariance of a cloud that has the basin's shape, row by row.
    pub shape: Option<&'a [f64]>,
    /// Give up on a basin that will not get down to this value.
    pub cutoff: f64,
    /// How many times more slowly than usual to give up on one.
    pub patience: f64,
    /// How far a typical point's value lies above the best, or 0 if that is not known.
    pub relief: f64,
    /// How far a typical lesser optimum lies above the best, or infinity if that is not known.
    pub usual_lag: f64,
    /// Differences in value below this are rounding, as far as is known.
    pub value_noise: f64,
    /// Give up on a basin where the residuals of a sum of squares do not vanish.
    pub wants_only_roots: bool,
    /// Give up as soon as the way leads toward one of the best optima.
    pub avoids_best: bool,
    /// Give up on a basin that is known.
    pub known: Option<&'a dyn KnownOptima>,
}

impl<'a> RefineOptions<'a> {
    /// For a refinement that is to be finished wherever it leads.
    pub fn thorough(first_step: f64) -> Self {
        Self {
            first_step,
            inverse_curvature: None,
            shape: None,
            cutoff: f64::INFINITY,
            patience: 1.0,
            relief: 0.0,
            usual_lag: f64::INFINITY,
            value_noise: 0.0,
            wants_only_roots: false,
            avoids_best: false,
            known: None,
        }
    }

    pub fn knowing(self, known: &'a dyn KnownOptima) -> Self {
        Self { known: Some(known), ..self }
    }

    /// These options of the view `from`, for the view `to`. The first step is left as it is.
    pub fn converted(self, from: &View, to: &View) -> Self {
        let [cutoff, relief, usual_lag, value_noise] =
            [self.cutoff, self.relief, self.usual_lag, self.value_noise]
                .map(|value| value * (from.value_unit / to.value_unit));
        Self {
            cutoff,
            relief,
            usual_lag,
            value_noise,
            inverse_curvature: None,
            shape: None,
            known: None,
            ..self
        }
    }

    /// Whether a value's `error` is so large that it could only come of an infinite slope.
    fn is_meaningless(&self, error: f64, value: f64) -> bool {
        const LARGEST_SHARE: f64 = 0.01;
        self.relief > 0.0 && error > LARGEST_SHARE * (value.abs() + self.relief)
    }

    /// Slopes stop short at a kink, so a stalled end just above the cutoff may yet tie.
    pub fn may_tie_past_kink(&self, end: &Optimum) -> bool {
        /// As a share of the relief. More finds more kinked ties, and samples more basins in vain.
        const MARGIN: f64 = 0.01;
        /// And of the usual lag, since poles can make the relief vast.
        const MARGIN_OF_LAG: f64 = 0.2;
        end.score
            <= Score::feasible(
                self.cutoff + (MARGIN * self.relief).min(MARGIN_OF_LAG * self.usual_lag),
            )
    }
}

/// What refiners may ask of the optima found so far, so as not to find one again.
pub trait KnownOptima {
    /// Whether a descent at `sample`, which has its gradient, is in the bowl of one. If so, it is
    /// counted as having arrived there.
    fn record_if_in_known_bowl(&self, sample: &Sample) -> bool;

    /// Whether a cloud that set out from `origin` is closing in on one of the best.
    fn is_nearing_best(
        &self,
        origin: &[f64],
        centre: &[f64],
        spread: f64,
        options: &RefineOptions,
    ) -> bool;

    /// Whether a descent has come most of its way from `origin` to one of several best optima, and
    /// is far nearer to it than any other is.
    fn is_in_territory(&self, origin: &[f64], here: &Sample, options: &RefineOptions) -> bool;

    /// Whether a descent has stalled at one that is no worse. If so, it is counted likewise.
    fn record_if_at_known(&self, end: &Optimum) -> bool;
}

/// Refines `start` by its slopes and single steps alone.
pub async fn follow_slopes(
    evaluator: Evaluator<'_>,
    start: &Rc<Sample>,
    options: RefineOptions<'_>,
) -> Option<Optimum> {
    if evaluator.has_discrete_axes() {
        lattice::climb(evaluator, start, options).await
    } else {
        descent::descend(evaluator, start, options).await
    }
}

/// Refines `start` by its slopes, and by sampling if they fail somewhere promising. Returns nothing
/// if it leads to a known optimum, or misses the roots of equations that have some.
pub async fn refine(
    evaluator: Evaluator<'_>,
    start: &Rc<Sample>,
    options: RefineOptions<'_>,
) -> Option<Optimum> {
    /// The first spread of sampling after a descent, as a share of the descent's first step.
    const SPREAD_AFTER_DESCENT: f64 = 0.1;
    let mut end = follow_slopes(evaluator, start, options).await?;
    // Before there is any cutoff, only the basin of the best point so far is worth the sampling.
    let leads = |best: Rc<Sample>| distance(&best.position, end.position()) < options.first_step;
    let wanted = options.cutoff.is_finite()
        || evaluator.run.settings.optima == Wanted::All
        || evaluator.best().is_some_and(leads);
    // A fit stalls in an endless valley far more often than at a kink.
    let is_near_best = if evaluator.run.is_fit() {
        end.score.value <= options.cutoff
    } else {
        options.may_tie_past_kink(&end)
    };
    let promising = wanted && is_near_best;
    let axes = evaluator.dimensions();
    if end.finish != Finish::Stalled || !promising || axes > sampling::MOST_AXES {
        return Some(end);
    }
    if options.known.is_some_and(|known| known.record_if_at_known(&end)) {
        return None;
    }

    let spread = SPREAD_AFTER_DESCENT * options.first_step;
    // Exact slopes may have stalled only on curvature learned far away, as beside a pole.
    if evaluator.has_gradients() && !evaluator.has_discrete_axes() {
        let afresh =
            RefineOptions { first_step: spread, inverse_curvature: None, shape: None, ..options };
        end = follow_slopes(evaluator, &end.sample, afresh).await?;
        if end.finish != Finish::Stalled {
            return Some(end);
        }
    }
    sampling::adapt(evaluator, &end.sample, spread, options).await
}
