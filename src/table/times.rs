//! Turns a column of ISO dates or clock times into numbers.

use jiff::civil::{DateTime, Time};
use jiff::{SignedDuration, Timestamp, tz::Offset};

const DAY: f64 = 86_400.0;

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Dates,
    ClockTimes,
}

#[derive(Default)]
pub struct Times {
    /// The kind of the first cell, and that cell as a moment.
    first: Option<(Kind, DateTime)>,
    /// The earliest cell so far, with its seconds after the first.
    earliest: (f64, String),
    latest: f64,
    has_time_of_day: bool,
    /// Whether the header says that a cell such as 12:30 is minutes and seconds.
    is_in_minutes: bool,
    /// Whether such a cell has been taken for hours and minutes.
    has_guessed_hours: bool,
}

fn parse(cell: &str) -> Option<(Kind, DateTime)> {
    if cell.as_bytes().get(4) == Some(&b'-') {
        let in_utc = cell.parse().map(|moment: Timestamp| Offset::UTC.to_datetime(moment));
        return Some((Kind::Dates, in_utc.or_else(|_| cell.parse()).ok()?));
    }
    let time: Time = match cell.find(':')? {
        1 => format!("0{cell}").parse().ok()?,
        _ => cell.parse().ok()?,
    };
    Some((Kind::ClockTimes, DateTime::ZERO.date().to_datetime(time)))
}

pub fn is_time(cell: &str) -> bool {
    parse(cell).is_some() || seconds_in(cell).is_some()
}

/// Of a cell that is minutes and seconds.
fn seconds_in(cell: &str) -> Option<f64> {
    let (minutes, seconds) = cell.split_once(':')?;
    let seconds = seconds.parse::<f64>().ok().filter(|seconds| (0.0..60.0).contains(seconds))?;
    Some(60.0 * f64::from(minutes.parse::<u32>().ok()?) + seconds)
}

impl Times {
    pub fn under(header: &str) -> Self {
        let header = header.to_lowercase();
        let is_in_minutes = ["m:s", "min:s"].iter().any(|unit| header.contains(unit));
        Self { is_in_minutes, ..Self::default() }
    }

    pub fn is_used(&self) -> bool {
        self.first.is_some()
    }

    /// The seconds from the first cell to this one, if it is a time of the same kind.
    pub fn read(&mut self, cell: &str) -> Option<f64> {
        let (kind, moment) = match seconds_in(cell).filter(|_| self.is_in_minutes) {
            Some(seconds) => (
                Kind::ClockTimes,
                DateTime::ZERO.checked_add(SignedDuration::from_secs_f64(seconds)).ok()?,
            ),
            None => parse(cell)?,
        };
        self.has_guessed_hours |= !self.is_in_minutes && seconds_in(cell).is_some();
        let (first_kind, first) = *self.first.get_or_insert((kind, moment));
        let mut seconds = moment.duration_since(first).as_secs_f64();
        if kind == Kind::ClockTimes {
            // A clock that goes back by more than half a day has passed midnight.
            seconds += DAY * ((self.latest - seconds) / DAY).round().max(0.0);
        }
        if self.earliest.1.is_empty() || seconds < self.earliest.0 {
            self.earliest = (seconds, cell.into());
        }
        self.latest = seconds;
        self.has_time_of_day |= kind == Kind::ClockTimes || moment.time() != Time::midnight();
        (kind == first_kind).then_some(seconds)
    }

    /// Gives `column` its final unit and origin, and names those.
    pub fn finish(&self, column: &mut [f64]) -> String {
        let (unit, name) = if self.has_time_of_day { (1.0, "seconds") } else { (DAY, "days") };
        column.iter_mut().for_each(|time| *time = (*time - self.earliest.0) / unit);
        let guess = ", read as hours:minutes. If it is minutes:seconds, add (mm:ss) to its header";
        format!(
            "{name} since {}{}",
            self.earliest.1,
            if self.has_guessed_hours { guess } else { "" }
        )
    }
}
