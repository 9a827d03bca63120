//! Formulas of a fit's parameters. One that has a parameter per group stands for each group in turn.

use std::sync::Arc;

use super::{Grouping, Parameter};
use crate::formula::{Extras, Scratch, Tape};

#[derive(Clone)]
pub struct PerGroup {
    /// From the parameters to each formula.
    tape: Arc<Tape>,
    /// For each formula, the grouping of its parameters and its number of groups.
    pub groupings: Vec<(Option<usize>, usize)>,
}

pub struct Evaluated {
    pub value: f64,
    /// If the formula is a constraint.
    pub rounding: f64,
    /// By coordinate.
    pub gradient: Vec<f64>,
}

impl PerGroup {
    /// Fails with the place of a formula whose parameters are grouped by different columns.
    pub fn new(
        tape: Tape,
        parameters: &[Parameter],
        groupings: &[Grouping],
    ) -> Result<Self, usize> {
        let of_output = |output: usize| {
            let is_used = |&grouping: &usize| {
                tape.degree(output, |input| parameters[input].grouping == Some(grouping)) > 0
            };
            match (0..groupings.len()).filter(is_used).collect::<Vec<_>>()[..] {
                [] => Ok((None, 1)),
                [only] => Ok((Some(only), groupings[only].levels.len())),
                _ => Err(output),
            }
        };
        Ok(Self {
            groupings: (0..tape.outputs()).map(of_output).collect::<Result<_, _>>()?,
            tape: tape.into(),
        })
    }

    pub fn uses(&self, input: usize) -> bool {
        self.tape.depends_on(input)
    }

    /// By formula, and then by group.
    pub fn evaluate(
        &self,
        parameters: &[Parameter],
        point: &[f64],
        gradients: bool,
    ) -> Vec<Evaluated> {
        let Some(most) = self.groupings.iter().map(|&(_, groups)| groups).max() else {
            return Vec::new();
        };
        // A parameter with fewer groups is in none of the formulas that have so many.
        let coordinate = |own: &Parameter, group: usize| {
            (own.first + if own.grouping.is_some() { group } else { 0 }).min(point.len() - 1)
        };
        let inputs: Vec<Vec<f64>> = (0..most)
            .map(|group| parameters.iter().map(|own| point[coordinate(own, group)]).collect())
            .collect();
        let inputs: Vec<&[f64]> = inputs.iter().map(Vec::as_slice).collect();
        let rows = self.tape.evaluate_with(
            &inputs,
            Extras { gradients, ..Extras::default() },
            &mut Scratch::default(),
        );
        let evaluated = |output: usize, group: usize| {
            let (row, mut gradient) =
                (&rows[group], vec![0.0; if gradients { point.len() } else { 0 }]);
            let slopes = row.numbers.iter().skip(self.groupings.len() + output * parameters.len());
            parameters
                .iter()
                .zip(slopes)
                .for_each(|(own, slope)| gradient[coordinate(own, group)] += slope);
            Evaluated {
                value: row.numbers[output],
                rounding: row.constraint_rounding.get(output).copied().unwrap_or(0.0),
                gradient,
            }
        };
        let cases = self
            .groupings
            .iter()
            .enumerate()
            .flat_map(|(output, &(_, groups))| (0..groups).map(move |group| (output, group)));
        cases.map(|(output, group)| evaluated(output, group)).collect()
    }
}
