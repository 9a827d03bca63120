//! The Voigt profile: a Gaussian of deviation sigma, convolved with a Lorentzian of half-width gamma.
//!
//! An operation on the tape has at most two operands. Two are enough, because scaling x, sigma and
//! gamma together only divides the profile by that scale. The scale used is |x| + sigma + gamma,
//! which stays positive when either width is zero.

use std::f64::consts::{FRAC_1_PI, FRAC_2_SQRT_PI, SQRT_2};

use errorfunctions::ComplexErrorFunctions;
use num_complex::Complex64;

use super::operation::{Binary, Unary};
use super::tape::{Builder, Term};

/// 1 / sqrt(2 pi).
const GAUSSIAN_PEAK: f64 = FRAC_2_SQRT_PI / (2.0 * SQRT_2);
/// Where the wings begin: |x + i gamma|, in units of sigma.
const WINGS_FROM: f64 = 10.0;
/// Terms of the wings' series that reach full precision there. Further out it ends sooner.
const WING_TERMS: u32 = 25;

/// Puts `voigt(x, sigma, gamma)` on the tape.
pub fn lower(builder: &mut Builder, x: Term, sigma: Term, gamma: Term) -> Term {
    let distance = builder.unary(Unary::Abs, x);
    let total = builder.sum(&[distance, sigma, gamma]);
    // A negative scale would turn negative widths, which have no profile, into positive ones.
    let scale = builder.binary(Binary::Max, total, Term::constant(0.0));
    let [sigma, gamma] = [sigma, gamma].map(|width| builder.binary(Binary::Divide, width, scale));
    let scaled = builder.binary(Binary::ScaledVoigt, sigma, gamma);
    builder.binary(Binary::Divide, scaled, scale)
}

/// The profile at x = 1 - sigma - gamma.
pub fn scaled_value(sigma: f64, gamma: f64) -> f64 {
    Profile::scaled(sigma, gamma).value
}

/// The slopes of [`scaled_value`], in which x falls as either width grows.
pub fn scaled_slopes(sigma: f64, gamma: f64) -> [f64; 2] {
    let Profile { by_x, by_sigma, by_gamma, .. } = Profile::scaled(sigma, gamma);
    [by_sigma - by_x, by_gamma - by_x]
}

/// The value and slopes at one point.
struct Profile {
    value: f64,
    by_x: f64,
    by_sigma: f64,
    by_gamma: f64,
}

impl Profile {
    const UNDEFINED: Self =
        Self { value: f64::NAN, by_x: f64::NAN, by_sigma: f64::NAN, by_gamma: f64::NAN };

    fn scaled(sigma: f64, gamma: f64) -> Self {
        if ![sigma, gamma].iter().all(|width| (0.0..=1.0).contains(width)) {
            return Self::UNDEFINED;
        }
        let place = Complex64::new(1.0 - sigma - gamma, gamma);
        if place.norm_sqr() < (WINGS_FROM * sigma).powi(2) {
            Self::core(place, sigma)
        } else {
            Self::wing(place, sigma)
        }
    }

    /// The profile is the real part of an analytic function of `place`, which is x + i gamma. So
    /// one complex slope holds the slopes by both.
    fn real_part(value: Complex64, by_place: Complex64, by_sigma: Complex64) -> Self {
        Self { value: value.re, by_x: by_place.re, by_sigma: by_sigma.re, by_gamma: -by_place.im }
    }

    /// From the Faddeeva function w, whose slope is 2i / sqrt(pi) - 2 z w.
    fn core(place: Complex64, sigma: f64) -> Self {
        let (width, height) = (SQRT_2 * sigma, GAUSSIAN_PEAK / sigma);
        let z = place / width;
        let w = z.w();
        let slope = Complex64::new(0.0, FRAC_2_SQRT_PI) - 2.0 * z * w;
        Self::real_part(height * w, height / width * slope, -height / sigma * (w + z * slope))
    }

    /// From the asymptotic series i/pi * sum((2k - 1)!! sigma^2k / place^(2k + 1)). The slope of w
    /// cancels to nothing out here, and at sigma = 0 the first term is exactly the Lorentzian.
    fn wing(place: Complex64, sigma: f64) -> Self {
        let inverse = place.inv();
        let mut term = Complex64::new(0.0, FRAC_1_PI) * inverse;
        let negligible = f64::EPSILON * term.l1_norm();
        let [mut value, mut by_place, mut by_sigma] = [Complex64::ZERO; 3];
        for k in 0..WING_TERMS {
            let power = f64::from(2 * k + 1);
            value += term;
            by_place -= power * term * inverse;
            let next_over_sigma = power * sigma * term * inverse * inverse;
            by_sigma += (power + 1.0) * next_over_sigma;
            if term.l1_norm() < negligible {
                break;
            }
            term = sigma * next_over_sigma;
        }
        let mut profile = Self::real_part(value, by_place, by_sigma);
        // The series lacks the Gaussian's own tail, which is all there is as gamma nears zero.
        if place.im < sigma {
            let deviations = place.re / sigma;
            let tail = (-0.5 * deviations * deviations).exp() * GAUSSIAN_PEAK / sigma;
            profile.value += tail;
            profile.by_x -= tail * deviations / sigma;
            profile.by_sigma += (tail * deviations * deviations - tail) / sigma;
        }
        profile
    }
}
