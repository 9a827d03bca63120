//! Reinforces the values with each head's attention, and decodes them (the PDB).
//!
//! Each variable i owns some features j. With g the plain decoding and μ the consensus,
//!
//! ```text
//! v_j = g_j − μ_i + correction_j        s_i^h = μ_i + b_i^h + Σ_j gain_j · place_j · a_j^h · v_j
//! ```
//!
//! The places of a variable sum to 1, so a = 1 gives the plain decoding, and a = 0 the consensus.

use std::sync::Arc;

use candle_core::Shape;
use multiversion::multiversion;

use super::activation::Activation;
use super::fused::Kernel;

/// One element of v.
#[derive(Clone, Copy, Debug)]
pub struct Feature {
    pub variable: usize,
    pub place: f32,
}

/// The decoder's fixed parts. Its trained vector holds μ, then each head's b, then the gains.
#[derive(Debug)]
pub struct Decoder {
    pub variables: usize,
    pub heads: usize,
    pub features: Vec<Feature>,
    pub activation: Activation,
}

impl Decoder {
    /// How many of the trained numbers are μ or b.
    pub fn biases(&self) -> usize {
        (1 + self.heads) * self.variables
    }

    /// Per feature: the value that a gene is measured from, and the decoder's weight.
    fn terms(&self, trained: &[f32]) -> (Vec<f32>, Vec<f32>) {
        let origin = |f: &Feature| trained[f.variable];
        let gains = self.features.iter().zip(&trained[self.biases()..]);
        gains.map(|(feature, gain)| (origin(feature), gain * feature.place)).unzip()
    }
}

/// Scores, corrections and the trained vector in; expressions out, not yet folded into the cube.
pub struct Express {
    pub decoder: Arc<Decoder>,
    /// g, per chromosome and feature.
    pub plain: Vec<f32>,
}

impl Kernel<3> for Express {
    fn forward(&self, inputs: [&[f32]; 3]) -> (Vec<f32>, Shape) {
        let Decoder { variables, heads, features, .. } = &*self.decoder;
        (express(self, inputs), (self.plain.len() / features.len(), *heads, *variables).into())
    }

    fn backward(&self, inputs: [&[f32]; 3], _: &[f32], gradient: &[f32]) -> [Vec<f32>; 3] {
        trace_back(self, inputs, gradient)
    }
}

#[multiversion(targets("x86_64+avx2"))]
fn express(op: &Express, inputs: [&[f32]; 3]) -> Vec<f32> {
    let ([scores, corrections, trained], decoder) = (inputs, &*op.decoder);
    let (width, variables) = (decoder.features.len(), decoder.variables);
    let (curve, (origins, weights)) = (decoder.activation.curve(), decoder.terms(trained));
    let (consensus, offsets) = trained[..decoder.biases()].split_at(variables);
    let biases: Vec<f32> =
        offsets.iter().zip(consensus.iter().cycle()).map(|(b, m)| b + m).collect();
    let mut expressions = biases.repeat(op.plain.len() / width);
    let (mut values, mut attention) = (vec![0.0; width], vec![0.0; decoder.heads * width]);
    for (row, expressions) in expressions.chunks_mut(biases.len()).enumerate() {
        let (plain, correction) = (&op.plain[row * width..], &corrections[row * width..]);
        for j in 0..width {
            values[j] = weights[j] * (plain[j] - origins[j] + correction[j]);
        }
        let scores = &scores[row * attention.len()..];
        attention.iter_mut().zip(scores).for_each(|(a, &score)| *a = curve.at(score).0);
        for (expression, attention) in
            expressions.chunks_mut(variables).zip(attention.chunks(width))
        {
            for ((feature, a), v) in decoder.features.iter().zip(attention).zip(&values) {
                expression[feature.variable] += a * v;
            }
        }
    }
    expressions
}

#[multiversion(targets("x86_64+avx2"))]
fn trace_back(op: &Express, inputs: [&[f32]; 3], gradient: &[f32]) -> [Vec<f32>; 3] {
    let ([scores, corrections, trained], decoder) = (inputs, &*op.decoder);
    let (width, variables) = (decoder.features.len(), decoder.variables);
    let (curve, (origins, weights)) = (decoder.activation.curve(), decoder.terms(trained));
    let [mut by_score, mut by_correction, mut by_trained] = inputs.map(|x| vec![0.0; x.len()]);
    let (by_bias, by_gain) = by_trained.split_at_mut(decoder.biases());
    let (by_consensus, by_offset) = by_bias.split_at_mut(variables);
    let [mut values, mut pulls, mut by_weighted] = [(); 3].map(|()| vec![0.0; width]);
    let mut attention = vec![0.0; decoder.heads * width];
    for (row, gradient) in gradient.chunks(by_offset.len()).enumerate() {
        by_offset.iter_mut().zip(gradient).for_each(|(sum, g)| *sum += g);
        let (plain, correction) = (&op.plain[row * width..], &corrections[row * width..]);
        for j in 0..width {
            values[j] = plain[j] - origins[j] + correction[j];
        }
        let cells = row * attention.len()..(row + 1) * attention.len();
        let by_score = &mut by_score[cells.clone()];
        for ((a, slope), &score) in attention.iter_mut().zip(&mut *by_score).zip(&scores[cells]) {
            (*a, *slope) = curve.at(score);
        }
        by_weighted.fill(0.0);
        let heads = by_score.chunks_mut(width).zip(attention.chunks(width));
        for ((by_score, attention), gradient) in heads.zip(gradient.chunks(variables)) {
            pulls.iter_mut().zip(&decoder.features).for_each(|(p, f)| *p = gradient[f.variable]);
            for j in 0..width {
                by_score[j] *= pulls[j] * weights[j] * values[j];
                by_weighted[j] += pulls[j] * attention[j];
            }
        }
        for (j, feature) in decoder.features.iter().enumerate() {
            let by_value = by_weighted[j] * weights[j];
            by_correction[row * width + j] = by_value;
            by_gain[j] += by_weighted[j] * values[j] * feature.place;
            by_consensus[feature.variable] -= by_value;
        }
    }
    for by_offset in by_offset.chunks(variables) {
        by_consensus.iter_mut().zip(by_offset).for_each(|(sum, g)| *sum += g);
    }
    [by_score, by_correction, by_trained]
}
