//! Levenberg-Marquardt: a fit's Gauss-Newton matrix, damped so that its step stays within a trust
//! radius (Moré, 1978).

use nalgebra::{DMatrix, DVector};

use crate::vector::{dot, norm};

/// The search for the damping usually ends in three rounds.
const MOST_ROUNDS: usize = 12;
/// A step may exceed the trust radius by this factor. Nearer to 1 takes more factorizations.
const RADIUS_SLACK: f64 = 1.2;
/// Damps each axis by the rounding error of its own slopes, and keeps one without any effect solvable.
const SLOPE_ROUNDING: f64 = 1e-14;
const LEAST_DAMPING: f64 = 1e-290;
/// How the damping grows after a round that gave no usable step.
const GROWTH: f64 = 100.0;
/// Where it then starts, as a share of a damping that surely suffices.
const RESTART: f64 = 1e-15;

pub struct GaussNewton {
    /// The R of the damped matrix.
    factor: DMatrix<f64>,
    /// The undamped second derivative along each axis.
    pub diagonal: Vec<f64>,
    /// Whether the radius, and not the curvature, sets the length of the step.
    pub is_damped: bool,
}

impl GaussNewton {
    /// `factor` is F, row by row, where the matrix is FᵀF. The `held` axes are uncoupled from the rest.
    pub fn new(factor: &[f64], gradient: &[f64], held: &[bool], radius: f64) -> Option<Self> {
        let (axes, rows) = (gradient.len(), factor.len() / gradient.len());
        let squares =
            |axis: usize| factor.iter().skip(axis).step_by(axes).map(|cell| cell * cell).sum();
        let diagonal: Vec<f64> = (0..axes).map(squares).collect();
        let (mut damping, enough, mut found) = (0.0, norm(gradient) / radius, None);
        for _ in 0..MOST_ROUNDS {
            let cell = |i: usize, j: usize| match (i < rows, held[j]) {
                (true, false) => factor[i * axes + j],
                (false, _) if i - rows == j => (damping
                    + diagonal[j] * if held[j] { 1.0 } else { SLOPE_ROUNDING.powi(2) }
                    + LEAST_DAMPING)
                    .sqrt(),
                _ => 0.0,
            };
            let factor = found.insert(DMatrix::from_fn(rows + axes, axes, cell).qr().unpack_r());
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
                false => damping.max(enough * RESTART) * GROWTH,
            };
        }
        Some(Self { factor: found?, diagonal, is_damped: damping > 0.0 })
    }

    /// The inverse of the damped matrix, times `v`.
    pub fn apply(&self, v: &[f64]) -> Vec<f64> {
        solve(&self.factor, v)
    }
}

fn solve(factor: &DMatrix<f64>, v: &[f64]) -> Vec<f64> {
    let mut v = DVector::from_column_slice(v);
    factor.tr_solve_upper_triangular_mut(&mut v);
    factor.solve_upper_triangular_mut(&mut v);
    v.data.into()
}

#[cfg(test)]
mod tests {
    use std::f64::consts::SQRT_2;

    use super::*;
    use crate::vector::distance;

    /// Fitting a + b·t to (0, 1), (1, 3) and (2, 4) from a = b = 0. By hand, a = 7/6 and b = 3/2.
    const FACTOR: [f64; 6] = [SQRT_2, 0.0, SQRT_2, SQRT_2, SQRT_2, 2.0 * SQRT_2];
    const GRADIENT: [f64; 2] = [-16.0, -22.0];

    #[test]
    fn an_undamped_step_solves_a_linear_regression() {
        let model = GaussNewton::new(&FACTOR, &GRADIENT, &[false; 2], 10.0).unwrap();
        assert!(!model.is_damped && distance(&model.apply(&GRADIENT), &[-7.0 / 6.0, -1.5]) < 1e-12);
    }

    #[test]
    fn a_small_radius_gives_a_step_of_that_length_down_the_gradient() {
        let model = GaussNewton::new(&FACTOR, &GRADIENT, &[false; 2], 1e-4).unwrap();
        let step = model.apply(&GRADIENT);
        assert!(model.is_damped && (norm(&step) / 1e-4 - 1.0).abs() <= 0.2);
        assert!((step[0] / step[1] - 16.0 / 22.0).abs() < 1e-4);
    }
}
