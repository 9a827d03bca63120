//! How a task gets points scored.

use std::cell::{Cell, RefMut};
use std::future::poll_fn;
use std::rc::Rc;
use std::task::Poll;

use rand_chacha::ChaCha8Rng;

use super::Run;
use crate::problem::{Axis, Sample, Space};

/// A task's handle on the run, with the account to which its requests are charged.
#[derive(Clone, Copy)]
pub struct Evaluator<'a> {
    pub run: &'a Run<'a>,
    /// Effort is points asked for, with a gradient counting as two more.
    effort: &'a Cell<f64>,
}

impl<'a> Evaluator<'a> {
    /// The effort of a value with its gradient, as reverse-mode differentiation costs.
    pub const GRADIENT_EFFORT: f64 = 3.0;

    pub fn new(run: &'a Run<'a>, effort: &'a Cell<f64>) -> Self {
        Self { run, effort }
    }

    pub fn space(self) -> &'a Space {
        &self.run.problem.space
    }

    pub fn axes(self) -> &'a [Axis] {
        self.space().axes()
    }

    pub fn dimensions(self) -> usize {
        self.axes().len()
    }

    pub fn has_gradients(self) -> bool {
        self.run.has_gradients()
    }

    pub fn rng(self) -> RefMut<'a, ChaCha8Rng> {
        self.run.rng()
    }

    /// Scores positions, each first moved inside the bounds and onto the discrete values.
    pub async fn score_all(self, positions: Vec<Vec<f64>>, derivatives: bool) -> Vec<Rc<Sample>> {
        let snap = |mut position: Vec<f64>| (self.space().snap(&mut position), position);
        self.ask(positions.into_iter().map(snap), derivatives).await
    }

    pub async fn score(self, position: Vec<f64>, derivatives: bool) -> Rc<Sample> {
        self.score_all(vec![position], derivatives).await.remove(0)
    }

    /// Scores points exactly as they are.
    pub async fn score_points(self, points: &[Vec<f64>]) -> Vec<Rc<Sample>> {
        let locate = |point: &Vec<f64>| (point.clone(), self.space().position(point));
        self.ask(points.iter().map(locate), false).await
    }

    async fn ask(
        self,
        points: impl ExactSizeIterator<Item = (Vec<f64>, Vec<f64>)>,
        derivatives: bool,
    ) -> Vec<Rc<Sample>> {
        let each = if derivatives && self.has_gradients() { Self::GRADIENT_EFFORT } else { 1.0 };
        self.effort.update(|effort| effort + each * points.len() as f64);
        let ticket = self.run.gate.borrow_mut().ask(points, derivatives);
        // Yields once even if memory has every answer, so that the driver sees the clock.
        let mut yielded = false;
        poll_fn(|_| match std::mem::replace(&mut yielded, true) && ticket.is_complete() {
            true => Poll::Ready(ticket.take()),
            false => Poll::Pending,
        })
        .await
    }
}
