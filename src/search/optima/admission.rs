//! Takes the end of a refinement into the archive: as a new entry, in place of a worse one of the
//! same basin, or as one more arrival at a known optimum.

use std::cell::RefCell;
use std::rc::Rc;

use super::archive::Arrivals;
use super::sameness::{at_same_place, differ_in_levels, in_same_basin};
use super::{Archive, Id, ridges};
use crate::search::local::{self, Optimum, RefineOptions, Shape};
use crate::search::runtime::Evaluator;
use crate::vector::{distance, norm};

/// An end that is approved for the archive, but not yet inserted.
pub struct NewEntry {
    pub optimum: Optimum,
    pub arrivals: Arrivals,
    /// The entry whose place it takes, which has left the archive.
    pub replaced: Option<Rc<Optimum>>,
}

pub struct Admission<'a> {
    pub evaluator: Evaluator<'a>,
    pub archive: &'a RefCell<Archive>,
    /// For the refinements that a check, or a test for a ridge, needs.
    pub options: RefineOptions<'a>,
}

impl Admission<'_> {
    /// Returns nothing if the archive holds this optimum already. With `is_wanted`, an end that may
    /// be a new optimum is checked first.
    pub async fn admit(
        &self,
        mut found: Optimum,
        mut arrivals: Arrivals,
        is_wanted: bool,
    ) -> Option<NewEntry> {
        let mut replaced = None;
        let mut same = self.same_entry(&found, !is_wanted, &mut arrivals, &mut replaced).await;
        let is_known = |same: &(Id, Rc<Optimum>)| {
            (same.1.is_checked() || same.1.is_at_rest())
                && (found.score >= same.1.score
                    || found.ties(&same.1, None)
                    || found.sample.draws_curve_of(&same.1.sample))
        };
        if is_wanted && !found.is_checked() && !same.as_ref().is_some_and(is_known) {
            found = local::check(self.evaluator, found, self.options).await;
            same = self.same_entry(&found, false, &mut arrivals, &mut replaced).await;
        }
        let mut archive = self.archive.borrow_mut();
        if let Some((id, same)) = same.filter(|(id, _)| archive.contains(*id)) {
            if !supersedes(&found, &same) {
                archive.add_arrivals(id, arrivals.independent);
                if spans_continuum(self.evaluator, &found, &same) {
                    let arrivals = archive.remove(id)?.1;
                    archive.insert(
                        Optimum { shape: Shape::Continuum, ..Optimum::clone(&same) },
                        arrivals,
                    );
                }
                return None;
            }
            take_over(&mut archive, id, &mut arrivals, &mut replaced);
        }
        Some(NewEntry { optimum: found, arrivals, replaced })
    }

    /// The entry that is the same optimum as `found`. Less finished entries at its place give way.
    async fn same_entry(
        &self,
        found: &Optimum,
        trusts_guesses: bool,
        arrivals: &mut Arrivals,
        replaced: &mut Option<Rc<Optimum>>,
    ) -> Option<(Id, Rc<Optimum>)> {
        let entry = |id: Id| {
            self.archive.borrow().contains(id).then(|| (id, self.archive.borrow()[id].clone()))
        };
        let is_less_finished = |same: &Optimum| {
            progress(same) < progress(found)
                && (found.score <= same.score
                    || found.ties(same, None)
                    || !same.is_at_rest()
                    || found.sample.draws_curve_of(&same.sample))
        };
        loop {
            let at_place =
                at_same_place(self.evaluator, &self.archive.borrow(), found, trusts_guesses);
            let mut same = at_place
                .or_else(|| self.archive.borrow().with_curve_of(&found.sample))
                .and_then(entry);
            if same.is_none() && found.is_at_rest() {
                same = in_same_basin(self.evaluator, self.archive, found).await;
            }
            if same.is_none() && found.is_converged() {
                same = ridges::joined_entry(self.evaluator, self.archive, found, self.options)
                    .await
                    .and_then(entry);
            }
            match same {
                Some((id, same)) if is_less_finished(&same) => {
                    take_over(&mut self.archive.borrow_mut(), id, arrivals, replaced)
                }
                // Another task may have got there in the meantime.
                None => {
                    return at_same_place(
                        self.evaluator,
                        &self.archive.borrow(),
                        found,
                        trusts_guesses,
                    )
                    .and_then(entry);
                }
                same => return same,
            }
        }
    }
}

/// Removes an entry, whose arrivals pass to the end that takes its place.
fn take_over(
    archive: &mut Archive,
    id: Id,
    arrivals: &mut Arrivals,
    replaced: &mut Option<Rc<Optimum>>,
) {
    let Some((entry, earlier)) = archive.remove(id) else { return };
    // A search that was given up on its way has not ended anywhere.
    if entry.is_at_rest() {
        *arrivals = Arrivals { independent: arrivals.independent + earlier.independent, ..earlier };
    }
    if replaced.as_ref().is_none_or(|other| progress(other) < progress(&entry)) {
        *replaced = Some(entry);
    }
}

fn progress(optimum: &Optimum) -> u8 {
    u8::from(optimum.is_at_rest()) + u8::from(optimum.is_converged())
}

/// Whether `found` should stand for its basin instead of `same`. The first to get to an optimum stays.
fn supersedes(found: &Optimum, same: &Optimum) -> bool {
    let is_better = found.score < same.score && !found.sample.draws_curve_of(&same.sample);
    let is_as_good =
        is_better || found.ties(same, None) || found.sample.draws_curve_of(&same.sample);
    match progress(found).cmp(&progress(same)) {
        std::cmp::Ordering::Greater => is_as_good,
        _ if same.is_checked() => {
            is_better && (found.is_at_rest() || found.is_checked()) && !found.ties(same, None)
        }
        _ => is_better && (found.is_at_rest() || !same.is_at_rest()),
    }
}

/// Whether two ends at one optimum lie too far apart for it to be a single point.
fn spans_continuum(evaluator: Evaluator, found: &Optimum, same: &Optimum) -> bool {
    /// In position errors. Fewer would mark a minimum that is merely very flat along a curve.
    const APART: f64 = 30.0;
    /// And in shares of the position, as beside a cusp the errors can be far below its last place.
    const LEAST_SHARE: f64 = 1e-9;
    let gap = distance(found.position(), same.position());
    // Another order of a fit's terms lies far away too. Its statistics tell if it is determined.
    same.shape == Shape::Flat
        && same.sample.curve.is_empty()
        && gap > LEAST_SHARE * norm(same.position())
        && (gap > local::WIDTH_OF_MULTIPLE_ROOT || !evaluator.run.problem.seeks_roots)
        && found.is_at_rest()
        && (found.score.value - same.score.value).abs() <= same.tie_tolerance(same)
        && !differ_in_levels(evaluator, found, same)
        && (found.shape == Shape::Continuum || !same.reaches(found.position(), APART))
}
