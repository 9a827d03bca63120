//! Scouts: basin hopping from lesser optima. An optimum far from any better one may be all that
//! shows of a funnel whose ripples have stopped every descent.

use std::cell::RefCell;
use std::rc::Rc;

use rand::RngExt;
use rand_distr::StandardNormal;
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use super::{Account, Claim, Context, Move, Situation};
use crate::problem::{Detail, Score};
use crate::search::local::{Optimum, RefineOptions, zoom_in};
use crate::search::optima::{Archive, Id};
use crate::search::runtime::Task;
use crate::vector::{add_scaled, difference, distance};

/// A hop is no longer than this per axis, or it would be a fresh start and not a hop.
const LONGEST_STRIDE: f64 = 0.22;

#[derive(Default, Deserialize, Serialize)]
pub struct Scouts {
    sites: RefCell<FxHashMap<Id, Record>>,
}

/// What scouts know of an entry of the archive as a place to hop from.
#[derive(Clone, Copy, Deserialize, Serialize)]
struct Record {
    /// At least the distance to the nearest better optimum.
    isolation: f64,
    /// Hops from here, and fruitless ones that led here.
    hops: usize,
    /// About the length per axis at which a hop reaches a neighbouring basin.
    stride: Option<f64>,
}

impl Default for Record {
    fn default() -> Self {
        Self { isolation: f64::INFINITY, hops: 0, stride: None }
    }
}

impl Move for Scouts {
    fn claim(&self, at: &Situation, _: &Account) -> Option<Claim> {
        /// With one best optimum, and with several: once two tie, further ones are likely, and
        /// scouts are what finds the rough ones.
        const SHARE_WITH_SOLE_BEST: f64 = 1.4;
        const SHARE_WITH_TIES: f64 = 5.0;
        /// Gradients make the other moves cheaper, but not this one.
        const WITH_GRADIENTS: f64 = 0.1;
        /// In steps of refinement, so that simple problems are solved before any scout sets out.
        const HANDICAP: f64 = 90.0;
        let share = if at.tied > 1 { SHARE_WITH_TIES } else { SHARE_WITH_SOLE_BEST };
        let share = if at.has_gradients { WITH_GRADIENTS * share } else { share };
        (at.basins > at.tied).then_some(Claim { share, handicap: HANDICAP * at.step_effort })
    }

    fn start<'a>(&'a self, context: Context<'a>, _: &Situation) -> Option<Task<'a>> {
        let (id, origin) = self.choose_site(&context.archive(), context.run().settings.ties)?;
        Some(Task::simple(self.hop(context, id, origin)))
    }
}

impl Scouts {
    fn site(&self, id: Id) -> Record {
        self.sites.borrow().get(&id).copied().unwrap_or_default()
    }

    fn update(&self, id: Id, change: impl FnOnce(&mut Record)) {
        change(self.sites.borrow_mut().entry(id).or_default());
    }

    async fn hop(&self, context: Context<'_>, id: Id, origin: Rc<Optimum>) {
        /// The range of a site's first stride, as a share of its isolation divided by the fourth root
        /// of the number of axes.
        const FIRST_STRIDE: (f64, f64) = (0.18, 0.47);
        /// How many strides away a random hop starts, so that its cloud mostly clears the site.
        const OFFSET: f64 = 1.3;
        /// The spread, in strides, of a cloud that starts where a neighbour is expected.
        const GUIDED_SPREAD: f64 = 0.15;
        /// The share of its spread at which a cloud hands over to slopes: late, as the ground is rough.
        const HANDOVER: f64 = 0.006;
        /// A hop that ends within this share of its length has come back.
        const RETURNED: f64 = 0.3;
        /// How the stride changes after a hop that came back, and after one to a worse optimum.
        const GROWTH_AFTER_RETURN: f64 = 1.45;
        const SHRINKING_AFTER_WORSE: f64 = 0.75;
        // Counted at once, so that a scout who sets out meanwhile prefers another site.
        self.update(id, |site| site.hops += 1);
        let (site, evaluator) = (self.site(id), context.evaluator);
        let sqrt_axes = (evaluator.dimensions() as f64).sqrt();
        let guess = || site.isolation / sqrt_axes.sqrt() * context.log_uniform(FIRST_STRIDE);
        let stride = site.stride.unwrap_or_else(guess).min(LONGEST_STRIDE);

        let expected = self.expected_neighbour(context, &origin, site).await;
        let is_guided = expected.is_some();
        let spread = if is_guided { GUIDED_SPREAD * stride } else { stride };
        let aside =
            |z: &f64| z + OFFSET * stride * evaluator.rng().sample::<f64, _>(StandardNormal);
        let start = expected.unwrap_or_else(|| origin.position().iter().map(aside).collect());
        let known = context.recognition(Vec::new());
        let options =
            RefineOptions { avoids_best: true, ..context.options(spread).knowing(&known) };
        let end = zoom_in(evaluator, start, spread, HANDOVER, options).await;

        let is_near = |end: &Optimum| {
            distance(end.position(), origin.position()) < RETURNED * stride * sqrt_axes
        };
        let returned = end.as_ref().is_some_and(is_near);
        let advanced = !returned && end.as_ref().is_some_and(|end| end.score < origin.score);
        let stride = Some(match (is_guided || advanced, returned) {
            (true, _) => stride,
            (false, true) => GROWTH_AFTER_RETURN * stride,
            (false, false) => SHRINKING_AFTER_WORSE * stride,
        });
        // A site that drains into a known optimum is most likely a ripple on that one's funnel.
        let penalty = if end.is_none() { evaluator.dimensions() } else { 0 };
        self.update(id, |site| (site.stride, site.hops) = (stride, site.hops + penalty));
        if let Some(entry) = context.hand_in(end).await {
            let hops = if advanced { 0 } else { site.hops };
            self.update(entry, |new| (new.stride, new.hops) = (stride, hops));
        }
    }

    /// Ripples repeat, so the way from one optimum to another often leads from `origin` to a third.
    /// Returns the best such place, if it rivals the origin.
    async fn expected_neighbour(
        &self,
        context: Context<'_>,
        origin: &Optimum,
        site: Record,
    ) -> Option<Vec<f64>> {
        /// Places tried per axis, at one evaluation each.
        const TRIED: usize = 5;
        /// An unrefined place misses the bottom of its ripple, so it may be worse than the origin
        /// by this share of the origin's lag behind the best.
        const SLACK: f64 = 0.03;
        let count = (TRIED * context.evaluator.dimensions()).min(context.largest_generation());
        let places = self.translations(&context.archive(), origin.position(), site.stride?, count);
        let lag = origin.score.value - context.best()?.score.value;
        let samples = context.evaluator.score_all(places, Detail::Value).await;
        let best = samples.into_iter().min_by(|a, b| a.score.order(b.score))?;
        let needed = Score { value: origin.score.value + SLACK * lag, ..origin.score };
        (best.score < needed).then(|| best.position.clone())
    }

    /// Up to `count` new places: `origin`, moved by the shortest ways between the scouts' finds
    /// around it.
    fn translations(
        &self,
        archive: &Archive,
        origin: &[f64],
        stride: f64,
        count: usize,
    ) -> Vec<Vec<f64>> {
        /// The finds that are used: so many per axis, up to a limit, as all their pairs are compared.
        const NEIGHBOURS_PER_AXIS: f64 = 3.5;
        const MOST_NEIGHBOURS: usize = 70;
        /// In lengths of a hop: how far those finds may lie, the shortest way between two different
        /// ripples, and how far a new place must lie from the known ones.
        const FARTHEST: f64 = 8.0;
        const SHORTEST: f64 = 0.5;
        const APART: f64 = 0.3;
        let hop = stride.min(LONGEST_STRIDE) * (origin.len() as f64).sqrt();
        // Where thousands of optima tie, looking through them all would be most of a scout's work.
        let first = archive.tied(None).saturating_sub(MOST_NEIGHBOURS);
        let finds = archive.ids_from(first).filter(|&id| self.site(id).stride.is_some());
        let mut near: Vec<(f64, &[f64])> = finds
            .map(|id| (distance(archive[id].position(), origin), archive[id].position()))
            .filter(|&(gap, _)| gap < FARTHEST * hop)
            .collect();
        near.sort_by(|a, b| a.0.total_cmp(&b.0));
        near.truncate(
            (1 + (NEIGHBOURS_PER_AXIS * origin.len() as f64) as usize).min(MOST_NEIGHBOURS),
        );
        let mut ways: Vec<(f64, &[f64], &[f64])> = (near.iter())
            .flat_map(|&(_, to)| near.iter().map(move |&(_, from)| (distance(to, from), to, from)))
            .filter(|&(length, ..)| length > SHORTEST * hop)
            .collect();
        ways.sort_by(|a, b| a.0.total_cmp(&b.0));

        let mut places: Vec<Vec<f64>> = Vec::new();
        for (_, to, from) in ways {
            let mut place = difference(to, from);
            add_scaled(&mut place, 1.0, origin);
            let mut known = near.iter().map(|near| near.1).chain(places.iter().map(Vec::as_slice));
            if known.all(|known| distance(known, &place) > APART * hop) {
                places.push(place);
            }
            if places.len() == count {
                break;
            }
        }
        places
    }

    /// Works out an entry's isolation afresh.
    fn measure_isolation(&self, archive: &Archive, id: Id) -> f64 {
        let entry = &archive[id];
        let better =
            archive.nearest(entry.position(), f64::INFINITY, |other| other.score < entry.score);
        let isolation = better.map_or(0.0, |(_, _, gap)| gap);
        self.update(id, |site| site.isolation = isolation);
        isolation
    }

    /// The entry below the best ones that is most isolated, for the hops that it has had.
    fn choose_site(&self, archive: &Archive, ties: Option<f64>) -> Option<(Id, Rc<Optimum>)> {
        /// How much each hop per axis counts against a site. More spreads the hops over more sites.
        const HOP_WEIGHT: f64 = 1.2;
        let axes = archive.best()?.position().len() as f64;
        let (mut most, mut choice) = (0.0, None);
        for id in archive.ids_from(archive.tied(ties)) {
            let site = self.site(id);
            let discount = 1.0 + HOP_WEIGHT * site.hops as f64 / axes;
            // Isolation only falls as optima are found, so the stored one rules out most entries.
            if site.isolation / discount > most {
                let interest = self.measure_isolation(archive, id) / discount;
                if interest > most {
                    (most, choice) = (interest, Some(id));
                }
            }
        }
        choice.map(|id| (id, archive[id].clone()))
    }

    /// Lesser optima past the first few are kept only as sites. When they are many, this forgets the
    /// least isolated half. `listed` is how many of them the result shows.
    pub fn prune(&self, archive: &mut Archive, at: &Situation, listed: usize) {
        /// The most lesser optima, and their coordinates. More are slower to search through.
        const MOST_OPTIMA: usize = 1_000;
        const MOST_COORDINATES: usize = 200_000;
        /// As multiples of those listed: how many never start a pruning, and how many it spares.
        const ALLOWED: usize = 10;
        const SPARED: usize = 5;
        if at.basins > at.tied + MOST_OPTIMA.min(MOST_COORDINATES / at.axes).max(ALLOWED * listed) {
            let lesser = archive.ids_from(at.tied + SPARED * listed);
            let mut entries: Vec<_> =
                lesser.map(|id| (self.measure_isolation(archive, id), id)).collect();
            entries.sort_by(|a, b| a.0.total_cmp(&b.0));
            entries[..entries.len() / 2].iter().for_each(|&(_, id)| drop(archive.remove(id)));
        }
        if self.sites.borrow().len() > 2 * archive.len() {
            self.sites.borrow_mut().retain(|&id, _| archive.contains(id));
        }
    }
}
