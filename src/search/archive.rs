//! The optima found so far, by rank and by place.

use std::cell::Cell;
use std::rc::Rc;

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use super::places::Places;
use crate::problem::{Sample, Score};

/// A refiner's probes around its optimum stay within this distance.
pub const SAME_PLACE: f64 = 1e-3;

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
    /// Whether it may be no optimum after all, and so is listed only if it ties for best.
    pub doubtful: bool,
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
    pub trail: Cell<Trail>,
}

/// What scouts know of an optimum as a place to hop from.
#[derive(Clone, Copy, Debug, Deserialize, Serialize)]
pub struct Trail {
    /// At most the distance to the nearest better optimum.
    pub isolation: f64,
    /// Hops from here, and fruitless ones that led here.
    pub hops: usize,
    /// About the spread at which a hop reaches a neighbouring basin.
    pub stride: Option<f64>,
}

impl Trail {
    pub const NEW: Self = Self { isolation: f64::INFINITY, hops: 0, stride: None };
}

impl Optimum {
    pub fn at(sample: Rc<Sample>, finish: Finish) -> Self {
        Self {
            finish,
            doubtful: false,
            level: sample.score,
            error: 0.0,
            radius: 0.0,
            softness: None,
            prices: Vec::new(),
            trail: Trail::NEW.into(),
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
    places: Places,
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
        self.ranked_from(0)
    }

    pub fn ranked_from(&self, rank: usize) -> impl Iterator<Item = (Id, &Rc<Optimum>)> {
        (rank..self.len()).filter_map(|rank| self.get(rank))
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
        self.places.insert(optimum.position(), id);
        self.entries.insert(id, Rc::new(optimum));
    }

    pub fn remove(&mut self, id: Id) {
        if let Some(optimum) = self.entries.remove(&id) {
            let rank = self.ranking.partition_point(|&entry| entry < (optimum.level, id));
            self.ranking.remove(rank);
            self.places.remove(optimum.position(), id);
            self.converged -= usize::from(optimum.is_converged());
        }
    }

    /// Whether there is an entry at this place. It reads no entry, which matters among thousands.
    pub fn holds(&self, position: &[f64]) -> bool {
        self.places.nearest(position, SAME_PLACE, |_| true).is_some()
    }

    /// The nearest entry within `radius` that `accept` takes, and its distance.
    pub fn nearest(
        &self,
        position: &[f64],
        radius: f64,
        accept: impl Fn(&Optimum) -> bool,
    ) -> Option<(Id, Rc<Optimum>, f64)> {
        let (id, gap) = self.places.nearest(position, radius, |id| accept(&self.entries[&id]))?;
        Some((id, self.entries[&id].clone(), gap))
    }
}
