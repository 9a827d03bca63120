//! Takes a point that only just breaks its constraints to the nearest one that meets them.
//!
//! A descent's model of the curvature can grow too uneven for the last digits. These steps need none.

use std::rc::Rc;

use super::merit::Merit;
use super::newton::stepped;
use super::qp;
use crate::problem::{Detail, Sample};
use crate::search::runtime::Evaluator;

/// Newton's method needs two or three. The rest are for widening the margins.
const MOST_STEPS: usize = 8;
/// A point that needs a longer step is not just outside.
const LONGEST: f64 = 1e-2;
/// A position this near a bound is put on it: where all of an equality's terms should vanish, its
/// tolerance does too.
const ON_BOUND: f64 = 1e-11;

/// `here` has its exact gradients.
pub async fn restore(evaluator: Evaluator<'_>, mut here: Rc<Sample>) -> Option<Rc<Sample>> {
    let (axes, mut merit) = (evaluator.axes(), Merit::new(evaluator));
    let held: Vec<bool> = axes.iter().map(|a| a.levels.is_some() || a.low == a.high).collect();
    let mut active = Vec::new();
    for _ in 0..MOST_STEPS {
        let tangents = merit.linearise(&here, &held);
        let room: Vec<_> =
            axes.iter().zip(&here.position).map(|(a, z)| (a.low - z, a.high - z)).collect();
        let solution =
            qp::solve(<[f64]>::to_vec, &vec![0.0; axes.len()], &tangents, &room, &active).await;
        if solution.inconsistent || !solution.step.iter().all(|d| d.abs() < LONGEST) {
            return None;
        }
        let mut position = stepped(&here.position, &solution.step, 1.0);
        for (z, axis) in position.iter_mut().zip(axes) {
            *z = [axis.low, axis.high]
                .into_iter()
                .find(|end| (end - *z).abs() < ON_BOUND)
                .unwrap_or(*z);
        }
        here = evaluator.score(position, Detail::Gradients).await;
        if here.score.is_feasible() || here.gradients.is_empty() {
            break;
        }
        merit.widen_margins();
        active = solution.active;
    }
    here.score.is_feasible().then_some(here)
}
