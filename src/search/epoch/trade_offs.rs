//! With several objectives: each head has a trade-off of its own, and pooling is by non-domination.

use std::rc::Rc;

use crate::pareto::{Place, dominators, place};
use crate::problem::{Sample, Score};
use crate::vector::ranking;

/// The weights of a head. The first heads favour one objective each, and the rest mix them in ever
/// other proportions.
fn weights(head: usize, objectives: usize) -> Place {
    const LEAST: f64 = 0.05;
    /// Square roots of primes, whose multiples spread evenly and independently.
    const STRIDES: Place = [2.0, 3.0, 5.0, 7.0, 11.0];
    let weight = |objective: usize| match head < objectives {
        true => f64::from(head == objective),
        false => (head as f64 * STRIDES[objective].sqrt()).fract(),
    };
    let weights = place((0..objectives).map(|objective| LEAST + weight(objective)));
    weights.map(|weight| weight / weights.iter().sum::<f64>())
}

/// The cost of each expression by its head's trade-off, and each chromosome's fitness: how few
/// expressions dominate its best one. Both go by ranks, and so are blind to the objectives' units.
pub fn rate(samples: &[Rc<Sample>], heads: usize, objectives: usize) -> (Vec<f64>, Vec<f64>) {
    let ranks_in = |objective: usize| {
        let score = |sample: &Rc<Sample>| Score {
            value: sample.objectives.get(objective).copied().unwrap_or(f64::INFINITY),
            ..sample.score
        };
        let mut ranks = vec![0.0; samples.len()];
        ranking(&Score::costs(samples.iter().map(score)))
            .into_iter()
            .enumerate()
            .for_each(|(rank, index)| ranks[index] = rank as f64);
        ranks
    };
    let columns: Vec<Vec<f64>> = (0..objectives).map(ranks_in).collect();
    let ranks: Vec<Place> =
        (0..samples.len()).map(|index| place(columns.iter().map(|column| column[index]))).collect();
    let cost = |(index, sample): (usize, &Rc<Sample>)| {
        let weighted = weights(index % heads, objectives)
            .into_iter()
            .zip(ranks[index])
            .map(|(weight, rank)| weight * rank);
        if sample.score.is_defined() { weighted.fold(0.0, f64::max) } else { f64::INFINITY }
    };
    let fitness = dominators(&ranks)
        .chunks(heads)
        .map(|own| own.iter().min().map_or(0.0, |&least| least as f64))
        .collect();
    (samples.iter().enumerate().map(cost).collect(), fitness)
}
