//! A fit's statistics in `result.json`, and `fitted.csv`.

use std::path::Path;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};
use statrs::distribution::{ChiSquared, ContinuousCDF};

use super::tables::write_table;
use super::{OptimumRecord, RunResult};
use crate::Result;
use crate::config::{FitSource, Job, Scorer};
use crate::problem::Space;
use crate::problem::fit::{FITTED, Fit, Loss, RESIDUAL, Uncertainty, normal_deviance};
use crate::search::{self, End, Found, Outcome, Profile, Stop};
use crate::text::{exact, inert};

const FITTED_FILE: &str = "fitted.csv";
/// The arithmetic operations that all the profiles of a table's fit may take: about half a second.
const PROFILE_WORK: f64 = 2e9;
/// So many best optima get errors. Each takes a pass over the data.
const MOST_WITH_ERRORS: usize = 100;
/// With more parameters than this, the correlations are left out.
const MOST_CORRELATED: usize = 200;

/// About the first optimum of a fit. The keys with defaults are newer than format 1's first release.
#[derive(Deserialize, Serialize)]
pub struct FitSummary {
    pub rows: usize,
    pub rows_left_out: usize,
    pub degrees_of_freedom: usize,
    /// Of the weighted residuals. A likelihood has none.
    pub sum_of_squares: Option<f64>,
    pub residual_standard_deviation: Option<f64>,
    pub at_bound: Vec<String>,
    pub undetermined: Vec<String>,
    /// What the optima's values are.
    pub value_is: Option<String>,
    pub aic: Option<f64>,
    pub bic: Option<f64>,
    /// By one parameter's name and the other's.
    #[serde(default)]
    pub correlations: Map<String, Value>,
    /// The ranks of the other optima that the data cannot tell from the first.
    #[serde(default)]
    pub rivals: Vec<usize>,
    /// The passes over the table that the errors took, after the search.
    #[serde(default)]
    pub passes: u64,
}

impl FitSummary {
    /// The pairs of parameters whose correlation is at least this strong, strongest first.
    pub fn correlated(&self, least: f64) -> Vec<(&str, &str, f64)> {
        let mut pairs = Vec::new();
        for (index, (a, row)) in self.correlations.iter().enumerate() {
            let later = row.as_object().into_iter().flatten().skip(index + 1);
            pairs.extend(
                later.filter_map(|(b, value)| Some((a.as_str(), b.as_str(), value.as_f64()?))),
            );
        }
        pairs.retain(|pair| pair.2.abs() >= least);
        pairs.sort_by(|a, b| b.2.abs().total_cmp(&a.2.abs()));
        pairs
    }
}

/// The errors of each best optimum, as far as they are known, and the passes that they took.
fn profiles(job: &Job, outcome: &Outcome, threads: usize) -> Result<(Vec<Profile>, u64)> {
    /// Slopes that were taken this near to the first optimum's value serve for its errors.
    const NEAR: f64 = 0.01;
    let wanted =
        outcome.optima.iter().enumerate().take_while(|(rank, found)| *rank == 0 || found.best);
    let wanted: Vec<&Found> = wanted.take(MOST_WITH_ERRORS).map(|(_, found)| found).collect();
    let Scorer::Fit(fit, _) = &job.scorer else {
        let position = |found: &Found| job.problem.space.position(&found.point);
        let nearest = |found: &&Found| {
            let level = outcome.profiles.iter().filter(|profile| {
                profile.centre.score.value <= (1.0 + NEAR) * found.value + f64::EPSILON
            });
            let gap = |profile: &&Profile| {
                crate::vector::distance(&profile.centre.position, &position(found)).max(NEAR * NEAR)
            };
            level
                .min_by(|a, b| gap(a).total_cmp(&gap(b)))
                .filter(|profile| gap(profile) < NEAR || wanted.len() == 1)
                .cloned()
        };
        return Ok((wanted.iter().map_while(nearest).collect(), 0));
    };
    let work =
        if outcome.stop == Stop::Interrupted { 0.0 } else { PROFILE_WORK / wanted.len() as f64 };
    let each = wanted
        .iter()
        .map(|found| search::errors_of_fit(fit, &job.problem, &found.point, work, threads));
    let (profiles, passes): (Vec<_>, Vec<u64>) =
        each.collect::<Result<Vec<_>>>()?.into_iter().unzip();
    Ok((profiles, passes.iter().sum()))
}

/// Adds the statistics to the result of a fit, to a table or through a program.
pub fn add_statistics(
    result: &mut RunResult,
    job: &Job,
    outcome: &Outcome,
    threads: usize,
) -> Result<()> {
    let table =
        if let Scorer::Fit(fit, source) = &job.scorer { Some((&**fit, &**source)) } else { None };
    let (profiles, passes) = profiles(job, outcome, threads)?;
    let Some((Profile { uncertainty, .. }, first)) = profiles.first().zip(outcome.optima.first())
    else {
        return Ok(());
    };
    let space = &job.problem.unsolved().space;
    let mut is_linear = false;
    for ((record, profile), found) in result.optima.iter_mut().zip(&profiles).zip(&outcome.optima) {
        is_linear |= add_errors(record, profile, space, &found.point);
        record.continuum |= found.converged && profile.uncertainty.is_deficient();
        record.derived = table.and_then(|table| derived(table, &profile.uncertainty, &found.point));
    }
    let loss = table.map_or(Loss::Squares, |(fit, _)| fit.loss);
    let residuals = table
        .filter(|_| !matches!(loss, Loss::Squares | Loss::Likelihood))
        .map(|(fit, _)| fit.weighted_residuals(&first.point));
    let sum_of_squares = residuals
        .as_ref()
        .map(|all| all.iter().map(|r| r * r).sum())
        .or((loss == Loss::Squares).then_some(first.value));
    let rows = table.map_or(job.traits().misfits, |(fit, _)| fit.rows());
    let deviance = table.map_or(Some((normal_deviance(rows, first.value), 1)), |(fit, _)| {
        fit.deviance(&first.point, first.value)
    });
    let criterion = |price: f64| {
        deviance
            .map(|(deviance, more)| deviance + price * (uncertainty.rank + more) as f64)
            .filter(|x| x.is_finite())
    };
    let named = |holds: &dyn Fn(usize) -> bool| {
        space
            .axes()
            .iter()
            .map(|axis| axis.coordinate)
            .filter(|&at| holds(at))
            .map(|at| space.names()[at].clone())
            .collect()
    };
    let range = |at: usize| space.domain(at).ends();
    let level =
        uncertainty.allowed_rise(uncertainty.rank).map_or(f64::MIN, |rise| first.value + rise);
    let is_rival = |found: &Found| found.feasible && (found.best || found.value <= level);
    let degrees_of_freedom = uncertainty.degrees_of_freedom;
    let summary = FitSummary {
        rows,
        rows_left_out: table.map_or(0, |(_, source)| source.rows_left_out),
        degrees_of_freedom,
        sum_of_squares,
        residual_standard_deviation: sum_of_squares
            .filter(|_| degrees_of_freedom > 0 && loss != Loss::Poisson)
            .map(|sum: f64| (sum / degrees_of_freedom as f64).sqrt()),
        at_bound: named(&|at| [range(at).0, range(at).1].contains(&first.point[at])),
        undetermined: named(&|at| {
            !uncertainty.is_determined(at)
                || uncertainty
                    .standard_error(at)
                    .is_some_and(|error| error > range(at).1 - range(at).0)
        }),
        value_is: Some(loss.name(table.is_some_and(|(fit, _)| fit.has_known_errors)).into()),
        aic: criterion(2.0),
        bic: criterion((rows as f64).ln()),
        correlations: correlations(space, uncertainty),
        rivals: (2..=outcome.optima.len())
            .filter(|rank| is_rival(&outcome.optima[rank - 1]))
            .collect(),
        passes,
    };
    if is_linear {
        result.warnings.push("Some intervals are not profiled, as the run was stopped or the fit is large. They lie evenly about the value, by its standard error.".into());
    }
    if let (Loss::Huber(scale) | Loss::Cauchy(scale), Some(residuals)) = (loss, residuals)
        && 2 * residuals.iter().filter(|r| r.abs() > scale).count() > rows
    {
        result.warnings.push(format!("Most rows count as outliers. Set loss_scale, now {scale}, to about twice the usual residual."));
    }
    if loss == Loss::Squares && table.is_some_and(|(fit, _)| fit.has_known_errors) {
        result.warnings.extend(doubt_of_errors(first.value, degrees_of_freedom));
    }
    if !summary.rivals.is_empty() {
        let count = crate::text::counted(summary.rivals.len(), "other fit", "other fits");
        result.warnings.push(format!("The data cannot tell the best fit from {count}."));
    }
    result.fit = Some(summary);
    Ok(())
}

/// A warning, if chance would hardly give so large a chi-square.
fn doubt_of_errors(chi_square: f64, freedom: usize) -> Option<String> {
    const UNLIKELY: f64 = 1e-3;
    let factor = crate::text::rounded((chi_square / freedom as f64).sqrt(), 2);
    (ChiSquared::new(freedom as f64).ok()?.sf(chi_square) < UNLIKELY).then(|| {
        format!("The rows scatter {factor} times as much as sigma says. The model misses something or sigma is too small, so the standard errors are too.")
    })
}

/// Returns whether any end of an interval had to be taken from the standard error.
fn add_errors(
    record: &mut OptimumRecord,
    Profile { uncertainty, ends, .. }: &Profile,
    space: &Space,
    point: &[f64],
) -> bool {
    let is_smooth = |at: usize| space.domain(at).levels().is_none();
    let errors: Vec<Option<f64>> = (0..point.len())
        .map(|at| is_smooth(at).then(|| uncertainty.standard_error(at)).flatten())
        .collect();
    let (mut is_linear, quantile) = (false, uncertainty.quantile());
    let interval = |at: usize| {
        let (min, max) = space.domain(at).ends();
        let mut end = |side: usize, sign: f64| match ends[at][side] {
            End::At(end) => Some(end),
            End::Open => None,
            End::Unknown => {
                let half_width = errors[at]? * quantile?;
                is_linear |= half_width > 0.0;
                Some((point[at] + sign * half_width).clamp(min, max))
            }
        };
        if is_smooth(at) { json!([end(0, -1.0), end(1, 1.0)]) } else { Value::Null }
    };
    record.intervals = Some(space.group((0..point.len()).map(interval)));
    record.standard_errors = Some(space.group(errors.into_iter().map(Value::from)));
    is_linear
}

fn derived(
    (fit, source): (&Fit, &FitSource),
    uncertainty: &Uncertainty,
    point: &[f64],
) -> Option<Map<String, Value>> {
    let all = source.derived.evaluate(&fit.parameters, point, true);
    let (mut left, mut derived) = (&all[..], Map::new());
    for (name, &(grouping, count)) in source.derived_names.iter().zip(&source.derived.groupings) {
        let own = left.split_off(..count)?;
        let each = |of: &dyn Fn(usize) -> Value| {
            grouping.map_or_else(
                || of(0),
                |by| fit.groupings[by].levels.iter().cloned().zip((0..).map(of)).collect(),
            )
        };
        let error = |group: usize| {
            uncertainty
                .error_of(&own[group].gradient)
                .filter(|_| own[group].value.is_finite())
                .into()
        };
        derived.insert(name.clone(), json!({"value": each(&|group| own[group].value.into()), "standard_error": each(&error)}));
    }
    Some(derived).filter(|derived| !derived.is_empty())
}

fn correlations(space: &Space, uncertainty: &Uncertainty) -> Map<String, Value> {
    if space.axes().len() > MOST_CORRELATED {
        return Map::new();
    }
    let (matrix, free) =
        (uncertainty.correlations(), space.axes().iter().map(|axis| axis.coordinate));
    let row = |i: usize| {
        free.clone().map(|j| (space.names()[j].clone(), Value::from(matrix[i][j]))).collect()
    };
    free.clone().map(|i| (space.names()[i].clone(), row(i))).collect()
}

/// A row for each row that a model uses. With several models, a column says which.
pub fn write_fitted(folder: &Path, fit: &Fit, point: &[f64]) -> Result<()> {
    const OWN: [&str; 4] = ["line", "model", "fitted", "residual"];
    let mut names: Vec<&String> = Vec::new();
    for name in fit
        .series
        .iter()
        .flat_map(|series| &series.names)
        .chain(fit.groupings.iter().map(|grouping| &grouping.column))
    {
        names.extend(Some(name).filter(|name| !names.contains(name)));
    }
    let is_one_of_several = fit.series.len() > 1;
    let heading = |name: &&String| {
        if OWN.contains(&name.as_str()) {
            format!("column:{name}")
        } else {
            inert(name).into_owned()
        }
    };
    let header = [OWN[0].into()]
        .into_iter()
        .chain(is_one_of_several.then(|| OWN[1].into()))
        .chain(names.iter().map(heading))
        .chain([OWN[2].into(), OWN[3].into()]);
    let rows = fit.series.iter().flat_map(|series| {
        let [fitted, residuals] =
            [FITTED, RESIDUAL].map(|output| series.values(output, (&fit.parameters, point)));
        let place = |name: &&String| {
            (
                series.names.iter().position(|own| own == *name),
                fit.groupings.iter().position(|by| by.column == **name),
            )
        };
        let places: Vec<_> = names.iter().map(place).collect();
        (0..series.rows()).map(move |row| {
            let cells = places.iter().map(|place| match *place {
                (Some(column), _) => exact(series.columns[column][row]),
                (_, Some(by)) => {
                    inert(&fit.groupings[by].levels[series.groups[by][row] as usize]).into_owned()
                }
                _ => String::new(),
            });
            let residual = if fit.loss == Loss::Likelihood { f64::NAN } else { residuals[row] };
            let start = [series.lines[row].to_string()]
                .into_iter()
                .chain(is_one_of_several.then(|| inert(&series.observed).into_owned()));
            start.chain(cells).chain([exact(fitted[row]), exact(residual)]).collect::<Vec<_>>()
        })
    });
    write_table(&folder.join(FITTED_FILE), header, rows)
}
