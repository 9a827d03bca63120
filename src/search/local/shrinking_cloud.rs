//! A cloud of points that shrinks at a fixed pace, and so passes once through every scale of
//! roughness.
//!
//! Each generation is a random orthogonal basis and its mirror image. Opposite points cancel the
//! curvature, which leaves the trend at the cloud's own scale.

use rand::RngExt;
use rand_distr::StandardNormal;

use crate::vector::{add_scaled, difference, dot, log_rank_weight, norm};

/// The centre moves this many times as far as to the weighted mean of the better half. Further
/// keeps up with a long slope, but jitters more at its bottom.
const OVERSHOOT: f64 = 1.4;
/// Slower sees through more ripples, but leaves effort for fewer clouds.
const SHRINKING: f64 = 0.64;

pub struct ShrinkingCloud {
    pub centre: Vec<f64>,
    /// The deviation along each axis.
    pub spread: f64,
}

/// Random directions of length 1, at right angles to each other (Gram-Schmidt).
fn random_basis(axes: usize, rng: &mut impl RngExt) -> Vec<Vec<f64>> {
    let mut basis: Vec<Vec<f64>> = Vec::with_capacity(axes);
    for _ in 0..axes {
        let mut direction: Vec<f64> = (0..axes).map(|_| rng.sample(StandardNormal)).collect();
        for earlier in &basis {
            let overlap = dot(&direction, earlier);
            add_scaled(&mut direction, -overlap, earlier);
        }
        let length = norm(&direction);
        basis.push(direction.into_iter().map(|d| d / length).collect());
    }
    basis
}

impl ShrinkingCloud {
    /// The distance of each point from the centre.
    pub fn radius(&self) -> f64 {
        self.spread * (self.centre.len() as f64).sqrt()
    }

    pub fn ask(&self, rng: &mut impl RngExt) -> Vec<Vec<f64>> {
        let moved = |direction: &[f64], length: f64| {
            self.centre.iter().zip(direction).map(|(z, d)| z + length * d).collect()
        };
        let mirrored = |way: Vec<f64>| [moved(&way, self.radius()), moved(&way, -self.radius())];
        random_basis(self.centre.len(), rng).into_iter().flat_map(mirrored).collect()
    }

    /// `ranked` gives the points where they were scored, best first.
    pub fn tell<'a>(&mut self, ranked: impl Iterator<Item = &'a [f64]>) {
        let (axes, origin) = (self.centre.len(), self.centre.clone());
        let weight = |rank: usize| log_rank_weight(rank, 2 * axes);
        let pace = OVERSHOOT / (0..axes).map(weight).sum::<f64>();
        for (rank, position) in ranked.take(axes).enumerate() {
            add_scaled(&mut self.centre, pace * weight(rank), &difference(position, &origin));
        }
        self.spread *= (-SHRINKING / (axes as f64).sqrt()).exp();
    }
}
