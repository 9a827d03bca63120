//! The search. It minimizes, tells an observer what happened, and prints nothing.

mod archive;
mod driver;
mod epoch;
mod full;
mod gate;
mod log;
mod outcome;
mod paper;
mod places;
mod probe;
mod recipe;
mod refine;
mod settings;

use std::cell::Cell;

use rand::SeedableRng;
use rand_chacha::ChaCha8Rng;
use serde::{Deserialize, Serialize};

pub use gate::Counts;
pub use log::{Expressed, Observer, Progress};
pub use outcome::{Found, Outcome};
pub use settings::{GaSettings, Method, Mode, ModelSettings, Settings, Stop, StopRules, Wanted};

use crate::problem::{Objective, Problem, Traits};
use driver::{Clock, Driver};
use gate::{Gate, Tally};
use probe::{Probe, Shared, Task};

/// What a method has for the driver, when there is room for more work.
enum Next<'a> {
    Task(Task<'a>),
    Wait,
    Stop(Stop),
}

/// The state of each method while no task is running. Only one is in use.
#[derive(Default, Deserialize, Serialize)]
struct Methods {
    paper: paper::Paper,
    full: full::Full,
    /// The account of work that no schedule weighs.
    unscheduled: Cell<f64>,
}

impl Methods {
    /// `idle` means that no task is running.
    fn next<'a>(&'a self, shared: &'a Shared<'a>, idle: bool) -> Next<'a> {
        let probe = Probe { shared, effort: &self.unscheduled };
        match (probe.axes(), shared.settings.method) {
            (1.., Method::Full) => self.full.next(shared, idle),
            _ if !idle => Next::Wait,
            _ if shared.gate.borrow().is_exhausted() => Next::Stop(Stop::Exhausted),
            (1.., Method::Paper) => self.paper.next(probe),
            // With every variable fixed there is one point to score.
            (0, _) => {
                Next::Task(Task::simple(async move { drop(probe.score(Vec::new(), false).await) }))
            }
        }
    }
}

/// A run between two tasks. It borrows its large parts when it is written.
#[derive(Deserialize, Serialize)]
struct Checkpoint<T, M> {
    rng: ChaCha8Rng,
    seconds: f64,
    epochs: u64,
    optima: usize,
    latest: Progress,
    tally: T,
    methods: M,
}

/// Where a run starts from: the beginning, or a saved state.
pub struct Start(Checkpoint<Tally, Methods>);

impl Start {
    pub fn new(settings: &Settings) -> Self {
        Self(Checkpoint {
            rng: ChaCha8Rng::seed_from_u64(settings.seed),
            seconds: 0.0,
            epochs: 0,
            optima: 0,
            latest: Progress::default(),
            tally: Tally::default(),
            methods: Methods::default(),
        })
    }

    /// Reads the bytes given to [`Observer::checkpoint`] by this version.
    pub fn restored(state: &[u8]) -> Option<Self> {
        postcard::from_bytes(state).ok().map(Self)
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
    let by_method = (settings.method == Method::Paper).then_some(whole_loop);
    settings.stop.evaluations.into_iter().chain(by_method).min()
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
    let clock = Clock::at(start.seconds);
    if start.tally.counts.evaluations == 0
        && settings.method == Method::Full
        && !problem.space.axes().is_empty()
        && let Some(mut sketch) = objective.sketch()
    {
        start.tally.counts =
            start.methods.full.search_sketch(problem, &mut *sketch, settings, observer);
    }
    let (traits, Checkpoint { epochs, optima, latest, methods, .. }) = (objective.traits(), &start);
    let shared = Shared {
        problem,
        settings,
        traits,
        gate: Gate::new(problem, settings, traits, start.tally.clone()).into(),
        rng: start.rng.clone().into(),
        log: log::Log {
            epochs: *epochs,
            optima: *optima,
            latest: latest.clone(),
            ..Default::default()
        }
        .into(),
        checkpoint_due: Cell::new(false),
    };
    let mut driver = Driver { shared: &shared, methods, objective, observer, clock };
    let ending = driver.drive();
    let optima = outcome::rank([methods.paper.optima(), methods.full.optima()].concat(), &shared);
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
