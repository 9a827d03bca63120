//! From what a simulator reports to the value and the constraints.

use std::sync::Arc;

use serde_json::{Map, Value};

use super::ReplyFormat;
use crate::error::suggestion;
use crate::formula::{Evaluation, Extras, Scratch, Tape};
use crate::limits;
use crate::problem::{Outputs, Rules};

/// The name of the output that a plain reply starts with.
pub const VALUE: &str = "value";

/// The value and the config's constraints, as formulas of the variables and then the outputs.
pub struct Formulas {
    pub tape: Tape,
    /// The name of each of those inputs, if it is used.
    pub outputs: Vec<Option<String>>,
    /// Whether the value is just the output of that name.
    pub has_plain_value: bool,
    pub rules: Option<Arc<Rules>>,
}

pub struct Readout {
    pub format: ReplyFormat,
    pub formulas: Formulas,
}

impl Readout {
    /// The outputs that the formulas use.
    pub fn needed(&self) -> impl Iterator<Item = &String> {
        self.formulas.outputs.iter().flatten()
    }

    pub fn needs(&self, output: &str) -> bool {
        self.needed().any(|name| name == output)
    }

    /// Whether the last line of a program's output has anything that `named` lacks.
    pub fn needs_line(&self, named: &[(String, f64)]) -> bool {
        self.format.numbers() > 1
            || (self.needs(VALUE) && named.iter().all(|(name, _)| name != VALUE))
    }

    /// Reads the end of `text`: a JSON object, or a line of numbers.
    pub fn read(&self, text: &str) -> Result<Outputs, String> {
        let line = text.rsplit_once('\n').map_or(text, |(_, line)| line).trim();
        if !line.ends_with('}') || self.format.numbers() > 1 {
            let mut outputs = self.format.read(line)?;
            outputs.named.push((VALUE.into(), outputs.value));
            return Ok(outputs);
        }
        let start = text.rfind("\n{").unwrap_or(0);
        let object: Map<String, Value> =
            serde_json::from_str(if line.starts_with('{') { line } else { &text[start..] })
                .map_err(|error| format!("the reply is not valid JSON: {error}"))?;
        let number = |(name, value): (String, Value)| {
            Some((name, value.as_f64().or(value.as_bool().map(f64::from))?))
        };
        let named: Vec<_> = object.into_iter().filter_map(number).collect();
        if named.len() > limits::OUTPUTS {
            return Err(format!("the reply is past the limit of {} outputs", limits::OUTPUTS));
        }
        Ok(Outputs { named, ..Outputs::default() })
    }

    fn evaluate(&self, point: &[f64], reply: &Outputs) -> Result<Evaluation, String> {
        let mut inputs = point.to_vec();
        inputs.resize(self.formulas.tape.inputs(), 0.0);
        for (wanted, input) in self.formulas.outputs.iter().zip(&mut inputs[point.len()..]) {
            let Some(wanted) = wanted else { continue };
            let Some((_, number)) = reply.named.iter().find(|(name, _)| name == wanted) else {
                let hint = suggestion(wanted, reply.named.iter().map(|(name, _)| name.as_str()));
                return Err(format!(
                    "`{wanted}` is neither a variable nor a number in the reply{hint}"
                ));
            };
            *input = *number;
        }
        let extras = Extras { gradients: !reply.gradients.is_empty(), ..Extras::default() };
        Ok(self.formulas.tape.evaluate_with(&[&inputs], extras, &mut Scratch::default()).remove(0))
    }

    /// Adds what the formulas make of a reply, whose own constraints stay first.
    pub fn complete(&self, point: &[f64], mut reply: Outputs) -> Result<Outputs, String> {
        let Formulas { tape, has_plain_value, .. } = &self.formulas;
        let Evaluation { numbers, constraint_rounding, .. } = self.evaluate(point, &reply)?;
        let (values, gradients) = numbers.split_at(tape.outputs());
        reply.value = values[0];
        if !constraint_rounding.is_empty() {
            reply.constraint_rounding =
                [vec![0.0; reply.constraints.len()], constraint_rounding].concat();
        }
        reply.constraints.extend(&values[1..]);
        reply
            .gradients
            .extend(gradients.chunks(tape.inputs()).skip(1).flat_map(|row| &row[..point.len()]));
        reply.named.retain(|(name, _)| !(*has_plain_value && name == VALUE));
        let is_finite = reply.numbers().all(f64::is_finite);
        is_finite.then_some(reply).ok_or_else(|| "the value or a constraint is not finite".into())
    }

    /// Gives a stored reply back the tolerances of its constraints, which no table keeps.
    pub fn restore(&self, point: &[f64], reply: &mut Outputs) {
        if self.formulas.tape.outputs() == 1 {
            return;
        }
        let mut named = reply.named.clone();
        named.push((VALUE.into(), reply.value));
        if let Ok(found) = self.evaluate(point, &Outputs { named, ..Outputs::default() }) {
            reply.constraint_rounding =
                [vec![0.0; self.format.constraints()], found.constraint_rounding].concat();
        }
    }
}
