//! Checks that a refinement has ended at an optimum, and finishes it if not. Only a point that
//! passes is called converged, and only the errors measured here decide ties and sameness.
//!
//! A smooth basin's curvature gives each direction a length, in any units. A descent in those must
//! gain nothing, and the value must rise both ways along each direction whose curvature is in doubt.

use std::rc::Rc;

use super::bowl::Bowl;
use super::curvature::{self, Curvature};
use super::line::{Line, Side};
use super::merit::rounding_of;
use super::scaling::balanced_view;
use super::{
    Finish, Optimum, RefineOptions, Section, Shape, descent, escape, grain, lattice, poll,
};
use crate::problem::{Detail, Sample};
use crate::search::runtime::Evaluator;
use crate::vector::{add_scaled, norm};

/// Each round may gain sixteen digits, so more are needed only on the way to infinity.
const MOST_ROUNDS: usize = 12;
/// A change of value is measurable from so many rounding errors on. Fewer tells closer values and
/// closer optima apart, and lets rounding split more ties.
pub const MEASURABLE: f64 = 4.0;
/// A position is uncertain as far as the value rises by so many measurable changes.
const UNCERTAIN_RISE: f64 = 8.0;

enum Round {
    Passed(Optimum),
    /// A lower point, which must be measured afresh.
    Moved(Optimum),
    /// Slopes do not describe this place. It has this rounding error.
    NotSmooth(Optimum, f64),
}

pub async fn check(evaluator: Evaluator<'_>, end: Optimum, options: RefineOptions<'_>) -> Optimum {
    let is_constrained = !end.sample.constraints.is_empty() && evaluator.has_gradients();
    let mut view = None;
    if is_constrained && evaluator.continuous_axes().count() > 1 {
        view = balanced_view(
            evaluator,
            &*evaluator.score(end.position().into(), Detail::Gradients).await,
        );
    }
    let (outer, inner) = (evaluator.view, view.as_ref().unwrap_or(evaluator.view));
    let checked = in_rounds(evaluator.in_view(inner), end.converted(outer, inner), options).await;
    checked.converted(inner, outer)
}

async fn in_rounds(
    evaluator: Evaluator<'_>,
    mut end: Optimum,
    options: RefineOptions<'_>,
) -> Optimum {
    let options =
        RefineOptions { cutoff: f64::INFINITY, wants_only_roots: false, known: None, ..options };
    let Optimum { inverse_curvature, is_root, shape: root_shape, .. } = end;
    let is_lattice = evaluator.continuous_axes().next().is_none();
    let mut climbed_to = None;
    for _ in 0..MOST_ROUNDS {
        // Neighbouring steps are worth trying again once the other axes have gained anything.
        let is_climbed = |end: &Optimum| {
            climbed_to.is_some_and(|value| value - end.score.value <= end.value_error)
        };
        if evaluator.has_discrete_axes()
            && (climbed_to.is_none() || (end.is_checked() && !is_climbed(&end)))
        {
            end = lattice::climb_thoroughly(evaluator, end, options).await;
            climbed_to = Some(end.score.value);
        }
        if is_lattice || end.is_checked() || !end.score.is_feasible() {
            break;
        }
        if let Some(grain) = evaluator.run.grain() {
            end = grain::check(evaluator, end, grain).await;
            continue;
        }
        end = match round(evaluator, end, options).await {
            Round::Passed(passed) => passed,
            Round::Moved(lower) => Optimum { finish: Finish::Stalled, ..lower },
            // Such a fit has mostly lost a term, and is not worth a search of every axis.
            Round::NotSmooth(end, _) if evaluator.is_lesser_fit(end.score.value) => {
                Optimum { finish: Finish::Unconfirmed, ..end }
            }
            Round::NotSmooth(end, noise) => {
                poll::check(evaluator, end, MEASURABLE * noise, options).await
            }
        };
    }
    end.finish = match escape::to_infinity(evaluator, &end).await {
        Some((escape, axis)) => Finish::Unbounded(escape, axis),
        None if end.is_checked() && end.score.is_feasible() => end.finish,
        None => Finish::Unconfirmed,
    };
    // A root where the equations are dependent may lie on a curve of them, however round it looks.
    let shape = if is_root && end.shape == Shape::Isolated { root_shape } else { end.shape };
    Optimum { inverse_curvature, is_root, shape, ..end }
}

async fn round(evaluator: Evaluator<'_>, mut end: Optimum, options: RefineOptions<'_>) -> Round {
    /// A descent may stop with so many measurable changes still predicted: its model is not exact.
    const LEFT_PREDICTED: f64 = 1e3;
    let measured = match curvature::measure(evaluator, &end.sample, &end.multipliers).await {
        Ok(measured) => measured,
        Err(noise) => return Round::NotSmooth(end, noise),
    };
    release_idle(&measured.centre, &mut end.multipliers);
    let noise = total_noise(evaluator, &measured, &end.multipliers);
    if options.is_meaningless(noise - measured.noise, end.score.value)
        || is_cusp(&measured.centre, &end.multipliers)
    {
        return Round::NotSmooth(end, measured.noise);
    }
    let bowl = Bowl::new(&measured, &end.multipliers, evaluator.view);
    let (own, centre) =
        (evaluator.in_view(&bowl.view), bowl.view.show(measured.centre.clone(), evaluator.view));
    let value_unit = bowl.view.units_in(evaluator.view).1;
    let threshold = MEASURABLE * noise / value_unit;
    let options = RefineOptions {
        first_step: 1.0,
        inverse_curvature: None,
        relief: 0.0,
        value_noise: threshold,
        ..options
    };
    let mut rested = descent::polish(own, &centre, options, bowl.model(), &bowl.steps).await;
    release_idle(&centre, &mut rested.multipliers);

    let outside = |found: Optimum| found.converted(&bowl.view, evaluator.view);
    let gain = centre.score.value - rested.score.value;
    let has_gained = rested.score.is_feasible() && gain > threshold;
    let is_near = |((from, to), step): ((&f64, &f64), &f64)| (from - to).abs() <= *step;
    let stayed_within_steps =
        centre.position.iter().zip(rested.position()).zip(&bowl.steps).all(is_near);
    let is_active = |multipliers: &[f64]| multipliers.iter().any(|&m| m != 0.0);
    let is_stationary = rested.is_at_rest()
        && !(end.is_sampled && has_gained)
        && rested.value_error <= LEFT_PREDICTED * threshold;
    if end.is_sampled && !is_stationary && gain * value_unit <= end.value_error {
        return Round::NotSmooth(end, measured.noise);
    } else if has_gained && !(stayed_within_steps && is_stationary) {
        let lower = outside(rested);
        return Round::Moved(toward_zero(evaluator, &end.sample, lower).await);
    } else if !is_stationary {
        return Round::NotSmooth(end, measured.noise);
    } else if is_active(&rested.multipliers) && !is_active(&end.multipliers) {
        return Round::Moved(Optimum { multipliers: outside(rested).multipliers, ..end });
    }
    // A descent that ends a rounding error outside a constraint still vouches for its start.
    let is_better = rested.score < centre.score && (has_gained || evaluator.has_gradients());
    let sample = if is_better {
        rested.sample.clone()
    } else {
        bowl.view.show(end.sample.clone(), evaluator.view)
    };
    let value_error = threshold.max(rested.value_error);
    let passed = Optimum {
        multipliers: rested.multipliers,
        value_error,
        sections: Section::all(own, &centre, |axis| bowl.diagonal[axis]).into(),
        ..Optimum::at(sample, Finish::Converged)
    };
    match second_order(own, &bowl, passed, threshold).await {
        Ok(passed) => Round::Passed(outside(passed)),
        Err(lower) => {
            let onward = descent::polish(own, &lower, options, bowl.model(), &bowl.steps).await;
            match onward.score < bowl.view.show(end.sample.clone(), evaluator.view).score {
                true => Round::Moved(outside(onward)),
                false => Round::NotSmooth(end, measured.noise),
            }
        }
    }
}

/// How hard each constraint pulls, in slopes of the objective.
fn pulls(at: &Sample, multipliers: &[f64]) -> Vec<f64> {
    let slope = |output: usize| norm(at.gradient(output).unwrap_or_default());
    multipliers.iter().enumerate().map(|(index, m)| m.abs() * slope(1 + index) / slope(0)).collect()
}

/// A constraint that pulls by mere rounding only marks the end of a ridge, which the check must see.
fn release_idle(at: &Sample, multipliers: &mut [f64]) {
    const ROUNDING: f64 = 1e-11;
    let pulls = pulls(at, multipliers);
    multipliers.iter_mut().zip(pulls).filter(|own| own.1 < ROUNDING).for_each(|(m, _)| *m = 0.0);
}

/// Whether the active constraints all but cancel each other or a bound, as at the tip of a cusp.
/// Their tangents then show no way on, even where there is one.
pub fn is_cusp(at: &Sample, multipliers: &[f64]) -> bool {
    /// So many times the objective's slope is more than a constraint needs to balance it.
    const OUT_OF_PROPORTION: f64 = 1e8;
    pulls(at, multipliers).into_iter().any(|pull| pull > OUT_OF_PROPORTION)
}

/// The value's rounding error, and what the last places of the position and the tolerances of the
/// active constraints add. A bound is met exactly, so a slope into one adds nothing.
fn total_noise(evaluator: Evaluator, measured: &Curvature, multipliers: &[f64]) -> f64 {
    let Curvature { centre, free, steps, diagonal, noise, .. } = measured;
    let by_axis = |(&axis, bend): (&usize, &f64)| {
        bend.abs() * (evaluator.last_place(axis, centre.position[axis]) / steps[axis]).powi(2)
    };
    let by_constraint = |(index, multiplier): (usize, &f64)| {
        let by_position =
            rounding_of(centre.gradient(1 + index).unwrap_or_default(), &centre.position);
        multiplier.abs() * (centre.tolerance(index) + by_position)
    };
    noise
        + free.iter().zip(diagonal).map(by_axis).sum::<f64>()
        + multipliers.iter().enumerate().map(by_constraint).sum::<f64>()
}

/// Gives `passed` its position error and shape, or fails with a lower point.
async fn second_order(
    own: Evaluator<'_>,
    bowl: &Bowl,
    mut passed: Optimum,
    threshold: f64,
) -> Result<Optimum, Rc<Sample>> {
    /// The error of a position that only constraints and bounds hold, as a share of the steps that
    /// measured it.
    const HELD_ERROR: f64 = 1e-3;
    /// A rise at this share of where the curvature puts it is of higher order, as beside a bent ridge.
    const EARLY_RISE: f64 = 0.1;
    let (centre, multipliers) = (passed.sample.clone(), passed.multipliers.clone());
    let line = Line { evaluator: own, centre: &centre, multipliers: &multipliers, threshold };
    let extent = |curvature: f64| (2.0 * UNCERTAIN_RISE * threshold / curvature).sqrt();
    for axis in own.continuous_axes() {
        let by_diagonal = extent(bowl.diagonal[axis].abs().max(bowl.doubtful_below));
        passed.position_error[axis] =
            if bowl.is_dense { HELD_ERROR * bowl.steps[axis] } else { by_diagonal };
    }
    for (curvature, direction) in &bowl.directions {
        let expected = extent(curvature.max(bowl.doubtful_below));
        let mut length = expected;
        let is_within_steps =
            direction.iter().zip(&bowl.steps).all(|(d, step)| length * d.abs() <= *step);
        if *curvature < bowl.doubtful_below || !is_within_steps {
            let sides = match line.sides(direction, length).await {
                Ok(sides) => sides,
                Err(lower) => return Err(line.follow(lower).await.0),
            };
            length = sides.iter().map(Side::extent).fold(0.0, f64::max);
            if line.is_plateau(direction, &sides) {
                passed.shape = Shape::Continuum;
            } else if passed.shape == Shape::Isolated
                && (*curvature < bowl.doubtful_below || length < EARLY_RISE * expected)
            {
                passed.shape = Shape::Flat;
            }
        }
        let parts: Vec<f64> = direction.iter().map(|d| d.abs()).collect();
        add_scaled(&mut passed.position_error, length, &parts);
    }
    Ok(passed)
}

/// A flat minimum at zero is approached for ever, as floating-point numbers get ever finer there.
async fn toward_zero(evaluator: Evaluator<'_>, before: &Sample, lower: Optimum) -> Optimum {
    let Some(position) = super::roots::toward_zero(&before.position, lower.position()) else {
        return lower;
    };
    let sample = evaluator.score(position, Detail::Rounding).await;
    if sample.score <= lower.score {
        Optimum { score: sample.score, sample, ..lower }
    } else {
        lower
    }
}
