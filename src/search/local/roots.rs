//! Newton's method for equations, and for any sum of squares that may reach zero.
//!
//! The residuals stay apart. Each is divided by the size of its own gradient, so the step does not
//! depend on their units, and it is solved for by QR, which does not square the condition number.

use std::rc::Rc;

use nalgebra::{DMatrix, DVector};

use super::{Finish, Optimum, Shape};
use crate::problem::{Detail, Residuals, Sample};
use crate::search::runtime::Evaluator;
use crate::vector::{difference, dot, norm};

/// From far away, a polynomial of degree k loses only 1/k of the distance in a step.
const MOST_STEPS: usize = 150;
/// A step is shortened by this factor, up to so many times, until the residuals shrink.
const BACKTRACKING: f64 = 0.3;
const MOST_TRIALS: usize = 5;
/// There is no root nearby after so many steps in a row that each left this share of the residuals.
/// More patience finds roots along curved valleys, and is wasted at every minimum that is none.
const MOST_SLOW_STEPS: usize = 5;
const SLOW_SHARE: f64 = 0.9;
/// Damps the step where the columns, each of length 1, are dependent to within this.
const DAMPING: f64 = 1e-12;
/// A root is simple if every pivot is above this. Otherwise it may be multiple, or on a curve.
const REGULAR: f64 = 1e-5;

/// Around a multiple root, terms cancel to the last digit over up to this share of the box.
pub const WIDTH_OF_MULTIPLE_ROOT: f64 = 1e-6;

/// The linearised equations at one point, scaled and factorized.
pub struct Linearisation {
    rows: Vec<f64>,
    columns: Vec<f64>,
    q: DMatrix<f64>,
    r: DMatrix<f64>,
}

impl Linearisation {
    /// `jacobian` is given row by row. The `held` axes do not move.
    pub fn new(jacobian: &[f64], held: &[bool]) -> Self {
        let (axes, count) = (held.len(), jacobian.len() / held.len());
        let cell =
            |i: usize, j: usize| if i < count && !held[j] { jacobian[i * axes + j] } else { 0.0 };
        let mut matrix = DMatrix::from_fn(count + axes, axes, cell);
        let inverse = |size: f64| if size.is_normal() { size.recip() } else { 1.0 };
        let moving = held.iter().filter(|held| !**held).count();
        let (mut rows, mut columns) = (vec![1.0; count], vec![1.0; axes]);
        // Rows and columns are brought to size 1 in turn, twice, as each spoils the other a little.
        for _ in 0..2 {
            for (scale, mut row) in rows.iter_mut().zip(matrix.row_iter_mut()) {
                let factor = inverse(row.amax());
                *scale *= factor;
                row *= factor;
            }
            // With fewer equations than axes, the columns' scales would decide where the step goes.
            for (scale, mut column) in
                columns.iter_mut().zip(matrix.column_iter_mut()).filter(|_| count >= moving)
            {
                let factor = inverse(column.amax());
                *scale *= factor;
                column *= factor;
            }
        }
        (0..axes)
            .for_each(|axis| matrix[(count + axis, axis)] = if held[axis] { 1.0 } else { DAMPING });
        let (q, r) = matrix.qr().unpack();
        Self { rows, columns, q: q.rows(0, count).into(), r }
    }

    fn scaled(&self, residuals: &[f64]) -> DVector<f64> {
        DVector::from_fn(self.rows.len(), |i, _| self.rows[i] * residuals[i])
    }

    /// The step that cancels as much of `residuals` as it can, and the share of them that it does.
    pub fn step(&self, residuals: &[f64]) -> Option<(Vec<f64>, f64)> {
        let scaled = self.scaled(residuals);
        let projected = self.q.tr_mul(&scaled);
        let step = self.r.solve_upper_triangular(&projected)?;
        let step: Vec<f64> = step.iter().zip(&self.columns).map(|(d, scale)| -d * scale).collect();
        step.iter().all(|d| d.is_finite()).then(|| (step, projected.norm() / scaled.norm()))
    }

    /// How far a simple root may lie along each axis, if the residuals have these errors.
    fn root_errors(&self, errors: &[f64]) -> Option<Vec<f64>> {
        let is_simple = self.r.diagonal().iter().all(|pivot| pivot.abs() > REGULAR);
        let inverse = is_simple.then(|| self.r.solve_upper_triangular(&self.q.transpose()))??;
        Some(
            (inverse.abs() * self.scaled(errors))
                .iter()
                .zip(&self.columns)
                .map(|(e, scale)| e * scale)
                .collect(),
        )
    }
}

/// Returns a root, or else the lowest point that it met on the way.
pub async fn solve(evaluator: Evaluator<'_>, start: &Rc<Sample>) -> Result<Optimum, Rc<Sample>> {
    /// Where a step could cancel less than this share of the residuals, they are at their least.
    const LEAST_CANCELLED: f64 = 0.1;
    let mut here = evaluator.score(start.position.clone(), Detail::Residuals).await;
    let held: Vec<bool> = evaluator.axes().iter().map(|axis| axis.levels.is_some()).collect();
    let (mut lowest, mut last_step, mut slow_steps) = (here.clone(), Vec::new(), 0);
    let mut rate = 0.0;
    for _ in 0..MOST_STEPS {
        let Some(residuals) = here.residuals.as_deref() else { break };
        let model = Linearisation::new(&residuals.jacobian, &held);
        if residuals.vanish() {
            return if here.score.is_feasible() {
                Ok(root(evaluator, &here, &model, rate))
            } else {
                Err(lowest)
            };
        }
        let Some((step, _)) = model.step(&residuals.values).filter(|step| step.1 > LEAST_CANCELLED)
        else {
            break;
        };
        let size = |sample: &Sample| {
            sample.residuals.as_ref().map_or(f64::INFINITY, |r| {
                if r.vanish() { 0.0 } else { model.scaled(&r.values).norm() }
            })
        };
        rate = if last_step.is_empty() { 0.0 } else { norm(&step) / norm(&last_step) };
        let shortened = (0..MOST_TRIALS as i32).map(|turn| BACKTRACKING.powi(turn));
        let mut next = None;
        for share in leap(&step, &last_step).into_iter().chain(shortened) {
            let trial = evaluator
                .score(super::newton::stepped(&here.position, &step, share), Detail::Residuals)
                .await;
            if size(&trial) < size(&here) {
                next = Some(trial);
                break;
            }
        }
        let Some(next) = next else { break };
        slow_steps = if size(&next) > SLOW_SHARE * size(&here) { slow_steps + 1 } else { 0 };
        last_step = difference(&next.position, &here.position);
        here = next;
        if here.score < lowest.score {
            lowest = here.clone();
        }
        if slow_steps == MOST_SLOW_STEPS {
            break;
        }
    }
    // Steps only ever approach a root at the edge of what is defined, as that of sqrt(x) == x at 0.
    if let Some(position) = toward_zero(&start.position, &here.position) {
        let edge = evaluator.score(position, Detail::Residuals).await;
        if let Some(residuals) =
            edge.residuals.as_deref().filter(|own| own.vanish() && edge.score.is_feasible())
        {
            return Ok(root(
                evaluator,
                &edge,
                &Linearisation::new(&residuals.jacobian, &held),
                1.0,
            ));
        }
    }
    Err(lowest)
}

/// `now`, with zero for each position that has lost nearly all of its size since `before`, if any has.
pub fn toward_zero(before: &[f64], now: &[f64]) -> Option<Vec<f64>> {
    const LEFT: f64 = 0.01;
    let snapped = |(&now, was): (&f64, &f64)| if now.abs() < LEFT * was.abs() { 0.0 } else { now };
    Some(now.iter().zip(before).map(snapped).collect()).filter(|position| position != now)
}

/// Toward a multiple root, or from far outside a cluster of roots, steps shrink by a steady factor
/// along one line. This gives the multiple of `step` that is the sum of all such steps (Aitken).
fn leap(step: &[f64], last: &[f64]) -> Option<f64> {
    /// The least cosine between the steps, and the range of that factor.
    const PARALLEL: f64 = 0.999_9;
    const FACTORS: std::ops::Range<f64> = 0.4..0.95;
    let factor = dot(step, last) / dot(last, last);
    (FACTORS.contains(&factor) && factor * norm(last) > PARALLEL * norm(step))
        .then(|| 1.0 / (1.0 - factor))
}

/// A simple root needs no further check. `rate` is how much the last step shrank.
fn root(evaluator: Evaluator, at: &Rc<Sample>, model: &Linearisation, rate: f64) -> Optimum {
    /// Steps toward a simple root shrink by far more than this at the end.
    const FAST: f64 = 0.01;
    /// Two ends within so many of their errors are one root.
    const SAFETY: f64 = 4.0;
    let mut found = Optimum { is_root: true, ..Optimum::at(at.clone(), Finish::Rested) };
    let Some(Residuals { rounding, jacobian, weights, .. }) = at.residuals.as_deref() else {
        return found;
    };
    let curvature = |axis| {
        let slopes = jacobian.iter().skip(axis).step_by(evaluator.dimensions()).zip(weights.iter());
        let squares = slopes
            .filter(|(slope, _)| **slope != 0.0)
            .map(|(slope, weight)| weight * slope * slope);
        2.0 * squares.sum::<f64>() / evaluator.view.value_unit
    };
    if !evaluator.run.problem.seeks_roots {
        let sections = super::Section::all(evaluator, at, curvature).into_iter();
        found.sections = sections.filter(|section| curvature(section.axis) > 0.0).collect();
        // The value is a constant and the squares, which are all within their rounding. That of equations is exactly 0.
        found.value_error = (SAFETY * Residuals::ROUNDINGS).powi(2) * at.rounding.unwrap_or(0.0);
    }
    let allowed: Vec<f64> =
        rounding.iter().map(|error| SAFETY * Residuals::ROUNDINGS * error).collect();
    match model.root_errors(&allowed) {
        Some(errors) if rate < FAST && !evaluator.has_discrete_axes() => {
            (found.finish, found.position_error) = (Finish::Converged, errors)
        }
        Some(_) => {}
        None => found.shape = Shape::Flat,
    }
    found
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::vector::distance;

    #[test]
    fn a_step_solves_linear_equations_whatever_their_units() {
        // 1e15·(x + y) = 3e15 and 1e-15·(x - y) = -1e-15 hold at (1, 2).
        let model = Linearisation::new(&[1e15, 1e15, 1e-15, -1e-15], &[false; 2]);
        let (step, cancelled) = model.step(&[-3e15, 1e-15]).unwrap();
        assert!(distance(&step, &[1.0, 2.0]) < 1e-12 && cancelled > 0.999);
    }

    #[test]
    fn equations_that_say_the_same_have_no_simple_root() {
        assert!(
            Linearisation::new(&[1.0, 1.0, 2.0, 2.0], &[false; 2]).root_errors(&[1.0; 2]).is_none()
        );
    }
}
