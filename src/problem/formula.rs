//! A compiled formula and its constraints as an objective.

use std::cell::RefCell;
use std::sync::{Arc, OnceLock};

use nalgebra::DMatrix;
use rayon::prelude::*;

use super::{
    Call, Derivatives, Detail, Goal, Objective, Outputs, Problem, Reply, Residuals, Traits,
};
use crate::Result;
use crate::formula::{Evaluation, Extras, LANES, Scratch, Tape, VANISHING};

/// Operations that repay the waking of other threads.
const SHARED_WORK: usize = 1_000_000;
/// Operations between two looks at the clock and at Ctrl-C.
pub(super) const UNINTERRUPTED_WORK: usize = 200_000_000;
/// Writing out a slope, and converting it for the search, takes as long as so many operations.
const WORK_PER_SLOPE: usize = 16;

/// A coordinate of this size lies far out along an open range.
const FAR: f64 = 1e3;

/// Threads that start when there is first enough work for them.
pub struct Cores {
    threads: usize,
    pool: OnceLock<Option<rayon::ThreadPool>>,
}

impl Cores {
    pub fn new(threads: usize) -> Self {
        Self { threads, pool: OnceLock::new() }
    }

    /// Maps `items` in order, so the result is the same on any number of threads.
    pub fn map<T: Sync, R: Send>(
        &self,
        items: &[T],
        work: usize,
        job: impl Fn(&T, &mut Scratch) -> R + Sync,
    ) -> Vec<R> {
        thread_local!(static SCRATCH: RefCell<Scratch> = RefCell::default());
        let job = |item| SCRATCH.with_borrow_mut(|scratch| job(item, scratch));
        let start = || rayon::ThreadPoolBuilder::new().num_threads(self.threads).build().ok();
        let shared = self.threads > 1 && items.len() > 1 && work >= SHARED_WORK;
        match shared.then(|| self.pool.get_or_init(start)) {
            Some(Some(pool)) => pool.install(|| items.par_iter().map(job).collect()),
            _ => items.iter().map(job).collect(),
        }
    }
}

pub struct FormulaObjective {
    tape: Arc<Tape>,
    cores: Cores,
    derivatives: Derivatives,
    seeks_roots: bool,
    /// On a lattice any point may tie with the best, and only its rounding error can tell.
    is_lattice: bool,
    goal: Goal,
    /// The coordinates that lack a bound.
    open: Vec<usize>,
}

impl FormulaObjective {
    /// The tape's first output is the value, and the rest are constraints.
    pub fn new(tape: Arc<Tape>, problem: &Problem, threads: usize) -> Self {
        /// Past so many residuals × inputs², factorizing the Jacobian takes longer than it saves.
        const MOST_FACTORIZATION_WORK: usize = 30_000_000;
        let work = tape.squares(problem.goal.orient(1.0)) * tape.inputs().pow(2);
        let derivatives = match work {
            1..=MOST_FACTORIZATION_WORK => Derivatives::Residuals,
            _ => Derivatives::Gradients,
        };
        Self {
            tape,
            cores: Cores::new(threads),
            derivatives,
            seeks_roots: problem.seeks_roots,
            is_lattice: problem.space.size().is_some(),
            goal: problem.goal,
            open: (0..problem.space.names().len())
                .filter(|&at| problem.space.domain(at).open_sides() != [false; 2])
                .collect(),
        }
    }

    fn extras(&self, detail: Detail) -> Extras {
        let jacobian = detail == Detail::Residuals;
        let rounding = jacobian || detail == Detail::Rounding || self.is_lattice;
        Extras {
            gradients: detail != Detail::Value,
            rounding,
            residuals: jacobian || self.seeks_roots,
            jacobian,
        }
    }

    /// Far out along an open range, terms may cancel and leave only their rounding, which would pass
    /// for the best value by far.
    fn is_rounding_alone(&self, point: &[f64], value: f64) -> bool {
        let extras = Extras { gradients: false, ..self.extras(Detail::Rounding) };
        self.goal.orient(value) < -1.0
            && self.open.iter().any(|&at| point[at].abs() > FAR)
            && self.evaluate(point, extras).rounding > value.abs()
    }

    fn evaluate(&self, point: &[f64], extras: Extras) -> Evaluation {
        let evaluate = |point: &&[f64], scratch: &mut Scratch| {
            self.tape.evaluate_with(&[point], extras, scratch).remove(0)
        };
        self.cores.map(&[point], 0, evaluate).remove(0)
    }

    /// Whether an equation seems to hold only because it has underflowed with all its slopes, as
    /// `x*exp(-x) == 0` does at 1,000.
    fn has_underflowed(&self, point: &[f64], row: &Evaluation) -> bool {
        let is_lost = |(rounding, slopes): (&f64, &[f64])| {
            *rounding < VANISHING && slopes.iter().all(|slope| slope.abs() < VANISHING)
        };
        row.residual_rounding.iter().any(|rounding| *rounding < VANISHING)
            && self.tape.leaves_range(point)
            && {
                let slopes = self.evaluate(point, self.extras(Detail::Residuals)).jacobian;
                row.residual_rounding.iter().zip(slopes.chunks(point.len())).any(is_lost)
            }
    }

    /// Whether equations that do not fix a far point seem to hold there only because rounding has
    /// swallowed their constants, as `x + y == 2` and `x + y == 3` do at 1e18.
    fn has_lost_constants(&self, point: &[f64], row: &Evaluation) -> bool {
        /// A constant is swallowed by a rounding of this share of it.
        const SWALLOWED: f64 = 0.01;
        const SINGULAR: f64 = 1e-9;
        let far = Vec::from_iter(self.open.iter().copied().filter(|&at| point[at].abs() > FAR));
        if far.is_empty() {
            return false;
        }
        let mut near = point.to_vec();
        far.iter().for_each(|&at| near[at] = 0.0);
        let constants = self.evaluate(&near, self.extras(Detail::Value)).residuals;
        let is_swallowed = |(constant, rounding): (&f64, &f64)| {
            *constant != 0.0 && *rounding > SWALLOWED * constant.abs()
        };
        constants.iter().zip(&row.residual_rounding).any(is_swallowed) && {
            let slopes = self.evaluate(point, self.extras(Detail::Residuals)).jacobian;
            let in_roundings = |i: usize, j: usize| {
                let change = slopes[i * point.len() + far[j]] * point[far[j]] * f64::EPSILON;
                Some(change / row.residual_rounding[i]).filter(|x| x.is_finite()).unwrap_or(0.0)
            };
            DMatrix::from_fn(constants.len(), far.len(), in_roundings).rank(SINGULAR) < far.len()
        }
    }

    fn reply(&self, mut row: Evaluation, Call { point, detail, .. }: &Call) -> Reply {
        if self.is_rounding_alone(point, row.numbers[0]) {
            return Reply::Failed;
        } else if self.seeks_roots && row.numbers[0].is_finite() {
            // Equations have the value 0 at their roots and nowhere else, whatever their units.
            let is_root = Residuals::are_zero(&row.residuals, &row.residual_rounding);
            if is_root
                && (self.has_underflowed(point, &row) || self.has_lost_constants(point, &row))
            {
                return Reply::Failed;
            }
            row.numbers[0] = if is_root { 0.0 } else { row.numbers[0].max(f64::MIN_POSITIVE) };
        }
        let extras = self.extras(*detail);
        let mut outputs = Outputs::from_numbers(row.numbers, self.tape.outputs() - 1);
        outputs.constraint_rounding = row.constraint_rounding;
        outputs.value_rounding = extras.rounding.then_some(row.rounding);
        outputs.residuals = extras.jacobian.then(|| {
            let (values, rounding, jacobian) = (row.residuals, row.residual_rounding, row.jacobian);
            Residuals { values, rounding, jacobian, weights: self.tape.square_weights.clone() }
                .into()
        });
        Reply::Scored(outputs)
    }
}

impl Objective for FormulaObjective {
    fn traits(&self) -> Traits {
        // Refining several basins together fills the lanes and cores of a heavy formula.
        let batch = if self.tape.work() > 50_000 { 2 * LANES } else { 1 };
        let has_residuals = self.derivatives == Derivatives::Residuals;
        let residuals = if has_residuals { self.tape.squares(self.goal.orient(1.0)) } else { 0 };
        Traits {
            derivatives: self.derivatives,
            residuals,
            relaxable: true,
            batch,
            ..Traits::default()
        }
    }

    fn formula(&self) -> Option<(Arc<Tape>, usize)> {
        Some((self.tape.clone(), self.cores.threads))
    }

    fn groups(&self) -> Vec<Vec<usize>> {
        self.tape.groups()
    }

    fn score(&mut self, calls: &[Call]) -> Result<Vec<Reply>> {
        let work = self.tape.work() + 1;
        let mut left = UNINTERRUPTED_WORK;
        let fits = |call: &&Call| {
            let slopes = if call.detail == Detail::Value {
                0
            } else {
                self.tape.outputs() * self.tape.inputs()
            };
            let spent = left.saturating_sub(work + WORK_PER_SLOPE * slopes);
            std::mem::replace(&mut left, spent) > 0
        };
        let calls = &calls[..calls.iter().take_while(fits).count()];
        let blocks: Vec<&[Call]> = calls
            .chunk_by(|a, b| a.detail == b.detail)
            .flat_map(|alike| alike.chunks(LANES))
            .collect();
        let replies = self.cores.map(&blocks, work * calls.len(), |block, scratch| {
            let points: Vec<&[f64]> = block.iter().map(|call| call.point.as_slice()).collect();
            self.tape.evaluate_with(&points, self.extras(block[0].detail), scratch)
        });
        let rows = replies.into_iter().flatten().zip(calls);
        Ok(rows.map(|(row, call)| self.reply(row, call)).collect())
    }
}
