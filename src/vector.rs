//! Arithmetic on slices, for the inner loops where a matrix library's dispatch would dominate.

/// Σ term(aᵢ, bᵢ), in four running sums so that it vectorises.
#[inline(always)]
fn sum_pairs(a: &[f64], b: &[f64], term: impl Fn(f64, f64) -> f64) -> f64 {
    let ((a, a_tail), (b, b_tail)) = (a.as_chunks::<4>(), b.as_chunks::<4>());
    let mut sums = [0.0; 4];
    for (a, b) in a.iter().zip(b) {
        sums = std::array::from_fn(|l| sums[l] + term(a[l], b[l]));
    }
    let tail: f64 = a_tail.iter().zip(b_tail).map(|(&a, &b)| term(a, b)).sum();
    (sums[0] + sums[2]) + (sums[1] + sums[3]) + tail
}

#[inline(always)]
pub fn dot(a: &[f64], b: &[f64]) -> f64 {
    sum_pairs(a, b, |a, b| a * b)
}

pub fn norm(a: &[f64]) -> f64 {
    dot(a, a).sqrt()
}

#[inline]
pub fn squared_distance(a: &[f64], b: &[f64]) -> f64 {
    sum_pairs(a, b, |a, b| (a - b) * (a - b))
}

pub fn distance(a: &[f64], b: &[f64]) -> f64 {
    squared_distance(a, b).sqrt()
}

/// sum += factor · term
#[inline(always)]
pub fn add_scaled(sum: &mut [f64], factor: f64, term: &[f64]) {
    sum.iter_mut().zip(term).for_each(|(sum, term)| *sum += factor * term);
}

pub fn difference(a: &[f64], b: &[f64]) -> Vec<f64> {
    a.iter().zip(b).map(|(a, b)| a - b).collect()
}

/// The point `share` of the way from `from` to `to`.
pub fn between(from: &[f64], to: &[f64], share: f64) -> Vec<f64> {
    from.iter().zip(to).map(|(from, to)| from + share * (to - from)).collect()
}

/// The mean of equally long rows.
pub fn mean<'a>(rows: impl ExactSizeIterator<Item = &'a [f64]>) -> Vec<f64> {
    let share = 1.0 / rows.len() as f64;
    let mut sum = Vec::new();
    for row in rows {
        sum.resize(row.len(), 0.0);
        add_scaled(&mut sum, share, row);
    }
    sum
}

/// The least and the greatest, leaving out NaN.
pub fn extent(values: impl IntoIterator<Item = f64>) -> (f64, f64) {
    values.into_iter().fold((f64::MAX, f64::MIN), |(low, high), x| (low.min(x), high.max(x)))
}

/// Positions in `costs`, lowest cost first.
pub fn ranking(costs: &[f64]) -> Vec<usize> {
    let mut order: Vec<usize> = (0..costs.len()).collect();
    order.sort_by(|&a, &b| costs[a].total_cmp(&costs[b]));
    order
}

/// The weight of the point at `rank`, from 0, among `count`: positive for the better half (Hansen).
pub fn log_rank_weight(rank: usize, count: usize) -> f64 {
    ((count as f64 + 1.0) / 2.0 / (rank as f64 + 1.0)).ln()
}

/// The value below which `share` of the sorted values lie, interpolated.
pub fn quantile(sorted: &[f64], share: f64) -> f64 {
    let position = share * (sorted.len() - 1) as f64;
    let (below, above) = (sorted[position.floor() as usize], sorted[position.ceil() as usize]);
    if below == above { below } else { below * (1.0 - position.fract()) + above * position.fract() }
}
