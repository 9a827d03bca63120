//! What an epoch tells the convergence log about one generation.

use std::rc::Rc;

use crate::problem::{Sample, Score};
use crate::search::runtime::{Progress, Run};

#[derive(Default)]
pub struct Row {
    pub epoch: u64,
    pub loss: Option<f64>,
    pub head_spread: Option<f64>,
    pub diversity: Option<f64>,
}

impl Row {
    /// `samples` go by chromosome and then head.
    pub fn log(self, run: &Run, samples: &[Rc<Sample>], heads: usize) {
        let pooled = samples
            .chunks(heads)
            .filter_map(|heads| heads.iter().map(|sample| sample.score).min_by(|a, b| a.order(*b)));
        let values: Vec<f64> =
            pooled.filter(|&score| Score::is_defined(score)).map(|score| score.value).collect();
        let mean = values.iter().map(|value| value / values.len() as f64).reduce(|a, b| a + b);
        let Self { epoch, loss, head_spread, diversity } = self;
        let mean = mean.map(|mean| run.problem.goal.orient(mean));
        let row = Progress { epoch, mean, loss, head_spread, diversity, ..Progress::default() };
        run.log_generation(row, samples.len());
    }
}
