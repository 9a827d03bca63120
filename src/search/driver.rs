//! Takes turns between the tasks and the gate, and keeps the observer informed.

use std::collections::VecDeque;
use std::task::Poll;
use std::time::Instant;

use super::probe::{Shared, Task};
use super::{Checkpoint, Methods, Next, Observer, Progress, Stop};
use crate::Result;
use crate::problem::Objective;

/// The age of a run, over all of its sittings.
pub struct Clock {
    since: Instant,
    before: f64,
}

impl Clock {
    pub fn at(seconds: f64) -> Self {
        Self { since: Instant::now(), before: seconds }
    }

    pub fn seconds(&self) -> f64 {
        self.before + self.since.elapsed().as_secs_f64()
    }
}

pub struct Driver<'a, 'b> {
    pub shared: &'a Shared<'a>,
    pub methods: &'a Methods,
    pub objective: &'b mut dyn Objective,
    pub observer: &'b mut dyn Observer,
    pub clock: Clock,
}

/// Tasks that have started, oldest first, and tasks left behind by others, which start next.
#[derive(Default)]
struct Tasks<'a> {
    running: Vec<Task<'a>>,
    waiting: VecDeque<Task<'a>>,
}

impl<'a> Driver<'a, '_> {
    pub fn drive(&mut self) -> Result<Stop> {
        let Shared { settings, gate, traits, .. } = self.shared;
        let mut tasks = Tasks::default();
        loop {
            let ended = self.advance_tasks(&mut tasks)?;
            self.send_rows()?;
            if let Some(stop) = ended {
                return Ok(stop);
            }
            if let Some(stop) = gate.borrow_mut().advance(self.objective, self.observer)? {
                return Ok(stop);
            }
            let replayed_at = self.objective.replayed_at();
            if let Some(seconds) = replayed_at {
                self.clock = Clock::at(seconds);
            }
            let now = self.now(Progress::default());
            if !self.observer.heartbeat(&now)? {
                return Ok(Stop::Interrupted);
            }
            if replayed_at.is_none()
                && gate.borrow().may_stop()
                && settings.stop.seconds.is_some_and(|limit| now.seconds >= limit)
            {
                return Ok(Stop::Seconds);
            }
            self.shared.checkpoint_due.set(!traits.external && self.observer.wants_checkpoint());
        }
    }

    /// How many points to keep asked for. A program's first optimum comes soonest from one task at
    /// a time; later on, more at once keep its workers busy.
    fn batch(&self) -> usize {
        let Shared { settings, traits, gate, problem, .. } = self.shared;
        let age = gate.borrow().tally.counts.evaluations / problem.space.axes().len().max(5) as u64;
        let least = match age {
            100..1_000 if traits.external => 8,
            1_000.. if traits.external => 24,
            _ => 0,
        };
        settings.batch.unwrap_or(traits.batch.max(least))
    }

    /// Lets the oldest task go on, then younger and new ones until a batch is full.
    fn advance_tasks(
        &mut self,
        Tasks { running, waiting }: &mut Tasks<'a>,
    ) -> Result<Option<Stop>> {
        let (batch, mut index) = (self.batch(), 0);
        // Tasks that memory answers add no load, so their number needs its own limit.
        while index == 0 || (self.shared.gate.borrow().load < batch && index <= batch) {
            if index == running.len() {
                if running.is_empty() && waiting.is_empty() && self.shared.checkpoint_due.take() {
                    self.save()?;
                }
                let next = waiting.pop_front().map(Next::Task);
                match next.unwrap_or_else(|| self.methods.next(self.shared, running.is_empty())) {
                    Next::Task(task) => running.push(task),
                    Next::Wait => break,
                    Next::Stop(stop) => return Ok(Some(stop)),
                }
            }
            match running[index].poll() {
                Poll::Pending => index += 1,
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
        let (log, gate) = (self.shared.log.borrow(), self.shared.gate.borrow());
        let checkpoint = Checkpoint {
            rng: self.shared.rng.borrow().clone(),
            seconds: self.clock.seconds(),
            epochs: log.epochs,
            optima: log.optima,
            latest: log.latest.clone(),
            tally: &gate.tally,
            methods: self.methods,
        };
        self.observer.checkpoint(&|| postcard::to_stdvec(&checkpoint).unwrap_or_default())
    }

    /// Completes a generation's own figures with the run's.
    fn now(&self, generation: Progress) -> Progress {
        let (gate, log) = (self.shared.gate.borrow(), self.shared.log.borrow());
        let best = gate.best_score();
        Progress {
            generation: log.latest.generation + 1,
            counts: gate.tally.counts,
            seconds: self.clock.seconds(),
            best: best.is_defined().then(|| self.shared.problem.goal.orient(best.value)),
            feasible: best.is_feasible(),
            optima: log.optima,
            ..generation
        }
    }

    fn send_rows(&mut self) -> Result<()> {
        let unsent = std::mem::take(&mut self.shared.log.borrow_mut().unsent);
        for generation in unsent {
            let row = self.now(generation);
            self.observer.generation(&row)?;
            self.shared.log.borrow_mut().latest = row;
        }
        Ok(())
    }

    /// Adds a row for what happened after the last generation, so that the log ends at the result.
    pub fn close(&mut self, optima: usize) -> Result<()> {
        let mut log = self.shared.log.borrow_mut();
        let latest = Progress { epoch: log.epochs, ..log.latest.clone() };
        let evaluations = self.shared.gate.borrow().tally.counts.evaluations;
        if (latest.counts.evaluations, latest.optima) != (evaluations, optima) {
            log.optima = optima;
            log.unsent.push(latest);
        }
        drop(log);
        self.send_rows()
    }
}
