//! The fitness loss and the diffusion of a normal cloud whose two heads mirror each other.
//!
//! The fitness loss draws the cloud in, most where the ground is steep, and diffusion pushes it out
//! evenly. Where they balance, the cloud has the shape of the funnel. Within a mirrored pair, the
//! difference of the costs shows only the slope of the trend, and their sum only its curvature.
//!
//! Ranks alone estimate both (Stein's lemma), and do it best where ripples are steep but shallow.
//! Gradients estimate them too, and the two are weighted by their inverse variances.

use nalgebra::{DMatrix, DVector};

use crate::vector::ranking;

/// Slopes and curvatures are in units of the costs' deviation, by the cloud's own coordinates.
pub struct Balance {
    /// The mean slope.
    pub slope: DVector<f64>,
    /// The mean curvature: the weight of diffusion that holds the cloud's size.
    pub curvature: f64,
    /// The fitness loss's pull on each first head, less that diffusion.
    pub pull: DMatrix<f64>,
    /// The mean square of the pull, most of which is noise.
    pub variance: f64,
    /// How many times as much the gradients told about the shape as the ranks did.
    pub gradients_worth: f64,
}

/// The costs as ranks, spread much like a normal variable of deviation 1.
fn rank_scores(costs: &[f64]) -> Vec<f64> {
    let (order, count) = (ranking(costs), costs.len() as f64);
    let (mut scores, mut first) = (vec![0.0; costs.len()], 0);
    for tied in order.chunk_by(|&a, &b| costs[a] == costs[b]) {
        let rank = first as f64 + tied.len() as f64 / 2.0;
        tied.iter().for_each(|&index| scores[index] = (rank / (count - rank)).ln());
        first += tied.len();
    }
    let deviation = deviation(&scores).max(f64::MIN_POSITIVE);
    scores.into_iter().map(|score| score / deviation).collect()
}

fn deviation(values: &[f64]) -> f64 {
    DVector::from_column_slice(values).variance().sqrt()
}

fn mean_square(matrix: &DMatrix<f64>) -> f64 {
    matrix.norm_squared() / matrix.len() as f64
}

impl Balance {
    /// `offsets` has a column for the first head of each chromosome. `costs`, and the columns of
    /// `gradients`, go by chromosome and then head.
    pub fn new(offsets: &DMatrix<f64>, costs: &[f64], gradients: Option<DMatrix<f64>>) -> Self {
        /// On a steep slope ranks show no curvature, and so seem to show it without noise.
        const LEAST_RANK_VARIANCE: f64 = 0.5;
        let (genes, pairs) = offsets.shape();
        let scores = rank_scores(costs);
        let by_ranks = |sign: f64| {
            let weight = |pair: usize| (scores[2 * pair] + sign * scores[2 * pair + 1]) / 2.0;
            DMatrix::from_fn(genes, pairs, |gene, pair| weight(pair) * offsets[(gene, pair)])
        };
        let less_diffusion = |pull: DMatrix<f64>| {
            let curvature = pull.dot(offsets) / offsets.norm_squared();
            (pull - offsets * curvature, curvature)
        };
        let (mut slopes, (mut pull, mut curvature)) =
            (by_ranks(-1.0), less_diffusion(by_ranks(1.0)));
        let (mut variance, mut gradients_worth) =
            (mean_square(&pull).max(LEAST_RANK_VARIANCE), 0.0);
        let gradients = gradients.map(|gradients| gradients / deviation(costs));
        if let Some(gradients) = gradients.filter(|all| mean_square(all).is_normal()) {
            let by_gradients = |sign: f64| {
                let at = |gene: usize, index: usize| gradients[(gene, index)];
                DMatrix::from_fn(genes, pairs, |g, pair| {
                    (at(g, 2 * pair) + sign * at(g, 2 * pair + 1)) / 2.0
                })
            };
            let (own_slopes, (own_pull, own_curvature)) =
                (by_gradients(1.0), less_diffusion(by_gradients(-1.0)));
            let share = |ranks: f64, own: f64| ranks / (ranks + own).max(f64::MIN_POSITIVE);
            let of_slope = share(mean_square(&slopes), mean_square(&own_slopes));
            slopes = slopes * (1.0 - of_slope) + own_slopes * of_slope;
            let own_variance = mean_square(&own_pull);
            let of_shape = share(variance, own_variance);
            pull = pull * (1.0 - of_shape) + own_pull * of_shape;
            curvature += of_shape * (own_curvature - curvature);
            (gradients_worth, variance) = (variance / own_variance, of_shape * own_variance);
        }
        Self { slope: slopes.column_mean(), curvature, pull, variance, gradients_worth }
    }
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng};

    use super::*;

    #[test]
    fn the_pull_narrows_the_steep_direction_and_widens_the_flat_one() {
        let mut rng = rand_chacha::ChaCha8Rng::seed_from_u64(1);
        let offsets = DMatrix::from_fn(2, 4_000, |_, _| rng.sample(rand_distr::StandardNormal));
        let point = |index: usize| offsets.column(index / 2) * [1.0, -1.0][index % 2];
        // 3x² + y² + y has the curvatures 6 and 2, and a deviation of √21 over the cloud.
        let costs: Vec<f64> =
            (0..8_000).map(point).map(|u| 3.0 * u[0] * u[0] + u[1] * u[1] + u[1]).collect();
        let gradients = DMatrix::from_fn(2, 8_000, |axis, i| {
            [6.0 * point(i)[0], 2.0 * point(i)[1] + 1.0][axis]
        });
        for gradients in [None, Some(gradients)] {
            let balance = Balance::new(&offsets, &costs, gradients);
            let by_map = &balance.pull * offsets.transpose() * (21f64.sqrt() / 4_000.0);
            assert!((by_map - DMatrix::from_row_slice(2, 2, &[2.0, 0.0, 0.0, -2.0])).amax() < 0.7);
            assert!((balance.curvature * 21f64.sqrt() - 4.0).abs() < 0.6);
            assert!(balance.slope[0].abs() < 0.03 && balance.slope[1] > 0.15);
        }
    }
}
