//! Clouds of growing population, which follow ranks and so see the trend through ripples and outliers.

use std::cell::{Cell, RefCell};

use rand::RngExt;

use crate::problem::{Axis, Detail, Score};
use crate::search::local::cma::{self, Cma};
use crate::search::runtime::Evaluator;
use crate::vector::ranking;

pub const AXES: std::ops::RangeInclusive<usize> = 2..=200;

#[derive(Default)]
pub struct Clouds {
    begun: Cell<u32>,
    /// The present one, with the median score of each of its generations.
    running: RefCell<Option<(Cma, Vec<Score>)>>,
}

impl Clouds {
    /// One generation. If that was the cloud's last, gives its centre and its spread.
    pub async fn advance(&self, evaluator: Evaluator<'_>) -> Option<(Vec<f64>, f64)> {
        const FIRST_SPREAD: f64 = 0.2;
        const LEAST_SPREAD: f64 = 1e-12;
        const MOST_DOUBLINGS: u32 = 8;
        /// It has stagnated when so many generations, or a fifth of all, are no better than those before.
        const PATIENCE: usize = 8;
        const PATIENCE_PER_AXIS: usize = 2;
        let axes = evaluator.axes();
        let (mut cma, mut medians) = self.running.take().unwrap_or_else(|| {
            let start = |axis: &Axis| axis.start + evaluator.rng().random_range(0.3..0.7);
            let doublings = self.begun.replace(self.begun.get() + 1).min(MOST_DOUBLINGS);
            let population = cma::population(axes.len()) << doublings;
            (
                Cma::new(&axes.iter().map(start).collect::<Vec<_>>(), FIRST_SPREAD, population),
                Vec::new(),
            )
        });
        let positions = cma.ask(&mut *evaluator.rng(), |axis| (axes[axis].low, axes[axis].high));
        let samples = evaluator.score_all(positions, Detail::Value).await;
        let order = ranking(&Score::costs(samples.iter().map(|sample| sample.score)));
        cma.tell(&order);
        medians.push(samples[order[order.len() / 2]].score);
        let span = (PATIENCE + PATIENCE_PER_AXIS * axes.len()).max(medians.len() / 5);
        let middle = |spans: usize| {
            let mut scores = medians.rchunks_exact(span).nth(spans)?.to_vec();
            Some(*scores.select_nth_unstable_by(span / 2, |a, b| a.order(*b)).1)
        };
        if cma.spread() < LEAST_SPREAD
            || middle(1).is_some_and(|earlier| middle(0) >= Some(earlier))
        {
            return Some((cma.mean().to_vec(), cma.spread().max(LEAST_SPREAD)));
        }
        self.running.replace(Some((cma, medians)));
        None
    }
}
