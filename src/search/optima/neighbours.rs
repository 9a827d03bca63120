//! Finds the nearest of many positions, in any number of dimensions.
//!
//! Positions are kept in the order of their projections on one line. A search walks outward from its
//! own projection, and stops where the projections alone are farther than the nearest found. In many
//! dimensions that is a plain scan of contiguous memory, where a k-d tree is several times slower.

use serde::{Deserialize, Serialize};

use crate::vector::squared_distance;

/// How many positions a search looks at before it checks whether to go on.
const STRETCH: usize = 8;

#[derive(Default, Deserialize, Serialize)]
pub struct Neighbours {
    /// Each position's projection and id, ascending.
    projections: Vec<(f64, u64)>,
    coordinates: Vec<f64>,
}

/// The line is oblique, so that optima on a grid project apart. Projecting shortens every distance.
fn projection(position: &[f64]) -> f64 {
    /// Each axis weighs this much less than the last, starting again after so many. Any weights up
    /// to 1 with no simple ratios would do.
    const SLANT: f64 = 0.0731;
    const SLANT_PERIOD: usize = 7;
    let weight = |axis: usize| 1.0 - SLANT * (axis % SLANT_PERIOD) as f64;
    let slanted = position.iter().enumerate().map(|(axis, z)| z * weight(axis));
    slanted.sum::<f64>() / (position.len() as f64).sqrt()
}

impl Neighbours {
    fn slot(&self, key: (f64, u64)) -> usize {
        self.projections.partition_point(|&other| other < key)
    }

    pub fn insert(&mut self, position: &[f64], id: u64) {
        let key = (projection(position), id);
        let slot = self.slot(key);
        self.projections.insert(slot, key);
        self.coordinates
            .splice(slot * position.len()..slot * position.len(), position.iter().copied());
    }

    /// Needs the position that `id` was inserted with.
    pub fn remove(&mut self, position: &[f64], id: u64) {
        let slot = self.slot((projection(position), id));
        self.projections.remove(slot);
        self.coordinates.drain(slot * position.len()..(slot + 1) * position.len());
    }

    /// The nearest position within `radius` whose id `accept` takes, and its distance.
    pub fn nearest(
        &self,
        position: &[f64],
        radius: f64,
        accept: impl Fn(u64) -> bool,
    ) -> Option<(u64, f64)> {
        let (own, width) = (projection(position), position.len());
        let [mut below, mut above] = [self.slot((own, 0)); 2];
        let (mut found, mut least) = (None, radius * radius);
        loop {
            let stretch = |slot: usize| match self.projections.get(slot) {
                Some(other) if (other.0 - own).powi(2) <= least => STRETCH,
                _ => 0,
            };
            let down = below.saturating_sub(stretch(below.wrapping_sub(1)))..below;
            let up = above..self.projections.len().min(above + stretch(above));
            if down.is_empty() && up.is_empty() {
                return found.map(|id| (id, least.sqrt()));
            }
            (below, above) = (down.start, up.end);
            for slots in [down, up] {
                let rows = self.coordinates[slots.start * width..].chunks_exact(width);
                for (&(_, id), row) in self.projections[slots].iter().zip(rows) {
                    if let Some(square) = square_within(row, position, least)
                        && accept(id)
                    {
                        (found, least) = (Some(id), square);
                    }
                }
            }
        }
    }
}

/// The squared distance, if it is at most `limit`. In a crowded plane one coordinate rules out most
/// positions, and in many dimensions the first few dozen do.
#[inline(always)]
fn square_within(a: &[f64], b: &[f64], limit: f64) -> Option<f64> {
    const AXES_AT_ONCE: usize = 32;
    let within = |square: f64| (square <= limit).then_some(square);
    within((a[0] - b[0]).powi(2))?;
    a.chunks(AXES_AT_ONCE)
        .zip(b.chunks(AXES_AT_ONCE))
        .try_fold(0.0, |sum, (a, b)| within(sum + squared_distance(a, b)))
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng};

    use super::*;

    #[test]
    fn the_nearest_is_that_of_a_full_scan() {
        let mut rng = rand_chacha::ChaCha8Rng::seed_from_u64(1);
        for width in [1, 2, 9] {
            let positions: Vec<Vec<f64>> =
                (0..300).map(|_| (0..width).map(|_| rng.random()).collect()).collect();
            let mut neighbours = Neighbours::default();
            (0..200).for_each(|id| neighbours.insert(&positions[id], id as u64));
            (0..50).for_each(|id| neighbours.remove(&positions[id], id as u64));
            for query in &positions[200..] {
                let gaps = (50..200)
                    .step_by(2)
                    .map(|id| (id as u64, squared_distance(&positions[id], query).sqrt()));
                let expected =
                    gaps.min_by(|a, b| a.1.total_cmp(&b.1)).filter(|nearest| nearest.1 <= 0.7);
                assert_eq!(neighbours.nearest(query, 0.7, |id| id % 2 == 0), expected);
            }
        }
    }
}
