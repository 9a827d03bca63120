//! A front under noise: a population evolves by the means of repeated calls, and what is listed is
//! measured afresh, by calls that had no say in choosing it.

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use super::context::Context;
use super::exploring::child;
use super::listing::FrontPoint;
use super::spread::farthest_first;
use crate::pareto::{Place, dominators, place, scaling};
use crate::problem::{Constraint, Problem, Sample};
use crate::vector::mean;

/// All the calls at one point that worked.
struct Calls(Vec<Rc<Sample>>);

impl Calls {
    /// The mean of one figure, and its standard error.
    fn estimate(&self, figure: impl Fn(&Sample) -> f64) -> (f64, f64) {
        let count = self.0.len() as f64;
        let mean = self.0.iter().map(|call| figure(call) / count).sum::<f64>();
        let squares = self.0.iter().map(|call| (figure(call) - mean).powi(2)).sum::<f64>();
        (mean, (squares / count / (count - 1.0).max(1.0)).sqrt())
    }

    /// An inequality must hold by a standard error, and an equality within one.
    fn violation(&self, problem: &Problem) -> f64 {
        let breach = |index: usize| {
            let (mean, error) = self.estimate(|call| call.constraints[index]);
            let kind = problem.constraints[index];
            let judged = if kind == Constraint::Inequality {
                mean + error
            } else {
                (mean.abs() - error).max(0.0)
            };
            kind.violation(judged, self.0[0].tolerance(index))
        };
        (0..problem.own_constraints()).map(breach).sum()
    }
}

#[derive(Default)]
pub struct Noisy {
    rounds: Cell<usize>,
    population: RefCell<Vec<Calls>>,
    /// The last front that was measured afresh.
    measured: RefCell<Vec<Calls>>,
}

async fn call(context: Context<'_>, points: Vec<Vec<f64>>, times: usize) -> Vec<Vec<Rc<Sample>>> {
    let repeated: Vec<Vec<f64>> = points.into_iter().flat_map(|point| vec![point; times]).collect();
    let samples = context.evaluator.score_points(&repeated).await;
    samples
        .chunks(times)
        .map(|calls| calls.iter().filter(|call| call.score.is_defined()).cloned().collect())
        .collect()
}

/// Keeps the `size` best, by violation, dominance and then spread. Returns how many of them nothing dominates.
fn select(population: &mut Vec<Calls>, problem: &Problem, size: usize) -> usize {
    let objectives = problem.objectives.len();
    let means = |calls: &Calls| place(mean(calls.0.iter().map(|call| call.objectives.as_slice())));
    let mut places: Vec<Place> = population.iter().map(means).collect();
    let scaled = scaling(&places);
    places.iter_mut().for_each(|own| *own = scaled(own));
    let violations: Vec<f64> = population.iter().map(|calls| calls.violation(problem)).collect();
    places
        .iter_mut()
        .zip(&violations)
        .filter(|(_, violation)| **violation > 0.0)
        .for_each(|(own, _)| own.fill(2.0));
    let mut turns = vec![usize::MAX; places.len()];
    farthest_first(&places, objectives, places.len())
        .into_iter()
        .enumerate()
        .for_each(|(turn, (index, _))| turns[index] = turn);
    let keys = violations.into_iter().zip(dominators(&places)).zip(turns);
    let mut ranked: Vec<_> = keys.zip(population.drain(..)).collect();
    ranked.sort_by(|a, b| a.0.partial_cmp(&b.0).unwrap_or(std::cmp::Ordering::Equal));
    ranked.truncate(size);
    let leading = ranked.iter().filter(|((rank, _), _)| *rank == (0.0, 0)).count();
    population.extend(ranked.into_iter().map(|(_, calls)| calls));
    leading
}

impl Noisy {
    /// Each round is larger and longer than the last, so that any budget finds a recent one finished.
    pub async fn round(&self, context: Context<'_>, front_size: usize) {
        /// At first, and added each round.
        const SIZE: (usize, usize) = (8, 2);
        /// The calls that measure a listed point: at first, and one more every so many rounds.
        const MEASURING: (usize, usize) = (3, 3);
        let (round, run) = (self.rounds.replace(self.rounds.get() + 1), context.evaluator.run);
        let (size, mut population) = (SIZE.0 + SIZE.1 * round, self.population.take());
        if population.is_empty() {
            let known = context
                .archive()
                .members
                .iter()
                .map(|member| member.sample.clone())
                .collect::<Vec<_>>();
            population
                .extend(known.into_iter().chain(run.best()).map(|sample| Calls(vec![sample])));
        }
        let mut leading = select(&mut population, run.problem, size);
        for _ in 0..2 * round {
            let parents: Vec<_> = population.iter().map(|calls| &calls.0[0]).collect();
            let children = parents
                .iter()
                .cycle()
                .take(size)
                .map(|parent| child(context.evaluator, parent, &parents))
                .collect();
            let children = context.score_all(children).await;
            // A survivor is called again and again, so luck does not keep it long.
            let fewest = crate::vector::ranking(&Vec::from_iter(
                population.iter().map(|calls| calls.0.len() as f64),
            ));
            let again = &fewest[..population.len().div_ceil(2)];
            let repeats = call(
                context,
                again.iter().map(|&index| population[index].0[0].point.clone()).collect(),
                1,
            )
            .await;
            again.iter().zip(repeats).for_each(|(&index, calls)| population[index].0.extend(calls));
            let newcomers = children.into_iter().filter(|child| child.score.is_defined());
            population.extend(newcomers.map(|child| Calls(vec![child])));
            leading = select(&mut population, run.problem, size);
            run.take_unseen();
        }
        let listed = population
            .iter()
            .take(leading.min(front_size))
            .map(|calls| calls.0[0].point.clone())
            .collect();
        let fresh = call(context, listed, MEASURING.0 + round / MEASURING.1).await;
        population
            .iter_mut()
            .zip(&fresh)
            .for_each(|(calls, fresh)| calls.0.extend(fresh.iter().cloned()));
        self.measured
            .replace(fresh.into_iter().filter(|calls| calls.len() > 1).map(Calls).collect());
        self.population.replace(population);
    }

    pub fn list(&self, problem: &Problem) -> Vec<FrontPoint> {
        let point = |calls: &Calls| {
            let (values, errors) = (0..problem.objectives.len())
                .map(|i| calls.estimate(|call| call.objectives[i]))
                .unzip();
            FrontPoint { point: calls.0[0].point.clone(), values, errors, set: 1, converged: false }
        };
        let mut listed: Vec<_> = self
            .measured
            .borrow()
            .iter()
            .filter(|calls| calls.violation(problem) == 0.0)
            .map(point)
            .collect();
        listed.sort_by(|a, b| a.values[0].total_cmp(&b.values[0]));
        listed
    }
}
