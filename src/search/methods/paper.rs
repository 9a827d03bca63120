//! `"method": "paper"`: one epoch, unrefined.

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use serde::{Deserialize, Serialize};

use crate::Result;
use crate::model::{Loss, NICHE_RADIUS, Rates};
use crate::problem::{Derivatives, Sample, Traits};
use crate::search::epoch::{Epoch, Paused, Recipe};
use crate::search::local::{Finish, Optimum};
use crate::search::runtime::{Evaluator, Expressed, Next, Run, Task};
use crate::search::settings::{Settings, Stop};
use crate::vector::distance;

/// Learning rates for the losses that follow gradients, and for those that move toward good points.
/// Faster nets close in sooner, and more often on the trap that they start in.
const GRADIENT_RATES: Rates = Rates { nets: 0.003, consensus: 0.02, offsets: 0.0 };
const TARGET_RATES: Rates = Rates { nets: 0.02, consensus: 0.08, offsets: 0.06 };
/// Heads that move toward points of their own start this far apart in attention, to meet more hills.
const TARGET_SCORE_SPREAD: f32 = 1.2;

pub fn recipe(settings: &Settings, traits: Traits, axes: usize) -> Recipe {
    let mut recipe = Recipe::standard(axes);
    if traits.derivatives == Derivatives::None {
        recipe.loss = Loss::Targets;
    }
    recipe = recipe.overridden(settings);
    if recipe.loss.needs_gradients() {
        // Gradients keep pulling every head downhill, so the heads need no offsets and no cooling.
        recipe.rates = GRADIENT_RATES;
        recipe.annealed = false;
    } else {
        recipe.rates = TARGET_RATES;
        recipe.score_spread = TARGET_SCORE_SPREAD;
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
    pub fn next<'a>(&'a self, evaluator: Evaluator<'a>) -> Next<'a> {
        if self.finished.get() {
            Next::Stop(Stop::Generations)
        } else {
            Next::Task(Task::new(self.run(evaluator)))
        }
    }

    pub fn take_optima(&self) -> Vec<Optimum> {
        self.optima.take()
    }

    async fn run<'a>(&self, evaluator: Evaluator<'a>) -> Result<Vec<Task<'a>>> {
        let Run { settings, traits, checkpoint_due, .. } = evaluator.run;
        let recipe = recipe(settings, *traits, evaluator.dimensions());
        let mut epoch = match self.paused.take() {
            Some(paused) => Epoch::resume(evaluator, recipe, paused)?,
            None => {
                evaluator.score_points(&settings.start_points).await;
                Epoch::scattered(evaluator, recipe, settings.start_region.as_deref())?
            }
        };
        while let Some(generation) = epoch.next().await? {
            self.optima.replace(champions(&generation.expressed, evaluator.run.best()));
            evaluator.run.log_optima(self.optima.borrow().len());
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
        let value_error =
            runner_up.map_or(0.0, |other| (other.score.value - sample.score.value).abs());
        Optimum { value_error, ..Optimum::at(sample, Finish::Abandoned).within(NICHE_RADIUS) }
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
