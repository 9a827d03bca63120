//! A simulator's constraints on its variables alone. They cost nothing to compute, so a point is moved
//! inside them before it is paid for.

use super::{Constraint, Space, finite_slope};
use crate::formula::{Evaluation, Extras, Scratch, Tape};
use crate::vector::{add_scaled, dot};

pub struct Rules {
    tape: Tape,
    /// For each of the tape's outputs: its place among all constraints, and its kind.
    constraints: Vec<(usize, Constraint)>,
    /// Whether it depends on a continuous variable, and so can be met to the last digit.
    is_strict: Vec<bool>,
}

/// A rule's tangent: `slopes · step + excess` is to be at most zero, or zero.
struct Tangent {
    slopes: Vec<f64>,
    excess: f64,
    is_equality: bool,
}

impl Rules {
    pub fn new(tape: Tape, constraints: Vec<(usize, Constraint)>, space: &Space) -> Self {
        let is_strict = |output: usize| {
            let is_used = tape.inputs_of(output);
            space.axes().iter().any(|axis| axis.levels.is_none() && is_used[axis.coordinate])
        };
        Self { is_strict: (0..constraints.len()).map(is_strict).collect(), tape, constraints }
    }

    fn evaluate(&self, point: &[f64], gradients: bool) -> Evaluation {
        let extras = Extras { gradients, ..Extras::default() };
        // The tape's inputs go on with the simulator's outputs, which no rule uses.
        let mut inputs = point.to_vec();
        inputs.resize(self.tape.inputs(), 0.0);
        self.tape.evaluate_with(&[&inputs], extras, &mut Scratch::default()).remove(0)
    }

    /// Each rule's place among all constraints, and its value.
    pub fn values(&self, point: &[f64]) -> impl Iterator<Item = (usize, f64)> {
        self.constraints.iter().map(|(place, _)| *place).zip(self.evaluate(point, false).numbers)
    }

    /// The summed violation. `strictly` denies an inequality its rounding, where a point can do without.
    pub fn violation(&self, point: &[f64], strictly: bool) -> f64 {
        let Evaluation { numbers, constraint_rounding, .. } = self.evaluate(point, false);
        let each = self.constraints.iter().enumerate().map(|(index, &(_, kind))| {
            let is_exact = strictly && self.is_strict[index] && kind == Constraint::Inequality;
            let rounding = Some(constraint_rounding[index]).filter(|r| r.is_finite() && !is_exact);
            match numbers[index].is_finite() {
                true => kind.violation(numbers[index], kind.tolerance(rounding.unwrap_or(0.0))),
                false => f64::INFINITY,
            }
        });
        each.fold(0.0, |sum, violation| sum + violation)
    }

    /// A point near `position` that keeps every rule, by Newton's method, if one is found. Discrete axes
    /// move only if the others cannot do it alone.
    pub fn repair(&self, space: &Space, position: &[f64]) -> Option<Vec<f64>> {
        let has_discrete = space.axes().iter().any(|axis| axis.levels.is_some());
        self.project(space, position, false)
            .or_else(|| has_discrete.then(|| self.project(space, position, true))?)
    }

    fn project(&self, space: &Space, start: &[f64], moves_discrete: bool) -> Option<Vec<f64>> {
        const MOST_STEPS: usize = 40;
        /// Past so many steps, rounding to the discrete values is in the way, and steps aim ever further.
        const PLAIN_STEPS: usize = 3;
        const OVERSHOOT_GROWTH: f64 = 1.5;
        let (mut position, mut overshoot) = (start.to_vec(), 1.0);
        let mut point = space.snap(space.axes(), &mut position);
        for turn in 0..MOST_STEPS {
            if self.violation(&point, true) == 0.0 {
                return Some(point);
            }
            let tangents = self.tangents(space, &point, moves_discrete);
            let step = shortest_step(&tangents, space, &position);
            if step.iter().all(|&part| part == 0.0) || !step.iter().all(|part| part.is_finite()) {
                break;
            }
            add_scaled(&mut position, overshoot, &step);
            let next = space.snap(space.axes(), &mut position);
            let has_stepped = |axis: &super::Axis| {
                axis.levels.is_some() && next[axis.coordinate] != point[axis.coordinate]
            };
            let is_stuck = next == point
                || (moves_discrete && turn >= PLAIN_STEPS && !space.axes().iter().any(has_stepped));
            overshoot = if is_stuck { overshoot * OVERSHOOT_GROWTH } else { 1.0 };
            point = next;
        }
        (self.violation(&point, false) == 0.0).then_some(point)
    }

    fn tangents(&self, space: &Space, point: &[f64], moves_discrete: bool) -> Vec<Tangent> {
        /// A step aims inside an inequality by so many of its rounding errors.
        const MARGIN: f64 = 2.0;
        let Evaluation { numbers, constraint_rounding, .. } = self.evaluate(point, true);
        let (values, gradients) = numbers.split_at(self.constraints.len());
        let tangent = |(index, gradient): (usize, &[f64])| {
            let slope = |axis: &super::Axis| {
                let (domain, x) = (space.axis_domain(axis), point[axis.coordinate]);
                let stretch = match axis.levels {
                    None => domain.stretch(x),
                    Some(_) if !moves_discrete => 0.0,
                    Some(_) => {
                        let [low, high] = [-1, 1].map(|by| domain.stepped(domain.position(x), by));
                        (domain.value(high) - domain.value(low)) / (high - low)
                    }
                };
                finite_slope(gradient[axis.coordinate] * stretch)
            };
            let is_equality = self.constraints[index].1 != Constraint::Inequality;
            let has_margin = self.is_strict[index] && !is_equality;
            let margin = if has_margin { MARGIN * constraint_rounding[index] } else { 0.0 };
            let slopes = space.axes().iter().map(slope).collect();
            Tangent { slopes, excess: values[index] + margin, is_equality }
        };
        gradients.chunks(self.tape.inputs()).enumerate().map(tangent).collect()
    }
}

/// The shortest step that meets the tangents and the bounds, by Hildreth's method.
fn shortest_step(tangents: &[Tangent], space: &Space, position: &[f64]) -> Vec<f64> {
    const MOST_SWEEPS: usize = 200;
    /// The step is found once a sweep changes it by less than this share.
    const SETTLED: f64 = 1e-6;
    let mut step = vec![0.0; position.len()];
    let (mut multipliers, mut cut_by_bounds) = (vec![0.0; tangents.len()], step.clone());
    for _ in 0..MOST_SWEEPS {
        let mut squared_changes = 0.0;
        for (tangent, multiplier) in tangents.iter().zip(&mut multipliers) {
            let squared = dot(&tangent.slopes, &tangent.slopes);
            let wanted = (dot(&tangent.slopes, &step) + tangent.excess) / squared;
            if wanted.is_finite() {
                let change = if tangent.is_equality { wanted } else { wanted.max(-*multiplier) };
                *multiplier += change;
                add_scaled(&mut step, -change, &tangent.slopes);
                squared_changes += change * change * squared;
            }
        }
        for (index, axis) in space.axes().iter().enumerate() {
            let (free, z) = (step[index] + cut_by_bounds[index], position[index]);
            step[index] = free.max(axis.low - z).min(axis.high - z);
            cut_by_bounds[index] = free - step[index];
        }
        if squared_changes <= SETTLED * SETTLED * dot(&step, &step) {
            break;
        }
    }
    step
}
