//! One run, watched by a judge who knows the optimum. The search does not.

use std::path::Path;

use deepigen::Result;
use deepigen::config::{Document, Job};
use deepigen::problem::{Call, Objective, Reply, Sample, Traits};
use deepigen::search::{self, Observer, Outcome, Progress, Start};
use serde_json::Value;

use crate::Options;

/// What counts as having found everything.
#[derive(Clone, Copy)]
pub struct Answer {
    pub value: f64,
    pub tolerance: f64,
    /// How many optima have that value.
    pub count: usize,
    /// Points nearer to each other than this are the same optimum.
    pub radius: f64,
}

impl Answer {
    pub fn single(value: f64, tolerance: f64) -> Self {
        Self { value, tolerance, count: 1, radius: f64::INFINITY }
    }

    /// Adds `point` to `found` if it is a further optimum.
    pub fn note(self, found: &mut Vec<Vec<f64>>, value: f64, point: &[f64]) {
        let gap = |other: &Vec<f64>| {
            other.iter().zip(point).map(|(a, b)| (a - b).powi(2)).sum::<f64>().sqrt()
        };
        if (value - self.value).abs() <= self.tolerance
            && found.iter().all(|other| gap(other) > self.radius)
        {
            found.push(point.to_vec());
        }
    }

    /// How many distinct optima a result flags as best, and how many other points.
    pub fn reported(self, outcome: &Outcome) -> (usize, usize) {
        let (mut found, flagged) =
            (Vec::new(), outcome.optima.iter().filter(|o| o.best && o.feasible));
        flagged.clone().for_each(|optimum| self.note(&mut found, optimum.value, &optimum.point));
        (found.len(), flagged.count() - found.len())
    }
}

/// Stops the run once every optimum has been scored.
pub struct Judge<'a> {
    job: &'a Job,
    answer: Answer,
    pub found: Vec<Vec<f64>>,
}

impl<'a> Judge<'a> {
    pub fn new(job: &'a Job, answer: Answer) -> Self {
        Self { job, answer, found: Vec::new() }
    }

    pub fn is_satisfied(&self) -> bool {
        self.found.len() >= self.answer.count
    }
}

impl Observer for Judge<'_> {
    fn scored(&mut self, sample: &Sample) -> Result<()> {
        if sample.score.is_feasible() {
            let value = self.job.problem.goal.orient(sample.score.value);
            self.answer.note(&mut self.found, value, &sample.point);
        }
        Ok(())
    }

    fn heartbeat(&mut self, _: &Progress) -> Result<bool> {
        Ok(!self.is_satisfied())
    }
}

/// Answers as a program does: without derivatives, and one reply at a time.
pub struct AsProgram<'a>(pub Box<dyn Objective + 'a>);

impl Objective for AsProgram<'_> {
    fn traits(&self) -> Traits {
        deepigen::problem::program::Program::default().traits()
    }

    fn score(&mut self, calls: &[Call]) -> Result<Vec<Reply>> {
        self.0.score(&calls[..1])
    }
}

pub fn job(config: Value, seed: u64, changes: &[&str], options: &Options) -> Job {
    let mut document = Document::new(config, Path::new("")).unwrap();
    document.set("seed", seed.into()).unwrap();
    for change in changes.iter().copied().chain(options.set.iter().map(String::as_str)) {
        document.assign(change).unwrap();
    }
    document.build().unwrap_or_else(|error| panic!("{error}"))
}

pub fn run_on(job: &Job, objective: &mut dyn Objective, observer: &mut dyn Observer) -> Outcome {
    let outcome =
        search::run(&job.problem, objective, &job.settings, Start::new(&job.settings), observer);
    assert!(outcome.error.is_none(), "{:?}", outcome.error);
    outcome
}

pub fn run(job: &Job, observer: &mut dyn Observer) -> Outcome {
    run_on(job, &mut *job.in_process(1).unwrap(), observer)
}

/// Evaluations, with a gradient counting as two more.
pub fn cost(outcome: &Outcome) -> f64 {
    (outcome.counts.evaluations + 2 * outcome.counts.gradient_evaluations) as f64
}

pub fn median(values: impl IntoIterator<Item = f64>) -> f64 {
    let mut values: Vec<f64> = values.into_iter().collect();
    values.sort_by(f64::total_cmp);
    values[(values.len() - 1) / 2].midpoint(values[values.len() / 2])
}

pub fn geometric_mean(values: &[f64]) -> f64 {
    (values.iter().map(|value| value.ln()).sum::<f64>() / values.len() as f64).exp()
}

pub fn heading(columns: &[&str]) {
    println!("| {} |\n|{}", columns.join(" | "), " --- |".repeat(columns.len()));
}
