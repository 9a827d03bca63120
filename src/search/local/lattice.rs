//! Climbs along the discrete axes. After each shift, any continuous axes descend again.

use std::rc::Rc;

use rand::RngExt;
use rand::seq::SliceRandom;

use super::descent::descend;
use super::valley::Valley;
use super::{Finish, Optimum, RefineOptions, Shape};
use crate::problem::{Axis, Detail, Sample, Score};
use crate::search::runtime::Evaluator;
use crate::search::settings::Wanted;

/// Some axes, each with a number of steps to take along it.
type Shift = Vec<(usize, i64)>;

struct Climb<'a> {
    evaluator: Evaluator<'a>,
    options: RefineOptions<'a>,
    /// Whether some axes are continuous.
    is_mixed: bool,
    /// Whether those descend at every neighbour, and not only at the promising ones.
    is_thorough: bool,
    here: Optimum,
    /// The least that a neighbour's value differs by.
    least_gap: f64,
    valley: Valley,
}

pub async fn climb(
    evaluator: Evaluator<'_>,
    start: &Rc<Sample>,
    options: RefineOptions<'_>,
) -> Option<Optimum> {
    let mut climb = Climb::new(evaluator, Optimum::at(start.clone(), Finish::Converged), options);
    if climb.is_mixed {
        climb.here = descend(evaluator, start, climb.options).await?;
    }
    Some(climb.run().await)
}

/// Climbs on from `end` until no neighbour is better, even with its continuous axes retuned.
pub async fn climb_thoroughly(
    evaluator: Evaluator<'_>,
    end: Optimum,
    options: RefineOptions<'_>,
) -> Optimum {
    let mut climb = Climb { is_thorough: true, ..Climb::new(evaluator, end, options) };
    if !climb.is_mixed {
        climb.here.finish = Finish::Converged;
    }
    climb.run().await
}

/// Single steps along two axes at once, which follow a valley or a constraint.
fn pair_shifts(evaluator: Evaluator, strides: &[(usize, i64)]) -> Vec<Shift> {
    /// All the pairs of ten axes. Of more, a random choice is tried.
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

impl<'a> Climb<'a> {
    fn new(evaluator: Evaluator<'a>, here: Optimum, options: RefineOptions<'a>) -> Self {
        let (options, is_mixed) = (
            RefineOptions { known: None, ..options },
            evaluator.continuous_axes().next().is_some(),
        );
        Self {
            evaluator,
            options,
            is_mixed,
            is_thorough: false,
            here,
            least_gap: f64::INFINITY,
            valley: Valley::default(),
        }
    }

    async fn run(mut self) -> Optimum {
        /// A stride doubles while it gains, and then shrinks by this factor until it is one step.
        const SHRINKING: i64 = 3;
        /// A black box's values tie within this share of the least gap to a neighbour's.
        const TIE_SHARE: f64 = 1e-12;
        let (evaluator, first_step) = (self.evaluator, self.options.first_step);
        let first_stride = |(index, axis): (usize, &Axis)| {
            let in_window = axis.levels? as f64 / (axis.high - axis.low);
            Some((index, ((in_window * first_step / 2.0) as i64).max(1)))
        };
        let mut strides: Shift =
            evaluator.axes().iter().enumerate().filter_map(first_stride).collect();
        loop {
            let mut is_moving = false;
            strides.shuffle(&mut *evaluator.rng());
            for (axis, stride) in &mut strides {
                let mut gained = false;
                while self.try_shifts(vec![vec![(*axis, *stride)], vec![(*axis, -*stride)]]).await {
                    *stride =
                        stride.saturating_mul(1 + i64::from(std::mem::replace(&mut gained, true)));
                }
                is_moving |= gained || *stride > 1;
                *stride = (*stride / SHRINKING).max(1);
            }
            if !is_moving {
                // A small lattice is answered from memory, which holds no gradients.
                let is_guided = evaluator.has_gradients()
                    && !self.is_mixed
                    && strides.len() > 1
                    && !evaluator.space().is_small();
                let has_gained = match is_guided {
                    true => self.try_valley().await,
                    false => self.try_shifts(pair_shifts(evaluator, &strides)).await,
                };
                if !has_gained && !self.try_shifts(self.leaps()).await {
                    break;
                }
            }
        }
        if !self.is_mixed {
            let by_gap = if self.least_gap.is_finite() { TIE_SHARE * self.least_gap } else { 0.0 };
            self.here.value_error = self.here.sample.rounding.unwrap_or(by_gap);
            self.here.shape =
                if self.least_gap <= self.here.value_error { Shape::Flat } else { Shape::Isolated };
        }
        self.here
    }

    /// Where variables have few values, as places or colours do, order means little. These shifts
    /// give one variable any other value, or make two exchange theirs.
    fn leaps(&self) -> Vec<Shift> {
        /// The numbers of values, and of axes, for which that is worth its calls.
        const LEVELS: std::ops::RangeInclusive<u64> = 3..=16;
        const AXES: std::ops::RangeInclusive<usize> = 4..=16;
        let (axes, here) = (self.evaluator.axes(), self.here.position());
        // Whoever wants every local optimum wants those that a leap would leave, too.
        let is_wanted = self.evaluator.run.settings.optima == Wanted::Best;
        if self.is_mixed || !is_wanted || !AXES.contains(&axes.len()) {
            return Vec::new();
        }
        let place = |(index, axis): (usize, &Axis)| {
            let levels = axis.levels.filter(|levels| LEVELS.contains(levels))?;
            let level = (here[index] - axis.low) / (axis.high - axis.low) * levels as f64;
            Some((index, (level as i64).min(levels as i64 - 1), levels as i64))
        };
        let places: Vec<_> = axes.iter().enumerate().filter_map(place).collect();
        let mut shifts = Vec::new();
        for (rank, &(axis, level, levels)) in places.iter().enumerate() {
            let far = (0..levels).filter(|other| (other - level).abs() > 1);
            shifts.extend(far.map(|other| vec![(axis, other - level)]));
            let alike = places[..rank].iter().filter(|other| other.2 == levels);
            shifts.extend(
                alike.map(|&(other, its, _)| vec![(axis, its - level), (other, level - its)]),
            );
        }
        shifts
    }

    /// Returns whether a walk along the valley that `here` lies in has gained.
    async fn try_valley(&mut self) -> bool {
        let (start, score) = (&self.here.sample, self.here.score);
        let gap = if self.least_gap.is_finite() { self.least_gap } else { 0.0 };
        let rim = Score { value: score.value + gap, ..score };
        let Some(better) = self.valley.walk(self.evaluator, start, rim).await else { return false };
        (self.here, self.least_gap) = (Optimum::at(better, Finish::Converged), f64::INFINITY);
        true
    }

    /// Takes the first of `shifts` that gains, trying the likeliest first. Returns whether one did.
    async fn try_shifts(&mut self, shifts: Vec<Shift>) -> bool {
        /// Of the neighbours that the multipliers do not expect to gain, so many descend anyway.
        const LONG_SHOTS: usize = 2;
        let (space, axes) = (self.evaluator.space(), self.evaluator.axes());
        let shifted = |shift: Shift| {
            let mut position = self.here.position().to_vec();
            for (axis, steps) in shift {
                position[axis] = space.stepped(&axes[axis], position[axis], steps);
            }
            Some(position).filter(|position| position != self.here.position())
        };
        let is_single = shifts.iter().all(|shift| shift.len() == 1);
        let mut neighbours = self
            .evaluator
            .score_all(shifts.into_iter().filter_map(shifted).collect(), Detail::Value)
            .await;
        neighbours.retain(|neighbour| neighbour.score.is_defined());
        let (score, multipliers) = (self.here.score, self.here.multipliers.clone());
        let expected = |sample: &Sample| match multipliers.is_empty() || !score.is_feasible() {
            true => sample.score,
            false => Score::feasible(sample.lagrangian(&multipliers)),
        };
        neighbours.sort_by(|a, b| expected(a).order(expected(b)));
        if self.is_mixed && !(self.is_thorough && is_single) {
            let promising = neighbours.partition_point(|neighbour| expected(neighbour) < score);
            neighbours.truncate(promising + LONG_SHOTS);
        }
        for neighbour in neighbours {
            let mut there = Optimum::at(neighbour, Finish::Converged);
            if self.is_mixed {
                let cutoff = if score.is_feasible() {
                    score.value.min(self.options.cutoff)
                } else {
                    self.options.cutoff
                };
                let options = RefineOptions {
                    cutoff,
                    inverse_curvature: self.here.inverse_curvature,
                    ..self.options
                };
                let Some(retuned) = descend(self.evaluator, &there.sample, options).await else {
                    continue;
                };
                there = retuned;
            }
            if there.score < score && !(self.is_mixed && there.ties(&self.here, None)) {
                (self.here, self.least_gap) = (there, f64::INFINITY);
                return true;
            }
            if there.score.is_feasible() {
                self.least_gap = self.least_gap.min((there.score.value - score.value).abs());
            }
        }
        false
    }
}
