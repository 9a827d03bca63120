//! The search. It minimizes, tells an observer what happened, and prints nothing.

mod archive;
mod epoch;
mod full;
mod gate;
mod log;
mod outcome;
mod paper;
mod probe;
mod recipe;
mod refine;
mod settings;

use std::cell::Cell;
use std::collections::VecDeque;
use std::task::Poll;
use std::time::Instant;

use rand::SeedableRng;
use rand_chacha::ChaCha8Rng;
use serde::{Deserialize, Serialize};

pub use gate::Counts;
pub use log::{Expressed, Observer, Progress};
pub use outcome::{Found, Outcome};
pub use settings::{GaSettings, Method, Mode, ModelSettings, Settings, Stop, StopRules, Wanted};

use crate::Result;
use crate::problem::{Objective, Problem, Traits};
use archive::Optimum;
use gate::{Gate, Tally};
use probe::{Probe, Shared, Task};

/// A method: it hands out tasks, and knows the optima.
trait Plan {
    /// Asked whenever there is room for more work. `idle` means that no task is running.
    fn next<'a>(&'a self, shared: &'a Shared<'a>, idle: bool) -> Next<'a>;

    fn optima(&self) -> Vec<Optimum>;

    /// The plan's state while no task is running, if the run could go on from it.
    fn save(&self) -> Option<&full::Full> {
        None
    }
}

enum Next<'a> {
    Task(Task<'a>),
    Wait,
    Stop(Stop),
}

/// A run between two epochs.
#[derive(Deserialize, Serialize)]
struct Checkpoint<Tally, Full> {
    rng: ChaCha8Rng,
    seconds: f64,
    epochs: u64,
    latest: Progress,
    tally: Tally,
    full: Full,
}

/// Where a run starts from: the beginning, or a saved state.
pub struct Start(Checkpoint<Tally, full::Full>);

impl Start {
    pub fn new(settings: &Settings) -> Self {
        Self(Checkpoint {
            rng: ChaCha8Rng::seed_from_u64(settings.seed),
            seconds: 0.0,
            epochs: 0,
            latest: Progress::default(),
            tally: Tally::default(),
            full: full::Full::default(),
        })
    }

    /// Reads the bytes given to [`Observer::resting`] by this version.
    pub fn restored(state: &[u8]) -> Option<Self> {
        let checkpoint: Checkpoint<Tally, full::Full> = postcard::from_bytes(state).ok()?;
        checkpoint.full.reindex();
        Some(Self(checkpoint))
    }

    /// What was spent before this start.
    pub fn counts(&self) -> Counts {
        self.0.tally.counts
    }

    pub fn generations(&self) -> u64 {
        self.0.latest.generation
    }
}

/// Roughly the most memory that the network and one generation will need.
pub fn model_bytes(problem: &Problem, settings: &Settings, traits: Traits) -> f64 {
    let axes = problem.space.axes().len();
    let recipe = match settings.method {
        Method::Paper => paper::recipe(settings, traits, axes),
        Method::Full => full::recipe(axes).sized(settings, 16),
    };
    recipe.bytes(axes, problem.constraints.len())
}

/// How many evaluations the run will make unless something ends it early, if that is known.
pub fn planned_evaluations(problem: &Problem, settings: &Settings, traits: Traits) -> Option<u64> {
    let recipe = paper::recipe(settings, traits, problem.space.axes().len());
    let whole_loop =
        ((recipe.population * recipe.heads) as u64).saturating_mul(recipe.generations as u64);
    settings
        .stop
        .evaluations
        .into_iter()
        .chain((settings.method == Method::Paper).then_some(whole_loop))
        .min()
}

/// Searches until a stop rule holds. If something goes wrong, the outcome has the error and the
/// optima found before it.
pub fn run(
    problem: &Problem,
    objective: &mut dyn Objective,
    settings: &Settings,
    Start(mut start): Start,
    observer: &mut dyn Observer,
) -> Outcome {
    let clock = Clock { since: Instant::now().into(), before: start.seconds.into() };
    if let Some(mut sketch) = objective.sketch().filter(|_| start.epochs == 0)
        && settings.method == Method::Full
    {
        let first = full::search_sketch(problem, &mut *sketch, settings, observer);
        start.tally.counts = first.counts;
        start.full.take_over(&first);
    }
    let traits = objective.traits();
    let shared = Shared {
        problem,
        settings,
        traits,
        gate: Gate::new(problem, settings, traits, start.tally).into(),
        rng: start.rng.into(),
        log: log::Log { epochs: start.epochs, latest: start.latest, ..Default::default() }.into(),
    };
    let (paper, lone_point) = (paper::Paper::default(), LonePoint::default());
    let plan: &dyn Plan = match settings.method {
        _ if problem.space.axes().is_empty() => &lone_point,
        Method::Paper => &paper,
        Method::Full => &start.full,
    };
    let mut driver =
        Driver { shared: &shared, plan, objective, observer, clock, waiting: VecDeque::new() };
    let ending = driver.drive();
    let optima = outcome::rank(plan.optima(), &shared);
    let closing = driver.close(optima.len());
    Outcome {
        stop: ending.as_ref().copied().unwrap_or(Stop::Failed),
        error: ending.err().or(closing.err()),
        counts: shared.gate.borrow().tally.counts,
        success_at: shared.gate.borrow().tally.success_at,
        seconds: driver.clock.seconds(),
        optima,
        last_generation: shared.log.borrow_mut().last_generation.take(),
    }
}

/// With every variable fixed there is nothing to search.
#[derive(Default)]
struct LonePoint {
    effort: Cell<f64>,
}

impl Plan for LonePoint {
    fn next<'a>(&'a self, shared: &'a Shared<'a>, idle: bool) -> Next<'a> {
        let probe = Probe { shared, effort: &self.effort };
        match (idle, shared.gate.borrow().is_exhausted()) {
            (false, _) => Next::Wait,
            (true, true) => Next::Stop(Stop::Exhausted),
            (true, false) => {
                Next::Task(Task::simple(async move { drop(probe.score(Vec::new(), false).await) }))
            }
        }
    }

    fn optima(&self) -> Vec<Optimum> {
        Vec::new()
    }
}

struct Clock {
    since: Cell<Instant>,
    before: Cell<f64>,
}

impl Clock {
    fn seconds(&self) -> f64 {
        self.before.get() + self.since.get().elapsed().as_secs_f64()
    }

    fn set(&self, seconds: f64) {
        self.since.set(Instant::now());
        self.before.set(seconds);
    }
}

/// Takes turns between the tasks and the gate.
struct Driver<'a, 'b> {
    shared: &'a Shared<'a>,
    plan: &'a dyn Plan,
    objective: &'b mut dyn Objective,
    observer: &'b mut dyn Observer,
    clock: Clock,
    /// Tasks left behind by others. They come before the plan's next.
    waiting: VecDeque<Task<'a>>,
}

impl<'a> Driver<'a, '_> {
    fn drive(&mut self) -> Result<Stop> {
        let Shared { settings, gate, .. } = self.shared;
        let mut tasks = Vec::new();
        loop {
            let ended = self.advance_tasks(&mut tasks)?;
            self.send_rows()?;
            if let Some(stop) = ended {
                return Ok(stop);
            }
            let stop = gate.borrow_mut().advance(self.objective, self.observer)?;
            let replayed_at = self.objective.replayed_at();
            replayed_at.inspect(|&seconds| self.clock.set(seconds));
            let now = self.now(Progress::default());
            if let Some(stop) = stop {
                return Ok(stop);
            } else if !self.observer.heartbeat(&now)? {
                return Ok(Stop::Interrupted);
            } else if replayed_at.is_none()
                && settings.stop.seconds.is_some_and(|s| now.seconds >= s)
            {
                return Ok(Stop::Seconds);
            }
        }
    }

    /// Lets the oldest task go on, then younger and new ones until a batch is full.
    fn advance_tasks(&mut self, tasks: &mut Vec<Task<'a>>) -> Result<Option<Stop>> {
        let Shared { settings, traits, gate, .. } = self.shared;
        let batch = settings.batch.unwrap_or(traits.batch);
        let mut index = 0;
        while index == 0 || gate.borrow().load < batch {
            if index == tasks.len() {
                // Tasks that memory answers add no load, so their number needs its own limit.
                if index > batch {
                    break;
                }
                if tasks.is_empty() && self.waiting.is_empty() {
                    self.rest()?;
                }
                let waiting = self.waiting.pop_front().map(Next::Task);
                match waiting.unwrap_or_else(|| self.plan.next(self.shared, tasks.is_empty())) {
                    Next::Task(task) => tasks.push(task),
                    Next::Wait => break,
                    Next::Stop(stop) => return Ok(Some(stop)),
                }
            }
            match tasks[index].poll() {
                Poll::Pending => index += 1,
                Poll::Ready(result) => {
                    self.waiting.extend(result?);
                    drop(tasks.remove(index));
                }
            }
        }
        Ok(None)
    }

    fn rest(&mut self) -> Result<()> {
        let Some(full) = self.plan.save().filter(|_| !self.shared.traits.external) else {
            return Ok(());
        };
        self.send_rows()?;
        let (log, tally) = (self.shared.log.borrow(), &self.shared.gate.borrow().tally);
        self.observer.resting(&|| {
            let (rng, latest) = (self.shared.rng.borrow().clone(), log.latest.clone());
            let (seconds, epochs) = (self.clock.seconds(), log.epochs);
            postcard::to_stdvec(&Checkpoint { rng, seconds, epochs, latest, tally, full })
                .unwrap_or_default()
        })
    }

    /// Completes a generation's own figures with the run's.
    fn now(&self, generation: Progress) -> Progress {
        let (gate, log) = (self.shared.gate.borrow(), self.shared.log.borrow());
        let best = gate.best_score();
        Progress {
            generation: log.latest.generation + 1,
            counts: gate.tally.counts,
            seconds: self.clock.seconds(),
            best: best.is_defined().then(|| self.shared.problem.goal.orient(best.value)),
            feasible: best.is_feasible(),
            optima: log.optima,
            ..generation
        }
    }

    fn send_rows(&mut self) -> Result<()> {
        let unsent = std::mem::take(&mut self.shared.log.borrow_mut().unsent);
        for generation in unsent {
            let row = self.now(generation);
            self.observer.generation(&row)?;
            self.shared.log.borrow_mut().latest = row;
        }
        Ok(())
    }

    /// Adds a row for what happened after the last generation, so that the log ends at the result.
    fn close(&mut self, optima: usize) -> Result<()> {
        let mut log = self.shared.log.borrow_mut();
        let latest = Progress { epoch: log.epochs, ..log.latest.clone() };
        let evaluations = self.shared.gate.borrow().tally.counts.evaluations;
        if (latest.counts.evaluations, latest.optima) != (evaluations, optima) {
            log.optima = optima;
            log.unsent.push(latest);
        }
        drop(log);
        self.send_rows()
    }
}
