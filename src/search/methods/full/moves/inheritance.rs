//! Inheritance: the best optima become chromosomes again, and their children are refined.

use std::rc::Rc;

use rand::RngExt;
use serde::{Deserialize, Serialize};

use super::{Account, Claim, Context, Move, Situation, best_expressions};
use crate::Result;
use crate::genetics::{Breeding, Chromosome};
use crate::problem::{Sample, Score};
use crate::search::epoch::{Epoch, Recipe};
use crate::search::local::{Optimum, RefineOptions, Warp};
use crate::search::runtime::Task;
use crate::search::settings::Wanted;
use crate::vector::distance;

/// How many of the best optima breed, unless more are wanted. Fewer converge sooner, and more often on
/// a worse optimum.
const PARENTS: usize = 6;
/// Of more wanted optima than this, so many are drawn at random.
const MOST_PARENTS: usize = 128;
/// Enough for a child to start close to its parents' optima.
const BITS_PER_GENE: usize = 24;
/// The chance that a child has a gene redrawn or two swapped, which brings what no parent has.
const GENE_MUTATION_RATE: f64 = 0.9;

#[derive(Default, Deserialize, Serialize)]
pub struct Inheritance;

impl Move for Inheritance {
    fn claim(&self, at: &Situation, account: &Account) -> Option<Claim> {
        /// Where recombination works at all, it soon shows. It keeps a full share for so many steps
        /// of refinement without a find, plus so many times the effort that its finds took.
        const TRIAL_STEPS: f64 = 600.0;
        const TRIAL_PER_FIND_EFFORT: f64 = 3.0;
        /// The share that it gains on trial if it makes all the finds, and its whole share afterwards.
        const FIND_BONUS: f64 = 2.0;
        const SHARE_AFTER_TRIAL: f64 = 0.3;
        /// In steps of refinement, so that it waits for a few parents.
        const HANDICAP: f64 = 6.0;
        let trial = TRIAL_STEPS * at.step_effort + TRIAL_PER_FIND_EFFORT * account.effort_at_find();
        let on_trial = account.effort_since_find() < trial;
        let share =
            if on_trial { 1.0 + FIND_BONUS * account.find_share() } else { SHARE_AFTER_TRIAL };
        (at.axes > 1 && at.basins > 1)
            .then_some(Claim { share, handicap: HANDICAP * at.step_effort })
    }

    fn start<'a>(&'a self, context: Context<'a>, _: &Situation) -> Option<Task<'a>> {
        Some(Task::new(inherit(context)))
    }
}

async fn inherit(context: Context<'_>) -> Result<Vec<Task<'_>>> {
    /// A child's first step is this share of its distance from the nearest known optimum, so that
    /// it does not leap into that one's basin; and within these lengths.
    const FIRST_STEP_SHARE: f64 = 0.25;
    const SHORTEST_FIRST_STEP: f64 = 1e-4;
    const LONGEST_FIRST_STEP: f64 = 0.1;
    let (evaluator, axes) = (context.evaluator, context.evaluator.dimensions());
    let (parents, common) = (parents(context), super::recipe(axes));
    let breeding =
        Breeding { mutation_rate: 0.0, gene_mutation_rate: GENE_MUTATION_RATE, ..common.breeding };
    // One head that starts out expressing its genes as written, which are optima's.
    let bits = BITS_PER_GENE * axes;
    let recipe = Recipe { generations: 1, heads: 1, bits, score_spread: 0.0, breeding, ..common };
    let recipe = recipe.sized(
        context.run().settings,
        brood_size(context, parents.len()).min(context.largest_generation()),
    );
    let mut epoch = Epoch::new(evaluator, recipe, vec![0.5; axes])?;
    epoch.chromosomes = children(context, &epoch, &parents);

    let (samples, _) = best_expressions(context.evaluator, &mut epoch).await?;
    let inverse_curvature = parents[0].inverse_curvature;
    let refine = |child: Rc<Sample>| {
        Task::simple(async move {
            let known = context.archive().nearest(
                &child.position,
                LONGEST_FIRST_STEP / FIRST_STEP_SHARE,
                |_| true,
            );
            let first_step = known.map_or(LONGEST_FIRST_STEP, |(_, _, gap)| {
                (FIRST_STEP_SHARE * gap).max(SHORTEST_FIRST_STEP)
            });
            let options = RefineOptions { inverse_curvature, ..context.options(first_step) };
            context.refine(child, options).await;
        })
    };
    Ok(most_promising(context, samples, &parents).into_iter().map(refine).collect())
}

/// How many children to choose among. More cost an evaluation each, and save refinements.
fn brood_size(context: Context, parents: usize) -> usize {
    const USUAL: usize = 32;
    const PER_AXIS: usize = 10;
    /// Without gradients a refinement is dear, so it pays to choose among up to this many.
    const MOST_WITHOUT_GRADIENTS: usize = 256;
    let axes = context.evaluator.dimensions();
    let least = match context.evaluator.has_gradients() {
        true => USUAL,
        false => (PER_AXIS * axes).clamp(USUAL, MOST_WITHOUT_GRADIENTS),
    };
    const CHILDREN_PER_PARENT: usize = 2;
    /// A few parents with a few genes have only so many different children. So many parents add as
    /// much variety as an axis does.
    const PARENTS_PER_AXIS: usize = 4;
    (CHILDREN_PER_PARENT * parents)
        .min(MOST_PARENTS)
        .max(least)
        .min(PER_AXIS * axes.max(parents / PARENTS_PER_AXIS))
}

/// The best few optima, or a draw from all that are wanted if those are many. Best first.
fn parents(context: Context) -> Vec<Rc<Optimum>> {
    let (archive, settings) = (context.archive(), context.run().settings);
    let wanted = match settings.optima {
        Wanted::All => archive.len(),
        Wanted::Best => archive.tied(settings.ties),
    };
    let ranks = parent_ranks(wanted.max(PARENTS).min(archive.len()), &mut *context.evaluator.rng());
    ranks.into_iter().filter_map(|rank| Some(archive.get(rank)?.1.clone())).collect()
}

/// The ranks below `pool`, or a draw of them, ascending.
fn parent_ranks(pool: usize, rng: &mut impl RngExt) -> Vec<usize> {
    if pool <= MOST_PARENTS {
        return (0..pool).collect();
    }
    let mut ranks = rand::seq::index::sample(rng, pool, MOST_PARENTS).into_vec();
    ranks.sort_unstable();
    ranks
}

/// Children that differ from every known optimum and from each other, as far as a few tries find.
fn children(context: Context, epoch: &Epoch, parents: &[Rc<Optimum>]) -> Vec<Chromosome> {
    /// A child nearer than this to an optimum or a sibling would only find that again.
    const APART: f64 = 1e-3;
    const TRIES: usize = 6;
    /// A child is compared with so many of the latest, since all would take quadratic time.
    const SIBLINGS: usize = 64;
    let (axes, count) = (context.evaluator.axes(), epoch.recipe.population);
    let encode = |parent: &Rc<Optimum>| {
        let shares = parent.position().iter().zip(axes).map(|(z, axis)| z - axis.start);
        epoch.layout.encode(&shares.collect::<Vec<_>>())
    };
    let genomes: Vec<Chromosome> = parents.iter().map(encode).collect();
    let costs = Score::costs(parents.iter().map(|parent| parent.score));
    let (mut children, mut positions) = (Vec::new(), Vec::<Vec<f64>>::new());
    for tries_left in (0..TRIES).rev() {
        for child in epoch.breed(&genomes, &costs, count).into_iter().take(count - children.len()) {
            let shares: Vec<f64> = (0..axes.len()).map(|g| epoch.layout.read(&child, g)).collect();
            let mut position = epoch.position(&shares);
            context.evaluator.snap(&mut position);
            let mut siblings = positions.iter().rev().take(SIBLINGS);
            let is_new = !context.archive().has_within(&position, APART)
                && siblings.all(|sibling| distance(sibling, &position) > APART);
            if is_new || tries_left == 0 {
                children.push(child);
                positions.push(position);
            }
        }
        if children.len() == count {
            break;
        }
    }
    children
}

/// The few children worth refining, and any that already rival their parents. A child that breaks
/// or clears a constraint is charged or credited by the best parent's Lagrange multipliers.
fn most_promising(
    context: Context,
    children: Vec<Rc<Sample>>,
    parents: &[Rc<Optimum>],
) -> Vec<Rc<Sample>> {
    /// The least and the most that are refined, unless many optima are wanted.
    const REFINED: (usize, usize) = (2, 4);
    /// A child that sits on an optimum misses its value by the rounding of its genes. It rivals its
    /// parents within this share of the way to a poor child's value.
    const SLACK: f64 = 1e-3;
    let (warp, multipliers) = (Warp::new(context.evaluator), &parents[0].multipliers);
    let lagrangian = |child: &Sample| {
        let mut score =
            if multipliers.is_empty() { child.score } else { Score::feasible(child.score.value) };
        for (index, &multiplier) in multipliers.iter().enumerate() {
            let c = warp.value(child, index);
            score.value += multiplier * c;
            score.violation +=
                if multiplier == 0.0 { child.violation(context.run().problem, index) } else { 0.0 };
        }
        score
    };
    let mut ranked: Vec<_> =
        children.into_iter().map(|child| (lagrangian(&child), child)).collect();
    ranked.sort_by(|a, b| a.0.order(b.0));
    /// A child at this place in the ranking sets the scale of the slack.
    const POOR_QUANTILE: f64 = 0.75;
    let weakest = parents[parents.len() - 1].score;
    let poor = ranked.get((POOR_QUANTILE * ranked.len() as f64) as usize);
    let slack = poor.map_or(0.0, |poor| SLACK * (poor.0.value - weakest.value).abs());
    let rivals = ranked
        .partition_point(|child| child.0 <= Score { value: weakest.value + slack, ..weakest });
    let many_wanted = context.run().settings.optima == Wanted::All || parents.len() > PARENTS;
    let count = rivals.clamp(REFINED.0, if many_wanted { usize::MAX } else { REFINED.1 });
    ranked.into_iter().take(count).map(|(_, child)| child).collect()
}

#[cfg(test)]
mod tests {
    use rand::SeedableRng;

    use super::*;

    #[test]
    fn parents_drawn_from_many_are_distinct_and_best_first() {
        let ranks = parent_ranks(1_000, &mut rand_chacha::ChaCha8Rng::seed_from_u64(1));
        assert!(ranks.len() == MOST_PARENTS && ranks.is_sorted_by(|a, b| a < b));
        assert!(ranks[MOST_PARENTS - 1] > 500, "the draw reaches past the first few");
    }
}
