//! Scaled dot-product reinforcement attention, without forming Q or K.
//!
//! With a shared hidden vector h, feature i scores q_i · k_i / √d_k = hᵀ W_Q,iᵀ W_K,i h / √d_k.
//! That is linear in the products h_a h_b, so one matrix product of [`Pairs`] and [`Fold`] gives
//! every score of every head, exactly, at a cost per chromosome that does not depend on d_k.

use candle_core::Shape;
use multiversion::multiversion;

use super::fused::Kernel;

/// Features whose weights lie side by side in memory.
pub const BLOCK: usize = 8;
type Lanes = [f32; BLOCK];

fn pair_count(width: usize) -> usize {
    width * (width + 1) / 2
}

/// h_a h_b for a ≤ b. Squares are halved, because [`Fold`] counts them twice.
pub struct Pairs {
    pub width: usize,
}

impl Kernel<1> for Pairs {
    fn forward(&self, [hidden]: [&[f32]; 1]) -> (Vec<f32>, Shape) {
        let (rows, pairs) = (hidden.len() / self.width, pair_count(self.width));
        let mut products = Vec::with_capacity(rows * pairs);
        for h in hidden.chunks(self.width) {
            for (a, &first) in h.iter().enumerate() {
                products.push(0.5 * first * first);
                products.extend(h[a + 1..].iter().map(|second| first * second));
            }
        }
        (products, (rows, pairs).into())
    }

    fn backward(&self, [hidden]: [&[f32]; 1], _: &[f32], gradient: &[f32]) -> [Vec<f32>; 1] {
        let mut by_hidden = vec![0.0; hidden.len()];
        let rows = hidden.chunks(self.width).zip(by_hidden.chunks_mut(self.width));
        for ((h, by_h), mut by_pair) in rows.zip(gradient.chunks(pair_count(self.width))) {
            for a in 0..self.width {
                let row;
                (row, by_pair) = by_pair.split_at(self.width - a);
                by_h[a] += row.iter().zip(&h[a..]).map(|(g, second)| g * second).sum::<f32>();
                by_h[a + 1..].iter_mut().zip(&row[1..]).for_each(|(sum, g)| *sum += g * h[a]);
            }
        }
        [by_hidden]
    }
}

/// Turns the output layers of net^Q and net^K, shaped (block, d_k, Q or K, hidden, lane), into the
/// coefficient of each pair in each feature's score.
#[derive(Clone, Copy)]
pub struct Fold {
    pub width: usize,
    pub key_dim: usize,
    /// N · d_v
    pub features: usize,
}

impl Fold {
    pub fn shape(self) -> [usize; 5] {
        [self.features.div_ceil(BLOCK), self.key_dim, 2, self.width, BLOCK]
    }

    fn scale(self) -> f32 {
        (self.key_dim as f32).sqrt().recip()
    }

    /// Where a block's lanes are in the row of a pair.
    fn cells(self, pair: usize, block: usize) -> std::ops::Range<usize> {
        let row = pair * self.features;
        row + block * BLOCK..row + self.features.min((block + 1) * BLOCK)
    }
}

impl Kernel<1> for Fold {
    fn forward(&self, [weights]: [&[f32]; 1]) -> (Vec<f32>, Shape) {
        (fold(*self, weights.as_chunks().0), (pair_count(self.width), self.features).into())
    }

    fn backward(&self, [weights]: [&[f32]; 1], _: &[f32], gradient: &[f32]) -> [Vec<f32>; 1] {
        [unfold(*self, weights.as_chunks().0, gradient).into_flattened()]
    }
}

#[inline(always)]
fn plus_product(mut sum: Lanes, a: &Lanes, b: &Lanes) -> Lanes {
    for lane in 0..BLOCK {
        sum[lane] += a[lane] * b[lane];
    }
    sum
}

#[multiversion(targets("x86_64+avx2"))]
fn fold(shape: Fold, weights: &[Lanes]) -> Vec<f32> {
    let Fold { width, key_dim, features } = shape;
    let mut folded = vec![0.0; pair_count(width) * features];
    let mut sums = vec![[0.0; BLOCK]; pair_count(width)];
    for (block, weights) in weights.chunks(key_dim * 2 * width).enumerate() {
        sums.fill([0.0; BLOCK]);
        for layers in weights.chunks(2 * width) {
            let (query, key) = layers.split_at(width);
            let mut rest = sums.as_mut_slice();
            for a in 0..width {
                let row;
                (row, rest) = rest.split_at_mut(width - a);
                let (query_a, key_a) = (query[a], key[a]);
                for (sum, (query_b, key_b)) in row.iter_mut().zip(query[a..].iter().zip(&key[a..]))
                {
                    *sum = plus_product(plus_product(*sum, &query_a, key_b), query_b, &key_a);
                }
            }
        }
        for (pair, sum) in sums.iter().enumerate() {
            for (cell, sum) in folded[shape.cells(pair, block)].iter_mut().zip(sum) {
                *cell = sum * shape.scale();
            }
        }
    }
    folded
}

#[multiversion(targets("x86_64+avx2"))]
fn unfold(shape: Fold, weights: &[Lanes], gradient: &[f32]) -> Vec<Lanes> {
    let Fold { width, key_dim, .. } = shape;
    let mut by_weight = Vec::with_capacity(weights.len());
    let mut square = vec![[0.0; BLOCK]; width * width];
    for (block, weights) in weights.chunks(key_dim * 2 * width).enumerate() {
        let pairs = (0..width).flat_map(|a| (a..width).map(move |b| (a, b)));
        for (pair, (a, b)) in pairs.enumerate() {
            let factor = shape.scale() * if a == b { 2.0 } else { 1.0 };
            let mut lanes = [0.0; BLOCK];
            for (lane, g) in lanes.iter_mut().zip(&gradient[shape.cells(pair, block)]) {
                *lane = g * factor;
            }
            (square[a * width + b], square[b * width + a]) = (lanes, lanes);
        }
        for layers in weights.chunks(2 * width) {
            let (query, key) = layers.split_at(width);
            let start = by_weight.len();
            by_weight.resize(start + 2 * width, [0.0; BLOCK]);
            let (by_query, by_key) = by_weight[start..].split_at_mut(width);
            for ((row, by_query), by_key) in square.chunks(width).zip(by_query).zip(by_key) {
                let (mut query_sum, mut key_sum) = ([0.0; BLOCK], [0.0; BLOCK]);
                for ((g, query), key) in row.iter().zip(query).zip(key) {
                    query_sum = plus_product(query_sum, g, key);
                    key_sum = plus_product(key_sum, g, query);
                }
                (*by_query, *by_key) = (query_sum, key_sum);
            }
        }
    }
    by_weight
}
