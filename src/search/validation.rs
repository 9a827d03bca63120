//! Checks the settings against each other and the problem, for configs and library callers alike.

use std::fmt::Display;
use std::ops::RangeInclusive;

use super::{Method, Mode, Settings, model_bytes};
use crate::problem::{Axis, Derivatives, Problem, Traits};
use crate::{Result, limits, refuse};

fn within<T: PartialOrd + Display + Copy>(
    key: &str,
    given: Option<T>,
    allowed: RangeInclusive<T>,
) -> Result<()> {
    match given.filter(|given| !allowed.contains(given)) {
        Some(given) => {
            refuse!("{key}: must be from {} to {}, not {given}", allowed.start(), allowed.end())
        }
        None => Ok(()),
    }
}

fn at_least<T: PartialOrd + Display + Copy>(
    key: &str,
    given: Option<T>,
    least: T,
    why: &str,
) -> Result<()> {
    match given.filter(|given| !(least..).contains(given)) {
        Some(given) => refuse!("{key}: must be at least {least}{why}, not {given}"),
        None => Ok(()),
    }
}

impl Settings {
    /// An error starts with the config's key.
    pub fn validate(&self, problem: &Problem, traits: Traits) -> Result<()> {
        let Self { ga, model, stop, .. } = self;
        let (axes, per_axis) =
            (problem.space.axes().len().max(1), " (the number of free variables)");
        at_least("ga.population", ga.population, 2, "")?;
        at_least("ga.generations", ga.generations, 1, "")?;
        at_least("ga.chromosome_bits", ga.chromosome_bits, axes, per_axis)?;
        within("ga.mutation_rate", ga.mutation_rate, 0.0..=1.0)?;
        within("ga.crossover_rate", ga.crossover_rate, 0.0..=1.0)?;
        within("ga.tournament_size", ga.tournament_size, 1..=1_000)?;
        within("ga.elitism", ga.elitism, 0..=ga.population.map_or(usize::MAX, |size| size - 1))?;
        at_least("model.heads", model.heads, 1, "")?;
        at_least("model.key_dim", model.key_dim, 1, "")?;
        at_least("model.hidden", model.hidden, 1, "")?;
        let embeds = model.embed != Some(false) && model.mode != Mode::Off;
        at_least("model.value_dim", model.value_dim.filter(|_| embeds), axes, per_axis)?;
        within("model.diffusion_rate", model.diffusion_rate, 0.0..=1.0)?;
        at_least("stop.evaluations", stop.evaluations, 1, "")?;
        at_least("ties", self.ties, 0.0, "")?;
        at_least("noticeable", self.noticeable, 0.0, "")?;
        within("front_size", self.front_size, 2..=limits::FRONT_SIZE)?;
        within("batch", self.batch, 1..=limits::BATCH)?;
        if let Some(seconds) = stop.seconds.filter(|&seconds| seconds.is_nan() || seconds <= 0.0) {
            refuse!("stop.seconds: must be above 0, not {seconds}");
        }
        let trains_by_gradient = matches!(model.mode, Mode::Trained | Mode::Consensus)
            && model.loss.is_some_and(|loss| loss.needs_gradients());
        if trains_by_gradient && traits.derivatives == Derivatives::None {
            refuse!(
                "model.loss: this loss needs gradients, which the program does not give; use targets or elite"
            );
        }
        let is_open = |axis: &&Axis| problem.space.axis_domain(axis).open_sides() != [false; 2];
        if let Some(axis) =
            problem.space.axes().iter().find(is_open).filter(|_| self.method == Method::Paper)
        {
            let name = &problem.space.names()[axis.coordinate];
            refuse!(
                "method: paper decodes each gene within its bounds, so {name} needs both min and max"
            );
        }
        self.validate_start(problem)?;
        let bytes = model_bytes(problem, self, traits);
        if bytes > limits::MODEL_BYTES {
            refuse!(
                "ga and model: a generation would need about {:.1} GB, past the limit of {} GB; lower \
             ga.population, ga.chromosome_bits, model.heads, model.key_dim or model.value_dim",
                bytes / 1e9,
                limits::MODEL_BYTES / 1e9
            );
        }
        Ok(())
    }

    fn validate_start(&self, Problem { space, .. }: &Problem) -> Result<()> {
        for (index, point) in self.start_points.iter().enumerate() {
            if point.len() != space.names().len() {
                refuse!(
                    "start.points[{index}]: needs {} values, not {}",
                    space.names().len(),
                    point.len()
                );
            }
            for (coordinate, x) in point.iter().enumerate() {
                let (name, (min, max)) =
                    (&space.names()[coordinate], space.domain(coordinate).ends());
                within(&format!("start.points[{index}]: {name}"), Some(*x), min..=max)?;
            }
        }
        match &self.start_region {
            Some(region) if region.len() != space.axes().len() => {
                refuse!("start.region: needs {} ranges, not {}", space.axes().len(), region.len())
            }
            _ => Ok(()),
        }
    }
}
