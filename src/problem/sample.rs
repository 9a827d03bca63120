//! A scored point, in the terms of the search: minimized, and with derivatives by position.

use std::cmp::Ordering;

use serde::{Deserialize, Serialize};

use super::{Axis, Call, Outputs, Problem, Reply, Residuals};
use crate::vector::{add_scaled, extent};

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
    /// The value of each of several objectives, minimized.
    pub objectives: Vec<f64>,
    /// By how much each constraint may be missed here. Empty if by nothing.
    pub tolerances: Vec<f64>,
    /// The value's gradient and then each constraint's, all finite; or empty.
    #[serde(skip)]
    pub gradients: Vec<f64>,
    /// The factor of a fit's Gauss-Newton matrix, row by row; or empty.
    #[serde(skip)]
    pub curvature: Vec<f64>,
    #[serde(skip)]
    pub residuals: Option<Box<Residuals>>,
    /// As in [`Outputs`].
    #[serde(skip)]
    pub misfits: Vec<f64>,
    pub curve: Vec<f64>,
    /// A bound on the value's rounding error, if that was asked for and can be known.
    pub rounding: Option<f64>,
}

impl Sample {
    pub fn new(problem: &Problem, call: Call, position: Vec<f64>, reply: Reply) -> Self {
        let mut sample = Self {
            number: call.number,
            point: call.point,
            position,
            score: Score::UNDEFINED,
            constraints: Vec::new(),
            objectives: Vec::new(),
            tolerances: Vec::new(),
            gradients: Vec::new(),
            curvature: Vec::new(),
            residuals: None,
            misfits: Vec::new(),
            curve: Vec::new(),
            rounding: None,
        };
        let Reply::Scored(mut outputs) = reply else { return sample };
        if outputs.value.is_finite() && outputs.constraints.iter().all(|c| c.is_finite()) {
            if let Some(point) = outputs.point.take() {
                /// A smaller change of position is rounding, which the search takes for a grain in the values.
                const ROUNDED: f64 = 1e-3;
                let used = problem.space.position(&point);
                if crate::vector::distance(&used, &sample.position) > ROUNDED {
                    sample.position = used;
                }
                sample.point = point;
            }
            (sample.misfits, sample.curve) =
                (std::mem::take(&mut outputs.misfits), std::mem::take(&mut outputs.curve));
            sample.constraints = std::mem::take(&mut outputs.constraints);
            sample.tolerances = std::mem::take(&mut outputs.constraint_rounding);
            for (rounding, kind) in sample.tolerances.iter_mut().zip(&problem.constraints) {
                *rounding = kind.tolerance(if rounding.is_finite() { *rounding } else { 0.0 });
            }
            let values =
                sample.constraints.iter().skip(problem.own_constraints()).zip(&problem.objectives);
            sample.objectives = values.map(|(&value, (_, goal))| goal.orient(value)).collect();
            let violations = (0..sample.constraints.len() - sample.objectives.len())
                .map(|c| sample.violation(problem, c));
            let violation = violations.fold(0.0, |sum, violation| sum + violation);
            sample.score = Score { violation, value: problem.goal.orient(outputs.value) };
            sample.rounding = outputs.value_rounding.filter(|rounding| rounding.is_finite());
            sample.take_derivatives(problem, outputs);
        }
        sample
    }

    /// Converts derivatives by coordinate to derivatives by position.
    fn take_derivatives(&mut self, problem: &Problem, outputs: Outputs) {
        let Outputs { gradients, curvature, mut residuals, .. } = outputs;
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
        curvature.chunks(width).for_each(|row| convert(&mut self.curvature, row, 1.0));
        if let Some(Residuals { jacobian, .. }) = residuals.as_deref_mut() {
            std::mem::take(jacobian).chunks(width).for_each(|row| convert(jacobian, row, 1.0));
        }
        self.residuals = residuals;
    }

    pub fn tolerance(&self, constraint: usize) -> f64 {
        self.tolerances.get(constraint).copied().unwrap_or(0.0)
    }

    pub fn violation(&self, problem: &Problem, constraint: usize) -> f64 {
        problem.constraints[constraint]
            .violation(self.constraints[constraint], self.tolerance(constraint))
    }

    /// The value, with each constraint's weighted by its Lagrange multiplier. Along an active
    /// constraint it changes as the value does, whether or not the point lies exactly on it.
    pub fn lagrangian(&self, multipliers: &[f64]) -> f64 {
        let weighted = multipliers.iter().zip(&self.constraints).map(|(m, c)| m * c);
        self.score.value + weighted.sum::<f64>()
    }

    /// The gradient of the value (output 0) or of a constraint (from 1), if there is one.
    pub fn gradient(&self, output: usize) -> Option<&[f64]> {
        let axes = self.position.len();
        self.gradients.get(output * axes..(output + 1) * axes)
    }

    pub fn lagrangian_gradient(&self, multipliers: &[f64]) -> Option<Vec<f64>> {
        let mut sum = self.gradient(0)?.to_vec();
        for (index, &multiplier) in multipliers.iter().enumerate().filter(|(_, m)| **m != 0.0) {
            add_scaled(&mut sum, multiplier, self.gradient(1 + index)?);
        }
        Some(sum)
    }

    /// Whether two fits draw one curve, as with their terms in another order.
    pub fn draws_curve_of(&self, other: &Self) -> bool {
        /// In shares of the curve's range. Two ends of one basin differ by the former, if their values
        /// agree within this share. An exact fit's value is rounding alone, but its curve is sharp.
        const ROUGHLY: f64 = 1e-4;
        const OF_VALUE: f64 = 1e-6;
        const EXACTLY: f64 = 1e-10;
        let (low, high) = extent(self.curve.iter().copied());
        let gap =
            self.curve.iter().zip(&other.curve).fold(0.0, |gap, (a, b)| (a - b).abs().max(gap));
        let is_level = (self.score.value - other.score.value).abs()
            <= OF_VALUE * self.score.value.abs()
                + self.rounding.unwrap_or(0.0)
                + other.rounding.unwrap_or(0.0);
        let allowed = EXACTLY * low.abs().max(high.abs())
            + if is_level { ROUGHLY * (high - low) } else { 0.0 };
        !self.curve.is_empty()
            && !other.curve.is_empty()
            && self.score.is_feasible()
            && other.score.is_feasible()
            && gap <= allowed
    }

    /// A copy that is cheap to keep.
    pub fn without_derivatives(&self) -> Self {
        Self {
            point: self.point.clone(),
            position: self.position.clone(),
            constraints: self.constraints.clone(),
            objectives: self.objectives.clone(),
            tolerances: self.tolerances.clone(),
            misfits: self.misfits.clone(),
            curve: self.curve.clone(),
            gradients: Vec::new(),
            curvature: Vec::new(),
            residuals: None,
            ..*self
        }
    }

    /// The same sample with each axis, and the value, measured in so many of the present units.
    pub fn rescaled(mut self, units: &[f64], value_unit: f64) -> Self {
        let scale = |row: &mut [f64], factor: f64| {
            row.iter_mut()
                .zip(units)
                .for_each(|(slope, unit)| *slope = finite_slope(*slope * (unit * factor)));
        };
        self.position.iter_mut().zip(units).for_each(|(z, unit)| *z /= unit);
        self.score.value /= value_unit;
        self.rounding = self.rounding.map(|rounding| rounding / value_unit);
        for (output, row) in self.gradients.chunks_mut(units.len()).enumerate() {
            scale(row, if output == 0 { value_unit.recip() } else { 1.0 });
        }
        self.curvature
            .chunks_mut(units.len())
            .for_each(|row| scale(row, value_unit.sqrt().recip()));
        if let Some(residuals) = &mut self.residuals {
            residuals.jacobian.chunks_mut(units.len()).for_each(|row| scale(row, 1.0));
        }
        self
    }
}

/// An infinite slope, as of `sqrt(x)` at 0, still says which way is down. An undefined one is flat.
pub fn finite_slope(slope: f64) -> f64 {
    const STEEPEST: f64 = 1e300;
    if slope.is_nan() { 0.0 } else { slope.clamp(-STEEPEST, STEEPEST) }
}
