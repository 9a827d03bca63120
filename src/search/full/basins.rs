//! Tells basins apart without a niche radius, and puts refined optima in the archive.

use std::rc::Rc;

use super::Explorer;
use super::ridges::RIDGE_POINTS;
use crate::problem::{Sample, Score};
use crate::search::Wanted;
use crate::search::archive::{Id, Optimum, SAME_PLACE};
use crate::search::probe::Probe;
use crate::search::refine::{Brief, follow_slopes, refine};
use crate::vector::{between, distance};

/// Whether any point at one of these `shares` of the way from `from` to `to` is worse than `from`
/// by more than `doubt`: the hill-valley test (Ursem, 1999).
pub async fn parted(
    probe: Probe<'_>,
    from: &Sample,
    to: &Sample,
    shares: &[f64],
    doubt: f64,
) -> bool {
    let rim = Score { value: from.score.value + doubt, ..from.score };
    for &share in shares {
        let between = probe.score(between(&from.position, &to.position, share), false).await.score;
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
    let better = found.level < twin.level;
    // The first to converge on an optimum stays. On a ridge, the best point does.
    let same_optimum =
        found.ties(twin, None) && distance(found.position(), twin.position()) < SAME_PLACE;
    if twin.is_converged() { better && !same_optimum } else { better || found.is_converged() }
}

impl Explorer<'_> {
    pub async fn refine(self, start: Rc<Sample>, brief: Brief<'_>) {
        self.shelve(refine(self.probe, &start, brief).await).await;
    }

    /// Archives a refined point, unless its basin is there already with a better one.
    pub async fn shelve(self, found: Option<Optimum>) {
        let Some(mut found) = found.filter(|found| found.level.is_defined()) else { return };
        found.error = found.error.max(self.grain(&found));
        let mut twin = self.at_same_place(&found);
        // An unfinished entry gives way, and must not hide a finished one in the same basin.
        if let Some((id, _)) =
            twin.take_if(|(_, twin)| found.is_converged() && !twin.is_converged())
        {
            self.full.archive.borrow_mut().remove(id);
        }
        if twin.is_none() && found.is_converged() {
            twin = self.in_same_basin(&found).await;
            if twin.is_none() && self.adds_to_ridge(&found).await {
                return;
            }
            // Another task may have got there in the meantime.
            twin = twin.or_else(|| self.at_same_place(&found));
        }
        if twin.as_ref().is_some_and(|(_, twin)| !supersedes(&found, twin)) {
            return;
        }
        if self.is_news(&found, twin.as_ref().map(|(_, twin)| &**twin)) {
            self.full.schedule.credit(self.kind);
        }
        let mut archive = self.full.archive.borrow_mut();
        twin.inspect(|(id, _)| archive.remove(*id));
        archive.insert(found);
        self.probe.shared.log.borrow_mut().optima = archive.converged();
    }

    fn is_news(self, found: &Optimum, twin: Option<&Optimum>) -> bool {
        let settings = self.probe.shared.settings;
        let archive = self.full.archive.borrow();
        let Some(best) = archive.best() else { return true };
        let fresh = found.is_converged() && twin.is_none_or(|twin| !twin.is_converged());
        if found.ties(best, settings.ties) {
            fresh
        } else if found.level < best.level {
            // Mere polish, of a known basin or of an infeasible point, is no news.
            let (new, old) = (found.level, best.level);
            match old.is_feasible() {
                true => twin.is_none() || old.value - new.value > 1e-6 * old.value.abs(),
                false => new.violation < 0.99 * old.violation,
            }
        } else {
            fresh && settings.optima == Wanted::All && found.level.is_feasible()
        }
    }

    fn at_same_place(self, found: &Optimum) -> Option<(Id, Rc<Optimum>)> {
        let (id, known, gap) =
            self.full.archive.borrow().nearest(found.position(), found.radius + 0.1, |_| true)?;
        let same = gap <= found.radius + known.radius && !self.differ_in_steps(found, &known);
        same.then_some((id, known))
    }

    fn differ_in_steps(self, a: &Optimum, b: &Optimum) -> bool {
        let mut pairs = self.probe.space().axes().iter().zip(a.position().iter().zip(b.position()));
        pairs.any(|(axis, (a, b))| axis.levels.is_some() && a != b)
    }

    /// Two converged points share a basin only if they are close, or level as on a plateau.
    async fn in_same_basin(self, found: &Optimum) -> Option<(Id, Rc<Optimum>)> {
        let nearest = self.full.archive.borrow().nearest(
            found.position(),
            f64::INFINITY,
            Optimum::is_converged,
        );
        let (id, known, gap) = nearest?;
        let level = found.ties(&known, None);
        // Users want each of a few equally good choices, but not every cell of a plateau.
        let few = self.full.archive.borrow().tied(None) < RIDGE_POINTS && self.ties_for_best(found);
        if (self.differ_in_steps(found, &known) && (few || !level)) || !(level || gap < 0.01) {
            return None;
        }
        let (worse, better) =
            if found.level < known.level { (&*known, found) } else { (found, &*known) };
        let doubt = found.doubt(&known);
        let parted = parted(self.probe, &worse.sample, &better.sample, &[0.382, 0.05], doubt).await;
        (!parted).then_some((id, known))
    }

    fn ties_for_best(self, found: &Optimum) -> bool {
        self.full.archive.borrow().best().is_some_and(|best| found.ties(best, None))
    }

    /// Finishes the refinement of a lesser optimum, so that it can be listed.
    pub async fn polish(self, id: Id, rough: Rc<Optimum>) {
        self.full.archive.borrow_mut().remove(id);
        let brief = self.brief(rough.radius.max(1e-3));
        let brief = Brief { softness: rough.softness, bar: f64::INFINITY, ..brief };
        self.shelve(follow_slopes(self.probe, &rough.sample, brief).await).await;
    }
}
