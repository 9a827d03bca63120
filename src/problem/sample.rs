//! A scored point, in the terms of the search: minimized, and with derivatives by position.

use std::cmp::Ordering;

use serde::{Deserialize, Serialize};

use super::{Axis, Call, Outputs, Problem, Reply};

/// Feasible points come first, by value; then infeasible ones, by violation; then undefined ones.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd, Deserialize, Serialize)]
pub struct Score {
    pub violation: f64,
    pub value: f64,
}

impl Score {
    pub const UNDEFINED: Self = Self { violation: f64::INFINITY, value: f64::INFINITY };

    pub fn feasible(value: f64) -> Self {
        Self { violation: 0.0, value }
    }

    pub fn is_feasible(self) -> bool {
        self.violation == 0.0
    }

    pub fn is_defined(self) -> bool {
        self.value.is_finite()
    }

    /// The order is total, because no score holds NaN.
    pub fn order(self, other: Self) -> Ordering {
        self.partial_cmp(&other).unwrap_or(Ordering::Equal)
    }

    /// One number for each score, in the same order.
    pub fn costs(scores: impl Iterator<Item = Self> + Clone) -> Vec<f64> {
        let feasible = scores.clone().filter(|score| score.is_feasible());
        let worst = feasible.map(|score| score.value).reduce(f64::max).unwrap_or(0.0);
        let penalised = |score: Self| worst + worst.abs().max(1.0) * (1e-9 + score.violation);
        scores
            .map(|score| if score.is_feasible() { score.value } else { penalised(score) })
            .collect()
    }
}

#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Sample {
    /// The call that scored it.
    pub number: u64,
    pub point: Vec<f64>,
    pub position: Vec<f64>,
    pub score: Score,
    pub constraints: Vec<f64>,
    /// The value's gradient and then each constraint's, all finite; or empty.
    #[serde(skip)]
    pub gradients: Vec<f64>,
    /// A fit's Gauss-Newton matrix, row by row; or empty.
    #[serde(skip)]
    pub curvature: Vec<f64>,
}

impl Sample {
    pub fn new(problem: &Problem, call: Call, position: Vec<f64>, reply: Reply) -> Self {
        let mut sample = Self {
            number: call.number,
            point: call.point,
            position,
            score: Score::UNDEFINED,
            constraints: Vec::new(),
            gradients: Vec::new(),
            curvature: Vec::new(),
        };
        let Reply::Scored(Outputs { value, constraints, gradients, curvature }) = reply else {
            return sample;
        };
        if value.is_finite() && constraints.iter().all(|c| c.is_finite()) {
            let violations = problem.constraints.iter().zip(&constraints);
            let violation = violations.fold(0.0, |sum, (kind, &c)| sum + kind.violation(c));
            sample.score = Score { violation, value: problem.goal.orient(value) };
            sample.constraints = constraints;
            sample.take_derivatives(problem, &gradients, &curvature);
        }
        sample
    }

    /// Converts derivatives by coordinate to derivatives by position.
    fn take_derivatives(&mut self, problem: &Problem, gradients: &[f64], curvature: &[f64]) {
        if gradients.is_empty() {
            return;
        }
        let (space, width) = (&problem.space, self.point.len());
        let stretch = |axis: &Axis| space.axis_domain(axis).stretch(self.point[axis.coordinate]);
        let stretches: Vec<(usize, f64)> =
            space.axes().iter().map(|axis| (axis.coordinate, stretch(axis))).collect();
        let convert = |converted: &mut Vec<f64>, row: &[f64], factor: f64| {
            let slopes = stretches.iter().map(|&(at, stretch)| factor * stretch * row[at]);
            converted.extend(slopes.map(finite_slope));
        };
        self.gradients.reserve(gradients.len());
        for (output, row) in gradients.chunks(width).enumerate() {
            let sign = if output == 0 { problem.goal.orient(1.0) } else { 1.0 };
            convert(&mut self.gradients, row, sign);
        }
        for &(at, stretch) in stretches.iter().filter(|_| !curvature.is_empty()) {
            convert(&mut self.curvature, &curvature[at * width..][..width], stretch);
        }
    }

    /// The gradient of the value (output 0) or of a constraint (from 1), if there is one.
    pub fn gradient(&self, output: usize) -> Option<&[f64]> {
        let axes = self.position.len();
        self.gradients.get(output * axes..(output + 1) * axes)
    }

    /// A copy that is cheap to keep.
    pub fn without_derivatives(&self) -> Self {
        Self {
            point: self.point.clone(),
            position: self.position.clone(),
            constraints: self.constraints.clone(),
            gradients: Vec::new(),
            curvature: Vec::new(),
            ..*self
        }
    }
}

/// An infinite slope, as of `sqrt(x)` at 0, still says which way is down. An undefined one is flat.
pub fn finite_slope(slope: f64) -> f64 {
    /// Its square is still finite.
    const STEEPEST: f64 = 1e150;
    if slope.is_nan() { 0.0 } else { slope.clamp(-STEEPEST, STEEPEST) }
}
