//! Guesses: a fit is built term by term, from starts that suit the data. A term that has vanished, or
//! that shares a peak with another, is drawn again where the residual is largest.

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use rand::seq::SliceRandom;
use serde::{Deserialize, Serialize};

use super::{Account, Claim, Context, Move, Situation};
use crate::problem::fit::{Guesser, Spectra};
use crate::problem::{Axis, Detail, Sample};
use crate::search::local::{self, Optimum, RefineOptions};
use crate::search::runtime::Task;

/// The range of the number of guesses that a term chooses among. Many find its best place, and few its
/// other ones.
const CHOICES: (f64, f64) = (3.0, 24.0);
/// The first step, as a share of each parameter's own length.
const FIRST_STEP: f64 = 0.3;

#[derive(Default, Deserialize, Serialize)]
pub struct Guesses {
    /// How many turns have begun.
    count: Cell<usize>,
    spectra: RefCell<Spectra>,
}

impl Move for Guesses {
    fn claim(&self, at: &Situation, _: &Account) -> Option<Claim> {
        const SHARE: f64 = 10.0;
        at.has_guesses.then_some(Claim { share: SHARE, handicap: 0.0 })
    }

    fn start<'a>(&'a self, context: Context<'a>, _: &Situation) -> Option<Task<'a>> {
        /// One turn in so many goes on from the best optimum, and the others start afresh.
        const PERIOD: usize = 2;
        let (guesser, turn) =
            (context.run().guesser.as_ref()?, self.count.replace(self.count.get() + 1));
        let builder = Builder { context, guesser, spectra: &self.spectra };
        Some(match context.best().filter(|_| turn % PERIOD == 1 && guesser.terms() > 1) {
            Some(best) => {
                Task::simple(async move { context.hand_in(builder.improve(&best).await).await })
            }
            None => Task::simple(builder.build()),
        })
    }
}

#[derive(Clone, Copy)]
struct Builder<'a> {
    context: Context<'a>,
    guesser: &'a Guesser,
    spectra: &'a RefCell<Spectra>,
}

impl Builder<'_> {
    fn choices(self) -> usize {
        self.context.log_uniform(CHOICES) as usize
    }

    async fn best_of(self, points: Vec<Vec<f64>>) -> Option<Rc<Sample>> {
        let evaluator = self.context.evaluator;
        let position = |point: &Vec<f64>| {
            evaluator
                .space()
                .position(point)
                .iter()
                .zip(evaluator.axes())
                .map(|(z, axis)| z / axis.unit)
                .collect()
        };
        let samples =
            evaluator.score_all(points.iter().map(position).collect(), Detail::Value).await;
        samples.into_iter().min_by(|a, b| a.score.order(b.score))
    }

    fn redraw(self, point: &[f64], term: usize, count: usize) -> Vec<Vec<f64>> {
        self.guesser.redraw(
            point,
            term,
            count,
            &mut self.spectra.borrow_mut(),
            &mut self.context.evaluator.rng(),
        )
    }

    fn shuffled_terms(self) -> Vec<usize> {
        let mut terms: Vec<usize> = (0..self.guesser.terms()).collect();
        terms.shuffle(&mut *self.context.evaluator.rng());
        terms
    }

    /// A whole search that owes nothing to the optima known.
    async fn build(self) -> Option<()> {
        let draws = (0..self.choices())
            .map(|_| self.guesser.draw(&mut self.context.evaluator.rng()))
            .collect();
        let mut start = self.best_of(draws).await?;
        for term in self.shuffled_terms() {
            let redrawn = self.best_of(self.redraw(&start.point, term, self.choices())).await?;
            start = if redrawn.score < start.score { redrawn } else { start };
        }
        let mut end = self.descend(start, f64::INFINITY).await?;
        // It goes on while terms gain, and for as many tries more as half their number.
        let mut failures = 0;
        while failures < self.guesser.terms() / 2
            && self.context.best().is_none_or(|best| !best.sample.draws_curve_of(&end.sample))
        {
            let is_gain = |new: &Optimum| {
                new.sample.score < end.sample.score && !new.sample.draws_curve_of(&end.sample)
            };
            match self.improve(&end).await.filter(is_gain) {
                Some(better) => (end, failures) = (better, 0),
                None => failures += 1,
            }
        }
        self.context.independent().hand_in(Some(end)).await.map(drop)
    }

    /// Draws a few terms again, and descends from the best of those guesses. That is mostly one of the
    /// term which the fit needs least.
    async fn improve(self, from: &Optimum) -> Option<Optimum> {
        let terms = self.shuffled_terms();
        let tried = self.context.log_uniform((1.0, 2.0 * terms.len() as f64)) as usize;
        let each = (2 * self.choices()).div_ceil(tried + 1).max(2);
        let guesses = terms
            .into_iter()
            .take(tried)
            .flat_map(|term| self.redraw(&from.sample.point, term, each));
        let cutoff = if from.score.is_feasible() { from.score.value } else { f64::INFINITY };
        self.descend(self.best_of(guesses.collect()).await?, cutoff).await
    }

    async fn descend(self, start: Rc<Sample>, cutoff: f64) -> Option<Optimum> {
        let (evaluator, lengths) = (self.context.evaluator, self.guesser.lengths(&start.point));
        let in_view = |axis: &Axis| {
            let stretch = evaluator.space().axis_domain(axis).stretch(start.point[axis.coordinate]);
            Some(lengths[axis.coordinate] / stretch / axis.unit)
                .filter(|length| length.is_normal() && axis.levels.is_none())
                .unwrap_or(1.0)
        };
        let (outer, inner) = (
            evaluator.view,
            evaluator.view.rescaled(&evaluator.axes().iter().map(in_view).collect::<Vec<_>>(), 1.0),
        );
        let options = RefineOptions { cutoff, ..self.context.options(FIRST_STEP) };
        let end = local::follow_slopes(
            evaluator.in_view(&inner),
            &inner.show(start.clone(), outer),
            options,
        )
        .await?;
        end.score.is_defined().then(|| end.converted(&inner, outer))
    }
}
