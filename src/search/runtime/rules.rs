//! Scores points for a simulator that must never see one that breaks its rules.
//!
//! Such a point is moved inside, and the sample there stands in for it. Differences, though, need the
//! very point that they asked for, so one just outside gets a value extrapolated from inside.

use std::rc::Rc;

use super::Run;
use super::evaluator::call;
use crate::problem::{Call, Detail, Outputs, Reply, Rules, Sample, Score};
use crate::vector::{between, distance};

/// The distances outside at which a value is extrapolated. A shorter one is rounding.
const EXTRAPOLATED: std::ops::Range<f64> = 1e-13..1e-3;

enum Plan {
    /// The next sample is the answer.
    Direct,
    /// For this point that was asked for, from the next so many samples.
    Extrapolated(Rc<Sample>, usize),
    Refused(Rc<Sample>),
}

/// Each point comes with its position in the plain view.
pub async fn score(
    run: &Run<'_>,
    rules: &Rules,
    points: Vec<(Vec<f64>, Vec<f64>)>,
) -> Vec<Rc<Sample>> {
    /// Across an equality, a mirror image comes back to within this share of the distance.
    const SAME_PLACE: f64 = 0.01;
    let (space, mut paid) = (&run.problem.space, Vec::new());
    let repair = |position: &[f64]| {
        rules
            .repair(space, position)
            .map(|point| (space.position(&point), point))
            .map(|(position, point)| (point, position))
    };
    let mut plan = |(point, position): (Vec<f64>, Vec<f64>)| {
        let violation = rules.violation(&point, true);
        if violation == 0.0 {
            paid.push((point, position));
            return Plan::Direct;
        }
        let unpaid = Sample::new(
            run.problem,
            Call { number: 0, point, detail: Detail::Value },
            position,
            Reply::Failed,
        );
        let unpaid = Rc::new(Sample { score: Score { violation, ..Score::UNDEFINED }, ..unpaid });
        let inside = repair(&unpaid.position);
        if inside.as_ref().is_none_or(|(point, _)| *point != unpaid.point) {
            run.gate.borrow_mut().refuse(&unpaid);
        }
        let Some(inside) = inside else { return Plan::Refused(unpaid) };
        let gap = distance(&inside.1, &unpaid.position);
        if !EXTRAPOLATED.contains(&gap) || run.has_gradients() || run.is_inexact() {
            paid.push(inside);
            return Plan::Direct;
        }
        let mirror = repair(&between(&unpaid.position, &inside.1, 2.0));
        let mirror =
            mirror.filter(|(_, position)| distance(position, &inside.1) > SAME_PLACE * gap);
        let calls = 1 + usize::from(mirror.is_some());
        paid.extend([inside].into_iter().chain(mirror));
        Plan::Extrapolated(unpaid, calls)
    };
    let plans: Vec<Plan> = points.into_iter().map(&mut plan).collect();
    let mut samples = call(run, paid.into_iter(), Detail::Value, false).await.into_iter();
    let answer = |plan: Plan| match plan {
        Plan::Direct => samples.next(),
        Plan::Refused(unpaid) => Some(unpaid),
        Plan::Extrapolated(unpaid, calls) => {
            let inside: Vec<_> = samples.by_ref().take(calls).collect();
            let is_defined = inside.iter().all(|sample| sample.score.is_defined());
            Some(if is_defined {
                extrapolate(run, rules, &unpaid, &inside[0], &inside[calls - 1])
            } else {
                unpaid
            })
        }
    };
    plans.into_iter().filter_map(answer).collect()
}

/// Continues the line from `mirror` through `edge`. The result is infeasible, so it is never reported.
fn extrapolate(
    run: &Run,
    rules: &Rules,
    unpaid: &Sample,
    edge: &Sample,
    mirror: &Sample,
) -> Rc<Sample> {
    let mut outputs = Outputs {
        value: run.problem.goal.orient(edge.score.value + (edge.score.value - mirror.score.value)),
        constraints: between(&mirror.constraints, &edge.constraints, 2.0),
        misfits: between(&mirror.misfits, &edge.misfits, 2.0),
        ..Outputs::default()
    };
    rules.values(&unpaid.point).for_each(|(place, value)| outputs.constraints[place] = value);
    let call = Call { number: edge.number, point: unpaid.point.clone(), detail: Detail::Value };
    let mut sample =
        Sample::new(run.problem, call, unpaid.position.clone(), Reply::Scored(outputs));
    sample.tolerances.clone_from(&edge.tolerances);
    sample.score.violation = sample.score.violation.max(unpaid.score.violation);
    Rc::new(sample)
}
