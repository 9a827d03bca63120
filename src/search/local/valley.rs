//! Walks the floor of a narrow valley through a lattice, where every single step is uphill. The walk
//! never returns to a point, and may rise as long as it stays below those single steps (tabu search).

use std::rc::Rc;

use rand::Rng;
use rustc_hash::FxHashSet;

use crate::problem::{Axis, Detail, Sample, Score, key};
use crate::search::runtime::Evaluator;

/// The axes that one shift moves along.
const WIDTH: usize = 4;

#[derive(Default)]
pub struct Valley {
    visited: FxHashSet<Box<[u64]>>,
}

impl Valley {
    /// A point that is better than `start`, if a walk that stays below `rim` finds one.
    pub async fn walk(
        &mut self,
        evaluator: Evaluator<'_>,
        start: &Rc<Sample>,
        rim: Score,
    ) -> Option<Rc<Sample>> {
        /// Longer walks find more in a valley whose floor is all but random, and delay other starts.
        const MOST_STRIDES: usize = 150;
        let mut here = start.clone();
        self.visited.insert(key(&start.position));
        for _ in 0..MOST_STRIDES {
            here = evaluator.score(here.position.clone(), Detail::Gradients).await;
            let mut ahead = level_neighbours(evaluator, &here);
            ahead.retain(|position| self.visited.insert(key(position)));
            let ahead = evaluator.score_all(ahead, Detail::Value).await;
            here = ahead.into_iter().min_by(|a, b| a.score.order(b.score))?;
            if here.score < start.score {
                return Some(here);
            } else if here.score >= rim {
                break;
            }
        }
        None
    }
}

/// Positions a few steps away along several axes, which the slopes say are feasible and only just downhill.
fn level_neighbours(evaluator: Evaluator, here: &Sample) -> Vec<Vec<f64>> {
    /// So many are drawn, which costs time, and the most level are kept, which costs calls.
    const DRAWN: usize = 48;
    const KEPT: usize = 14;
    /// The most steps along an axis at random, and along the last, which makes up for the others.
    const MOST_STEPS: (usize, f64) = (2, 4.0);
    let (space, axes) = (evaluator.space(), evaluator.axes());
    let step = |(axis, &z): (&Axis, &f64)| {
        let [up, down] = [1, -1].map(|way| (space.stepped(axis, z, way) - z).abs());
        up.max(down)
    };
    let steps: Vec<f64> = axes.iter().zip(&here.position).map(step).collect();
    let change = |output: usize, shift: &[(usize, f64)]| {
        let by_axis = |slopes: &[f64]| shift.iter().map(|&(a, k)| slopes[a] * steps[a] * k).sum();
        here.gradient(output).map_or(0.0, by_axis)
    };
    let (mut rng, mut order) = (evaluator.rng(), Vec::from_iter(0..axes.len()));
    let (width, mut shifts) = (WIDTH.min(axes.len()), Vec::with_capacity(DRAWN));
    for _ in 0..DRAWN {
        // One draw, taken apart, is several times faster than a draw for each choice.
        let mut digits = rng.next_u64();
        let mut digit = |base: usize| {
            let wide = u128::from(digits) * base as u128;
            digits = wide as u64;
            (wide >> u64::BITS) as usize
        };
        let mut shift = [(0, 0.0); WIDTH];
        for place in 0..width {
            order.swap(place, place + digit(axes.len() - place));
            shift[place] = (order[place], digit(2 * MOST_STEPS.0 + 1) as f64 - MOST_STEPS.0 as f64);
        }
        let last = width - 1;
        let making_up = -change(0, &shift[..last]) / change(0, &[(shift[last].0, 1.0)]);
        if making_up.is_finite() {
            shift[last].1 = making_up.round().clamp(-MOST_STEPS.1, MOST_STEPS.1);
        }
        let rise = change(0, &shift);
        shift.iter_mut().for_each(|(_, count)| *count *= -rise.signum());
        let is_inside = |&(axis, count): &(usize, f64)| {
            (axes[axis].low..=axes[axis].high)
                .contains(&(here.position[axis] + count * steps[axis]))
        };
        let is_kept = |(index, c): (usize, &f64)| c + change(1 + index, &shift) <= c.max(0.0);
        if rise != 0.0
            && shift.iter().all(is_inside)
            && here.constraints.iter().enumerate().all(is_kept)
        {
            shifts.push((rise.abs(), shift));
        }
    }
    shifts.sort_unstable_by(|a, b| a.0.total_cmp(&b.0));
    let shifted = |(_, shift): (f64, [(usize, f64); WIDTH])| {
        let mut position = here.position.clone();
        for &(axis, count) in &shift[..width] {
            position[axis] = space.stepped(&axes[axis], position[axis], count as i64);
        }
        position
    };
    shifts.into_iter().take(KEPT).map(shifted).collect()
}
