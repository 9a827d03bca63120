//! The flags that say what the problem is: a config file, or one line.

use std::path::{Path, PathBuf};

use clap::{ArgGroup, Args};
use deepigen::config::{Document, json};
use deepigen::formula::{self, is_name};
use deepigen::{Result, refuse};
use serde_json::{Value, json};

#[derive(Args)]
#[command(group(ArgGroup::new("problem").required(true).multiple(true)))]
pub struct Source {
    /// A JSON config, or - for standard input
    #[arg(long, short, value_name = "FILE", group = "problem", conflicts_with_all = ["minimize", "maximize", "solve", "fit"])]
    config: Option<PathBuf>,
    /// A formula to minimize. Several of these or of --maximize give a front, and may be named: "mass = a*b"
    #[arg(long, value_name = "FORMULA", group = "problem", allow_hyphen_values = true, requires = "var", conflicts_with_all = ["solve", "fit"])]
    minimize: Vec<String>,
    /// A formula to maximize
    #[arg(long, value_name = "FORMULA", group = "problem", allow_hyphen_values = true, requires = "var", conflicts_with_all = ["solve", "fit"])]
    maximize: Vec<String>,
    /// An equation whose roots to find, such as "x^2 == 2". Repeat it for a system
    #[arg(
        long,
        value_name = "EQUATION",
        group = "problem",
        allow_hyphen_values = true,
        requires = "var"
    )]
    solve: Vec<String>,
    /// A model to fit to --data, such as "y ~ a*exp(-b*t)"
    #[arg(long, value_name = "MODEL", group = "problem", allow_hyphen_values = true, requires_all = ["data", "var"], conflicts_with = "solve")]
    fit: Option<String>,
    /// The table for --fit, or - for standard input
    #[arg(long, value_name = "FILE", conflicts_with_all = ["config", "minimize", "maximize", "solve"])]
    data: Option<PathBuf>,
    /// A variable: x=0..1, k=0.. or a,b,c without bounds, n=1..9:1 in whole steps, k=1e-6..1:log, r=100..1e5:E24,
    /// x[20]=0..10, c=1,2,5 or a=3
    #[arg(long, value_name = "NAME=RANGE", conflicts_with = "config")]
    var: Vec<String>,
    /// A constraint, such as "x + y <= 5"
    #[arg(long, value_name = "FORMULA", allow_hyphen_values = true, conflicts_with = "config")]
    constraint: Vec<String>,
    /// Changes a key of the config. The value is JSON, or else a string
    #[arg(long, value_name = "PATH=VALUE")]
    set: Vec<String>,
}

/// The name in `mass = a*b`, if there is one, and the formula.
fn named(written: &str) -> (Option<&str>, &str) {
    let parts = written
        .split_once('=')
        .filter(|(name, rest)| is_name(name.trim()) && !rest.starts_with('='));
    parts.map_or((None, written), |(name, formula)| (Some(name.trim()), formula.trim()))
}

/// One or more names, which share what follows any `=`.
fn variables(written: &str) -> Option<Vec<Value>> {
    let (names, values) = written.split_once('=').unwrap_or((written, ".."));
    names.split(',').map(|name| variable(name, values)).collect()
}

fn variable(name: &str, values: &str) -> Option<Value> {
    let number = |text: &str| deepigen::text::finite(text).or_else(|| formula::constant(text));
    let mut variable = match name.trim().strip_suffix(']').and_then(|name| name.split_once('[')) {
        Some((name, count)) => json!({"name": name, "count": json::parse_or_string(count)}),
        None => json!({"name": name.trim()}),
    };
    let (range, manner) =
        values.split_once(':').map_or((values, None), |(range, manner)| (range, Some(manner)));
    match (range.split_once(".."), manner) {
        (Some((min, max)), _) => {
            for (key, bound, infinity) in
                [("min", min, f64::NEG_INFINITY), ("max", max, f64::INFINITY)]
            {
                if !bound.trim().is_empty() && bound.trim().parse() != Ok(infinity) {
                    variable[key] = number(bound)?.into();
                }
            }
        }
        (None, None) => {
            variable["choices"] = range.split(',').map(number).collect::<Option<_>>()?
        }
        (None, Some(_)) => return None,
    }
    match manner.map(str::trim) {
        Some("log") => variable["scale"] = "log".into(),
        Some(series) if series.starts_with(['E', 'e']) => variable["series"] = series.into(),
        Some(step) => variable["step"] = number(step)?.into(),
        None => {}
    }
    Some(variable)
}

impl Source {
    pub fn document(&self) -> Result<Document> {
        let mut document = match &self.config {
            Some(path) => Document::read(path)?,
            None => Document::new(self.one_line()?, Path::new(""))?,
        };
        self.set.iter().try_for_each(|assignment| document.assign(assignment))?;
        Ok(document)
    }

    fn one_line(&self) -> Result<Value> {
        let data = self.data.as_ref().map(|path| path.to_string_lossy());
        let mut config = match (&self.fit, self.minimize.as_slice(), self.maximize.as_slice()) {
            (Some(model), ..) => json!({"objective": {"fit": {"data": data, "model": model}}}),
            (_, [], []) => json!({"objective": {"equations": self.solve}}),
            (_, [formula], []) => json!({"objective": {"formula": named(formula).1}}),
            (_, [], [formula]) => {
                json!({"objective": {"formula": named(formula).1}, "goal": "maximize"})
            }
            _ => json!({"objectives": self.objectives()?}),
        };
        let read = |written: &String| match variables(written) {
            Some(variables) => Ok(variables),
            None => refuse!(
                "--var {written}: write NAME, or NAME=MIN..MAX and then :STEP or :log if wanted"
            ),
        };
        config["variables"] =
            self.var.iter().map(read).collect::<Result<Vec<_>>>()?.concat().into();
        if !self.constraint.is_empty() {
            config["constraints"] = json!(self.constraint);
        }
        Ok(config)
    }

    /// Those without a name are numbered, the minimized ones first.
    fn objectives(&self) -> Result<serde_json::Map<String, Value>> {
        let minimized = self.minimize.iter().map(|written| ("minimize", written));
        let mut objectives = serde_json::Map::new();
        for (goal, written) in
            minimized.chain(self.maximize.iter().map(|written| ("maximize", written)))
        {
            let (name, formula) = named(written);
            let name = name.map_or_else(|| format!("f{}", objectives.len() + 1), String::from);
            if objectives.insert(name.clone(), json!({goal: formula})).is_some() {
                refuse!("--{goal} {written}: two objectives are called {name}");
            }
        }
        Ok(objectives)
    }

    /// What to call a run's folder.
    pub fn name(&self) -> &str {
        let file = self.config.as_ref().or(self.data.as_ref());
        file.and_then(|file| file.file_stem()?.to_str())
            .filter(|&stem| stem != "-")
            .unwrap_or("run")
    }
}
