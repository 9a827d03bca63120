//! A covariance-adapting local search for rough basins, after Hansen's tutorial on CMA-ES
//! (arXiv 1604.00772), whose symbols it uses.

use std::collections::VecDeque;
use std::rc::Rc;

use nalgebra::{DMatrix, DVector};
use rand::RngExt;
use rand_distr::StandardNormal;

use super::Brief;
use crate::problem::{Sample, Score};
use crate::search::archive::{Finish, Optimum};
use crate::search::probe::Probe;
use crate::vector::{distance, ranking};

/// The matrix work grows with the cube of the axes.
pub const MOST_AXES: usize = 200;

/// The strategy's constants.
struct Rates {
    /// Positive for the better half, and negative for the rest.
    weights: Vec<f64>,
    mu_eff: f64,
    c_sigma: f64,
    d_sigma: f64,
    c_c: f64,
    c_1: f64,
    c_mu: f64,
}

impl Rates {
    fn new(n: f64, lambda: usize) -> Self {
        let raw = |rank: usize| ((lambda as f64 + 1.0) / 2.0 / (rank as f64 + 1.0)).ln();
        let mut weights: Vec<f64> = (0..lambda).map(raw).collect();
        let (better, worse) = weights.split_at_mut(lambda / 2);
        let sum = |w: &[f64]| w.iter().sum::<f64>().abs();
        let effective = |w: &[f64]| sum(w).powi(2) / w.iter().map(|w| w * w).sum::<f64>();
        let mu_eff = effective(better);
        let c_sigma = (mu_eff + 2.0) / (n + mu_eff + 5.0);
        let c_1 = 2.0 / ((n + 1.3).powi(2) + mu_eff);
        let c_mu =
            (2.0 * (mu_eff - 1.75 + 1.0 / mu_eff) / ((n + 2.0).powi(2) + mu_eff)).min(1.0 - c_1);
        let negative = (1.0 + c_1 / c_mu)
            .min(1.0 + 2.0 * effective(worse) / (mu_eff + 2.0))
            .min((1.0 - c_1 - c_mu) / (n * c_mu));
        let scales = (1.0 / sum(better), negative / sum(worse));
        better.iter_mut().for_each(|w| *w *= scales.0);
        worse.iter_mut().for_each(|w| *w *= scales.1);
        let d_sigma = 1.0 + 2.0 * (((mu_eff - 1.0) / (n + 1.0)).sqrt() - 1.0).max(0.0) + c_sigma;
        let c_c = (4.0 + mu_eff / n) / (n + 4.0 + 2.0 * mu_eff / n);
        Self { weights, mu_eff, c_sigma, d_sigma, c_c, c_1, c_mu }
    }
}

pub struct Strategy<'a> {
    probe: Probe<'a>,
    rates: Rates,
    mean: DVector<f64>,
    sigma: f64,
    covariance: DMatrix<f64>,
    /// The square root of the covariance, and its inverse.
    root: DMatrix<f64>,
    inverse_root: DMatrix<f64>,
    widest: f64,
    p_sigma: DVector<f64>,
    p_c: DVector<f64>,
    generation: usize,
    pub best: Rc<Sample>,
    /// The best and the median score of recent generations.
    history: VecDeque<(Score, Score)>,
    /// The best median so far, and its generation.
    record: (Score, usize),
}

/// The usual population for `axes`.
pub fn population(axes: usize) -> usize {
    4 + (3.0 * (axes as f64).ln()).max(2.0) as usize
}

impl<'a> Strategy<'a> {
    pub fn new(probe: Probe<'a>, start: Rc<Sample>, sigma: f64, lambda: usize) -> Self {
        let n = probe.axes();
        Self {
            probe,
            rates: Rates::new(n as f64, lambda),
            mean: DVector::from_column_slice(&start.position),
            sigma,
            covariance: DMatrix::identity(n, n),
            root: DMatrix::identity(n, n),
            inverse_root: DMatrix::identity(n, n),
            widest: 1.0,
            p_sigma: DVector::zeros(n),
            p_c: DVector::zeros(n),
            generation: 0,
            best: start,
            history: VecDeque::new(),
            record: (Score::UNDEFINED, 0),
        }
    }

    /// The deviation along the widest direction.
    pub fn spread(&self) -> f64 {
        self.sigma * self.widest
    }

    pub fn mean(&self) -> &[f64] {
        self.mean.as_slice()
    }

    fn window(&self) -> usize {
        5 + 10 * self.mean.len() / self.rates.weights.len()
    }

    pub async fn step(&mut self) {
        let (n, lambda) = (self.mean.len(), self.rates.weights.len());
        let normal = {
            let mut rng = self.probe.rng();
            DMatrix::from_fn(n, lambda, |_, _| rng.sample::<f64, _>(StandardNormal))
        };
        let mut steps = &self.root * normal;
        let mut positions = Vec::with_capacity(lambda);
        for step in steps.as_mut_slice().chunks_mut(n) {
            let axes = self.probe.space().axes().iter().zip(&self.mean).zip(step);
            positions.push(Vec::from_iter(axes.map(|((axis, mean), step)| {
                let position = (mean + self.sigma * *step).clamp(axis.low, axis.high);
                *step = (position - mean) / self.sigma;
                position
            })));
        }
        let samples = self.probe.score_all(positions, false).await;
        let order = ranking(&Score::costs(samples.iter().map(|sample| sample.score)));
        let (first, median) = (&samples[order[0]], samples[order[lambda / 2]].score);
        if first.score < self.best.score {
            self.best = first.clone();
        }
        self.generation += 1;
        if median < self.record.0 {
            self.record = (median, self.generation);
        }
        if self.history.len() == self.window() {
            self.history.pop_front();
        }
        self.history.push_back((first.score, median));
        self.adapt(steps.select_columns(&order));
    }

    /// `steps` holds the generation's y, best first.
    fn adapt(&mut self, steps: DMatrix<f64>) {
        let Rates { ref weights, mu_eff, c_sigma, d_sigma, c_c, c_1, c_mu } = self.rates;
        let (n, mu) = (self.mean.len() as f64, weights.len() / 2);
        let y_w = steps.columns(0, mu) * DVector::from_column_slice(&weights[..mu]);
        self.mean.axpy(self.sigma, &y_w, 1.0);
        let gain = |c: f64| (c * (2.0 - c) * mu_eff).sqrt();
        self.p_sigma.gemv(gain(c_sigma), &self.inverse_root, &y_w, 1.0 - c_sigma);
        let expected = n.sqrt() * (1.0 - 1.0 / (4.0 * n) + 1.0 / (21.0 * n * n));
        let drift = self.p_sigma.norm() / expected;
        self.sigma *= (c_sigma / d_sigma * (drift - 1.0)).min(1.0).exp();
        self.sigma = self.sigma.min(0.5 / self.widest);
        let warm = (1.0 - (1.0 - c_sigma).powi(2 * self.generation as i32)).sqrt();
        let h_sigma = f64::from(drift / warm < 1.4 + 2.0 / (n + 1.0));
        self.p_c.axpy(h_sigma * gain(c_c), &y_w, 1.0 - c_c);

        let (mut weighted, whitened) = (steps.clone(), &self.inverse_root * &steps);
        for (rank, mut step) in weighted.column_iter_mut().enumerate() {
            let length = whitened.column(rank).norm_squared().max(1e-9);
            step *= weights[rank] * if rank < mu { 1.0 } else { n / length };
        }
        let total: f64 = weights.iter().sum();
        let kept = 1.0 + c_1 * (1.0 - h_sigma) * c_c * (2.0 - c_c) - c_1 - c_mu * total;
        self.covariance.gemm(c_mu, &weighted, &steps.transpose(), kept);
        self.covariance.ger(c_1, &self.p_c, &self.p_c, 1.0);
        if self.generation.is_multiple_of((0.5 / (n * (c_1 + c_mu))).ceil() as usize) {
            self.decompose();
        }
    }

    fn decompose(&mut self) {
        let Some(eigen) = self.covariance.clone().try_symmetric_eigen(f64::EPSILON, 10_000) else {
            return;
        };
        let largest = eigen.eigenvalues.max().max(f64::MIN_POSITIVE);
        let deviations = eigen.eigenvalues.map(|variance| variance.max(1e-16 * largest).sqrt());
        let scaled = |factors: &DVector<f64>| {
            let mut columns = eigen.eigenvectors.clone();
            columns
                .column_iter_mut()
                .zip(factors)
                .for_each(|(mut column, &factor)| column *= factor);
            columns * eigen.eigenvectors.transpose()
        };
        (self.root, self.inverse_root) = (scaled(&deviations), scaled(&deviations.map(f64::recip)));
        self.widest = largest.sqrt();
    }

    /// The range of recent values, if all are feasible.
    fn unrest(&self) -> Option<f64> {
        let feasible = self.history.iter().all(|(first, _)| first.is_feasible());
        let values = self.history.iter().flat_map(|&(a, b)| [a, b]).filter(|s| s.is_feasible());
        let (low, high) = values.fold((f64::MAX, f64::MIN), |(low, high), score| {
            (low.min(score.value), high.max(score.value))
        });
        feasible.then_some(high - low)
    }

    /// The result, if the search has converged to within `grain`, stagnated, or cannot get under `bar`.
    pub fn verdict(&self, Brief { bar, grain, .. }: Brief) -> Option<Optimum> {
        let (value, unrest) =
            (self.best.score.value, self.unrest().filter(|_| self.history.len() == self.window()));
        let size = self.mean.amax().max(1e-6);
        let finish = if self.spread() < 1e-14 * size
            || unrest.is_some_and(|u| u <= grain.max(8.0 * f64::EPSILON * value.abs()))
        {
            Finish::Converged
        } else if unrest
            .is_some_and(|unrest| value.min(self.history[0].0.value - 10.0 * unrest) > bar)
        {
            Finish::Abandoned
        } else if self.generation > self.record.1 + 20 + 4 * self.window() {
            if self.spread() < 1e-6 { Finish::Converged } else { Finish::Rough }
        } else {
            return None;
        };
        // The best point may be a stray from the start, and no optimum.
        let strayed = distance(self.mean(), &self.best.position) > 1e-4 + 100.0 * self.spread();
        let finish = if strayed && unrest != Some(0.0) { Finish::Abandoned } else { finish };
        let mut optimum = Optimum::at(self.best.clone(), finish);
        optimum.radius = self.spread().clamp(1e-4 * size.min(1.0), 0.01);
        // A cloud squeezed flat may have stalled on the sloping floor of a sharp valley.
        optimum.doubtful = self.inverse_root.amax() * self.widest > 1e5;
        if finish == Finish::Converged {
            optimum.error = 10.0 * self.unrest().unwrap_or(0.0);
        }
        Some(optimum)
    }
}
