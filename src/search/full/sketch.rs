//! A first search on a cheap sketch of the objective, such as a sample of a large table.

use super::Full;
use crate::Result;
use crate::problem::{Objective, Problem};
use crate::search::{self, Counts, Observer, Progress, Settings, Start, Stop, StopRules};

/// Passes on only the heartbeat: a sketch's values are not the problem's.
struct Pulse<'a>(&'a mut dyn Observer);

impl Observer for Pulse<'_> {
    fn heartbeat(&mut self, now: &Progress) -> Result<bool> {
        self.0.heartbeat(&Progress { best: None, ..now.clone() })
    }
}

impl Full {
    /// Searches `sketch` until it settles, with at most half of each limit. Its leading optima
    /// become the start points. Returns what it spent.
    pub fn search_sketch(
        &mut self,
        problem: &Problem,
        sketch: &mut dyn Objective,
        settings: &Settings,
        observer: &mut dyn Observer,
    ) -> Counts {
        /// On all the data, a near miss may turn out to be the best.
        const RUNNERS_UP: usize = 2;
        let budget = settings.budget(sketch.traits(), problem.space.axes().len());
        let (evaluations, seconds) =
            (budget.map(|b| b / 2), settings.stop.seconds.map(|s| s / 2.0));
        let stop = StopRules { evaluations, seconds, target: None, settled: Some(true) };
        let halved = Settings { stop, success: None, already_made: 0, ..settings.clone() };
        let outcome =
            search::run(problem, sketch, &halved, Start::new(&halved), &mut Pulse(observer));
        let leading = outcome.optima.iter().filter(|optimum| optimum.best).count() + RUNNERS_UP;
        let points = outcome.optima.into_iter().take(leading).map(|optimum| optimum.point);
        let points = points.chain(settings.start_points.iter().cloned()).collect();
        self.sketched = Some((points, outcome.stop == Stop::Settled));
        outcome.counts
    }
}
