//! Tells basins apart without a niche radius, and puts refined optima in the archive.

use std::cell::RefCell;
use std::rc::Rc;

use super::ridges::{RIDGE_POINTS, adds_to_ridge};
use super::{Archive, Id};
use crate::problem::{Sample, Score};
use crate::search::local::{Optimum, RefineOptions, SAME_PLACE};
use crate::search::runtime::Evaluator;
use crate::vector::{between, distance};

/// Whether any point at one of these `shares` of the way from `from` to `to` is worse than `from`
/// by more than `doubt`: the hill-valley test (Ursem, 1999).
pub async fn has_hill_between(
    evaluator: Evaluator<'_>,
    from: &Sample,
    to: &Sample,
    shares: &[f64],
    doubt: f64,
) -> bool {
    let rim = Score { value: from.score.value + doubt, ..from.score };
    for &share in shares {
        let between =
            evaluator.score(between(&from.position, &to.position, share), false).await.score;
        // Near an equality every point is infeasible, and only the values show the hills.
        let higher =
            !from.score.is_feasible() && between.value > from.score.value.max(to.score.value);
        if between > rim || higher {
            return true;
        }
    }
    false
}

/// Whether `found` should stand for its basin instead of `twin`.
fn supersedes(found: &Optimum, twin: &Optimum) -> bool {
    let better = found.score < twin.score;
    // The first to converge on an optimum stays. On a ridge, the best point does.
    let same_optimum =
        found.ties(twin, None) && distance(found.position(), twin.position()) < SAME_PLACE;
    if twin.is_converged() { better && !same_optimum } else { better || found.is_converged() }
}

pub enum Admission {
    New,
    Known,
    Replaces(Id, Rc<Optimum>),
}

/// Decides whether `found` belongs in the archive.
pub async fn admit<'a>(
    evaluator: Evaluator<'_>,
    archive: &RefCell<Archive>,
    found: &Optimum,
    options: &dyn Fn(f64) -> RefineOptions<'a>,
) -> Admission {
    let at_same_place = || {
        let (id, known, gap) =
            archive.borrow().nearest(found.position(), found.position_error + 0.1, |_| true)?;
        let same = gap <= found.position_error + known.position_error
            && !differ_in_steps(evaluator, found, &known);
        same.then_some((id, known))
    };
    let mut twin = at_same_place();
    // An unfinished entry gives way, and must not hide a finished one in the same basin.
    if let Some((id, _)) = twin.take_if(|(_, twin)| found.is_converged() && !twin.is_converged()) {
        archive.borrow_mut().remove(id);
    }
    if twin.is_none() && found.is_converged() {
        twin = in_same_basin(evaluator, archive, found).await;
        if twin.is_none() && adds_to_ridge(evaluator, archive, found, options).await {
            return Admission::Known;
        }
        // Another task may have got there in the meantime.
        twin = twin.or_else(at_same_place);
    }
    match twin {
        None => Admission::New,
        Some((id, twin)) if supersedes(found, &twin) => Admission::Replaces(id, twin),
        Some(_) => Admission::Known,
    }
}

fn differ_in_steps(evaluator: Evaluator, a: &Optimum, b: &Optimum) -> bool {
    let mut pairs = evaluator.axes().iter().zip(a.position().iter().zip(b.position()));
    pairs.any(|(axis, (a, b))| axis.levels.is_some() && a != b)
}

/// Two converged points share a basin only if they are close, or level as on a plateau.
async fn in_same_basin(
    evaluator: Evaluator<'_>,
    archive: &RefCell<Archive>,
    found: &Optimum,
) -> Option<(Id, Rc<Optimum>)> {
    let (id, known, gap) =
        archive.borrow().nearest(found.position(), f64::INFINITY, Optimum::is_converged)?;
    let level = found.ties(&known, None);
    // Users want each of a few equally good choices, but not every cell of a plateau.
    let few = archive.borrow().tied(None) < RIDGE_POINTS
        && archive.borrow().best().is_some_and(|best| found.ties(best, None));
    if (differ_in_steps(evaluator, found, &known) && (few || !level)) || !(level || gap < 0.01) {
        return None;
    }
    let (worse, better) =
        if found.score < known.score { (&*known, found) } else { (found, &*known) };
    let tolerance = found.tie_tolerance(&known);
    let parted =
        has_hill_between(evaluator, &worse.sample, &better.sample, &[0.382, 0.05], tolerance).await;
    (!parted).then_some((id, known))
}
