use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering};

use clap::Args;
use deepigen::config::read_json;
use deepigen::record::Watcher;
use deepigen::search::Progress;
use deepigen::sweep::{self, Audience, Grid, Table, Values};
use deepigen::text::counted;
use deepigen::{Error, Result, refuse};
use indicatif::ProgressBar;

use super::signals::Signals;
use super::source::Source;
use super::{DONE, NO_RESULT, terminal};

/// Runs a config over a grid of settings and seeds. Run it again to go on after an interruption.
#[derive(Args)]
#[command(
    after_help = "Example:\n  deepigen sweep --config bumpy.json --vary model.heads=1,8 --vary ga.mutation_rate=0.1..0.3:0.1 --seeds 1..5 --out sweep"
)]
pub struct Sweep {
    #[command(flatten)]
    source: Source,
    /// A key and its values: PATH=V1,V2 or PATH=FROM..TO:STEP
    #[arg(long, value_name = "PATH=VALUES")]
    vary: Vec<String>,
    /// A JSON object of paths and their values
    #[arg(long, value_name = "FILE")]
    grid: Option<PathBuf>,
    /// The seeds to run each setting with: 1..20 or 1,5,9
    #[arg(long, value_name = "SEEDS", value_parser = Values::parse)]
    seeds: Option<Values>,
    /// Draws this many settings from the grid, by the config's seed
    #[arg(long, value_name = "N")]
    sample: Option<NonZeroUsize>,
    /// Notes when each run reaches this value, without stopping it
    #[arg(long, value_name = "VALUE", allow_hyphen_values = true)]
    success: Option<f64>,
    /// Runs at once [default: all cores, or 1 for a program]
    #[arg(long, short, value_name = "N")]
    jobs: Option<NonZeroUsize>,
    /// Does only part I of N, counting from 1
    #[arg(long, value_name = "I/N", value_parser = shard, default_value = "1/1")]
    shard: (usize, usize),
    /// The sweep's folder
    #[arg(long, short, value_name = "DIR")]
    out: PathBuf,
    /// Shows no progress
    #[arg(long, short)]
    quiet: bool,
}

fn shard(written: &str) -> Result<(usize, usize), String> {
    let parts = written.split_once('/').and_then(|(i, n)| i.parse().ok().zip(n.parse().ok()));
    parts.filter(|&(i, n)| (1..=n).contains(&i)).ok_or("write I/N, with I from 1 to N".into())
}

struct Display {
    bar: ProgressBar,
    signals: Signals,
    failures: AtomicUsize,
}

impl Watcher for Display {
    fn heartbeat(&self, _: &Progress) -> bool {
        !self.is_interrupted()
    }

    fn warn(&self, message: &str) {
        self.bar.suspend(|| terminal::note(&format!("warning: {message}")));
    }
}

impl Audience for Display {
    fn is_interrupted(&self) -> bool {
        self.signals.status().is_some()
    }

    fn run_ended(&self, folder: &Path, failure: Option<&str>) {
        const MOST_SHOWN: usize = 10;
        if let Some(failure) =
            failure.filter(|_| self.failures.fetch_add(1, Ordering::Relaxed) < MOST_SHOWN)
        {
            self.warn(&format!("{}: {failure}", folder.display()));
        }
        self.bar.inc(1);
    }
}

impl Sweep {
    fn plan(&self) -> Result<sweep::Sweep> {
        let mut base = self.source.document()?;
        match self.success {
            Some(success) if !success.is_finite() => {
                refuse!("--success: must be finite, not {success}")
            }
            Some(success) => base.set("success", success.into())?,
            None => {}
        }
        let mut grid = self
            .grid
            .as_ref()
            .map_or(Ok(Grid::default()), |path| Grid::from_json(&read_json(path)?))?;
        let path = |written: &String| written.split('=').next().map(|path| path.trim().to_owned());
        for (index, written) in self.vary.iter().enumerate() {
            if self.vary[..index].iter().any(|earlier| path(earlier) == path(written)) {
                refuse!("--vary {written}: this path is varied twice");
            }
            grid.vary(written)?;
        }
        grid.seeds = self.seeds.clone().or(grid.seeds);
        grid.sample = self.sample.map(usize::from).or(grid.sample);
        sweep::Sweep::plan(base, grid, &self.out)
    }

    pub fn run(self) -> Result<u8> {
        let sweep = self.plan()?;
        let signals = Signals::catch()?;
        sweep.open()?;
        let runs: Vec<usize> = (self.shard.0 - 1..sweep.runs()).step_by(self.shard.1).collect();
        let jobs = self
            .jobs
            .map_or_else(|| if sweep.runs_programs { 1 } else { super::cores() }, usize::from);
        let bar = terminal::progress(
            Some(runs.len() as u64),
            "[{bar:30}] {pos}/{len} runs, {eta} left",
            self.quiet,
        );
        let display = Display { bar, signals, failures: AtomicUsize::new(0) };
        let ran = sweep.run(&runs, jobs, &display);
        display.bar.finish_and_clear();
        sweep.tabulate().and(ran)?;

        let (table, failures) = (Table::read(&self.out)?, display.failures.into_inner());
        let done = format!("{} of {}", table.rows.len(), counted(sweep.runs(), "run", "runs"));
        terminal::print(&format!(
            "{}\n\n{done} in {}",
            terminal::table(&table.summary()),
            self.out.join("sweep.csv").display()
        ))?;
        if let Some(status) = display.signals.status() {
            terminal::note("Interrupted. The same command goes on from here.");
            return Ok(status);
        }
        if failures > 0 {
            terminal::note(&format!(
                "warning: {} without a result",
                counted(failures, "run", "runs")
            ));
        }
        let unrecorded = self.shard.1 == 1 && table.rows.len() < sweep.runs();
        if unrecorded {
            return Err(Error::Other(
                "some runs could not be saved; the same command tries them again".into(),
            ));
        }
        Ok(if failures > 0 && failures == runs.len() { NO_RESULT } else { DONE })
    }
}
