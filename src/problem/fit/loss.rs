//! What a row's misfit costs.

use std::f64::consts::TAU;

use super::{Dispersion, ErrorModel, Fit, OBSERVED, RESIDUAL};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Loss {
    Squares,
    /// The deviance of counts.
    Poisson,
    /// Squares up to this scale. Beyond it the cost grows in proportion, or as the logarithm.
    Huber(f64),
    Cauchy(f64),
    /// The model is a row's log-density, and costs minus that.
    Likelihood,
}

/// A row as Gauss-Newton sees it. With `slope` the residual's, the cost's gradient is
/// 2·`weight`·`residual`·slope, and its second derivative is about 2·`weight`·slope².
pub(super) struct Weighed {
    pub cost: f64,
    pub weight: f64,
    pub residual: f64,
}

impl Loss {
    #[inline(always)]
    pub(super) fn weigh(self, residual: f64, fitted: f64, weight: f64) -> Weighed {
        let square = weight * residual * residual;
        let (cost, factor) = match self {
            Self::Squares => (square, 1.0),
            Self::Huber(scale) if square <= scale * scale => (square, 1.0),
            Self::Huber(scale) => (scale * (2.0 * square.sqrt() - scale), scale / square.sqrt()),
            Self::Cauchy(scale) => {
                let ratio = square / (scale * scale);
                (scale * scale * ratio.ln_1p(), 1.0 / (1.0 + ratio))
            }
            Self::Poisson if fitted < 0.0 => (f64::NAN, 0.0),
            Self::Poisson => {
                let count = fitted + residual;
                let surprise = if count > 0.0 { count * (residual / fitted).ln_1p() } else { 0.0 };
                (
                    2.0 * weight * (surprise - residual),
                    if fitted.is_normal() { fitted.recip() } else { 0.0 },
                )
            }
            Self::Likelihood => {
                return Weighed { cost: -weight * residual, weight, residual: -0.5 };
            }
        };
        Weighed { cost, weight: weight * factor, residual }
    }

    /// Of a robust loss: half the cost's first and second derivatives by a weighted residual.
    fn influence(self, residual: f64) -> (f64, f64) {
        let weight = self.weigh(residual, 0.0, 1.0).weight;
        let bend = match self {
            Self::Huber(_) => f64::from(weight == 1.0),
            _ => weight * (2.0 * weight - 1.0),
        };
        (weight * residual, bend)
    }

    /// Of the slopes from which the errors follow. A likelihood's second derivatives are differences.
    pub fn precision(self) -> f64 {
        const ROOT_OF_DIFFERENCES: f64 = 1e-4;
        if self == Self::Likelihood { ROOT_OF_DIFFERENCES } else { ErrorModel::EXACT }
    }

    pub fn is_robust(self) -> bool {
        matches!(self, Self::Huber(_) | Self::Cauchy(_))
    }

    /// What users call the value.
    pub fn name(self, has_known_errors: bool) -> &'static str {
        match self {
            Self::Squares if has_known_errors => "chi-square",
            Self::Squares => "sum of squares",
            Self::Poisson => "deviance",
            Self::Huber(_) => "Huber loss",
            Self::Cauchy(_) => "Cauchy loss",
            Self::Likelihood => "minus log-likelihood",
        }
    }
}

impl Fit {
    /// Each row's residual, times the root of its weight.
    pub fn weighted_residuals(&self, point: &[f64]) -> Vec<f64> {
        let of_series = self.series.iter().flat_map(|series| {
            series.values(RESIDUAL, (&self.parameters, point)).into_iter().zip(&series.weights)
        });
        of_series.map(|(residual, weight)| residual * weight.sqrt()).collect()
    }

    /// The mean of a robust loss's bend, and the sum of squares that gives its errors (Huber, 1981, 7.6).
    pub(super) fn robust_scatter(&self, point: &[f64]) -> (f64, f64) {
        let influences: Vec<_> =
            self.weighted_residuals(point).into_iter().map(|r| self.loss.influence(r)).collect();
        let sum = |term: &dyn Fn(f64, f64) -> f64| {
            influences.iter().map(|&(pull, bend)| term(pull, bend)).sum::<f64>()
        };
        let rows = influences.len() as f64;
        let mean = (sum(&|_, bend| bend) / rows).max(rows.recip());
        let correction = 1.0
            + point.len() as f64 * sum(&|_, bend| (bend - mean).powi(2)) / (rows * mean).powi(2);
        (mean, correction * correction * sum(&|pull, _| pull * pull) / mean)
    }

    /// `value` is the fit's at `point`.
    pub fn dispersion(&self, point: &[f64], value: f64) -> Dispersion {
        match self.loss {
            Loss::Squares if !self.has_known_errors => Dispersion::Estimated(value),
            Loss::Squares | Loss::Poisson => Dispersion::Known(1.0),
            Loss::Likelihood => Dispersion::Known(0.5),
            Loss::Huber(_) | Loss::Cauchy(_) => Dispersion::Estimated(self.robust_scatter(point).1),
        }
    }

    /// Minus twice the log-likelihood, and how many parameters it has besides the model's. A robust loss
    /// has none.
    pub fn deviance(&self, point: &[f64], value: f64) -> Option<(f64, usize)> {
        let weights = self.series.iter().flat_map(|series| &series.weights);
        let by_weights = || -weights.clone().map(|weight| weight.ln()).sum::<f64>();
        let saturated = |(count, weight): (f64, &f64)| {
            2.0 * weight
                * (count + libm::lgamma(count + 1.0) - count * count.max(f64::MIN_POSITIVE).ln())
        };
        Some(match self.loss {
            Loss::Squares if self.has_known_errors => {
                (value + self.rows() as f64 * TAU.ln() + by_weights(), 0)
            }
            Loss::Squares => (normal_deviance(self.rows(), value) + by_weights(), 1),
            Loss::Poisson => {
                let counts = self
                    .series
                    .iter()
                    .flat_map(|series| series.values(OBSERVED, (&self.parameters, point)));
                (value + counts.zip(weights.clone()).map(saturated).sum::<f64>(), 0)
            }
            Loss::Likelihood => (2.0 * value, 0),
            Loss::Huber(_) | Loss::Cauchy(_) => return None,
        })
    }
}

/// Minus twice the log-likelihood of residuals whose variance is estimated from them.
pub fn normal_deviance(rows: usize, sum_of_squares: f64) -> f64 {
    rows as f64 * (1.0 + (TAU * sum_of_squares / rows as f64).ln())
}
