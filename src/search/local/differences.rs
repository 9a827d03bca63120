//! Gradients: the objective's own, or finite differences taken in one batch.

use std::rc::Rc;

use crate::least_squares::triangular_factor;
use crate::problem::{Detail, Sample, finite_slope};
use crate::search::runtime::Evaluator;
use crate::vector::dot;

/// About the square root of the rounding error, where a forward difference is most exact.
const FINE_STEP: f64 = 2e-8;
/// Gauss-Newton forgives an error in the slopes, so a wider step can outgrow a solver's tolerance.
const STEP_FOR_MISFITS: f64 = 1e-6;
/// Wide enough to see through a reply that is printed with six digits.
const WIDE_STEP: f64 = 1e-3;

pub struct Differences<'a> {
    pub evaluator: Evaluator<'a>,
    /// Each continuous axis, with its step. Empty if the objective has gradients.
    steps: Vec<(usize, f64)>,
    is_central: bool,
    /// Whether the steps may yet be widened, and whether one was last too small to register.
    may_widen: bool,
    missed_change: bool,
}

impl<'a> Differences<'a> {
    pub fn forward(evaluator: Evaluator<'a>) -> Self {
        const LONGEST: f64 = 0.003;
        /// Under rounding a step is this share of its spacing, up to this length.
        const OF_GRAIN: f64 = 0.3;
        let is_free = |&axis: &usize| evaluator.axes()[axis].low < evaluator.axes()[axis].high;
        let axes =
            evaluator.continuous_axes().filter(|_| !evaluator.has_gradients()).filter(is_free);
        let step = if evaluator.run.is_fit() { STEP_FOR_MISFITS } else { FINE_STEP };
        let by_grain = |axis: usize| {
            evaluator
                .run
                .grain_spacing()
                .map_or(0.0, |spacing| OF_GRAIN * spacing / evaluator.axes()[axis].unit)
        };
        let steps = axes.map(|axis| (axis, step.max(by_grain(axis).min(LONGEST)))).collect();
        Self { evaluator, steps, is_central: false, may_widen: true, missed_change: false }
    }

    /// With a given step for each axis.
    pub fn central(evaluator: Evaluator<'a>, steps: &[f64]) -> Self {
        let mut differences =
            Self { is_central: true, may_widen: false, ..Self::forward(evaluator) };
        differences.steps.iter_mut().for_each(|(axis, step)| *step = steps[*axis]);
        differences
    }

    /// The length below which a step by these slopes is misled.
    pub fn resolution(&self) -> f64 {
        /// Under rounding, central differences resolve this share of their step.
        const CENTRAL_SHARE: f64 = 0.2;
        match self
            .steps
            .first()
            .filter(|_| self.evaluator.run.grain_spacing().is_some() && self.may_widen)
        {
            Some((_, step)) => step * if self.is_central { CENTRAL_SHARE } else { 1.0 },
            None if self.evaluator.has_gradients() || self.is_central => 0.0,
            None => FINE_STEP,
        }
    }

    /// How far from an optimum at `position` these slopes may place it.
    pub fn position_error(&self, position: f64) -> f64 {
        /// Central differences place it within this share of their step.
        const OF_STEP: f64 = 0.03;
        match self.steps.first() {
            Some((_, step)) => FINE_STEP.max(OF_STEP * step),
            None => FINE_STEP * position.abs().min(1.0),
        }
    }

    /// Switches to dearer, safer differences. Returns false if there are none left.
    pub fn improve(&mut self, also_wider: bool) -> bool {
        let widens = also_wider
            && self.missed_change
            && self.may_widen
            && self.evaluator.run.grain_spacing().is_none();
        if widens {
            self.may_widen = false;
            self.steps.iter_mut().for_each(|(_, step)| *step = WIDE_STEP);
        }
        !self.evaluator.has_gradients()
            && (!std::mem::replace(&mut self.is_central, true) || widens)
    }

    /// Scores `position` together with its gradients.
    pub async fn at(&mut self, mut position: Vec<f64>) -> Rc<Sample> {
        if self.evaluator.has_gradients() {
            return self.evaluator.score(position, Detail::Gradients).await;
        }
        self.evaluator.snap(&mut position);
        let mut positions = vec![position.clone()];
        positions.extend(self.stencil(&position));
        let samples = self.evaluator.score_all(positions, Detail::Value).await;
        self.with_gradients(&samples[0], &samples[1..])
    }

    /// Adds gradients to a scored point.
    pub async fn complete(&mut self, sample: &Rc<Sample>) -> Rc<Sample> {
        if !self.evaluator.has_gradients() {
            let around = self
                .evaluator
                .score_all(self.stencil(&sample.position).collect(), Detail::Value)
                .await;
            self.with_gradients(sample, &around)
        } else if sample.gradients.is_empty() {
            self.evaluator.score(sample.position.clone(), Detail::Gradients).await
        } else {
            sample.clone()
        }
    }

    fn stencil(&self, centre: &[f64]) -> impl Iterator<Item = Vec<f64>> {
        /// A step is at least so many last places of its position.
        const LEAST_PLACES: f64 = 32.0;
        self.steps.iter().flat_map(move |&(axis, step)| {
            let step = step.max(LEAST_PLACES * self.evaluator.last_place(axis, centre[axis]));
            let forward =
                if centre[axis] + step > self.evaluator.axes()[axis].high { -step } else { step };
            [forward, -forward].into_iter().take(1 + usize::from(self.is_central)).map(
                move |step| {
                    let mut position = centre.to_vec();
                    position[axis] += step;
                    position
                },
            )
        })
    }

    fn with_gradients(&mut self, centre: &Rc<Sample>, around: &[Rc<Sample>]) -> Rc<Sample> {
        if !centre.score.is_defined() || !around.iter().any(|end| end.score.is_defined()) {
            return centre.clone();
        }
        let axes = centre.position.len();
        let mut gradients = vec![0.0; axes * (1 + centre.constraints.len())];
        self.missed_change = false;
        let rows = centre.misfits.len();
        let mut jacobian = vec![0.0; rows * axes];
        for (&(axis, _), ends) in
            self.steps.iter().zip(around.chunks(1 + usize::from(self.is_central)))
        {
            // Where a neighbour failed, the centre stands in for it.
            let end = |index| ends.get(index).filter(|end: &&Rc<Sample>| end.score.is_defined());
            let (a, b) = (end(0).unwrap_or(centre), end(1).unwrap_or(centre));
            let run = a.position[axis] - b.position[axis];
            self.missed_change |= a.score.value == centre.score.value;
            let constraints = a.constraints.iter().zip(&b.constraints).map(|(a, b)| a - b);
            let rises = [a.score.value - b.score.value].into_iter().chain(constraints);
            for (output, rise) in rises.enumerate().filter(|_| run != 0.0) {
                gradients[output * axes + axis] = finite_slope(rise / run);
            }
            for (row, (a, b)) in a.misfits.iter().zip(&b.misfits).enumerate().filter(|_| run != 0.0)
            {
                jacobian[axis * rows + row] = finite_slope((a - b) / run);
            }
        }
        let sample = Sample { gradients, ..centre.without_derivatives() };
        if rows == 0 { Rc::new(sample) } else { self.linearised(sample, jacobian) }
    }

    /// Gives a sample the gradient and the curvature that follow from its misfits' slopes, axis by axis.
    fn linearised(&self, mut sample: Sample, mut jacobian: Vec<f64>) -> Rc<Sample> {
        let (Evaluator { run, view, .. }, axes) = (self.evaluator, sample.position.len());
        for (slope, column) in
            sample.gradients.iter_mut().zip(jacobian.chunks(sample.misfits.len()))
        {
            *slope = 2.0 * dot(column, &sample.misfits) / view.value_unit;
        }
        let factor = triangular_factor(&mut jacobian, axes) * (2.0 / view.value_unit).sqrt();
        sample.curvature = factor.transpose().data.into();
        let (sample, mut best) = (Rc::new(sample), run.linearised.borrow_mut());

        let plain = run.plain_view.show(sample.clone(), view);
        if self.steps.len()
            == self.evaluator.space().axes().iter().filter(|axis| axis.levels.is_none()).count()
            && best.as_ref().is_none_or(|best| plain.score <= best.score)
        {
            *best = Some(plain);
        }
        sample
    }
}
