//! The keys of a config file. Their comments become the JSON Schema's descriptions.

use std::collections::BTreeMap;
use std::path::PathBuf;

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value};

use crate::problem::Goal;

use crate::problem::program::Program;
use crate::search::{GaSettings, Method, ModelSettings, StopRules, Wanted};
use crate::table::DecimalMark;

/// A problem for deepigen, and how to search it.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "an object")]
#[schemars(title = "deepigen config")]
pub struct Config {
    #[serde(rename = "$schema")]
    _schema: Option<String>,
    /// A note for people.
    #[serde(rename = "description")]
    _description: Option<String>,
    #[serde(default)]
    #[schemars(with = "Option<ObjectiveConfig>")]
    pub objective: ObjectiveConfig,
    /// Two to five, by name, each `{"minimize": FORMULA}` or `{"maximize": FORMULA}`. The result is their front.
    pub objectives: Option<Map<String, Value>>,
    /// The most points listed for each set of a front. The default is 100.
    #[serde(default, deserialize_with = "crate::text::whole")]
    pub front_size: Option<usize>,
    /// The default is to minimize. A built-in brings its own.
    pub goal: Option<Goal>,
    /// The length of `x`, for a built-in that has any dimension.
    #[serde(default, deserialize_with = "crate::text::whole")]
    pub dimensions: Option<usize>,
    /// Required unless the objective is built in.
    pub variables: Option<Vec<VariableConfig>>,
    /// Formulas with `<=`, `>=` or `==`.
    #[serde(default)]
    pub constraints: Vec<String>,
    /// How far the sides of `==` may differ. The default is about 1e-12 of their terms.
    pub equality_tolerance: Option<f64>,
    /// Named numbers, vectors, matrices, formulas, and functions such as `"f(t)"`.
    #[serde(default)]
    pub define: Map<String, Value>,
    #[serde(default)]
    #[schemars(with = "Option<StartConfig>")]
    pub start: StartConfig,
    #[serde(default)]
    pub method: Method,
    #[serde(default)]
    pub optima: Wanted,
    /// Whether to prove that a formula has no other optimum: `"auto"` (with a little effort), `true` or `false`.
    pub prove: Option<Value>,
    /// Of a program's values: `"auto"` (measured), `"none"` or a standard deviation.
    pub noise: Option<Value>,
    /// The default is 1.
    #[serde(default, deserialize_with = "crate::text::whole")]
    pub seed: Option<u64>,
    #[serde(default)]
    pub stop: StopRules,
    /// How far from the best value an optimum may be and still count as best.
    pub ties: Option<f64>,
    /// The worsening of the value by which each best optimum's `leeway` is measured. The default is about 1%.
    pub noticeable: Option<f64>,
    /// The least number of points to ask for at once.
    #[serde(default, deserialize_with = "crate::text::whole")]
    pub batch: Option<usize>,
    /// A value at which to note the count of evaluations, without stopping.
    pub success: Option<f64>,
    /// Write `evaluations.csv` for a formula or fit too.
    #[serde(default)]
    pub journal: bool,
    #[serde(default)]
    pub ga: GaSettings,
    #[serde(default)]
    pub model: ModelSettings,
}

/// Exactly one of these. With `objectives`, a program or a manual objective, or none.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "an object such as {\"formula\": \"x^2\"}")]
pub struct ObjectiveConfig {
    /// The name of a bundled formula, such as `bumpy`.
    pub builtin: Option<String>,
    pub formula: Option<String>,
    /// Formulas with `==`. Their roots are the optima flagged best.
    pub equations: Option<Vec<String>>,
    pub fit: Option<FitConfig>,
    pub program: Option<Program>,
    /// Experiments that a person runs, with `deepigen ask` and `deepigen tell`.
    pub manual: Option<ManualConfig>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "an object, which may be empty")]
pub struct ManualConfig {
    /// A formula of variables and measured columns. The default is the column `value`.
    pub value: Option<String>,
}

/// One formula, or a list of them.
#[derive(Deserialize, JsonSchema)]
#[serde(untagged, expecting = "must be a formula in quotes, or a list of them")]
pub enum Formulas {
    Number(f64),
    One(String),
    Several(Vec<String>),
}

#[derive(Clone, Copy, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum LossName {
    #[default]
    Squares,
    Poisson,
    Huber,
    Cauchy,
}

/// A model, fitted to a table.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "an object with data and model")]
pub struct FitConfig {
    /// A text table or an `.xlsx` workbook, or `-` for standard input.
    pub data: PathBuf,
    /// Such as `y ~ a * exp(-b * t)`, or a list of models that share parameters. Names that are not
    /// variables are columns.
    pub model: Option<Formulas>,
    /// In place of `model`: the logarithm of one row's density.
    pub log_likelihood: Option<String>,
    /// Each row's known error, as a formula of columns. A list has one for each model.
    pub sigma: Option<Formulas>,
    /// What multiplies each squared residual, if the errors are known only in proportion.
    pub weights: Option<Formulas>,
    #[serde(default)]
    pub loss: LossName,
    /// The weighted residual from which a robust loss counts a row as an outlier. The default is 1.
    pub loss_scale: Option<f64>,
    /// Named formulas of the parameters, to report with their errors.
    #[serde(default)]
    pub derived: Map<String, Value>,
    /// The text's encoding, such as `windows-1252`, if it is not UTF-8.
    pub encoding: Option<String>,
    /// The workbook's sheet. The default is the first that has the columns.
    pub sheet: Option<String>,
    /// The header of each column whose name in the model is another.
    #[serde(default)]
    pub columns: BTreeMap<String, String>,
    /// The decimal mark, where the numbers leave it open.
    pub decimal: Option<DecimalMark>,
}

/// A range, of which `min` and `max` may each be left out, or `choices`.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "an object with a name, and perhaps min and max")]
pub struct VariableConfig {
    pub name: String,
    pub min: Option<f64>,
    pub max: Option<f64>,
    /// Makes a vector `name[1]` to `name[count]`.
    #[serde(default, deserialize_with = "crate::text::whole")]
    pub count: Option<usize>,
    pub scale: Option<Scale>,
    /// Allows only `min + k·step`.
    pub step: Option<f64>,
    /// Allows only the preferred values of this series, from `E6` to `E192`.
    pub series: Option<String>,
    /// Numbers, or for programs also strings.
    pub choices: Option<Vec<Value>>,
    /// In a fit: a column, for each of whose different entries the variable has a value of its own.
    pub by: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Scale {
    Linear,
    Log,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "an object with region, points or table")]
pub struct StartConfig {
    /// By variable, the range that holds the first chromosomes and the first consensus.
    #[serde(default)]
    pub region: BTreeMap<String, [f64; 2]>,
    /// Scored first.
    #[serde(default)]
    pub points: Vec<Map<String, Value>>,
    /// Earlier evaluations of a program: a column per variable, and `value` or the outputs.
    pub table: Option<PathBuf>,
}

impl ObjectiveConfig {
    /// Whether it is scored outside this process.
    pub fn is_simulator(&self) -> bool {
        self.program.is_some() || self.manual.is_some()
    }
}
