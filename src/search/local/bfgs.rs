//! BFGS: learns H, the inverse of the matrix of second derivatives, from steps `s` and the changes
//! of gradient `y` that they cause (Nocedal and Wright, Numerical Optimization, chapters 6 and 7).

use std::collections::VecDeque;

use serde::{Deserialize, Serialize};

use crate::vector::{add_scaled, dot, norm};

/// Up to this many axes a full matrix costs no more time than L-BFGS does.
const DENSE_AXES: usize = 100;
/// The memory of L-BFGS. More needs fewer steps, each of them slower.
const REMEMBERED_STEPS: usize = 12;
/// The most that one update scales H up by. More corrects a poor start sooner, but overshoots.
const MOST_GROWTH: f64 = 20.0;

#[derive(Clone, Deserialize, Serialize)]
pub struct Bfgs {
    /// The inverse curvature along the latest step. H is this times the identity at first.
    pub inverse_curvature: f64,
    memory: Memory,
    /// The latest `s` and `y`.
    last: Option<(Vec<f64>, Vec<f64>)>,
}

#[derive(Clone, Deserialize, Serialize)]
enum Memory {
    Nothing,
    /// Only the shape of H, row by row.
    Shape(Vec<f64>),
    /// H, row by row.
    Dense(Vec<f64>),
    /// L-BFGS: recent `s`, `y` and their product.
    Limited(VecDeque<(Vec<f64>, Vec<f64>, f64)>),
}

impl Bfgs {
    pub fn new(inverse_curvature: f64) -> Self {
        Self { inverse_curvature, memory: Memory::Nothing, last: None }
    }

    /// Starts from a measured H, given row by row.
    pub fn with_matrix(rows: Vec<f64>) -> Self {
        Self { memory: Memory::Dense(rows), ..Self::new(1.0) }
    }

    /// Starts from a multiple of `shape`, at which the step down `gradient` has this `length`.
    pub fn with_shape(shape: &[f64], gradient: &[f64], length: f64) -> Self {
        let step = times(shape, gradient);
        let along = dot(&step, gradient) / dot(gradient, gradient);
        let rows = shape.iter().map(|cell| cell / along).collect();
        Self { memory: Memory::Shape(rows), ..Self::new(length * along / norm(&step)) }
    }

    /// What it has learned, for a descent nearby. Its diagonal is brought to about `least` to `most`, so that
    /// a kink or a plain that it met misleads no one else.
    pub fn handed_on(&self, least: f64, most: f64) -> Self {
        let mut next = Self::new(self.inverse_curvature.clamp(least, most));
        if let Memory::Dense(rows) = &self.memory {
            let stride = rows.len().isqrt() + 1;
            let largest =
                rows.iter().step_by(stride).fold(most, |largest, cell| largest.max(*cell));
            let mut rows: Vec<f64> = rows.iter().map(|cell| cell * most / largest).collect();
            rows.iter_mut().step_by(stride).for_each(|cell| *cell = cell.max(least));
            next.memory = Memory::Dense(rows);
        }
        next
    }

    /// Whether it has yet to learn from a step.
    pub fn is_fresh(&self) -> bool {
        matches!(self.memory, Memory::Nothing | Memory::Shape(_))
    }

    /// H·v
    pub fn apply(&self, v: &[f64]) -> Vec<f64> {
        match &self.memory {
            Memory::Nothing => v.iter().map(|v| self.inverse_curvature * v).collect(),
            Memory::Shape(rows) => {
                times(rows, v).iter().map(|v| self.inverse_curvature * v).collect()
            }
            Memory::Dense(rows) => times(rows, v),
            Memory::Limited(pairs) => {
                let (mut result, mut shares) = (v.to_vec(), Vec::new());
                for (s, y, sy) in pairs.iter().rev() {
                    shares.push(dot(s, &result) / sy);
                    add_scaled(&mut result, -shares[shares.len() - 1], y);
                }
                result.iter_mut().for_each(|x| *x *= self.inverse_curvature);
                for ((s, y, sy), share) in pairs.iter().zip(shares.iter().rev()) {
                    let correction = share - dot(y, &result) / sy;
                    add_scaled(&mut result, correction, s);
                }
                result
            }
        }
    }

    /// About the second derivative along one of `axes`.
    pub fn curvature(&self, axis: usize, axes: usize) -> f64 {
        match &self.memory {
            Memory::Dense(rows) => 1.0 / rows[axis * axes + axis].abs(),
            _ => 1.0 / self.inverse_curvature,
        }
    }

    /// Makes a step conjugate to the last one, where both fit one quadratic bowl. That gives some
    /// of the gain of an exact line search at no cost.
    fn conjugate(&self, s: &mut [f64], y: &mut [f64]) {
        /// If less of the step than this is new, what is left of it is mostly error.
        const LEAST_NEW: f64 = 1e-4;
        /// In a quadratic bowl the two cross products are equal. They may differ by this much.
        const MOST_ASYMMETRY: f64 = 0.1;
        let Some((last_s, last_y)) = &self.last else { return };
        let (ahead, back) = (dot(s, last_y), dot(last_s, y));
        let (own, last) = (dot(s, y), dot(last_s, last_y));
        let new = own - ahead * back / last;
        let is_quadratic = (ahead - back).powi(2) < MOST_ASYMMETRY * new * last;
        if last > 0.0 && new > LEAST_NEW * own && is_quadratic {
            add_scaled(s, -ahead / last, last_s);
            add_scaled(y, -back / last, last_y);
        }
    }

    /// Learns from one step, with s·y above zero. A first step follows the most curved directions,
    /// so the others are taken to be `flatter` times less curved.
    pub fn learn(&mut self, mut s: Vec<f64>, mut y: Vec<f64>, constrained: bool, flatter: f64) {
        if !constrained {
            self.conjugate(&mut s, &mut y);
        }
        self.last = Some((s.clone(), y.clone()));
        let (sy, axes) = (dot(&s, &y), s.len());
        // Under constraints most of y lies across them, and says nothing of the way along them.
        let inverse = if constrained { dot(&s, &s) / sy } else { sy / dot(&y, &y) };
        if !(inverse.is_normal() && inverse > 0.0 && sy.is_normal()) {
            return;
        }
        self.inverse_curvature = inverse;
        if let Memory::Shape(rows) = &self.memory {
            let scale = sy / dot(&y, &times(rows, &y));
            self.memory = Memory::Dense(rows.iter().map(|cell| scale * cell).collect());
        } else if self.is_fresh() {
            let diagonal =
                |cell: usize| if cell.is_multiple_of(axes + 1) { flatter * inverse } else { 0.0 };
            self.memory = match axes {
                ..=DENSE_AXES => Memory::Dense((0..axes * axes).map(diagonal).collect()),
                _ => Memory::Limited(VecDeque::new()),
            };
        }
        match &mut self.memory {
            Memory::Dense(rows) => update(rows, &s, &y, sy),
            Memory::Limited(pairs) => {
                if pairs.len() == REMEMBERED_STEPS {
                    pairs.pop_front();
                }
                pairs.push_back((s, y, sy));
            }
            Memory::Nothing | Memory::Shape(_) => {}
        }
    }
}

/// A symmetric matrix times `v`. Most of a constraint's normal is usually zero.
fn times(rows: &[f64], v: &[f64]) -> Vec<f64> {
    let mut result = vec![0.0; v.len()];
    for (row, &v) in rows.chunks(v.len()).zip(v).filter(|(_, v)| **v != 0.0) {
        add_scaled(&mut result, v, row);
    }
    result
}

fn update(rows: &mut [f64], s: &[f64], y: &[f64], sy: f64) {
    let hy: Vec<f64> = rows.chunks(s.len()).map(|row| dot(row, y)).collect();
    // BFGS is slow to correct an H that is too small, so such an H is first scaled up.
    let yhy = dot(y, &hy);
    let growth = if yhy < sy { (sy / yhy).clamp(1.0, MOST_GROWTH) } else { 1.0 };
    let (along, across) = ((1.0 + growth * yhy / sy) / sy, growth / sy);
    for ((row, s_i), hy_i) in rows.chunks_mut(s.len()).zip(s).zip(&hy) {
        let (by_s, by_hy) = (along * s_i - across * hy_i, across * s_i);
        for ((cell, s_j), hy_j) in row.iter_mut().zip(s).zip(&hy) {
            *cell = growth * *cell + by_s * s_j - by_hy * hy_j;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::vector::distance;

    #[test]
    fn two_steps_in_a_quadratic_bowl_teach_its_inverse() {
        // The bowl's matrix is [[2, 1], [1, 3]], whose inverse is [[3, -1], [-1, 2]] / 5.
        let mut bfgs = Bfgs::new(1.0);
        bfgs.learn(vec![1.0, 0.0], vec![2.0, 1.0], false, 6.0);
        bfgs.learn(vec![0.0, 1.0], vec![1.0, 3.0], false, 6.0);
        assert!(distance(&bfgs.apply(&[5.0, 0.0]), &[3.0, -1.0]) < 1e-12);
        assert!(distance(&bfgs.apply(&[0.0, 5.0]), &[-1.0, 2.0]) < 1e-12);
    }

    #[test]
    fn limited_memory_meets_the_secant_equation() {
        let mut bfgs = Bfgs::new(1.0);
        for turn in 1..=20 {
            let s: Vec<f64> = (0..150).map(|i| f64::from(i * turn).cos()).collect();
            let y: Vec<f64> = s.iter().zip(1..).map(|(s, i)| s * f64::from(i)).collect();
            bfgs.learn(s.clone(), y.clone(), true, 1.0);
            assert!(distance(&bfgs.apply(&y), &s) < 1e-10);
        }
    }
}
