//! The chromosome encoder's hidden layer, which net^Q, net^K and net^v share.

use candle_core::Shape;
use multiversion::multiversion;

use super::activation::tanh;
use super::fused::Kernel;

/// tanh of each unit, and a 1 after them, so that later layers need no separate bias.
pub struct Hidden {
    pub units: usize,
}

impl Kernel<1> for Hidden {
    fn forward(&self, [sums]: [&[f32]; 1]) -> (Vec<f32>, Shape) {
        let rows = sums.len() / self.units;
        let mut hidden = vec![1.0; rows * (self.units + 1)];
        activate(self.units, sums, &mut hidden);
        (hidden, (rows, self.units + 1).into())
    }

    fn backward(&self, [sums]: [&[f32]; 1], hidden: &[f32], gradient: &[f32]) -> [Vec<f32>; 1] {
        let mut by_sum = Vec::with_capacity(sums.len());
        for (hidden, gradient) in hidden.chunks(self.units + 1).zip(gradient.chunks(self.units + 1))
        {
            by_sum
                .extend(hidden[..self.units].iter().zip(gradient).map(|(h, g)| g * (1.0 - h * h)));
        }
        [by_sum]
    }
}

#[multiversion(targets("x86_64+avx2"))]
fn activate(units: usize, sums: &[f32], hidden: &mut [f32]) {
    for (sums, hidden) in sums.chunks(units).zip(hidden.chunks_mut(units + 1)) {
        for (sum, hidden) in sums.iter().zip(hidden) {
            *hidden = tanh(*sum);
        }
    }
}
