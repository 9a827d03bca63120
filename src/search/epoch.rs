//! The paper's loop: express, score, pool, train, diffuse, breed. Every epoch of every method is this.

use std::rc::Rc;

use rand::RngExt;
use rand::seq::SliceRandom;
use serde::{Deserialize, Serialize};

use super::Mode;
use super::log::{Expressed, Progress};
use super::probe::Probe;
use super::recipe::{Frame, Recipe};
use crate::Result;
use crate::genetics::{Chromosome, Layout};
use crate::model::{Blueprint, Cloud, Decoder, Expressions, Feature, Network, Rates, Trained};
use crate::problem::{Sample, Score};
use crate::vector::{add_scaled, dot, mean};

pub struct Epoch<'a> {
    probe: Probe<'a>,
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

    /// The mean expression, in the unit cube.
    pub fn mean(&self) -> Vec<f64> {
        mean(self.points.chunks(self.cloud().variables))
    }
}

/// Reflects `x` into [0, 1]. Also gives the derivative of that, 1 or -1.
fn fold_into_cube(x: f64) -> (f64, f64) {
    if (0.0..=1.0).contains(&x) {
        return (x, 1.0);
    }
    let phase = if x.is_finite() { x.rem_euclid(2.0) } else { 0.5 };
    if phase <= 1.0 { (phase, 1.0) } else { (2.0 - phase, -1.0) }
}

/// With `embed` a variable's features share it equally. Without, they are its bits, at their places.
fn features(recipe: &Recipe, layout: &Layout) -> Vec<Feature> {
    let shares = Layout::new(recipe.value_dim, layout.genes().len());
    let owned = if recipe.embed { shares.genes() } else { layout.genes() };
    let mut features = Vec::new();
    for (variable, part) in owned.iter().enumerate() {
        let count = part.len() as i32;
        features.extend((0..count).map(|index| {
            let place = match recipe.frame {
                Frame::Whole if !recipe.embed => {
                    2f32.powi(index - count) / (1.0 - 2f32.powi(-count))
                }
                _ => 1.0 / count as f32,
            };
            Feature { variable, place }
        }));
    }
    features
}

impl<'a> Epoch<'a> {
    /// An epoch without chromosomes yet, whose consensus starts at `consensus` in the unit cube.
    pub fn new(probe: Probe<'a>, recipe: Recipe, consensus: Vec<f64>) -> Result<Self> {
        let layout = Layout::new(recipe.bits, probe.axes());
        let (mut network, mut owned) = (None, Vec::new());
        if recipe.mode != Mode::Off {
            owned = features(&recipe, &layout);
            let decoder = Decoder {
                variables: probe.axes(),
                heads: recipe.heads,
                features: owned.clone(),
                activation: recipe.activation,
                travelling: matches!(recipe.frame, Frame::Cloud { .. }),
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
            network = Some(Network::new(blueprint, &mut *probe.rng())?);
        }
        let mut log = probe.shared.log.borrow_mut();
        log.epochs += 1;
        let (number, chromosomes) = (log.epochs, Vec::new());
        Ok(Self {
            probe,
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
        probe: Probe<'a>,
        recipe: Recipe,
        region: Option<&[(f64, f64)]>,
    ) -> Result<Self> {
        let whole = vec![(0.0, 1.0); probe.axes()];
        let region = region.unwrap_or(&whole);
        let centre = region.iter().map(|(low, high)| low.midpoint(*high)).collect();
        let mut epoch = Self::new(probe, recipe, centre)?;
        let (rng, count) = (&mut *probe.rng(), epoch.recipe.population);
        epoch.chromosomes = (0..count).map(|_| epoch.layout.random(rng)).collect();
        let mut strata: Vec<usize> = (0..count).collect();
        for (gene, (low, high)) in region.iter().enumerate() {
            strata.shuffle(rng);
            // Rounding to the gene's few values must not carry a chromosome out of the region.
            let grain = 1.0 / (2f64.powi(epoch.layout.genes()[gene].len() as i32) - 1.0);
            let inside = ((low / grain).ceil() * grain, (high / grain).floor() * grain);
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
        Ok(Paused { chromosomes: self.chromosomes, network, generation: self.generation })
    }

    /// Goes on with the latest epoch, as if it had never paused.
    pub fn resume(probe: Probe<'a>, recipe: Recipe, paused: Paused) -> Result<Self> {
        let rng = probe.rng().clone();
        probe.shared.log.borrow_mut().epochs -= 1;
        let mut epoch = Self::new(probe, recipe, vec![0.0; probe.axes()])?;
        *probe.rng() = rng;
        epoch.network.as_mut().map_or(Ok(()), |network| network.restore(paused.network))?;
        Ok(Self { chromosomes: paused.chromosomes, generation: paused.generation, ..epoch })
    }

    pub fn is_over(&self) -> bool {
        self.generation == self.recipe.generations
            || (self.generation > 0 && self.probe.shared.gate.borrow().is_barren())
    }

    /// The position of a point of the unit cube.
    pub fn position(&self, point: &[f64]) -> Vec<f64> {
        match &self.recipe.frame {
            Frame::Whole => {
                point.iter().zip(self.probe.space().axes()).map(|(s, axis)| axis.low + s).collect()
            }
            Frame::Cloud { centre, spread } => {
                let zoom = spread / Layout::ADDITIVE_SPREAD;
                point.iter().zip(centre).map(|(s, centre)| centre + zoom * (s - 0.5)).collect()
            }
        }
    }

    fn decode(&self, chromosome: &Chromosome) -> impl Iterator<Item = f64> {
        (0..self.probe.axes()).map(|gene| match self.recipe.frame {
            Frame::Whole => self.layout.read(chromosome, gene),
            Frame::Cloud { .. } => self.layout.read_additive(chromosome, gene),
        })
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
        let (points, turns): (Vec<f64>, Vec<f64>) = match self.recipe.frame {
            Frame::Whole => raw.into_iter().map(fold_into_cube).unzip(),
            Frame::Cloud { .. } => raw.into_iter().map(|x| (x, 1.0)).unzip(),
        };
        let trains = self.recipe.mode == Mode::Trained;
        let gradients = trains && self.recipe.loss.needs_gradients();
        let positions =
            points.chunks(self.probe.axes()).map(|point| self.position(point)).collect();
        let samples = self.probe.score_all(positions, gradients).await;

        let costs = Score::costs(samples.iter().map(|sample| sample.score));
        let slopes = if gradients { self.slopes(&samples) } else { Vec::new() };
        let attention = pass.as_ref().map(Expressions::attention);
        let expressed = Rc::new(Expressed { heads: self.recipe.heads, samples, attention });
        let mut generation = Generation { expressed, points, costs, slopes };
        if let Frame::Cloud { spread, .. } = self.recipe.frame
            && gradients
        {
            generation
                .slopes
                .iter_mut()
                .for_each(|slope| *slope *= spread / Layout::ADDITIVE_SPREAD);
            generation.slopes = generation.cloud().steadied_slopes();
        }
        let cloud = generation.cloud();

        let mut pull = trains.then(|| self.recipe.loss.pull(&cloud));
        let diffuses = cloud.heads > 1 && self.probe.rng().random_bool(self.recipe.diffusion_rate);
        let head_spread = cloud.head_spread(pull.as_mut().filter(|_| diffuses));
        self.report(&generation, pull.as_ref().map(|pull| pull.loss), head_spread);
        if !self.is_over() {
            let rates = self.rates();
            if let (Some(network), Some(pass), Some(pull)) = (&mut self.network, &pass, pull) {
                let unfolded =
                    pull.slopes.iter().zip(turns).map(|(slope, turn)| (slope * turn) as f32);
                network.train(pass, unfolded.collect(), rates)?;
            }
            let fitness: Vec<f64> = cloud.pooled().map(|best| cloud.costs[best]).collect();
            self.chromosomes = self.breed(&self.chromosomes, &fitness, self.recipe.population);
        }
        Ok(Some(generation))
    }

    pub fn breed(&self, parents: &[Chromosome], costs: &[f64], count: usize) -> Vec<Chromosome> {
        self.recipe.breeding.breed(&self.layout, parents, costs, count, &mut *self.probe.rng())
    }

    fn rates(&self) -> Rates {
        let Recipe { rates, annealed, generations, .. } = self.recipe;
        let left = 1.0 - (self.generation - 1) as f32 / generations as f32;
        // The nets start slowly, or they would silence the genes before those have explored.
        let (rise, fall) =
            if annealed { ((1.0 - left).powf(0.7), left.powf(2.5)) } else { (1.0, 1.0) };
        Rates {
            nets: rates.nets * rise,
            consensus: rates.consensus * fall,
            offsets: rates.offsets * fall,
        }
    }

    /// Which way is uphill from each sample: for the value if it is feasible, and otherwise for
    /// the broken constraints, at the typical size of the former.
    fn slopes(&self, samples: &[Rc<Sample>]) -> Vec<f64> {
        let axes = self.probe.axes();
        let feasible = samples.iter().filter(|sample| sample.score.is_feasible());
        let squares = feasible.filter_map(|sample| sample.gradient(0)).map(|g| dot(g, g));
        let (sum, count) = squares.fold((0.0, 0.0), |(sum, count), g| (sum + g, count + 1.0));
        let typical: f64 = if sum > 0.0 { f64::sqrt(sum / count) } else { 1.0 };
        let mut slopes = vec![0.0; samples.len() * axes];
        for (slope, sample) in slopes.chunks_mut(axes).zip(samples) {
            if let Some(gradient) = sample.gradient(0).filter(|_| sample.score.is_feasible()) {
                slope.copy_from_slice(gradient);
            }
            let constraints = self.probe.shared.problem.constraints.iter().zip(&sample.constraints);
            for (index, (kind, &c)) in constraints.enumerate() {
                if let Some(gradient) =
                    sample.gradient(1 + index).filter(|_| kind.violation(c) > 0.0)
                {
                    let size = dot(gradient, gradient).sqrt().max(1e-150);
                    add_scaled(slope, c.signum() * typical / size, gradient);
                }
            }
        }
        slopes
    }

    fn report(&self, generation: &Generation, loss: Option<f64>, head_spread: f64) {
        let cloud = generation.cloud();
        let pooled = cloud.pooled().map(|best| generation.expressed.samples[best].score);
        let values: Vec<f64> = pooled.filter(|s| s.is_defined()).map(|score| score.value).collect();
        let mean = values.iter().map(|value| value / values.len() as f64).reduce(|a, b| a + b);
        let mut log = self.probe.shared.log.borrow_mut();
        log.unsent.push(Progress {
            epoch: self.number,
            mean: mean.map(|mean| self.probe.shared.problem.goal.orient(mean)),
            loss,
            head_spread: Some(head_spread),
            diversity: Some(self.layout.diversity(&self.chromosomes)),
            ..Progress::default()
        });
        log.last_generation = Some(generation.expressed.clone());
    }
}
