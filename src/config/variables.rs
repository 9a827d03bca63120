//! Checks the variables, and builds their space.

use rustc_hash::FxHashSet;
use serde_json::Value;

use super::schema::{Scale, StartConfig, VariableConfig};
use super::series;
use crate::formula::is_name;
use crate::problem::{Domain, Grid, Range, Space, Variable};
use crate::{Error, Result, limits, refuse, text};

/// A program's variables may have any names, and text among their choices.
pub fn space(configs: &[VariableConfig], start: &StartConfig, for_program: bool) -> Result<Space> {
    if configs.is_empty() {
        refuse!(
            "variables: give at least one, such as {{\"name\": \"x\", \"min\": 0, \"max\": 1}}"
        );
    }
    let total =
        configs.iter().fold(0, |total: usize, v| total.saturating_add(v.count.unwrap_or(1)));
    if total > limits::VARIABLES {
        refuse!("variables: {total} is past the limit of {}", limits::VARIABLES);
    }
    let variable = |(index, config): (usize, &VariableConfig)| {
        let named = |cause| Error::Input(format!("variables[{index}] ({}): {cause}", config.name));
        let first = start.region.get(&config.name).copied();
        let domain =
            check_name(config, for_program).and_then(|()| domain(config, first, for_program));
        Ok(Variable {
            name: config.name.clone(),
            count: config.count,
            groups: Vec::new(),
            domain: domain.map_err(named)?,
        })
    };
    let space = Space::new(configs.iter().enumerate().map(variable).collect::<Result<_>>()?);
    let vectors = configs.iter().filter(|config| config.count.is_some()).map(|config| &config.name);
    let mut seen = FxHashSet::default();
    if let Some(name) = vectors.chain(space.names()).find(|name| !seen.insert(*name)) {
        refuse!("variables: the name `{name}` is given twice");
    }
    Ok(space)
}

fn check_name(
    VariableConfig { name, count, .. }: &VariableConfig,
    for_program: bool,
) -> Result<(), String> {
    if *count == Some(0) {
        Err("count must be at least 1".into())
    } else if !for_program && !is_name(name) {
        Err("a name in a formula is a letter, then letters, digits or `_`".into())
    } else if name.is_empty() || name.contains(|c: char| c.is_control() || c == '{' || c == '}') {
        Err("a name cannot be empty, or hold braces or control characters".into())
    } else {
        Ok(())
    }
}

/// `first` is its `start.region`, which says where to begin if a bound is missing.
fn domain(
    config: &VariableConfig,
    first: Option<[f64; 2]>,
    for_program: bool,
) -> Result<Domain, String> {
    let VariableConfig { min, max, scale, step, .. } = *config;
    if let Some(name) = &config.series {
        let bounds = min.zip(max).filter(|_| step.is_none() && config.choices.is_none());
        let (min, max) =
            bounds.ok_or("a series needs min and max, and cannot go with step or choices")?;
        return series::values(name, min, max).map(Domain::Numbers);
    }
    match &config.choices {
        Some(_) if min.or(max).or(step).is_some() || scale.is_some() => {
            Err("choices cannot go with min, max, step or scale".into())
        }
        Some(listed) => choices(listed, for_program),
        None => {
            let range = Range::with_bounds(min, max, scale == Some(Scale::Log), first)?;
            match step {
                Some(step) => Grid::new(&range, step).map(Domain::Grid),
                None => Ok(Domain::Range(range)),
            }
        }
    }
}

fn choices(listed: &[Value], for_program: bool) -> Result<Domain, String> {
    if listed.is_empty() {
        return Err("choices is empty".into());
    }
    let mut seen = FxHashSet::default();
    for choice in listed {
        match choice {
            Value::Number(_) => {}
            Value::String(_) if !for_program => {
                return Err(format!("a formula needs numbers, not the choice {choice}"));
            }
            Value::String(label) if !label.contains(char::is_control) => {}
            _ => return Err(format!("a choice is a number or a line of text, not {choice}")),
        }
        let written =
            text::bare(&choice.as_f64().map_or_else(|| choice.clone(), text::number_value));
        if !seen.insert(text::inert(&written).into_owned()) {
            return Err(format!("the choice {choice} is given twice"));
        }
    }
    let Some(mut numbers) = listed.iter().map(Value::as_f64).collect::<Option<Vec<f64>>>() else {
        return Ok(Domain::Labels(listed.to_vec()));
    };
    numbers.sort_by(f64::total_cmp);
    Ok(Domain::Numbers(numbers))
}
