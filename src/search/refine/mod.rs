//! Local refinement: from a point in a basin to its optimum, or to an early verdict against it.

mod covariance;
mod descent;
mod lattice;
mod merit;
mod metric;
mod quadratic;
mod slopes;

use std::cell::RefCell;
use std::rc::Rc;

pub use covariance::population;

use super::archive::{Archive, Finish, Optimum};
use super::probe::Probe;
use crate::problem::{Sample, Score};
use crate::vector::{add_scaled, distance};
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
    /// Give up on a basin that is in here.
    pub archive: Option<&'a RefCell<Archive>>,
}

impl Brief<'_> {
    /// The distance from `position` to the nearest optimum known, if that is as good as `score`.
    fn known_near(&self, position: &[f64], score: Score) -> Option<(Rc<Optimum>, f64)> {
        let (_, known, gap) = self.archive?.borrow().nearest(position, |_| true)?;
        (known.level <= score && known.finish != Finish::Rough).then_some((known, gap))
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
    let promising = end.level <= Score::feasible(brief.bar);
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
    let strategy = Strategy::new(probe, start.clone(), spread, population);
    sample_down(probe, strategy, brief, spread * crate::knob("HO", 0.01)).await
}

/// Runs `strategy` to its end, trying the slopes once when its spread falls below `handover`.
async fn sample_down(
    probe: Probe<'_>,
    mut strategy: Strategy<'_>,
    brief: Brief<'_>,
    mut handover: f64,
) -> Option<Optimum> {
    loop {
        strategy.step().await;
        let spread = strategy.spread();
        let known = brief.known_near(strategy.mean(), strategy.best.score);
        if known.is_some_and(|(known, gap)| {
            known.is_converged() && gap < 3.0 * spread && spread < 1e-4 && handover > 0.0
        }) {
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
