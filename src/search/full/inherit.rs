//! Inheritance: the best optima become chromosomes again, and their children are refined.

use std::rc::Rc;

use rand::RngExt;

use super::Explorer;
use crate::Result;
use crate::genetics::{Breeding, Chromosome};
use crate::knob;
use crate::problem::{Sample, Score};
use crate::search::Wanted;
use crate::search::archive::Optimum;
use crate::search::epoch::Epoch;
use crate::search::probe::Task;
use crate::search::recipe::Recipe;
use crate::search::refine::{Brief, Warp};

impl<'a> Explorer<'a> {
    pub async fn inherit(self) -> Result<Vec<Task<'a>>> {
        let (settings, axes) = (self.probe.shared.settings, self.probe.axes());
        let parents = self.parents();
        let standard = super::recipe(axes);
        let breeding = Breeding {
            tournament_size: knob("IT", 1.0) as usize,
            crossover_rate: knob("IC", 0.8),
            mutation_rate: 0.0,
            gene_mutation_rate: knob("IM", 0.7),
            ..standard.breeding
        };
        // One head that starts out expressing its genes as written, which are optima's.
        let recipe = Recipe {
            generations: 1,
            heads: 1,
            bits: 24 * axes,
            score_spread: 0.0,
            breeding,
            ..standard
        };
        let size = (2 * parents.len())
            .clamp(knob("IS", 24.0) as usize, 128)
            .min(knob("IA", 6.0) as usize * axes.max(parents.len() / 4));
        let mut epoch = Epoch::new(self.probe, recipe.sized(settings, size), vec![0.5; axes])?;
        epoch.chromosomes = self.children(&epoch, &parents);

        let (samples, _) = self.best_expressions(&mut epoch).await?;
        let samples = self.most_promising(samples, &parents);
        let softness = parents[0].softness;
        let refine = |sample: Rc<Sample>| {
            Task::simple(async move {
                let gap = self
                    .full
                    .archive
                    .borrow()
                    .nearest(&sample.position, |_| true)
                    .map_or(1.0, |n| n.2);
                let reach = (knob("IR", 0.25) * gap).clamp(1e-4, knob("IRM", 0.1));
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
                score.value += price * c * if c * price < 0.0 { knob("IK", 1.0) } else { 1.0 };
                score.violation += if price == 0.0 { kind.violation(c) } else { 0.0 };
            }
            score
        };
        let mut ranked: Vec<_> =
            children.into_iter().map(|child| (outlook(&child), child)).collect();
        ranked.sort_by(|a, b| a.0.order(b.0));
        let (weakest, typical) =
            (parents[parents.len() - 1].level, ranked.get(ranked.len() * 3 / 4).map(|c| c.0.value));
        let rival = Score {
            value: weakest.value + 1e-3 * (typical.unwrap_or(weakest.value) - weakest.value).abs(),
            ..weakest
        };
        let rivals = ranked.partition_point(|child| child.0 <= rival);
        let many = self.probe.shared.settings.optima == Wanted::All
            || parents.len() > knob("IP", 8.0) as usize;
        let count = (knob("IN", 2.0) as usize).max(if many {
            rivals
        } else {
            rivals.min(knob("IX", 4.0) as usize)
        });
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
        let pool = wanted.max(knob("IP", 8.0) as usize).min(archive.len());
        let rank = |index| if pool > MOST { self.probe.rng().random_range(0..pool) } else { index };
        (0..pool.min(MOST)).filter_map(|index| Some(archive.get(rank(index))?.1.clone())).collect()
    }

    /// Children that differ from every known optimum and from each other, as far as a few tries find.
    fn children(self, epoch: &Epoch, parents: &[Rc<Optimum>]) -> Vec<Chromosome> {
        const SAME: f64 = 1e-3;
        let (axes, count) = (self.probe.space().axes(), epoch.recipe.population);
        let encode = |parent: &Rc<Optimum>| {
            let shares = parent.position().iter().zip(axes).map(|(z, axis)| z - axis.low);
            epoch.layout.encode(&shares.collect::<Vec<_>>())
        };
        let genomes: Vec<Chromosome> = parents.iter().map(encode).collect();
        let costs = Score::costs(parents.iter().map(|parent| parent.level));
        let (mut children, mut places) = (Vec::new(), Vec::<Vec<f64>>::new());
        for tries_left in (0..4).rev() {
            for child in
                epoch.breed(&genomes, &costs, count).into_iter().take(count - children.len())
            {
                let shares: Vec<f64> =
                    (0..axes.len()).map(|gene| epoch.layout.read(&child, gene)).collect();
                let mut place = epoch.position(&shares);
                self.probe.space().settle(&mut place);
                let known = self.full.archive.borrow().nearest(&place, |_| true);
                let novel = known.is_none_or(|(_, _, gap)| gap > SAME)
                    && places
                        .iter()
                        .rev()
                        .take(64)
                        .all(|other| crate::vector::distance(other, &place) > SAME);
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
