//! Rarely used functions of single numbers, and the loops that keep them out of the hot code.

use std::f64::consts::FRAC_2_SQRT_PI;

use super::operation::lanes;

/// `function` in each lane, computed out of line.
#[inline(always)]
pub fn each<const L: usize>(x: &[f64; L], function: impl Fn(f64) -> f64) -> [f64; L] {
    each_pair(x, x, |x, _| [function(x)])[0]
}

/// As [`each`], for a function of two numbers with `N` results.
#[inline(always)]
pub fn each_pair<const L: usize, const N: usize>(
    a: &[f64; L],
    b: &[f64; L],
    function: impl Fn(f64, f64) -> [f64; N],
) -> [[f64; L]; N] {
    // The results are copied on purpose. If the call wrote them in place, the results of every
    // other operation would have to pass through memory too, which slows a tape by a fifth.
    let by_lane = out_of_line(a, b, function);
    let mut results = [[0.0; L]; N];
    for (n, result) in results.iter_mut().enumerate() {
        *result = lanes!(|l| by_lane[l][n]);
    }
    results
}

#[cold]
#[inline(never)]
fn out_of_line<const L: usize, const N: usize>(
    a: &[f64; L],
    b: &[f64; L],
    function: impl Fn(f64, f64) -> [f64; N],
) -> [[f64; N]; L] {
    std::array::from_fn(|l| function(a[l], b[l]))
}

pub fn erf_slope(x: f64) -> f64 {
    FRAC_2_SQRT_PI * (-x * x).exp()
}

/// Unlike `signum`, it is zero at zero.
pub fn sign(x: f64) -> f64 {
    if x == 0.0 { 0.0 } else { x.signum() }
}

/// The remainder with the sign of `b`. That of `%` has the sign of `a`.
pub fn modulo(a: f64, b: f64) -> f64 {
    let remainder = a % b;
    if sign(remainder) == -sign(b) { remainder + b } else { remainder.copysign(b) }
}

/// The quotient comes from the remainder, since `a / b` can round up to the next whole number.
pub fn modulo_slopes(a: f64, b: f64) -> [f64; 2] {
    [1.0, -((a - modulo(a, b)) / b).round()]
}

/// The standard `hypot` is infinite if one side is, even when the other is NaN.
pub fn hypot(a: f64, b: f64) -> f64 {
    if a.is_nan() || b.is_nan() { f64::NAN } else { a.hypot(b) }
}
