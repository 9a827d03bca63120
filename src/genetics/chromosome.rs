//! Packed chromosomes, and how their bits are shared out as genes.

use std::array::from_fn;
use std::ops::Range;

use rand::Rng;
use serde::{Deserialize, Serialize};

const WORD: usize = u64::BITS as usize;
/// The leading bits of a gene that an `f64` can tell apart.
const READABLE_BITS: usize = 52;

/// Bits, 64 to a word. Bits past the layout's length mean nothing.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
pub struct Chromosome(pub(super) Vec<u64>);

impl Chromosome {
    /// Writes the first bits as ±1, as many as `signs` holds.
    pub fn write_signs(&self, signs: &mut [f32]) {
        // Four bits at a time is one vector store.
        let nibbles: [[f32; 4]; 16] =
            from_fn(|nibble| from_fn(|bit| if nibble >> bit & 1 == 1 { 1.0 } else { -1.0 }));
        let nibble = |at: usize| &nibbles[(self.0[4 * at / WORD] >> (4 * at % WORD) & 15) as usize];
        let (fours, rest) = signs.as_chunks_mut::<4>();
        fours.iter_mut().enumerate().for_each(|(at, four)| *four = *nibble(at));
        if !rest.is_empty() {
            rest.copy_from_slice(&nibble(fours.len())[..rest.len()]);
        }
    }

    /// At most 63 bits, as a number whose lowest bit is the first.
    fn field(&self, bits: &Range<usize>) -> u64 {
        let (word, shift) = (bits.start / WORD, bits.start % WORD);
        let next = self.0.get(word + 1).copied().unwrap_or(0);
        let pair = u128::from(next) << WORD | u128::from(self.0[word]);
        (pair >> shift) as u64 & ((1 << bits.len()) - 1)
    }

    fn set_field(&mut self, bits: &Range<usize>, number: u64) {
        let flips = u128::from(self.field(bits) ^ number) << (bits.start % WORD);
        for (word, flips) in self.0[bits.start / WORD..].iter_mut().zip([flips, flips >> WORD]) {
            *word ^= flips as u64;
        }
    }

    /// Exchanges a stretch of bits with `other`.
    pub(super) fn exchange(&mut self, other: &mut Self, bits: Range<usize>) {
        for start in bits.clone().step_by(WORD - 1) {
            let piece = start..bits.end.min(start + WORD - 1);
            let (mine, theirs) = (self.field(&piece), other.field(&piece));
            self.set_field(&piece, theirs);
            other.set_field(&piece, mine);
        }
    }
}

/// One gene per variable, as evenly as the bits divide. A gene's last bit is its highest.
#[derive(Clone, Debug)]
pub struct Layout {
    bits: usize,
    genes: Vec<Range<usize>>,
}

impl Layout {
    /// Needs at least one bit per gene.
    pub fn new(bits: usize, genes: usize) -> Self {
        let start = |gene: usize| gene * bits / genes;
        Self { bits, genes: (0..genes).map(|gene| start(gene)..start(gene + 1)).collect() }
    }

    pub fn bits(&self) -> usize {
        self.bits
    }

    pub fn genes(&self) -> &[Range<usize>] {
        &self.genes
    }

    pub fn random(&self, rng: &mut impl Rng) -> Chromosome {
        Chromosome((0..self.bits.div_ceil(WORD)).map(|_| rng.next_u64()).collect())
    }

    fn readable(&self, gene: usize) -> (Range<usize>, f64) {
        let Range { start, end } = self.genes[gene];
        let bits = start.max(end.saturating_sub(READABLE_BITS))..end;
        let largest = ((1u64 << bits.len()) - 1) as f64;
        (bits, largest)
    }

    /// The plain binary decoding of a gene, from 0 to 1.
    pub fn read(&self, chromosome: &Chromosome, gene: usize) -> f64 {
        let (bits, largest) = self.readable(gene);
        chromosome.field(&bits) as f64 / largest
    }

    pub fn write(&self, chromosome: &mut Chromosome, gene: usize, share: f64) {
        let (bits, largest) = self.readable(gene);
        chromosome.set_field(&bits, (share.clamp(0.0, 1.0) * largest).round() as u64);
    }

    /// A gene read as the sum of its four quarters. Like a trait with many small causes, this is
    /// close to normal over random chromosomes. It is scaled to a mean of 0 and a deviation of 1.
    pub fn read_additive(&self, chromosome: &Chromosome, gene: usize) -> f64 {
        let (bits, _) = self.readable(gene);
        let quarter = bits.len() / 4;
        let (field, largest) = (chromosome.field(&bits), (1u64 << quarter) - 1);
        let sum: u64 = (0..4).map(|part| field >> (part * quarter) & largest).sum();
        (sum as f64 - 2.0 * largest as f64) / ((largest * (largest + 2)) as f64 / 3.0).sqrt()
    }

    pub fn encode(&self, shares: &[f64]) -> Chromosome {
        let mut chromosome = Chromosome(vec![0; self.bits.div_ceil(WORD)]);
        for (gene, &share) in shares.iter().enumerate() {
            self.write(&mut chromosome, gene, share);
        }
        chromosome
    }

    /// The mean share of bits in which one chromosome differs from the next.
    pub fn diversity(&self, population: &[Chromosome]) -> f64 {
        let unused = (WORD - self.bits % WORD) % WORD;
        let differing = |pair: &[Chromosome]| -> u32 {
            let words = pair[0].0.iter().zip(&pair[1].0).rev().enumerate();
            words.map(|(i, (a, b))| ((a ^ b) << if i == 0 { unused } else { 0 }).count_ones()).sum()
        };
        let total: f64 = population.windows(2).map(|pair| f64::from(differing(pair))).sum();
        total / (self.bits * (population.len() - 1)).max(1) as f64
    }
}
