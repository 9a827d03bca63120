//! Runs a simulator's search from its journal, and decides which of the journal's rows still count.

use rustc_hash::FxHashMap;

use super::folder::Notes;
use super::journal::{self, Entry, Journal};
use super::replay::Replay;
use super::run::search;
use super::told::Told;
use super::{Folder, RunResult, Watcher, result};
use crate::config::{Job, Scorer};
use crate::problem::program::{Caller, Simulator, Workers};
use crate::problem::{Outputs, Reply, key};
use crate::search::{Noise, Outcome, Progress, Settings, Stop};
use crate::{AtPath, Error, Result};

pub struct Simulation<'a> {
    pub job: &'a Job,
    pub simulator: &'a Simulator,
    pub settings: Settings,
    pub folder: &'a Folder,
    pub watcher: &'a dyn Watcher,
}

pub struct Searched {
    pub outcome: Outcome,
    /// The story of the last failed call.
    pub last_failure: Option<String>,
    pub awaited: Vec<Vec<f64>>,
}

impl From<Outcome> for Searched {
    fn from(outcome: Outcome) -> Self {
        Self { outcome, last_failure: None, awaited: Vec::new() }
    }
}

impl Simulation<'_> {
    /// A run that `never_worked` tries its calls again.
    pub fn run(
        &self,
        mut notes: Notes,
        never_worked: bool,
        caller: Option<&mut dyn Caller>,
    ) -> Result<Searched> {
        let (path, Simulator { program, .. }) = (self.folder.path(), self.simulator);
        let mut entries = self.entries()?;
        if self.simulator.is_manual() && caller.is_none() {
            return self.follow_told(entries);
        } else if never_worked && entries.iter().all(|entry| entry.reply == Reply::Failed) {
            if !std::mem::take(&mut entries).is_empty() {
                journal::set_aside(path, |_| true)?;
            }
            // A later resume must not take this for its result.
            std::fs::remove_file(self.folder.file(result::FILE)).at(path)?;
        }
        if caller.is_some() {
            return self.replay(entries, &mut notes, caller);
        }
        let has_worked = entries.iter().any(|entry| entry.reply != Reply::Failed);
        let mut workers = Workers::new(
            self.simulator,
            &self.job.problem.space,
            &self.folder.file("work"),
            self.settings.seed,
            has_worked,
        )?;
        let mut ended = self.replay(entries, &mut notes, Some(&mut workers))?;
        let may_wait = || program.persistent && self.watcher.heartbeat(&Progress::default());
        ended.outcome.error = ended.outcome.error.or(workers.finish(may_wait).err());
        ended.last_failure = ended
            .last_failure
            .map(|failure| format!("command: {}\n{failure}", workers.transcript().command()));
        if !workers.out_of_step.is_empty() {
            return self.without(&workers.out_of_step, ended.outcome, notes);
        } else if ended.outcome.stop == Stop::Failed
            && ended.outcome.error.is_none()
            && !(ended.outcome.optima.is_empty() && ended.outcome.front.is_empty())
        {
            ended.outcome.error = Some(self.set_breakdown_aside(&ended, notes.adopted)?);
        }
        Ok(ended)
    }

    fn entries(&self) -> Result<Vec<Entry>> {
        let mut entries = journal::mend(self.folder.path(), &self.job.problem)?;
        for Entry { point, reply, .. } in &mut entries {
            if let Reply::Scored(outputs) = reply {
                self.simulator.readout.restore(point, outputs);
            }
        }
        Ok(entries)
    }

    fn follow_told(&self, entries: Vec<Entry>) -> Result<Searched> {
        let mut settings = Settings { already_made: entries.len() as u64, ..self.settings.clone() };
        settings.stop.evaluations =
            settings.stop.evaluations.map(|budget| budget.max(settings.already_made));
        let asked = super::manual::asked(self.folder, &self.job.problem.space)?;
        let mut told = Told::new(self.simulator, entries, &asked);
        let outcome = search(self.job, &settings, &mut told, self.folder, self.watcher)?;
        Ok(Searched { awaited: told.awaited, ..outcome.into() })
    }

    /// Without a `caller`, the run ends where the journal does.
    fn replay<'c>(
        &self,
        mut entries: Vec<Entry>,
        notes: &mut Notes,
        mut caller: Option<&mut (dyn Caller + 'c)>,
    ) -> Result<Searched> {
        let warn = |message: &str| self.watcher.warn(message);
        loop {
            let journal = Journal::open(
                self.folder.path(),
                &self.job.problem,
                self.simulator.program.traits(),
                None,
            )?;
            self.folder.sync()?;
            notes.adopted = notes.adopted.min(entries.len());
            let settings = self.settings_after(&entries[..notes.adopted], entries.len());
            let caller = caller.as_deref_mut().map(|caller| caller as &mut dyn Caller);
            let mut replay =
                Replay::new(self.simulator, caller, journal, (entries, notes.adopted), &warn);
            let mut outcome = search(self.job, &settings, &mut replay, self.folder, self.watcher)?;
            outcome.error = outcome.error.or(replay.sync().err());
            if !replay.diverged {
                return Ok(Searched { last_failure: replay.last_failure, ..outcome.into() });
            }
            warn(
                "the journal is not what this version would have written, as when another version or a spreadsheet has saved it; going on from its points",
            );
            entries = self.entries()?;
            notes.adopted = entries.len();
            self.folder.write_notes(notes)?;
        }
    }

    /// For a search that starts out knowing the `adopted` rows, of so many in all.
    fn settings_after(&self, adopted: &[Entry], rows: usize) -> Settings {
        let mut settings = self.settings.clone();
        settings.already_made = settings.already_made.min(rows as u64);
        // With the same seed it would ask for the same points again, give or take a digit.
        settings.seed = settings.seed.wrapping_add(adopted.len() as u64);
        let mut replies = FxHashMap::default();
        let repeats: Vec<bool> = adopted
            .iter()
            .filter_map(|entry| {
                Some(*replies.insert(key(&entry.point), &entry.reply)? == entry.reply)
            })
            .collect();
        if settings.noise == Noise::Auto && !repeats.is_empty() && !repeats.contains(&false) {
            settings.noise = Noise::None;
        }
        settings
    }

    /// Sets these calls aside, and makes the result of the rest.
    fn without(&self, numbers: &[u64], tainted: Outcome, mut notes: Notes) -> Result<Searched> {
        let (entries, numbers) = (self.entries()?, rustc_hash::FxHashSet::from_iter(numbers));
        journal::set_aside(self.folder.path(), |place| {
            place >= notes.adopted && numbers.contains(&entries[place].number)
        })?;
        let kept = self.entries()?;
        let set_aside = (entries.len() - kept.len()) as u64;
        notes.adopted = kept.len();
        self.folder.write_notes(&notes)?;
        let mut outcome = self.replay(kept, &mut notes, None)?.outcome;
        outcome.counts.evaluations += set_aside;
        outcome.counts.failed_evaluations += set_aside;
        Ok(Outcome { stop: Stop::Failed, error: tainted.error, ..outcome }.into())
    }

    /// Lets a resume try again the calls that failed since the last that worked.
    fn set_breakdown_aside(&self, ended: &Searched, adopted: usize) -> Result<Error> {
        let (entries, made) = (self.entries()?, ended.outcome.counts.evaluations);
        let worked = entries[adopted..]
            .iter()
            .filter(|entry| entry.reply != Reply::Failed && entry.number <= made);
        let last = worked.map(|entry| entry.number).max().unwrap_or(0);
        journal::set_aside(self.folder.path(), |place| {
            place >= adopted
                && entries[place].reply == Reply::Failed
                && entries[place].number > last
        })?;
        Ok(Error::Other(format!(
            "the program has stopped working: the last {} calls all failed. `deepigen resume {}` tries them again\n{}",
            made - last.max(adopted as u64).min(made),
            self.folder.path().display(),
            ended.last_failure.as_deref().unwrap_or_default()
        )))
    }
}

/// Gives each optimum the outputs that were reported at its point: their means, if it was called several times.
pub fn add_outputs(
    result: &mut RunResult,
    job: &Job,
    outcome: &Outcome,
    folder: &Folder,
) -> Result<()> {
    let Scorer::Simulator(simulator) = &job.scorer else { return Ok(()) };
    let entries = if journal::has_outputs(folder.path(), &job.problem, job.traits()) {
        journal::read(folder.path(), &job.problem)?
    } else {
        Vec::new()
    };
    let points = outcome
        .optima
        .iter()
        .map(|found| &found.point)
        .chain(outcome.front.iter().map(|own| &own.point));
    let mut reports: FxHashMap<_, Vec<&Outputs>> =
        points.clone().map(|point| (key(point), Vec::new())).collect();
    let earlier = simulator
        .earlier
        .iter()
        .filter(|_| !outcome.is_table_stale)
        .map(|known| (&known.point, &known.reply));
    for (point, reply) in entries.iter().map(|entry| (&entry.point, &entry.reply)).chain(earlier) {
        if let (Some(reports), Reply::Scored(outputs)) = (reports.get_mut(&key(point)), reply) {
            reports.push(outputs);
        }
    }
    let records = result
        .optima
        .iter_mut()
        .map(|own| &mut own.outputs)
        .chain(result.front.iter_mut().map(|own| &mut own.outputs));
    for (outputs, point) in records.zip(points) {
        let reports = &reports[&key(point)];
        for (name, first) in reports.iter().take(1).flat_map(|report| &report.named) {
            let all =
                reports.iter().flat_map(|report| &report.named).filter(|(own, _)| own == name);
            let mean = first
                + all.clone().map(|(_, number)| number - first).sum::<f64>() / all.count() as f64;
            outputs.insert(name.clone(), mean.into());
        }
    }
    Ok(())
}
