//! A program as an objective: the journal answers what it can, and a caller the rest.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Instant;

use rustc_hash::{FxHashMap, FxHashSet};

use super::journal::{Entry, Journal};
use crate::problem::program::{Caller, Simulator};
use crate::problem::{Call, Known, Objective, Reply, Rules, Traits, key};
use crate::{Error, Result};

/// The longest that a reply waits to be put on disk, in seconds.
const UNSYNCED: f64 = 0.5;

pub struct Replay<'a> {
    simulator: &'a Simulator,
    caller: Option<&'a mut dyn Caller>,
    /// What the search is to be given unasked.
    known: Vec<Known>,
    is_waiting: bool,
    journal: Journal<'a>,
    warn: &'a dyn Fn(&str),
    /// Earlier replies that the search has not asked for again, by point and in the order asked.
    recorded: FxHashMap<Box<[u64]>, VecDeque<Entry>>,
    /// The call numbers that a faithful replay will find in `recorded`.
    expected: FxHashSet<u64>,
    /// By call number, with the age of a reply that is replayed.
    answered: FxHashMap<u64, (Reply, Option<f64>)>,
    /// Every call up to this one is answered or in flight.
    handled: u64,
    replayed_at: Option<f64>,
    /// When this process started, and how old the run was then.
    clock: (Instant, f64),
    synced_at: f64,
    is_synced: bool,
    /// Set when the search asks for other points than the journal's.
    pub diverged: bool,
    pub last_failure: Option<String>,
}

impl<'a> Replay<'a> {
    /// The first `adopted` of `entries` are taken as given.
    pub fn new(
        simulator: &'a Simulator,
        caller: Option<&'a mut dyn Caller>,
        journal: Journal<'a>,
        (mut entries, adopted): (Vec<Entry>, usize),
        warn: &'a dyn Fn(&str),
    ) -> Self {
        let expected = entries.iter().skip(adopted).map(|entry| entry.number).collect();
        let age = entries.last().map_or(0.0, |entry| entry.seconds);
        let last_failure =
            entries.iter().rfind(|entry| entry.reply == Reply::Failed).map(|e| e.message.clone());
        let given = entries.drain(..adopted).map(|Entry { number, point, reply, .. }| Known {
            number: number.max(1),
            point,
            reply,
        });
        let known = simulator.earlier.iter().cloned().chain(given).collect();
        entries.sort_by_key(|entry| entry.number);
        let mut recorded = FxHashMap::<_, VecDeque<_>>::default();
        for entry in entries {
            recorded
                .entry(key(&entry.point))
                .or_insert_with(|| VecDeque::with_capacity(1))
                .push_back(entry);
        }
        Self {
            simulator,
            caller,
            known,
            is_waiting: false,
            is_synced: true,
            journal,
            warn,
            recorded,
            expected,
            answered: FxHashMap::default(),
            handled: adopted as u64,
            replayed_at: None,
            clock: (Instant::now(), age),
            synced_at: age,
            diverged: false,
            last_failure,
        }
    }

    /// Puts every reply on disk.
    pub fn sync(&mut self) -> Result<()> {
        if std::mem::replace(&mut self.is_synced, true) { Ok(()) } else { self.journal.sync() }
    }

    /// Answers or starts calls in order, until the first has its reply or no worker is free.
    fn dispatch(&mut self, calls: &[Call]) -> Result<()> {
        for call in calls.iter().skip((self.handled + 1 - calls[0].number) as usize) {
            if self.answered.contains_key(&calls[0].number) {
                break;
            }
            // Under noise a point is called several times, and a later call may have ended before this one.
            let is_for_later_call = |entry: &Entry| {
                let own =
                    entry.number.checked_sub(calls[0].number).and_then(|at| calls.get(at as usize));
                entry.number > call.number && own.is_some_and(|own| own.point == call.point)
            };
            let entries = self.recorded.get_mut(&key(&call.point));
            if let Some(entry) =
                entries.and_then(|own| own.pop_front_if(|entry| !is_for_later_call(entry)))
            {
                self.answered.insert(call.number, (entry.reply, Some(entry.seconds)));
            } else if self.expected.contains(&call.number) {
                self.diverged = true;
                return Err(Error::Other("the replay left the journal's path".into()));
            } else if let Some(caller) = self.caller.as_mut().filter(|caller| caller.has_room()) {
                caller.start(call)?;
            } else {
                break;
            }
            self.handled = call.number;
        }
        Ok(())
    }

    fn collect(&mut self) -> Result<()> {
        self.is_waiting = self.caller.is_none();
        let Some(caller) = &mut self.caller else { return Ok(()) };
        caller.hint().inspect(|hint| (self.warn)(hint));
        let finished = caller.collect()?;
        let now = self.clock.1 + self.clock.0.elapsed().as_secs_f64();
        let any = !finished.is_empty();
        for call in finished {
            self.journal.write(call.number, now, &call.point, call.result.as_ref(), false)?;
            let reply =
                call.result.map_err(|failure| self.last_failure = Some(failure.to_string()));
            self.answered.insert(call.number, (reply.map_or(Reply::Failed, Reply::Scored), None));
        }
        if any {
            self.journal.flush()?;
            self.is_synced = false;
        }
        if !self.is_synced && now - self.synced_at > UNSYNCED {
            self.synced_at = now;
            self.sync()?;
        }
        Ok(())
    }
}

impl Objective for Replay<'_> {
    fn traits(&self) -> Traits {
        self.simulator.program.traits()
    }

    fn take_known(&mut self) -> Vec<Known> {
        std::mem::take(&mut self.known)
    }

    fn is_waiting(&self) -> bool {
        self.is_waiting
    }

    fn rules(&self) -> Option<Arc<Rules>> {
        self.simulator.readout.formulas.rules.clone()
    }

    /// One reply at a time, so that what the search does next cannot depend on timing.
    fn score(&mut self, calls: &[Call]) -> Result<Vec<Reply>> {
        self.dispatch(calls)?;
        if !self.answered.contains_key(&calls[0].number) {
            self.collect()?;
        }
        let (reply, age) = self.answered.remove(&calls[0].number).unzip();
        self.replayed_at = age.flatten();
        Ok(reply.into_iter().collect())
    }

    fn replayed_at(&self) -> Option<f64> {
        self.replayed_at
    }
}
