//! Where in the search space an epoch's unit cube lies.

use crate::genetics::{Chromosome, Layout};
use crate::problem::Axis;

#[derive(Clone, Debug)]
pub enum Frame {
    /// The cube is the whole box, and genes are binary numbers.
    Whole,
    /// Genes are additive, so that random chromosomes form a normal cloud about `centre`.
    Cloud { centre: Vec<f64>, spread: f64 },
}

impl Frame {
    /// The plain decoding of a gene, from 0 to 1.
    pub fn read(&self, layout: &Layout, chromosome: &Chromosome, gene: usize) -> f64 {
        match self {
            Self::Cloud { .. } => layout.read_additive(chromosome, gene),
            _ => layout.read(chromosome, gene),
        }
    }

    /// Reflects a coordinate into the cube, unless it is a cloud's, which may travel anywhere. Also
    /// gives the derivative of that, 1 or -1.
    pub fn fold(&self, x: f64) -> (f64, f64) {
        if (0.0..=1.0).contains(&x) || matches!(self, Self::Cloud { .. }) {
            return (x, 1.0);
        }
        let phase = if x.is_finite() { x.rem_euclid(2.0) } else { 0.5 };
        if phase <= 1.0 { (phase, 1.0) } else { (2.0 - phase, -1.0) }
    }

    /// The position of a point of the cube.
    pub fn position(&self, point: &[f64], axes: &[Axis]) -> Vec<f64> {
        match self {
            Self::Whole => point.iter().zip(axes).map(|(s, axis)| axis.low + s).collect(),
            Self::Cloud { centre, spread } => {
                let scale = spread / Layout::ADDITIVE_SPREAD;
                point.iter().zip(centre).map(|(s, centre)| centre + scale * (s - 0.5)).collect()
            }
        }
    }
}
