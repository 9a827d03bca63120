//! Takes a point onto the front of several objectives, by the steps of a constrained descent.

use std::rc::Rc;

use super::bfgs::Bfgs;
use super::differences::Differences;
use super::newton::Newton;
use crate::pareto::Place;
use crate::problem::Sample;
use crate::search::runtime::{Aim, Evaluator, Form};
use crate::vector::{extent, norm};

pub struct Projection<'a> {
    evaluator: Evaluator<'a>,
    /// What `here` is seen by. Its gradients carry over from one aim to the next.
    aim: Aim,
    here: Rc<Sample>,
    first_step: f64,
    /// The curvature last met, or one from a similar place.
    pub curvature: Option<Bfgs>,
    /// The objective that was far more curved than the others there, if one was.
    pub most_curved: Option<usize>,
    /// Whether the last descent had nothing left to gain.
    pub is_at_rest: bool,
}

impl<'a> Projection<'a> {
    /// `ranges` are the objectives' units.
    pub fn new(evaluator: Evaluator<'a>, ranges: Place, start: &Sample, first_step: f64) -> Self {
        let (aim, here) = (
            Aim { ranges, target: Place::default(), form: Form::Sum },
            start.without_derivatives().into(),
        );
        Self {
            evaluator,
            aim,
            here,
            first_step,
            curvature: None,
            most_curved: None,
            is_at_rest: false,
        }
    }

    pub fn sample(&self) -> Rc<Sample> {
        self.here.without_derivatives().into()
    }

    pub fn place(&self) -> Place {
        Aim { target: Place::default(), ..self.aim }.lags(&self.here)
    }

    /// How far the objective that is furthest behind `target` lags.
    pub fn lag(&self, target: Place) -> f64 {
        extent(
            Aim { target, ..self.aim }
                .lags(&self.here)
                .into_iter()
                .take(self.here.objectives.len()),
        )
        .1
    }

    /// Improves every objective from far off, until less than `enough` is left to gain.
    pub async fn improve(&mut self, enough: f64) {
        self.descend(self.place(), Form::Sum, enough, 1.0).await;
    }

    /// Goes to where the objectives lag evenly behind `target`, and least. Returns whether some of them might
    /// still gain for nothing, as past an edge of the front.
    pub async fn reach(&mut self, target: Place, enough: f64) -> bool {
        /// An objective with less weight than this has no part in the trade-off.
        const SLACK: f64 = 1e-4;
        let lags = Aim { target, ..self.aim }.lags(&self.here);
        let Some(lead) =
            (0..self.here.objectives.len()).max_by(|&a, &b| lags[a].total_cmp(&lags[b]))
        else {
            return false;
        };
        let mut weights = self.descend(target, Form::Even(lead), enough, 1.0).await;
        if weights.len() > lead {
            weights[lead] = 1.0 - weights.iter().sum::<f64>();
        }
        extent(weights).0 < SLACK && self.here.score.is_feasible()
    }

    /// The same, and then takes any such gain.
    pub async fn settle(&mut self, target: Place, enough: f64) {
        /// What is lost in one objective while others gain counts as nothing up to this share.
        const FREE: f64 = 1e-6;
        /// Such a gain comes quickly or not at all.
        const PATIENCE: f64 = 0.3;
        if self.reach(target, enough).await {
            let (before, own) = ((self.aim, self.here.clone(), self.is_at_rest), self.place());
            // Beside a smooth end, what is off by `enough` in one objective is off by its root in the others.
            self.descend(own.map(|value| value + enough / 2.0), Form::Sum, enough.sqrt(), PATIENCE)
                .await;
            let gain = -self.here.score.value;
            if !(self.here.score.is_feasible()
                && gain > enough.sqrt()
                && self.lag(own) <= enough + FREE * gain)
            {
                (self.aim, self.here, self.is_at_rest) = before;
            }
        }
    }

    /// Goes onto the front near `target`, in the quickest way known.
    pub async fn approach(&mut self, target: Place, enough: f64) {
        match self.most_curved {
            Some(lead) => drop(self.descend(target, Form::Only(lead), enough, 1.0).await),
            None => drop(self.reach(target, enough).await),
        }
    }

    fn most_curved_on_way_to(&self, end: &Sample, axes: &[usize]) -> Option<usize> {
        /// Its gradient changes so many times as much as all the others' do.
        const FAR_MORE: f64 = 10.0;
        let problem = self.evaluator.run.problem;
        let change = |objective: usize| {
            let along = |&axis: &usize| {
                self.aim.slope(problem, end, objective, axis)
                    - self.aim.slope(problem, &self.here, objective, axis)
            };
            norm(&Vec::from_iter(axes.iter().map(along)))
        };
        let changes: Vec<f64> = (0..problem.objectives.len()).map(change).collect();
        changes.iter().position(|own| *own > FAR_MORE * (changes.iter().sum::<f64>() - own))
    }

    /// Returns the multipliers of the limits on the objectives.
    async fn descend(&mut self, target: Place, form: Form, enough: f64, patience: f64) -> Vec<f64> {
        /// The most steps: so many, and one per axis.
        const MOST_STEPS: usize = 25;
        /// A curvature from elsewhere may change the first step by factors within these.
        const BORROWED: (f64, f64) = (0.02, 100.0);
        /// A step below this share of the position is negligible.
        const TOLERANCE: f64 = 1e-12;
        let (aim, problem) = (Aim { target, form, ..self.aim }, self.evaluator.run.problem);
        let (evaluator, mut differences) =
            (self.evaluator.aiming(&aim), Differences::forward(self.evaluator.aiming(&aim)));
        let here = aim.show(problem, self.here.clone(), Some(&self.aim));
        self.here =
            if here.gradients.is_empty() { differences.complete(&here).await } else { here };
        (self.aim, self.is_at_rest) = (aim, false);
        let Some(gradient) = self.here.gradient(0) else { return Vec::new() };
        let limits = (1 + problem.own_constraints()..=problem.constraints.len())
            .filter_map(|output| self.here.gradient(output));
        // The value's own slope vanishes at the front's ends, and where the sum is least.
        let slope = limits.map(norm).fold(norm(gradient), |least, slope| {
            if least < 1.0 { least.max(slope.min(1.0)) } else { least }
        });
        let plain = self.first_step / slope.max(f64::EPSILON);
        let model = self.curvature.as_ref().map_or(Bfgs::new(plain), |known| {
            known.handed_on(BORROWED.0 * plain, BORROWED.1 * plain)
        });
        // Near the front, pinned axes stay so. Holding them saves their differences, and keeps their steep slopes out of the steps.
        let free: Vec<usize> = (0..evaluator.dimensions())
            .filter(|&axis| matches!(form, Form::Sum) || !aim.is_pinned(problem, &self.here, axis))
            .collect();
        let view = evaluator.view.confined(&free, &self.here.position);
        let mut newton = Newton::new(
            Differences::forward(evaluator.in_view(&view)),
            self.here.clone(),
            model,
            self.first_step,
            TOLERANCE,
        );
        let mut steps = (patience * (MOST_STEPS + self.evaluator.dimensions()) as f64) as usize;
        let multipliers = loop {
            let proposal = newton.propose().await;
            let is_small = proposal.predicted_fall <= enough.max(proposal.rounding)
                || newton.is_negligible(&proposal);
            let is_feasible = newton.here.score.is_feasible();
            self.is_at_rest = is_small && is_feasible;
            let has_moved = !self.is_at_rest && steps > 0 && newton.advance(&proposal).await;
            let may_retry = !is_feasible
                && steps > 0
                && (is_small || !has_moved)
                && newton.merit.widen_margins();
            if !has_moved && !may_retry {
                break proposal.solution.multipliers;
            }
            steps -= 1;
        };
        if self.is_at_rest && !newton.bfgs.is_fresh() && patience == 1.0 {
            self.curvature = Some(newton.bfgs.clone());
            self.most_curved = self.most_curved_on_way_to(&newton.here, &free);
        }
        self.here = newton.here;
        multipliers.into_iter().skip(problem.own_constraints()).collect()
    }
}
