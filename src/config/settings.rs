//! Checks the search's settings against each other and the problem.

use std::fmt::Display;
use std::ops::RangeInclusive;

use super::schema::{Config, StartConfig};
use crate::problem::{Derivatives, Domain, Problem, Space, Traits};
use crate::search::{self, Mode, Settings};
use crate::{Error, Result, limits, refuse};

const DEFAULT_SEED: u64 = 1;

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
    match given.filter(|given| *given < least) {
        Some(given) => refuse!("{key}: must be at least {least}{why}, not {given}"),
        None => Ok(()),
    }
}

pub fn settings(config: &Config, problem: &Problem, traits: Traits) -> Result<Settings> {
    let Config { ga, model, stop, .. } = config;
    let (axes, per_axis) = (problem.space.axes().len().max(1), " (the number of free variables)");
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
    at_least("ties", config.ties, 0.0, "")?;
    at_least("equality_tolerance", config.equality_tolerance, 0.0, "")?;
    within("batch", config.batch, 1..=limits::BATCH)?;
    if let Some(seconds) = stop.seconds.filter(|&seconds| seconds <= 0.0) {
        refuse!("stop.seconds: must be above 0, not {seconds}");
    }
    let trains_by_gradient =
        model.mode == Mode::Trained && model.loss.is_some_and(|loss| loss.needs_gradients());
    if trains_by_gradient && traits.derivatives == Derivatives::None {
        refuse!(
            "model.loss: this loss needs gradients, which the program does not give; use targets or elite"
        );
    }
    let read = |(index, point)| {
        problem
            .space
            .read(point)
            .map_err(|cause| Error::Input(format!("start.points[{index}]: {cause}")))
    };
    let settings = Settings {
        method: config.method,
        optima: config.optima,
        seed: config.seed.unwrap_or(DEFAULT_SEED),
        stop: stop.clone(),
        ties: config.ties,
        batch: config.batch,
        success: config.success,
        start_region: region(&config.start, &problem.space)?,
        start_points: config.start.points.iter().enumerate().map(read).collect::<Result<_>>()?,
        already_made: 0,
        ga: ga.clone(),
        model: model.clone(),
    };
    let bytes = search::model_bytes(problem, &settings, traits);
    if bytes > limits::MODEL_BYTES {
        refuse!(
            "ga and model: a generation would need about {:.1} GB, past the limit of {} GB; lower \
             ga.population, ga.chromosome_bits, model.heads, model.key_dim or model.value_dim",
            bytes / 1e9,
            limits::MODEL_BYTES / 1e9
        );
    }
    Ok(settings)
}

fn region(start: &StartConfig, space: &Space) -> Result<Option<Vec<(f64, f64)>>> {
    let mut shares = vec![(0.0, 1.0); space.names().len()];
    for (name, &[from, to]) in &start.region {
        let known =
            space.known(name).map_err(|cause| Error::Input(format!("start.region: {cause}")))?;
        for coordinate in known {
            let domain = space.domain(coordinate);
            let (min, max) = domain.ends();
            if matches!(domain, Domain::Labels(_)) {
                refuse!("start.region.{name}: choices of text have no range");
            } else if !(min <= from && from <= to && to <= max) {
                refuse!(
                    "start.region.{name}: {from}..{to} must run upward within the bounds {min}..{max}"
                );
            }
            let share = |value| domain.position(value) - domain.span().0;
            shares[coordinate] = (share(from), share(to));
        }
    }
    let by_axis = || space.axes().iter().map(|axis| shares[axis.coordinate]).collect();
    Ok((!start.region.is_empty()).then(by_axis))
}
