//! Measures the second derivatives and the rounding error at a point, with a step for each axis
//! that suits the basin there, whatever the box and the units.

use std::rc::Rc;

use nalgebra::DMatrix;
use rand::RngExt;

use crate::problem::{Detail, Sample, finite_slope};
use crate::search::runtime::Evaluator;
use crate::vector::add_scaled;

/// The first step tried, for differences of gradients and of values. Longer is less hurt by
/// rounding, and more by the third derivative.
const FIRST_STEP_FOR_GRADIENTS: f64 = 1e-6;
const FIRST_STEP_FOR_VALUES: f64 = 1e-5;
/// A first step is at least this share of the position, and any step so many last places.
const LEAST_SHARE: f64 = 1e-9;
const LEAST_PLACES: f64 = 64.0;
/// A step that is too long shrinks by this factor, up to so many times.
const SHRINKING: f64 = 1e-3;
const MOST_SHRINKINGS: usize = 4;
/// Up to so many axes the whole matrix is measured, with gradients and without. Past that only its
/// diagonal is, as the rest would cost more than the descent did.
const DENSE_AXES_WITH_GRADIENTS: usize = 200;
const DENSE_AXES_BY_VALUES: usize = 24;

pub struct Curvature {
    /// The point, with its gradients.
    pub centre: Rc<Sample>,
    /// The continuous axes that no bound holds.
    pub free: Vec<usize>,
    /// The step along every axis.
    pub steps: Vec<f64>,
    /// Along each free axis, the second derivative of the Lagrangian times the step squared.
    pub diagonal: Vec<f64>,
    /// The same for each pair of free axes, unless they are too many.
    pub matrix: Option<DMatrix<f64>>,
    /// About the relative error of those.
    pub error: f64,
    /// The rounding error of the value.
    pub noise: f64,
}

/// The point that is measured around.
struct Probe<'a> {
    evaluator: Evaluator<'a>,
    centre: Rc<Sample>,
    multipliers: &'a [f64],
    steps: Vec<f64>,
    noise: f64,
}

/// Fails, with the rounding error, where the value is not smooth.
pub async fn measure(
    evaluator: Evaluator<'_>,
    at: &Rc<Sample>,
    multipliers: &[f64],
) -> Result<Curvature, f64> {
    let centre =
        match evaluator.has_gradients() && at.rounding.is_none_or(|_| at.gradients.is_empty()) {
            true => evaluator.score(at.position.clone(), Detail::Rounding).await,
            false => at.clone(),
        };
    let first =
        if evaluator.has_gradients() { FIRST_STEP_FOR_GRADIENTS } else { FIRST_STEP_FOR_VALUES };
    let steps = centre.position.iter().map(|z| first.max(LEAST_SHARE * z.abs())).collect();
    let noise = centre.rounding.unwrap_or(0.0).max(f64::EPSILON * centre.score.value.abs());
    let mut site = Probe { evaluator, centre, multipliers, steps, noise };
    if !site.centre.score.is_defined()
        || (site.centre.rounding.is_none() && !site.measure_noise().await)
    {
        return Err(noise);
    }
    let measured = match evaluator.has_gradients() {
        true => site.by_gradients().await,
        false => site.by_values().await,
    };
    measured.ok_or(site.noise)
}

impl Probe<'_> {
    /// How far the axis may move down and up.
    fn room(&self, axis: usize) -> (f64, f64) {
        let (bounds, z) = (&self.evaluator.axes()[axis], self.centre.position[axis]);
        (z - bounds.low, bounds.high - z)
    }

    /// The axis's step, toward the side with more room.
    fn inward(&self, axis: usize) -> f64 {
        let (below, above) = self.room(axis);
        self.steps[axis].min(below.max(above) / 2.0).copysign(above - below)
    }

    /// Whether a bound stops a measurable fall along the axis, whose slope is given.
    fn is_held(&self, axis: usize, slope: f64) -> bool {
        let (below, above) = self.room(axis);
        let room = if slope > 0.0 { below } else { above };
        slope.abs() * self.steps[axis] > self.noise && slope.abs() * room <= self.noise
    }

    fn moved(&self, moves: &[(usize, f64)]) -> Vec<f64> {
        let mut position = self.centre.position.clone();
        moves.iter().for_each(|&(axis, step)| position[axis] += step);
        position
    }

    fn rise(&self, sample: &Sample) -> f64 {
        sample.lagrangian(self.multipliers) - self.centre.lagrangian(self.multipliers)
    }

    fn shrink(&mut self, axis: usize, factor: f64) {
        let z = self.centre.position[axis];
        // In a box that is vastly too wide, the position itself is the better guide to the scale.
        let guide = if z == 0.0 { f64::INFINITY } else { z.abs() };
        let shorter = factor * self.steps[axis].min(guide);
        self.steps[axis] = shorter.max(LEAST_PLACES * self.evaluator.last_place(axis, z));
    }

    /// Measures a black box's rounding by fourth differences along a line (Moré and Wild, 2011), and
    /// shortens the steps until nothing else shows in those. Returns whether the line is smooth.
    async fn measure_noise(&mut self) -> bool {
        const PLACES: [f64; 6] = [-3.0, -2.0, -1.0, 1.0, 2.0, 3.0];
        /// Fourth differences within this share of the rise need no shorter steps to be told from it.
        const CLEAN: f64 = 1e-9;
        /// Past this share they are a kink's, unless the whole rise is no more than rounding.
        const ROUGH: f64 = 1e-2;
        /// A fourth difference is up to so many times the rounding error of one value.
        const AMPLIFICATION: f64 = 8.0;
        /// The steps shrink by this factor, up to so many times. A smooth function's fourth
        /// differences then fall 800,000-fold, its rise 900-fold, and rounding not at all.
        const RETRY_FACTOR: f64 = 1.0 / 30.0;
        const MOST_RETRIES: usize = 6;
        let mut best = (f64::INFINITY, self.noise, self.steps.clone());
        for _ in 0..MOST_RETRIES {
            let mut way = vec![0.0; self.steps.len()];
            for axis in self.evaluator.continuous_axes() {
                let (below, above) = self.room(axis);
                let step = self.steps[axis] * self.evaluator.rng().random_range(0.5..1.0);
                way[axis] = if below.min(above) > PLACES[5] * step { step } else { 0.0 };
            }
            let place = |times: f64| {
                let mut position = self.centre.position.clone();
                add_scaled(&mut position, times, &way);
                position
            };
            let samples = self.evaluator.score_all(PLACES.map(place).into(), Detail::Value).await;
            let mut rises: Vec<f64> = samples.iter().map(|sample| self.rise(sample)).collect();
            rises.insert(PLACES.len() / 2, 0.0);
            let fourth = |r: &[f64]| (r[0] - 4.0 * r[1] + 6.0 * r[2] - 4.0 * r[3] + r[4]).abs();
            let scatter = rises.windows(5).map(fourth).sum::<f64>() / 3.0;
            let is_rounding = scatter <= AMPLIFICATION * self.noise;
            let share = if is_rounding { 0.0 } else { scatter / (rises[0] + rises[6]).abs() };
            if best.0 < ROUGH && (share > best.0 || scatter == 0.0) {
                break;
            } else if share < best.0 {
                best = (share, self.noise.max(scatter), self.steps.clone());
            }
            if share <= CLEAN {
                break;
            }
            self.evaluator.continuous_axes().for_each(|axis| self.shrink(axis, RETRY_FACTOR));
        }
        let is_smooth = best.0 < ROUGH;
        if is_smooth {
            (_, self.noise, self.steps) = best;
        }
        is_smooth
    }

    async fn by_gradients(&mut self) -> Option<Curvature> {
        /// In a quadratic bowl the mean of two slopes gives the rise between them. It may miss by
        /// this share of what the curvature adds, and by so many rounding errors.
        const MISFIT_SHARE: f64 = 1e-3;
        const MISFIT_ROUNDINGS: f64 = 8.0;
        let gradient = self.centre.lagrangian_gradient(self.multipliers)?;
        let free: Vec<usize> =
            self.evaluator.continuous_axes().filter(|&a| !self.is_held(a, gradient[a])).collect();
        let is_dense = free.len() <= DENSE_AXES_WITH_GRADIENTS;
        let (mut diagonal, mut columns, mut error) = (Vec::new(), Vec::new(), 0.0_f64);
        for &axis in &free {
            let mut tries = 0..MOST_SHRINKINGS;
            let (step, there) = loop {
                tries.next()?;
                let sample = self
                    .evaluator
                    .score(self.moved(&[(axis, self.inward(axis))]), Detail::Gradients)
                    .await;
                let step = sample.position[axis] - self.centre.position[axis];
                if let Some(there) = sample.lagrangian_gradient(self.multipliers) {
                    let misfit = self.rise(&sample) - step * gradient[axis].midpoint(there[axis]);
                    let rounding = self.noise
                        + f64::EPSILON * self.rise(&sample).abs()
                        + self.position_noise(&gradient);
                    if misfit.abs()
                        <= MISFIT_SHARE * (step * (there[axis] - gradient[axis])).abs()
                            + MISFIT_ROUNDINGS * rounding
                    {
                        // The misfit is a sixth of what the third derivative adds to the curvature.
                        let bend = step * (there[axis] - gradient[axis]);
                        error = error
                            .max(6.0 * (misfit.abs() - MISFIT_ROUNDINGS * rounding) / bend.abs());
                        break (step, there);
                    }
                }
                self.shrink(axis, SHRINKING);
            };
            self.steps[axis] = step.abs();
            diagonal.push(step * (there[axis] - gradient[axis]));
            columns.extend(
                free.iter()
                    .filter(|_| is_dense)
                    .map(|&other| step.signum() * (there[other] - gradient[other])),
            );
        }
        let count = free.len();
        let cell = |i: usize, j: usize| columns[j * count + i] * self.steps[free[i]];
        let matrix = is_dense
            .then(|| DMatrix::from_fn(count, count, |i, j| cell(i, j).midpoint(cell(j, i))));
        Some(Curvature {
            centre: self.centre.clone(),
            free,
            steps: self.steps.clone(),
            diagonal,
            matrix,
            error,
            noise: self.noise,
        })
    }

    /// What the last place of each position that is not on a bound changes, at these slopes.
    fn position_noise(&self, gradient: &[f64]) -> f64 {
        let inside = self
            .evaluator
            .continuous_axes()
            .filter(|&axis| self.room(axis).0.min(self.room(axis).1) > 0.0);
        inside
            .map(|axis| {
                gradient[axis].abs() * self.evaluator.last_place(axis, self.centre.position[axis])
            })
            .sum()
    }

    async fn by_values(&mut self) -> Option<Curvature> {
        /// A step grows by this factor, up to so many times, until the value bends by so many
        /// rounding errors. More gives the curvature more digits, and less of it is local.
        const GROWTH: f64 = 30.0;
        const MOST_GROWTHS: usize = 3;
        const BEND_ROUNDINGS: f64 = 1e4;
        let (axes, outputs) = (self.steps.len(), 1 + self.centre.constraints.len());
        let mut gradients = vec![0.0; axes * outputs];
        let (mut free, mut diagonal, mut ahead) = (Vec::new(), Vec::new(), Vec::new());
        for axis in self.evaluator.continuous_axes() {
            for turn in 0..=MOST_GROWTHS {
                // Two more points give a parabola: one to each side, or beside a bound two to one.
                let (step, (below, above)) = (self.inward(axis), self.room(axis));
                let is_central = below.min(above) >= step.abs();
                let places = [step, if is_central { -step } else { 2.0 * step }];
                let positions = places.map(|step| self.moved(&[(axis, step)]));
                let ends = self.evaluator.score_all(positions.into(), Detail::Value).await;
                if !ends.iter().all(|end| end.score.is_defined()) {
                    return None;
                }
                let slope =
                    |[a, b]: [f64; 2]| if is_central { a - b } else { 4.0 * a - b } / (2.0 * step);
                let rises = [0, 1].map(|end| self.rise(&ends[end]));
                let bend = if is_central { rises[0] + rises[1] } else { rises[1] - 2.0 * rises[0] };
                let is_held = self.is_held(axis, slope(rises));
                if turn < MOST_GROWTHS && !is_held && bend.abs() <= BEND_ROUNDINGS * self.noise {
                    self.steps[axis] *= GROWTH;
                    continue;
                }
                for output in 0..outputs {
                    let of = |s: &Sample| {
                        if output == 0 { s.score.value } else { s.constraints[output - 1] }
                    };
                    gradients[output * axes + axis] =
                        finite_slope(slope([0, 1].map(|end| of(&ends[end]) - of(&self.centre))));
                }
                self.steps[axis] = step.abs();
                if !is_held {
                    free.push(axis);
                    diagonal.push(bend);
                    ahead.push((step, rises[0]));
                }
                break;
            }
        }
        let matrix = match free.len() <= DENSE_AXES_BY_VALUES {
            true => Some(self.mixed_differences(&free, &diagonal, &ahead).await?),
            false => None,
        };
        let centre = Rc::new(Sample { gradients, ..self.centre.without_derivatives() });
        Some(Curvature {
            centre,
            free,
            steps: self.steps.clone(),
            diagonal,
            matrix,
            error: BEND_ROUNDINGS.recip(),
            noise: self.noise,
        })
    }

    /// The matrix, from one more point for each pair of axes. `ahead` has each one's step and rise.
    async fn mixed_differences(
        &self,
        free: &[usize],
        diagonal: &[f64],
        ahead: &[(f64, f64)],
    ) -> Option<DMatrix<f64>> {
        let pairs: Vec<(usize, usize)> =
            (0..free.len()).flat_map(|i| (0..i).map(move |j| (i, j))).collect();
        let corner =
            |&(i, j): &(usize, usize)| self.moved(&[(free[i], ahead[i].0), (free[j], ahead[j].0)]);
        let corners =
            self.evaluator.score_all(pairs.iter().map(corner).collect(), Detail::Value).await;
        let mut matrix = DMatrix::from_partial_diagonal(free.len(), free.len(), diagonal);
        for (&(i, j), corner) in pairs.iter().zip(&corners) {
            let mixed = (self.rise(corner) - ahead[i].1 - ahead[j].1)
                * ahead[i].0.signum()
                * ahead[j].0.signum();
            (matrix[(i, j)], matrix[(j, i)]) = (mixed, mixed);
        }
        matrix.iter().all(|cell| cell.is_finite()).then_some(matrix)
    }
}
