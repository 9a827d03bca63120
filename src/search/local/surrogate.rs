//! A quadratic model of one output around a centre, from calls at any distance and with any noise.
//!
//! It is a Gaussian process whose kernel is a Taylor series. The constant and the slopes are free, the
//! curvature is drawn to zero, and higher powers take up what a quadratic cannot, so that
//! far calls count for little. How large those are follows from the likelihood.

use nalgebra::{DMatrix, DVector};

/// The calls, as seen from the centre in units of the region.
pub struct Design {
    /// A row per point.
    pub offsets: DMatrix<f64>,
    products: DMatrix<f64>,
    /// Each one's share of the noise's variance.
    variances: Vec<f64>,
}

impl Design {
    /// `calls` says of how many each point's value is the mean.
    pub fn new(offsets: DMatrix<f64>, calls: impl Iterator<Item = f64>) -> Self {
        let products = &offsets * offsets.transpose();
        // Noise may grow with the value, and so with the distance.
        let variances =
            calls.enumerate().map(|(i, calls)| products[(i, i)].max(1.0).powi(2) / calls).collect();
        Self { offsets, products, variances }
    }
}

/// How unlike a quadratic the ground is, relative to its curvature.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Roughness {
    /// The ratio of each derivative to the one before.
    bending: f64,
    noise: f64,
}

impl Default for Roughness {
    fn default() -> Self {
        Self { bending: 1.0, noise: Self::NOISES.0 }
    }
}

impl Roughness {
    const NOISES: (f64, f64) = (1e-6, 30.0);
    const BENDINGS: (f64, f64) = (1e-4, 10.0);
    pub const NOISY: Self = Self { bending: 0.3, noise: 0.01 };

    /// Those to try next. The first two have the same noise.
    pub fn neighbours(self) -> [Self; 4] {
        const FACTOR: f64 = 3.0;
        let bent = |factor: f64| Self {
            bending: (self.bending * factor).clamp(Self::BENDINGS.0, Self::BENDINGS.1),
            ..self
        };
        let noisy = |factor: f64| Self {
            noise: (self.noise * factor).clamp(Self::NOISES.0, Self::NOISES.1),
            ..self
        };
        [bent(FACTOR), bent(FACTOR.recip()), noisy(FACTOR), noisy(FACTOR.recip())]
    }
}

#[derive(Clone)]
pub struct Quadratic {
    pub value: f64,
    pub gradient: DVector<f64>,
    pub hessian: DMatrix<f64>,
    /// A square root of the covariance of the value and the slopes.
    pub doubt: DMatrix<f64>,
    /// Their typical size at the rim of the region.
    pub higher_powers: f64,
    pub roughness: Roughness,
    /// Minus twice the restricted log-likelihood.
    deviance: f64,
}

impl Quadratic {
    /// The likeliest among these roughnesses. `noise` is one call's deviation, or zero.
    pub fn fit(
        design: &Design,
        values: &DVector<f64>,
        noise: f64,
        candidates: impl IntoIterator<Item = Roughness>,
    ) -> Option<Self> {
        let changes = values.add_scalar(-values[0]);
        let size = changes.amax().max(noise).max(f64::MIN_POSITIVE);
        let fits = candidates.into_iter().filter_map(|roughness| {
            Self::with(design, &(&changes / size), noise / size, roughness)
        });
        let fit = fits.reduce(Self::likelier)?;
        Some(Self {
            value: values[0] + size * fit.value,
            gradient: size * fit.gradient,
            hessian: size * fit.hessian,
            doubt: size * fit.doubt,
            higher_powers: size * fit.higher_powers,
            ..fit
        })
        .filter(|fit| fit.gradient.iter().chain(&fit.hessian).all(|x| x.is_finite()))
    }

    pub fn likelier(self, other: Self) -> Self {
        if other.deviance < self.deviance { other } else { self }
    }

    fn with(
        design: &Design,
        values: &DVector<f64>,
        known_noise: f64,
        roughness: Roughness,
    ) -> Option<Self> {
        /// Holds a slope at zero if no call has varied it.
        const SLOPE_RIDGE: f64 = 1e-7;
        /// Of each point's variance, against rounding.
        const JITTER: f64 = 1e-12;
        let (Design { offsets, products, variances }, Roughness { bending, noise }) =
            (design, roughness);
        let ((count, axes), b) = (offsets.shape(), bending * bending);
        let mut kernel = products.map(|s| s * s / 4.0 * (1.0 + b * s / 9.0 * (1.0 + b * s / 16.0)));
        for (i, variance) in variances.iter().enumerate() {
            kernel[(i, i)] += JITTER * kernel[(i, i)] + noise * noise * variance;
        }
        let factor = kernel.cholesky()?.unpack_dirty();
        // The columns are the constant, the slopes and the values, so one QR solves and leaves the residual.
        let mut columns = offsets.clone().insert_column(0, 1.0).insert_column(1 + axes, 0.0);
        columns.set_column(1 + axes, values);
        factor.solve_lower_triangular_mut(&mut columns);
        let mut ridged = columns.clone().insert_rows(count, axes + 1, 0.0);
        (0..axes).for_each(|axis| ridged[(count + axis, 1 + axis)] = SLOPE_RIDGE);
        let r = ridged.qr().unpack_r();
        let inverse = r
            .view((0, 0), (1 + axes, 1 + axes))
            .solve_upper_triangular(&DMatrix::identity(1 + axes, 1 + axes))?;
        let linear = &inverse * r.view((0, 1 + axes), (1 + axes, 1));
        let mut weights = columns.columns(1 + axes, 1) - columns.columns(0, 1 + axes) * &linear;
        factor.tr_solve_lower_triangular_mut(&mut weights);

        let freedom = count.saturating_sub(1 + axes).max(1) as f64;
        let misfit = r[(1 + axes, 1 + axes)].powi(2);
        let variance =
            if known_noise > 0.0 { (known_noise / noise).powi(2) } else { misfit / freedom }
                .max(f64::MIN_POSITIVE);
        let pivots = factor
            .diagonal()
            .iter()
            .chain(r.diagonal().iter().take(1 + axes))
            .map(|pivot| pivot.abs().ln())
            .sum::<f64>();
        let weighted = DMatrix::from_fn(count, axes, |i, j| weights[i] * offsets[(i, j)] / 2.0);
        Some(Self {
            value: linear[0],
            gradient: linear.column(0).rows(1, axes).into(),
            hessian: offsets.tr_mul(&weighted),
            doubt: variance.sqrt() * inverse,
            higher_powers: (variance * b / 36.0 * (1.0 + b / 16.0)).sqrt(),

            roughness,
            deviance: misfit / variance + freedom * variance.ln() + 2.0 * pivots,
        })
    }

    /// Another model that the calls would support, given a standard normal number for each of its doubts.
    pub fn perturbed(&self, draws: &DVector<f64>) -> Self {
        let errors = &self.doubt * draws;
        Self {
            value: self.value + errors[0],
            gradient: &self.gradient + errors.rows(1, self.gradient.len()),
            ..self.clone()
        }
    }

    /// From the centre to `offset`.
    pub fn change(&self, offset: &DVector<f64>) -> f64 {
        offset.dot(&(&self.gradient + &self.hessian * offset / 2.0))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn enough_calls_give_a_quadratic_exactly() {
        let offsets = DMatrix::from_fn(12, 2, |i, j| ((3 * i + 7 * j * i) as f64).sin());
        let value = |x: f64, y: f64| 5.0 + x - 2.0 * y + 3.0 * x * x + x * y;
        let values = DVector::from_fn(12, |i, _| value(offsets[(i, 0)], offsets[(i, 1)]));
        let roughnesses = [1.0, 1e-4].map(|bending| Roughness { bending, ..Roughness::default() });
        let design = Design::new(offsets, std::iter::repeat_n(1.0, 12));
        let fit = Quadratic::fit(&design, &values, 0.0, roughnesses).unwrap();
        assert!(
            (fit.value + fit.change(&DVector::from_vec(vec![0.5, -0.4])) - value(0.5, -0.4)).abs()
                < 1e-6
        );
        assert!(fit.higher_powers < 1e-3);
    }
}
