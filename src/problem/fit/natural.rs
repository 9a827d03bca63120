//! Among the fits that draw one curve, finds the one that a person would write: with positive widths
//! and amplitudes, the phase nearest to zero, and like terms in ascending order.

use std::f64::consts::TAU;

use super::FitObjective;
use super::guesses::{exchange, first_in_order, wrapped};
use super::terms::{Role, Term};
use crate::problem::{Call, Detail, Reply, Sample};

impl FitObjective {
    /// That point and its value, unless it is `point` itself. Each change is tried, and kept only if the
    /// curve stays the same, so a symmetry that a model only seems to have does no harm.
    pub(super) fn in_natural_form(&mut self, point: &[f64]) -> Option<(Vec<f64>, f64)> {
        const MOST_FOLLOWERS: usize = 2;
        let (terms, mut best) = (self.terms.clone(), None::<Sample>);
        let mut current = point.to_vec();
        let mut try_each = |objective: &mut Self,
                            current: &mut Vec<f64>,
                            changes: Vec<Vec<f64>>,
                            is_gain: &dyn Fn(&[f64], &[f64]) -> bool| {
            for changed in
                changes.into_iter().filter(|changed| changed.iter().all(|x| x.is_finite()))
            {
                let here = best.get_or_insert_with(|| objective.sample(current.clone()));
                let there = objective.sample(changed);
                if objective.problem.space.holds(&there.point)
                    && there.draws_curve_of(here)
                    && is_gain(&there.point, current)
                {
                    current.clone_from(&there.point);
                    *here = there;
                    return true;
                }
            }
            false
        };
        let fit = self.fit.clone();
        let is_signed = |at: &usize| {
            !matches!(terms.roles[fit.input_of(*at)], Role::Phase { .. } | Role::Location { .. })
        };
        // A negative width or frequency looks odder than a negative amplitude.
        let oddness = |point: &[f64], term: &Term| {
            [&term.own, &term.amplitudes]
                .map(|part| part.iter().filter(|at| is_signed(at) && point[**at] < 0.0).count())
        };
        for term in &terms.all {
            for _ in 0..=term.own.len() {
                let changes = self.sign_changes(term, &current, is_signed);
                if !try_each(self, &mut current, changes, &|new, old| {
                    oddness(new, term) < oddness(old, term)
                }) {
                    break;
                }
            }
            let turned = Some(self.with_phases(term, current.clone(), 1.0, 0.0))
                .filter(|turned| *turned != current);
            try_each(self, &mut current, turned.into_iter().collect(), &|_, _| true);
        }
        for (index, term) in terms.all.iter().enumerate() {
            let Some(first) = first_in_order(&terms.all[index..], &current) else { continue };
            let mut exchanged = current.clone();
            exchange(&mut exchanged, term, first);
            let is_pair = terms.all.iter().filter(|other| other.is_like(term)).count() == 2;
            let others = terms.all.iter().filter(|other| {
                is_pair && other.group == term.group && other.series == term.series
            });
            let others = others
                .flat_map(|other| &other.own)
                .filter(|at| !term.own.contains(at) && !first.own.contains(at));
            let ratio = current[term.own[0]] / current[first.own[0]];
            let mut changes = vec![exchanged.clone()];
            // One more parameter may have to follow: a mixture's share, or a scale by the ratio of two rates.
            for &at in others.take(MOST_FOLLOWERS) {
                for value in [1.0 - current[at], current[at] * ratio, current[at] / ratio] {
                    changes.push(
                        exchanged
                            .iter()
                            .enumerate()
                            .map(|(own, x)| if own == at { value } else { *x })
                            .collect(),
                    );
                }
            }
            try_each(self, &mut current, changes, &|_, _| true);
        }
        best.filter(|_| current != point).map(|best| (best.point, best.score.value))
    }

    fn sample(&mut self, point: Vec<f64>) -> Sample {
        let reply = Reply::Scored(self.outputs(point.clone(), Detail::Value));
        Sample::new(
            &self.problem,
            Call { number: 0, point, detail: Detail::Value },
            Vec::new(),
            reply,
        )
    }

    /// The ways to turn a negative number of a term positive that may leave its curve as it is.
    fn sign_changes(
        &self,
        term: &Term,
        point: &[f64],
        is_signed: impl Fn(&usize) -> bool,
    ) -> Vec<Vec<f64>> {
        let negated = |point: &[f64], chosen: &[usize]| -> Vec<f64> {
            point
                .iter()
                .enumerate()
                .map(|(at, x)| if chosen.contains(&at) { -x } else { *x })
                .collect()
        };
        let mut changes = Vec::new();
        for at in term.own.iter().filter(|at| is_signed(at) && point[**at] < 0.0) {
            changes.push(self.with_phases(term, negated(point, &[*at]), -1.0, 0.0));
            changes.push(self.with_phases(term, negated(point, &[*at]), 1.0, 0.0));
        }
        if term.amplitudes.iter().any(|&at| point[at] < 0.0) && !term.own.iter().all(&is_signed) {
            changes.push(self.with_phases(term, point.to_vec(), 1.0, 0.5));
        }
        changes.dedup();
        changes.retain(|changed| changed != point);
        let is_searched = |at: &usize| self.problem.space.axis_of(*at).is_some();
        let flipped: Vec<_> = changes
            .iter()
            .filter(|_| term.amplitudes.iter().any(is_searched))
            .map(|changed| negated(changed, &term.amplitudes))
            .collect();
        [changes, flipped].concat()
    }

    /// `point`, with the term's phases multiplied by `sign`, moved on by so many `turns`, and wrapped.
    fn with_phases(&self, term: &Term, mut point: Vec<f64>, sign: f64, turns: f64) -> Vec<f64> {
        for &at in &term.own {
            let input = self.fit.input_of(at);
            let Role::Phase { wave, .. } = self.terms.roles[input] else { continue };
            let row = self.fit.series[term.series].select(&[0]);
            let period = TAU
                / row.trace(
                    &self.terms.inner[term.series],
                    wave,
                    Some(input),
                    (&self.fit.parameters, &point),
                )[0]
                .abs();
            point[at] = wrapped(
                sign * point[at] + turns * period,
                period,
                self.problem.space.domain(at).ends(),
            );
        }
        point
    }
}
