//! What a move is given: the findings so far, a way to score points, and a way to hand in optima.

use std::cell::{Cell, Ref, RefCell};
use std::rc::Rc;

use rand::RngExt;
use serde::{Deserialize, Serialize};

use super::schedule::{Account, Schedule};
use crate::problem::{Problem, Sample};
use crate::search::local::{self, Optimum, RefineOptions};
use crate::search::optima::{self, Admission, Archive, Id};
use crate::search::runtime::{Evaluator, Run};
use crate::search::settings::Wanted;

/// What all moves add to and learn from.
#[derive(Default, Deserialize, Serialize)]
pub struct Findings {
    pub archive: RefCell<Archive>,
    pub usual_values: Cell<UsualValues>,
}

/// The values of the latest survey, which give the scale of the landscape.
#[derive(Clone, Copy, Default, Deserialize, Serialize)]
pub struct UsualValues {
    pub median: Option<f64>,
    /// The 10th percentile among distinct values, so that a flat penalty counts once.
    pub top_decile: Option<f64>,
}

/// What the moves' claims and the decision to stop depend on.
pub struct Situation {
    pub axes: usize,
    pub has_gradients: bool,
    /// Whether every axis is discrete.
    pub is_discrete: bool,
    pub is_fit: bool,
    /// The effort of one step of refinement.
    pub step_effort: f64,
    /// The entries of the archive.
    pub basins: usize,
    /// Those that tie for best.
    pub tied: usize,
}

impl Situation {
    pub fn new(run: &Run, archive: &Archive) -> Self {
        let (axes, is_discrete) =
            (run.problem.space.axes().len(), run.problem.space.size().is_some());
        let by_gradient = run.has_gradients() && !is_discrete;
        Self {
            axes,
            has_gradients: run.has_gradients(),
            is_discrete,
            is_fit: run.is_fit(),
            step_effort: if by_gradient { Evaluator::GRADIENT_EFFORT } else { 1.0 + axes as f64 },
            basins: archive.len(),
            tied: archive.tied(run.settings.ties),
        }
    }
}

/// The most expressions in one generation, which keeps its memory and the work of telling its
/// basins apart in proportion.
pub fn largest_generation(problem: &Problem) -> usize {
    const MOST_COORDINATES: usize = 100_000;
    const MOST_SLOPES: usize = 2_000_000;
    const EXPRESSIONS: (usize, usize) = (8, 512);
    let (axes, outputs) = (problem.space.axes().len().max(1), 1 + problem.constraints.len());
    (MOST_COORDINATES / axes)
        .min(MOST_SLOPES / (axes * outputs))
        .clamp(EXPRESSIONS.0, EXPRESSIONS.1)
}

#[derive(Clone, Copy)]
pub struct Context<'a> {
    pub evaluator: Evaluator<'a>,
    pub findings: &'a Findings,
    schedule: &'a Schedule,
    /// The schedule's account that pays for this work, and is credited with its finds.
    account: usize,
}

impl<'a> Context<'a> {
    pub fn new(
        run: &'a Run<'a>,
        findings: &'a Findings,
        schedule: &'a Schedule,
        account: usize,
    ) -> Self {
        let evaluator = Evaluator::new(run, &schedule.account(account).effort);
        Self { evaluator, findings, schedule, account }
    }

    pub fn run(self) -> &'a Run<'a> {
        self.evaluator.run
    }

    pub fn account(self) -> &'a Account {
        self.schedule.account(self.account)
    }

    /// Not to be held across an `await`, where another task may change it.
    pub fn archive(self) -> Ref<'a, Archive> {
        self.findings.archive.borrow()
    }

    pub fn best(self) -> Option<Rc<Optimum>> {
        self.archive().best().cloned()
    }

    pub fn largest_generation(self) -> usize {
        largest_generation(self.run().problem)
    }

    /// A random number whose logarithm is uniform within the range's.
    pub fn log_uniform(self, (low, high): (f64, f64)) -> f64 {
        low * (high / low).powf(self.evaluator.rng().random())
    }

    /// The options for a refinement that is worth finishing only if it could be wanted.
    pub fn options(self, first_step: f64) -> RefineOptions<'a> {
        let (best, settings) = (self.best(), self.run().settings);
        let median = self.findings.usual_values.get().median;
        let above_best = |(best, median): (&Rc<Optimum>, f64)| (median - best.score.value).abs();
        let cutoff = match &best {
            Some(best) if best.score.is_feasible() && settings.optima == Wanted::Best => {
                best.score.value + settings.ties.unwrap_or(best.tie_tolerance(best))
            }
            _ => f64::INFINITY,
        };
        RefineOptions {
            first_step,
            inverse_curvature: None,
            cutoff,
            relief: best.as_ref().zip(median).map_or(0.0, above_best),
            value_noise: best.map_or(0.0, |best| self.value_noise(&best)),
            avoids_best: false,
            known: Some(&self.findings.archive),
        }
    }

    fn value_noise(self, optimum: &Optimum) -> f64 {
        let good =
            self.findings.usual_values.get().top_decile.filter(|_| !self.run().has_gradients());
        let height = good.map_or(0.0, |good| (good - optimum.score.value).abs());
        (64.0 * f64::EPSILON * height).min(self.run().settings.ties.unwrap_or(1.0).min(1e-10))
    }

    /// Refines `start`, and hands in what that finds.
    pub async fn refine(self, start: Rc<Sample>, options: RefineOptions<'_>) {
        self.hand_in(local::refine(self.evaluator, &start, options).await).await;
    }

    /// Archives the end of a refinement, unless its basin is there already with a better point.
    /// Returns its entry.
    pub async fn hand_in(self, found: Option<Optimum>) -> Option<Id> {
        let mut found = found.filter(|found| found.score.is_defined())?;
        found.value_error = found.value_error.max(self.value_noise(&found));
        let (archive, options) = (&self.findings.archive, |first_step| self.options(first_step));
        let replaced = match optima::admit(self.evaluator, archive, &found, &options).await {
            Admission::Known => return None,
            Admission::New => None,
            Admission::Replaces(id, entry) => Some((id, entry)),
        };
        if self.is_find(&found, replaced.as_ref().map(|(_, entry)| &**entry)) {
            self.schedule.credit(self.account);
        }
        let mut archive = archive.borrow_mut();
        replaced.inspect(|(id, _)| archive.remove(*id));
        let id = archive.insert(found);
        self.run().log_optima(archive.converged());
        Some(id)
    }

    /// Whether `found` is news to the user, and not a known optimum made a little more exact.
    fn is_find(self, found: &Optimum, replaced: Option<&Optimum>) -> bool {
        /// The least relative gains that count: in the value of a known basin, and in a violation.
        /// Less would let the last digits of a crawling refinement keep a run from settling.
        const LEAST_GAINS: (f64, f64) = (1e-6, 0.01);
        let (Some(best), settings) = (self.best(), self.run().settings) else { return true };
        let is_new = found.is_converged() && replaced.is_none_or(|entry| !entry.is_converged());
        let (new, old) = (found.score, best.score);
        if found.ties(&best, settings.ties) {
            is_new
        } else if new < old && old.is_feasible() {
            replaced.is_none() || old.value - new.value > LEAST_GAINS.0 * old.value.abs()
        } else if new < old {
            new.violation < (1.0 - LEAST_GAINS.1) * old.violation
        } else {
            is_new && settings.optima == Wanted::All && new.is_feasible()
        }
    }
}
