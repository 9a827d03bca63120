//! What is optimized: the variables, the objective, and how scores compare.

mod domain;
pub mod fit;
mod formula;
mod objective;
pub mod program;
mod rules;
mod sample;
mod space;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use domain::{Domain, Grid, Range};
pub use formula::{Cores, FormulaObjective};
pub use objective::{
    Call, Derivatives, Detail, Known, Objective, Outputs, Reply, Residuals, Sketch, Traits,
};
pub use rules::Rules;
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
    /// Holds at zero, within the user's tolerance if there is one.
    Equality { tolerance: Option<f64> },
}

impl Constraint {
    /// By how much it may be missed where its value has this rounding error.
    pub fn tolerance(self, rounding: f64) -> f64 {
        /// An equality holds to about twelve digits of its terms. A refiner can meet that even where
        /// several equalities are nearly alike; more would let the value profit from the gap.
        const EQUALITY_ROUNDINGS: f64 = 1024.0;
        match self {
            Self::Inequality => rounding,
            Self::Equality { tolerance } => tolerance.unwrap_or(EQUALITY_ROUNDINGS * rounding),
        }
    }

    /// By how much the value `c` breaks the constraint.
    pub fn violation(self, c: f64, tolerance: f64) -> f64 {
        let excess = if self == Self::Inequality { c } else { c.abs() };
        if excess > tolerance { excess } else { 0.0 }
    }
}

/// All that the search knows of a problem.
#[derive(Clone, Debug)]
pub struct Problem {
    pub space: Space,
    pub goal: Goal,
    /// With several objectives, it ends with a place for each. A reply has their values there, and a
    /// refiner that trades them off has limits on them.
    pub constraints: Vec<Constraint>,
    /// The name and the goal of each, if there are several. The value is then the first one's.
    pub objectives: Vec<(String, Goal)>,
    /// Whether only the points with a value of 0 are wanted: the roots of equations.
    pub seeks_roots: bool,
}

impl Problem {
    pub fn has_front(&self) -> bool {
        !self.objectives.is_empty()
    }

    /// How many constraints the user has.
    pub fn own_constraints(&self) -> usize {
        self.constraints.len() - self.objectives.len()
    }

    /// The same, with an axis for every coordinate that the objective could solve itself.
    pub fn unsolved(&self) -> Self {
        Self { space: self.space.solving(Vec::new()), ..self.clone() }
    }

    /// Minimizing within `bounds`, which holds a `(min, max)` for each variable.
    pub fn in_box(bounds: &[(f64, f64)]) -> Result<Self> {
        let variable = |(index, &(min, max)): (usize, &(f64, f64))| {
            let range = Range::new(min, max, false)
                .map_err(|cause| Error::Input(format!("bounds[{index}]: {cause}")))?;
            Ok(Variable {
                name: format!("x{index}"),
                count: None,
                groups: Vec::new(),
                domain: Domain::Range(range),
            })
        };
        let space = Space::new(bounds.iter().enumerate().map(variable).collect::<Result<_>>()?);
        Ok(Self {
            space,
            goal: Goal::Minimize,
            constraints: Vec::new(),
            objectives: Vec::new(),
            seeks_roots: false,
        })
    }
}

/// What identifies a point in a table.
pub fn key(point: &[f64]) -> Box<[u64]> {
    // Adding zero makes minus zero the same point as zero.
    point.iter().map(|x| (x + 0.0).to_bits()).collect()
}
