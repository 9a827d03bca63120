//! Inheritance: the best optima become chromosomes again, and their children are refined.

use std::rc::Rc;

use rand::RngExt;

use super::Explorer;
use crate::Result;
use crate::genetics::{Breeding, Chromosome};
use crate::problem::{Sample, Score};
use crate::search::Wanted;
use crate::search::archive::{Optimum, SAME_PLACE};
use crate::search::epoch::Epoch;
use crate::search::probe::Task;
use crate::search::recipe::Recipe;
use crate::search::refine::{Brief, Warp};

/// How many of the best optima breed, unless more tie.
const PARENTS: usize = 6;

impl<'a> Explorer<'a> {
    pub async fn inherit(self) -> Result<Vec<Task<'a>>> {
        let (settings, axes) = (self.probe.shared.settings, self.probe.axes());
        let parents = self.parents();
        let standard = super::recipe(axes);
        let breeding =
            Breeding { mutation_rate: 0.0, gene_mutation_rate: 0.9, ..standard.breeding };
        // One head that starts out expressing its genes as written, which are optima's.
        let recipe = Recipe {
            generations: 1,
            heads: 1,
            bits: 24 * axes,
            score_spread: 0.0,
            breeding,
            ..standard
        };
        // Without gradients a refinement is dear, so it pays to choose among more children.
        let least = if self.probe.has_gradients() { 32 } else { (10 * axes).clamp(32, 256) };
        let size = (2 * parents.len()).min(128).max(least).min(10 * axes.max(parents.len() / 4));
        let mut epoch = Epoch::new(self.probe, recipe.sized(settings, size), vec![0.5; axes])?;
        epoch.chromosomes = self.children(&epoch, &parents);

        let (samples, _) = self.best_expressions(&mut epoch).await?;
        let samples = self.most_promising(samples, &parents);
        let softness = parents[0].softness;
        let refine = |sample: Rc<Sample>| {
            Task::simple(async move {
                let known = self.full.archive.borrow().nearest(&sample.position, 0.4, |_| true);
                let reach = known.map_or(0.1, |(_, _, gap)| (0.25 * gap).max(1e-4));
                self.refine(sample, Brief { softness, ..self.brief(reach) }).await;
            })
        };
        Ok(samples.into_iter().map(refine).collect())
    }

    /// The few children worth refining, and any that already rival their parents. A child that breaks
    /// or clears a constraint is charged or credited at the best parent's prices.
    fn most_promising(self, children: Vec<Rc<Sample>>, parents: &[Rc<Optimum>]) -> Vec<Rc<Sample>> {
        let (warp, prices) = (Warp::new(self.probe), &parents[0].prices);
        let outlook = |child: &Sample| {
            let mut score =
                if prices.is_empty() { child.score } else { Score::feasible(child.score.value) };
            for (index, (&price, kind)) in
                prices.iter().zip(&self.probe.shared.problem.constraints).enumerate()
            {
                let c = warp.value(child, index);
                score.value += price * c;
                score.violation += if price == 0.0 { kind.violation(c) } else { 0.0 };
            }
            score
        };
        let mut ranked: Vec<_> =
            children.into_iter().map(|child| (outlook(&child), child)).collect();
        ranked.sort_by(|a, b| a.0.order(b.0));
        // A child that sits on an optimum misses its value by the rounding of its genes.
        let weakest = parents[parents.len() - 1].level;
        let slack = ranked
            .get(ranked.len() * 3 / 4)
            .map_or(0.0, |poor| 1e-3 * (poor.0.value - weakest.value).abs());
        let rivals = ranked
            .partition_point(|child| child.0 <= Score { value: weakest.value + slack, ..weakest });
        let all_wanted =
            self.probe.shared.settings.optima == Wanted::All || parents.len() > PARENTS;
        let count = rivals.clamp(2, if all_wanted { usize::MAX } else { 4 });
        ranked.into_iter().take(count).map(|(_, child)| child).collect()
    }

    /// The best few optima, or a draw from all that are wanted if those are many.
    fn parents(self) -> Vec<Rc<Optimum>> {
        const MOST: usize = 128;
        let (archive, settings) = (self.full.archive.borrow(), self.probe.shared.settings);
        let wanted = if settings.optima == Wanted::All {
            archive.len()
        } else {
            archive.tied(settings.ties)
        };
        let pool = wanted.max(PARENTS).min(archive.len());
        let rank = |index| if pool > MOST { self.probe.rng().random_range(0..pool) } else { index };
        (0..pool.min(MOST)).filter_map(|index| Some(archive.get(rank(index))?.1.clone())).collect()
    }

    /// Children that differ from every known optimum and from each other, as far as a few tries find.
    fn children(self, epoch: &Epoch, parents: &[Rc<Optimum>]) -> Vec<Chromosome> {
        let (axes, count) = (self.probe.space().axes(), epoch.recipe.population);
        let encode = |parent: &Rc<Optimum>| {
            let shares = parent.position().iter().zip(axes).map(|(z, axis)| z - axis.low);
            epoch.layout.encode(&shares.collect::<Vec<_>>())
        };
        let genomes: Vec<Chromosome> = parents.iter().map(encode).collect();
        let costs = Score::costs(parents.iter().map(|parent| parent.level));
        let (mut children, mut places) = (Vec::new(), Vec::<Vec<f64>>::new());
        for tries_left in (0..6).rev() {
            for child in
                epoch.breed(&genomes, &costs, count).into_iter().take(count - children.len())
            {
                let shares: Vec<f64> =
                    (0..axes.len()).map(|gene| epoch.layout.read(&child, gene)).collect();
                let mut place = epoch.position(&shares);
                self.probe.space().settle(&mut place);
                let novel = !self.full.archive.borrow().holds(&place)
                    && places
                        .iter()
                        .rev()
                        .take(64)
                        .all(|other| crate::vector::distance(other, &place) > SAME_PLACE);
                if novel || tries_left == 0 {
                    children.push(child);
                    places.push(place);
                }
            }
            if children.len() == count {
                break;
            }
        }
        children
    }
}
