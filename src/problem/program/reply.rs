//! Reads a reply that is a line of numbers: all of it, or none.

use schemars::JsonSchema;
use serde::Deserialize;

use super::Program;
use crate::problem::{Outputs, Space};
use crate::vector::dot;
use crate::{limits, text};

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Output {
    Value,
    Constraint,
    Ignore,
}

#[derive(Clone, Debug)]
pub struct ReplyFormat {
    outputs: Vec<Output>,
    /// The numbers after the outputs.
    slopes: usize,
    /// The numbers that stand in place of the value, if any.
    residuals: usize,
}

impl ReplyFormat {
    pub fn new(program: &Program, space: &Space) -> Result<Self, String> {
        let declared = program.constraints.unwrap_or(0);
        if declared > limits::CONSTRAINTS {
            return Err(format!(
                "constraints: {declared} is past the limit of {}",
                limits::CONSTRAINTS
            ));
        }
        let usual = || [vec![Output::Value], vec![Output::Constraint; declared]].concat();
        let mut format = Self {
            outputs: program.outputs.clone().unwrap_or_else(usual),
            slopes: 0,
            residuals: program.residuals.unwrap_or(0),
        };
        if let Some(count) =
            program.residuals.filter(|count| !(1..=limits::RESIDUALS).contains(count))
        {
            return Err(format!("residuals: must be from 1 to {}, not {count}", limits::RESIDUALS));
        } else if format.residuals > 0 && (program.gradient || program.outputs.is_some()) {
            return Err("residuals: they cannot go with gradient or outputs".into());
        }
        if format.count(Output::Value) != 1 {
            return Err("outputs: exactly one must be \"value\"".into());
        }
        let listed = format.constraints();
        if program.constraints.is_some_and(|declared| declared != listed) {
            return Err(format!("constraints: is {declared}, but outputs lists {listed}"));
        }
        format.slopes = if program.gradient { (1 + listed) * space.names().len() } else { 0 };
        Ok(format)
    }

    fn count(&self, kind: Output) -> usize {
        self.outputs.iter().filter(|&&output| output == kind).count()
    }

    pub fn constraints(&self) -> usize {
        self.count(Output::Constraint)
    }

    /// How many numbers a reply has.
    pub fn numbers(&self) -> usize {
        self.outputs.len() + self.slopes + self.residuals.saturating_sub(1)
    }

    /// The numbers may not be finite.
    pub fn read(&self, line: &str) -> Result<Outputs, String> {
        let shown = || &line[..line.floor_char_boundary(200)];
        let numbers: Option<Vec<f64>> = line.split_ascii_whitespace().map(text::number).collect();
        let Some(mut numbers) = numbers else {
            return Err(format!("the reply is not numbers separated by spaces: {}", shown()));
        };
        if numbers.len() != self.numbers() {
            let found = text::counted(numbers.len(), "number", "numbers");
            return Err(format!("the reply has {found}, not {}: {}", self.numbers(), shown()));
        }
        let misfits: Vec<f64> = numbers.drain(..self.residuals).collect();
        if self.residuals > 0 {
            numbers.insert(0, dot(&misfits, &misfits));
        }
        let (outputs, slopes) = numbers.split_at(self.outputs.len());
        let all =
            |kind| outputs.iter().zip(&self.outputs).filter(move |o| *o.1 == kind).map(|o| o.0);
        let ordered = all(Output::Value).chain(all(Output::Constraint)).chain(slopes);
        Ok(Outputs {
            misfits,
            ..Outputs::from_numbers(ordered.copied().collect(), self.constraints())
        })
    }
}
