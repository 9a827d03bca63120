//! Units in which the constraints' slopes are of like size (Curtis and Reid, 1972).
//!
//! A flow bounded by 10,000 that balances others bounded by 2 is itself of about their size. In the
//! units of the box, steps that keep such constraints are too ill-conditioned to solve for.

use crate::problem::Sample;
use crate::search::runtime::{Evaluator, View};

/// Each pass carries the scales one constraint further along a chain of them.
const PASSES: usize = 12;
/// With more axes than this to a constraint, the objective shapes the steps, and the box is a better guide.
const AXES_PER_CONSTRAINT: usize = 6;
/// A slope below this share of its constraint's largest is one that happens to vanish here.
const VANISHING: f64 = 1e-9;
/// A unit shrinks to no less than the first share, and none does unless one shrinks to the second.
const SMALLEST_UNIT: f64 = 1e-6;
const WORTHWHILE_UNIT: f64 = 1.0 / 64.0;

/// The view that suits the constraints at a sample with gradients, if the present one is far from it.
pub fn balanced_view(evaluator: Evaluator, at: &Sample) -> Option<View> {
    let logarithms = |index: usize| {
        let slopes = at.gradient(1 + index)?;
        let largest = slopes.iter().fold(0.0, |largest: f64, slope| largest.max(slope.abs()));
        let moving = evaluator.continuous_axes().filter(|&a| slopes[a].abs() > VANISHING * largest);
        let row: Vec<(usize, f64)> = moving.map(|axis| (axis, slopes[axis].abs().ln())).collect();
        (row.len() > 1).then_some(row)
    };
    let rows: Vec<_> = (0..at.constraints.len()).filter_map(logarithms).collect();
    if rows.len() * AXES_PER_CONSTRAINT < evaluator.continuous_axes().count() {
        return None;
    }
    let mut lengths = vec![0.0; at.position.len()];
    for _ in 0..PASSES {
        let mut excesses = vec![(0.0, 0.0); lengths.len()];
        for row in &rows {
            let mean =
                row.iter().map(|&(a, slope)| slope + lengths[a]).sum::<f64>() / row.len() as f64;
            for &(axis, slope) in row {
                excesses[axis].0 += slope + lengths[axis] - mean;
                excesses[axis].1 += 1.0;
            }
        }
        for (length, (sum, count)) in lengths.iter_mut().zip(excesses) {
            *length = (*length - sum / f64::max(count, 1.0)).clamp(SMALLEST_UNIT.ln(), 0.0);
        }
    }
    lengths.iter_mut().for_each(|length| *length = length.exp());
    let is_far = lengths.iter().any(|&length| length < WORTHWHILE_UNIT);
    is_far.then(|| evaluator.view.rescaled(&lengths, 1.0))
}
