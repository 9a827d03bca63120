//! Learns which axes belong together from optima: those that two optima agree on, or differ on,
//! all at once. The groups are a cut through the linkage tree (Thierens, 2010).

use nalgebra::DMatrix;

/// Gaps below this share of an axis's usual one are all alike: they come of imprecision or of a weak
/// coupling.
const LEAST_GAP: f64 = 0.01;

fn pairs<'a>(positions: &[&'a [f64]]) -> impl Iterator<Item = (&'a [f64], &'a [f64])> {
    (0..positions.len()).flat_map(move |a| (0..a).map(move |b| (positions[a], positions[b])))
}

/// How alike each two axes are in which pairs of `positions` they tell apart, from -1 to 1.
fn correlations(positions: &[&[f64]]) -> DMatrix<f64> {
    let (pairs, axes) = (pairs(positions).collect::<Vec<_>>(), positions[0].len());
    let mut gaps = DMatrix::from_fn(pairs.len(), axes, |pair, axis| {
        (pairs[pair].0[axis] - pairs[pair].1[axis]).abs()
    });
    for mut column in gaps.column_iter_mut() {
        let least = LEAST_GAP * column.mean() + f64::MIN_POSITIVE;
        column.apply(|gap| *gap = (*gap + least).ln());
        column.add_scalar_mut(-column.mean());
        column.try_normalize_mut(f64::EPSILON.sqrt());
    }
    gaps.transpose() * gaps
}

/// Whether different optima share coordinates far more often than chance would have it, as they do
/// where each group of axes has wells of its own.
pub fn share_blocks(positions: &[&[f64]]) -> bool {
    /// As a share of the two optima's mean gap. Coordinates are so near by chance in about 1% of the cases.
    const NEAR: f64 = 0.02;
    /// The shared coordinates must be so many, and this share of all.
    const LEAST_SHARED: usize = 4;
    const LEAST_SHARE: f64 = 0.05;
    let axes = positions[0].len();
    let shared = |(a, b): (&[f64], &[f64])| {
        let gaps = a.iter().zip(b).map(|(a, b)| (a - b).abs());
        let near = NEAR * gaps.clone().sum::<f64>() / axes as f64;
        gaps.filter(|&gap| gap < near).count()
    };
    let counts: Vec<usize> =
        pairs(positions).map(shared).filter(|&count| count < axes - 1).collect();
    counts.iter().sum::<usize>()
        >= LEAST_SHARED.max((LEAST_SHARE * (counts.len() * axes) as f64) as usize)
}

/// Joins groups of axes, the most alike first, while their mean correlation is above `least`.
pub fn groups(positions: &[&[f64]], least: f64) -> Vec<Vec<usize>> {
    let mut alike = correlations(positions);
    alike.fill_diagonal(f64::MIN);
    let mut groups: Vec<Vec<usize>> = (0..alike.nrows()).map(|axis| vec![axis]).collect();
    loop {
        let closest = (0..alike.len()).max_by(|&a, &b| alike[a].total_cmp(&alike[b]));
        let Some(cell) = closest.filter(|&cell| alike[cell] > least) else { break };
        let (kept, gone) = (cell % groups.len(), cell / groups.len());
        let share = groups[gone].len() as f64 / (groups[gone].len() + groups[kept].len()) as f64;
        for other in 0..groups.len() {
            let mean = (1.0 - share) * alike[(kept, other)] + share * alike[(gone, other)];
            (alike[(kept, other)], alike[(other, kept)]) = (mean, mean);
            (alike[(gone, other)], alike[(other, gone)]) = (f64::MIN, f64::MIN);
        }
        alike[(kept, kept)] = f64::MIN;
        let joined = std::mem::take(&mut groups[gone]);
        groups[kept].extend(joined);
        groups[kept].sort_unstable();
    }
    groups.retain(|group| !group.is_empty());
    groups
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng};

    use super::*;

    #[test]
    fn shuffled_groups_are_told_from_optima_that_share_their_wells() {
        let mut rng = rand_chacha::ChaCha8Rng::seed_from_u64(1);
        let owners = [0, 1, 2, 1, 0, 2, 2, 0, 1];
        let wells: [[f64; 9]; 6] = rng.random();
        let optimum = |_| {
            let picks = [(); 3].map(|()| rng.random_range(0..wells.len()));
            std::array::from_fn(|axis| {
                wells[picks[owners[axis]]][axis] + 1e-3 * rng.random::<f64>()
            })
        };
        let optima: Vec<[f64; 9]> = (0..25).map(optimum).collect();
        let mut found = groups(&optima.iter().map(|o| &o[..]).collect::<Vec<_>>(), 0.4);
        found.sort();
        assert_eq!(found, [[0, 4, 7], [1, 3, 8], [2, 5, 6]]);
    }
}
