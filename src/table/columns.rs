//! The names and cells of the columns that our own tables share, which must also be read back.

use serde_json::Value;

use crate::problem::program::VALUE;
use crate::problem::{Derivatives, Domain, Space, Traits};
use crate::text;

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
const RESERVED_PREFIXES: [&str; 8] =
    ["attention:", "residual:", "constraint:", "gradient:", "variable:", OUTPUT, OBJECTIVE, "'"];

pub const OUTPUT: &str = "output:";
pub const OBJECTIVE: &str = "objective:";

/// A name that another column has gets the `prefix`.
pub fn distinct(name: &str, prefix: &str) -> String {
    let is_taken =
        RESERVED.contains(&name) || RESERVED_PREFIXES.iter().any(|p| name.starts_with(p));
    if is_taken { format!("{prefix}{name}") } else { text::inert(name).into_owned() }
}

pub fn of_variables(space: &Space) -> impl Iterator<Item = String> {
    space.names().iter().map(|name| distinct(name, "variable:"))
}

/// An output called `value` has the value's column, if it `is_the_value`.
pub fn of_output(name: &str, is_the_value: bool) -> String {
    if name == VALUE && is_the_value { VALUE.into() } else { distinct(name, OUTPUT) }
}

/// The numbers of a reply after its value.
pub fn of_reply(space: &Space, constraints: usize, traits: Traits) -> Vec<String> {
    let constraints = (1..=constraints).map(|index| format!("constraint:{index}"));
    let sloped = [VALUE.to_owned()]
        .into_iter()
        .chain(constraints.clone())
        .filter(|_| traits.derivatives == Derivatives::Unasked);
    let slopes =
        sloped.flat_map(|of| space.names().iter().map(move |by| format!("gradient:{of}:{by}")));
    constraints
        .chain(slopes)
        .chain((1..=traits.misfits).map(|index| format!("residual:{index}")))
        .collect()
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

pub fn read_coordinate(space: &Space, coordinate: usize, written: &str) -> Option<f64> {
    match space.domain(coordinate) {
        Domain::Labels(labels) => labels
            .iter()
            .position(|label| cell(label) == written || text::bare(label) == written)
            .map(|index| index as f64),
        _ => text::finite(written),
    }
}

/// The inverse of [`variable_cells`].
pub fn read_point<'a>(space: &Space, cells: impl Iterator<Item = &'a str>) -> Option<Vec<f64>> {
    let cells = cells.take(space.names().len()).enumerate();
    let point: Vec<f64> = cells
        .map(|(coordinate, cell)| read_coordinate(space, coordinate, cell))
        .collect::<Option<_>>()?;
    (point.len() == space.names().len()).then_some(point)
}
