//! A first search on a cheap sketch of the objective, such as a sample of a large table.

use super::methods::Sketched;
use super::{Found, Method, Observer, Progress, Settings, Start, Stop, StopRules, Wanted};
use crate::Result;
use crate::problem::{Objective, Problem, Sketch};

/// Lesser optima that are refined on all the data too, where a near miss may turn out the best.
/// A sketch that is not faithful needs more.
const RUNNERS_UP: (usize, usize) = (2, 10);
/// On a faithful one, a near miss is worse by less than this share of the best value.
const NEAR: f64 = 1.0;

/// Passes on only the heartbeat: a sketch's values are not the problem's.
struct HeartbeatOnly<'a>(&'a mut dyn Observer);

impl Observer for HeartbeatOnly<'_> {
    fn heartbeat(&mut self, now: &Progress) -> Result<bool> {
        self.0.heartbeat(&Progress { best: None, ..now.clone() })
    }
}

/// If a new run's objective has a sketch, searches that until it settles, with at most half of each
/// limit. Its leading optima become start points, and `start` is charged with its cost.
pub fn search_first(
    problem: &Problem,
    objective: &dyn Objective,
    settings: &Settings,
    Start(snapshot, methods): &mut Start,
    observer: &mut dyn Observer,
) {
    let axes = problem.space.axes().len();
    let applies = snapshot.counts().evaluations == 0 && settings.method == Method::Full && axes > 0;
    let Some(Sketch { objective: mut sketch, problem, is_faithful }) =
        applies.then(|| objective.sketch()).flatten()
    else {
        return;
    };
    let start_region = settings.start_region.clone().filter(|_| problem.space.axes().len() == axes);
    let stop = StopRules {
        evaluations: settings.budget(sketch.traits(), axes).map(|budget| budget / 2),
        seconds: settings.stop.seconds.map(|seconds| seconds / 2.0),
        target: None,
        settled: Some(true),
    };
    let halved =
        Settings { stop, success: None, already_made: 0, start_region, ..settings.clone() };
    let observer = &mut HeartbeatOnly(observer);
    let outcome = super::run(&problem, &mut *sketch, &halved, Start::new(&halved), observer);
    snapshot.charge(outcome.counts, outcome.seconds);
    let is_wanted = |optimum: &&Found| optimum.best || settings.optima == Wanted::All;
    let (wanted, best) = (outcome.optima.iter().filter(is_wanted).count(), outcome.optima.first());
    let is_near =
        |own: &&Found| best.is_some_and(|best| own.value - best.value < NEAR * best.value.abs());
    let near = outcome.optima.iter().skip(wanted).take_while(is_near).count();
    let leading = wanted + if is_faithful { near.min(RUNNERS_UP.0) } else { RUNNERS_UP.1 };
    let reached = outcome.optima.iter().take(leading).map(|optimum| optimum.reached).collect();
    let points = outcome.optima.into_iter().take(leading).map(|optimum| optimum.point);
    methods.begin_with(Sketched {
        points: points.chain(settings.start_points.iter().cloned()).collect(),
        reached,
        // A sample keeps the deepest basins of the data, but its lesser ones may be others.
        settled: is_faithful && outcome.stop == Stop::Settled && settings.optima == Wanted::Best,
    });
}
