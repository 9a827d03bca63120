//! A person's experiments as an objective. Whenever the search has to wait, it hears the next row of the
//! journal, so it goes the same way each time that it is replayed with more rows.

use std::collections::VecDeque;
use std::sync::Arc;

use super::journal::Entry;
use crate::Result;
use crate::problem::program::Simulator;
use crate::problem::{Call, Known, Objective, Outputs, Reply, Rules, Traits};

pub struct Told<'a> {
    simulator: &'a Simulator,
    /// The rows not heard yet, each with the point that was asked for under its id.
    rows: VecDeque<(Option<Vec<f64>>, Known)>,
    /// Those that answer a call which is not the first in line, by that call's number.
    early: Vec<(u64, Known)>,
    known: Vec<Known>,
    /// The points that are still asked for when the rows run out.
    pub awaited: Vec<Vec<f64>>,
}

impl<'a> Told<'a> {
    /// `asked` has the points by id, from 1.
    pub fn new(simulator: &'a Simulator, entries: Vec<Entry>, asked: &[Vec<f64>]) -> Self {
        let row = |Entry { number, point, reply, .. }| {
            (
                asked.get((number as usize).wrapping_sub(1)).cloned(),
                Known { number: number.max(1), point, reply },
            )
        };
        Self {
            simulator,
            rows: entries.into_iter().map(row).collect(),
            early: Vec::new(),
            known: simulator.earlier.clone(),
            awaited: Vec::new(),
        }
    }

    fn is_open(&self, call: &Call) -> bool {
        self.early.iter().all(|(number, _)| *number != call.number)
    }
}

impl Objective for Told<'_> {
    fn traits(&self) -> Traits {
        self.simulator.program.traits()
    }

    fn score(&mut self, calls: &[Call]) -> Result<Vec<Reply>> {
        if let Some(place) = self.early.iter().position(|(number, _)| *number == calls[0].number) {
            let Known { point, reply, .. } = self.early.remove(place).1;
            return Ok(vec![match reply {
                Reply::Scored(outputs) => Reply::Scored(Outputs { point: Some(point), ..outputs }),
                Reply::Failed => Reply::Failed,
            }]);
        } else if let Some((asked, row)) = self.rows.pop_front() {
            match calls
                .iter()
                .find(|call| Some(&call.point) == asked.as_ref() && self.is_open(call))
            {
                Some(call) => self.early.push((call.number, row)),
                None => self.known.push(row),
            }
        } else {
            self.awaited = calls
                .iter()
                .filter(|call| self.is_open(call))
                .map(|call| call.point.clone())
                .collect();
            self.known.extend(self.early.drain(..).map(|(_, row)| row));
        }
        Ok(Vec::new())
    }

    fn take_known(&mut self) -> Vec<Known> {
        std::mem::take(&mut self.known)
    }

    fn is_waiting(&self) -> bool {
        !self.awaited.is_empty()
    }

    fn rules(&self) -> Option<Arc<Rules>> {
        self.simulator.readout.formulas.rules.clone()
    }
}
