//! Where a funnel's normal cloud lies: position = centre + map · offset.

use nalgebra::{DMatrix, DMatrixView, DVector};
use serde::{Deserialize, Serialize};

use crate::model::LearnedMap;
use crate::problem::Axis;
use crate::vector::add_scaled;

/// Past so many axes, the map only scales each one: a full matrix takes cubic time.
const MOST_CORRELATED_AXES: usize = 200;

#[derive(Clone, Deserialize, Serialize)]
pub struct Ellipsoid {
    pub centre: Vec<f64>,
    /// Column by column. It has one column, its diagonal, unless the axes are correlated.
    map: Vec<f64>,
    /// No axis's deviation may exceed this.
    widest: f64,
}

impl Ellipsoid {
    pub fn round(centre: Vec<f64>, spread: f64, widest: f64) -> Self {
        let map = match centre.len() {
            axes @ ..=MOST_CORRELATED_AXES => {
                DMatrix::from_diagonal_element(axes, axes, spread).data.into()
            }
            axes => vec![spread; axes],
        };
        Self { centre, map, widest }
    }

    pub fn is_correlated(&self) -> bool {
        self.map.len() > self.centre.len()
    }

    fn map(&self) -> DMatrixView<'_, f64> {
        DMatrixView::from_slice(&self.map, self.centre.len(), self.map.len() / self.centre.len())
    }

    /// Along each axis.
    pub fn deviations(&self) -> Vec<f64> {
        self.map().row_iter().map(|row| row.norm()).collect()
    }

    /// The largest of those.
    pub fn spread(&self) -> f64 {
        self.deviations().into_iter().fold(0.0, f64::max)
    }

    pub fn covariance(&self) -> Option<DMatrix<f64>> {
        self.is_correlated().then(|| self.map() * self.map().transpose())
    }

    /// Turns each column from the cloud's own coordinates into a change of position.
    pub fn stretched(&self, offsets: &DMatrix<f64>) -> DMatrix<f64> {
        match self.is_correlated() {
            true => self.map() * offsets,
            false => offsets.map_with_location(|axis, _, offset| offset * self.map[axis]),
        }
    }

    /// Turns each column from a gradient by position into one by the cloud's own coordinates.
    pub fn pulled_back(&self, gradients: &DMatrix<f64>) -> DMatrix<f64> {
        match self.is_correlated() {
            true => self.map().transpose() * gradients,
            false => self.stretched(gradients),
        }
    }

    /// The position of each offset, and after it that of its mirror image.
    ///
    /// A bound that cuts off one side of the cloud would bias its mean slope, so the other side is
    /// cut alike. Points are brought inside along the cloud's own shape, and so stay in its valley.
    pub fn mirrored_positions(&self, offsets: &DMatrix<f64>, axes: &[Axis]) -> Vec<Vec<f64>> {
        /// The side away from a bound keeps so many deviations, or the cloud could never leave it.
        const LEAST_ROOM: f64 = 0.6;
        /// A point is moved this far past the limit that it breaks most, and then past the next, up
        /// to so many times and once more for so many axes.
        const OVERSHOOT: f64 = 1.2;
        const LEAST_PROJECTIONS: usize = 4;
        const AXES_PER_PROJECTION: usize = 3;
        let deviations = self.deviations();
        let limits = |((axis, z), deviation): ((&Axis, &f64), &f64)| {
            let room = (z - axis.low).min(axis.high - z).max(LEAST_ROOM * deviation);
            ((axis.low - z).max(-room), (axis.high - z).min(room))
        };
        let limits: Vec<_> = axes.iter().zip(&self.centre).zip(&deviations).map(limits).collect();
        let within = |way: &[f64], axis: usize| way[axis].max(limits[axis].0).min(limits[axis].1);
        let covariance = std::cell::LazyCell::new(|| self.covariance());
        let position = |mut way: Vec<f64>| {
            for _ in 0..LEAST_PROJECTIONS + axes.len() / AXES_PER_PROJECTION {
                let excess =
                    |axis: usize| (axis, (way[axis] - within(&way, axis)) / deviations[axis]);
                let broken = (0..axes.len()).filter(|&axis| way[axis] != within(&way, axis));
                let worst = broken.map(excess).max_by(|a, b| a.1.abs().total_cmp(&b.1.abs()));
                let Some((axis, excess)) = worst else { break };
                let Some(covariance) = &*covariance else { break };
                let along = covariance.column(axis);
                add_scaled(&mut way, -OVERSHOOT * excess / deviations[axis], along.as_slice());
            }
            (0..axes.len()).map(|axis| self.centre[axis] + within(&way, axis)).collect()
        };
        let ways = self.stretched(offsets);
        let mirrored = |way: &[f64]| [way.to_vec(), way.iter().map(|d| -d).collect()];
        ways.as_slice().chunks(axes.len()).flat_map(mirrored).map(position).collect()
    }

    /// Moves the centre by `step`, in the cloud's own coordinates.
    pub fn shift(&mut self, step: &DVector<f64>, axes: &[Axis]) {
        let way = self.stretched(&DMatrix::from_column_slice(axes.len(), 1, step.as_slice()));
        for ((z, way), axis) in self.centre.iter_mut().zip(&way).zip(axes) {
            *z = axis.clamp(*z + way);
        }
    }

    /// Multiplies its size, and then any map that the nets have learned, into its own.
    pub fn reshape(&mut self, size: f64, learned: Option<LearnedMap>) {
        let mut map = self.map() * size;
        let Some(LearnedMap { scales, correlations }) = learned else {
            let narrowing = (self.widest / (size * self.spread())).min(1.0);
            self.map = (map * narrowing).data.into();
            return;
        };
        match correlations {
            Some(correlations) => {
                map.column_iter_mut().zip(&scales).for_each(|(mut column, &scale)| column *= scale);
                map += &map * correlations;
                // Narrowing along the cloud's own shape leaves its other directions as they are.
                for axis in 0..map.nrows() {
                    let (row, deviation) = (map.row(axis).transpose(), map.row(axis).norm());
                    if deviation > self.widest {
                        let excess = (1.0 - self.widest / deviation) / deviation.powi(2);
                        map.ger(-excess, &(&map * &row), &row, 1.0);
                    }
                }
            }
            None => map.zip_apply(&scales, |cell, scale| *cell = (*cell * scale).min(self.widest)),
        }
        self.map = map.data.into();
    }
}
