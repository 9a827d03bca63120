//! Turns Ctrl-C, and the signals by which a terminal or a scheduler ends a job, into a request to stop and save.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use deepigen::{Error, Result};
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM, SIGUSR1, SIGUSR2, SIGXCPU, SIGXFSZ};
use signal_hook::flag;

pub struct Signals(Arc<AtomicUsize>);

/// As `nohup` makes SIGHUP.
fn is_ignored(signal: i32) -> bool {
    // SAFETY: all zeros are a valid `sigaction`, and without a new action the call only fills in the old one.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        libc::sigaction(signal, std::ptr::null(), &mut action) == 0
            && action.sa_sigaction == libc::SIG_IGN
    }
}

impl Signals {
    pub fn catch() -> Result<Self> {
        let received = Arc::new(AtomicUsize::new(0));
        let register = || {
            let hang_up = (!is_ignored(SIGHUP)).then_some(SIGHUP);
            for signal in [SIGINT, SIGTERM, SIGUSR1, SIGUSR2, SIGXCPU].into_iter().chain(hang_up) {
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
