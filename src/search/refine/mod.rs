//! Local refinement: from a point in a basin to its optimum, or to an early verdict against it.

mod covariance;
mod descent;
mod lattice;
mod merit;
mod metric;
mod newton;
mod quadratic;
mod slopes;
mod warp;
mod zoom;

use std::cell::RefCell;
use std::rc::Rc;

pub use covariance::population;
pub use warp::Warp;

use super::Wanted;
use super::archive::{Archive, Finish, Optimum, SAME_PLACE};
use super::probe::Probe;
use crate::problem::{Sample, Score};
use crate::vector::{difference, distance, dot, norm};
use covariance::Strategy;
use zoom::Zoom;

/// What a refiner is told besides its start.
#[derive(Clone, Copy)]
pub struct Brief<'a> {
    /// The length of the first step.
    pub reach: f64,
    /// The inverse curvature of a similar basin.
    pub softness: Option<f64>,
    /// Give up on a basin that will not get down to this value.
    pub bar: f64,
    /// How far a typical point's value lies above the best: the scale of the landscape, or 0.
    pub relief: f64,
    /// Differences in value below this may be a black box's own rounding.
    pub grain: f64,
    /// Give up on a funnel as soon as it leads toward one of the best optima.
    pub shuns_best: bool,
    /// Give up on a basin that is in here.
    pub archive: Option<&'a RefCell<Archive>>,
}

impl Brief<'_> {
    /// Whether `from` lies in the bowl of a known optimum. In a quadratic bowl of any shape, a point's
    /// height is half of what its slope promises on the way to the bottom.
    fn is_in_known_bowl(&self, from: &Sample) -> bool {
        let nearest = self
            .archive
            .and_then(|archive| archive.borrow().nearest(&from.position, 0.03, |_| true));
        nearest.is_some_and(|(_, known, _)| {
            let way = difference(&from.position, known.position());
            let slope = from.gradient(0).unwrap_or_default();
            let promised = dot(slope, &way);
            // A point that is exact along the way from a twin has the height of one in its bowl.
            let leads_there = promised > 0.01 * norm(slope) * norm(&way);
            let height = from.score.value - known.level.value;
            known.is_converged() && leads_there && (2.0 * height - promised).abs() < 0.1 * promised
        })
    }

    /// Whether a cloud that set out from `start` is closing in on one of the best optima known.
    fn is_drawn_to_best(&self, start: &[f64], mean: &[f64], spread: f64) -> bool {
        const MOST_WATCHED: usize = 32;
        let Some(archive) = self.archive.map(RefCell::borrow) else { return false };
        let leading = archive.ranked().take(MOST_WATCHED).map(|(_, known)| known);
        let mut best = leading.take_while(|known| known.level <= Score::feasible(self.bar));
        best.any(|known| {
            let (gap, first_gap) =
                (distance(known.position(), mean), distance(known.position(), start));
            known.is_converged()
                && ((self.shuns_best && gap < 0.3 * first_gap) || gap + spread < SAME_PLACE)
        })
    }
}

/// Refines `start` by its slopes and single steps alone.
pub async fn follow_slopes(
    probe: Probe<'_>,
    start: &Rc<Sample>,
    brief: Brief<'_>,
) -> Option<Optimum> {
    if probe.space().axes().iter().any(|axis| axis.levels.is_some()) {
        lattice::climb(probe, start, brief).await
    } else {
        descent::descend(probe, start, brief).await
    }
}

/// Refines `start` by its slopes, and by sampling if they fail somewhere promising. Returns nothing
/// if it leads to a known optimum.
pub async fn refine(probe: Probe<'_>, start: &Rc<Sample>, brief: Brief<'_>) -> Option<Optimum> {
    let end = follow_slopes(probe, start, brief).await?;
    // Before there is any bar, only the basin of the best point so far is worth the sampling.
    let leads = |best: &Rc<Sample>| distance(&best.position, end.position()) < brief.reach;
    let wanted = brief.bar.is_finite()
        || probe.shared.settings.optima == Wanted::All
        || probe.shared.gate.borrow().tally.best.as_ref().is_some_and(leads);
    // Slopes stop short at a kink, so a rough end just above the bar may yet tie.
    let promising = wanted && end.level <= Score::feasible(brief.bar + 0.01 * brief.relief);
    if end.finish == Finish::Rough && promising && probe.axes() <= covariance::MOST_AXES {
        let is_as_good = |known: &Optimum| known.is_converged() && known.level <= end.level;
        if brief.archive.is_some_and(|archive| {
            archive.borrow().nearest(end.position(), SAME_PLACE, is_as_good).is_some()
        }) {
            return None;
        }
        let strategy =
            Strategy::new(probe, end.sample, 0.1 * brief.reach, population(probe.axes()));
        return sample_down(probe, strategy, brief, 0.0).await;
    }
    Some(end)
}

/// Refines `start` by sampling at `spread` with `population` points a generation, which sees
/// through ripples, and by its slopes once the basin looks smooth.
pub async fn refine_rough(
    probe: Probe<'_>,
    start: &Rc<Sample>,
    brief: Brief<'_>,
    (spread, population): (f64, usize),
) -> Option<Optimum> {
    if probe.axes() > covariance::MOST_AXES {
        return refine(probe, start, brief).await;
    }
    let strategy = Strategy::new(probe, start.clone(), spread, population);
    sample_down(probe, strategy, brief, spread * 0.015).await
}

/// Refines the basin that a cloud of this `spread` around `start` sinks into. The slopes are tried
/// once the cloud has shrunk to the share `handover` of that.
pub async fn zoom_in(
    probe: Probe<'_>,
    start: Vec<f64>,
    spread: f64,
    mut handover: f64,
    brief: Brief<'_>,
) -> Option<Optimum> {
    if probe.axes() > covariance::MOST_AXES {
        return refine(probe, &probe.score(start, probe.has_gradients()).await, brief).await;
    }
    let mut zoom = Zoom::new(probe, start.clone(), spread);
    loop {
        zoom.step().await;
        let (best, unrest) = (zoom.best().clone(), zoom.unrest());
        if brief.is_drawn_to_best(&start, &zoom.centre, zoom.spread) {
            return None;
        }
        let hopeless = |unrest: f64| best.score.value - 6.5 * unrest > brief.bar;
        if zoom.spread < 0.23 * spread && unrest.is_some_and(hopeless) {
            return Some(zoom.abandon());
        }
        if zoom.spread < handover * spread {
            handover = 0.0;
            let end = follow_slopes(probe, &best, Brief { reach: zoom.spread, ..brief }).await?;
            if end.finish != Finish::Rough || unrest.is_none() {
                return Some(end);
            }
        }
        // A cloud that shrinks whatever it meets cannot tell that it has converged.
        let spent = zoom.spread < 1e-14 || unrest.is_none_or(|unrest| unrest == 0.0);
        if handover == 0.0 && (spent || best.score <= Score::feasible(brief.bar)) {
            let strategy = Strategy::new(probe, best, zoom.spread, population(probe.axes()));
            return sample_down(probe, strategy, brief, 0.0).await;
        }
    }
}

/// Runs `strategy` to its end, trying the slopes once when its spread falls below `handover`.
async fn sample_down(
    probe: Probe<'_>,
    mut strategy: Strategy<'_>,
    brief: Brief<'_>,
    mut handover: f64,
) -> Option<Optimum> {
    let start = strategy.mean().to_vec();
    loop {
        strategy.step().await;
        let spread = strategy.spread();
        if handover > 0.0 && brief.is_drawn_to_best(&start, strategy.mean(), spread) {
            return None;
        }
        let verdict = strategy.verdict(brief);
        let discrete = probe.space().axes().iter().any(|axis| axis.levels.is_some());
        if spread < handover || (discrete && verdict.is_some()) {
            handover = 0.0;
            let brief = Brief { reach: spread, ..brief };
            let end = follow_slopes(probe, &strategy.best, brief).await?;
            if end.is_converged() {
                return Some(end);
            }
        }
        if verdict.is_some() {
            return verdict;
        }
    }
}
