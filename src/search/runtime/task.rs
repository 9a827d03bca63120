//! Ask and tell, written as `await`.
//!
//! Epochs and refiners are async functions that await their scores. The driver polls them in a
//! fixed order, so several basins advance together and no result depends on timing. To stop a run,
//! it drops them.

use std::pin::Pin;
use std::task::{Context, Poll, Waker};

use crate::Result;

/// Work that awaits scores, and may leave further tasks behind, as a survey leaves its refinements.
pub struct Task<'a>(Pin<Box<dyn Future<Output = Result<Vec<Task<'a>>>> + 'a>>);

impl<'a> Task<'a> {
    pub fn new(work: impl Future<Output = Result<Vec<Self>>> + 'a) -> Self {
        Self(Box::pin(work))
    }

    /// A task that cannot fail and leaves nothing behind.
    pub fn simple(work: impl Future + 'a) -> Self {
        Self::new(async {
            work.await;
            Ok(Vec::new())
        })
    }

    pub(super) fn poll(&mut self) -> Poll<Result<Vec<Self>>> {
        self.0.as_mut().poll(&mut Context::from_waker(Waker::noop()))
    }
}
