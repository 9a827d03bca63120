//! Work that is due when something has happened, and so goes before any scheduled move.

use std::cell::{Cell, RefCell};
use std::iter::repeat;
use std::rc::Rc;

use serde::{Deserialize, Serialize};

use super::context::{Context, Situation};
use super::{LISTED, stopping};
use crate::problem::{Detail, Sample, Score};
use crate::search::local::profile::{self, Profile};
use crate::search::local::{self, Finish, Optimum, RefineOptions};
use crate::search::optima::Id;
use crate::search::runtime::Task;
use crate::vector::norm;
use crate::{Result, limits};

/// The first step from a point that is likely to be near its optimum already.
const SHORT_STEP: f64 = 0.01;

#[derive(Default, Deserialize, Serialize)]
pub struct Chores {
    has_enumerated: Cell<bool>,
    /// The evaluation whose point was last refined just for being the best.
    last_refined_best: Cell<u64>,
    /// Whether an entry is being finished, which a second task must not do again.
    is_finishing: Cell<bool>,
    /// A program is resumed by replay, so these need no place in a checkpoint.
    #[serde(skip)]
    pub profiles: RefCell<Vec<Profile>>,
    is_profiling: Cell<bool>,
}

impl Chores {
    /// Scores every point of a discrete space, once the moves mostly ask for points they have had.
    /// A run that `is_ending` does so sooner, since that turns its judgement into a certainty.
    pub fn enumerate<'a>(&self, context: Context<'a>, is_ending: bool) -> Option<Task<'a>> {
        /// Repeated requests, as a multiple of the size of the space.
        const REPEATS: u64 = 10;
        /// Points asked for at once.
        const PART: u64 = 4_096;
        /// A cheap space is worth so many times the effort spent on it so far: in the end, and before.
        const WORTH: (f64, f64) = (4.0, 1.5);
        let (run, space) = (context.run(), context.evaluator.space());
        let size = space.size()?;
        let (repeats, worth) = if is_ending { (1, WORTH.0) } else { (REPEATS, WORTH.1) };
        let is_cheap = space.is_small()
            && !run.traits.dear
            && size as f64 <= worth * context.schedule.effort();
        let is_due = is_cheap || run.repeats() > size.saturating_mul(repeats);
        if run.is_exhausted() || !is_due || self.has_enumerated.replace(true) {
            return None;
        }
        let position = move |number| space.numbered(context.evaluator.axes(), number);
        Some(Task::simple(async move {
            for first in (0..size).step_by(PART as usize) {
                let part = (first..size.min(first + PART)).map(position).collect();
                context.evaluator.score_all(part, Detail::Value).await;
            }
        }))
    }

    /// Refines the best point scored, if a cloud or a trial passed over it and no optimum is as good.
    pub fn refine_best_point<'a>(&self, context: Context<'a>, is_ending: bool) -> Option<Task<'a>> {
        /// Where tasks overlap, another one may still be refining the point for so many evaluations.
        const GRACE: u64 = 1_000;
        let (run, best, known) = (context.run(), context.evaluator.best()?, context.best()?);
        let is_left =
            is_ending || !run.traits.concurrent || run.counts().evaluations > best.number + GRACE;
        let is_ahead =
            best.score < Score { value: known.score.value - known.value_error, ..known.score };
        let is_new = best.score < known.score && !known.reaches(&best.position, 1.0);
        let is_due = is_left
            && (is_ahead || is_new)
            && !known.is_unbounded()
            && !(known.is_at_rest() && known.sample.draws_curve_of(&best))
            && self.last_refined_best.replace(best.number) != best.number;
        is_due.then(|| {
            Task::simple(async move {
                context
                    .hand_in(
                        local::refine(context.evaluator, &best, context.options(SHORT_STEP)).await,
                    )
                    .await
            })
        })
    }

    /// Finds the errors of a best optimum of a program that is being fitted. They cost calls, so this is
    /// done within the search.
    pub fn profile<'a>(&'a self, context: Context<'a>, at: &Situation) -> Option<Task<'a>> {
        const MOST_PROFILED: usize = 4;
        /// The share of its width within which each end is found.
        const TOLERANCE: f64 = 3e-3;
        let run = context.run();
        if run.traits.misfits == 0 || self.is_profiling.get() {
            return None;
        }
        let is_new = |optimum: &&Rc<Optimum>| {
            self.profiles.borrow().iter().all(|known| known.centre.number != optimum.sample.number)
        };
        let archive = context.archive();
        let leading = archive.ranked().take(at.tied.min(MOST_PROFILED)).map(|(_, optimum)| optimum);
        let optimum = leading.filter(|optimum| optimum.is_converged()).find(is_new)?;
        let (evaluator, optimum) = (
            context.evaluator.in_view(&run.plain_view),
            run.plain_view.show(optimum.sample.clone(), context.evaluator.view),
        );
        self.is_profiling.set(true);
        Some(Task::simple(async move {
            let centre = profile::linearise(evaluator, &optimum).await;
            self.profiles.borrow_mut().push(Profile::by_differences(run.problem, centre));
            profile::find_ends(evaluator, &self.profiles, TOLERANCE).await;
            self.is_profiling.set(false);
        }))
    }

    /// The best unchecked entry that would be listed, and whether it is among the best.
    pub fn unfinished(&self, context: Context, at: &Situation) -> Option<(Id, bool)> {
        let (archive, options) = (context.archive(), context.options(0.0));
        let is_worth = |&(rank, id): &(usize, Id)| {
            let entry = &archive[id];
            entry.score.is_feasible()
                && (rank == 0
                    || entry.finish != Finish::Stalled
                    || (options.may_tie_past_kink(entry) && !context.run().is_fit()))
        };
        let listed =
            archive.unchecked().take_while(|&(rank, _)| rank < LISTED.max(at.tied + LISTED / 2));
        let first = listed.into_iter().find(is_worth).filter(|_| !self.is_finishing.get());
        let is_best = |rank: usize, entry: &Optimum| {
            (rank < at.tied && entry.finish != Finish::Abandoned) || context.is_nearly_best(entry)
        };
        first.map(|(rank, id)| (id, is_best(rank, &archive[id])))
    }

    /// Takes an abandoned entry on to its optimum, and checks any other.
    pub fn finish<'a>(&'a self, context: Context<'a>, id: Id) -> Task<'a> {
        const LEAST_FIRST_STEP: f64 = 1e-3;
        self.is_finishing.set(true);
        Task::simple(async move {
            let entry = Optimum::clone(&context.archive()[id]);
            let is_abandoned = entry.finish == Finish::Abandoned;
            let first_step = (norm(&entry.position_error) / (entry.position().len() as f64).sqrt())
                .max(LEAST_FIRST_STEP);
            let options = RefineOptions {
                inverse_curvature: entry.inverse_curvature,
                cutoff: f64::INFINITY,
                wants_only_roots: false,
                ..context.options(first_step)
            };
            let known = context.recognition(Vec::new());
            let end = match is_abandoned {
                true => {
                    local::follow_slopes(context.evaluator, &entry.sample, options.knowing(&known))
                        .await
                }
                false => Some(
                    local::check(
                        context.evaluator,
                        entry,
                        RefineOptions { first_step: LEAST_FIRST_STEP, ..options },
                    )
                    .await,
                ),
            };
            let removed = context.findings.archive.borrow_mut().remove(id);
            if let Some((end, (entry, arrivals))) = end.zip(removed) {
                context.readmit(end, &entry, arrivals).await;
            }
            self.is_finishing.set(false);
        })
    }
}

/// On a lattice, climbs from each point scored that ties with the best and is not yet listed. Those
/// climbs score its neighbours, so a plateau is listed whole.
pub fn list_tied_points<'a>(context: Context<'a>, at: &Situation) -> Option<Task<'a>> {
    let level = context.evaluator.take_tied_points();
    (!level.is_empty() && at.tied < limits::TIES).then(|| {
        Task::simple(async move {
            for sample in level {
                if !context.archive().has_within(&sample.position, 0.0) {
                    context.refine(sample, context.options(0.0)).await;
                }
            }
        })
    })
}

/// Scores the user's start points, or the optima of a sketch, and refines so many of the best.
/// `reached` says how many searches of the sketch ended at each of the first points.
pub async fn start_from<'a>(
    context: Context<'a>,
    points: &[Vec<f64>],
    reached: &[u32],
    most_refined: usize,
) -> Result<Vec<Task<'a>>> {
    let samples = context.evaluator.score_points(points).await;
    let mut starts: Vec<_> =
        samples.into_iter().zip(reached.iter().copied().map(Some).chain(repeat(None))).collect();
    starts.retain(|(sample, _)| sample.score.is_defined());
    starts.sort_by(|a, b| a.0.score.order(b.0.score));
    starts.truncate(most_refined);
    let refine = |(sample, reached): (Rc<Sample>, Option<u32>)| {
        Task::simple(async move {
            let id = context.refine(sample, context.options(SHORT_STEP)).await?;
            let mut archive = context.findings.archive.borrow_mut();
            archive.add_arrivals(id, reached? - 1);
            // The search of the sketch has surveyed its surroundings.
            (0..stopping::MOST_SURVEYS).for_each(|_| archive.add_survey(id));
            Some(())
        })
    };
    Ok(starts.into_iter().map(refine).collect())
}
