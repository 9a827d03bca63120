//! Newton-like descent on the continuous axes: BFGS within bounds, sequential quadratic
//! programming under constraints, and Levenberg-Marquardt on fits.

use std::rc::Rc;

use super::Brief;
use super::merit::Merit;
use super::metric::Metric;
use super::quadratic::{self, Solution};
use super::slopes::Slopes;
use crate::problem::{Derivatives, Sample, Score};
use crate::search::archive::{Finish, Optimum};
use crate::search::probe::Probe;
use crate::vector::{add_scaled, difference, distance, dot, norm};

/// A step this small, relative to the position, changes nothing that matters.
const TOLERANCE: f64 = 1e-10;

struct Descent<'a> {
    probe: Probe<'a>,
    slopes: Slopes<'a>,
    metric: Metric,
    merit: Merit<'a>,
    /// Always with derivatives.
    here: Rc<Sample>,
    /// The longest step to try.
    reach: f64,
    /// Axes that this step leaves alone.
    held: Vec<bool>,
}

/// A proposed step.
struct Proposal {
    solution: Solution,
    length: f64,
    /// The fall in merit that its slope promises.
    promise: f64,
    /// Whether the reach, and not the curvature, set its length.
    limited: bool,
}

/// Returns nothing if the descent is heading for an optimum that the archive holds.
pub async fn descend(probe: Probe<'_>, start: &Rc<Sample>, brief: Brief<'_>) -> Option<Optimum> {
    let mut slopes = Slopes::new(probe);
    let here = slopes.complete(start).await;
    let Some(gradient) = here.gradient(0) else {
        return Some(Optimum::at(start.clone(), Finish::Rough));
    };
    let first_slope = norm(gradient);
    let softness = (brief.reach / first_slope).min(brief.softness.unwrap_or(1e150));
    let (metric, merit) = (Metric::new(softness), Merit::new(&probe.shared.problem.constraints));
    let held = Vec::new();
    let mut descent = Descent { probe, slopes, metric, merit, here, reach: brief.reach, held };
    let (mut last_fall, mut last_length, mut softest) = (0.0, f64::INFINITY, 0.0_f64);
    let (mut steps, mut restarts) = (0, 0);
    let most_steps = 200 + 30 * probe.axes() + if descent.is_fit() { 3000 } else { 0 };
    loop {
        let proposal = descent.propose();
        let rounding = descent.merit.rounding(&descent.here);
        // Below the rounding error only exact gradients can still tell progress, by shrinking.
        let shrinking = probe.has_gradients() && proposal.length < 0.8 * last_length;
        let negligible =
            descent.is_negligible(&proposal) || (proposal.promise <= rounding && !shrinking);
        let mut finish = None;
        if negligible && (descent.here.score.is_feasible() || proposal.solution.conflicted) {
            if descent.sharpen(proposal.length == 0.0).await {
                continue;
            }
            finish = Some(Finish::Converged);
        } else if steps > most_steps || (negligible && !descent.merit.tighten()) {
            finish = Some(Finish::Rough);
        } else if !proposal.limited
            && !proposal.solution.conflicted
            && (steps >= 2 || brief.softness.is_some())
        {
            if brief.leads_to_known(&descent.here, &proposal.solution.step) {
                return None;
            }
            let hope = descent.optimism(steps) * proposal.promise.max(last_fall);
            finish =
                (descent.merit.of(&descent.here) - hope > brief.bar).then_some(Finish::Abandoned);
        }
        if finish.is_none() {
            let before = descent.here.clone();
            if descent.advance(&proposal, rounding).await {
                last_fall = descent.merit.of(&before) - descent.merit.of(&descent.here);
                last_length = proposal.length;
                softest = softest.max(descent.metric.softness);
                steps += 1;
                continue;
            }
            let value = descent.here.score.value;
            let noise = 1e-11 * value.abs() + 1e-13 * (start.score.value - value).abs();
            let close = proposal.promise <= noise.max(rounding) || proposal.length < 1e-7;
            if descent.sharpen(!close).await {
                continue;
            }
            if !close
                && restarts < 2
                && !descent.metric.is_fresh()
                && !descent.is_fit()
                && probe.has_gradients()
            {
                restarts += 1;
                descent.metric.forget();
                continue;
            }
            finish = Some(if close { Finish::Converged } else { Finish::Rough });
        }
        // At a kink the steps vanish because the curvature explodes, while the slope stays.
        let kinked = descent.metric.softness < 1e-4 * softest
            && norm(&proposal.solution.force) > 1e-3 * first_slope;
        let finish =
            finish.filter(|&finish| finish != Finish::Converged || !kinked || descent.is_fit());
        return Some(descent.conclude(&proposal, finish.unwrap_or(Finish::Rough)));
    }
}

impl Descent<'_> {
    fn is_fit(&self) -> bool {
        self.probe.shared.traits.derivatives == Derivatives::Curvature
    }

    /// How many times its promised fall a descent may still achieve. Young models promise badly,
    /// and a fit may crawl over a plateau.
    fn optimism(&self, steps: usize) -> f64 {
        if self.is_fit() {
            1e3
        } else {
            crate::knob("OPT", 10.0) + crate::knob("OPT0", 100.0) / (1 + steps * steps) as f64
        }
    }

    async fn sharpen(&mut self, also_coarser: bool) -> bool {
        let sharper = self.slopes.sharpen(also_coarser);
        if sharper {
            self.here = self.slopes.complete(&self.here).await;
            if self.metric.is_fresh() {
                self.metric.softness = self.metric.softness.min(self.reach / norm(self.gradient()));
            }
        }
        sharper
    }

    fn gradient(&self) -> &[f64] {
        self.here.gradient(0).unwrap_or_default()
    }

    fn masked(&self, mut vector: Vec<f64>) -> Vec<f64> {
        vector.iter_mut().zip(&self.held).filter(|(_, held)| **held).for_each(|(x, _)| *x = 0.0);
        vector
    }

    fn propose(&mut self) -> Proposal {
        let here = self.here.clone();
        let (axes, gradient) = (self.probe.space().axes(), here.gradient(0).unwrap_or_default());
        let places = || axes.iter().zip(&here.position);
        let outward = |((axis, &z), &way): ((&crate::problem::Axis, &f64), &f64)| {
            (z <= axis.low && way < 0.0) || (z >= axis.high && way > 0.0)
        };
        // Without constraints, holding the axes that press on a bound is all that bounds need.
        let unconstrained = here.constraints.is_empty();
        self.held = (places().zip(gradient))
            .map(|(place, g)| place.0.levels.is_some() || (unconstrained && outward((place, &-g))))
            .collect();
        let gradient = self.masked(gradient.to_vec());
        let mut limited = false;
        if self.is_fit() {
            let curvature = &here.derivatives[(1 + here.constraints.len()) * axes.len()..];
            limited = self.metric.adopt(curvature, &gradient, &self.held, self.reach);
        }
        let mut solution = if unconstrained {
            let mut step = self.masked(self.metric.apply(&gradient));
            for (place, step) in places().zip(&mut step) {
                *step = if outward((place, &-*step)) { 0.0 } else { -*step };
            }
            Solution { step, multipliers: Vec::new(), force: gradient, conflicted: false }
        } else {
            self.constrained_step(&here.constraints)
        };
        if !solution.step.iter().all(|d| d.is_finite()) {
            solution.step.fill(0.0);
        }
        let promise = self.merit.weigh(&here, &solution);
        let length = norm(&solution.step);
        Proposal { solution, length, promise, limited: limited || length > 0.99 * self.reach }
    }

    /// The step from here if the constraints had these `values`.
    fn constrained_step(&self, values: &[f64]) -> Solution {
        let (axes, here) = (self.probe.space().axes(), &self.here);
        let normals: Vec<Vec<f64>> = (1..=values.len())
            .map(|output| self.masked(here.gradient(output).unwrap_or_default().to_vec()))
            .collect();
        let room: Vec<_> =
            axes.iter().zip(&here.position).map(|(a, z)| (a.low - z, a.high - z)).collect();
        let apply = |v: &[f64]| self.masked(self.metric.apply(v));
        let linear = self.merit.linearised(here, values, &normals);
        quadratic::solve(apply, &self.masked(self.gradient().to_vec()), &linear, &room)
    }

    fn is_negligible(&self, proposal: &Proposal) -> bool {
        let floor = self.slopes.grain() + 1e-22;
        let within = |z: f64| (TOLERANCE * z.abs().min(1.0)).max(f64::EPSILON * z.abs()) + floor;
        proposal.solution.step.iter().zip(&self.here.position).all(|(d, &z)| d.abs() <= within(z))
    }

    /// Searches along the proposed step. Returns whether it found a better point.
    async fn advance(&mut self, proposal: &Proposal, rounding: f64) -> bool {
        let Proposal { solution, length, promise, .. } = proposal;
        let origin = self.here.clone();
        let along = |step: &[f64], share: f64| {
            let mut position = origin.position.clone();
            add_scaled(&mut position, share, step);
            position
        };
        let before = self.merit.of(&origin);
        let first_share = (1.25 * self.reach / length).min(1.0);
        let mut share = first_share;
        // The first trial usually succeeds, so its derivatives are asked for in the same batch.
        let mut trial = self.slopes.at(along(&solution.step, share)).await;
        let acceptable =
            |merit: f64| merit < before || (*promise <= rounding && merit <= before + rounding);
        if !acceptable(self.merit.of(&trial)) && share == 1.0 && !trial.constraints.is_empty() {
            // A curved constraint can spoil a good step (the Maratos effect): aim off for it.
            let bent = |(index, c): (usize, &f64)| {
                c - dot(origin.gradient(1 + index).unwrap_or_default(), &solution.step)
            };
            let values: Vec<f64> = trial.constraints.iter().enumerate().map(bent).collect();
            let corrected = self.constrained_step(&values).step;
            if distance(&corrected, &solution.step) < 0.5 * length {
                let second =
                    self.probe.score(along(&corrected, 1.0), self.probe.has_gradients()).await;
                if acceptable(self.merit.of(&second)) {
                    trial = self.slopes.complete(&second).await;
                }
            }
        }
        while !acceptable(self.merit.of(&trial)) {
            let rise = self.merit.of(&trial) - before;
            let parabola = 0.5 * share * promise / (share * promise + rise);
            share *= parabola.max(0.1).min(0.5);
            let size = origin.position.iter().fold(0.0, |size: f64, z| size.max(z.abs().min(1.0)));
            let shortest = self.slopes.grain().max(TOLERANCE * size).max(1e-22);
            if !(share * promise > rounding && share * length > shortest) {
                return false;
            }
            trial = self.probe.score(along(&solution.step, share), false).await;
        }
        if trial.derivatives.is_empty() {
            trial = self.slopes.complete(&trial).await;
        }
        if trial.derivatives.is_empty() {
            return false;
        }
        let achieved = (before - self.merit.of(&trial)) / (share * promise);
        if share < first_share {
            self.reach = (share * length).max(0.25 * self.reach);
        } else if achieved > 0.15 {
            self.reach = self.reach.max(2.0 * share * length);
        } else if self.is_fit() && *promise > rounding {
            self.reach = 0.5 * share * length;
        }
        self.here = trial;
        self.learn(&origin, solution, share);
        true
    }

    fn learn(&mut self, origin: &Sample, solution: &Solution, share: f64) {
        if solution.conflicted || self.is_fit() {
            return;
        }
        let s = difference(&self.here.position, &origin.position);
        let mut y = vec![0.0; s.len()];
        for (output, &weight) in [1.0].iter().chain(&solution.multipliers).enumerate() {
            if let Some((new, old)) = self.here.gradient(output).zip(origin.gradient(output)) {
                y.iter_mut()
                    .zip(new.iter().zip(old))
                    .for_each(|(y, (new, old))| *y += weight * (new - old));
            }
        }
        y = self.masked(y);
        // Powell's damping keeps H positive where the ground curves the wrong way.
        let (seen, expected) = (dot(&s, &y), -share * dot(&s, &solution.force));
        let least = if solution.multipliers.is_empty() { 0.0 } else { 0.2 * expected };
        if seen <= least && expected > 0.0 {
            let kept = 0.8 * expected / (expected - seen);
            y.iter_mut()
                .zip(&solution.force)
                .for_each(|(y, f)| *y = kept * *y - (1.0 - kept) * share * f);
        }
        self.metric.learn(s, y);
    }

    fn conclude(self, proposal: &Proposal, finish: Finish) -> Optimum {
        let here = &self.here;
        // Values cannot place an optimum closer than the square root of the rounding error.
        let blur = |z: f64| 2e-8 * if self.probe.has_gradients() { z.abs().min(1.0) } else { 1.0 };
        let axes = (0..self.held.len()).filter(|&axis| !self.held[axis]);
        let unresolved: f64 = axes
            .map(|axis| {
                blur(here.position[axis]).powi(2) * self.metric.stiffness(axis, self.held.len())
            })
            .sum();
        let blurs: Vec<f64> = here.position.iter().map(|&z| blur(z)).collect();
        let mut optimum = Optimum::at(here.clone(), finish);
        optimum.softness =
            (!self.metric.is_fresh() && !self.is_fit()).then_some(self.metric.softness);
        match finish {
            Finish::Converged => {
                let slack = self.merit.slack(here, &proposal.solution.multipliers);
                optimum.error = 4.0 * proposal.promise.abs() + unresolved + slack;
                optimum.radius = (10.0 * (proposal.length + norm(&blurs))).min(1e-4);
            }
            Finish::Abandoned => {
                optimum.level = Score::feasible(self.merit.of(here) - 0.5 * proposal.promise);
                optimum.radius = 3.0 * proposal.length;
            }
            Finish::Rough => {}
        }
        optimum
    }
}
