//! An axis: linear, logarithmic or of named places.

use plotters::coord::ranged1d::{KeyPointHint, NoDefaultFormatting, Ranged, ValueFormatter};

use crate::text;

const MOST_TICKS: usize = 7;

#[derive(Clone)]
pub struct Scale {
    pub title: String,
    /// The ends, as logarithms if `log`.
    span: (f64, f64),
    log: bool,
    /// The names of the places 0, 1, 2 and so on.
    names: Vec<String>,
}

impl Scale {
    /// Exactly from `min` to `max`, unless those are too close to draw.
    pub fn between(title: &str, (min, max): (f64, f64), log: bool) -> Self {
        let (low, high) =
            if log { (min.log10(), max.log10()) } else { (min.max(-1e300), max.min(1e300)) };
        let size = low.abs().max(high.abs());
        let room = if high - low > 1e-11 * size.max(1e-280) {
            0.0
        } else if size > 1e-280 {
            0.05 * size
        } else {
            1.0
        };
        Self { title: title.into(), span: (low - room, high + room), log, names: Vec::new() }
    }

    /// Around the finite `values`, and logarithmic if they are positive and span many decades.
    pub fn around(title: &str, values: impl IntoIterator<Item = f64>) -> Self {
        let mut values: Vec<f64> = values.into_iter().filter(|value| value.is_finite()).collect();
        values.sort_by(f64::total_cmp);
        let (min, max) =
            (values.first().copied().unwrap_or(0.0), values.last().copied().unwrap_or(1.0));
        let positive = &values[values.partition_point(|&value| value <= 0.0)..];
        let log = min >= 0.0 && positive.first().is_some_and(|&least| max > 300.0 * least);
        let mut scale = Self::between(title, (if log { positive[0] } else { min }, max), log);
        let margin = 0.04 * (scale.span.1 - scale.span.0);
        scale.span = (scale.span.0 - margin, scale.span.1 + margin);
        scale
    }

    /// The same, but never logarithmic.
    pub fn linear(title: &str, values: impl IntoIterator<Item = f64>) -> Self {
        let finite = values.into_iter().filter(|value| value.is_finite());
        let (min, max) = finite
            .map(|v| (v, v))
            .reduce(|a, b| (a.0.min(b.0), a.1.max(b.1)))
            .unwrap_or((0.0, 1.0));
        let margin = 0.04 * max - 0.04 * min;
        Self::between(title, (min - margin, max + margin), false)
    }

    /// Logarithmic if the `values` are all positive, span decades, and would crowd at the foot of a linear axis.
    pub fn for_data(title: &str, values: &[f64]) -> Self {
        const LEAST_RATIO: f64 = 30.0;
        /// The middle value lies below this share of the largest.
        const CROWDED: f64 = 0.15;
        let mut sorted = values.to_vec();
        sorted.sort_by(f64::total_cmp);
        match (sorted.first(), sorted.get(sorted.len() / 2), sorted.last()) {
            (Some(&min), Some(&middle), Some(&max))
                if min > 0.0 && max > LEAST_RATIO * min && middle < CROWDED * max =>
            {
                let margin = (max / min).powf(0.04);
                Self::between(title, (min / margin, max * margin), true)
            }
            _ => Self::linear(title, sorted),
        }
    }

    pub fn is_log(&self) -> bool {
        self.log
    }

    pub fn named(title: &str, names: Vec<String>) -> Self {
        Self {
            title: title.into(),
            span: (-0.5, names.len().max(1) as f64 - 0.5),
            log: false,
            names,
        }
    }

    /// Where `value` lies, from 0 to 1. On a log axis, zero is drawn at the foot.
    fn share(&self, value: f64) -> f64 {
        let place = if self.log { value.log10().max(self.span.0) } else { value };
        (place - self.span.0) / (self.span.1 - self.span.0)
    }

    pub fn holds(&self, value: f64) -> bool {
        value.is_finite() && (-1e-9..=1.0 + 1e-9).contains(&self.share(value))
    }

    fn ticks(&self) -> Vec<f64> {
        if !self.names.is_empty() {
            let longest = self.longest_name().max(3);
            let stride = self.names.len().div_ceil((64 / longest).clamp(2, 16));
            return (0..self.names.len()).step_by(stride).map(|place| place as f64).collect();
        }
        if self.log && (1.0..3.0).contains(&(self.span.1 - self.span.0)) {
            let decades =
                (self.span.0.floor() as i32..=self.span.1 as i32).map(|decade| 10f64.powi(decade));
            return decades
                .flat_map(|decade| [decade, 2.0 * decade, 5.0 * decade])
                .filter(|&tick| self.range().contains(&tick))
                .collect();
        }
        let in_decades = self.log && self.span.1 - self.span.0 >= 2.0;
        let (low, high) =
            if in_decades { self.span } else { (self.range().start, self.range().end) };
        let least = ((high - low) / MOST_TICKS as f64).max(if in_decades { 1.0 } else { 0.0 });
        let decade = 10f64.powf(least.log10().floor());
        let step = [1.0, 2.0, 5.0, 10.0]
            .map(|m| m * decade)
            .into_iter()
            .find(|&step| step >= least)
            .unwrap_or(least);
        let ticks = (0..=MOST_TICKS).map(|k| ((low / step - 1e-9).ceil() + k as f64) * step);
        ticks
            .map(|tick| if in_decades { 10f64.powf(tick) } else { tick })
            .filter(|&tick| self.holds(tick))
            .collect()
    }

    fn longest_name(&self) -> usize {
        self.names.iter().map(|name| name.chars().count().min(24)).max().unwrap_or(0)
    }

    pub fn longest_label(&self) -> usize {
        self.ticks().iter().map(|tick| self.format_ext(tick).chars().count()).max().unwrap_or(0)
    }
}

impl Ranged for Scale {
    type FormatOption = NoDefaultFormatting;
    type ValueType = f64;

    fn map(&self, value: &f64, (from, to): (i32, i32)) -> i32 {
        from + (self.share(*value).clamp(0.0, 1.0) * f64::from(to - from)).round() as i32
    }

    fn key_points<Hint: KeyPointHint>(&self, _: Hint) -> Vec<f64> {
        self.ticks()
    }

    fn range(&self) -> std::ops::Range<f64> {
        let value = |place: f64| if self.log { 10f64.powf(place) } else { place };
        value(self.span.0)..value(self.span.1)
    }
}

impl ValueFormatter<f64> for Scale {
    fn format_ext(&self, value: &f64) -> String {
        match self.names.get(*value as usize) {
            Some(name) => name.chars().take(24).collect(),
            None if *value >= 1e6 && self.log => {
                format!("{:e}", text::rounded(*value, 3).parse().unwrap_or(*value))
            }
            None => text::rounded(*value, 13),
        }
    }
}
