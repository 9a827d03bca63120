//! Fits: the tapes of models run across the rows of a table.

mod guesses;
mod loss;
mod natural;
mod objective;
mod pass;
mod per_group;
mod periodogram;
mod series;
mod terms;
mod uncertainty;

pub use guesses::Guesser;
pub use loss::{Loss, normal_deviance};
pub use objective::FitObjective;
pub use per_group::{Evaluated, PerGroup};
pub use periodogram::Spectra;
pub use series::{FITTED, OBSERVED, RESIDUAL, Series};
pub use uncertainty::{Dispersion, ErrorModel, Uncertainty};

use super::Space;

/// Models and their data.
#[derive(Clone)]
pub struct Fit {
    pub series: Vec<Series>,
    /// What the first inputs of every tape stand for.
    pub parameters: Vec<Parameter>,
    pub groupings: Vec<Grouping>,
    pub loss: Loss,
    /// Whether the weights are the inverse variances themselves, and not only in proportion to them.
    pub has_known_errors: bool,
    pub constraints: PerGroup,
}

/// A number in the models. With a grouping it has a coordinate for each group, from the first on.
#[derive(Clone, Copy)]
pub struct Parameter {
    pub first: usize,
    pub grouping: Option<usize>,
}

/// A column that sorts the rows into groups.
#[derive(Clone)]
pub struct Grouping {
    pub column: String,
    pub levels: Vec<String>,
}

impl Fit {
    pub fn rows(&self) -> usize {
        self.series.iter().map(Series::rows).sum()
    }

    /// Roughly the arithmetic operations in one value.
    pub fn work(&self) -> usize {
        self.series.iter().map(|series| series.rows() * (series.tape.work() + 1)).sum()
    }

    /// The same fit on a fixed random choice of about `count` rows.
    pub fn sample(&self, count: usize) -> Self {
        let part = |series: &Series| series.sample(count.div_ceil(self.series.len()));
        self.with_series(self.series.iter().map(part).collect())
    }

    fn with_series(&self, series: Vec<Series>) -> Self {
        let Self { parameters, groupings, constraints, .. } = self;
        Self {
            series,
            parameters: parameters.clone(),
            groupings: groupings.clone(),
            constraints: constraints.clone(),
            ..*self
        }
    }

    /// The coordinates of one input.
    pub fn coordinates(&self, input: usize) -> std::ops::Range<usize> {
        let Parameter { first, grouping } = self.parameters[input];
        first..first + grouping.map_or(1, |grouping| self.groupings[grouping].levels.len())
    }

    fn input_of(&self, coordinate: usize) -> usize {
        self.parameters.partition_point(|parameter| parameter.first <= coordinate) - 1
    }

    /// Free, continuous inputs in all of which together every residual is linear.
    fn linear_inputs(&self, space: &Space) -> Vec<bool> {
        let mut is_linear = vec![false; self.parameters.len()];
        for (input, parameter) in self.parameters.iter().enumerate() {
            is_linear[input] = space.domain(parameter.first).levels().is_none();
            let degree = |chosen: &dyn Fn(usize) -> bool| {
                self.series.iter().map(|series| series.tape.degree(RESIDUAL, chosen)).max()
            };
            let is_used = degree(&|other| other == input) != Some(0);
            is_linear[input] = is_used
                && degree(&|other| is_linear.get(other) == Some(&true)) == Some(1)
                && is_linear[input];
        }
        is_linear
    }

    /// The coordinates that least squares can solve for, given the others.
    pub fn solvable(&self, space: &Space) -> Vec<usize> {
        let is_linear = self.linear_inputs(space);
        let is_solvable = |&input: &usize| is_linear[input] && !self.constraints.uses(input);
        (0..self.parameters.len())
            .filter(is_solvable)
            .flat_map(|input| self.coordinates(input))
            .collect()
    }
}
