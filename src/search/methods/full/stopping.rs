//! Judges when a search is done: more effort has stopped finding anything, and independent searches
//! keep ending at the best optima known.
//!
//! An optimum that only one search has reached suggests that others of its kind have been reached
//! by none (Good and Turing; Boender and Rinnooy Kan, 1987).

use std::cell::RefCell;

use serde::{Deserialize, Serialize};

use super::context::Situation;
use super::schedule::Schedule;
use crate::limits;
use crate::search::local::{Optimum, Shape};
use crate::search::optima::{Archive, Id};
use crate::search::runtime::Run;

/// Each best optimum must have been reached so often, and a sole one so often. More catches more of
/// the optima that are hard to reach, and multiplies the cost of a hard problem.
const LEAST_ARRIVALS_EACH: u32 = 2;
const LEAST_ARRIVALS_IF_SOLE: u32 = 3;
/// So many surveys of surroundings are shared among the best optima. Each gets from one to the most.
const SHARED_SURVEYS: usize = 24;
const SHARED_SURVEYS_IF_SIMPLE: usize = 4;
pub const MOST_SURVEYS: usize = 8;
/// Noisy data seldom has twins at all.
const MOST_SURVEYS_OF_FIT: usize = 1;

/// The effort since the last find, as a share of what it takes to give up. `caution` scales that.
pub fn impatience(schedule: &Schedule, at: &Situation, caution: f64) -> f64 {
    /// The least wait, in steps of refinement: so many per axis, and so many per basin met, since a
    /// landscape with many takes longer to be sure of.
    const STEPS_PER_AXIS: f64 = 250.0;
    const STEPS_PER_BASIN: f64 = 100.0;
    /// Axes and basins past these add nothing.
    const MOST_AXES: usize = 10;
    const MOST_BASINS_PER_AXIS: usize = 150;
    const MOST_BASINS: usize = 1_000;
    /// On a lattice a step has no slope to guide it, and gains less.
    const DISCRETE_FACTOR: f64 = 1.5;
    /// The wait is also at least so many times as long as all the finds took.
    const SINCE_FINDS: f64 = 2.0;
    /// Guesses that follow the data cover a fit's basins far faster than starts at random.
    const WITH_GUESSES: f64 = 0.2;
    /// Each is a whole search, so their least wait shrinks with every arrival, to nothing at so many.
    const CONVINCING_ARRIVALS: f64 = 20.0;
    /// Where calls are dear and few lesser optima have been met, there is little sign of anything hidden.
    const WHEN_SIMPLE: f64 = 0.1;
    let axes = at.axes.min(MOST_AXES) as f64;
    // Ends that miss the roots say nothing of how many roots there are.
    let basins = if at.has_trails { at.tied } else { at.basins };
    let basins = basins.min(MOST_BASINS_PER_AXIS * at.axes).min(MOST_BASINS) as f64;
    let steps = STEPS_PER_AXIS * (1.0 + axes) + STEPS_PER_BASIN * basins;
    let by_arrivals = (1.0 - f64::from(at.arrivals) / CONVINCING_ARRIVALS).max(0.0);
    let caution = if at.has_guesses { WITH_GUESSES * by_arrivals * caution } else { caution };
    let caution = if at.is_simple_and_dear { WHEN_SIMPLE * caution } else { caution };
    let least =
        caution * steps * at.step_effort * if at.is_discrete { DISCRETE_FACTOR } else { 1.0 };
    (schedule.effort() - schedule.effort_at_find())
        / least.max(SINCE_FINDS * schedule.effort_at_find())
}

/// How much longer than usual to wait when this is the best there is.
pub fn caution(best: Option<&Optimum>, tied: usize) -> f64 {
    /// Searches that end on a plateau, or nowhere, say nothing of narrow wells or feasible slivers.
    const WITHOUT_EVIDENCE: f64 = 4.0;
    /// The more roots there are, the smaller the least basin tends to be. So the wait is multiplied by
    /// their number over the first of these, up to the second.
    const ROOTS_PER_WAIT: f64 = 4.0;
    const MOST_FOR_ROOTS: f64 = 4.0;
    if best.is_some_and(|best| best.is_root && best.shape == Shape::Isolated) {
        return (tied as f64 / ROOTS_PER_WAIT).clamp(1.0, MOST_FOR_ROOTS);
    }
    let is_telling =
        best.is_some_and(|best| best.score.is_feasible() && best.shape != Shape::Continuum);
    if is_telling { 1.0 } else { WITHOUT_EVIDENCE }
}

/// How often each of so many `tied` optima, of which this is the best, must have been reached.
pub fn least_arrivals(best: &Optimum, tied: usize) -> u32 {
    /// The basins of roots differ widely in size, and Newton's method is cheap enough to ask for so
    /// many arrivals, of up to so many roots.
    const AT_ROOTS: u32 = 9;
    const MOST_ROOTS: usize = 200;
    match tied {
        ..=1 => LEAST_ARRIVALS_IF_SOLE,
        2..=MOST_ROOTS if best.is_root => AT_ROOTS,
        _ => LEAST_ARRIVALS_EACH,
    }
}

/// Whether an optimum's surroundings are yet to be surveyed enough to rule out a twin close by.
pub fn lacks_surveys(archive: &Archive, id: Id, at: &Situation) -> bool {
    let has_surroundings =
        !at.is_discrete && archive[id].is_converged() && archive[id].shape != Shape::Continuum;
    has_surroundings
        && (archive.arrivals(id).surveys as usize)
            < (if at.is_simple_and_dear { SHARED_SURVEYS_IF_SIMPLE } else { SHARED_SURVEYS }
                / at.tied.max(1))
            .clamp(1, if at.has_guesses { MOST_SURVEYS_OF_FIT } else { MOST_SURVEYS })
}

/// Finds the best optima that too few searches have reached, or around which too few have looked.
#[derive(Default, Deserialize, Serialize)]
pub struct Evidence {
    /// Those found by the last look at them all, which among thousands cannot be taken every turn.
    lacking: RefCell<Vec<Id>>,
}

impl Evidence {
    /// One such optimum, if there is any. An unconfirmed best point always is one.
    pub fn weakest(&self, run: &Run, archive: &Archive, at: &Situation) -> Option<Id> {
        let (first, best) =
            archive.get(0).filter(|(_, best)| best.score.is_feasible() && !best.is_unbounded())?;
        if !best.is_converged() {
            return Some(first);
        }
        let least = least_arrivals(best, at.tied);
        let lacks = |id: &Id| {
            let optimum = &archive[*id];
            // The inside of a lattice's plateau is found from its edge, where searches end.
            let is_exempt = *id != first
                && (at.tied >= limits::TIES || (at.is_discrete && optimum.shape == Shape::Flat));
            optimum.is_converged()
                && optimum.ties(best, run.settings.ties)
                && (archive.arrivals(*id).count() < least || lacks_surveys(archive, *id, at))
                && !is_exempt
        };
        let mut lacking = self.lacking.borrow_mut();
        while lacking.pop_if(|id| !archive.contains(*id) || !lacks(id)).is_some() {}
        if lacking.is_empty() {
            lacking.extend(archive.ids_from(0).take(at.tied).filter(lacks));
        }
        lacking.last().copied()
    }
}
