//! One Newton-like step on the continuous axes: BFGS within bounds, sequential quadratic
//! programming under constraints, and Levenberg-Marquardt on fits.

use std::rc::Rc;

use super::bfgs::Bfgs;
use super::differences::Differences;
use super::gauss_newton::GaussNewton;
use super::merit::Merit;
use super::qp::{self, Solution, Tangent};
use crate::problem::{Axis, Sample};
use crate::search::runtime::Evaluator;
use crate::vector::{add_scaled, difference, distance, dot, norm};

/// A step this small, relative to the position, changes nothing that matters.
const TOLERANCE: f64 = 1e-10;
/// Under constraints, the share of the way to a bound that a first step toward it leaves. Bounds
/// are where products vanish and logarithms fail, so they are reached only by insisting.
const FIRST_RESERVE: f64 = 0.3;

pub struct Newton<'a> {
    pub evaluator: Evaluator<'a>,
    pub differences: Differences<'a>,
    pub bfgs: Bfgs,
    /// Stands in for BFGS on a fit.
    gauss_newton: Option<GaussNewton>,
    pub merit: Merit<'a>,
    /// Always with derivatives.
    pub here: Rc<Sample>,
    /// The longest step to try.
    radius: f64,
    /// Axes that this step leaves alone.
    pub held: Vec<bool>,
    reserves: Vec<f64>,
}

/// A proposed step.
pub struct Proposal {
    pub solution: Solution,
    constraints: Vec<Tangent>,
    pub length: f64,
    /// The fall in merit that its slope promises.
    pub predicted_fall: f64,
    /// The fall that rounding could hide.
    pub rounding: f64,
    /// Whether the radius, and not the curvature, set its length.
    pub limited: bool,
}

fn leaves_bounds(axis: &Axis, position: f64, way: f64) -> bool {
    (position <= axis.low && way < 0.0) || (position >= axis.high && way > 0.0)
}

impl<'a> Newton<'a> {
    /// Returns nothing if the objective fails at `start`.
    pub async fn start(
        evaluator: Evaluator<'a>,
        start: &Rc<Sample>,
        radius: f64,
        inverse_curvature: Option<f64>,
    ) -> Option<Self> {
        let mut differences = Differences::new(evaluator);
        let here = differences.complete(start).await;
        let bfgs =
            Bfgs::new((radius / norm(here.gradient(0)?)).min(inverse_curvature.unwrap_or(1e150)));
        let (held, reserves) = (Vec::new(), vec![FIRST_RESERVE; evaluator.dimensions()]);
        Some(Self {
            evaluator,
            differences,
            bfgs,
            gauss_newton: None,
            merit: Merit::new(evaluator),
            here,
            radius,
            held,
            reserves,
        })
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
    pub async fn sharpen(&mut self, also_coarser: bool) -> bool {
        let sharper = self.differences.sharpen(also_coarser);
        if sharper {
            let sharpened = self.differences.complete(&self.here).await;
            self.here = if sharpened.gradients.is_empty() { self.here.clone() } else { sharpened };
            if self.bfgs.is_fresh() {
                self.bfgs.inverse_curvature =
                    self.bfgs.inverse_curvature.min(self.radius / norm(self.gradient()));
            }
        }
        sharper
    }

    /// Forgets the curvature, so that the next step is a short one along the unbalanced force.
    pub fn restart(&mut self, proposal: &Proposal) {
        self.radius = self.radius.max(1e-3);
        self.bfgs = Bfgs::new(1e-3 / norm(&proposal.solution.lagrangian_gradient));
    }

    pub fn gradient(&self) -> &[f64] {
        self.here.gradient(0).unwrap_or_default()
    }

    fn masked(&self, mut vector: Vec<f64>) -> Vec<f64> {
        vector.iter_mut().zip(&self.held).filter(|(_, held)| **held).for_each(|(x, _)| *x = 0.0);
        vector
    }

    pub fn propose(&mut self) -> Proposal {
        let here = self.here.clone();
        let places = self.evaluator.axes().iter().zip(&here.position);
        // Without constraints, holding the axes that press on a bound is all that bounds need.
        let unconstrained = here.constraints.is_empty();
        self.held = (places.clone().zip(self.gradient()))
            .map(|((axis, &z), g)| {
                axis.levels.is_some() || (unconstrained && leaves_bounds(axis, z, -g))
            })
            .collect();
        let gradient = self.masked(self.gradient().to_vec());
        let mut limited = false;
        if self.is_fit() {
            self.gauss_newton =
                GaussNewton::new(&here.curvature, &gradient, &self.held, self.radius);
            limited = self.gauss_newton.as_ref().is_none_or(|fit| fit.is_damped);
        }
        let constraints = self.merit.linearise(&here, &self.held);
        let mut solution = if unconstrained {
            let mut step = self.apply_inverse_hessian(&gradient);
            for ((axis, &z), step) in places.zip(&mut step) {
                *step = if leaves_bounds(axis, z, -*step) { 0.0 } else { -*step };
            }
            Solution {
                step,
                multipliers: Vec::new(),
                lagrangian_gradient: gradient,
                inconsistent: false,
                accurate: true,
            }
        } else {
            self.constrained_step(&constraints)
        };
        if !solution.accurate && !self.bfgs.is_fresh() && !self.is_fit() {
            // Curvature learned along constraints can grow too uneven to solve with.
            self.bfgs =
                Bfgs::new(self.bfgs.inverse_curvature.min(self.radius / norm(self.gradient())));
            solution = self.constrained_step(&constraints);
        }
        if !solution.step.iter().all(|d| d.is_finite()) {
            solution.step.fill(0.0);
        }
        let predicted_fall = self.merit.weigh(&here, &constraints, &solution);
        let (length, rounding) = (norm(&solution.step), self.merit.rounding(&here, &constraints));
        limited |= length > 0.99 * self.radius;
        Proposal { solution, constraints, length, predicted_fall, rounding, limited }
    }

    /// How far each axis may move down and up.
    fn room(&self, at: &Sample) -> Vec<(f64, f64)> {
        let places = self.evaluator.axes().iter().zip(&at.position).zip(&self.reserves);
        let room =
            |gap: f64, reserve: f64| if gap.abs() < 1e-9 { gap } else { gap * (1.0 - reserve) };
        places
            .map(|((axis, z), &reserve)| {
                (room(axis.low - z, reserve), room(axis.high - z, reserve))
            })
            .collect()
    }

    fn constrained_step(&self, constraints: &[Tangent]) -> Solution {
        let apply = |v: &[f64]| self.apply_inverse_hessian(v);
        qp::solve(
            apply,
            &self.masked(self.gradient().to_vec()),
            constraints,
            &self.room(&self.here),
        )
    }

    pub fn is_negligible(&self, proposal: &Proposal) -> bool {
        let floor = self.differences.resolution() + 1e-22;
        let within = |z: f64| (TOLERANCE * z.abs().min(1.0)).max(f64::EPSILON * z.abs()) + floor;
        proposal.solution.step.iter().zip(&self.here.position).all(|(d, &z)| d.abs() <= within(z))
    }

    /// Searches along the proposed step. Returns whether it found a better point.
    pub async fn advance(&mut self, proposal: &Proposal) -> bool {
        let &Proposal { ref solution, length, predicted_fall, rounding, .. } = proposal;
        let origin = self.here.clone();
        let along = |step: &[f64], share: f64| {
            let mut position = origin.position.clone();
            for (z, d) in position.iter_mut().zip(step) {
                // A step that all but cancels a coordinate is aiming at zero.
                *z = Some(*z + share * d).filter(|new| new.abs() > 1e-8 * z.abs()).unwrap_or(0.0);
            }
            position
        };
        let before = self.merit.of(&origin);
        let acceptable = |merit: f64| {
            merit < before || (predicted_fall <= rounding && merit <= before + rounding)
        };
        let first_share = (1.25 * self.radius / length).min(1.0);
        let mut share = first_share;
        // The first trial usually succeeds, so its derivatives are asked for in the same batch.
        let mut trial = self.differences.at(along(&solution.step, share)).await;
        if !acceptable(self.merit.of(&trial)) && share == 1.0 && !trial.constraints.is_empty() {
            // A curved constraint can spoil a good step (the Maratos effect): aim off for it.
            let bent = self.merit.corrected(&proposal.constraints, &trial, &solution.step);
            let corrected = self.constrained_step(&bent).step;
            if distance(&corrected, &solution.step) < 0.5 * length {
                let second = self
                    .evaluator
                    .score(along(&corrected, 1.0), self.evaluator.has_gradients())
                    .await;
                trial = if acceptable(self.merit.of(&second)) { second } else { trial };
            }
        }
        // A lone point would let other tasks fill a program's batch, which costs this descent more
        // than differences that may be wasted.
        let mut with_differences = if self.evaluator.has_gradients() { 0..0 } else { 0..2 };
        while !acceptable(self.merit.of(&trial)) {
            let rise = self.merit.of(&trial) - before;
            share *=
                (0.5 * share * predicted_fall / (share * predicted_fall + rise)).clamp(0.1, 0.5);
            let size = origin.position.iter().fold(0.0, |size: f64, z| size.max(z.abs().min(1.0)));
            let shortest = self.differences.resolution().max(TOLERANCE * size).max(1e-22);
            if !(share * predicted_fall > rounding && share * length > shortest) {
                return false;
            }
            trial = match with_differences.next() {
                Some(_) => self.differences.at(along(&solution.step, share)).await,
                None => self.evaluator.score(along(&solution.step, share), false).await,
            };
        }
        if trial.gradients.is_empty() {
            trial = self.differences.complete(&trial).await;
        }
        if trial.gradients.is_empty() {
            return false;
        }
        let achieved = (before - self.merit.of(&trial)) / (share * predicted_fall);
        if share < first_share {
            self.radius = (share * length).max(0.25 * self.radius);
        } else if achieved > 0.15 {
            self.radius = self.radius.max(2.0 * share * length);
        } else if self.is_fit() && predicted_fall > rounding {
            self.radius = 0.5 * share * length;
        }
        self.here = trial;
        self.learn(&origin, solution, share);
        true
    }

    fn learn(&mut self, origin: &Sample, solution: &Solution, share: f64) {
        if !solution.multipliers.is_empty() {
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
        // Powell's damping keeps H positive where the ground curves the wrong way.
        let (seen, expected) = (dot(&s, &y), -share * dot(&s, &solution.lagrangian_gradient));
        let least = if solution.multipliers.is_empty() { 0.0 } else { 0.2 * expected };
        if seen <= least && expected > 0.0 {
            let kept = 0.8 * expected / (expected - seen);
            y.iter_mut()
                .zip(&solution.lagrangian_gradient)
                .for_each(|(y, f)| *y = kept * *y - (1.0 - kept) * share * f);
        }
        let constrained = !solution.multipliers.is_empty();
        let boldness = if constrained || self.evaluator.has_gradients() { 1.0 } else { 6.0 };
        self.bfgs.learn(s, y, constrained, boldness);
    }
}
