//! The methods that a config can name. Each plans tasks for the driver.

mod detection;
mod front;
mod full;
mod noisy;
mod paper;

use std::cell::Cell;

use serde::{Deserialize, Serialize};

pub use front::{FrontPoint, is_far_out};
pub use full::Sketched;

use super::epoch::Recipe;
use super::local::profile::Profile;
use super::optima::{self, Arrivals, Found, Unbounded};
use super::runtime::{Evaluator, Next, Planner, Run, Task};
use super::settings::{Method, Settings, Stop};
use crate::problem::{Detail, Problem, Traits};
use crate::proof::Proof;

/// The state of each method. Only one is in use.
#[derive(Default, Deserialize, Serialize)]
pub struct Methods {
    paper: paper::Paper,
    full: full::Full,
    pub front: front::Front,
    #[serde(skip)]
    noisy: noisy::Noisy,
    /// The effort of work that no schedule weighs.
    unscheduled: Cell<f64>,
}

impl Planner for Methods {
    fn next<'a>(&'a self, run: &'a Run<'a>, idle: bool) -> Next<'a> {
        let evaluator = Evaluator::new(run, &self.unscheduled);
        match (evaluator.dimensions(), run.settings.method) {
            _ if run.problem.has_front() => self.front.next(run, idle),
            (1.., Method::Full) if !run.is_inexact() => self.full.next(run, idle),
            _ if !idle => Next::Wait,
            (1.., Method::Full) => {
                self.noisy.next(run, || self.full.next(run, true), self.full.leads(run))
            }
            (0, _) if run.is_exhausted() && !run.problem.space.solved().is_empty() => {
                Next::Stop(Stop::Settled)
            }
            _ if run.is_exhausted() => Next::Stop(Stop::Exhausted),
            (1.., Method::Paper) => self.paper.next(evaluator),
            // With every variable fixed or solved there is one point to score.
            (0, _) => Next::Task(Task::simple(evaluator.score(Vec::new(), Detail::Value))),
        }
    }
}

impl Methods {
    pub fn begin_with(&mut self, sketched: Sketched) {
        self.full.sketched = Some(sketched);
    }

    pub fn has_settled(&self, run: &Run) -> bool {
        self.front.has_settled.get()
            || if run.is_inexact() { &self.noisy.has_settled } else { &self.full.has_settled }.get()
    }

    /// The deviation of one call at the best optimum, if they are noisy or rounded.
    pub fn noise(&self, run: &Run) -> Option<f64> {
        self.noisy.noise(run).or_else(|| Some(run.grain()?.noises[0]))
    }

    pub fn proof(&self, run: &Run, optima: &[Found]) -> Proof {
        self.full.proof(run, optima)
    }

    /// The errors that the search has found, and then those at the best point whose slopes are known.
    pub fn profiles(&self, run: &Run) -> Vec<Profile> {
        let latest =
            run.linearised.take().map(|sample| Profile::by_differences(run.problem, sample));
        self.full.take_profiles().into_iter().chain(latest).collect()
    }

    /// The optima as users are given them.
    pub fn list(&self, run: &Run) -> (Vec<Found>, Option<Unbounded>) {
        let estimated = self.noisy.optima(run);
        if !estimated.is_empty() {
            return (estimated, None);
        }
        let unrefined =
            self.paper.take_optima().into_iter().map(|optimum| (optimum, Arrivals::default()));
        let refined = self.full.optima(run).into_iter().filter(|_| !run.is_noisy());
        optima::list(unrefined.chain(refined).collect(), run)
    }
}

/// Roughly the most memory that the network and one generation will need.
pub fn model_bytes(problem: &Problem, settings: &Settings, traits: Traits) -> f64 {
    let axes = problem.space.axes().len();
    let bytes = |recipe: Recipe| recipe.bytes(axes, problem.constraints.len());
    match settings.method {
        Method::Paper => bytes(paper::recipe(settings, traits, axes)),
        Method::Full => full::largest_recipes(problem, settings).map(bytes).fold(0.0, f64::max),
    }
}

/// How many evaluations the run will make unless something ends it early, if that is known.
pub fn planned_evaluations(problem: &Problem, settings: &Settings, traits: Traits) -> Option<u64> {
    let recipe = paper::recipe(settings, traits, problem.space.axes().len());
    let whole_loop =
        ((recipe.population * recipe.heads) as u64).saturating_mul(recipe.generations as u64);
    let by_method = (settings.method == Method::Paper).then_some(whole_loop);
    settings.stop.evaluations.into_iter().chain(by_method).min()
}
