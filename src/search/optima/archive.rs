//! The optima found so far, by rank and by place.

use std::ops::Index;
use std::rc::Rc;

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use super::Neighbours;
use crate::problem::Score;
use crate::search::local::{Optimum, SAME_PLACE};

/// Names an entry for as long as it stays unchanged.
pub type Id = u64;

#[derive(Default, Deserialize, Serialize)]
pub struct Archive {
    entries: FxHashMap<Id, Rc<Optimum>>,
    /// Best first.
    ranking: Vec<(Score, Id)>,
    next_id: Id,
    converged: usize,
    neighbours: Neighbours,
    pub has_ridge: bool,
}

impl Index<Id> for Archive {
    type Output = Rc<Optimum>;

    fn index(&self, id: Id) -> &Rc<Optimum> {
        &self.entries[&id]
    }
}

impl Archive {
    pub fn len(&self) -> usize {
        self.ranking.len()
    }

    pub fn converged(&self) -> usize {
        self.converged
    }

    pub fn get(&self, rank: usize) -> Option<(Id, &Rc<Optimum>)> {
        self.ranking.get(rank).map(|&(_, id)| (id, &self.entries[&id]))
    }

    pub fn ranked(&self) -> impl Iterator<Item = (Id, &Rc<Optimum>)> {
        self.ids_from(0).map(|id| (id, &self[id]))
    }

    /// The entries from this rank down.
    pub fn ids_from(&self, rank: usize) -> impl Iterator<Item = Id> {
        self.ranking.iter().skip(rank).map(|&(_, id)| id)
    }

    pub fn contains(&self, id: Id) -> bool {
        self.entries.contains_key(&id)
    }

    pub fn best(&self) -> Option<&Rc<Optimum>> {
        self.get(0).map(|(_, best)| best)
    }

    /// How many entries rank before `score`.
    pub fn rank(&self, score: Score) -> usize {
        self.ranking.partition_point(|&(other, _)| other < score)
    }

    /// About how many entries tie for best: exactly, if their errors are alike.
    pub fn tied(&self, tolerance: Option<f64>) -> usize {
        let ties = |best: &Rc<Optimum>| {
            self.ranking.partition_point(|(_, id)| self.entries[id].ties(best, tolerance))
        };
        self.best().map_or(0, ties)
    }

    pub fn insert(&mut self, mut optimum: Optimum) -> Id {
        if !optimum.sample.gradients.is_empty() {
            optimum.sample = Rc::new(optimum.sample.without_derivatives());
        }
        let id = self.next_id;
        self.next_id += 1;
        let rank = self.ranking.partition_point(|&(other, _)| other <= optimum.score);
        self.ranking.insert(rank, (optimum.score, id));
        self.converged += usize::from(optimum.is_converged());
        self.neighbours.insert(optimum.position(), id);
        self.entries.insert(id, Rc::new(optimum));
        id
    }

    pub fn remove(&mut self, id: Id) {
        if let Some(optimum) = self.entries.remove(&id) {
            let rank = self.ranking.partition_point(|&entry| entry < (optimum.score, id));
            self.ranking.remove(rank);
            self.neighbours.remove(optimum.position(), id);
            self.converged -= usize::from(optimum.is_converged());
        }
    }

    /// Whether there is an entry at this place. It reads no entry, which matters among thousands.
    pub fn holds(&self, position: &[f64]) -> bool {
        self.neighbours.nearest(position, SAME_PLACE, |_| true).is_some()
    }

    /// The nearest entry within `radius` that `accept` takes, and its distance.
    pub fn nearest(
        &self,
        position: &[f64],
        radius: f64,
        accept: impl Fn(&Optimum) -> bool,
    ) -> Option<(Id, Rc<Optimum>, f64)> {
        let (id, gap) =
            self.neighbours.nearest(position, radius, |id| accept(&self.entries[&id]))?;
        Some((id, self.entries[&id].clone(), gap))
    }
}
