//! What a descent believes about curvature, as H: the inverse of the second derivatives.

use std::collections::VecDeque;

use nalgebra::{Cholesky, DMatrix, DVector, Dyn};

use crate::vector::{add_scaled, dot, norm};

/// Up to here a full matrix costs no more than the limited memory.
const DENSE_AXES: usize = 100;
const REMEMBERED_STEPS: usize = 12;

pub struct Metric {
    /// H is this times the identity until something is learned.
    pub softness: f64,
    memory: Memory,
    /// The last step and change of gradient.
    last: Option<(Vec<f64>, Vec<f64>)>,
}

enum Memory {
    Nothing,
    /// BFGS, row by row.
    Dense(Vec<f64>),
    /// L-BFGS: steps, changes of gradient, and their products.
    Limited(VecDeque<(Vec<f64>, Vec<f64>, f64)>),
    /// Levenberg-Marquardt: the damped Gauss-Newton matrix of a fit, and its plain diagonal.
    Fit(Cholesky<f64, Dyn>, Vec<f64>),
}

impl Metric {
    pub fn new(softness: f64) -> Self {
        Self { softness, memory: Memory::Nothing, last: None }
    }

    pub fn is_fresh(&self) -> bool {
        matches!(self.memory, Memory::Nothing)
    }

    fn forget(&mut self) {
        self.memory = Memory::Nothing;
    }

    /// H·v
    pub fn apply(&self, v: &[f64]) -> Vec<f64> {
        match &self.memory {
            Memory::Nothing => v.iter().map(|v| self.softness * v).collect(),
            Memory::Dense(rows) => rows.chunks(v.len()).map(|row| dot(row, v)).collect(),
            Memory::Fit(factor, _) => factor.solve(&DVector::from_column_slice(v)).data.into(),
            Memory::Limited(pairs) => {
                let (mut result, mut shares) = (v.to_vec(), Vec::new());
                for (s, y, sy) in pairs.iter().rev() {
                    shares.push(dot(s, &result) / sy);
                    add_scaled(&mut result, -shares[shares.len() - 1], y);
                }
                result.iter_mut().for_each(|x| *x *= self.softness);
                for ((s, y, sy), share) in pairs.iter().zip(shares.iter().rev()) {
                    let correction = share - dot(y, &result) / sy;
                    add_scaled(&mut result, correction, s);
                }
                result
            }
        }
    }

    /// About the second derivative along one of `axes`.
    pub fn stiffness(&self, axis: usize, axes: usize) -> f64 {
        match &self.memory {
            Memory::Dense(rows) => 1.0 / rows[axis * axes + axis].abs(),
            Memory::Fit(_, diagonal) => diagonal[axis],
            _ => 1.0 / self.softness,
        }
    }

    /// Takes out of a step what the last one has already shown, where both fit one quadratic bowl.
    /// That gives some of the gain of an exact line search at no cost.
    fn conjugate(&self, s: &mut [f64], y: &mut [f64]) {
        let Some((last_s, last_y)) = &self.last else { return };
        let (ahead, back) = (dot(s, last_y), dot(last_s, y));
        let (own, last) = (dot(s, y), dot(last_s, last_y));
        let left = own - ahead * back / last;
        if last > 0.0 && left > 1e-4 * own && (ahead - back).powi(2) < 0.1 * left * last {
            add_scaled(s, -ahead / last, last_s);
            add_scaled(y, -back / last, last_y);
        }
    }

    /// Learns from a step `s` that changed the gradient by `y`, with s·y above zero. The first step
    /// follows the stiffest directions, so the others are taken to be `boldness` times softer.
    pub fn learn(&mut self, mut s: Vec<f64>, mut y: Vec<f64>, constrained: bool, boldness: f64) {
        if !constrained {
            self.conjugate(&mut s, &mut y);
        }
        self.last = Some((s.clone(), y.clone()));
        let (sy, axes) = (dot(&s, &y), s.len());
        // Under constraints most of y lies across them, and says nothing of the way along them.
        let softness = if constrained { dot(&s, &s) / sy } else { sy / dot(&y, &y) };
        if !(softness.is_normal() && softness > 0.0 && sy.is_normal()) {
            return;
        }
        self.softness = softness;
        if self.is_fresh() {
            let diagonal =
                |cell: usize| if cell.is_multiple_of(axes + 1) { boldness * softness } else { 0.0 };
            self.memory = match axes {
                ..=DENSE_AXES => Memory::Dense((0..axes * axes).map(diagonal).collect()),
                _ => Memory::Limited(VecDeque::new()),
            };
        }
        match &mut self.memory {
            Memory::Dense(rows) => {
                let hy: Vec<f64> = rows.chunks(axes).map(|row| dot(row, &y)).collect();
                // BFGS is slow to correct an H that is too small, so such an H is first scaled up.
                let yhy = dot(&y, &hy);
                let growth = if yhy < sy { (sy / yhy).clamp(1.0, 20.0) } else { 1.0 };
                let (along, across) = ((1.0 + growth * yhy / sy) / sy, growth / sy);
                for ((row, s_i), hy_i) in rows.chunks_mut(axes).zip(&s).zip(&hy) {
                    let (by_s, by_hy) = (along * s_i - across * hy_i, across * s_i);
                    for ((cell, s_j), hy_j) in row.iter_mut().zip(&s).zip(&hy) {
                        *cell = growth * *cell + by_s * s_j - by_hy * hy_j;
                    }
                }
            }
            Memory::Limited(pairs) => {
                if pairs.len() == REMEMBERED_STEPS {
                    pairs.pop_front();
                }
                pairs.push_back((s, y, sy));
            }
            Memory::Nothing | Memory::Fit(..) => {}
        }
    }

    /// Takes a fit's own curvature, damped until the step for `gradient` is about `reach` long
    /// (Moré, 1978). Returns whether it had to damp.
    pub fn adopt(
        &mut self,
        curvature: &[f64],
        gradient: &[f64],
        held: &[bool],
        reach: f64,
    ) -> bool {
        let axes = gradient.len();
        let diagonal: Vec<f64> = curvature.iter().step_by(axes + 1).copied().collect();
        let (mut damping, most) = (0.0, norm(gradient) / reach);
        self.forget();
        for _ in 0..12 {
            let cell = |i: usize, j: usize| match (i == j, held[i] || held[j]) {
                (true, _) => diagonal[i] * (1.0 + 1e-14) + damping + 1e-290,
                (false, true) => 0.0,
                (false, false) => curvature[i * axes + j],
            };
            let Some(factor) = DMatrix::from_fn(axes, axes, cell).cholesky() else {
                damping = (damping * 100.0).max(most * 1e-12);
                continue;
            };
            self.memory = Memory::Fit(factor, diagonal.clone());
            let step = self.apply(gradient);
            let length = norm(&step);
            if length <= 1.2 * reach {
                break;
            }
            let newton = (length / reach - 1.0) * length * length / dot(&step, &self.apply(&step));
            damping = if newton > 0.0 {
                (damping + newton).min(most)
            } else {
                damping.max(most * 1e-15) * 100.0
            };
        }
        damping > 0.0
    }
}
