//! Takes Newton-like steps until they vanish, or until the basin is not worth more of them.

use std::rc::Rc;

use super::bfgs::Bfgs;
use super::check::{MEASURABLE, is_cusp};
use super::differences::Differences;
use super::newton::{Newton, Proposal};
use super::{Finish, KnownOptima, Optimum, RefineOptions, restoration, roots, scaling};
use crate::problem::{Derivatives, Sample, Score};
use crate::search::runtime::Evaluator;
use crate::vector::{distance, norm};

/// A descent rests when its steps are below this share of the position. The last digits are left
/// to the check, which only wanted optima get.
const TOLERANCE: f64 = 1e-10;
/// The most steps: so many, so many more per axis, and so many more in a fit, whose valleys are long.
const MOST_STEPS: usize = 200;
const STEPS_PER_AXIS: usize = 30;
const EXTRA_FIT_STEPS: usize = 3_000;

/// A fit that is worse than the best point gets so many, and so many per axis. By then it is mostly
/// following a parameter that the data lets run off.
const MOST_LESSER_FIT_STEPS: (usize, usize) = (40, 2);

fn most_steps(newton: &Newton) -> usize {
    let (axes, evaluator) = (newton.evaluator.dimensions(), newton.evaluator);
    match newton.is_fit() {
        true if evaluator.is_lesser_fit(newton.here.score.value) => {
            MOST_LESSER_FIT_STEPS.0 + MOST_LESSER_FIT_STEPS.1 * axes
        }
        is_fit => MOST_STEPS + STEPS_PER_AXIS * axes + usize::from(is_fit) * EXTRA_FIT_STEPS,
    }
}

/// Returns nothing if the descent is heading for a known optimum, or for a miss of solvable equations.
pub async fn descend(
    evaluator: Evaluator<'_>,
    start: &Rc<Sample>,
    options: RefineOptions<'_>,
) -> Option<Optimum> {
    /// The squares of slopes outside this range would overflow or vanish.
    const SAFE_SLOPES: std::ops::Range<f64> = 1e-80..1e80;
    /// How far the minimum may lie from where the search for a root gave up.
    const VAGUE: f64 = 0.05;
    let mut start = start.clone();
    if evaluator.run.traits.derivatives == Derivatives::Residuals {
        match roots::solve(evaluator, &start).await {
            Ok(root) => return Some(root),
            Err(lowest) if options.wants_only_roots => {
                let is_wanted = !evaluator.run.problem.seeks_roots;
                return is_wanted.then(|| Optimum::at(lowest, Finish::Abandoned).within(VAGUE));
            }
            Err(lowest) => start = lowest,
        }
    }
    let here = Differences::forward(evaluator).complete(&start).await;
    let Some(gradient) = here.gradient(0) else { return Some(Optimum::at(here, Finish::Stalled)) };
    let steepest = gradient.iter().fold(0.0, |steepest: f64, slope| steepest.max(slope.abs()));
    if SAFE_SLOPES.contains(&steepest) || steepest == 0.0 {
        return descend_from(evaluator, here, options).await;
    }
    let view = evaluator.view.rescaled(&vec![1.0; gradient.len()], steepest);
    let (here, options) =
        (view.show(here, evaluator.view), options.converted(evaluator.view, &view));
    let end = descend_from(evaluator.in_view(&view), here, options).await?;
    Some(end.converted(&view, evaluator.view))
}

/// `here` has its gradients.
async fn descend_from(
    evaluator: Evaluator<'_>,
    here: Rc<Sample>,
    options: RefineOptions<'_>,
) -> Option<Optimum> {
    /// Under constraints, a descent that takes more steps, and one per axis, may be in poor units.
    const TRIAL_STEPS: usize = 30;
    let mut descent = Descent::afresh(evaluator, here, options)?;
    if !evaluator.has_gradients() || descent.newton.here.constraints.is_empty() {
        return descent.run(usize::MAX).await;
    }
    let end = descent.run(TRIAL_STEPS + evaluator.dimensions()).await?;
    let is_done = end.finish == Finish::Abandoned || (end.is_at_rest() && end.score.is_feasible());
    if is_done {
        return Some(end);
    }
    let Some(view) = scaling::balanced_view(evaluator, &end.sample) else {
        let end = if descent.is_paused { descent.run(usize::MAX).await? } else { end };
        return Some(restored(evaluator, end).await);
    };
    let (balanced, options) = (evaluator.in_view(&view), options.converted(evaluator.view, &view));
    let here = view.show(end.sample, evaluator.view);
    let end = Descent::afresh(balanced, here, options)?.run(usize::MAX).await?;
    Some(restored(balanced, end).await.converted(&view, evaluator.view))
}

async fn restored(evaluator: Evaluator<'_>, end: Optimum) -> Optimum {
    if end.score.is_feasible() {
        return end;
    }
    match restoration::restore(evaluator, end.sample.clone()).await {
        Some(sample) => Optimum { score: sample.score, sample, finish: Finish::Stalled, ..end },
        None => end,
    }
}

/// Descends from `here`, which has its gradients, until nothing measurable is left to gain. `model`
/// is the measured curvature, and `steps` are the differences that suit the basin.
pub async fn polish(
    evaluator: Evaluator<'_>,
    here: &Rc<Sample>,
    options: RefineOptions<'_>,
    model: Bfgs,
    steps: &[f64],
) -> Optimum {
    let mut differences = Differences::central(evaluator, steps);
    let here =
        if here.gradients.is_empty() { differences.complete(here).await } else { here.clone() };
    let stalled = Optimum::at(here.clone(), Finish::Stalled);
    if here.gradients.is_empty() {
        return stalled;
    }
    let newton = Newton::new(differences, here, model, options.first_step, f64::EPSILON);
    Descent::new(newton, options, true).run(usize::MAX).await.unwrap_or(stalled)
}

/// The lowest point of the basin, to within `options.value_noise`.
pub async fn retune(
    evaluator: Evaluator<'_>,
    start: &Rc<Sample>,
    options: RefineOptions<'_>,
) -> Rc<Sample> {
    let here = Differences::forward(evaluator).complete(start).await;
    let Some(descent) = Descent::afresh(evaluator, here, options) else { return start.clone() };
    // Without a fit's own curvature, the first steps say nothing of what is left to gain.
    let end = Descent { knows_noise: evaluator.run.is_fit(), ..descent }.run(usize::MAX).await;
    end.map_or(start.clone(), |end| end.sample)
}

struct Descent<'a> {
    newton: Newton<'a>,
    options: RefineOptions<'a>,
    /// Whether `options.value_noise` was measured here, and so says when to rest.
    knows_noise: bool,
    steps: usize,
    /// Whether its latest run ended only because it had taken the steps allowed.
    is_paused: bool,
    origin: Rc<Sample>,
    first_slope: f64,
    value_at_reset: f64,
    /// The largest inverse curvature met.
    flattest: f64,
    last_fall: f64,
    last_length: f64,
    /// Steps in a row that were tiny although the slope was not.
    crawls: usize,
}

enum Verdict {
    TakeStep,
    ProposeAgain,
    Known,
    End(Finish),
}

impl<'a> Descent<'a> {
    fn new(newton: Newton<'a>, options: RefineOptions<'a>, knows_noise: bool) -> Self {
        Self {
            origin: newton.here.clone(),
            first_slope: norm(newton.gradient()),
            newton,
            options,
            knows_noise,
            steps: 0,
            is_paused: false,
            value_at_reset: f64::INFINITY,
            flattest: 0.0,
            last_fall: 0.0,
            last_length: f64::INFINITY,
            crawls: 0,
        }
    }

    /// Knows nothing of the curvature yet. `here` has its gradients.
    fn afresh(
        evaluator: Evaluator<'a>,
        here: Rc<Sample>,
        options: RefineOptions<'a>,
    ) -> Option<Self> {
        let gradient = here.gradient(0)?;
        let steepest_descent = options.first_step / norm(gradient);
        let bfgs = match options.shape.filter(|_| steepest_descent.is_finite()) {
            Some(shape) => Bfgs::with_shape(shape, gradient, options.first_step),
            None => Bfgs::new(
                steepest_descent.min(options.inverse_curvature.unwrap_or(f64::MAX.sqrt())),
            ),
        };
        let newton =
            Newton::new(Differences::forward(evaluator), here, bfgs, options.first_step, TOLERANCE);
        Some(Self::new(newton, options, false))
    }

    async fn run(&mut self, pause_at: usize) -> Option<Optimum> {
        loop {
            let proposal = self.newton.propose().await;
            self.is_paused = self.steps == pause_at;
            if self.is_paused {
                return Some(self.end(proposal, Finish::Stalled));
            }
            let mut verdict = self.judge(&proposal).await;
            if matches!(verdict, Verdict::TakeStep) {
                verdict = self.step(&proposal).await;
            }
            match verdict {
                Verdict::TakeStep | Verdict::ProposeAgain => {}
                Verdict::Known => return None,
                // Rounding stalls every descent at last, and leaves the rest to the check.
                Verdict::End(Finish::Rested | Finish::Stalled) if self.is_at_grain(&proposal) => {
                    return Some(self.end(proposal, Finish::Rested));
                }
                Verdict::End(Finish::Rested) if self.should_reset(&proposal) => {
                    self.newton.reset_curvature(&proposal)
                }
                Verdict::End(Finish::Rested) if self.is_at_kink(&proposal) => {
                    return Some(self.end(proposal, Finish::Stalled));
                }
                Verdict::End(finish) => return Some(self.end(proposal, finish)),
            }
        }
    }

    /// Whether a proposed step is worth taking.
    async fn judge(&mut self, proposal: &Proposal) -> Verdict {
        /// Below the rounding error of the value, exact gradients still tell progress, as long as
        /// each step is at most this share of the last.
        const SHRINKING: f64 = 0.8;
        /// After so many crawling steps above the cutoff, the basin is not worth its kink.
        const MOST_CRAWLS: usize = 3;
        /// A model is believed after so many steps, unless a similar basin has vouched for it.
        const LEAST_STEPS: usize = 2;
        /// A descent may yet gain so many times its predicted fall, and a young one so many more,
        /// falling with the square of its steps. Less gives up sooner, on more of the best basins.
        const OPTIMISM: f64 = 10.0;
        const EARLY_OPTIMISM: f64 = 30.0;
        /// A fit may crawl over a plateau before it falls.
        const FIT_OPTIMISM: f64 = 1e3;
        let Self { newton, options, .. } = self;
        let Proposal { solution, length, predicted_fall, rounding, is_limited, .. } = proposal;
        let is_shrinking =
            newton.evaluator.has_gradients() && *length < SHRINKING * self.last_length;
        let hidden = if self.knows_noise {
            rounding.max(options.value_noise / MEASURABLE)
        } else {
            *rounding
        };
        let is_negligible = newton.is_negligible(proposal)
            || (*predicted_fall <= hidden && (self.knows_noise || !is_shrinking));
        if is_negligible && (newton.here.score.is_feasible() || solution.inconsistent) {
            let is_improved = newton.improve_differences(*length == 0.0).await;
            return if is_improved { Verdict::ProposeAgain } else { Verdict::End(Finish::Rested) };
        }
        let most_steps = most_steps(newton);
        let is_crawling =
            self.crawls >= MOST_CRAWLS && newton.here.score > Score::feasible(options.cutoff);
        if self.steps > most_steps
            || (is_negligible && !newton.merit.widen_margins())
            || is_crawling
        {
            return Verdict::End(Finish::Stalled);
        }
        let is_known = |known: &dyn KnownOptima| {
            known.record_if_in_known_bowl(&newton.here)
                || (options.avoids_best
                    && known.is_in_territory(&self.origin.position, &newton.here, options))
        };
        if options.known.is_some_and(is_known) {
            return Verdict::Known;
        }
        if *is_limited
            || *predicted_fall < 0.0
            || solution.inconsistent
            || (self.steps < LEAST_STEPS && options.inverse_curvature.is_none())
        {
            return Verdict::TakeStep;
        }
        let youth = EARLY_OPTIMISM / (1 + self.steps * self.steps) as f64;
        let optimism =
            if newton.is_fit() { FIT_OPTIMISM } else { options.patience * (OPTIMISM + youth) };
        let hope = newton.merit.of(&newton.here) - optimism * predicted_fall.max(self.last_fall);
        if hope > options.cutoff { Verdict::End(Finish::Abandoned) } else { Verdict::TakeStep }
    }

    /// Takes the step, or decides what its failure means.
    async fn step(&mut self, proposal: &Proposal) -> Verdict {
        /// A step crawls if it is shorter than this, while this share of the first slope is left.
        const CRAWL_LENGTH: f64 = 1e-4;
        const CRAWL_SLOPE_LEFT: f64 = 0.2;
        /// A failed step is blamed on rounding, and not on a kink, if it predicted less than these
        /// shares of the value and of the fall so far, or if it was shorter than this.
        const NOISE_OF_VALUE: f64 = 1e-11;
        const NOISE_OF_FALL: f64 = 1e-13;
        const SHORT: f64 = 1e-7;
        let newton = &mut self.newton;
        let (origin, before) = (newton.here.clone(), newton.merit.of(&newton.here));
        if newton.advance(proposal).await {
            self.last_fall = before - newton.merit.of(&newton.here);
            self.last_length = proposal.length;
            self.flattest = self.flattest.max(newton.bfgs.inverse_curvature);
            self.steps += 1;
            let crawls = distance(&origin.position, &newton.here.position) < CRAWL_LENGTH
                && norm(&proposal.solution.lagrangian_gradient)
                    > CRAWL_SLOPE_LEFT * self.first_slope
                && !newton.is_fit()
                && origin.constraints.is_empty();
            self.crawls = if crawls { self.crawls + 1 } else { 0 };
            return Verdict::ProposeAgain;
        }
        let value = newton.here.score.value;
        let noise = self.options.value_noise
            + NOISE_OF_VALUE * value.abs()
            + NOISE_OF_FALL * (self.origin.score.value - value).abs();
        let is_close =
            proposal.predicted_fall <= noise.max(proposal.rounding) || proposal.length < SHORT;
        let is_just_outside = !newton.here.score.is_feasible() && !proposal.solution.inconsistent;
        if newton.improve_differences(!is_close).await
            || (is_close && is_just_outside && newton.merit.widen_margins())
        {
            return Verdict::ProposeAgain;
        }
        Verdict::End(if is_close { Finish::Rested } else { Finish::Stalled })
    }

    fn is_at_grain(&self, proposal: &Proposal) -> bool {
        /// A step within so many resolutions is lost in a program's rounding.
        const RESOLUTIONS: f64 = 30.0;
        let (evaluator, here) = (self.newton.evaluator, &self.newton.here);

        evaluator.run.grain_spacing().is_some()
            && !self.knows_noise
            && here.score.is_feasible()
            && proposal.length < RESOLUTIONS * self.newton.differences.resolution()
    }

    /// At an optimum, the active constraints balance the gradient. If they do not, the steps may have
    /// vanished only because the curvature was overestimated: start afresh while that gains anything.
    fn should_reset(&mut self, proposal: &Proposal) -> bool {
        /// What is left counts above these shares of the gradient here, and of the first one.
        const SHARE_OF_GRADIENT: f64 = 1e-3;
        const SHARE_OF_FIRST_GRADIENT: f64 = 1e-9;
        /// The least gain since the last reset, in rounding errors.
        const LEAST_GAIN: f64 = 100.0;
        let (left, value) =
            (norm(&proposal.solution.lagrangian_gradient), self.newton.here.score.value);
        let gain = std::mem::replace(&mut self.value_at_reset, value) - value;
        is_on_constraint(proposal)
            && left
                > (SHARE_OF_GRADIENT * norm(self.newton.gradient()))
                    .max(SHARE_OF_FIRST_GRADIENT * self.first_slope)
            && gain > LEAST_GAIN * proposal.rounding
            && !self.newton.is_fit()
            && !self.knows_noise
    }

    /// At a kink or in noise the steps vanish while the slope stays. A start on a smooth optimum
    /// also keeps its slope, but that one is tiny on the scale of the landscape.
    fn is_at_kink(&self, proposal: &Proposal) -> bool {
        /// The slope has stayed if this share of the first one is left.
        const SLOPE_LEFT: f64 = 1e-4;
        /// The place is sharp if the inverse curvature has fallen to this share of its largest, or if
        /// the slope would climb this share of the relief over the window.
        const SHARP_INVERSE_CURVATURE: f64 = 1e-4;
        const SHARP_SLOPE: f64 = 1e-3;
        let (slope, relief) = (norm(&proposal.solution.lagrangian_gradient), self.options.relief);
        let is_sharp = self.newton.bfgs.inverse_curvature < SHARP_INVERSE_CURVATURE * self.flattest
            || (relief > 0.0 && slope > SHARP_SLOPE * relief);
        is_sharp
            && slope > SLOPE_LEFT * self.first_slope
            && !self.newton.is_fit()
            && !proposal.solution.inconsistent
    }

    /// The errors of a point at rest are a first guess, which a check replaces.
    fn end(&self, proposal: Proposal, finish: Finish) -> Optimum {
        /// The errors are so many times the predicted fall, and so many times the proposed step.
        const VALUE_SAFETY: f64 = 4.0;
        const POSITION_SAFETY: f64 = 10.0;
        /// The position error is at most this. On a curved constraint it is this, since no straight
        /// test can show that two points there share a basin.
        const LARGEST_POSITION_ERROR: f64 = 1e-4;
        const ERROR_ON_CONSTRAINT: f64 = 5e-4;
        /// An abandoned descent's optimum is taken to lie within so many of its steps.
        const ABANDONED_STEPS: f64 = 3.0;
        let Newton { here, bfgs, merit, held, differences, .. } = &self.newton;
        let mut optimum = Optimum::at(here.clone(), finish);
        if finish == Finish::Rested {
            let blurs: Vec<f64> =
                here.position.iter().map(|&z| differences.position_error(z)).collect();
            let moving = (0..held.len()).filter(|&axis| !held[axis] && !self.knows_noise);
            let unresolved: f64 =
                moving.map(|axis| blurs[axis].powi(2) * self.newton.curvature(axis)).sum();
            let slack = merit.slack(here, &proposal.solution.multipliers);
            optimum.value_error = VALUE_SAFETY
                * (proposal.predicted_fall.abs() + proposal.rounding)
                + unresolved
                + slack;
            // Constraints that hold cannot conflict, so it is the step's arithmetic that has failed.
            let has_failed = here.score.is_feasible()
                && (proposal.solution.inconsistent
                    || is_cusp(here, &proposal.solution.multipliers));
            if has_failed || self.options.is_meaningless(optimum.value_error, here.score.value) {
                return Optimum::at(here.clone(), Finish::Stalled);
            }
            let free =
                (POSITION_SAFETY * (proposal.length + norm(&blurs))).min(LARGEST_POSITION_ERROR);
            optimum = optimum.within(if is_on_constraint(&proposal) {
                ERROR_ON_CONSTRAINT
            } else {
                free
            });
        } else if finish == Finish::Abandoned {
            optimum.score = Score::feasible(merit.of(here) - 0.5 * proposal.predicted_fall);
            optimum = optimum.within(ABANDONED_STEPS * proposal.length);
        }
        optimum.inverse_curvature =
            (!bfgs.is_fresh() && !self.newton.is_fit()).then_some(bfgs.inverse_curvature);
        if !proposal.solution.inconsistent {
            optimum.multipliers = proposal.solution.multipliers;
        }
        optimum
    }
}

fn is_on_constraint(Proposal { solution, .. }: &Proposal) -> bool {
    !solution.inconsistent && solution.multipliers.iter().any(|&multiplier| multiplier != 0.0)
}
