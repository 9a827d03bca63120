//! The points that nothing scored so far dominates, grouped in the pieces on which they were traced.

use std::rc::Rc;

use nalgebra::{DMatrix, DVector};
use rand::Rng;
use rand::seq::IndexedRandom;
use serde::{Deserialize, Serialize};

use super::tracing::Piece;
use crate::limits;
use crate::pareto::{Place, place};
use crate::problem::Sample;
use crate::vector::{add_scaled, difference, distance, extent, squared_distance};

/// A gain in one objective that costs others over so many times as much is no trade-off.
const STEEPEST_TRADE: f64 = 1e9;
/// A gain of this share of the ranges is news.
pub const NEWS: f64 = 1e-3;

#[derive(Clone, Deserialize, Serialize)]
pub struct Member {
    pub sample: Rc<Sample>,
    /// Its objectives, in units of their ranges.
    pub place: Place,
    /// Without one it is loose: found by chance, and not refined.
    pub piece: Option<usize>,
    pub is_exact: bool,
    /// Whether the search has gone on from it.
    pub is_spent: bool,
    /// Whether it is loose, and has beaten a traced point or is the best in one objective.
    pub is_promising: bool,
    /// The share of a whole step that the next one from here takes.
    pub step_share: f64,
    /// If it is loose: by how much it is ahead of every traced point in some objective, and how far from them.
    lead: f64,
    gap: f64,
}

impl Member {
    fn new(sample: Rc<Sample>, place: Place, piece: Option<usize>) -> Self {
        Self {
            sample,
            place,
            piece,
            is_exact: false,
            is_spent: false,
            is_promising: false,
            step_share: 1.0,
            lead: f64::INFINITY,
            gap: f64::INFINITY,
        }
    }

    fn compare_with_traced(&mut self, traced: &Place, objectives: usize) {
        self.lead = self.lead.min(lag(traced, &self.place, objectives));
        self.gap = self.gap.min(distance(traced, &self.place));
    }
}

#[derive(Default, Deserialize, Serialize)]
pub struct Archive {
    pub members: Vec<Member>,
    pub pieces: Vec<Piece>,
    pub objectives: usize,
    /// The unit of each objective: about its range over the front.
    pub ranges: Place,
    /// The worst place of the front in each objective.
    nadir: Place,
    /// The distance between places at which tracing ends, and the one that suits a front of full dimension.
    pub finest: f64,
    pub usual_finest: f64,
    /// About the size of the pieces among the positions, once they span the ranges.
    pub width: f64,
    /// A smaller gain may be rounding.
    pub margin: f64,
    /// On a lattice no point is refined, and every one is kept.
    pub is_lattice: bool,
    /// How often the front has changed noticeably, and how often of those tracing had fallen short.
    pub news: u64,
    pub upsets: u64,
}

/// The most by which `own` is worse than `other` in any of so many objectives.
pub fn lag(own: &Place, other: &Place, objectives: usize) -> f64 {
    (0..objectives).fold(f64::MIN, |most, i| most.max(own[i] - other[i]))
}

impl Archive {
    /// The first `samples` give the objectives their units.
    pub fn new(samples: &[Rc<Sample>], objectives: usize, finest: f64, is_lattice: bool) -> Self {
        /// Refined twins differ by less than the first; sums that are taken in another order, by the second.
        const MARGINS: (f64, f64) = (1e-7, 1e-13);
        let range = |i: usize| {
            let (low, high) =
                extent(samples.iter().filter_map(|sample| sample.objectives.get(i).copied()));
            [high - low, low.abs()]
                .into_iter()
                .find(|range| (1e-300..1e300).contains(range))
                .unwrap_or(1.0)
        };
        let margin = if is_lattice { MARGINS.1 } else { MARGINS.0 };
        Self {
            objectives,
            ranges: std::array::from_fn(range),
            finest,
            usual_finest: finest,
            nadir: [f64::MIN; limits::OBJECTIVES],
            width: 1.0,
            margin,
            is_lattice,
            ..Self::default()
        }
    }

    pub fn place(&self, sample: &Sample) -> Place {
        place(sample.objectives.iter().zip(self.ranges).map(|(value, range)| value / range))
    }

    pub fn of(&self, piece: usize) -> impl Iterator<Item = &Member> + Clone {
        self.members.iter().filter(move |member| member.piece == Some(piece))
    }

    pub fn traced(&self) -> impl Iterator<Item = &Member> + Clone {
        self.members.iter().filter(|member| member.piece.is_some())
    }

    /// The best member in each objective.
    pub fn ends(&self) -> impl Iterator<Item = &Member> {
        (0..self.objectives)
            .filter_map(|i| self.members.iter().min_by(|a, b| a.place[i].total_cmp(&b.place[i])))
    }

    /// Of so many drawn `among` some members, the one with the fewest others about its place.
    pub fn loneliest<'a>(
        &self,
        among: &[&'a Member],
        drawn: usize,
        rng: &mut impl Rng,
    ) -> Option<&'a Member> {
        /// In finest spacings.
        const CROWD: f64 = 3.0;
        let crowding = |own: &&Member| {
            let is_near = |other: &&Member| {
                squared_distance(&own.place, &other.place) < (CROWD * self.finest).powi(2)
            };
            self.members.iter().filter(is_near).count()
        };
        among.sample(rng, drawn).copied().min_by_key(crowding)
    }

    pub fn nearest(&self, piece: usize, place: &Place) -> Option<&Member> {
        let gaps = self.of(piece).map(|member| (squared_distance(&member.place, place), member));
        gaps.min_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, member)| member)
    }

    /// By how much `a` beats `b` in all objectives together, if it does.
    fn gain(&self, a: &Place, b: &Place) -> Option<f64> {
        let (loss, gain) = (0..self.objectives)
            .fold((f64::MIN, 0.0), |(loss, gain), i| (loss.max(a[i] - b[i]), gain + (b[i] - a[i])));
        let allowed = if self.is_lattice { self.margin } else { gain / STEEPEST_TRADE };
        (gain > self.margin * self.objectives as f64 && loss <= allowed).then_some(gain)
    }

    /// Whether a rough point of a twin stays, though a point elsewhere has this `gain` on it. It would
    /// tie once refined.
    fn is_spared(&self, rough: &Sample, piece: Option<usize>, other: &Sample, gain: f64) -> bool {
        /// As a share of the finest spacing.
        const ROUGHNESS: f64 = 0.3;
        gain < ROUGHNESS * self.finest
            && piece.is_some_and(|piece| self.pieces.get(piece).is_some_and(|piece| piece.is_twin))
            && self.are_apart(rough, other)
    }

    /// Whether two points at about one place of the front belong to different sets.
    pub fn are_apart(&self, a: &Sample, b: &Sample) -> bool {
        /// As a share of the width.
        const NEARBY: f64 = 0.1;
        distance(&a.position, &b.position) > NEARBY * self.width
    }

    /// By how much a sample at this place beats a member, if it does.
    fn gain_on(&self, member: &Member, sample: &Sample, place: &Place) -> Option<f64> {
        self.gain(place, &member.place).filter(|&gain| {
            member.is_exact || !self.is_spared(&member.sample, member.piece, sample, gain)
        })
    }

    /// Whether it is feasible, and no member beats it. It may be a rough point of a `piece`.
    pub fn admits(&self, sample: &Sample, piece: Option<usize>) -> bool {
        let place = self.place(sample);
        let allows = |member: &Member| {
            self.gain(&member.place, &place)
                .is_none_or(|gain| self.is_spared(sample, piece, &member.sample, gain))
        };
        sample.score.is_feasible() && self.members.iter().all(allows)
    }

    /// By how much all of its objectives would have to improve for nothing to dominate it.
    pub fn shortfall(&self, sample: &Sample) -> f64 {
        let place = self.place(sample);
        self.members
            .iter()
            .map(|member| -lag(&member.place, &place, self.objectives))
            .fold(0.0, f64::max)
    }

    /// How much a loose member adds to the traced points. Beyond the nadir, one that is hardly ahead of them
    /// adds nothing, however far away it is: it is likely just unrefined.
    pub fn novelty(&self, member: &Member) -> f64 {
        /// Distance alone counts for this share.
        const OF_GAP: f64 = 0.4;
        let is_inside = lag(&member.place, &self.nadir, self.objectives) <= 0.0;
        member.lead.max(if is_inside { OF_GAP * member.gap } else { 0.0 })
    }

    /// The members that make up the front: those traced, and the loose ones that add to them.
    pub fn front(&self) -> Vec<&Member> {
        let adds = |member: &&Member| {
            member.piece.is_some()
                || (member.is_promising && member.is_spent)
                || self.novelty(member) > self.finest / 2.0
        };
        self.members.iter().filter(adds).collect()
    }

    fn push(&mut self, mut member: Member) {
        let objectives = self.objectives;
        match member.piece {
            Some(_) => self
                .members
                .iter_mut()
                .filter(|other| other.piece.is_none())
                .for_each(|loose| loose.compare_with_traced(&member.place, objectives)),
            None => self
                .traced()
                .for_each(|traced| member.compare_with_traced(&traced.place, objectives)),
        }
        self.members.push(member);
    }

    /// The position on a piece for a place, as the blend of nearby members whose places blend to about that.
    pub fn predict(&self, piece: usize, place: &Place) -> Option<Vec<f64>> {
        /// More favours the nearest members over a close fit.
        const CAUTION: f64 = 0.01;
        let mut near: Vec<_> =
            self.of(piece).map(|member| (squared_distance(&member.place, place), member)).collect();
        near.sort_by(|a, b| a.0.total_cmp(&b.0));
        near.truncate(2 * self.objectives);
        let offsets =
            DMatrix::from_fn(self.objectives, near.len(), |i, k| near[k].1.place[i] - place[i]);
        let penalties =
            DVector::from_fn(near.len(), |k, _| CAUTION * near[k].0 * near[k].0 / near[0].0);
        let weights = (offsets.tr_mul(&offsets) + DMatrix::from_diagonal(&penalties))
            .cholesky()?
            .solve(&DVector::repeat(near.len(), 1.0));
        let origin = &near.first()?.1.sample.position;
        let mut position = origin.clone();
        for ((_, member), weight) in near.iter().zip(&weights) {
            add_scaled(
                &mut position,
                weight / weights.sum(),
                &difference(&member.sample.position, origin),
            );
        }
        position.iter().all(|z| z.is_finite()).then_some(position)
    }

    /// Keeps a point as a seed, though it adds nothing to the front.
    pub fn nominate(&mut self, sample: Rc<Sample>) {
        self.push(Member {
            is_promising: true,
            ..Member::new(sample.clone(), self.place(&sample), None)
        });
    }

    /// Adds a point to a piece, unless it is beaten.
    pub fn add(&mut self, sample: Rc<Sample>, piece: usize, is_exact: bool) -> bool {
        let place = self.place(&sample);
        if !self.admits(&sample, (!is_exact).then_some(piece)) {
            return false;
        }
        let mut members = std::mem::take(&mut self.members);
        let is_replaced = |member: &Member| {
            member.sample.point == sample.point && member.piece.is_none_or(|own| own == piece)
        };
        members.retain(|member| {
            self.gain_on(member, &sample, &place).is_none() && !is_replaced(member)
        });
        self.members = members;
        self.push(Member { is_exact, ..Member::new(sample, place, Some(piece)) });
        true
    }

    /// Takes in any feasible point. One that improves slightly on a traced point nearby takes its place.
    pub fn offer(&mut self, sample: &Sample) {
        /// As shares of the finest spacing: a loose point must be this far ahead of all others, and an heir
        /// no further than this.
        const LEAST_LEAD: f64 = 0.1;
        const MOST_INHERITED_GAIN: f64 = 3.0;
        /// A gain within this share of it is what polishing would bring too.
        const ROUGH_GAIN: f64 = 0.2;
        /// A gain of so many margins slides along the front's steep end, and leaves a point exact.
        const STILL_EXACT: f64 = 100.0;
        /// A smaller gain is not worth a new piece.
        const SLIGHT: f64 = 1e-4;
        let (place, mut ties, mut beaten) = (self.place(sample), 0, Vec::new());
        let (mut lead, mut squared_gap, mut ideal) =
            (f64::INFINITY, f64::INFINITY, [f64::INFINITY; limits::OBJECTIVES]);
        for (index, member) in self.members.iter().enumerate().rev() {
            let ahead = lag(&member.place, &place, self.objectives);
            if let Some(gain) = self.gain_on(member, sample, &place) {
                beaten.push((index, gain));
            } else if ahead < self.finest
                && (self.gain(&member.place, &place).is_some()
                    || member.sample.point == sample.point)
            {
                return;
            } else {
                (lead, squared_gap) =
                    (lead.min(ahead), squared_gap.min(squared_distance(&member.place, &place)));
                ideal = std::array::from_fn(|i| ideal[i].min(member.place[i]));
                ties += usize::from(ahead <= self.margin);
            }
        }
        let traced = || {
            beaten
                .iter()
                .map(|&(index, gain)| (&self.members[index], gain))
                .filter(|(member, _)| member.piece.is_some())
        };
        let gain = traced().map(|(_, gain)| gain).fold(0.0, f64::max);
        let is_near = |(member, _): &(&Member, f64)| !self.are_apart(&member.sample, sample);
        let forebear = traced()
            .find(is_near)
            .filter(|_| gain < MOST_INHERITED_GAIN * self.finest)
            .map(|(member, _)| member);
        let is_far = squared_gap > self.finest * self.finest;
        let is_new_end = is_far && lag(&ideal, &place, self.objectives) > STEEPEST_TRADE.recip();
        let loose = beaten
            .iter()
            .filter(|(_, gain)| *gain < SLIGHT)
            .map(|&(index, _)| &self.members[index])
            .find(|member| member.piece.is_none());
        let is_promising = forebear.is_none()
            && (gain > 0.0 || is_new_end || loose.is_some_and(|member| member.is_promising));
        let was_tried =
            loose.map_or(is_promising && !is_new_end && gain < SLIGHT, |member| member.is_spent);
        let fills_gap = is_far && lag(&place, &self.nadir, self.objectives) <= 0.0;
        let (piece, is_spent, is_exact) = forebear.map_or((None, was_tried, false), |member| {
            (member.piece, member.is_spent, member.is_exact && gain < STILL_EXACT * self.margin)
        });
        let is_kept = if self.is_lattice {
            ties < limits::SETS
        } else {
            is_promising || fills_gap || piece.is_some() || lead > LEAST_LEAD * self.finest
        };
        self.upsets += u64::from(gain > NEWS || (is_kept && self.is_lattice));
        let is_gain = gain > NEWS.max(ROUGH_GAIN * self.finest);
        self.news += u64::from(is_gain || (is_kept && (self.is_lattice || lead > self.finest)));
        beaten.into_iter().for_each(|(index, _)| drop(self.members.remove(index)));
        if is_kept {
            self.push(Member {
                is_exact,
                is_spent,
                is_promising,
                ..Member::new(sample.without_derivatives().into(), place, piece)
            });
        }
    }

    /// The size of a front among the positions, were it to span ranges that are scaled by `factors`.
    fn width_of(&self, front: &[&Member], factors: Place) -> f64 {
        let is_traced = self.traced().next().is_some();
        let counted = || front.iter().filter(|member| member.piece.is_some() || !is_traced);
        let span = |figure: &dyn Fn(&Member) -> f64| {
            let (low, high) = extent(counted().map(|member| figure(member)));
            high - low
        };
        let axes = front.first().map_or(0, |member| member.sample.position.len());
        let width =
            (0..axes).map(|axis| span(&|own| own.sample.position[axis])).fold(0.0, f64::hypot);
        let covered = (0..self.objectives)
            .map(|i| span(&|own| own.place[i]) / factors[i])
            .fold(0.0, f64::max);
        if width > 0.0 && covered > 0.0 {
            (width / covered).min(width.max(1.0))
        } else {
            self.width
        }
    }

    /// Measures the ranges again, and takes them on if one has changed by more than `tolerance`. Under a
    /// tolerance, they do not shrink while a piece is still growing.
    pub fn rescale(&mut self, tolerance: f64) {
        /// A range below this share of the values is rounding, so the front is one point in that objective.
        const POINT: f64 = 1e-10;
        /// One measurement shrinks a range to no less than this share.
        const MOST_SHRINKING: f64 = 1e-7;
        /// If a range shrinks to this share, the pieces have holes again.
        const MUCH_SMALLER: f64 = 0.75;
        let is_growing = tolerance > 0.0 && self.traced().any(|member| !member.is_spent);
        let (front, least) = (self.front(), if is_growing { 1.0 } else { MOST_SHRINKING });
        let factor = |i: usize| {
            let (low, high) = extent(front.iter().map(|member| member.place[i]));
            let is_spread = high - low > (POINT * low.abs()).max(self.margin)
                && (high - low) * self.ranges[i] < 1e300;
            is_spread.then(|| (high - low).max(least))
        };
        // An objective in which the front is one point so far shrinks with the others.
        let usual = (0..self.objectives)
            .filter_map(factor)
            .reduce(f64::max)
            .map_or(1.0, |largest| largest.min(1.0));
        let factors: Place =
            std::array::from_fn(
                |i| if i < self.objectives { factor(i).unwrap_or(usual) } else { 1.0 },
            );
        let width = self.width_of(&front, factors);
        self.nadir = std::array::from_fn(|i| extent(front.iter().map(|member| member.place[i])).1);
        self.width = width;
        if factors.iter().all(|factor| (factor - 1.0).abs() <= tolerance) {
            return;
        }
        self.ranges = std::array::from_fn(|i| self.ranges[i] * factors[i]);
        let has_holes = extent(factors).0 < MUCH_SMALLER;
        self.nadir = std::array::from_fn(|i| self.nadir[i] / factors[i]);
        self.finest = if has_holes { self.usual_finest } else { self.finest };
        for member in std::mem::take(&mut self.members) {
            let is_spent = member.is_spent && (!has_holes || member.piece.is_none());
            self.push(Member {
                place: self.place(&member.sample),
                is_spent,
                lead: f64::INFINITY,
                gap: f64::INFINITY,
                ..member
            });
        }
        self.pieces.iter_mut().for_each(|piece| piece.rescale(factors, has_holes, self.objectives));
    }
}
