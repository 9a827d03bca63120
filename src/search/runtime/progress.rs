//! What the search tells observers.

use std::rc::Rc;

use serde::{Deserialize, Serialize};

use super::{Counts, Learned};
use crate::Result;
use crate::model::Attention;
use crate::problem::Sample;

/// The state of a run after one generation. Values are the user's, not the minimized ones.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
pub struct Progress {
    pub epoch: u64,
    /// Counted over the whole run, from 1.
    pub generation: u64,
    pub counts: Counts,
    pub seconds: f64,
    /// The value of the best point so far.
    pub best: Option<f64>,
    pub feasible: bool,
    /// The mean over chromosomes of the pooled fitness.
    pub mean: Option<f64>,
    pub loss: Option<f64>,
    pub head_spread: Option<f64>,
    pub diversity: Option<f64>,
    /// Those that the prover has examined, and those that wait.
    pub boxes: (u64, usize),
    /// Or the points of a front.
    pub optima: usize,
    pub hypervolume: Option<f64>,
}

/// One generation's expressions, by chromosome and then head.
pub struct Expressed {
    pub heads: usize,
    pub samples: Vec<Rc<Sample>>,
    pub attention: Option<Attention>,
}

/// Watches a run. An error ends it, with the results so far.
pub trait Observer {
    fn generation(&mut self, _progress: &Progress) -> Result<()> {
        Ok(())
    }

    fn scored(&mut self, _sample: &Sample) -> Result<()> {
        Ok(())
    }

    /// A point that lies between the steps of a variable, and so can be no result.
    fn scored_relaxed(&mut self, _sample: &Sample) -> Result<()> {
        Ok(())
    }

    /// Called often, also between generations. Returns whether to go on.
    fn heartbeat(&mut self, _now: &Progress) -> Result<bool> {
        Ok(true)
    }

    fn wants_checkpoint(&self) -> bool {
        false
    }

    /// Called soon after one is wanted. `state` makes the bytes from which the run can go on.
    fn checkpoint(&mut self, _state: &dyn Fn() -> Vec<u8>) -> Result<()> {
        Ok(())
    }
}

/// Watches nothing.
impl Observer for () {}

/// Where tasks leave news for the driver to pass on.
#[derive(Clone, Default, Deserialize, Serialize)]
pub struct Log {
    /// How many have begun.
    pub epochs: u64,
    /// How many would be listed now.
    pub optima: usize,
    pub boxes: (u64, usize),
    pub hypervolume: f64,
    pub expressions: u64,
    pub learned: Learned,
    /// The latest row passed on.
    pub latest: Progress,
    #[serde(skip)]
    pub unsent: Vec<Progress>,
    #[serde(skip)]
    pub last_generation: Option<Rc<Expressed>>,
}
