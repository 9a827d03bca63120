//! A cloud that shrinks at a fixed pace, and so passes once through every scale of roughness.
//!
//! Each generation is a random orthogonal frame and its mirror image. Opposite points cancel the
//! curvature, which leaves the trend at the cloud's own scale.

use std::rc::Rc;

use rand::RngExt;
use rand_distr::StandardNormal;

use crate::problem::{Sample, Score};
use crate::search::archive::{Finish, Optimum};
use crate::search::probe::Probe;
use crate::vector::{add_scaled, difference, dot, norm, ranking};

/// The centre moves this many times as far as to the weighted mean of the better half.
const OVERSHOOT: f64 = 1.4;
/// Slower sees through more ripples, but leaves effort for fewer clouds.
const SHRINKING: f64 = 0.68;

pub struct Zoom<'a> {
    probe: Probe<'a>,
    pub centre: Vec<f64>,
    /// The deviation along each axis.
    pub spread: f64,
    /// The best and the worst point of the last two generations.
    recent: Vec<(Rc<Sample>, Score)>,
}

impl<'a> Zoom<'a> {
    pub fn new(probe: Probe<'a>, centre: Vec<f64>, spread: f64) -> Self {
        Self { probe, centre, spread, recent: Vec::new() }
    }

    /// Random directions of length 1, at right angles to each other.
    fn frame(&self) -> Vec<Vec<f64>> {
        let (axes, mut rng) = (self.centre.len(), self.probe.rng());
        let mut frame: Vec<Vec<f64>> = Vec::with_capacity(axes);
        for _ in 0..axes {
            let mut way: Vec<f64> = (0..axes).map(|_| rng.sample(StandardNormal)).collect();
            for earlier in &frame {
                let overlap = dot(&way, earlier);
                add_scaled(&mut way, -overlap, earlier);
            }
            let length = norm(&way);
            frame.push(way.into_iter().map(|d| d / length).collect());
        }
        frame
    }

    pub async fn step(&mut self) {
        let axes = self.centre.len();
        let radius = self.spread * (axes as f64).sqrt();
        let moved = |way: &[f64], length: f64| {
            self.centre.iter().zip(way).map(|(z, d)| z + length * d).collect()
        };
        let mirrored = |way: Vec<f64>| [moved(&way, radius), moved(&way, -radius)];
        let positions = self.frame().into_iter().flat_map(mirrored).collect();
        let samples = self.probe.score_all(positions, false).await;
        let order = ranking(&Score::costs(samples.iter().map(|sample| sample.score)));
        let weight = |rank: usize| ((axes as f64 + 0.5) / (rank as f64 + 1.0)).ln();
        let pace = OVERSHOOT / (0..axes).map(weight).sum::<f64>();
        let origin = self.centre.clone();
        for (rank, &index) in order[..axes].iter().enumerate() {
            let way = difference(&samples[index].position, &origin);
            add_scaled(&mut self.centre, pace * weight(rank), &way);
        }
        self.spread *= (-SHRINKING / (axes as f64).sqrt()).exp();
        self.recent.insert(0, (samples[order[0]].clone(), samples[order[2 * axes - 1]].score));
        self.recent.truncate(2);
    }

    pub fn best(&self) -> &Rc<Sample> {
        let bests = self.recent.iter().map(|(best, _)| best);
        bests.min_by(|a, b| a.score.order(b.score)).unwrap_or(&self.recent[0].0)
    }

    /// The range of recent values, if all are feasible.
    pub fn unrest(&self) -> Option<f64> {
        let worst = self.recent.iter().map(|(_, worst)| *worst).max_by(|a, b| a.order(*b))?;
        worst.is_feasible().then(|| worst.value - self.best().score.value)
    }

    pub fn abandon(&self) -> Optimum {
        let radius = self.spread * (self.centre.len() as f64).sqrt();
        Optimum { radius: 1.5 * radius, ..Optimum::at(self.best().clone(), Finish::Abandoned) }
    }
}
