//! What a run found.

use std::rc::Rc;

use super::archive::{Finish, Optimum, SAME_PLACE};
use super::probe::Shared;
use super::{Counts, Expressed, Stop};
use crate::Error;
use crate::vector::distance;

/// One basin's optimum, in the user's terms.
#[derive(Clone, Debug)]
pub struct Found {
    pub value: f64,
    pub point: Vec<f64>,
    /// Whether it ties with the first.
    pub best: bool,
    pub feasible: bool,
    pub converged: bool,
    /// The evaluation that scored this point.
    pub found_at: u64,
}

pub struct Outcome {
    pub stop: Stop,
    pub counts: Counts,
    pub seconds: f64,
    /// Best first. Empty if no point had a finite value.
    pub optima: Vec<Found>,
    /// The evaluation that first reached `Settings::success`.
    pub success_at: Option<u64>,
    pub last_generation: Option<Rc<Expressed>>,
    /// What cut the run short.
    pub error: Option<Error>,
}

/// Ranks the optima, with the best point ever scored first.
pub fn rank(mut optima: Vec<Optimum>, shared: &Shared) -> Vec<Found> {
    let Some(best) = shared.gate.borrow().tally.best.clone() else { return Vec::new() };
    if optima.iter().all(|optimum| best.score < optimum.sample.score) {
        let gap = |optimum: &Optimum| distance(optimum.position(), &best.position);
        let nearest = optima.iter_mut().min_by(|a, b| gap(a).total_cmp(&gap(b)));
        match nearest.filter(|nearest| gap(nearest) <= nearest.radius.max(SAME_PLACE)) {
            Some(nearest) => (nearest.level, nearest.sample) = (best.score, best.clone()),
            None if shared.problem.space.axes().is_empty() => {
                optima.push(Optimum::at(best.clone(), Finish::Converged));
            }
            None => optima.push(Optimum::at(best.clone(), Finish::Abandoned)),
        }
    }
    optima.sort_by(|a, b| a.sample.score.order(b.sample.score));
    optima.truncate(optima.partition_point(|optimum| optimum.sample.score.is_feasible()).max(1));
    let first = optima[0].clone();
    optima.retain(|optimum| {
        !optimum.doubtful
            || optimum.level == first.level
            || optimum.ties(&first, shared.settings.ties)
    });
    let found = |(rank, optimum): (usize, &Optimum)| Found {
        value: shared.problem.goal.orient(optimum.sample.score.value),
        point: optimum.sample.point.clone(),
        best: rank == 0 || optimum.ties(&optima[0], shared.settings.ties),
        feasible: optimum.sample.score.is_feasible(),
        converged: optimum.is_converged(),
        found_at: optimum.sample.number,
    };
    optima.iter().enumerate().map(found).collect()
}
