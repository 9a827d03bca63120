//! The paper's loop: express, score, pool, train, diffuse, breed.

mod ellipsoid;
mod frame;
pub mod mixing;
mod recipe;
mod row;
mod shaping;
mod trade_offs;

use std::rc::Rc;

use rand::RngExt;
use rand::seq::SliceRandom;
use serde::{Deserialize, Serialize};

pub use ellipsoid::Ellipsoid;
pub use frame::{Frame, magnitudes};
pub use recipe::{Recipe, largest_generation};
use row::Row;
pub use shaping::{Cloud as NormalCloud, Diffusion, Shaping};

use super::runtime::{Evaluator, Expressed};
use super::settings::Mode;
use crate::Result;
use crate::genetics::{Chromosome, Layout};
use crate::model::{Blueprint, Cloud, Decoder, Expressions, Feature, Network, Rates, Trained};
use crate::problem::{Detail, Sample, Score};
use crate::vector::{add_scaled, dot};

pub struct Epoch<'a> {
    evaluator: Evaluator<'a>,
    pub recipe: Recipe,
    pub layout: Layout,
    pub chromosomes: Vec<Chromosome>,
    network: Option<Network>,
    features: Vec<Feature>,
    number: u64,
    generation: usize,
}

/// All of an epoch that its recipe does not say.
#[derive(Deserialize, Serialize)]
pub struct Paused {
    chromosomes: Vec<Chromosome>,
    network: Vec<Trained>,
    number: u64,
    generation: usize,
}

/// One scored generation.
pub struct Generation {
    pub expressed: Rc<Expressed>,
    /// The expressions in the unit cube, before any snapping to discrete values.
    points: Vec<f64>,
    costs: Vec<f64>,
    slopes: Vec<f64>,
}

impl Generation {
    pub fn cloud(&self) -> Cloud<'_> {
        let (heads, variables) = (self.expressed.heads, self.points.len() / self.costs.len());
        Cloud { heads, variables, points: &self.points, costs: &self.costs, slopes: &self.slopes }
    }
}

/// Gives each feature its variable and its weight in it. With `embed` the weights are
/// equal. Otherwise a feature is a bit, with its binary place value.
fn features(recipe: &Recipe, layout: &Layout) -> Vec<Feature> {
    let shares = Layout::new(recipe.value_dim, layout.genes().len());
    let owned = if recipe.embed { shares.genes() } else { layout.genes() };
    let mut features = Vec::new();
    for (variable, part) in owned.iter().enumerate() {
        let count = part.len() as i32;
        features.extend((0..count).map(|index| {
            let place = match recipe.embed {
                true => 1.0 / count as f32,
                false => 2f32.powi(index - count) / (1.0 - 2f32.powi(-count)),
            };
            Feature { variable, place }
        }));
    }
    features
}

impl<'a> Epoch<'a> {
    /// An epoch without chromosomes yet, whose consensus starts at `consensus` in the unit cube.
    pub fn new(evaluator: Evaluator<'a>, recipe: Recipe, consensus: Vec<f64>) -> Result<Self> {
        Self::numbered(evaluator, recipe, consensus, evaluator.run.begin_epoch())
    }

    fn numbered(
        evaluator: Evaluator<'a>,
        recipe: Recipe,
        consensus: Vec<f64>,
        number: u64,
    ) -> Result<Self> {
        let layout = Layout::new(recipe.bits, evaluator.dimensions());
        let (mut network, mut owned) = (None, Vec::new());
        if recipe.mode != Mode::Off {
            owned = features(&recipe, &layout);
            let decoder = Decoder {
                variables: evaluator.dimensions(),
                heads: recipe.heads,
                features: owned.clone(),
                activation: recipe.activation,
            };
            let Recipe { bits, hidden, key_dim, embed, score_spread, offset_spread, .. } = recipe;
            let blueprint = Blueprint {
                bits,
                hidden,
                key_dim,
                embed,
                decoder,
                consensus,
                score_spread,
                offset_spread,
            };
            network = Some(Network::new(blueprint, &mut *evaluator.rng())?);
        }
        let chromosomes = Vec::new();
        Ok(Self {
            evaluator,
            recipe,
            layout,
            chromosomes,
            network,
            features: owned,
            number,
            generation: 0,
        })
    }

    /// An epoch whose chromosomes are a Latin hypercube in `region`, or else in the whole cube.
    pub fn scattered(
        evaluator: Evaluator<'a>,
        recipe: Recipe,
        region: Option<&[(f64, f64)]>,
    ) -> Result<Self> {
        let whole = vec![(0.0, 1.0); evaluator.dimensions()];
        let region = region.unwrap_or(&whole);
        let centre = region.iter().map(|(low, high)| low.midpoint(*high)).collect();
        let mut epoch = Self::new(evaluator, recipe, centre)?;
        let (rng, count) = (&mut *evaluator.rng(), epoch.recipe.population);
        epoch.chromosomes = (0..count).map(|_| epoch.layout.random(rng)).collect();
        let mut strata: Vec<usize> = (0..count).collect();
        for (gene, (low, high)) in region.iter().enumerate() {
            strata.shuffle(rng);
            // Rounding to the gene's few values must not carry a chromosome out of the region.
            let gene_step = 1.0 / (2f64.powi(epoch.layout.genes()[gene].len() as i32) - 1.0);
            let inside =
                ((low / gene_step).ceil() * gene_step, (high / gene_step).floor() * gene_step);
            for (chromosome, &stratum) in epoch.chromosomes.iter_mut().zip(&strata) {
                let share = (stratum as f64 + rng.random::<f64>()) / count as f64;
                let share = (low + share * (high - low)).max(inside.0).min(inside.1);
                epoch.layout.write(chromosome, gene, share);
            }
        }
        Ok(epoch)
    }

    pub fn pause(self) -> Result<Paused> {
        let network = self.network.map(Network::into_state).transpose()?.unwrap_or_default();
        let Self { chromosomes, number, generation, .. } = self;
        Ok(Paused { chromosomes, network, number, generation })
    }

    /// Goes on as if it had never paused, and so without using up any random numbers.
    pub fn resume(evaluator: Evaluator<'a>, recipe: Recipe, paused: Paused) -> Result<Self> {
        let rng = evaluator.rng().clone();
        let mut epoch =
            Self::numbered(evaluator, recipe, vec![0.0; evaluator.dimensions()], paused.number)?;
        *evaluator.rng() = rng;
        epoch.network.as_mut().map_or(Ok(()), |network| network.restore(paused.network))?;
        Ok(Self { chromosomes: paused.chromosomes, generation: paused.generation, ..epoch })
    }

    pub fn is_over(&self) -> bool {
        self.generation == self.recipe.generations
            || (self.generation > 0 && self.evaluator.run.is_stale())
    }

    /// The position of a point of the unit cube.
    pub fn position(&self, point: &[f64]) -> Vec<f64> {
        self.recipe.frame.position(point, self.evaluator)
    }

    fn decode(&self, chromosome: &Chromosome) -> impl Iterator<Item = f64> {
        (0..self.evaluator.dimensions()).map(|gene| self.layout.read(chromosome, gene))
    }

    /// Each head's point for each chromosome, and the network's pass if there is a network.
    fn express(&self) -> Result<(Vec<f64>, Option<Expressions>)> {
        let Some(network) = &self.network else {
            return Ok((self.chromosomes.iter().flat_map(|c| self.decode(c)).collect(), None));
        };
        let bits = self.recipe.bits;
        let mut signs = vec![1.0; self.chromosomes.len() * (bits + 1)];
        let mut plain = Vec::with_capacity(self.chromosomes.len() * self.features.len());
        for (chromosome, signs) in self.chromosomes.iter().zip(signs.chunks_mut(bits + 1)) {
            chromosome.write_signs(&mut signs[..bits]);
            if self.recipe.embed {
                let genes: Vec<f64> = self.decode(chromosome).collect();
                plain.extend(self.features.iter().map(|feature| genes[feature.variable] as f32));
            } else {
                plain.extend(signs[..bits].iter().map(|sign| sign.max(0.0)));
            }
        }
        let pass = network.express(signs, plain)?;
        Ok((pass.coordinates()?.into_iter().map(f64::from).collect(), Some(pass)))
    }

    /// Runs the next generation, if the recipe has one more.
    pub async fn next(&mut self) -> Result<Option<Generation>> {
        if self.is_over() {
            return Ok(None);
        }
        self.generation += 1;
        let (raw, pass) = self.express()?;
        let (points, fold_slopes): (Vec<f64>, Vec<f64>) = raw.into_iter().map(frame::fold).unzip();
        let trains = matches!(self.recipe.mode, Mode::Trained | Mode::Consensus);
        let gradients = trains && self.recipe.loss.needs_gradients();
        let positions =
            points.chunks(self.evaluator.dimensions()).map(|point| self.position(point)).collect();
        let samples = self
            .evaluator
            .score_all(positions, if gradients { Detail::Gradients } else { Detail::Value })
            .await;

        let objectives = self.evaluator.run.problem.objectives.len();
        let (costs, fitness) = (objectives > 0)
            .then(|| trade_offs::rate(&samples, self.recipe.heads, objectives))
            .unzip();
        let costs =
            costs.unwrap_or_else(|| Score::costs(samples.iter().map(|sample| sample.score)));
        let slopes = if gradients { self.slopes(&samples) } else { Vec::new() };
        let attention = pass.as_ref().map(Expressions::attention);
        let expressed = Rc::new(Expressed { heads: self.recipe.heads, samples, attention });
        let generation = Generation { expressed, points, costs, slopes };
        let cloud = generation.cloud();

        let mut pull = trains.then(|| self.recipe.loss.pull(&cloud));
        let diffuses =
            cloud.heads > 1 && self.evaluator.rng().random_bool(self.recipe.diffusion_rate);
        let head_spread = cloud.head_spread(pull.as_mut().filter(|_| diffuses));
        let row = Row {
            epoch: self.number,
            loss: pull.as_ref().map(|pull| pull.loss),
            head_spread: Some(head_spread),
            diversity: Some(self.layout.diversity(&self.chromosomes)),
        };
        row.log(self.evaluator.run, &generation.expressed.samples, cloud.heads);
        self.evaluator.run.keep_as_last_generation(generation.expressed.clone());
        if !self.is_over() {
            let rates = self.rates();
            if let (Some(network), Some(pass), Some(pull)) = (&mut self.network, &pass, pull) {
                let unfolded =
                    pull.slopes.iter().zip(fold_slopes).map(|(slope, fold)| (slope * fold) as f32);
                network.train(pass, unfolded.collect(), rates)?;
            }
            let fitness =
                fitness.unwrap_or_else(|| cloud.pooled().map(|best| cloud.costs[best]).collect());
            self.chromosomes = self.breed(&self.chromosomes, &fitness, self.recipe.population);
        }
        Ok(Some(generation))
    }

    pub fn breed(&self, parents: &[Chromosome], costs: &[f64], count: usize) -> Vec<Chromosome> {
        self.recipe.breeding.breed(&self.layout, parents, costs, count, &mut *self.evaluator.rng())
    }

    fn rates(&self) -> Rates {
        /// The nets' rate rises as this power of the share of the epoch gone. They start slowly, or
        /// they would silence the genes before those have explored.
        const RISE: f32 = 0.7;
        /// The other rates fall as this power of the share left. Steeper ends more exactly, but
        /// commits sooner.
        const FALL: f32 = 2.5;
        let Recipe { rates, annealed, generations, .. } = self.recipe;
        let left = 1.0 - (self.generation - 1) as f32 / generations as f32;
        let (rise, fall) =
            if annealed { ((1.0 - left).powf(RISE), left.powf(FALL)) } else { (1.0, 1.0) };
        Rates {
            nets: if self.recipe.mode == Mode::Trained { rates.nets * rise } else { 0.0 },
            consensus: rates.consensus * fall,
            offsets: rates.offsets * fall,
        }
    }

    /// Which way is uphill from each sample: for the value if it is feasible, and otherwise for
    /// the broken constraints, at the typical size of the former.
    fn slopes(&self, samples: &[Rc<Sample>]) -> Vec<f64> {
        let axes = self.evaluator.dimensions();
        let feasible = samples.iter().filter(|sample| sample.score.is_feasible());
        let squares = feasible.filter_map(|sample| sample.gradient(0)).map(|g| dot(g, g));
        let (sum, count) = squares.fold((0.0, 0.0), |(sum, count), g| (sum + g, count + 1.0));
        let typical: f64 = if sum > 0.0 { f64::sqrt(sum / count) } else { 1.0 };
        let mut slopes = vec![0.0; samples.len() * axes];
        for (slope, sample) in slopes.chunks_mut(axes).zip(samples) {
            if let Some(gradient) = sample.gradient(0).filter(|_| sample.score.is_feasible()) {
                slope.copy_from_slice(gradient);
            }
            for (index, &c) in sample.constraints.iter().enumerate() {
                if let Some(gradient) = sample
                    .gradient(1 + index)
                    .filter(|_| sample.violation(self.evaluator.run.problem, index) > 0.0)
                {
                    let size = dot(gradient, gradient).sqrt().max(f64::MIN_POSITIVE.sqrt());
                    add_scaled(slope, c.signum() * typical / size, gradient);
                }
            }
        }
        slopes
    }
}
