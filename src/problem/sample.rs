//! A scored point, in the terms of the search: minimized, and with derivatives by position.

use std::cmp::Ordering;

use serde::{Deserialize, Serialize};

use super::{Call, Problem, Reply};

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
    /// Laid out as in a [`Reply`], all finite; or empty.
    #[serde(skip)]
    pub derivatives: Vec<f64>,
}

impl Sample {
    pub fn new(problem: &Problem, call: Call, position: Vec<f64>, mut reply: Reply) -> Self {
        let outputs = 1 + problem.constraints.len();
        let (mut score, mut constraints) = (Score::UNDEFINED, Vec::new());
        if reply.get(..outputs).is_some_and(|values| values.iter().all(|value| value.is_finite())) {
            constraints = reply[1..outputs].to_vec();
            let violations = problem.constraints.iter().zip(&constraints);
            let violation = violations.fold(0.0, |sum, (kind, &c)| sum + kind.violation(c));
            score = Score { violation, value: problem.goal.orient(reply[0]) };
        }
        let derivatives = if score.is_defined() && reply.len() > outputs {
            reply.drain(..outputs);
            by_position(problem, &call.point, &reply)
        } else {
            Vec::new()
        };
        Self { number: call.number, point: call.point, position, score, constraints, derivatives }
    }

    /// The gradient of the value (output 0) or of a constraint (from 1), if there is one.
    pub fn gradient(&self, output: usize) -> Option<&[f64]> {
        let axes = self.position.len();
        self.derivatives.get(output * axes..(output + 1) * axes)
    }

    /// A copy that is cheap to keep.
    pub fn without_derivatives(&self) -> Self {
        Self {
            point: self.point.clone(),
            position: self.position.clone(),
            constraints: self.constraints.clone(),
            derivatives: Vec::new(),
            ..*self
        }
    }
}

fn by_position(problem: &Problem, point: &[f64], by_point: &[f64]) -> Vec<f64> {
    let (space, width) = (&problem.space, point.len());
    let stretches: Vec<(usize, f64)> = (space.axes().iter())
        .map(|axis| (axis.coordinate, space.axis_domain(axis).stretch(point[axis.coordinate])))
        .collect();
    let mut converted = Vec::with_capacity(by_point.len());
    let mut convert = |row: &[f64], factor: f64| {
        let slopes = stretches.iter().map(|&(at, stretch)| factor * stretch * row[at]);
        // An infinite slope, as of `sqrt(x)` at 0, still says which way is down.
        converted.extend(slopes.map(|s| if s.is_nan() { 0.0 } else { s.clamp(-1e150, 1e150) }));
    };
    let (gradients, curvature) = by_point.split_at((1 + problem.constraints.len()) * width);
    for (output, row) in gradients.chunks(width).enumerate() {
        convert(row, if output == 0 { problem.goal.orient(1.0) } else { 1.0 });
    }
    for &(at, stretch) in stretches.iter().filter(|_| !curvature.is_empty()) {
        convert(&curvature[at * width..][..width], stretch);
    }
    converted
}
