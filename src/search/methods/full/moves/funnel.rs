//! Funnels: a cloud around the best optimum that takes the shape of the trend beneath the ripples.
//!
//! It is first held wide, where the ripples cancel in its average centre. That finds the bottom of
//! an even funnel soonest. A copy then cools through every finer scale, which a lopsided funnel or
//! one with ripples upon its ripples needs.

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use serde::{Deserialize, Serialize};

use super::{Account, Claim, Context, Move, Situation};
use crate::Result;
use crate::problem::{Detail, Sample, Score};
use crate::search::epoch::{Diffusion, Ellipsoid, NormalCloud, Shaping};
use crate::search::local::{self, Finish, Optimum, RefineOptions};
use crate::search::runtime::Task;
use crate::vector::between;

#[derive(Default, Deserialize, Serialize)]
pub struct Funnels {
    /// A second turn at the same time would only repeat the first.
    is_running: Cell<bool>,
    /// How many spells of holding have begun.
    spells: Cell<i32>,
    held: RefCell<Option<Held>>,
}

/// A cloud that is held wide, for one spell after another.
#[derive(Deserialize, Serialize)]
struct Held {
    cloud: NormalCloud,
    /// The bowl share at which it is held.
    level: f64,
    /// Its centre, averaged over the generations.
    average: Vec<f64>,
    /// The best that refining the average has led to, and how many spells ago that was.
    best: Score,
    failures: u32,
}

impl Move for Funnels {
    fn claim(&self, at: &Situation, _: &Account) -> Option<Claim> {
        /// With gradients and without. In few variables a survey soon sees the whole box and
        /// funnels can wait, so the handicaps are divided by the axes squared, and by the axes.
        const SHARE_WITH_GRADIENTS: f64 = 1.0;
        const SHARE_WITHOUT_GRADIENTS: f64 = 1.6;
        const HANDICAP_WITH_GRADIENTS: f64 = 8_000.0;
        const HANDICAP_WITHOUT_GRADIENTS: f64 = 330.0;
        /// Optima that tie are most likely global, with nothing deeper around them, and on a lattice
        /// a cloud soon collapses onto a few points.
        const UNLIKELY_SHARE: f64 = 0.1;
        let axes = at.axes as f64;
        let (share, handicap) = match at.has_gradients {
            true => (SHARE_WITH_GRADIENTS, HANDICAP_WITH_GRADIENTS / (axes * axes)),
            false => (SHARE_WITHOUT_GRADIENTS, HANDICAP_WITHOUT_GRADIENTS / axes),
        };
        let share = if at.tied > 1 || at.is_discrete { UNLIKELY_SHARE } else { share };
        /// Where a formula shows groups, mixing them goes first, for so many steps per axis.
        const HANDICAP_WITH_GROUPS: f64 = 20.0;
        let handicap =
            handicap + f64::from(at.shows_groups) * HANDICAP_WITH_GROUPS * axes * at.step_effort;
        (at.basins > 0 && !self.is_running.get()).then_some(Claim { share, handicap })
    }

    fn start<'a>(&'a self, context: Context<'a>, _: &Situation) -> Option<Task<'a>> {
        let best = context.best()?;
        self.is_running.set(true);
        Some(Task::new(async move {
            self.take_turn(context, &best).await?;
            self.is_running.set(false);
            Ok(Vec::new())
        }))
    }

    fn forget(&self) {
        self.spells.set(0);
        self.held.take();
    }
}

impl Funnels {
    async fn take_turn(&self, context: Context<'_>, best: &Optimum) -> Result<()> {
        /// Each spell gets this much more effort than the last, up to a limit.
        const GROWTH: f64 = 1.7;
        const LARGEST_SIZE: f64 = 256.0;
        /// After so many spells in a row that did not improve on its own best, a held cloud is
        /// cooled, and after so many it is dropped.
        const COOLED_AFTER: u32 = 2;
        const DROPPED_AFTER: u32 = 3;
        /// Spells follow each other without a turn for other moves while they gain, up to this size, if
        /// the bowl share is above this.
        const LARGEST_UNBROKEN_SIZE: f64 = 20.0;
        const CLEAR_TREND: f64 = 0.15;
        let is_first = self.spells.get() == 0;
        let mut held = self.held.take().unwrap_or_else(|| Held::around(context, best, is_first));
        let has_gradients = context.evaluator.has_gradients();
        loop {
            let size = GROWTH.powi(self.spells.replace(self.spells.get() + 1)).min(LARGEST_SIZE);
            held.hold(context, size).await?;
            // A black box's descent is dear, and its first average is too rough to be worth one.
            let has_gained = (has_gradients || !is_first) && held.land(context).await;
            held.failures = if has_gained { 0 } else { held.failures + 1 };
            if held.failures >= COOLED_AFTER
                || !(has_gradients || (has_gained && held.best < best.score))
            {
                cool(context, &held, size).await?;
            } else if has_gained
                && held.cloud.bowl_share > CLEAR_TREND
                && size < LARGEST_UNBROKEN_SIZE
            {
                continue;
            }
            self.held.replace(Some(held).filter(|held| held.failures < DROPPED_AFTER));
            return Ok(());
        }
    }
}

/// The expressions in a generation of a cloud that gets so many times the smallest effort.
fn expressions(context: Context, size: f64) -> usize {
    /// Times the square root of the axes. More sees through more ripples, and travels more slowly.
    const LEAST: f64 = 12.0;
    let expressions = LEAST * (context.evaluator.dimensions() as f64 * size).sqrt();
    (expressions as usize).min(context.largest_generation())
}

impl Held {
    fn around(context: Context, best: &Optimum, is_first: bool) -> Self {
        /// How wide the first cloud may grow, and the range for later ones. A cloud must be wider than
        /// the ripples, and narrower than the funnel.
        const FIRST_WIDEST: f64 = 0.2;
        const WIDEST: (f64, f64) = (0.05, 0.25);
        /// It starts at this share of that.
        const FIRST_SPREAD: f64 = 0.7;
        /// The level of the first cloud, and the range for later ones. Higher holds it wider.
        const FIRST_LEVEL: f64 = 0.4;
        const LEVELS: (f64, f64) = (0.2, 0.6);
        let (widest, level) = match is_first {
            true => (FIRST_WIDEST, FIRST_LEVEL),
            false => (context.log_uniform(WIDEST), context.log_uniform(LEVELS)),
        };
        let average = best.position().to_vec();
        let cloud =
            NormalCloud::new(Ellipsoid::round(average.clone(), FIRST_SPREAD * widest, widest));
        Self { cloud, level, average, best: Score::UNDEFINED, failures: 0 }
    }

    async fn hold(&mut self, context: Context<'_>, size: f64) -> Result<()> {
        /// Of the smallest spell, with gradients and without.
        const ROUNDS: (f64, f64) = (6.0, 3.0);
        /// The average weighs each generation by about this power of its number, and so forgets
        /// the way in.
        const RECENCY: f64 = 3.0;
        /// Longer spells get more generations, and all the population of this size.
        const POPULATION_SIZE: f64 = 1.5;
        let mut epoch = Shaping::new(
            context.evaluator,
            &mut self.cloud,
            expressions(context, POPULATION_SIZE),
        )?;
        let rounds = size * if context.evaluator.has_gradients() { ROUNDS.0 } else { ROUNDS.1 };
        for _ in 0..rounds as usize {
            let before = epoch.cloud.generations;
            epoch.round(Diffusion::Holding(self.level)).await?;
            let NormalCloud { ellipsoid, generations, .. } = &*epoch.cloud;
            let weight = (1.0 + RECENCY) * (generations - before) as f64 / *generations as f64;
            self.average = between(&self.average, &ellipsoid.centre, weight.min(1.0));
            if is_spent(context, ellipsoid) {
                break;
            }
        }
        // The report shows the cloud that led to the best optimum, or else the latest.
        if !context.account().has_found()
            || context.best().is_some_and(|best| self.best <= best.score)
        {
            epoch.publish();
        }
        Ok(())
    }

    /// Refines the average. Returns whether that led lower than it has before.
    async fn land(&mut self, context: Context<'_>) -> bool {
        let start = context.evaluator.score(self.average.clone(), Detail::Gradients).await;
        let end = land(context, &start, &self.cloud.ellipsoid, false).await;
        let lower = end.map(|end| end.0).filter(|&end| end < self.best);
        self.best = lower.unwrap_or(self.best);
        lower.is_some()
    }
}

/// Whether a cloud is too small to see anything that a refiner would not.
fn is_spent(context: Context, ellipsoid: &Ellipsoid) -> bool {
    const LEAST_SPREAD: f64 = 1e-11;
    !(LEAST_SPREAD..f64::INFINITY).contains(&ellipsoid.spread()) || context.run().is_stale()
}

/// Shrinks a copy of a cloud, until the slopes have finished its work or its basin is not worth more.
async fn cool(context: Context<'_>, held: &Held, size: f64) -> Result<()> {
    /// The slopes are first tried once it has shrunk by this factor.
    const BEFORE_LANDING: f64 = 4.0;
    /// At the smallest size. Slower sees through more ripples.
    const PACE: f64 = 0.6;
    /// The slopes are tried where the bowl share is above this, and then again each time that the
    /// cloud has shrunk by this factor.
    const SMOOTH: f64 = 0.7;
    const BETWEEN_LANDINGS: f64 = 30.0;
    /// Once it has shrunk to this share, the value may yet fall by so many times the range of the
    /// better half of its samples.
    const JUDGED_FROM: f64 = 0.25;
    const HOPE: f64 = 20.0;
    /// It is stuck if it has not halved in so many times the generations that a smooth bowl takes.
    const PATIENCE: f64 = 12.0;
    let (evaluator, pace) = (context.evaluator, PACE / size.sqrt());
    let patience = (PATIENCE * (evaluator.dimensions() as f64).sqrt() / pace) as usize;
    let (mut cloud, first_spread) = (held.cloud.clone(), held.cloud.ellipsoid.spread());
    cloud.ellipsoid.centre.clone_from(&held.average);
    let (mut next_landing, mut halved) =
        (first_spread / BEFORE_LANDING, (first_spread, cloud.generations));
    let mut epoch = Shaping::new(evaluator, &mut cloud, expressions(context, size))?;
    loop {
        let ranked = epoch.round(Diffusion::Cooling(pace)).await?;
        let NormalCloud { ellipsoid, generations, bowl_share, .. } = &*epoch.cloud;
        let (best, median, spread) =
            (&ranked[0], ranked[ranked.len() / 2].score, ellipsoid.spread());
        if spread < halved.0 / 2.0 {
            halved = (spread, *generations);
        }
        let hope = best.score.value - HOPE * (median.value - best.score.value);
        let is_hopeless = median.is_feasible()
            && hope > context.options(0.0).cutoff
            && spread < JUDGED_FROM * first_spread;
        if is_hopeless
            || is_spent(context, ellipsoid)
            || best.score == median
            || generations - halved.1 > patience
        {
            land(context, best, ellipsoid, true).await;
            return Ok(());
        } else if spread < next_landing && *bowl_share > SMOOTH {
            next_landing = spread / BETWEEN_LANDINGS;
            let start = evaluator.score(ellipsoid.centre.clone(), Detail::Gradients).await;
            let end = land(context, &start, ellipsoid, false).await;
            if end.is_none_or(|(score, finish)| score < best.score && finish != Finish::Stalled) {
                return Ok(());
            }
        }
    }
}

/// Refines a point of a cloud, by sampling too if it `is_last`. Returns the score of the end, unless
/// its optimum was known.
async fn land(
    context: Context<'_>,
    start: &Rc<Sample>,
    cloud: &Ellipsoid,
    is_last: bool,
) -> Option<(Score, Finish)> {
    /// As a share of the cloud's deviation: its centre is nearer to an optimum than its points are.
    const FIRST_STEP: f64 = 0.2;
    let (evaluator, known) = (context.evaluator, context.recognition(Vec::new()));
    let covariance = cloud.covariance();
    let options = RefineOptions {
        shape: covariance.as_ref().map(|covariance| covariance.as_slice()),
        ..context.options(FIRST_STEP * cloud.spread()).knowing(&known)
    };
    let end = match is_last {
        true => local::refine(evaluator, start, options).await,
        false => local::follow_slopes(evaluator, start, options).await,
    }?;
    let score = (end.score, end.finish);
    context.hand_in(Some(end)).await;
    Some(score)
}
