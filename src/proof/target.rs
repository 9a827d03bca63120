//! What is to be proved: that no point is better than these optima, and none as good lies elsewhere.

use super::examine::Examiner;
use super::frontier::Node;
use super::{Interval, Prover, Region};
use crate::vector::squared_distance;

/// A value is proved once its bound is within this of it, or within this share if it is above 1.
const VALUE_TOLERANCE: f64 = 1e-6;

/// An optimum that ties for best.
pub struct KnownOptimum {
    pub point: Vec<f64>,
    /// How far the true optimum may lie from it, by coordinate.
    pub errors: Vec<f64>,
    /// Any numbers keep the proof true. The optimum's Lagrange multipliers make it short.
    pub multipliers: Vec<f64>,
}

#[derive(Default)]
pub struct Target {
    /// The best value, which is infinite if no point is feasible; and the highest that ties with it.
    pub value: f64,
    pub cut: f64,
    /// By how much each constraint may be missed.
    pub tolerances: Vec<f64>,
    /// Whether only points at which the residuals vanish can tie.
    pub is_root: bool,
    /// Whether a best optimum stands for a ridge, which no box could hold.
    pub has_continuum: bool,
    pub(super) known: Vec<KnownOptimum>,
    /// Each one's neighbourhood, in the order of the first coordinate; and the widest of their first sides.
    pub(super) regions: Vec<Region>,
    widest: f64,
}

impl Target {
    pub fn new(value: f64, cut: f64) -> Self {
        Self { value, cut, ..Self::default() }
    }

    /// Gives each optimum a region: a box so small that it stands for that one optimum.
    pub fn with_optima(mut self, prover: &Prover, mut known: Vec<KnownOptimum>) -> Self {
        /// A side reaches so many errors each way, and this share of its size. Less takes more boxes.
        const ERRORS: f64 = 100.0;
        const SHARE: f64 = 1e-7;
        /// A root is tried for being the only one within so many times that.
        const GROWTHS: [f64; 4] = [1e3, 1e2, 1e1, 1.0];
        known.sort_by(|a, b| a.point[0].total_cmp(&b.point[0]));
        let mut examiner = Examiner::new(prover, &self);
        let region = |own: &KnownOptimum| {
            let sides = |growth: f64| -> Vec<Interval> {
                let side = |(at, &x): (usize, &f64)| {
                    let reach = growth
                        * (ERRORS * own.errors[at]).max(SHARE * x.abs().max(prover.scales[at]));
                    if prover.discrete.contains(&at) {
                        Interval::point(x)
                    } else {
                        Interval::new(x - reach, x + reach)
                    }
                };
                own.point.iter().enumerate().map(side).collect()
            };
            let unique = GROWTHS
                .into_iter()
                .filter(|_| self.is_root)
                .map(sides)
                .find(|sides| examiner.has_one_root(sides));
            let is_unique = unique.is_some();
            Region {
                sides: unique
                    .unwrap_or_else(|| sides(1.0))
                    .into_iter()
                    .zip(&prover.whole)
                    .map(|(side, whole)| side.meet(*whole))
                    .collect(),
                is_unique,
            }
        };
        self.regions = known.iter().map(region).collect();
        self.widest = self.regions.iter().map(|region| region.sides[0].width()).fold(0.0, f64::max);
        Self { known, ..self }
    }

    /// A bound at or above this proves the value.
    pub fn floor(&self) -> f64 {
        if self.value.is_finite() {
            self.value - VALUE_TOLERANCE * self.value.abs().max(1.0)
        } else {
            f64::INFINITY
        }
    }

    /// The place of a region that holds the whole box.
    pub fn region_of(&self, sides: &[Interval]) -> Option<usize> {
        let first =
            self.known.partition_point(|known| known.point[0] < sides[0].high - 2.0 * self.widest);
        let near = (first..self.known.len())
            .take_while(|&at| self.known[at].point[0] <= sides[0].low + 2.0 * self.widest);
        near.into_iter().find(|&at| self.regions[at].holds(sides))
    }

    /// Whether nothing more needs to be known of a box.
    pub(super) fn encloses(&self, node: &Node) -> bool {
        node.bound >= self.floor() && self.region_of(&node.sides).is_some()
    }

    pub(super) fn nearest(&self, point: &[f64]) -> Option<&KnownOptimum> {
        /// Among thousands, looking at all would take longer than the box does.
        const MOST_COMPARED: usize = 32;
        let first = self
            .known
            .partition_point(|known| known.point[0] < point[0])
            .saturating_sub(MOST_COMPARED / 2);
        let gap = |known: &&KnownOptimum| squared_distance(&known.point, point);
        self.known[first..].iter().take(MOST_COMPARED).min_by(|a, b| gap(a).total_cmp(&gap(b)))
    }
}
