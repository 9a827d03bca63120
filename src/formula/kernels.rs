//! Sine, cosine and the exponential without branches, so that they vectorise.
//!
//! They use no fused multiply-add, so a point has the same value in any lane of any batch on any
//! processor. Arguments outside the range of the fast reduction go to the standard library.

use std::f64::consts::{FRAC_2_PI, FRAC_PI_2, LN_2, LOG2_E};

/// Adding this rounds to a whole number, and leaves that number in the low bits.
const ROUNDER: f64 = (3u64 << 51) as f64;

/// `value` in two parts, each of which multiplies exactly by a whole number below 2^20.
const fn split(value: f64) -> (f64, f64) {
    let head = f64::from_bits(value.to_bits() >> 20 << 20);
    (head, value - head)
}

/// ±1/k! for k = first, first + stride, ...
const fn taylor<const N: usize>(first: usize, stride: usize, alternating: bool) -> [f64; N] {
    let mut coefficients = [0.0; N];
    let (mut term, mut k, mut factorial) = (0, 0, 1.0);
    while term < N {
        while k < first + term * stride {
            k += 1;
            factorial *= k as f64;
        }
        coefficients[term] = if alternating && term % 2 == 0 { -1.0 } else { 1.0 } / factorial;
        term += 1;
    }
    coefficients
}

#[inline(always)]
fn polynomial<const N: usize>(coefficients: [f64; N], x: f64) -> f64 {
    let mut sum = coefficients[N - 1];
    for term in (0..N - 1).rev() {
        sum = sum * x + coefficients[term];
    }
    sum
}

/// sin(x + quarter_turns · π/2)
#[inline(always)]
fn turned_sine(x: f64, quarter_turns: u64) -> f64 {
    const HALF_PI: (f64, f64) = split(FRAC_PI_2);
    const HALF_PI_REMAINDER: f64 = 6.123_233_995_736_766e-17;
    let rounded = x * FRAC_2_PI + ROUNDER;
    let k = rounded - ROUNDER;
    let r = x - k * HALF_PI.0 - k * HALF_PI.1 - k * HALF_PI_REMAINDER;
    let square = r * r;
    let sine = r + r * square * polynomial(const { taylor::<8>(3, 2, true) }, square);
    let cosine = 1.0 + square * polynomial(const { taylor::<8>(2, 2, true) }, square);
    let quadrant = rounded.to_bits().wrapping_add(quarter_turns);
    let magnitude = if quadrant & 1 == 0 { sine } else { cosine };
    f64::from_bits(magnitude.to_bits() ^ ((quadrant & 2) << 62))
}

#[inline(always)]
fn exponential(x: f64) -> f64 {
    const LN2: (f64, f64) = split(LN_2);
    const LN2_REMAINDER: f64 = 2.319_046_813_846_299_6e-17;
    let rounded = x * LOG2_E + ROUNDER;
    let k = rounded - ROUNDER;
    let r = x - k * LN2.0 - k * (LN2.1 + LN2_REMAINDER);
    let near_one = 1.0 + (r + r * r * polynomial(const { taylor::<12>(2, 1, false) }, r));
    let value = near_one * f64::from_bits(rounded.to_bits().wrapping_add(1023) << 52);
    if x < UNDERFLOW { 0.0 } else { value }
}

const UNDERFLOW: f64 = -746.0;

/// Defines a function over lanes from a fast kernel, where that is wrong, and the exact function.
macro_rules! lanewise {
    ($name:ident, |$x:ident| $fast:expr, unless $outside:expr) => {
        #[inline(always)]
        pub fn $name<const L: usize>(arguments: &[f64; L]) -> [f64; L] {
            let mut values = [0.0; L];
            let mut any_outside = false;
            for (value, &$x) in values.iter_mut().zip(arguments) {
                *value = $fast;
                any_outside |= $outside;
            }
            if any_outside {
                for (value, &$x) in values.iter_mut().zip(arguments) {
                    if $outside {
                        *value = $x.$name();
                    }
                }
            }
            values
        }
    };
}

lanewise!(sin, |x| turned_sine(x, 0), unless x.abs() > 1e6);
lanewise!(cos, |x| turned_sine(x, 1), unless x.abs() > 1e6);
lanewise!(exp, |x| exponential(x), unless(x.abs() > 700.0) & (x >= UNDERFLOW));
