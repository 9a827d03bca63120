//! Refinement by clouds of samples, for basins where slopes mislead: kinks, noise and ripples.

use std::collections::VecDeque;
use std::rc::Rc;

use super::cma::{self, Cma};
use super::shrinking_cloud::ShrinkingCloud;
use super::{Finish, Optimum, RefineOptions, Shape, follow_slopes, refine};
use crate::problem::{Detail, Sample, Score};
use crate::search::runtime::Evaluator;
use crate::vector::{distance, ranking};

/// Both samplers do matrix work that grows with the cube of the axes. Past this, slopes must do.
pub const MOST_AXES: usize = 200;
/// A spread this small, relative to the position, is lost in rounding.
const LEAST_SPREAD: f64 = 1e-14;

trait Sampler {
    fn ask(&mut self, evaluator: Evaluator) -> Vec<Vec<f64>>;
    /// `order` lists the indices of `samples`, best first.
    fn tell(&mut self, samples: &[Rc<Sample>], order: &[usize]);
    /// The centre of the cloud, and its deviation.
    fn extent(&self) -> (&[f64], f64);
}

/// Runs generations until `is_done`. With `origin`, where the cloud set out, it returns nothing
/// once the cloud is closing in on one of the best optima known.
async fn sample_until<S: Sampler>(
    evaluator: Evaluator<'_>,
    sampler: &mut S,
    origin: Option<&[f64]>,
    options: RefineOptions<'_>,
    is_done: impl Fn(&S) -> bool,
) -> Option<()> {
    loop {
        let samples = evaluator.score_all(sampler.ask(evaluator), Detail::Value).await;
        sampler.tell(&samples, &ranking(&Score::costs(samples.iter().map(|s| s.score))));
        let (centre, spread) = sampler.extent();
        if let Some((origin, known)) = origin.zip(options.known)
            && known.is_nearing_best(origin, centre, spread, &options)
        {
            return None;
        }
        if is_done(sampler) {
            return Some(());
        }
    }
}

/// A shrinking cloud, with the best sample and the worst score of its last two generations.
struct Zoom {
    cloud: ShrinkingCloud,
    recent: Vec<(Rc<Sample>, Score)>,
}

impl Sampler for Zoom {
    fn ask(&mut self, evaluator: Evaluator) -> Vec<Vec<f64>> {
        self.cloud.ask(&mut *evaluator.rng())
    }

    fn tell(&mut self, samples: &[Rc<Sample>], order: &[usize]) {
        self.cloud.tell(order.iter().map(|&index| samples[index].position.as_slice()));
        self.recent.insert(0, (samples[order[0]].clone(), samples[order[order.len() - 1]].score));
        self.recent.truncate(2);
    }

    fn extent(&self) -> (&[f64], f64) {
        (&self.cloud.centre, self.cloud.spread)
    }
}

impl Zoom {
    fn best(&self) -> &Rc<Sample> {
        let bests = self.recent.iter().map(|(best, _)| best);
        bests.min_by(|a, b| a.score.order(b.score)).unwrap_or(&self.recent[0].0)
    }

    /// The range of recent values, if all are feasible.
    fn value_range(&self) -> Option<f64> {
        let worst = self.recent.iter().map(|(_, worst)| *worst).max_by(|a, b| a.order(*b))?;
        worst.is_feasible().then(|| worst.value - self.best().score.value)
    }

    /// The end of a cloud that has shrunk from `first_spread` and will not get down to `cutoff`.
    fn abandoned(&self, first_spread: f64, cutoff: f64) -> Option<Optimum> {
        /// A cloud is judged once it has shrunk to this share: before, it may be on a rim.
        const JUDGED_FROM: f64 = 0.3;
        /// It is given up if its best is more than so many value ranges above the cutoff. Fewer
        /// save calls, but lose rough funnels that are deeper than they look.
        const HOPELESS_RANGES: f64 = 5.5;
        /// The basin's bottom is taken to lie within so many deviations of the best sample.
        const ERROR_SPREADS: f64 = 1.5;
        let hope = self.best().score.value - HOPELESS_RANGES * self.value_range()?;
        (self.cloud.spread < JUDGED_FROM * first_spread && hope > cutoff).then(|| {
            Optimum::at(self.best().clone(), Finish::Abandoned)
                .within(ERROR_SPREADS * self.cloud.spread)
        })
    }
}

/// Refines the basin that a cloud of this `spread` around `start` sinks into. The slopes are tried
/// once the cloud has shrunk to the share `handover` of that.
pub async fn zoom_in(
    evaluator: Evaluator<'_>,
    start: Vec<f64>,
    spread: f64,
    handover: f64,
    options: RefineOptions<'_>,
) -> Option<Optimum> {
    if evaluator.dimensions() > MOST_AXES {
        return refine(evaluator, &evaluator.score(start, Detail::Gradients).await, options).await;
    }
    let cloud = ShrinkingCloud { centre: start.clone(), spread };
    let mut zoom = Zoom { cloud, recent: Vec::new() };
    let abandoned = |zoom: &Zoom| zoom.abandoned(spread, options.cutoff);
    let is_small = |zoom: &Zoom| abandoned(zoom).is_some() || zoom.cloud.spread < handover * spread;
    sample_until(evaluator, &mut zoom, Some(&start), options, is_small).await?;
    if let Some(end) = abandoned(&zoom) {
        return Some(end);
    }
    let nearby = RefineOptions { first_step: zoom.cloud.spread, ..options };
    let end = follow_slopes(evaluator, zoom.best(), nearby).await?;
    if end.finish != Finish::Stalled || zoom.value_range().is_none() {
        return Some(end);
    }
    let is_over = |zoom: &Zoom| {
        abandoned(zoom).is_some()
            || zoom.cloud.spread < LEAST_SPREAD
            || zoom.value_range().is_none_or(|range| range == 0.0)
            || zoom.best().score <= Score::feasible(options.cutoff)
    };
    if !is_over(&zoom) {
        sample_until(evaluator, &mut zoom, Some(&start), options, is_over).await?;
    }
    if let Some(end) = abandoned(&zoom) {
        return Some(end);
    }
    // A cloud that shrinks whatever it meets cannot tell that it has converged, but CMA-ES can.
    adapt(evaluator, zoom.best(), zoom.cloud.spread, options).await
}

/// CMA-ES, with what it takes to judge when to end it.
struct Adaptation {
    cma: Cma,
    best: Rc<Sample>,
    /// The best and the median score of the last `history_length` generations.
    history: VecDeque<(Score, Score)>,
    history_length: usize,
    /// The best median so far, and its generation.
    best_median: (Score, usize),
}

impl Sampler for Adaptation {
    fn ask(&mut self, evaluator: Evaluator) -> Vec<Vec<f64>> {
        let axes = evaluator.axes();
        self.cma.ask(&mut *evaluator.rng(), |axis| (axes[axis].low, axes[axis].high))
    }

    fn tell(&mut self, samples: &[Rc<Sample>], order: &[usize]) {
        self.cma.tell(order);
        let (first, median) = (&samples[order[0]], samples[order[order.len() / 2]].score);
        if first.score < self.best.score {
            self.best = first.clone();
        }
        if median < self.best_median.0 {
            self.best_median = (median, self.cma.generation);
        }
        if self.history.len() == self.history_length {
            self.history.pop_front();
        }
        self.history.push_back((first.score, median));
    }

    fn extent(&self) -> (&[f64], f64) {
        (self.cma.mean(), self.cma.spread())
    }
}

impl Adaptation {
    fn new(start: &Rc<Sample>, spread: f64, population: usize) -> Self {
        /// Progress is judged over so many generations, plus so many samples per axis. A longer
        /// history ends fewer searches too soon, and all of them later.
        const HISTORY_GENERATIONS: usize = 5;
        const HISTORY_SAMPLES_PER_AXIS: usize = 10;
        Self {
            cma: Cma::new(&start.position, spread, population),
            best: start.clone(),
            history: VecDeque::new(),
            history_length: HISTORY_GENERATIONS
                + HISTORY_SAMPLES_PER_AXIS * start.position.len() / population,
            best_median: (Score::UNDEFINED, 0),
        }
    }

    /// The range of recent values, if each generation had a feasible one.
    fn value_range(&self) -> Option<f64> {
        let feasible = self.history.iter().all(|(first, _)| first.is_feasible());
        let values = self.history.iter().flat_map(|&(a, b)| [a, b]).filter(|s| s.is_feasible());
        let (low, high) = values.fold((f64::MAX, f64::MIN), |(low, high), score| {
            (low.min(score.value), high.max(score.value))
        });
        feasible.then_some(high - low)
    }

    /// How far the better generations' best values lie above the best. Unlike the range, it ignores
    /// the points beyond a jump.
    fn scatter(&self) -> f64 {
        /// The quantile taken. Lower survives more points beyond a jump, and splits more ties.
        const BETTER: f64 = 0.4;
        let bests = self.history.iter().filter(|(first, _)| first.is_feasible());
        let mut rises: Vec<f64> =
            bests.map(|(first, _)| first.value - self.best.score.value).collect();
        rises.sort_by(f64::total_cmp);
        rises.get((BETTER * rises.len() as f64) as usize).copied().unwrap_or(0.0)
    }

    /// The result, if the search has converged or stagnated, or will not get down to the cutoff.
    fn end(&self, RefineOptions { cutoff, value_noise, .. }: RefineOptions) -> Option<Optimum> {
        /// The value may yet fall by so many times its recent range.
        const HOPE_RANGES: f64 = 10.0;
        /// Values that agree within this share differ by rounding alone.
        const ROUNDING: f64 = 8.0 * f64::EPSILON;
        /// It has stagnated when the median has not improved for so many generations, plus so many
        /// histories.
        const PATIENT_GENERATIONS: usize = 20;
        const PATIENT_HISTORIES: usize = 4;
        /// A cloud that stagnates at less than this spread has converged as far as noise allows.
        const NOISY_SPREAD: f64 = 1e-6;
        /// A position counts as at least this large, or one of zero would be refined for ever.
        const LEAST_SIZE: f64 = 1e-6;
        /// The best point is a stray from the start, and no optimum, if it lies further from the
        /// cloud than this distance plus so many spreads.
        const STRAY_DISTANCE: f64 = 1e-4;
        const STRAY_SPREADS: f64 = 100.0;
        /// The range of the position error, which is otherwise the spread.
        const POSITION_ERRORS: (f64, f64) = (1e-4, 0.01);
        /// A cloud drawn out this far may lie along a ridge, or have stalled in a sharp valley.
        const ELONGATED: f64 = 1e5;
        let (value, spread) = (self.best.score.value, self.cma.spread());
        let range = self.value_range().filter(|_| self.history.len() == self.history_length);
        let size = self.cma.mean().iter().fold(LEAST_SIZE, |size: f64, z| size.max(z.abs()));
        let is_level = |range: f64| range <= value_noise.max(ROUNDING * value.abs());
        let is_hopeless = |range| value.min(self.history[0].0.value - HOPE_RANGES * range) > cutoff;
        let finish = if spread < LEAST_SPREAD * size || range.is_some_and(is_level) {
            Finish::Rested
        } else if range.is_some_and(is_hopeless) {
            Finish::Abandoned
        } else if self.cma.generation
            > self.best_median.1 + PATIENT_GENERATIONS + PATIENT_HISTORIES * self.history_length
        {
            if spread < NOISY_SPREAD { Finish::Rested } else { Finish::Stalled }
        } else {
            return None;
        };
        let has_strayed = distance(self.cma.mean(), &self.best.position)
            > STRAY_DISTANCE + STRAY_SPREADS * spread;
        let finish = if has_strayed && range != Some(0.0) { Finish::Abandoned } else { finish };
        let error = spread.clamp(POSITION_ERRORS.0 * size.min(1.0), POSITION_ERRORS.1);
        let mut optimum = Optimum::at(self.best.clone(), finish).within(error);
        if finish == Finish::Rested {
            optimum.is_sampled = true;
            optimum.value_error = HOPE_RANGES * self.scatter();
            optimum.shape =
                if self.cma.elongation() > ELONGATED { Shape::Flat } else { Shape::Isolated };
        }
        Some(optimum)
    }
}

/// Refines `start` by CMA-ES with this first spread.
pub async fn adapt(
    evaluator: Evaluator<'_>,
    start: &Rc<Sample>,
    spread: f64,
    options: RefineOptions<'_>,
) -> Option<Optimum> {
    let mut search = Adaptation::new(start, spread, cma::population(evaluator.dimensions()));
    sample_until(evaluator, &mut search, None, options, |search| search.end(options).is_some())
        .await?;
    // A cloud may collapse between the points of a lattice, so single steps have the last word.
    if evaluator.has_discrete_axes() {
        let nearby = RefineOptions { first_step: search.cma.spread(), ..options };
        let end = follow_slopes(evaluator, &search.best, nearby).await?;
        if end.is_at_rest() {
            return Some(end);
        }
    }
    search.end(options)
}
