//! How well the data determine a fit's parameters, from its curvature at an optimum.

use nalgebra::{DMatrix, DVector, RowDVector};
use statrs::distribution::{ChiSquared, ContinuousCDF, FisherSnedecor};

use crate::problem::{Constraint, Problem, Sample};

const CONFIDENCE: f64 = 0.95;

/// How far the value rises at one standard error.
#[derive(Clone, Copy)]
pub enum Dispersion {
    Known(f64),
    /// By this sum of squares over the degrees of freedom.
    Estimated(f64),
}

#[derive(Clone, Copy)]
pub struct ErrorModel {
    pub rows: usize,
    pub dispersion: Dispersion,
    /// A direction this much flatter than the steepest is lost in the error of the slopes.
    pub precision: f64,
}

impl ErrorModel {
    /// Of exact slopes, and of those from differences.
    pub const EXACT: f64 = 1e-13;
    pub const BY_DIFFERENCES: f64 = 1e-6;
}

#[derive(Clone)]
pub struct Uncertainty {
    /// The number of parameters that the data determines.
    pub rank: usize,
    pub degrees_of_freedom: usize,
    /// The rise of the value at one standard error, unless no row is left to estimate it from.
    pub variance: Option<f64>,
    is_estimated: bool,
    /// With a row per coordinate: the covariance is `variance` times this times its transpose.
    root: DMatrix<f64>,
    /// The directions in which the value does not change, in units of each coordinate's own effect.
    unseen: DMatrix<f64>,
    effects: DVector<f64>,
}

/// The singular values of a matrix, and its right singular vectors as columns.
fn decomposed(matrix: DMatrix<f64>) -> Option<(DVector<f64>, DMatrix<f64>)> {
    const MOST_ITERATIONS: usize = 100_000;
    let size = matrix.nrows().max(matrix.ncols());
    let is_usable = matrix.ncols() > 0 && matrix.iter().all(|cell| cell.is_finite());
    let svd = is_usable.then(|| {
        matrix.resize_vertically(size, 0.0).try_svd(false, true, f64::EPSILON, MOST_ITERATIONS)
    })??;
    Some((svd.singular_values, svd.v_t?.transpose()))
}

impl Uncertainty {
    /// `at` is in the plain view, and has its gradients and its curvature. Equalities are respected;
    /// bounds and inequalities are not.
    pub fn new(problem: &Problem, at: &Sample, model: ErrorModel) -> Self {
        let (space, width) = (&problem.space, at.point.len());
        let smooth: Vec<_> =
            space.axes().iter().enumerate().filter(|(_, axis)| axis.levels.is_none()).collect();
        let matrix = |rows: Vec<&[f64]>| {
            DMatrix::from_fn(rows.len(), smooth.len(), |i, j| rows[i][smooth[j].0])
        };
        let factor = matrix(at.curvature.chunks(space.axes().len().max(1)).collect());
        let length = |size: f64| if size.is_normal() { size } else { 1.0 };
        let sizes: Vec<f64> = factor
            .column_iter()
            .map(|column| length(column.iter().fold(0.0, |sum, cell| cell.hypot(sum))))
            .collect();
        let scaled = |matrix: DMatrix<f64>| matrix.map_with_location(|_, j, cell| cell / sizes[j]);
        let equalities = (0..problem.constraints.len())
            .filter(|&index| problem.constraints[index] != Constraint::Inequality);
        let mut normals =
            scaled(matrix(equalities.filter_map(|index| at.gradient(1 + index)).collect()));
        normals.row_iter_mut().for_each(|mut normal| normal /= length(normal.amax()));
        let split = |(values, vectors): (DVector<f64>, DMatrix<f64>)| {
            let rank = values
                .iter()
                .filter(|&&value| value > model.precision * values[0].max(1.0))
                .count();
            (
                values,
                vectors.columns(0, rank).into_owned(),
                vectors.columns(rank, vectors.ncols() - rank).into_owned(),
            )
        };
        let tangents = decomposed(normals)
            .map_or(DMatrix::identity(smooth.len(), smooth.len()), |parts| split(parts).2);
        let none = || {
            (
                DVector::zeros(0),
                DMatrix::zeros(tangents.ncols(), 0),
                DMatrix::identity(tangents.ncols(), tangents.ncols()),
            )
        };
        let (values, seen, unseen) =
            decomposed(scaled(factor) * &tangents).map_or_else(none, split);
        let (seen, unseen) = (&tangents * seen, &tangents * unseen);
        let (mut root, mut unseen_rows, mut effects) = (
            DMatrix::zeros(width, seen.ncols()),
            DMatrix::zeros(width, unseen.ncols()),
            DVector::repeat(width, 1.0),
        );
        for (j, (_, axis)) in smooth.iter().enumerate() {
            let effect = sizes[j] / space.axis_domain(axis).stretch(at.point[axis.coordinate]);
            root.set_row(
                axis.coordinate,
                &seen.row(j).map_with_location(|_, k, part| {
                    std::f64::consts::SQRT_2 * part / values[k] / effect
                }),
            );
            unseen_rows.set_row(axis.coordinate, &unseen.row(j));
            effects[axis.coordinate] = effect;
        }
        let rank = seen.ncols() + space.axes().len() - smooth.len();
        let degrees_of_freedom = model.rows.saturating_sub(rank);
        let (variance, is_estimated) = match model.dispersion {
            Dispersion::Known(variance) => (Some(variance), false),
            Dispersion::Estimated(sum) => {
                ((degrees_of_freedom > 0).then(|| sum / degrees_of_freedom as f64), true)
            }
        };
        Self {
            rank,
            degrees_of_freedom,
            variance,
            is_estimated,
            root,
            unseen: unseen_rows,
            effects,
        }
    }

    /// Whether some change of the parameters leaves the value as it is.
    pub fn is_deficient(&self) -> bool {
        self.unseen.ncols() > 0
    }

    /// The parts of a quantity's error, unless the data cannot determine it. `gradient` is by coordinate.
    fn parts(&self, gradient: &[f64]) -> Option<RowDVector<f64>> {
        /// Less of it along the unseen directions is the error of those.
        const LEAST_SHARE: f64 = 1e-4;
        let gradient = RowDVector::from_row_slice(gradient);
        let scaled = gradient.component_div(&self.effects.transpose());
        let is_unseen =
            self.is_deficient() && (&scaled * &self.unseen).amax() > LEAST_SHARE * scaled.amax();
        (!is_unseen).then(|| gradient * &self.root)
    }

    fn unit(&self, coordinate: usize) -> Vec<f64> {
        (0..self.effects.len()).map(|other| f64::from(other == coordinate)).collect()
    }

    pub fn is_determined(&self, coordinate: usize) -> bool {
        self.parts(&self.unit(coordinate)).is_some()
    }

    /// The standard error of a quantity with this gradient.
    pub fn error_of(&self, gradient: &[f64]) -> Option<f64> {
        let length = self.parts(gradient)?.iter().fold(0.0, |sum, part| part.hypot(sum));
        Some(self.variance?.sqrt() * length).filter(|error| error.is_finite())
    }

    pub fn standard_error(&self, coordinate: usize) -> Option<f64> {
        self.error_of(&self.unit(coordinate))
    }

    fn direction(&self, coordinate: usize) -> Option<RowDVector<f64>> {
        let parts = self.parts(&self.unit(coordinate)).filter(|parts| !parts.is_empty())?;
        (&parts / parts.amax())
            .try_normalize(0.0)
            .filter(|unit| unit.iter().all(|part| part.is_finite()))
    }

    /// Between each two coordinates that have an error.
    pub fn correlations(&self) -> Vec<Vec<Option<f64>>> {
        let directions: Vec<_> =
            (0..self.effects.len()).map(|coordinate| self.direction(coordinate)).collect();
        let between = |i: usize, j: usize| {
            let cosine = directions[i].as_ref()?.dot(directions[j].as_ref()?);
            Some(if i == j { 1.0 } else { cosine.clamp(-1.0, 1.0) })
        };
        (0..directions.len())
            .map(|i| (0..directions.len()).map(|j| between(i, j)).collect())
            .collect()
    }

    /// How every coordinate moves when one is forced to the end of its interval, if the model is linear.
    pub fn way_to_limit(&self, coordinate: usize) -> Option<Vec<f64>> {
        Some(
            (&self.root * self.direction(coordinate)?.transpose() * self.allowed_rise(1)?.sqrt())
                .data
                .into(),
        )
    }

    /// How many standard errors wide each half of a linear interval is.
    pub fn quantile(&self) -> Option<f64> {
        self.critical_value(1).map(f64::sqrt)
    }

    /// How far the value rises within the confidence region of so many parameters.
    pub fn allowed_rise(&self, parameters: usize) -> Option<f64> {
        Some(self.variance? * self.critical_value(parameters)?)
    }

    fn critical_value(&self, parameters: usize) -> Option<f64> {
        /// With more degrees of freedom, the F distribution is the chi-square to five digits.
        const MANY: usize = 200_000;
        let (count, left) = (parameters as f64, self.degrees_of_freedom);
        Some(match self.is_estimated && left < MANY {
            true => count * FisherSnedecor::new(count, left as f64).ok()?.inverse_cdf(CONFIDENCE),
            false => ChiSquared::new(count).ok()?.inverse_cdf(CONFIDENCE),
        })
    }
}
