//! For each elementary function: all its values over an interval, its slopes there, and which arguments
//! can give a value. A function is taken only where it is defined.

use std::f64::consts::{FRAC_2_SQRT_PI, FRAC_PI_2, LN_2, LN_10, PI, TAU};

use super::Interval;
use crate::formula::{Binary, Unary};

/// `libm`'s functions are within two last places of the truth, and its gamma and error functions within
/// this share, or as much beside a zero of the logarithm.
const PLACES: f64 = 4.0;
const SPECIAL_PLACES: f64 = 4_096.0;
const UNIT: Interval = Interval::new(-1.0, 1.0);
/// Gamma is least, on the positive numbers, between these; and is no less than this.
const GAMMA_TURN: Interval = Interval::new(1.461_632_14, 1.461_632_15);
const LEAST_GAMMA: f64 = 0.885_603_194;

/// The values of a function, and whether it is defined and continuous in and just around the interval.
pub type Enclosure = (Interval, bool);

fn rising(x: Interval, function: fn(f64) -> f64) -> Interval {
    if x.is_empty() {
        return Interval::EMPTY;
    }
    let low = function(x.low);
    Interval::new(low, if x.is_point() { low } else { function(x.high) }).widened(PLACES)
}

/// The same for a function that keeps the sign of its argument.
fn odd(x: Interval, function: fn(f64) -> f64) -> Interval {
    rising(x, function).meet(Interval::new(
        if x.low >= 0.0 { 0.0 } else { f64::NEG_INFINITY },
        if x.high <= 0.0 { 0.0 } else { f64::INFINITY },
    ))
}

fn exp(x: Interval) -> Interval {
    rising(x, libm::exp).meet(Interval::POSITIVE)
}

fn log(x: Interval) -> Interval {
    rising(x.meet(Interval::POSITIVE), libm::log)
}

/// Whether `x` may hold `first` plus a multiple of `period`.
fn may_reach(x: Interval, first: f64, period: f64) -> bool {
    let [low, high] = [x.low, x.high].map(|end| (end - first) / period);
    let doubt = 8.0 * f64::EPSILON * (low.abs().max(high.abs()) + 1.0);
    !doubt.is_finite() || (high + doubt).floor() >= low - doubt
}

/// A sine or a cosine, whose first peak is at `crest`.
fn wave(x: Interval, function: fn(f64) -> f64, crest: f64) -> Interval {
    let (has_peak, has_trough) = (may_reach(x, crest, TAU), may_reach(x, crest + PI, TAU));
    if has_peak && has_trough {
        return UNIT;
    }
    let first = function(x.low);
    let ends = Interval::point(first)
        .hull(Interval::point(if x.is_point() { first } else { function(x.high) }))
        .widened(PLACES)
        .meet(UNIT);
    Interval::new(if has_trough { -1.0 } else { ends.low }, if has_peak { 1.0 } else { ends.high })
}

fn steps(x: Interval, function: fn(f64) -> f64) -> Enclosure {
    let around = x.widened(1.0);
    (
        Interval::new(function(x.low), function(x.high)),
        function(around.low) == function(around.high),
    )
}

/// Gamma or its logarithm, which is no less than `least`. Nothing is claimed left of zero.
fn gamma(x: Interval, function: fn(f64) -> f64, least: f64) -> Enclosure {
    if x.low <= 0.0 || !x.is_finite() {
        return (Interval::ALL, false);
    }
    let ends = Interval::point(function(x.low))
        .hull(Interval::point(function(x.high)))
        .widened(SPECIAL_PLACES)
        + UNIT * Interval::point(SPECIAL_PLACES * f64::EPSILON);
    (if x.meet(GAMMA_TURN).is_empty() { ends } else { Interval::new(least, ends.high) }, true)
}

/// Between log x − 1/x and log x − 1/2x (Alzer, 1997), at an argument moved up to where those are close.
fn digamma(x: Interval) -> Interval {
    const SHIFT: u8 = 12;
    let at = |end: f64| {
        let shifted = |by: u8| Interval::point(end) + Interval::point(by.into());
        (0..SHIFT)
            .fold(log(shifted(SHIFT)) - Interval::new(0.5, 1.0) / shifted(SHIFT), |sum, by| {
                sum - Interval::ONE / shifted(by)
            })
    };
    Interval::new(at(x.low).low, at(x.high).high)
}

pub fn unary(function: Unary, x: Interval) -> Enclosure {
    let logarithm = |function| (rising(x.meet(Interval::POSITIVE), function), x.low > 0.0);
    let is_inside_unit = x.magnitude() < 1.0;
    let everywhere = match function {
        Unary::Sin => wave(x, libm::sin, FRAC_PI_2),
        Unary::Cos => wave(x, libm::cos, 0.0),
        Unary::Tan if may_reach(x, FRAC_PI_2, PI) => return (Interval::ALL, false),
        Unary::Tan => rising(x, libm::tan),
        Unary::Asin => return (odd(x.meet(UNIT), libm::asin), is_inside_unit),
        Unary::Acos => {
            return (
                rising(-x.meet(UNIT), |x| libm::acos(-x)).meet(Interval::POSITIVE),
                is_inside_unit,
            );
        }
        Unary::Atan => odd(x, libm::atan),
        Unary::Sinh => odd(x, libm::sinh),
        Unary::Cosh => rising(x.abs(), libm::cosh),
        Unary::Tanh => odd(x, libm::tanh).meet(UNIT),
        Unary::Exp => exp(x),
        Unary::Log => return logarithm(libm::log),
        Unary::Log10 => return logarithm(libm::log10),
        Unary::Log2 => return logarithm(libm::log2),
        Unary::Log1p => {
            return (odd(x.meet(Interval::new(-1.0, f64::INFINITY)), libm::log1p), x.low > -1.0);
        }
        Unary::Sqrt => return (x.sqrt(), x.low > 0.0),
        Unary::Abs => x.abs(),
        Unary::Floor => return steps(x, f64::floor),
        Unary::Ceil => return steps(x, f64::ceil),
        Unary::Round => return steps(x, f64::round),
        Unary::Sign => return steps(x, |x| Unary::Sign.value(&[x])[0]),
        Unary::Erf => rising(x, libm::erf).widened(SPECIAL_PLACES).meet(UNIT),
        Unary::Erfc => {
            rising(-x, |x| libm::erfc(-x)).widened(SPECIAL_PLACES).meet(Interval::new(0.0, 2.0))
        }
        Unary::Gamma => return gamma(x, libm::tgamma, LEAST_GAMMA),
        Unary::LogGamma => return gamma(x, libm::lgamma, LEAST_GAMMA.ln()),
        Unary::Expm1 => odd(x, libm::expm1),
        Unary::Cbrt => odd(x, libm::cbrt),
    };
    (everywhere, true)
}

/// Over an `x` on which the function is continuous, with the values `y`. A kink has the slopes of both sides.
pub fn slope(function: Unary, x: Interval, y: Interval) -> Interval {
    let (one, of) = (Interval::ONE, |function| unary(function, x).0);
    let bell = || Interval::around(FRAC_2_SQRT_PI) * exp(-x.square());
    match function {
        Unary::Sin => of(Unary::Cos),
        Unary::Cos => -of(Unary::Sin),
        Unary::Tan => one + y.square(),
        Unary::Asin => one / (one - x.square()).sqrt(),
        Unary::Acos => -one / (one - x.square()).sqrt(),
        Unary::Atan => one / (one + x.square()),
        Unary::Sinh => of(Unary::Cosh),
        Unary::Cosh => of(Unary::Sinh),
        Unary::Tanh => one / of(Unary::Cosh).square(),
        Unary::Exp => y,
        Unary::Log => one / x,
        Unary::Log10 => one / (x * Interval::around(LN_10)),
        Unary::Log2 => one / (x * Interval::around(LN_2)),
        Unary::Log1p => one / (one + x),
        Unary::Sqrt => Interval::point(0.5) / y,
        Unary::Abs => Interval::new(
            if x.low > 0.0 { 1.0 } else { -1.0 },
            if x.high < 0.0 { -1.0 } else { 1.0 },
        ),
        Unary::Floor | Unary::Ceil | Unary::Round | Unary::Sign => Interval::ZERO,
        Unary::Erf => bell(),
        Unary::Erfc => -bell(),
        Unary::Gamma => y * digamma(x),
        Unary::LogGamma => digamma(x),
        Unary::Expm1 => exp(x),
        Unary::Cbrt => one / (Interval::point(3.0) * y.square()),
    }
}

/// The part of `x` where a wave that peaks at `crest` has the values `y`, if `x` holds few cycles.
fn within_wave(x: Interval, y: Interval, crest: f64) -> Interval {
    const FARTHEST: f64 = 1e6;
    if x.magnitude() > FARTHEST {
        return x;
    }
    // Each cycle has two pieces, at these distances to either side of its peak.
    let offsets = unary(Unary::Acos, y).0;
    let pieces = |cycle: f64| {
        let peak = Interval::around(crest) + Interval::around(TAU) * Interval::point(cycle);
        x.meet(peak - offsets).hull(x.meet(peak + offsets))
    };
    let [first, last] = [x.low, x.high].map(|end| ((end - crest) / TAU).round());
    [first - 1.0, first, first + 1.0, last - 1.0, last, last + 1.0]
        .into_iter()
        .fold(Interval::EMPTY, |hull, cycle| hull.hull(pieces(cycle)))
}

/// The part of `x` in which the function is defined and may have a value in `y`, which is among its values.
pub fn argument(function: Unary, x: Interval, y: Interval) -> Interval {
    let stepped = |low: f64, high: f64| y + Interval::new(low, high);
    x.meet(match function {
        Unary::Sin => within_wave(x, y, FRAC_PI_2),
        Unary::Cos => within_wave(x, y, 0.0),
        Unary::Asin | Unary::Acos => UNIT,
        Unary::Sinh => rising(y, libm::asinh),
        Unary::Exp => log(y),
        Unary::Log => exp(y),
        Unary::Log10 => exp(y * Interval::around(LN_10)),
        Unary::Log2 => exp(y * Interval::around(LN_2)),
        Unary::Log1p => rising(y, libm::expm1),
        Unary::Sqrt => y.square(),
        Unary::Abs => x.with_size(y),
        Unary::Floor => stepped(0.0, 1.0),
        Unary::Ceil => stepped(-1.0, 0.0),
        Unary::Round => stepped(-0.5, 0.5),
        Unary::Cbrt => y * y.square(),
        Unary::Sign if y.low > -1.0 => Interval::POSITIVE,
        Unary::Sign if y.high < 1.0 => -Interval::POSITIVE,
        _ => x,
    })
}

fn truth(is_sure: bool, is_possible: bool) -> Interval {
    Interval::new(is_sure.into(), is_possible.into())
}

fn power(a: Interval, b: Interval) -> Enclosure {
    let of_sizes =
        |sizes: Interval| if sizes.is_empty() { Interval::EMPTY } else { exp(b * log(sizes)) };
    // Zero to the power of zero is 1. A negative base has only whole powers, of either sign.
    let positive = of_sizes(a.meet(Interval::POSITIVE)).hull(if b.holds(0.0) {
        Interval::ONE
    } else {
        Interval::EMPTY
    });
    if a.low >= 0.0 || (b.low.ceil() > b.high && a.low.is_finite()) {
        return (positive, a.low > 0.0);
    }
    let sizes = of_sizes(a.abs());
    let is_even = b.is_point() && b.low % 2.0 == 0.0;
    (positive.hull(sizes).hull(if is_even { sizes } else { -sizes }), false)
}

pub fn binary(function: Binary, a: Interval, b: Interval) -> Enclosure {
    let are_apart = a.meet(b).is_empty();
    let everywhere = match function {
        Binary::Multiply => a * b,
        Binary::Divide => return (a / b, !b.holds(0.0)),
        Binary::Power => return power(a, b),
        Binary::Atan2 if b.low > 0.0 => odd(a / b, libm::atan),
        Binary::Atan2 if !a.holds(0.0) => {
            Interval::around(FRAC_PI_2.copysign(a.low)) - odd(b / a, libm::atan)
        }
        Binary::Atan2 => return (Interval::new(-PI, PI).widened(1.0), false),
        Binary::Min => Interval::new(a.low.min(b.low), a.high.min(b.high)),
        Binary::Max => Interval::new(a.low.max(b.low), a.high.max(b.high)),
        Binary::Less => return (truth(a.high < b.low, a.low < b.high), are_apart),
        Binary::AtMost => return (truth(a.high <= b.low, a.low <= b.high), are_apart),
        Binary::Equal => return (truth(a.is_point() && a == b, !are_apart), are_apart),
        Binary::Modulo => {
            let ((whole, is_continuous), range) =
                (steps(a / b, f64::floor), b.hull(Interval::ZERO));
            let is_continuous = is_continuous && whole.is_finite();
            return (
                if is_continuous { (a - whole * b).meet(range) } else { range },
                is_continuous,
            );
        }
        Binary::Hypot => (a.square() + b.square()).sqrt(),
        Binary::ScaledVoigt => return (Interval::POSITIVE, false),
    };
    (everywhere, true)
}

/// As [`slope`], by `a` and by `b`.
pub fn slopes(function: Binary, a: Interval, b: Interval, y: Interval) -> [Interval; 2] {
    let if_lower = |a: Interval, b: Interval| truth(a.high < b.low, a.low <= b.high);
    match function {
        Binary::Multiply => [b, a],
        Binary::Divide => [Interval::ONE / b, -(y / b)],
        Binary::Power => [b * power(a, b - Interval::ONE).0, y * log(a)],
        Binary::Atan2 => [b, -a].map(|side| side / (a.square() + b.square())),
        Binary::Min => [if_lower(a, b), if_lower(b, a)],
        Binary::Max => [if_lower(b, a), if_lower(a, b)],
        Binary::Less | Binary::AtMost | Binary::Equal => [Interval::ZERO; 2],
        Binary::Modulo => [Interval::ONE, -steps(a / b, f64::floor).0],
        Binary::Hypot => [a, b].map(|side| if y.low > 0.0 { (side / y).meet(UNIT) } else { UNIT }),
        Binary::ScaledVoigt => [Interval::ALL; 2],
    }
}

/// The part of `own` that may give this `product` with `other`.
pub fn factor(own: Interval, product: Interval, other: Interval) -> Interval {
    match (other.holds(0.0), product.holds(0.0)) {
        (true, true) => own,
        (true, false) if other.low < 0.0 && other.high > 0.0 => own
            .meet(product / Interval::new(other.low, 0.0))
            .hull(own.meet(product / Interval::new(0.0, other.high))),
        _ => own.meet(product / other),
    }
}

/// The parts of `a` and `b` where `a` may be no greater.
fn in_order(a: Interval, b: Interval) -> [Interval; 2] {
    [Interval::new(a.low, a.high.min(b.high)), Interval::new(a.low.max(b.low), b.high)]
}

/// The parts of `a` and `b` that may give a value in `y`.
pub fn arguments(function: Binary, a: Interval, b: Interval, y: Interval) -> [Interval; 2] {
    let (at_least, at_most) =
        (Interval::new(y.low, f64::INFINITY), Interval::new(f64::NEG_INFINITY, y.high));
    match function {
        Binary::Multiply => [factor(a, y, b), factor(b, y, a)],
        Binary::Divide if !b.holds(0.0) || y.is_finite() => [a.meet(y * b), factor(b, a, y)],
        Binary::Power if a.low >= 0.0 && !b.holds(0.0) => [a.meet(exp(log(y) / b)), b],
        Binary::Min => [(a, b), (b, a)]
            .map(|(own, other)| own.meet(if other.low > y.high { y } else { at_least })),
        Binary::Max => [(a, b), (b, a)]
            .map(|(own, other)| own.meet(if other.high < y.low { y } else { at_most })),
        Binary::Less | Binary::AtMost if y.low > 0.0 => in_order(a, b),
        Binary::Less | Binary::AtMost if y.high < 1.0 => {
            let [b, a] = in_order(b, a);
            [a, b]
        }
        Binary::Equal if y.low > 0.0 => [a.meet(b); 2],
        Binary::Hypot => [a, b].map(|side| side.meet(Interval::new(-y.high, y.high))),
        _ => [a, b],
    }
}
