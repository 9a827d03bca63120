//! `optima.csv` and `expressions.csv`, and the cells that all tables share.

use std::path::Path;

use serde_json::Value;

use super::write_atomically;
use crate::problem::{Domain, Problem, Space};
use crate::search::{Expressed, Found};
use crate::{Result, text};

pub const OPTIMA: &str = "optima.csv";
pub const EXPRESSIONS: &str = "expressions.csv";

/// The names of the other columns of any table with variables.
const RESERVED: [&str; 15] = [
    "rank",
    "value",
    "best",
    "feasible",
    "converged",
    "found_at",
    "reached",
    "continuum",
    "value_error",
    "chromosome",
    "head",
    "evaluation",
    "seconds",
    "status",
    "message",
];
const RESERVED_PREFIXES: [&str; 6] =
    ["attention:", "residual:", "constraint:", "gradient:", "variable:", "'"];

/// Each coordinate's column. A name that another column has becomes `variable:NAME`.
pub fn variable_columns(space: &Space) -> impl Iterator<Item = String> {
    space.names().iter().map(|name| {
        let taken =
            RESERVED.contains(&&**name) || RESERVED_PREFIXES.iter().any(|p| name.starts_with(p));
        if taken { format!("variable:{name}") } else { text::inert(name).into_owned() }
    })
}

/// A JSON value as a cell that no spreadsheet will run.
pub fn cell(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::String(text) => text::inert(text).into_owned(),
        other => other.to_string(),
    }
}

pub fn variable_cells<'a>(space: &'a Space, point: &'a [f64]) -> impl Iterator<Item = String> {
    space.values(point).map(|value| cell(&value))
}

/// The inverse of [`variable_cells`].
pub fn read_point<'a>(space: &Space, cells: impl Iterator<Item = &'a str>) -> Option<Vec<f64>> {
    let read = |(coordinate, text): (usize, &str)| match space.domain(coordinate) {
        Domain::Labels(labels) => {
            labels.iter().position(|label| cell(label) == text).map(|i| i as f64)
        }
        _ => text::finite(text),
    };
    let point: Vec<f64> =
        cells.take(space.names().len()).enumerate().map(read).collect::<Option<_>>()?;
    (point.len() == space.names().len()).then_some(point)
}

pub fn write_table<R: IntoIterator<Item = String>>(
    path: &Path,
    header: impl IntoIterator<Item = String>,
    rows: impl Iterator<Item = R>,
) -> Result<()> {
    write_atomically(path, |file| {
        let mut writer = csv::Writer::from_writer(file);
        writer.write_record(header)?;
        for row in rows {
            writer.write_record(row)?;
        }
        writer.flush()
    })
}

pub fn write_optima(folder: &Path, space: &Space, optima: &[Found]) -> Result<()> {
    let flags =
        ["best", "feasible", "converged", "found_at", "reached", "continuum"].map(String::from);
    let error_column =
        optima.first().and_then(|first| first.value_error).map(|_| "value_error".into());
    let header = ["rank", "value"]
        .map(String::from)
        .into_iter()
        .chain(variable_columns(space))
        .chain(flags)
        .chain(error_column);
    let rows = optima.iter().enumerate().map(|(index, optimum)| {
        let flags =
            [optimum.best, optimum.feasible, optimum.converged].map(|flag| flag.to_string());
        let start = [(index + 1).to_string(), text::exact(optimum.value)].into_iter();
        start
            .chain(variable_cells(space, &optimum.point))
            .chain(flags)
            .chain([
                optimum.found_at.to_string(),
                optimum.reached.to_string(),
                optimum.continuum.to_string(),
            ])
            .chain(optimum.value_error.map(text::exact))
    });
    write_table(&folder.join(OPTIMA), header, rows)
}

pub fn write_expressions(folder: &Path, problem: &Problem, last: Option<&Expressed>) -> Result<()> {
    let (space, heads) = (&problem.space, last.map_or(1, |last| last.heads));
    let samples = last.map_or(&[][..], |last| &last.samples);
    let attention = last.and_then(|last| last.attention.as_ref());
    let weights = attention.map(|attention| attention.weights()).transpose()?.unwrap_or_default();
    let owners: Vec<usize> = attention.iter().flat_map(|attention| attention.owners()).collect();
    let feature_columns = owners.chunk_by(usize::eq).flat_map(|features| {
        let name = &space.names()[space.axes()[features[0]].coordinate];
        (1..=features.len()).map(move |feature| format!("attention:{name}:{feature}"))
    });
    let header = ["chromosome", "head", "value"].map(String::from).into_iter();
    let rows = samples.iter().enumerate().map(|(index, sample)| {
        let place = [index / heads + 1, index % heads + 1].map(|number| number.to_string());
        let value = text::exact(problem.goal.orient(sample.score.value));
        let weights = weights[index * owners.len()..][..owners.len()].iter();
        let weights = weights.map(|&weight| text::exact((f64::from(weight) * 1e4).round() / 1e4));
        place.into_iter().chain([value]).chain(variable_cells(space, &sample.point)).chain(weights)
    });
    write_table(
        &folder.join(EXPRESSIONS),
        header.chain(variable_columns(space)).chain(feature_columns),
        rows,
    )
}
