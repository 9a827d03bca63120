//! Ask and tell, written as `await`.
//!
//! Epochs and refiners are async functions that await their scores. The driver in the parent module
//! polls them in a fixed order, so several basins advance together and no result depends on timing.
//! To stop a run, it drops them.

use std::cell::{Cell, RefCell, RefMut};
use std::future::poll_fn;
use std::pin::Pin;
use std::rc::Rc;
use std::task::{Context, Poll, Waker};

use rand_chacha::ChaCha8Rng;

use super::Settings;
use super::gate::Gate;
use super::log::Log;
use crate::Result;
use crate::problem::{Derivatives, Problem, Sample, Space, Traits};

/// Work that awaits scores, and may leave more work behind: an epoch leaves its basins.
pub struct Task<'a>(Pin<Box<dyn Future<Output = Result<Vec<Task<'a>>>> + 'a>>);

impl<'a> Task<'a> {
    pub fn new(work: impl Future<Output = Result<Vec<Self>>> + 'a) -> Self {
        Self(Box::pin(work))
    }

    /// A task that cannot fail and leaves nothing behind.
    pub fn simple(work: impl Future<Output = ()> + 'a) -> Self {
        Self::new(async {
            work.await;
            Ok(Vec::new())
        })
    }

    pub fn poll(&mut self) -> Poll<Result<Vec<Self>>> {
        self.0.as_mut().poll(&mut Context::from_waker(Waker::noop()))
    }
}

/// What all the tasks of a run share.
pub struct Shared<'a> {
    pub problem: &'a Problem,
    pub settings: &'a Settings,
    pub traits: Traits,
    pub gate: RefCell<Gate<'a>>,
    pub rng: RefCell<ChaCha8Rng>,
    pub log: RefCell<Log>,
    /// Asks a long task to end where the run can be saved.
    pub checkpoint_due: Cell<bool>,
}

/// A task's handle on the run, with the account to which its requests are charged.
#[derive(Clone, Copy)]
pub struct Probe<'a> {
    pub shared: &'a Shared<'a>,
    pub effort: &'a Cell<f64>,
}

impl<'a> Probe<'a> {
    pub fn space(self) -> &'a Space {
        &self.shared.problem.space
    }

    pub fn axes(self) -> usize {
        self.space().axes().len()
    }

    pub fn has_gradients(self) -> bool {
        self.shared.traits.derivatives != Derivatives::None
    }

    pub fn rng(self) -> RefMut<'a, ChaCha8Rng> {
        self.shared.rng.borrow_mut()
    }

    /// Scores positions, each first moved inside the bounds.
    pub async fn score_all(self, positions: Vec<Vec<f64>>, derivatives: bool) -> Vec<Rc<Sample>> {
        let settle = |mut position: Vec<f64>| (self.space().settle(&mut position), position);
        self.ask(positions.into_iter().map(settle), derivatives).await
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
        let price = if derivatives && self.has_gradients() { 3.0 } else { 1.0 };
        self.effort.update(|effort| effort + price * points.len() as f64);
        let ticket = self.shared.gate.borrow_mut().ask(points, derivatives);
        // Yields once even if memory has every answer, so that the driver sees the clock.
        let mut yielded = false;
        poll_fn(|_| match std::mem::replace(&mut yielded, true) && ticket.is_complete() {
            true => Poll::Ready(ticket.take()),
            false => Poll::Pending,
        })
        .await
    }
}
