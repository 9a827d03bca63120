//! A generation of building blocks. The consensus is an optimum, and the chromosome is another. Each
//! head expresses one group of linked genes and silences the rest: a = 1 within it, and 0 outside.

use std::rc::Rc;

use super::Row;
use crate::problem::{Detail, Sample};
use crate::search::runtime::Evaluator;

/// `consensus`, with the genes of `group` as `block` has them.
pub fn expressed(consensus: &[f64], group: &[usize], block: &[f64]) -> Vec<f64> {
    let mut position = consensus.to_vec();
    group.iter().zip(block).for_each(|(&axis, &z)| position[axis] = z);
    position
}

/// Scores a head for each group and its block.
pub async fn mix<'b>(
    evaluator: Evaluator<'_>,
    consensus: &[f64],
    heads: impl Iterator<Item = (&'b [usize], &'b [f64])>,
) -> Vec<Rc<Sample>> {
    let positions = heads.map(|(group, block)| expressed(consensus, group, block)).collect();
    let samples = evaluator.score_all(positions, Detail::Value).await;
    Row { epoch: evaluator.run.begin_epoch(), ..Row::default() }.log(
        evaluator.run,
        &samples,
        samples.len().max(1),
    );
    samples
}
