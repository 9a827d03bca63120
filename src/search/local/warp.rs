//! Straightens constraints such as `prod(x) >= 0.75`, whose slack spans many decades while their
//! violation has a ceiling. Their tangents hold for only a tiny step; those of their logarithms
//! hold far. Which constraints are like that is judged from the values seen, not from a formula.

use crate::problem::{Constraint, Sample};
use crate::search::runtime::Evaluator;

/// Nearer to the ceiling than this, the logarithm gives way to its tangent.
const LEAST_HEADROOM: f64 = 1e-6;

/// A constraint is warped if its largest slack is so many times its largest violation.
const LOPSIDED: f64 = 1e4;

/// For each constraint that is warped, its ceiling. Near zero the warp changes nothing.
pub struct Warp(Vec<Option<f64>>);

impl Warp {
    pub fn new(evaluator: Evaluator) -> Self {
        let ceiling = |(kind, &(least, most)): (&Constraint, &(f64, f64))| {
            (*kind == Constraint::Inequality && most > 0.0 && -least > LOPSIDED * most)
                .then_some(most)
        };
        let extremes = evaluator.run.constraint_extremes();
        Self(evaluator.run.problem.constraints.iter().zip(&*extremes).map(ceiling).collect())
    }

    pub fn value(&self, sample: &Sample, index: usize) -> f64 {
        let c = sample.constraints[index];
        let Some(&Some(ceiling)) = self.0.get(index) else { return c };
        let curved = c.min(ceiling * (1.0 - LEAST_HEADROOM));
        -ceiling * (-curved / ceiling).ln_1p() + (c - curved) / LEAST_HEADROOM
    }

    /// The derivative of the warped constraint by the plain one.
    pub fn slope(&self, sample: &Sample, index: usize) -> f64 {
        let Some(&Some(ceiling)) = self.0.get(index) else { return 1.0 };
        1.0 / (1.0 - sample.constraints[index] / ceiling).max(LEAST_HEADROOM)
    }
}
