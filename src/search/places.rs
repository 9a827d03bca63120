//! Finds the nearest of many positions, in any number of dimensions.
//!
//! Positions are kept in the order of their shadows on one line. A search walks outward from its
//! own shadow, and stops where the shadows alone are farther than the nearest found. In many
//! dimensions that is a plain scan of contiguous memory, where a k-d tree is several times slower.

use serde::{Deserialize, Serialize};

use crate::vector::squared_distance;

/// How many positions a search looks at before it checks whether to go on.
const RUN: usize = 8;

#[derive(Default, Deserialize, Serialize)]
pub struct Places {
    /// Each position's shadow and name, ascending.
    shadows: Vec<(f64, u64)>,
    coordinates: Vec<f64>,
}

/// The line is oblique, so that optima on a grid cast distinct shadows. It shortens every distance.
fn shadow(position: &[f64]) -> f64 {
    let slanted =
        position.iter().enumerate().map(|(axis, z)| z * (1.0 - 0.0731 * (axis % 7) as f64));
    slanted.sum::<f64>() / (position.len() as f64).sqrt()
}

impl Places {
    fn slot(&self, key: (f64, u64)) -> usize {
        self.shadows.partition_point(|&other| other < key)
    }

    pub fn insert(&mut self, position: &[f64], name: u64) {
        let key = (shadow(position), name);
        let slot = self.slot(key);
        self.shadows.insert(slot, key);
        self.coordinates
            .splice(slot * position.len()..slot * position.len(), position.iter().copied());
    }

    /// Needs the position that `name` was inserted with.
    pub fn remove(&mut self, position: &[f64], name: u64) {
        let slot = self.slot((shadow(position), name));
        self.shadows.remove(slot);
        self.coordinates.drain(slot * position.len()..(slot + 1) * position.len());
    }

    /// The nearest position within `radius` whose name `accept` takes, and its distance.
    pub fn nearest(
        &self,
        position: &[f64],
        radius: f64,
        accept: impl Fn(u64) -> bool,
    ) -> Option<(u64, f64)> {
        let (own, width) = (shadow(position), position.len());
        let [mut below, mut above] = [self.slot((own, 0)); 2];
        let (mut found, mut least) = (None, radius * radius);
        loop {
            let run = |slot: usize| match self.shadows.get(slot) {
                Some(other) if (other.0 - own).powi(2) <= least => RUN,
                _ => 0,
            };
            let down = below.saturating_sub(run(below.wrapping_sub(1)))..below;
            let up = above..self.shadows.len().min(above + run(above));
            if down.is_empty() && up.is_empty() {
                return found.map(|name| (name, least.sqrt()));
            }
            (below, above) = (down.start, up.end);
            for slots in [down, up] {
                let rows = self.coordinates[slots.start * width..].chunks_exact(width);
                for (&(_, name), row) in self.shadows[slots].iter().zip(rows) {
                    if let Some(square) = square_within(row, position, least)
                        && accept(name)
                    {
                        (found, least) = (Some(name), square);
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
    let within = |square: f64| (square <= limit).then_some(square);
    within((a[0] - b[0]).powi(2))?;
    a.chunks(32).zip(b.chunks(32)).try_fold(0.0, |sum, (a, b)| within(sum + squared_distance(a, b)))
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
            let mut places = Places::default();
            (0..200).for_each(|name| places.insert(&positions[name], name as u64));
            (0..50).for_each(|name| places.remove(&positions[name], name as u64));
            for query in &positions[200..] {
                let gaps = (50..200)
                    .step_by(2)
                    .map(|name| (name as u64, squared_distance(&positions[name], query).sqrt()));
                let expected =
                    gaps.min_by(|a, b| a.1.total_cmp(&b.1)).filter(|nearest| nearest.1 <= 0.7);
                assert_eq!(places.nearest(query, 0.7, |name| name % 2 == 0), expected);
            }
        }
    }
}
