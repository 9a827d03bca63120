//! Descends by models of all the calls so far, one call a step. It needs far fewer calls than
//! differences do, and far more arithmetic.

use std::rc::Rc;

use nalgebra::{DMatrix, DVector};

use super::region::{self, Observation, Region};
use super::surrogate::{Design, Quadratic, Roughness};
use crate::problem::{Detail, Sample};
use crate::search::runtime::Evaluator;

/// How many observations a model of each output may use, so that a step takes about a millisecond.
fn most_observations(axes: usize, outputs: usize) -> usize {
    const PER_COEFFICIENT: f64 = 1.2;
    const MOST: f64 = 80.0;
    let coefficients = ((axes + 1) * (axes + 2) / 2) as f64;
    ((PER_COEFFICIENT * coefficients + 3.0).min(MOST / (outputs as f64).cbrt()) as usize)
        .max(2 * axes + 3)
}

pub struct Trust<'a> {
    evaluator: Evaluator<'a>,
    region: Region,
    pub samples: Vec<Rc<Sample>>,
    observations: Vec<Observation>,
    /// The observation at the centre.
    here: usize,
    /// By output.
    roughnesses: Vec<Roughness>,
    /// The value's curvature by position.
    hessian: DMatrix<f64>,
    /// For each constraint: its multiplier, what a violation costs, and how far inside it to aim.
    multipliers: Vec<f64>,
    penalties: Vec<f64>,
    margins: Vec<f64>,
    steps: usize,
    /// How many of the evaluations that came unasked it has.
    known: usize,
    has_failed: bool,
    /// The latest fall that a model predicted.
    hope: f64,
}

impl<'a> Trust<'a> {
    /// Starts at the best of `samples`, unless all are undefined.
    pub fn new(
        evaluator: Evaluator<'a>,
        mut samples: Vec<Rc<Sample>>,
        radii: &[f64],
    ) -> Option<Self> {
        samples.retain(|sample| sample.score.is_defined());
        let here = (0..samples.len()).min_by(|&a, &b| samples[a].score.order(samples[b].score))?;
        let (axes, constraints) = (radii.len(), samples[here].constraints.len());
        Some(Self {
            evaluator,
            region: Region::new(samples[here].position.clone(), radii),
            observations: samples.iter().filter_map(|sample| Observation::of(sample)).collect(),
            samples,
            here,
            roughnesses: vec![Roughness::default(); 1 + constraints],
            hessian: DMatrix::zeros(axes, axes),
            multipliers: vec![0.0; constraints],
            penalties: vec![0.0; constraints],
            margins: vec![0.0; constraints],
            steps: 0,
            known: evaluator.run.known(0).len(),
            has_failed: false,
            hope: f64::INFINITY,
        })
    }

    pub fn here(&self) -> &Rc<Sample> {
        &self.samples[self.here]
    }

    /// Takes steps until they vanish. Stops sooner, and returns true, in a bowl so much narrower than the
    /// ground first seemed that it is likely a ripple.
    pub async fn descend(&mut self) -> bool {
        const STEPS_PER_AXIS: usize = 100;
        /// Where discrete axes are left to try, the others need few digits.
        const LEAST_RADIUS_IF_MIXED: f64 = 1e-3;
        const LEAST_RADIUS: f64 = 1e-7;
        /// A predicted fall, as a share of the value.
        const NEGLIGIBLE: f64 = 1e-13;
        /// A ripple shows below this radius, by a curvature of so many times the first.
        const RIPPLE_RADIUS: f64 = 0.1;
        const RIPPLE_CURVATURE: f64 = 3.0;
        let least =
            if self.evaluator.has_discrete_axes() { LEAST_RADIUS_IF_MIXED } else { LEAST_RADIUS };
        let mut first_curvature = None;
        while self.steps < STEPS_PER_AXIS * self.region.centre.len()
            && self.radius() > least
            && !(0.0..NEGLIGIBLE * self.here().score.value.abs()).contains(&self.hope)
            && self.step().await.is_some()
        {
            let curvatures = self.hessian.symmetric_eigenvalues();
            let first = *first_curvature.get_or_insert(curvatures.amax());
            if self.radius() < RIPPLE_RADIUS && curvatures.min() > RIPPLE_CURVATURE * first {
                return true;
            }
        }
        false
    }

    /// The longest reach of the region.
    pub fn radius(&self) -> f64 {
        (0..self.region.centre.len()).map(|axis| self.region.reach(axis)).fold(0.0, f64::max)
    }

    fn merit(&self, outputs: &[f64]) -> f64 {
        let kinds = &self.evaluator.run.problem.constraints;
        let broken = kinds.iter().zip(&outputs[1..]).map(|(kind, &c)| kind.violation(c, 0.0));
        outputs[0] + broken.zip(&self.penalties).map(|(by, penalty)| by * penalty).sum::<f64>()
    }

    fn fit(&mut self) -> Option<(Design, Vec<Quadratic>)> {
        let most = most_observations(self.region.centre.len(), self.roughnesses.len());
        let (design, values) = self.region.nearest(&self.observations, most);
        let fit = |(roughness, values): (&mut Roughness, DVector<f64>)| {
            let model = Quadratic::fit(
                &design,
                &values,
                0.0,
                [*roughness, roughness.neighbours()[self.steps % 2]],
            )?;
            *roughness = model.roughness;
            Some(model)
        };
        let models: Vec<Quadratic> =
            self.roughnesses.iter_mut().zip(values).map(fit).collect::<Option<_>>()?;
        self.hessian = self.region.inverse.tr_mul(&models[0].hessian) * &self.region.inverse;
        Some((design, models))
    }

    /// Scores a position, and moves there if it is better. Returns its outputs, if they are new and defined.
    async fn visit(&mut self, position: Vec<f64>) -> Option<Vec<f64>> {
        if self.observations.iter().any(|seen| seen.position == position) {
            return None;
        }
        let sample = self.evaluator.score(position, Detail::Value).await;
        self.take(sample)
    }

    fn take(&mut self, sample: Rc<Sample>) -> Option<Vec<f64>> {
        let seen = Observation::of(&sample)
            .filter(|new| self.observations.iter().all(|old| old.position != new.position))?;
        if self.merit(&seen.outputs) < self.merit(&self.observations[self.here].outputs) {
            (self.here, self.region.centre) = (self.samples.len(), seen.position.clone());
        }
        self.samples.push(sample);
        self.observations.push(seen.clone());
        Some(seen.outputs)
    }

    /// A point along the way that the calls nearby have varied least, if that is too little for a model.
    fn neglected(&self, design: &Design, slopes: &DVector<f64>) -> Option<Vec<f64>> {
        /// Calls count for little beyond this squared distance.
        const NEARBY: f64 = 1.3;
        /// The summed squares of the offsets along it, and the length of the probe.
        const LEAST_SPREAD: f64 = 0.05;
        const LENGTH: f64 = 0.6;
        let mut near = design.offsets.clone();
        near.row_iter_mut()
            .for_each(|mut row| row /= (1.0 + row.norm_squared() / NEARBY).powf(1.5));
        let spreads = near.tr_mul(&near).symmetric_eigen();
        let (least, spread) = spreads.eigenvalues.argmin();
        let way = LENGTH * spreads.eigenvectors.column(least);
        let ends = [-1.0, 1.0].map(|sign| {
            let mut position = self.region.position(&(&way * (sign * way.dot(slopes).signum())));
            self.evaluator.snap(&mut position);
            (self.region.offset(&position).dot(&way).abs() / way.norm_squared(), position)
        });
        let [downhill, uphill] = ends;
        (spread < LEAST_SPREAD).then_some(if downhill.0 > 0.5 * uphill.0 {
            downhill.1
        } else {
            uphill.1
        })
    }

    /// Makes at most one call. Fails if no model can be made.
    async fn step(&mut self) -> Option<()> {
        const LARGEST_MISS: f64 = 0.3;
        /// A step aims inside a constraint by this share of the last miss, which counts up to this share of the
        /// constraint's change across the region.
        const MARGIN_SHARE: f64 = 0.2;
        /// The shares of its predicted fall at which a step is good, and poor.
        const GOOD: f64 = 0.45;
        const POOR: f64 = 0.05;
        /// The next radius, in lengths of a good step and of a poor one.
        const GROWTH: f64 = 3.0;
        const SHRINKING: f64 = 0.8;
        /// The least share of the radius that is kept: after a poor step, after any other, and while the
        /// model may be to blame.
        const LEAST_SHRINKING: f64 = 0.3;
        const KEPT: f64 = 0.75;
        const KEPT_IN_DOUBT: f64 = 0.9;
        /// The region takes on the shape of the bowl at this pace.
        const SHAPING: f64 = 0.03;
        self.steps += 1;
        for sample in self.evaluator.run.known(self.known) {
            self.known += 1;
            self.take(self.evaluator.view.show(sample, &self.evaluator.run.plain_view));
        }
        let (design, models) = self.fit()?;
        if std::mem::take(&mut self.has_failed)
            && let Some(position) = self.neglected(&design, &models[0].gradient)
            && self.visit(position).await.is_some()
        {
            return Some(());
        }
        let curvature = region::curvature(&models, &self.multipliers)?;
        let step = self.region.step(self.evaluator, &models, &curvature, &self.margins).await;
        let before = self.observations[self.here].outputs.clone();
        let predicted: Vec<f64> = before
            .iter()
            .zip(&models)
            .map(|(now, model)| now + model.change(&step.offset))
            .collect();
        self.price(&models, &step.multipliers, &before);
        self.hope = self.merit(&before) - self.merit(&predicted);
        let found = if self.hope > 0.0 { self.visit(step.position).await } else { None };
        let ratio = found
            .as_ref()
            .map_or(0.0, |found| (self.merit(&before) - self.merit(found)) / self.hope);
        for (index, margin) in self.margins.iter_mut().enumerate() {
            let miss =
                found.as_ref().map_or(0.0, |found| (found[1 + index] - predicted[1 + index]).abs());
            *margin = MARGIN_SHARE * miss.min(models[1 + index].gradient.norm() * LARGEST_MISS);
        }
        let length = step.offset.norm().min(1.0);
        self.has_failed = ratio < POOR;
        let factor = match ratio {
            _ if ratio > GOOD => (GROWTH * length).max(KEPT),
            _ if ratio >= POOR => length.max(KEPT),
            _ if self.neglected(&design, &models[0].gradient).is_some() => KEPT_IN_DOUBT,
            _ => (SHRINKING * length).max(LEAST_SHRINKING),
        };
        self.region.reshape(self.evaluator, &curvature, 0.0, SHAPING, factor);
        Some(())
    }

    /// Makes a violation cost more than it could gain.
    fn price(&mut self, models: &[Quadratic], multipliers: &[f64], outputs: &[f64]) {
        /// In multipliers.
        const SAFETY: f64 = 2.0;
        /// A broken constraint costs at least so many times the ratio of the slopes.
        const LEAST_IF_BROKEN: f64 = 2.0;
        /// A multiplier past so many times that ratio comes of constraints that nearly conflict.
        const LARGEST: f64 = 100.0;
        for (index, penalty) in self.penalties.iter_mut().enumerate() {
            let ratio = models[0].gradient.norm().max(f64::MIN_POSITIVE)
                / models[1 + index]
                    .gradient
                    .norm()
                    .max(f64::EPSILON * outputs[1 + index].abs())
                    .max(1e-100);
            self.multipliers[index] = multipliers[index].clamp(-LARGEST * ratio, LARGEST * ratio);
            let needed = (SAFETY * self.multipliers[index].abs()).max(LEAST_IF_BROKEN * ratio);
            *penalty = needed.max(penalty.midpoint(needed));
        }
    }
}
