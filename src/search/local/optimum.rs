//! Where a refinement ended, and how far that can be trusted.

use std::rc::Rc;

use serde::{Deserialize, Serialize};

use super::Section;
use crate::problem::{Sample, Score};
use crate::search::runtime::View;

/// How a refinement ended. The last three are the verdicts of a check. Only a climb on a pure lattice
/// and a simple root, which need none, are `Converged` at once.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize)]
pub enum Finish {
    /// Given up, because it was heading for a value above the cutoff.
    Abandoned,
    /// Stuck where slopes mislead: on a kink, in noise or among ripples.
    Stalled,
    /// The refiner's steps vanished. In badly chosen units that happens short of an optimum too.
    Rested,
    /// No direction leads measurably down.
    Converged,
    /// The check could show neither that nor a way on.
    Unconfirmed,
    /// There is no optimum here: the value keeps falling along this axis.
    Unbounded(Escape, usize),
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize)]
pub enum Escape {
    /// Toward a finite point, or past the largest number.
    Pole,
    /// Toward the infinity of a missing bound.
    Infinity,
}

/// What lies level with an optimum.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize)]
pub enum Shape {
    /// Nothing: the value rises in every direction.
    Isolated,
    /// In some direction it rises too slowly to rule out a ridge; or a neighbouring step ties.
    Flat,
    /// A ridge or a plateau, for which this point stands.
    Continuum,
}

#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Optimum {
    pub sample: Rc<Sample>,
    pub finish: Finish,
    pub shape: Shape,
    /// Whether a cloud of samples, which sees along kinks that slopes cannot, came to rest here.
    pub is_sampled: bool,
    /// Whether all the residuals of a sum of squares vanish here, so that no point can be lower.
    pub is_root: bool,
    /// What it ranks by: the sample's score, or the one that an abandoned refinement was heading for.
    pub score: Score,
    /// How far the value may lie from the true optimum's.
    pub value_error: f64,
    /// How far the position may, along each axis.
    pub position_error: Vec<f64>,
    /// The inverse of a typical second derivative here: a first step size for similar basins.
    pub inverse_curvature: Option<f64>,
    /// Each constraint's Lagrange multiplier, if known.
    pub multipliers: Vec<f64>,
    /// Along the axes where the curvature has been measured.
    pub sections: Rc<[Section]>,
}

impl Optimum {
    pub fn at(sample: Rc<Sample>, finish: Finish) -> Self {
        Self {
            finish,
            shape: Shape::Isolated,
            is_sampled: false,
            is_root: false,
            score: sample.score,
            value_error: 0.0,
            position_error: vec![0.0; sample.position.len()],
            inverse_curvature: None,
            multipliers: Vec::new(),
            sections: Rc::default(),
            sample,
        }
    }

    /// The same, with a position that may be off by `radius` along every axis.
    pub fn within(mut self, radius: f64) -> Self {
        self.position_error.fill(radius);
        self
    }

    pub fn position(&self) -> &[f64] {
        &self.sample.position
    }

    pub fn is_converged(&self) -> bool {
        self.finish == Finish::Converged
    }

    /// Whether it is at an optimum as far as anyone has looked.
    pub fn is_at_rest(&self) -> bool {
        matches!(self.finish, Finish::Rested | Finish::Converged)
    }

    pub fn is_checked(&self) -> bool {
        !matches!(self.finish, Finish::Abandoned | Finish::Stalled | Finish::Rested)
    }

    pub fn is_unbounded(&self) -> bool {
        matches!(self.finish, Finish::Unbounded(..))
    }

    /// Whether `position` lies within so many times the position error along every axis.
    pub fn reaches(&self, position: &[f64], errors: f64) -> bool {
        let mut axes = self.position().iter().zip(position).zip(&self.position_error);
        axes.all(|((own, other), error)| (own - other).abs() <= errors * error)
    }

    /// The largest difference between the two values that refinement and rounding could explain.
    pub fn tie_tolerance(&self, other: &Self) -> f64 {
        /// The relative rounding error of a value that took some dozens of operations.
        const ROUNDING: f64 = 16.0 * f64::EPSILON;
        self.value_error + other.value_error + ROUNDING * self.score.value.abs()
    }

    /// Whether the values agree within the user's `tolerance`, or else within their errors.
    pub fn ties(&self, other: &Self, tolerance: Option<f64>) -> bool {
        let gap = (self.score.value - other.score.value).abs();
        let feasible = self.score.is_feasible() && other.score.is_feasible();
        let (better, worse) = if self.score < other.score { (self, other) } else { (other, self) };
        let agree =
            || gap <= self.tie_tolerance(other) && !(gap > better.plain_rise() && worse.is_vague());
        feasible && tolerance.map_or_else(agree, |tolerance| gap <= tolerance)
    }

    /// Whether some position has hardly a digit that is sure, as far out in an endless valley. The
    /// value's error there may exceed any gap, which shows no tie.
    fn is_vague(&self) -> bool {
        const SURE: f64 = 1e-3;
        let mut axes = self.position().iter().zip(&self.position_error);
        self.shape != Shape::Isolated || axes.any(|(z, error)| *z != 0.0 && *error > SURE * z.abs())
    }

    /// A rise that anyone would notice: that of a change in about the fourth digit of a position, or
    /// of a value that has many more.
    fn plain_rise(&self) -> f64 {
        const CHANGE: f64 = 1e-4;
        /// With fewer digits in its position, an optimum is no measure for others.
        const LEAST_ERRORS: f64 = 10.0;
        let axes =
            self.position().iter().zip(&self.position_error).filter(|(_, error)| **error > 0.0);
        let errors = axes.map(|(z, error)| CHANGE * z.abs() / error).fold(0.0, f64::max);
        let rise = self.value_error * errors * errors;
        let of_position = if errors > LEAST_ERRORS && rise > 0.0 { rise } else { f64::INFINITY };
        let of_value = CHANGE * self.score.value.abs();
        if self.value_error > 0.0 && CHANGE * of_value > self.value_error {
            of_position.min(of_value)
        } else {
            of_position
        }
    }

    /// An optimum of the view `from`, as the view `to` sees it.
    pub fn converted(mut self, from: &View, to: &View) -> Self {
        if !to.has_units_of(from) {
            let (lengths, value) = to.units_in(from);
            self.sample = to.show(self.sample, from);
            self.position_error.iter_mut().zip(lengths).for_each(|(error, unit)| *error /= unit);
            let values = [&mut self.score.value, &mut self.value_error].into_iter();
            values.chain(&mut self.multipliers).for_each(|number| *number /= value);
            self.inverse_curvature = None;
        }
        self
    }
}
