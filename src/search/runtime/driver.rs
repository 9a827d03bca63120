//! Takes turns between the tasks and the gate, and keeps the observer informed.

use std::collections::VecDeque;
use std::task::Poll;
use std::time::Instant;

use serde::Serialize;

use super::{Observer, Progress, Run, Snapshot, Task};
use crate::Result;
use crate::problem::Objective;
use crate::search::settings::{Method, Prove, Stop};

/// From so many evaluations per axis on, a concurrent objective gets so many points at once. One
/// task at a time finds the first optimum in the fewest calls; more at once keep workers busy.
const GROWING_BATCH: [(u64, usize); 2] = [(100, 8), (1_000, 24)];
/// A problem with fewer axes counts as having this many there, as its first optimum is no cheaper.
const LEAST_AXES: usize = 5;

/// Decides what work comes next. Between tasks, its serialized state is all that a resume needs.
pub trait Planner: Serialize {
    /// Called whenever there is room for more work. `idle` means that no task is running.
    fn next<'a>(&'a self, run: &'a Run<'a>, idle: bool) -> Next<'a>;
}

pub enum Next<'a> {
    Task(Task<'a>),
    /// Nothing, until the running tasks have got further.
    Wait,
    Stop(Stop),
}

pub struct Driver<'a, 'b, P> {
    run: &'a Run<'a>,
    planner: &'a P,
    pub objective: &'b mut dyn Objective,
    observer: &'b mut dyn Observer,
    /// A moment, and how many seconds old the run was then, over all of its sittings.
    clock: (Instant, f64),
    restated_best: Option<f64>,
}

#[derive(Default)]
struct Tasks<'a> {
    /// Oldest first.
    running: Vec<Task<'a>>,
    /// Left behind by others. They start before anything new is planned.
    waiting: VecDeque<Task<'a>>,
}

impl<'a, 'b, P: Planner> Driver<'a, 'b, P> {
    /// `age` is the seconds that the run has taken so far.
    pub fn new(
        run: &'a Run<'a>,
        planner: &'a P,
        objective: &'b mut dyn Objective,
        observer: &'b mut dyn Observer,
        age: f64,
    ) -> Self {
        Self {
            run,
            planner,
            objective,
            observer,
            clock: (Instant::now(), age),
            restated_best: None,
        }
    }

    pub fn seconds(&self) -> f64 {
        self.clock.1 + self.clock.0.elapsed().as_secs_f64()
    }

    pub fn drive(&mut self) -> Result<Stop> {
        let mut tasks = Tasks::default();
        let stop = self.work_until_stop(&mut tasks)?;
        // Before a resume, the tasks had worked through the last replies. A run that now stops at the
        // same evaluation lets them do so again, so that its result is the same.
        let is_at_old_end = self.run.counts().evaluations == self.run.settings.already_made;
        if is_at_old_end && matches!(stop, Stop::Target | Stop::Seconds) {
            tasks.running.retain_mut(|task| task.advance().is_pending());
            // The default proof goes on without evaluations.
            while self.run.prover.is_some()
                && self.run.settings.prove == Prove::Auto
                && self.run.gate.borrow().load() == 0
                && !self.run.is_stale()
                && self.advance_tasks(&mut tasks)?.is_none()
            {}
        }
        Ok(stop)
    }

    fn work_until_stop(&mut self, tasks: &mut Tasks<'a>) -> Result<Stop> {
        let run = self.run;
        loop {
            for known in self.objective.take_known() {
                run.gate.borrow_mut().learn(run.problem, known);
            }
            if self.objective.is_waiting() {
                return Ok(Stop::Interrupted);
            } else if run.rules.is_some() && run.is_stale() && !run.is_exhausted() {
                return Ok(Stop::Exhausted);
            }
            let ended = self.advance_tasks(tasks)?;
            self.fill_gap_in_log();
            self.send_rows()?;
            if let Some(stop) = ended {
                return Ok(stop);
            }
            if let Some(stop) = run.gate.borrow_mut().advance(
                run.problem,
                run.settings,
                self.objective,
                self.observer,
            )? {
                return Ok(stop);
            }
            let replayed_at = self.objective.replayed_at();
            if let Some(seconds) = replayed_at {
                self.clock = (Instant::now(), seconds);
            }
            let now = self.now(Progress::default());
            if !self.observer.heartbeat(&now)? {
                return Ok(Stop::Interrupted);
            }
            let is_late = run.settings.stop.seconds.is_some_and(|limit| now.seconds >= limit);
            if is_late && replayed_at.is_none() && run.may_stop() {
                return Ok(Stop::Seconds);
            }
            run.checkpoint_due.set(!run.traits.journaled && self.observer.wants_checkpoint());
        }
    }

    /// How many points to keep asked for.
    fn batch(&self) -> usize {
        let Run { settings, traits, problem, .. } = self.run;
        let age = self.run.counts().evaluations / problem.space.axes().len().max(LEAST_AXES) as u64;
        let grown = GROWING_BATCH.iter().rfind(|(from, _)| traits.concurrent && age >= *from);
        settings.batch.unwrap_or(traits.batch.max(grown.map_or(0, |(_, batch)| *batch)))
    }

    /// Lets the oldest task go on, then younger and new ones until a batch is full.
    fn advance_tasks(
        &mut self,
        Tasks { running, waiting }: &mut Tasks<'a>,
    ) -> Result<Option<Stop>> {
        let (batch, mut index) = (self.batch(), 0);
        // Tasks that memory answers add no load, so their number needs its own limit.
        while index == 0 || (self.run.gate.borrow().load() < batch && index <= batch) {
            if index == running.len() {
                if running.is_empty() && waiting.is_empty() && self.run.checkpoint_due.take() {
                    self.save()?;
                }
                let next = waiting.pop_front().map(Next::Task);
                match next.unwrap_or_else(|| self.planner.next(self.run, running.is_empty())) {
                    Next::Task(task) => running.push(task),
                    Next::Wait => break,
                    Next::Stop(stop) => return Ok(Some(stop)),
                }
            }
            let was_noisy = self.run.is_noisy();
            match running[index].advance() {
                Poll::Pending => index += 1,
                // Work that takes each value for exact would go on chasing luck.
                Poll::Ready(Ok(_)) if self.run.is_noisy() && !was_noisy => {
                    (*running, *waiting, index) = Default::default();
                }
                Poll::Ready(left_behind) => {
                    waiting.extend(left_behind?);
                    running.remove(index);
                }
            }
        }
        Ok(None)
    }

    fn save(&mut self) -> Result<()> {
        self.send_rows()?;
        let (rng, log) = (self.run.rng().clone(), self.run.log.borrow().clone());
        let snapshot = Snapshot { rng, seconds: self.seconds(), log, tally: &*self.run.tally() };
        let state = (snapshot, self.planner);
        self.observer.checkpoint(&|| postcard::to_vec(&state).unwrap_or_default())
    }

    /// Completes a generation's own figures with the run's.
    fn now(&self, generation: Progress) -> Progress {
        let (best, log) = (self.run.gate.borrow().best_score(), self.run.log.borrow());
        Progress {
            generation: log.latest.generation + 1,
            counts: self.run.counts(),
            seconds: self.seconds(),
            best: self
                .restated_best
                .or(best.is_defined().then(|| self.run.problem.goal.orient(best.value))),
            feasible: best.is_feasible(),
            optima: log.optima,
            boxes: log.boxes,
            hypervolume: self.run.problem.has_front().then_some(log.hypervolume),
            ..generation
        }
    }

    /// Adds a row when a long stretch of evaluations has had no generation.
    fn fill_gap_in_log(&self) {
        /// So many dear evaluations, or cheap ones, and at least this part of all so far.
        const GAPS: (u64, u64) = (10, 10_000);
        const PART: u64 = 50;
        let (mut log, made) = (self.run.log.borrow_mut(), self.run.counts().evaluations);
        let gap =
            if self.run.traits.dear || self.run.problem.has_front() { GAPS.0 } else { GAPS.1 }
                .max(made / PART);
        if self.run.settings.method == Method::Full
            && log.unsent.is_empty()
            && made >= log.latest.counts.evaluations + gap
        {
            let epoch = log.epochs;
            log.unsent.push(Progress { epoch, ..Progress::default() });
        }
    }

    fn send_rows(&mut self) -> Result<()> {
        let unsent = std::mem::take(&mut self.run.log.borrow_mut().unsent);
        for generation in unsent {
            let row = self.now(generation);
            self.observer.generation(&row)?;
            self.run.log.borrow_mut().latest = row;
        }
        Ok(())
    }

    /// Adds a row for what happened after the last generation, so that the log ends at the result.
    /// `best` is its first value, which a fit may have restated.
    pub fn close(&mut self, optima: usize, best: Option<f64>) -> Result<()> {
        let mut log = self.run.log.borrow_mut();
        let latest = Progress { epoch: log.epochs, ..log.latest.clone() };
        self.restated_best = best;
        if latest.hypervolume.is_some_and(|volume| volume != log.hypervolume)
            || (latest.counts.evaluations, latest.optima, latest.best.filter(|_| best.is_some()))
                != (self.run.counts().evaluations, optima, best)
        {
            log.optima = optima;
            log.unsent.push(latest);
        }
        drop(log);
        self.send_rows()
    }
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;

    use super::*;
    use crate::problem::{Detail, Problem};
    use crate::search::runtime::Evaluator;
    use crate::search::settings::Settings;

    /// Starts three tasks. Task k scores k/10 and then k/10 + 1/100.
    #[derive(Default, Serialize)]
    struct ThreeWalkers {
        started: Cell<u32>,
        effort: Cell<f64>,
    }

    impl Planner for ThreeWalkers {
        fn next<'a>(&'a self, run: &'a Run<'a>, idle: bool) -> Next<'a> {
            if self.started.get() == 3 {
                return if idle { Next::Stop(Stop::Settled) } else { Next::Wait };
            }
            self.started.update(|started| started + 1);
            let (evaluator, first) = (Evaluator::new(run, &self.effort), self.started.get() * 10);
            Next::Task(Task::simple(async move {
                for hundredths in [first, first + 1] {
                    evaluator.score(vec![f64::from(hundredths) / 100.0], Detail::Value).await;
                }
            }))
        }
    }

    /// The points in the order scored, in hundredths, and why the run ended.
    fn drive(batch: usize, budget: u64) -> (Vec<u32>, Stop) {
        let problem = Problem::in_box(&[(0.0, 1.0)]).unwrap();
        let mut settings = Settings { batch: Some(batch), ..Settings::default() };
        settings.stop.evaluations = Some(budget);
        let (planner, mut scored) = (ThreeWalkers::default(), Vec::new());
        let mut objective = |point: &[f64]| {
            scored.push((100.0 * point[0]).round() as u32);
            point[0]
        };
        let run = Run::new(&problem, &settings, objective.traits(), Snapshot::new(1));
        let stop = Driver::new(&run, &planner, &mut objective, &mut (), 0.0).drive().unwrap();
        assert_eq!(run.counts().evaluations, scored.len() as u64);
        (scored, stop)
    }

    #[test]
    fn tasks_overlap_only_as_far_as_the_batch_asks() {
        assert_eq!(drive(1, 99), (vec![10, 11, 20, 21, 30, 31], Stop::Settled));
        assert_eq!(drive(3, 99), (vec![10, 20, 30, 11, 21, 31], Stop::Settled));
    }

    #[test]
    fn the_budget_cuts_a_batch_short() {
        assert_eq!(drive(3, 4), (vec![10, 20, 30, 11], Stop::Evaluations));
    }
}
