//! Runs a job in its folder, going on from whatever the folder holds.

use std::cell::RefCell;
use std::fs;
use std::time::{Duration, Instant};

use super::folder::Notes;
use super::journal::{self, Journal};
use super::replay::Replay;
use super::{
    Folder, LearnedRecord, RunResult, caveats, convergence, fit, learned, result, tables,
    write_atomically,
};
use crate::config::{Job, STREAMED_TABLE, Scorer};
use crate::problem::program::{Failure, Program, Workers};
use crate::problem::{Objective, Outputs, Reply, Sample};
use crate::search::{self, Observer, Outcome, Progress, Settings, Start};
use crate::table::Source;
use crate::{AtPath, Error, Result};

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
        let bytes = [CHECKPOINT_TAG, &state()].concat();
        write_atomically(&self.folder.file(CHECKPOINT), |file| file.write_all(&bytes))?;
        // Saving takes at most a fiftieth of the time.
        self.next_checkpoint = Instant::now() + CHECKPOINT_PAUSE.max(50 * started.elapsed());
        Ok(())
    }
}

/// Stores `config`, runs `job`, which was built from it, and writes the results.
pub fn execute(
    job: &Job,
    config: &serde_json::Value,
    folder: &Folder,
    threads: usize,
    watcher: &dyn Watcher,
) -> Result<Ended> {
    let watcher = &Noting { watcher, said: RefCell::default() };
    job.unsent_variable().inspect(|warning| watcher.warn(warning));
    Folder::check_data(folder.path(), job)?;
    let (mut notes, fingerprint) = (Folder::notes(folder.path())?, job.scorer.fingerprint());
    let earlier = RunResult::read(folder.path())?;
    let settings = Settings {
        already_made: earlier.as_ref().map_or(0, |result| result.evaluations),
        ..job.settings.clone()
    };
    if let Scorer::Program(program) = &job.scorer {
        program.start_folder()?;
        if earlier.is_some_and(|result| result.never_worked()) {
            set_failures_aside(job, folder)?;
        }
    }
    if let Scorer::Fit(_, source) = &job.scorer {
        source.notes.iter().for_each(|note| watcher.warn(note));
        if Source::is_stream(&source.data) {
            let table = Source::streamed(&source.data)?;
            write_atomically(&folder.file(STREAMED_TABLE), |file| file.write_all(table))?;
        }
    }
    folder.write_config(config)?;
    if notes.data != fingerprint {
        notes.data = fingerprint;
        folder.write_notes(&notes)?;
    }
    let (mut outcome, failure) = match (&job.scorer, job.in_process(threads)) {
        (Scorer::Program(program), _) => {
            run_program(job, (program, &settings), folder, notes, watcher)?
        }
        (_, Some(mut objective)) => {
            (search(job, &settings, &mut *objective, folder, watcher)?, None)
        }
        (_, None) => unreachable!("whatever is not a program runs in process"),
    };
    let error = outcome.error.take();
    let message =
        error.as_ref().map(Error::to_string).or_else(|| caveats::shortfall(job, &outcome, failure));
    let warned = watcher.said.borrow().len();
    let mut result = RunResult::new(
        job,
        &outcome,
        message,
        [watcher.said.take(), caveats::warnings(job, &outcome)].concat(),
    );
    outcome.proof.as_ref().inspect(|proof| super::proof::add(&mut result, &job.problem, proof));
    let last_generation = outcome.last_generation.as_deref();
    let written = [
        fit::add_statistics(&mut result, job, &outcome, threads),
        match (&job.scorer, outcome.optima.first()) {
            (Scorer::Fit(data, _), Some(first)) => {
                fit::write_fitted(folder.path(), data, &first.point)
            }
            _ => Ok(()),
        },
        tables::write_optima(folder.path(), &job.problem.space, &outcome.optima),
        // A resumed run that had no generation left to run keeps the last one that it had.
        match last_generation.is_some() || !folder.file(tables::EXPRESSIONS).exists() {
            true => tables::write_expressions(folder.path(), &job.problem, last_generation),
            false => Ok(()),
        },
        LearnedRecord::new(&job.problem.space, &outcome.learned)
            .map_or(Ok(()), |record| folder.write_json(learned::FILE, &record)),
        folder.write_json(result::FILE, &result),
    ];
    Ok(Ended { result, warned, error: error.or(written.into_iter().find_map(Result::err)) })
}

fn search(
    job: &Job,
    settings: &Settings,
    objective: &mut dyn Objective,
    folder: &Folder,
    watcher: &dyn Watcher,
) -> Result<Outcome> {
    let saved = fs::read(folder.file(CHECKPOINT)).unwrap_or_default();
    let start = saved.strip_prefix(CHECKPOINT_TAG).and_then(Start::restored);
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

/// Makes a run that never worked try its calls again.
fn set_failures_aside(job: &Job, folder: &Folder) -> Result<()> {
    let path = folder.file(journal::FILE);
    if path.exists()
        && journal::read(folder.path(), &job.problem)?
            .iter()
            .all(|entry| entry.reply == Reply::Failed)
    {
        fs::rename(&path, folder.file("evaluations-failed.csv")).at(&path)?;
    }
    // A later resume must not take this for its result.
    fs::remove_file(folder.file(result::FILE)).at(folder.path())
}

/// Also returns the story of the last failed call.
fn run_program(
    job: &Job,
    (program, settings): (&Program, &Settings),
    folder: &Folder,
    mut notes: Notes,
    watcher: &dyn Watcher,
) -> Result<(Outcome, Option<String>)> {
    let warn = |message: &str| watcher.warn(message);
    loop {
        let journal = Journal::open(folder.path(), &job.problem, program.traits(), None)?;
        let entries = journal::read(folder.path(), &job.problem)?;
        let (mut settings, recorded) = (settings.clone(), entries.len());
        settings.already_made = settings.already_made.min(recorded as u64);
        if notes.adopted > 0 {
            settings.start_points =
                entries.iter().take(notes.adopted).map(|e| e.point.clone()).collect();
        }
        let workers = Workers::new(program, &job.problem.space, &folder.file("work"))?;
        let mut replay =
            Replay::new((program.traits(), workers), journal, (entries, notes.adopted), &warn);
        let mut outcome = search(job, &settings, &mut replay, folder, watcher)?;
        if !replay.diverged {
            outcome.error = outcome.error.or(replay.finish().err());
            let story = |failure| format!("command: {}\n{failure}", replay.last_command());
            return Ok((outcome, replay.last_failure.as_ref().map(story)));
        }
        warn("the journal was made by another version or processor; going on from its points");
        notes.adopted = recorded;
        folder.write_notes(&notes)?;
    }
}
