//! Every choice that one epoch needs, with the user's settings laid over the epoch's own.

use super::Frame;
use crate::genetics::{Breeding, Crossover, Selection};
use crate::model::{Activation, Loss, Rates};
use crate::problem::Problem;
use crate::search::settings::{Mode, Settings};

/// The most expressions in one generation, which keeps its memory and the work of telling its
/// basins apart in proportion.
pub fn largest_generation(problem: &Problem) -> usize {
    const MOST_COORDINATES: usize = 100_000;
    const MOST_SLOPES: usize = 2_000_000;
    const EXPRESSIONS: (usize, usize) = (8, 512);
    let (axes, outputs) = (problem.space.axes().len().max(1), 1 + problem.constraints.len());
    (MOST_COORDINATES / axes)
        .min(MOST_SLOPES / (axes * outputs))
        .clamp(EXPRESSIONS.0, EXPRESSIONS.1)
}

#[derive(Clone, Debug)]
pub struct Recipe {
    pub frame: Frame,
    pub population: usize,
    pub generations: usize,
    pub bits: usize,
    pub breeding: Breeding,
    pub mode: Mode,
    pub heads: usize,
    pub hidden: usize,
    pub key_dim: usize,
    pub embed: bool,
    pub value_dim: usize,
    pub activation: Activation,
    pub loss: Loss,
    pub diffusion_rate: f64,
    pub rates: Rates,
    /// Whether the nets' rate rises over the epoch, while those of the consensus and the heads' offsets
    /// fall to zero.
    pub annealed: bool,
    /// The deviation of the first attention scores.
    pub score_spread: f32,
    /// How far from zero each head's first offset may lie.
    pub offset_spread: f32,
}

impl Recipe {
    /// The defaults of the paper's loop, from which the other epochs differ. `docs/config.md` lists
    /// them. Those that the paper's study varies lie within its ranges.
    pub fn standard(axes: usize) -> Self {
        /// A gene places a variable to 1 part in 65,536, and the network or a refiner does the rest.
        const BITS_PER_GENE: usize = 16;
        /// The bits that flip in each chromosome, and the highest rate per bit. More leaves a trap
        /// sooner, and holds a good hill less well.
        const FLIPPED_BITS: f64 = 3.2;
        const HIGHEST_MUTATION_RATE: f64 = 0.1;
        let bits = BITS_PER_GENE * axes;
        Self {
            frame: Frame::Whole,
            population: 64,
            generations: 100,
            bits,
            breeding: Breeding {
                selection: Selection::Tournament,
                tournament_size: 2,
                crossover: Crossover::Uniform,
                crossover_rate: 0.8,
                mutation_rate: (FLIPPED_BITS / bits as f64).min(HIGHEST_MUTATION_RATE),
                gene_mutation_rate: 0.0,
                elitism: 1,
            },
            mode: Mode::Trained,
            heads: 8,
            hidden: 16,
            key_dim: 16,
            embed: true,
            value_dim: axes,
            activation: Activation::DoubleSigmoid,
            loss: Loss::Pooled,
            diffusion_rate: 0.2,
            rates: Rates { nets: 0.007, consensus: 0.05, offsets: 0.05 },
            annealed: true,
            score_spread: 0.2,
            offset_spread: 0.0,
        }
    }

    pub fn overridden(mut self, Settings { ga, model, .. }: &Settings) -> Self {
        fn give<T>(field: &mut T, given: Option<T>) {
            if let Some(given) = given {
                *field = given;
            }
        }
        give(&mut self.population, ga.population);
        give(&mut self.generations, ga.generations);
        give(&mut self.bits, ga.chromosome_bits);
        give(&mut self.breeding.selection, ga.selection);
        give(&mut self.breeding.tournament_size, ga.tournament_size);
        give(&mut self.breeding.crossover, ga.crossover);
        give(&mut self.breeding.crossover_rate, ga.crossover_rate);
        give(&mut self.breeding.mutation_rate, ga.mutation_rate);
        give(&mut self.breeding.elitism, ga.elitism);
        give(&mut self.heads, model.heads);
        give(&mut self.hidden, model.hidden);
        give(&mut self.key_dim, model.key_dim);
        give(&mut self.embed, model.embed);
        give(&mut self.value_dim, model.value_dim);
        give(&mut self.activation, model.activation);
        give(&mut self.loss, model.loss);
        give(&mut self.diffusion_rate, model.diffusion_rate);
        self.mode = model.mode;
        if self.mode == Mode::Off {
            self.heads = 1;
        }
        self
    }

    /// Sets the population, unless the user has, so that a generation has about `expressions`.
    pub fn sized(mut self, settings: &Settings, expressions: usize) -> Self {
        self = self.overridden(settings);
        self.population = settings.ga.population.unwrap_or(expressions.div_ceil(self.heads).max(2));
        self
    }

    /// Roughly the peak memory of the network, its optimizer and one generation.
    pub fn bytes(&self, axes: usize, constraints: usize) -> f64 {
        /// A sample's fixed part, and how often its coordinates are held: as point, position and so on.
        const SAMPLE_BYTES: f64 = 200.0;
        const POINT_COPIES: usize = 6;
        /// Copies of each `f32`, for gradients, Adam's moments and what the allocator has yet to reuse.
        const WEIGHT_COPIES: f64 = 6.0;
        const ACTIVATION_COPIES: f64 = 4.0;
        const INPUT_COPIES: f64 = 2.0;
        let [population, heads, bits, hidden, key_dim, value_dim] =
            [self.population, self.heads, self.bits, self.hidden, self.key_dim, self.value_dim]
                .map(|size| size as f64);
        let gradients = if self.loss.needs_gradients() { 1 + constraints } else { 0 };
        let samples =
            population * heads * (SAMPLE_BYTES + (8 * axes * (POINT_COPIES + gradients)) as f64);
        let genomes = population * bits / 4.0;
        if self.mode == Mode::Off {
            return samples + genomes;
        }
        let features = heads * if self.embed { value_dim } else { bits };
        let pairs = (hidden + 1.0) * (hidden + 2.0) / 2.0;
        let weights = bits * hidden + features * key_dim * 2.0 * (hidden + 1.0);
        let activations = population * (features + pairs) + pairs * features;
        let inputs = population * bits;
        samples
            + genomes
            + 4.0
                * (WEIGHT_COPIES * weights
                    + ACTIVATION_COPIES * activations
                    + INPUT_COPIES * inputs)
    }
}
