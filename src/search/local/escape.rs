//! Tells an objective that falls without end from one that has an optimum.

use super::line::{Line, along};
use super::{Escape, Optimum};
use crate::problem::Detail;
use crate::search::runtime::Evaluator;

/// An axis along which `end` has run off to infinity, or levels off toward it.
pub async fn to_infinity(evaluator: Evaluator<'_>, end: &Optimum) -> Option<(Escape, usize)> {
    /// A value this low is about to overflow, which is all that ends its fall.
    const OVERFLOWING: f64 = -1e290;
    /// A point past this share of the way to the horizon is tested for having run off.
    const FAR: f64 = 1e-6;
    let line =
        Line { evaluator, centre: &end.sample, multipliers: &[], threshold: end.value_error };
    for (index, (axis, &z)) in evaluator.axes().iter().zip(end.position()).enumerate() {
        let open = evaluator.space().axis_domain(axis).open_sides();
        let is_log = evaluator.space().axis_domain(axis).is_log();
        for (horizon, other_end, _) in
            [(axis.low, axis.high, open[0]), (axis.high, axis.low, open[1])]
                .into_iter()
                .filter(|side| side.2)
        {
            let near = if is_log { 0.0 } else { (1.0 - FAR) * horizon.abs() };
            if (horizon - z).abs() <= near + 2.0 * end.position_error[index]
                && levels_off(&line, index, other_end).await
            {
                return Some((Escape::Infinity, index));
            }
        }
    }
    let farthest = (0..evaluator.dimensions())
        .max_by(|&a, &b| end.position()[a].abs().total_cmp(&end.position()[b].abs()));
    farthest
        .filter(|_| end.score.value * evaluator.view.value_unit < OVERFLOWING)
        .map(|axis| (Escape::Pole, axis))
}

/// Whether the value, far out along an axis, is the end of a fall: one that goes on there, or one
/// that has faded into rounding. A true plateau ends at an edge instead, or never.
async fn levels_off(line: &Line<'_>, axis: usize, other_end: f64) -> bool {
    /// A fading fall is still within so many thresholds at this share of its position further in.
    const FADING_THRESHOLDS: f64 = 1e4;
    const FADING_SHARE: f64 = 1e-3;
    let change_at = async |z: f64| {
        let mut position = line.centre.position.clone();
        position[axis] = z;
        line.change(&*line.evaluator.score(position, Detail::Value).await)
    };
    let (threshold, far) = (line.threshold.max(f64::MIN_POSITIVE), line.centre.position[axis]);
    if change_at(far.midpoint(line.evaluator.axes()[axis].start)).await > threshold {
        return true;
    }
    // Halving on this scale takes a hundred decades in as few steps as one.
    let (mut level, mut higher) = (far.asinh(), other_end.asinh());
    if change_at(other_end).await <= threshold {
        return false;
    }
    for _ in 0..f32::MANTISSA_DIGITS {
        let middle = level.midpoint(higher);
        *if change_at(middle.sinh()).await > threshold { &mut higher } else { &mut level } = middle;
    }
    let inward = FADING_SHARE * higher.sinh().abs().max(1.0).copysign(higher - level);
    change_at(higher.sinh() + inward).await < FADING_THRESHOLDS * threshold
}

/// Whether the centre is the floating-point number nearest to a pole. Toward an optimum, even a
/// cusp, each tenfold approach gains less than the last. Toward a pole it gains as much or more.
pub async fn is_pole(line: &Line<'_>, axis: usize) -> bool {
    /// The distances compared, in last places: so many, each so many times the last. More of them
    /// make it less likely that noise passes for a pole.
    const RUNGS: i32 = 6;
    const RUNG_RATIO: f64 = 16.0;
    /// The least share of the gain on the rung outside. A logarithm has 1, and a 20th root 0.87.
    const STEADY: f64 = 0.93;
    let mut direction = along(axis, line.centre.position.len());
    for sign in [1.0, -1.0] {
        direction[axis] = sign;
        let mut changes = Vec::new();
        let mut is_steady = true;
        while is_steady && changes.len() < RUNGS as usize {
            let (shortest, longest) = line.step_range(&direction);
            let step = shortest * RUNG_RATIO.powi(1 + changes.len() as i32);
            changes.push(line.change(&*line.at(&direction, step).await));
            is_steady = match changes[..] {
                [.., a, b, c] => {
                    a.is_finite()
                        && step <= longest
                        && c >= b
                        && b - a >= STEADY * (c - b)
                        && changes[1] > changes[0] + line.threshold
                }
                _ => true,
            };
        }
        if is_steady {
            return true;
        }
    }
    false
}
