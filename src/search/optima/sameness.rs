//! Tells whether two refinements have ended at one optimum, by their own errors and by the ground
//! between them. Lengths in windows only choose which entries are compared.

use std::cell::RefCell;
use std::rc::Rc;

use super::{Archive, Id};
use crate::problem::{Detail, Sample, Score};
use crate::search::local::{Optimum, Shape};
use crate::search::runtime::Evaluator;
use crate::vector::{between, distance, norm};

/// Where to look at the ground between two points. No simple fraction is near either, so neither
/// falls on another optimum of a regular grid.
pub const TESTED_SHARES: [f64; 2] = [0.381_966_011_250_105, 0.055_728_090_000_841];

/// Whether any point at one of these `shares` of the way from `from` to `to` is worse than `from`
/// by more than `tolerance`: the hill-valley test (Ursem, 1999).
pub async fn has_hill_between(
    evaluator: Evaluator<'_>,
    from: &Sample,
    to: &Sample,
    shares: &[f64],
    tolerance: f64,
) -> bool {
    let rim = Score { value: from.score.value + tolerance, ..from.score };
    for &share in shares {
        let between = evaluator
            .score(between(&from.position, &to.position, share), Detail::Value)
            .await
            .score;
        // Near an equality every point is infeasible, and only the values show the hills.
        let is_higher =
            !from.score.is_feasible() && between.value > from.score.value.max(to.score.value);
        if between > rim || is_higher {
            return true;
        }
    }
    false
}

pub fn differ_in_levels(evaluator: Evaluator, a: &Optimum, b: &Optimum) -> bool {
    let mut pairs = evaluator.axes().iter().zip(a.position().iter().zip(b.position()));
    pairs.any(|(axis, (a, b))| axis.levels.is_some() && a != b)
}

/// Whether two sampled ends agree to many digits under constraints. Toward the tip of a cusp the
/// feasible part is too thin for any line or cloud, so each end there would pass for an optimum.
fn share_a_tip(evaluator: Evaluator, a: &Optimum, b: &Optimum) -> bool {
    const SHARE: f64 = 1e-8;
    let in_box = |end: &Optimum| evaluator.space().position(&end.sample.point);
    a.is_sampled
        && b.is_sampled
        && !a.sample.constraints.is_empty()
        && distance(&in_box(a), &in_box(b)) < SHARE * norm(&in_box(b)).max(SHARE)
}

/// An entry that lies where `found` does, within the errors of the two. Unless `trusts_guesses`,
/// only a checked error counts.
pub fn at_same_place(
    evaluator: Evaluator,
    archive: &Archive,
    found: &Optimum,
    trusts_guesses: bool,
) -> Option<Id> {
    /// The nearest entry is compared if it lies within this distance. Those that have larger errors
    /// than that are too vague to rule anything out.
    const NEAR: f64 = 0.1;
    /// A continuum's errors span a box in which others may lie too, so only this share of them counts.
    const OF_CONTINUUM: f64 = 1e-6;
    let weight = |optimum: &Optimum| match optimum.shape {
        Shape::Continuum => OF_CONTINUUM,
        _ => f64::from(trusts_guesses || optimum.is_checked()),
    };
    let overlaps = |known: &Optimum| {
        let errors = found.position_error.iter().zip(&known.position_error);
        let mut axes = found.position().iter().zip(known.position()).zip(errors);
        axes.all(|((a, b), (own, other))| {
            (a - b).abs() <= weight(found) * own + weight(known) * other
        }) && !differ_in_levels(evaluator, found, known)
    };
    // The best entry's errors may reach much farther than those of `found`.
    let is_at_best = |best: &Optimum| {
        best.is_converged() && (overlaps(best) || share_a_tip(evaluator, found, best))
    };
    if let Some((id, _)) = archive.get(0).filter(|(_, best)| is_at_best(best)) {
        return Some(id);
    }
    let own_radius = norm(&found.position_error);
    let nearest = archive.nearest(found.position(), own_radius + NEAR, |_| true)?;
    if overlaps(&nearest.1) {
        return Some(nearest.0);
    }
    // Where the axes' scales differ widely, the nearest entry may be another optimum. One with like
    // errors overlaps within twice the radius.
    let is_crowded = nearest.2 <= 2.0 * own_radius && found.is_checked();
    is_crowded
        .then(|| archive.nearest(found.position(), 2.0 * own_radius, overlaps))?
        .map(|(id, ..)| id)
}

/// The nearest entry at rest, if no hill parts it from `found`. Two ends at rest can share a basin
/// only if they are level, or so close that one of them has stopped short.
pub async fn in_same_basin(
    evaluator: Evaluator<'_>,
    archive: &RefCell<Archive>,
    found: &Optimum,
) -> Option<(Id, Rc<Optimum>)> {
    /// In windows. Farther tests more pairs that differ in value, at two evaluations each.
    const CLOSE: f64 = 0.01;
    let (id, known, gap) =
        archive.borrow().nearest(found.position(), f64::INFINITY, Optimum::is_at_rest)?;
    let is_level = found.ties(&known, None);
    let are_both_checked = found.is_converged() && known.is_converged();
    let is_strict = |optimum: &Optimum| {
        optimum.shape == Shape::Isolated && optimum.sample.rounding.is_some() && !optimum.is_sampled
    };
    let is_best = archive.borrow().best().is_some_and(|best| found.ties(best, None));
    // Users want each of the best choices on a lattice, but not every cell of a lesser plateau.
    let are_apart = match differ_in_levels(evaluator, found, &known) {
        true => is_best || !is_level,
        false if are_both_checked => !is_level || (is_strict(found) && is_strict(&known)),
        false => !is_level && gap >= CLOSE,
    };
    if are_apart {
        return None;
    }
    let (worse, better) =
        if found.score < known.score { (&*known, found) } else { (found, &*known) };
    // An unchecked error may be large enough to hide the hill between close twins.
    let checked = [found, &known].into_iter().filter(|optimum| optimum.is_checked());
    let tolerance = checked
        .map(|optimum| optimum.tie_tolerance(optimum))
        .reduce(f64::max)
        .unwrap_or(found.tie_tolerance(&known));
    let is_parted =
        has_hill_between(evaluator, &worse.sample, &better.sample, &TESTED_SHARES, tolerance).await;
    (!is_parted).then_some((id, known))
}
