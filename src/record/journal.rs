//! `evaluations.csv`: every call, with its point, reply and status, on one line each.

use std::fs::File;
use std::path::{Path, PathBuf};

use super::folder::reopen;
use super::tables::{read_point, variable_cells, variable_columns};
use crate::problem::program::Failure;
use crate::problem::{Derivatives, Outputs, Problem, Reply, Traits};
use crate::{AtPath, Error, Result, text};

pub const FILE: &str = "evaluations.csv";
/// Columns before the variables.
const LEADING: usize = 4;
const MISFIT: &str = "residual:";

pub struct Entry {
    pub number: u64,
    pub seconds: f64,
    pub point: Vec<f64>,
    pub reply: Reply,
    pub message: String,
}

pub struct Journal<'a> {
    path: PathBuf,
    problem: &'a Problem,
    /// The numbers of a reply after the value.
    extras: usize,
    writer: csv::Writer<File>,
}

impl<'a> Journal<'a> {
    /// Goes on after the evaluation numbered `last`, or after all whole rows.
    pub fn open(
        folder: &Path,
        problem: &'a Problem,
        traits: Traits,
        last: Option<u64>,
    ) -> Result<Self> {
        let path = folder.join(FILE);
        let number =
            |line: &[u8]| str::from_utf8(line).ok()?.split(',').next()?.parse::<u64>().ok();
        let file = reopen(&path, |_, line| {
            last.is_none_or(|last| number(line).is_none_or(|n| n <= last))
        })?;
        let constraints =
            (1..=problem.constraints.len()).map(|index| format!("constraint:{index}"));
        let outputs = ["value".to_owned()]
            .into_iter()
            .chain(constraints.clone())
            .filter(|_| traits.derivatives == Derivatives::Unasked);
        let slopes = outputs.flat_map(|of| {
            problem.space.names().iter().map(move |by| format!("gradient:{of}:{by}"))
        });
        let extras: Vec<String> = constraints
            .chain(slopes)
            .chain((1..=traits.misfits).map(|index| format!("{MISFIT}{index}")))
            .collect();
        let empty = file.metadata().at(&path)?.len() == 0;
        let writer = csv::WriterBuilder::new().buffer_capacity(1 << 16).from_writer(file);
        let mut journal = Self { path, problem, extras: extras.len(), writer };
        if empty {
            let header = ["evaluation", "seconds", "status", "value"].map(String::from).into_iter();
            let header = header
                .chain(variable_columns(&problem.space))
                .chain(extras)
                .chain(["message".into()]);
            journal.writer.write_record(header).at(&journal.path)?;
            journal.flush()?;
        }
        Ok(journal)
    }

    pub fn write(
        &mut self,
        number: u64,
        seconds: f64,
        point: &[f64],
        result: Result<&Outputs, &Failure>,
        is_relaxed: bool,
    ) -> Result<()> {
        let (status, reply, message) = match result {
            Ok(outputs) => (
                if is_relaxed { "relaxed" } else { "ok" },
                outputs.numbers().collect(),
                String::new(),
            ),
            Err(failure) => (
                if failure.timed_out { "timeout" } else { "failed" },
                Vec::new(),
                failure.to_string(),
            ),
        };
        let reply_cell = |index: usize| reply.get(index).map_or(String::new(), |&x| text::exact(x));
        let one_line = message.replace('\n', "\\n").replace(char::is_control, " ");
        let row = [
            number.to_string(),
            text::exact((seconds * 1e6).round() / 1e6),
            status.into(),
            reply_cell(0),
        ];
        let row = row.into_iter().chain(variable_cells(&self.problem.space, point));
        let row = row
            .chain((1..=self.extras).map(reply_cell))
            .chain([text::inert(&one_line).into_owned()]);
        self.writer.write_record(row).at(&self.path)
    }

    /// Hands the rows to the system, after which they survive our death.
    pub fn flush(&mut self) -> Result<()> {
        self.writer.flush().at(&self.path)
    }

    /// Waits until the rows would survive a power cut too.
    pub fn sync(&mut self) -> Result<()> {
        self.writer.get_ref().sync_data().at(&self.path)
    }
}

/// The whole lines of a run's journal, in the order they were written.
pub fn read(folder: &Path, problem: &Problem) -> Result<Vec<Entry>> {
    let path = folder.join(FILE);
    let bytes = std::fs::read(&path).at(&path)?;
    parse(&bytes, problem)
        .map_err(|line| Error::Input(format!("{}: line {line} is damaged", path.display())))
}

/// Fails with the number of the first bad line.
pub fn parse(bytes: &[u8], problem: &Problem) -> Result<Vec<Entry>, usize> {
    let whole = bytes.iter().rposition(|&byte| byte == b'\n').map_or(0, |end| end + 1);
    let (mut reader, mut row, mut entries) =
        (csv::Reader::from_reader(&bytes[..whole]), csv::StringRecord::new(), Vec::new());
    let misfits = reader
        .headers()
        .map_err(|_| 1usize)?
        .iter()
        .filter(|name| name.starts_with(MISFIT))
        .count();
    while reader.read_record(&mut row).map_err(|_| entries.len() + 2)? {
        entries.push(entry(&row, problem, misfits).ok_or(entries.len() + 2)?);
    }
    Ok(entries)
}

fn entry(row: &csv::StringRecord, problem: &Problem, misfits: usize) -> Option<Entry> {
    let point = read_point(&problem.space, row.iter().skip(LEADING))?;
    let (extras, outputs) = (LEADING + point.len()..row.len() - 1, 1 + problem.constraints.len());
    let finite = |column: usize| text::finite(&row[column]);
    let is_whole = |count: usize| [outputs, outputs * (1 + point.len())].contains(&count);
    let reply = match &row[2] {
        "ok" if is_whole((1 + extras.len()).checked_sub(misfits)?) => {
            let numbers = [LEADING - 1].into_iter().chain(extras.clone()).map(finite);
            let mut numbers: Vec<f64> = numbers.collect::<Option<_>>()?;
            let misfits = numbers.split_off(numbers.len() - misfits);
            Reply::Scored(Outputs { misfits, ..Outputs::from_numbers(numbers, outputs - 1) })
        }
        "failed" | "timeout" => Reply::Failed,
        _ => return None,
    };
    let message = row[extras.end].replace("\\n", "\n");
    Some(Entry { number: row[0].parse().ok()?, seconds: finite(1)?, point, reply, message })
}
