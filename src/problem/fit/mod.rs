//! Least-squares fits: a model's tape runs across the rows of a table.

pub mod data;
mod header;
mod statistics;

use std::sync::Arc;

use multiversion::multiversion;
use rand::SeedableRng;
use rand_chacha::ChaCha8Rng;

pub use statistics::Statistics;

use super::formula::{Cores, UNINTERRUPTED_WORK};
use super::{Call, Derivatives, Detail, Objective, Outputs, Reply, Traits};
use crate::Result;
use crate::formula::{Extras, LANES, Scratch, Tape};

/// A table with more than twice these rows is first searched on a sample of this many.
const SKETCH_ROWS: usize = 2_048;
/// Blocks summed by one thread at a time. It is fixed, so sums do not depend on the threads.
const CHUNK_BLOCKS: usize = 256;

type Lanes = [f64; LANES];

/// A model and its data.
pub struct Fit {
    /// From the variables and then the columns, to the residual and each side.
    model: Arc<Tape>,
    /// From the variables, to each constraint.
    constraints: Arc<Tape>,
    /// Padded to whole blocks with the last row.
    columns: Vec<Vec<f64>>,
    /// Padded with zeros.
    weights: Vec<f64>,
    rows: usize,
}

/// One row at one point.
pub struct Row {
    pub observed: f64,
    pub fitted: f64,
}

impl Fit {
    pub fn new(
        model: Arc<Tape>,
        constraints: Arc<Tape>,
        mut columns: Vec<Vec<f64>>,
        mut weights: Vec<f64>,
    ) -> Self {
        let rows = weights.len();
        let padded = rows.next_multiple_of(LANES);
        columns.iter_mut().for_each(|column| column.resize(padded, column[rows - 1]));
        weights.resize(padded, 0.0);
        Self { model, constraints, columns, weights, rows }
    }

    pub fn rows(&self) -> usize {
        self.rows
    }

    pub fn column(&self, index: usize) -> &[f64] {
        &self.columns[index][..self.rows]
    }

    /// The model at `point`, where the columns have the values `cells`.
    pub fn row(&self, point: &[f64], cells: &[f64], scratch: &mut Scratch) -> Row {
        let outputs = &self.model.evaluate(&[&[point, cells].concat()], false, scratch)[0];
        Row { observed: outputs[1], fitted: outputs[2] }
    }

    /// The same fit on a fixed random choice of `count` rows.
    pub fn sample(&self, count: usize) -> Self {
        let mut rng = ChaCha8Rng::seed_from_u64(0);
        let mut chosen =
            rand::seq::index::sample(&mut rng, self.rows, count.min(self.rows)).into_vec();
        chosen.sort_unstable();
        let pick = |column: &Vec<f64>| chosen.iter().map(|&row| column[row]).collect();
        let columns = self.columns.iter().map(pick).collect();
        Self::new(self.model.clone(), self.constraints.clone(), columns, pick(&self.weights))
    }

    fn chunks(&self) -> impl Iterator<Item = usize> + Clone {
        (0..self.weights.len() / LANES).step_by(CHUNK_BLOCKS)
    }

    /// Over one chunk: Σ w r², and with derivatives Σ w r ∇r and the lower triangle of Σ w ∇r ∇rᵀ.
    /// Then the rounding error of the first, if that is asked for.
    fn sums(&self, call: &Call, first: usize, scratch: &mut Scratch) -> (Vec<f64>, f64) {
        let (point, derivatives) = (&call.point, call.detail != Detail::Value);
        let count = if derivatives { point.len() } else { 0 };
        let (mut sums, mut rounding) =
            (vec![[0.0; LANES]; 1 + count + count * (count + 1) / 2], 0.0);
        let mut block = self.model.block::<LANES>(scratch);
        block.inputs().iter_mut().zip(point).for_each(|(input, &x)| *input = [x; LANES]);
        let weights = self.weights.as_chunks().0.iter().enumerate();
        for (index, weights) in weights.skip(first).take(CHUNK_BLOCKS) {
            for (input, column) in block.inputs()[point.len()..].iter_mut().zip(&self.columns) {
                *input = column.as_chunks().0[index];
            }
            block.run();
            let residuals = block.value(0);
            if call.detail == Detail::Rounding {
                let rows = weights.iter().zip(residuals).zip(block.rounding(0));
                rounding +=
                    rows.map(|((w, r), error)| w * error * (2.0 * r.abs() + error)).sum::<f64>();
            }
            let slopes = if derivatives { &block.gradient(0)[..count] } else { &[] };
            accumulate(&mut sums, weights, &residuals, slopes);
        }
        (sums.iter().map(|lanes| lanes.iter().sum()).collect(), rounding)
    }

    /// Adds up the chunks' sums.
    fn outputs(&self, call: &Call, chunks: &[(Vec<f64>, f64)], scratch: &mut Scratch) -> Outputs {
        let count = call.point.len();
        let total = |cell: usize| chunks.iter().map(|(sums, _)| sums[cell]).sum::<f64>();
        let extras = Extras { gradients: call.detail != Detail::Value, ..Extras::default() };
        let row = self.constraints.evaluate_with(&[&call.point], extras, scratch).remove(0);
        let (constraints, normals) = row.numbers.split_at(self.constraints.outputs());
        let mut outputs = Outputs {
            value: total(0),
            constraints: constraints.into(),
            constraint_rounding: row.constraint_rounding,
            ..Outputs::default()
        };
        if call.detail == Detail::Rounding {
            // Adding up the rows loses about the square root of their number in last places.
            let adding = f64::EPSILON * outputs.value * (self.rows as f64).sqrt();
            outputs.value_rounding =
                Some(adding + chunks.iter().map(|(_, error)| error).sum::<f64>());
        }
        if extras.gradients {
            outputs.gradients.extend((1..=count).map(|cell| 2.0 * total(cell)));
            outputs.gradients.extend(normals);
            let cell = |i: usize, j: usize| 1 + count + i.max(j) * (i.max(j) + 1) / 2 + i.min(j);
            let cells = (0..count * count).map(|at| cell(at / count, at % count));
            outputs.curvature = cells.map(|cell| 2.0 * total(cell)).collect();
        }
        outputs
    }
}

#[multiversion(targets("x86_64+avx2"))]
fn accumulate(sums: &mut [Lanes], weights: &Lanes, residuals: &Lanes, slopes: &[Lanes]) {
    let add = |sum: &mut Lanes, a: &Lanes, b: &Lanes| {
        for lane in 0..LANES {
            sum[lane] += weights[lane] * a[lane] * b[lane];
        }
    };
    add(&mut sums[0], residuals, residuals);
    let mut cell = 1 + slopes.len();
    for (i, slope) in slopes.iter().enumerate() {
        add(&mut sums[1 + i], residuals, slope);
        for other in &slopes[..=i] {
            add(&mut sums[cell], slope, other);
            cell += 1;
        }
    }
}

pub struct FitObjective {
    fit: Arc<Fit>,
    threads: usize,
    cores: Cores,
    scratch: Scratch,
}

impl FitObjective {
    pub fn new(fit: Arc<Fit>, threads: usize) -> Self {
        Self { fit, threads, cores: Cores::new(threads), scratch: Scratch::default() }
    }
}

impl Objective for FitObjective {
    fn traits(&self) -> Traits {
        Traits { derivatives: Derivatives::Curvature, relaxable: true, ..Traits::default() }
    }

    fn score(&mut self, calls: &[Call]) -> Result<Vec<Reply>> {
        let fit = &self.fit;
        let work = fit.rows * (fit.model.work() + 1);
        let calls = &calls[..calls.len().min(UNINTERRUPTED_WORK.div_ceil(work))];
        let parts: Vec<_> =
            calls.iter().flat_map(|call| fit.chunks().map(move |at| (call, at))).collect();
        let sums = self.cores.map(&parts, work * calls.len(), |&(call, first), scratch| {
            fit.sums(call, first, scratch)
        });
        let by_call = calls.iter().zip(sums.chunks(fit.chunks().count()));
        let outputs = by_call.map(|(call, chunks)| fit.outputs(call, chunks, &mut self.scratch));
        Ok(outputs.map(Reply::Scored).collect())
    }

    fn sketch(&self) -> Option<Box<dyn Objective>> {
        let sampled = || Self::new(Arc::new(self.fit.sample(SKETCH_ROWS)), self.threads);
        (self.fit.rows > 2 * SKETCH_ROWS).then(|| Box::new(sampled()) as Box<dyn Objective>)
    }
}
