//! The one way to the objective. It keeps the budget, the bounds and the best point.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::collections::hash_map::Entry;
use std::rc::Rc;

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use super::Observer;
use crate::problem::{
    Call, Derivatives, Detail, Known, Objective, Problem, Sample, Score, Traits, key,
};
use crate::search::settings::{Settings, Stop};
use crate::{Result, limits};

/// A dear objective is given up if its first so many calls all fail. More would waste paid calls;
/// fewer would give up on one that is defined in a small part of the box.
const HOPELESS_CALLS: u64 = 30;
/// It is also given up if so many points break its rules before any keeps them.
const HOPELESS_REFUSALS: u64 = 2_000;
/// After so many failures in a row, a point that has worked is called again, to tell a breakdown from a
/// region that fails. Each time that works, the next such check needs so many times more.
const SUSPICIOUS_FAILURES: u64 = 20;
const SUSPICION_GROWTH: u64 = 4;
/// The typical value is the median of the first so many.
const TYPICAL_OF: usize = 31;
/// After so many requests in a row that memory answered, an epoch is taken to be out of new points.
const STALE_REPEATS: u64 = 100_000;

/// What a run has spent.
#[derive(Clone, Copy, Debug, Default, Deserialize, Serialize)]
pub struct Counts {
    pub evaluations: u64,
    /// Those evaluations for which derivatives were computed too.
    pub gradient_evaluations: u64,
    pub failed_evaluations: u64,
}

/// The gate's memory of a run.
#[derive(Clone, Default, Deserialize, Serialize)]
pub struct Tally {
    pub counts: Counts,
    pub best: Option<Rc<Sample>>,
    /// On a lattice: points that tie with the best, since they were last taken.
    tied_points: Vec<Rc<Sample>>,
    /// With several objectives: the feasible samples since they were last taken.
    unseen: Vec<Rc<Sample>>,
    /// The evaluation that first reached `Settings::success`.
    pub success_at: Option<u64>,
    /// Requests answered from memory.
    pub repeats: u64,
    /// How many of those came before the latest evaluation.
    earlier_repeats: u64,
    /// Each constraint's largest slack, as a negative number, and its largest violation.
    pub constraint_extremes: Vec<(f64, f64)>,
    pub first_values: Vec<f64>,
    /// Earlier replies, by the bits of their point.
    remembered: FxHashMap<Box<[u64]>, Rc<Sample>>,
}

/// Collects the answers to one request.
pub struct Ticket {
    samples: RefCell<Vec<Option<Rc<Sample>>>>,
    missing: Cell<usize>,
}

impl Ticket {
    pub fn is_complete(&self) -> bool {
        self.missing.get() == 0
    }

    pub fn take(&self) -> Vec<Rc<Sample>> {
        self.samples.take().into_iter().flatten().collect()
    }
}

/// Where an answer goes: a ticket, and the place in it.
type Recipient = (Rc<Ticket>, usize);

/// What the gate knows of a queued call besides what the objective is told.
struct Waiting {
    position: Vec<f64>,
    recipient: Recipient,
    is_relaxed: bool,
    retries_left: u32,
}

pub struct Gate {
    traits: Traits,
    budget: u64,
    /// How many points there are, if every axis is discrete.
    lattice_size: Option<u64>,
    remembers: bool,
    pub is_noisy: bool,
    /// Under noise, it stands in for the best score, which is luck.
    pub estimate: Option<Score>,
    tally: Tally,
    calls: VecDeque<Call>,
    waiting: VecDeque<Waiting>,
    /// Further recipients of points that are already asked for.
    in_flight: FxHashMap<Box<[u64]>, Vec<Recipient>>,
    /// The summed size of all unfinished requests.
    load: usize,
    /// The evaluations that came unasked, oldest first.
    pub known: Vec<Rc<Sample>>,
    /// Whether those from outside the run have turned out to differ from the objective's own.
    pub are_known_stale: bool,
    failures_in_a_row: u64,
    suspicious_failures: u64,
    /// The call that is to show whether the objective still works.
    breakdown_check: Option<u64>,
}

impl Gate {
    pub fn new(problem: &Problem, settings: &Settings, traits: Traits, tally: Tally) -> Self {
        Self {
            traits,
            budget: settings.budget(traits, problem.space.axes().len()).unwrap_or(u64::MAX),
            lattice_size: problem.space.size(),
            remembers: traits.repeatable && (traits.dear || problem.space.is_small()),
            is_noisy: false,
            estimate: None,
            tally,
            calls: VecDeque::new(),
            waiting: VecDeque::new(),
            in_flight: FxHashMap::default(),
            load: 0,
            known: Vec::new(),
            are_known_stale: false,
            failures_in_a_row: 0,
            suspicious_failures: SUSPICIOUS_FAILURES,
            breakdown_check: None,
        }
    }

    pub fn tally(&self) -> &Tally {
        &self.tally
    }

    pub fn load(&self) -> usize {
        self.load
    }

    pub fn is_exhausted(&self) -> bool {
        self.lattice_size == Some(self.tally.remembered.len() as u64)
    }

    pub fn is_stale(&self) -> bool {
        self.is_exhausted() || self.tally.repeats - self.tally.earlier_repeats > STALE_REPEATS
    }

    /// Lets a point be called again. Fails if it is being called now.
    pub fn forget(&mut self, point: &[f64]) -> bool {
        self.tally.remembered.remove(&key(point));
        !self.in_flight.contains_key(&key(point))
    }

    /// From now on, every request is a call.
    pub fn expect_noise(&mut self) {
        self.is_noisy = true;
        self.tally.remembered.clear();
    }

    /// Takes in an evaluation that it did not ask for. One from outside the run is not counted.
    pub fn learn(&mut self, problem: &Problem, Known { number, point, reply }: Known) {
        let position = problem.space.position(&point);
        let sample = Rc::new(Sample::new(
            problem,
            Call { number, point, detail: Detail::Value },
            position,
            reply,
        ));
        if number > 0 {
            self.count(
                &sample,
                if self.traits.derivatives == Derivatives::None {
                    Detail::Value
                } else {
                    Detail::Gradients
                },
            );
        }
        self.compare_with_best(&sample);
        self.tally
            .remembered
            .extend((!self.is_noisy).then(|| (key(&sample.point), sample.clone())));
        self.known.push(sample);
    }

    /// Keeps the evaluations from outside the run for the models only. `fresh` is the call that refuted them.
    pub fn distrust_known(&mut self, fresh: Rc<Sample>) {
        self.are_known_stale = true;
        self.tally.remembered.retain(|_, sample| sample.number > 0);
        self.tally.tied_points.clear();
        self.tally.best = fresh.score.is_defined().then_some(fresh);
    }

    /// Notes a request that needs no call, since its point breaks a rule.
    pub fn refuse(&mut self, sample: &Rc<Sample>) {
        self.tally.repeats += 1;
        if self.lattice_size.is_some() && !self.is_noisy {
            self.tally.remembered.entry(key(&sample.point)).or_insert_with(|| sample.clone());
        }
    }

    pub fn take_unseen(&mut self) -> Vec<Rc<Sample>> {
        std::mem::take(&mut self.tally.unseen)
    }

    pub fn take_tied_points(&mut self) -> Vec<Rc<Sample>> {
        std::mem::take(&mut self.tally.tied_points)
    }

    /// Queues points, each with its position. A relaxed point is counted, but is never the best.
    pub fn ask(
        &mut self,
        points: impl ExactSizeIterator<Item = (Vec<f64>, Vec<f64>)>,
        detail: Detail,
        is_relaxed: bool,
    ) -> Rc<Ticket> {
        let count = points.len();
        let ticket = Rc::new(Ticket { samples: vec![None; count].into(), missing: count.into() });
        self.load += count;
        let detail = match self.traits.derivatives {
            Derivatives::None => Detail::Value,
            Derivatives::Unasked => Detail::Gradients,
            _ => detail,
        };
        for (index, (point, position)) in points.enumerate() {
            let recipient = (ticket.clone(), index);
            if self.remembers && !is_relaxed && !self.is_noisy {
                let key = key(&point);
                if let Some(sample) = self.tally.remembered.get(&key).cloned() {
                    self.tally.repeats += 1;
                    self.deliver(recipient, sample);
                    continue;
                }
                match self.in_flight.entry(key) {
                    Entry::Occupied(mut recipients) => {
                        recipients.get_mut().push(recipient);
                        continue;
                    }
                    Entry::Vacant(recipients) => recipients.insert(Vec::new()),
                };
            }
            self.enqueue(
                point,
                detail,
                Waiting { position, recipient, is_relaxed, retries_left: self.traits.retries },
            );
        }
        ticket
    }

    fn enqueue(&mut self, point: Vec<f64>, detail: Detail, waiting: Waiting) {
        let number = self.tally.counts.evaluations + self.calls.len() as u64 + 1;
        self.calls.push_back(Call { number, point, detail });
        self.waiting.push_back(waiting);
    }

    fn deliver(&mut self, (ticket, index): Recipient, sample: Rc<Sample>) {
        let mut samples = ticket.samples.borrow_mut();
        samples[index] = Some(sample);
        ticket.missing.update(|missing| missing - 1);
        if ticket.is_complete() {
            self.load -= samples.len();
        }
    }

    /// Takes the objective's next replies, in the order of the calls. Says if the run must stop.
    pub fn advance(
        &mut self,
        problem: &Problem,
        settings: &Settings,
        objective: &mut dyn Objective,
        observer: &mut dyn Observer,
    ) -> Result<Option<Stop>> {
        if self.calls.is_empty() {
            let is_hopeless = self.tally.counts.evaluations == 0
                && self.known.is_empty()
                && self.tally.repeats > HOPELESS_REFUSALS;
            return Ok(is_hopeless.then_some(Stop::Failed));
        }
        let allowed = self.budget.saturating_sub(self.tally.counts.evaluations);
        if allowed == 0 {
            let is_down = self.breakdown_check.is_some()
                && self.failures_in_a_row >= self.suspicious_failures;
            return Ok(Some(if is_down { Stop::Failed } else { Stop::Evaluations }));
        }
        let reaches = |best: Score, value: Option<f64>| {
            value.is_some_and(|value| best <= Score::feasible(problem.goal.orient(value)))
        };
        let offered = allowed.min(self.calls.len() as u64) as usize;
        for reply in objective.score(&self.calls.make_contiguous()[..offered])? {
            let Some((call, mut waiting)) = self.calls.pop_front().zip(self.waiting.pop_front())
            else {
                break;
            };
            let asked = self.remembers.then(|| key(&call.point));
            let (detail, position) = (call.detail, std::mem::take(&mut waiting.position));
            let sample = Rc::new(Sample::new(problem, call, position, reply));
            self.count(&sample, detail);
            if waiting.is_relaxed {
                observer.scored_relaxed(&sample)?;
                self.deliver(waiting.recipient, sample);
                continue;
            }
            self.compare_with_best(&sample);
            if reaches(sample.score, settings.success) {
                self.tally.success_at.get_or_insert(sample.number);
            }
            observer.scored(&sample)?;
            if self.traits.may_break_down && self.has_broken_down(&sample) {
                return Ok(Some(Stop::Failed));
            }
            if sample.score.is_defined() || waiting.retries_left == 0 {
                self.answer(asked, waiting.recipient, sample);
            } else {
                waiting.retries_left -= 1;
                waiting.position.clone_from(&sample.position);
                self.enqueue(sample.point.clone(), detail, waiting);
            }
        }
        let made = self.tally.counts.evaluations;
        if reaches(self.best_score(), settings.stop.target)
            && made >= settings.already_made
            && !self.is_noisy
        {
            return Ok(Some(Stop::Target));
        }
        Ok((self.tally.best.is_none() && self.traits.dear && made >= HOPELESS_CALLS)
            .then_some(Stop::Failed))
    }

    fn has_broken_down(&mut self, sample: &Sample) -> bool {
        self.failures_in_a_row =
            if sample.score.is_defined() { 0 } else { self.failures_in_a_row + 1 };
        let is_suspicious = self.failures_in_a_row >= self.suspicious_failures;
        if self.breakdown_check.take_if(|number| *number == sample.number).is_some() {
            self.suspicious_failures *= SUSPICION_GROWTH;
            return is_suspicious;
        }
        if let Some(best) =
            self.tally.best.clone().filter(|_| is_suspicious && self.breakdown_check.is_none())
        {
            self.forget(&best.point);
            self.ask(
                [(best.point.clone(), best.position.clone())].into_iter(),
                Detail::Value,
                false,
            );
            self.breakdown_check =
                self.calls.iter().rfind(|call| call.point == best.point).map(|call| call.number);
        }
        false
    }

    fn count(&mut self, sample: &Sample, detail: Detail) {
        self.tally.earlier_repeats = self.tally.repeats;
        let counts = &mut self.tally.counts;
        counts.evaluations += 1;
        counts.gradient_evaluations += u64::from(detail != Detail::Value);
        counts.failed_evaluations += u64::from(!sample.score.is_defined());
        if self.tally.first_values.len() < TYPICAL_OF && sample.score.is_defined() {
            self.tally.first_values.push(sample.score.value);
        }
        let extremes = &mut self.tally.constraint_extremes;
        extremes.resize(
            extremes.len().max(sample.constraints.len() - sample.objectives.len()),
            (0.0, 0.0),
        );
        for ((least, most), &c) in extremes.iter_mut().zip(&sample.constraints) {
            (*least, *most) = (least.min(c), most.max(c));
        }
    }

    fn compare_with_best(&mut self, sample: &Rc<Sample>) {
        let Tally { best, tied_points, unseen, .. } = &mut self.tally;
        if !sample.objectives.is_empty() && sample.score.is_feasible() {
            unseen.push(sample.clone());
        }
        let is_better = sample.score < best.as_ref().map_or(Score::UNDEFINED, |best| best.score);
        if self.lattice_size.is_some() && sample.score.is_feasible() {
            let is_level = |best: &Rc<Sample>| {
                let rounding = best.rounding.unwrap_or(0.0) + sample.rounding.unwrap_or(0.0);
                best.score.is_feasible()
                    && (best.score.value - sample.score.value).abs() <= rounding
            };
            if best.as_ref().is_some_and(is_level) {
                tied_points.extend((tied_points.len() < limits::TIES).then(|| sample.clone()));
            } else if is_better {
                *tied_points = vec![sample.clone()];
            }
        }
        if is_better {
            *best = Some(sample.clone());
        }
    }

    /// `asked` is the key of the point that was asked for, if replies are remembered.
    fn answer(&mut self, asked: Option<Box<[u64]>>, recipient: Recipient, sample: Rc<Sample>) {
        if let Some((key, recipients)) = asked.and_then(|asked| self.in_flight.remove_entry(&asked))
        {
            recipients.into_iter().for_each(|recipient| self.deliver(recipient, sample.clone()));
            self.tally.remembered.extend((!self.is_noisy).then(|| (key, sample.clone())));
        }
        self.deliver(recipient, sample);
    }

    pub fn best_score(&self) -> Score {
        self.estimate
            .or(self.tally.best.as_ref().map(|best| best.score))
            .unwrap_or(Score::UNDEFINED)
    }
}
