//! Building blocks: each group of linked variables in the best optimum is replaced in turn by that of
//! another optimum, and whatever gains is kept (the optimal mixing of Thierens and Bosman, 2011).

use std::cell::RefCell;
use std::collections::{BTreeMap, VecDeque};
use std::rc::Rc;

use rand::RngExt;
use serde::{Deserialize, Serialize};

use super::{Account, Claim, Context, Move, Schedule, Situation};
use crate::problem::{Detail, Sample, Score};
use crate::search::epoch::mixing;
use crate::search::local::{self, Optimum, RefineOptions};
use crate::search::optima::linkage;
use crate::search::runtime::Task;
use crate::vector::squared_distance;

/// In fewer axes, inheritance soon tries every group by chance.
const LEAST_AXES: usize = 4;
/// Learning groups takes cubic time, so past so many axes each is a group of its own.
const MOST_LEARNED_AXES: usize = 300;
/// Groups are learned from at least so many donors, and from the latest so many.
const LEAST_DONORS: usize = 5;
const MOST_DONORS: usize = 48;
/// So many blocks are remembered for each group, and so many near misses in all.
const MOST_TRIED: usize = 64;
const MOST_MISSES: usize = 256;

/// A search for fresh blocks starts with a long step, to get off flat ground. It goes on for longer
/// than usual once it cannot win as a whole, as its parts still may.
const FIRST_STEP_PER_AXIS: f64 = 0.2;
const PATIENCE: f64 = 10.0;

#[derive(Default, Deserialize, Serialize)]
pub struct Blocks {
    memory: RefCell<Memory>,
}

#[derive(Default, Deserialize, Serialize)]
struct Memory {
    donors: VecDeque<Vec<f64>>,
    /// Whether they show that there are groups.
    donors_share_blocks: bool,
    /// How much more effort donors have had than searches of single groups.
    lead_of_donors: f64,
    /// For each group of the latest turn, the blocks that it has had.
    tried: BTreeMap<Vec<usize>, VecDeque<Vec<f64>>>,
    /// Blocks that lost by little, and may gain once the rest has been retuned. The nearest is last.
    misses: Vec<Trial>,
}

#[derive(Deserialize, Serialize)]
struct Trial {
    group: Vec<usize>,
    block: Vec<f64>,
    /// Its score, less the value of the optimum that it was tried in.
    loss: Score,
}

impl Move for Blocks {
    fn claim(&self, at: &Situation, account: &Account) -> Option<Claim> {
        /// Where the formula shows groups, and where the donors do. The latter is mostly a black box,
        /// whose donors are dear.
        const SHARE_IF_SHOWN: f64 = 1.0;
        const SHARE_IF_LEARNED: f64 = 8.0;
        /// Without a sign of any: with a sole best optimum, and with several, which are most likely global.
        const SHARE_WITH_SOLE_BEST: f64 = 0.5;
        const SHARE_WITH_TIES: f64 = 0.1;
        /// The share that it gains if it makes all the finds.
        const FIND_BONUS: f64 = 20.0;
        /// In steps of refinement, so that a simple problem is solved first.
        const HANDICAP: f64 = 10.0;
        let share = match (at.shows_groups, self.memory.borrow().donors_share_blocks) {
            (true, _) => SHARE_IF_SHOWN,
            (false, true) => SHARE_IF_LEARNED,
            (false, false) if at.tied > 1 => SHARE_WITH_TIES,
            (false, false) => SHARE_WITH_SOLE_BEST,
        };
        let share = share + FIND_BONUS * account.find_share().powi(2);
        let applies = at.axes >= LEAST_AXES && at.basins > 0 && !at.is_discrete && !at.has_guesses;
        applies.then_some(Claim { share, handicap: HANDICAP * at.step_effort })
    }

    fn start<'a>(&'a self, context: Context<'a>, _: &Situation) -> Option<Task<'a>> {
        Some(Task::simple(self.take_turn(context)))
    }

    fn forget(&self) {
        self.memory.take();
    }
}

impl Blocks {
    async fn take_turn(&self, context: Context<'_>) -> Option<()> {
        /// Single groups are searched for so many times the effort of the donors, which teach the groups.
        const SEARCH_PER_DONOR_EFFORT: f64 = 2.0;
        /// So many near misses are refined in a turn.
        const RETUNED: usize = 2;
        let (best, before) = (context.best()?, context.account().effort.get());
        let spent = || context.account().effort.get() - before;
        let mut trials = if self.memory.borrow().lead_of_donors > 0.0 {
            let trials = self.search_groups(context, &best).await;
            self.memory.borrow_mut().lead_of_donors -= spent();
            trials
        } else {
            let trials = self.mix_donor(context, &best).await?;
            let mut memory = self.memory.borrow_mut();
            let has_groups = memory.donors_share_blocks && memory.donors.len() >= LEAST_DONORS;
            if has_groups && !context.evaluator.has_gradients() {
                memory.lead_of_donors += SEARCH_PER_DONOR_EFFORT * spent();
            }
            trials
        };
        trials.sort_by(|a, b| a.loss.order(b.loss));
        let gains =
            trials.partition_point(|trial| trial.loss < Score { value: 0.0, ..best.sample.score });
        self.memory.borrow_mut().add_misses(trials.split_off(gains));
        if !trials.is_empty() {
            refine(context, combined(context, &*context.best()?, &trials).await).await;
        }
        for _ in 0..RETUNED {
            let (miss, best) = (self.memory.borrow_mut().misses.pop()?, context.best()?);
            let position = mixing::expressed(best.position(), &miss.group, &miss.block);
            refine(context, context.evaluator.score(position, Detail::Gradients).await).await;
        }
        Some(())
    }

    /// Finds one more donor, and scores the blocks that are new.
    async fn mix_donor(&self, context: Context<'_>, best: &Optimum) -> Option<Vec<Trial>> {
        let donor = donor(context).await?;
        let mut trials = {
            let mut memory = self.memory.borrow_mut();
            memory.add_donor(donor, best.position());
            let groups = memory.groups(context);
            if memory.donors_share_blocks || !context.run().groups.is_empty() {
                context.run().learned().groups.clone_from(&groups);
            }
            memory.untried(groups, best.position())
        };
        for heads in trials.chunks_mut(context.largest_generation()) {
            let blocks = heads.iter().map(|head| (&head.group[..], &head.block[..]));
            let samples = mixing::mix(context.evaluator, best.position(), blocks).await;
            heads
                .iter_mut()
                .zip(samples)
                .for_each(|(head, sample)| head.loss = loss(&sample, best));
        }
        Some(trials)
    }

    /// Searches each group afresh while the rest of `best` stays. By differences, that costs far less
    /// than a donor does.
    async fn search_groups(&self, context: Context<'_>, best: &Optimum) -> Vec<Trial> {
        /// The descent starts from the best of so many random blocks per axis.
        const DRAWS_PER_AXIS: usize = 5;
        let (evaluator, groups) = (context.evaluator, self.memory.borrow().groups(context));
        let mut trials = Vec::new();
        for group in groups {
            let draw = |_| {
                group
                    .iter()
                    .map(|&axis| evaluator.axes()[axis].start + evaluator.rng().random::<f64>())
                    .collect()
            };
            let blocks: Vec<Vec<f64>> = (0..(DRAWS_PER_AXIS * group.len())
                .min(context.largest_generation()))
                .map(draw)
                .collect();
            let heads = blocks.iter().map(|block| (&group[..], &block[..]));
            let mut samples = mixing::mix(evaluator, best.position(), heads).await;
            samples.sort_by(|a, b| a.score.order(b.score));
            let view = evaluator.view.confined(&group, best.position());
            let options = RefineOptions {
                patience: PATIENCE,
                ..context.options(FIRST_STEP_PER_AXIS * (group.len() as f64).sqrt())
            };
            let Some(end) =
                local::follow_slopes(evaluator.in_view(&view), &samples[0], options).await
            else {
                continue;
            };
            let block = block_of(&group, end.position());
            if !is_same_well(&block, &block_of(&group, best.position())) {
                trials.push(Trial { group, block, loss: loss(&end.sample, best) });
            }
        }
        trials
    }
}

fn loss(trial: &Sample, best: &Optimum) -> Score {
    Score { value: trial.score.value - best.sample.score.value, ..trial.score }
}

fn block_of(group: &[usize], position: &[f64]) -> Vec<f64> {
    group.iter().map(|&axis| position[axis]).collect()
}

fn is_same_well(a: &[f64], b: &[f64]) -> bool {
    /// In windows along each axis. Coupling moves a well a little from one optimum to the next.
    const NEAR: f64 = 0.01;
    squared_distance(a, b) < NEAR * NEAR * a.len() as f64
}

/// A fresh optimum, refined only as far as it takes to tell its blocks' worth.
async fn donor(context: Context<'_>) -> Option<Vec<f64>> {
    let evaluator = context.evaluator;
    let start = evaluator.axes().iter().map(|axis| axis.start + evaluator.rng().random::<f64>());
    let start = evaluator.score(start.collect(), Detail::Gradients).await;
    let first_step = FIRST_STEP_PER_AXIS * (evaluator.dimensions() as f64).sqrt();
    let options = RefineOptions {
        patience: PATIENCE,
        wants_only_roots: false,
        ..context.options(first_step)
    };
    let end = local::follow_slopes(evaluator, &start, options)
        .await
        .filter(|end| end.score.is_defined())?;
    let position = end.position().to_vec();
    // Mixing has no part in such an end, so it gets no credit for it.
    Context { account: Schedule::BASELINE, ..context.independent() }.hand_in(Some(end)).await;
    Some(position)
}

impl Memory {
    fn add_donor(&mut self, donor: Vec<f64>, best: &[f64]) {
        if self.donors.is_empty() {
            self.donors.push_front(best.to_vec());
        }
        self.donors.push_front(donor);
        self.donors.truncate(MOST_DONORS);
        self.donors_share_blocks = linkage::share_blocks(&self.positions());
    }

    fn positions(&self) -> Vec<&[f64]> {
        self.donors.iter().map(Vec::as_slice).collect()
    }

    fn groups(&self, context: Context) -> Vec<Vec<usize>> {
        /// The range of the correlation at which the linkage tree is cut. No one level suits all groups.
        const CUTS: (f64, f64) = (0.25, 0.5);
        let (shown, axes) = (&context.run().groups, context.evaluator.dimensions());
        if !shown.is_empty() {
            shown.clone()
        } else if axes > MOST_LEARNED_AXES {
            (0..axes).map(|axis| vec![axis]).collect()
        } else if self.donors.len() < LEAST_DONORS {
            Vec::new()
        } else {
            linkage::groups(&self.positions(), context.log_uniform(CUTS))
        }
    }

    /// For each group, the blocks of the donors that it has not had, nor has in `best`.
    fn untried(&mut self, groups: Vec<Vec<usize>>, best: &[f64]) -> Vec<Trial> {
        let (mut trials, mut earlier) = (Vec::new(), std::mem::take(&mut self.tried));
        for group in groups {
            let (mut tried, present) =
                (earlier.remove(&group).unwrap_or_default(), block_of(&group, best));
            let donors = if tried.is_empty() { self.donors.len() } else { 1 };
            for block in self.donors.iter().take(donors).map(|donor| block_of(&group, donor)) {
                if !tried.iter().chain([&present]).any(|other| is_same_well(other, &block)) {
                    tried.push_front(block.clone());
                    trials.push(Trial { group: group.clone(), block, loss: Score::UNDEFINED });
                }
            }
            tried.truncate(MOST_TRIED);
            self.tried.insert(group, tried);
        }
        // Where groups are coupled, an old block may suit the best optimum of today.
        if trials.is_empty() && self.misses.is_empty() {
            self.tried.values_mut().for_each(VecDeque::clear);
        }
        trials
    }

    fn add_misses(&mut self, misses: Vec<Trial>) {
        self.misses.extend(misses.into_iter().filter(|miss| miss.loss.is_defined()));
        self.misses.sort_by(|a, b| b.loss.order(a.loss));
        self.misses.drain(..self.misses.len().saturating_sub(MOST_MISSES));
    }
}

/// `best` with the blocks that gained, best first: all that do not overlap, or as few of the first as
/// it takes for the whole to gain too.
async fn combined(context: Context<'_>, best: &Optimum, gains: &[Trial]) -> Rc<Sample> {
    let mut count = gains.len();
    loop {
        let (mut position, mut is_taken) =
            (best.position().to_vec(), vec![false; best.position().len()]);
        for Trial { group, block, .. } in &gains[..count] {
            if group.iter().all(|&axis| !is_taken[axis]) {
                group
                    .iter()
                    .zip(block)
                    .for_each(|(&axis, &z)| (position[axis], is_taken[axis]) = (z, true));
            }
        }
        let sample = context.evaluator.score(position, Detail::Value).await;
        let first = Score { value: best.sample.score.value + gains[0].loss.value, ..gains[0].loss };
        if count == 1 || sample.score <= first {
            return sample;
        }
        count /= 2;
    }
}

async fn refine(context: Context<'_>, start: Rc<Sample>) -> Option<()> {
    const FIRST_STEP: f64 = 0.03;
    /// A new block strains its neighbours, so the first steps understate what is to gain.
    const RETUNING_PATIENCE: f64 = 30.0;
    let inverse_curvature = context.best()?.inverse_curvature;
    context
        .refine(
            start,
            RefineOptions {
                inverse_curvature,
                patience: RETUNING_PATIENCE,
                ..context.options(FIRST_STEP)
            },
        )
        .await;
    Some(())
}
