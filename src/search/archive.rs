//! The optima found so far, by rank and by place.

use std::cell::Cell;
use std::rc::Rc;

use kdtree::KdTree;
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use crate::problem::{Sample, Score};
use crate::vector::squared_distance;

/// How a refinement ended.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize)]
pub enum Finish {
    Converged,
    /// Given up, because it was heading for a poor value.
    Abandoned,
    /// Stuck where slopes mislead: on a kink, in noise or among ripples.
    Rough,
}

#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Optimum {
    pub sample: Rc<Sample>,
    pub finish: Finish,
    /// The sample's score, or if refinement was abandoned the score that it was heading for.
    pub level: Score,
    /// How far the value may lie from the true optimum's.
    pub error: f64,
    /// How far the position may.
    pub radius: f64,
    /// The inverse of a typical curvature here, if known: a first step size for similar basins.
    pub softness: Option<f64>,
    /// What each constraint costs here: its Lagrange multiplier, if known.
    pub prices: Vec<f64>,
    /// At most how interesting it is as a place to scout from.
    pub interest: Cell<f64>,
}

impl Optimum {
    pub fn at(sample: Rc<Sample>, finish: Finish) -> Self {
        Self {
            finish,
            level: sample.score,
            error: 0.0,
            radius: 0.0,
            softness: None,
            prices: Vec::new(),
            interest: f64::INFINITY.into(),
            sample,
        }
    }

    pub fn position(&self) -> &[f64] {
        &self.sample.position
    }

    pub fn is_converged(&self) -> bool {
        self.finish == Finish::Converged
    }

    /// The difference in value that refinement and rounding leave unexplained.
    pub fn doubt(&self, other: &Self) -> f64 {
        self.error + other.error + 16.0 * f64::EPSILON * self.level.value.abs()
    }

    /// Whether the values agree within `tolerance`, or else within their errors.
    pub fn ties(&self, other: &Self, tolerance: Option<f64>) -> bool {
        let gap = (self.level.value - other.level.value).abs();
        let feasible = self.level.is_feasible() && other.level.is_feasible();
        feasible && gap <= tolerance.unwrap_or_else(|| self.doubt(other))
    }
}

/// Names an entry for as long as it stays unchanged.
pub type Id = u64;

#[derive(Default, Deserialize, Serialize)]
pub struct Archive {
    entries: FxHashMap<Id, Rc<Optimum>>,
    /// Best first.
    ranking: Vec<(Score, Id)>,
    next_id: Id,
    converged: usize,
    /// May still hold removed entries.
    #[serde(skip)]
    places: Option<KdTree<f64, Id, Vec<f64>>>,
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
        (0..self.len()).filter_map(|rank| self.get(rank))
    }

    pub fn best(&self) -> Option<&Rc<Optimum>> {
        self.get(0).map(|(_, best)| best)
    }

    /// How many entries rank before `level`.
    pub fn rank(&self, level: Score) -> usize {
        self.ranking.partition_point(|&(other, _)| other < level)
    }

    /// About how many entries tie for best: exactly, if their errors are alike.
    pub fn tied(&self, tolerance: Option<f64>) -> usize {
        let ties = |best: &Rc<Optimum>| {
            self.ranking.partition_point(|(_, id)| self.entries[id].ties(best, tolerance))
        };
        self.best().map_or(0, ties)
    }

    pub fn insert(&mut self, mut optimum: Optimum) {
        if !optimum.sample.derivatives.is_empty() {
            optimum.sample = Rc::new(optimum.sample.without_derivatives());
        }
        let id = self.next_id;
        self.next_id += 1;
        let rank = self.ranking.partition_point(|&(other, _)| other <= optimum.level);
        self.ranking.insert(rank, (optimum.level, id));
        self.converged += usize::from(optimum.is_converged());
        let position = optimum.position().to_vec();
        self.entries.insert(id, Rc::new(optimum));
        match &mut self.places {
            // Positions are finite and of one length, so adding cannot fail.
            Some(places) if places.size() < 2 * self.ranking.len() => {
                drop(places.add(position, id))
            }
            _ => self.reindex(),
        }
    }

    pub fn reindex(&mut self) {
        let Some(best) = self.best() else { return };
        let mut places = KdTree::new(best.position().len());
        for (id, optimum) in self.ranked() {
            let _ = places.add(optimum.position().to_vec(), id);
        }
        self.places = Some(places);
    }

    pub fn remove(&mut self, id: Id) {
        if let Some(optimum) = self.entries.remove(&id) {
            let rank = self.ranking.partition_point(|&entry| entry < (optimum.level, id));
            self.ranking.remove(rank);
            self.converged -= usize::from(optimum.is_converged());
        }
    }

    /// The nearest of the leading entries that `accept` takes, and its distance.
    pub fn nearest_of_best(
        &self,
        position: &[f64],
        accept: impl Fn(&Optimum) -> bool,
    ) -> Option<(Rc<Optimum>, f64)> {
        const LEADING: usize = 32;
        let leading = self.ranked().take(LEADING).filter(|(_, optimum)| accept(optimum));
        let gaps =
            leading.map(|(_, optimum)| (optimum, squared_distance(optimum.position(), position)));
        gaps.min_by(|a, b| a.1.total_cmp(&b.1))
            .map(|(optimum, square)| (optimum.clone(), square.sqrt()))
    }

    /// The nearest entry that `accept` takes, and its distance. Among equally near ones the oldest
    /// wins, so that the answer does not depend on how the index was built.
    pub fn nearest(
        &self,
        position: &[f64],
        accept: impl Fn(&Optimum) -> bool,
    ) -> Option<(Id, Rc<Optimum>, f64)> {
        let mut found: Option<(f64, Id)> = None;
        for (square, &id) in self.places.as_ref()?.iter_nearest(position, &squared_distance).ok()? {
            if found.is_some_and(|(nearest, _)| square > nearest) {
                break;
            }
            let accepted = self.entries.get(&id).is_some_and(|optimum| accept(optimum));
            if accepted && found.is_none_or(|(_, oldest)| id < oldest) {
                found = Some((square, id));
            }
        }
        found.map(|(square, id)| (id, self.entries[&id].clone(), square.sqrt()))
    }
}
