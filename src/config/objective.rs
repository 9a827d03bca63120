//! Compiles the objective and the constraints.

use std::hash::{Hash, Hasher};
use std::sync::Arc;

use serde_json::{Map, Value};

use super::schema::{Config, FitConfig};
use crate::formula::{Compiler, Definition, Formula, Scope, Scratch, Tape, is_name};
use crate::problem::fit::{Fit, FitObjective, data};
use crate::problem::program::{Program, ReplyFormat};
use crate::problem::{Constraint, FormulaObjective, Goal, Objective, Problem, Space, Traits};
use crate::{Error, Result, limits, refuse, text};

/// What scores points.
pub enum Scorer {
    Formula(Arc<Tape>),
    Fit(Arc<Fit>, FitSource),
    Program(Program),
}

/// Where a fit came from.
pub struct FitSource {
    /// The model's names for its columns, in the fit's order.
    pub columns: Vec<String>,
    /// The text left of `~`.
    pub observed: String,
    pub rows_left_out: usize,
    fingerprint: u64,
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
            Self::Fit(fit, _) => Some(Box::new(FitObjective::new(fit.clone(), threads))),
            Self::Program(_) => None,
        }
    }

    /// Changes when any number that a fit uses does.
    pub fn fingerprint(&self) -> Option<u64> {
        if let Self::Fit(_, source) = self { Some(source.fingerprint) } else { None }
    }

    pub(super) fn traits(&self, problem: &Problem) -> Traits {
        match self {
            Self::Program(program) => program.traits(),
            _ => {
                self.in_process(problem, 1).map(|objective| objective.traits()).unwrap_or_default()
            }
        }
    }
}

pub fn compile(config: &Config, space: &Space) -> Result<(Scorer, Vec<Constraint>)> {
    if let Some(program) = &config.objective.program {
        let named = |cause| Error::Input(format!("objective.program.{cause}"));
        if !config.constraints.is_empty() || !config.define.is_empty() {
            let key = if config.define.is_empty() { "constraints" } else { "define" };
            refuse!(
                "{key}: a program takes no formulas; it prints its own constraints' values (objective.program.constraints)"
            );
        }
        program.validate(space).map_err(named)?;
        let count = ReplyFormat::new(program, space).map_err(named)?.constraints();
        return Ok((Scorer::Program(program.clone()), vec![Constraint::Inequality; count]));
    }
    if config.constraints.len() > limits::CONSTRAINTS {
        refuse!(
            "constraints: {} is past the limit of {}",
            config.constraints.len(),
            limits::CONSTRAINTS
        );
    }
    let scope = scope(space, &config.define)?;
    let value = config
        .objective
        .formula
        .as_ref()
        .map(|text| Formula::parse("objective.formula", text))
        .transpose()?;
    let parse_all = |key: &str, texts: &[String]| -> Result<Vec<Formula>> {
        let parse =
            |(index, text): (usize, &String)| Formula::parse(&format!("{key}[{index}]"), text);
        texts.iter().enumerate().map(parse).collect()
    };
    let equations = config.objective.equations.as_deref();
    let equations = equations.map(|texts| parse_all("objective.equations", texts)).transpose()?;
    let formulas = parse_all("constraints", &config.constraints)?;
    let mut compiler = Compiler::new(&scope, space.names().len());
    if let Some(value) = &value {
        compiler.add_value(value)?;
    }
    if let Some(equations) = &equations {
        compiler.add_equations(equations)?;
    }
    let (mut constraints, tolerance) = (Vec::new(), config.equality_tolerance);
    for formula in &formulas {
        let kind = |is_equality| {
            if is_equality { Constraint::Equality { tolerance } } else { Constraint::Inequality }
        };
        constraints.extend(compiler.add_constraint(formula)?.into_iter().map(kind));
    }
    let tape = Arc::new(compiler.finish());
    let scorer = match &config.objective.fit {
        Some(_) if config.goal == Some(Goal::Maximize) => {
            refuse!("goal: a fit minimizes its sum of squares")
        }
        Some(settings) => fit(settings, scope, tape)?,
        None if equations.is_some() && config.goal == Some(Goal::Maximize) => {
            refuse!("goal: equations are solved, not maximized")
        }
        None if equations.is_some() && tape.squares(1.0) == 0 => {
            refuse!("objective.equations: give from 1 to {} equations", limits::EQUATIONS)
        }
        None => Scorer::Formula(tape),
    };
    Ok((scorer, constraints))
}

fn scope(space: &Space, defined: &Map<String, Value>) -> Result<Scope> {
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

fn fit(config: &FitConfig, mut scope: Scope, constraints: Arc<Tape>) -> Result<Scorer> {
    let model = Formula::parse("objective.fit.model", &config.model)?;
    let weights = config
        .weights
        .as_ref()
        .map(|text| Formula::parse("objective.fit.weights", text))
        .transpose()?;
    let columns = scope.undefined_names(&[&model].into_iter().chain(&weights).collect::<Vec<_>>());
    let variables = constraints.inputs();
    for (index, name) in columns.iter().enumerate() {
        scope.define(name, Definition::Input(variables + index));
    }
    let mut compiler = Compiler::new(&scope, variables + columns.len());
    compiler.add_model(&model)?;
    let tape = Arc::new(compiler.finish());
    if columns.is_empty() {
        refuse!("objective.fit.model: it uses no column, since every name in it is a variable");
    }
    if let Some(unused) = config.columns.keys().find(|name| !columns.contains(name)) {
        refuse!("objective.fit.columns: the model has no column `{unused}`");
    }

    let in_file = |cause| Error::Input(format!("{}: {cause}", config.data.display()));
    let headers: Vec<String> =
        columns.iter().map(|name| config.columns.get(name).unwrap_or(name).clone()).collect();
    let text = text::read_file(&config.data, limits::DATA_BYTES)?;
    let mut table = data::read(&text, &headers, config.decimal).map_err(in_file)?;
    drop(text);
    // A side that is undefined only in some rows, whatever the variables, is the data's fault.
    let observed = over_rows(&tape, 1, &table);
    if let Some(row) = observed
        .iter()
        .position(|x| !x.is_finite())
        .filter(|_| observed.iter().any(|x| x.is_finite()))
    {
        return Err(in_file(format!(
            "line {}: the left side of the model is undefined here",
            table.lines[row]
        )));
    }
    drop(observed);
    let mut row_weights = vec![1.0; table.lines.len()];
    if let Some(weights) = &weights {
        let mut compiler = Compiler::new(&scope, tape.inputs());
        compiler.add_value(weights)?;
        row_weights = weigh(&compiler.finish(), &table).map_err(in_file)?;
        for column in &mut table.columns {
            let mut weights = row_weights.iter();
            column.retain(|_| weights.next() != Some(&0.0));
        }
        row_weights.retain(|&weight| weight != 0.0);
    }
    let mut hasher = rustc_hash::FxHasher::default();
    table.columns.iter().flatten().for_each(|number| number.to_bits().hash(&mut hasher));
    let source = FitSource {
        columns,
        observed: model.sides().map(|(left, _)| left.to_owned()).unwrap_or_default(),
        rows_left_out: table.rows_left_out + table.lines.len() - row_weights.len(),
        fingerprint: hasher.finish(),
    };
    Ok(Scorer::Fit(Arc::new(Fit::new(tape, constraints, table.columns, row_weights)), source))
}

/// One output of `tape` in each row. It is undefined if it depends on a variable.
fn over_rows(tape: &Tape, output: usize, table: &data::Table) -> Vec<f64> {
    let mut scratch = Scratch::default();
    let mut block = tape.block::<1>(&mut scratch);
    block.inputs().fill([f64::NAN]);
    let at_row = |row: usize| {
        let cells = block.inputs().iter_mut().rev().zip(table.columns.iter().rev());
        cells.for_each(|(input, column)| *input = [column[row]]);
        block.run();
        block.value(output)[0]
    };
    (0..table.lines.len()).map(at_row).collect()
}

fn weigh(tape: &Tape, table: &data::Table) -> Result<Vec<f64>, String> {
    let weights = over_rows(tape, 0, table);
    match weights
        .iter()
        .zip(&table.lines)
        .find(|(weight, _)| !(weight.is_finite() && **weight >= 0.0))
    {
        Some((weight, line)) => Err(format!(
            "line {line}: the weight is {weight}; it must be finite, 0 or more, and depend only on columns"
        )),
        None if weights.iter().all(|&weight| weight == 0.0) => Err("every weight is 0".into()),
        None => Ok(weights),
    }
}
