//! The search. It minimizes, tells an observer what happened, and prints nothing.
//!
//! Each folder uses only those after it: `methods`, `epoch`, `optima`, `local`, `runtime`.
//! `docs/architecture.md` follows one evaluation through them, and explains their words.

mod epoch;
mod errors;
mod local;
mod methods;
mod optima;
mod outcome;
mod runtime;
mod settings;
mod sketch;
mod spare;
mod validation;

pub use errors::errors_of_fit;
pub use local::Escape;
pub use local::profile::{End, Profile};
pub use methods::{FrontPoint, is_far_out, model_bytes, planned_evaluations};
pub use optima::{Found, Unbounded};
pub use outcome::Outcome;
pub use runtime::{Counts, Expressed, Learned, Observer, Progress};
pub use settings::{
    GaSettings, Method, Mode, ModelSettings, Noise, Prove, Settings, Stop, StopRules, Wanted,
};
pub use spare::spare_points;

use crate::problem::{Objective, Problem};
use crate::proof::Prover;
use methods::Methods;
use runtime::{Driver, Run, Snapshot};

/// Where a run starts from: the beginning, or a saved state.
pub struct Start(Snapshot, Methods);

impl Start {
    pub fn new(settings: &Settings) -> Self {
        Self(Snapshot::new(settings.seed), Methods::default())
    }

    /// Reads the bytes given to [`Observer::checkpoint`] by this version.
    pub fn restored(state: &[u8]) -> Option<Self> {
        postcard::from_bytes(state).ok().map(|(snapshot, methods)| Self(snapshot, methods))
    }

    /// What was spent before this start.
    pub fn counts(&self) -> Counts {
        self.0.counts()
    }

    pub fn generations(&self) -> u64 {
        self.0.generations()
    }
}

/// Searches until a stop rule holds. If something goes wrong, the outcome has the error and the
/// optima found before it.
pub fn run(
    problem: &Problem,
    objective: &mut dyn Objective,
    settings: &Settings,
    mut start: Start,
    observer: &mut dyn Observer,
) -> Outcome {
    if let Err(error) = settings.validate(problem, objective.traits()) {
        return Outcome::refused(error);
    }
    sketch::search_first(problem, objective, settings, &mut start, observer);
    let Start(snapshot, methods) = start;
    let age = snapshot.seconds();
    let mut run = Run::new(problem, settings, objective.traits(), snapshot);
    let axes =
        |group: Vec<usize>| group.into_iter().filter_map(|at| problem.space.axis_of(at)).collect();
    run.groups = objective.groups().into_iter().map(axes).collect();
    run.groups.retain(|group| !group.is_empty());
    run.guesser = objective.guesser();
    run.rules = objective.rules();
    let formula = objective.formula().filter(|_| !problem.has_front());
    let is_formula = formula.is_some();
    let provable =
        formula.filter(|_| settings.prove != Prove::Never && settings.method == Method::Full);
    run.prover = provable.and_then(|(tape, threads)| Prover::new(tape, problem, threads));
    let mut driver = Driver::new(&run, &methods, objective, observer, age);
    let ending = driver.drive();
    let front = if problem.has_front() { methods.front.list(&run) } else { Vec::new() };
    let (mut optima, unbounded) =
        if front.is_empty() { methods.list(&run) } else { Default::default() };
    if settings.method == Method::Full {
        optima::restate(&mut optima, driver.objective, &problem.space);
    }
    let learned = run.learned().clone();
    let closing = driver.close(optima.len() + front.len(), optima.first().map(|first| first.value));
    Outcome {
        stop: ending.as_ref().copied().unwrap_or(Stop::Failed),
        has_settled: methods.has_settled(&run),
        noise: methods.noise(&run).filter(|_| run.is_noisy()),
        rounding: methods.noise(&run).filter(|_| !run.is_noisy()),
        error: ending.err().or(closing.err()),
        counts: run.counts(),
        success_at: run.success_at(),
        proof: is_formula.then(|| methods.proof(&run, &optima)),
        seconds: driver.seconds(),
        noticeable: optima.first().map(|first| optima::noticeable(&run, first)),
        is_table_stale: run.are_known_stale(),
        optima,
        front,
        reference: methods.front.reference.borrow().clone(),
        is_noisy: run.is_noisy(),
        unbounded,
        last_generation: run.last_generation(),
        profiles: methods.profiles(&run),
        expressions: run.expressions(),
        learned,
    }
}
