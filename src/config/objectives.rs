//! Reads several objectives, and refuses what has no meaning beside them.

use super::schema::Config;
use crate::formula::Formula;
use crate::problem::Goal;
use crate::search::Wanted;
use crate::{Result, limits, refuse};

#[derive(Default)]
pub struct Objectives {
    pub goals: Vec<(String, Goal)>,
    pub formulas: Vec<Formula>,
}

pub fn read(config: &Config) -> Result<Objectives> {
    let mut objectives = Objectives::default();
    let Some(given) = &config.objectives else {
        if config.front_size.is_some() {
            refuse!("front_size: only several objectives have a front");
        }
        return Ok(objectives);
    };
    if !(2..=limits::OBJECTIVES).contains(&given.len()) {
        refuse!(
            "objectives: give from 2 to {}, not {}; a single one is an `objective`",
            limits::OBJECTIVES,
            given.len()
        );
    }
    refuse_single_minded_keys(config)?;
    for (name, written) in given {
        let only =
            written.as_object().filter(|keys| keys.len() == 1).and_then(|keys| keys.iter().next());
        let (goal, key, text) = match only.map(|(key, text)| (key.as_str(), text.as_str())) {
            Some((key @ "minimize", Some(text))) => (Goal::Minimize, key, text),
            Some((key @ "maximize", Some(text))) => (Goal::Maximize, key, text),
            _ => refuse!(
                "objectives.{name}: write {{\"minimize\": \"FORMULA\"}} or {{\"maximize\": \"FORMULA\"}}"
            ),
        };
        objectives.goals.push((name.clone(), goal));
        objectives.formulas.push(Formula::parse(&format!("objectives.{name}.{key}"), text)?);
    }
    Ok(objectives)
}

fn refuse_single_minded_keys(config: &Config) -> Result<()> {
    let Config { objective, .. } = config;
    let (program, manual) = (objective.program.as_ref(), objective.manual.as_ref());
    let keys = [
        ("objective.builtin", objective.builtin.is_some()),
        ("objective.formula", objective.formula.is_some()),
        ("objective.equations", objective.equations.is_some()),
        ("objective.fit", objective.fit.is_some()),
        ("objective.program.value", program.is_some_and(|program| program.value.is_some())),
        ("objective.program.gradient", program.is_some_and(|program| program.gradient)),
        ("objective.program.residuals", program.is_some_and(|program| program.residuals.is_some())),
        ("objective.manual.value", manual.is_some_and(|manual| manual.value.is_some())),
        ("goal", config.goal.is_some()),
        ("stop.target", config.stop.target.is_some()),
        ("success", config.success.is_some()),
        ("ties", config.ties.is_some()),
        ("noticeable", config.noticeable.is_some()),
        ("optima", config.optima == Wanted::All),
        ("prove", config.prove == Some(true.into())),
        ("model.loss", config.model.loss.is_some_and(|loss| loss.needs_gradients())),
    ];
    match keys.iter().find(|(_, is_given)| *is_given) {
        Some((key, _)) => refuse!(
            "{key}: this is for a single objective, and has no meaning with the front of several `objectives`"
        ),
        None => Ok(()),
    }
}
