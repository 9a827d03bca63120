//! `"method": "full"`: moves propose points, refiners turn those into optima, and an archive keeps
//! them, until more search stops paying and the best have been reached again and again.

mod campaign;
mod chores;
mod context;
mod focus;
mod moves;
mod opening;
mod proving;
mod restarts;
mod schedule;
mod stopping;

use std::cell::Cell;
use std::rc::Rc;

use serde::{Deserialize, Serialize};

pub use moves::{largest_recipes, survey_samples};
pub use schedule::{Claim, Schedule};

use super::detection::Detection;
use crate::problem::{Sample, Score};
use crate::proof::Proof;
use crate::search::local::profile::Profile;
use crate::search::local::{Escape, Finish, Optimum};
use crate::search::optima::{Arrivals, Found};
use crate::search::runtime::{Next, Run, Task};
use crate::search::settings::{Prove, Stop, Wanted};
use campaign::{CHECKS, Campaign, FINISHING, PROOF, RESTARTS};
use chores::Chores;
use context::{Context, Situation};
use focus::Focus;
use opening::Opening;
use proving::Proving;
use restarts::Restarts;
use stopping::Evidence;

/// How many of the best entries are finished, so that lesser optima can be listed.
const LISTED: usize = 10;
/// The share of the effort that goes to finishing lesser optima, until the run settles. More lists
/// them sooner, and delays the next find.
const FINISHING_SHARE: f64 = 0.03;
/// Once it has settled, it finishes the rest, but a black box's rough ones only within this share.
const LARGEST_ROUGH_SHARE: f64 = 0.1;
/// A check costs about so many steps of refinement per axis: in a bowl, and where a black box is rough.
const SMOOTH_CHECK_STEPS: f64 = 1.0;
const ROUGH_CHECK_STEPS: f64 = 15.0;
/// A new best value is checked once it has stayed best for so many times the cost of the check,
/// and for this share of the effort that led to it. Sooner checks more that are then beaten.
const CHECK_DELAY_IN_COSTS: f64 = 4.0;
const CHECK_DELAY_SHARE: f64 = 0.25;
/// After this share of the wait for a find, the search turns to confirming what it has.
const CONFIRMING_FROM: f64 = 0.4;
/// The window is reconsidered whenever the effort has grown by this factor.
const FOCUS_GROWTH: f64 = 1.2;
/// So many changes of the window in a row start the wait afresh. More would let a window that swings
/// between two scales keep a run from settling.
const MOST_CHANGES_WITHOUT_FIND: u32 = 3;
/// Of many start points, most lie in a few basins.
const REFINED_STARTS: usize = 50;

/// What a search on a sketch of the objective found.
#[derive(Deserialize, Serialize)]
pub struct Sketched {
    /// Its leading optima, each with how often it was reached, and the user's start points.
    pub points: Vec<Vec<f64>>,
    pub reached: Vec<u32>,
    pub settled: bool,
}

#[derive(Deserialize, Serialize)]
pub struct Full {
    main: Campaign,
    restarts: Restarts,
    chores: Chores,
    evidence: Evidence,
    opening: Opening,
    #[serde(skip)]
    detection: Detection,
    proving: Proving,
    focus: Focus,
    /// The effort at which the window is next reconsidered.
    next_focus: Cell<f64>,
    /// How often it has changed since the last find, and the effort at its latest change.
    changes_without_find: Cell<(u32, f64)>,
    has_started: Cell<bool>,
    /// Whether the run has settled and finished its list since the last find.
    pub has_settled: Cell<bool>,
    pub sketched: Option<Sketched>,
}

impl Default for Full {
    fn default() -> Self {
        Self {
            main: Campaign::new(false),
            restarts: Restarts::default(),
            chores: Chores::default(),
            evidence: Evidence::default(),
            opening: Opening::default(),
            detection: Detection::default(),
            proving: Proving::default(),
            focus: Focus::default(),
            next_focus: Cell::new(0.0),
            changes_without_find: Cell::default(),
            has_started: Cell::new(false),
            has_settled: Cell::new(false),
            sketched: None,
        }
    }
}

impl Full {
    fn context<'a>(&'a self, run: &'a Run<'a>, account: usize) -> Context<'a> {
        self.main.context(run, self.focus.view(run), account)
    }

    /// `idle` means that no task is running.
    pub fn next<'a>(&'a self, run: &'a Run<'a>, idle: bool) -> Next<'a> {
        // Moves overlap only to keep workers busy, and unless a batch is asked for, only once
        // there is a first optimum. Other runs need the pause between moves to save in.
        let awaits_first_optimum =
            run.settings.batch.is_none() && self.main.findings.archive.borrow().len() == 0;
        if (!idle && (awaits_first_optimum || !run.traits.concurrent)) || !self.refocus(run, idle) {
            return Next::Wait;
        }
        let baseline = self.context(run, Schedule::BASELINE);
        let repeat = |is_ending| {
            self.detection.task(baseline.evaluator, baseline.best().is_some(), is_ending)
        };
        if let Some(task) =
            self.start(run).or_else(|| repeat(false)).or_else(|| self.opening.task(baseline))
        {
            return Next::Task(task);
        }
        let (situation, has_settled) = self.assess(run);
        let is_proved = self.proving.is_conclusive(self.context(run, PROOF), has_settled);
        let settled = has_settled || (is_proved && run.settings.optima == Wanted::Best);
        let may_end = run.settings.stop.when_settled() || run.settings.prove == Prove::Always;
        let stops = run.is_exhausted() || (may_end && run.may_stop());
        // A run finishes its list on settling even if it goes on, so that turning the rule off on a
        // resume changes nothing that came before.
        let is_ending = settled && (stops || !self.has_settled.get());
        let proof = || {
            self.proving.turn(self.context(run, PROOF), &situation, has_settled).filter(|_| idle)
        };
        if let Some(chore) =
            self.chore(run, &situation, is_ending).or_else(proof).or_else(|| repeat(is_ending))
        {
            return Next::Task(chore);
        } else if is_ending && !idle {
            return Next::Wait;
        } else if is_ending && stops {
            return Next::Stop(if run.is_exhausted() { Stop::Exhausted } else { Stop::Settled });
        }
        self.has_settled.set(settled);
        let next = self.main.next_move(
            run,
            self.focus.view(run),
            &situation,
            self.restarts.claim(&situation),
        );
        Next::Task(next.unwrap_or_else(|| self.restarts.task(self.context(run, RESTARTS))))
    }

    /// The first task of a run that has start points.
    fn start<'a>(&'a self, run: &'a Run<'a>) -> Option<Task<'a>> {
        let (points, reached) = match &self.sketched {
            Some(sketch) => (&sketch.points, sketch.reached.as_slice()),
            None => (&run.settings.start_points, &[][..]),
        };
        let context = self.context(run, Schedule::BASELINE);
        let is_due = !self.has_started.replace(true) && !points.is_empty();
        is_due.then(|| {
            Task::new(chores::start_from(context, points, reached, reached.len() + REFINED_STARTS))
        })
    }

    /// The situation, and whether the search is done.
    fn assess(&self, run: &Run) -> (Situation, bool) {
        let mut at = self.main.situation(run, self.focus.view(run));
        let archive = self.main.findings.archive.borrow();
        let best = archive.best().map(|best| &**best);
        let is_pole =
            best.is_some_and(|best| matches!(best.finish, Finish::Unbounded(Escape::Pole, _)));
        let sketch_settled =
            self.sketched.as_ref().is_some_and(|sketch| sketch.settled) && at.basins > 0;
        let impatience =
            stopping::impatience(&self.main.schedule, &at, stopping::caution(best, at.tied));
        at.impatience = impatience;
        if impatience >= CONFIRMING_FROM || sketch_settled {
            at.needs_evidence = self.evidence.weakest(run, &archive, &at);
            at.lacks_surveys =
                at.needs_evidence.is_some_and(|id| stopping::lacks_surveys(&archive, id, &at));
        }
        let is_certain = is_pole
            || (run.is_exhausted() && at.basins > 0)
            || (run.is_exhausted() && impatience >= 1.0);
        let is_done =
            is_certain || ((impatience >= 1.0 || sketch_settled) && at.needs_evidence.is_none());
        (at, is_done)
    }

    /// Changes the window if the findings call for that. Returns false if it must wait to be idle.
    fn refocus(&self, run: &Run, idle: bool) -> bool {
        let Campaign { findings, schedule, moves } = &self.main;
        if schedule.effort() < self.next_focus.get() {
            return true;
        }
        let window = self.focus.better_window(run, &findings.archive.borrow());
        if let Some(window) = window {
            if !idle {
                return false;
            }
            let old = self.focus.view(run);
            self.focus.change(window);
            findings.archive.replace_with(|archive| {
                archive.mapped(|optimum| optimum.converted(old, self.focus.view(run)))
            });
            findings.median_value.set(None);
            moves.all().iter().for_each(|each| each.forget());
            self.restarts.reset();
            // What was spent at the wrong scale says nothing about this one. A fit's guesses need no window.
            let (changes, effort) = self.changes_without_find.get();
            let changes = if schedule.effort_at_find() > effort { 1 } else { changes + 1 };
            if changes <= MOST_CHANGES_WITHOUT_FIND && run.guesser.is_none() {
                schedule.credit(Schedule::BASELINE);
            }
            self.changes_without_find.set((changes, schedule.effort()));
        }
        self.next_focus.set(FOCUS_GROWTH * schedule.effort());
        true
    }

    fn chore<'a>(&'a self, run: &'a Run<'a>, at: &Situation, is_ending: bool) -> Option<Task<'a>> {
        let (baseline, schedule) = (self.context(run, Schedule::BASELINE), &self.main.schedule);
        let finish = || {
            let (id, is_best) = self.chores.unfinished(baseline, at)?;
            let is_rough = {
                let entry = &baseline.archive()[id];
                // A model may have brought a best entry to rest without any descent.
                let is_smooth = entry.inverse_curvature.is_some()
                    || (is_best && entry.finish == Finish::Rested);
                entry.is_sampled || !(is_smooth || run.is_fit())
            };
            let steps =
                if is_rough && !at.has_gradients { ROUGH_CHECK_STEPS } else { SMOOTH_CHECK_STEPS };
            let cost = steps * at.axes as f64 * at.step_effort;
            let spent = schedule.account(FINISHING).effort.get();
            let found_at = self.main.findings.best_since.get();
            let is_due = match is_best {
                true => {
                    self.main.findings.is_best_checked.get()
                        || schedule.effort() - found_at
                            > (CHECK_DELAY_IN_COSTS * cost).max(CHECK_DELAY_SHARE * found_at)
                }
                false => spent + cost < FINISHING_SHARE * schedule.effort(),
            };
            let account = if is_best { CHECKS } else { FINISHING };
            let is_affordable = is_best
                || steps == SMOOTH_CHECK_STEPS
                || spent + cost < LARGEST_ROUGH_SHARE * schedule.effort();
            (is_due || (is_ending && is_affordable))
                .then(|| self.chores.finish(self.context(run, account), id))
        };
        (self.chores.enumerate(baseline, is_ending))
            .or_else(|| self.chores.refine_best_point(baseline, is_ending))
            .or_else(|| chores::list_tied_points(baseline, at))
            .or_else(finish)
            .or_else(|| self.chores.profile(self.context(run, CHECKS), at))
    }

    pub fn proof(&self, run: &Run, optima: &[Found]) -> Proof {
        self.proving.verdict(self.context(run, PROOF), optima)
    }

    /// Under rounding: the ends that are about as good as the best, in the plain view.
    pub fn leads(&self, run: &Run) -> Vec<Rc<Sample>> {
        const OF_RELIEF: f64 = 1e-3;
        let context = self.context(run, Schedule::BASELINE);
        let (options, archive) = (context.options(0.0), context.archive());
        let level = Score::feasible(options.cutoff + OF_RELIEF * options.relief);
        let near = archive.ranked().take_while(|(_, end)| end.score <= level && !run.is_noisy());
        near.map(|(_, end)| run.plain_view.show(end.sample.clone(), context.evaluator.view))
            .collect()
    }

    pub fn take_profiles(&self) -> Vec<Profile> {
        self.chores.profiles.take()
    }

    /// In the plain view: the converged and the unbounded entries, and those that a run cut short has
    /// yet to check for a tie.
    pub fn optima(&self, run: &Run) -> Vec<(Optimum, Arrivals)> {
        let archive = self.main.findings.archive.borrow();
        let awaits_check = |optimum: &Optimum| {
            optimum.finish == Finish::Rested
                && self.context(run, Schedule::BASELINE).is_nearly_best(optimum)
        };
        let listed = archive.ranked().filter(|(_, optimum)| {
            optimum.is_converged() || optimum.is_unbounded() || awaits_check(optimum)
        });
        let plain =
            |optimum: &Optimum| optimum.clone().converted(self.focus.view(run), &run.plain_view);
        listed.map(|(id, optimum)| (plain(optimum), archive.arrivals(id))).collect()
    }
}
