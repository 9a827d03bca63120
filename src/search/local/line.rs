//! Searches along one line through a point, at whatever scale the value first changes.

use std::rc::Rc;

use crate::problem::{Detail, Sample};
use crate::search::runtime::Evaluator;
use crate::vector::add_scaled;

/// A step is known well enough within this factor, which is also how steps first grow.
const STEP_RATIO: f64 = 8.0;
/// Flat ground is crossed in ever longer strides, up to this factor: the horizon is 100 decades off.
const LARGEST_GROWTH: f64 = 1e4;
/// A rise of up to so many thresholds is taken to be the first one.
const FIRST_RISE: f64 = 100.0;
/// The shortest step from a position of exactly zero.
const SHORTEST: f64 = 1e-280;

pub struct Line<'a> {
    pub evaluator: Evaluator<'a>,
    pub centre: &'a Sample,
    /// With any of these, the line may leave their constraints, and changes are the Lagrangian's.
    pub multipliers: &'a [f64],
    /// Smaller changes of value do not count.
    pub threshold: f64,
}

/// What lies to one side of the centre.
pub enum Side {
    Falls(Rc<Sample>),
    /// The value is level for at least `flat`, and at `step` it is higher by `rise`. That is infinite
    /// where the point is infeasible or undefined.
    Rises {
        flat: f64,
        step: f64,
        rise: f64,
    },
    /// The value is level as far as the bound, which is this far away.
    Level(f64),
}

impl Side {
    /// How far the optimum could lie to this side, unnoticed.
    pub fn extent(&self) -> f64 {
        match *self {
            Self::Rises { step, .. } | Self::Level(step) => step,
            Self::Falls(_) => 0.0,
        }
    }
}

impl Line<'_> {
    /// How much worse than the centre `sample` is.
    pub fn change(&self, sample: &Sample) -> f64 {
        let problem = self.evaluator.run.problem;
        let is_active = |index: usize| self.multipliers.get(index).is_some_and(|&m| m != 0.0);
        let breaks = |index: usize| !is_active(index) && sample.violation(problem, index) > 0.0;
        match !sample.score.is_defined() || (0..sample.constraints.len()).any(breaks) {
            true => f64::INFINITY,
            false => sample.lagrangian(self.multipliers) - self.centre.lagrangian(self.multipliers),
        }
    }

    pub async fn at(&self, direction: &[f64], step: f64) -> Rc<Sample> {
        let mut position = self.centre.position.clone();
        add_scaled(&mut position, step, direction);
        self.evaluator.score(position, Detail::Value).await
    }

    /// The shortest step that changes the point, and the longest that stays within the bounds.
    pub fn step_range(&self, direction: &[f64]) -> (f64, f64) {
        /// An axis with less than this share of the direction may simply stop at its bound.
        const MINOR: f64 = 1e-3;
        let major = direction.iter().fold(0.0, |major: f64, d| major.max(d.abs()));
        let (mut shortest, mut longest) = (SHORTEST, f64::INFINITY);
        for (index, &d) in direction.iter().enumerate().filter(|(_, d)| d.abs() > MINOR * major) {
            let (axis, z) = (&self.evaluator.axes()[index], self.centre.position[index]);
            shortest = shortest.max(self.evaluator.last_place(index, z) / major);
            longest = longest.min((if d > 0.0 { axis.high } else { axis.low } - z) / d);
        }
        (shortest, longest)
    }

    /// Finds the first change of value along `direction`, beginning with a step of `guess`.
    pub async fn side(&self, direction: &[f64], guess: f64) -> Side {
        let (shortest, longest) = self.step_range(direction);
        let (mut step, mut growth) = (guess.max(shortest), STEP_RATIO);
        let (mut flat, mut higher) = (0.0, None);
        while flat < longest {
            step = step.min(longest);
            let sample = self.at(direction, step).await;
            match self.change(&sample) {
                change if change < -self.threshold => return Side::Falls(sample),
                rise if rise > self.threshold => higher = Some((step, rise)),
                _ => flat = step,
            }
            step = match higher {
                Some((step, rise))
                    if rise <= FIRST_RISE * self.threshold
                        || step <= STEP_RATIO * flat.max(shortest) =>
                {
                    return Side::Rises { flat, step, rise };
                }
                Some(_) if flat == 0.0 => shortest,
                Some((step, _)) => flat.sqrt() * step.sqrt(),
                None => step * growth,
            };
            growth = (2.0 * growth).min(LARGEST_GROWTH);
        }
        Side::Level(flat)
    }

    /// Both sides, unless the first falls.
    pub async fn sides(&self, direction: &[f64], guess: f64) -> Result<[Side; 2], Rc<Sample>> {
        let backward: Vec<f64> = direction.iter().map(|d| -d).collect();
        let ahead = match self.side(direction, guess).await {
            Side::Falls(lower) => return Err(lower),
            side => side,
        };
        let guess = if let Side::Rises { step, .. } = ahead { step } else { guess };
        match self.side(&backward, guess).await {
            Side::Falls(lower) => Err(lower),
            behind => Ok([ahead, behind]),
        }
    }

    /// Follows the fall from the centre to `lower` in ever longer strides, while it goes on. Returns
    /// the lowest point, and the points before and after it.
    pub async fn follow(&self, mut lower: Rc<Sample>) -> (Rc<Sample>, [Vec<f64>; 2]) {
        let (mut before, mut growth) = (self.centre.position.clone(), 2.0);
        loop {
            let onward =
                lower.position.iter().zip(&before).map(|(z, last)| z + growth * (z - last));
            let next = self.evaluator.score(onward.collect(), Detail::Value).await;
            if self.change(&next) >= self.change(&lower) {
                return (lower, [before, next.position.clone()]);
            }
            before = std::mem::replace(&mut lower, next).position.clone();
            growth = (2.0 * growth).min(LARGEST_GROWTH);
        }
    }

    /// Whether the line is level between two edges, each a bound or a rise too sudden to be that of
    /// a smooth function emerging from rounding.
    pub fn is_plateau(&self, direction: &[f64], sides: &[Side; 2]) -> bool {
        /// Even a tenth power rises by less than this within [`STEP_RATIO`].
        const SUDDEN: f64 = 1e10;
        /// A plateau is wider than so many last places.
        const LEAST_PLACES: f64 = 1e6;
        /// Near zero a power underflows, which makes no plateau.
        const LEAST_WIDTH: f64 = 1e-70;
        /// A black box's plateau is wider than this too, or it may be that of a rounded reply.
        const LEAST_BLACK_BOX_WIDTH: f64 = 0.02;
        let level_part = |side: &Side| match *side {
            Side::Rises { flat, rise, .. }
                if rise > SUDDEN * self.threshold.max(f64::MIN_POSITIVE) =>
            {
                Some(flat)
            }
            Side::Level(flat) => Some(flat),
            _ => None,
        };
        let least = match self.evaluator.has_gradients() {
            true if self.evaluator.run.problem.seeks_roots => {
                let plain =
                    direction.iter().zip(self.evaluator.axes()).map(|(d, axis)| d * axis.unit);
                super::WIDTH_OF_MULTIPLE_ROOT / plain.fold(0.0, f64::hypot)
            }
            true => LEAST_WIDTH,
            false => LEAST_BLACK_BOX_WIDTH,
        };
        // Beside a cusp, the last place of one axis leaves room along another.
        let coarsest = self.centre.position.iter().fold(0.0, |most: f64, z| most.max(z.abs()));
        let least =
            least.max(LEAST_PLACES * self.step_range(direction).0).max(f64::EPSILON * coarsest);
        sides.iter().map(level_part).sum::<Option<f64>>().is_some_and(|width| width > least)
    }
}

/// The direction of one axis.
pub fn along(axis: usize, axes: usize) -> Vec<f64> {
    (0..axes).map(|other| f64::from(other == axis)).collect()
}
