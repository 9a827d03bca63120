//! `result.json`

use std::path::Path;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::{FORMAT, FitSummary, FrontRecord, ObjectiveRecord, ProofRecord, front};
use crate::config::{Job, Scorer};
use crate::problem::Goal;
use crate::proof::Status;
use crate::search::{Found, Outcome, Stop};
use crate::text::with_error;
use crate::{AtPath, Error, Result, refuse};

pub const FILE: &str = "result.json";

#[derive(Deserialize, Serialize)]
pub struct RunResult {
    pub format: u32,
    pub goal: Goal,
    pub stop: Stop,
    pub seed: u64,
    pub seconds: f64,
    pub evaluations: u64,
    pub gradient_evaluations: u64,
    pub failed_evaluations: u64,
    /// The evaluation that first reached the config's `success`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub success_at: Option<u64>,
    /// The standard deviation of one call at the best optimum, if calls are noisy.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub noise: Option<f64>,
    /// The worsening of the value by which each `leeway` is measured.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub noticeable: Option<f64>,
    /// Why there is no feasible, finite result, or what cut the run short.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub message: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fit: Option<FitSummary>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub proof: Option<ProofRecord>,
    /// What a reader should know before trusting the list, in sentences.
    #[serde(default)]
    pub warnings: Vec<String>,
    pub optima: Vec<OptimumRecord>,
    /// If there are several.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub objectives: Vec<ObjectiveRecord>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub front: Vec<FrontRecord>,
}

#[derive(Deserialize, Serialize)]
pub struct OptimumRecord {
    pub value: f64,
    /// Under noise: one standard error of the value, which is then a mean.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub value_error: Option<f64>,
    pub point: Map<String, Value>,
    pub best: bool,
    pub feasible: bool,
    pub converged: bool,
    /// Whether it stands for a ridge or a plateau.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub continuum: bool,
    /// How many independent searches ended there. Results of 0.2.0 do not say.
    pub reached: Option<u32>,
    pub found_at: u64,
    /// What a simulator reports there by name.
    #[serde(default, skip_serializing_if = "Map::is_empty")]
    pub outputs: Map<String, Value>,
    /// Of a best optimum, by variable: `[low, high]`, between which it may move alone; or null if unknown.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub leeway: Option<Map<String, Value>>,
    /// With a complete proof: the box that it stands for, and whether that holds exactly one root.
    #[serde(rename = "box", skip_serializing_if = "Option::is_none")]
    pub region: Option<Map<String, Value>>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub unique: bool,
    /// For the best optima of a fit, by parameter: null where there is none.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub standard_errors: Option<Map<String, Value>>,
    /// Likewise `[low, high]`, with null for an open end.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub intervals: Option<Map<String, Value>>,
    /// By name, the `value` and the `standard_error` of each derived quantity.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub derived: Option<Map<String, Value>>,
}

/// A coordinate of an optimum, or a derived quantity.
pub struct Quantity<'a> {
    pub name: String,
    pub value: &'a Value,
    pub error: Option<f64>,
    pub interval: Option<[Option<f64>; 2]>,
}

/// One quantity, or one for each element or group. The three values have the same form.
pub(super) fn quantities<'a>(
    name: &str,
    [value, errors, intervals]: [&'a Value; 3],
) -> Vec<Quantity<'a>> {
    let one = |name: String, value, error: &Value, interval: &Value| Quantity {
        name,
        value,
        error: error.as_f64(),
        interval: interval.is_array().then(|| [0, 1].map(|end| interval[end].as_f64())),
    };
    match value {
        Value::Array(list) => list
            .iter()
            .enumerate()
            .map(|(i, value)| one(format!("{name}[{}]", i + 1), value, &errors[i], &intervals[i]))
            .collect(),
        Value::Object(groups) => groups
            .iter()
            .map(|(group, value)| {
                one(format!("{name}[{group}]"), value, &errors[group], &intervals[group])
            })
            .collect(),
        _ => vec![one(name.into(), value, errors, intervals)],
    }
}

impl OptimumRecord {
    pub fn coordinates(&self) -> impl Iterator<Item = Quantity<'_>> {
        self.point.iter().flat_map(|(name, value)| {
            let [errors, intervals] = [&self.standard_errors, &self.intervals]
                .map(|map| map.as_ref().and_then(|map| map.get(name)).unwrap_or(&Value::Null));
            quantities(name, [value, errors, intervals])
        })
    }

    /// Each coordinate, with its leeway as the interval.
    pub fn leeways(&self) -> impl Iterator<Item = Quantity<'_>> {
        self.point.iter().flat_map(|(name, value)| {
            let range = self.leeway.as_ref().and_then(|map| map.get(name));
            quantities(name, [value, &Value::Null, range.unwrap_or(&Value::Null)])
        })
    }

    /// The coordinates, and then the named outputs that the `first` optimum has.
    pub fn shown_like<'a>(&'a self, first: &'a Self) -> impl Iterator<Item = Quantity<'a>> {
        let output = |name: &String| {
            quantities(
                name,
                [self.outputs.get(name).unwrap_or(&Value::Null), &Value::Null, &Value::Null],
            )
        };
        self.coordinates().chain(first.outputs.keys().flat_map(output))
    }

    pub fn derived(&self) -> impl Iterator<Item = Quantity<'_>> {
        self.derived.iter().flatten().flat_map(|(name, parts)| {
            quantities(name, [&parts["value"], &parts["standard_error"], &Value::Null])
        })
    }

    /// Its value to so many digits, or to those that its error leaves.
    pub fn value_in_words(&self, digits: usize) -> String {
        with_error(self.value, self.value_error, digits)
    }

    /// Its flags in words.
    pub fn flags(&self) -> String {
        let flags = [
            (self.best && self.feasible, "best"),
            (self.continuum, "continuum"),
            (!self.feasible, "infeasible"),
            (!self.converged, "not converged"),
        ];
        flags.iter().filter(|flag| flag.0).map(|flag| flag.1).collect::<Vec<_>>().join(", ")
    }
}

impl RunResult {
    pub fn new(
        job: &Job,
        outcome: &Outcome,
        message: Option<String>,
        warnings: Vec<String>,
    ) -> Self {
        let space = &job.problem.space;
        let is_fit = matches!(job.scorer, Scorer::Fit(..)) || job.traits().misfits > 0;
        let noticeable = outcome.noticeable.filter(|_| !is_fit && !job.problem.seeks_roots);
        let record = |found: &Found| {
            let leeway = noticeable.filter(|_| found.best).map(|rise| {
                space.group(found.leeway(space, rise).into_iter().map(|range| json!(range)))
            });
            let Found { value, best, feasible, converged, continuum, reached, found_at, .. } =
                *found;
            let point = space.group(space.values(&found.point));
            OptimumRecord {
                value,
                value_error: found.value_error,
                point,
                best,
                feasible,
                converged,
                continuum,
                reached: Some(reached),
                found_at,
                outputs: Map::new(),
                leeway,
                region: None,
                unique: false,
                standard_errors: None,
                intervals: None,
                derived: None,
            }
        };
        Self {
            format: FORMAT,
            goal: job.problem.goal,
            stop: outcome.stop,
            seed: job.settings.seed,
            seconds: (outcome.seconds * 1e6).round() / 1e6,
            evaluations: outcome.counts.evaluations,
            gradient_evaluations: outcome.counts.gradient_evaluations,
            failed_evaluations: outcome.counts.failed_evaluations,
            success_at: outcome.success_at,
            noise: outcome.noise,
            noticeable,
            message,
            warnings,
            optima: outcome.optima.iter().map(record).collect(),
            objectives: front::objectives(&job.problem, outcome),
            front: front::records(&job.problem, outcome),
            fit: None,
            proof: None,
        }
    }

    /// The result stored in a run's folder, if the run has ever ended.
    pub fn read(folder: &Path) -> Result<Option<Self>> {
        let path = folder.join(FILE);
        if !path.exists() {
            return Ok(None);
        }
        let result: Value = serde_json::from_slice(&std::fs::read(&path).at(&path)?).at(&path)?;
        if result["format"].as_u64().is_some_and(|format| format != u64::from(FORMAT)) {
            refuse!(
                "{}: this version reads format {FORMAT}, not {}",
                path.display(),
                result["format"]
            );
        }
        serde_json::from_value(result).at(&path).map(Some)
    }

    /// The same for a run that can be computed again, and so takes a damaged file for none.
    pub fn read_if_intact(folder: &Path) -> Result<Option<Self>> {
        Self::read(folder)
            .or_else(|error| if matches!(error, Error::Input(_)) { Err(error) } else { Ok(None) })
    }

    /// What a settled run's claim rests on, unless that is a proof.
    pub fn evidence(&self) -> Option<String> {
        if self.proof.as_ref().is_some_and(|proof| proof.status == Status::Complete) {
            return None;
        }
        let best = self.optima.iter().filter(|optimum| optimum.best && self.stop == Stop::Settled);
        let reached = best.map(|optimum| optimum.reached).collect::<Option<Vec<u32>>>()?;
        Some(match (reached.len(), *reached.iter().min()?) {
            (1, 1) => return None,
            (1, only) => format!("the best optimum was reached {only} times"),
            (_, 1) => format!("the best value was reached {} times", reached.iter().sum::<u32>()),
            (_, least) => format!("each best optimum was reached at least {least} times"),
        })
    }

    /// Whether the run ended by itself without one finite value.
    pub fn never_worked(&self) -> bool {
        self.stop != Stop::Interrupted && self.optima.is_empty() && self.front.is_empty()
    }

    pub fn has_answer(&self) -> bool {
        self.best().is_some() || !self.front.is_empty()
    }

    /// The best value, if a feasible point has it and is what was sought.
    pub fn best(&self) -> Option<f64> {
        self.optima
            .first()
            .filter(|best| best.feasible && (best.best || self.message.is_none()))
            .map(|best| best.value)
    }
}
