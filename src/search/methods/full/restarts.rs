//! Restarts: whole campaigns that know nothing of the main one's optima.
//!
//! An optimum that only inheritance or a funnel can reach is never met by a plain descent, so only
//! such a campaign can confirm it. One that ends elsewhere shows that the search is not done, and
//! gives the main campaign a parent of another lineage.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::rc::Rc;

use serde::{Deserialize, Serialize};

use super::campaign::Campaign;
use super::context::{Context, Situation};
use super::schedule::Claim;
use super::stopping;
use crate::Result;
use crate::search::local::Optimum;
use crate::search::optima::Id;
use crate::search::runtime::Task;

/// The claim while a sole best optimum is unconfirmed, and while one of several is. Among several,
/// the main campaign has more left to find.
const SHARE_WITH_SOLE_BEST: f64 = 6.0;
const SHARE_WITH_TIES: f64 = 1.0;
/// A restart gives up after this share of the main campaign's wait. Less starts more of them, and
/// cuts off those that need long to get going.
const CAUTION: f64 = 0.15;

#[derive(Default, Deserialize, Serialize)]
pub struct Restarts {
    campaign: RefCell<Option<Rc<Campaign>>>,
    /// Its entries from this one on have not been handed to the main campaign.
    first_unseen: Cell<Id>,
    is_running: Cell<bool>,
}

impl Restarts {
    pub fn claim(&self, at: &Situation) -> Option<Claim> {
        let share = if at.tied > 1 { SHARE_WITH_TIES } else { SHARE_WITH_SOLE_BEST };
        // They begin only when the run would otherwise settle. A fit's guesses are whole searches already.
        let is_needed = at.needs_evidence.is_some() && at.impatience >= 1.0 && !at.has_guesses;
        (is_needed && !self.is_running.get()).then_some(Claim { share, handicap: 0.0 })
    }

    /// Drops the campaign under way.
    pub fn reset(&self) {
        self.campaign.take();
        self.first_unseen.set(0);
    }

    /// One move of the campaign under way, or of a new one.
    pub fn task<'a>(&'a self, main: Context<'a>) -> Task<'a> {
        self.is_running.set(true);
        let campaign =
            self.campaign.borrow_mut().get_or_insert_with(|| Campaign::new(true).into()).clone();
        Task::new(async move {
            self.take_turn(&campaign, main.independent()).await?;
            self.is_running.set(false);
            Ok(Vec::new())
        })
    }

    async fn take_turn(&self, campaign: &Campaign, main: Context<'_>) -> Result<()> {
        let (run, view, before) = (main.run(), main.evaluator.view, campaign.schedule.effort());
        let mut tasks = VecDeque::from_iter(campaign.next_move(
            run,
            view,
            &campaign.situation(run, view),
            None,
        ));
        while let Some(task) = tasks.pop_front() {
            tasks.extend(task.await?);
        }
        main.account().effort.update(|effort| effort + campaign.schedule.effort() - before);

        let at = campaign.situation(run, view);
        let is_over = stopping::impatience(&campaign.schedule, &at, CAUTION) >= 1.0;
        let is_as_good = |end: &Optimum| {
            main.best()
                .is_none_or(|best| end.score < best.score || end.ties(&best, run.settings.ties))
        };
        let leading = campaign
            .findings
            .archive
            .borrow()
            .ranked()
            .take(at.tied)
            .map(|(id, end)| (id, end.clone()))
            .collect::<Vec<_>>();
        let (first_unseen, mut has_arrived) = (self.first_unseen.get(), false);
        for (id, end) in leading.into_iter().filter(|(id, _)| *id >= first_unseen) {
            if is_over || (end.is_at_rest() && is_as_good(&end)) {
                self.first_unseen.update(|first| first.max(id + 1));
                has_arrived = true;
                main.hand_in(Some(Optimum::clone(&end))).await;
            }
        }
        if is_over || (has_arrived && main.archive().tied(run.settings.ties) <= 1) {
            self.reset();
        }
        Ok(())
    }
}
