//! Intervals whose ends are rounded outward, so that they hold every true result.

use std::ops::{Add, Div, Mul, Neg, Sub};

use serde::{Deserialize, Serialize};

/// It is empty if `low` is above `high`. An end may be infinite, but is never NaN.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize)]
pub struct Interval {
    pub low: f64,
    pub high: f64,
}

/// Below `x` by at least so many last places, and by what underflow may have lost.
#[inline(always)]
pub(super) fn below(x: f64, places: f64) -> f64 {
    let x = if x > f64::MAX { f64::MAX } else { x };
    x - (x.abs() * (places * f64::EPSILON) + f64::MIN_POSITIVE)
}

#[inline(always)]
pub(super) fn above(x: f64, places: f64) -> f64 {
    -below(-x, places)
}

/// A sum, rounded down. Its error is known exactly (Knuth), so whole numbers stay whole.
#[inline(always)]
fn sum_below(a: f64, b: f64) -> f64 {
    let sum = a + b;
    let part = sum - a;
    let is_low = (a - (sum - part)) + (b - part) >= 0.0;
    // A branch on the error's sign would be mispredicted half the time.
    let bound = std::hint::select_unpredictable(is_low, sum, below(sum, 1.0));
    greater(bound, f64::NEG_INFINITY)
}

// Unlike the standard ones, these do not look for NaN: they give `b` if either is.
#[inline(always)]
fn lesser(a: f64, b: f64) -> f64 {
    if a < b { a } else { b }
}

#[inline(always)]
fn greater(a: f64, b: f64) -> f64 {
    if a > b { a } else { b }
}

impl Interval {
    pub const ALL: Self = Self::new(f64::NEG_INFINITY, f64::INFINITY);
    pub const EMPTY: Self = Self::new(f64::INFINITY, f64::NEG_INFINITY);
    pub const POSITIVE: Self = Self::new(0.0, f64::INFINITY);
    pub const ABOVE_ZERO: Self = Self::new(0f64.next_up(), f64::INFINITY);
    pub const ZERO: Self = Self::point(0.0);
    pub const ONE: Self = Self::point(1.0);

    pub const fn new(low: f64, high: f64) -> Self {
        Self { low, high }
    }

    pub const fn point(x: f64) -> Self {
        Self::new(x, x)
    }

    /// The number that was rounded to `x`.
    pub fn around(x: f64) -> Self {
        Self::point(x).widened(1.0)
    }

    /// By so many last places each way.
    #[inline(always)]
    pub fn widened(self, places: f64) -> Self {
        Self::new(below(self.low, places), above(self.high, places))
    }

    #[inline(always)]
    pub fn is_empty(self) -> bool {
        self.low > self.high
    }

    pub fn is_point(self) -> bool {
        self.low == self.high
    }

    pub fn is_finite(self) -> bool {
        self.width().is_finite()
    }

    pub fn holds(self, x: f64) -> bool {
        self.low <= x && x <= self.high
    }

    pub fn is_within(self, other: Self) -> bool {
        other.low <= self.low && self.high <= other.high
    }

    /// These three are not rounded, and only steer.
    pub fn width(self) -> f64 {
        self.high - self.low
    }

    pub fn middle(self) -> f64 {
        self.low.midpoint(self.high)
    }

    pub fn magnitude(self) -> f64 {
        greater(-self.low, self.high)
    }

    /// The part that both have. It may be empty without being [`Self::EMPTY`].
    #[inline(always)]
    pub fn meet(self, other: Self) -> Self {
        Self::new(greater(self.low, other.low), lesser(self.high, other.high))
    }

    pub fn hull(self, other: Self) -> Self {
        match (self.is_empty(), other.is_empty()) {
            (true, _) => other,
            (_, true) => self,
            _ => Self::new(lesser(self.low, other.low), greater(self.high, other.high)),
        }
    }

    pub fn abs(self) -> Self {
        Self::new(greater(greater(self.low, -self.high), 0.0), self.magnitude())
    }

    #[inline(always)]
    pub fn square(self) -> Self {
        let size = self.abs();
        if size.is_point() {
            return size * size;
        }
        Self::new(size.low * size.low, size.high * size.high).widened(1.0).meet(Self::POSITIVE)
    }

    /// Of its part at or above zero.
    pub fn sqrt(self) -> Self {
        match self.high < 0.0 {
            true => Self::EMPTY,
            false => Self::new(greater(self.low, 0.0).sqrt(), self.high.sqrt())
                .widened(1.0)
                .meet(Self::POSITIVE),
        }
    }

    /// The numbers in it whose size lies in `sizes`.
    pub fn with_size(self, sizes: Self) -> Self {
        self.meet(sizes).hull(self.meet(-sizes))
    }

    /// Times a finite number. It is quicker than `*`, but rounds outward even where that is exact.
    #[inline(always)]
    pub fn scaled(self, factor: f64) -> Self {
        if factor == 0.0 {
            return Self::ZERO;
        }
        let (a, b) = (self.low * factor, self.high * factor);
        Self::new(lesser(a, b), greater(a, b)).widened(1.0)
    }

    /// The least and greatest of four products or quotients, rounded outward but not past a zero that
    /// the signs of `self` and `other` rule out.
    #[inline(always)]
    fn spanning(self, other: Self, ends: [f64; 4]) -> Self {
        // Zero times infinity is zero here, as infinity only stands for a large number.
        let [a, b, c, d] = ends.map(|end| if end.is_nan() { 0.0 } else { end });
        let span =
            Self::new(lesser(lesser(a, b), lesser(c, d)), greater(greater(a, b), greater(c, d)))
                .widened(1.0);
        let may_be_below =
            (self.low < 0.0) & (other.high > 0.0) | (self.high > 0.0) & (other.low < 0.0);
        let may_be_above =
            (self.high > 0.0) & (other.high > 0.0) | (self.low < 0.0) & (other.low < 0.0);
        Self::new(
            if may_be_below { span.low } else { greater(span.low, 0.0) },
            if may_be_above { span.high } else { lesser(span.high, 0.0) },
        )
    }
}

// The operands of these must not be empty.

impl Neg for Interval {
    type Output = Self;

    #[inline(always)]
    fn neg(self) -> Self {
        Self::new(-self.high, -self.low)
    }
}

impl Add for Interval {
    type Output = Self;

    #[inline(always)]
    fn add(self, other: Self) -> Self {
        Self::new(sum_below(self.low, other.low), -sum_below(-self.high, -other.high))
    }
}

impl Sub for Interval {
    type Output = Self;

    #[inline(always)]
    fn sub(self, other: Self) -> Self {
        self + -other
    }
}

impl Mul for Interval {
    type Output = Self;

    #[inline(always)]
    fn mul(self, other: Self) -> Self {
        let is_small_whole = |x: f64| f64::from(x as i16) == x;
        if self.is_point() & other.is_point()
            && is_small_whole(self.low)
            && is_small_whole(other.low)
        {
            return Self::point(self.low * other.low);
        }
        self.spanning(
            other,
            [
                self.low * other.low,
                self.low * other.high,
                self.high * other.low,
                self.high * other.high,
            ],
        )
    }
}

impl Div for Interval {
    type Output = Self;

    /// A divisor that reaches zero gives infinity, of either sign if it is zero alone.
    fn div(self, other: Self) -> Self {
        if other.low > 0.0 || other.high < 0.0 {
            return self.spanning(
                other,
                [
                    self.low / other.low,
                    self.low / other.high,
                    self.high / other.low,
                    self.high / other.high,
                ],
            );
        }
        match (other.low < 0.0, other.high > 0.0) {
            (false, true) => {
                self * Self::new(greater(below(other.high.recip(), 1.0), 0.0), f64::INFINITY)
            }
            (true, false) => -(self / -other),
            _ => Self::ALL,
        }
    }
}
