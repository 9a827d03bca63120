//! A proof in `result.json`, and in a sentence.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::RunResult;
use crate::problem::{Goal, Problem, Space};
use crate::proof::{Interval, Proof, Status};
use crate::text::{counted, rounded};

#[derive(Deserialize, Serialize)]
pub struct ProofRecord {
    pub status: Status,
    /// No feasible point is better.
    pub bound: Option<f64>,
    /// A few of the boxes that were not ruled out.
    pub open: Vec<Map<String, Value>>,
    pub boxes: u64,
    /// What all that comes to.
    pub says: Option<String>,
}

/// `[low, high]` for each variable.
fn described(space: &Space, sides: &[Interval]) -> Map<String, Value> {
    space.group(sides.iter().map(|side| json!([side.low, side.high])))
}

pub fn add(result: &mut RunResult, problem: &Problem, proof: &Proof) {
    for (optimum, region) in
        result.optima.iter_mut().zip(&proof.regions).filter(|_| proof.status == Status::Complete)
    {
        optimum.region = region.as_ref().map(|region| described(&problem.space, &region.sides));
        optimum.unique = region.as_ref().is_some_and(|region| region.is_unique);
    }
    let (bound, says) =
        (proof.bound.map(|bound| problem.goal.orient(bound)), sentence(problem, proof));
    if proof.status == Status::Complete && proof.regions.is_empty() {
        result.message = says
            .as_ref()
            .zip(result.message.take())
            .map(|(says, message)| format!("{message}\n{says}"));
    }
    let open = proof.open.iter().map(|sides| described(&problem.space, sides)).collect();
    result.proof =
        Some(ProofRecord { status: proof.status, bound, open, boxes: proof.boxes, says });
}

fn sentence(problem: &Problem, proof: &Proof) -> Option<String> {
    /// The doubt is placed by so many variables.
    const MOST_NAMED: usize = 4;
    let (count, is_unique) =
        (proof.regions.len(), proof.regions.iter().flatten().all(|region| region.is_unique));
    let (one, many, worse) = match problem.goal {
        _ if problem.seeks_roots => ("root", "roots", "below"),
        Goal::Minimize => ("global minimum", "global minima", "below"),
        Goal::Maximize => ("global maximum", "global maxima", "above"),
    };
    let bound = proof
        .bound
        .map(|bound| format!("no value is {worse} {}", rounded(problem.goal.orient(bound), 8)));
    let side =
        |(name, side): (&String, &Interval)| match (rounded(side.low, 4), rounded(side.high, 4)) {
            (low, high) if low == high => format!("{name} = {low}"),
            (low, high) => format!("{name} in {low}..{high}"),
        };
    let place = proof.open.first().map(|sides| {
        let named: Vec<String> =
            problem.space.names().iter().zip(sides).take(MOST_NAMED).map(side).collect();
        named.join(", ") + if sides.len() > MOST_NAMED { " and so on" } else { "" }
    });
    let doubt =
        place.as_ref().map_or(String::new(), |place| format!(" The doubt lies at {place}."));
    let list = match count {
        0 if problem.seeks_roots => "there is no root within the bounds".into(),
        0 => "no point within the bounds is feasible".into(),
        1 => format!("this is the only {one}"),
        _ => format!(
            "these {count} are all the {many}{}",
            if is_unique { ", each alone in its box" } else { "" }
        ),
    };
    Some(match proof.status {
        _ if proof.boxes == 0 => return None,
        Status::Complete => format!("Proved: {list}."),
        _ if proof.has_only_specks => format!(
            "Proved except in {} too small to decide ({}): {list}.",
            counted(proof.open.len(), "speck", "specks"),
            place?
        ),
        _ if problem.seeks_roots => format!("Not proved: there may be other roots.{doubt}"),
        Status::Value => format!("Proved: {}. Other {many} are not ruled out.{doubt}", bound?),
        Status::None => format!(
            "Not proved{}.{doubt}",
            bound.map_or(String::new(), |bound| format!(", except that {bound}"))
        ),
    })
}
