//! Reads single cells as numbers, with one decimal mark for the whole table.

use schemars::JsonSchema;
use serde::Deserialize;

use crate::text;

const MISSING: [&str; 6] = ["", "na", "n/a", "#n/a", "nan", "null"];

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, JsonSchema)]
pub enum DecimalMark {
    #[serde(rename = ".")]
    Point,
    #[serde(rename = ",")]
    Comma,
}

pub fn bare(cell: &str) -> &str {
    cell.trim().trim_matches('"').trim()
}

pub fn is_missing(cell: &str) -> bool {
    MISSING.iter().any(|missing| cell.eq_ignore_ascii_case(missing))
}

/// What stands for a cell that has no number: NaN if it is empty, and infinity if it tells of a failure.
pub fn gap(cell: &str) -> Option<f64> {
    let has_failed =
        ["failed", "fail", "inf", "-inf"].iter().any(|word| cell.eq_ignore_ascii_case(word));
    if has_failed { Some(f64::INFINITY) } else { is_missing(cell).then_some(f64::NAN) }
}

/// A finite number with either decimal mark.
pub fn number(cell: &str) -> Option<f64> {
    let respelled = || text::number(&cell.replacen(',', ".", 1).replace('\u{2212}', "-"));
    cell.parse().ok().or_else(respelled).filter(|number| number.is_finite())
}

/// What the numbers so far have shown of the decimal mark.
pub struct Marks {
    /// Given, or settled by the first number that shows it.
    known: Option<DecimalMark>,
    /// The first cell like `1,250` or `1.250`: its mark and its place.
    doubtful: Option<(DecimalMark, String)>,
}

impl Marks {
    pub fn new(known: Option<DecimalMark>) -> Self {
        Self { known, doubtful: None }
    }

    /// Notes the mark of a number. `place` names its cell.
    pub fn note(&mut self, cell: &str, place: impl Fn() -> String) -> Result<(), String> {
        let Some((whole, fraction)) = cell.split_once([',', '.']) else { return Ok(()) };
        let mark = if cell.contains(',') { DecimalMark::Comma } else { DecimalMark::Point };
        let digits = whole.trim_start_matches(['-', '+', '\u{2212}']);
        let grouped =
            fraction.len() == 3 && (1..=3).contains(&digits.len()) && !digits.starts_with('0');
        let earlier = self.known.or(self.doubtful.as_ref().map(|(mark, _)| *mark));
        if grouped {
            self.doubtful.get_or_insert_with(|| (mark, place()));
        } else {
            self.known.get_or_insert(mark);
        }
        match earlier.is_some_and(|earlier| earlier != mark) {
            true => Err(format!(
                "{} mixes commas and points with the other numbers; \
                 save them with one decimal mark and no thousands separators",
                place()
            )),
            false => Ok(()),
        }
    }

    /// Fails if no number has settled what a mark before three digits means.
    pub fn finish(self, separator: Option<u8>) -> Result<(), String> {
        // Semicolons go with decimal commas, and so with points that group thousands. Elsewhere it is
        // a comma that may do either.
        let suspect = if separator == Some(b';') { DecimalMark::Point } else { DecimalMark::Comma };
        match self.doubtful.filter(|(mark, _)| self.known.is_none() && *mark == suspect) {
            Some((_, cell)) => Err(format!(
                "{cell} may have a decimal mark or a thousands separator; \
                 set objective.fit.decimal, or save the numbers without grouping"
            )),
            None => Ok(()),
        }
    }
}
