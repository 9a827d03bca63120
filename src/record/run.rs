//! Runs a job in its folder, going on from whatever the folder holds.

use std::cell::RefCell;
use std::fs;
use std::time::{Duration, Instant};

use super::journal::Journal;
use super::{
    Folder, LearnedRecord, RunResult, caveats, convergence, fit, learned, result, simulation,
    tables, write_atomically,
};
use crate::config::{Job, STREAMED_TABLE, Scorer};
use crate::problem::program::{Caller, Failure};
use crate::problem::{Objective, Outputs, Sample};
use crate::search::{self, Observer, Outcome, Progress, Settings, Start};
use crate::table::Source;
use crate::{Error, Result};

const CHECKPOINT: &str = "checkpoint.bin";
/// Only the version that wrote a checkpoint reads it. Any other starts the run again.
const CHECKPOINT_TAG: &[u8] = concat!("deepigen ", env!("CARGO_PKG_VERSION"), "\n").as_bytes();
const CHECKPOINT_PAUSE: Duration = Duration::from_millis(250);
const FLUSH_PAUSE: Duration = Duration::from_millis(100);

/// Whoever started the run.
pub trait Watcher {
    /// Called often. Returns whether to go on.
    fn heartbeat(&self, now: &Progress) -> bool;

    fn warn(&self, message: &str);
}

/// Keeps the warnings that it passes on, for the result.
struct Noting<'a> {
    watcher: &'a dyn Watcher,
    said: RefCell<Vec<String>>,
}

impl Watcher for Noting<'_> {
    fn heartbeat(&self, now: &Progress) -> bool {
        self.watcher.heartbeat(now)
    }

    fn warn(&self, message: &str) {
        self.said.borrow_mut().push(message.into());
        self.watcher.warn(message);
    }
}

/// A run that got as far as searching.
pub struct Ended {
    pub result: RunResult,
    /// How many of its warnings the watcher has been given already.
    pub warned: usize,
    /// What cut it short, or kept its files from being written.
    pub error: Option<Error>,
    /// The points whose values a person has yet to tell.
    pub awaited: Vec<Vec<f64>>,
}

struct Recorder<'a> {
    job: &'a Job,
    folder: &'a Folder,
    watcher: &'a dyn Watcher,
    log: convergence::Log,
    /// For an objective that keeps none of its own.
    journal: Option<Journal<'a>>,
    /// The run's age, and the time, at the last heartbeat.
    seconds: f64,
    now: Instant,
    next_flush: Instant,
    next_checkpoint: Instant,
}

impl Recorder<'_> {
    fn write_down(&mut self, sample: &Sample, is_relaxed: bool) -> Result<()> {
        let Some(journal) = &mut self.journal else { return Ok(()) };
        let value = self.job.problem.goal.orient(sample.score.value);
        let reply =
            Outputs { value, constraints: sample.constraints.clone(), ..Outputs::default() };
        let undefined = (!sample.score.is_defined())
            .then(|| Failure { cause: "not finite".into(), ..Failure::default() });
        journal.write(
            sample.number,
            self.seconds,
            &sample.point,
            undefined.as_ref().map_or(Ok(&reply), Err),
            is_relaxed,
        )
    }

    fn flush(&mut self) -> Result<()> {
        self.next_flush = Instant::now() + FLUSH_PAUSE;
        self.journal.as_mut().map_or(Ok(()), Journal::flush).and(self.log.flush())
    }
}

impl Observer for Recorder<'_> {
    fn generation(&mut self, progress: &Progress) -> Result<()> {
        self.log.write(progress)
    }

    fn scored(&mut self, sample: &Sample) -> Result<()> {
        self.write_down(sample, false)
    }

    fn scored_relaxed(&mut self, sample: &Sample) -> Result<()> {
        self.write_down(sample, true)
    }

    fn heartbeat(&mut self, now: &Progress) -> Result<bool> {
        (self.seconds, self.now) = (now.seconds, Instant::now());
        if self.now >= self.next_flush {
            self.flush()?;
        }
        Ok(self.watcher.heartbeat(now))
    }

    fn wants_checkpoint(&self) -> bool {
        self.now >= self.next_checkpoint
    }

    fn checkpoint(&mut self, state: &dyn Fn() -> Vec<u8>) -> Result<()> {
        let started = Instant::now();
        self.flush()?;
        let state = state();
        let bytes = [CHECKPOINT_TAG, &crc32fast::hash(&state).to_le_bytes(), &state].concat();
        write_atomically(&self.folder.file(CHECKPOINT), |file| file.write_all(&bytes))?;
        // Saving takes at most a fiftieth of the time.
        self.next_checkpoint = Instant::now() + CHECKPOINT_PAUSE.max(50 * started.elapsed());
        Ok(())
    }
}

/// Stores `config`, runs `job`, which was built from it, and writes the results. A `caller`
/// answers for a manual objective in place of a person.
pub fn execute(
    job: &Job,
    config: &serde_json::Value,
    folder: &Folder,
    threads: usize,
    watcher: &dyn Watcher,
    caller: Option<&mut dyn Caller>,
) -> Result<Ended> {
    let watcher = &Noting { watcher, said: RefCell::default() };
    job.notes().iter().for_each(|note| watcher.warn(note));
    let earlier = RunResult::read_if_intact(folder.path())?;
    let is_fresh = matches!(job.scorer, Scorer::Simulator(_))
        && earlier.as_ref().is_some_and(RunResult::never_worked);
    if !is_fresh {
        Folder::check_data(folder.path(), job)?;
    }
    let settings = Settings {
        already_made: earlier.map_or(0, |result| result.evaluations),
        ..job.settings.clone()
    };
    match &job.scorer {
        Scorer::Simulator(simulator) => drop(simulator.program.start_folder()?),
        Scorer::Fit(_, source) if Source::is_stream(&source.data) => {
            let table = Source::streamed(&source.data)?;
            write_atomically(&folder.file(STREAMED_TABLE), |file| file.write_all(table))?;
        }
        _ => {}
    }
    let notes = folder.write_config(config, job)?;
    let simulation::Searched { mut outcome, last_failure, awaited } =
        match (&job.scorer, job.in_process(threads)) {
            (Scorer::Simulator(simulator), _) => {
                simulation::Simulation { job, simulator, settings, folder, watcher }
                    .run(notes, is_fresh, caller)?
            }
            (_, Some(mut objective)) => {
                search(job, &settings, &mut *objective, folder, watcher)?.into()
            }
            (_, None) => unreachable!("whatever is not a simulator runs in process"),
        };
    let error = outcome.error.take();
    let message = error
        .as_ref()
        .map(Error::to_string)
        .or_else(|| caveats::shortfall(job, &outcome, last_failure));
    let warned = watcher.said.borrow().len();
    let mut result = RunResult::new(
        job,
        &outcome,
        message,
        [watcher.said.take(), caveats::warnings(job, &outcome)].concat(),
    );
    // The bound of an objective that falls without end would only be its value at the horizon.
    if let Some(proof) = outcome.proof.as_ref().filter(|_| !outcome.falls_without_end()) {
        super::proof::add(&mut result, &job.problem, proof);
    }
    let last_generation = outcome.last_generation.as_deref();
    let written = [
        simulation::add_outputs(&mut result, job, &outcome, folder),
        fit::add_statistics(&mut result, job, &outcome, threads),
        match (&job.scorer, outcome.optima.first()) {
            (Scorer::Fit(data, _), Some(first)) => {
                fit::write_fitted(folder.path(), data, &first.point)
            }
            _ => Ok(()),
        },
        tables::write_optima(folder.path(), &job.problem.space, &outcome.optima, &result.optima),
        // A resumed run that had no generation left to run keeps the last one that it had.
        match last_generation.is_some() || !folder.file(tables::EXPRESSIONS).exists() {
            true => tables::write_expressions(folder.path(), &job.problem, last_generation),
            false => Ok(()),
        },
        LearnedRecord::new(&job.problem.space, &outcome.learned)
            .map_or(Ok(()), |record| folder.write_json(learned::FILE, &record)),
        super::front::write(folder.path(), &job.problem, &result.front),
        folder.write_json(result::FILE, &result),
    ];
    Ok(Ended {
        result,
        warned,
        awaited,
        error: error.or(written.into_iter().find_map(Result::err)),
    })
}

pub(super) fn search(
    job: &Job,
    settings: &Settings,
    objective: &mut dyn Objective,
    folder: &Folder,
    watcher: &dyn Watcher,
) -> Result<Outcome> {
    let saved = fs::read(folder.file(CHECKPOINT)).unwrap_or_default();
    let saved = saved.strip_prefix(CHECKPOINT_TAG).and_then(<[u8]>::split_first_chunk);
    let intact =
        saved.filter(|(checksum, state)| **checksum == crc32fast::hash(state).to_le_bytes());
    let start = intact.and_then(|(_, state)| Start::restored(state));
    let affordable =
        |start: &Start| settings.stop.evaluations.is_none_or(|b| start.counts().evaluations <= b);
    let start = start.filter(affordable).unwrap_or_else(|| Start::new(settings));
    let keeps_journal = job.journal && !objective.traits().journaled;
    let open_journal = || {
        Journal::open(
            folder.path(),
            &job.problem,
            objective.traits(),
            Some(start.counts().evaluations),
        )
    };
    let mut recorder = Recorder {
        job,
        folder,
        watcher,
        log: convergence::Log::open(folder.path(), start.generations())?,
        journal: keeps_journal.then(open_journal).transpose()?,
        seconds: 0.0,
        now: Instant::now(),
        next_flush: Instant::now() + FLUSH_PAUSE,
        next_checkpoint: Instant::now() + CHECKPOINT_PAUSE,
    };
    let mut outcome = search::run(&job.problem, objective, settings, start, &mut recorder);
    if let Err(error) = recorder.flush() {
        outcome.error.get_or_insert(error);
    }
    Ok(outcome)
}
