//! Crowds: starts around the best optima that lie closest together. Where optima crowd, their basins
//! are small, and in many variables a survey of the window hardly ever meets one.

use std::rc::Rc;

use rand::RngExt;
use rand_distr::StandardNormal;
use serde::{Deserialize, Serialize};

use super::{Account, Claim, Context, Move, Situation};
use crate::problem::Detail;
use crate::search::local::{Optimum, RefineOptions, zoom_in};
use crate::search::runtime::Task;
use crate::vector::{add_scaled, between, norm};

#[derive(Default, Deserialize, Serialize)]
pub struct Crowds;

impl Move for Crowds {
    fn claim(&self, at: &Situation, _: &Account) -> Option<Claim> {
        /// In fewer axes, surveys cover the ground between the optima well enough.
        const LEAST_AXES: usize = 3;
        const LEAST_TIED: usize = 4;
        const SHARE: f64 = 2.0;
        (at.tied >= LEAST_TIED && at.axes >= LEAST_AXES && !at.is_discrete)
            .then_some(Claim { share: SHARE, handicap: 0.0 })
    }

    fn start<'a>(&'a self, context: Context<'a>, at: &Situation) -> Option<Task<'a>> {
        /// The most crowded of so many is chosen.
        const DRAWN: usize = 10;
        let archive = context.archive();
        let draw = |_| {
            let centre = archive.get(context.evaluator.rng().random_range(0..at.tied))?.1;
            let is_twin = |other: &Optimum| {
                other.sample.number != centre.sample.number
                    && other.is_at_rest()
                    && other.ties(centre, None)
            };
            let (_, twin, gap) = archive.nearest(centre.position(), f64::INFINITY, is_twin)?;
            Some((centre.clone(), twin, gap))
        };
        let (centre, twin, gap) = (0..DRAWN).filter_map(draw).min_by(|a, b| a.2.total_cmp(&b.2))?;
        Some(Task::simple(search(context, centre, twin, gap)))
    }
}

async fn search(context: Context<'_>, centre: Rc<Optimum>, twin: Rc<Optimum>, gap: f64) {
    /// In gaps: how far the start lies from the pair, and the length of the first step.
    const DISTANCES: (f64, f64) = (0.9, 1.8);
    const FIRST_STEP: f64 = 0.15;
    /// The radius of a cloud, in gaps, and the share of it at which slopes take over.
    const RADIUS: f64 = 0.7;
    const HANDOVER: f64 = 0.006;
    /// On rough ground, this share of the starts get a cloud and not a descent.
    const CLOUD_SHARE: f64 = 0.6;
    let evaluator = context.evaluator;
    let way: Vec<f64> =
        (0..evaluator.dimensions()).map(|_| evaluator.rng().sample(StandardNormal)).collect();
    let mut start = between(centre.position(), twin.position(), 0.5);
    add_scaled(&mut start, context.log_uniform(DISTANCES) * gap / norm(&way), &way);
    // Where slopes could not finish the known optima, the ground may be too rough for them.
    if centre.is_sampled && evaluator.rng().random_bool(CLOUD_SHARE) {
        let (spread, known) =
            (RADIUS * gap / (way.len() as f64).sqrt(), context.recognition(Vec::new()));
        let options =
            RefineOptions { avoids_best: true, ..context.options(spread).knowing(&known) };
        context.hand_in(zoom_in(evaluator, start, spread, HANDOVER, options).await).await;
    } else {
        let start = evaluator.score(start, Detail::Value).await;
        context
            .refine(
                start,
                RefineOptions { avoids_best: true, ..context.exploring(FIRST_STEP * gap) },
            )
            .await;
    }
}
