//! A user's program as the objective: how it is called, and how its reply is read.

mod command;
mod deck;
mod patterns;
mod process;
mod readout;
mod reply;
mod worker;
mod workers;

use std::collections::BTreeMap;
use std::path::PathBuf;

use schemars::JsonSchema;
use serde::Deserialize;

pub use command::{Template, words};
pub use deck::Deck;
pub use patterns::{Patterns, Reading};
pub use readout::{Formulas, Readout, VALUE};
pub use reply::{Output, ReplyFormat};
pub use worker::Transcript;
pub use workers::Workers;

use super::{Call, Derivatives, Known, Outputs, Space, Traits};
use crate::{Result, limits, refuse};

/// Points asked for at once in a young run, unless `batch` says otherwise.
const DEFAULT_BATCH: usize = 6;

/// A program that scores one point. No shell is involved.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Program {
    /// The program and its arguments. `{name}` becomes a variable's value; there are also
    /// `{point_file}`, `{work_dir}`, `{config_dir}` and `{seed}`.
    pub command: Vec<String>,
    /// Files to write in each call's own folder, and their sources, in which `{{name}}` becomes a value.
    #[serde(default)]
    pub templates: BTreeMap<PathBuf, PathBuf>,
    /// Named outputs, each the last match of a pattern in standard output or in a file.
    #[serde(default)]
    pub read: serde_json::Map<String, serde_json::Value>,
    /// A formula of outputs and variables.
    pub value: Option<String>,
    /// Calls at once. The default is 1.
    #[serde(default, deserialize_with = "crate::text::whole")]
    pub workers: Option<usize>,
    /// Seconds after which a call is ended, with all that it started.
    pub timeout: Option<f64>,
    /// Further calls for a point that failed. The default is 0.
    #[serde(default, deserialize_with = "crate::text::whole")]
    pub retries: Option<u32>,
    /// Start each worker once, and exchange one line per point.
    #[serde(default)]
    pub persistent: bool,
    /// Start each call in a private folder.
    #[serde(default)]
    pub isolate: bool,
    /// Keep the private folders of calls that worked.
    #[serde(default)]
    pub keep: bool,
    /// How many constraint values follow the value. Each is feasible at or below zero.
    #[serde(default, deserialize_with = "crate::text::whole")]
    pub constraints: Option<usize>,
    /// Whether the gradients of the value and of each constraint come last.
    #[serde(default)]
    pub gradient: bool,
    /// How many residuals the reply has in place of the value, which is then the sum of their squares.
    #[serde(default, deserialize_with = "crate::text::whole")]
    pub residuals: Option<usize>,
    /// What each number of the reply is, if not the value and then the constraints.
    pub outputs: Option<Vec<Output>>,
    /// Words put before the command, such as `srun` and its options.
    #[serde(default)]
    pub launcher: Vec<String>,
    /// The same as the config's own `noise`.
    pub noise: Option<serde_json::Value>,
    /// The folder that the program starts in. The default is the config's.
    pub directory: Option<PathBuf>,
}

/// An objective outside this process: a program, or a person who is asked and tells.
pub struct Simulator {
    /// For a person it has no command, and only says what a reply holds.
    pub program: Program,
    pub decks: Vec<Deck>,
    pub patterns: Patterns,
    pub readout: Readout,
    /// The rows of `start.table`, and sentences on how they were read.
    pub earlier: Vec<Known>,
    pub notes: Vec<String>,
}

impl Simulator {
    pub fn is_manual(&self) -> bool {
        self.program.command.is_empty()
    }
}

#[derive(Clone, Debug, Default)]
pub struct Failure {
    pub cause: String,
    pub timed_out: bool,
    /// The end of its standard error.
    pub errors: String,
}

impl From<String> for Failure {
    fn from(cause: String) -> Self {
        Self { cause, ..Self::default() }
    }
}

impl std::fmt::Display for Failure {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        let heading = if self.errors.is_empty() { "" } else { "\nstandard error: " };
        write!(formatter, "{}{heading}{}", self.cause, self.errors)
    }
}

/// A call that has ended.
pub struct Finished {
    pub number: u64,
    pub point: Vec<f64>,
    pub result: Result<Outputs, Failure>,
}

/// Makes the calls that no journal answers.
pub trait Caller {
    fn has_room(&self) -> bool;

    /// Needs [`Self::has_room`].
    fn start(&mut self, call: &Call) -> Result<()>;

    /// Waits briefly for calls to end.
    fn collect(&mut self) -> Result<Vec<Finished>>;

    /// Advice for the user, once.
    fn hint(&mut self) -> Option<String> {
        None
    }
}

impl Program {
    /// Whether each call starts in a folder of its own.
    fn is_isolated(&self) -> bool {
        self.isolate || !self.templates.is_empty()
    }

    /// Whether a file of outputs may lie where all calls start. With several workers it could be another call's.
    fn reads_start_folder(&self) -> bool {
        !self.is_isolated() && self.workers.unwrap_or(1) == 1
    }

    pub fn traits(&self) -> Traits {
        let derivatives = if self.gradient { Derivatives::Unasked } else { Derivatives::None };
        Traits {
            residuals: 0,
            misfits: self.residuals.unwrap_or(0),
            derivatives,
            repeatable: true,
            dear: true,
            relaxable: false,
            journaled: true,
            concurrent: true,
            may_break_down: !self.command.is_empty(),
            retries: self.retries.unwrap_or(0),
            // The first descent by Gauss-Newton mostly succeeds, so others beside it would only add calls.
            batch: if self.residuals.is_some() { 1 } else { DEFAULT_BATCH },
        }
    }

    pub fn start_folder(&self) -> Result<PathBuf> {
        let folder = self.directory.clone().unwrap_or_else(|| ".".into());
        if !folder.is_dir() {
            refuse!("objective.program.directory: {} is not a folder", folder.display());
        }
        Ok(folder)
    }

    /// Errors start with the key that they are about.
    pub fn validate(&self, space: &Space) -> Result<(), String> {
        if self.command.first().is_none_or(String::is_empty) {
            return Err("command: name the program to run".into());
        }
        if self.command.iter().chain(&self.launcher).any(|word| word.contains('\0')) {
            return Err("command: an argument cannot hold a NUL character".into());
        }
        if let Some(workers) = self.workers.filter(|n| !(1..=limits::WORKERS).contains(n)) {
            return Err(format!("workers: must be from 1 to {}, not {workers}", limits::WORKERS));
        }
        if let Some(timeout) = self.timeout.filter(|seconds| !(*seconds > 0.0 && *seconds < 1e9)) {
            return Err(format!("timeout: must be above 0 and below 1e9 seconds, not {timeout}"));
        }
        if self.persistent && !self.templates.is_empty() {
            return Err(
                "templates: a persistent worker reads its points from standard input".into()
            );
        }
        Template::new(self, space).validate(self, space)
    }
}
