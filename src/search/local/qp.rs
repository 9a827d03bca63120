//! The step of sequential quadratic programming: minimize g·d + ½ dᵀH⁻¹d under linear constraints.
//!
//! It is solved in the dual by an active set (Lawson and Hanson), which needs only products with
//! H. Every constraint is very slightly soft, so that contradictory ones still give a step: the
//! one that breaks them least.

use crate::search::runtime::pause;
use crate::vector::{add_scaled, dot, norm};

/// How soft a constraint and a bound are, as shares of their own pivot. Softer survives more nearly
/// parallel constraints, and leaves more for the last correction to take out.
const CONSTRAINT_SOFTNESS: f64 = 1e-11;
const BOUND_SOFTNESS: f64 = 1e-14;
/// A constraint that is broken by a shorter distance is not worth a change of the active set.
const NEGLIGIBLE_BREACH: f64 = 1e-18;
/// Rounding can make an active set cycle, so each constraint gets this many turns on average.
const TURNS: usize = 3;
/// The constraints are inconsistent if the step leaves more than this share of their breach, plus
/// this distance.
const INCONSISTENT_SHARE: f64 = 1e-3;
const INCONSISTENT_DISTANCE: f64 = 1e-9;
/// The step is accurate if what it leaves is within these: a share of the breach, a share of its
/// own length, and a distance.
const ACCURATE_OF_BREACH: f64 = 1e-7;
const ACCURATE_OF_STEP: f64 = 1e-12;
const ACCURATE_DISTANCE: f64 = 1e-17;

/// With more cells than this, a solution could take a good part of a second, so each turn pauses.
const LARGE: usize = 40_000;

/// A linearised constraint: `value + normal·d` is at most zero, or for an equality zero.
#[derive(Clone)]
pub struct Tangent {
    pub normal: Vec<f64>,
    pub value: f64,
    pub equality: bool,
}

/// A constraint's index, or an axis's counted on from those, and the sign of the side that it limits.
pub type Limit = (usize, f64);

pub struct Solution {
    pub step: Vec<f64>,
    /// The Lagrange multiplier of each constraint.
    pub multipliers: Vec<f64>,
    /// The part of the gradient that no constraint or bound balances: H⁻¹ times the step, negated.
    pub lagrangian_gradient: Vec<f64>,
    /// Whether the constraints contradict each other or the bounds.
    pub inconsistent: bool,
    /// Whether the step meets them as well as rounding allows.
    pub accurate: bool,
    pub active: Vec<Limit>,
}

impl Solution {
    pub fn unconstrained(step: Vec<f64>, gradient: Vec<f64>) -> Self {
        Self {
            step,
            multipliers: Vec::new(),
            lagrangian_gradient: gradient,
            inconsistent: false,
            accurate: true,
            active: Vec::new(),
        }
    }
}

/// A constraint that holds the step, scaled to a normal of length 1 and facing its violation.
struct Active {
    /// The constraints first, then the axes' bounds.
    index: usize,
    scale: f64,
    normal: Vec<f64>,
    /// H times the normal.
    response: Vec<f64>,
    /// The violation at the unconstrained step.
    excess: f64,
    multiplier: f64,
    equality: bool,
    /// This constraint's row of the Cholesky factor of the active normals' products under H.
    factor: Vec<f64>,
}

/// `apply` multiplies by H. `room` gives, for each axis, how far the step may go down (negative) and up.
/// The search begins with the `likely` limits active: those of the last step.
pub async fn solve(
    apply: impl Fn(&[f64]) -> Vec<f64>,
    gradient: &[f64],
    constraints: &[Tangent],
    room: &[(f64, f64)],
    likely: &[Limit],
) -> Solution {
    let free_step: Vec<f64> = apply(gradient).into_iter().map(|d| -d).collect();
    let sizes: Vec<f64> = constraints.iter().map(|row| norm(&row.normal)).collect();
    let (mut step, mut active) = (free_step.clone(), Vec::<Active>::new());
    let pause_if_large = async || {
        if constraints.len().max(room.len()) * room.len() > LARGE {
            pause().await;
        }
    };
    let mut is_active = vec![false; constraints.len() + room.len()];
    // The signed distance by which `step` breaks a constraint or bound.
    let breach = |index: usize, step: &[f64]| match constraints.get(index) {
        Some(_) if sizes[index] == 0.0 => 0.0,
        Some(row) => {
            let distance = (row.value + dot(&row.normal, step)) / sizes[index];
            if row.equality { distance } else { distance.max(0.0) }
        }
        None => {
            let axis = index - constraints.len();
            step[axis] - step[axis].max(room[axis].0).min(room[axis].1)
        }
    };
    let excess = |row: &Active, step: &[f64]| match constraints.get(row.index) {
        Some(linear) => row.scale * linear.value + dot(&row.normal, step),
        None => {
            let (down, up) = room[row.index - constraints.len()];
            dot(&row.normal, step) - if row.scale > 0.0 { up } else { -down }
        }
    };
    let activate = |active: &mut Vec<Active>, (index, sign): Limit| {
        let scale = sign / sizes.get(index).unwrap_or(&1.0);
        let mut normal = vec![0.0; room.len()];
        match constraints.get(index) {
            Some(row) => add_scaled(&mut normal, scale, &row.normal),
            None => normal[index - constraints.len()] = scale,
        }
        let equality = constraints.get(index).is_some_and(|row| row.equality);
        let (response, factor) = (apply(&normal), Vec::with_capacity(active.len() + 1));
        let mut row = Active {
            index,
            scale,
            normal,
            response,
            excess: 0.0,
            multiplier: 0.0,
            equality,
            factor,
        };
        row.excess = excess(&row, &free_step);
        factorise(active, &mut row, constraints.len());
        active.push(row);
    };
    for &limit in likely.iter().filter(|(index, _)| sizes.get(*index) != Some(&0.0)) {
        activate(&mut active, limit);
        pause_if_large().await;
    }
    let mut newest = None;
    for _ in 0..=TURNS * is_active.len() {
        pause_if_large().await;
        while !update_multipliers(&mut active) {
            pause_if_large().await;
        }
        is_active.fill(false);
        step.copy_from_slice(&free_step);
        for row in &active {
            is_active[row.index] = true;
            add_scaled(&mut step, -row.multiplier, &row.response);
        }
        // Only rounding drops a constraint as soon as it is added.
        if newest.is_some_and(|index: usize| !is_active[index]) {
            break;
        }
        let open = (0..is_active.len()).filter(|&index| !is_active[index]);
        let breaches = open.map(|index| (index, breach(index, &step)));
        let worst = breaches.max_by(|a, b| a.1.abs().total_cmp(&b.1.abs()));
        let Some((index, distance)) = worst.filter(|worst| worst.1.abs() > NEGLIGIBLE_BREACH)
        else {
            break;
        };
        activate(&mut active, (index, distance.signum()));
        newest = Some(index);
    }
    correct(&active, &mut step, excess);
    let (mut multipliers, mut lagrangian_gradient) =
        (vec![0.0; constraints.len()], gradient.to_vec());
    for row in &active {
        add_scaled(&mut lagrangian_gradient, row.multiplier, &row.normal);
        match multipliers.get_mut(row.index) {
            Some(multiplier) => *multiplier = row.multiplier * row.scale,
            None => {
                let axis = row.index - constraints.len();
                step[axis] = if row.scale > 0.0 { room[axis].1 } else { room[axis].0 };
            }
        }
    }
    let left: f64 = (0..constraints.len()).map(|index| breach(index, &step).abs()).sum();
    let unmoved = vec![0.0; room.len()];
    let before: f64 = (0..constraints.len()).map(|index| breach(index, &unmoved).abs()).sum();
    Solution {
        active: active.iter().map(|row| (row.index, row.scale.signum())).collect(),
        multipliers,
        lagrangian_gradient,
        inconsistent: left > INCONSISTENT_SHARE * before + INCONSISTENT_DISTANCE,
        accurate: left
            <= ACCURATE_OF_BREACH * before + ACCURATE_OF_STEP * norm(&step) + ACCURATE_DISTANCE,
        step,
    }
}

/// Gives `row` its part of the factor, below the `earlier` rows. Indices from `first_bound` on are bounds.
fn factorise(earlier: &[Active], row: &mut Active, first_bound: usize) {
    for (column, other) in earlier.iter().enumerate() {
        let product = match other.index.checked_sub(first_bound) {
            Some(axis) => other.scale * row.response[axis],
            None => dot(&other.normal, &row.response),
        };
        let known = dot(&row.factor, &other.factor[..column]);
        row.factor.push((product - known) / other.factor[column]);
    }
    let own = dot(&row.normal, &row.response);
    let softness =
        own.abs() * if row.index < first_bound { CONSTRAINT_SOFTNESS } else { BOUND_SOFTNESS };
    let pivot = (own - dot(&row.factor, &row.factor)).max(0.0) + softness;
    row.factor.push(pivot.max(f64::MIN_POSITIVE).sqrt());
}

/// Removes a row. Each later one is then a cell too long, which Givens rotations take out.
fn deactivate(active: &mut Vec<Active>, index: usize) {
    active.remove(index);
    let mut rotations: Vec<(f64, f64)> = Vec::with_capacity(active.len() - index);
    for row in &mut active[index..] {
        let cells = &mut row.factor[index..];
        let mut carried = cells[0];
        for (column, (cos, sin)) in rotations.iter().enumerate() {
            let next = cells[column + 1];
            (cells[column], carried) = (cos * carried + sin * next, cos * next - sin * carried);
        }
        let last = cells[rotations.len() + 1];
        let pivot = norm(&[carried, last]).max(last);
        cells[rotations.len()] = pivot;
        rotations.push((carried / pivot, last / pivot));
        row.factor.pop();
    }
}

/// The multipliers that cancel `excess` on every active constraint.
fn solve_multipliers(active: &[Active], excess: impl Iterator<Item = f64>) -> Vec<f64> {
    let mut solution = Vec::with_capacity(active.len());
    for ((index, row), excess) in active.iter().enumerate().zip(excess) {
        solution.push((excess - dot(&row.factor[..index], &solution)) / row.factor[index]);
    }
    for (index, row) in active.iter().enumerate().rev() {
        solution[index] /= row.factor[index];
        let share = solution[index];
        add_scaled(&mut solution[..index], -share, &row.factor);
    }
    solution
}

/// Moves the multipliers toward those that satisfy the active set, and returns whether they got
/// there. If an inequality's reaches zero on the way, that one is dropped instead.
fn update_multipliers(active: &mut Vec<Active>) -> bool {
    let wanted = solve_multipliers(active, active.iter().map(|row| row.excess));
    let blocking = (active.iter().zip(&wanted).enumerate())
        .filter(|(_, (row, wanted))| !row.equality && **wanted < 0.0)
        .map(|(index, (row, wanted))| (index, row.multiplier / (row.multiplier - wanted)))
        .min_by(|a, b| a.1.total_cmp(&b.1));
    let share = blocking.map_or(1.0, |(_, share)| share);
    for (row, wanted) in active.iter_mut().zip(wanted) {
        row.multiplier += share * (wanted - row.multiplier);
    }
    blocking.map(|(index, _)| deactivate(active, index)).is_none()
}

/// One round of iterative refinement, which takes out what softness and cancellation left.
fn correct(active: &[Active], step: &mut [f64], residual: impl Fn(&Active, &[f64]) -> f64) {
    let shares = solve_multipliers(active, active.iter().map(|row| residual(row, step)));
    for (row, share) in active.iter().zip(shares) {
        add_scaled(step, -share, &row.response);
    }
}

#[cfg(test)]
mod tests {
    use std::task::{Context, Poll, Waker};

    use super::*;
    use crate::vector::distance;

    const OPEN: [(f64, f64); 2] = [(-9.0, 9.0); 2];

    fn solved(
        apply: fn(&[f64]) -> Vec<f64>,
        gradient: &[f64],
        limits: &[Tangent],
        room: &[(f64, f64)],
        likely: &[Limit],
    ) -> Solution {
        let solving = std::pin::pin!(solve(apply, gradient, limits, room, likely));
        match solving.poll(&mut Context::from_waker(Waker::noop())) {
            Poll::Ready(solution) => solution,
            Poll::Pending => panic!("a small problem needs no pause"),
        }
    }

    fn at_most(normal: [f64; 2], limit: f64) -> Tangent {
        Tangent { normal: normal.into(), value: -limit, equality: false }
    }

    #[test]
    fn it_solves_example_16_4_of_nocedal_and_wright() {
        // Minimize (x - 1)² + (y - 2.5)², whose solution is (1.4, 1.7) with a multiplier of 0.8.
        let limits =
            [at_most([-1.0, 2.0], 2.0), at_most([1.0, 2.0], 6.0), at_most([1.0, -2.0], 2.0)];
        let halve = |v: &[f64]| v.iter().map(|v| v / 2.0).collect();
        let solution = solved(halve, &[-2.0, -5.0], &limits, &[(0.0, 9.0); 2], &[]);
        assert!(solution.accurate && distance(&solution.step, &[1.4, 1.7]) < 1e-12);
        assert!(distance(&solution.multipliers, &[0.8, 0.0, 0.0]) < 1e-9);
    }

    #[test]
    fn a_wrong_guess_at_the_active_limits_changes_nothing() {
        let limits =
            [at_most([-1.0, 2.0], 2.0), at_most([1.0, 2.0], 6.0), at_most([1.0, -2.0], 2.0)];
        let halve = |v: &[f64]| v.iter().map(|v| v / 2.0).collect();
        let solution =
            solved(halve, &[-2.0, -5.0], &limits, &[(0.0, 9.0); 2], &[(2, 1.0), (4, -1.0)]);
        assert!(solution.accurate && distance(&solution.step, &[1.4, 1.7]) < 1e-12);
    }

    #[test]
    fn an_equality_and_a_bound_hold_together() {
        let line = Tangent { equality: true, ..at_most([1.0, 1.0], 2.0) };
        let solution =
            solved(<[f64]>::to_vec, &[0.0; 2], &[line], &[(-9.0, 0.5), (-9.0, 9.0)], &[]);
        assert!(distance(&solution.step, &[0.5, 1.5]) < 1e-12);
        assert!((solution.multipliers[0] + 1.5).abs() < 1e-9);
    }

    #[test]
    fn contradictory_constraints_give_the_step_that_breaks_them_least() {
        let limits = [at_most([1.0, 0.0], 1.0), at_most([-1.0, 0.0], -3.0)];
        let solution = solved(<[f64]>::to_vec, &[0.0; 2], &limits, &OPEN, &[]);
        assert!(solution.inconsistent && distance(&solution.step, &[2.0, 0.0]) < 1e-3);
    }
}
