//! Crossover and mutation.

use rand::RngExt;
use schemars::JsonSchema;
use serde::Deserialize;

use super::{Chromosome, Layout};

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Crossover {
    OnePoint,
    TwoPoint,
    /// Each whole gene comes from either parent.
    Uniform,
}

impl Crossover {
    pub fn cross(self, layout: &Layout, [a, b]: &mut [Chromosome; 2], rng: &mut impl RngExt) {
        let bits = layout.bits();
        let mut cut = || rng.random_range(1..bits.max(2));
        match self {
            Self::OnePoint => a.exchange(b, cut()..bits),
            Self::TwoPoint => {
                let (first, second) = (cut(), cut());
                a.exchange(b, first.min(second)..first.max(second));
            }
            Self::Uniform => {
                for gene in layout.genes().iter().filter(|_| rng.random()) {
                    a.exchange(b, gene.clone());
                }
            }
        }
    }
}

/// Flips each bit with probability `rate`.
pub fn flip_bits(chromosome: &mut Chromosome, rate: f64, rng: &mut impl RngExt) {
    for word in &mut chromosome.0 {
        // Compares 64 uniform numbers with `rate` at once, one binary digit at a time.
        let (mut undecided, mut digits) = (u64::MAX, rate);
        while undecided != 0 && digits > 0.0 {
            let differing = undecided & rng.next_u64();
            digits *= 2.0;
            if digits >= 1.0 {
                digits -= 1.0;
                *word ^= differing;
            }
            undecided &= !differing;
        }
    }
}

/// Draws one gene afresh, or swaps two.
pub fn disturb_gene(layout: &Layout, chromosome: &mut Chromosome, rng: &mut impl RngExt) {
    let genes = layout.genes().len();
    let (gene, other) = (rng.random_range(0..genes), rng.random_range(0..genes));
    let share = if gene == other || rng.random() {
        rng.random()
    } else {
        let theirs = layout.read(chromosome, other);
        layout.write(chromosome, other, layout.read(chromosome, gene));
        theirs
    };
    layout.write(chromosome, gene, share);
}
