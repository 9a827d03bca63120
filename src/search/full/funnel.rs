//! Funnels: a cloud of expressions at a held spread, whose shared consensus averages the ripples
//! away. The mean expression, averaged again over the generations, is then refined.

use std::rc::Rc;

use rand::RngExt;
use serde::{Deserialize, Serialize};

use super::Explorer;
use super::scouting::Site;
use crate::genetics::{Breeding, Layout};
use crate::model::{Activation, Loss, Rates};
use crate::problem::{Derivatives, Sample, Score};
use crate::search::Mode;
use crate::search::epoch::Epoch;
use crate::search::probe::Task;
use crate::search::recipe::{Frame, Recipe};
use crate::search::refine::{self, refine, refine_rough};
use crate::vector::{add_scaled, between};
use crate::{Result, knob};

/// What earlier funnels have learned.
#[derive(Default, Deserialize, Serialize)]
pub struct Funnels {
    /// How many have been run around the best optimum.
    deepened: i32,
    /// A trained consensus that the next funnel goes on averaging.
    chain: Option<Chain>,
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

    fn log_uniform(self, low: f64, high: f64) -> f64 {
        low * (high / low).powf(self.probe.rng().random())
    }

    pub async fn funnel(self) -> Result<Vec<Task<'a>>> {
        let Some(best) = self.full.archive.borrow().best().cloned() else { return Ok(Vec::new()) };
        let (chain, deepened) = {
            let mut funnels = self.full.funnels.borrow_mut();
            funnels.deepened += 1;
            (funnels.chain.take(), funnels.deepened - 1)
        };
        let spread = match (self.averages_gradients(), deepened) {
            (true, 0) => knob("F0", 0.055),
            (true, _) => self.log_uniform(0.03, 0.12),
            (false, _) => self.log_uniform(knob("FL", 0.05), knob("FH", 0.25)),
        };
        let mut chain = chain.unwrap_or_else(|| Chain {
            centre: best.position().to_vec(),
            spread,
            weight: 0.0,
            best: Score::UNDEFINED,
            stale: 0,
        });
        let growth = if self.averages_gradients() { knob("FG", 1.5) } else { knob("FG2", 1.7) };
        let size = growth.powi(deepened).min(256.0);
        let launch = Launch { centre: chain.centre.clone(), spread: chain.spread, size };
        let (centre, weight) = self.travel(&launch, chain.weight > 0.0).await?;
        chain.weight += weight;
        chain.centre =
            between(&chain.centre, &centre, if weight > 0.0 { weight / chain.weight } else { 1.0 });
        let level =
            self.land(Launch { centre: chain.centre.clone(), ..launch }).await.map(|found| found.0);
        chain.stale =
            if level.is_some_and(|level| level < chain.best) { 0 } else { chain.stale + 1 };
        chain.best = level.filter(|&level| level < chain.best).unwrap_or(chain.best);
        if self.averages_gradients() && chain.stale < knob("FS", 3.0) as u32 {
            self.full.funnels.borrow_mut().chain = Some(chain);
        }
        Ok(Vec::new())
    }

    pub async fn scout(self) -> Result<Vec<Task<'a>>> {
        let site = {
            let archive = self.full.archive.borrow();
            self.full
                .scouting
                .borrow()
                .choose(&archive, archive.tied(self.probe.shared.settings.ties))
        };
        let Some(Site { anchor, isolation, returns }) = site else { return self.survey().await };
        // Until it is back, another scout should not take the same site.
        anchor.interest.update(|interest| interest / 2.0);
        let per_axis = isolation / (self.probe.axes() as f64).sqrt();
        // A site that scouts keep coming back to is tried with more points, and at finer scales.
        let finest = 1.0 / (knob("CH", 2.0) * (1.0 + returns as f64).powf(knob("CF", 1.0)));
        let spread =
            (per_axis * knob("CL", 0.3) * self.log_uniform(finest, knob("CH", 2.0))).min(0.2);
        let size = knob("CS", 1.0) * (1.0 + returns as f64).powf(knob("CV", 1.0));
        let launch = Launch { centre: anchor.position().to_vec(), spread, size };
        if knob("DBG", 0.0) > 0.0 {
            eprintln!(
                "  scout from {:.3e} {:?} iso {isolation:.2} visits {returns} spread {spread:.3} size {size:.1} n={}",
                anchor.level.value,
                anchor.position().iter().take(4).map(|x| (*x * 100.0) as i32).collect::<Vec<_>>(),
                self.probe.shared.gate.borrow().tally.counts.evaluations
            );
        }
        let (centre, _) = self.travel(&launch, false).await?;
        let end = self.land(Launch { centre, ..launch }).await;
        self.full
            .scouting
            .borrow_mut()
            .record(anchor.position(), end.as_ref().map(|end| &*end.1.position));
        Ok(Vec::new())
    }

    /// Runs the epoch. Returns where the cloud went, and how many expressions' gradients say so.
    async fn travel(self, launch: &Launch, arrived: bool) -> Result<(Vec<f64>, f64)> {
        let (settings, axes) = (self.probe.shared.settings, self.probe.axes());
        let averages = self.averages_gradients();
        let trained = settings.model.mode == Mode::Trained;
        let (generations, width) = if averages {
            (knob("FGEN", 30.0) * launch.size.sqrt(), knob("FW", 12.0) * launch.size.sqrt())
        } else {
            (knob("EGEN", 4.0), refine::population(axes) as f64 * launch.size)
        };
        let standard = super::recipe(axes);
        // A trained cloud must stay normal, so its genes are redrawn. Others move by selection.
        let mutation_rate = if trained { 0.5 } else { knob("OM", 2.0) / standard.bits as f64 };
        let pace = (knob("FP", 0.35) * Layout::ADDITIVE_SPREAD) as f32;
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
    async fn land(self, Launch { centre, spread, size }: Launch) -> Option<(Score, Rc<Sample>)> {
        let start = self.probe.score(centre, self.averages_gradients()).await;
        let brief = self.brief(knob("FR", 0.2) * spread);
        let found = if self.averages_gradients() && start.score.is_defined() {
            refine(self.probe, &start, brief).await
        } else {
            let population = (refine::population(self.probe.axes()) as f64 * size) as usize;
            refine_rough(self.probe, &start, brief, (spread, population)).await
        };
        let summary = found.as_ref().map(|found| (found.level, found.sample.clone()));
        self.shelve(found).await;
        summary
    }
}
