//! A fit as an objective. It solves the linear parameters itself, so that the search sees only rates,
//! centres and frequencies: variable projection (Golub and Pereyra, 1973; Kaufman, 1975).

use std::f64::consts::SQRT_2;
use std::sync::Arc;

use nalgebra::DMatrix;

use super::pass::{Pass, Sums};
use super::terms::Terms;
use super::{FITTED, Fit, Guesser, Loss, OBSERVED, Series};
use crate::formula::{LANES, Scratch};
use crate::problem::formula::{Cores, UNINTERRUPTED_WORK};
use crate::problem::{
    Call, Derivatives, Detail, Objective, Outputs, Problem, Reply, Sketch, Space, Traits,
};
use crate::{Result, least_squares};

/// A table with more than twice these rows is first searched on a sample of this many.
const SKETCH_ROWS: usize = 2_048;
/// A sample has at least so many rows for each parameter, so that it leaves out no group.
const SKETCH_ROWS_PER_PARAMETER: usize = 100;

pub struct FitObjective {
    pub(super) fit: Arc<Fit>,
    pub(super) problem: Problem,
    pub(super) terms: Arc<Terms>,
    /// For each model, one block of places at which its curve is compared with others.
    probes: Vec<Series>,
    threads: usize,
    cores: Cores,
    scratch: Scratch,
    /// Whether the curvature is to give standard errors, and not steps.
    is_for_errors: bool,
}

impl FitObjective {
    pub fn new(fit: Arc<Fit>, problem: &Problem, threads: usize) -> Self {
        let terms = Terms::new(&fit, &problem.space);
        // An unbounded frequency has aliases without end, which agree only at the rows themselves.
        let looks_between_rows = !terms.has_open_frequency;
        let probes = fit.series.iter().map(|series| probes(series, looks_between_rows)).collect();
        let (cores, scratch) = (Cores::new(threads), Scratch::default());
        Self {
            fit,
            problem: problem.clone(),
            terms: terms.into(),
            probes,
            threads,
            cores,
            scratch,
            is_for_errors: false,
        }
    }

    pub fn for_errors(self) -> Self {
        Self { is_for_errors: true, ..self }
    }

    fn pass(&self, loss: Loss, point: &[f64], columns: &[usize], with_rounding: bool) -> Sums {
        Pass { fit: &self.fit, loss, point, columns, with_rounding }.run(&self.cores)
    }

    /// Solves the linear parameters of `point`. Returns those that no bound holds.
    fn solve(&self, point: &mut [f64]) -> Vec<usize> {
        let space = &self.problem.space;
        if space.solved().is_empty() {
            return Vec::new();
        }
        space.solved().iter().for_each(|&coordinate| point[coordinate] = 0.0);
        let factor = self.pass(Loss::Squares, point, space.solved(), false).factor;
        let bounds: Vec<(f64, f64)> =
            space.solved().iter().map(|&coordinate| space.domain(coordinate).ends()).collect();
        let mut free = Vec::new();
        for ((&coordinate, value), (low, high)) in
            space.solved().iter().zip(least_squares::within_bounds(&factor, &bounds)).zip(&bounds)
        {
            point[coordinate] = value;
            free.extend((*low < value && value < *high).then_some(coordinate));
        }
        free
    }

    /// The gradient by the axes, and the factor of the curvature, while the `free` parameters follow.
    fn derivatives(
        &self,
        loss: Loss,
        point: &[f64],
        mut columns: Vec<usize>,
        detail: Detail,
    ) -> (Sums, Vec<f64>, Vec<f64>) {
        let first = columns.len();
        columns.extend(self.problem.space.axes().iter().map(|axis| axis.coordinate));
        let sums = self.pass(loss, point, &columns, detail == Detail::Rounding);
        let (mut gradient, mut curvature) =
            (vec![0.0; point.len()], vec![0.0; (columns.len() - first) * point.len()]);
        for (i, row) in (first..).zip(curvature.chunks_mut(point.len())) {
            for (j, &coordinate) in columns.iter().enumerate().skip(i) {
                gradient[coordinate] += 2.0 * sums.factor[(i, j)] * sums.factor[(i, columns.len())];
                row[coordinate] = SQRT_2 * sums.factor[(i, j)];
            }
        }
        (sums, gradient, curvature)
    }

    pub(super) fn outputs(&mut self, mut point: Vec<f64>, detail: Detail) -> Outputs {
        let (free, loss) = (self.solve(&mut point), self.fit.loss);
        let (sums, gradients, mut curvature) = match detail {
            Detail::Value => (self.pass(loss, &point, &[], false), Vec::new(), Vec::new()),
            _ => self.derivatives(loss, &point, free, detail),
        };
        if self.is_for_errors && detail == Detail::Rounding {
            curvature = self.information(&point, curvature);
        }
        let mut outputs = Outputs { value: sums.value, gradients, curvature, ..Outputs::default() };
        outputs.value_rounding = (detail == Detail::Rounding).then_some(sums.rounding);
        for constraint in
            self.fit.constraints.evaluate(&self.fit.parameters, &point, detail != Detail::Value)
        {
            outputs.constraints.push(constraint.value);
            outputs.constraint_rounding.push(constraint.rounding);
            outputs.gradients.extend(constraint.gradient);
        }
        for probes in &self.probes {
            let at = (&self.fit.parameters[..], &point[..]);
            probes.run((&probes.tape, &mut self.scratch), at, 0..1, |_, block| {
                outputs.curve.extend(block.value(FITTED))
            });
        }
        Outputs { point: Some(point), ..outputs }
    }

    /// The factor of the curvature that gives the errors, where Gauss-Newton's own does not.
    fn information(&self, point: &[f64], own: Vec<f64>) -> Vec<f64> {
        /// The differences of a likelihood's gradient span about this share of a standard error.
        const STEP: f64 = 1e-4;
        let (loss, width) = (self.fit.loss, point.len());
        if loss.is_robust() {
            let root = self.fit.robust_scatter(point).0.sqrt();
            return self
                .derivatives(Loss::Squares, point, Vec::new(), Detail::Gradients)
                .2
                .iter()
                .map(|cell| root * cell)
                .collect();
        } else if loss != Loss::Likelihood {
            return own;
        }
        let lengths = DMatrix::from_row_slice(own.len() / width, width, &own)
            .map(|cell| cell * cell)
            .row_sum()
            .map(|sum| if sum.is_normal() { sum.sqrt().recip() } else { 0.0 });
        let mut second = DMatrix::zeros(width, width);
        for j in (0..width).filter(|&j| lengths[j] > 0.0) {
            let (min, max) = self.problem.space.domain(j).ends();
            let ends = [-STEP, STEP].map(|step| (point[j] + step * lengths[j]).clamp(min, max));
            let [below, above] = ends.map(|end| {
                let moved: Vec<f64> =
                    (0..width).map(|i| if i == j { end } else { point[i] }).collect();
                self.derivatives(loss, &moved, Vec::new(), Detail::Gradients).1
            });
            (0..width).for_each(|i| {
                second[(i, j)] =
                    (above[i] - below[i]) / (ends[1] - ends[0]) * lengths[i] * lengths[j]
            });
        }
        if !second.iter().all(|cell| cell.is_finite()) {
            return own;
        }
        let eigen = ((&second + second.transpose()) / 2.0).symmetric_eigen();
        let cell = |at: usize| {
            let (k, j) = (at / width, at % width);
            if lengths[j] > 0.0 {
                eigen.eigenvalues[k].max(0.0).sqrt() * eigen.eigenvectors[(j, k)] / lengths[j]
            } else {
                0.0
            }
        };
        (0..width * width).map(cell).collect()
    }

    /// Least squares, with counts weighted by their usual variance.
    fn as_squares(&self) -> Fit {
        let mut fit = Fit { loss: Loss::Squares, ..Fit::clone(&self.fit) };
        for series in fit.series.iter_mut().filter(|_| self.fit.loss == Loss::Poisson) {
            let counts =
                series.values(OBSERVED, (&self.fit.parameters, &self.problem.space.centre()));
            series
                .weights
                .iter_mut()
                .zip(counts)
                .for_each(|(weight, count)| *weight /= count + 1.0);
        }
        fit
    }
}

/// Rows spread over the table, every other one perhaps moved part of the way to the next.
fn probes(series: &Series, looks_between_rows: bool) -> Series {
    /// No simple fraction is near, so aliases differ there.
    const SHARE: f64 = 0.381_966;
    let rows: Vec<usize> = (0..LANES).map(|probe| probe * series.rows() / LANES).collect();
    let mut probes = series.select(&rows);
    for (probed, column) in
        probes.columns.iter_mut().zip(&series.columns).filter(|_| looks_between_rows)
    {
        for (cell, row) in probed.iter_mut().zip(&rows).step_by(2) {
            *cell += SHARE * (column[(row + 1) % column.len()] - *cell);
        }
    }
    probes
}

impl Objective for FitObjective {
    fn traits(&self) -> Traits {
        let derivatives = if self.fit.loss == Loss::Likelihood {
            Derivatives::Gradients
        } else {
            Derivatives::Curvature
        };
        Traits { derivatives, relaxable: true, ..Traits::default() }
    }

    fn score(&mut self, calls: &[Call]) -> Result<Vec<Reply>> {
        let work = self.fit.work() + self.fit.rows() * self.problem.space.names().len().pow(2);
        let calls = calls.iter().take(UNINTERRUPTED_WORK.div_ceil(work));
        Ok(calls.map(|call| Reply::Scored(self.outputs(call.point.clone(), call.detail))).collect())
    }

    fn guesser(&self) -> Option<Guesser> {
        Some(Guesser::new(self.fit.clone(), self.terms.clone(), self.problem.space.clone()))
    }

    fn restate(&mut self, point: &[f64]) -> Option<(Vec<f64>, f64)> {
        self.in_natural_form(point)
    }

    fn sketch(&self) -> Option<Sketch> {
        let (loss, whole) = (self.fit.loss, &self.problem.space);
        let rows = SKETCH_ROWS.max(SKETCH_ROWS_PER_PARAMETER * whole.names().len());
        let (fit, space): (Fit, Space) = match loss {
            _ if self.fit.rows() > 2 * rows => (self.fit.sample(rows), whole.clone()),
            Loss::Squares | Loss::Likelihood => return None,
            _ => (self.as_squares(), whole.solving(self.fit.solvable(whole))),
        };
        // Outliers can lead least squares to another basin than a robust loss.
        let is_faithful = !loss.is_robust() || fit.loss == loss;
        let problem = Problem { space, ..self.problem.clone() };
        Some(Sketch {
            objective: Box::new(Self::new(fit.into(), &problem, self.threads)),
            problem,
            is_faithful,
        })
    }
}
