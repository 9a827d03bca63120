//! `optima.csv` and `expressions.csv`.

use std::path::Path;

use super::{OptimumRecord, write_atomically};
use crate::problem::{Problem, Space};
use crate::search::{Expressed, Found};
use crate::table::columns::{self, variable_cells};
use crate::{Result, text};

pub const OPTIMA: &str = "optima.csv";
pub const EXPRESSIONS: &str = "expressions.csv";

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

pub fn write_optima(
    folder: &Path,
    space: &Space,
    optima: &[Found],
    records: &[OptimumRecord],
) -> Result<()> {
    let outputs = || records.first().into_iter().flat_map(|first| first.outputs.keys());
    let flags =
        ["best", "feasible", "converged", "found_at", "reached", "continuum"].map(String::from);
    let error_column =
        optima.first().and_then(|first| first.value_error).map(|_| "value_error".into());
    let header = ["rank", "value"]
        .map(String::from)
        .into_iter()
        .chain(columns::of_variables(space))
        .chain(flags)
        .chain(error_column)
        .chain(outputs().map(|name| columns::of_output(name, false)));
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
            .chain(outputs().map(move |name| {
                records[index].outputs.get(name).map_or(String::new(), columns::cell)
            }))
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
        header.chain(columns::of_variables(space)).chain(feature_columns),
        rows,
    )
}
