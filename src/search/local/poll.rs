//! The check of an optimum where the value is not smooth: at a kink, a jump, or the edge of what is
//! defined. Each axis is searched down to its last digit, and CMA-ES looks between the axes.

use std::rc::Rc;

use super::escape::is_pole;
use super::line::{Line, Side, along};
use super::{Escape, Finish, Optimum, RefineOptions, Shape, returns, sampling};
use crate::problem::{Constraint, Detail, Sample};
use crate::search::runtime::Evaluator;

/// A point that still moves after so many passes over the axes lies in a valley that they cross.
const MOST_PASSES: usize = 4;
/// How often CMA-ES and the axes take turns before the check gives up.
const MOST_TURNS: usize = 4;
/// The value's error is so many times what one last place along each axis changes.
const ERROR_PLACES: f64 = 4.0;

/// The floor of a valley that runs between the axes is so many times gentler than they show.
const OBLIQUE: f64 = 30.0;

/// Where a last place changes this share of the value and the relief, the value rises as a root of the
/// distance. A cloud's values there differ mostly by the valley's steep sides, so taking their scatter
/// for the error would tie points all along the valley.
const CUSP: f64 = 1e-8;

/// `noise` is the least change of value at `end` that is more than rounding.
pub async fn check(
    evaluator: Evaluator<'_>,
    mut end: Optimum,
    noise: f64,
    options: RefineOptions<'_>,
) -> Optimum {
    let is_equality = |kind: &Constraint| *kind != Constraint::Inequality;
    // No move along an axis keeps an equality, so none could show a fall.
    if evaluator.run.problem.constraints.iter().any(is_equality) {
        return returns::check(evaluator, end, noise, options).await;
    }
    let needs_cloud = (2..=sampling::MOST_AXES).contains(&evaluator.continuous_axes().count());
    for _ in 0..MOST_TURNS {
        let mut polled = poll_axes(evaluator, &end, noise).await;
        let has_moved = end.score.value - polled.score.value > polled.value_error + end.value_error;
        let is_sampled = end.is_sampled && !has_moved;
        if is_sampled {
            // From a kink the value rises in proportion to the distance, and so do their errors.
            let factor = (end.value_error / polled.value_error).max(OBLIQUE);
            polled.value_error =
                match polled.value_error > CUSP * (polled.score.value.abs() + options.relief) {
                    true => OBLIQUE.sqrt() * polled.value_error,
                    false => (OBLIQUE * polled.value_error).max(end.value_error),
                };
            for (error, cloud) in polled.position_error.iter_mut().zip(&end.position_error) {
                *error = (factor * *error).min(*cloud).max(OBLIQUE * *error);
            }
        }
        let is_plateau = polled.shape == Shape::Continuum && noise == 0.0;
        if polled.is_unbounded()
            || (polled.is_converged() && (is_sampled || is_plateau || !needs_cloud))
        {
            return polled;
        }
        end = sample_around(evaluator, polled, options).await;
    }
    Optimum { finish: Finish::Unconfirmed, ..end }
}

/// Runs CMA-ES from `end`, in units along which the value rises alike.
async fn sample_around(
    evaluator: Evaluator<'_>,
    end: Optimum,
    options: RefineOptions<'_>,
) -> Optimum {
    /// The cloud starts where the value rises by so many errors: wide enough to feel its way along
    /// a sharp valley, and narrow enough to stay in the basin.
    const RISE: f64 = 1e9;
    /// Its spread there, in units that leave it room to grow; and in the old ones if nothing rises.
    const SPREAD: f64 = 1e-4;
    let (axes, threshold) = (evaluator.dimensions(), RISE * end.value_error);
    let line = Line { evaluator, centre: &end.sample, multipliers: &[], threshold };
    let mut units = vec![1.0; axes];
    for axis in evaluator.continuous_axes().filter(|_| threshold > f64::MIN_POSITIVE.sqrt()) {
        if let Ok([ahead, behind]) =
            line.sides(&along(axis, axes), RISE * end.position_error[axis]).await
        {
            units[axis] = (ahead.extent().max(behind.extent()) / SPREAD).min(1.0);
        }
    }
    let view = evaluator.view.rescaled(&units, 1.0);
    let start = view.show(end.sample.clone(), evaluator.view);
    let options = RefineOptions { cutoff: f64::INFINITY, value_noise: 0.0, known: None, ..options };
    let sampled = sampling::adapt(evaluator.in_view(&view), &start, SPREAD, options).await;
    sampled.map_or(end, |sampled| Optimum {
        is_sampled: true,
        ..sampled.converted(&view, evaluator.view)
    })
}

/// Moves along each axis to its lowest point nearby, until none leads down.
async fn poll_axes(evaluator: Evaluator<'_>, end: &Optimum, noise: f64) -> Optimum {
    let (mut here, axes) = (end.sample.clone(), evaluator.dimensions());
    for _ in 0..MOST_PASSES {
        let mut found =
            Optimum { value_error: noise, ..Optimum::at(here.clone(), Finish::Converged) };
        (found.shape, found.is_sampled) = (end.shape, end.is_sampled);
        for axis in evaluator.continuous_axes() {
            let threshold = noise + f64::EPSILON * here.score.value.abs();
            let (line, direction) =
                (Line { evaluator, centre: &here, multipliers: &[], threshold }, along(axis, axes));
            let sides = match line.sides(&direction, 0.0).await {
                Ok(sides) => sides,
                Err(lower) => {
                    here = lowest_along(&line, axis, lower).await;
                    found.finish = Finish::Stalled;
                    continue;
                }
            };
            // Only a side that rises within its first step says that the optimum lies between two
            // numbers. Of two such sides, the steeper may be a jump.
            let first_rise = |side: &Side| match *side {
                Side::Rises { flat: 0.0, rise, .. } => rise,
                _ => 0.0,
            };
            let rise = first_rise(&sides[0]).min(first_rise(&sides[1]));
            if sides.iter().any(|side| first_rise(side) > 0.0) && is_pole(&line, axis).await {
                return Optimum::at(here.clone(), Finish::Unbounded(Escape::Pole, axis));
            }
            found.value_error += if rise.is_finite() { ERROR_PLACES * rise } else { 0.0 };
            found.position_error[axis] = ERROR_PLACES * sides[0].extent().max(sides[1].extent());
            if line.is_plateau(&direction, &sides) {
                found.shape = Shape::Continuum;
            }
        }
        if found.is_converged() {
            return found;
        }
    }
    let value_error = noise + f64::EPSILON * here.score.value.abs();
    Optimum { value_error, ..Optimum::at(here, Finish::Stalled) }
}

/// Golden-section search along an axis, given a point there that is `lower` than the line's centre.
async fn lowest_along(line: &Line<'_>, axis: usize, lower: Rc<Sample>) -> Rc<Sample> {
    const GOLDEN: f64 = 0.381_966_011_250_105;
    /// Enough sections to get from any bracket to the last digit, unless that is a digit of zero.
    const MOST_SECTIONS: usize = 90;
    /// Zero is then approached by this factor at a time.
    const TOWARD_ZERO: f64 = 1e-20;
    let (mut best, ends) = line.follow(lower).await;
    let at = async |z: f64| {
        let mut position = line.centre.position.clone();
        position[axis] = z;
        line.evaluator.score(position, Detail::Value).await
    };
    let mut ends = ends.map(|position| (position[axis], f64::INFINITY));
    let holds_zero =
        |ends: &[(f64, f64); 2]| ends[0].0.min(ends[1].0) <= 0.0 && ends[0].0.max(ends[1].0) >= 0.0;
    for _ in 0..MOST_SECTIONS {
        let z = best.position[axis];
        let longer = usize::from((ends[1].0 - z).abs() > (ends[0].0 - z).abs());
        let trial = z + GOLDEN * (ends[longer].0 - z);
        if trial == z || ends.iter().all(|(_, value)| value - best.score.value <= line.threshold) {
            break;
        }
        let trial = at(trial).await;
        if trial.score < best.score {
            ends[1 - longer] = (z, std::mem::replace(&mut best, trial).score.value);
        } else {
            ends[longer] = (
                trial.position[axis],
                if trial.score.is_feasible() { trial.score.value } else { f64::INFINITY },
            );
        }
    }
    for share in [0.0, TOWARD_ZERO].into_iter().filter(|_| holds_zero(&ends)) {
        while best.position[axis] != 0.0 {
            let nearer = at(share * best.position[axis]).await;
            if nearer.score > best.score {
                break;
            }
            best = nearer;
        }
    }
    best
}
