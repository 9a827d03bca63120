//! Standard output for results, and standard error for everything else.

use std::io::{ErrorKind, Write};
use std::path::Path;

use deepigen::text::printable;
use deepigen::{AtPath, Result};
use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};

/// Prints a result. A reader that has gone away, as `head` does, is no error.
pub fn print(text: &str) -> Result<()> {
    match writeln!(std::io::stdout().lock(), "{}", printable(text)) {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
        written => written.at(Path::new("standard output")),
    }
}

pub fn note(text: &str) {
    let _ = writeln!(std::io::stderr().lock(), "{}", printable(text));
}

/// A progress display, which shows only on a terminal. It uses no colour.
pub fn progress(length: Option<u64>, template: &str, quiet: bool) -> ProgressBar {
    let target = if quiet { ProgressDrawTarget::hidden() } else { ProgressDrawTarget::stderr() };
    let style =
        ProgressStyle::with_template(template).unwrap_or_else(|_| ProgressStyle::default_bar());
    ProgressBar::with_draw_target(length, target).with_style(style.progress_chars("=> "))
}

/// Lines of cells in aligned columns.
pub fn table(rows: &[Vec<String>]) -> String {
    let width = |column: usize| {
        rows.iter().filter_map(|row| row.get(column)).map(|cell| cell.chars().count()).max()
    };
    let widths: Vec<usize> = (0..).map_while(width).map(|width| width.min(200)).collect();
    let line = |row: &Vec<String>| {
        let cells: Vec<String> =
            row.iter().zip(&widths).map(|(cell, width)| format!("{cell:width$}")).collect();
        cells.join("  ").trim_end().to_owned()
    };
    rows.iter().map(line).collect::<Vec<_>>().join("\n")
}
