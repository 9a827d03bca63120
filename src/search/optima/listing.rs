//! Ranks and labels the optima for the result.

use crate::search::local::{Finish, Optimum, SAME_PLACE};
use crate::search::runtime::Run;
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

/// Ranks the optima, with the best point ever scored first.
pub fn list(mut optima: Vec<Optimum>, run: &Run) -> Vec<Found> {
    let Some(best) = run.best() else { return Vec::new() };
    if optima.iter().all(|optimum| best.score < optimum.sample.score) {
        let gap = |optimum: &Optimum| distance(optimum.position(), &best.position);
        let nearest = optima.iter_mut().min_by(|a, b| gap(a).total_cmp(&gap(b)));
        match nearest.filter(|nearest| gap(nearest) <= nearest.position_error.max(SAME_PLACE)) {
            Some(nearest) => (nearest.score, nearest.sample) = (best.score, best.clone()),
            None if run.problem.space.axes().is_empty() => {
                optima.push(Optimum::at(best.clone(), Finish::Converged));
            }
            None => optima.push(Optimum::at(best.clone(), Finish::Abandoned)),
        }
    }
    optima.sort_by(|a, b| a.sample.score.order(b.sample.score));
    optima.truncate(optima.partition_point(|optimum| optimum.sample.score.is_feasible()).max(1));
    let first = optima[0].clone();
    optima.retain(|optimum| {
        !optimum.doubtful || optimum.score == first.score || optimum.ties(&first, run.settings.ties)
    });
    let found = |(rank, optimum): (usize, &Optimum)| Found {
        value: run.problem.goal.orient(optimum.sample.score.value),
        point: optimum.sample.point.clone(),
        best: rank == 0 || optimum.ties(&optima[0], run.settings.ties),
        feasible: optimum.sample.score.is_feasible(),
        converged: optimum.is_converged(),
        found_at: optimum.sample.number,
    };
    optima.iter().enumerate().map(found).collect()
}
