//! Generated landscapes: shifted and rotated, so that neither the centre nor separability helps.

use std::f64::consts::TAU;

use nalgebra::DMatrix;
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use rand_distr::StandardNormal;

/// z = Q(x − o)
pub struct Placement {
    pub rotation: Vec<Vec<f64>>,
    pub origin: Vec<f64>,
}

impl Placement {
    /// A uniform rotation, and an origin within ±`reach`.
    pub fn random(n: usize, reach: f64, seed: u64) -> Self {
        let mut rng = ChaCha8Rng::seed_from_u64(seed ^ 0x5eed_0000_0000);
        let q = DMatrix::<f64>::from_fn(n, n, |_, _| rng.sample(StandardNormal)).qr().q();
        let rotation = q.row_iter().map(|row| row.iter().copied().collect()).collect();
        Self { rotation, origin: (0..n).map(|_| rng.random_range(-reach..reach)).collect() }
    }

    pub fn offset(&self, x: &[f64]) -> Vec<f64> {
        x.iter().zip(&self.origin).map(|(x, o)| x - o).collect()
    }

    pub fn rotate(&self, offset: &[f64]) -> Vec<f64> {
        self.rotation.iter().map(|row| row.iter().zip(offset).map(|(q, d)| q * d).sum()).collect()
    }
}

/// A basin with its minimum, 0, at the origin.
pub type Shape = fn(&[f64]) -> f64;

fn graded(z: &[f64], top: f64) -> impl Iterator<Item = f64> {
    let ratio = top.powf(1.0 / (z.len() - 1).max(1) as f64);
    z.iter().scan(1.0 / ratio, move |scale, z| {
        *scale *= ratio;
        Some(*scale * z)
    })
}

pub fn sphere(z: &[f64]) -> f64 {
    z.iter().map(|z| z * z).sum()
}

pub fn ellipsoid(z: &[f64]) -> f64 {
    // A slight warp keeps it from being exactly quadratic.
    graded(z, 1e3).map(|z| z * z * (1.0 + 0.05 * (5.0 * (z.abs() + 1e-300).ln()).sin())).sum()
}

pub fn rosenbrock(z: &[f64]) -> f64 {
    z.windows(2).map(|w| 100.0 * ((w[0] + 1.0).powi(2) - w[1] - 1.0).powi(2) + w[0] * w[0]).sum()
}

pub fn terraces(z: &[f64]) -> f64 {
    let stepped = |z: f64| if z.abs() > 0.5 { z.round() } else { (10.0 * z).round() / 10.0 };
    let steps: Vec<f64> = graded(z, 3.0).map(stepped).collect();
    graded(&steps, 10.0).map(|z| z * z).sum::<f64>().max(1e-4 * z[0].abs()) / 10.0
}

pub fn ridge(z: &[f64]) -> f64 {
    z[0] * z[0] + 100.0 * sphere(&z[1..]).sqrt()
}

pub fn rastrigin(z: &[f64]) -> f64 {
    z.iter().map(|z| z * z + 10.0 - 10.0 * (TAU * z).cos()).sum()
}

pub fn stretched_rastrigin(z: &[f64]) -> f64 {
    rastrigin(&graded(z, 4.0).collect::<Vec<_>>())
}

pub fn griewank(z: &[f64]) -> f64 {
    let waves = z.iter().enumerate().map(|(i, z)| (z / (i as f64 + 1.0).sqrt()).cos());
    sphere(z) / 4000.0 - waves.product::<f64>() + 1.0
}

pub fn schaffer(z: &[f64]) -> f64 {
    let z: Vec<f64> = graded(z, 3.0).collect();
    let ring = |s: f64| s.sqrt() * (1.0 + (50.0 * s.powf(0.2)).sin().powi(2));
    (z.windows(2).map(|w| ring(w[0].hypot(w[1]))).sum::<f64>() / (z.len() - 1) as f64).powi(2)
}

/// Rough at every scale: each wave is three times as fast and half as high as the last.
pub fn weierstrass(z: &[f64]) -> f64 {
    let waves = |z: &f64| {
        let ((mut sine, mut cosine), mut sum) = ((TAU * z).sin_cos(), 0.0);
        for octave in 0..21 {
            sum += (1.0 - cosine) / f64::from(1 << octave);
            (sine, cosine) = (
                sine * (3.0 * cosine * cosine - sine * sine),
                cosine * (cosine * cosine - 3.0 * sine * sine),
            );
        }
        sum
    };
    z.iter().map(waves).sum::<f64>().abs()
}

/// Griewank's ripples along Rosenbrock's valleys.
pub fn rippled_valley(z: &[f64]) -> f64 {
    (0..z.len()).map(|i| griewank(&[rosenbrock(&[z[i], z[(i + 1) % z.len()]])])).sum()
}

/// One basin of a composition: its shape, how far it is stretched, and how wide its influence is.
pub type Part = (Shape, f64, f64);

/// Basins of equal depth, each of which dominates near its own origin.
pub struct Composition(Vec<(Part, Placement, f64)>);

impl Composition {
    pub fn new(parts: &[Part], n: usize, seed: u64) -> Self {
        let mut placed: Vec<(Part, Placement, f64)> = Vec::new();
        let mut placements = (seed * 1_000..).map(|seed| Placement::random(n, 4.5, seed));
        for &part in parts {
            let apart =
                |new: &Placement| placed.iter().all(|old| sphere(&old.1.offset(&new.origin)) > 2.0);
            let placement = placements.find(apart).unwrap();
            let height = part.0(&placement.rotate(&vec![5.0 / part.1; n]));
            placed.push((part, placement, 2000.0 / height));
        }
        Self(placed)
    }

    pub fn origins(&self) -> impl Iterator<Item = &[f64]> {
        self.0.iter().map(|(_, placement, _)| placement.origin.as_slice())
    }

    pub fn value(&self, x: &[f64]) -> f64 {
        let offsets: Vec<Vec<f64>> =
            self.0.iter().map(|(_, placement, _)| placement.offset(x)).collect();
        let nearness = |(offset, (part, ..)): (&Vec<f64>, &(Part, _, _))| {
            (-sphere(offset) / (2.0 * x.len() as f64 * part.2 * part.2)).exp()
        };
        let weights: Vec<f64> = offsets.iter().zip(&self.0).map(nearness).collect();
        let top = weights.iter().copied().fold(0.0, f64::max);
        let (mut sum, mut total) = (0.0, 0.0);
        for ((offset, weight), ((shape, stretch, _), placement, scale)) in
            offsets.iter().zip(weights).zip(&self.0)
        {
            let weight = if weight == top { top } else { weight * (1.0 - top.powi(10)) };
            let z: Vec<f64> = placement.rotate(offset).iter().map(|z| z / stretch).collect();
            sum += weight * scale * shape(&z);
            total += weight;
        }
        sum / total
    }
}
