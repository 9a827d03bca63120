//! Reports: one HTML file that needs no network, and each of its charts as SVG.

mod chart;
mod comparison;
mod curves;
mod export;
mod fit;
mod front;
mod heads;
mod landscape;
mod learned;
mod page;
mod run;
mod scale;

use std::path::{Path, PathBuf};

pub use export::export;

use crate::record::convergence;
use crate::sweep::Table;
use crate::{Result, refuse};

/// Writes the report in the first folder, and returns its path. In a comparison, `success` is the
/// value that counts as reached.
pub fn write(folders: &[PathBuf], success: Option<f64>) -> Result<PathBuf> {
    let page = match folders {
        [] => refuse!("name a folder to report on"),
        [only] if !Table::is_in(only) => run::page(only)?,
        _ => comparison::page(folders, success)?,
    };
    page.save(&folders[0])
}

/// A run's log, thinned to what a chart can show on either a linear or a log axis.
fn thinned_log(folder: &Path) -> Result<Vec<convergence::Row>> {
    let (mut rows, mut skipped) = (Vec::<convergence::Row>::new(), None);
    for row in convergence::read(folder)? {
        let apart = rows
            .last()
            .is_none_or(|last| row.evaluations > last.evaluations + last.evaluations / 100);
        skipped = Some(row);
        rows.extend(skipped.take_if(|_| apart));
    }
    rows.extend(skipped);
    Ok(rows)
}

/// At most `most` of `items`, evenly spread.
fn spread<T>(items: &[T], most: usize) -> impl Iterator<Item = &T> + Clone {
    items.iter().step_by(items.len().div_ceil(most).max(1))
}

fn folder_name(folder: &Path) -> String {
    let full = std::fs::canonicalize(folder).unwrap_or_else(|_| folder.into());
    full.file_name().unwrap_or_default().to_string_lossy().into_owned()
}
