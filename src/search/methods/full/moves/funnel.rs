//! Funnels: a cloud of expressions at a fixed spread around the best optimum, whose shared consensus
//! averages the ripples away. The mean expression, averaged again over the generations, is refined.

use std::cell::{Cell, RefCell};

use serde::{Deserialize, Serialize};

use super::{Account, Claim, Context, Move, Situation};
use crate::Result;
use crate::genetics::{Breeding, Layout};
use crate::model::{Activation, Loss, Rates};
use crate::problem::{Detail, Score};
use crate::search::epoch::{Epoch, Frame, Recipe};
use crate::search::local::{self, refine, refine_rough};
use crate::search::runtime::Task;
use crate::search::settings::Mode;
use crate::vector::between;

/// The spread of the first cloud that follows gradients, and the range of later ones. A cloud must
/// be wider than the ripples, and each widening makes its average noisier.
const FIRST_SPREAD: f64 = 0.06;
const GRADIENT_SPREADS: (f64, f64) = (0.03, 0.12);
/// Clouds without gradients start wider, because CMA-ES goes on to shrink them.
const ELITE_SPREADS: (f64, f64) = (0.07, 0.25);
/// Each funnel gets this much more effort than the last, with gradients and without, up to a limit.
const GROWTH_WITH_GRADIENTS: f64 = 1.5;
const GROWTH_WITHOUT_GRADIENTS: f64 = 1.7;
const LARGEST_SIZE: f64 = 256.0;
/// A running average is dropped after so many funnels that did not improve on it.
const MOST_FAILURES: u32 = 3;
/// A cloud that paid is followed by one of this share of its spread, which averages finer ripples
/// away far sooner.
const FINER: f64 = 0.3;
/// Heads differ by flipping the signs of genes, so few axes allow few distinct heads.
const AXES_PER_HEAD: usize = 4;
pub const MOST_HEADS: usize = 4;

#[derive(Default, Deserialize, Serialize)]
pub struct Funnels {
    /// How many have begun.
    count: Cell<i32>,
    /// A second one at the same time would only repeat the first.
    is_running: Cell<bool>,
    average: RefCell<Option<RunningAverage>>,
}

/// A trained consensus that the next funnel goes on averaging.
#[derive(Deserialize, Serialize)]
struct RunningAverage {
    centre: Vec<f64>,
    spread: f64,
    /// The expressions behind `centre`.
    weight: f64,
    /// The best that refining it has led to, and how many funnels ago that was.
    best: Score,
    failures: u32,
}

/// Where a cloud starts, how wide it is, and how many times the smallest effort it gets.
struct Launch {
    centre: Vec<f64>,
    spread: f64,
    size: f64,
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
        (at.basins > 0 && !self.is_running.get()).then_some(Claim { share, handicap })
    }

    fn start<'a>(&'a self, context: Context<'a>, _: &Situation) -> Option<Task<'a>> {
        let best = context.best()?;
        self.is_running.set(true);
        Some(Task::new(async move {
            self.funnel(context, best.position().to_vec(), best.score).await?;
            self.is_running.set(false);
            Ok(Vec::new())
        }))
    }

    fn forget(&self) {
        self.count.set(0);
        self.average.take();
    }
}

/// Whether the cloud can follow averaged gradients. Otherwise it follows its best expressions.
fn averages_gradients(context: Context) -> bool {
    context.evaluator.has_gradients() && context.evaluator.space().size().is_none()
}

impl Funnels {
    /// `centre` and `best` are the position and the score of the best optimum.
    async fn funnel(&self, context: Context<'_>, centre: Vec<f64>, best: Score) -> Result<()> {
        let (earlier, averages) =
            (self.count.replace(self.count.get() + 1), averages_gradients(context));
        let spread = match (averages, earlier) {
            (true, 0) => FIRST_SPREAD,
            (true, _) => context.log_uniform(GRADIENT_SPREADS),
            (false, _) => context.log_uniform(ELITE_SPREADS),
        };
        let fresh =
            RunningAverage { centre, spread, weight: 0.0, best: Score::UNDEFINED, failures: 0 };
        let mut average = self.average.take().unwrap_or(fresh);
        let size = f64::powi(
            if averages { GROWTH_WITH_GRADIENTS } else { GROWTH_WITHOUT_GRADIENTS },
            earlier,
        )
        .min(LARGEST_SIZE);
        let launch = Launch { centre: average.centre.clone(), spread: average.spread, size };
        let has_arrived = average.weight > 0.0;
        let (centre, weight) = travel(context, &launch, has_arrived).await?;
        average.weight += weight;
        let share = if weight > 0.0 { weight / average.weight } else { 1.0 };
        average.centre = between(&average.centre, &centre, share);
        let score = land(context, Launch { centre: average.centre.clone(), ..launch }).await;
        if !has_arrived && weight > 0.0 && score < best {
            let finer = Launch {
                centre: average.centre.clone(),
                spread: FINER * average.spread,
                size: 1.0,
            };
            let (centre, _) = travel(context, &finer, false).await?;
            land(context, Launch { centre, ..finer }).await;
        }
        (average.best, average.failures) =
            if score < average.best { (score, 0) } else { (average.best, average.failures + 1) };
        self.average.replace(Some(average).filter(|a| averages && a.failures < MOST_FAILURES));
        Ok(())
    }
}

fn recipe(context: Context, launch: &Launch) -> Recipe {
    /// The generations and the expressions in each, for the smallest cloud that follows gradients.
    const GRADIENT_GENERATIONS: f64 = 20.0;
    const GRADIENT_EXPRESSIONS: f64 = 16.0;
    /// Without gradients the epoch only finds a start for CMA-ES.
    const ELITE_GENERATIONS: f64 = 4.0;
    /// The bits that flip in each chromosome of a cloud that moves by selection alone.
    const FLIPS: f64 = 2.0;
    /// How far the consensus moves in a generation, in deviations of the cloud. Faster arrives
    /// sooner, and jitters more.
    const PACE: f64 = 0.9;
    /// The other learning rates, as a share of that: low, so that the cloud stays normal.
    const OTHER_RATES: f32 = 0.002;
    /// Saturates the attention weights, which then mirror each gene or not. So the heads differ and
    /// the spread holds.
    const SCORE_SPREAD: f32 = 30.0;
    let (settings, axes) = (context.run().settings, context.evaluator.dimensions());
    let (averages, common) = (averages_gradients(context), super::recipe(axes));
    let (generations, expressions) = match averages {
        true => {
            (GRADIENT_GENERATIONS * launch.size.sqrt(), GRADIENT_EXPRESSIONS * launch.size.sqrt())
        }
        false => (ELITE_GENERATIONS, local::population(axes) as f64 * launch.size),
    };
    // A trained cloud must stay normal, so its genes are redrawn. Others move by selection.
    let is_trained = settings.model.mode == Mode::Trained;
    let mutation_rate = if is_trained { 0.5 } else { FLIPS / common.bits as f64 };
    let pace = (PACE * Layout::ADDITIVE_SPREAD) as f32;
    let recipe = Recipe {
        frame: Frame::Cloud { centre: launch.centre.clone(), spread: launch.spread },
        generations: generations as usize,
        breeding: Breeding { mutation_rate, ..common.breeding },
        heads: (axes / AXES_PER_HEAD).clamp(1, MOST_HEADS),
        activation: Activation::Tanh,
        score_spread: SCORE_SPREAD,
        loss: if averages { Loss::Mean } else { Loss::Elite },
        rates: Rates { nets: OTHER_RATES * pace, consensus: pace, offsets: OTHER_RATES * pace },
        annealed: false,
        ..common
    };
    recipe.sized(settings, (expressions as usize).min(context.largest_generation()))
}

/// Runs the epoch. Returns where the cloud went, and how many expressions' gradients say so.
async fn travel(
    context: Context<'_>,
    launch: &Launch,
    has_arrived: bool,
) -> Result<(Vec<f64>, f64)> {
    let (evaluator, axes) = (context.evaluator, context.evaluator.dimensions());
    let mut epoch = Epoch::new(evaluator, recipe(context, launch), vec![0.5; axes])?;
    let Recipe { population, generations, mode, loss, .. } = epoch.recipe;
    epoch.chromosomes =
        (0..population).map(|_| epoch.layout.random(&mut *evaluator.rng())).collect();
    let follows_gradients = mode == Mode::Trained && loss.needs_gradients();
    /// A cloud that is still on its way is averaged without this share of its generations.
    const ON_THE_WAY: f64 = 2.0 / 3.0;
    let skipped =
        if has_arrived && follows_gradients { 0 } else { (ON_THE_WAY * generations as f64) as _ };
    let (mut mean, mut weight, mut seen) = (vec![0.5; axes], 0.0, 0);
    while let Some(generation) = epoch.next().await? {
        seen += 1;
        if seen > skipped {
            let centre =
                if follows_gradients { generation.mean() } else { generation.cloud().elite_mean() };
            mean = between(&mean, &centre, 1.0 / (seen - skipped) as f64);
            weight += generation.expressed.samples.len() as f64;
        }
    }
    Ok((epoch.position(&mean), if follows_gradients { weight } else { 0.0 }))
}

/// Refines the place where a cloud came to rest. The score is undefined if its optimum was known.
async fn land(context: Context<'_>, Launch { centre, spread, size }: Launch) -> Score {
    /// As a share of the spread: the average is nearer to its optimum than single points are.
    const FIRST_STEP: f64 = 0.2;
    let (evaluator, averages) = (context.evaluator, averages_gradients(context));
    let start =
        evaluator.score(centre, if averages { Detail::Gradients } else { Detail::Value }).await;
    let known = context.recognition(Vec::new());
    let options = context.options(FIRST_STEP * spread).knowing(&known);
    let found = if averages && start.score.is_defined() {
        refine(evaluator, &start, options).await
    } else {
        let population = (local::population(evaluator.dimensions()) as f64 * size) as usize;
        refine_rough(evaluator, &start, options, (spread, population)).await
    };
    let score = found.as_ref().map_or(Score::UNDEFINED, |found| found.score);
    context.hand_in(found).await;
    score
}
