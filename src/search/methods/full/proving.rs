//! Takes turns with the prover: it is told the best optima, and the search follows its leads.

use std::cell::RefCell;
use std::rc::Rc;

use serde::{Deserialize, Serialize};

use super::context::{Context, Situation};
use crate::problem::{Axis, Detail, Score};
use crate::proof::{Frontier, KnownOptimum, Lead, Proof, Prover, Target};
use crate::search::local::{Optimum, Shape};
use crate::search::optima::{Found, Id};
use crate::search::runtime::{Task, pause};
use crate::search::settings::Prove;

/// The prover's operations by default: so many, which take about 20 ms, and this share of what the
/// search is taken to have spent.
const LEAST_WORK: f64 = 3e6;
const SHARE: f64 = 0.1;
/// Among several roots a proof tends to finish and the search to miss one, so it gets this multiple.
const AMONG_ROOTS: f64 = 1.3;
/// The share until the search has settled, if the proof was asked for.
const SHARE_IF_ASKED: f64 = 3.0;
/// The search's own time for each point, in those operations; and a formula's operations in one of them.
const WORK_PER_EFFORT: f64 = 60.0;
const OPERATIONS_PER_WORK: f64 = 16.0;
/// Each turn is charged for its target, which among thousands of optima takes longer than its boxes.
const WORK_PER_OPTIMUM: u64 = 60;
/// Between two looks at the clock.
const WORK_PER_TURN: f64 = 4e6;

#[derive(Default, Deserialize, Serialize)]
pub struct Proving {
    frontier: RefCell<Frontier>,
    /// The target, and the entries and the best point that it was made from.
    #[serde(skip)]
    aim: RefCell<Option<(Aim, Rc<Target>)>>,
}

/// How many entries tie, the latest of them, and the best point's number.
type Aim = (usize, Option<Id>, Option<u64>);

fn known(context: Context, optimum: &Optimum) -> KnownOptimum {
    let (space, point) = (context.evaluator.space(), optimum.sample.point.clone());
    let mut errors = vec![0.0; point.len()];
    for (axis, error) in context.evaluator.axes().iter().zip(&optimum.position_error) {
        errors[axis.coordinate] =
            error * axis.unit * space.axis_domain(axis).stretch(point[axis.coordinate]);
    }
    KnownOptimum { point, errors, multipliers: optimum.multipliers.clone() }
}

fn target(context: Context, prover: &Prover, tied: usize) -> Target {
    /// As a share of the window. The region of a vaguer optimum could hide others.
    const LARGEST_ERROR: f64 = 1e-3;
    let (run, archive) = (context.run(), context.archive());
    let best = run.best().filter(|best| best.score.is_feasible());
    let value = best.as_ref().map_or(f64::INFINITY, |best| best.score.value);
    let leading: Vec<&Rc<Optimum>> = archive
        .ranked()
        .take(tied)
        .map(|(_, optimum)| optimum)
        .filter(|optimum| optimum.is_converged())
        .collect();
    let highest_tie = |optimum: &&Rc<Optimum>| {
        optimum.score.value + run.settings.ties.unwrap_or(0.0) + optimum.tie_tolerance(optimum)
    };
    let cut = leading.first().map(highest_tie).unwrap_or(value).max(value);
    let mut target =
        if run.problem.seeks_roots { Target::new(0.0, 0.0) } else { Target::new(value, cut) };
    let leading = leading
        .into_iter()
        .filter(|optimum| optimum.score.value <= target.cut || !run.problem.seeks_roots);
    target.tolerances = best.map_or(Vec::new(), |best| best.tolerances.clone());
    target.is_root = run.problem.seeks_roots
        || (run.settings.ties.is_none() && leading.clone().any(|optimum| optimum.is_root));
    let is_point = |optimum: &&Rc<Optimum>| {
        optimum.shape != Shape::Continuum
            && optimum.position_error.iter().all(|error| *error < LARGEST_ERROR)
    };
    target.has_continuum = !leading.clone().all(|optimum| is_point(&optimum));
    let optima = leading.filter(is_point).map(|optimum| known(context, optimum)).collect();
    target.with_optima(prover, optima)
}

impl Proving {
    /// Brings the frontier up to date with what the search has found.
    fn aim(&self, context: Context, prover: &Prover) -> Rc<Target> {
        let tied = context.archive().tied(context.run().settings.ties);
        let now = (
            tied,
            context.archive().ids_from(0).take(tied).max(),
            context.run().best().map(|best| best.number),
        );
        if let Some((_, target)) = self.aim.borrow().as_ref().filter(|(then, _)| *then == now) {
            return target.clone();
        }
        let target = Rc::new(target(context, prover, tied));
        self.frontier.borrow_mut().aim_at(prover, &target);
        self.aim.replace(Some((now, target.clone())));
        target
    }

    /// Whether every best optimum is proved to be known; or, if the proof was asked for, no more can be.
    pub fn is_conclusive(&self, context: Context, has_settled: bool) -> bool {
        let run = context.run();
        let Some(prover) = run.prover.as_ref().filter(|_| {
            self.frontier.borrow().has_begun() && self.frontier.borrow().waiting() == 0
                || has_settled && run.settings.prove == Prove::Always
        }) else {
            return false;
        };
        let target = self.aim(context, prover);
        let frontier = self.frontier.borrow();
        frontier.is_complete()
            || (has_settled && run.settings.prove == Prove::Always && frontier.is_done(&target))
    }

    /// The prover's next turn, if it is due one. `has_settled` says whether the search would end now.
    pub fn turn<'a>(
        &'a self,
        context: Context<'a>,
        at: &Situation,
        has_settled: bool,
    ) -> Option<Task<'a>> {
        /// Without a confirmed best optimum, it begins after this share of the wait for a find.
        const READY_FROM: f64 = 0.2;
        /// Its first work is held back until the search has made so many steps per axis, as by then the best
        /// value is seldom beaten.
        const FULL_AFTER_STEPS: f64 = 100.0;
        let (run, effort) = (context.run(), context.schedule.effort());
        let prover = run.prover.as_ref()?;
        let is_asked = run.settings.prove == Prove::Always;
        let is_ahead = |target: f64| {
            run.best()
                .is_none_or(|best| best.score > Score::feasible(run.problem.goal.orient(target)))
        };
        let is_ready = match context.best() {
            Some(best) if best.is_unbounded() => false,
            // A run that is about to reach its target should not pay for a proof.
            _ if run.settings.stop.target.is_some_and(is_ahead) && !is_asked => {
                at.impatience >= 1.0
            }
            best => {
                has_settled
                    || at.impatience >= READY_FROM
                    || best.is_some_and(|best| best.is_converged())
            }
        };
        let spent = effort * (WORK_PER_EFFORT + prover.work() as f64 / OPERATIONS_PER_WORK);
        let ripeness = if has_settled {
            1.0
        } else {
            (effort / (FULL_AFTER_STEPS * at.axes as f64 * at.step_effort)).min(1.0)
        };
        let share = if is_asked { SHARE_IF_ASKED } else { SHARE };
        let has_roots = at.tied > 1 && context.best().is_some_and(|best| best.is_root);
        let allowed = if is_asked && has_settled {
            f64::INFINITY
        } else {
            (ripeness * LEAST_WORK + spent * share) * if has_roots { AMONG_ROOTS } else { 1.0 }
        };
        let left = allowed - self.frontier.borrow().work as f64;
        // Many small turns would each pay for a new target.
        let least = if has_settled { 0.0 } else { (0.1 * allowed).min(WORK_PER_TURN) };
        if !is_ready || left <= least.max(prover.work() as f64) {
            return None;
        }
        let target = self.aim(context, prover);
        let (is_done, tied) = (self.frontier.borrow().is_done(&target), at.tied);
        (!is_done).then(|| {
            Task::simple(async move {
                self.frontier.borrow_mut().work += WORK_PER_OPTIMUM * tied as u64;
                let lead = self.advance(prover, &target, left.min(WORK_PER_TURN) as u64);
                run.log_proof(self.frontier.borrow().boxes, self.frontier.borrow().waiting());
                pause().await;
                follow(context, lead?).await
            })
        })
    }

    fn advance(&self, prover: &Prover, target: &Target, work: u64) -> Option<Lead> {
        let mut frontier = self.frontier.borrow_mut();
        let until = frontier.work + work;
        while let Some(left) =
            until.checked_sub(frontier.work).filter(|_| !frontier.is_done(target))
        {
            if let Some(lead) = frontier.advance(prover, target, left) {
                return Some(lead);
            }
        }
        None
    }

    pub fn verdict(&self, context: Context, optima: &[Found]) -> Proof {
        let Some(prover) =
            context.run().prover.as_ref().filter(|_| self.frontier.borrow().has_begun())
        else {
            return Proof::default();
        };
        let listed: Vec<&[f64]> = optima
            .iter()
            .take_while(|found| found.best && found.feasible)
            .map(|found| &found.point[..])
            .collect();
        let target = self.aim(context, prover);
        self.frontier.borrow().verdict(&target, &listed)
    }
}

/// Refines a lead at the scale of its box.
async fn follow(context: Context<'_>, lead: Lead) -> Option<Id> {
    const FIRST_STEP: f64 = 0.3;
    /// A box that has shrunk to a point says nothing of the scale.
    const LEAST_LENGTH: f64 = 1e-9;
    let (evaluator, space) = (context.evaluator, context.evaluator.space());
    let position: Vec<f64> = space
        .position(&lead.point)
        .iter()
        .zip(evaluator.axes())
        .map(|(z, axis)| z / axis.unit)
        .collect();
    let length = |(axis, z): (&Axis, &f64)| {
        let (domain, side) = (space.axis_domain(axis), lead.sides[axis.coordinate]);
        let length = ((domain.position(side.high) - domain.position(side.low)) / axis.unit)
            .max(LEAST_LENGTH * z.abs());
        if axis.levels.is_none() && length > 0.0 { length.min(z.abs().max(1.0)) } else { 1.0 }
    };
    let lengths: Vec<f64> = evaluator.axes().iter().zip(&position).map(length).collect();
    context
        .refine_at_scale(evaluator.score(position, Detail::Value).await, &lengths, FIRST_STEP)
        .await
}
