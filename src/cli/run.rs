use std::cell::Cell;
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use clap::Args;
use deepigen::config::{Document, Job};
use deepigen::problem::program::Caller;
use deepigen::record::{self, Folder, Watcher};
use deepigen::search::{Progress, Stop};
use deepigen::text::{counted, rounded};
use deepigen::{Result, refuse};
use indicatif::ProgressBar;

use super::signals::Signals;
use super::source::Source;
use super::{DONE, NO_RESULT, results, terminal};

/// Searches for the optima, and keeps the run in a folder.
#[derive(Args)]
#[command(after_help = r#"Examples:
  deepigen run --config bumpy.json --set stop.evaluations=5000
  deepigen run --minimize "(x^2+y-11)^2 + (x+y^2-7)^2" --var x=-6..6 --var y=-6..6
  deepigen run --solve "x^2 + y^2 == 4" --solve "x*y == 1" --var x,y
  deepigen run --fit "y ~ a*exp(-b*t) + c" --data decay.csv --var a,b,c"#)]
pub struct Run {
    #[command(flatten)]
    source: Source,
    /// The seed of all randomness
    #[arg(long, value_name = "N")]
    seed: Option<u64>,
    /// Goes on until it is proved that the formula has no other optimum, or stop.seconds ends it
    #[arg(long)]
    prove: bool,
    /// The run's folder, which must be new or empty [default: a new one under runs/]
    #[arg(long, short, value_name = "DIR")]
    out: Option<PathBuf>,
    #[command(flatten)]
    manner: Manner,
}

/// The flags that `run` and `resume` share. None of them changes the result.
#[derive(Args)]
pub struct Manner {
    /// Prints result.json instead of a table
    #[arg(long)]
    json: bool,
    /// Shows no progress
    #[arg(long, short)]
    quiet: bool,
    /// Threads for a heavy formula or a large fit [default: all cores]
    #[arg(long, value_name = "N")]
    threads: Option<NonZeroUsize>,
}

impl Run {
    pub fn run(self) -> Result<u8> {
        let mut document = self.source.document()?;
        if let Some(seed) = self.seed {
            document.set("seed", seed.into())?;
        }
        if self.prove {
            document.set("prove", true.into())?;
        }
        let job = document.build()?;
        if record::manual::simulator(&job).is_ok() {
            refuse!(
                "objective.manual: start it with `deepigen ask DIR --config FILE`, which prints the first points"
            );
        }
        let signals = Signals::catch()?;
        let folder = match &self.out {
            Some(path) => Folder::create(path)?,
            None => Folder::create_numbered(Path::new("runs"), self.source.name())?,
        };
        self.manner.execute(&job, &document, &folder, &signals)
    }
}

/// The first line of progress in a log file comes after the shortest pause, and each later one when the run
/// is half as old again, up to the longest.
const SHORTEST_PAUSE: Duration = Duration::from_secs(5);
const LONGEST_PAUSE: Duration = Duration::from_secs(600);

struct Display<'a> {
    bar: ProgressBar,
    signals: &'a Signals,
    shown_at: Cell<f64>,
    /// When standard error is no terminal: when this sitting began, and how old it is at the next line of progress.
    next_line: Option<(Instant, Cell<Duration>)>,
}

impl Watcher for Display<'_> {
    fn heartbeat(&self, now: &Progress) -> bool {
        if (now.seconds - self.shown_at.get()).abs() > 0.05 {
            self.shown_at.set(now.seconds);
            let best = now
                .best
                .filter(|_| now.feasible)
                .map_or("none yet".into(), |best| rounded(best, 8));
            self.bar.set_position(now.counts.evaluations);
            let (boxes, waiting) = now.boxes;
            let proof = if waiting > 0 {
                format!("; proof: {boxes} boxes done, {waiting} open")
            } else {
                String::new()
            };
            let state = match now.hypervolume {
                Some(volume) => format!("hypervolume {}", rounded(volume, 8)),
                None => format!("best {best}, {}{proof}", counted(now.optima, "optimum", "optima")),
            };
            if let Some((began, next)) = self
                .next_line
                .as_ref()
                .filter(|(began, next)| began.elapsed() > next.get() && now.seconds > 0.0)
            {
                next.set(
                    began.elapsed() + (began.elapsed() / 2).clamp(SHORTEST_PAUSE, LONGEST_PAUSE),
                );
                terminal::note(&format!(
                    "{:.0} s: {} evaluations, {state}",
                    now.seconds, now.counts.evaluations
                ));
            }
            self.bar.set_message(state);
        }
        self.signals.status().is_none()
    }

    fn warn(&self, message: &str) {
        self.bar.suspend(|| terminal::note(&format!("warning: {message}")));
    }
}

impl Manner {
    pub fn quiet() -> Self {
        Self { json: false, quiet: true, threads: None }
    }

    /// Runs the job, showing its progress but not its result.
    pub fn search(
        &self,
        job: &Job,
        document: &Document,
        folder: &Folder,
        signals: &Signals,
        caller: Option<&mut dyn Caller>,
    ) -> Result<record::Ended> {
        let (settings, traits, axes) =
            (&job.settings, job.traits(), job.problem.space.axes().len());
        let quiet = self.quiet || record::manual::simulator(job).is_ok();
        let budget = settings.budget(traits, axes);
        if let Some(cap) = budget.filter(|_| settings.stop.evaluations.is_none() && !quiet) {
            terminal::note(&format!(
                "At most {cap} evaluations; stop.evaluations or stop.seconds changes that."
            ));
        }
        let length = deepigen::search::planned_evaluations(&job.problem, settings, traits);
        let template = match length {
            Some(_) => "[{bar:24}] {pos}/{len} evaluations, {eta} left, {msg}",
            None => "{spinner} {pos} evaluations, {elapsed}, {msg}",
        };
        let bar = terminal::progress(length, template, quiet);
        let next_line =
            (bar.is_hidden() && !quiet).then(|| (Instant::now(), Cell::new(SHORTEST_PAUSE)));
        let display = Display { bar, signals, shown_at: Cell::new(-1.0), next_line };
        let threads =
            self.threads.map_or_else(super::cores, |threads| threads.get().min(4 * super::cores()));
        let ended = record::execute(job, &document.portable(), folder, threads, &display, caller);
        display.bar.finish_and_clear();
        ended
    }

    pub fn execute(
        &self,
        job: &Job,
        document: &Document,
        folder: &Folder,
        signals: &Signals,
    ) -> Result<u8> {
        let record::Ended { result, warned, error, awaited } =
            self.search(job, document, folder, signals, None)?;
        match self.json {
            true => terminal::print(&serde_json::to_string_pretty(&result).unwrap_or_default())?,
            false => terminal::print(&results::describe(
                &result,
                &result.warnings[warned..],
                !awaited.is_empty(),
            ))?,
        }
        error.map_or(Ok(()), Err)?;
        let path = folder.path().display();
        if let Some(status) = signals.status().filter(|_| result.stop == Stop::Interrupted) {
            terminal::note(&format!("Interrupted. To go on: deepigen resume {path}"));
            return Ok(status);
        }
        if !awaited.is_empty() {
            terminal::note(&format!("For the next points: deepigen ask {path}"));
            return Ok(DONE);
        } else if !self.quiet {
            terminal::note(&format!("Saved in {path}"));
        }
        result.message.as_ref().inspect(|message| terminal::note(&format!("error: {message}")));
        Ok(if result.has_answer() { DONE } else { NO_RESULT })
    }
}
