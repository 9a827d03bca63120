//! CMA-ES with the active update, after Hansen's tutorial (arXiv 1604.00772). The symbols, and the
//! numbers in their formulas, are those of its table 1 and appendix A.

use nalgebra::{DMatrix, DVector};
use rand::RngExt;
use rand_distr::StandardNormal;

use crate::vector::log_rank_weight;

/// The deviation along the widest direction stays below this, or most points would be clamped.
const WIDEST_SPREAD: f64 = 0.5;
/// Variances below this share of the largest are rounding error.
const LEAST_VARIANCE: f64 = 1e-16;
/// Keeps a step that a bound cut to nothing from being divided by.
const LEAST_SQUARED_STEP: f64 = 1e-9;
/// Far more iterations than a finite matrix needs.
const EIGEN_ITERATIONS: usize = 10_000;

/// The default λ.
pub fn population(axes: usize) -> usize {
    4 + (3.0 * (axes as f64).ln()).max(2.0) as usize
}

struct Parameters {
    /// By rank: positive for the better half, and negative for the rest.
    weights: Vec<f64>,
    mu_eff: f64,
    c_sigma: f64,
    d_sigma: f64,
    c_c: f64,
    c_1: f64,
    c_mu: f64,
}

impl Parameters {
    fn new(n: f64, lambda: usize) -> Self {
        let mut weights: Vec<f64> = (0..lambda).map(|rank| log_rank_weight(rank, lambda)).collect();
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

pub struct Cma {
    parameters: Parameters,
    mean: DVector<f64>,
    sigma: f64,
    covariance: DMatrix<f64>,
    /// The square root of the covariance, its inverse, and its largest eigenvalue.
    root: DMatrix<f64>,
    inverse_root: DMatrix<f64>,
    widest: f64,
    p_sigma: DVector<f64>,
    p_c: DVector<f64>,
    /// The y of the points last asked for, a column each.
    steps: DMatrix<f64>,
    pub generation: usize,
}

impl Cma {
    pub fn new(mean: &[f64], sigma: f64, lambda: usize) -> Self {
        let n = mean.len();
        Self {
            parameters: Parameters::new(n as f64, lambda),
            mean: DVector::from_column_slice(mean),
            sigma,
            covariance: DMatrix::identity(n, n),
            root: DMatrix::identity(n, n),
            inverse_root: DMatrix::identity(n, n),
            widest: 1.0,
            p_sigma: DVector::zeros(n),
            p_c: DVector::zeros(n),
            steps: DMatrix::zeros(n, lambda),
            generation: 0,
        }
    }

    pub fn mean(&self) -> &[f64] {
        self.mean.as_slice()
    }

    /// The deviation along the widest direction.
    pub fn spread(&self) -> f64 {
        self.sigma * self.widest
    }

    /// About the widest deviation over the narrowest.
    pub fn elongation(&self) -> f64 {
        self.inverse_root.amax() * self.widest
    }

    /// The next generation. `bounds` gives the lowest and highest position along an axis.
    pub fn ask(
        &mut self,
        rng: &mut impl RngExt,
        bounds: impl Fn(usize) -> (f64, f64),
    ) -> Vec<Vec<f64>> {
        let (n, lambda) = self.steps.shape();
        let normal = DMatrix::from_fn(n, lambda, |_, _| rng.sample::<f64, _>(StandardNormal));
        self.steps = &self.root * normal;
        let place = |(axis, step): (usize, &mut f64)| {
            let (mean, (low, high)) = (self.mean[axis], bounds(axis));
            let position = (mean + self.sigma * *step).clamp(low, high);
            *step = (position - mean) / self.sigma;
            position
        };
        let steps = self.steps.as_mut_slice().chunks_mut(n);
        steps.map(|step| step.iter_mut().enumerate().map(place).collect()).collect()
    }

    /// `order` lists the points last asked for, best first.
    pub fn tell(&mut self, order: &[usize]) {
        let Parameters { ref weights, mu_eff, c_sigma, d_sigma, c_c, c_1, c_mu } = self.parameters;
        let (n, mu) = (self.mean.len() as f64, weights.len() / 2);
        let steps = self.steps.select_columns(order);
        self.generation += 1;
        let y_w = steps.columns(0, mu) * DVector::from_column_slice(&weights[..mu]);
        self.mean.axpy(self.sigma, &y_w, 1.0);

        let gain = |c: f64| (c * (2.0 - c) * mu_eff).sqrt();
        self.p_sigma.gemv(gain(c_sigma), &self.inverse_root, &y_w, 1.0 - c_sigma);
        let expected_norm = n.sqrt() * (1.0 - 1.0 / (4.0 * n) + 1.0 / (21.0 * n * n));
        let drift = self.p_sigma.norm() / expected_norm;
        self.sigma *= (c_sigma / d_sigma * (drift - 1.0)).min(1.0).exp();
        self.sigma = self.sigma.min(WIDEST_SPREAD / self.widest);
        let warm = (1.0 - (1.0 - c_sigma).powi(2 * self.generation as i32)).sqrt();
        let h_sigma = f64::from(drift / warm < 1.4 + 2.0 / (n + 1.0));
        self.p_c.axpy(h_sigma * gain(c_c), &y_w, 1.0 - c_c);

        let (mut weighted, whitened) = (steps.clone(), &self.inverse_root * &steps);
        for (rank, mut step) in weighted.column_iter_mut().enumerate() {
            let length = whitened.column(rank).norm_squared().max(LEAST_SQUARED_STEP);
            step *= weights[rank] * if rank < mu { 1.0 } else { n / length };
        }
        let total: f64 = weights.iter().sum();
        let kept = 1.0 + c_1 * (1.0 - h_sigma) * c_c * (2.0 - c_c) - c_1 - c_mu * total;
        self.covariance.gemm(c_mu, &weighted, &steps.transpose(), kept);
        self.covariance.ger(c_1, &self.p_c, &self.p_c, 1.0);
        // The covariance changes slowly, so its decomposition need not follow every generation.
        if self.generation.is_multiple_of((0.5 / (n * (c_1 + c_mu))).ceil() as usize) {
            self.decompose();
        }
    }

    fn decompose(&mut self) {
        let eigen = self.covariance.clone().try_symmetric_eigen(f64::EPSILON, EIGEN_ITERATIONS);
        let Some(eigen) = eigen else { return };
        let largest = eigen.eigenvalues.max().max(f64::MIN_POSITIVE);
        let deviations = eigen.eigenvalues.map(|v| v.max(LEAST_VARIANCE * largest).sqrt());
        let scaled = |factors: &DVector<f64>| {
            let mut columns = eigen.eigenvectors.clone();
            columns.column_iter_mut().zip(factors).for_each(|(mut column, &by)| column *= by);
            columns * eigen.eigenvectors.transpose()
        };
        (self.root, self.inverse_root) = (scaled(&deviations), scaled(&deviations.map(f64::recip)));
        self.widest = largest.sqrt();
    }
}

#[cfg(test)]
mod tests {
    use rand::SeedableRng;

    use super::*;
    use crate::vector::{distance, ranking};

    #[test]
    fn the_parameters_in_ten_variables_are_the_tutorials() {
        let parameters = Parameters::new(10.0, population(10));
        assert_eq!(parameters.weights.len(), 10);
        assert!(distance(&parameters.weights[..3], &[0.4563, 0.2708, 0.1622]) < 1e-4);
        assert!((parameters.mu_eff - 3.1673).abs() < 1e-4);
    }

    #[test]
    fn it_learns_the_shape_of_a_slanted_valley_and_finds_its_bottom() {
        let valley = |x: &Vec<f64>| (x[0] + x[1] - 1.0).powi(2) + 1e6 * (x[0] - x[1] + 0.4).powi(2);
        let mut rng = rand_chacha::ChaCha8Rng::seed_from_u64(1);
        let mut cma = Cma::new(&[0.9, 0.1], 0.2, population(2));
        for _ in 0..150 {
            let values: Vec<f64> = cma.ask(&mut rng, |_| (0.0, 1.0)).iter().map(valley).collect();
            cma.tell(&ranking(&values));
        }
        assert!(distance(cma.mean(), &[0.3, 0.7]) < 1e-7, "{:?}", cma.mean());
        assert!((100.0..5_000.0).contains(&cma.elongation()), "{}", cma.elongation());
    }
}
