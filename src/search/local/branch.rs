//! Branch and bound over the stepped variables of a formula, whose slopes hold between the steps.
//!
//! A descent lets them take any value. Where it ends between two steps, the search goes on with
//! each side in turn, the nearer first. On a convex problem that is exact, and otherwise a good guess.

use super::descent::descend;
use super::scaling::balanced_view;
use super::{Finish, Optimum, RefineOptions};
use crate::problem::Detail;
use crate::search::runtime::{Evaluator, View};

/// A position within this share of a step is on that step.
const ON_STEP: f64 = 1e-6;

/// Returns the best point on the steps that a search of so many descents finds.
pub async fn search(
    evaluator: Evaluator<'_>,
    start: Vec<f64>,
    mut options: RefineOptions<'_>,
    descents: usize,
) -> Option<Optimum> {
    options.known = None;
    let view = evaluator.view.relaxed(evaluator.space());
    let relaxed = evaluator.in_view(&view);
    let root = descend(relaxed, &relaxed.score(start, Detail::Gradients).await, options).await?;
    // The units that suit the root suit every descent below it.
    let view = balanced_view(evaluator, &root.sample).unwrap_or_else(|| evaluator.view.clone());
    let start = view.show(root.sample, evaluator.view).position.clone();
    let options = options.converted(evaluator.view, &view);
    let best = depth_first(evaluator.in_view(&view), start, options, descents).await?;
    Some(best.converted(&view, evaluator.view))
}

async fn depth_first(
    evaluator: Evaluator<'_>,
    start: Vec<f64>,
    mut options: RefineOptions<'_>,
    descents: usize,
) -> Option<Optimum> {
    let mut open = vec![(evaluator.view.relaxed(evaluator.space()), start, f64::NEG_INFINITY)];
    let mut best: Option<Optimum> = None;
    for _ in 0..descents {
        open.retain(|(.., parent)| *parent < options.cutoff);
        let Some((view, position, _)) = open.pop() else { break };
        let relaxed = evaluator.in_view(&view);
        let start = relaxed.score(position, Detail::Gradients).await;
        let end = descend(relaxed, &start, options).await;
        let is_hopeful = |end: &Optimum| {
            end.finish != Finish::Abandoned
                && end.score.is_feasible()
                && end.score.value < options.cutoff
        };
        let Some(end) = end.filter(is_hopeful) else { continue };
        options.inverse_curvature = end.inverse_curvature.or(options.inverse_curvature);
        if let Some(sides) = split(evaluator, &view, end.position()) {
            open.extend(sides.map(|side| (side, end.position().to_vec(), end.score.value)));
            continue;
        }
        let rounded = evaluator.score(end.position().to_vec(), Detail::Gradients).await;
        let leaf = descend(evaluator, &rounded, options).await;
        if let Some(leaf) =
            leaf.filter(|leaf| best.as_ref().is_none_or(|best| leaf.score < best.score))
        {
            if leaf.score.is_feasible() {
                options.cutoff = options.cutoff.min(leaf.score.value - leaf.tie_tolerance(&leaf));
            }
            best = Some(leaf);
        }
    }
    best
}

/// The two parts of `view` beside the position that is farthest from a step, the farther part first.
fn split(evaluator: Evaluator, view: &View, position: &[f64]) -> Option<[View; 2]> {
    let mut nearest = position.to_vec();
    evaluator.snap(&mut nearest);
    let beyond = |index: usize| {
        let (axis, offset) = (&evaluator.axes()[index], position[index] - nearest[index]);
        let other = evaluator.space().stepped(axis, nearest[index], offset.signum() as i64);
        (
            index,
            other,
            if other == nearest[index] { 0.0 } else { offset / (other - nearest[index]) },
        )
    };
    let relaxed =
        (0..position.len()).filter(|&i| evaluator.axes()[i].levels != view.axes[i].levels);
    let (index, other, share) = relaxed.map(beyond).max_by(|a, b| a.2.total_cmp(&b.2))?;
    let side = |kept: f64, excluded: f64| {
        let mut side = view.clone();
        *if kept < excluded { &mut side.axes[index].high } else { &mut side.axes[index].low } =
            kept;
        side
    };
    (share > ON_STEP).then(|| [side(other, nearest[index]), side(nearest[index], other)])
}
