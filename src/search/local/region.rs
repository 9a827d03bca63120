//! The ellipsoid in which models are trusted, and the best step within it. An offset is a way from the
//! centre in the region's units, in which its rim lies at 1.

use nalgebra::{DMatrix, DVector, SymmetricEigen};

use super::qp::{self, Tangent};
use super::surrogate::{Design, Quadratic};
use crate::problem::{Axis, Constraint, Sample};
use crate::search::runtime::Evaluator;

/// One point's value and constraints, as the mean of so many calls.
#[derive(Clone)]
pub struct Observation {
    pub point: Vec<f64>,
    pub position: Vec<f64>,
    pub outputs: Vec<f64>,
    pub calls: f64,
}

impl Observation {
    pub fn of(sample: &Sample) -> Option<Self> {
        let outputs = [&[sample.score.value][..], &sample.constraints].concat();
        sample.score.is_defined().then(|| Self {
            point: sample.point.clone(),
            position: sample.position.clone(),
            outputs,
            calls: 1.0,
        })
    }
}

#[derive(Clone)]
pub struct Region {
    pub centre: Vec<f64>,
    /// A semi-axis in each column.
    pub frame: DMatrix<f64>,
    pub inverse: DMatrix<f64>,
}

pub struct Step {
    /// Within the bounds, and on the discrete values.
    pub position: Vec<f64>,
    pub offset: DVector<f64>,
    /// Whether the region cut it short.
    pub is_limited: bool,
    pub multipliers: Vec<f64>,
}

impl Region {
    pub fn new(centre: Vec<f64>, radii: &[f64]) -> Self {
        let radii = DVector::from_column_slice(radii);
        Self {
            centre,
            frame: DMatrix::from_diagonal(&radii),
            inverse: DMatrix::from_diagonal(&radii.map(f64::recip)),
        }
    }

    pub fn offset(&self, position: &[f64]) -> DVector<f64> {
        &self.inverse
            * DVector::from_fn(position.len(), |axis, _| position[axis] - self.centre[axis])
    }

    pub fn position(&self, offset: &DVector<f64>) -> Vec<f64> {
        (&self.frame * offset).iter().zip(&self.centre).map(|(way, centre)| centre + way).collect()
    }

    /// How far it reaches along an axis.
    pub fn reach(&self, axis: usize) -> f64 {
        self.frame.row(axis).norm()
    }

    /// Grows by `factor`, but not far past the bounds, and takes on the shape of a bowl at this `pace`.
    /// Curvatures below `least` say nothing.
    pub fn reshape(
        &mut self,
        evaluator: Evaluator,
        curvature: &SymmetricEigen<f64, nalgebra::Dyn>,
        least: f64,
        pace: f64,
        factor: f64,
    ) {
        /// No way is narrowed whose curvature is within so many times the least that counts.
        const PLAIN_RISE: f64 = 20.0;
        /// Of a range: the longest semi-axis, and that under noise, which may hide a hill within the region.
        const LARGEST_SHARES: (f64, f64) = (0.5, 0.27);
        /// Curvatures that differ by more say no more of the shape.
        const CLEAR_RATIO: f64 = 1e4;
        let SymmetricEigen { eigenvalues, eigenvectors } = curvature;
        let largest = if least > 0.0 { LARGEST_SHARES.1 } else { LARGEST_SHARES.0 };
        let plain = PLAIN_RISE * least;
        let least = least.max(eigenvalues.amax() / CLEAR_RATIO).max(f64::MIN_POSITIVE);
        let logs = eigenvalues.map(|size| size.abs().max(least).ln());
        (self.frame, self.inverse) =
            (&self.frame * eigenvectors, eigenvectors.tr_mul(&self.inverse));
        for (way, log) in logs.iter().enumerate() {
            let factor = factor
                * (pace * (logs.mean() - log)).exp().max((plain / log.exp()).sqrt().min(1.0));
            let room = |(axis, part): (&Axis, &f64)| largest * (axis.high - axis.low) / part.abs();
            let factor = evaluator
                .axes()
                .iter()
                .zip(self.frame.column(way).iter())
                .filter(|(axis, _)| axis.low < axis.high)
                .map(room)
                .fold(factor, f64::min);
            self.frame.column_mut(way).scale_mut(factor);
            self.inverse.row_mut(way).scale_mut(factor.recip());
        }
    }

    pub fn widen(&mut self, factor: f64) {
        self.frame *= factor;
        self.inverse /= factor;
    }

    /// Makes it reach at least to the next values of each discrete axis.
    pub fn span_levels(&mut self, evaluator: Evaluator) {
        const STEPS: f64 = 1.2;
        for (index, axis) in evaluator
            .axes()
            .iter()
            .enumerate()
            .filter(|(_, axis)| axis.levels.is_some() && axis.low < axis.high)
        {
            let gap = |way: i64| {
                (evaluator.space().stepped(axis, self.centre[index], way) - self.centre[index])
                    .abs()
            };
            let factor = (STEPS * gap(1).max(gap(-1)) / self.reach(index)).max(1.0);
            self.frame.row_mut(index).scale_mut(factor);
            self.inverse.column_mut(index).scale_mut(factor.recip());
        }
    }

    /// The design of up to so many of the nearest observations, and their values for each output.
    pub fn nearest(
        &self,
        observations: &[Observation],
        most: usize,
    ) -> (Design, Vec<DVector<f64>>) {
        let mut near: Vec<_> =
            observations.iter().map(|seen| (self.offset(&seen.position), seen)).collect();
        // Within the region, what counts is how many calls stand behind a point.
        let key = |(offset, seen): &(DVector<f64>, &Observation)| {
            offset.norm_squared().max(1.0) / seen.calls.cbrt() + 1e-3 * offset.norm()
        };
        near.sort_by(|a, b| key(a).total_cmp(&key(b)));
        near.truncate(most);
        let offsets = DMatrix::from_fn(near.len(), self.centre.len(), |i, j| near[i].0[j]);
        let values = |output: usize| DVector::from_fn(near.len(), |i, _| near[i].1.outputs[output]);
        (
            Design::new(offsets, near.iter().map(|(_, seen)| seen.calls)),
            (0..near[0].1.outputs.len()).map(values).collect(),
        )
    }

    /// The lowest point of the first model at which the others are below minus their `margins`.
    /// `curvature` is that of the Lagrangian.
    pub async fn step(
        &self,
        evaluator: Evaluator<'_>,
        models: &[Quadratic],
        curvature: &SymmetricEigen<f64, nalgebra::Dyn>,
        margins: &[f64],
    ) -> Step {
        const AT_RIM: f64 = 0.8;
        let mut program = Subproblem {
            models,
            curvature,
            margins,
            kinds: &evaluator.run.problem.constraints,
            limits: Vec::new(),
        };
        let along = |axis: usize, place: f64, sign: f64, equality: bool| Tangent {
            normal: self.frame.row(axis).iter().map(|part| sign * part).collect(),
            value: sign * (self.centre[axis] - place),
            equality,
        };
        for (index, axis) in evaluator.axes().iter().enumerate() {
            let mut ends = [axis.low, axis.high];
            if axis.levels.is_some() {
                ends = ends.map(|end| evaluator.space().stepped(axis, end, 0));
            }
            let bounds = [along(index, ends[0], -1.0, false), along(index, ends[1], 1.0, false)];
            program
                .limits
                .extend(bounds.into_iter().filter(|bound| -bound.value < 2.0 * self.reach(index)));
        }
        let (mut solved, damping) = program.within_rim().await;
        let is_limited = solved.0.norm() > AT_RIM;
        // Discrete axes are fixed one by one, and the rest make up for each.
        for (index, axis) in
            evaluator.axes().iter().enumerate().filter(|(_, axis)| axis.levels.is_some())
        {
            let level = evaluator.space().stepped(axis, self.position(&solved.0)[index], 0);
            program.limits.push(along(index, level, 1.0, true));
            solved = program.solve(damping).await;
        }
        let mut position = self.position(&solved.0);
        evaluator.snap(&mut position);
        Step { offset: self.offset(&position), position, is_limited, multipliers: solved.1 }
    }
}

/// The curvature of the value, with each constraint's weighted by its multiplier.
pub fn curvature(
    models: &[Quadratic],
    multipliers: &[f64],
) -> Option<SymmetricEigen<f64, nalgebra::Dyn>> {
    const ITERATIONS: usize = 10_000;
    let weighted =
        models[1..].iter().zip(multipliers).map(|(model, &multiplier)| multiplier * &model.hessian);
    weighted
        .fold(models[0].hessian.clone(), |sum, part| sum + part)
        .try_symmetric_eigen(f64::EPSILON, ITERATIONS)
}

struct Subproblem<'a> {
    models: &'a [Quadratic],
    curvature: &'a SymmetricEigen<f64, nalgebra::Dyn>,
    margins: &'a [f64],
    kinds: &'a [Constraint],
    limits: Vec<Tangent>,
}

impl Subproblem<'_> {
    /// The offset and the multipliers under the least damping that keeps it within the rim, and that damping.
    async fn within_rim(&self) -> ((DVector<f64>, Vec<f64>), f64) {
        /// Of the largest curvature or slope: the range of the damping, which is halved so often.
        const DAMPINGS: (f64, f64) = (1e-10, 1e2);
        const HALVINGS: usize = 9;
        let size =
            self.curvature.eigenvalues.amax().max(self.models[0].gradient.norm()).max(1e-290);
        let (mut low, mut high) = (DAMPINGS.0 * size, DAMPINGS.1 * size);
        let free = self.solve(low).await;
        if free.0.norm() <= 1.0 {
            return (free, low);
        }
        for _ in 0..HALVINGS {
            let middle = low.sqrt() * high.sqrt();
            *if self.solve(middle).await.0.norm() > 1.0 { &mut low } else { &mut high } = middle;
        }
        // Constraints that are out of reach draw it past the rim under any damping.
        let (offset, multipliers) = self.solve(high).await;
        ((&offset / offset.norm().max(1.0), multipliers), high)
    }

    async fn solve(&self, damping: f64) -> (DVector<f64>, Vec<f64>) {
        let SymmetricEigen { eigenvalues, eigenvectors } = self.curvature;
        let shift = damping - eigenvalues.min().min(0.0);
        let apply = |way: &[f64]| {
            let parts = eigenvectors.tr_mul(&DVector::from_column_slice(way));
            (eigenvectors * parts.component_div(&eigenvalues.add_scalar(shift))).data.into()
        };
        let room = vec![(f64::NEG_INFINITY, f64::INFINITY); eigenvalues.len()];
        let (mut offset, mut multipliers) = (DVector::zeros(room.len()), Vec::new());
        // The second turn allows for what the constraints bend along the first one's step.
        for _ in 0..=usize::from(self.models.len() > 1) {
            let reached = &offset / f64::max(offset.norm(), 1.0);
            let tangent = |((model, margin), kind): ((&Quadratic, &f64), &Constraint)| Tangent {
                normal: model.gradient.data.clone().into(),
                value: model.value
                    + reached.dot(&(&model.hessian * &reached)) / 2.0
                    + if *kind == Constraint::Inequality { *margin } else { 0.0 },
                equality: *kind != Constraint::Inequality,
            };
            let tangents: Vec<Tangent> = self.models[1..]
                .iter()
                .zip(self.margins)
                .zip(self.kinds)
                .map(tangent)
                .chain(self.limits.iter().cloned())
                .collect();
            let solution =
                qp::solve(apply, self.models[0].gradient.as_slice(), &tangents, &room, &[]).await;
            let counted = |&multiplier: &f64| if solution.inconsistent { 0.0 } else { multiplier };
            multipliers =
                solution.multipliers.iter().take(self.margins.len()).map(counted).collect();
            offset = solution.step.into();
        }
        (offset, multipliers)
    }
}
