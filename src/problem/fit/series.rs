//! One model with its rows.

use std::sync::Arc;

use rand::SeedableRng;
use rand_chacha::ChaCha8Rng;

use super::Parameter;
use crate::formula::{Block, LANES, Scratch, Tape};

/// The outputs of a model's tape.
pub const RESIDUAL: usize = 0;
pub const OBSERVED: usize = 1;
pub const FITTED: usize = 2;

#[derive(Clone)]
pub struct Series {
    /// Its inputs are the parameters and then the columns.
    pub tape: Arc<Tape>,
    /// The model as it was written, its left side, and its names for the columns.
    pub model: String,
    pub observed: String,
    pub names: Vec<String>,
    pub columns: Vec<Vec<f64>>,
    pub weights: Vec<f64>,
    /// For each grouping, each row's group.
    pub groups: Vec<Vec<u32>>,
    /// The line of the file that each row came from.
    pub lines: Vec<u32>,
}

/// One block of a column. The last row fills up the last block.
pub(super) fn lanes<T: Copy>(column: &[T], block: usize) -> [T; LANES] {
    let rest = &column[block * LANES..];
    rest.first_chunk()
        .copied()
        .unwrap_or_else(|| std::array::from_fn(|lane| rest[lane.min(rest.len() - 1)]))
}

impl Series {
    pub fn rows(&self) -> usize {
        self.lines.len()
    }

    /// The same model with these rows, which may repeat.
    pub fn select(&self, rows: &[usize]) -> Self {
        fn pick<T: Copy>(column: &[T], rows: &[usize]) -> Vec<T> {
            rows.iter().map(|&row| column[row]).collect()
        }
        Self {
            tape: self.tape.clone(),
            model: self.model.clone(),
            observed: self.observed.clone(),
            names: self.names.clone(),
            columns: self.columns.iter().map(|column| pick(column, rows)).collect(),
            weights: pick(&self.weights, rows),
            groups: self.groups.iter().map(|groups| pick(groups, rows)).collect(),
            lines: pick(&self.lines, rows),
        }
    }

    /// A fixed random choice of up to `count` rows.
    pub fn sample(&self, count: usize) -> Self {
        let mut rng = ChaCha8Rng::seed_from_u64(0);
        let mut chosen =
            rand::seq::index::sample(&mut rng, self.rows(), count.min(self.rows())).into_vec();
        chosen.sort_unstable();
        self.select(&chosen)
    }

    /// Runs a tape with this model's inputs on each of these blocks of rows, and visits the result.
    #[inline(always)]
    pub(super) fn run(
        &self,
        (tape, scratch): (&Tape, &mut Scratch),
        (parameters, point): (&[Parameter], &[f64]),
        blocks: std::ops::Range<usize>,
        mut visit: impl FnMut(usize, &mut Block<LANES>),
    ) {
        let mut block = tape.block::<LANES>(scratch);
        block
            .inputs()
            .iter_mut()
            .zip(parameters)
            .for_each(|(input, own)| *input = [point[own.first]; LANES]);
        for index in blocks {
            let (own, columns) = block.inputs().split_at_mut(parameters.len());
            columns
                .iter_mut()
                .zip(&self.columns)
                .for_each(|(input, column)| *input = lanes(column, index));
            for (input, parameter) in
                own.iter_mut().zip(parameters).filter(|_| !self.groups.is_empty())
            {
                if let Some(grouping) = parameter.grouping {
                    *input = lanes(&self.groups[grouping], index)
                        .map(|group| point[parameter.first + group as usize]);
                }
            }
            block.run();
            visit(index, &mut block);
        }
    }

    /// In each row, an output of a tape with this model's inputs; or its slope `by` an input.
    pub fn trace(
        &self,
        tape: &Tape,
        output: usize,
        by: Option<usize>,
        at: (&[Parameter], &[f64]),
    ) -> Vec<f64> {
        let mut numbers = Vec::with_capacity(self.rows() + LANES);
        self.run(
            (tape, &mut Scratch::default()),
            at,
            0..self.rows().div_ceil(LANES),
            |_, block| {
                numbers.extend(match by {
                    Some(input) => block.gradient(output)[input],
                    None => block.value(output),
                })
            },
        );
        numbers.truncate(self.rows());
        numbers
    }

    /// An output of the model in each row.
    pub fn values(&self, output: usize, at: (&[Parameter], &[f64])) -> Vec<f64> {
        self.trace(&self.tape, output, None, at)
    }

    /// The columns that the fitted side depends on.
    pub fn predictors(&self) -> Vec<usize> {
        let first = self.tape.inputs() - self.columns.len();
        (0..self.columns.len())
            .filter(|column| self.tape.degree(FITTED, |input| input == first + column) > 0)
            .collect()
    }
}
