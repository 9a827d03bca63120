//! A table of evaluations that were made elsewhere: last month's, or those that a person tells.

use std::path::Path;

use crate::problem::program::{Simulator, VALUE};
use crate::problem::{Domain, Outputs, Reply, Space};
use crate::table::{Request, Source, Table, columns};
use crate::{Result, limits, text};

pub const ID: &str = "id";

#[derive(Clone, Copy)]
pub enum Purpose<'a> {
    /// Rows that do not suit the problem are left out.
    Earlier,
    /// They are errors. What a row leaves out is as in the point that was asked for under its id.
    Told(&'a dyn Fn(u64) -> Option<Vec<f64>>),
}

pub struct Row {
    pub line: u32,
    pub id: Option<u64>,
    pub point: Vec<f64>,
    pub reply: Reply,
}

/// The columns that a reply is made of, besides those of the plain reply after its value.
fn reported(simulator: &Simulator, header: &Table) -> (Vec<(String, String)>, bool) {
    let readout = &simulator.readout;
    let column =
        |name: &String| (name.clone(), columns::of_output(name, readout.formulas.has_plain_value));
    let needed: Vec<_> = readout.needed().map(column).collect();
    // Where no constraint needs them, the value may stand in for the outputs.
    let formulas = &readout.formulas;
    let first_output = formulas.tape.inputs() - formulas.outputs.len();
    let are_constrained = (1..formulas.tape.outputs())
        .any(|output| formulas.tape.inputs_of(output)[first_output..].contains(&true));
    match needed.iter().all(|(_, column)| header.offers(column))
        || are_constrained
        || !header.offers(VALUE)
    {
        true => (needed, false),
        false => (vec![(VALUE.into(), VALUE.into())], true),
    }
}

/// The rows that have a result, and sentences on how the table was read.
pub fn read(
    path: &Path,
    simulator: &Simulator,
    space: &Space,
    purpose: Purpose,
) -> Result<(Vec<Row>, Vec<String>)> {
    let (source, readout) = (Source::open(path, None, None)?, &simulator.readout);
    let variables: Vec<String> = columns::of_variables(space).collect();
    let header_with = |name: &String| {
        source.read(&Request {
            labels: std::slice::from_ref(name),
            keeps_gaps: true,
            ..Request::default()
        })
    };
    let anchor = &variables[space.axes().first().map_or(0, |axis| axis.coordinate)];
    let header = match purpose {
        Purpose::Earlier => header_with(anchor)?,
        Purpose::Told(_) => header_with(&ID.into()).or_else(|_| header_with(anchor))?,
    };
    if header.lines.len() > limits::EARLIER_ROWS {
        return Err(source.error(format!("past the limit of {} rows", limits::EARLIER_ROWS)));
    }
    let has_ids = matches!(purpose, Purpose::Told(_)) && header.offers(ID);
    let is_read = |&coordinate: &usize| {
        header.offers(&variables[coordinate]) || (!has_ids && space.axis_of(coordinate).is_some())
    };
    let (texts, numeric): (Vec<usize>, Vec<usize>) = (0..variables.len())
        .filter(is_read)
        .partition(|&coordinate| matches!(space.domain(coordinate), Domain::Labels(_)));
    let (outputs, has_only_value) = reported(simulator, &header);
    let plain = columns::of_reply(space, readout.format.constraints(), simulator.program.traits());
    let named = |coordinates: &[usize]| {
        coordinates.iter().map(|&coordinate| variables[coordinate].clone()).collect::<Vec<_>>()
    };
    let results: Vec<String> =
        outputs.iter().map(|(_, column)| column.clone()).chain(plain).collect();
    let numbers =
        [results.clone(), named(&numeric), Vec::from_iter(has_ids.then(|| ID.into()))].concat();
    let table = source.read(&Request {
        numbers: &numbers,
        labels: &named(&texts),
        keeps_gaps: true,
        mark: None,
    })?;

    let read_row = |row: usize| -> Result<Option<Row>, String> {
        let cells: Vec<f64> = table.columns.iter().map(|column| column[row]).collect();
        let (measured, rest) = cells.split_at(results.len());
        let has_failed = measured.contains(&f64::INFINITY);
        match measured.iter().position(|cell| cell.is_nan()).filter(|_| !has_failed) {
            Some(_) if measured.iter().all(|cell| cell.is_nan()) => return Ok(None),
            Some(empty) => {
                return Err(format!(
                    "{} has no number; fill in all results or none, or write `failed`",
                    results[empty]
                ));
            }
            None => {}
        }
        let id = rest.get(numeric.len()).filter(|id| !id.is_nan());
        let asked = match (id, purpose) {
            (Some(&id), Purpose::Told(asked)) => Some(
                asked(id as u64)
                    .filter(|_| id.fract() == 0.0)
                    .ok_or(format!("no point was asked for with the id {id}"))?,
            ),
            _ => None,
        };
        let mut point = asked.clone().unwrap_or_else(|| space.centre());
        for (&coordinate, &cell) in
            numeric.iter().zip(rest).filter(|(_, cell)| asked.is_none() || !cell.is_nan())
        {
            if asked.is_none() || !text::are_alike(cell, point[coordinate]) {
                point[coordinate] = nearest(space.domain(coordinate), cell)
                    .map_err(|cause| format!("{}: {cause}", variables[coordinate]))?;
            }
        }
        for (&coordinate, labels) in texts.iter().zip(&table.labels) {
            let label = &labels.levels[labels.by_row[row] as usize];
            if asked.is_none() || !label.is_empty() {
                point[coordinate] = columns::read_coordinate(space, coordinate, label).ok_or(
                    format!("{}: `{label}` is not one of the choices", variables[coordinate]),
                )?;
            }
        }
        let reply = match has_failed {
            true => Reply::Failed,
            false => {
                Reply::Scored(reply_of(simulator, &point, (&outputs, has_only_value), measured)?)
            }
        };
        Ok(Some(Row { line: table.lines[row], id: id.map(|&id| id as u64), point, reply }))
    };
    let (mut rows, mut notes, mut unfit) = (Vec::new(), table.notes.clone(), Vec::new());
    for (row, line) in table.lines.iter().enumerate() {
        match read_row(row) {
            Ok(read) => rows.extend(read),
            Err(cause) => unfit.push(format!("line {line}: {cause}")),
        }
    }
    match (unfit.first(), purpose) {
        (Some(first), Purpose::Earlier) if !rows.is_empty() => {
            notes.push(format!(
                "{} of start.table left out, as on {first}.",
                text::counted(unfit.len(), "row is", "rows are")
            ));
        }
        (Some(first), _) => return Err(source.error(first.clone())),
        (None, _) if rows.is_empty() => {
            return Err(source.error(format!("no row has {} filled in", results.join(" and "))));
        }
        (None, _) => {}
    }
    Ok((rows, notes))
}

/// `measured` has the named `outputs`, and then the numbers of a plain reply after its value.
fn reply_of(
    simulator: &Simulator,
    point: &[f64],
    (outputs, has_only_value): (&[(String, String)], bool),
    measured: &[f64],
) -> Result<Outputs, String> {
    let (readout, (named, plain)) = (&simulator.readout, measured.split_at(outputs.len()));
    let (plain, misfits) = plain.split_at(plain.len() - simulator.program.traits().misfits);
    let mut reply = Outputs {
        misfits: misfits.into(),
        ..Outputs::from_numbers([&[0.0], plain].concat(), readout.format.constraints())
    };
    if has_only_value {
        reply.named = readout.needed().map(|name| (name.clone(), 1.0)).collect();
        return readout.complete(point, reply).map(|reply| Outputs {
            value: named[0],
            named: Vec::new(),
            ..reply
        });
    }
    reply.named = outputs.iter().map(|(name, _)| name.clone()).zip(named.iter().copied()).collect();
    readout.complete(point, reply)
}

/// The value that a number stands for, which rounding may have taken just off a step or past a bound.
fn nearest(domain: &Domain, number: f64) -> Result<f64, String> {
    /// As a share of a range, and of a step's value.
    const PAST_BOUND: f64 = 5e-3;
    const OFF_STEP: f64 = 1e-6;
    let ((min, max), (low, high), position) =
        (domain.ends(), domain.span(), domain.position(number));
    let near = match domain {
        _ if number.is_nan() => return Err("the cell is empty".into()),
        Domain::Range(_)
            if (low - PAST_BOUND..=high + PAST_BOUND).contains(&position) && min < max =>
        {
            number.clamp(min, max)
        }
        _ => [-1, 0, 1]
            .map(|steps| domain.value(domain.stepped(position, steps)))
            .into_iter()
            .find(|step| (step - number).abs() <= OFF_STEP * number.abs())
            .unwrap_or(number),
    };
    domain.admit(&near.into())
}
