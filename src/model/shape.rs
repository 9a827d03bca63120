//! The network as a funnel uses it: attention learns each gene's scale, and net^v the correlations.
//!
//! It starts as the identity, u = a(z) ⊙ (z + V·z) with a = 1 and V = 0, and takes plain gradient
//! steps. Adam would step as far on noise as on a signal.

use candle_core::{Device, Tensor, Var};
use nalgebra::{DMatrix, DVector};
use rand::RngExt;

use super::adam::Parameter;
use super::attention::BLOCK;
use super::{Activation, Blueprint, Decoder, Expressions, Feature, Network};
use crate::Result;

/// The attention weight changes by this much per unit of score, around a weight of 1.
const WEIGHT_PER_SCORE: f64 = 0.5;
/// One hidden unit and the bias, for each of Q and K.
const ROWS_PER_BLOCK: usize = 4;

pub struct ShapeNet {
    network: Network,
    /// The weights of net^Q and net^K at which every attention weight is 1.
    untrained: Tensor,
}

/// The linear part of what the nets have learned: u = diag(scales) · (I + correlations) · z.
pub struct LearnedMap {
    pub scales: DVector<f64>,
    pub correlations: Option<DMatrix<f64>>,
}

impl ShapeNet {
    /// Unless `correlates`, there is no net^v, whose size grows with the square of the genes.
    pub fn new(genes: usize, correlates: bool, rng: &mut impl RngExt) -> Result<Self> {
        let features = (0..genes).map(|variable| Feature { variable, place: 1.0 }).collect();
        let activation = Activation::DoubleSigmoid;
        let blueprint = Blueprint {
            bits: genes,
            hidden: 1,
            key_dim: 1,
            embed: false,
            decoder: Decoder { variables: genes, heads: 1, features, activation },
            consensus: vec![0.0; genes],
            score_spread: 0.0,
            offset_spread: 0.0,
        };
        let mut network = Network::new(blueprint, rng)?;
        // With Q at zero, the bias of K must not be, or neither would get a gradient.
        let shape = network.fold.shape();
        let is_key_bias = |cell: usize| cell / BLOCK % ROWS_PER_BLOCK == ROWS_PER_BLOCK - 1;
        let weights = (0..shape.iter().product()).map(|cell| f32::from(is_key_bias(cell)));
        let untrained = Tensor::from_iter(weights, &Device::Cpu)?.reshape(shape.as_slice())?;
        network.queries_and_keys.var.set(&untrained)?;
        if correlates {
            let zeros = Var::zeros((genes, genes + 1), untrained.dtype(), &Device::Cpu)?;
            (network.values, network.values_read_inputs) = (Some(Parameter::new(zeros)), true);
        }
        Ok(Self { network, untrained })
    }

    /// `genes` has a column per chromosome, and so has the result.
    pub fn express(&self, genes: &DMatrix<f64>) -> Result<(DMatrix<f64>, Expressions)> {
        let plain: Vec<f32> = genes.iter().map(|&z| z as f32).collect();
        // The last input feeds the biases, and a bias would shift the cloud and not shape it.
        let inputs = plain.chunks(genes.nrows()).flat_map(|z| z.iter().copied().chain([0.0]));
        let pass = self.network.express(inputs.collect(), plain)?;
        let offsets = pass.coordinates()?.into_iter().map(f64::from);
        Ok((DMatrix::from_iterator(genes.nrows(), genes.ncols(), offsets), pass))
    }

    /// One step down a loss whose derivative by each expression is `pull`, at one rate for the
    /// attention weights and another for net^v.
    pub fn train(&self, pass: &Expressions, pull: &DMatrix<f64>, rates: (f64, f64)) -> Result<()> {
        let gradients = pass.backward(pull.iter().map(|&slope| slope as f32).collect())?;
        let Network { queries_and_keys, values, .. } = &self.network;
        let attention = (queries_and_keys, rates.0 / WEIGHT_PER_SCORE.powi(2));
        for (Parameter { var, .. }, rate) in values.iter().map(|v| (v, rates.1)).chain([attention])
        {
            if let Some(gradient) = gradients.get(var) {
                var.set(&(var.detach() - (gradient * rate)?)?)?;
            }
        }
        Ok(())
    }

    /// Returns what it has learned, and is the identity again.
    pub fn take_map(&self) -> Result<LearnedMap> {
        let Network { queries_and_keys, values, bits: genes, decoder, .. } = &self.network;
        let weights: Vec<f32> = queries_and_keys.var.flatten_all()?.to_vec1()?;
        queries_and_keys.var.set(&self.untrained)?;
        let scale = |gene: usize, _| {
            let row =
                |row: usize| weights[(gene / BLOCK * ROWS_PER_BLOCK + row) * BLOCK + gene % BLOCK];
            f64::from(decoder.activation.curve().at(row(1) * row(3)).0)
        };
        let mut map = LearnedMap { scales: DVector::from_fn(*genes, scale), correlations: None };
        if let Some(Parameter { var, .. }) = values {
            let weights: Vec<f32> = var.flatten_all()?.to_vec1()?;
            var.set(&var.zeros_like()?)?;
            let cell = |i: usize, j: usize| f64::from(weights[i * (genes + 1) + j]);
            map.correlations = Some(DMatrix::from_fn(*genes, *genes, cell));
        }
        Ok(map)
    }
}

#[cfg(test)]
mod tests {
    use rand::SeedableRng;

    use super::*;

    #[test]
    fn one_step_moves_the_map_by_the_pull_times_the_genes() {
        let net = ShapeNet::new(2, true, &mut rand_chacha::ChaCha8Rng::seed_from_u64(1)).unwrap();
        let genes = DMatrix::from_column_slice(2, 1, &[1.0, -2.0]);
        let (offsets, pass) = net.express(&genes).unwrap();
        assert_eq!(offsets, genes);
        net.train(&pass, &DMatrix::from_column_slice(2, 1, &[0.01, 0.02]), (1.0, 0.5)).unwrap();
        let map = net.take_map().unwrap();
        assert!((map.scales - DVector::from_column_slice(&[0.99, 1.04])).amax() < 1e-4);
        let expected = DMatrix::from_row_slice(2, 2, &[-0.005, 0.01, -0.01, 0.02]);
        assert!((map.correlations.unwrap() - expected).amax() < 1e-7);
        assert_eq!(net.express(&genes).unwrap().0, genes);
    }
}
