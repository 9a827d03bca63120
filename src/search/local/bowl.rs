//! The shape of a basin's bottom: its principal directions along the active constraints, in units
//! in which every axis is about equally curved.

use nalgebra::{DMatrix, DVector};

use super::bfgs::Bfgs;
use super::curvature::Curvature;
use crate::search::runtime::View;
use crate::vector::quantile;

/// One unit is so many of the steps that measured the curvature: about the width of the basin.
const STEPS_PER_UNIT: f64 = 1e6;
/// An axis's unit differs from that by at most this factor, as its curvature may be rounding alone.
const MOST_STRETCH: f64 = 1e9;
/// A descent takes no direction to be less curved than this, which is about the measurement's error.
const LEAST_CURVATURE: f64 = 1e-9;
/// A curvature is doubted below so many times the error of its measurement, and below this.
const DOUBTED_ERRORS: f64 = 10.0;
const DOUBTED_CURVATURE: f64 = 1e-4;
/// A normal with less than this share of its length outside the others' span is one of them.
const DEPENDENT: f64 = 1e-7;

pub struct Bowl {
    /// The basin's own units.
    pub view: View,
    /// The step that measured the curvature along each axis, in those.
    pub steps: Vec<f64>,
    /// Directions of length 1 that keep the active constraints, each with its second derivative.
    /// With too many axes for a matrix, there are none.
    pub directions: Vec<(f64, Vec<f64>)>,
    /// The second derivative along each axis.
    pub diagonal: Vec<f64>,
    pub is_dense: bool,
    /// A curvature below this, beside the axes' 1, may be an error of the measurement.
    pub doubtful_below: f64,
}

impl Bowl {
    /// `measured` is in the units of `view`.
    pub fn new(measured: &Curvature, multipliers: &[f64], view: &View) -> Self {
        let Curvature { centre, free, steps, diagonal, matrix, error, noise } = measured;
        let axes = steps.len();
        let mut bends: Vec<f64> =
            diagonal.iter().map(|bend| bend.abs()).filter(|&bend| bend > 0.0).collect();
        bends.sort_by(f64::total_cmp);
        let slopes = centre.gradient(0).unwrap_or_default().iter().zip(steps);
        let slope = slopes.map(|(slope, step)| (slope * step).abs()).fold(0.0, f64::max);
        let typical = if bends.is_empty() {
            noise.max(slope / STEPS_PER_UNIT)
        } else {
            quantile(&bends, 0.5)
        };
        let mut lengths: Vec<f64> = steps.iter().map(|step| step * STEPS_PER_UNIT).collect();
        for (&axis, bend) in free.iter().zip(diagonal).filter(|(_, bend)| **bend != 0.0) {
            // Under constraints an axis may be all but linear, and then its curvature is no guide.
            let most = if multipliers.iter().any(|&m| m != 0.0) {
                MOST_STRETCH.cbrt()
            } else {
                MOST_STRETCH
            };
            lengths[axis] *= (typical / bend.abs()).sqrt().clamp(MOST_STRETCH.recip(), most);
        }
        let own = view.rescaled(&lengths, typical * STEPS_PER_UNIT.powi(2));
        let (lengths, value_unit) = own.units_in(view);
        let steps: Vec<f64> = steps.iter().zip(&lengths).map(|(step, unit)| step / unit).collect();
        let second =
            |bend: f64, i: usize, j: usize| bend / value_unit / steps[free[i]] / steps[free[j]];

        let mut bowl = Self {
            view: own,
            steps: steps.clone(),
            directions: Vec::new(),
            diagonal: vec![0.0; axes],
            is_dense: matrix.is_some(),
            doubtful_below: (DOUBTED_ERRORS * error).max(DOUBTED_CURVATURE),
        };
        free.iter()
            .enumerate()
            .for_each(|(i, &axis)| bowl.diagonal[axis] = second(diagonal[i], i, i));
        let Some(matrix) = matrix else { return bowl };
        let hessian = matrix.map_with_location(|i, j, bend| second(bend, i, j));
        let active = (0..multipliers.len()).filter(|&index| multipliers[index] != 0.0);
        let normals = active.filter_map(|index| centre.gradient(1 + index));
        let normals =
            normals.map(|g| DVector::from_fn(free.len(), |i, _| g[free[i]] * lengths[free[i]]));
        let Some(tangents) = tangents(normals, free.len()) else { return bowl };
        let reduced = tangents.transpose() * hessian * &tangents;
        let eigen = reduced.iter().all(|cell| cell.is_finite()).then(|| reduced.symmetric_eigen());
        let Some(eigen) = eigen else { return Self { is_dense: false, ..bowl } };
        for (&curvature, column) in
            eigen.eigenvalues.iter().zip((tangents * &eigen.eigenvectors).column_iter())
        {
            let mut direction = vec![0.0; axes];
            free.iter().zip(&column).for_each(|(&axis, &part)| direction[axis] = part);
            bowl.directions.push((curvature, direction));
        }
        bowl
    }

    /// A descent's first inverse Hessian. It takes every direction to curve upward.
    pub fn model(&self) -> Bfgs {
        let axes = self.steps.len();
        if self.directions.is_empty() {
            return Bfgs::new(1.0);
        }
        let mut inverse = DMatrix::identity(axes, axes);
        for (curvature, direction) in &self.directions {
            let direction = DVector::from_column_slice(direction);
            inverse.ger(
                curvature.abs().max(LEAST_CURVATURE).recip() - 1.0,
                &direction,
                &direction,
                1.0,
            );
        }
        Bfgs::with_matrix(inverse.data.into())
    }
}

/// An orthonormal basis of the directions at right angles to all `normals`, if there are any.
fn tangents(normals: impl Iterator<Item = DVector<f64>>, axes: usize) -> Option<DMatrix<f64>> {
    let mut basis: Vec<DVector<f64>> = Vec::new();
    let extend = |basis: &mut Vec<DVector<f64>>, mut vector: DVector<f64>| {
        let length = vector.norm();
        // The second pass takes out what rounding left of the first.
        for earlier in basis.iter().chain(&*basis) {
            vector.axpy(-earlier.dot(&vector), earlier, 1.0);
        }
        basis.extend(vector.try_normalize(DEPENDENT * length));
    };
    normals.for_each(|normal| extend(&mut basis, normal));
    let rank = basis.len();
    if rank == 0 {
        return (axes > 0).then(|| DMatrix::identity(axes, axes));
    }
    (0..axes)
        .for_each(|axis| extend(&mut basis, DVector::from_fn(axes, |i, _| f64::from(i == axis))));
    (basis.len() > rank).then(|| DMatrix::from_columns(&basis[rank..]))
}
