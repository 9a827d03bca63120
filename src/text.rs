//! Numbers and users' text, on their way in and out.

use std::borrow::Cow;
use std::io::Read;
use std::path::Path;

use encoding_rs_io::DecodeReaderBytesBuilder;
use serde_json::Value;

use crate::{Error, Result, refuse};

/// Reads up to `limit` bytes of text. A byte-order mark picks the encoding; without one it is
/// UTF-8, and a stray byte becomes U+FFFD.
pub fn read(source: impl Read, name: &Path, limit: u64) -> Result<String> {
    let mut bytes = Vec::new();
    let mut decoder = DecodeReaderBytesBuilder::new().strip_bom(true).build(source).take(limit + 1);
    decoder.read_to_end(&mut bytes).map_err(|error| unreadable(name, &error))?;
    if bytes.len() as u64 > limit {
        return too_large(name, limit);
    }
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}

pub fn read_file(path: &Path, limit: u64) -> Result<String> {
    let file = std::fs::File::open(path).map_err(|error| unreadable(path, &error))?;
    if file.metadata().is_ok_and(|metadata| metadata.len() > limit) {
        return too_large(path, limit);
    }
    read(file, path, limit)
}

fn unreadable(name: &Path, error: &std::io::Error) -> Error {
    Error::Input(format!("cannot read {}: {error}", name.display()))
}

fn too_large(name: &Path, limit: u64) -> Result<String> {
    refuse!("{} is larger than the limit of {} MB", name.display(), limit >> 20)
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
