//! The moves that look for better ground, for more of the front, and for twins.

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use rand::RngExt;
use rand::seq::{IndexedRandom, SliceRandom};
use serde::{Deserialize, Serialize};

use super::archive::{Member, NEWS};
use super::context::{Context, ROUGHLY};
use super::seeding::{self, FIRST_STEP};
use crate::Result;
use crate::model::Loss;
use crate::pareto::place;
use crate::problem::Sample;
use crate::search::epoch::{Epoch, Frame, Recipe, largest_generation};
use crate::search::local::scan_axis;
use crate::search::runtime::Evaluator;
use crate::vector::{distance, extent, mean, ranking, squared_distance};

#[derive(Default, Deserialize, Serialize)]
pub struct Explorer {
    pub surveys: Cell<i32>,
    /// The axes that this round of scans has left, and how many rounds have begun.
    unscanned: RefCell<Vec<usize>>,
    rounds: Cell<u32>,
    /// Where the latest refinements from afar began and ended.
    visited: RefCell<Vec<Vec<f64>>>,
}

/// An epoch of fresh chromosomes, whose heads each have a trade-off of their own.
pub async fn express(
    evaluator: Evaluator<'_>,
    earlier: i32,
    frame: Option<Frame>,
) -> Result<Vec<Rc<Sample>>> {
    /// Expressions a generation, at first, and how that grows with each survey.
    const FIRST_SIZE: f64 = 12.0;
    const GROWTH: f64 = 1.4;
    /// As in a survey for one objective, the network is small and the chromosomes nearly fresh.
    const WIDTH: usize = 4;
    const MUTATION_RATE: f64 = 0.4;
    const HEAD_OFFSET: f32 = 0.07;
    let run = evaluator.run;
    let heads = run.problem.objectives.len() + 1;
    let mut recipe = Recipe {
        heads,
        hidden: WIDTH,
        key_dim: WIDTH,
        generations: 2,
        loss: Loss::Targets,
        offset_spread: HEAD_OFFSET,
        ..Recipe::standard(evaluator.dimensions())
    };
    recipe.frame = frame.unwrap_or(recipe.frame);
    (recipe.breeding.elitism, recipe.breeding.mutation_rate) = (0, MUTATION_RATE);
    let recipe = recipe.sized(
        run.settings,
        ((FIRST_SIZE * GROWTH.powi(earlier)) as usize).min(largest_generation(run.problem)),
    );
    let mut epoch = Epoch::scattered(
        evaluator,
        recipe,
        run.settings.start_region.as_deref().filter(|_| earlier == 0),
    )?;
    let mut samples = Vec::new();
    while let Some(generation) = epoch.next().await? {
        samples.extend(
            generation.expressed.samples.iter().filter(|sample| sample.score.is_defined()).cloned(),
        );
        samples.drain(..samples.len().saturating_sub(2 * largest_generation(run.problem)));
    }
    Ok(samples)
}

impl Explorer {
    /// Refines the expressions that lie furthest from better ground, and the best in one objective for that alone.
    pub async fn survey(&self, context: Context<'_>) -> Result<()> {
        /// One in so many expressions is refined, for each call that a gradient takes.
        const EXPRESSIONS_PER_START: usize = 6;
        const DECADES: f64 = 4.0;
        self.surveys.update(|surveys| surveys + 1);
        // Hardly any front is a sign of level ground in a loose box, so every other survey then looks near zero.
        let is_lost = context.archive().traced().count() <= context.archive().objectives
            && self.surveys.get() % 2 == 0;
        let frame = is_lost.then_some(Frame::Magnitudes { decades: DECADES });
        let samples = express(context.evaluator, self.surveys.get(), frame).await?;
        context.absorb();
        if context.archive().is_lattice {
            return Ok(());
        }
        let calls =
            if context.evaluator.has_gradients() { 2 } else { context.evaluator.dimensions() };
        self.follow_leads(context, &samples, 1 + samples.len() / (EXPRESSIONS_PER_START * calls))
            .await;
        let objective = self.surveys.get() as usize % context.archive().objectives;
        let best = |sample: &&Rc<Sample>| (sample.score.violation, sample.objectives[objective]);
        if let Some(start) = samples
            .iter()
            .min_by(|a, b| best(a).partial_cmp(&best(b)).unwrap_or(std::cmp::Ordering::Equal))
        {
            end(context, start, objective, ROUGHLY).await;
        }
        bridge(context).await;
        Ok(())
    }

    /// Refines up to `count` of the better samples: those furthest from any better one, from the pieces, and
    /// from earlier refinements.
    async fn follow_leads(&self, context: Context<'_>, samples: &[Rc<Sample>], count: usize) {
        const REMEMBERED: usize = 500;
        /// So many of the samples are weighed for each that is refined.
        const WEIGHED: usize = 12;
        let shortfall = |sample: &Rc<Sample>| {
            context.archive().shortfall(sample)
                + if sample.score.is_feasible() { 0.0 } else { 1.0 + sample.score.violation }
        };
        let mut order = ranking(&Vec::from_iter(samples.iter().map(shortfall)));
        order.truncate(samples.len().div_ceil(2).min(WEIGHED * count));
        let isolation = |(rank, &index): (usize, &usize)| {
            let (archive, visited) = (context.archive(), self.visited.borrow());
            let known =
                archive.traced().map(|member| &member.sample.position).chain(visited.iter());
            let others = order[..rank].iter().map(|&better| &samples[better].position).chain(known);
            -others
                .map(|other| squared_distance(other, &samples[index].position))
                .fold(f64::MAX, f64::min)
        };
        let leads = ranking(&Vec::from_iter(order.iter().enumerate().map(isolation)));
        for start in leads.into_iter().take(count).map(|lead| &samples[order[lead]]) {
            let end = seeding::grow_from(context, start).await;
            context.absorb();
            let mut visited = self.visited.borrow_mut();
            visited.extend([start.position.clone(), end.position.clone()]);
            let excess = visited.len().saturating_sub(REMEMBERED);
            visited.drain(..excess);
        }
    }

    /// Scans the next axis from a point of the front, and refines the lowest other dips. The axes along which
    /// the front runs come first, since more of it may lie beyond a gap.
    pub async fn scan(&self, context: Context<'_>) -> Option<()> {
        /// Where few sets have points, a twin is likeliest to be missing.
        const RIVALS: usize = 6;
        let start = {
            let archive = context.archive();
            archive
                .loneliest(
                    &Vec::from_iter(archive.traced()),
                    RIVALS,
                    &mut *context.evaluator.rng(),
                )?
                .sample
                .clone()
        };
        if self.unscanned.borrow().is_empty() {
            let span = |axis: usize| {
                extent(context.archive().traced().map(|member| member.sample.position[axis]))
            };
            let spans: Vec<f64> = (0..context.evaluator.dimensions())
                .map(span)
                .map(|(low, high)| high - low)
                .collect();
            self.unscanned.replace(ranking(&spans));
            self.rounds.update(|rounds| rounds + 1);
        }
        let axis = self.unscanned.borrow_mut().pop()?;
        match scan_axes(context, &start, Some(axis), self.rounds.get() > 1).await {
            (Some(better), _) => drop(seeding::grow_from(context, &better).await),
            (None, dips) => self.follow_leads(context, &dips, dips.len().min(2)).await,
        }
        Some(())
    }
}

/// Searches whole axes from a point: the `first` or a few, and a few more for each that gains. Returns a point that dominates it, if
/// there is one, and the bottoms of other dips.
pub async fn scan_axes(
    context: Context<'_>,
    start: &Rc<Sample>,
    first: Option<usize>,
    is_thorough: bool,
) -> (Option<Rc<Sample>>, Vec<Rc<Sample>>) {
    const PATIENCE_PER_GAIN: usize = 3;
    /// A loss in one objective counts so many times more than a gain.
    const COST_OF_LOSS: f64 = 4.0;
    /// A point nearer than this is in the same basin.
    const NEAR: f64 = 0.005;
    let mut axes: Vec<usize> = (0..context.evaluator.dimensions()).collect();
    axes.shuffle(&mut *context.evaluator.rng());
    axes.sort_by_key(|&axis| Some(axis) == first);
    let mut patience = if first.is_some() { 1 } else { context.archive().objectives + 1 };
    let (mut here, mut dips) = (start.clone(), Vec::new());
    while let Some(axis) = axes.pop().filter(|_| patience > 0) {
        let base = context.archive().place(&here);
        let cost = |sample: &Sample| {
            let changes =
                context.archive().place(sample).into_iter().zip(base).map(|(own, base)| own - base);
            changes.map(|change| change + COST_OF_LOSS * change.max(0.0)).sum::<f64>()
        };
        let line = scan_axis(context.evaluator, &here, axis, cost, is_thorough).await;
        let is_elsewhere = |sample: &&Rc<Sample>| distance(&sample.position, &here.position) > NEAR;
        let bottoms = line
            .array_windows()
            .filter(|[a, b, c]| cost(b) < cost(a) && cost(b) <= cost(c))
            .map(|[_, b, _]| b);
        dips.extend(bottoms.filter(is_elsewhere).cloned());
        let best = line.iter().min_by(|a, b| cost(a).total_cmp(&cost(b))).filter(is_elsewhere);
        match best.filter(|best| {
            cost(best) < -ROUGHLY
                && context.archive().shortfall(&here) + NEWS >= context.archive().shortfall(best)
        }) {
            Some(better) => (here, patience) = (better.clone(), patience + PATIENCE_PER_GAIN),
            None => patience -= 1,
        }
    }
    (Some(here).filter(|here| !Rc::ptr_eq(here, start)), dips)
}

/// Looks for the front amid the members that are best in each objective. Where it is concave, other
/// refinements slide off to those.
async fn bridge(context: Context<'_>) -> Option<()> {
    let ends: Vec<Member> = context.archive().ends().cloned().collect();
    let target = place(mean(ends.iter().map(|end| end.place.as_slice())));
    let is_reached = context.archive().traced().count() > 2 * ends.len();
    if is_reached || ends.iter().all(|end| end.place == ends[0].place) {
        return None;
    }
    let middle = mean(ends.iter().map(|end| end.sample.position.as_slice()));
    let start = context.score_all(vec![middle]).await.pop()?;
    let mut projection = context.afar(&start, FIRST_STEP * context.archive().width);
    projection.reach(target, ROUGHLY).await;
    seeding::plant(context, &mut projection).await;
    Some(())
}

/// Minimizes one objective, however much the others lose.
pub async fn end(context: Context<'_>, start: &Sample, objective: usize, enough: f64) {
    /// So many ranges beyond the start.
    const FAR: f64 = 10.0;
    let size = (context.evaluator.dimensions() as f64).sqrt().max(context.archive().width);
    let mut projection = context.afar(start, FIRST_STEP * size);
    let mut target = projection.place();
    target[objective] -= FAR;
    projection.settle(target, enough).await;
}

/// A child of `parent`: moved by the difference between two of the `parents` that lie near it, or along an axis or two.
pub fn child(evaluator: Evaluator, parent: &Sample, parents: &[&Rc<Sample>]) -> Vec<f64> {
    /// A mate is the nearest of so many.
    const SUITORS: usize = 6;
    /// The sizes of a mutation, as powers of ten of the box.
    const SIZES: std::ops::Range<f64> = -3.0..0.0;
    let rng = &mut *evaluator.rng();
    let mut position = parent.position.clone();
    let [a, b] = [(); 2].map(|()| {
        let suitors = (0..SUITORS).map(|_| &parents[rng.random_range(0..parents.len())].position);
        suitors
            .min_by(|a, b| {
                squared_distance(a, &position).total_cmp(&squared_distance(b, &position))
            })
            .cloned()
            .unwrap_or_default()
    });
    let is_crossed = a != b && rng.random_bool(0.6);
    if is_crossed {
        let (weight, share) = (rng.random::<f64>(), if rng.random() { 1.0 } else { 0.5 });
        position
            .iter_mut()
            .zip(a.iter().zip(&b))
            .filter(|_| rng.random_bool(share))
            .for_each(|(z, (a, b))| *z += weight * (a - b));
    }
    for _ in 0..rng.random_range(if is_crossed { 0..2 } else { 1..3 }) {
        let (index, way) = (rng.random_range(0..position.len()), if rng.random() { 1 } else { -1 });
        let axis = &evaluator.axes()[index];
        let from = if axis.levels.is_some() {
            evaluator.space().stepped(axis, axis.clamp(position[index]), way)
        } else {
            position[index]
        };
        position[index] = from + way as f64 * 10f64.powf(rng.random_range(SIZES));
    }
    position
}

/// Scores children of the archive, which gain where slopes fail: at kinks, on steps and among ripples.
pub async fn breed(context: Context<'_>) {
    const LITTER: usize = 24;
    /// One parent in so many is an end of the front. Any other is the loneliest of so many.
    const ONE_END_IN: usize = 4;
    const RIVALS: usize = 3;
    let children = {
        let archive = context.archive();
        let parents: Vec<_> = archive.members.iter().map(|member| &member.sample).collect();
        let rng = || context.evaluator.rng();
        let ends: Vec<_> = archive.ends().collect();
        let members = Vec::from_iter(&archive.members);
        let parent = |turn: usize| match turn % ONE_END_IN {
            0 => ends.choose(&mut *rng()).copied(),
            _ => archive.loneliest(&members, RIVALS, &mut *rng()),
        };
        (0..LITTER)
            .filter_map(parent)
            .map(|own| child(context.evaluator, &own.sample, &parents))
            .collect()
    };
    context.score_all(children).await;
}

/// The positions one step from a sample along each discrete axis.
fn beside(evaluator: Evaluator, sample: &Sample) -> Vec<Vec<f64>> {
    let ways = evaluator
        .axes()
        .iter()
        .enumerate()
        .filter(|(_, axis)| axis.levels.is_some())
        .flat_map(|own| [(own, -1), (own, 1)]);
    let stepped = |((index, axis), way)| {
        let mut position = sample.position.clone();
        position[index] = evaluator.space().stepped(axis, position[index], way);
        position
    };
    ways.map(stepped).filter(|position| *position != sample.position).collect()
}

/// On a lattice: scores the neighbours of a member.
pub async fn surround(context: Context<'_>, sample: Rc<Sample>) {
    context.score_all(beside(context.evaluator, &sample)).await;
}

/// Takes a step along a discrete axis from a point of the front, and refines the other axes there.
pub async fn step_aside(context: Context<'_>) -> Option<()> {
    /// One start in so many is an end, beyond which the next step may go on.
    const ONE_END_IN: usize = 4;
    let (evaluator, objectives) = (context.evaluator, context.archive().objectives);
    let objective = evaluator.rng().random_range(0..ONE_END_IN * objectives);
    let from = {
        let archive = context.archive();
        archive
            .ends()
            .nth(objective)
            .or_else(|| archive.members.choose(&mut *evaluator.rng()))?
            .clone()
    };
    let position = beside(evaluator, &from.sample).choose(&mut *evaluator.rng())?.clone();
    let start = context.score_all(vec![position]).await.pop()?;
    if objective < objectives {
        end(context, &start, objective, ROUGHLY).await;
    } else {
        let mut projection = context.afar(&start, FIRST_STEP * context.archive().width.min(1.0));
        projection.reach(from.place, ROUGHLY).await;
        seeding::plant(context, &mut projection).await;
    }
    Some(())
}
