//! Climbs along the discrete axes. After each move, the continuous axes descend again.

use std::rc::Rc;

use rand::RngExt;
use rand::seq::SliceRandom;

use super::Brief;
use super::descent::descend;
use crate::problem::Sample;
use crate::search::archive::{Finish, Optimum};
use crate::search::probe::Probe;

/// Steps along some axes, taken together.
type Move = Vec<(usize, i64)>;

struct Climb<'a> {
    probe: Probe<'a>,
    brief: Brief<'a>,
    mixed: bool,
    here: Optimum,
    /// The least that a neighbour's value differs by: the scale on which ties are judged.
    closest: f64,
}

pub async fn climb(probe: Probe<'_>, start: &Rc<Sample>, brief: Brief<'_>) -> Option<Optimum> {
    let axes = probe.space().axes();
    let stride = |(axis, levels): (usize, Option<u64>)| {
        Some((axis, ((levels? as f64 * brief.reach / 2.0) as i64).max(1)))
    };
    let mut strides: Move = axes.iter().map(|a| a.levels).enumerate().filter_map(stride).collect();
    let mixed = strides.len() < axes.len();
    let here = Optimum::at(start.clone(), Finish::Converged);
    let brief = Brief { archive: None, ..brief };
    let mut climb = Climb { probe, brief, mixed, here, closest: f64::INFINITY };
    if mixed {
        climb.here = descend(probe, start, brief).await?;
    }
    loop {
        let mut moving = false;
        strides.shuffle(&mut *probe.rng());
        for (axis, stride) in &mut strides {
            let mut gained = false;
            while climb.try_moves(vec![vec![(*axis, *stride)], vec![(*axis, -*stride)]]).await {
                *stride =
                    stride.saturating_mul(1 + i64::from(std::mem::replace(&mut gained, true)));
            }
            moving |= gained || *stride > 1;
            *stride = (*stride / 3).max(1);
        }
        if !moving && !climb.try_moves(pair_moves(probe, &strides)).await {
            break;
        }
    }
    if climb.here.is_converged() && climb.closest.is_finite() {
        climb.here.error += 1e-12 * climb.closest;
    }
    Some(climb.here)
}

/// Single steps along two axes at once, which follow a valley or a constraint.
fn pair_moves(probe: Probe, strides: &[(usize, i64)]) -> Vec<Move> {
    const MOST_PAIRS: usize = 45;
    let count = strides.len();
    let pairs: Vec<(usize, usize)> = if count * (count - 1) / 2 <= MOST_PAIRS {
        (0..count).flat_map(|a| (0..a).map(move |b| (a, b))).collect()
    } else {
        let mut rng = probe.rng();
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
    /// Takes the best of `moves` if it gains. Returns whether it did.
    async fn try_moves(&mut self, moves: Vec<Move>) -> bool {
        let space = self.probe.space();
        let moved = |steps: Move| {
            let mut position = self.here.position().to_vec();
            for (axis, steps) in steps {
                position[axis] =
                    space.axis_domain(&space.axes()[axis]).stepped(position[axis], steps);
            }
            Some(position).filter(|position| position != self.here.position())
        };
        let positions = moves.into_iter().filter_map(moved).collect();
        let mut neighbours = self.probe.score_all(positions, false).await;
        neighbours.sort_by(|a, b| a.score.order(b.score));
        for neighbour in neighbours.into_iter().filter(|neighbour| neighbour.score.is_defined()) {
            let level = self.here.level;
            let mut there = Optimum::at(neighbour, Finish::Converged);
            if self.mixed {
                let bar = if level.is_feasible() {
                    level.value.min(self.brief.bar)
                } else {
                    self.brief.bar
                };
                let brief = Brief { bar, softness: self.here.softness, ..self.brief };
                there = descend(self.probe, &there.sample, brief).await.unwrap_or(there);
            }
            if there.level < level && !(self.mixed && there.ties(&self.here, None)) {
                (self.here, self.closest) = (there, f64::INFINITY);
                return true;
            }
            self.closest = self.closest.min((there.level.value - level.value).abs());
        }
        false
    }
}
