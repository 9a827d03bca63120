//! Means of repeated calls, and their errors.

use std::rc::Rc;

use super::region::Observation;
use crate::problem::{Detail, Sample};
use crate::search::runtime::Evaluator;

/// One output at one point.
#[derive(Clone)]
pub struct Estimate {
    pub mean: f64,
    pub(super) calls: f64,
    /// The squared deviations among repeated calls, and how many of them are independent.
    pub(super) scatter: f64,
    pub(super) freedom: f64,
}

impl Estimate {
    /// The deviation of one call.
    pub fn noise(&self) -> f64 {
        (self.scatter / self.freedom.max(1.0)).sqrt()
    }

    /// The standard error, widened as Student's is while the noise rests on few calls.
    pub fn error(&self) -> f64 {
        self.noise() / self.calls.sqrt() * (1.0 + 3.0 / self.freedom.max(1.0))
    }
}

/// Scores each position so often. Gives what each that is defined has in the mean, and its squared deviations.
pub async fn observe(
    evaluator: Evaluator<'_>,
    positions: Vec<Vec<f64>>,
    repeats: usize,
) -> Vec<(Observation, Vec<f64>)> {
    let repeats = if evaluator.run.is_noisy() { repeats } else { 1 };
    let repeated =
        positions.into_iter().flat_map(|position| std::iter::repeat_n(position, repeats));
    let samples = evaluator.score_all(repeated.collect(), Detail::Value).await;
    let summary = |samples: &[Rc<Sample>]| {
        let all: Vec<Observation> =
            samples.iter().filter_map(|sample| Observation::of(sample)).collect();
        let (first, calls) = (all.first()?, all.len() as f64);
        // Changes from the first call keep an output without noise exact.
        let changes = |output: usize| {
            all.iter().map(move |each| each.outputs[output] - first.outputs[output])
        };
        let (outputs, scatters) = (0..first.outputs.len())
            .map(|output| {
                let shift = changes(output).sum::<f64>() / calls;
                (
                    first.outputs[output] + shift,
                    changes(output).map(|change| (change - shift).powi(2)).sum::<f64>(),
                )
            })
            .unzip();
        Some((Observation { outputs, calls, ..first.clone() }, scatters))
    };
    samples.chunks(repeats).filter_map(summary).collect()
}
