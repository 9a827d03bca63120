//! Bounds the rounding error of a tape's outputs, by running error analysis (Higham, Accuracy and
//! Stability of Numerical Algorithms, 3.3). The bounds follow the size of the terms, not of the result.

use std::ops::Range;

use multiversion::multiversion;

use super::operation::{Binary, Unary, choose, lanes};
use super::tape::{Op, Tape};

/// An error times a slope. An infinite slope, as at the tip of a cusp, gives no bound at all.
#[inline(always)]
fn carried(error: f64, slope: f64) -> f64 {
    let product = error * slope.abs();
    if product.is_finite() { product } else { 0.0 }
}

/// Fills `errors` for the operations in `runs`. Each input is off by `input_error` of itself.
#[multiversion(targets("x86_64+avx2"))]
pub fn propagate<const L: usize>(
    tape: &Tape,
    runs: &[Range<u32>],
    input_error: f64,
    values: &[[f64; L]],
    errors: &mut [[f64; L]],
) {
    let first = 1 + tape.inputs;
    errors[0] = [0.0; L];
    for slot in 1..first {
        errors[slot] = lanes!(|l| input_error * values[slot][l].abs());
    }
    for index in runs.iter().rev().flat_map(|run| run.start as usize..run.end as usize) {
        let (at, error) =
            (|slot: &u32| &values[*slot as usize], |slot: &u32| &errors[*slot as usize]);
        let y = &values[first + index];
        let own = lanes!(|l| f64::EPSILON * y[l].abs());
        errors[first + index] = match &tape.ops[index] {
            Op::Sum(terms) => {
                let (mut partial, mut bound) = ([0.0; L], [0.0; L]);
                for (place, term) in terms.iter().enumerate() {
                    let (weight, value, inherited) =
                        (term.weight(), at(&term.slot), error(&term.slot));
                    // Neither a change of sign, nor a constant, nor the first addition is rounded.
                    let is_exact = weight.abs() == 1.0 || term.as_constant().is_some();
                    let (multiplied, added) = (f64::from(!is_exact), f64::from(place > 0));
                    partial = lanes!(|l| partial[l] + weight * value[l]);
                    let rounded = lanes!(
                        |l| multiplied * (weight * value[l]).abs() + added * partial[l].abs()
                    );
                    bound = lanes!(|l| bound[l]
                        + weight.abs() * inherited[l]
                        + f64::EPSILON * rounded[l]);
                }
                bound
            }
            Op::Unary(Unary::Abs, a) => *error(a),
            Op::Unary(function, a) => {
                let slope = function.slope(at(a), y);
                lanes!(|l| own[l] + carried(error(a)[l], slope[l]))
            }
            Op::Binary(function, a, b) => {
                let ([by_a, by_b], (a, b)) =
                    (function.slopes(at(a), at(b), y), (error(a), error(b)));
                // The second-order term is all that a square has at its root.
                let cross = f64::from(*function == Binary::Multiply);
                lanes!(|l| own[l]
                    + carried(a[l], by_a[l])
                    + carried(b[l], by_b[l])
                    + carried(cross * a[l], b[l]))
            }
            Op::Choose([c, a, b]) => lanes!(|l| choose(at(c)[l], error(a)[l], error(b)[l])),
        };
    }
}
