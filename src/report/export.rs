//! The curves of many runs as one table, for IOHanalyzer.

use std::path::{Path, PathBuf};

use crate::record::convergence;
use crate::sweep::Table;
use crate::table::columns::cell;
use crate::{AtPath, Result, refuse, text};

/// Past this many rows, only some of the evaluation counts are listed.
const MOST_ROWS: usize = 2_000_000;

/// CSV with a row for each run at each count where any run improved or ended. IOHanalyzer freezes a
/// curve at the first count that the run lacks and another has, so the values are filled forward.
pub fn export(folders: &[PathBuf]) -> Result<String> {
    let table = Table::of(folders)?;
    if table.has_fronts {
        refuse!(
            "a front has no single best value to export; its convergence.csv has the hypervolume"
        );
    }
    let (mut counts, mut curves) = (Vec::new(), Vec::new());
    for run in &table.rows {
        let log = convergence::read(&run.folder)?.filter(|step| step.feasible);
        let mut curve: Vec<(u64, f64)> =
            log.filter_map(|step| Some((step.evaluations, step.best?))).collect();
        curve.dedup_by_key(|step| step.1);
        counts.extend(curve.iter().map(|step| step.0).chain([run.evaluations as u64]));
        curves.push(curve);
    }
    counts.sort_unstable();
    counts.dedup();
    let most = (MOST_ROWS / curves.len().max(1)).max(1);
    let mut listed: Vec<u64> = super::spread(&counts, most).chain(counts.last()).copied().collect();
    listed.dedup();

    let (mut writer, output) = (csv::Writer::from_writer(Vec::new()), Path::new("the table"));
    let mut write = |row: [&str; 4]| writer.write_record(row).at(output);
    write(["evaluations", "best", "run", "algorithm"])?;
    for (index, (run, curve)) in table.rows.iter().zip(&curves).enumerate() {
        let (number, label) = ((index + 1).to_string(), cell(&table.label(run.setting).into()));
        for &count in &listed {
            if let Some(step) = curve[..curve.partition_point(|step| step.0 <= count)].last() {
                write([&count.to_string(), &text::exact(step.1), &number, &label])?;
            }
        }
    }
    let bytes = writer.into_inner().map_err(|error| error.into_error()).at(output)?;
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}
