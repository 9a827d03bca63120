//! `"method": "full"`: epochs of several kinds, each harvested, refined and archived.

mod basins;
mod funnel;
mod inherit;
mod schedule;
mod scouting;
mod sketch;
mod survey;

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use serde::{Deserialize, Serialize};

use super::archive::{Archive, Finish, Id, Optimum};
use super::probe::{Probe, Shared, Task};
use super::recipe::Recipe;
use super::refine::Brief;
use super::{Next, Stop, Wanted};
use crate::knob;
use crate::model::Loss;
use crate::problem::Derivatives;
use schedule::{Kind, Schedule};

/// How many of the best entries are finished, so that lesser optima can be listed.
const LISTED: usize = 10;
/// How many lesser optima are kept as parents and landmarks, unless all are wanted.
const KEPT: usize = 1_000;

/// What the epochs of `full` have in common: a small network, since they are short.
pub fn recipe(axes: usize) -> Recipe {
    let mut recipe =
        Recipe { heads: 2, hidden: 4, key_dim: 4, loss: Loss::Targets, ..Recipe::standard(axes) };
    recipe.breeding.elitism = 0;
    recipe.breeding.tournament_size = 2;
    recipe.breeding.mutation_rate = knob("SM", 0.3);
    recipe
}

/// The whole state of the method between epochs.
#[derive(Default, Deserialize, Serialize)]
pub struct Full {
    archive: RefCell<Archive>,
    schedule: Schedule,
    funnels: RefCell<funnel::Funnels>,
    scouting: RefCell<scouting::Scouting>,
    surveys: Cell<u32>,
    /// Whether a ridge of equal optima has been met.
    ridged: Cell<bool>,
    started: Cell<bool>,
    mopped_up: Cell<bool>,
    tidied: Cell<bool>,
    /// The optima of a search on a sketch of the objective, and whether that search settled.
    sketched: Option<(Vec<Vec<f64>>, bool)>,
}

/// A task's handle on the method.
#[derive(Clone, Copy)]
struct Explorer<'a> {
    full: &'a Full,
    probe: Probe<'a>,
    kind: Kind,
}

impl<'a> Explorer<'a> {
    /// The terms for a refinement that is worth finishing only if it could be wanted.
    fn brief(self, reach: f64) -> Brief<'a> {
        let (archive, settings) = (&self.full.archive, self.probe.shared.settings);
        let bar = match archive.borrow().best() {
            Some(best) if best.level.is_feasible() && settings.optima == Wanted::Best => {
                best.level.value + settings.ties.unwrap_or(best.doubt(best))
            }
            _ => f64::INFINITY,
        };
        Brief {
            reach,
            softness: None,
            bar,
            shuns_best: self.kind == Kind::Scout,
            archive: Some(archive),
        }
    }

    /// Keeps a generation's memory, and the work of telling its basins apart, in proportion.
    fn largest_generation(self) -> usize {
        let outputs = 1 + self.probe.shared.problem.constraints.len();
        (2_000_000 / (self.probe.axes() * outputs)).clamp(8, knob("LG", 512.0) as usize)
    }
}

impl Full {
    pub fn reindex(&self) {
        self.archive.borrow_mut().reindex();
    }

    fn explorer<'a>(&'a self, shared: &'a Shared<'a>, kind: Kind) -> Explorer<'a> {
        Explorer { full: self, probe: Probe { shared, effort: self.schedule.account(kind) }, kind }
    }

    /// The effort of a typical step of refinement.
    fn step_effort(shared: &Shared) -> f64 {
        let space = &shared.problem.space;
        let by_gradient = shared.traits.derivatives != Derivatives::None && space.size().is_none();
        if by_gradient { 3.0 } else { 1.0 + space.axes().len() as f64 }
    }

    /// The more basins a landscape has shown, the longer it takes to be sure of it.
    fn is_settled(&self, shared: &Shared) -> bool {
        let (axes, basins) = (shared.problem.space.axes().len(), self.archive.borrow().len());
        let steps = knob("PA0", 400.0) * (1 + axes.min(10)) as f64
            + knob("PA1", 100.0) * basins.min(KEPT) as f64;
        let vouched_for = self.sketched.as_ref().is_some_and(|sketch| sketch.1) && basins > 0;
        vouched_for || self.schedule.is_settled(steps * Self::step_effort(shared))
    }

    fn unfinished(&self) -> Option<(Id, Rc<Optimum>)> {
        let archive = self.archive.borrow();
        let mut listed = archive.ranked().take(LISTED);
        listed
            .find(|(_, o)| o.finish == Finish::Abandoned)
            .map(|(id, optimum)| (id, optimum.clone()))
    }

    fn choose(&self, shared: &Shared) -> Kind {
        let (archive, axes) = (self.archive.borrow(), shared.problem.space.axes().len());
        let (tied, step) = (archive.tied(shared.settings.ties), Self::step_effort(shared));
        let if_known = |count: usize, share: f64| if archive.len() >= count { share } else { 0.0 };
        // Optima that tie are most likely global, so there is nothing deeper around them.
        let deeper = if tied > 1 { knob("WT", 0.1) } else { 1.0 };
        let by_gradient = shared.traits.derivatives != Derivatives::None;
        let scouts = if by_gradient { knob("WCG", 0.2) } else { knob("WC", 2.5) };
        self.schedule.choose(&[
            (Kind::Survey, knob("WS", 1.0), 0.0),
            (
                Kind::Inherit,
                if axes > 1 { if_known(2, knob("WI", 0.3)) } else { 0.0 },
                knob("UI", 10.0) * step,
            ),
            (Kind::Funnel, if_known(1, knob("WF", 1.0) * deeper), knob("UF", 1000.0) / axes as f64),
            (Kind::Scout, if_known(tied + 1, scouts), knob("UC", 100.0) * step),
        ])
    }

    /// `idle` means that no task is running.
    pub fn next<'a>(&'a self, shared: &'a Shared<'a>, idle: bool) -> Next<'a> {
        // Epochs overlap only to keep a program's workers busy. Others need the pause to save in.
        if !idle && !shared.traits.external {
            return Next::Wait;
        }
        let explorer = |kind| self.explorer(shared, kind);
        if !self.started.replace(true) {
            let points = self.sketched.as_ref().map_or(&shared.settings.start_points, |s| &s.0);
            if !points.is_empty() {
                return Next::Task(Task::new(explorer(Kind::Survey).start_from(points)));
            }
        }
        let (exhausted, repeats) = {
            let gate = shared.gate.borrow();
            (gate.is_exhausted(), gate.tally.repeats)
        };
        // A run tidies up on settling even if it goes on, so that turning the rule off on a resume
        // changes nothing that came before.
        let (settled, stops) =
            (self.is_settled(shared), exhausted || shared.settings.stop.when_settled());
        let tidies = settled && (stops || !self.tidied.get());
        let used_up = |size: u64| repeats > size.saturating_mul(if tidies { 1 } else { 10 });
        if !exhausted
            && shared.problem.space.size().is_some_and(used_up)
            && !self.mopped_up.replace(true)
        {
            return Next::Task(Task::simple(explorer(Kind::Survey).mop_up()));
        }
        let can_polish =
            self.schedule.account(Kind::Polish).get() < knob("PS", 0.03) * self.schedule.total();
        if let Some((id, rough)) = self.unfinished().filter(|_| tidies || can_polish) {
            return Next::Task(Task::simple(explorer(Kind::Polish).polish(id, rough)));
        }
        if tidies && !idle {
            return Next::Wait;
        } else if tidies && stops {
            return Next::Stop(if exhausted { Stop::Exhausted } else { Stop::Settled });
        }
        self.tidied.set(settled);
        if shared.settings.optima == Wanted::Best {
            let mut archive = self.archive.borrow_mut();
            let tied = archive.tied(shared.settings.ties);
            if archive.len() > tied + KEPT {
                self.scouting.borrow().prune(&mut archive, tied + 5 * LISTED);
            }
        }
        Next::Task(match self.choose(shared) {
            Kind::Inherit => Task::new(explorer(Kind::Inherit).inherit()),
            Kind::Funnel => Task::new(explorer(Kind::Funnel).funnel()),
            Kind::Scout => Task::new(explorer(Kind::Scout).scout()),
            Kind::Survey | Kind::Polish => Task::new(explorer(Kind::Survey).survey()),
        })
    }

    pub fn optima(&self) -> Vec<Optimum> {
        let archive = self.archive.borrow();
        let converged = archive.ranked().filter(|(_, optimum)| optimum.is_converged());
        converged.map(|(_, optimum)| Optimum::clone(optimum)).collect()
    }
}
