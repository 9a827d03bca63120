//! `"method": "paper"`: one epoch, unrefined.

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use serde::{Deserialize, Serialize};

use super::archive::{Finish, Optimum};
use super::epoch::{Epoch, Paused};
use super::log::Expressed;
use super::probe::{Probe, Shared, Task};
use super::recipe::Recipe;
use super::{Next, Settings, Stop};
use crate::Result;
use crate::model::{Loss, NICHE_RADIUS, Rates};
use crate::problem::{Derivatives, Sample, Traits};
use crate::vector::distance;

pub fn recipe(settings: &Settings, traits: Traits, axes: usize) -> Recipe {
    let mut recipe = Recipe::standard(axes);
    if traits.derivatives == Derivatives::None {
        recipe.loss = Loss::Targets;
    }
    recipe = recipe.overridden(settings);
    if recipe.loss.needs_gradients() {
        // Gradients keep pulling every head downhill, so the heads need no offsets and no cooling.
        recipe.rates = Rates { nets: 0.003, consensus: 0.02, offsets: 0.0 };
        recipe.annealed = false;
    } else {
        recipe.rates = Rates { nets: 0.02, consensus: 0.08, offsets: 0.06 };
        recipe.score_spread = 1.2;
    }
    recipe
}

#[derive(Default, Deserialize, Serialize)]
pub struct Paper {
    /// The epoch, while it pauses for a checkpoint.
    paused: RefCell<Option<Paused>>,
    finished: Cell<bool>,
    optima: RefCell<Vec<Optimum>>,
}

impl Paper {
    pub fn next<'a>(&'a self, probe: Probe<'a>) -> Next<'a> {
        if self.finished.get() {
            Next::Stop(Stop::Generations)
        } else {
            Next::Task(Task::new(self.run(probe)))
        }
    }

    pub fn optima(&self) -> Vec<Optimum> {
        self.optima.take()
    }

    async fn run<'a>(&self, probe: Probe<'a>) -> Result<Vec<Task<'a>>> {
        let Shared { settings, traits, gate, log, checkpoint_due, .. } = probe.shared;
        let recipe = recipe(settings, *traits, probe.axes());
        let mut epoch = match self.paused.take() {
            Some(paused) => Epoch::resume(probe, recipe, paused)?,
            None => {
                probe.score_points(&settings.start_points).await;
                Epoch::scattered(probe, recipe, settings.start_region.as_deref())?
            }
        };
        while let Some(generation) = epoch.next().await? {
            let best = gate.borrow().tally.best.clone();
            self.optima.replace(champions(&generation.expressed, best));
            log.borrow_mut().optima = self.optima.borrow().len();
            if checkpoint_due.get() && !epoch.is_over() {
                self.paused.replace(Some(epoch.pause()?));
                return Ok(Vec::new());
            }
        }
        // Without a checkpoint at the very end, a resumed run still has a last generation to show.
        checkpoint_due.set(false);
        self.finished.set(true);
        Ok(Vec::new())
    }
}

/// The best point so far and each head's best expression, without those near a better one.
fn champions(expressed: &Expressed, best: Option<Rc<Sample>>) -> Vec<Optimum> {
    let champion = |sample: Rc<Sample>, runner_up: Option<&Rc<Sample>>| {
        // Nothing is refined, so the lead over the next best nearby is the only sign of the error.
        let error = runner_up.map_or(0.0, |other| (other.score.value - sample.score.value).abs());
        Optimum { error, radius: NICHE_RADIUS, ..Optimum::at(sample, Finish::Abandoned) }
    };
    let near = |a: &Sample, b: &Sample| distance(&a.position, &b.position) < NICHE_RADIUS;
    let by_score = |a: &&Rc<Sample>, b: &&Rc<Sample>| a.score.order(b.score);
    let heads =
        (0..expressed.heads).map(|head| expressed.samples[head..].iter().step_by(expressed.heads));
    let mut leaders: Vec<&Rc<Sample>> = heads.filter_map(|own| own.min_by(by_score)).collect();
    leaders.retain(|leader| leader.score.is_feasible());
    leaders.extend(&best);
    leaders.sort_by(by_score);
    let mut kept: Vec<Optimum> = Vec::new();
    for leader in leaders {
        if !kept.iter().any(|better| near(&better.sample, leader)) {
            let others = expressed.samples.iter().filter(|other| other.score > leader.score);
            let runner_up = others.filter(|other| near(other, leader)).min_by(by_score);
            kept.push(champion(
                leader.clone(),
                runner_up.filter(|other| other.score.is_feasible()),
            ));
        }
    }
    kept
}
