//! The JSON config: reading it, overriding keys, and building a checked job from it.

mod builtin;
pub mod evaluations;
mod fit;
mod fit_rows;
pub mod json;
mod objective;
mod objectives;
mod schema;
mod series;
mod settings;
mod simulator;
pub mod starters;
mod variables;

use std::path::{Path, PathBuf};

use serde_json::Value;

pub use fit::FitSource;
pub use objective::Scorer;

use crate::problem::program::Template;
use crate::problem::{Objective, Problem, Traits};
use crate::search::Settings;
use crate::table::Source;
use crate::{AtPath, Error, Result, limits, refuse, text};
use schema::{Config, ObjectiveConfig};

/// The file in a run's folder that keeps a table which came through a pipe.
pub const STREAMED_TABLE: &str = "data.csv";

/// The keys that a user gave, not yet checked.
#[derive(Clone, Debug)]
pub struct Document {
    value: Value,
    /// What its relative paths start from.
    folder: PathBuf,
}

/// A checked config, ready to run.
pub struct Job {
    pub problem: Problem,
    pub scorer: Scorer,
    pub settings: Settings,
    /// Whether every evaluation is to be written down.
    pub journal: bool,
}

impl Job {
    /// The objective, unless it is a program, which needs a folder.
    pub fn in_process(&self, threads: usize) -> Option<Box<dyn Objective>> {
        self.scorer.in_process(&self.problem, threads)
    }

    /// Sentences on how the input was read, and a warning if a program is never told one of the variables.
    pub fn notes(&self) -> Vec<String> {
        let (simulator, space) = match &self.scorer {
            Scorer::Formula(_) => return Vec::new(),
            Scorer::Fit(_, source) => return source.notes.clone(),
            Scorer::Simulator(simulator) => (simulator, &self.problem.space),
        };
        let unsent = Template::new(&simulator.program, space).unsent(space, &simulator.decks);
        let unsent =
            unsent.first().filter(|_| !simulator.program.persistent && !simulator.is_manual());
        let warning = unsent.map(|&coordinate| &space.names()[coordinate]).map(|name| {
            match simulator.decks.is_empty() {
                true => format!(
                    "the command has neither {{{name}}} nor {{point_file}}, so it never gets {name}"
                ),
                false => {
                    format!("no template has {{{{{name}}}}}, so the program never gets {name}")
                }
            }
        });
        warning.into_iter().chain(simulator.notes.clone()).collect()
    }

    /// The same, but it takes every coordinate of a point as it is given.
    pub fn unsolved(&self) -> Option<Box<dyn Objective>> {
        self.scorer.in_process(&self.problem.unsolved(), 1)
    }

    pub fn traits(&self) -> Traits {
        self.scorer.traits(&self.problem)
    }
}

/// The JSON Schema of a config.
pub fn schema() -> Value {
    schemars::schema_for!(Config).into()
}

/// Reads a JSON file, or standard input for `-`.
pub fn read_json(path: &Path) -> Result<Value> {
    let text = text::read_file(path, limits::CONFIG_BYTES)?;
    json::parse(&text).map_err(|error| {
        let line = text.lines().nth(error.line().saturating_sub(1)).unwrap_or_default();
        let from = line.floor_char_boundary(error.column().saturating_sub(30));
        let excerpt = line[from..line.floor_char_boundary(from + 70)].trim();
        let near = if excerpt.is_empty() { String::new() } else { format!(", near: {excerpt}") };
        let verdict = if error.is_data() { "" } else { " not valid JSON:" };
        Error::Input(format!("{}:{verdict} {error}{near}", path.display()))
    })
}

impl Document {
    /// A config whose paths start from `folder`.
    pub fn new(value: Value, folder: &Path) -> Result<Self> {
        if !value.is_object() {
            refuse!(
                "a config is a JSON object, such as {{\"objective\": {{\"builtin\": \"bumpy\"}}}}"
            );
        }
        Ok(Self { value, folder: std::path::absolute(Path::new(".").join(folder)).at(folder)? })
    }

    /// Reads a file, or standard input for `-`.
    pub fn read(path: &Path) -> Result<Self> {
        Self::new(read_json(path)?, path.parent().unwrap_or(Path::new("")))
    }

    pub fn set(&mut self, path: &str, value: Value) -> Result<()> {
        json::set(&mut self.value, path, value)
            .map_err(|cause| Error::Input(format!("cannot set {path}: {cause}")))
    }

    /// Applies `PATH=VALUE`, where the value is JSON or else a string.
    pub fn assign(&mut self, assignment: &str) -> Result<()> {
        let Some((path, value)) = assignment.split_once('=') else {
            refuse!("--set {assignment}: write PATH=VALUE, such as ga.population=128");
        };
        self.set(path.trim(), json::parse_or_string(value))
    }

    pub fn given(&self) -> &Value {
        &self.value
    }

    /// The keys that were given, with paths that resolve from anywhere.
    pub fn portable(&self) -> Value {
        let mut value = self.value.clone();
        let absolute = |path: &Value| {
            let path: PathBuf =
                self.folder.join(path.as_str().unwrap_or("")).components().collect();
            Value::from(path.to_string_lossy())
        };
        if let Some(data) = value.pointer_mut("/objective/fit/data") {
            let (given, resolved) = (data.as_str().unwrap_or_default(), absolute(data));
            let is_stream =
                given == "-" || Source::is_stream(Path::new(resolved.as_str().unwrap_or_default()));
            *data = if is_stream { STREAMED_TABLE.into() } else { resolved };
        }
        if let Some(program) = value.pointer_mut("/objective/program").filter(|p| p.is_object()) {
            program["directory"] = absolute(&program["directory"]);
        }
        if let Some(Value::Object(templates)) = value.pointer_mut("/objective/program/templates") {
            templates.values_mut().for_each(|source| *source = absolute(source));
        }
        if let Some(table) = value.pointer_mut("/start/table").filter(|table| table.is_string()) {
            *table = absolute(table);
        }
        value
    }

    pub fn build(&self) -> Result<Job> {
        let mut config: Config = json::typed(&self.value)?;
        let objectives = objectives::read(&config)?;
        let ObjectiveConfig { builtin, formula, equations, fit, program, manual } =
            &mut config.objective;
        let kinds = [
            builtin.is_some(),
            formula.is_some(),
            equations.is_some(),
            fit.is_some(),
            program.is_some(),
            manual.is_some(),
        ];
        let given = kinds.into_iter().filter(|&given| given).count();
        if given > 1 || (given == 0 && objectives.goals.is_empty()) {
            refuse!(
                "objective: give exactly one of builtin, formula, equations, fit, program and manual"
            );
        }
        if let Some(fit) = fit.as_mut().filter(|fit| fit.data != Path::new("-")) {
            fit.data = self.folder.join(&fit.data);
        }
        if let Some(program) = program {
            let folder = self.folder.join(program.directory.take().unwrap_or_default());
            program.directory = Some(folder.components().collect());
            program.templates.values_mut().for_each(|source| *source = self.folder.join(&source));
        }
        config.start.table.iter_mut().for_each(|table| *table = self.folder.join(&table));
        if let Some(name) = builtin.take() {
            builtin::expand(&mut config, &name)?;
        }
        if config.dimensions.is_some() {
            refuse!("dimensions: only a built-in has this; give a vector variable a count instead");
        }
        let for_program = config.objective.is_simulator();
        let mut space = variables::space(
            config.variables.as_deref().unwrap_or_default(),
            &config.start,
            for_program,
        )?;
        let (scorer, constraints) = objective::compile(&config, &objectives.formulas, &mut space)?;
        let goal =
            objectives.goals.first().map(|first| first.1).or(config.goal).unwrap_or_default();
        let seeks_roots = config.objective.equations.is_some();
        let problem =
            Problem { space, goal, constraints, objectives: objectives.goals, seeks_roots };
        let settings = settings::settings(&config, &problem, scorer.traits(&problem))?;
        Ok(Job { problem, scorer, settings, journal: config.journal })
    }
}
