//! Tells a refiner early that it is heading for a known optimum, so that it can stop.

use std::cell::RefCell;

use super::Archive;
use crate::problem::{Sample, Score};
use crate::search::local::{KnownOptima, Optimum, RefineOptions, SAME_PLACE};
use crate::vector::{difference, distance, dot, norm};

impl KnownOptima for RefCell<Archive> {
    /// In a quadratic bowl of any shape, a point's height is half of what its slope predicts on the
    /// way to the bottom.
    fn bowl_holds(&self, sample: &Sample) -> bool {
        /// Further from an optimum, the test is passed by chance too often.
        const RADIUS: f64 = 0.03;
        /// The slope must point at the optimum by this cosine. A point that is exact along the way
        /// from a twin has the height of one in that twin's bowl.
        const LEAST_COSINE: f64 = 0.01;
        /// More stops descents sooner, and mistakes more neighbours for the known optimum.
        const MISFIT: f64 = 0.1;
        let nearest = self.borrow().nearest(&sample.position, RADIUS, |_| true);
        nearest.is_some_and(|(_, known, _)| {
            let way = difference(&sample.position, known.position());
            let slope = sample.gradient(0).unwrap_or_default();
            let (predicted, height) = (dot(slope, &way), sample.score.value - known.score.value);
            known.is_converged()
                && predicted > LEAST_COSINE * norm(slope) * norm(&way)
                && (2.0 * height - predicted).abs() < MISFIT * predicted
        })
    }

    fn draws_cloud(
        &self,
        origin: &[f64],
        centre: &[f64],
        spread: f64,
        options: &RefineOptions,
    ) -> bool {
        /// Among thousands of ties, looking at all would take longer than the cloud does.
        const MOST_WATCHED: usize = 32;
        /// A cloud that avoids the best is given up with this share of its way to one left.
        const WAY_LEFT: f64 = 0.3;
        let archive = self.borrow();
        let leading = archive.ranked().take(MOST_WATCHED).map(|(_, known)| known);
        let mut best = leading.take_while(|known| known.score <= Score::feasible(options.cutoff));
        best.any(|known| {
            let gap = distance(known.position(), centre);
            let drifts = options.avoids_best && gap < WAY_LEFT * distance(known.position(), origin);
            known.is_converged() && (drifts || gap + spread < SAME_PLACE)
        })
    }

    fn covers(&self, end: &Optimum) -> bool {
        let is_as_good = |known: &Optimum| known.is_converged() && known.score <= end.score;
        self.borrow().nearest(end.position(), SAME_PLACE, is_as_good).is_some()
    }
}
