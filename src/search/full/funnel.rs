//! Funnels: a cloud of expressions at a held spread, whose shared consensus averages the ripples
//! away. The mean expression, averaged again over the generations, is then refined.

use std::cell::{Cell, RefCell};

use serde::{Deserialize, Serialize};

use super::Explorer;
use crate::Result;
use crate::genetics::{Breeding, Layout};
use crate::model::{Activation, Loss, Rates};
use crate::problem::{Derivatives, Score};
use crate::search::Mode;
use crate::search::archive::Optimum;
use crate::search::epoch::Epoch;
use crate::search::probe::Task;
use crate::search::recipe::{Frame, Recipe};
use crate::search::refine::{self, refine, refine_rough};
use crate::vector::{add_scaled, between};

/// What earlier funnels have learned.
#[derive(Default, Deserialize, Serialize)]
pub struct Funnels {
    /// How many have been run around the best optimum.
    deepened: Cell<i32>,
    /// A trained consensus that the next funnel goes on averaging.
    chain: RefCell<Option<Chain>>,
}

#[derive(Deserialize, Serialize)]
struct Chain {
    centre: Vec<f64>,
    spread: f64,
    /// The expressions behind `centre`.
    weight: f64,
    best: Score,
    /// Funnels since `best` improved.
    stale: u32,
}

/// Where a cloud starts, how wide it is, and how many times the smallest effort it gets.
struct Launch {
    centre: Vec<f64>,
    spread: f64,
    size: f64,
}

impl<'a> Explorer<'a> {
    /// Whether the cloud can follow averaged gradients. Otherwise it follows its elite.
    fn averages_gradients(self) -> bool {
        let shared = self.probe.shared;
        shared.traits.derivatives != Derivatives::None && self.probe.space().size().is_none()
    }

    pub async fn funnel(self) -> Result<Vec<Task<'a>>> {
        let Some(best) = self.full.archive.borrow().best().cloned() else { return Ok(Vec::new()) };
        let Funnels { deepened, chain } = &self.full.funnels;
        let busy = self.full.schedule.busy(self.kind);
        busy.set(true);
        let (earlier, averages) = (deepened.replace(deepened.get() + 1), self.averages_gradients());
        let spread = match (averages, earlier) {
            (true, 0) => 0.06,
            (true, _) => self.log_uniform(0.03, 0.12),
            (false, _) => self.log_uniform(0.07, 0.25),
        };
        let centre = best.position().to_vec();
        let mut link = chain.take().unwrap_or(Chain {
            centre,
            spread,
            weight: 0.0,
            best: Score::UNDEFINED,
            stale: 0,
        });
        let size = f64::powi(if averages { 1.5 } else { 1.7 }, earlier).min(256.0);
        let launch = Launch { centre: link.centre.clone(), spread: link.spread, size };
        let arrived = link.weight > 0.0;
        let (centre, weight) = self.travel(&launch, arrived).await?;
        link.weight += weight;
        link.centre =
            between(&link.centre, &centre, if weight > 0.0 { weight / link.weight } else { 1.0 });
        let landed = self.land(Launch { centre: link.centre.clone(), ..launch }).await;
        let level = landed.map_or(Score::UNDEFINED, |found| found.level);
        if !arrived && weight > 0.0 && level < best.level {
            // Finer ripples than the cloud was made for are averaged away far sooner by a finer one.
            let finer =
                Launch { centre: link.centre.clone(), spread: 0.3 * link.spread, size: 1.0 };
            let (centre, _) = self.travel(&finer, false).await?;
            self.land(Launch { centre, ..finer }).await;
        }
        (link.best, link.stale) =
            if level < link.best { (level, 0) } else { (link.best, link.stale + 1) };
        if averages && link.stale < 3 {
            chain.replace(Some(link));
        }
        busy.set(false);
        Ok(Vec::new())
    }

    /// Runs the epoch. Returns where the cloud went, and how many expressions' gradients say so.
    async fn travel(self, launch: &Launch, arrived: bool) -> Result<(Vec<f64>, f64)> {
        let (settings, axes) = (self.probe.shared.settings, self.probe.axes());
        let averages = self.averages_gradients();
        let trained = settings.model.mode == Mode::Trained;
        let (generations, width) = if averages {
            (20.0 * launch.size.sqrt(), 16.0 * launch.size.sqrt())
        } else {
            (4.0_f64, refine::population(axes) as f64 * launch.size)
        };
        let standard = super::recipe(axes);
        // A trained cloud must stay normal, so its genes are redrawn. Others move by selection.
        let mutation_rate = if trained { 0.5 } else { 2.0 / standard.bits as f64 };
        let pace = (0.9 * Layout::ADDITIVE_SPREAD) as f32;
        let recipe = Recipe {
            frame: Frame::Cloud { centre: launch.centre.clone(), spread: launch.spread },
            generations: generations as usize,
            breeding: Breeding { mutation_rate, ..standard.breeding },
            heads: (axes / 4).clamp(1, 4),
            // Saturated weights mirror each gene or not, so the heads differ and the spread holds.
            activation: Activation::Tanh,
            score_spread: 30.0,
            loss: if averages { Loss::Mean } else { Loss::Elite },
            rates: Rates { nets: 0.002 * pace, consensus: pace, offsets: 0.002 * pace },
            annealed: false,
            ..standard
        };
        let recipe = recipe.sized(settings, (width as usize).min(self.largest_generation()));
        let mut epoch = Epoch::new(self.probe, recipe, vec![0.5; axes])?;
        epoch.chromosomes = (0..epoch.recipe.population)
            .map(|_| epoch.layout.random(&mut *self.probe.rng()))
            .collect();
        let follows_gradients = trained && epoch.recipe.loss.needs_gradients();
        let generations = epoch.recipe.generations;
        let skipped = if arrived && follows_gradients { 0 } else { generations * 2 / 3 };
        let (mut sum, mut weight, mut seen) = (vec![0.0; axes], 0.0, 0);
        while let Some(generation) = epoch.next().await? {
            seen += 1;
            if seen > skipped {
                let centre = if follows_gradients {
                    generation.mean()
                } else {
                    generation.cloud().elite_mean()
                };
                add_scaled(&mut sum, 1.0 / (generations - skipped) as f64, &centre);
                weight += generation.expressed.samples.len() as f64;
            }
        }
        Ok((epoch.position(&sum), if follows_gradients { weight } else { 0.0 }))
    }

    /// Refines the place where a cloud came to rest. Returns what it found, unless that was known.
    async fn land(self, Launch { centre, spread, size }: Launch) -> Option<Optimum> {
        let start = self.probe.score(centre, self.averages_gradients()).await;
        let brief = self.brief(0.2 * spread);
        let found = if self.averages_gradients() && start.score.is_defined() {
            refine(self.probe, &start, brief).await
        } else {
            let population = (refine::population(self.probe.axes()) as f64 * size) as usize;
            refine_rough(self.probe, &start, brief, (spread, population)).await
        };
        self.shelve(found.clone()).await;
        found
    }
}
