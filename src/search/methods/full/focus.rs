//! Narrows the search to the part of a loose box where the good optima lie, or moves it there in an
//! open one. Every move then works as it would in a snug box. Refinements may still leave that
//! window, and surveys of the whole box go on.

use std::cell::{OnceCell, RefCell};

use serde::{Deserialize, Serialize};

use crate::problem::Axis;
use crate::search::local::Optimum;
use crate::search::optima::{Archive, Id};
use crate::search::runtime::{Run, View};
use crate::vector::{extent, quantile};

/// The window changes at most so often, so that it cannot swing for ever.
const MOST_CHANGES: usize = 24;
/// The window is so many times as wide as the good optima are spread. Wider sees more around them,
/// and less between them.
const MARGIN: f64 = 3.0;
/// It is narrowed only by this factor or more: a box that is less loose costs the moves little.
const LEAST_NARROWING: f64 = 24.0;
/// So many independent searches must have ended before their spread is believed.
const LEAST_ARRIVALS: u32 = 6;

/// For each axis, where the window starts and how wide it is, in the plain view.
type Window = Vec<(f64, f64)>;

#[derive(Default, Deserialize, Serialize)]
pub struct Focus {
    windows: RefCell<Vec<Window>>,
    /// The view of each window. Old ones are kept so that tasks can borrow any for the whole run.
    #[serde(skip)]
    views: [OnceCell<View>; MOST_CHANGES],
}

impl Focus {
    pub fn view<'a>(&'a self, run: &'a Run<'a>) -> &'a View {
        let windows = self.windows.borrow();
        let Some(window) = windows.last() else { return &run.plain_view };
        self.views[windows.len() - 1].get_or_init(|| {
            let widths: Vec<f64> = window.iter().map(|&(_, width)| width).collect();
            let mut view = run.plain_view.rescaled(&widths, 1.0);
            for (axis, (start, width)) in view.axes.iter_mut().zip(window) {
                let middle = (start + width / 2.0) / axis.unit;
                axis.start = (middle - 0.5).min(axis.high - 1.0).max(axis.low);
            }
            view
        })
    }

    pub fn change(&self, window: Window) {
        self.windows.borrow_mut().push(window);
    }

    /// The window that the archive calls for, if the present one is far from it.
    pub fn better_window(&self, run: &Run, archive: &Archive) -> Option<Window> {
        let (view, best) = (self.view(run), archive.best()?);
        if self.windows.borrow().len() == MOST_CHANGES || !best.is_converged() {
            return None;
        }
        let good = good_optima(run, archive);
        let along = |axis: usize| extent(good.iter().map(|optimum| optimum.position()[axis]));
        let extents: Vec<(f64, f64)> = (0..view.axes.len()).map(along).collect();
        // Along an axis on which the optima agree, the best one's own shape gives the width.
        let by_axis = || extents.iter().copied().zip(best.position_error.iter().copied());
        let in_errors = by_axis()
            .filter(|&(_, error)| error > 0.0)
            .map(|((low, high), error)| (high - low) / error);
        let errors = in_errors.fold(0.0, f64::max);
        let parts = view.axes.iter().zip(by_axis()).map(|(axis, (extent, error))| {
            better_part(axis, extent, (good.len() > 1).then_some(errors * error))
        });
        let parts: Vec<Option<(f64, f64)>> = parts.collect();
        let in_plain_view = |(axis, part): (&Axis, &Option<(f64, f64)>)| {
            let (middle, width) = part.unwrap_or((axis.start + 0.5, 1.0));
            ((middle - width / 2.0) * axis.unit, width * axis.unit)
        };
        parts
            .iter()
            .any(Option::is_some)
            .then(|| view.axes.iter().zip(&parts).map(in_plain_view).collect())
    }
}

/// The middle and the width of the part of an axis to search, unless that is about the window.
/// The good optima lie from `low` to `high`. With several, `least_spread` is known.
fn better_part(
    axis: &Axis,
    (low, high): (f64, f64),
    least_spread: Option<f64>,
) -> Option<(f64, f64)> {
    /// A discrete axis's optima count as spread over at least so many steps.
    const LEAST_STEPS: f64 = 4.0;
    let range = axis.high - axis.low;
    let steps = axis.levels.map_or(0.0, |levels| LEAST_STEPS * range / levels as f64);
    let width = MARGIN * (high - low).max(least_spread.unwrap_or(0.0)).max(steps);
    let beyond = (axis.start - low).max(high - axis.start - 1.0);
    // Optima that a bound holds have no shape, and their spread says nothing of the scale.
    let is_known = least_spread.is_some()
        && width > 0.0
        && (low < high || (axis.low < low && high < axis.high));
    if beyond > 0.0 && axis.is_partly_outside_window() {
        let width =
            if is_known { width.max(LEAST_NARROWING.recip()) } else { (MARGIN * beyond).max(1.0) };
        return Some((low.midpoint(high), width.min(range)));
    }
    (is_known && width * LEAST_NARROWING < 1.0).then_some((low.midpoint(high), width))
}

/// The best optima, and the ends of independent searches that got at least halfway down from the
/// typical one. Ends found by way of others crowd around the best, and would shrink any window.
fn good_optima<'a>(run: &Run, archive: &'a Archive) -> Vec<&'a Optimum> {
    let tied = archive.tied(run.settings.ties);
    let best = archive
        .ranked()
        .take(tied)
        .map(|(_, optimum)| &**optimum)
        .filter(|optimum| optimum.is_at_rest());
    let is_end = |id: &Id| {
        archive.arrivals(*id).independent > 0
            && archive[*id].score.is_feasible()
            && !archive[*id].is_unbounded()
    };
    let ends: Vec<Id> = archive.ids_from(0).filter(is_end).collect();
    let mut good: Vec<&Optimum> = best.collect();
    if ends.iter().map(|&id| archive.arrivals(id).independent).sum::<u32>() < LEAST_ARRIVALS {
        good.truncate(1);
        return good;
    }
    let values: Vec<f64> = ends.iter().map(|&id| archive[id].score.value).collect();
    let halfway =
        good.first().map_or(values[0], |best| best.score.value).midpoint(quantile(&values, 0.5));
    let lesser = ends.iter().map(|&id| &*archive[id]).filter(|end| end.score.value <= halfway);
    let first = good.first().copied();
    good.extend(lesser.filter(|end| first.is_none_or(|best| !end.ties(best, run.settings.ties))));
    good
}
