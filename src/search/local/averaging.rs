//! Refines an optimum through noise, in rounds. Each samples a region, fits models to all the calls in and
//! near it, and moves to their optimum. The value is the mean of fresh calls there, which no luck has chosen.

use nalgebra::{DMatrix, DVector};
use rand::RngExt;
use rand_distr::StandardNormal;

use super::estimate::{Estimate, observe};
use super::region::{self, Observation, Region, Step};
use super::surrogate::{Design, Quadratic, Roughness};
use super::{Section, grain};
use crate::problem::{Constraint, Detail, Sample, Score};
use crate::search::runtime::{Evaluator, pause};
use crate::search::settings::Noise;

/// A place that is being refined.
#[derive(Clone)]
pub struct Site {
    pub region: Region,
    pub point: Vec<f64>,
    /// The first call at that point.
    pub found_at: u64,
    /// By output.
    pub estimates: Vec<Estimate>,
    roughnesses: Vec<Roughness>,
    observations: Vec<Observation>,
    pub multipliers: Vec<f64>,
    pub sections: Vec<Section>,
    /// How far inside each constraint to aim.
    margins: Vec<f64>,
    pub calls: f64,
    /// The rounds in a row that gained nothing measurable, and those that showed a bowl.
    pub rests: u32,
    bowls: u32,
    /// How often its rounding has been measured.
    gaugings: u32,
    /// About how far the value lies above the true optimum's.
    pub shortfall: f64,
    /// The fall that the latest step was to bring, or infinity if it was on its way to more.
    pub hope: f64,
}

/// The calls at a new site's centre.
const FIRST_REPEATS: usize = 4;
/// A deviation that the user gives counts for as much as one measured from so many calls.
const GIVEN_CALLS: f64 = 30.0;
/// The most that a region shrinks in one round.
const SHRINKING: f64 = 0.55;

impl Site {
    /// Nothing, if the calls there fail.
    pub async fn at(evaluator: Evaluator<'_>, position: Vec<f64>, radius: f64) -> Option<Self> {
        let grain = evaluator.run.grain().filter(|_| !evaluator.run.is_noisy());
        if let Some(grain) = grain {
            return Self::rounded(
                evaluator,
                &*evaluator.score(position, Detail::Value).await,
                &grain.noises,
                radius,
            );
        }
        let found_at = evaluator.run.counts().evaluations + 1;
        let (seen, scatters) = observe(evaluator, vec![position], FIRST_REPEATS).await.pop()?;
        let mut estimates: Vec<Estimate> = seen
            .outputs
            .iter()
            .zip(scatters)
            .map(|(&mean, scatter)| Estimate {
                mean,
                calls: seen.calls,
                scatter,
                freedom: seen.calls - 1.0,
            })
            .collect();
        if let Noise::Given(deviation) = evaluator.run.settings.noise {
            estimates[0].scatter += GIVEN_CALLS * deviation * deviation;
            estimates[0].freedom += GIVEN_CALLS;
        }
        Some(Self { found_at, ..Self::new(evaluator, seen, estimates, radius) })
    }

    /// At a call of a program that repeats itself, and whose outputs are rounded by these `noises`.
    pub fn rounded(
        evaluator: Evaluator<'_>,
        sample: &Sample,
        noises: &[f64],
        radius: f64,
    ) -> Option<Self> {
        let seen = Observation::of(sample)?;
        let estimate = |(&mean, noise): (&f64, &f64)| Estimate {
            mean,
            calls: 1.0,
            scatter: GIVEN_CALLS * noise * noise,
            freedom: GIVEN_CALLS,
        };
        let estimates = seen.outputs.iter().zip(noises).map(estimate).collect();
        Some(Self { found_at: sample.number, ..Self::new(evaluator, seen, estimates, radius) })
    }

    fn new(
        evaluator: Evaluator<'_>,
        seen: Observation,
        estimates: Vec<Estimate>,
        radius: f64,
    ) -> Self {
        let (outputs, mut region) = (
            estimates.len(),
            Region::new(seen.position.clone(), &vec![radius; evaluator.dimensions()]),
        );
        region.span_levels(evaluator);
        Self {
            region,
            point: seen.point.clone(),
            sections: Vec::new(),
            found_at: 0,
            estimates,
            roughnesses: vec![Roughness::NOISY; outputs],
            multipliers: vec![0.0; outputs - 1],
            margins: vec![0.0; outputs - 1],
            calls: seen.calls,
            observations: vec![seen],
            rests: 0,
            bowls: 0,
            gaugings: 0,
            shortfall: 0.0,
            hope: f64::INFINITY,
        }
    }

    /// A constraint holds unless the calls show that it does not.
    pub fn score(&self, evaluator: Evaluator) -> Score {
        const ERRORS: f64 = 2.5;
        let errors = if evaluator.run.is_noisy() { ERRORS } else { 0.0 };
        let kinds = evaluator.run.problem.constraints.iter().zip(&self.estimates[1..]);
        let violations = kinds.map(|(kind, own)| {
            kind.violation(own.mean, kind.tolerance(0.0).max(errors * own.error()))
        });
        Score {
            violation: violations.fold(0.0, |sum, violation| sum + violation),
            value: self.estimates[0].mean,
        }
    }

    /// By how much its noisy inequalities are broken, if their means are higher by so many `errors`.
    pub fn breach(&self, evaluator: Evaluator, errors: f64) -> f64 {
        let kinds = evaluator.run.problem.constraints.iter().zip(&self.estimates[1..]);
        let noisy =
            kinds.filter(|(kind, own)| **kind == Constraint::Inequality && own.noise() > 0.0);
        noisy.map(|(_, own)| (own.mean + errors * own.error()).max(0.0)).sum()
    }

    /// Whether more rounds could bring it measurably nearer to the optimum of a program that repeats itself.
    pub fn is_short(&self) -> bool {
        const NOISES: f64 = 10.0;
        self.shortfall > NOISES * (self.estimates[0].noise() + self.constraints_noise())
    }

    /// What the noise of the constraints is worth in value.
    fn constraints_noise(&self) -> f64 {
        self.multipliers
            .iter()
            .zip(&self.estimates[1..])
            .map(|(multiplier, own)| multiplier.abs() * own.noise())
            .sum()
    }

    /// Whether every model that the calls support has its optimum close by.
    pub fn is_converged(&self) -> bool {
        self.bowls >= 2
    }

    /// Two for each coefficient of a quadratic.
    fn most_observations(&self) -> usize {
        /// More keep more rounds in the model, and take cubic time.
        const OBSERVATIONS: (usize, usize) = (120, 200);
        let axes = self.region.centre.len();
        ((axes + 1) * (axes + 2)).clamp(OBSERVATIONS.0, OBSERVATIONS.1).max(2 * axes + 3)
    }

    /// Scores mirrored pairs along random orthogonal ways: few while steps gain, and ever more at rest.
    async fn sample(&mut self, evaluator: Evaluator<'_>) -> f64 {
        const LEAST_CALLS: f64 = 5.0;
        /// A round at rest adds this share to the site's calls.
        const GROWTH: f64 = 0.3;
        /// The new points take up to this share of a model's.
        const NEW_SHARE: f64 = 0.12;
        /// Points lie between this share of the way to the rim, and the rim.
        const INNER: f64 = 0.65;
        let axes = evaluator.dimensions();
        let wanted = (if self.rests > 0 { GROWTH * self.calls } else { 0.0 }).max(LEAST_CALLS)
            / (2 * axes) as f64;
        let frames =
            wanted.min(NEW_SHARE * (self.most_observations() / (2 * axes)) as f64).round().max(1.0);
        let mut positions = Vec::new();
        for _ in 0..frames as usize {
            let mut rng = evaluator.rng();
            for way in DMatrix::<f64>::from_fn(axes, axes, |_, _| rng.sample(StandardNormal))
                .qr()
                .q()
                .column_iter()
            {
                let length = rng.random_range(INNER..1.0);
                positions
                    .extend([length, -length].map(|length| self.region.position(&(length * way))));
            }
        }
        let repeats =
            if evaluator.run.is_noisy() { (wanted / frames).round().max(1.0) } else { 1.0 };
        let calls = repeats * positions.len() as f64;
        self.observations.extend(
            observe(evaluator, positions, repeats as usize).await.into_iter().map(|(seen, _)| seen),
        );
        self.calls += calls;
        calls
    }

    async fn fit(&mut self) -> Option<Vec<Quadratic>> {
        const MOST_TURNS: usize = 5;
        let (design, values): (Design, _) =
            self.region.nearest(&self.observations, self.most_observations());
        let mut models = Vec::new();
        for ((values, estimate), roughness) in
            values.iter().zip(&self.estimates).zip(&mut self.roughnesses)
        {
            let mut model = Quadratic::fit(&design, values, estimate.noise(), [*roughness])?;
            for _ in 0..MOST_TURNS {
                model = model.likelier(Quadratic::fit(
                    &design,
                    values,
                    estimate.noise(),
                    roughness.neighbours(),
                )?);
                pause().await;
                if std::mem::replace(roughness, model.roughness) == model.roughness {
                    break;
                }
            }
            models.push(model);
        }
        Some(models)
    }

    /// Fails if no model can be made.
    pub async fn refine(&mut self, evaluator: Evaluator<'_>) -> Option<()> {
        /// The pace at which the region takes on the shape of the bowl.
        const SHAPING: f64 = 0.15;
        /// The share of the region that a gaining step keeps, if it is as long.
        const KEPT_IF_GAINING: f64 = 0.7;
        const GROWTH_ON_WAY: f64 = 1.4;
        /// A step on the way has paid if it gains this share of its prediction.
        const PAID: f64 = 0.3;
        /// At a kink the value may yet fall by so many times the higher powers.
        const HOPE_IN_POWERS: f64 = 4.0;
        /// A fall below this share of the value's error is no gain.
        const NEGLIGIBLE: f64 = 0.1;
        const MARGIN_ERRORS: f64 = 2.0;
        /// A margin falls by this factor in a round, to so many errors of its model.
        const MARGIN_DECAY: f64 = 8.0;
        /// The models that stand for the doubt.
        const DRAWS: usize = 6;
        /// An infeasible site is given up after so many rounds without a gain.
        const RESTS_IF_INFEASIBLE: u32 = 3;
        /// A margin is at most this share of the constraint's change across the region.
        const LARGEST_MARGIN: f64 = 0.25;
        /// A bowl's optimum is in doubt by less than this share of the region.
        const CLOSE: f64 = 0.3;
        /// A gain counts from so many times what the models' doubt alone would promise.
        const MEASURABLE: f64 = 1.2;
        let calls = self.sample(evaluator).await;
        let models = self.fit().await?;
        for (margin, model) in self.margins.iter_mut().zip(&models[1..]) {
            *margin = (*margin / MARGIN_DECAY)
                .max(MARGIN_ERRORS * model.doubt.row(0).norm())
                .min(LARGEST_MARGIN * model.gradient.norm());
        }
        let curvature = region::curvature(&models, &self.multipliers)?;
        let step = self.region.step(evaluator, &models, &curvature, &self.margins).await;
        self.multipliers.clone_from(&step.multipliers);
        self.sections = evaluator
            .continuous_axes()
            .map(|axis| self.section(evaluator, &models, &step, axis))
            .collect();
        let (mut scatter, mut loss) = (0.0, 0.0);
        for _ in 0..DRAWS {
            let draws = || {
                DVector::from_fn(1 + evaluator.dimensions(), |_, _| {
                    evaluator.rng().sample(StandardNormal)
                })
            };
            let others: Vec<Quadratic> =
                models.iter().map(|model| model.perturbed(&draws())).collect();
            let other = self.region.step(evaluator, &others, &curvature, &self.margins).await;
            scatter += (&other.offset - &step.offset).norm_squared() / DRAWS as f64;
            loss += (models[0].change(&other.offset) - models[0].change(&step.offset)).abs()
                / DRAWS as f64;
        }
        let (fall, was_feasible) =
            (-models[0].change(&step.offset), self.score(evaluator).is_feasible());
        let is_gaining = fall > MEASURABLE * loss && fall > NEGLIGIBLE * self.estimates[0].error();
        let before = self.estimates[0].mean;
        let has_moved = self.go(evaluator, &step, &models, calls).await;
        let is_on_way = has_moved && step.is_limited && (is_gaining || !was_feasible);
        self.rests = if has_moved && (is_gaining || is_on_way) { 0 } else { self.rests + 1 };
        self.bowls = match !step.is_limited
            && scatter.sqrt() < CLOSE
            && (has_moved || evaluator.has_discrete_axes())
        {
            true if self.rests > 0 || self.is_converged() => self.bowls + 1,
            // One doubtful round undoes only half of the evidence.
            _ if self.is_converged() && !is_on_way => self.bowls.div_ceil(2),
            _ => 0,
        };
        self.hope = if is_on_way
            || (!self.score(evaluator).is_feasible() && self.rests < RESTS_IF_INFEASIBLE)
        {
            f64::INFINITY
        } else {
            fall.max(loss).max(HOPE_IN_POWERS * models[0].higher_powers)
        };
        self.shortfall = loss
            + self
                .multipliers
                .iter()
                .zip(&self.margins)
                .map(|(m, margin)| m.abs() * margin)
                .sum::<f64>();
        if !evaluator.run.is_noisy() {
            self.shortfall += self.constraints_noise();
        }

        let has_paid =
            before - self.estimates[0].mean > PAID * fall - 2.0 * self.estimates[0].error();
        let balanced = self.balanced_factor(evaluator, &models, calls);
        let factor = match (has_moved, is_on_way) {
            (false, _) => SHRINKING,
            (_, true) if has_paid => GROWTH_ON_WAY,
            _ if is_gaining => balanced.max(step.offset.norm().min(KEPT_IF_GAINING)),
            _ => balanced,
        };
        let blur = 2.0 * self.estimates[0].noise() / calls.sqrt();
        self.region.reshape(evaluator, &curvature, blur, SHAPING, factor);
        self.region.span_levels(evaluator);
        if !evaluator.run.is_noisy() && self.rests == 1 {
            self.gauge_rounding(evaluator).await;
        }
        Some(())
    }

    /// What the models say along an axis from the end of a step.
    fn section(
        &self,
        evaluator: Evaluator,
        models: &[Quadratic],
        step: &Step,
        axis: usize,
    ) -> Section {
        let way = self.region.inverse.column(axis);
        let slope = |model: &Quadratic| (&model.gradient + &model.hessian * &step.offset).dot(&way);
        let constraints = models[1..]
            .iter()
            .map(|model| [model.value + model.change(&step.offset), slope(model)]);
        Section::new(
            evaluator,
            axis,
            [slope(&models[0]), (&models[0].hessian * way).dot(&way)],
            constraints,
        )
    }

    /// How to resize the region so that the higher powers mislead about as much as the noise does.
    fn balanced_factor(&self, evaluator: Evaluator, models: &[Quadratic], calls: f64) -> f64 {
        /// The models allow for the higher powers, so those may be so many times the round's noise.
        const BALANCE: f64 = 4.0;
        /// The most growth in a round. Under noise, more lets a region spread over two basins.
        const GROWTH_IF_NOISY: f64 = 1.25;
        const GROWTH: f64 = 2.0;
        let matters = |output: &usize| {
            self.estimates[*output].noise() > 0.0
                && (*output == 0
                    || self.multipliers[output - 1] != 0.0
                    || self.estimates[*output].mean > 0.0)
        };
        let ratio = |output: usize| {
            BALANCE * self.estimates[output].noise() / calls.sqrt() / models[output].higher_powers
        };
        let least = (0..models.len()).filter(matters).map(ratio).reduce(f64::min);
        least
            .map_or(SHRINKING, f64::cbrt)
            .clamp(SHRINKING, if evaluator.run.is_noisy() { GROWTH_IF_NOISY } else { GROWTH })
    }

    /// Rounding follows the size of the terms, so it is measured again where the steps have ended.
    async fn gauge_rounding(&mut self, evaluator: Evaluator<'_>) -> Option<()> {
        const LARGEST_FALL: f64 = 100.0;
        const SAFETY: f64 = 2.5;
        const MOST_GAUGINGS: u32 = 3;
        /// Of the region's least reach.
        const LENGTH: f64 = 0.7;
        /// A change by more than this factor makes further steps worth taking.
        const CHANGED: f64 = 10.0;
        self.gaugings += 1;
        let reach = evaluator
            .continuous_axes()
            .map(|axis| self.region.reach(axis))
            .reduce(f64::min)
            .filter(|_| self.gaugings <= MOST_GAUGINGS)?;
        let (noises, length) = grain::gauge(
            evaluator,
            &self.region.centre,
            (LENGTH * reach).max(1e-14),
            self.estimates[0].noise(),
        )
        .await?;
        let mut widening = (length / (LENGTH * reach)).max(1.0);
        for (output, (own, noise)) in
            self.estimates.iter_mut().zip(noises).enumerate().filter(|(_, (_, noise))| *noise > 0.0)
        {
            // One line gives only a rough measure, so it is rounded up, and a great fall is not believed at once.
            let noise = (SAFETY * noise).max(own.noise() / LARGEST_FALL);
            if !(CHANGED.recip()..CHANGED).contains(&(noise / own.noise())) {
                (self.rests, self.bowls) = (0, 0);
            }
            widening =
                widening.max(if own.noise() > 0.0 { (noise / own.noise()).sqrt() } else { 1.0 });
            own.scatter = own.freedom * noise * noise;
            // Too low a guess would make the next site shrink into the rounding.
            evaluator.run.raise_grain(output, noise);
        }
        self.region.widen(widening);
        Some(())
    }

    /// Measures the end of a step, and moves there unless it is plainly worse.
    async fn go(
        &mut self,
        evaluator: Evaluator<'_>,
        step: &Step,
        models: &[Quadratic],
        sampled: f64,
    ) -> bool {
        /// The weight of the scatter at earlier centres.
        const MEMORY: f64 = 0.9;
        const LEAST_REPEATS: usize = 3;
        /// Of the calls that sampled the region.
        const SHARE: f64 = 0.4;
        /// It is plainly worse by so many errors.
        const WORSE_ERRORS: f64 = 4.0;
        /// Earlier centres count toward the mean if they differ by less than this share of its error.
        const ALIKE: f64 = 0.4;
        let (repeats, found_at) = (
            ((SHARE * sampled) as usize).max(LEAST_REPEATS),
            evaluator.run.counts().evaluations + 1,
        );
        self.calls += repeats as f64;
        let Some((seen, scatters)) =
            observe(evaluator, vec![step.position.clone()], repeats).await.pop()
        else {
            return false;
        };
        self.observations.push(seen.clone());
        let mut there = self.clone();
        for (output, (own, model)) in there.estimates.iter_mut().zip(models).enumerate() {
            let (change, fresh) = (
                model.change(&step.offset).abs() + model.higher_powers * step.offset.norm(),
                seen.outputs[output],
            );
            let kept = if change + self.shortfall * f64::from(output == 0) < ALIKE * own.error()
                || step.position == self.region.centre
            {
                own.calls
            } else {
                0.0
            };
            let kept = if evaluator.run.is_noisy() { kept } else { 0.0 };
            // The noise may differ from place to place.
            let memory = if kept > 0.0 || seen.calls == 1.0 { 1.0 } else { MEMORY };
            *own = Estimate {
                mean: fresh + (own.mean - fresh) * kept / (kept + seen.calls),
                calls: kept + seen.calls,
                scatter: memory * own.scatter + scatters[output],
                freedom: memory * own.freedom + seen.calls - 1.0,
            };
            if let Some(margin) = output.checked_sub(1).map(|index| &mut self.margins[index]) {
                *margin = margin.max(
                    2.0 * (fresh
                        - model.value
                        - model.change(&step.offset)
                        - 3.0 * own.noise() / seen.calls.sqrt()),
                );
            }
        }
        let (old, new) = (self.score(evaluator), there.score(evaluator));
        let doubt = WORSE_ERRORS * self.estimates[0].error().hypot(there.estimates[0].error());
        let is_worse = match (old.is_feasible(), new.is_feasible()) {
            (true, true) => new.value > old.value + doubt,
            (true, false) => self.rests > 0,
            _ if evaluator.run.is_noisy() => {
                there.breach(evaluator, -1.0) > self.breach(evaluator, 1.0)
                    || (there.breach(evaluator, 0.0) == 0.0 && new.violation > old.violation)
            }
            _ => new.violation > old.violation,
        };
        if !is_worse {
            self.region.centre.clone_from(&seen.position);
            (self.point, self.estimates) = (seen.point, there.estimates);
            self.found_at = found_at;
        }
        !is_worse
    }
}
