//! A compiled formula and its constraints as an objective.

use std::cell::RefCell;
use std::sync::{Arc, OnceLock};

use rayon::prelude::*;

use super::{Call, Derivatives, Objective, Outputs, Reply, Traits};
use crate::Result;
use crate::formula::{LANES, Scratch, Tape};

/// Operations that repay the waking of other threads.
const SHARED_WORK: usize = 1_000_000;
/// Operations between two looks at the clock and at Ctrl-C.
pub(super) const UNINTERRUPTED_WORK: usize = 200_000_000;

/// Threads that start when there is first enough work for them.
pub(super) struct Cores {
    threads: usize,
    pool: OnceLock<Option<rayon::ThreadPool>>,
}

impl Cores {
    pub fn new(threads: usize) -> Self {
        Self { threads, pool: OnceLock::new() }
    }

    /// Maps `items` in order, so the result is the same on any number of threads.
    pub fn map<T: Sync, R: Send>(
        &self,
        items: &[T],
        work: usize,
        job: impl Fn(&T, &mut Scratch) -> R + Sync,
    ) -> Vec<R> {
        thread_local!(static SCRATCH: RefCell<Scratch> = RefCell::default());
        let job = |item| SCRATCH.with_borrow_mut(|scratch| job(item, scratch));
        let start = || rayon::ThreadPoolBuilder::new().num_threads(self.threads).build().ok();
        let shared = self.threads > 1 && items.len() > 1 && work >= SHARED_WORK;
        match shared.then(|| self.pool.get_or_init(start)) {
            Some(Some(pool)) => pool.install(|| items.par_iter().map(job).collect()),
            _ => items.iter().map(job).collect(),
        }
    }
}

pub struct FormulaObjective {
    tape: Arc<Tape>,
    cores: Cores,
}

impl FormulaObjective {
    /// The tape's first output is the value, and the rest are constraints.
    pub fn new(tape: Arc<Tape>, threads: usize) -> Self {
        Self { tape, cores: Cores::new(threads) }
    }
}

impl Objective for FormulaObjective {
    fn traits(&self) -> Traits {
        // Refining several basins together fills the lanes and cores of a heavy formula.
        let batch = if self.tape.work() > 50_000 { 2 * LANES } else { 1 };
        Traits { derivatives: Derivatives::Gradients, batch, ..Traits::default() }
    }

    fn score(&mut self, calls: &[Call]) -> Result<Vec<Reply>> {
        let work = self.tape.work() + 1;
        let calls = &calls[..calls.len().min((UNINTERRUPTED_WORK / work).max(8 * LANES))];
        let blocks: Vec<&[Call]> = calls
            .chunk_by(|a, b| a.derivatives == b.derivatives)
            .flat_map(|alike| alike.chunks(LANES))
            .collect();
        let replies = self.cores.map(&blocks, work * calls.len(), |block, scratch| {
            let points: Vec<&[f64]> = block.iter().map(|call| call.point.as_slice()).collect();
            self.tape.evaluate(&points, block[0].derivatives, scratch)
        });
        let outputs = |row| Outputs::from_numbers(row, self.tape.outputs() - 1);
        Ok(replies.into_iter().flatten().map(outputs).map(Reply::Scored).collect())
    }
}
