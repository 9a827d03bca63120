//! How well the data determine a fit's parameters.

use nalgebra::DMatrix;

use super::Fit;
use crate::formula::Scratch;
use crate::problem::{Call, Detail, Space};

/// A direction this much flatter than the steepest is lost in rounding.
const FLAT: f64 = 1e-14;

pub struct Statistics {
    pub degrees_of_freedom: usize,
    pub residual_deviation: Option<f64>,
    /// By coordinate. None for one that is fixed, discrete or has no effect of its own.
    pub standard_errors: Vec<Option<f64>>,
    /// Coordinates.
    pub at_bound: Vec<usize>,
    pub undetermined: Vec<usize>,
}

impl Fit {
    /// The usual linearised errors: the diagonal of s²(JᵀWJ)⁻¹. They ignore bounds and constraints.
    pub fn statistics(&self, space: &Space, point: &[f64]) -> Statistics {
        let (count, mut scratch) = (point.len(), Scratch::default());
        let call = Call { number: 0, point: point.to_vec(), detail: Detail::Gradients };
        let chunks: Vec<_> = self.chunks().map(|at| self.sums(&call, at, &mut scratch)).collect();
        let outputs = self.outputs(&call, &chunks, &mut scratch);
        let normal = |i: usize, j: usize| outputs.curvature[i * count + j] / 2.0;

        let degrees_of_freedom = self.rows.saturating_sub(space.axes().len());
        let deviation =
            (degrees_of_freedom > 0).then(|| (outputs.value / degrees_of_freedom as f64).sqrt());
        let continuous = space.axes().iter().filter(|axis| axis.levels.is_none());
        let (felt, mut undetermined): (Vec<usize>, Vec<usize>) =
            continuous.map(|axis| axis.coordinate).partition(|&i| normal(i, i).is_normal());
        let size = |k: usize| normal(felt[k], felt[k]).sqrt();
        let correlation = |a: usize, b: usize| normal(felt[a], felt[b]) / size(a) / size(b);
        let correlations = DMatrix::from_fn(felt.len(), felt.len(), correlation);
        let eigen =
            (!felt.is_empty()).then(|| correlations.try_symmetric_eigen(f64::EPSILON, 100_000));

        let mut standard_errors = vec![None; count];
        for (k, &coordinate) in felt.iter().enumerate() {
            let variance = eigen.iter().flatten().next().and_then(|eigen| {
                let floor = FLAT * eigen.eigenvalues.max();
                let parts = eigen.eigenvalues.iter().enumerate();
                let part = |(direction, &steepness): (usize, &f64)| {
                    let share = eigen.eigenvectors[(k, direction)].powi(2);
                    if steepness > floor {
                        Some(share / steepness)
                    } else {
                        (share < 1e-8).then_some(0.0)
                    }
                };
                parts.map(part).sum::<Option<f64>>()
            });
            let error = variance.zip(deviation).map(|(variance, s)| s * variance.sqrt() / size(k));
            let (min, max) = space.domain(coordinate).ends();
            if variance.is_none() || error.is_some_and(|error| error > max - min) {
                undetermined.push(coordinate);
            }
            standard_errors[coordinate] = error;
        }
        undetermined.sort_unstable();
        let on_bound = |&coordinate: &usize| {
            let (min, max) = space.domain(coordinate).ends();
            point[coordinate] == min || point[coordinate] == max
        };
        let at_bound = space.axes().iter().map(|axis| axis.coordinate).filter(on_bound).collect();
        Statistics {
            degrees_of_freedom,
            residual_deviation: deviation,
            standard_errors,
            at_bound,
            undetermined,
        }
    }
}
