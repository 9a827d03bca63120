//! `"method": "full"`: epochs of several kinds, each harvested, refined and archived.

mod basins;
mod funnel;
mod inherit;
mod ridges;
mod scan;
mod schedule;
mod scouting;
mod sketch;
mod survey;

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use rand::RngExt;
use serde::{Deserialize, Serialize};

use super::archive::{Archive, Finish, Optimum, SAME_PLACE};
use super::probe::{Probe, Shared, Task};
use super::recipe::Recipe;
use super::refine::Brief;
use super::{Next, Stop, Wanted};
use crate::model::Loss;
use crate::problem::{Derivatives, Sample};
use crate::vector::distance;
use schedule::{Kind, Schedule, Situation};

/// How many of the best entries are finished, so that lesser optima can be listed.
const LISTED: usize = 10;
/// The most lesser optima that are kept as parents and landmarks, unless all are wanted.
const KEPT: usize = 1_000;

/// What the epochs of `full` have in common: a small network, since they are short.
pub fn recipe(axes: usize) -> Recipe {
    let mut recipe =
        Recipe { heads: 2, hidden: 4, key_dim: 4, loss: Loss::Targets, ..Recipe::standard(axes) };
    recipe.breeding.elitism = 0;
    // Nearly fresh chromosomes each generation: the archive does the remembering.
    recipe.breeding.mutation_rate = 0.4;
    recipe
}

/// The whole state of the method between epochs.
#[derive(Default, Deserialize, Serialize)]
pub struct Full {
    archive: RefCell<Archive>,
    schedule: Schedule,
    funnels: funnel::Funnels,
    surveys: Cell<u32>,
    /// The median value of the latest survey.
    typical: Cell<Option<f64>>,
    /// A value that it seldom beat, however much of the box has one penalty for its value.
    good: Cell<Option<f64>>,
    /// Whether a ridge of equal optima has been met.
    ridged: Cell<bool>,
    started: Cell<bool>,
    mopped_up: Cell<bool>,
    tidied: Cell<bool>,
    /// The evaluation whose point was last refined just for being the best.
    claimed: Cell<u64>,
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
        let best = archive.borrow().best().cloned();
        let above_best = |(best, typical): (&Rc<Optimum>, f64)| (typical - best.level.value).abs();
        let relief = best.as_ref().zip(self.full.typical.get()).map_or(0.0, above_best);
        let grain = best.as_ref().map_or(0.0, |best| self.grain(best));
        let bar = match best {
            Some(best) if best.level.is_feasible() && settings.optima == Wanted::Best => {
                best.level.value + settings.ties.unwrap_or(best.doubt(&best))
            }
            _ => f64::INFINITY,
        };
        Brief {
            reach,
            relief,
            grain,
            softness: None,
            bar,
            shuns_best: self.kind == Kind::Scout,
            archive: Some(archive),
        }
    }

    /// How much of a black box's value may be rounding: one near zero is often a difference of terms
    /// as large as the values around it. The cap is for a box that is nearly all steep rim.
    fn grain(self, optimum: &Optimum) -> f64 {
        let good = self.full.good.get().filter(|_| !self.probe.has_gradients());
        let height = good.map_or(0.0, |good| (good - optimum.level.value).abs());
        (64.0 * f64::EPSILON * height)
            .min(self.probe.shared.settings.ties.unwrap_or(1.0).min(1e-10))
    }

    fn log_uniform(self, low: f64, high: f64) -> f64 {
        low * (high / low).powf(self.probe.rng().random())
    }

    /// Keeps a generation's memory, and the work of telling its basins apart, in proportion.
    fn largest_generation(self) -> usize {
        let outputs = 1 + self.probe.shared.problem.constraints.len();
        (100_000 / self.probe.axes()).min(2_000_000 / (self.probe.axes() * outputs)).clamp(8, 512)
    }
}

impl Full {
    fn explorer<'a>(&'a self, shared: &'a Shared<'a>, kind: Kind) -> Explorer<'a> {
        Explorer { full: self, probe: Probe { shared, effort: self.schedule.account(kind) }, kind }
    }

    fn situation(&self, Shared { problem, settings, traits, .. }: &Shared) -> Situation {
        let (axes, archive) = (problem.space.axes().len(), self.archive.borrow());
        let has_gradients = traits.derivatives != Derivatives::None;
        let is_discrete = problem.space.size().is_some();
        let step = if has_gradients && !is_discrete { 3.0 } else { 1.0 + axes as f64 };
        Situation {
            axes,
            has_gradients,
            is_discrete,
            is_fit: traits.derivatives == Derivatives::Curvature,
            step,
            basins: archive.len(),
            tied: archive.tied(settings.ties),
        }
    }

    /// `idle` means that no task is running.
    pub fn next<'a>(&'a self, shared: &'a Shared<'a>, idle: bool) -> Next<'a> {
        // Epochs overlap only to keep a program's workers busy. Others need the pause to save in.
        // Unless a batch is asked for, nothing holds up the first optimum.
        let hurries = shared.settings.batch.is_none() && self.archive.borrow().best().is_none();
        if !idle && (hurries || !shared.traits.external) {
            return Next::Wait;
        }
        let (explorer, situation) = (|kind| self.explorer(shared, kind), self.situation(shared));
        let points =
            self.sketched.as_ref().map_or(&shared.settings.start_points, |sketch| &sketch.0);
        if !self.started.replace(true) && !points.is_empty() {
            return Next::Task(Task::new(explorer(Kind::Survey).start_from(points)));
        }
        let exhausted = shared.gate.borrow().is_exhausted();
        let vouched_for =
            self.sketched.as_ref().is_some_and(|sketch| sketch.1) && situation.basins > 0;
        let settled = vouched_for || self.schedule.is_settled(&situation);
        let stops =
            exhausted || (shared.settings.stop.when_settled() && shared.gate.borrow().may_stop());
        // A run tidies up on settling even if it goes on, so that turning the rule off on a resume
        // changes nothing that came before.
        let tidies = settled && (stops || !self.tidied.get());
        if let Some(chore) = self.chore(shared, tidies) {
            return Next::Task(chore);
        } else if tidies && !idle {
            return Next::Wait;
        } else if tidies && stops {
            return Next::Stop(if exhausted { Stop::Exhausted } else { Stop::Settled });
        }
        self.tidied.set(settled);
        let kept = KEPT.min(200_000 / situation.axes).max(10 * LISTED);
        if shared.settings.optima == Wanted::Best && situation.basins > situation.tied + kept {
            scouting::prune(&mut self.archive.borrow_mut(), situation.tied + 5 * LISTED);
        }
        Next::Task(match self.schedule.choose(&situation) {
            Kind::Inherit => Task::new(explorer(Kind::Inherit).inherit()),
            Kind::Funnel => Task::new(explorer(Kind::Funnel).funnel()),
            Kind::Scan => Task::simple(explorer(Kind::Scan).scan()),
            Kind::Scout => Task::new(explorer(Kind::Scout).scout()),
            Kind::Survey | Kind::Polish => Task::new(explorer(Kind::Survey).survey()),
        })
    }

    /// Work that is no epoch. Before the run `tidies` up, it gets only a little of the effort.
    fn chore<'a>(&'a self, shared: &'a Shared<'a>, tidies: bool) -> Option<Task<'a>> {
        let (gate, archive) = (shared.gate.borrow(), self.archive.borrow());
        let used_up =
            |size: u64| gate.tally.repeats > size.saturating_mul(if tidies { 1 } else { 10 });
        if !gate.is_exhausted()
            && shared.problem.space.size().is_some_and(used_up)
            && !self.mopped_up.replace(true)
        {
            return Some(Task::simple(self.explorer(shared, Kind::Survey).mop_up()));
        }
        // A cloud or a probe may have passed over a point that is better than any optimum known.
        let unclaimed = |best: &&Rc<Sample>| {
            let leads = |known: &Rc<Optimum>| {
                best.score < known.level && distance(&best.position, known.position()) > SAME_PLACE
            };
            let left_alone =
                !shared.traits.external || gate.tally.counts.evaluations > best.number + 1_000;
            left_alone
                && archive.best().is_some_and(leads)
                && self.claimed.replace(best.number) != best.number
        };
        if let Some(best) = gate.tally.best.as_ref().filter(unclaimed).cloned() {
            let explorer = self.explorer(shared, Kind::Survey);
            return Some(Task::simple(
                async move { explorer.refine(best, explorer.brief(0.01)).await },
            ));
        }
        let affordable = self.schedule.account(Kind::Polish).get() < 0.03 * self.schedule.total();
        let mut leading = archive.ranked().take(if tidies || affordable { LISTED } else { 0 });
        let (id, abandoned) = leading.find(|(_, entry)| entry.finish == Finish::Abandoned)?;
        Some(Task::simple(self.explorer(shared, Kind::Polish).polish(id, abandoned.clone())))
    }

    pub fn optima(&self) -> Vec<Optimum> {
        let archive = self.archive.borrow();
        let converged = archive.ranked().filter(|(_, optimum)| optimum.is_converged());
        converged.map(|(_, optimum)| Optimum::clone(optimum)).collect()
    }
}
