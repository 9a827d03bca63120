//! One whole search: the moves, the schedule that takes turns among them, and what they have found.

use serde::{Deserialize, Serialize};

use super::LISTED;
use super::context::{Context, Findings, Situation};
use super::moves::Moves;
use super::schedule::{Claim, Schedule};
use crate::search::runtime::{Evaluator, Run, Task, View};
use crate::search::settings::Wanted;

/// The schedule's accounts that follow the moves': for restarts, for checking the best optima, for
/// finishing lesser ones, and for following the prover's leads.
pub const RESTARTS: usize = Moves::COUNT;
pub const CHECKS: usize = RESTARTS + 1;
pub const FINISHING: usize = CHECKS + 1;
pub const PROOF: usize = FINISHING + 1;

#[derive(Deserialize, Serialize)]
pub struct Campaign {
    pub findings: Findings,
    pub schedule: Schedule,
    pub moves: Moves,
}

impl Campaign {
    pub fn new(is_restart: bool) -> Self {
        let findings = Findings { is_restart, ..Findings::default() };
        Self { findings, schedule: Schedule::new(PROOF + 1), moves: Moves::default() }
    }

    pub fn context<'a>(&'a self, run: &'a Run<'a>, view: &'a View, account: usize) -> Context<'a> {
        let Self { findings, schedule, .. } = self;
        let evaluator = Evaluator::new(run, &schedule.account(account).effort).in_view(view);
        Context {
            evaluator,
            findings,
            schedule,
            account,
            needs_evidence: None,
            is_independent: false,
        }
    }

    pub fn situation(&self, run: &Run, view: &View) -> Situation {
        Situation::new(
            self.context(run, view, Schedule::BASELINE).evaluator,
            &self.findings.archive.borrow(),
        )
    }

    /// The task of the move whose turn it is, or nothing if it is the turn of `restarts`.
    pub fn next_move<'a>(
        &'a self,
        run: &'a Run<'a>,
        view: &'a View,
        at: &Situation,
        restarts: Option<Claim>,
    ) -> Option<Task<'a>> {
        if run.settings.optima == Wanted::Best {
            self.moves.scouts.prune(&mut self.findings.archive.borrow_mut(), at, LISTED);
        }
        let moves = self.moves.all();
        // Dear calls on simple ground go to the evidence that lets the run end.
        let is_confirming = at.is_simple_and_dear && at.needs_evidence.is_some();
        let claim = |index: usize| {
            moves[index]
                .claim(at, self.schedule.account(index))
                .filter(|_| !is_confirming || moves[index].confirms())
        };
        let chosen = self.schedule.choose((0..Moves::COUNT).map(claim).chain([restarts]));
        let context =
            Context { needs_evidence: at.needs_evidence, ..self.context(run, view, chosen) };
        // A move with nothing to do pays for a survey, so that its turn passes.
        Some(
            moves
                .get(chosen)?
                .start(context, at)
                .unwrap_or_else(|| self.moves.surveys.task(context)),
        )
    }
}
