//! `result.json`

use std::path::Path;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::FORMAT;
use crate::config::{Job, Scorer};
use crate::problem::Goal;
use crate::search::{Found, Outcome, Stop};
use crate::{AtPath, Result, refuse};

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
    /// Why there is no feasible, finite result, or what cut the run short.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub message: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fit: Option<FitSummary>,
    /// What a reader should know before trusting the list, in sentences.
    #[serde(default)]
    pub warnings: Vec<String>,
    pub optima: Vec<OptimumRecord>,
}

#[derive(Deserialize, Serialize)]
pub struct OptimumRecord {
    pub value: f64,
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
    /// For the best optima of a fit, by parameter: null where there is none.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub standard_errors: Option<Map<String, Value>>,
}

impl OptimumRecord {
    /// Each coordinate's name, value and standard error.
    pub fn coordinates(&self) -> impl Iterator<Item = (String, &Value, Option<f64>)> {
        self.point.iter().flat_map(|(name, value)| {
            let errors = self.standard_errors.as_ref().and_then(|errors| errors.get(name));
            let errors = errors.unwrap_or(&Value::Null);
            let element = |(i, value)| {
                (format!("{name}[{}]", i + 1), value, errors.get(i).and_then(Value::as_f64))
            };
            match value.as_array() {
                Some(list) => list.iter().enumerate().map(element).collect(),
                None => vec![(name.clone(), value, errors.as_f64())],
            }
        })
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

/// About the first optimum of a fit.
#[derive(Deserialize, Serialize)]
pub struct FitSummary {
    pub rows: usize,
    pub rows_left_out: usize,
    pub degrees_of_freedom: usize,
    pub sum_of_squares: f64,
    pub residual_standard_deviation: Option<f64>,
    pub at_bound: Vec<String>,
    pub undetermined: Vec<String>,
}

impl RunResult {
    pub fn new(
        job: &Job,
        outcome: &Outcome,
        message: Option<String>,
        warnings: Vec<String>,
    ) -> Self {
        /// Each takes a pass over the data.
        const MOST_STANDARD_ERRORS: usize = 100;
        let (space, mut summary) = (&job.problem.space, None);
        let record = |(rank, found): (usize, &Found)| {
            let Found { value, best, feasible, converged, continuum, reached, found_at, .. } =
                *found;
            let mut standard_errors = None;
            if let Scorer::Fit(fit, source) = &job.scorer
                && (best || rank == 0)
                && rank < MOST_STANDARD_ERRORS
            {
                let statistics = fit.statistics(space, &found.point);
                let named = |coordinates: &[usize]| {
                    coordinates.iter().map(|&c| space.names()[c].clone()).collect()
                };
                summary.get_or_insert_with(|| FitSummary {
                    rows: fit.rows(),
                    rows_left_out: source.rows_left_out,
                    degrees_of_freedom: statistics.degrees_of_freedom,
                    sum_of_squares: value,
                    residual_standard_deviation: statistics.residual_deviation,
                    at_bound: named(&statistics.at_bound),
                    undetermined: named(&statistics.undetermined),
                });
                standard_errors =
                    Some(space.group(statistics.standard_errors.into_iter().map(Value::from)));
            }
            let point = space.group(space.values(&found.point));
            OptimumRecord {
                value,
                point,
                best,
                feasible,
                converged,
                continuum,
                reached: Some(reached),
                found_at,
                standard_errors,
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
            message,
            warnings,
            optima: outcome.optima.iter().enumerate().map(record).collect(),
            fit: summary,
        }
    }

    /// The result stored in a run's folder, if the run has ever ended.
    pub fn read(folder: &Path) -> Result<Option<Self>> {
        let path = folder.join(FILE);
        if !path.exists() {
            return Ok(None);
        }
        let result: Value = serde_json::from_slice(&std::fs::read(&path).at(&path)?).at(&path)?;
        if result["format"] != FORMAT {
            refuse!(
                "{}: this version reads format {FORMAT}, not {}",
                path.display(),
                result["format"]
            );
        }
        serde_json::from_value(result).at(&path).map(Some)
    }

    /// What a settled run's claim rests on.
    pub fn evidence(&self) -> Option<String> {
        let best = self.optima.iter().filter(|optimum| optimum.best && self.stop == Stop::Settled);
        let reached = best.map(|optimum| optimum.reached).collect::<Option<Vec<u32>>>()?;
        Some(match (reached.len(), *reached.iter().min()?) {
            (1, only) => format!("the best optimum was reached {only} times"),
            (_, 1) => format!("the best value was reached {} times", reached.iter().sum::<u32>()),
            (_, least) => format!("each best optimum was reached at least {least} times"),
        })
    }

    /// Whether the run ended by itself without one finite value.
    pub fn never_worked(&self) -> bool {
        self.stop != Stop::Interrupted && self.optima.is_empty()
    }

    /// The best value, if a feasible point has it and is what was sought.
    pub fn best(&self) -> Option<f64> {
        self.optima
            .first()
            .filter(|best| best.feasible && (best.best || self.message.is_none()))
            .map(|best| best.value)
    }
}
