//! One trade-off among several objectives, put so that a refiner of a single objective can follow it.

use std::rc::Rc;

use crate::pareto::{Place, place};
use crate::problem::{Constraint, Problem, Sample};

/// Each objective is measured by its lag behind the target, in units of its range.
#[derive(Clone, Copy)]
pub struct Aim {
    pub ranges: Place,
    /// In those units.
    pub target: Place,
    pub form: Form,
}

#[derive(Clone, Copy)]
pub enum Form {
    /// The sum of the lags is minimized, while none may lag at all.
    Sum,
    /// This objective's lag is minimized, while no other may lag more.
    Even(usize),
    /// The same, while no other may lag at all. That is quicker to follow if only this one is curved.
    Only(usize),
}

impl Aim {
    /// The value and the limits that follow from the lags, or from their slopes.
    fn mix(&self, mut lags: Place) -> (f64, Place) {
        match self.form {
            Form::Sum => (lags.iter().sum(), lags),
            Form::Even(lead) => (lags[lead], lags.map(|lag| lag - lags[lead])),
            Form::Only(lead) => (std::mem::take(&mut lags[lead]), lags),
        }
    }

    /// The slope of an objective's lag along an axis, from the gradients of a sample that it has shown.
    pub fn slope(&self, problem: &Problem, sample: &Sample, objective: usize, axis: usize) -> f64 {
        let of =
            |output: usize| sample.gradient(output).map_or(f64::NAN, |gradient| gradient[axis]);
        let limit = of(1 + problem.own_constraints() + objective);
        match self.form {
            Form::Even(_) => limit + of(0),
            Form::Only(lead) if lead == objective => of(0),
            _ => limit,
        }
    }

    pub fn lags(&self, sample: &Sample) -> Place {
        place(
            sample
                .objectives
                .iter()
                .zip(self.ranges)
                .zip(self.target)
                .map(|((value, range), target)| value / range - target),
        )
    }

    /// Whether a sample that it has shown lies on a bound of this axis, which no objective or constraint would leave.
    pub fn is_pinned(&self, problem: &Problem, sample: &Sample, index: usize) -> bool {
        let (axis, z) = (&problem.space.axes()[index], sample.position[index]);
        let inward = f64::from(z <= axis.low) - f64::from(z >= axis.high);
        let slope = |output: usize| {
            sample.gradient(output).map_or(f64::NAN, |gradient| inward * gradient[index])
        };
        let is_no_gain = |(constraint, kind): (usize, &Constraint)| match kind {
            _ if constraint >= problem.own_constraints() => {
                inward * self.slope(problem, sample, constraint - problem.own_constraints(), index)
                    >= 0.0
            }
            Constraint::Inequality => slope(1 + constraint) >= 0.0,
            Constraint::Equality { .. } => slope(1 + constraint) == 0.0,
        };
        let matters = (0..=problem.constraints.len()).any(|output| slope(output) != 0.0);
        matters && problem.constraints.iter().enumerate().all(is_no_gain)
    }

    /// A sample as this aim sees it. Its gradients, if any, are those of the aim `from`, or else plain.
    pub fn show(&self, problem: &Problem, sample: Rc<Sample>, from: Option<&Self>) -> Rc<Sample> {
        /// A steeper slope, as of a root at zero, would overflow in a step's arithmetic.
        const STEEPEST: f64 = 1e9;
        if !sample.score.is_defined() {
            return sample;
        }
        let mut sample = Rc::unwrap_or_clone(sample);
        let (first, count, axes) =
            (problem.own_constraints(), problem.objectives.len(), sample.position.len());
        let (value, limits) = self.mix(self.lags(&sample));
        sample.score.value = value;
        sample.constraints[first..].copy_from_slice(&limits[..count]);
        for axis in 0..axes.min(sample.gradients.len()) {
            let cell = |objective: usize| (1 + first + objective) * axes + axis;
            let plain = |objective: usize| {
                problem.objectives[objective].1.orient(sample.gradients[cell(objective)])
                    / self.ranges[objective]
            };
            let slope = |objective: usize| {
                from.map_or_else(
                    || plain(objective).clamp(-STEEPEST, STEEPEST),
                    |from| from.slope(problem, &sample, objective, axis),
                )
            };
            let (value, limits) = self.mix(place((0..count).map(slope)));
            sample.gradients[axis] = value;
            (0..count).for_each(|objective| sample.gradients[cell(objective)] = limits[objective]);
        }
        Rc::new(sample)
    }
}
