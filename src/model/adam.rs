//! Adam (Kingma and Ba, 2015) in one pass over each tensor, in place.

use std::cell::RefCell;

use candle_core::backprop::GradStore;
use candle_core::{CpuStorage, InplaceOp2, Layout, Result, Var, bail};
use multiversion::multiversion;
use serde::{Deserialize, Serialize};

use super::fused::floats;

/// Short memories: the population, and so the loss, changes every generation.
pub const BETAS: (f32, f32) = (0.5, 0.99);
const EPSILON: f32 = 1e-8;

/// A trained tensor, with the running moments of its gradient.
pub struct Parameter {
    pub var: Var,
    /// Empty until the first step, which a short epoch never takes.
    moments: RefCell<[Vec<f32>; 2]>,
    steps: i32,
}

/// A parameter as plain numbers.
#[derive(Deserialize, Serialize)]
pub struct Trained {
    weights: Vec<f32>,
    moments: [Vec<f32>; 2],
    steps: i32,
}

impl Parameter {
    pub fn take_state(&mut self) -> Result<Trained> {
        Ok(Trained {
            weights: self.var.flatten_all()?.to_vec1()?,
            moments: self.moments.take(),
            steps: self.steps,
        })
    }

    pub fn restore(&mut self, Trained { weights, moments, steps }: Trained) -> Result<()> {
        *self = Self {
            var: Var::from_vec(weights, self.var.shape(), self.var.device())?,
            moments: moments.into(),
            steps,
        };
        Ok(())
    }

    pub fn new(var: Var) -> Self {
        Self { var, moments: RefCell::default(), steps: 0 }
    }

    /// `rates` gives a learning rate for each stretch of the tensor, by its end.
    pub fn step(&mut self, gradients: &GradStore, rates: &[(usize, f32)]) -> Result<()> {
        let Some(gradient) = gradients.get(&self.var) else { return Ok(()) };
        self.steps = self.steps.saturating_add(1);
        self.var.inplace_op2(gradient, &Step { parameter: self, rates })
    }
}

struct Step<'a> {
    parameter: &'a Parameter,
    rates: &'a [(usize, f32)],
}

impl InplaceOp2 for Step<'_> {
    fn name(&self) -> &'static str {
        "adam"
    }

    fn cpu_fwd(&self, s1: &mut CpuStorage, _: &Layout, s2: &CpuStorage, l2: &Layout) -> Result<()> {
        let CpuStorage::F32(weights) = s1 else { bail!("parameters are f32") };
        let gradient = floats(s2, l2)?;
        let [means, squares] = &mut *self.parameter.moments.borrow_mut();
        means.resize(weights.len(), 0.0);
        squares.resize(weights.len(), 0.0);
        let unbias = |beta: f32| 1.0 - beta.powi(self.parameter.steps);
        let correction = unbias(BETAS.1).sqrt() / unbias(BETAS.0);
        let mut start = 0;
        for &(end, rate) in self.rates {
            let part = start..end.min(weights.len());
            start = part.end;
            let moments = (&mut means[part.clone()], &mut squares[part.clone()]);
            update(&mut weights[part.clone()], moments, &gradient[part], rate * correction);
        }
        Ok(())
    }
}

#[multiversion(targets("x86_64+avx2"))]
fn update(weights: &mut [f32], moments: (&mut [f32], &mut [f32]), gradient: &[f32], rate: f32) {
    // Keeps idle moments out of the subnormal range, where arithmetic is slow.
    const FLOOR: f32 = 1e-30;
    let moments = moments.0.iter_mut().zip(moments.1);
    for ((weight, (mean, square)), g) in weights.iter_mut().zip(moments).zip(gradient) {
        *mean = BETAS.0 * *mean + (1.0 - BETAS.0) * g + FLOOR;
        *square = BETAS.1 * *square + (1.0 - BETAS.1) * g * g + FLOOR;
        *weight -= rate * *mean / (square.sqrt() + EPSILON);
    }
}
