//! The network as the paper writes it, in plain candle: the reference for tests and benchmarks.

use candle_core::{D, Device, Module, Result, Tensor, Var};
use candle_nn::{AdamW, Linear, Optimizer, ParamsAdamW};
use deepigen::model::{Activation, BETAS, Blueprint, Decoder, Feature, Network, Rates};
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

pub const RATE: f32 = 0.01;
pub const RATES: Rates = Rates { nets: RATE, consensus: RATE, offsets: RATE };

#[derive(Clone, Copy, Debug)]
pub struct Size {
    pub population: usize,
    pub bits: usize,
    pub hidden: usize,
    pub heads: usize,
    pub value_dim: usize,
    pub key_dim: usize,
    pub embed: bool,
    pub activation: Activation,
}

const VARIABLES: usize = 2;

/// One generation's input, and a loss's derivative by its expressions.
pub struct Batch {
    pub signs: Vec<f32>,
    pub plain: Vec<f32>,
    pub pull: Vec<f32>,
}

impl Size {
    fn features(self) -> Vec<Feature> {
        let place = VARIABLES as f32 / self.value_dim as f32;
        (0..self.value_dim)
            .map(|j| Feature { variable: j * VARIABLES / self.value_dim, place })
            .collect()
    }

    pub fn network(self) -> Network {
        let Self { bits, hidden, heads, key_dim, embed, activation, .. } = self;
        let decoder =
            Decoder { variables: VARIABLES, heads, features: self.features(), activation };
        let (consensus, score_spread, offset_spread) = (vec![0.3, 0.6], 1.0, 0.1);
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
        Network::new(blueprint, &mut ChaCha8Rng::seed_from_u64(1)).unwrap()
    }

    pub fn batch(self, seed: u64) -> Batch {
        let mut rng = ChaCha8Rng::seed_from_u64(seed);
        let mut draw = |width: usize| -> Vec<f32> {
            (0..self.population * width).map(|_| rng.random()).collect()
        };
        let sign = |(index, u): (usize, f32)| {
            if u < 0.5 || index % (self.bits + 1) == self.bits { 1.0 } else { -1.0 }
        };
        Batch {
            signs: draw(self.bits + 1).into_iter().enumerate().map(sign).collect(),
            plain: draw(self.value_dim),
            pull: draw(self.heads * VARIABLES).into_iter().map(|u| u - 0.5).collect(),
        }
    }
}

pub struct Plain {
    size: Size,
    trunk: Linear,
    queries: Linear,
    keys: Linear,
    values: Option<Linear>,
    decoding: Var,
    /// Which variable owns each feature.
    owners: Tensor,
    optimizer: AdamW,
}

impl Plain {
    /// Starts from the weights of `network`.
    pub fn like(network: &Network, size: Size) -> Result<Self> {
        let weights = network.weights();
        let (features, width) = (size.heads * size.value_dim, size.hidden + 1);
        let layer = |which: usize| {
            let by_feature =
                weights[1].get_on_dim(2, which)?.permute((0, 3, 1, 2))?.flatten_to(1)?;
            by_feature.narrow(0, 0, features)?.reshape((features * size.key_dim, width))
        };
        let tensors = [weights[0].clone(), layer(0)?, layer(1)?]
            .into_iter()
            .chain(weights[2..].iter().map(|&w| w.clone()));
        let vars: Vec<Var> =
            tensors.map(|tensor| Var::from_tensor(&tensor.detach())).collect::<Result<_>>()?;
        let linear = |var: &Var| Linear::new(var.as_tensor().clone(), None);
        let owned = size
            .features()
            .into_iter()
            .flat_map(|f| (0..VARIABLES).map(move |i| f32::from(i == f.variable)));
        let (beta1, beta2) = (BETAS.0.into(), BETAS.1.into());
        Ok(Self {
            size,
            trunk: linear(&vars[0]),
            queries: linear(&vars[1]),
            keys: linear(&vars[2]),
            decoding: vars[3].clone(),
            values: vars.get(4).map(linear),
            owners: Tensor::from_iter(owned, &Device::Cpu)?.reshape((size.value_dim, VARIABLES))?,
            optimizer: AdamW::new(
                vars,
                ParamsAdamW { lr: RATE.into(), beta1, beta2, eps: 1e-8, weight_decay: 0.0 },
            )?,
        })
    }

    pub fn express(&self, batch: &Batch) -> Result<Tensor> {
        let Size { population, heads, value_dim, key_dim, .. } = self.size;
        let rows = |data: &[f32]| Tensor::from_slice(data, (population, ()), &Device::Cpu);
        let hidden = self.trunk.forward(&rows(&batch.signs)?)?.tanh()?;
        let hidden = Tensor::cat(&[hidden, rows(&vec![1.0; population])?], 1)?;
        let shape = (population, heads, value_dim, key_dim);
        let (q, k) = (
            self.queries.forward(&hidden)?.reshape(shape)?,
            self.keys.forward(&hidden)?.reshape(shape)?,
        );
        let scores = ((q * k)?.sum(D::Minus1)? / (key_dim as f64).sqrt())?;
        let attention = match self.size.activation {
            Activation::Sigmoid => candle_nn::ops::sigmoid(&scores)?,
            Activation::DoubleSigmoid => (candle_nn::ops::sigmoid(&scores)? * 2.0)?,
            Activation::Tanh => scores.tanh()?,
        };
        let consensus = self.decoding.narrow(0, 0, VARIABLES)?.unsqueeze(0)?;
        let offsets =
            self.decoding.narrow(0, VARIABLES, heads * VARIABLES)?.reshape((heads, VARIABLES))?;
        let gains = self.decoding.narrow(0, (1 + heads) * VARIABLES, value_dim)?;
        let mut values =
            rows(&batch.plain)?.broadcast_sub(&consensus.matmul(&self.owners.t()?)?)?;
        if let Some(net) = &self.values {
            values = (values + net.forward(&hidden)?)?;
        }
        let weighted = (values.broadcast_mul(&gains)? * (VARIABLES as f64 / value_dim as f64))?;
        let reinforced = attention.broadcast_mul(&weighted.unsqueeze(1)?)?.flatten_to(1)?;
        let decoded = reinforced.matmul(&self.owners)?.reshape((population, heads, VARIABLES))?;
        decoded.broadcast_add(&offsets.broadcast_add(&consensus)?)
    }

    /// Forward, backward and update. Returns the expressions.
    pub fn step(&mut self, batch: &Batch) -> Result<Vec<f32>> {
        let expressions = self.express(batch)?;
        let pull = Tensor::from_slice(&batch.pull, expressions.shape(), &Device::Cpu)?;
        self.optimizer.backward_step(&(&expressions * pull)?.sum_all()?)?;
        expressions.flatten_all()?.to_vec1()
    }
}

/// The same step on the product's network.
pub fn step(network: &mut Network, batch: &Batch) -> Vec<f32> {
    let expressions = network.express(batch.signs.clone(), batch.plain.clone()).unwrap();
    network.train(&expressions, batch.pull.clone(), RATES).unwrap();
    expressions.coordinates().unwrap()
}
