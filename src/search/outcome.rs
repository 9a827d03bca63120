//! What a run found.

use std::rc::Rc;

use super::optima::Found;
use super::runtime::{Counts, Expressed};
use super::settings::Stop;
use crate::Error;

pub struct Outcome {
    pub stop: Stop,
    pub counts: Counts,
    pub seconds: f64,
    /// Best first. Empty if no point had a finite value.
    pub optima: Vec<Found>,
    /// The evaluation that first reached `Settings::success`.
    pub success_at: Option<u64>,
    pub last_generation: Option<Rc<Expressed>>,
    /// What cut the run short.
    pub error: Option<Error>,
}
