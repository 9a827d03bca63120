//! `ask` and `tell`, for experiments that a person runs.

use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};

use clap::Args;
use deepigen::config::{Document, Job};
use deepigen::record::{Folder, manual};
use deepigen::table::Source;
use deepigen::{Result, limits, refuse};

use super::run::Manner;
use super::signals::Signals;
use super::{DONE, terminal};

/// Prints the next points of a manual objective as CSV, and starts the run if need be.
#[derive(Args)]
#[command(after_help = "Example:\n  deepigen ask bread --config bread.json --count 4 > monday.csv")]
pub struct Ask {
    /// The run's folder
    #[arg(value_name = "DIR")]
    folder: PathBuf,
    /// The config, which only the first time needs
    #[arg(long, short, value_name = "FILE")]
    config: Option<PathBuf>,
    /// How many points [default: as many as the search can use now]
    #[arg(long, short = 'n', value_name = "N")]
    count: Option<NonZeroUsize>,
}

/// Takes back a table from `ask` with its results filled in, and brings the run up to date.
#[derive(Args)]
#[command(after_help = "Example:\n  deepigen tell bread monday.csv")]
pub struct Tell {
    /// The run's folder
    #[arg(value_name = "DIR")]
    folder: PathBuf,
    /// A text table or an .xlsx workbook, or - for standard input
    #[arg(value_name = "FILE")]
    table: PathBuf,
    #[command(flatten)]
    manner: Manner,
}

/// The manual run at `path`, which a `config` starts if there is none.
pub fn open(path: &Path, config: Option<Document>) -> Result<(Document, Job, Folder)> {
    let stored = Folder::document(path);
    let is_new = config.is_some() && !Folder::is_run(path);
    let document = config.map_or(stored, Ok)?;
    let job = document.build()?;
    manual::simulator(&job)?;
    let folder = if is_new { Folder::create(path)? } else { Folder::claim(path)? };
    Folder::check_config(path, &document.portable())?;
    Ok((document, job, folder))
}

impl Ask {
    pub fn run(self) -> Result<u8> {
        if let Some(count) = self.count.filter(|count| count.get() > limits::ASKED) {
            refuse!("--count: {count} is past the limit of {}", limits::ASKED);
        }
        let (document, job, folder) =
            open(&self.folder, self.config.as_deref().map(Document::read).transpose()?)?;
        let signals = Signals::catch()?;
        let mut ended = Manner::quiet().search(&job, &document, &folder, &signals, None)?;
        ended.error.take().map_or(Ok(()), Err)?;
        if let Some(status) = signals.status() {
            return Ok(status);
        } else if ended.awaited.is_empty() {
            terminal::note(&format!(
                "The run has ended ({}). For its result: deepigen resume {}",
                ended.result.stop,
                self.folder.display()
            ));
        }
        let table = manual::ask(&job, &folder, &ended, self.count.map(usize::from))?;
        drop(folder);
        terminal::print(&table).map(|()| DONE)
    }
}

impl Tell {
    pub fn run(self) -> Result<u8> {
        // In a pipeline from `ask`, the folder is free only once the table has ended.
        if Source::is_stream(&self.table) {
            Source::streamed(&self.table)?;
        }
        let (document, job, folder) = open(&self.folder, None)?;
        manual::tell(&job, &folder, &self.table)?.iter().for_each(|note| terminal::note(note));
        self.manner.execute(&job, &document, &folder, &Signals::catch()?)
    }
}
