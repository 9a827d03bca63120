//! What a sweep varies, and the configurations that follow from it.

use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use rustc_hash::FxHashSet;
use serde_json::Value;

use crate::config::{Document, json};
use crate::problem::{self, Range};
use crate::{Error, Result, limits, refuse, text};

/// A list, or a range that may be too long to list.
#[derive(Clone)]
pub enum Values {
    List(Vec<Value>),
    Steps(problem::Grid),
}

impl Values {
    /// Reads `1,2,3`, `FROM..TO` or `FROM..TO:STEP`. Each item of a list is JSON, or else a string.
    pub fn parse(written: &str) -> Result<Self, String> {
        let (range, step) = written.split_once(':').unwrap_or((written, "1"));
        let number = text::finite;
        if let Some((from, to)) = range.split_once("..").filter(|(from, _)| number(from).is_some())
        {
            let (Some(from), Some(to), Some(step)) = (number(from), number(to), number(step))
            else {
                return Err("write a range as FROM..TO or FROM..TO:STEP".into());
            };
            return problem::Grid::new(&Range::new(from, to, false)?, step).map(Self::Steps);
        }
        let items = || written.split(',').map(|item| json::parse_or_string(item.trim())).collect();
        match json::parse(&format!("[{written}]")).unwrap_or_else(|_| items()) {
            Value::Array(list) if list.iter().all(|item| item != "") => {
                Self::from_json(&list.into())
            }
            _ => Err("a list of values has an empty item".into()),
        }
    }

    pub fn from_json(value: &Value) -> Result<Self, String> {
        match value {
            Value::Array(list) if list.is_empty() => Err("the list of values is empty".into()),
            Value::Array(list) => {
                let mut seen = FxHashSet::default();
                Ok(Self::List(
                    list.iter().filter(|item| seen.insert(item.to_string())).cloned().collect(),
                ))
            }
            Value::String(written) => Self::parse(written),
            single => Ok(Self::List(vec![single.clone()])),
        }
    }

    pub fn count(&self) -> u64 {
        match self {
            Self::List(list) => list.len() as u64,
            Self::Steps(steps) => steps.levels(),
        }
    }

    pub fn get(&self, index: u64) -> Value {
        match self {
            Self::List(list) => list[index as usize].clone(),
            Self::Steps(steps) => text::number_value(steps.value(index)),
        }
    }
}

#[derive(Clone)]
pub struct Factor {
    pub path: String,
    pub values: Values,
}

/// For each factor the index of its value, or none where it has no effect.
pub type Setting = Vec<Option<u64>>;

#[derive(Default)]
pub struct Grid {
    pub factors: Vec<Factor>,
    pub seeds: Option<Values>,
    /// How many configurations to draw, instead of all.
    pub sample: Option<usize>,
}

/// Whether `path` can matter, given what `lookup` says of the other keys.
fn has_effect(path: &str, lookup: impl Fn(&str) -> Value) -> bool {
    let off = || lookup("model.mode") == "off";
    match path {
        "model.mode" => true,
        "model.value_dim" => !off() && lookup("model.embed") != false,
        "model.diffusion_rate" => !off() && lookup("model.heads") != 1,
        _ => !(path.starts_with("model.") && off()),
    }
}

impl Grid {
    /// Reads a grid file: paths with their values, and optionally `seeds` and `sample`.
    pub fn from_json(file: &Value) -> Result<Self> {
        let Some(entries) = file.as_object() else {
            refuse!("a grid is a JSON object, such as {{\"ga.population\": [32, 64]}}");
        };
        let mut grid = Self::default();
        for (key, value) in entries {
            let values = || {
                Values::from_json(value)
                    .map_err(|cause| Error::Input(format!("grid: {key}: {cause}")))
            };
            match (key.as_str(), value.as_u64()) {
                ("description", _) => {}
                ("seeds", _) => grid.seeds = Some(values()?),
                ("sample", Some(count @ 1..)) => grid.sample = Some(count as usize),
                ("sample", _) => {
                    refuse!("grid: sample: must be a whole number, 1 or more, not {value}")
                }
                _ => grid.factors.push(Factor { path: key.clone(), values: values()? }),
            }
        }
        Ok(grid)
    }

    /// Adds `PATH=VALUES`, in place of a grid file's values for that path.
    pub fn vary(&mut self, written: &str) -> Result<()> {
        let Some((path, values)) = written.split_once('=') else {
            refuse!("--vary {written}: write PATH=V1,V2 or PATH=FROM..TO:STEP");
        };
        let values = Values::parse(values)
            .map_err(|cause| Error::Input(format!("--vary {written}: {cause}")))?;
        self.factors.retain(|factor| factor.path != path.trim());
        self.factors.push(Factor { path: path.trim().into(), values });
        Ok(())
    }

    pub fn values(&self, setting: &Setting) -> impl Iterator<Item = (&str, Option<Value>)> {
        self.factors
            .iter()
            .zip(setting)
            .map(|(f, index)| (&*f.path, index.map(|index| f.values.get(index))))
    }

    fn effective(&self, indices: &[u64], base: &Document) -> Setting {
        let lookup = |path: &str| match self.factors.iter().position(|factor| factor.path == path) {
            Some(at) => self.factors[at].values.get(indices[at]),
            None => path.split('.').fold(base.given(), |value, key| &value[key]).clone(),
        };
        self.factors
            .iter()
            .zip(indices)
            .map(|(f, &index)| has_effect(&f.path, lookup).then_some(index))
            .collect()
    }

    /// The distinct configurations, with the first factor changing slowest. `seed` draws a sample.
    pub fn settings(&self, base: &Document, seed: u64) -> Result<Vec<Setting>> {
        let counts: Vec<u64> = self.factors.iter().map(|factor| factor.values.count()).collect();
        let size = counts.iter().fold(1u64, |size, &count| size.saturating_mul(count));
        let wanted = self.sample.map_or(size, |sample| size.min(sample as u64));
        let runs = wanted.saturating_mul(self.seeds.as_ref().map_or(1, Values::count));
        if runs > limits::SWEEP_RUNS as u64 {
            refuse!(
                "{runs} runs are past the limit of {}; draw fewer with --sample",
                limits::SWEEP_RUNS
            );
        }
        let mut rng = ChaCha8Rng::seed_from_u64(seed);
        let numbered = |mut number: u64| {
            let digit = |count: &u64| {
                let digit = number % count;
                number /= count;
                digit
            };
            let mut indices: Vec<u64> = counts.iter().rev().map(digit).collect();
            indices.reverse();
            indices
        };
        // Random draws could take for ever to find the last few of a small grid, so that is shuffled.
        let draws: Box<dyn Iterator<Item = Vec<u64>>> = if wanted == size {
            Box::new((0..size).map(numbered))
        } else if size <= 4 * limits::SWEEP_RUNS as u64 {
            Box::new(
                rand::seq::index::sample(&mut rng, size as usize, size as usize)
                    .into_iter()
                    .map(|n| numbered(n as u64)),
            )
        } else {
            let draw = || counts.iter().map(|&count| rng.random_range(0..count)).collect();
            Box::new(std::iter::repeat_with(draw).take(100 * wanted as usize))
        };
        let mut distinct = FxHashSet::default();
        let settings = draws.map(|indices| self.effective(&indices, base));
        let mut settings: Vec<Setting> =
            settings.filter(|s| distinct.insert(s.clone())).take(wanted as usize).collect();
        settings.sort();
        Ok(settings)
    }
}
