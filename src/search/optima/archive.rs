//! The optima found so far, by rank and by place, each with the searches that have reached it.

use std::ops::Index;
use std::rc::Rc;

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use super::Neighbours;
use crate::problem::{Sample, Score};
use crate::search::local::{Optimum, Shape};

/// Names an entry for as long as it stays unchanged. Later entries have higher ones.
pub type Id = u64;

/// The searches that have ended at an optimum.
#[derive(Clone, Copy, Default, Deserialize, Serialize)]
pub struct Arrivals {
    /// Those whose start owed nothing to this optimum.
    pub independent: u32,
    /// Whether the first was not one of them, but came by way of other optima. It counts as one
    /// more, since the run as a whole is a search too.
    pub by_others: bool,
    /// How often its surroundings have been surveyed for others that crowd it.
    pub surveys: u32,
}

impl Arrivals {
    pub fn first(is_independent: bool) -> Self {
        Self { independent: u32::from(is_independent), by_others: !is_independent, surveys: 0 }
    }

    pub fn count(self) -> u32 {
        (self.independent + u32::from(self.by_others)).max(1)
    }
}

#[derive(Default, Deserialize, Serialize)]
pub struct Archive {
    entries: FxHashMap<Id, (Rc<Optimum>, Arrivals)>,
    /// All entries, and those not yet checked. Best first.
    ranking: Vec<(Score, Id)>,
    unchecked: Vec<(Score, Id)>,
    next_id: Id,
    converged: usize,
    neighbours: Neighbours,
    has_continuum: bool,
}

impl Index<Id> for Archive {
    type Output = Rc<Optimum>;

    fn index(&self, id: Id) -> &Rc<Optimum> {
        &self.entries[&id].0
    }
}

impl Archive {
    pub fn len(&self) -> usize {
        self.ranking.len()
    }

    pub fn converged(&self) -> usize {
        self.converged
    }

    /// Whether any entry has ever stood for a ridge or a plateau.
    pub fn has_continuum(&self) -> bool {
        self.has_continuum
    }

    pub fn contains(&self, id: Id) -> bool {
        self.entries.contains_key(&id)
    }

    pub fn get(&self, rank: usize) -> Option<(Id, &Rc<Optimum>)> {
        self.ranking.get(rank).map(|&(_, id)| (id, &self[id]))
    }

    pub fn best(&self) -> Option<&Rc<Optimum>> {
        self.get(0).map(|(_, best)| best)
    }

    pub fn ranked(&self) -> impl Iterator<Item = (Id, &Rc<Optimum>)> {
        self.ids_from(0).map(|id| (id, &self[id]))
    }

    /// The entries from this rank down.
    pub fn ids_from(&self, rank: usize) -> impl Iterator<Item = Id> {
        self.ranking[rank.min(self.len())..].iter().map(|&(_, id)| id)
    }

    /// The entries that no check has judged, with their ranks. Best first.
    pub fn unchecked(&self) -> impl Iterator<Item = (usize, Id)> {
        self.unchecked
            .iter()
            .map(|entry| (self.ranking.partition_point(|other| other < entry), entry.1))
    }

    /// About how many entries tie for best: exactly, if their errors are alike.
    pub fn tied(&self, tolerance: Option<f64>) -> usize {
        let ties = |best: &Rc<Optimum>| {
            self.ranking.partition_point(|&(_, id)| self[id].ties(best, tolerance))
        };
        self.best().map_or(0, ties)
    }

    /// How far the middle one of the lesser entries lies above the best.
    pub fn usual_lag(&self, tolerance: Option<f64>) -> Option<f64> {
        let (middle, _) = self.ranking.get(self.tied(tolerance).midpoint(self.len()))?;
        middle.is_feasible().then(|| middle.value - self.ranking[0].0.value)
    }

    pub fn arrivals(&self, id: Id) -> Arrivals {
        self.entries[&id].1
    }

    /// Counts so many more independent searches as having ended at an entry, if it is still there.
    pub fn add_arrivals(&mut self, id: Id, count: u32) {
        self.entries.entry(id).and_modify(|(_, arrivals)| arrivals.independent += count);
    }

    pub fn add_survey(&mut self, id: Id) {
        self.entries.entry(id).and_modify(|(_, arrivals)| arrivals.surveys += 1);
    }

    pub fn insert(&mut self, mut optimum: Optimum, arrivals: Arrivals) -> Id {
        if !optimum.sample.gradients.is_empty() {
            optimum.sample = Rc::new(optimum.sample.without_derivatives());
        }
        let key = (optimum.score, self.next_id);
        self.next_id += 1;
        for list in
            [Some(&mut self.ranking), (!optimum.is_checked()).then_some(&mut self.unchecked)]
                .into_iter()
                .flatten()
        {
            list.insert(list.partition_point(|&other| other < key), key);
        }
        self.converged += usize::from(optimum.is_converged());
        self.has_continuum |= optimum.shape == Shape::Continuum;
        self.neighbours.insert(optimum.position(), key.1);
        self.entries.insert(key.1, (Rc::new(optimum), arrivals));
        key.1
    }

    pub fn remove(&mut self, id: Id) -> Option<(Rc<Optimum>, Arrivals)> {
        let (optimum, arrivals) = self.entries.remove(&id)?;
        for list in
            [Some(&mut self.ranking), (!optimum.is_checked()).then_some(&mut self.unchecked)]
                .into_iter()
                .flatten()
        {
            list.remove(list.partition_point(|&other| other < (optimum.score, id)));
        }
        self.neighbours.remove(optimum.position(), id);
        self.converged -= usize::from(optimum.is_converged());
        Some((optimum, arrivals))
    }

    /// The same entries, each changed by `change`.
    pub fn mapped(&self, change: impl Fn(Optimum) -> Optimum) -> Self {
        let mut mapped = Self { next_id: self.next_id, ..Self::default() };
        for (id, optimum) in self.ranked() {
            mapped.insert(change(Optimum::clone(optimum)), self.arrivals(id));
        }
        mapped
    }

    /// An entry at rest that draws the same curve as a fit's `sample`.
    pub fn with_curve_of(&self, sample: &Sample) -> Option<Id> {
        /// So many entries to each side of its value are compared.
        const NEAR: usize = 100;
        let rank = self.ranking.partition_point(|(score, _)| *score < sample.score);
        let mut near = self.ids_from(rank.saturating_sub(NEAR)).take(if sample.curve.is_empty() {
            0
        } else {
            2 * NEAR
        });
        near.find(|&id| self[id].is_at_rest() && self[id].sample.draws_curve_of(sample))
    }

    /// Whether there is an entry within `radius`. It reads no entry, which matters among thousands.
    pub fn has_within(&self, position: &[f64], radius: f64) -> bool {
        self.neighbours.nearest(position, radius, |_| true).is_some()
    }

    /// The nearest entry within `radius` that `accept` takes, and its distance.
    pub fn nearest(
        &self,
        position: &[f64],
        radius: f64,
        accept: impl Fn(&Optimum) -> bool,
    ) -> Option<(Id, Rc<Optimum>, f64)> {
        let (id, gap) = self.neighbours.nearest(position, radius, |id| accept(&self[id]))?;
        Some((id, self[id].clone(), gap))
    }
}
