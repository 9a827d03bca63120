//! Runs tasks against an objective. It knows nothing of what the tasks are for.

mod aim;
mod driver;
mod evaluator;
mod gate;
mod learned;
mod progress;
mod rules;
mod task;
mod view;

use std::cell::{Cell, Ref, RefCell, RefMut};
use std::rc::Rc;
use std::sync::Arc;

use rand::SeedableRng;
use rand_chacha::ChaCha8Rng;
use serde::{Deserialize, Serialize};

pub use aim::{Aim, Form};
pub use driver::{Driver, Next, Planner};
pub use evaluator::Evaluator;
pub use gate::Counts;
pub use learned::Learned;
pub use progress::{Expressed, Observer, Progress};
pub use task::{Task, pause};
pub use view::View;

use super::settings::Settings;
use crate::problem::fit::Guesser;
use crate::problem::{Derivatives, Problem, Rules, Sample, Score, Traits};
use crate::proof::Prover;
use gate::{Gate, Tally};
use progress::Log;

/// The runtime's part of a checkpoint. It borrows the tally when it is written.
#[derive(Deserialize, Serialize)]
pub struct Snapshot<T = Tally> {
    rng: ChaCha8Rng,
    seconds: f64,
    log: Log,
    tally: T,
}

impl Snapshot {
    /// The state before anything has happened.
    pub fn new(seed: u64) -> Self {
        let rng = ChaCha8Rng::seed_from_u64(seed);
        Self { rng, seconds: 0.0, log: Log::default(), tally: Tally::default() }
    }

    pub fn counts(&self) -> Counts {
        self.tally.counts
    }

    pub fn seconds(&self) -> f64 {
        self.seconds
    }

    pub fn generations(&self) -> u64 {
        self.log.latest.generation
    }

    /// Starts from what another search has spent on this run's behalf.
    pub fn charge(&mut self, counts: Counts, seconds: f64) {
        (self.tally.counts, self.seconds) = (counts, seconds);
    }
}

/// How a program rounds, at a typical point and in the plain view.
#[derive(Clone)]
pub struct Grain {
    /// The typical error of each output.
    pub noises: Vec<f64>,
    /// About the longest distance over which that hides all else.
    pub spacing: f64,
}

/// What all the tasks of a run share. Its methods are all that they can learn from the gate.
pub struct Run<'a> {
    pub problem: &'a Problem,
    pub settings: &'a Settings,
    pub traits: Traits,
    /// The groups of axes that the objective says belong together.
    pub groups: Vec<Vec<usize>>,
    pub guesser: Option<Guesser>,
    pub prover: Option<Prover>,
    pub rules: Option<Arc<Rules>>,
    grain: RefCell<Option<Grain>>,
    /// Of a program that is being fitted: its best point whose slopes are known, in the plain view.
    pub linearised: RefCell<Option<Rc<Sample>>>,
    /// The view in which the gate keeps samples.
    pub plain_view: View,
    gate: RefCell<Gate>,
    rng: RefCell<ChaCha8Rng>,
    log: RefCell<Log>,
    /// Asks a long task to end where the run can be saved.
    pub checkpoint_due: Cell<bool>,
}

impl<'a> Run<'a> {
    pub fn new(
        problem: &'a Problem,
        settings: &'a Settings,
        traits: Traits,
        from: Snapshot,
    ) -> Self {
        let gate = Gate::new(problem, settings, traits, from.tally).into();
        let (rng, log) = (from.rng.into(), from.log.into());
        Self {
            problem,
            settings,
            traits,
            groups: Vec::new(),
            guesser: None,
            prover: None,
            rules: None,
            grain: RefCell::default(),
            linearised: RefCell::default(),
            plain_view: View::plain(&problem.space),
            gate,
            rng,
            log,
            checkpoint_due: Cell::new(false),
        }
    }

    pub fn has_gradients(&self) -> bool {
        self.traits.derivatives != Derivatives::None
    }

    /// Whether the objective is a least-squares fit, whose curvature follows from its slopes.
    pub fn is_fit(&self) -> bool {
        self.traits.derivatives == Derivatives::Curvature || self.traits.misfits > 0
    }

    pub fn rng(&self) -> RefMut<'_, ChaCha8Rng> {
        self.rng.borrow_mut()
    }

    fn tally(&self) -> Ref<'_, Tally> {
        Ref::map(self.gate.borrow(), Gate::tally)
    }

    /// The best point scored so far, in the plain view.
    pub fn best(&self) -> Option<Rc<Sample>> {
        self.tally().best.clone()
    }

    pub fn counts(&self) -> Counts {
        self.tally().counts
    }

    /// The evaluation that first reached `Settings::success`.
    pub fn success_at(&self) -> Option<u64> {
        self.tally().success_at
    }

    /// How many requests were for a point that had been scored already.
    pub fn repeats(&self) -> u64 {
        self.tally().repeats
    }

    /// Each constraint's largest slack so far, as a negative number, and its largest violation.
    pub fn constraint_extremes(&self) -> Ref<'_, [(f64, f64)]> {
        Ref::map(self.tally(), |tally| tally.constraint_extremes.as_slice())
    }

    pub fn is_noisy(&self) -> bool {
        self.gate.borrow().is_noisy
    }

    /// The size of a program's rounding, if it matters.
    pub fn grain(&self) -> Option<Grain> {
        self.grain.borrow().clone()
    }

    pub fn set_grain(&self, grain: Option<Grain>) {
        self.grain.replace(grain);
    }

    /// Notes that an output's rounding has been seen to be this large.
    pub fn raise_grain(&self, output: usize, noise: f64) {
        if let Some(grain) = self.grain.borrow_mut().as_mut() {
            grain.noises[output] = noise.max(grain.noises[output]);
        }
    }

    /// The distance over which a program's rounding hides the ground, if it does.
    pub fn grain_spacing(&self) -> Option<f64> {
        self.grain.borrow().as_ref().map(|grain| grain.spacing)
    }

    /// Whether optima are found by averaging: under noise, and under rounding unless some axes are
    /// discrete, whose neighbours the exact search is better at.
    pub fn is_inexact(&self) -> bool {
        self.is_noisy()
            || (self.grain_spacing().is_some()
                && self.plain_view.axes.iter().all(|axis| axis.levels.is_none()))
    }

    /// Lets a point that has been scored be called again.
    pub fn forget(&self, point: &[f64]) -> bool {
        self.gate.borrow_mut().forget(point)
    }

    /// The evaluations that came unasked, after the first so many.
    pub fn known(&self, seen: usize) -> Vec<Rc<Sample>> {
        self.gate.borrow().known[seen..].to_vec()
    }

    /// With several objectives: the feasible samples that have come since it was last asked.
    pub fn take_unseen(&self) -> Vec<Rc<Sample>> {
        self.gate.borrow_mut().take_unseen()
    }

    /// Notes a hypervolume that the front has at least.
    pub fn log_hypervolume(&self, volume: f64) {
        let mut log = self.log.borrow_mut();
        log.hypervolume = log.hypervolume.max(volume);
    }

    pub fn distrust_known(&self, fresh: Rc<Sample>) {
        self.gate.borrow_mut().distrust_known(fresh);
    }

    pub fn are_known_stale(&self) -> bool {
        self.gate.borrow().are_known_stale
    }

    /// The median of the first values.
    pub fn typical_value(&self) -> Option<f64> {
        let mut values = self.tally().first_values.clone();
        values.sort_by(f64::total_cmp);
        values.get(values.len() / 2).copied()
    }

    pub fn expect_noise(&self) {
        self.gate.borrow_mut().expect_noise();
    }

    /// Under noise: the best score, for the progress shown.
    pub fn set_estimate(&self, score: Score) {
        self.gate.borrow_mut().estimate = Some(score);
    }

    /// Whether every point of a discrete space has been scored.
    pub fn is_exhausted(&self) -> bool {
        self.gate.borrow().is_exhausted()
    }

    /// Whether requests have stopped leading to evaluations, so that no budget would ever end them.
    pub fn is_stale(&self) -> bool {
        self.gate.borrow().is_stale()
    }

    /// False while a resumed run is short of the evaluations that it had made before.
    pub fn may_stop(&self) -> bool {
        self.counts().evaluations >= self.settings.already_made
    }

    /// Returns the new epoch's number.
    pub fn begin_epoch(&self) -> u64 {
        let mut log = self.log.borrow_mut();
        log.epochs += 1;
        log.epochs
    }

    /// Queues a row for the convergence log. The driver fills in the figures of the whole run.
    pub fn log_generation(&self, row: Progress, expressions: usize) {
        let mut log = self.log.borrow_mut();
        log.unsent.push(row);
        log.expressions += expressions as u64;
    }

    /// How many of the points asked for were expressed by heads.
    pub fn expressions(&self) -> u64 {
        self.log.borrow().expressions
    }

    pub fn learned(&self) -> RefMut<'_, Learned> {
        RefMut::map(self.log.borrow_mut(), |log| &mut log.learned)
    }

    pub fn keep_as_last_generation(&self, expressed: Rc<Expressed>) {
        self.log.borrow_mut().last_generation = Some(expressed);
    }

    /// Notes how many boxes the prover has examined, and how many wait.
    pub fn log_proof(&self, boxes: u64, waiting: usize) {
        self.log.borrow_mut().boxes = (boxes, waiting);
    }

    /// Notes how many optima would be listed now.
    pub fn log_optima(&self, count: usize) {
        self.log.borrow_mut().optima = count;
    }

    pub fn last_generation(&self) -> Option<Rc<Expressed>> {
        self.log.borrow().last_generation.clone()
    }
}
