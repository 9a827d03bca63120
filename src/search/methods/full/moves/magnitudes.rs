//! Surveys of magnitudes: each gene is a sign and a power of ten, away from zero or from a bound.
//!
//! People bound a quantity by what it cannot be, so in a loose box it is likely to be small beside
//! the box, and there an even survey never looks.

use std::cell::Cell;
use std::rc::Rc;

use serde::{Deserialize, Serialize};

use super::{Account, Claim, Context, Move, Situation, best_expressions};
use crate::Result;
use crate::problem::Sample;
use crate::search::epoch::{Epoch, Frame, Recipe};
use crate::search::runtime::Task;

/// The decades that successive surveys span. Few find a modest scale sooner; many find any.
const DECADES: [f64; 6] = [8.0, 4.0, 16.0, 8.0, 2.0, 32.0];
/// The expressions of a survey: so many, and so many per axis up to so many axes.
const BASE_SIZE: usize = 8;
const SIZE_PER_AXIS: usize = 8;
const COUNTED_AXES: usize = 5;
/// The best so many are refined, and so many others at random, for wells behind poor ground.
const REFINED: (usize, usize) = (2, 1);
/// The first step, as a share of each variable's own magnitude.
const FIRST_STEP: f64 = 0.3;

#[derive(Default, Deserialize, Serialize)]
pub struct Magnitudes {
    /// How many have begun.
    count: Cell<usize>,
}

impl Move for Magnitudes {
    fn claim(&self, at: &Situation, account: &Account) -> Option<Claim> {
        /// The usual share, and that once there is a sign that the box is loose.
        const USUAL_SHARE: f64 = 0.25;
        const SHARE_IF_LOOSE: f64 = 1.0;
        /// In steps of refinement per axis: a snug box gets a head start.
        const HANDICAP: f64 = 4.0;
        let is_loose = at.basins == 0 || at.is_partial || account.has_found();
        let share = if is_loose { SHARE_IF_LOOSE } else { USUAL_SHARE };
        // Among many ties it finds some too, but an even survey finds them faster.
        let handicap =
            (HANDICAP * at.axes as f64 + at.tied.saturating_sub(1) as f64) * at.step_effort;
        (!at.is_discrete || at.is_partial).then_some(Claim { share, handicap })
    }

    fn start<'a>(&'a self, context: Context<'a>, _: &Situation) -> Option<Task<'a>> {
        let turn = self.count.replace(self.count.get() + 1);
        Some(Task::new(survey(context.independent(), DECADES[turn % DECADES.len()])))
    }
}

async fn survey(context: Context<'_>, decades: f64) -> Result<Vec<Task<'_>>> {
    let (evaluator, axes) = (context.evaluator, context.evaluator.dimensions());
    let frame = Frame::Magnitudes { decades };
    let recipe = Recipe { frame: frame.clone(), generations: 1, ..super::recipe(axes) };
    let size =
        (BASE_SIZE + SIZE_PER_AXIS * axes.min(COUNTED_AXES)).min(context.largest_generation());
    let mut epoch = Epoch::scattered(evaluator, recipe.sized(context.run().settings, size), None)?;
    let (samples, _) = best_expressions(context.evaluator, &mut epoch).await?;
    let refine = |sample: Rc<Sample>| {
        let lengths = crate::search::epoch::magnitudes(evaluator, &sample.position);
        Task::simple(async move { context.refine_at_scale(sample, &lengths, FIRST_STEP).await })
    };
    Ok(super::best_and_random(context, samples, REFINED).into_iter().map(refine).collect())
}
