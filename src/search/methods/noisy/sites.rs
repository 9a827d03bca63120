//! The places that a noisy search has refined: which are one optimum, and which cannot be told apart.

use crate::problem::{Sample, Score};
use crate::search::local::Site;
use crate::search::optima::Found;
use crate::search::runtime::Evaluator;
use crate::vector::distance;

/// Two values are told apart from so many errors of their difference on. Fewer would drop a true twin
/// from more than about one run in a hundred.
const TIE_ERRORS: f64 = 3.4;

/// The shortfall is skewed, so a site may have so many times the expected one.
const SHORTFALLS: f64 = 3.0;

pub struct Entry {
    pub site: Site,
    /// The independent searches that ended there.
    pub reached: u32,
    /// Whether no model can be made there any more.
    pub is_spent: bool,
}

#[derive(Default)]
pub struct Sites(pub Vec<Entry>);

/// The score that a site is unlikely to be worse than.
fn cautious(evaluator: Evaluator, site: &Site) -> Score {
    let score = site.score(evaluator);
    // Of many sites that are measured roughly, the lowest is often one that breaks a constraint.
    let breach = if evaluator.run.is_noisy() { site.breach(evaluator, -1.0) } else { 0.0 };
    Score {
        value: score.value + 2.0 * site.estimates[0].error(),
        violation: score.violation + breach,
    }
}

/// The gap that a site's value must exceed to be measurably worse than one with this `error`.
fn doubt(evaluator: Evaluator, site: &Site, error: f64) -> f64 {
    TIE_ERRORS * site.estimates[0].error().hypot(error)
        + SHORTFALLS * site.shortfall
        + evaluator.run.settings.ties.unwrap_or(0.0)
}

/// Whether `site` is measurably worse than `other`, even if it falls by `allowance`.
pub fn is_worse(evaluator: Evaluator, site: &Site, other: &Site, allowance: f64) -> bool {
    let (own, its) = (site.score(evaluator), other.score(evaluator));
    match own.is_feasible() && its.is_feasible() {
        true => {
            own.value - allowance - its.value > doubt(evaluator, site, other.estimates[0].error())
        }
        false => own.violation > its.violation && allowance.is_finite(),
    }
}

/// Whether a site is measurably worse than a call that repeats itself.
pub fn trails(evaluator: Evaluator, site: &Site, call: &Sample) -> bool {
    let doubt = doubt(evaluator, site, site.estimates[0].error());
    let own = site.score(evaluator);
    call.score < Score { value: own.value - doubt, ..own }
}

impl Sites {
    /// The surest of the best. One that has converged goes first unless another is measurably better.
    pub fn leader(&self, evaluator: Evaluator) -> Option<&Site> {
        let first = |only_converged: bool| {
            let sites = self
                .0
                .iter()
                .map(|entry| &entry.site)
                .filter(|site| site.is_converged() || !only_converged);
            sites.min_by(|a, b| cautious(evaluator, a).order(cautious(evaluator, b)))
        };
        let any = first(false)?;
        first(true).filter(|converged| !is_worse(evaluator, converged, any, 0.0)).or(Some(any))
    }

    /// Those that may be as good as the leader, by index in the list.
    pub fn contenders(&self, evaluator: Evaluator) -> impl Iterator<Item = (usize, &Entry)> {
        let leader = self.leader(evaluator);
        let may_tie = move |site: &Site| {
            leader.is_some_and(|leader| !is_worse(evaluator, site, leader, site.hope))
        };
        self.0.iter().enumerate().filter(move |(_, entry)| may_tie(&entry.site))
    }

    /// The index of the nearest other site that `accept` takes.
    pub fn nearest(
        &self,
        position: &[f64],
        accept: impl Fn(usize, &Site) -> bool,
    ) -> Option<usize> {
        let gap = |&index: &usize| distance(&self.0[index].site.region.centre, position);
        (0..self.0.len())
            .filter(|&index| accept(index, &self.0[index].site))
            .min_by(|a, b| gap(a).total_cmp(&gap(b)))
    }

    /// Keeps the better known of two sites at one optimum.
    pub fn merge(&mut self, evaluator: Evaluator, indices: [usize; 2]) {
        let [a, b] = indices.map(|index| &self.0[index].site);
        let keeps_first = is_worse(evaluator, b, a, 0.0)
            || (a.calls >= b.calls && !is_worse(evaluator, a, b, 0.0));
        let [kept, dropped] = if keeps_first { indices } else { [indices[1], indices[0]] };
        self.0[kept].reached += self.0[dropped].reached;
        self.0.remove(dropped);
    }

    /// The leader and the converged sites, best first.
    pub fn list(&self, evaluator: Evaluator) -> Vec<Found> {
        let Some(leader) = self.leader(evaluator) else { return Vec::new() };
        let is_listed = |Entry { site, .. }: &&Entry| {
            std::ptr::eq(site, leader)
                || (site.is_converged() && site.score(evaluator).is_feasible())
        };
        let mut listed: Vec<&Entry> = self.0.iter().filter(is_listed).collect();
        let is_best = |site: &Site| !is_worse(evaluator, site, leader, 0.0);
        listed.sort_by(|a, b| {
            is_best(&b.site)
                .cmp(&is_best(&a.site))
                .then(a.site.score(evaluator).order(b.site.score(evaluator)))
        });
        let found = |Entry { site, reached, .. }: &Entry| Found {
            value: evaluator.run.problem.goal.orient(site.estimates[0].mean),
            value_error: evaluator.run.is_noisy().then(|| site.estimates[0].error()),
            point: site.point.clone(),
            best: is_best(site),
            feasible: site.score(evaluator).is_feasible(),
            is_marginal: evaluator.run.is_noisy() && site.breach(evaluator, 1.0) > 0.0,
            converged: site.is_converged(),
            continuum: false,
            reached: *reached,
            found_at: site.found_at,
            sections: site.sections.iter().copied().filter(|_| site.is_converged()).collect(),
        };
        let mut optima: Vec<Found> = listed.iter().copied().map(found).collect();
        // Where calls repeat themselves, the best of them is no luck, and goes first.
        if let Some(best) = evaluator.best().filter(|best| {
            !evaluator.run.is_noisy() && best.score < listed[0].site.score(evaluator)
        }) {
            let holds = |Entry { site, .. }: &&Entry| {
                site.region.offset(&best.position).norm() < 2.0 && !trails(evaluator, site, &best)
            };
            optima.iter_mut().zip(&listed).for_each(|(optimum, entry)| {
                optimum.best &= !trails(evaluator, &entry.site, &best)
            });
            let (value, point, found_at) = (
                evaluator.run.problem.goal.orient(best.score.value),
                best.point.clone(),
                best.number,
            );
            let known = match listed.iter().position(holds) {
                Some(index) => optima.remove(index),
                None => Found { converged: false, reached: 1, ..optima[0].clone() },
            };
            optima.insert(
                0,
                Found {
                    value,
                    point,
                    found_at,
                    best: true,
                    feasible: best.score.is_feasible(),
                    ..known
                },
            );
        }
        optima
    }
}
