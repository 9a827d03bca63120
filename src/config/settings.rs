//! Builds the search's settings from a config.

use super::schema::{Config, StartConfig};
use crate::problem::{Domain, Problem, Space, Traits};
use crate::search::{Method, Noise, Prove, Settings};
use crate::{Error, Result, refuse};

const DEFAULT_SEED: u64 = 1;

pub fn settings(config: &Config, problem: &Problem, traits: Traits) -> Result<Settings> {
    let Config { ga, model, stop, .. } = config;
    if let Some(tolerance) = config.equality_tolerance.filter(|&tolerance| tolerance < 0.0) {
        refuse!("equality_tolerance: must be at least 0, not {tolerance}");
    }
    let read = |(index, point)| {
        problem
            .space
            .read(point)
            .map_err(|cause| Error::Input(format!("start.points[{index}]: {cause}")))
    };
    let is_formula = config.objective.fit.is_none() && !config.objective.is_simulator();
    let prove = match &config.prove {
        None => Prove::Auto,
        Some(given) if given == "auto" => Prove::Auto,
        Some(given) if *given == false => Prove::Never,
        Some(given) if *given != true => {
            refuse!("prove: must be \"auto\", true or false, not {given}")
        }
        Some(_) if is_formula && config.method == Method::Full => Prove::Always,
        Some(_) => {
            refuse!("prove: only a formula or equations can be proved, under the method full")
        }
    };
    let given = config
        .objective
        .program
        .as_ref()
        .and_then(|program| program.noise.as_ref())
        .or(config.noise.as_ref());
    let noise = match given.map(|given| (given, given.as_f64())) {
        None => Noise::Auto,
        Some((given, _)) if given == "auto" => Noise::Auto,
        Some((given, deviation)) if given == "none" || deviation == Some(0.0) => Noise::None,
        Some(_) if !traits.dear => {
            refuse!("noise: a formula or a fit gives the same value every time")
        }
        Some((_, Some(deviation))) if deviation > 0.0 && deviation < 1e100 => {
            Noise::Given(deviation)
        }
        Some((given, _)) => {
            refuse!("noise: must be \"auto\", \"none\" or a standard deviation, not {given}")
        }
    };
    let settings = Settings {
        prove,
        noise,
        method: config.method,
        optima: config.optima,
        seed: config.seed.unwrap_or(DEFAULT_SEED),
        stop: stop.clone(),
        ties: config.ties,
        noticeable: config.noticeable,
        batch: config.batch,
        front_size: config.front_size,
        success: config.success,
        start_region: region(&config.start, &problem.space)?,
        start_points: config.start.points.iter().enumerate().map(read).collect::<Result<_>>()?,
        already_made: 0,
        ga: ga.clone(),
        model: model.clone(),
    };
    settings.validate(problem, traits)?;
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
            let share = |value| domain.position(value) - domain.start();
            shares[coordinate] = (share(from), share(to));
        }
    }
    let by_axis = || space.axes().iter().map(|axis| shares[axis.coordinate]).collect();
    Ok((!start.region.is_empty()).then(by_axis))
}
