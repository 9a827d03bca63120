//! Finds the nearest of many positions, in any number of dimensions.
//!
//! Positions are kept in the order of their shadows on one line. A search walks outward from its
//! own shadow, and stops where the shadows alone are farther than the nearest found. In many
//! dimensions that is a plain scan of contiguous memory, where a k-d tree is several times slower.

use serde::{Deserialize, Serialize};

use crate::vector::squared_distance;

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
        let (mut below, mut above) = (self.slot((own, 0)), self.slot((own, 0)));
        let (mut found, mut least) = (None, radius * radius);
        loop {
            let gap = |slot: usize| self.shadows.get(slot).map(|other| (other.0 - own).powi(2));
            let in_reach = |slot: &usize| gap(*slot).is_some_and(|gap| gap <= least);
            let slots =
                [Some(below.wrapping_sub(1)).filter(in_reach), Some(above).filter(in_reach)];
            if slots == [None; 2] {
                return found.map(|name| (name, least.sqrt()));
            }
            below -= usize::from(slots[0].is_some());
            above += usize::from(slots[1].is_some());
            for slot in slots.into_iter().flatten() {
                // Most positions are out of reach after the first few dozen coordinates.
                let mut square = 0.0;
                for (theirs, ours) in
                    self.coordinates[slot * width..].chunks(32).zip(position.chunks(32))
                {
                    square += squared_distance(&theirs[..ours.len()], ours);
                    if square > least {
                        break;
                    }
                }
                if square <= least && accept(self.shadows[slot].1) {
                    (found, least) = (Some(self.shadows[slot].1), square);
                }
            }
        }
    }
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
