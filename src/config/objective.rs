//! Compiles the objective and the constraints.

use std::sync::Arc;

use serde_json::{Map, Value};

use super::fit::{self, FitSource};
use super::schema::Config;
use crate::formula::{Compiler, Definition, Formula, Scope, Tape, is_name};
use crate::problem::fit::{Fit, FitObjective};
use crate::problem::program::Simulator;
use crate::problem::{Constraint, FormulaObjective, Goal, Objective, Problem, Space, Traits};
use crate::{Result, limits, refuse};

/// What scores points.
pub enum Scorer {
    Formula(Arc<Tape>),
    Fit(Arc<Fit>, Box<FitSource>),
    Simulator(Box<Simulator>),
}

impl Scorer {
    pub(super) fn in_process(
        &self,
        problem: &Problem,
        threads: usize,
    ) -> Option<Box<dyn Objective>> {
        match self {
            Self::Formula(tape) => {
                Some(Box::new(FormulaObjective::new(tape.clone(), problem, threads)))
            }
            Self::Fit(fit, _) => Some(Box::new(FitObjective::new(fit.clone(), problem, threads))),
            Self::Simulator(_) => None,
        }
    }

    /// Changes when any number that a fit uses does, or a program's template.
    pub fn fingerprint(&self) -> Option<u64> {
        match self {
            Self::Fit(_, source) => Some(source.fingerprint),
            Self::Simulator(simulator) if !simulator.decks.is_empty() => {
                let mut hasher = crc32fast::Hasher::new();
                simulator.decks.iter().for_each(|deck| hasher.update(&deck.template));
                Some(hasher.finalize().into())
            }
            _ => None,
        }
    }

    pub(super) fn traits(&self, problem: &Problem) -> Traits {
        match self {
            Self::Simulator(simulator) => simulator.program.traits(),
            _ => {
                self.in_process(problem, 1).map(|objective| objective.traits()).unwrap_or_default()
            }
        }
    }
}

/// A fit also gives `space` the groups that its table has, and the parameters that it solves.
pub fn compile(
    config: &Config,
    objectives: &[Formula],
    space: &mut Space,
) -> Result<(Scorer, Vec<Constraint>)> {
    if let Some(index) = config
        .variables
        .iter()
        .flatten()
        .position(|variable| variable.by.is_some())
        .filter(|_| config.objective.fit.is_none())
    {
        refuse!("variables[{index}].by: only the parameters of a fit to a table have groups");
    }
    if config.constraints.len() > limits::CONSTRAINTS {
        refuse!(
            "constraints: {} is past the limit of {}",
            config.constraints.len(),
            limits::CONSTRAINTS
        );
    }
    if config.objective.is_simulator() {
        let (simulator, constraints) = super::simulator::build(config, objectives, space)?;
        return Ok((Scorer::Simulator(simulator.into()), constraints));
    } else if config.start.table.is_some() {
        refuse!(
            "start.table: only a program or a manual objective takes earlier evaluations; use start.points"
        );
    }
    let scope = scope(space, &config.define)?;
    let value = config
        .objective
        .formula
        .as_ref()
        .map(|text| Formula::parse("objective.formula", text))
        .transpose()?;
    let equations = config.objective.equations.as_deref();
    let equations = equations.map(|texts| parse_all("objective.equations", texts)).transpose()?;
    let formulas = parse_all("constraints", &config.constraints)?;
    let mut compiler = Compiler::new(&scope, space.names().len());
    if let Some(value) = value.as_ref().or(objectives.first()) {
        compiler.add_value(value)?;
    }
    if let Some(equations) = &equations {
        compiler.add_equations(equations)?;
    }
    let mut constraints = add_constraints(&mut compiler, &formulas, config)?.concat();
    constraints.extend(add_objectives(&mut compiler, objectives)?);
    let tape = compiler.finish();
    let scorer = match &config.objective.fit {
        Some(_) if config.goal == Some(Goal::Maximize) => {
            refuse!("goal: a fit minimizes its loss")
        }
        Some(settings) => {
            let (fit, source) = fit::build(config, settings, space, tape)?;
            let repeated = constraints
                .iter()
                .zip(&fit.constraints.groupings)
                .flat_map(|(&kind, &(_, groups))| vec![kind; groups]);
            constraints = repeated.collect();
            Scorer::Fit(fit.into(), source.into())
        }
        None if equations.is_some() && config.goal == Some(Goal::Maximize) => {
            refuse!("goal: equations are solved, not maximized")
        }
        None if equations.is_some() && tape.squares(1.0) == 0 => {
            refuse!("objective.equations: give from 1 to {} equations", limits::EQUATIONS)
        }
        None => Scorer::Formula(tape.into()),
    };
    Ok((scorer, constraints))
}

pub fn parse_all(key: &str, texts: &[String]) -> Result<Vec<Formula>> {
    let parse = |(index, text): (usize, &String)| Formula::parse(&format!("{key}[{index}]"), text);
    texts.iter().enumerate().map(parse).collect()
}

/// Returns the kinds of each formula's comparisons.
pub fn add_constraints<'a>(
    compiler: &mut Compiler<'a>,
    formulas: impl IntoIterator<Item = &'a Formula>,
    config: &Config,
) -> Result<Vec<Vec<Constraint>>> {
    let tolerance = config.equality_tolerance;
    let kind = |is_equality| {
        if is_equality { Constraint::Equality { tolerance } } else { Constraint::Inequality }
    };
    let add = |formula| Ok(compiler.add_constraint(formula)?.into_iter().map(kind).collect());
    formulas.into_iter().map(add).collect()
}

/// They come last, each in the place of an inequality.
pub fn add_objectives<'a>(
    compiler: &mut Compiler<'a>,
    formulas: &'a [Formula],
) -> Result<Vec<Constraint>> {
    formulas
        .iter()
        .map(|formula| compiler.add_objective(formula).map(|()| Constraint::Inequality))
        .collect()
}

pub fn scope(space: &Space, defined: &Map<String, Value>) -> Result<Scope> {
    let (mut scope, mut next) = (Scope::default(), 0);
    for variable in space.variables() {
        let inputs = next..next + variable.count.unwrap_or(1);
        next = inputs.end;
        let definition = if variable.count.is_some() {
            Definition::Inputs(inputs)
        } else {
            Definition::Input(inputs.start)
        };
        scope.define(&variable.name, definition);
    }
    for (key, value) in defined {
        let place = format!("define.{key}");
        let signature = key.trim().strip_suffix(')').and_then(|head| head.split_once('('));
        let (name, parameters) = signature.unwrap_or((key, ""));
        let parameters: Vec<String> =
            parameters.split_terminator(',').map(|p| p.trim().into()).collect();
        let repeated = (1..parameters.len()).any(|i| parameters[..i].contains(&parameters[i]));
        if !is_name(name.trim()) || !parameters.iter().all(|p| is_name(p)) || repeated {
            refuse!(
                "{place}: a key is a name, or a function of distinct names such as \"f(a, b)\""
            );
        }
        if ["if", "sum", "prod"].contains(&name.trim()) && signature.is_some() {
            refuse!("{place}: `{name}` is part of the language");
        }
        let numbers =
            |list: &Value| list.as_array()?.iter().map(Value::as_f64).collect::<Option<Vec<_>>>();
        let matrix = || value.as_array()?.iter().map(numbers).collect::<Option<Vec<_>>>();
        let definition = match value {
            Value::String(text) => {
                Some(Definition::Formula { parameters, body: Formula::parse(&place, text)? })
            }
            _ if !parameters.is_empty() => {
                refuse!("{place}: a function's body is a formula, in quotes")
            }
            Value::Number(number) => number.as_f64().map(Definition::Number),
            _ => {
                numbers(value).map(Definition::Vector).or_else(|| matrix().map(Definition::Matrix))
            }
        };
        let Some(definition) = definition else {
            refuse!(
                "{place}: must be a number, a formula, a list of numbers or a list of such rows"
            );
        };
        if !scope.define(name.trim(), definition) {
            refuse!("{place}: the name `{name}` is already taken");
        }
    }
    Ok(scope)
}
