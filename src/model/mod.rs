//! The DeepiGen network: it expresses each chromosome as N points. Only this module knows candle.

mod activation;
mod adam;
mod attention;
mod balance;
mod decoder;
mod encoder;
mod fused;
mod loss;
mod product;
mod shape;

use std::sync::Arc;

use candle_core::backprop::GradStore;
use candle_core::{DType, Device, Shape, Tensor, Var};
use candle_nn::Module;
use rand::RngExt;

pub use activation::Activation;
pub use adam::{BETAS, Trained};
pub use balance::Balance;
pub use decoder::{Decoder, Feature};
pub use loss::{Cloud, Loss, NICHE_RADIUS, Pull};
pub use shape::{LearnedMap, ShapeNet};

use crate::{Error, Result};
use adam::Parameter;
use attention::{Fold, Pairs};
use decoder::Express;
use encoder::Hidden;
use fused::Fused;
use product::{Dense, product};

impl From<candle_core::Error> for Error {
    fn from(error: candle_core::Error) -> Self {
        Self::Other(format!("the network failed: {error}"))
    }
}

/// The sizes of a network, and where its training starts.
#[derive(Debug)]
pub struct Blueprint {
    /// p
    pub bits: usize,
    pub hidden: usize,
    /// d_k
    pub key_dim: usize,
    /// Whether net^v corrects the values.
    pub embed: bool,
    pub decoder: Decoder,
    /// The first μ.
    pub consensus: Vec<f64>,
    /// The deviation of the first attention scores.
    pub score_spread: f32,
    /// How far from zero each head's first b may lie.
    pub offset_spread: f32,
}

/// Learning rates for one step.
#[derive(Clone, Copy, Debug)]
pub struct Rates {
    pub nets: f32,
    /// For μ.
    pub consensus: f32,
    /// For each head's b.
    pub offsets: f32,
}

pub struct Network {
    bits: usize,
    fold: Fold,
    decoder: Arc<Decoder>,
    trunk: Parameter,
    queries_and_keys: Parameter,
    values: Option<Parameter>,
    /// Whether net^v is a layer on the inputs, and not on the hidden units.
    values_read_inputs: bool,
    decoding: Parameter,
}

/// The result of a forward pass, which holds the graph for a step of training.
pub struct Expressions {
    raw: Tensor,
    scores: Tensor,
    decoder: Arc<Decoder>,
}

/// The attention of a past forward pass, without its graph.
pub struct Attention(Tensor, Arc<Decoder>);

impl Network {
    pub fn new(blueprint: Blueprint, rng: &mut impl RngExt) -> Result<Self> {
        let Blueprint { bits, hidden, key_dim, embed, decoder, consensus, .. } = blueprint;
        let (width, features) = (hidden + 1, decoder.features.len());
        let fold = Fold { width, key_dim, features: decoder.heads * features };
        // candle cannot seed its own initialisers on the CPU.
        let mut draw = |count: usize, reach: f32| -> Vec<f32> {
            (0..count).map(|_| reach * (2.0 * rng.random::<f32>() - 1.0)).collect()
        };
        let parameter = |data: Vec<f32>, shape: Shape| {
            Var::from_vec(data, shape, &Device::Cpu).map(Parameter::new)
        };
        // Each unit's sum has variance 1, and so its tanh has a mean square of 0.4.
        let trunk = draw((bits + 1) * hidden, (3.0 / (bits + 1) as f32).sqrt());
        let reach = (3.0 * blueprint.score_spread / (0.4 * hidden as f32 + 1.0)).sqrt();
        let queries_and_keys = draw(fold.shape().iter().product(), reach);
        let mut decoding: Vec<f32> = consensus.iter().map(|&mu| mu as f32).collect();
        decoding.extend(draw(decoder.heads * decoder.variables, blueprint.offset_spread));
        decoding.resize(decoder.biases() + features, 1.0);
        let values =
            embed.then(|| parameter(vec![0.0; width * features], (features, width).into()));
        Ok(Self {
            bits,
            fold,
            trunk: parameter(trunk, (hidden, bits + 1).into())?,
            queries_and_keys: parameter(queries_and_keys, fold.shape().as_slice().into())?,
            values: values.transpose()?,
            values_read_inputs: false,
            decoding: parameter(decoding, (decoder.biases() + features).into())?,
            decoder: Arc::new(decoder),
        })
    }

    /// `signs` holds, for each chromosome, its bits as ±1 and then a 1. `plain` holds its plain
    /// decoding, feature by feature.
    pub fn express(&self, signs: Vec<f32>, plain: Vec<f32>) -> Result<Expressions> {
        let (rows, width) = (signs.len() / (self.bits + 1), self.fold.width);
        let signs = Tensor::from_vec(signs, (rows, self.bits + 1), &Device::Cpu)?;
        let hidden = Dense(&self.trunk.var)
            .forward(&signs)?
            .apply_op1(Fused(Hidden { units: width - 1 }))?;
        let folded = self.queries_and_keys.var.apply_op1(Fused(self.fold))?;
        let scores = product(&hidden.apply_op1(Fused(Pairs { width }))?, &folded)?;
        let corrections = match &self.values {
            Some(values) => Dense(&values.var).forward(if self.values_read_inputs {
                &signs
            } else {
                &hidden
            })?,
            None => Tensor::zeros(plain.len(), DType::F32, &Device::Cpu)?,
        };
        let express = Fused(Express { decoder: self.decoder.clone(), plain });
        let raw = scores.apply_op3(&corrections, &self.decoding.var, express)?;
        Ok(Expressions { raw, scores, decoder: self.decoder.clone() })
    }

    /// One optimizer step on a loss whose derivative by each expression is `pull`.
    pub fn train(&mut self, expressions: &Expressions, pull: Vec<f32>, rates: Rates) -> Result<()> {
        let gradients = expressions.backward(pull)?;
        let nets = (usize::MAX, rates.nets);
        for net in [&mut self.trunk, &mut self.queries_and_keys].into_iter().chain(&mut self.values)
        {
            net.step(&gradients, &[nets])?;
        }
        let consensus = (self.decoder.variables, rates.consensus);
        let offsets = (self.decoder.biases(), rates.offsets);
        Ok(self.decoding.step(&gradients, &[consensus, offsets, nets])?)
    }

    fn parameters(&mut self) -> impl Iterator<Item = &mut Parameter> {
        [&mut self.trunk, &mut self.queries_and_keys, &mut self.decoding]
            .into_iter()
            .chain(&mut self.values)
    }

    pub fn into_state(mut self) -> Result<Vec<Trained>> {
        Ok(self.parameters().map(Parameter::take_state).collect::<Result<_, _>>()?)
    }

    /// Takes on the state of a network of the same blueprint.
    pub fn restore(&mut self, state: Vec<Trained>) -> Result<()> {
        Ok(self
            .parameters()
            .zip(state)
            .try_for_each(|(parameter, state)| parameter.restore(state))?)
    }

    /// The trunk, net^Q with net^K, the decoder's vector, and net^v if there is one: for checking
    /// this network against a plain one.
    pub fn weights(&self) -> Vec<&Tensor> {
        let always = [&self.trunk, &self.queries_and_keys, &self.decoding];
        always.into_iter().chain(&self.values).map(|parameter| parameter.var.as_tensor()).collect()
    }
}

impl Expressions {
    /// The objective stays outside candle, in `f64`: the graph sees only ⟨pull, s⟩.
    fn backward(&self, pull: Vec<f32>) -> Result<GradStore> {
        let pull = Tensor::from_vec(pull, self.raw.shape(), &Device::Cpu)?;
        Ok((&self.raw * pull)?.backward()?)
    }

    /// By chromosome, head and variable. They may lie outside the unit cube.
    pub fn coordinates(&self) -> Result<Vec<f32>> {
        Ok(self.raw.flatten_all()?.to_vec1()?)
    }

    pub fn attention(&self) -> Attention {
        Attention(self.scores.detach(), self.decoder.clone())
    }
}

impl Attention {
    /// The variable that owns each feature.
    pub fn owners(&self) -> impl Iterator<Item = usize> {
        self.1.features.iter().map(|feature| feature.variable)
    }

    /// By chromosome, head and feature.
    pub fn weights(&self) -> Result<Vec<f32>> {
        let (scores, curve) = (self.0.flatten_all()?.to_vec1()?, self.1.activation.curve());
        Ok(scores.into_iter().map(|score| curve.at(score).0).collect())
    }
}
