//! What is optimized: the variables, the objective, and how scores compare.

mod domain;
pub mod fit;
mod formula;
pub mod program;
mod sample;
mod space;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use domain::{Domain, Grid, Range};
pub use formula::FormulaObjective;
pub use sample::{Sample, Score};
pub use space::{Axis, Space, Variable};

use crate::Result;

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Goal {
    #[default]
    Minimize,
    Maximize,
}

impl Goal {
    /// Turns the user's value into the one that the search minimizes, and back.
    pub fn orient(self, value: f64) -> f64 {
        if self == Self::Maximize { -value } else { value }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Constraint {
    /// Holds at or below zero.
    Inequality,
    /// Holds within the tolerance of zero.
    Equality { tolerance: f64 },
}

impl Constraint {
    /// By how much the value `c` breaks the constraint.
    pub fn violation(self, c: f64) -> f64 {
        match self {
            Self::Inequality => c.max(0.0),
            Self::Equality { tolerance } => (c.abs() - tolerance).max(0.0),
        }
    }
}

/// All that the search knows of a problem.
#[derive(Clone, Debug)]
pub struct Problem {
    pub space: Space,
    pub goal: Goal,
    pub constraints: Vec<Constraint>,
}

/// What identifies a point in a table.
pub fn key(point: &[f64]) -> Box<[u64]> {
    // Adding zero makes minus zero the same point as zero.
    point.iter().map(|x| (x + 0.0).to_bits()).collect()
}

/// A request to score one point.
#[derive(Debug)]
pub struct Call {
    /// Calls count from 1, in the order they were asked for.
    pub number: u64,
    pub point: Vec<f64>,
    pub derivatives: bool,
}

/// The value, each constraint's value, and if derivatives were asked for: the value's gradient,
/// each constraint's gradient, and any curvature matrix. A failed call's reply is empty.
pub type Reply = Vec<f64>;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Derivatives {
    #[default]
    None,
    Gradients,
    /// Gradients, and the Gauss-Newton approximation of the value's second derivatives.
    Curvature,
}

/// How an objective wants to be called.
#[derive(Clone, Copy, Debug, Default)]
pub struct Traits {
    pub derivatives: Derivatives,
    /// Calls are dear and can fail for good: none is made twice, and work overlaps to keep
    /// workers busy. Such an objective keeps its own journal, and is resumed by replaying it.
    pub external: bool,
    /// How often to ask again after a failed call.
    pub retries: u32,
    /// The default for the least number of points to ask for at once.
    pub batch: usize,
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

    /// A cheap approximation, on which to search before finishing on this objective.
    fn sketch(&self) -> Option<Box<dyn Objective>> {
        None
    }
}

/// Any closure is an objective without derivatives or constraints.
impl<F: FnMut(&[f64]) -> f64> Objective for F {
    fn traits(&self) -> Traits {
        Traits::default()
    }

    fn score(&mut self, calls: &[Call]) -> Result<Vec<Reply>> {
        Ok(calls.iter().take(1).map(|call| vec![self(&call.point)]).collect())
    }
}
