//! Turns Ctrl-C and SIGTERM into a request to stop and save.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use deepigen::{Error, Result};
use signal_hook::consts::{SIGINT, SIGTERM, SIGXFSZ};
use signal_hook::flag;

pub struct Signals(Arc<AtomicUsize>);

impl Signals {
    pub fn catch() -> Result<Self> {
        let received = Arc::new(AtomicUsize::new(0));
        let register = || {
            for signal in [SIGINT, SIGTERM] {
                flag::register_usize(signal, received.clone(), signal as usize)?;
            }
            // Caught, a file size limit is a failed write like any other.
            flag::register(SIGXFSZ, Arc::default())
        };
        register().map_err(|error| Error::Other(format!("cannot catch signals: {error}")))?;
        Ok(Self(received))
    }

    /// The exit status for the signal received, if any.
    pub fn status(&self) -> Option<u8> {
        Some(self.0.load(Ordering::Relaxed))
            .filter(|&signal| signal != 0)
            .map(|signal| 128 + signal as u8)
    }
}
