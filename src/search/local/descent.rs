//! Takes Newton-like steps until the point is an optimum, or is not worth more of them.

use std::rc::Rc;

use super::newton::{Newton, Proposal};
use super::{Finish, Optimum, RefineOptions, SAME_PLACE};
use crate::problem::{Sample, Score};
use crate::search::runtime::Evaluator;
use crate::vector::{distance, norm};

/// What a descent has been through.
struct Course {
    steps: usize,
    /// The value at the last restart.
    restarted_at: f64,
    first_value: f64,
    first_slope: f64,
    softest: f64,
    last_fall: f64,
    last_length: f64,
    /// Steps in a row that were tiny although the slope was not.
    crawls: usize,
}

enum Verdict {
    GoOn,
    /// Propose again from the same point.
    Rethink,
    Known,
    End(Finish),
}

/// Returns nothing if the descent is heading for an optimum that the archive holds.
pub async fn descend(
    evaluator: Evaluator<'_>,
    start: &Rc<Sample>,
    options: RefineOptions<'_>,
) -> Option<Optimum> {
    let Some(mut newton) =
        Newton::start(evaluator, start, options.first_step, options.inverse_curvature).await
    else {
        return Some(Optimum::at(start.clone(), Finish::Stalled));
    };
    let mut course = Course {
        steps: 0,
        restarted_at: f64::INFINITY,
        first_value: start.score.value,
        first_slope: norm(newton.gradient()),
        softest: 0.0,
        last_fall: 0.0,
        crawls: 0,
        last_length: f64::INFINITY,
    };
    loop {
        let proposal = newton.propose();
        let mut verdict = course.judge(&mut newton, &proposal, options).await;
        if matches!(verdict, Verdict::GoOn) {
            verdict = course.step(&mut newton, &proposal, options.value_noise).await;
        }
        match verdict {
            Verdict::GoOn | Verdict::Rethink => {}
            Verdict::Known => return None,
            Verdict::End(Finish::Converged) if course.should_restart(&newton, &proposal) => {
                newton.restart(&proposal)
            }
            Verdict::End(Finish::Converged)
                if course.is_kinked(&newton, &proposal, options.relief) =>
            {
                return Some(conclude(&newton, proposal, Finish::Stalled));
            }
            Verdict::End(finish) => return Some(conclude(&newton, proposal, finish)),
        }
    }
}

impl Course {
    /// Whether a proposed step is worth taking.
    async fn judge(
        &self,
        newton: &mut Newton<'_>,
        proposal: &Proposal,
        options: RefineOptions<'_>,
    ) -> Verdict {
        let Proposal { solution, length, predicted_fall, rounding, limited, .. } = proposal;
        // Below the rounding error only exact gradients can still tell progress, by shrinking.
        let shrinking = newton.evaluator.has_gradients() && *length < 0.8 * self.last_length;
        let negligible =
            newton.is_negligible(proposal) || (predicted_fall <= rounding && !shrinking);
        let most_steps =
            200 + 30 * newton.evaluator.dimensions() + if newton.is_fit() { 3000 } else { 0 };
        if negligible && (newton.here.score.is_feasible() || solution.inconsistent) {
            let sharper = newton.sharpen(*length == 0.0).await;
            return if sharper { Verdict::Rethink } else { Verdict::End(Finish::Converged) };
        }
        if self.steps > most_steps || (negligible && !newton.merit.widen_margins()) {
            return Verdict::End(Finish::Stalled);
        }
        if self.crawls >= 3 && newton.here.score > Score::feasible(options.cutoff) {
            return Verdict::End(Finish::Stalled);
        }
        if options.known.is_some_and(|known| known.bowl_holds(&newton.here)) {
            return Verdict::Known;
        }
        if *limited
            || solution.inconsistent
            || (self.steps < 2 && options.inverse_curvature.is_none())
        {
            return Verdict::GoOn;
        }
        // A young model promises too little, and a fit may crawl over a plateau.
        let youth = 30.0 / (1 + self.steps * self.steps) as f64;
        let optimism = if newton.is_fit() { 1e3 } else { 10.0 + youth };
        let hope = newton.merit.of(&newton.here) - optimism * predicted_fall.max(self.last_fall);
        if hope > options.cutoff { Verdict::End(Finish::Abandoned) } else { Verdict::GoOn }
    }

    /// Takes the step, or decides what its failure means.
    async fn step(&mut self, newton: &mut Newton<'_>, proposal: &Proposal, grain: f64) -> Verdict {
        let (origin, before) = (newton.here.clone(), newton.merit.of(&newton.here));
        if newton.advance(proposal).await {
            self.last_fall = before - newton.merit.of(&newton.here);
            self.last_length = proposal.length;
            self.softest = self.softest.max(newton.bfgs.inverse_curvature);
            self.steps += 1;
            let tiny = distance(&origin.position, &newton.here.position) < 1e-4;
            let steep = norm(&proposal.solution.lagrangian_gradient) > 0.2 * self.first_slope
                && !newton.is_fit()
                && origin.constraints.is_empty();
            self.crawls = if tiny && steep { self.crawls + 1 } else { 0 };
            return Verdict::GoOn;
        }
        let value = newton.here.score.value;
        let noise = grain + 1e-11 * value.abs() + 1e-13 * (self.first_value - value).abs();
        let close =
            proposal.predicted_fall <= noise.max(proposal.rounding) || proposal.length < 1e-7;
        if newton.sharpen(!close).await {
            return Verdict::Rethink;
        }
        if close {
            let short_of_feasible =
                !newton.here.score.is_feasible() && !proposal.solution.inconsistent;
            return match short_of_feasible && newton.merit.widen_margins() {
                true => Verdict::Rethink,
                false => Verdict::End(Finish::Converged),
            };
        }
        Verdict::End(Finish::Stalled)
    }

    /// At an optimum, the active constraints balance the gradient. If they do not, the steps may have
    /// vanished only because the curvature was overestimated: start afresh while that gains anything.
    fn should_restart(&mut self, newton: &Newton, proposal: &Proposal) -> bool {
        let (leftover, value) =
            (norm(&proposal.solution.lagrangian_gradient), newton.here.score.value);
        let unbalanced = is_on_constraint(proposal) && leftover > 1e-3 * norm(newton.gradient());
        let gained =
            std::mem::replace(&mut self.restarted_at, value) - value > 100.0 * proposal.rounding;
        unbalanced && gained && !newton.is_fit() && leftover > 1e-9 * self.first_slope
    }

    /// At a kink or in noise the steps vanish while the slope stays. A start on a smooth optimum
    /// also keeps its slope, but that one is tiny on the scale of the landscape.
    fn is_kinked(&self, newton: &Newton, proposal: &Proposal, relief: f64) -> bool {
        let slope = norm(&proposal.solution.lagrangian_gradient);
        let sharp = newton.bfgs.inverse_curvature < 1e-4 * self.softest
            || (relief > 0.0 && slope > 1e-3 * relief);
        !newton.is_fit()
            && !proposal.solution.inconsistent
            && slope > 1e-4 * self.first_slope
            && sharp
    }
}

fn is_on_constraint(Proposal { solution, .. }: &Proposal) -> bool {
    !solution.inconsistent && solution.multipliers.iter().any(|&multiplier| multiplier != 0.0)
}

fn conclude(newton: &Newton, proposal: Proposal, finish: Finish) -> Optimum {
    let Newton { here, bfgs, merit, held, .. } = newton;
    let mut optimum = Optimum::at(here.clone(), finish);
    match finish {
        Finish::Converged => {
            // Values cannot place an optimum closer than the square root of the rounding error.
            let blur = |z: &f64| match newton.evaluator.has_gradients() {
                true => 2e-8 * z.abs().min(1.0),
                false => newton.differences.position_error(),
            };
            let blurs: Vec<f64> = here.position.iter().map(blur).collect();
            let moving = (0..held.len()).filter(|&axis| !held[axis]);
            let unresolved: f64 =
                moving.map(|axis| blurs[axis].powi(2) * newton.curvature(axis)).sum();
            let slack = merit.slack(here, &proposal.solution.multipliers);
            optimum.value_error =
                4.0 * (proposal.predicted_fall.abs() + proposal.rounding) + unresolved + slack;
            optimum.position_error = (10.0 * (proposal.length + norm(&blurs))).min(1e-4);
            if is_on_constraint(&proposal) {
                // No straight test can show that two points on a curved constraint share a basin.
                optimum.position_error = SAME_PLACE / 2.0;
            }
        }
        Finish::Abandoned => {
            optimum.score = Score::feasible(merit.of(here) - 0.5 * proposal.predicted_fall);
            optimum.position_error = 3.0 * proposal.length;
        }
        Finish::Stalled => {}
    }
    optimum.inverse_curvature =
        (!bfgs.is_fresh() && !newton.is_fit()).then_some(bfgs.inverse_curvature);
    optimum.multipliers =
        if proposal.solution.inconsistent { Vec::new() } else { proposal.solution.multipliers };
    optimum
}
