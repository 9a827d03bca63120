//! `"method": "full"`: moves propose points, refiners turn those into optima, and an archive keeps
//! them, until more search stops paying.

mod chores;
mod context;
mod moves;
mod schedule;
mod stopping;

use std::cell::Cell;

use serde::{Deserialize, Serialize};

pub use moves::largest_recipes;

use crate::search::local::Optimum;
use crate::search::runtime::{Next, Run, Task};
use crate::search::settings::{Stop, Wanted};
use chores::{Chores, LISTED};
use context::{Context, Findings, Situation};
use moves::Moves;
use schedule::Schedule;

/// The schedule's account for finishing abandoned refinements. The moves have those before it.
const FINISHING: usize = Moves::COUNT;
/// That account's share of the effort until the run settles. More lists lesser optima sooner, and
/// delays the best ones.
const FINISHING_SHARE: f64 = 0.03;

/// A journal of another version may bring thousands of start points, most of them in a few basins.
const REFINED_STARTS: usize = 50;

/// What a search on a sketch of the objective found.
#[derive(Deserialize, Serialize)]
pub struct Sketched {
    pub points: Vec<Vec<f64>>,
    pub settled: bool,
}

#[derive(Deserialize, Serialize)]
pub struct Full {
    findings: Findings,
    schedule: Schedule,
    moves: Moves,
    chores: Chores,
    has_started: Cell<bool>,
    /// Whether the run has settled and finished its list since the last find.
    has_finished: Cell<bool>,
    pub sketched: Option<Sketched>,
}

impl Default for Full {
    fn default() -> Self {
        Self {
            findings: Findings::default(),
            schedule: Schedule::new(FINISHING + 1),
            moves: Moves::default(),
            chores: Chores::default(),
            has_started: Cell::new(false),
            has_finished: Cell::new(false),
            sketched: None,
        }
    }
}

impl Full {
    fn context<'a>(&'a self, run: &'a Run<'a>, account: usize) -> Context<'a> {
        Context::new(run, &self.findings, &self.schedule, account)
    }

    /// `idle` means that no task is running.
    pub fn next<'a>(&'a self, run: &'a Run<'a>, idle: bool) -> Next<'a> {
        // Moves overlap only to keep workers busy, and unless a batch is asked for, only once
        // there is a first optimum. Other runs need the pause between moves to save in.
        let hurries = run.settings.batch.is_none() && self.findings.archive.borrow().len() == 0;
        if !idle && (hurries || !run.traits.concurrent) {
            return Next::Wait;
        }
        let points = self.sketched.as_ref().map_or(&run.settings.start_points, |s| &s.points);
        if !self.has_started.replace(true) && !points.is_empty() {
            let context = self.context(run, Schedule::BASELINE);
            let most_refined = if self.sketched.is_some() { points.len() } else { REFINED_STARTS };
            return Next::Task(Task::new(chores::start_from(context, points, most_refined)));
        }
        let situation = Situation::new(run, &self.findings.archive.borrow());
        let sketch_settled = self.sketched.as_ref().is_some_and(|sketch| sketch.settled);
        let settled = (sketch_settled && situation.basins > 0)
            || stopping::is_settled(&self.schedule, &situation);
        let stops = run.is_exhausted() || (run.settings.stop.when_settled() && run.may_stop());
        // A run finishes its list on settling even if it goes on, so that turning the rule off on a
        // resume changes nothing that came before.
        let finishing = settled && (stops || !self.has_finished.get());
        if let Some(chore) = self.chore(run, finishing) {
            return Next::Task(chore);
        } else if finishing && !idle {
            return Next::Wait;
        } else if finishing && stops {
            return Next::Stop(if run.is_exhausted() { Stop::Exhausted } else { Stop::Settled });
        }
        self.has_finished.set(settled);
        if run.settings.optima == Wanted::Best {
            self.moves.scouts.prune(&mut self.findings.archive.borrow_mut(), &situation, LISTED);
        }
        Next::Task(self.next_move(run, &situation))
    }

    fn chore<'a>(&'a self, run: &'a Run<'a>, finishing: bool) -> Option<Task<'a>> {
        let baseline = self.context(run, Schedule::BASELINE);
        let spent = self.schedule.account(FINISHING).effort.get();
        let may_finish = finishing || spent < FINISHING_SHARE * self.schedule.effort();
        (self.chores.enumerate(baseline, finishing))
            .or_else(|| self.chores.refine_best_point(baseline))
            .or_else(|| {
                may_finish.then(|| chores::finish_abandoned(self.context(run, FINISHING)))?
            })
    }

    fn next_move<'a>(&'a self, run: &'a Run<'a>, situation: &Situation) -> Task<'a> {
        let moves = self.moves.all();
        let claim = |index: usize| moves[index].claim(situation, self.schedule.account(index));
        let chosen = self.schedule.choose((0..Moves::COUNT).map(claim));
        let context = self.context(run, chosen);
        // A move with nothing to do pays for a survey, so that its turn passes.
        moves[chosen].start(context).unwrap_or_else(|| self.moves.surveys.task(context))
    }

    pub fn optima(&self) -> Vec<Optimum> {
        let archive = self.findings.archive.borrow();
        let converged = archive.ranked().filter(|(_, optimum)| optimum.is_converged());
        converged.map(|(_, optimum)| Optimum::clone(optimum)).collect()
    }
}
