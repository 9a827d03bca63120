//! Climbs along the discrete axes. After each move, the continuous axes descend again.

use std::rc::Rc;

use rand::seq::SliceRandom;
use rand::{Rng, RngExt};

use super::descent::descend;
use super::{Finish, Optimum, RefineOptions};
use crate::problem::{Axis, Sample};
use crate::search::runtime::Evaluator;

/// Steps along some axes, taken together.
type Move = Vec<(usize, i64)>;

struct Climb<'a> {
    evaluator: Evaluator<'a>,
    options: RefineOptions<'a>,
    mixed: bool,
    here: Optimum,
    /// The least that a neighbour's value differs by: the scale on which ties are judged.
    closest: f64,
}

pub async fn climb(
    evaluator: Evaluator<'_>,
    start: &Rc<Sample>,
    options: RefineOptions<'_>,
) -> Option<Optimum> {
    let axes = evaluator.axes();
    let stride = |(axis, levels): (usize, Option<u64>)| {
        Some((axis, ((levels? as f64 * options.first_step / 2.0) as i64).max(1)))
    };
    let mut strides: Move = axes.iter().map(|a| a.levels).enumerate().filter_map(stride).collect();
    let mixed = strides.len() < axes.len();
    let here = Optimum::at(start.clone(), Finish::Converged);
    let options = RefineOptions { known: None, ..options };
    let mut climb = Climb { evaluator, options, mixed, here, closest: f64::INFINITY };
    if mixed {
        climb.here = descend(evaluator, start, options).await?;
    }
    loop {
        let mut moving = false;
        strides.shuffle(&mut *evaluator.rng());
        for (axis, stride) in &mut strides {
            let mut gained = false;
            while climb.try_moves(vec![vec![(*axis, *stride)], vec![(*axis, -*stride)]]).await {
                *stride =
                    stride.saturating_mul(1 + i64::from(std::mem::replace(&mut gained, true)));
            }
            moving |= gained || *stride > 1;
            *stride = (*stride / 3).max(1);
        }
        if !moving {
            let guided = evaluator.has_gradients() && !mixed && strides.len() > 1;
            let moves =
                if guided { climb.level_moves().await } else { pair_moves(evaluator, &strides) };
            if !climb.try_moves(moves).await {
                break;
            }
        }
    }
    if climb.here.is_converged() && climb.closest.is_finite() {
        climb.here.value_error += 1e-12 * climb.closest;
    }
    Some(climb.here)
}

/// Single steps along two axes at once, which follow a valley or a constraint.
fn pair_moves(evaluator: Evaluator, strides: &[(usize, i64)]) -> Vec<Move> {
    const MOST_PAIRS: usize = 45;
    let count = strides.len();
    let pairs: Vec<(usize, usize)> = if count * (count - 1) / 2 <= MOST_PAIRS {
        (0..count).flat_map(|a| (0..a).map(move |b| (a, b))).collect()
    } else {
        let mut rng = evaluator.rng();
        let mut partner = |a: usize| (a + rng.random_range(1..count)) % count;
        (0..count.max(MOST_PAIRS)).map(|a| (a % count, partner(a))).collect()
    };
    let signed = |(a, b): (usize, usize)| {
        [(1, 1), (1, -1), (-1, 1), (-1, -1)]
            .map(|(s, t)| vec![(strides[a].0, s), (strides[b].0, t)])
    };
    pairs.into_iter().flat_map(signed).collect()
}

impl Climb<'_> {
    /// Moves of a few steps along a few axes that the tangents say are feasible and only just
    /// downhill. Where every single step is uphill, these stay on the floor of a narrow valley.
    async fn level_moves(&self) -> Vec<Move> {
        const KEPT: usize = 24;
        const DRAWN: usize = 300;
        let (here, space) =
            (self.evaluator.score(self.here.position().into(), true).await, self.evaluator.space());
        let step = |(axis, &z): (&Axis, &f64)| {
            let [up, down] = [1, -1].map(|way| (space.axis_domain(axis).stepped(z, way) - z).abs());
            up.max(down)
        };
        let steps: Vec<f64> = space.axes().iter().zip(&here.position).map(step).collect();
        let change = |output: usize, steps_taken: &[(usize, i64)]| {
            let by_axis =
                |g: &[f64]| steps_taken.iter().map(|&(a, k)| g[a] * steps[a] * k as f64).sum();
            here.gradient(output).map_or(0.0, by_axis)
        };
        let (mut rng, mut moves) = (self.evaluator.rng(), Vec::with_capacity(DRAWN));
        for _ in 0..DRAWN {
            // One draw, taken apart, is several times faster than a draw for each choice.
            let mut digits = rng.next_u64();
            let mut digit = |base: usize| {
                let wide = u128::from(digits) * base as u128;
                digits = wide as u64;
                (wide >> 64) as usize
            };
            let reach = 1 + digit(4);
            let mut taken =
                [(); 3].map(|()| (digit(steps.len()), digit(2 * reach + 1) as i64 - reach as i64));
            if change(0, &taken) > 0.0 {
                taken.iter_mut().for_each(|(_, count)| *count = -*count);
            }
            let mut constraints = here.constraints.iter().enumerate();
            let fall = -change(0, &taken);
            let distinct =
                taken[0].0 != taken[1].0 && taken[1].0 != taken[2].0 && taken[0].0 != taken[2].0;
            if (distinct || steps.len() == 2)
                && fall > 0.0
                && constraints.all(|(index, c)| c + change(1 + index, &taken) <= c.max(0.0))
            {
                moves.push((fall, taken));
            }
        }
        moves.sort_unstable_by(|a, b| a.0.total_cmp(&b.0));
        moves.dedup_by(|a, b| a.0 == b.0);
        moves.into_iter().take(KEPT).map(|(_, taken)| taken.into()).collect()
    }

    /// Takes the best of `moves` if it gains. Returns whether it did.
    async fn try_moves(&mut self, moves: Vec<Move>) -> bool {
        let space = self.evaluator.space();
        let moved = |steps: Move| {
            let mut position = self.here.position().to_vec();
            for (axis, steps) in steps {
                position[axis] =
                    space.axis_domain(&space.axes()[axis]).stepped(position[axis], steps);
            }
            Some(position).filter(|position| position != self.here.position())
        };
        let positions = moves.into_iter().filter_map(moved).collect();
        let mut neighbours = self.evaluator.score_all(positions, false).await;
        neighbours.sort_by(|a, b| a.score.order(b.score));
        for neighbour in neighbours.into_iter().filter(|neighbour| neighbour.score.is_defined()) {
            let level = self.here.score;
            let mut there = Optimum::at(neighbour, Finish::Converged);
            if self.mixed {
                let cutoff = if level.is_feasible() {
                    level.value.min(self.options.cutoff)
                } else {
                    self.options.cutoff
                };
                let options = RefineOptions {
                    cutoff,
                    inverse_curvature: self.here.inverse_curvature,
                    ..self.options
                };
                there = descend(self.evaluator, &there.sample, options).await.unwrap_or(there);
            }
            if there.score < level && !(self.mixed && there.ties(&self.here, None)) {
                (self.here, self.closest) = (there, f64::INFINITY);
                return true;
            }
            self.closest = self.closest.min((there.score.value - level.value).abs());
        }
        false
    }
}
