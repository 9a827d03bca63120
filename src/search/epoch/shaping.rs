//! A funnel's epoch: fresh chromosomes form a normal cloud, which the nets give the funnel's shape.
//!
//! The consensus and the cloud's size learn in every mode, from the same pull. Only the shape is the
//! nets' work. Every few generations it passes into the ellipsoid, so that their learning compounds.

use std::rc::Rc;

use nalgebra::{DMatrix, DVector};
use serde::{Deserialize, Serialize};

use super::{Ellipsoid, Row};
use crate::Result;
use crate::genetics::Layout;
use crate::model::{Balance, ShapeNet};
use crate::problem::{Detail, Sample, Score};
use crate::search::runtime::Evaluator;
use crate::search::settings::Mode;
use crate::vector::between;

/// Fine enough for an additive gene to pass for a normal variable.
const BITS_PER_GENE: usize = 32;
const HEADS: usize = 2;

/// What decides the cloud's size.
#[derive(Clone, Copy)]
pub enum Diffusion {
    /// A fixed weight, which holds the cloud where its `bowl_share` has this value.
    Holding(f64),
    /// A weight that lets it shrink at this pace, and the faster the smoother the ground is.
    Cooling(f64),
}

/// All that a cloud carries from one epoch to the next.
#[derive(Clone, Deserialize, Serialize)]
pub struct Cloud {
    pub ellipsoid: Ellipsoid,
    /// How far the values follow the distance from the centre, lately: near 1 in a smooth bowl
    /// whose shape the cloud has, and near 0 where ripples hide the trend.
    pub bowl_share: f64,
    pub generations: usize,
    gradients_pay: bool,
    /// The recent mean slope.
    path: Vec<f64>,
}

impl Cloud {
    pub fn new(ellipsoid: Ellipsoid) -> Self {
        const FIRST_BOWL_SHARE: f64 = 0.3;
        let path = vec![0.0; ellipsoid.centre.len()];
        Self { ellipsoid, bowl_share: FIRST_BOWL_SHARE, generations: 0, gradients_pay: true, path }
    }
}

pub struct Shaping<'a> {
    evaluator: Evaluator<'a>,
    pub cloud: &'a mut Cloud,
    layout: Layout,
    network: Option<ShapeNet>,
    population: usize,
    number: u64,
}

impl<'a> Shaping<'a> {
    pub fn new(evaluator: Evaluator<'a>, cloud: &'a mut Cloud, expressions: usize) -> Result<Self> {
        let (settings, axes) = (evaluator.run.settings, evaluator.dimensions());
        let network = (settings.model.mode == Mode::Trained)
            .then(|| ShapeNet::new(axes, cloud.ellipsoid.is_correlated(), &mut *evaluator.rng()));
        Ok(Self {
            evaluator,
            cloud,
            layout: Layout::new(BITS_PER_GENE * axes, axes),
            network: network.transpose()?,
            population: settings.ga.population.unwrap_or(expressions.div_ceil(HEADS)),
            number: evaluator.run.begin_epoch(),
        })
    }

    /// Leaves the shape for the report, if the nets have learned it.
    pub fn publish(&self) {
        /// More than a chart can show.
        const MOST_CORRELATED: usize = 60;
        if self.network.is_none() {
            return;
        }
        let (ellipsoid, mut learned) = (&self.cloud.ellipsoid, self.evaluator.run.learned());
        let deviations = ellipsoid.deviations();
        let logs = deviations
            .iter()
            .zip(self.evaluator.axes())
            .map(|(deviation, axis)| (deviation * axis.unit).ln());
        let mean = logs.clone().sum::<f64>() / deviations.len() as f64;
        learned.scales = logs.map(|log| (log - mean).exp()).collect();
        let shown = 0..deviations.len().min(MOST_CORRELATED);
        let rows = |covariance: DMatrix<f64>| {
            let row = |i: usize| {
                shown.clone().map(|j| covariance[(i, j)] / deviations[i] / deviations[j]).collect()
            };
            shown.clone().map(row).collect()
        };
        learned.correlations = ellipsoid.covariance().map(rows).unwrap_or_default();
    }

    /// Runs a few generations, and passes what the nets learned in them into the ellipsoid. Returns
    /// the samples, best first.
    pub async fn round(&mut self, diffusion: Diffusion) -> Result<Vec<Rc<Sample>>> {
        /// More saves matrix products, and lets the nets' steps stray from the natural gradient's.
        const GENERATIONS: usize = 2;
        let (mut samples, mut growth) = (Vec::new(), 0.0);
        for _ in 0..GENERATIONS {
            growth += self.generation(diffusion, &mut samples).await?;
        }
        let learned = self.network.as_ref().map(ShapeNet::take_map).transpose()?;
        self.cloud.ellipsoid.reshape(growth.exp(), learned);
        samples.sort_by(|a, b| a.score.order(b.score));
        Ok(samples)
    }

    /// Returns the logarithm of the factor by which the cloud is to grow.
    async fn generation(
        &mut self,
        diffusion: Diffusion,
        scored: &mut Vec<Rc<Sample>>,
    ) -> Result<f64> {
        /// Gradients that do not pay are tried again after so many generations.
        const RETRIED_AFTER: usize = 10;
        let (evaluator, axes) = (self.evaluator, self.evaluator.dimensions());
        let chromosomes: Vec<_> =
            (0..self.population).map(|_| self.layout.random(&mut *evaluator.rng())).collect();
        let gene = |gene: usize, index: usize| self.layout.read_additive(&chromosomes[index], gene);
        let genes = DMatrix::from_fn(axes, self.population, gene);
        let (offsets, pass) = match &self.network {
            Some(network) => {
                network.express(&genes).map(|(offsets, pass)| (offsets, Some(pass)))?
            }
            None => (genes, None),
        };
        let asks_gradients = evaluator.has_gradients()
            && !evaluator.has_discrete_axes()
            && (self.cloud.gradients_pay || self.cloud.generations.is_multiple_of(RETRIED_AFTER));
        let detail = if asks_gradients { Detail::Gradients } else { Detail::Value };
        let positions = self.cloud.ellipsoid.mirrored_positions(&offsets, evaluator.axes());
        let samples = evaluator.score_all(positions, detail).await;
        let costs = Score::costs(samples.iter().map(|sample| sample.score));
        let balance = Balance::new(&offsets, &costs, self.gradients(&samples));
        self.cloud.gradients_pay = 1.0 + balance.gradients_worth > Evaluator::GRADIENT_EFFORT;

        let rates = self.rates(&balance);
        if let Some((network, pass)) = self.network.as_ref().zip(pass.as_ref()) {
            let per_pair = |rate: f64| rate / self.population as f64;
            let attention =
                if self.cloud.ellipsoid.is_correlated() { rates.0 - rates.1 } else { rates.0 };
            network.train(pass, &balance.pull, (per_pair(attention), per_pair(rates.1)))?;
        }
        self.cloud.generations += 1;
        let diversity = Some(self.layout.diversity(&chromosomes));
        Row { epoch: self.number, diversity, ..Row::default() }.log(evaluator.run, &samples, HEADS);
        scored.extend(samples);
        Ok(self.follow(
            &balance,
            diffusion,
            if self.cloud.ellipsoid.is_correlated() { rates.1 } else { rates.0 },
        ))
    }

    /// By the cloud's own coordinates. They say nothing of constraints, so all must hold.
    fn gradients(&self, samples: &[Rc<Sample>]) -> Option<DMatrix<f64>> {
        let mut cells = Vec::new();
        for sample in samples {
            cells.extend(sample.gradient(0).filter(|_| sample.score.is_feasible())?);
        }
        let gradients = DMatrix::from_vec(self.evaluator.dimensions(), samples.len(), cells);
        Some(self.cloud.ellipsoid.pulled_back(&gradients))
    }

    /// The learning rates of the scales and of the correlations: as high as the noise allows, given
    /// how many numbers each has to learn.
    fn rates(&self, balance: &Balance) -> (f64, f64) {
        /// Each is so many times the samples per number learned, and at most the highest.
        const SCALES: f64 = 0.1;
        const CORRELATIONS: f64 = 0.6;
        const HIGHEST: f64 = 0.4;
        /// Where ripples hide the trend there is little to learn, but never less than this.
        const LEAST_BOWL_SHARE: f64 = 0.05;
        let (axes, count) = (self.evaluator.dimensions() as f64, (HEADS * self.population) as f64);
        let signal = self.cloud.bowl_share.max(LEAST_BOWL_SHARE) / balance.variance;
        let correlations =
            (CORRELATIONS * signal * count / ((axes + 2.0).powi(2) + count / 4.0)).min(HIGHEST);
        (
            (SCALES * signal * count / (axes + 2.0 + count / 4.0)).min(HIGHEST).max(correlations),
            correlations,
        )
    }

    /// Moves the consensus down the mean slope, and changes the size. `rate` is the shape's.
    fn follow(&mut self, balance: &Balance, diffusion: Diffusion, rate: f64) -> f64 {
        /// The consensus's step, in slopes. Longer keeps up with a long slope, and jitters more.
        const STRIDE: f64 = 1.5;
        /// The weight of the latest generation in what is known of the recent ones.
        const LATEST: f64 = 0.3;
        /// A held cloud shrinks at this pace all the same while its bowl share is above this.
        const SMOOTH: f64 = 0.7;
        const PACE_WHEN_SMOOTH: f64 = 1.5;
        /// A cooling cloud shrinks as if its bowl share were this much higher, so that it passes through
        /// ripples too; and this much less for slopes that keep their direction, so that it keeps up.
        const LEAST_SHRINKING: f64 = 0.1;
        const KEEPING_UP: f64 = 0.6;
        let axes = self.evaluator.dimensions() as f64;
        // Ranks cannot give a longer slope than this, and gradients that do would overshoot.
        let longest = (1.0 + axes / self.population as f64).sqrt();
        self.cloud
            .ellipsoid
            .shift(&(balance.slope.cap_magnitude(longest) * -STRIDE), self.evaluator.axes());
        let in_round_bowl = (2.0 / axes).sqrt();
        self.cloud.bowl_share +=
            LATEST * (balance.curvature / in_round_bowl - self.cloud.bowl_share);
        let persistence = DVector::from_column_slice(&self.cloud.path).angle(&balance.slope).cos();
        self.cloud.path = between(&self.cloud.path, balance.slope.as_slice(), LATEST);
        -match diffusion {
            Diffusion::Holding(share) => {
                rate * (balance.curvature - share * in_round_bowl)
                    + PACE_WHEN_SMOOTH * (self.cloud.bowl_share - SMOOTH).max(0.0) / axes.sqrt()
            }
            Diffusion::Cooling(pace) => {
                (pace
                    * (self.cloud.bowl_share.max(0.0) + LEAST_SHRINKING - KEEPING_UP * persistence))
                    / axes.sqrt()
            }
        }
    }
}
