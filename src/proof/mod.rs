//! Proves that a formula has no optimum but those given, by interval branch and bound on its tape.
//! It knows nothing of the search. Values here are minimized.

mod examine;
mod frontier;
pub mod functions;
mod interval;
mod newton;
mod sweep;
mod target;
mod verdict;

use std::sync::Arc;

pub use frontier::{Frontier, Lead};
pub use interval::Interval;
pub use sweep::{IntervalTape, Sweep};
pub use target::{KnownOptimum, Target};
pub use verdict::{Proof, Region, Status};

use crate::formula::{Slot, Tape};
use crate::problem::{Cores, Problem};

/// All that stays the same during a proof.
pub struct Prover {
    program: IntervalTape,
    problem: Problem,
    /// The tape's value times this is minimized.
    sign: f64,
    /// What the value is the sum of the squares of, if it is one.
    residuals: Vec<Slot>,
    /// By coordinate: its range, and a size below which it counts as zero.
    whole: Vec<Interval>,
    scales: Vec<f64>,
    /// The coordinates that have steps or choices.
    discrete: Vec<usize>,
    /// By constraint and coordinate.
    is_used_by: Vec<Vec<bool>>,
    cores: Cores,
}

impl Prover {
    /// The tape's first output is the value, and the rest are the constraints.
    pub fn new(tape: Arc<Tape>, problem: &Problem, threads: usize) -> Option<Self> {
        /// Of a range, or of 1 if that is less.
        const SCALE: f64 = 1e-3;
        let (space, sign) = (&problem.space, problem.goal.orient(1.0));
        let coordinates = 0..space.names().len();
        let whole: Vec<Interval> = coordinates
            .clone()
            .map(|at| space.domain(at).ends())
            .map(|(min, max)| Interval::new(min, max))
            .collect();
        let scale = |at: usize| {
            if space.domain(at).is_log() {
                whole[at].low
            } else {
                (SCALE * whole[at].width().min(1.0)).max(f64::MIN_POSITIVE)
            }
        };
        Some(Self {
            residuals: tape.residual_slots().take(tape.squares(sign)).collect(),
            is_used_by: (1..tape.outputs()).map(|output| tape.inputs_of(output)).collect(),
            program: IntervalTape::new(tape)?,
            problem: problem.clone(),
            sign,
            scales: coordinates.clone().map(scale).collect(),
            whole,
            discrete: coordinates.filter(|&at| space.domain(at).levels().is_some()).collect(),
            cores: Cores::new(threads),
        })
    }

    /// Roughly the operations in one pass over the tape.
    pub fn work(&self) -> u64 {
        self.program.work
    }
}
