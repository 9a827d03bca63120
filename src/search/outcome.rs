//! What a run found.

use std::rc::Rc;

use super::optima::{Found, Unbounded};
use super::runtime::{Counts, Expressed, Learned};
use super::settings::Stop;
use super::{FrontPoint, Profile};
use crate::Error;
use crate::proof::Proof;

pub struct Outcome {
    pub stop: Stop,
    /// Whether the search had settled, even if another rule ended it.
    pub has_settled: bool,
    /// The deviation of one call at the best optimum, if calls are noisy.
    pub noise: Option<f64>,
    /// The size of a program's rounding there, if it matters.
    pub rounding: Option<f64>,
    pub counts: Counts,
    pub seconds: f64,
    /// Best first. Empty if no point had a finite value.
    pub optima: Vec<Found>,
    /// With several objectives, in place of the optima if any point is feasible. By set.
    pub front: Vec<FrontPoint>,
    /// The point, minimized, from which the log measures the front's hypervolume.
    pub reference: Vec<f64>,
    pub is_noisy: bool,
    /// The worsening of the value by which leeway is measured.
    pub noticeable: Option<f64>,
    /// Whether the objective contradicted the earlier evaluations that it came with.
    pub is_table_stale: bool,
    pub unbounded: Option<Unbounded>,
    /// The evaluation that first reached `Settings::success`.
    pub success_at: Option<u64>,
    pub last_generation: Option<Rc<Expressed>>,
    /// How many of the points asked for were expressed by heads.
    pub expressions: u64,
    pub learned: Learned,
    /// Of a formula.
    pub proof: Option<Proof>,
    /// The errors of the best optima of a program that is being fitted.
    pub profiles: Vec<Profile>,
    /// What cut the run short.
    pub error: Option<Error>,
}

impl Outcome {
    pub fn falls_without_end(&self) -> bool {
        self.unbounded.as_ref().is_some_and(|fall| fall.is_lowest)
    }

    /// Whether a limit ended it before it had settled.
    pub fn is_cut_short(&self) -> bool {
        matches!(self.stop, Stop::Evaluations | Stop::Seconds) && !self.has_settled
    }

    /// Of a run that never began.
    pub(super) fn refused(error: Error) -> Self {
        Self {
            stop: Stop::Failed,
            has_settled: false,
            noise: None,
            rounding: None,
            counts: Counts::default(),
            seconds: 0.0,
            optima: Vec::new(),
            front: Vec::new(),
            reference: Vec::new(),
            is_noisy: false,
            unbounded: None,
            noticeable: None,
            is_table_stale: false,
            success_at: None,
            last_generation: None,
            expressions: 0,
            proof: None,
            profiles: Vec::new(),
            learned: Learned::default(),
            error: Some(error),
        }
    }
}
