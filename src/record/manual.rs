//! `ask` and `tell`: `asked.csv` has every point that was handed out, and the journal what came back.

use std::io::Write;
use std::path::Path;

use rustc_hash::{FxHashMap, FxHashSet};

use super::folder::write_durably;
use super::journal::{self, Entry, Journal};
use super::{Ended, Folder};
use crate::config::evaluations::{self, ID, Purpose, Row};
use crate::config::{Job, Scorer};
use crate::problem::program::{Failure, Simulator};
use crate::problem::{Reply, Space};
use crate::search::spare_points;
use crate::table::columns;
use crate::{AtPath, Error, Result, refuse, text};

const ASKED: &str = "asked.csv";

pub fn simulator(job: &Job) -> Result<&Simulator> {
    match &job.scorer {
        Scorer::Simulator(simulator) if simulator.is_manual() => Ok(simulator),
        _ => refuse!(
            "objective: this command is for \"objective\": {{\"manual\": {{}}}}; use `deepigen run` for any other"
        ),
    }
}

/// The points by id, from 1.
pub(super) fn asked(folder: &Folder, space: &Space) -> Result<Vec<Vec<f64>>> {
    let path = folder.file(ASKED);
    if !path.exists() {
        return Ok(Vec::new());
    }
    let read = |(index, row): (usize, csv::Result<csv::StringRecord>)| {
        let row = row.ok().filter(|row| row.get(0) == Some(&(index + 1).to_string()));
        let point = row.and_then(|row| columns::read_point(space, row.iter().skip(1)));
        point.ok_or_else(|| {
            Error::Input(format!("{}: line {} is damaged", path.display(), index + 2))
        })
    };
    csv::Reader::from_path(&path).at(&path)?.into_records().enumerate().map(read).collect()
}

/// The points with these ids, and an `empty` column for each result.
fn write_points(
    out: &mut dyn Write,
    space: &Space,
    asked: &[Vec<f64>],
    ids: impl Iterator<Item = usize>,
    empty: &[String],
) -> std::io::Result<()> {
    let mut writer = csv::Writer::from_writer(out);
    writer.write_record(
        [ID.into()].into_iter().chain(columns::of_variables(space)).chain(empty.iter().cloned()),
    )?;
    for id in ids {
        let cells =
            [id.to_string()].into_iter().chain(columns::variable_cells(space, &asked[id - 1]));
        writer.write_record(cells.chain(empty.iter().map(|_| String::new())))?;
    }
    writer.flush()
}

fn store(folder: &Folder, space: &Space, asked: &[Vec<f64>]) -> Result<()> {
    write_durably(&folder.file(ASKED), |file| {
        write_points(file, space, asked, 1..=asked.len(), &[])
    })
}

/// The next points as a table, after a run has `ended` waiting for them. A point keeps its id until it is told.
pub fn ask(job: &Job, folder: &Folder, ended: &Ended, count: Option<usize>) -> Result<String> {
    /// Without a count, the points that the search awaits, up to so many.
    const MOST_BY_DEFAULT: usize = 24;
    let (readout, space) = (&simulator(job)?.readout, &job.problem.space);
    let (mut asked, told) = (asked(folder, space)?, journal::mend(folder.path(), &job.problem)?);
    let left = job
        .settings
        .budget(job.traits(), space.axes().len())
        .map_or(usize::MAX, |budget| (budget as usize).saturating_sub(told.len()));
    let count = count
        .unwrap_or(ended.awaited.len().min(MOST_BY_DEFAULT))
        .min(if ended.awaited.is_empty() { 0 } else { left });
    let told_ids: FxHashSet<usize> = told.iter().map(|entry| entry.number as usize).collect();
    let (mut open, mut ids) =
        ((1..=asked.len()).filter(|id| !told_ids.contains(id)).collect::<Vec<_>>(), Vec::new());
    for point in ended.awaited.iter().take(count) {
        let place = open.iter().position(|&id| asked[id - 1] == *point);
        asked.extend(place.is_none().then(|| point.clone()));
        ids.push(place.map_or(asked.len(), |place| open.remove(place)));
    }
    ids.extend(open.into_iter().take(count - ids.len()));
    let best = ended.result.optima.first().and_then(|best| space.read(&best.point).ok());
    let step = best.as_deref().zip(ended.awaited.first()).map(|(best, next)| [best, next]);
    for point in spare_points(
        space,
        readout.formulas.rules.as_deref(),
        &asked,
        step,
        count - ids.len(),
        job.settings.seed,
    ) {
        asked.push(point);
        ids.push(asked.len());
    }
    store(folder, space, &asked)?;
    let results: Vec<String> = readout
        .needed()
        .map(|name| columns::of_output(name, readout.formulas.has_plain_value))
        .collect();
    let mut table = Vec::new();
    write_points(&mut table, space, &asked, ids.into_iter(), &results).at(folder.path())?;
    Ok(String::from_utf8_lossy(table.trim_ascii_end()).into_owned())
}

/// Whether a row says what an entry does, allowing for a trip through a spreadsheet.
fn agree(row: &Row, point: &[f64], reply: &Reply) -> bool {
    let numbers = |point: &[f64], reply: &Reply| match reply {
        Reply::Scored(outputs) => point.iter().copied().chain(outputs.numbers()).collect(),
        Reply::Failed => point.to_vec(),
    };
    let (own, its) = (numbers(&row.point, &row.reply), numbers(point, reply));
    own.len() == its.len() && own.iter().zip(its).all(|(&a, b)| text::are_alike(a, b))
}

/// Adds a table's results to the journal: all of them, or none. Returns sentences on what it did.
pub fn tell(job: &Job, folder: &Folder, table: &Path) -> Result<Vec<String>> {
    let (simulator, space) = (simulator(job)?, &job.problem.space);
    let (mut asked, told) = (asked(folder, space)?, journal::mend(folder.path(), &job.problem)?);
    let point_of = |id: u64| asked.get((id as usize).wrapping_sub(1)).cloned();
    let (mut rows, mut notes) =
        evaluations::read(table, simulator, space, Purpose::Told(&point_of))?;
    rows.sort_by_key(|row| row.id.unwrap_or(u64::MAX));
    if let Some([first, second]) = rows
        .array_windows()
        .find(|[a, b]| a.id.is_some() && a.id == b.id && !agree(a, &b.point, &b.reply))
    {
        refuse!(
            "{}: lines {} and {} have one id and different results; leave the id of a repeated experiment empty",
            text::source_name(table),
            first.line,
            second.line
        );
    }
    rows.dedup_by(|a, b| a.id.is_some() && a.id == b.id);
    let by_id: FxHashMap<u64, &Entry> = told.iter().map(|entry| (entry.number, entry)).collect();
    let given = rows.len();
    rows.retain(|row| match row.id {
        Some(id) => by_id.get(&id).is_none_or(|entry| !agree(row, &entry.point, &entry.reply)),
        None => !told.iter().any(|entry| agree(row, &entry.point, &entry.reply)),
    });
    if rows.len() < given {
        let count = text::counted(given - rows.len(), "row was", "rows were");
        notes.push(format!("{count} told before, with the same numbers."));
    }
    let corrected: FxHashSet<u64> =
        rows.iter().filter_map(|row| row.id).filter(|id| by_id.contains_key(id)).collect();
    let mut used: FxHashSet<u64> =
        by_id.keys().copied().chain(rows.iter().filter_map(|row| row.id)).collect();
    for row in rows.iter_mut().filter(|row| row.id.is_none()) {
        let open = (1..)
            .zip(&asked)
            .find(|(id, point)| !used.contains(id) && agree(row, point, &row.reply))
            .map(|(id, _)| id);
        asked.extend(open.is_none().then(|| row.point.clone()));
        row.id = open.or(Some(asked.len() as u64));
        used.extend(row.id);
    }
    store(folder, space, &asked)?;
    let mut journal = Journal::open(folder.path(), &job.problem, job.traits(), None)?;
    let failure = Failure::from("told as failed".to_owned());
    for Row { id, point, reply, .. } in &rows {
        let result = if let Reply::Scored(outputs) = reply { Ok(outputs) } else { Err(&failure) };
        journal.write(id.unwrap_or(0), 0.0, point, result, false)?;
    }
    journal.flush().and_then(|()| journal.sync())?;
    if !corrected.is_empty() {
        journal::set_aside(folder.path(), |place| {
            told.get(place).is_some_and(|entry| corrected.contains(&entry.number))
        })?;
        notes.push(format!(
            "Replaced {}.",
            text::counted(corrected.len(), "earlier result", "earlier results")
        ));
    }
    notes.push(format!(
        "Took {}.",
        text::counted(rows.len() - corrected.len(), "new result", "new results")
    ));
    Ok(notes)
}
