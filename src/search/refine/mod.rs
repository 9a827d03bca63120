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

use std::cell::RefCell;
use std::rc::Rc;

use rand::RngExt;

pub use covariance::population;
pub use warp::Warp;

use super::Wanted;
use super::archive::{Archive, Finish, Optimum};
use super::probe::Probe;
use crate::problem::{Sample, Score};
use crate::vector::{add_scaled, difference, distance, dot};
use covariance::Strategy;

/// What a refiner is told besides its start.
#[derive(Clone, Copy)]
pub struct Brief<'a> {
    /// The length of the first step.
    pub reach: f64,
    /// The inverse curvature of a similar basin.
    pub softness: Option<f64>,
    /// Give up on a basin that will not get down to this value.
    pub bar: f64,
    /// Give up on a funnel as soon as it leads toward one of the best optima.
    pub shuns_best: bool,
    /// Give up on a basin that is in here.
    pub archive: Option<&'a RefCell<Archive>>,
}

impl Brief<'_> {
    /// The distance from `position` to the nearest optimum known, if that is as good as `score`.
    fn known_near(&self, position: &[f64], score: Score) -> Option<(Rc<Optimum>, f64)> {
        let (_, known, gap) = self.archive?.borrow().nearest(position, |_| true)?;
        (known.level <= score && known.finish != Finish::Rough).then_some((known, gap))
    }

    /// Whether `from` lies in the bowl of a known optimum. In a quadratic bowl of any shape, a point's
    /// height is half of what its slope promises on the way to the bottom.
    fn is_in_known_bowl(&self, from: &Sample) -> bool {
        self.known_near(&from.position, from.score).is_some_and(|(known, gap)| {
            let way = difference(&from.position, known.position());
            let promised = dot(from.gradient(0).unwrap_or_default(), &way);
            let height = from.score.value - known.level.value;
            gap < crate::knob("BG", 0.03)
                && known.is_converged()
                && (2.0 * height - promised).abs() < crate::knob("BT", 0.1) * promised
        })
    }

    /// Whether a cloud that set out from `start` is closing in on one of the best optima known.
    fn is_drawn_to_best(&self, start: &[f64], mean: &[f64], spread: f64) -> bool {
        let is_best =
            |known: &Optimum| known.is_converged() && known.level <= Score::feasible(self.bar);
        let nearest =
            self.archive.and_then(|archive| archive.borrow().nearest_of_best(mean, is_best));
        nearest.is_some_and(|(known, gap)| {
            let far = distance(known.position(), start);
            (self.shuns_best && gap < crate::knob("KD", 0.3) * far)
                || gap + spread < crate::knob("KS", 1e-3)
        })
    }

    /// Whether `step` would cover most of the way to a known optimum.
    fn leads_to_known(&self, from: &Sample, step: &[f64]) -> bool {
        let mut landing = from.position.clone();
        add_scaled(&mut landing, 1.0, step);
        self.known_near(&landing, from.score).is_some_and(|(known, gap)| {
            let way = distance(known.position(), &from.position);
            (gap < crate::knob("KN", 0.2) * way && way < 0.1)
                || (known.is_converged() && way < known.radius)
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
    let promising = wanted && end.level <= Score::feasible(brief.bar);
    if end.finish == Finish::Rough && promising && probe.axes() <= covariance::MOST_AXES {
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
    let mut strategy = Strategy::new(probe, start.clone(), spread, population);
    if brief.shuns_best
        && probe.rng().random_bool(crate::knob("TP", 0.6))
        && let Some(archive) = brief.archive
    {
        let share = probe.rng().random_range(crate::knob("TL", 0.7)..crate::knob("TH", 1.1));
        let archive = archive.borrow();
        let bests = archive
            .ranked()
            .take(16)
            .filter(|(_, known)| known.is_converged() && known.level <= Score::feasible(brief.bar))
            .collect::<Vec<_>>()
            .into_iter();
        let near = bests
            .clone()
            .map(|(_, known)| distance(known.position(), &start.position))
            .fold(f64::MAX, f64::min);
        strategy.fences = bests
            .map(|(_, known)| {
                (
                    known.position().to_vec(),
                    share
                        * if crate::knob("TN2", 1.0) > 0.0 {
                            near
                        } else {
                            distance(known.position(), &start.position)
                        },
                )
            })
            .collect();
    }
    sample_down(probe, strategy, brief, spread * crate::knob("HO", 0.01)).await
}

/// Runs `strategy` to its end, trying the slopes once when its spread falls below `handover`.
async fn sample_down(
    probe: Probe<'_>,
    mut strategy: Strategy<'_>,
    brief: Brief<'_>,
    mut handover: f64,
) -> Option<Optimum> {
    let start = strategy.mean().to_vec();
    let (first_spread, mut generations, mut pressed) = (strategy.spread(), 0, 0);
    loop {
        strategy.step().await;
        generations += 1;
        let spread = strategy.spread();
        if !strategy.fences.is_empty() {
            let near = strategy.fences.iter().any(|(centre, radius)| {
                distance(centre, strategy.mean()) < radius + crate::knob("TM", 0.5) * spread
            });
            pressed = if near { pressed + 1 } else { 0 };
            if spread < crate::knob("TF", 0.3) * first_spread
                || pressed > (crate::knob("TG", 4.0) * probe.axes() as f64) as usize
            {
                if near {
                    return None;
                }
                strategy.fences.clear();
            }
        }
        let _ = generations;
        if handover > 0.0 && brief.is_drawn_to_best(&start, strategy.mean(), spread) {
            return None;
        }
        let verdict = strategy.verdict(brief.bar);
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
