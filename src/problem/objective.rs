//! What the search asks of an objective, and what it gets back.

use std::sync::Arc;

use super::fit::Guesser;
use super::{Problem, Rules};
use crate::Result;
use crate::formula::Tape;

/// A request to score one point.
#[derive(Debug)]
pub struct Call {
    /// Calls count from 1, in the order they were asked for.
    pub number: u64,
    pub point: Vec<f64>,
    pub detail: Detail,
}

/// How much a call asks for. An objective gives what it can, and each kind includes the first two.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Detail {
    /// The value and the constraints' values.
    Value,
    Gradients,
    /// A bound on the rounding error of the value.
    Rounding,
    /// The residuals of a sum of squares.
    Residuals,
}

/// The answer to a call.
#[derive(Clone, Debug, PartialEq)]
#[expect(
    clippy::large_enum_variant,
    reason = "nearly every reply is scored, so a box would only cost time"
)]
pub enum Reply {
    Scored(Outputs),
    Failed,
}

/// What an objective computed at one point, in the user's terms. Derivatives are by coordinate.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Outputs {
    pub value: f64,
    pub constraints: Vec<f64>,
    /// The value's gradient and then each constraint's. Empty unless derivatives were asked for.
    pub gradients: Vec<f64>,
    /// From an objective with [`Derivatives::Curvature`]: the rows of a matrix F, such that FᵀF is
    /// about the second derivatives. It has their precision without the squared condition number.
    pub curvature: Vec<f64>,
    /// Bounds on the rounding errors, from an objective that can know them.
    pub value_rounding: Option<f64>,
    pub constraint_rounding: Vec<f64>,
    pub residuals: Option<Box<Residuals>>,
    /// What a program that is being fitted misses each measurement by.
    pub misfits: Vec<f64>,
    /// A table's fitted values at a few fixed places, by which fits that draw one curve are known.
    pub curve: Vec<f64>,
    /// The call's point, with the coordinates that the objective has solved, or as an experiment really had them.
    pub point: Option<Vec<f64>>,
    /// What a simulator reports by name.
    pub named: Vec<(String, f64)>,
}

/// An evaluation that the search did not ask for.
#[derive(Clone, Debug)]
pub struct Known {
    /// 0 if it comes from outside the run.
    pub number: u64,
    pub point: Vec<f64>,
    pub reply: Reply,
}

/// What a sum of squares is the sum of.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Residuals {
    pub values: Vec<f64>,
    pub rounding: Vec<f64>,
    /// Each one's gradient.
    pub jacobian: Vec<f64>,
    /// What multiplies each square, or NaN for a higher power.
    pub weights: Arc<[f64]>,
}

impl Residuals {
    /// A residual counts as zero within so many times its rounding. More lets Newton's method end a
    /// step sooner; less tells a nearer miss from a root.
    pub const ROUNDINGS: f64 = 4.0;

    pub fn vanish(&self) -> bool {
        Self::are_zero(&self.values, &self.rounding)
    }

    pub fn are_zero(values: &[f64], rounding: &[f64]) -> bool {
        let is_zero = |(r, rounding): (&f64, &f64)| r.abs() <= Self::ROUNDINGS * rounding;
        values.iter().zip(rounding).all(is_zero)
    }
}

impl Outputs {
    /// Splits the value, so many constraints' values, and any gradients.
    pub fn from_numbers(mut numbers: Vec<f64>, constraints: usize) -> Self {
        let value = numbers[0];
        let constraints = numbers.drain(..=constraints).skip(1).collect();
        Self { value, constraints, gradients: numbers, ..Self::default() }
    }

    /// The inverse of [`Self::from_numbers`], followed by any misfits.
    pub fn numbers(&self) -> impl Iterator<Item = f64> {
        [self.value]
            .into_iter()
            .chain(self.constraints.iter().chain(&self.gradients).chain(&self.misfits).copied())
    }
}

/// How far an objective can be differentiated.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Derivatives {
    #[default]
    None,
    /// Gradients, for the calls that ask.
    Gradients,
    /// Gradients with every reply, so that asking for them costs nothing.
    Unasked,
    /// Gradients, and the Gauss-Newton approximation of the value's second derivatives.
    Curvature,
    /// Gradients, and the residuals of a value that is least where they all vanish.
    Residuals,
}

/// What an objective is like. The default is a cheap function without derivatives.
#[derive(Clone, Copy, Debug)]
pub struct Traits {
    pub derivatives: Derivatives,
    /// How many residuals it gives, with [`Derivatives::Residuals`].
    pub residuals: usize,
    /// How many misfits each reply has, from whose differences the curvature follows.
    pub misfits: usize,
    /// The same point always gets the same reply, so a remembered one may stand in for a call.
    pub repeatable: bool,
    /// A call costs far more than the search's own work, so replies are worth remembering and
    /// the default budget is small.
    pub dear: bool,
    /// It can be scored between the values of a stepped variable, where its slopes then hold.
    pub relaxable: bool,
    /// It writes down its own replies and is resumed by replaying them, so it needs no checkpoint.
    pub journaled: bool,
    /// Calls run side by side on workers, so moves overlap to keep those busy.
    pub concurrent: bool,
    /// It may stop working altogether, as when a licence runs out.
    pub may_break_down: bool,
    /// How often to ask again after a failed call.
    pub retries: u32,
    /// The default for the least number of points to ask for at once.
    pub batch: usize,
}

impl Default for Traits {
    fn default() -> Self {
        Self {
            derivatives: Derivatives::None,
            residuals: 0,
            misfits: 0,
            repeatable: true,
            dear: false,
            relaxable: false,
            journaled: false,
            concurrent: false,
            may_break_down: false,
            retries: 0,
            batch: 0,
        }
    }
}

/// Scores points. The search asks only through its gate, which counts every call.
pub trait Objective {
    fn traits(&self) -> Traits;

    /// Replies to the first calls, in order. Those left are offered again, and an objective that
    /// is slow returns early, with no reply at all if need be, so that the run can be stopped.
    fn score(&mut self, calls: &[Call]) -> Result<Vec<Reply>>;

    /// The run's age when the last reply was first given, if that reply came from a journal.
    fn replayed_at(&self) -> Option<f64> {
        None
    }

    /// The evaluations that it has come to know of since it was last asked.
    fn take_known(&mut self) -> Vec<Known> {
        Vec::new()
    }

    /// Whether the next reply is up to a person, so that the run must end for now.
    fn is_waiting(&self) -> bool {
        false
    }

    /// The constraints that no call may break.
    fn rules(&self) -> Option<Arc<Rules>> {
        None
    }

    /// Groups of coordinates that belong together, as far as it knows of any.
    fn groups(&self) -> Vec<Vec<usize>> {
        Vec::new()
    }

    /// A cheap approximation, on which to search before finishing on this objective.
    fn sketch(&self) -> Option<Sketch> {
        None
    }

    /// The tape of the value and the constraints, if there is one, and the threads that may work on it.
    fn formula(&self) -> Option<(Arc<Tape>, usize)> {
        None
    }

    /// A source of starts that suit the data of a fit.
    fn guesser(&self) -> Option<Guesser> {
        None
    }

    /// A more natural way to write the same solution as `point`, and the value of that.
    fn restate(&mut self, _point: &[f64]) -> Option<(Vec<f64>, f64)> {
        None
    }
}

pub struct Sketch {
    pub objective: Box<dyn Objective>,
    /// It has the same variables, of which it may solve others.
    pub problem: Problem,
    /// Whether its deepest basins are surely the objective's.
    pub is_faithful: bool,
}

/// Any closure is an objective without derivatives or constraints.
impl<F: FnMut(&[f64]) -> f64> Objective for F {
    fn traits(&self) -> Traits {
        Traits::default()
    }

    fn score(&mut self, calls: &[Call]) -> Result<Vec<Reply>> {
        let outputs = |call: &Call| Outputs { value: self(&call.point), ..Outputs::default() };
        Ok(calls.iter().take(1).map(outputs).map(Reply::Scored).collect())
    }
}
