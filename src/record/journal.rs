//! `evaluations.csv`: every call, with its point, reply and status, on one line each.

use std::fs::File;
use std::path::{Path, PathBuf};

use super::folder::{reopen, write_durably};
use crate::problem::program::Failure;
use crate::problem::{Outputs, Problem, Reply, Traits};
use crate::table::columns::{self, read_point, variable_cells};
use crate::{AtPath, Error, Result, limits, text};

pub const FILE: &str = "evaluations.csv";
/// Columns before the variables.
const LEADING: usize = 4;
/// The rows that are to be called again.
const SET_ASIDE: &str = "evaluations-failed.csv";
const MISFIT: &str = "residual:";
/// What the columns of a reply's plain numbers start with.
const NUMBERED: [&str; 4] = ["constraint:", columns::OBJECTIVE, "gradient:", MISFIT];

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
    /// The columns of named outputs, which come after those.
    outputs: Vec<String>,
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
        let mut extras = columns::of_reply(&problem.space, problem.own_constraints(), traits);
        extras.extend(problem.objectives.iter().map(|(name, _)| {
            format!("{}{}", columns::OBJECTIVE, name.replace(char::is_control, " "))
        }));
        let header = csv::Reader::from_path(&path)
            .and_then(|mut reader| reader.headers().cloned())
            .at(&path)?;
        let first_output = LEADING + problem.space.names().len() + extras.len();
        let outputs = header
            .iter()
            .take(header.len().saturating_sub(1))
            .skip(first_output)
            .map(String::from)
            .collect();
        let mut journal =
            Self { path, problem, extras: extras.len(), outputs, writer: writer(file) };
        if header.is_empty() {
            let header = ["evaluation", "seconds", "status", "value"].map(String::from).into_iter();
            let header = header
                .chain(columns::of_variables(&problem.space))
                .chain(extras)
                .chain(["message".into()]);
            journal.writer.write_record(header).at(&journal.path)?;
            journal.flush()?;
        }
        Ok(journal)
    }

    /// Gives every row further columns before its message.
    fn widen(&mut self, added: &[String]) -> Result<()> {
        self.flush()?;
        let mut reader =
            csv::ReaderBuilder::new().has_headers(false).from_path(&self.path).at(&self.path)?;
        write_durably(&self.path, |file| {
            let mut writer = csv::Writer::from_writer(file);
            for (index, row) in reader.records().enumerate() {
                let (row, new) =
                    (row?, added.iter().map(|column| if index == 0 { column } else { "" }));
                writer.write_record(
                    row.iter().take(row.len() - 1).chain(new).chain(row.iter().next_back()),
                )?;
            }
            writer.flush()
        })?;
        self.writer = writer(File::options().append(true).open(&self.path).at(&self.path)?);
        self.outputs.extend_from_slice(added);
        Ok(())
    }

    pub fn write(
        &mut self,
        number: u64,
        seconds: f64,
        point: &[f64],
        result: Result<&Outputs, &Failure>,
        is_relaxed: bool,
    ) -> Result<()> {
        let named = result.iter().flat_map(|reply| &reply.named);
        let named: Vec<(String, f64)> =
            named.map(|(name, number)| (columns::of_output(name, false), *number)).collect();
        let added =
            named.iter().map(|(column, _)| column).filter(|column| !self.outputs.contains(column));
        let added: Vec<String> =
            added.take(limits::OUTPUTS.saturating_sub(self.outputs.len())).cloned().collect();
        if !added.is_empty() {
            self.widen(&added)?;
        }
        let output = |column: &String| {
            named
                .iter()
                .find(|(own, _)| own == column)
                .map_or(String::new(), |(_, x)| text::exact(*x))
        };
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
            .chain(self.outputs.iter().map(output))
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

fn writer(file: File) -> csv::Writer<File> {
    csv::WriterBuilder::new().buffer_capacity(1 << 16).from_writer(file)
}

/// The whole lines of a run's journal, in the order they were written.
pub fn read(folder: &Path, problem: &Problem) -> Result<Vec<Entry>> {
    Ok(load(&folder.join(FILE), problem)?.0)
}

/// The same. A file that a spreadsheet has saved is also put back in our form, so that rows can be added.
pub fn mend(folder: &Path, problem: &Problem) -> Result<Vec<Entry>> {
    let path = folder.join(FILE);
    let (entries, mended) = if path.exists() { load(&path, problem)? } else { Default::default() };
    mended.map_or(Ok(()), |text| write_durably(&path, |file| file.write_all(text.as_bytes())))?;
    Ok(entries)
}

/// Also gives the text as we would have written it, if that differs.
fn load(path: &Path, problem: &Problem) -> Result<(Vec<Entry>, Option<String>)> {
    let stored = std::fs::read(path).at(path)?;
    let decoded = encoding_rs::UTF_8.decode(&stored).0;
    // After a power cut, a file may end in zeros. Any others are damage, which must not cost the rows after it.
    let mut text = decoded.trim_end_matches('\0').replace("\r\n", "\n").replace('\r', "\n");
    let damaged = |line| Error::Input(format!("{}: line {line} is damaged", path.display()));
    if let Some(line) = text.lines().position(|line| line.contains('\0')) {
        return Err(damaged(line + 1));
    }
    let whole = text.rfind('\n').map_or(0, |end| end + 1);
    let last = format!("{}\n{}\n", text.lines().next().unwrap_or_default(), &text[whole..]);
    match whole > 0 && parse(last.as_bytes(), problem).is_ok_and(|entries| entries.len() == 1) {
        true => text.push('\n'),
        false => text.truncate(whole),
    }
    Ok((
        parse(text.as_bytes(), problem).map_err(damaged)?,
        (text.as_bytes() != stored).then_some(text),
    ))
}

pub fn has_outputs(folder: &Path, problem: &Problem, traits: Traits) -> bool {
    let plain = LEADING
        + problem.space.names().len()
        + columns::of_reply(&problem.space, problem.constraints.len(), traits).len();
    csv::Reader::from_path(folder.join(FILE))
        .and_then(|mut reader| Ok(reader.headers()?.len() > plain + 1))
        .unwrap_or(false)
}

/// Moves the rows that are `chosen`, by their place, to another file.
pub fn set_aside(folder: &Path, chosen: impl Fn(usize) -> bool) -> Result<()> {
    let (path, other) = (folder.join(FILE), folder.join(SET_ASIDE));
    let text = std::fs::read_to_string(&path).at(&path)?;
    let mut lines = text.split_inclusive('\n').filter(|line| !is_blank(line));
    let header = lines.next().unwrap_or_default();
    let (moved, kept): (Vec<_>, Vec<_>) = lines.enumerate().partition(|(place, _)| chosen(*place));
    let joined =
        |lines: Vec<(usize, &str)>| lines.into_iter().map(|(_, line)| line).collect::<String>();
    let mut earlier = if other.exists() { std::fs::read(&other).at(&other)? } else { Vec::new() };
    // The journal may have gained columns since.
    if !earlier.split_inclusive(|&byte| byte == b'\n').any(|line| line == header.as_bytes()) {
        earlier.extend(header.bytes());
    }
    earlier.extend(joined(moved).bytes());
    write_durably(&other, |file| file.write_all(&earlier))?;
    write_durably(&path, |file| write!(file, "{header}{}", joined(kept)))
}

fn is_blank(line: &str) -> bool {
    line.trim_matches([',', '\n']).is_empty()
}

/// Fails with the number of the first bad line.
pub fn parse(bytes: &[u8], problem: &Problem) -> Result<Vec<Entry>, usize> {
    let (mut reader, mut row, mut entries) =
        (csv::Reader::from_reader(bytes), csv::StringRecord::new(), Vec::new());
    let header = reader.headers().map_err(|_| 1usize)?.clone();
    let after_variables = header.iter().skip(LEADING + problem.space.names().len());
    let extras = after_variables
        .clone()
        .take_while(|name| NUMBERED.iter().any(|start| name.starts_with(start)))
        .count();
    let misfits = after_variables.clone().filter(|name| name.starts_with(MISFIT)).count();
    let mut outputs: Vec<&str> = after_variables.skip(extras).collect();
    if !header.is_empty() && outputs.pop() != Some("message") {
        return Err(1);
    }
    let outputs: Vec<&str> = outputs
        .into_iter()
        .map(|column| {
            column.strip_prefix(columns::OUTPUT).unwrap_or(column.trim_start_matches('\''))
        })
        .collect();
    loop {
        let line = reader.position().line() as usize;
        if !reader.read_record(&mut row).map_err(|_| line)? {
            return Ok(entries);
        } else if row.as_slice().contains('\n') {
            return Err(line);
        } else if !row.as_slice().is_empty() {
            entries.push(entry(&row, problem, [extras, misfits], &outputs).ok_or(line)?);
        }
    }
}

fn entry(
    row: &csv::StringRecord,
    problem: &Problem,
    [extras, misfits]: [usize; 2],
    names: &[&str],
) -> Option<Entry> {
    let point = read_point(&problem.space, row.iter().skip(LEADING))?;
    let (extras, outputs) =
        (LEADING + point.len()..LEADING + point.len() + extras, 1 + problem.constraints.len());
    let finite = |column: usize| text::finite(&row[column]);
    let is_whole = |count: usize| [outputs, outputs * (1 + point.len())].contains(&count);
    let reply = match &row[2] {
        "ok" if is_whole((1 + extras.len()).checked_sub(misfits)?) => {
            let numbers = [LEADING - 1].into_iter().chain(extras.clone()).map(finite);
            let mut numbers: Vec<f64> = numbers.collect::<Option<_>>()?;
            let misfits = numbers.split_off(numbers.len() - misfits);
            let named = names
                .iter()
                .zip(extras.end..)
                .filter_map(|(&name, column)| Some((name.into(), finite(column)?)));
            Reply::Scored(Outputs {
                misfits,
                named: named.collect(),
                ..Outputs::from_numbers(numbers, outputs - 1)
            })
        }
        "failed" | "timeout" => Reply::Failed,
        _ => return None,
    };
    let message = row[row.len() - 1].replace("\\n", "\n");
    Some(Entry { number: row[0].parse().ok()?, seconds: finite(1)?, point, reply, message })
}
