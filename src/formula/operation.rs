//! The elementary functions: for each, its names, value and slope.

use std::f64::consts::{LN_2, LN_10};

use statrs::function::gamma::digamma;

use super::special::{self, each, each_pair};
use super::{kernels, voigt};

/// `[expression; L]`, as a plain loop that the compiler vectorises in the caller's instruction set.
macro_rules! lanes {
    (|$lane:ident| $value:expr) => {{
        let mut values = [0.0; L];
        for ($lane, value) in values.iter_mut().enumerate() {
            *value = $value;
        }
        values
    }};
}
pub(super) use lanes;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Unary {
    Sin,
    Cos,
    Tan,
    Asin,
    Acos,
    Atan,
    Sinh,
    Cosh,
    Tanh,
    Exp,
    Log,
    Log10,
    Sqrt,
    Abs,
    Floor,
    Ceil,
    Round,
    Erf,
    Erfc,
    Gamma,
    LogGamma,
    Sign,
    Expm1,
    Log1p,
    Log2,
    Cbrt,
}

impl Unary {
    pub const NAMED: [(&str, Unary); 30] = [
        ("sin", Self::Sin),
        ("cos", Self::Cos),
        ("tan", Self::Tan),
        ("asin", Self::Asin),
        ("arcsin", Self::Asin),
        ("acos", Self::Acos),
        ("arccos", Self::Acos),
        ("atan", Self::Atan),
        ("arctan", Self::Atan),
        ("sinh", Self::Sinh),
        ("cosh", Self::Cosh),
        ("tanh", Self::Tanh),
        ("exp", Self::Exp),
        ("log", Self::Log),
        ("ln", Self::Log),
        ("log10", Self::Log10),
        ("sqrt", Self::Sqrt),
        ("abs", Self::Abs),
        ("floor", Self::Floor),
        ("ceil", Self::Ceil),
        ("round", Self::Round),
        ("erf", Self::Erf),
        ("erfc", Self::Erfc),
        ("gamma", Self::Gamma),
        ("lgamma", Self::LogGamma),
        ("sign", Self::Sign),
        ("expm1", Self::Expm1),
        ("log1p", Self::Log1p),
        ("log2", Self::Log2),
        ("cbrt", Self::Cbrt),
    ];

    #[inline(always)]
    pub fn value<const L: usize>(self, x: &[f64; L]) -> [f64; L] {
        match self {
            Self::Sin => kernels::sin(x),
            Self::Cos => kernels::cos(x),
            Self::Tan => x.map(f64::tan),
            Self::Asin => x.map(f64::asin),
            Self::Acos => x.map(f64::acos),
            Self::Atan => x.map(f64::atan),
            Self::Sinh => x.map(f64::sinh),
            Self::Cosh => x.map(f64::cosh),
            Self::Tanh => x.map(f64::tanh),
            Self::Exp => kernels::exp(x),
            Self::Log => x.map(f64::ln),
            Self::Log10 => x.map(f64::log10),
            Self::Sqrt => lanes!(|l| x[l].sqrt()),
            Self::Abs => lanes!(|l| x[l].abs()),
            Self::Floor => lanes!(|l| x[l].floor()),
            Self::Ceil => lanes!(|l| x[l].ceil()),
            Self::Round => x.map(f64::round),
            Self::Erf => each(x, libm::erf),
            Self::Erfc => each(x, libm::erfc),
            Self::Gamma => each(x, libm::tgamma),
            Self::LogGamma => each(x, libm::lgamma),
            Self::Sign => each(x, special::sign),
            Self::Expm1 => each(x, f64::exp_m1),
            Self::Log1p => each(x, f64::ln_1p),
            Self::Log2 => each(x, f64::log2),
            Self::Cbrt => each(x, f64::cbrt),
        }
    }

    /// The derivative at `x`, where the value is `y`.
    #[inline(always)]
    pub fn slope<const L: usize>(self, x: &[f64; L], y: &[f64; L]) -> [f64; L] {
        match self {
            Self::Sin => kernels::cos(x),
            Self::Cos => kernels::sin(&lanes!(|l| -x[l])),
            Self::Tan => lanes!(|l| 1.0 + y[l] * y[l]),
            Self::Asin => lanes!(|l| 1.0 / (1.0 - x[l] * x[l]).sqrt()),
            Self::Acos => lanes!(|l| -1.0 / (1.0 - x[l] * x[l]).sqrt()),
            Self::Atan => lanes!(|l| 1.0 / (1.0 + x[l] * x[l])),
            Self::Sinh => x.map(f64::cosh),
            Self::Cosh => x.map(f64::sinh),
            Self::Tanh => lanes!(|l| 1.0 - y[l] * y[l]),
            Self::Exp => *y,
            Self::Log => lanes!(|l| 1.0 / x[l]),
            Self::Log10 => lanes!(|l| 1.0 / (x[l] * LN_10)),
            Self::Sqrt => lanes!(|l| 0.5 / y[l]),
            Self::Abs => lanes!(|l| f64::from(x[l] > 0.0) - f64::from(x[l] < 0.0)),
            Self::Floor | Self::Ceil | Self::Round | Self::Sign => [0.0; L],
            Self::Erf => each(x, special::erf_slope),
            Self::Erfc => each(x, |x| -special::erf_slope(x)),
            Self::Gamma => each_pair(x, y, |x, y| [y * digamma(x)])[0],
            Self::LogGamma => each(x, digamma),
            Self::Expm1 => each(x, f64::exp),
            Self::Log1p => each(x, |x| 1.0 / (1.0 + x)),
            Self::Log2 => each(x, |x| 1.0 / (x * LN_2)),
            Self::Cbrt => each(y, |y| 1.0 / (3.0 * y * y)),
        }
    }
}

/// Comparisons give 1 or 0. Every operation but a power of 1 or to 0 passes NaN on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Binary {
    Multiply,
    Divide,
    Power,
    Atan2,
    Min,
    Max,
    Less,
    AtMost,
    Equal,
    Modulo,
    Hypot,
    /// The Voigt profile of the widths `a` and `b`, at x = 1 - a - b: see [`voigt`].
    ScaledVoigt,
}

impl Binary {
    pub const NAMED: [(&str, Binary); 6] = [
        ("atan2", Self::Atan2),
        ("pow", Self::Power),
        ("min", Self::Min),
        ("max", Self::Max),
        ("mod", Self::Modulo),
        ("hypot", Self::Hypot),
    ];

    #[inline(always)]
    pub fn value<const L: usize>(self, a: &[f64; L], b: &[f64; L]) -> [f64; L] {
        let truth = |l: usize, holds: bool| {
            if a[l].is_nan() || b[l].is_nan() { f64::NAN } else { f64::from(holds) }
        };
        match self {
            Self::Multiply => lanes!(|l| a[l] * b[l]),
            Self::Divide => lanes!(|l| a[l] / b[l]),
            Self::Power => lanes!(|l| a[l].powf(b[l])),
            Self::Atan2 => lanes!(|l| a[l].atan2(b[l])),
            Self::Min => lanes!(|l| if a[l] <= b[l] || a[l].is_nan() { a[l] } else { b[l] }),
            Self::Max => lanes!(|l| if a[l] >= b[l] || a[l].is_nan() { a[l] } else { b[l] }),
            Self::Less => lanes!(|l| truth(l, a[l] < b[l])),
            Self::AtMost => lanes!(|l| truth(l, a[l] <= b[l])),
            Self::Equal => lanes!(|l| truth(l, a[l] == b[l])),
            Self::Modulo => each_pair(a, b, |a, b| [special::modulo(a, b)])[0],
            Self::Hypot => each_pair(a, b, |a, b| [special::hypot(a, b)])[0],
            Self::ScaledVoigt => each_pair(a, b, |a, b| [voigt::scaled_value(a, b)])[0],
        }
    }

    /// The derivatives by `a` and by `b`, where the value is `y`.
    #[inline(always)]
    pub fn slopes<const L: usize>(self, a: &[f64; L], b: &[f64; L], y: &[f64; L]) -> [[f64; L]; 2] {
        match self {
            Self::Multiply => [*b, *a],
            Self::Divide => [lanes!(|l| 1.0 / b[l]), lanes!(|l| -y[l] / b[l])],
            Self::Power => [
                lanes!(|l| b[l] * if a[l] == 0.0 { a[l].powf(b[l] - 1.0) } else { y[l] / a[l] }),
                lanes!(|l| y[l] * a[l].ln()),
            ],
            Self::Atan2 => {
                let norm = lanes!(|l| a[l] * a[l] + b[l] * b[l]);
                [lanes!(|l| b[l] / norm[l]), lanes!(|l| -a[l] / norm[l])]
            }
            Self::Min | Self::Max => {
                [lanes!(|l| f64::from(y[l] == a[l])), lanes!(|l| f64::from(y[l] != a[l]))]
            }
            Self::Less | Self::AtMost | Self::Equal => [[0.0; L]; 2],
            Self::Modulo => each_pair(a, b, special::modulo_slopes),
            Self::Hypot => [lanes!(|l| a[l] / y[l]), lanes!(|l| b[l] / y[l])],
            Self::ScaledVoigt => each_pair(a, b, voigt::scaled_slopes),
        }
    }
}

/// `then` where `condition` is 1, `otherwise` where it is 0, and undefined where it is.
#[inline(always)]
pub fn choose(condition: f64, then: f64, otherwise: f64) -> f64 {
    let chosen = if condition == 0.0 { otherwise } else { then };
    if condition.is_nan() { condition } else { chosen }
}
