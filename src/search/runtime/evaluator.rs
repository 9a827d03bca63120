//! How a task gets points scored.

use std::cell::{Cell, RefMut};
use std::future::poll_fn;
use std::rc::Rc;
use std::task::Poll;

use rand_chacha::ChaCha8Rng;

use super::{Aim, Run, View, pause};
use crate::problem::{Axis, Detail, Sample, Space};
use crate::search::settings::Wanted;

/// A task's handle on the run: the units that it works in, and the account that it charges.
#[derive(Clone, Copy)]
pub struct Evaluator<'a> {
    pub run: &'a Run<'a>,
    pub view: &'a View,
    /// With several objectives: the trade-off that its samples show.
    aim: Option<&'a Aim>,
    /// Effort is points asked for, with a gradient counting as two more.
    effort: &'a Cell<f64>,
}

impl<'a> Evaluator<'a> {
    /// The effort of a value with its gradient, as reverse-mode differentiation costs.
    pub const GRADIENT_EFFORT: f64 = 3.0;

    pub fn new(run: &'a Run<'a>, effort: &'a Cell<f64>) -> Self {
        Self { run, view: &run.plain_view, aim: None, effort }
    }

    pub fn in_view(self, view: &'a View) -> Self {
        Self { view, ..self }
    }

    pub fn aiming(self, aim: &'a Aim) -> Self {
        Self { aim: Some(aim), ..self }
    }

    pub fn space(self) -> &'a Space {
        &self.run.problem.space
    }

    pub fn axes(self) -> &'a [Axis] {
        &self.view.axes
    }

    pub fn dimensions(self) -> usize {
        self.axes().len()
    }

    /// Whether any axis is discrete.
    pub fn has_discrete_axes(self) -> bool {
        self.axes().iter().any(|axis| axis.levels.is_some())
    }

    pub fn continuous_axes(self) -> impl Iterator<Item = usize> {
        (0..self.dimensions()).filter(move |&axis| self.axes()[axis].levels.is_none())
    }

    pub fn has_gradients(self) -> bool {
        self.run.has_gradients()
    }

    pub fn rng(self) -> RefMut<'a, ChaCha8Rng> {
        self.run.rng()
    }

    /// The best point scored so far, whether or not it is an optimum.
    pub fn best(self) -> Option<Rc<Sample>> {
        Some(self.view.show(self.run.best()?, &self.run.plain_view))
    }

    /// Whether only the best fit is wanted, and a point with a plainly lower value than this is known.
    pub fn is_lesser_fit(self, value: f64) -> bool {
        /// A value within this factor of the best may be the same optimum's.
        const LEVEL: f64 = 1.001;
        let is_lower = |best: Rc<Sample>| {
            best.score.is_feasible() && value * self.view.value_unit > LEVEL * best.score.value
        };
        self.run.is_fit()
            && self.run.settings.optima == Wanted::Best
            && self.run.best().is_some_and(is_lower)
    }

    /// On a lattice: the points scored since the last call that tie with the best.
    pub fn take_tied_points(self) -> Vec<Rc<Sample>> {
        let level = self.run.gate.borrow_mut().take_tied_points();
        level.into_iter().map(|sample| self.view.show(sample, &self.run.plain_view)).collect()
    }

    /// The shortest move from `position` along a continuous axis that surely changes the point.
    pub fn last_place(self, axis: usize, position: f64) -> f64 {
        let axis = &self.axes()[axis];
        let domain = self.space().axis_domain(axis);
        // On a log scale the position 0 is the value 1, and numbers are far finer near 0 than near 1.
        let least = if domain.is_log() { 1.0 / (domain.stretch(1.0) * axis.unit) } else { 0.0 };
        2.0 * f64::EPSILON * position.abs().max(least)
    }

    /// Moves `position` inside the bounds and onto the discrete values, and returns its point.
    pub fn snap(self, position: &mut [f64]) -> Vec<f64> {
        self.space().snap(self.axes(), position)
    }

    /// Scores positions, each snapped first.
    pub async fn score_all(self, positions: Vec<Vec<f64>>, detail: Detail) -> Vec<Rc<Sample>> {
        let locate = |mut position: Vec<f64>| {
            let point = self.snap(&mut position);
            position.iter_mut().zip(self.axes()).for_each(|(z, axis)| *z *= axis.unit);
            (point, position)
        };
        self.ask(positions.into_iter().map(locate), detail).await
    }

    pub async fn score(self, position: Vec<f64>, detail: Detail) -> Rc<Sample> {
        self.score_all(vec![position], detail).await.remove(0)
    }

    /// Scores points exactly as they are.
    pub async fn score_points(self, points: &[Vec<f64>]) -> Vec<Rc<Sample>> {
        let locate = |point: &Vec<f64>| (point.clone(), self.space().position(point));
        self.ask(points.iter().map(locate), Detail::Value).await
    }

    /// Each point comes with its position in the plain view.
    async fn ask(
        self,
        points: impl ExactSizeIterator<Item = (Vec<f64>, Vec<f64>)>,
        detail: Detail,
    ) -> Vec<Rc<Sample>> {
        let has_gradient = detail != Detail::Value && self.has_gradients();
        let each = if has_gradient { Self::GRADIENT_EFFORT } else { 1.0 };
        self.effort.update(|effort| effort + each * points.len() as f64);
        let samples = match self.run.rules.as_deref() {
            Some(rules) => Box::pin(super::rules::score(self.run, rules, points.collect())).await,
            None => call(self.run, points, detail, self.view.is_relaxed).await,
        };
        let show = |sample| match self.aim {
            Some(aim) => aim.show(self.run.problem, sample, None),
            None => self.view.show(sample, &self.run.plain_view),
        };
        samples.into_iter().map(show).collect()
    }
}

/// Queues points at the gate, and awaits their samples in the plain view.
pub(super) async fn call(
    run: &Run<'_>,
    points: impl ExactSizeIterator<Item = (Vec<f64>, Vec<f64>)>,
    detail: Detail,
    is_relaxed: bool,
) -> Vec<Rc<Sample>> {
    let ticket = run.gate.borrow_mut().ask(points, detail, is_relaxed);
    // Yields once even if memory has every answer, so that the driver sees the clock.
    pause().await;
    poll_fn(|_| if ticket.is_complete() { Poll::Ready(ticket.take()) } else { Poll::Pending }).await
}
