//! Weighs the value against the constraints along a descent: the exact penalty function.

use super::quadratic::{Linear, Solution};
use crate::problem::{Constraint, Sample};
use crate::vector::{dot, norm};

pub struct Merit<'a> {
    kinds: &'a [Constraint],
    /// The weight of the value: 0 while the constraints conflict, so that only they count.
    value_weight: f64,
    penalties: Vec<f64>,
    /// How far inside each inequality the step aims, so that it holds despite rounding.
    margins: Vec<f64>,
    caution: f64,
}

/// The change in an output if the position moved by its own rounding error.
fn rounding_of(sample: &Sample, output: usize) -> f64 {
    let slopes = sample.gradient(output).unwrap_or_default().iter().zip(&sample.position);
    f64::EPSILON * slopes.map(|(slope, z)| (slope * z).abs()).sum::<f64>()
}

impl<'a> Merit<'a> {
    pub fn new(kinds: &'a [Constraint]) -> Self {
        let zeros = vec![0.0; kinds.len()];
        Self { kinds, value_weight: 1.0, penalties: zeros.clone(), margins: zeros, caution: 1.0 }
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
        let penalty = |(index, &c)| self.penalties[index] * self.breach(index, c);
        self.value_weight * sample.score.value
            + sample.constraints.iter().enumerate().map(penalty).sum::<f64>()
    }

    /// Changes in merit below this may be rounding alone.
    pub fn rounding(&self, sample: &Sample) -> f64 {
        let penalised =
            self.penalties.iter().enumerate().map(|(i, p)| p * rounding_of(sample, 1 + i));
        let value = f64::EPSILON * sample.score.value.abs() + rounding_of(sample, 0);
        2.0 * (self.value_weight * value + self.caution * penalised.sum::<f64>())
    }

    /// Aims further inside the inequalities. Returns false once that cannot be the cure.
    pub fn tighten(&mut self) -> bool {
        self.caution *= 2.0;
        self.caution < 1e8
    }

    fn margin(&self, sample: &Sample, index: usize) -> f64 {
        let slopes = sample.gradient(1 + index).unwrap_or_default();
        // A limit on a single variable can usually be met exactly, as users expect.
        let simple = slopes.iter().filter(|&&slope| slope != 0.0).count() == 1;
        let caution = if simple { (self.caution - 2.0).max(0.0) } else { 4.0 * self.caution };
        match self.kinds[index] {
            Constraint::Inequality => {
                caution * (rounding_of(sample, 1 + index) + 1e-20 * norm(slopes))
            }
            Constraint::Equality { .. } => 0.0,
        }
    }

    pub fn linearised<'b>(
        &self,
        at: &Sample,
        values: &[f64],
        normals: &'b [Vec<f64>],
    ) -> Vec<Linear<'b>> {
        let row = |(index, normal): (usize, &'b Vec<f64>)| Linear {
            normal,
            value: values[index] + self.margin(at, index),
            equality: self.kinds[index] != Constraint::Inequality,
        };
        normals.iter().enumerate().map(row).collect()
    }

    /// Sets the penalties so that the step goes downhill, and returns the fall that it promises.
    pub fn weigh(&mut self, at: &Sample, solution: &Solution) -> f64 {
        let slope = |output| dot(at.gradient(output).unwrap_or_default(), &solution.step);
        let was_conflicted = self.value_weight == 0.0;
        self.value_weight = if solution.conflicted { 0.0 } else { 1.0 };
        let mut promise = -self.value_weight * slope(0);
        for (index, multiplier) in solution.multipliers.iter().enumerate() {
            let needed = 1.5 * multiplier.abs();
            let keeps = !solution.conflicted && !was_conflicted;
            let kept = if keeps { needed.midpoint(self.penalties[index]) } else { 0.0 };
            (self.penalties[index], self.margins[index]) =
                (needed.max(kept), self.margin(at, index));
            let c = at.constraints[index];
            promise += self.penalties[index]
                * (self.breach(index, c) - self.breach(index, c + slope(1 + index)));
        }
        promise
    }

    /// How much better the value could be for the room left at the active constraints.
    pub fn slack(&self, sample: &Sample, multipliers: &[f64]) -> f64 {
        let room = |index: usize| match self.kinds[index] {
            Constraint::Inequality => sample.constraints[index].abs(),
            Constraint::Equality { tolerance } => 2.0 * tolerance,
        };
        let priced = multipliers.iter().enumerate().map(|(index, price)| price.abs() * room(index));
        priced.sum::<f64>() + 4.0 * self.rounding(sample)
    }
}
