//! Numbers and users' text, on their way in and out.

use std::borrow::Cow;
use std::fs::File;
use std::io::Read;
use std::path::Path;

use serde_json::Value;

use crate::{Error, Result, refuse};

/// What messages call a file, or standard input for `-`.
pub fn source_name(path: &Path) -> Cow<'_, str> {
    if path == "-" { "standard input".into() } else { path.to_string_lossy() }
}

/// Reads up to `limit` bytes of a file, or of standard input for `-`.
pub fn read_bytes(path: &Path, limit: u64) -> Result<Vec<u8>> {
    let (name, mut bytes) = (source_name(path), Vec::new());
    let is_too_large = path.metadata().is_ok_and(|metadata| metadata.len() > limit);
    let read = match path == "-" {
        _ if is_too_large => Ok(0),
        true => std::io::stdin().take(limit + 1).read_to_end(&mut bytes),
        false => File::open(path).and_then(|file| file.take(limit + 1).read_to_end(&mut bytes)),
    };
    read.map_err(|error| Error::Input(format!("cannot read {name}: {error}")))?;
    if is_too_large || bytes.len() as u64 > limit {
        refuse!("{name} is larger than the limit of {} MB", limit >> 20);
    }
    Ok(bytes)
}

/// The same as text. A byte-order mark picks the encoding; without one it is UTF-8, and a stray byte
/// becomes U+FFFD.
pub fn read_file(path: &Path, limit: u64) -> Result<String> {
    Ok(encoding_rs::UTF_8.decode(&read_bytes(path, limit)?).0.into_owned())
}

/// Text for a terminal, with each character that could steer one spelled out as in JSON.
pub fn printable(text: &str) -> Cow<'_, str> {
    let steers = |c: char| c.is_control() && c != '\n' && c != '\t';
    let spelled = |c: char| if steers(c) { format!("\\u{:04x}", u32::from(c)) } else { c.into() };
    if text.contains(steers) {
        text.chars().map(spelled).collect::<String>().into()
    } else {
        text.into()
    }
}

/// Reads a number strictly, also with Fortran's `D` for `E`. It may be infinite or NaN.
pub fn number(text: &str) -> Option<f64> {
    text.parse().ok().or_else(|| text.replacen(['D', 'd'], "e", 1).parse().ok())
}

/// Reads a finite number, with any spaces around it.
pub fn finite(text: &str) -> Option<f64> {
    text.trim().parse().ok().filter(|number: &f64| number.is_finite())
}

/// A JSON number that is an integer where it can be.
pub fn number_value(number: f64) -> Value {
    let whole = number.fract() == 0.0 && number.abs() < 1e15;
    if whole { (number as i64).into() } else { number.into() }
}

/// The shortest text that reads back as `number`, and nothing if it is not finite.
pub fn exact(number: f64) -> String {
    if number.is_finite() { Value::from(number).to_string() } else { String::new() }
}

/// `number` to `digits` significant digits, for people to read.
pub fn rounded(number: f64, digits: usize) -> String {
    let short = finite(&format!("{number:.*e}", digits - 1)).unwrap_or(number);
    let plain = short == 0.0 || (1e-4..1e10).contains(&short.abs());
    if plain { (short + 0.0).to_string() } else { format!("{short:e}") }
}

/// `value`, to the second digit of its `error`.
pub fn near(value: f64, error: f64) -> String {
    let last_place = error.log10().floor() - 1.0;
    let digits = value.abs().log10().floor() - last_place + 1.0;
    match (-6.0..0.0).contains(&last_place) && digits < 16.0 {
        true => format!("{value:.*}", -last_place as usize),
        false if digits < 1.0 => "0".into(),
        false => rounded(value, digits.min(16.0) as usize),
    }
}

/// A JSON value without the quotes around a string.
pub fn bare(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
}

/// A value as a person reads it.
pub fn readable(value: &Value, digits: usize) -> String {
    match value.as_f64() {
        Some(number) if value.is_f64() => rounded(number, digits),
        _ => bare(value),
    }
}

/// Text for a CSV cell. An apostrophe keeps a spreadsheet from running it as a formula.
pub fn inert(text: &str) -> Cow<'_, str> {
    let live = text.trim_start_matches(' ').starts_with(['=', '+', '-', '@', '\t', '\r']);
    if live && !text.parse().is_ok_and(f64::is_finite) {
        format!("'{text}").into()
    } else {
        text.into()
    }
}

/// "1 optimum", "2 optima"
pub fn counted(count: usize, one: &str, many: &str) -> String {
    format!("{count} {}", if count == 1 { one } else { many })
}

/// Reads a count that may also be written as `1e6`.
pub fn whole<'de, D: serde::Deserializer<'de>, T: TryFrom<u64>>(
    deserializer: D,
) -> Result<Option<T>, D::Error> {
    let Some(written) = <Option<Value> as serde::Deserialize>::deserialize(deserializer)? else {
        return Ok(None);
    };
    let exact = written.as_f64().filter(|x| x.fract() == 0.0 && (0.0..1.8e19).contains(x));
    let count = written.as_u64().or(exact.map(|x| x as u64)).and_then(|n| T::try_from(n).ok());
    let refusal = || format!("must be a whole number, 0 or more, not {written}");
    count.map(Some).ok_or_else(|| serde::de::Error::custom(refusal()))
}

/// A value to the second digit of its standard error, with that; or else to so many digits.
pub fn with_error(value: f64, error: Option<f64>, digits: usize) -> String {
    match error.filter(|&error| error > 0.0) {
        Some(error) => format!("{} ± {}", near(value, error), rounded(error, 2)),
        None => rounded(value, digits),
    }
}

/// Whether two numbers differ by no more than a trip through a spreadsheet can make them.
pub fn are_alike(a: f64, b: f64) -> bool {
    const SHARE: f64 = 1e-9;
    (a - b).abs() <= SHARE * a.abs()
}
