//! The binary genetic algorithm.

mod chromosome;
mod selection;
mod variation;

use rand::RngExt;

pub use chromosome::{Chromosome, Layout};
pub use selection::{Selection, Selector};
pub use variation::Crossover;

use crate::vector::ranking;

/// How one generation gives rise to the next.
#[derive(Clone, Debug)]
pub struct Breeding {
    pub selection: Selection,
    pub tournament_size: usize,
    pub crossover: Crossover,
    /// r_c
    pub crossover_rate: f64,
    /// r_mut, per bit
    pub mutation_rate: f64,
    /// The chance that a child has one whole gene redrawn, or two swapped.
    pub gene_mutation_rate: f64,
    /// How many of the best pass on unchanged.
    pub elitism: usize,
}

impl Breeding {
    /// Breeds `count` chromosomes from `parents`, whose `costs` are lower when better.
    pub fn breed(
        &self,
        layout: &Layout,
        parents: &[Chromosome],
        costs: &[f64],
        count: usize,
        rng: &mut impl RngExt,
    ) -> Vec<Chromosome> {
        let elite = ranking(costs).into_iter().take(self.elitism.min(count - 1));
        let mut children: Vec<Chromosome> = elite.map(|best| parents[best].clone()).collect();
        let selector = Selector::new(self.selection, self.tournament_size, costs);
        while children.len() < count {
            let mut pair = [(); 2].map(|()| parents[selector.draw(rng)].clone());
            if rng.random_bool(self.crossover_rate) {
                self.crossover.cross(layout, &mut pair, rng);
            }
            for mut child in pair.into_iter().take(count - children.len()) {
                variation::flip_bits(&mut child, self.mutation_rate, rng);
                if rng.random_bool(self.gene_mutation_rate) {
                    variation::disturb_gene(layout, &mut child, rng);
                }
                children.push(child);
            }
        }
        children
    }
}
