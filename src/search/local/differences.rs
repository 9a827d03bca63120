//! Derivatives: the objective's own, or differences taken in one batch.

use std::rc::Rc;

use crate::problem::{Sample, finite_slope};
use crate::search::runtime::Evaluator;

/// About the square root of the rounding error.
const FINE_STEP: f64 = 2e-8;
/// Wide enough to see through a reply that is printed with six digits.
const COARSE_STEP: f64 = 1e-3;

pub struct Differences<'a> {
    evaluator: Evaluator<'a>,
    /// The continuous axes.
    moving: Vec<usize>,
    step: f64,
    central: bool,
    /// Whether the last differences included one too small to register.
    blunt: bool,
}

impl<'a> Differences<'a> {
    pub fn new(evaluator: Evaluator<'a>) -> Self {
        let axes = evaluator.axes();
        let moving = (0..axes.len()).filter(|&axis| axes[axis].levels.is_none()).collect();
        Self { evaluator, moving, step: FINE_STEP, central: false, blunt: false }
    }

    /// The step below which these slopes mislead.
    pub fn resolution(&self) -> f64 {
        if self.evaluator.has_gradients() || self.central { 0.0 } else { self.step }
    }

    /// How far from an optimum these differences may place it.
    pub fn position_error(&self) -> f64 {
        FINE_STEP.max(0.03 * self.step)
    }

    /// Switches to dearer, safer differences. Returns false if there are none left.
    pub fn sharpen(&mut self, also_coarser: bool) -> bool {
        if self.evaluator.has_gradients() {
            return false;
        }
        let coarser = also_coarser && self.blunt && self.step < COARSE_STEP;
        if coarser {
            self.step = COARSE_STEP;
        }
        !std::mem::replace(&mut self.central, true) || coarser
    }

    /// Scores `position` together with its derivatives.
    pub async fn at(&mut self, mut position: Vec<f64>) -> Rc<Sample> {
        if self.evaluator.has_gradients() {
            return self.evaluator.score(position, true).await;
        }
        self.evaluator.space().snap(&mut position);
        let mut positions = vec![position.clone()];
        positions.extend(self.stencil(&position));
        let samples = self.evaluator.score_all(positions, false).await;
        self.differences(&samples[0], &samples[1..])
    }

    /// Adds derivatives to a scored point.
    pub async fn complete(&mut self, sample: &Rc<Sample>) -> Rc<Sample> {
        if !self.evaluator.has_gradients() {
            let around =
                self.evaluator.score_all(self.stencil(&sample.position).collect(), false).await;
            self.differences(sample, &around)
        } else if sample.gradients.is_empty() {
            self.evaluator.score(sample.position.clone(), true).await
        } else {
            sample.clone()
        }
    }

    fn stencil(&self, centre: &[f64]) -> impl Iterator<Item = Vec<f64>> {
        self.moving.iter().flat_map(move |&axis| {
            let step = self.step.max(64.0 * f64::EPSILON * centre[axis].abs());
            let forward =
                if centre[axis] + step > self.evaluator.axes()[axis].high { -step } else { step };
            [forward, -forward].into_iter().take(1 + usize::from(self.central)).map(move |step| {
                let mut position = centre.to_vec();
                position[axis] += step;
                position
            })
        })
    }

    fn differences(&mut self, centre: &Rc<Sample>, around: &[Rc<Sample>]) -> Rc<Sample> {
        if !centre.score.is_defined() || !around.iter().any(|end| end.score.is_defined()) {
            return centre.clone();
        }
        let axes = centre.position.len();
        let mut derivatives = vec![0.0; axes * (1 + centre.constraints.len())];
        self.blunt = false;
        for (&axis, ends) in self.moving.iter().zip(around.chunks(1 + usize::from(self.central))) {
            // Where a neighbour failed, the centre stands in for it.
            let end = |index| ends.get(index).filter(|end: &&Rc<Sample>| end.score.is_defined());
            let (a, b) = (end(0).unwrap_or(centre), end(1).unwrap_or(centre));
            let run = a.position[axis] - b.position[axis];
            self.blunt |= a.score.value == centre.score.value;
            let constraints = a.constraints.iter().zip(&b.constraints).map(|(a, b)| a - b);
            let rises = [a.score.value - b.score.value].into_iter().chain(constraints);
            for (output, rise) in rises.enumerate().filter(|_| run != 0.0) {
                derivatives[output * axes + axis] = finite_slope(rise / run);
            }
        }
        Rc::new(Sample { gradients: derivatives, ..centre.without_derivatives() })
    }
}
