//! What a move is given: the findings so far, a way to score points, and a way to hand in optima.

use std::cell::{Cell, Ref, RefCell};
use std::rc::Rc;

use rand::RngExt;
use serde::{Deserialize, Serialize};

use super::schedule::{Account, Schedule};
use super::{LISTED, stopping};
use crate::limits;
use crate::problem::{Axis, Derivatives, Domain, Sample, Score};
use crate::search::epoch::largest_generation;
use crate::search::local::{self, Optimum, RefineOptions, Shape};
use crate::search::optima::{Admission, Archive, Arrivals, Id, NewEntry, Recognition};
use crate::search::runtime::{Evaluator, Run};
use crate::search::settings::Wanted;

/// What all the moves of one campaign add to and learn from.
#[derive(Default, Deserialize, Serialize)]
pub struct Findings {
    pub archive: RefCell<Archive>,
    /// The median value of the latest survey of the window.
    pub median_value: Cell<Option<f64>>,
    /// The effort at which the best value last fell, and whether an optimum with it has been checked.
    pub best_since: Cell<f64>,
    pub is_best_checked: Cell<bool>,
    /// Whether these are a restart's, whose optima are only checked once it hands them on.
    pub is_restart: bool,
}

/// What the moves' claims and the decision to stop depend on.
pub struct Situation {
    pub axes: usize,
    pub has_gradients: bool,
    /// Whether every axis is discrete.
    pub is_discrete: bool,
    /// Whether there are stepped variables whose slopes are worth following.
    pub is_relaxable: bool,
    pub is_constrained: bool,
    /// Whether it is a table's fit, for which there are guesses.
    pub has_guesses: bool,
    /// Whether the objective says which axes belong together.
    pub shows_groups: bool,
    /// Whether the best optima are separate roots of as many equations as there are axes.
    pub has_trails: bool,
    /// Whether the window is only a part of the box.
    pub is_partial: bool,
    /// Whether calls are dear, the best optimum is a checked single point, and few lesser ones have been met.
    pub is_simple_and_dear: bool,
    /// The effort of one step of refinement.
    pub step_effort: f64,
    /// The entries of the archive.
    pub basins: usize,
    /// Those that tie for best.
    pub tied: usize,
    /// The independent searches that have ended at the first of them.
    pub arrivals: u32,
    /// The effort since the last find, as a share of what it takes to give up.
    pub impatience: f64,
    /// Once finds have become rare: a best optimum that too few searches have reached.
    pub needs_evidence: Option<Id>,
    /// Whether that one's surroundings are yet to be surveyed.
    pub lacks_surveys: bool,
}

impl Situation {
    pub fn new(evaluator: Evaluator, archive: &Archive) -> Self {
        const FEW_BASINS: usize = 6;
        let (run, axes) = (evaluator.run, evaluator.axes());
        let is_discrete = run.problem.space.size().is_some();
        let by_gradient = run.has_gradients() && !is_discrete;
        let is_stepped = |axis| matches!(run.problem.space.axis_domain(axis), Domain::Grid(_));
        Self {
            axes: axes.len(),
            has_gradients: run.has_gradients(),
            is_discrete,
            is_relaxable: run.traits.relaxable
                && !run.problem.space.is_small()
                && axes.iter().any(is_stepped),
            is_constrained: !run.problem.constraints.is_empty(),
            has_guesses: run.guesser.is_some(),
            shows_groups: !run.groups.is_empty(),
            has_trails: run.traits.residuals == axes.len()
                && !evaluator.has_discrete_axes()
                && archive.best().is_some_and(|best| best.is_root)
                && !archive.has_continuum(),
            is_partial: axes.iter().any(Axis::is_partly_outside_window),
            is_simple_and_dear: run.traits.dear
                && !axes.iter().any(Axis::is_partly_outside_window)
                && archive
                    .best()
                    .is_some_and(|best| best.is_converged() && best.shape != Shape::Continuum)
                && archive.len() <= archive.tied(run.settings.ties) + FEW_BASINS,
            step_effort: if by_gradient {
                Evaluator::GRADIENT_EFFORT
            } else {
                1.0 + axes.len() as f64
            },
            basins: archive.len(),
            tied: archive.tied(run.settings.ties),
            arrivals: archive.get(0).map_or(0, |(id, _)| archive.arrivals(id).independent),
            impatience: 0.0,
            needs_evidence: None,
            lacks_surveys: false,
        }
    }
}

#[derive(Clone, Copy)]
pub struct Context<'a> {
    pub evaluator: Evaluator<'a>,
    pub findings: &'a Findings,
    pub schedule: &'a Schedule,
    /// The schedule's account that pays for this work, and is credited with its finds.
    pub account: usize,
    /// As in the [`Situation`] in which this work began.
    pub needs_evidence: Option<Id>,
    /// Whether its starts owe nothing to the optima known, so that where they end is evidence.
    pub is_independent: bool,
}

impl<'a> Context<'a> {
    pub fn independent(self) -> Self {
        Self { is_independent: true, ..self }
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

    /// Whether the search is confirming its best optima, and this is one that few have reached.
    pub fn lacks_arrivals(self, id: Id) -> bool {
        /// Surveys send descents to a best optimum until it has so many more arrivals than settling
        /// needs.
        const SPARE: u32 = 3;
        let (archive, ties) = (self.archive(), self.run().settings.ties);
        let lacks = |best: &Rc<Optimum>| {
            let plenty = || stopping::least_arrivals(best, archive.tied(ties)) + SPARE;
            archive[id].ties(best, ties) && archive.arrivals(id).count() < plenty()
        };
        self.needs_evidence.is_some() && archive.best().is_some_and(lacks)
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
        let above_best = |(best, median): (&Rc<Optimum>, f64)| (median - best.score.value).abs();
        let cutoff = match &best {
            Some(best) if best.score.is_feasible() && settings.optima == Wanted::Best => {
                best.score.value + settings.ties.unwrap_or(best.tie_tolerance(best))
            }
            _ => f64::INFINITY,
        };
        let is_root = |best: &Rc<Optimum>| {
            self.run().traits.derivatives == Derivatives::Residuals && best.is_root
        };
        RefineOptions {
            cutoff,

            relief: best.as_ref().zip(self.findings.median_value.get()).map_or(0.0, above_best),
            usual_lag: self.archive().usual_lag(settings.ties).unwrap_or(f64::INFINITY),
            value_noise: best
                .as_ref()
                .filter(|best| best.is_converged())
                .map_or(0.0, |best| best.value_error),
            wants_only_roots: cutoff.is_finite()
                && settings.ties.is_none()
                && best.as_ref().is_some_and(is_root),
            ..RefineOptions::thorough(first_step)
        }
    }

    /// Once several optima tie, a basin that gets far below every lesser optimum most likely ties too,
    /// however slowly its refinement gains. This is how far above the best it may seem to end.
    fn tie_margin(self, relief: f64) -> f64 {
        /// As shares of the relief, and of the lag of the best lesser optimum.
        const OF_RELIEF: f64 = 0.002;
        const OF_LAG: f64 = 0.3;
        let (archive, ties) = (self.archive(), self.run().settings.ties);
        let (tied, Some(best)) = (archive.tied(ties), archive.best()) else { return 0.0 };
        let lesser = archive
            .ids_from(tied)
            .take(LISTED)
            .map(|id| &archive[id])
            .find(|lesser| lesser.is_converged());
        let lag =
            lesser.map_or(f64::INFINITY, |lesser| (lesser.score.value - best.score.value).max(0.0));
        if tied > 1 { (OF_RELIEF * relief).min(OF_LAG * lag) } else { 0.0 }
    }

    /// The options for a fresh start, which is given that margin.
    pub fn exploring(self, first_step: f64) -> RefineOptions<'a> {
        let options = self.options(first_step);
        RefineOptions { cutoff: options.cutoff + self.tie_margin(options.relief), ..options }
    }

    /// The archive, for a refiner that works in these units of the present view, or in the same.
    pub fn recognition(self, units: Vec<f64>) -> Recognition<'a> {
        Recognition { archive: &self.findings.archive, units, is_independent: self.is_independent }
    }

    /// Refines `start`, unless it leads to a known optimum, and hands in what that finds.
    pub async fn refine(self, start: Rc<Sample>, options: RefineOptions<'_>) -> Option<Id> {
        let known = self.recognition(Vec::new());
        self.hand_in(local::refine(self.evaluator, &start, options.knowing(&known)).await).await
    }

    /// Refines `start` in other units: a length for each axis that is about the scale of the ground.
    pub async fn refine_at_scale(
        self,
        start: Rc<Sample>,
        lengths: &[f64],
        first_step: f64,
    ) -> Option<Id> {
        let (outer, inner) = (self.evaluator.view, self.evaluator.view.rescaled(lengths, 1.0));
        let known = self.recognition(inner.units_in(outer).0);
        let options = self.options(first_step).converted(outer, &inner).knowing(&known);
        let end =
            local::refine(self.evaluator.in_view(&inner), &inner.show(start, outer), options).await;
        // An unfinished end has errors of the finer scale, and would pass for a basin of its own.
        let is_leading = |end: &Optimum| {
            self.archive().get(LISTED).is_none_or(|(_, last)| end.score < last.score)
        };
        let end = end.filter(|end| end.is_at_rest() || is_leading(end));
        self.hand_in(end.map(|end| end.converted(&inner, outer))).await
    }

    /// Archives the end of a refinement, unless its optimum is there already. Returns its entry.
    pub async fn hand_in(self, found: Option<Optimum>) -> Option<Id> {
        let found = found.filter(|found| found.score.is_defined())?;
        let (arrivals, is_due) = (Arrivals::first(self.is_independent), self.is_check_due(&found));
        self.insert(self.admission().admit(found, arrivals, is_due).await?)
    }

    /// Whether an end is so near to the best value that only a check can say if it ties.
    pub fn is_nearly_best(self, end: &Optimum) -> bool {
        const OF_RELIEF: f64 = 1e-10;
        let RefineOptions { cutoff, relief, .. } = self.options(0.0);
        end.is_at_rest()
            && cutoff.is_finite()
            && end.score <= Score::feasible(cutoff + OF_RELIEF * relief)
    }

    /// A new best value may soon be beaten, so its check waits. Once that is done, no tie's does.
    fn is_check_due(self, found: &Optimum) -> bool {
        let settings = self.run().settings;
        let may_tie = self.findings.is_best_checked.get()
            && self.best().is_some_and(|best| found.ties(&best, settings.ties));
        found.is_at_rest()
            && found.score.is_feasible()
            && (may_tie || settings.optima == Wanted::All)
            && !self.findings.is_restart
    }

    /// Archives what an entry, which these searches had reached, has been refined or checked to.
    pub async fn readmit(self, found: Optimum, entry: &Rc<Optimum>, mut arrivals: Arrivals) {
        // A check that had far to go has found an optimum which those searches did not reach.
        if entry.is_at_rest() && !found.ties(entry, None) {
            arrivals = Arrivals::first(arrivals.independent > 0);
        }
        let is_due = self.is_check_due(&found);
        let Some(mut admitted) = self.admission().admit(found, arrivals, is_due).await else {
            return;
        };
        admitted.replaced =
            admitted.replaced.filter(|other| other.is_at_rest()).or(Some(entry.clone()));
        self.insert(admitted);
    }

    pub fn admission(self) -> Admission<'a> {
        /// The first step of a check's own refinements.
        const CHECK_STEP: f64 = 1e-3;
        Admission {
            evaluator: self.evaluator,
            archive: &self.findings.archive,
            options: self.options(CHECK_STEP),
        }
    }

    pub fn insert(self, NewEntry { optimum, arrivals, replaced }: NewEntry) -> Option<Id> {
        let ties = self.run().settings.ties;
        let is_tie = self.best().is_some_and(|best| optimum.ties(&best, ties));
        if is_tie
            && self.archive().len() >= limits::TIES
            && self.archive().tied(ties) >= limits::TIES
        {
            return None;
        }
        if self.is_find(&optimum, replaced.as_deref()) {
            self.schedule.credit(self.account);
        }
        let Findings { best_since, is_best_checked, .. } = self.findings;
        let leader = self.best().into_iter().chain(replaced).min_by(|a, b| a.score.order(b.score));
        let is_level = leader.as_ref().is_some_and(|leader| optimum.ties(leader, ties));
        if !is_level && leader.is_none_or(|leader| optimum.score < leader.score) {
            best_since.set(self.schedule.effort());
            is_best_checked.set(optimum.is_checked());
        } else if is_level && optimum.is_checked() {
            is_best_checked.set(true);
        }
        let id = self.findings.archive.borrow_mut().insert(optimum, arrivals);
        if !self.findings.is_restart {
            self.run().log_optima(self.archive().converged());
        }
        Some(id)
    }

    /// Whether `found` is news to the user, and not a known optimum made a little more exact.
    fn is_find(self, found: &Optimum, replaced: Option<&Optimum>) -> bool {
        /// The least relative gains that count: in the value of a known basin, and in a violation.
        /// Less would let the last digits of a crawling refinement keep a run from settling.
        const LEAST_VALUE_GAIN: f64 = 1e-6;
        const LEAST_VIOLATION_GAIN: f64 = 0.01;
        let (best, settings) = (self.best(), self.run().settings);
        let best =
            best.as_deref().into_iter().chain(replaced).min_by(|a, b| a.score.order(b.score));
        let Some(best) = best else { return true };
        let is_new = found.is_at_rest() && replaced.is_none_or(|entry| !entry.is_at_rest());
        let (new, old) = (found.score, best.score);
        if best.is_unbounded() && (found.is_unbounded() || !found.is_checked()) {
            false
        } else if found.ties(best, settings.ties) {
            // A far part of a known ridge looks new until a later end joins the two.
            is_new && (found.shape == Shape::Isolated || !self.archive().has_continuum())
        } else if new < old && old.is_feasible() {
            replaced.is_none() || old.value - new.value > LEAST_VALUE_GAIN * old.value.abs()
        } else if new < old {
            new.violation < (1.0 - LEAST_VIOLATION_GAIN) * old.violation
        } else {
            is_new && settings.optima == Wanted::All && new.is_feasible()
        }
    }
}
