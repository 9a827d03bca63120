//! Builds a fit from its models and its table.

use std::hash::{Hash, Hasher};
use std::path::PathBuf;

use super::fit_rows;
use super::objective::scope;
use super::schema::{Config, FitConfig, Formulas, LossName};
use crate::formula::{Compiler, Definition, Formula, Scope, Tape};
use crate::problem::fit::{Fit, Grouping, Loss, Parameter, PerGroup, Series};
use crate::problem::{Space, Variable};
use crate::search::Method;
use crate::table::{Labels, Request, Source};
use crate::{Error, Result, limits, refuse};

/// What a fit's report needs besides the fit.
pub struct FitSource {
    pub data: PathBuf,
    pub rows_left_out: usize,
    /// Sentences on how the table was read.
    pub notes: Vec<String>,
    pub derived_names: Vec<String>,
    pub derived: PerGroup,
    pub(super) fingerprint: u64,
}

/// The formulas under a key: so many, of which one may stand for all.
fn parse_each(key: &str, given: Option<&Formulas>, count: Option<usize>) -> Result<Vec<Formula>> {
    let place = format!("objective.fit.{key}");
    match given {
        None => Ok(Vec::new()),
        Some(Formulas::Number(number)) => {
            parse_each(key, Some(&Formulas::One(number.to_string())), count)
        }
        Some(Formulas::One(text)) => {
            (0..count.unwrap_or(1)).map(|_| Formula::parse(&place, text)).collect()
        }
        Some(Formulas::Several(texts))
            if texts.is_empty() || count.is_some_and(|count| count != texts.len()) =>
        {
            refuse!("{place}: the list needs one formula for each model, not {}", texts.len())
        }
        Some(Formulas::Several(texts)) => texts
            .iter()
            .enumerate()
            .map(|(index, text)| Formula::parse(&format!("{place}[{index}]"), text))
            .collect(),
    }
}

fn loss(fit: &FitConfig) -> Result<Loss> {
    let scale = fit.loss_scale.unwrap_or(1.0);
    let loss = match (fit.loss, fit.model.is_some(), fit.log_likelihood.is_some()) {
        (_, true, true) | (_, false, false) => {
            refuse!("objective.fit: give exactly one of model and log_likelihood")
        }
        (LossName::Squares, _, true) => Loss::Likelihood,
        (_, _, true) => refuse!("objective.fit.loss: a log_likelihood is its own loss"),
        (LossName::Squares, ..) => Loss::Squares,
        (LossName::Poisson, ..) => Loss::Poisson,
        (LossName::Huber, ..) => Loss::Huber(scale),
        (LossName::Cauchy, ..) => Loss::Cauchy(scale),
    };
    if fit.loss_scale.is_some() && !(loss.is_robust() && scale > 0.0) {
        refuse!(
            "objective.fit.loss_scale: it must be above 0, and goes with the loss huber or cauchy"
        );
    } else if fit.sigma.is_some() && fit.weights.is_some() {
        refuse!(
            "objective.fit: give sigma for known errors or weights for relative ones, not both"
        );
    } else if fit.sigma.is_some() && matches!(loss, Loss::Poisson | Loss::Likelihood) {
        refuse!("objective.fit.sigma: Poisson counts and a log_likelihood bring their own errors");
    }
    Ok(loss)
}

/// Reads the table for one model after another.
struct Reader<'a> {
    config: &'a Config,
    settings: &'a FitConfig,
    /// The variables, without their groups.
    space: &'a Space,
    source: Source,
    groupings: Vec<Grouping>,
    notes: Vec<String>,
    rows_left_out: usize,
}

impl Reader<'_> {
    fn series(&mut self, model: &Formula, errors: Option<&Formula>) -> Result<Series> {
        let (mut scope, first_column) =
            (scope(self.space, &self.config.define)?, self.space.names().len());
        let names = scope.undefined_names(&[model].into_iter().chain(errors).collect::<Vec<_>>());
        for (index, name) in names.iter().enumerate() {
            scope.define(name, Definition::Input(first_column + index));
        }
        let mut compiler = Compiler::new(&scope, first_column + names.len());
        if self.settings.model.is_some() {
            compiler.add_model(model)?
        } else {
            compiler.add_likelihood(model)?
        }
        let tape = compiler.finish();
        if names.is_empty() {
            refuse!("{}: it uses no column, since every name in it is a variable", model.place());
        }
        let header = |name: &String| self.settings.columns.get(name).unwrap_or(name).clone();
        let numbers: Vec<String> = names.iter().map(header).collect();
        let labels: Vec<String> =
            self.groupings.iter().map(|grouping| header(&grouping.column)).collect();
        let mut table = self.source.read(&Request {
            keeps_gaps: false,
            numbers: &numbers,
            labels: &labels,
            mark: self.settings.decimal,
        })?;
        let in_file = |cause| self.source.error(cause);
        if let Some(hidden) = self.space.variables().iter().find(|variable| {
            table.header.contains(&variable.name) && !numbers.contains(&variable.name)
        }) {
            return Err(in_file(format!(
                "`{}` is both a variable and a column; give the variable another name",
                hidden.name
            )));
        }
        let mut weights = vec![1.0; table.lines.len()];
        if let Some(errors) = errors {
            weights = fit_rows::weights(
                &value_tape(&scope, tape.inputs(), [errors])?,
                &table,
                self.settings.sigma.is_some(),
            )
            .map_err(in_file)?;
            table.retain(|row| weights[row] != 0.0);
            weights.retain(|&weight| weight != 0.0);
        }
        let notes: Vec<String> =
            table.notes.into_iter().filter(|note| !self.notes.contains(note)).collect();
        self.notes.extend(notes);
        self.rows_left_out += table.rows_left_out;
        Ok(Series {
            tape: tape.into(),
            model: model.text().into(),
            observed: model.sides().map_or("", |(left, _)| left).into(),
            names,
            columns: table.columns,
            weights,
            groups: self
                .groupings
                .iter_mut()
                .zip(table.labels)
                .map(|(grouping, labels)| groups(grouping, &labels))
                .collect::<Result<_>>()?,
            lines: table.lines,
        })
    }
}

/// Each row's group. Those that the grouping lacks are added to it.
fn groups(grouping: &mut Grouping, labels: &Labels) -> Result<Vec<u32>> {
    let mut places = vec![None; labels.levels.len()];
    let group = |&level: &u32| {
        let place = *places[level as usize].get_or_insert_with(|| {
            let name = &labels.levels[level as usize];
            grouping.levels.iter().position(|known| known == name).unwrap_or_else(|| {
                grouping.levels.push(name.clone());
                grouping.levels.len() - 1
            })
        });
        if place >= limits::FIT_PARAMETERS {
            refuse!(
                "variables: the column `{}` has more groups than the limit of {}",
                grouping.column,
                limits::FIT_PARAMETERS
            );
        }
        Ok(place as u32)
    };
    labels.by_row.iter().map(group).collect()
}

fn value_tape<'a>(
    scope: &'a Scope,
    inputs: usize,
    formulas: impl IntoIterator<Item = &'a Formula>,
) -> Result<Tape> {
    let mut compiler = Compiler::new(scope, inputs);
    formulas.into_iter().try_for_each(|formula| compiler.add_value(formula))?;
    Ok(compiler.finish())
}

/// The variables with a coordinate for each group, and what each input of the tapes stands for.
fn grouped(space: &Space, by: &[Option<usize>], groupings: &[Grouping]) -> (Space, Vec<Parameter>) {
    let (mut variables, mut parameters, mut first) = (Vec::new(), Vec::new(), 0);
    for (variable, &grouping) in space.variables().iter().zip(by) {
        let groups = grouping.map_or(Vec::new(), |grouping| groupings[grouping].levels.clone());
        parameters.extend(
            (0..variable.count.unwrap_or(1))
                .map(|index| Parameter { first: first + index, grouping }),
        );
        let count = grouping.map(|_| groups.len()).or(variable.count);
        first += count.unwrap_or(1);
        variables.push(Variable { count, groups, ..variable.clone() });
    }
    (Space::new(variables), parameters)
}

/// The columns that group the variables, and each variable's among them.
fn groupings(config: &Config) -> Result<(Vec<Grouping>, Vec<Option<usize>>)> {
    let (mut groupings, mut by) = (Vec::<Grouping>::new(), Vec::new());
    for (index, variable) in config.variables.iter().flatten().enumerate() {
        if let Some(column) = &variable.by {
            if variable.count.is_some() {
                refuse!("variables[{index}] ({}): by cannot go with count", variable.name);
            } else if groupings.iter().all(|known| known.column != *column) {
                groupings.push(Grouping { column: column.clone(), levels: Vec::new() });
            }
        }
        by.push(groupings.iter().position(|known| Some(&known.column) == variable.by.as_ref()));
    }
    Ok((groupings, by))
}

/// `constraints` is the tape of those. `space` gains the groups, and loses the axes that are solved.
pub fn build(
    config: &Config,
    settings: &FitConfig,
    space: &mut Space,
    constraints: Tape,
) -> Result<(Fit, FitSource)> {
    let loss = loss(settings)?;
    let mut models = parse_each("model", settings.model.as_ref(), None)?;
    models.extend(
        settings
            .log_likelihood
            .as_ref()
            .map(|text| Formula::parse("objective.fit.log_likelihood", text))
            .transpose()?,
    );
    let errors = match &settings.sigma {
        Some(sigma) => parse_each("sigma", Some(sigma), Some(models.len()))?,
        None => parse_each("weights", settings.weights.as_ref(), Some(models.len()))?,
    };
    let parse = |(name, text): (&String, &serde_json::Value)| match text.as_str() {
        Some(text) => Formula::parse(&format!("objective.fit.derived.{name}"), text),
        None => refuse!("objective.fit.derived.{name}: must be a formula, in quotes"),
    };
    let derived: Vec<Formula> = settings.derived.iter().map(parse).collect::<Result<_>>()?;
    let derived = value_tape(&scope(space, &config.define)?, space.names().len(), &derived)?;

    let (groupings, by) = groupings(config)?;
    let source =
        Source::open(&settings.data, settings.encoding.as_deref(), settings.sheet.as_deref())?;
    let mut reader =
        Reader { config, settings, space, source, groupings, notes: Vec::new(), rows_left_out: 0 };
    let series: Vec<Series> = models
        .iter()
        .enumerate()
        .map(|(index, model)| reader.series(model, errors.get(index)))
        .collect::<Result<_>>()?;
    let Reader { source, groupings, notes, rows_left_out, .. } = reader;
    let is_used = |name: &String| {
        series.iter().any(|series| series.names.contains(name))
            || groupings.iter().any(|grouping| grouping.column == *name)
    };
    if let Some(unused) = settings.columns.keys().find(|name| !is_used(name)) {
        refuse!("objective.fit.columns: the model has no column `{unused}`");
    }

    let parameters;
    (*space, parameters) = grouped(space, &by, &groupings);
    let per_group = |tape, key: &'static str| {
        let mixed = |_| {
            Error::Input(format!(
                "{key}: one formula cannot have variables that are grouped by different columns"
            ))
        };
        PerGroup::new(tape, &parameters, &groupings).map_err(mixed)
    };
    let (constraints, derived) =
        (per_group(constraints, "constraints")?, per_group(derived, "objective.fit.derived")?);
    let fit = Fit {
        series,
        parameters,
        groupings,
        loss,
        has_known_errors: settings.sigma.is_some(),
        constraints,
    };
    let count = space.names().len();
    if count > limits::FIT_PARAMETERS || count * fit.rows() > limits::FIT_CELLS {
        refuse!(
            "variables: a fit may have {} parameters, and {} parameters times rows; this has {count} and {} rows",
            limits::FIT_PARAMETERS,
            limits::FIT_CELLS,
            fit.rows()
        );
    }
    fit_rows::check(&fit, space).map_err(|cause| source.error(cause))?;
    if loss == Loss::Squares && config.method == Method::Full {
        *space = space.solving(fit.solvable(space));
    }
    let mut hasher = rustc_hash::FxHasher::default();
    fit.series
        .iter()
        .flat_map(|series| &series.columns)
        .flatten()
        .for_each(|number| number.to_bits().hash(&mut hasher));
    fit.series.iter().flat_map(|series| &series.groups).for_each(|groups| groups.hash(&mut hasher));
    let derived_names = settings.derived.keys().cloned().collect();
    Ok((
        fit,
        FitSource {
            data: settings.data.clone(),
            rows_left_out,
            notes,
            derived_names,
            derived,
            fingerprint: hasher.finish(),
        },
    ))
}
