//! The values that one variable may take, and how the search addresses them.
//!
//! The search works in positions: each range has width 1. A linear range is scaled but not
//! shifted, so that a position keeps the digits of its value, even 1e-3 within ±1e9. A range with
//! a missing bound runs to a far horizon, and it is the part searched first that has width 1.

use serde_json::Value;

use crate::text::number_value;

#[derive(Clone, Debug)]
pub enum Domain {
    Range(Range),
    /// `min + k·step`
    Grid(Grid),
    /// In ascending order.
    Numbers(Vec<f64>),
    /// Choices that include text. A point holds the choice's index.
    Labels(Vec<Value>),
}

#[derive(Clone, Debug)]
pub struct Range {
    pub min: f64,
    pub max: f64,
    pub log: bool,
    /// Whether `min`, and whether `max`, is the horizon and not the user's.
    open: [bool; 2],
    width: f64,
    low: f64,
    high: f64,
    /// The position at which the part searched first begins.
    start: f64,
}

/// Stands in for infinity: beyond any physical quantity, while its cube is still finite.
const HORIZON: f64 = 1e100;
/// The width of the part of an open range that is searched first, or on a log scale of its
/// logarithm. Most quantities are given in units that make them neither tiny nor huge.
const FIRST_WIDTH: f64 = 16.0;

/// Keeps the compiler from computing a logarithm for every linear range, just in case.
#[cold]
#[inline(never)]
fn apart(function: fn(f64) -> f64, x: f64) -> f64 {
    function(x)
}

impl Range {
    pub fn new(min: f64, max: f64, log: bool) -> Result<Self, String> {
        if min > max {
            return Err(format!("min ({min:?}) is above max ({max:?})"));
        }
        if log && min <= 0.0 {
            return Err(format!("a log scale needs min above 0, not {min}"));
        }
        let (from, to) = if log { (min.ln(), max.ln()) } else { (min, max) };
        let width = if from == to { 1.0 } else { to - from };
        if !width.is_finite() {
            return Err("the range from min to max is too wide to compute with".into());
        }
        let (low, high) = (from / width, to / width);
        Ok(Self { min, max, log, open: [false; 2], width, low, high, start: low })
    }

    /// A range that may lack either bound. If so, `first` is the part to search first, if known.
    pub fn with_bounds(
        min: Option<f64>,
        max: Option<f64>,
        log: bool,
        first: Option<[f64; 2]>,
    ) -> Result<Self, String> {
        if let Some((min, max)) = min.zip(max) {
            return Self::new(min, max, log);
        }
        if min.or(max).is_some_and(|bound| bound.abs() >= HORIZON) {
            return Err(format!("a bound past {HORIZON:e} needs the other bound too"));
        }
        let lowest = if log { HORIZON.recip() } else { -HORIZON };
        let whole = Self::new(min.unwrap_or(lowest), max.unwrap_or(HORIZON), log)?;
        let scaled = |value: f64| if log { value.ln() } else { value };
        let width =
            min.or(max).filter(|_| !log).map_or(0.0, |bound| 2.0 * bound.abs()).max(FIRST_WIDTH);
        let (from, width) =
            match (first.filter(|[from, to]| whole.min <= *from && from < to), min, max) {
                (Some([from, to]), ..) => (scaled(from), scaled(to) - scaled(from)),
                (_, Some(min), _) => (scaled(min), width),
                (_, _, Some(max)) => (scaled(max) - width, width),
                _ => (-width / 2.0, width),
            };
        Ok(Self { open: [min.is_none(), max.is_none()], ..whole }.searched_from(from, width))
    }

    /// The same range, of which so wide a part from there on is searched first.
    fn searched_from(self, from: f64, width: f64) -> Self {
        let rescaled = Self { width, start: from / width, ..self };
        Self { low: rescaled.position(self.min), high: rescaled.position(self.max), ..rescaled }
    }

    fn value(&self, position: f64) -> f64 {
        if position <= self.low || position.is_nan() {
            self.min
        } else if position >= self.high {
            self.max
        } else {
            let scaled = position * self.width;
            (if self.log { apart(f64::exp, scaled) } else { scaled }).clamp(self.min, self.max)
        }
    }

    fn position(&self, value: f64) -> f64 {
        (if self.log { apart(f64::ln, value) } else { value }) / self.width
    }
}

#[derive(Clone, Debug)]
pub struct Grid {
    /// The first value and the step, each times `scale`: whole numbers where decimals allow it.
    first: f64,
    step: f64,
    scale: f64,
    levels: u64,
    /// Reaches up to half a step past each end, so that the ends are drawn as often as the rest.
    range: Range,
}

impl Grid {
    pub fn new(range: &Range, step: f64) -> Result<Self, String> {
        const EXACT: f64 = (1u64 << 52) as f64;
        /// How many steps away the horizon of an open side lies, so that decimals stay exact.
        const HORIZON_STEPS: f64 = 1e12;
        let Range { mut min, mut max, log, open, .. } = *range;
        if step <= 0.0 {
            return Err(format!("step must be above 0, not {step}"));
        }
        if open[0] {
            let anchor = if open[1] { 0.0 } else { max };
            min = if log { step } else { anchor - HORIZON_STEPS * step };
        }
        if open[1] {
            max = min.max(0.0) + HORIZON_STEPS * step;
        }
        if min.abs().max(max.abs()) / step > EXACT / 4.0 {
            return Err(format!("step {step:?} is too fine to tell its values apart"));
        }
        let decimals = |x: f64| x.to_string().split_once('.').map_or(0, |(_, tail)| tail.len());
        let scale = 10f64.powi(decimals(min).max(decimals(step)) as i32);
        let mut grid = Self { first: min, step, scale: 1.0, levels: 0, range: range.clone() };
        if scale <= 1e22 && min.abs().max(max.abs()) * scale < EXACT {
            (grid.first, grid.step) = ((min * scale).round(), (step * scale).round());
            grid.scale = scale;
        }
        let last = ((max - min) / step).round() as u64;
        grid.levels = last + u64::from(grid.value(last) <= max);
        let below = if log { (min - step / 2.0).max(min / 2.0) } else { min - step / 2.0 };
        grid.range = Range::new(below, grid.value(grid.levels - 1) + step / 2.0, log)?;
        if open != [false; 2] {
            let width = if log { range.width } else { range.width.max(FIRST_WIDTH * step) };
            let from = (range.start * range.width).max(grid.range.low * grid.range.width);
            let from = from.min(grid.range.high * grid.range.width - width);
            grid.range = Range { open, ..grid.range }.searched_from(from, width);
        }
        Ok(grid)
    }

    pub fn levels(&self) -> u64 {
        self.levels
    }

    pub fn value(&self, level: u64) -> f64 {
        (self.first + level as f64 * self.step) / self.scale
    }

    fn level(&self, value: f64) -> u64 {
        // The cast saturates at zero.
        (((value * self.scale - self.first) / self.step + 0.5) as u64).min(self.levels - 1)
    }
}

impl Domain {
    /// How many values there are, unless they form a continuum.
    pub fn levels(&self) -> Option<u64> {
        match self {
            Self::Range(range) => (range.low == range.high).then_some(1),
            Self::Grid(grid) => Some(grid.levels),
            Self::Numbers(numbers) => Some(numbers.len() as u64),
            Self::Labels(labels) => Some(labels.len() as u64),
        }
    }

    fn range(&self) -> Option<&Range> {
        match self {
            Self::Range(range) | Self::Grid(Grid { range, .. }) => Some(range),
            _ => None,
        }
    }

    pub fn is_log(&self) -> bool {
        self.range().is_some_and(|range| range.log)
    }

    /// The lowest and highest position.
    pub fn span(&self) -> (f64, f64) {
        self.range().map_or((0.0, 1.0), |range| (range.low, range.high))
    }

    /// The position at which the part of width 1 that is searched first begins.
    pub fn start(&self) -> f64 {
        self.range().map_or(0.0, |range| range.start)
    }

    /// Whether the lower and the upper bound are missing.
    pub fn open_sides(&self) -> [bool; 2] {
        self.range().map_or([false; 2], |range| range.open)
    }

    /// The value at `position`, not rounded to a step.
    pub fn relaxed_value(&self, position: f64) -> f64 {
        self.range().map_or_else(|| self.value(position), |range| range.value(position))
    }

    /// The lowest and highest value.
    pub fn ends(&self) -> (f64, f64) {
        let (low, high) = self.span();
        (self.value(low), self.value(high))
    }

    #[inline]
    pub fn value(&self, position: f64) -> f64 {
        let pick = |count: usize| ((position * count as f64) as usize).min(count - 1);
        match self {
            Self::Range(range) => range.value(position),
            Self::Grid(grid) => grid.value(grid.level(grid.range.value(position))),
            Self::Numbers(numbers) => numbers[pick(numbers.len())],
            Self::Labels(labels) => pick(labels.len()) as f64,
        }
    }

    pub fn position(&self, value: f64) -> f64 {
        let centre = |index: f64, count: usize| (index + 0.5) / count as f64;
        match self {
            Self::Range(range) | Self::Grid(Grid { range, .. }) => range.position(value),
            Self::Numbers(numbers) => {
                let index = numbers.partition_point(|&number| number < value);
                centre(index.min(numbers.len() - 1) as f64, numbers.len())
            }
            Self::Labels(labels) => centre(value, labels.len()),
        }
    }

    /// The first and the last of its values from `low` to `high`, if there are any.
    pub fn within(&self, low: f64, high: f64) -> Option<(f64, f64)> {
        let (first, last) = match self {
            Self::Grid(grid) => {
                let (near_low, near_high) = (grid.level(low), grid.level(high));
                let first = (near_low.saturating_sub(1)..grid.levels)
                    .map(|level| grid.value(level))
                    .find(|&x| x >= low);
                (
                    first?,
                    (0..grid.levels.min(near_high + 2))
                        .rev()
                        .map(|level| grid.value(level))
                        .find(|&x| x <= high)?,
                )
            }
            Self::Numbers(all) => (
                *all.get(all.partition_point(|&x| x < low))?,
                *all[..all.partition_point(|&x| x <= high)].last()?,
            ),
            Self::Range(_) | Self::Labels(_) => (low, high),
        };
        (first <= last).then_some((first, last))
    }

    /// The position `steps` values further on, stopping at the ends.
    pub fn stepped(&self, position: f64, steps: i64) -> f64 {
        match self {
            Self::Grid(grid) => {
                let level = grid.level(grid.range.value(position)).saturating_add_signed(steps);
                self.position(grid.value(level.min(grid.levels - 1)))
            }
            _ => {
                let levels = self.levels().unwrap_or(u64::MAX) as f64;
                self.position(self.value(position + steps as f64 / levels))
            }
        }
    }

    /// The derivative of the value by the position.
    pub fn stretch(&self, value: f64) -> f64 {
        self.range().map_or(0.0, |range| range.width * if range.log { value } else { 1.0 })
    }

    /// What a point holds for the value that a user wrote, if the domain has it.
    pub fn admit(&self, written: &Value) -> Result<f64, String> {
        let found = match self {
            Self::Labels(labels) => {
                labels.iter().position(|label| label == written).map(|index| index as f64)
            }
            Self::Range(range) => written.as_f64().filter(|x| (range.min..=range.max).contains(x)),
            _ => written.as_f64().filter(|&x| self.value(self.position(x)) == x),
        };
        found.ok_or_else(|| {
            let (min, max) = self.ends();
            match self {
                Self::Range(_) if !written.is_number() => format!("{written} is not a number"),
                Self::Range(_) => format!("{written} is outside the bounds {min}..{max}"),
                Self::Grid(grid) => {
                    let step = grid.step / grid.scale;
                    format!("{written} is not among {min}..{max} in steps of {step}")
                }
                _ => format!("{written} is not one of the choices"),
            }
        })
    }

    /// A value as users see it. Whole steps and choices are integers.
    pub fn written(&self, value: f64) -> Value {
        match self {
            Self::Range(_) => value.into(),
            Self::Labels(labels) => labels[value as usize].clone(),
            _ => number_value(value),
        }
    }
}
