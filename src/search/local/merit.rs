//! Weighs the value against the constraints along a descent: the exact penalty function.

use super::qp::{Solution, Tangent};
use super::warp::Warp;
use crate::problem::{Axis, Constraint, Sample};
use crate::search::runtime::Evaluator;
use crate::vector::{dot, norm};

/// A penalty is at least this times its multiplier. Above 1 the penalty is exact; far above, only
/// short steps along a curved constraint are accepted.
const PENALTY_FACTOR: f64 = 1.5;
/// Margins are at first so many rounding errors wide.
const MARGIN_ROUNDINGS: f64 = 4.0;
/// The rounding error of a position at zero, so that no margin vanishes.
const LEAST_ROUNDING: f64 = 1e-20;
/// Margins widen by this factor at a time. Those that begin at zero stay there for one turn.
const WIDENING: f64 = 2.0;
/// Margins are never widened by more than this. A constraint that still fails is not just rounded.
const MOST_WIDENING: f64 = 1e8;

/// Constraints here are the warped ones.
pub struct Merit<'a> {
    kinds: &'a [Constraint],
    axes: &'a [Axis],
    pub warp: Warp,
    /// The weight of the value: 0 while the constraints conflict, so that only they count.
    value_weight: f64,
    penalties: Vec<f64>,
    /// How far inside each inequality the step aims, so that it holds despite rounding.
    margins: Vec<f64>,
    /// The factor by which the margins have been widened.
    widening: f64,
}

/// The change in an output if the position moved by its own rounding error.
pub fn rounding_of(gradient: &[f64], position: &[f64]) -> f64 {
    f64::EPSILON * gradient.iter().zip(position).map(|(slope, z)| (slope * z).abs()).sum::<f64>()
}

impl<'a> Merit<'a> {
    pub fn new(evaluator: Evaluator<'a>) -> Self {
        let kinds = &evaluator.run.problem.constraints;
        let (warp, zeros) = (Warp::new(evaluator), vec![0.0; kinds.len()]);
        Self {
            kinds,
            axes: evaluator.axes(),
            warp,
            value_weight: 1.0,
            penalties: zeros.clone(),
            margins: zeros,
            widening: 1.0,
        }
    }

    fn breach(&self, index: usize, value: f64) -> f64 {
        match self.kinds[index] {
            Constraint::Inequality => (value + self.margins[index]).max(0.0),
            Constraint::Equality { .. } => value.abs(),
        }
    }

    pub fn of(&self, sample: &Sample) -> f64 {
        if !sample.score.is_defined() {
            return f64::INFINITY;
        }
        let weighted = self.penalties.iter().enumerate().filter(|(_, penalty)| **penalty > 0.0);
        let penalties =
            weighted.map(|(i, penalty)| penalty * self.breach(i, self.warp.value(sample, i)));
        self.value_weight * sample.score.value + penalties.sum::<f64>()
    }

    /// Changes in merit below this may be rounding alone.
    pub fn rounding(&self, at: &Sample, constraints: &[Tangent]) -> f64 {
        let weighted = self.penalties.iter().zip(constraints);
        let penalised: f64 =
            weighted.map(|(p, row)| p * rounding_of(&row.normal, &at.position)).sum();
        // A bound or a step is met exactly, so a slope there adds no error.
        let is_rounded =
            |(axis, z): &(&Axis, &f64)| axis.levels.is_none() && axis.low < **z && **z < axis.high;
        let slopes = self.axes.iter().zip(&at.position).zip(at.gradient(0).unwrap_or_default());
        let by_position: f64 = slopes
            .filter(|(place, _)| is_rounded(place))
            .map(|((_, z), slope)| f64::EPSILON * (slope * z).abs())
            .sum();
        let value = f64::EPSILON * at.score.value.abs() + by_position;
        2.0 * (self.value_weight * value + self.widening * penalised)
    }

    /// Aims further inside the inequalities. Returns false once that cannot be the cure.
    pub fn widen_margins(&mut self) -> bool {
        self.widening *= WIDENING;
        self.widening < MOST_WIDENING
    }

    /// Each constraint's tangent, moved inward by its margin, without the `held` axes.
    pub fn linearise(&mut self, at: &Sample, held: &[bool]) -> Vec<Tangent> {
        let row = |(index, kind): (usize, &Constraint)| {
            let (factor, gradient) = (self.warp.slope(at, index), at.gradient(1 + index));
            let slopes = gradient.unwrap_or_default().iter().zip(held);
            let normal: Vec<f64> =
                slopes.map(|(g, &held)| if held { 0.0 } else { factor * g }).collect();
            // A limit on a single variable can usually be met exactly, as users expect. One with a
            // tolerance needs no margin, and may be half of an equality, which leaves room for none.
            let simple = at.tolerance(index) > 0.0
                || normal.iter().filter(|&&slope| slope != 0.0).count() == 1;
            let roundings = if simple {
                (self.widening - WIDENING).max(0.0)
            } else {
                MARGIN_ROUNDINGS * self.widening
            };
            let equality = *kind != Constraint::Inequality;
            let rounding = rounding_of(&normal, &at.position) + LEAST_ROUNDING * norm(&normal);
            self.margins[index] = if equality { 0.0 } else { roundings * rounding };
            Tangent { normal, value: self.warp.value(at, index) + self.margins[index], equality }
        };
        self.kinds.iter().enumerate().map(row).collect()
    }

    /// The second-order correction: the same tangents, shifted by what they missed at `trial`,
    /// which lies `step` away.
    pub fn corrected(&self, constraints: &[Tangent], trial: &Sample, step: &[f64]) -> Vec<Tangent> {
        let shifted = |(index, row): (usize, &Tangent)| Tangent {
            value: self.warp.value(trial, index) + self.margins[index] - dot(&row.normal, step),
            ..row.clone()
        };
        constraints.iter().enumerate().map(shifted).collect()
    }

    /// Sets the penalties so that the step goes downhill, and returns the fall that it promises.
    pub fn weigh(&mut self, at: &Sample, constraints: &[Tangent], solution: &Solution) -> f64 {
        let keeps = !solution.inconsistent && self.value_weight > 0.0;
        self.value_weight = if solution.inconsistent { 0.0 } else { 1.0 };
        let mut promise =
            -self.value_weight * dot(at.gradient(0).unwrap_or_default(), &solution.step);
        for (index, (row, multiplier)) in constraints.iter().zip(&solution.multipliers).enumerate()
        {
            let needed = PENALTY_FACTOR * multiplier.abs();
            let kept = if keeps { needed.midpoint(self.penalties[index]) } else { 0.0 };
            self.penalties[index] = needed.max(kept);
            let now = row.value - self.margins[index];
            let next = now + dot(&row.normal, &solution.step);
            promise += self.penalties[index] * (self.breach(index, now) - self.breach(index, next));
        }
        promise
    }

    /// How much better the value could be for the room left at the active constraints.
    pub fn slack(&self, sample: &Sample, multipliers: &[f64]) -> f64 {
        let room = |index: usize| match self.kinds[index] {
            Constraint::Inequality => sample.constraints[index].abs(),
            Constraint::Equality { .. } => 2.0 * sample.tolerance(index),
        };
        multipliers
            .iter()
            .enumerate()
            .map(|(index, multiplier)| multiplier.abs() * room(index))
            .sum()
    }
}
