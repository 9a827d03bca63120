//! One pass over a fit's rows: its value, and the QR factor of any columns of its Jacobian.

use nalgebra::DMatrix;

use super::loss::Weighed;
use super::series::lanes;
use super::{FITTED, Fit, Loss, RESIDUAL, Series};
use crate::formula::{LANES, Scratch};
use crate::least_squares::triangular_factor;
use crate::problem::formula::Cores;

/// One thread takes at least so many rows at a time, and so many per column. Neither depends on the
/// threads, so neither do the sums.
const CHUNK_ROWS: usize = 2_048;
const CHUNK_ROWS_PER_COLUMN: usize = 16;

pub struct Pass<'a> {
    pub fit: &'a Fit,
    pub loss: Loss,
    pub point: &'a [f64],
    /// The coordinates whose slopes are wanted.
    pub columns: &'a [usize],
    pub with_rounding: bool,
}

pub struct Sums {
    pub value: f64,
    pub rounding: f64,
    /// The R of those slopes with the residuals beside them, all weighted. Empty without slopes.
    pub factor: DMatrix<f64>,
}

impl Pass<'_> {
    pub fn run(&self, cores: &Cores) -> Sums {
        let width = self.columns.len() + 1;
        let step = CHUNK_ROWS.max(CHUNK_ROWS_PER_COLUMN * width) / LANES;
        let chunks = self.fit.series.iter().flat_map(|series| {
            let blocks = series.rows().div_ceil(LANES);
            (0..blocks).step_by(step).map(move |first| (series, first..blocks.min(first + step)))
        });
        let work = self.fit.work() + self.fit.rows() * width * width;
        let mut parts =
            cores.map(&chunks.collect::<Vec<_>>(), work, |(series, blocks), scratch| {
                self.over(series, blocks.clone(), scratch)
            });
        let (value, rounding) =
            parts.iter().fold((0.0, 0.0), |sum, part| (sum.0 + part.value, sum.1 + part.rounding));
        let factor = if parts.len() == 1 || self.columns.is_empty() {
            parts.swap_remove(0).factor
        } else {
            let stacked = |row: usize, column| parts[row / width].factor[(row % width, column)];
            triangular_factor(
                DMatrix::from_fn(parts.len() * width, width, stacked).as_mut_slice(),
                width,
            )
        };
        Sums { value, rounding, factor }
    }

    fn over(&self, series: &Series, blocks: std::ops::Range<usize>, scratch: &mut Scratch) -> Sums {
        let (fit, first, height) = (self.fit, blocks.start, blocks.len());
        let width = if self.columns.is_empty() { 0 } else { self.columns.len() + 1 };
        let inputs: Vec<usize> =
            self.columns.iter().map(|&coordinate| fit.input_of(coordinate)).collect();
        let (mut cells, mut costs, mut rounding) =
            (vec![[0.0; LANES]; width * height], [0.0; LANES], 0.0);
        series.run(
            (&series.tape, scratch),
            (&fit.parameters, self.point),
            blocks,
            |index, block| {
                let mut weights = lanes(&series.weights, index);
                weights[(series.rows() - index * LANES).min(LANES)..].fill(0.0);
                let (residuals, fitted) = (block.value(RESIDUAL), block.value(FITTED));
                let weigh = |loss: Loss| -> [Weighed; LANES] {
                    std::array::from_fn(|l| loss.weigh(residuals[l], fitted[l], weights[l]))
                };
                // Named outright, the usual loss compiles to a loop without branches.
                let rows = if self.loss == Loss::Squares {
                    weigh(Loss::Squares)
                } else {
                    weigh(self.loss)
                };
                costs.iter_mut().zip(&rows).for_each(|(sum, row)| *sum += row.cost);
                if self.with_rounding {
                    // Adding up the rows loses about the square root of their number in last places.
                    let adding = f64::EPSILON * (fit.rows() as f64).sqrt();
                    let of_row = |(row, error): (&Weighed, f64)| {
                        row.weight * error * (2.0 * row.residual.abs() + error)
                            + adding * row.cost.abs()
                    };
                    rounding += rows.iter().zip(block.rounding(RESIDUAL)).map(of_row).sum::<f64>();
                }
                if width == 0 {
                    return;
                }
                let (roots, slopes) =
                    (rows.each_ref().map(|row| row.weight.sqrt()), block.gradient(RESIDUAL));
                for (column, (&input, coordinate)) in inputs.iter().zip(self.columns).enumerate() {
                    let (cell, parameter) =
                        (&mut cells[column * height + index - first], fit.parameters[input]);
                    *cell = std::array::from_fn(|l| roots[l] * slopes[input][l]);
                    if let Some(grouping) = parameter.grouping {
                        let groups = cell.iter_mut().zip(lanes(&series.groups[grouping], index));
                        groups
                            .filter(|(_, group)| parameter.first + *group as usize != *coordinate)
                            .for_each(|(slope, _)| *slope = 0.0);
                    }
                }
                cells[(width - 1) * height + index - first] =
                    std::array::from_fn(|l| roots[l] * rows[l].residual);
            },
        );
        let factor = if width == 0 {
            DMatrix::zeros(0, 0)
        } else {
            triangular_factor(cells.as_flattened_mut(), width)
        };
        Sums { value: costs.iter().sum(), rounding, factor }
    }
}
