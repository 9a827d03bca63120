//! A program that rounds, anywhere upstream of its reply, has noise that repeats. This finds and measures
//! it, by how far points on a line lie from a cubic (after Moré and Wild, 2011), and checks an optimum through it.

use std::rc::Rc;

use nalgebra::DMatrix;
use rand::RngExt;

use super::averaging::Site;
use super::region::Observation;
use super::{Finish, Optimum};
use crate::problem::{Detail, Sample};
use crate::search::runtime::{Evaluator, Grain};
use crate::vector::add_scaled;

/// Changes within so many last places of a double are its own rounding.
const LAST_PLACES: f64 = 1e3;
/// On a line several times shorter, rounding keeps about all of its scatter, and at least this share.
const KEPT: f64 = 0.4;

/// One output along a line.
#[derive(Clone, Copy)]
struct Profile {
    /// The typical distance of its values from a cubic, or zero if a double's rounding explains that.
    scatter: f64,
    range: f64,
    slope: f64,
}

/// The outputs at these `places` along a line of this `length` and `way`, a row each. The line is centred on
/// `centre` as far as the bounds allow, and its places run from 0 to 1.
async fn along_line(
    evaluator: Evaluator<'_>,
    centre: &[f64],
    way: &[f64],
    length: f64,
    places: &[f64],
) -> Option<DMatrix<f64>> {
    let (mut way, mut start) = (way.to_vec(), centre.to_vec());
    for axis in evaluator.continuous_axes() {
        let bounds = &evaluator.axes()[axis];
        way[axis] = (length * way[axis]).min(bounds.high - bounds.low);
        start[axis] = (start[axis] - way[axis] / 2.0).min(bounds.high - way[axis]).max(bounds.low);
    }
    let position = |&place: &f64| {
        let mut position = start.clone();
        add_scaled(&mut position, place, &way);
        position
    };
    let samples = evaluator.score_all(places.iter().map(position).collect(), Detail::Value).await;
    let seen: Vec<Observation> =
        samples.iter().map(|sample| Observation::of(sample)).collect::<Option<_>>()?;
    Some(DMatrix::from_fn(seen.len(), seen[0].outputs.len(), |i, output| seen[i].outputs[output]))
}

fn random_way(evaluator: Evaluator) -> Vec<f64> {
    evaluator
        .axes()
        .iter()
        .map(
            |axis| if axis.levels.is_some() { 0.0 } else { evaluator.rng().random_range(0.5..1.0) },
        )
        .collect()
}

async fn profiles(
    evaluator: Evaluator<'_>,
    centre: &[f64],
    way: &[f64],
    length: f64,
) -> Option<Vec<Profile>> {
    /// Uneven, so that they cannot fall in step with the rounding.
    const PLACES: [f64; 9] = [0.0, 0.113, 0.262, 0.359, 0.517, 0.608, 0.771, 0.866, 1.0];
    const TERMS: usize = 4;
    let values = along_line(evaluator, centre, way, length, &PLACES).await?;
    let cubics =
        DMatrix::from_fn(PLACES.len(), TERMS, |i, power| PLACES[i].powi(power as i32)).qr().q();
    let profile = |output: usize| {
        let own = values.column(output);
        let scatter =
            (own - &cubics * cubics.tr_mul(&own)).norm() / ((PLACES.len() - TERMS) as f64).sqrt();
        let is_real = scatter > LAST_PLACES * f64::EPSILON * own.amax();
        Profile {
            scatter: if is_real { scatter } else { 0.0 },
            range: own.max() - own.min(),
            slope: (own[PLACES.len() - 1] - own[0]) / length,
        }
    };
    Some((0..values.ncols()).map(profile).collect())
}

/// Tests whether a program rounds, at a point that is nothing special, and tells the run. It does if a tiny
/// step belies the slope of a line that is smooth. On ripples a shorter line agrees with the step, and
/// ground that is rough at every scale has no smooth line.
pub async fn discover(evaluator: Evaluator<'_>, typical: &Sample) -> Option<()> {
    const TINY: f64 = 1e-9;
    const FIRST_LENGTH: f64 = 4e-3;
    const SLOPE_TOLERANCE: f64 = 0.03;
    const LENGTHS: [f64; 5] = [6e-6, 6e-5, 6e-4, 6e-3, 6e-2];
    /// A smooth line scatters by less than this share of its range.
    const SMOOTH: f64 = 0.04;
    /// Rough ground is so many times steeper over the tiny step, which under rounding is level or one jump.
    const STEEPER: f64 = 5.0;
    if !evaluator.run.traits.dear || evaluator.continuous_axes().next().is_none() {
        return None;
    }
    let way = random_way(evaluator);
    let ends = along_line(
        evaluator,
        &typical.position,
        &way,
        FIRST_LENGTH,
        &[0.0, 1.0, 0.5, 0.5 + TINY / FIRST_LENGTH],
    )
    .await?;
    let is_belied = |output: usize, slope: f64| {
        let change = ends[(3, output)] - ends[(2, output)];
        (change - TINY * slope).abs()
            > SLOPE_TOLERANCE * TINY * slope.abs()
                + LAST_PLACES * f64::EPSILON * ends[(2, output)].abs()
    };
    let is_suspect = |&output: &usize| {
        let slope = (ends[(1, output)] - ends[(0, output)]) / FIRST_LENGTH;
        is_belied(output, slope) || (slope == 0.0 && output == 0)
    };
    let mut suspects: Vec<usize> = (0..ends.ncols()).filter(is_suspect).collect();
    let mut grain = Grain { noises: vec![0.0; ends.ncols()], spacing: 0.0 };
    let mut shorter: Vec<Profile> = Vec::new();
    for length in LENGTHS {
        if suspects.is_empty() {
            break;
        }
        let line = profiles(evaluator, &typical.position, &way, length).await?;
        suspects.retain(|&output| {
            let (Profile { scatter, range, slope }, change) =
                (line[output], (ends[(3, output)] - ends[(2, output)]).abs());
            let is_smooth = scatter > 0.0 && scatter < SMOOTH * range;
            let is_steep = change > STEEPER * TINY * range / length && STEEPER * change < scatter;
            let is_level = shorter
                .get(output)
                .is_some_and(|shorter| shorter.scatter == 0.0 || shorter.scatter > KEPT * scatter);
            let is_rounded = is_smooth && is_level && is_belied(output, slope) && !is_steep;
            if is_rounded {
                (grain.noises[output], grain.spacing) = (scatter, length / 6.0);
            }
            !is_rounded && (!is_smooth || (is_belied(output, slope) && !is_steep))
        });
        shorter = line;
    }
    evaluator.run.set_grain(Some(grain).filter(|grain| grain.spacing > 0.0));
    None
}

/// The typical error of each output around `centre`, and a length of line that shows it. The line grows from
/// `length` while the value is level, and shrinks while a scatter above the `expected` does, as a kink's would.
pub async fn gauge(
    evaluator: Evaluator<'_>,
    centre: &[f64],
    mut length: f64,
    expected: f64,
) -> Option<(Vec<f64>, f64)> {
    const FACTOR: f64 = 8.0;
    const LONGEST: f64 = 0.2;
    const MOST_SHRINKINGS: usize = 4;
    let way = random_way(evaluator);
    let scatters = async |length| {
        Some(
            profiles(evaluator, centre, &way, length)
                .await?
                .iter()
                .map(|own| own.scatter)
                .collect::<Vec<f64>>(),
        )
    };
    let mut noises = scatters(length).await?;
    let shrinkings = if noises[0] > expected { MOST_SHRINKINGS } else { 0 };
    while noises[0] == 0.0 && FACTOR * length < LONGEST {
        length *= FACTOR;
        noises = scatters(length).await?;
    }
    for _ in 0..shrinkings {
        let finer = scatters(length / FACTOR).await?;
        if finer[0] == 0.0 || finer[0] > KEPT * noises[0] {
            break;
        }
        (noises, length) = (finer, length / FACTOR);
    }
    Some((noises, length))
}

/// Refines `end` by models that average the rounding out. It is converged if they show a bowl.
pub async fn check(evaluator: Evaluator<'_>, end: Optimum, grain: Grain) -> Optimum {
    const MOST_ROUNDS: usize = 25;
    /// The first region, in spacings.
    const RADIUS: f64 = 3.0;
    /// The value's error, in typical errors of one call.
    const ERRORS: f64 = 6.0;
    /// The share of the region that counts as the same place.
    const SAME: f64 = 0.5;
    let view =
        evaluator.view.confined(&evaluator.continuous_axes().collect::<Vec<_>>(), end.position());
    let confined = evaluator.in_view(&view);
    let Some(mut site) =
        Site::rounded(confined, &end.sample, &grain.noises, RADIUS * grain.spacing)
    else {
        return end;
    };
    for _ in 0..MOST_ROUNDS {
        if site.refine(confined).await.is_none() || site.is_converged() {
            break;
        }
    }
    let centre = evaluator.score(site.region.centre.clone(), Detail::Value).await;
    let sample: Rc<Sample> = if centre.score < end.sample.score { centre } else { end.sample };
    let error = |(index, axis): (usize, &crate::problem::Axis)| {
        if axis.levels.is_some() { 0.0 } else { SAME * site.region.reach(index) }
    };
    Optimum {
        value_error: ERRORS * (site.estimates[0].noise() + site.shortfall),
        position_error: evaluator.axes().iter().enumerate().map(error).collect(),
        multipliers: site.multipliers.clone(),
        sections: site.sections.clone().into(),
        ..Optimum::at(
            sample,
            if site.is_converged() { Finish::Converged } else { Finish::Unconfirmed },
        )
    }
}
