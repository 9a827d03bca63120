//! `convergence.csv`: a row per generation.

use std::fs::File;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::folder::reopen;
use crate::search::Progress;
use crate::{AtPath, Result};

pub const FILE: &str = "convergence.csv";

#[derive(Deserialize, Serialize)]
pub struct Row {
    pub epoch: u64,
    pub generation: u64,
    pub evaluations: u64,
    pub seconds: f64,
    pub best: Option<f64>,
    pub mean: Option<f64>,
    pub loss: Option<f64>,
    pub head_spread: Option<f64>,
    pub diversity: Option<f64>,
    pub optima: usize,
    pub feasible: bool,
    pub gradient_evaluations: u64,
    /// Only a front has this column.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub hypervolume: Option<f64>,
}

pub struct Log {
    path: PathBuf,
    writer: csv::Writer<File>,
    unflushed: usize,
}

impl Log {
    /// Goes on after the first `generations` rows.
    pub fn open(folder: &Path, generations: u64) -> Result<Self> {
        let path = folder.join(FILE);
        let file = reopen(&path, |line, _| generations > 0 && line <= generations)?;
        let empty = file.metadata().at(&path)?.len() == 0;
        Ok(Self {
            writer: csv::WriterBuilder::new().has_headers(empty).from_writer(file),
            path,
            unflushed: 0,
        })
    }

    pub fn write(&mut self, progress: &Progress) -> Result<()> {
        let Progress { epoch, generation, counts, best, optima, feasible, .. } = *progress;
        let finite = |figure: Option<f64>| figure.filter(|figure| figure.is_finite());
        let row = Row {
            epoch,
            generation,
            evaluations: counts.evaluations,
            seconds: (progress.seconds * 1e6).round() / 1e6,
            best,
            mean: finite(progress.mean),
            loss: finite(progress.loss),
            head_spread: progress.head_spread,
            diversity: progress.diversity,
            optima,
            feasible,
            gradient_evaluations: counts.gradient_evaluations,
            hypervolume: progress.hypervolume,
        };
        self.writer.serialize(row).at(&self.path)?;
        // Flushing before the writer's buffer fills means that readers never see half a row.
        self.unflushed += 1;
        if self.unflushed == 32 { self.flush() } else { Ok(()) }
    }

    pub fn flush(&mut self) -> Result<()> {
        self.unflushed = 0;
        self.writer.flush().at(&self.path)
    }
}

/// The rows of a run's log. A torn last row is left out.
pub fn read(folder: &Path) -> Result<impl Iterator<Item = Row> + use<>> {
    let path = folder.join(FILE);
    Ok(csv::Reader::from_path(&path).at(&path)?.into_deserialize().map_while(|row| row.ok()))
}
