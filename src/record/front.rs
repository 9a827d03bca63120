//! A front in `result.json`, and `front.csv`.

use std::path::Path;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::RunResult;
use super::result::{Quantity, quantities};
use super::tables::write_table;
use crate::Result;
use crate::pareto::{self, Place};
use crate::problem::{Goal, Problem};
use crate::search::Outcome;
use crate::table::columns::{self, cell};

const FILE: &str = "front.csv";

#[derive(Deserialize, Serialize)]
pub struct FrontRecord {
    pub values: Map<String, Value>,
    /// Under noise: one standard error of each value, which is then a mean.
    #[serde(default, skip_serializing_if = "Map::is_empty")]
    pub value_errors: Map<String, Value>,
    pub point: Map<String, Value>,
    pub set: usize,
    pub converged: bool,
    #[serde(default, skip_serializing_if = "Map::is_empty")]
    pub outputs: Map<String, Value>,
}

#[derive(Deserialize, Serialize)]
pub struct ObjectiveRecord {
    pub name: String,
    pub goal: Goal,
    /// The value from which `convergence.csv` measures the hypervolume.
    pub reference: Option<f64>,
}

pub(super) fn objectives(problem: &Problem, outcome: &Outcome) -> Vec<ObjectiveRecord> {
    let record = |(index, (name, goal)): (usize, &(String, Goal))| ObjectiveRecord {
        name: name.clone(),
        goal: *goal,
        reference: outcome.reference.get(index).map(|&value| goal.orient(value)),
    };
    problem.objectives.iter().enumerate().map(record).collect()
}

pub(super) fn records(
    Problem { space, objectives, .. }: &Problem,
    outcome: &Outcome,
) -> Vec<FrontRecord> {
    let records = outcome.front.iter().map(|own| FrontRecord {
        values: objectives
            .iter()
            .zip(&own.values)
            .map(|((name, goal), &value)| (name.clone(), goal.orient(value).into()))
            .collect(),
        value_errors: objectives
            .iter()
            .zip(&own.errors)
            .map(|((name, _), &error)| (name.clone(), error.into()))
            .collect(),
        point: space.group(space.values(&own.point)),
        set: own.set,
        converged: own.converged,
        outputs: Map::new(),
    });
    records.collect()
}

pub(super) fn write(folder: &Path, problem: &Problem, records: &[FrontRecord]) -> Result<()> {
    const SET: &str = "set";
    let Some(first) = records.first() else { return Ok(()) };
    let variables: Vec<String> = columns::of_variables(&problem.space)
        .map(|name| if name == SET { format!("variable:{name}") } else { name })
        .collect();
    let objective = |name: &String| match name == SET || variables.contains(name) {
        true => format!("{}{name}", columns::OBJECTIVE),
        false => columns::distinct(name, columns::OBJECTIVE),
    };
    let outputs = || first.outputs.keys().filter(|name| !first.values.contains_key(*name));
    let header = ([SET.into()]
        .into_iter()
        .chain(first.values.keys().map(objective))
        .chain(variables.iter().cloned()))
    .chain(["converged".into()])
    .chain(first.value_errors.keys().map(|name| format!("value_error:{name}")))
    .chain(outputs().map(|name| {
        if name == SET {
            format!("{}{name}", columns::OUTPUT)
        } else {
            columns::of_output(name, false)
        }
    }));
    let rows = records.iter().map(|own| {
        let start = [own.set.to_string()]
            .into_iter()
            .chain(own.values.values().chain(own.coordinates().map(|own| own.value)).map(cell));
        let rest = own
            .value_errors
            .values()
            .chain(outputs().map(|name| own.outputs.get(name).unwrap_or(&Value::Null)));
        start.chain([own.converged.to_string()]).chain(rest.map(cell))
    });
    write_table(&folder.join(FILE), header, rows)
}

impl FrontRecord {
    pub fn coordinates(&self) -> impl Iterator<Item = Quantity<'_>> {
        self.point
            .iter()
            .flat_map(|(name, value)| quantities(name, [value, &Value::Null, &Value::Null]))
    }

    pub fn value(&self, objective: &ObjectiveRecord) -> f64 {
        self.values.get(&objective.name).and_then(Value::as_f64).unwrap_or(f64::NAN)
    }
}

impl RunResult {
    /// The front's values, minimized.
    pub fn places(&self) -> Vec<Place> {
        let place = |own: &FrontRecord| {
            pareto::place(
                self.objectives.iter().map(|objective| objective.goal.orient(own.value(objective))),
            )
        };
        self.front.iter().map(place).collect()
    }
}
