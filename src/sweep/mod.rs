//! Many runs of one config, in one folder that can be continued and shared among shards.

mod grid;
mod table;

use std::fs::{self, File};
use std::hash::{Hash, Hasher};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering};

use serde_json::{Value, json};

pub use grid::{Grid, Values};
pub use table::{Group, Row, Table};

use crate::config::{Document, Scorer};
use crate::record::{self, Folder, RunResult, Watcher, write_atomically};
use crate::search::Stop;
use crate::{AtPath, Error, Result, refuse, text};
use grid::Setting;

const MANIFEST: &str = "sweep.json";
const LOCK: &str = "sweep.lock";
/// Compiling a deeply nested formula needs as much as a main thread has.
const STACK_BYTES: usize = 8 << 20;

/// Every run of a sweep, all of them checked.
pub struct Sweep {
    base: Document,
    grid: Grid,
    settings: Vec<Setting>,
    seeds: Values,
    folder: PathBuf,
    pub runs_programs: bool,
    /// Changes when any run's config or data does.
    fingerprint: u64,
}

/// Hears how a sweep goes, from any thread.
pub trait Audience: Watcher + Sync {
    fn is_interrupted(&self) -> bool;

    /// A run has ended, or was found finished.
    fn run_ended(&self, folder: &Path, failure: Option<&str>);
}

impl Sweep {
    pub fn plan(base: Document, grid: Grid, folder: &Path) -> Result<Self> {
        if grid.seeds.is_some() && grid.factors.iter().any(|factor| factor.path == "seed") {
            refuse!("seed is varied twice: give either --seeds or --vary seed");
        }
        let seed = &base.given()["seed"];
        let settings = grid.settings(&base, seed.as_u64().unwrap_or(1))?;
        let seeds = grid.seeds.clone().unwrap_or(Values::List(vec![seed.clone()]));
        if let Some(seed) =
            (0..seeds.count()).map(|i| seeds.get(i)).find(|s| !s.is_u64() && grid.seeds.is_some())
        {
            refuse!("seeds: must be whole numbers, 0 or more, not {seed}");
        }
        let mut sweep = Self {
            base,
            grid,
            settings,
            seeds,
            folder: folder.into(),
            runs_programs: false,
            fingerprint: 0,
        };
        let mut hasher = rustc_hash::FxHasher::default();
        (0..sweep.seeds.count()).for_each(|index| sweep.seeds.get(index).hash(&mut hasher));
        for (index, setting) in sweep.settings.iter().enumerate() {
            let named =
                |error: Error| Error::Input(format!("with {}: {error}", sweep.label(setting)));
            let document = sweep.document(index * sweep.seeds.count() as usize).map_err(named)?;
            document.given().hash(&mut hasher);
            let scorer = document.build().map_err(named)?.scorer;
            scorer.fingerprint().hash(&mut hasher);
            if let Scorer::Simulator(simulator) = scorer {
                sweep.runs_programs = true;
                if simulator.is_manual() {
                    refuse!("objective.manual: a sweep cannot wait for a person");
                }
            }
        }
        sweep.fingerprint = hasher.finish();
        sweep.check_idle_factors()?;
        Ok(sweep)
    }

    /// A factor that no run sets is still held to being a real key.
    fn check_idle_factors(&self) -> Result<()> {
        for (at, factor) in self.grid.factors.iter().enumerate() {
            if self.settings.iter().all(|setting| setting[at].is_none()) {
                let mut document = self.document(0)?;
                document.set(&factor.path, factor.values.get(0))?;
                document.build()?;
            }
        }
        Ok(())
    }

    fn label(&self, setting: &Setting) -> String {
        let set = self
            .grid
            .values(setting)
            .filter_map(|(path, value)| Some(format!("{path}={}", text::bare(&value?))));
        Some(set.collect::<Vec<_>>().join(" "))
            .filter(|label| !label.is_empty())
            .unwrap_or("the config as given".into())
    }

    pub fn runs(&self) -> usize {
        self.settings.len() * self.seeds.count() as usize
    }

    fn setting(&self, run: usize) -> &Setting {
        &self.settings[run / self.seeds.count() as usize]
    }

    fn document(&self, run: usize) -> Result<Document> {
        let mut document = self.base.clone();
        if self.grid.seeds.is_some() {
            document.set("seed", self.seeds.get(run as u64 % self.seeds.count()))?;
        }
        for (path, value) in self.grid.values(self.setting(run)) {
            value.map_or(Ok(()), |value| document.set(path, value))?;
        }
        Ok(document)
    }

    fn run_name(&self, run: usize) -> String {
        format!("run-{:0width$}", run + 1, width = self.runs().to_string().len().max(3))
    }

    /// Keeps other shards from writing the manifest or the table at the same time.
    fn lock(&self) -> Result<File> {
        let path = self.folder.join(LOCK);
        let lock = File::options().create(true).append(true).open(&path).at(&path)?;
        lock.lock().at(&path).map(|()| lock)
    }

    /// Makes the folder, or checks that it holds this same sweep.
    pub fn open(&self) -> Result<()> {
        let (path, shown) = (self.folder.join(MANIFEST), self.folder.display());
        let foreign = fs::read_dir(&self.folder).is_ok_and(|mut entries| entries.next().is_some());
        if (foreign && !self.folder.join(LOCK).exists()) || self.folder.is_file() {
            refuse!("{shown} holds files that are not a sweep's; choose another --out");
        }
        fs::create_dir_all(&self.folder).at(&self.folder)?;
        let _lock = self.lock()?;
        let manifest = json!({
            "format": record::FORMAT,
            "runs": self.runs(),
            "fingerprint": format!("{:016x}", self.fingerprint),
            "config": self.base.given(),
        });
        if !path.exists() {
            return write_atomically(&path, |file| writeln!(file, "{manifest:#}"));
        }
        if crate::config::read_json(&path)? != manifest {
            refuse!(
                "{shown} holds a sweep with another config, grid or data; choose another --out"
            );
        }
        Ok(())
    }

    /// Runs `runs`, `jobs` at a time, leaving out those that are finished.
    pub fn run(&self, runs: &[usize], jobs: usize, audience: &dyn Audience) -> Result<()> {
        let next = AtomicUsize::new(0);
        let work = || {
            while let Some(&run) = runs
                .get(next.fetch_add(1, Ordering::Relaxed))
                .filter(|_| !audience.is_interrupted())
            {
                let folder = self.folder.join(self.run_name(run));
                let failure = self
                    .run_one(run, &folder, audience)
                    .unwrap_or_else(|error| Some(error.to_string()));
                audience
                    .run_ended(&folder, failure.as_deref().filter(|_| !audience.is_interrupted()));
            }
        };
        std::thread::scope(|scope| {
            let start = |_| {
                std::thread::Builder::new()
                    .stack_size(STACK_BYTES)
                    .spawn_scoped(scope, work)
                    .map(drop)
            };
            (0..jobs.min(runs.len())).try_for_each(start)
        })
        .map_err(|error| Error::Other(format!("cannot start a job: {error}")))
    }

    /// Returns why the run has no result, if it has none.
    fn run_one(&self, run: usize, path: &Path, audience: &dyn Audience) -> Result<Option<String>> {
        let finished = |result: &RunResult| {
            !matches!(result.stop, Stop::Interrupted | Stop::Failed) && !result.never_worked()
        };
        if let Some(result) = RunResult::read_if_intact(path)?.filter(finished) {
            return Ok(result.message);
        }
        let document = self.document(run)?;
        let ended = record::execute(
            &document.build()?,
            &document.portable(),
            &Folder::claim(path)?,
            1,
            audience,
            None,
        )?;
        ended.error.map_or(Ok(ended.result.message), Err)
    }

    /// Writes `sweep.csv` with a row for every run that has ended, in any shard.
    pub fn tabulate(&self) -> Result<()> {
        let _lock = self.lock()?;
        let varied = |path: &&str| *path != "seed";
        let paths: Vec<&str> =
            self.grid.factors.iter().map(|factor| &*factor.path).filter(varied).collect();
        let rows = (0..self.runs()).filter_map(|run| {
            let result = RunResult::read(&self.folder.join(self.run_name(run))).ok()??;
            let values = self.grid.values(self.setting(run)).filter(|(path, _)| varied(path));
            let values: Vec<Value> = values.map(|(_, value)| value.unwrap_or_default()).collect();
            (result.stop != Stop::Interrupted).then(|| (values, result, self.run_name(run)))
        });
        table::write(&self.folder, &paths, !self.base.given()["success"].is_null(), rows)
    }
}
