//! What is optimized: the variables, the objective, and how scores compare.

mod domain;
pub mod fit;
mod formula;
mod objective;
pub mod program;
mod sample;
mod space;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use domain::{Domain, Grid, Range};
pub use formula::FormulaObjective;
pub use objective::{Call, Derivatives, Objective, Outputs, Reply, Traits};
pub use sample::{Sample, Score, finite_slope};
pub use space::{Axis, Space, Variable};

use crate::{Error, Result};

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

impl Problem {
    /// Minimizing within `bounds`, which holds a `(min, max)` for each variable.
    pub fn in_box(bounds: &[(f64, f64)]) -> Result<Self> {
        let variable = |(index, &(min, max)): (usize, &(f64, f64))| {
            let range = Range::new(min, max, false)
                .map_err(|cause| Error::Input(format!("bounds[{index}]: {cause}")))?;
            Ok(Variable { name: format!("x{index}"), count: None, domain: Domain::Range(range) })
        };
        let space = Space::new(bounds.iter().enumerate().map(variable).collect::<Result<_>>()?);
        Ok(Self { space, goal: Goal::Minimize, constraints: Vec::new() })
    }
}

/// What identifies a point in a table.
pub fn key(point: &[f64]) -> Box<[u64]> {
    // Adding zero makes minus zero the same point as zero.
    point.iter().map(|x| (x + 0.0).to_bits()).collect()
}
