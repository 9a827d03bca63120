//! What users may say about a search. Whatever they leave out adapts to the problem.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::genetics::{Crossover, Selection};
use crate::model::{Activation, Loss};
use crate::problem::Traits;

/// Everything but the problem that decides a run.
#[derive(Clone, Debug, Default)]
pub struct Settings {
    pub method: Method,
    pub optima: Wanted,
    pub prove: Prove,
    pub noise: Noise,
    pub seed: u64,
    pub stop: StopRules,
    /// How far from the best value an optimum may be and still count as best.
    pub ties: Option<f64>,
    /// The worsening of the value by which leeway is measured.
    pub noticeable: Option<f64>,
    /// The most points listed for each set of a front.
    pub front_size: Option<usize>,
    /// The least number of points to ask for at once.
    pub batch: Option<usize>,
    /// A value at which to note the count of evaluations, without stopping.
    pub success: Option<f64>,
    /// For each axis, the part of the unit cube that holds the first chromosomes.
    pub start_region: Option<Vec<(f64, f64)>>,
    pub start_points: Vec<Vec<f64>>,
    /// Evaluations that an earlier sitting made. No stop rule takes them back.
    pub already_made: u64,
    pub ga: GaSettings,
    pub model: ModelSettings,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Method {
    /// Epochs of DeepiGen, local refinement and an archive of optima.
    #[default]
    Full,
    /// The paper's loop, once, unrefined.
    Paper,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Wanted {
    /// Every optimum that ties for best.
    #[default]
    Best,
    /// Lesser optima too.
    All,
}

/// Whether a program gives other values when it is called again at the same point.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Noise {
    /// Find out.
    #[default]
    Auto,
    None,
    /// It does, with about this standard deviation.
    Given(f64),
}

/// How much effort goes into proving that a formula has no other optimum.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Prove {
    /// A little.
    #[default]
    Auto,
    /// As much as it takes.
    Always,
    Never,
}

/// The run ends at whichever rule holds first.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct StopRules {
    /// Never exceeded.
    #[serde(default, deserialize_with = "crate::text::whole")]
    pub evaluations: Option<u64>,
    pub seconds: Option<f64>,
    /// A feasible point has reached this value.
    pub target: Option<f64>,
    /// More search has stopped finding anything. On when no other rule is given.
    pub settled: Option<bool>,
}

impl StopRules {
    pub fn when_settled(&self) -> bool {
        let no_other =
            self.evaluations.is_none() && self.seconds.is_none() && self.target.is_none();
        self.settled.unwrap_or(no_other)
    }
}

impl Settings {
    /// The most evaluations that the run may make: the user's, or a cap if nothing else ends it.
    pub fn budget(&self, traits: Traits, axes: usize) -> Option<u64> {
        /// Caps that end a search which never settles: in seconds for a formula, and in hours for a
        /// program that takes about a second a call.
        const CHEAP_CAP: u64 = 2_000_000;
        const DEAR_CAP_PER_AXIS: u64 = 1_000;
        const DEAR_CAP: u64 = 20_000;
        let cap = match (traits.dear, self.method) {
            (true, _) => DEAR_CAP.min(DEAR_CAP_PER_AXIS * axes.max(1) as u64),
            (false, Method::Full) if self.prove != Prove::Always => CHEAP_CAP,
            (false, _) => return self.stop.evaluations,
        };
        self.stop.evaluations.or(self.stop.seconds.is_none().then_some(cap))
    }
}

/// Why a run ended.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Stop {
    Evaluations,
    Seconds,
    Target,
    Generations,
    Settled,
    Exhausted,
    Interrupted,
    Failed,
}

impl std::fmt::Display for Stop {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        self.serialize(formatter)
    }
}

/// The genetic algorithm. A value that is given holds for every epoch.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct GaSettings {
    /// Chromosomes per generation.
    #[serde(default, deserialize_with = "crate::text::whole")]
    pub population: Option<usize>,
    /// p: the bits of a whole chromosome, shared out among the free variables.
    #[serde(default, deserialize_with = "crate::text::whole")]
    pub chromosome_bits: Option<usize>,
    /// The chance that each bit flips.
    pub mutation_rate: Option<f64>,
    /// The chance that two parents cross.
    pub crossover_rate: Option<f64>,
    /// Generations per epoch.
    #[serde(default, deserialize_with = "crate::text::whole")]
    pub generations: Option<usize>,
    pub selection: Option<Selection>,
    #[serde(default, deserialize_with = "crate::text::whole")]
    pub tournament_size: Option<usize>,
    pub crossover: Option<Crossover>,
    /// How many of the best chromosomes pass on unchanged.
    #[serde(default, deserialize_with = "crate::text::whole")]
    pub elitism: Option<usize>,
}

/// The network. A value that is given holds for every epoch.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ModelSettings {
    #[serde(default)]
    pub mode: Mode,
    /// N: expressions per chromosome.
    #[serde(default, deserialize_with = "crate::text::whole")]
    pub heads: Option<usize>,
    /// d_k
    #[serde(default, deserialize_with = "crate::text::whole")]
    pub key_dim: Option<usize>,
    /// Whether net^v embeds the chromosome. If not, the values are its bits.
    pub embed: Option<bool>,
    /// d_v, shared out among the free variables. No effect with `embed` off.
    #[serde(default, deserialize_with = "crate::text::whole")]
    pub value_dim: Option<usize>,
    /// The share of generations that reward spread over the heads. No effect with one head.
    pub diffusion_rate: Option<f64>,
    pub loss: Option<Loss>,
    pub activation: Option<Activation>,
    /// The width of the hidden layer.
    #[serde(default, deserialize_with = "crate::text::whole")]
    pub hidden: Option<usize>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Mode {
    #[default]
    Trained,
    /// The consensus and the heads' offsets learn, and net^K, net^Q and net^v do not.
    Consensus,
    /// The untrained network.
    Frozen,
    /// No network: each chromosome is its plain decoding.
    Off,
}
