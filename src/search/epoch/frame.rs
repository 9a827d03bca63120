//! Where in the search space an epoch's unit cube lies.

use crate::problem::Axis;
use crate::search::runtime::Evaluator;

#[derive(Clone, Debug)]
pub enum Frame {
    /// The cube is the window, and genes are binary numbers.
    Whole,
    /// A gene picks zero or a bound, a side of it, and a distance within so many decades.
    Magnitudes { decades: f64 },
    /// The cube's middle is `centre`. Its shells lie from `nearest` along each axis to `growth` times
    /// that away, with as many chromosomes in each decade.
    Around { centre: Vec<f64>, nearest: Vec<f64>, growth: f64 },
}

impl Frame {
    /// The position of a place in the unit cube.
    pub fn position(&self, point: &[f64], evaluator: Evaluator) -> Vec<f64> {
        let genes = point.iter().zip(evaluator.axes());
        match self {
            Self::Whole => genes.map(|(s, axis)| axis.start + s).collect(),
            Self::Magnitudes { decades } => {
                genes.map(|(&s, axis)| by_magnitude(evaluator, axis, s, *decades)).collect()
            }
            Self::Around { centre, nearest, growth } => {
                let shell = point
                    .iter()
                    .fold(f64::MIN_POSITIVE, |shell, s| shell.max((2.0 * s - 1.0).abs()));
                // The share of the cube that lies within a shell is uniform over random points.
                let distance = growth.powf(shell.powi(point.len() as i32)) / shell;
                let offsets = point
                    .iter()
                    .zip(nearest)
                    .map(|(s, nearest)| (2.0 * s - 1.0) * nearest * distance);
                centre.iter().zip(offsets).map(|(centre, offset)| centre + offset).collect()
            }
        }
    }
}

/// The places on an axis that magnitudes are measured from, each with a signed length that runs
/// inward, or is infinite where that side is open. The likelier ones are repeated.
fn anchors(evaluator: Evaluator, axis: &Axis) -> Vec<(f64, f64)> {
    /// How much likelier than a far bound each side of zero is, and the bound nearer to zero.
    const ZERO_WEIGHT: usize = 3;
    const NEAR_BOUND_WEIGHT: usize = 4;
    let open = evaluator.space().axis_domain(axis).open_sides();
    let toward = |from: f64, side: usize| match open[side] {
        true => (from, [f64::NEG_INFINITY, f64::INFINITY][side]),
        false => (from, [axis.low, axis.high][side] - from),
    };
    let mut anchors = Vec::new();
    if axis.low < 0.0 && 0.0 < axis.high {
        anchors = [0, 1].map(|side| toward(0.0, side)).repeat(ZERO_WEIGHT);
    }
    // Of two bounds on one side of zero, the nearer is more often the one that means something.
    let sides = [(axis.low, 0), (axis.high, 1)].into_iter().filter(|&(_, side)| !open[side]);
    for (bound, side) in sides {
        let is_nearer = anchors.len() <= 1 && bound.abs() <= axis.low.abs().min(axis.high.abs());
        anchors.extend(std::iter::repeat_n(
            toward(bound, 1 - side),
            if is_nearer { NEAR_BOUND_WEIGHT } else { 1 },
        ));
    }
    anchors
}

fn by_magnitude(evaluator: Evaluator, axis: &Axis, gene: f64, decades: f64) -> f64 {
    /// A log axis has its decades already, so it reaches this many times less far.
    const LOG_SQUEEZE: f64 = 4.0;
    let anchors = anchors(evaluator, axis);
    let place = gene * anchors.len() as f64;
    let (anchor, length) = anchors[(place as usize).min(anchors.len() - 1)];
    let decade = decades * place.fract();
    anchor
        + match length.is_finite() {
            true => length * 10f64.powf(-decade),
            // An open side has no largest magnitude, so the decades lie to both sides of the first window.
            false if evaluator.space().axis_domain(axis).is_log() => {
                length.signum() * decade / axis.unit / LOG_SQUEEZE
            }
            false => length.signum() * 10f64.powf(decades / 2.0 - decade) / axis.unit,
        }
}

/// How far `position` lies from the nearest of zero and the bounds, along each axis.
pub fn magnitudes(evaluator: Evaluator, position: &[f64]) -> Vec<f64> {
    let magnitude = |(axis, z): (&Axis, &f64)| {
        let gaps = anchors(evaluator, axis).into_iter().map(|(anchor, _)| (z - anchor).abs());
        gaps.filter(|&gap| gap > 0.0 && axis.levels.is_none()).reduce(f64::min).unwrap_or(1.0)
    };
    evaluator.axes().iter().zip(position).map(magnitude).collect()
}

/// Reflects a coordinate into the unit cube. Also gives the derivative of that, 1 or -1.
pub fn fold(x: f64) -> (f64, f64) {
    if (0.0..=1.0).contains(&x) {
        return (x, 1.0);
    }
    let phase = if x.is_finite() { x.rem_euclid(2.0) } else { 0.5 };
    if phase <= 1.0 { (phase, 1.0) } else { (2.0 - phase, -1.0) }
}
