//! The errors of a table's fit. They are found after the search, with every parameter free.

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use serde::Serialize;

use super::local::profile::{self, Profile};
use super::runtime::{Driver, Evaluator, Next, Planner, Run, Snapshot, Task};
use super::{Settings, Stop};
use crate::Result;
use crate::problem::fit::{ErrorModel, Fit, FitObjective};
use crate::problem::{Call, Detail, Objective, Problem, Sample};

/// Runs the one task.
#[derive(Default, Serialize)]
struct Intervals {
    #[serde(skip)]
    profiles: RefCell<Vec<Profile>>,
    tolerance: f64,
    has_begun: Cell<bool>,
    effort: Cell<f64>,
}

impl Planner for Intervals {
    fn next<'a>(&'a self, run: &'a Run<'a>, idle: bool) -> Next<'a> {
        match self.has_begun.replace(true) {
            false => Next::Task(Task::simple(profile::find_ends(
                Evaluator::new(run, &self.effort),
                &self.profiles,
                self.tolerance,
            ))),
            true if idle => Next::Stop(Stop::Settled),
            true => Next::Wait,
        }
    }
}

/// The errors at `point`, and the passes over the table that they took. The profiles get about so many
/// arithmetic operations, and leave any further ends unknown.
pub fn errors_of_fit(
    fit: &std::sync::Arc<Fit>,
    problem: &Problem,
    point: &[f64],
    work: f64,
    threads: usize,
) -> Result<(Profile, u64)> {
    /// A profile takes about so many passes for each parameter, and two where its ends are as predicted.
    const PASSES: f64 = 60.0;
    /// The share of its width within which an end is found; and where the passes are too few for that,
    /// the share by which a predicted end may be corrected.
    const TOLERANCES: (f64, f64) = (1e-4, 0.03);
    let problem = &problem.unsolved();
    let mut objective = FitObjective::new(fit.clone(), problem, threads).for_errors();
    let call = || Call { number: 0, point: point.to_vec(), detail: Detail::Rounding };
    let reply = objective.score(&[call()])?.remove(0);
    let centre = Rc::new(Sample::new(problem, call(), problem.space.position(point), reply));
    let dispersion = fit.dispersion(point, centre.score.value);
    let profile = Profile::new(
        problem,
        centre,
        ErrorModel { rows: fit.rows(), dispersion, precision: fit.loss.precision() },
    );
    let parameters = problem.space.axes().len() as f64;
    let passes = work / (2.0 * fit.work() as f64 + fit.rows() as f64 * parameters * parameters);
    let tolerance = if passes > PASSES * parameters { TOLERANCES.0 } else { TOLERANCES.1 };
    let planner = Intervals { profiles: vec![profile].into(), tolerance, ..Intervals::default() };
    let mut settings = Settings::default();
    settings.stop.evaluations = Some(passes.ceil() as u64);
    let run = Run::new(problem, &settings, objective.traits(), Snapshot::new(settings.seed));
    Driver::new(&run, &planner, &mut objective, &mut (), 0.0).drive()?;
    Ok((planner.profiles.take().remove(0), 1 + run.counts().evaluations))
}
