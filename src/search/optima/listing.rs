//! Ranks and labels the optima for the result.

use std::rc::Rc;

use super::archive::Arrivals;
use crate::formula::VANISHING;
use crate::problem::{Objective, Space};
use crate::search::local::{Escape, Finish, Optimum, Section, Shape};
use crate::search::runtime::Run;
use crate::vector::distance;

/// One optimum, in the user's terms.
#[derive(Clone, Debug)]
pub struct Found {
    pub value: f64,
    /// Under noise: the standard error of the value, which is then a mean.
    pub value_error: Option<f64>,
    pub point: Vec<f64>,
    /// Whether it is the first or ties with it. Of equations: whether it is a root.
    pub best: bool,
    pub feasible: bool,
    /// Whether a noisy constraint is too close to its limit to be sure of.
    pub is_marginal: bool,
    /// Whether a check found no way down from it.
    pub converged: bool,
    /// Whether it stands for a ridge or a plateau.
    pub continuum: bool,
    /// How many independent searches ended there, plus one if it was first found from another optimum.
    pub reached: u32,
    /// The evaluation that scored this point.
    pub found_at: u64,
    pub sections: Rc<[Section]>,
}

impl Found {
    /// For each coordinate, if known: from where to where it may move alone before the value worsens by `rise`.
    pub fn leeway(&self, space: &Space, rise: f64) -> Vec<Option<[f64; 2]>> {
        let mut ranges = vec![None; self.point.len()];
        for section in self.sections.iter() {
            let axis = &space.axes()[section.axis];
            let (domain, x, [down, up]) =
                (space.axis_domain(axis), self.point[axis.coordinate], section.reach(rise));
            let moved = |by: f64| {
                if by == 0.0 { x } else { domain.value(axis.clamp(domain.position(x) + by)) }
            };
            ranges[axis.coordinate] = Some([moved(-down).min(x), moved(up).max(x)]);
        }
        ranges
    }
}

/// A worsening of the `first` optimum's value that a user would notice.
pub fn noticeable(run: &Run, first: &Found) -> f64 {
    const OF_VALUE: f64 = 0.01;
    /// A value within this share of the way to a typical one, or within so many errors, is zero. That has
    /// no size, so a share of the way stands in.
    const ZERO: f64 = 1e-9;
    const ERRORS: f64 = 4.0;
    const OF_WAY: f64 = 1e-4;
    let way = run
        .typical_value()
        .map_or(0.0, |typical| (typical - run.problem.goal.orient(first.value)).abs());
    let is_zero = first.value.abs() <= (ZERO * way).max(ERRORS * first.value_error.unwrap_or(0.0));
    run.settings.noticeable.unwrap_or(if is_zero {
        OF_WAY * way
    } else {
        OF_VALUE * first.value.abs()
    })
}

/// A place toward which the value falls without reaching an optimum.
#[derive(Clone, Debug)]
pub struct Unbounded {
    pub escape: Escape,
    /// The coordinate along which it falls, and the last point on the way.
    pub coordinate: usize,
    pub point: Vec<f64>,
    /// Whether it gets below every optimum, so that none is best.
    pub is_lowest: bool,
}

/// Ranks the optima, given in the plain view, with the best point ever scored first.
pub fn list(mut optima: Vec<(Optimum, Arrivals)>, run: &Run) -> (Vec<Found>, Option<Unbounded>) {
    let Some(best) = run.best() else { return (Vec::new(), None) };
    let (tolerance, axes) = (run.settings.ties, run.problem.space.axes());
    optima.sort_by(|a, b| a.0.sample.score.order(b.0.sample.score));
    let fall =
        optima.iter().find(|(optimum, _)| optimum.is_unbounded()).map(|(fall, _)| fall.clone());
    optima.retain(|(optimum, _)| !optimum.is_unbounded() && optimum.sample.score.is_feasible());
    let unbounded = fall.and_then(|fall| {
        let Finish::Unbounded(escape, axis) = fall.finish else { return None };
        let first = optima.first().map(|(first, _)| first);
        let is_level =
            escape == Escape::Infinity && first.is_some_and(|first| first.ties(&fall, None));
        let is_lowest = !is_level
            && (escape == Escape::Pole || first.is_none_or(|first| fall.score < first.score));
        let (coordinate, point) = (axes[axis].coordinate, fall.sample.point.clone());
        (is_level || is_lowest).then_some(Unbounded { escape, coordinate, point, is_lowest })
    });
    // A fit's best point may be an alias, or another order of the terms, that is lower by its rounding.
    let is_other_form =
        |first: &Optimum| first.is_converged() && first.sample.draws_curve_of(&best);
    if optima
        .first()
        .is_none_or(|(first, _)| best.score < first.sample.score && !is_other_form(first))
        && unbounded.as_ref().is_none_or(|fall| fall.is_lowest)
    {
        let finish = if axes.is_empty() { Finish::Converged } else { Finish::Abandoned };
        put_first(&mut optima, Optimum::at(best, finish));
    }
    // A first point that is not checked yet has no errors to judge ties by, but the next may have.
    let is_level = |(next, _): &&(Optimum, Arrivals)| {
        !optima[0].0.is_converged() && next.is_converged() && next.ties(&optima[0].0, None)
    };
    let first = optima.get(1).filter(is_level).unwrap_or(&optima[0]).0.clone();
    let has_best = unbounded.as_ref().is_none_or(|fall| !fall.is_lowest);
    let is_root = |optimum: &Optimum| optimum.sample.score.value == 0.0;
    let is_best = |rank: usize, optimum: &Optimum| match run.problem.seeks_roots {
        true => is_root(optimum),
        false => rank == 0 || optimum.ties(&first, tolerance),
    };
    let found = |(rank, (optimum, arrivals)): (usize, &(Optimum, Arrivals))| Found {
        value: run.problem.goal.orient(optimum.sample.score.value),
        value_error: None,
        point: optimum.sample.point.clone(),
        best: has_best && is_best(rank, optimum),
        feasible: optimum.sample.score.is_feasible(),
        is_marginal: false,
        converged: optimum.is_converged(),
        continuum: optimum.shape == Shape::Continuum,
        reached: arrivals.count(),
        found_at: optimum.sample.number,
        sections: optimum.sections.clone(),
    };
    // A point that is flat in some direction may be on the floor of a valley that slopes too gently
    // to measure. That matters only if there is anything lower.
    let is_doubtful = |optimum: &Optimum| {
        // Where the squares of equations underflow, the ground only seems level.
        (optimum.shape == Shape::Flat && optimum.position_error.iter().any(|&error| error > 0.0))
            || (run.problem.seeks_roots && optimum.score.value < VANISHING)
    };
    let listed = optima.iter().enumerate().filter(|(rank, (optimum, _))| {
        is_best(*rank, optimum) || *rank == 0 || !is_doubtful(optimum)
    });
    (listed.map(found).collect(), unbounded)
}

/// Writes the leading fits in their natural form. Of those that tie, as aliases do, the one with the
/// smallest parameters comes first.
pub fn restate(optima: &mut [Found], objective: &mut dyn Objective, space: &Space) {
    /// Each takes a few passes over the table.
    const MOST_RESTATED: usize = 20;
    if objective.guesser().is_none() {
        return;
    }
    let tied = optima.iter().take_while(|optimum| optimum.best).count();
    let size = |optimum: &Found| {
        space.axes().iter().map(|axis| optimum.point[axis.coordinate].abs()).sum::<f64>()
    };
    optima[..tied].sort_by(|a, b| size(a).total_cmp(&size(b)));
    for optimum in optima.iter_mut().take(MOST_RESTATED) {
        if let Some(restated) = objective.restate(&optimum.point) {
            (optimum.point, optimum.value) = restated;
        }
    }
}

/// Puts the best point scored first: in place of the optimum that it belongs to, if there is one.
fn put_first(optima: &mut Vec<(Optimum, Arrivals)>, best: Optimum) {
    /// A point that ties with an optimum, within so many of its position errors, is that optimum.
    const NEAR: f64 = 1e3;
    let is_ridge = |known: &Optimum| known.shape == Shape::Continuum && known.ties(&best, None);
    // Of several curved ridges, the nearest point listed need not be on the same one.
    let is_sole_ridge = optima.iter().filter(|(known, _)| is_ridge(known)).count() == 1;
    let gap = |index: &usize| distance(optima[*index].0.position(), best.position());
    let is_same = |index: &usize| {
        let known = &optima[*index].0;
        let is_level = known.score.value - best.score.value <= known.tie_tolerance(known);
        match known.is_converged() {
            true => {
                is_level
                    && ((is_sole_ridge && is_ridge(known)) || known.reaches(best.position(), NEAR))
            }
            false => known.reaches(best.position(), 1.0),
        }
    };
    let same = (0..optima.len()).filter(is_same).min_by(|a, b| gap(a).total_cmp(&gap(b)));
    let known = same.map(|index| optima.remove(index));
    let known = known.or_else(|| optima.iter().find(|(known, _)| is_ridge(known)).cloned());
    let (known, arrivals) = known.unwrap_or((best.clone(), Arrivals::default()));
    optima.insert(0, (Optimum { score: best.score, sample: best.sample, ..known }, arrivals));
}
