//! The ways to propose points. Each owns its state, its constants and its claim on the effort.

mod blocks;
mod crowds;
mod dive;
mod funnel;
mod guesses;
mod inheritance;
mod magnitudes;
mod scan;
mod scout;
mod surroundings;
mod survey;
mod trails;

use std::rc::Rc;

use rand::seq::SliceRandom;
use serde::{Deserialize, Serialize};

pub use survey::survey_samples;

use super::context::{Context, Situation};
use super::schedule::{Account, Claim, Schedule};
use crate::Result;
use crate::model::Loss;
use crate::problem::{Problem, Sample};
use crate::search::epoch::{Epoch, Recipe, largest_generation};
use crate::search::runtime::{Evaluator, Task};
use crate::search::settings::Settings;

pub trait Move {
    /// What it asks of the schedule now, given what it has spent and found. None skips it.
    fn claim(&self, at: &Situation, account: &Account) -> Option<Claim>;

    /// One turn, or none if there is nothing to start from after all.
    fn start<'a>(&'a self, context: Context<'a>, at: &Situation) -> Option<Task<'a>>;

    /// Whether it adds to the evidence that a run needs to settle.
    fn confirms(&self) -> bool {
        false
    }

    /// Forgets what holds only for the window that the search is leaving.
    fn forget(&self) {}
}

#[derive(Default, Deserialize, Serialize)]
pub struct Moves {
    pub surveys: survey::Surveys,
    inheritance: inheritance::Inheritance,
    funnels: funnel::Funnels,
    pub scouts: scout::Scouts,
    scans: scan::Scans,
    magnitudes: magnitudes::Magnitudes,
    surroundings: surroundings::Surroundings,
    dives: dive::Dives,
    trails: trails::Trails,
    blocks: blocks::Blocks,
    crowds: crowds::Crowds,
    guesses: guesses::Guesses,
}

impl Moves {
    pub const COUNT: usize = 12;

    /// In the order of their accounts, with the schedule's baseline first.
    pub fn all(&self) -> [&dyn Move; Self::COUNT] {
        [
            &self.surveys,
            &self.inheritance,
            &self.funnels,
            &self.scouts,
            &self.scans,
            &self.magnitudes,
            &self.surroundings,
            &self.dives,
            &self.trails,
            &self.blocks,
            &self.crowds,
            &self.guesses,
        ]
    }
}

const HEADS: usize = 2;

/// What the moves' epochs have in common.
fn recipe(axes: usize) -> Recipe {
    /// Epochs are short, so a larger network would cost time and have none in which to learn.
    const WIDTH: usize = 4;
    /// Nearly fresh chromosomes each generation: the archive does the remembering.
    const MUTATION_RATE: f64 = 0.4;
    let mut recipe =
        Recipe { heads: HEADS, hidden: WIDTH, key_dim: WIDTH, ..Recipe::standard(axes) };
    recipe.loss = Loss::Targets;
    (recipe.breeding.elitism, recipe.breeding.mutation_rate) = (0, MUTATION_RATE);
    recipe
}

/// The epochs that take the most memory: a full generation with the fewest heads, and with the most.
pub fn largest_recipes(problem: &Problem, settings: &Settings) -> impl Iterator<Item = Recipe> {
    let common = Recipe { loss: Loss::Mean, ..recipe(problem.space.axes().len()) };
    let with =
        |heads| Recipe { heads, ..common.clone() }.sized(settings, largest_generation(problem));
    [1, HEADS].map(with).into_iter()
}

/// Runs an epoch to its end. Returns its best distinct expressions, in order, and how many it had.
async fn best_expressions(
    evaluator: Evaluator<'_>,
    epoch: &mut Epoch<'_>,
) -> Result<(Vec<Rc<Sample>>, usize)> {
    let (mut samples, mut count) = (Vec::new(), 0);
    while let Some(generation) = epoch.next().await? {
        let expressed = &generation.expressed.samples;
        count += expressed.len();
        samples.extend(expressed.iter().filter(|sample| sample.score.is_defined()).cloned());
        samples.sort_by(|a, b| a.score.order(b.score));
        samples.dedup_by(|a, b| a.point == b.point);
        samples.truncate(2 * largest_generation(evaluator.run.problem));
    }
    Ok((samples, count))
}

/// So many from the head of `ranked`, and so many of the rest at random.
fn best_and_random(
    context: Context,
    mut ranked: Vec<Rc<Sample>>,
    (best, random): (usize, usize),
) -> Vec<Rc<Sample>> {
    ranked.get_mut(best..).unwrap_or_default().shuffle(&mut *context.evaluator.rng());
    ranked.truncate(best + random);
    ranked
}
