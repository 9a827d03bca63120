//! Where a refinement ended, and how far that can be trusted.

use std::rc::Rc;

use serde::{Deserialize, Serialize};

use crate::problem::{Sample, Score};

/// A refiner's trial points around its optimum stay within this distance.
pub const SAME_PLACE: f64 = 1e-3;

/// How a refinement ended.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize)]
pub enum Finish {
    Converged,
    /// Given up, because it was heading for a value above the cutoff.
    Abandoned,
    /// Stuck where slopes mislead: on a kink, in noise or among ripples.
    Stalled,
}

#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Optimum {
    pub sample: Rc<Sample>,
    pub finish: Finish,
    /// Whether it may be no optimum after all, and so is listed only if it ties for best.
    pub doubtful: bool,
    /// What it ranks by: the sample's score, or the one that an abandoned refinement was heading for.
    pub score: Score,
    /// How far the value may lie from the true optimum's.
    pub value_error: f64,
    /// How far the position may.
    pub position_error: f64,
    /// The inverse of a typical second derivative here: a first step size for similar basins.
    pub inverse_curvature: Option<f64>,
    /// Each constraint's Lagrange multiplier, if known.
    pub multipliers: Vec<f64>,
}

impl Optimum {
    pub fn at(sample: Rc<Sample>, finish: Finish) -> Self {
        Self {
            finish,
            doubtful: false,
            score: sample.score,
            value_error: 0.0,
            position_error: 0.0,
            inverse_curvature: None,
            multipliers: Vec::new(),
            sample,
        }
    }

    pub fn position(&self) -> &[f64] {
        &self.sample.position
    }

    pub fn is_converged(&self) -> bool {
        self.finish == Finish::Converged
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
        feasible && gap <= tolerance.unwrap_or_else(|| self.tie_tolerance(other))
    }
}
