//! Tells a refiner early that it is heading for a known optimum, so that it can stop.

use std::cell::RefCell;
use std::rc::Rc;

use super::{Archive, Id};
use crate::problem::{Sample, Score};
use crate::search::local::{KnownOptima, Optimum, RefineOptions};
use crate::vector::{distance, dot, norm};

/// A cloud or a stalled descent this near a known optimum is taken to be at it. A twin that is nearer
/// still is left to the surveys of that optimum's surroundings, which work in finer units.
const NEAR: f64 = 1e-3;

/// The archive, as a refiner sees it.
pub struct Recognition<'a> {
    pub archive: &'a RefCell<Archive>,
    /// The refiner's unit along each axis, in the archive's. Empty if they are the same.
    pub units: Vec<f64>,
    /// Whether the refiner's start owes nothing to the known optima, so that arriving is evidence.
    pub is_independent: bool,
}

impl Recognition<'_> {
    fn unit(&self, axis: usize) -> f64 {
        self.units.get(axis).copied().unwrap_or(1.0)
    }

    /// An entry's position in the refiner's units.
    fn position_of(&self, known: &Optimum) -> Vec<f64> {
        known.position().iter().enumerate().map(|(axis, z)| z / self.unit(axis)).collect()
    }

    /// The nearest entry that `accept` takes, if it lies within `radius`, and the way from it.
    fn nearest(
        &self,
        position: &[f64],
        radius: f64,
        accept: impl Fn(&Optimum) -> bool,
    ) -> Option<(Id, Rc<Optimum>, Vec<f64>)> {
        let (id, known, _) = match self.units.iter().copied().reduce(f64::max) {
            None => self.archive.borrow().nearest(position, radius, accept)?,
            Some(largest) => {
                let outer: Vec<f64> =
                    position.iter().zip(&self.units).map(|(z, unit)| z * unit).collect();
                self.archive.borrow().nearest(&outer, radius * largest, accept)?
            }
        };
        let way: Vec<f64> =
            position.iter().zip(self.position_of(&known)).map(|(z, known)| z - known).collect();
        (norm(&way) <= radius).then_some((id, known, way))
    }

    /// How far the value must have risen at the end of `way`, if the curvature that was measured at
    /// `known` holds there. From afar, a rippled funnel is a quadratic bowl too, but a flatter one.
    fn least_height(&self, known: &Optimum, way: &[f64]) -> f64 {
        let errors = way.iter().zip(&known.position_error).enumerate();
        let errors = errors
            .map(|(axis, (d, error))| (d * self.unit(axis) / error).abs())
            .fold(0.0, f64::max);
        let is_measured = known.is_converged()
            && !known.is_root
            && !known.is_sampled
            && known.multipliers.is_empty();
        if is_measured && errors.is_finite() { known.value_error * errors * errors } else { 0.0 }
    }

    fn arrive(&self, id: Id) {
        self.archive.borrow_mut().add_arrivals(id, self.is_independent.into());
    }
}

impl KnownOptima for Recognition<'_> {
    /// In a quadratic bowl of any shape, a point's height is half of what its slope predicts on the
    /// way to the bottom.
    fn record_if_in_known_bowl(&self, sample: &Sample) -> bool {
        /// Further from an optimum, the test is passed by chance too often.
        const RADIUS: f64 = 0.03;
        /// The slope must point at the optimum by this cosine. Without that, a point whose slope lies
        /// almost wholly along other axes can pass the test of height for the wrong one of two twins.
        const LEAST_COSINE: f64 = 0.01;
        /// More stops descents sooner, and mistakes more neighbours for the known optimum.
        const MISFIT: f64 = 0.1;
        let bowl = self.nearest(&sample.position, RADIUS, |_| true).filter(|(_, known, way)| {
            let slope = sample.gradient(0).unwrap_or_default();
            let (predicted, height) = (dot(slope, way), sample.score.value - known.score.value);
            known.is_at_rest()
                && height >= self.least_height(known, way)
                && predicted > LEAST_COSINE * norm(slope) * norm(way)
                && (2.0 * height - predicted).abs() < MISFIT * predicted
        });
        bowl.map(|(id, ..)| self.arrive(id)).is_some()
    }

    fn is_nearing_best(
        &self,
        origin: &[f64],
        centre: &[f64],
        spread: f64,
        options: &RefineOptions,
    ) -> bool {
        /// Among thousands of ties, looking at all would take longer than the cloud does.
        const MOST_WATCHED: usize = 32;
        /// A cloud that avoids the best is given up with this share of its way to one left.
        const WAY_LEFT: f64 = 0.4;
        let archive = self.archive.borrow();
        let leading = archive.ranked().take(MOST_WATCHED).map(|(_, known)| known);
        let best = leading.take_while(|known| known.score <= Score::feasible(options.cutoff));
        best.filter(|known| known.is_at_rest()).any(|known| {
            let position = self.position_of(known);
            let gap = distance(&position, centre);
            gap + spread < NEAR
                || (options.avoids_best && gap < WAY_LEFT * distance(&position, origin))
        })
    }

    fn is_in_territory(&self, origin: &[f64], here: &Sample, options: &RefineOptions) -> bool {
        /// The share of its way that may be left is that which one descent in so many passes by chance.
        const BY_CHANCE: f64 = 100.0;
        const MOST_LEFT: f64 = 0.6;
        /// The territory reaches this share of the way to the next best optimum.
        const TERRITORY: f64 = 0.4;
        /// Until so many searches have reached an optimum, descents go on to it and count as evidence.
        const LEAST_ARRIVALS: u32 = 2;
        let is_best =
            |known: &Optimum| known.is_at_rest() && known.score <= Score::feasible(options.cutoff);
        let Some((id, known, way)) =
            self.nearest(&here.position, distance(origin, &here.position), is_best)
        else {
            return false;
        };
        let left = BY_CHANCE.powf(-1.0 / way.len() as f64).min(MOST_LEFT);
        let is_other =
            |other: &Optimum| is_best(other) && other.sample.number != known.sample.number;
        let position = self.position_of(&known);
        here.score > known.score
            && self.archive.borrow().arrivals(id).count() >= LEAST_ARRIVALS
            && norm(&way) < left * distance(origin, &position)
            && self.nearest(&position, norm(&way) / TERRITORY, is_other).is_none()
    }

    fn record_if_at_known(&self, end: &Optimum) -> bool {
        let is_as_good = |known: &Optimum| known.is_at_rest() && known.score <= end.score;
        self.nearest(end.position(), NEAR, is_as_good).map(|(id, ..)| self.arrive(id)).is_some()
    }
}
