//! Choosing parents.

use rand::RngExt;
use rand::distr::weighted::WeightedIndex;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::vector::ranking;

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Selection {
    /// The best of a few drawn at random.
    Tournament,
    /// In proportion to the lead over the worst.
    Roulette,
    /// In proportion to the rank, counted from the worst.
    Rank,
}

/// Draws parents from one generation. Lower costs are better; an infinite one is undefined.
pub struct Selector<'a> {
    costs: &'a [f64],
    wheel: Option<WeightedIndex<f64>>,
    entrants: usize,
}

impl<'a> Selector<'a> {
    pub fn new(selection: Selection, tournament_size: usize, costs: &'a [f64]) -> Self {
        let mut weights = vec![0.0; costs.len()];
        match selection {
            Selection::Tournament => return Self { costs, wheel: None, entrants: tournament_size },
            Selection::Roulette => {
                let finite = costs.iter().copied().filter(|cost| cost.is_finite());
                let worst = finite.fold(f64::MIN, f64::max);
                // Dividing first keeps the total finite.
                let scale = 2.0 * costs.len() as f64;
                for (weight, cost) in weights.iter_mut().zip(costs) {
                    *weight = (worst / scale - cost / scale).max(0.0);
                }
            }
            Selection::Rank => {
                for (rank, index) in ranking(costs).into_iter().enumerate() {
                    weights[index] = (costs.len() - rank) as f64;
                }
            }
        }
        // Without any lead there is no wheel, and a tournament still avoids the undefined.
        Self { costs, wheel: WeightedIndex::new(weights).ok(), entrants: tournament_size }
    }

    pub fn draw(&self, rng: &mut impl RngExt) -> usize {
        if let Some(wheel) = &self.wheel {
            return rng.sample(wheel);
        }
        let entrants = (0..self.entrants).map(|_| rng.random_range(0..self.costs.len()));
        entrants.min_by(|&a, &b| self.costs[a].total_cmp(&self.costs[b])).unwrap_or(0)
    }
}
