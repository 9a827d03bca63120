//! Profile intervals: how far each parameter of a fit can be forced, while the others make up for it,
//! before the fit is worse than chance explains (Bates and Watts, 1988).

use std::cell::RefCell;
use std::rc::Rc;

use super::differences::Differences;
use super::{RefineOptions, descent};
use crate::problem::fit::{Dispersion, ErrorModel, Uncertainty};
use crate::problem::{Detail, Problem, Sample};
use crate::search::runtime::Evaluator;
use crate::vector::{between, distance};

/// One end of an interval.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum End {
    /// The run ended before it was found.
    Unknown,
    Open,
    At(f64),
}

/// What is known of the errors of one optimum.
#[derive(Clone)]
pub struct Profile {
    pub centre: Rc<Sample>,
    pub uncertainty: Uncertainty,
    /// By coordinate.
    pub ends: Vec<[End; 2]>,
}

impl Profile {
    /// `centre` is in the plain view, with its derivatives.
    pub fn new(problem: &Problem, centre: Rc<Sample>, model: ErrorModel) -> Self {
        let uncertainty = Uncertainty::new(problem, &centre, model);
        Self { ends: vec![[End::Unknown; 2]; centre.point.len()], centre, uncertainty }
    }

    /// Of a program, from the differences of its misfits.
    pub fn by_differences(problem: &Problem, centre: Rc<Sample>) -> Self {
        let dispersion = Dispersion::Estimated(centre.score.value);
        let model = ErrorModel {
            rows: centre.misfits.len(),
            dispersion,
            precision: ErrorModel::BY_DIFFERENCES,
        };
        Self::new(problem, centre, model)
    }
}

/// A program's optimum with slopes that are good enough for its errors.
pub async fn linearise(evaluator: Evaluator<'_>, optimum: &Rc<Sample>) -> Rc<Sample> {
    /// Central differences are most exact at about this share of a position.
    const STEP: f64 = 1e-4;
    const LEAST_SIZE: f64 = 1e-4;
    let steps: Vec<f64> =
        optimum.position.iter().map(|z| STEP * z.abs().clamp(LEAST_SIZE, 1.0)).collect();
    Differences::central(evaluator, &steps).complete(optimum).await
}

/// Fills in the ends of the last of `profiles`, one by one, as the run may be stopped at any time. Each
/// is sought until the root of the rise is right within this `tolerance`.
pub async fn find_ends(
    evaluator: Evaluator<'_>,
    profiles: &RefCell<Vec<Profile>>,
    tolerance: f64,
) -> Option<()> {
    let (index, Profile { centre, uncertainty, .. }) =
        profiles.borrow().iter().cloned().enumerate().next_back()?;
    let rise = uncertainty.allowed_rise(1)?;
    // Where the rise is rounding, as in an exact fit, the linear interval is all that can be known.
    let is_measurable = rise * tolerance > centre.rounding.unwrap_or(0.0);
    for axis in evaluator.continuous_axes() {
        let coordinate = evaluator.axes()[axis].coordinate;
        let Some(way) = uncertainty.way_to_limit(coordinate) else { continue };
        for (side, sign) in [-1.0, 1.0].into_iter().enumerate() {
            let moved = |(own, z): (&crate::problem::Axis, &f64)| {
                z + sign * way[own.coordinate]
                    / evaluator
                        .space()
                        .axis_domain(own)
                        .stretch(centre.point[own.coordinate])
                        .max(f64::MIN_POSITIVE)
            };
            let predicted = evaluator.axes().iter().zip(&centre.position).map(moved).collect();
            let end = match is_measurable {
                true => {
                    Walk { evaluator, centre: &centre, axis, rise, tolerance }
                        .to_end(predicted)
                        .await
                }
                false => End::At(centre.point[coordinate] + sign * way[coordinate]),
            };
            profiles.borrow_mut()[index].ends[coordinate][side] = end;
        }
    }
    Some(())
}

/// The way out along one axis, to one side.
struct Walk<'a> {
    evaluator: Evaluator<'a>,
    centre: &'a Sample,
    axis: usize,
    rise: f64,
    tolerance: f64,
}

/// A position on the way, and the root of its share of the allowed rise. In a linear model that height
/// grows in proportion to the distance.
type Stop = (Vec<f64>, f64);

impl Walk<'_> {
    fn height(&self, sample: &Sample) -> f64 {
        let rise = (sample.score.value - self.centre.score.value).max(0.0);
        if sample.score.is_feasible() { (rise / self.rise).sqrt() } else { f64::INFINITY }
    }

    /// The lowest point that has this position's place along the axis.
    async fn stop_at(&self, position: Vec<f64>, from: &[f64], is_first: bool) -> Stop {
        let mut sample = self.evaluator.score(position, Detail::Value).await;
        let is_as_predicted = is_first && (self.height(&sample) - 1.0).abs() < self.tolerance;
        let others: Vec<usize> =
            self.evaluator.continuous_axes().filter(|&other| other != self.axis).collect();
        if !is_as_predicted && !others.is_empty() {
            if !sample.score.is_defined() {
                let mut plain = from.to_vec();
                plain[self.axis] = sample.position[self.axis];
                sample = self.evaluator.score(plain, Detail::Value).await;
            }
            let view = self.evaluator.view.confined(&others, &sample.position);
            let options = RefineOptions {
                value_noise: self.tolerance * self.rise / 10.0,
                ..RefineOptions::thorough(distance(&sample.position, from))
            };
            sample = descent::retune(self.evaluator.in_view(&view), &sample, options).await;
        }
        (sample.position.clone(), self.height(&sample))
    }

    async fn to_end(&self, predicted: Vec<f64>) -> End {
        const MOST_STOPS: usize = 24;
        /// A stride is at most so many times the last.
        const LONGEST_STRIDE: f64 = 4.0;
        /// Between two stops, the next keeps this share of the way clear of the outer one's.
        const CLEARANCE: f64 = 0.02;
        /// A bound within so many linear half widths cuts the interval short. One further out only
        /// hides that the data leaves it open.
        const CUTTING: f64 = 4.0;
        /// So many half widths out, a profile that has not risen enough never will.
        const ENDLESS: f64 = 1e6;
        let (axis, bounds, origin) =
            (self.axis, &self.evaluator.axes()[self.axis], &self.centre.position);
        let at = |z: f64| End::At(self.evaluator.space().axis_domain(bounds).value(z));
        let half_width = (predicted[axis] - origin[axis]).abs();
        let (mut inside, mut outside, mut next): (Stop, Option<Stop>, _) =
            ((origin.clone(), 0.0), None, predicted);
        for turn in 0..MOST_STOPS {
            let beyond =
                (bounds.clamp(next[axis]) - inside.0[axis]) / (next[axis] - inside.0[axis]);
            let mut position = between(&inside.0, &next, if beyond < 1.0 { beyond } else { 1.0 });
            position[axis] = next[axis];
            let stop = self.stop_at(position, &inside.0, turn == 0).await;
            let (z, height) = (stop.0[axis], stop.1);
            let widths = (z - origin[axis]).abs() / half_width;
            if (height - 1.0).abs() < self.tolerance {
                return at(origin[axis] + (z - origin[axis]) / height);
            } else if height < 1.0 && (z <= bounds.low || z >= bounds.high || widths > ENDLESS) {
                return if widths < CUTTING { at(z) } else { End::Open };
            }
            let last = if height < 1.0 {
                Some(std::mem::replace(&mut inside, stop))
            } else {
                outside.replace(stop)
            };
            // The line through the two latest stops on one side closes in faster than one across.
            let latest = if height < 1.0 { &inside } else { outside.as_ref().unwrap_or(&inside) };
            let secant = last.as_ref().map(|last| (last, (1.0 - last.1) / (latest.1 - last.1)));
            next = match (&outside, secant) {
                (None, Some((last, share))) => between(
                    &last.0,
                    &inside.0,
                    if share > 1.0 {
                        share.min(1.0 + LONGEST_STRIDE)
                    } else {
                        1.0 + LONGEST_STRIDE
                    },
                ),
                (Some(outside), _) => {
                    let share_of =
                        |z: f64| (z - inside.0[axis]) / (outside.0[axis] - inside.0[axis]);
                    let along = secant.map(|(last, share)| {
                        share_of(last.0[axis] + share * (latest.0[axis] - last.0[axis]))
                    });
                    let across = if outside.1.is_finite() {
                        ((1.0 - inside.1) / (outside.1 - inside.1)).max(CLEARANCE)
                    } else {
                        0.5
                    };
                    between(
                        &inside.0,
                        &outside.0,
                        along.filter(|share| 0.0 < *share && *share < 1.0).unwrap_or(across),
                    )
                }
                (None, None) => break,
            };
        }
        // The value jumps past the limit here, or the model ends.
        outside.map_or(End::Open, |_| at(inside.0[axis]))
    }
}
