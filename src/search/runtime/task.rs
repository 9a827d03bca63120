//! Ask and tell, written as `await`.
//!
//! Epochs and refiners are async functions that await their scores. The driver polls them in a
//! fixed order, so several basins advance together and no result depends on timing. To stop a run,
//! it drops them.

use std::future::poll_fn;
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

    /// Runs it until it waits for scores, or ends.
    pub(super) fn advance(&mut self) -> Poll<Result<Vec<Self>>> {
        Pin::new(self).poll(&mut Context::from_waker(Waker::noop()))
    }
}

impl Future for Task<'_> {
    type Output = Result<Vec<Self>>;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<Self::Output> {
        self.0.as_mut().poll(context)
    }
}

/// Lets the driver look at the clock and at signals in the middle of a long computation.
pub async fn pause() {
    let mut has_paused = false;
    poll_fn(
        |_| if std::mem::replace(&mut has_paused, true) { Poll::Ready(()) } else { Poll::Pending },
    )
    .await
}
