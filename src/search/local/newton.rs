//! One Newton-like step on the continuous axes: BFGS within bounds, sequential quadratic
//! programming under constraints, and Levenberg-Marquardt on fits.

use std::rc::Rc;

use super::bfgs::Bfgs;
use super::differences::Differences;
use super::gauss_newton::GaussNewton;
use super::merit::Merit;
use super::qp::{self, Solution, Tangent};
use crate::problem::{Axis, Detail, Sample};
use crate::search::runtime::Evaluator;
use crate::vector::{add_scaled, difference, distance, dot, norm};

/// Under constraints, the share of the way to a bound that a first step toward it leaves. Bounds
/// are where products vanish and logarithms fail, so they are reached only by insisting.
const FIRST_RESERVE: f64 = 0.3;
/// A step this short is negligible even at a position of zero.
const SHORTEST_STEP: f64 = 1e-22;

pub struct Newton<'a> {
    pub evaluator: Evaluator<'a>,
    pub differences: Differences<'a>,
    pub bfgs: Bfgs,
    /// Stands in for BFGS on a fit.
    gauss_newton: Option<GaussNewton>,
    pub merit: Merit<'a>,
    /// Always with gradients.
    pub here: Rc<Sample>,
    /// The trust radius: about the longest step to try.
    radius: f64,
    /// A step below this share of the position is negligible.
    tolerance: f64,
    /// Axes that this step leaves alone.
    pub held: Vec<bool>,
    /// For each axis, the share of the way to a bound that the next step must leave.
    reserves: Vec<f64>,
    /// The constraints and bounds that held the last step.
    active: Vec<qp::Limit>,
}

/// A proposed step.
pub struct Proposal {
    pub solution: Solution,
    tangents: Vec<Tangent>,
    pub length: f64,
    /// The fall in merit that its slope predicts.
    pub predicted_fall: f64,
    /// The fall that rounding could hide.
    pub rounding: f64,
    /// Whether the trust radius, and not the curvature, set its length.
    pub is_limited: bool,
}

fn leaves_bounds(axis: &Axis, position: f64, direction: f64) -> bool {
    (position <= axis.low && direction < 0.0) || (position >= axis.high && direction > 0.0)
}

/// `position`, moved by a share of `step`.
pub fn stepped(position: &[f64], step: &[f64], share: f64) -> Vec<f64> {
    /// A step that leaves less than this share of a coordinate is aiming at zero.
    const CANCELLED: f64 = 1e-8;
    let moved =
        |(z, d): (&f64, &f64)| Some(z + share * d).filter(|new| new.abs() > CANCELLED * z.abs());
    position.iter().zip(step).map(|pair| moved(pair).unwrap_or(0.0)).collect()
}

impl<'a> Newton<'a> {
    /// `here` has its gradients.
    pub fn new(
        differences: Differences<'a>,
        here: Rc<Sample>,
        bfgs: Bfgs,
        radius: f64,
        tolerance: f64,
    ) -> Self {
        let evaluator = differences.evaluator;
        Self {
            evaluator,
            differences,
            bfgs,
            gauss_newton: None,
            merit: Merit::new(evaluator),
            here,
            radius,
            tolerance,
            held: Vec::new(),
            reserves: vec![FIRST_RESERVE; evaluator.dimensions()],
            active: Vec::new(),
        }
    }

    pub fn is_fit(&self) -> bool {
        self.evaluator.run.is_fit()
    }

    /// H·v, where H is the inverse of the second derivatives as far as they are known.
    fn apply_inverse_hessian(&self, v: &[f64]) -> Vec<f64> {
        self.masked(
            self.gauss_newton.as_ref().map_or_else(|| self.bfgs.apply(v), |fit| fit.apply(v)),
        )
    }

    /// About the second derivative along an axis.
    pub fn curvature(&self, axis: usize) -> f64 {
        let learned = || self.bfgs.curvature(axis, self.held.len());
        self.gauss_newton.as_ref().map_or_else(learned, |fit| fit.diagonal[axis])
    }

    /// Takes the differences again, more carefully. Returns false if there is no better way left.
    pub async fn improve_differences(&mut self, also_wider: bool) -> bool {
        let is_improved = self.differences.improve(also_wider);
        if is_improved {
            let again = self.differences.complete(&self.here).await;
            if !again.gradients.is_empty() {
                self.here = again;
            }
            if self.bfgs.is_fresh() {
                self.forget_curvature();
            }
        }
        is_improved
    }

    fn forget_curvature(&mut self) {
        self.bfgs = Bfgs::new(self.bfgs.inverse_curvature.min(self.radius / norm(self.gradient())));
    }

    /// Starts afresh, with a short step down the part of the gradient that no constraint balances.
    pub fn reset_curvature(&mut self, proposal: &Proposal) {
        const LENGTH: f64 = 1e-3;
        self.radius = self.radius.max(LENGTH);
        self.bfgs = Bfgs::new(LENGTH / norm(&proposal.solution.lagrangian_gradient));
    }

    pub fn gradient(&self) -> &[f64] {
        self.here.gradient(0).unwrap_or_default()
    }

    fn masked(&self, mut vector: Vec<f64>) -> Vec<f64> {
        vector.iter_mut().zip(&self.held).filter(|(_, held)| **held).for_each(|(x, _)| *x = 0.0);
        vector
    }

    pub async fn propose(&mut self) -> Proposal {
        /// A step within this share of the trust radius was cut to it.
        const AT_RADIUS: f64 = 0.99;
        let here = self.here.clone();
        let places = self.evaluator.axes().iter().zip(&here.position);
        // Without constraints, holding the axes that press on a bound is all that bounds need.
        let unconstrained = here.constraints.is_empty();
        let is_held = |((axis, &z), slope): ((&Axis, &f64), &f64)| {
            axis.levels.is_some()
                || axis.low == axis.high
                || (unconstrained && leaves_bounds(axis, z, -slope))
        };
        self.held = places.clone().zip(self.gradient()).map(is_held).collect();
        let gradient = self.masked(self.gradient().to_vec());
        let mut is_limited = false;
        if self.is_fit() && !here.curvature.is_empty() {
            self.gauss_newton =
                GaussNewton::new(&here.curvature, &gradient, &self.held, self.radius);
            is_limited = self.gauss_newton.as_ref().is_none_or(|fit| fit.is_damped);
        }
        let tangents = self.merit.linearise(&here, &self.held);
        let mut solution = if unconstrained {
            let mut step = self.apply_inverse_hessian(&gradient);
            for ((axis, &z), step) in places.zip(&mut step) {
                *step = if leaves_bounds(axis, z, -*step) { 0.0 } else { -*step };
            }
            Solution::unconstrained(step, gradient)
        } else {
            self.constrained_step(&tangents).await
        };
        if !solution.accurate && !self.bfgs.is_fresh() && !self.is_fit() {
            // Curvature learned along constraints can grow too uneven to solve with.
            self.forget_curvature();
            solution = self.constrained_step(&tangents).await;
        }
        if !solution.step.iter().all(|d| d.is_finite()) {
            solution.step.fill(0.0);
        }
        self.active.clone_from(&solution.active);
        let predicted_fall = self.merit.weigh(&here, &tangents, &solution);
        let (length, rounding) = (norm(&solution.step), self.merit.rounding(&here, &tangents));
        is_limited |= length > AT_RADIUS * self.radius;
        Proposal { solution, tangents, length, predicted_fall, rounding, is_limited }
    }

    /// How far each axis may move down and up.
    fn room(&self, at: &Sample) -> Vec<(f64, f64)> {
        /// A bound this near is reached in one step.
        const NEAR: f64 = 1e-9;
        let room =
            |gap: f64, reserve: f64| if gap.abs() < NEAR { gap } else { gap * (1.0 - reserve) };
        let places = self.evaluator.axes().iter().zip(&at.position).zip(&self.reserves);
        places
            .map(|((axis, z), &reserve)| {
                (room(axis.low - z, reserve), room(axis.high - z, reserve))
            })
            .collect()
    }

    async fn constrained_step(&self, tangents: &[Tangent]) -> Solution {
        let gradient = self.masked(self.gradient().to_vec());
        qp::solve(
            |v| self.apply_inverse_hessian(v),
            &gradient,
            tangents,
            &self.room(&self.here),
            &self.active,
        )
        .await
    }

    pub fn is_negligible(&self, proposal: &Proposal) -> bool {
        let floor = self.differences.resolution() + SHORTEST_STEP;
        let within =
            |z: f64| (self.tolerance * z.abs().min(1.0)).max(f64::EPSILON * z.abs()) + floor;
        proposal.solution.step.iter().zip(&self.here.position).all(|(d, &z)| d.abs() <= within(z))
    }

    /// Searches along the proposed step. Returns whether it found a better point.
    pub async fn advance(&mut self, proposal: &Proposal) -> bool {
        /// A step may exceed the trust radius by this factor, so that one just past it stays whole.
        const RADIUS_SLACK: f64 = 1.25;
        /// A parabola through the failed step says where to try next, within these shares of it.
        const BACKTRACKING: (f64, f64) = (0.1, 0.5);
        /// So many shorter trials of a black box come with their differences. A lone point would let
        /// other tasks fill the batch, which costs this descent more than wasted differences do.
        const TRIALS_WITH_DIFFERENCES: usize = 2;
        let &Proposal { ref solution, length, predicted_fall, rounding, .. } = proposal;
        let (origin, before) = (self.here.clone(), self.merit.of(&self.here));
        let acceptable = |merit: f64| {
            merit < before || (predicted_fall <= rounding && merit <= before + rounding)
        };
        let first_share = (RADIUS_SLACK * self.radius / length).min(1.0);
        let mut share = first_share;
        // The first trial usually succeeds, so its derivatives are asked for in the same batch.
        let mut trial = self.differences.at(stepped(&origin.position, &solution.step, share)).await;
        if !acceptable(self.merit.of(&trial)) && share == 1.0 && !trial.constraints.is_empty() {
            let corrected = self.second_order_correction(proposal, &trial).await;
            trial = corrected.filter(|second| acceptable(self.merit.of(second))).unwrap_or(trial);
        }
        let mut with_differences =
            0..if self.evaluator.has_gradients() { 0 } else { TRIALS_WITH_DIFFERENCES };
        let size = origin.position.iter().fold(0.0, |size: f64, z| size.max(z.abs().min(1.0)));
        let shortest = self.differences.resolution().max(self.tolerance * size).max(SHORTEST_STEP);
        while !acceptable(self.merit.of(&trial)) {
            let (predicted, rise) = (share * predicted_fall, self.merit.of(&trial) - before);
            share *= (0.5 * predicted / (predicted + rise)).clamp(BACKTRACKING.0, BACKTRACKING.1);
            if !(share * predicted_fall > rounding && share * length > shortest) {
                return false;
            }
            let position = stepped(&origin.position, &solution.step, share);
            trial = match with_differences.next() {
                Some(_) => self.differences.at(position).await,
                None => self.evaluator.score(position, Detail::Value).await,
            };
        }
        if trial.gradients.is_empty() {
            trial = self.differences.complete(&trial).await;
        }
        if trial.gradients.is_empty() {
            return false;
        }
        let achieved = (before - self.merit.of(&trial)) / (share * predicted_fall);
        self.update_radius(
            share * length,
            share < first_share,
            achieved,
            predicted_fall > rounding,
        );
        self.here = trial;
        self.learn(&origin, solution, share);
        true
    }

    /// A curved constraint can spoil a good step (the Maratos effect). This aims off for it.
    async fn second_order_correction(
        &self,
        proposal: &Proposal,
        trial: &Sample,
    ) -> Option<Rc<Sample>> {
        /// A correction of more than this share of the step is no longer of second order.
        const LARGEST: f64 = 0.5;
        let step = &proposal.solution.step;
        let corrected = self
            .constrained_step(&self.merit.corrected(&proposal.tangents, trial, step))
            .await
            .step;
        match distance(&corrected, step) < LARGEST * proposal.length {
            true => Some(
                self.evaluator
                    .score(stepped(&self.here.position, &corrected, 1.0), Detail::Gradients)
                    .await,
            ),
            false => None,
        }
    }

    /// `achieved` is the share of its predicted fall that a step of this `length` gained.
    fn update_radius(
        &mut self,
        length: f64,
        was_shortened: bool,
        achieved: f64,
        is_measurable: bool,
    ) {
        /// A step that gains this share is trusted to be twice as long. Its slope alone predicts
        /// twice what a perfect step gains.
        const TRUSTED: f64 = 0.15;
        /// One failure shrinks the radius to no less than this share, as it may be a ripple's.
        const LEAST_KEPT: f64 = 0.25;
        if was_shortened {
            self.radius = length.max(LEAST_KEPT * self.radius);
        } else if achieved > TRUSTED {
            self.radius = self.radius.max(2.0 * length);
        } else if self.is_fit() && is_measurable {
            self.radius = 0.5 * length;
        }
    }

    fn learn(&mut self, origin: &Sample, solution: &Solution, share: f64) {
        /// Powell's damping keeps this share of the expected curvature where the ground shows less.
        const LEAST_CURVATURE: f64 = 0.2;
        /// Each step of a black box is dear, so it assumes unexplored directions this much flatter.
        const FLATTER: f64 = 6.0;
        let constrained = !solution.multipliers.is_empty();
        if constrained {
            for (axis, (down, up)) in self.room(origin).into_iter().enumerate() {
                let insists = share == 1.0 && [down, up].contains(&solution.step[axis]);
                self.reserves[axis] =
                    if insists { self.reserves[axis].powi(2) } else { FIRST_RESERVE };
            }
        }
        if solution.inconsistent || self.is_fit() {
            return;
        }
        let s = difference(&self.here.position, &origin.position);
        // The change in the Lagrangian's gradient.
        let mut y = difference(self.gradient(), origin.gradient(0).unwrap_or_default());
        for (index, &multiplier) in solution.multipliers.iter().enumerate().filter(|m| *m.1 != 0.0)
        {
            for (sample, sign) in [(&*self.here, 1.0), (origin, -1.0)] {
                let weight = sign * multiplier * self.merit.warp.slope(sample, index);
                add_scaled(&mut y, weight, sample.gradient(1 + index).unwrap_or_default());
            }
        }
        y = self.masked(y);
        let (seen, expected) = (dot(&s, &y), -share * dot(&s, &solution.lagrangian_gradient));
        let least = if constrained { LEAST_CURVATURE * expected } else { 0.0 };
        if seen <= least && expected > 0.0 {
            let kept = (1.0 - LEAST_CURVATURE) * expected / (expected - seen);
            let pairs = y.iter_mut().zip(&solution.lagrangian_gradient);
            pairs.for_each(|(y, slope)| *y = kept * *y - (1.0 - kept) * share * slope);
        }
        let flatter = if constrained || self.evaluator.has_gradients() { 1.0 } else { FLATTER };
        self.bfgs.learn(s, y, constrained, flatter);
    }
}
