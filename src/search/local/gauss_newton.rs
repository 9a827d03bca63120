//! Levenberg-Marquardt: a fit's Gauss-Newton matrix, damped so that its step stays within a trust
//! radius (Moré, 1978).

use nalgebra::{Cholesky, DMatrix, DVector, Dyn};

use crate::vector::{dot, norm};

/// The search for the damping usually ends in three rounds.
const MOST_ROUNDS: usize = 12;
/// A step may exceed the trust radius by this factor. Nearer to 1 takes more factorizations.
const RADIUS_SLACK: f64 = 1.2;
/// Raises the diagonal by its rounding error, and keeps an axis without any effect solvable.
const DIAGONAL_ROUNDING: f64 = 1e-14;
const LEAST_DIAGONAL: f64 = 1e-290;
/// How the damping grows after a round that gave no usable step.
const GROWTH: f64 = 100.0;
/// Where it then starts, as shares of a damping that surely suffices: after a matrix that could
/// not be factorized, and after a step that gave no estimate.
const RESTARTS: [f64; 2] = [1e-12, 1e-15];

pub struct GaussNewton {
    factor: Cholesky<f64, Dyn>,
    /// The undamped second derivative along each axis.
    pub diagonal: Vec<f64>,
    /// Whether the radius, and not the curvature, sets the length of the step.
    pub is_damped: bool,
}

impl GaussNewton {
    /// `matrix` is 2JᵀJ, row by row. The `held` axes are uncoupled from the rest.
    pub fn new(matrix: &[f64], gradient: &[f64], held: &[bool], radius: f64) -> Option<Self> {
        let axes = gradient.len();
        let diagonal: Vec<f64> = matrix.iter().step_by(axes + 1).copied().collect();
        let (mut damping, enough, mut found) = (0.0, norm(gradient) / radius, None);
        for _ in 0..MOST_ROUNDS {
            let cell = |i: usize, j: usize| match (i == j, held[i] || held[j]) {
                (true, _) => diagonal[i] * (1.0 + DIAGONAL_ROUNDING) + damping + LEAST_DIAGONAL,
                (false, true) => 0.0,
                (false, false) => matrix[i * axes + j],
            };
            let Some(factor) = DMatrix::from_fn(axes, axes, cell).cholesky() else {
                damping = (damping * GROWTH).max(enough * RESTARTS[0]);
                continue;
            };
            let factor = found.insert(factor);
            let step = solve(factor, gradient);
            let length = norm(&step);
            if length <= RADIUS_SLACK * radius {
                break;
            }
            // Newton's method on 1/length, which is nearly linear in the damping.
            let more =
                (length / radius - 1.0) * length * length / dot(&step, &solve(factor, &step));
            damping = match more > 0.0 {
                true => (damping + more).min(enough),
                false => damping.max(enough * RESTARTS[1]) * GROWTH,
            };
        }
        Some(Self { factor: found?, diagonal, is_damped: damping > 0.0 })
    }

    /// The inverse of the damped matrix, times `v`.
    pub fn apply(&self, v: &[f64]) -> Vec<f64> {
        solve(&self.factor, v)
    }
}

fn solve(factor: &Cholesky<f64, Dyn>, v: &[f64]) -> Vec<f64> {
    factor.solve(&DVector::from_column_slice(v)).data.into()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::vector::distance;

    /// Fitting a + b·t to (0, 1), (1, 3) and (2, 4) from a = b = 0. By hand, a = 7/6 and b = 3/2.
    const MATRIX: [f64; 4] = [6.0, 6.0, 6.0, 10.0];
    const GRADIENT: [f64; 2] = [-16.0, -22.0];

    #[test]
    fn an_undamped_step_solves_a_linear_regression() {
        let model = GaussNewton::new(&MATRIX, &GRADIENT, &[false; 2], 10.0).unwrap();
        assert!(!model.is_damped && distance(&model.apply(&GRADIENT), &[-7.0 / 6.0, -1.5]) < 1e-12);
    }

    #[test]
    fn a_small_radius_gives_a_step_of_that_length_down_the_gradient() {
        let model = GaussNewton::new(&MATRIX, &GRADIENT, &[false; 2], 1e-4).unwrap();
        let step = model.apply(&GRADIENT);
        assert!(model.is_damped && (norm(&step) / 1e-4 - 1.0).abs() <= 0.2);
        assert!((step[0] / step[1] - 16.0 / 22.0).abs() < 1e-4);
    }
}
