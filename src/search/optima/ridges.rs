//! Ridges: endless rows of equal optima, of which a few points each are enough.

use std::cell::RefCell;

use super::Archive;
use crate::problem::Score;
use crate::search::local::{Optimum, RefineOptions, SAME_PLACE, refine};
use crate::search::runtime::Evaluator;
use crate::vector::{between, distance};

/// This many equal optima are listed before any is suspected of lying on a ridge.
pub const RIDGE_POINTS: usize = 8;
/// Where ridges run side by side, the nearest listed point may be on another one.
const PEERS_TRIED: usize = 4;

/// Whether a ridge joins `found` to a listed optimum.
pub async fn adds_to_ridge<'a>(
    evaluator: Evaluator<'_>,
    archive: &RefCell<Archive>,
    found: &Optimum,
    options: &dyn Fn(f64) -> RefineOptions<'a>,
) -> bool {
    let span = 2.0 * found.tie_tolerance(found) + f64::MIN_POSITIVE;
    let rank = |shift: f64| archive.borrow().rank(Score::feasible(found.score.value + shift));
    let peers = rank(span) - rank(-span);
    // Until a ridge has been met, a look now and then is enough.
    if peers < RIDGE_POINTS || !(peers.is_power_of_two() || archive.borrow().has_ridge) {
        return false;
    }
    let mut tried = Vec::new();
    while tried.len() < PEERS_TRIED {
        let is_untried =
            |peer: &Optimum| peer.ties(found, None) && !tried.contains(&peer.sample.number);
        let nearest = archive.borrow().nearest(found.position(), f64::INFINITY, is_untried);
        let Some((_, peer, _)) = nearest else { break };
        if are_joined(evaluator, found, &peer, options).await {
            archive.borrow_mut().has_ridge = true;
            return true;
        }
        tried.push(peer.sample.number);
    }
    false
}

/// No straight test can follow a curved ridge. But on one, a refinement from between two points
/// ends between them at the same value, however near they are.
async fn are_joined<'a>(
    evaluator: Evaluator<'_>,
    found: &Optimum,
    peer: &Optimum,
    options: &dyn Fn(f64) -> RefineOptions<'a>,
) -> bool {
    let (mut from, mut to) = (found.position().to_vec(), peer.position().to_vec());
    let cutoff = found.score.value + found.tie_tolerance(peer);
    loop {
        let gap = distance(&from, &to);
        if gap < 0.25 * SAME_PLACE {
            return true;
        }
        let mut middle = evaluator.score(between(&from, &to, 0.45), false).await;
        if middle.score > Score::feasible(cutoff) {
            let options = RefineOptions { cutoff, known: None, ..options(0.1 * gap) };
            match refine(evaluator, &middle, options).await {
                Some(end) if end.ties(found, None) => middle = end.sample,
                _ => return false,
            }
        }
        // If either part leaps from one ridge to another, it is most likely the longer.
        let is_first_longer = distance(&from, &middle.position) > distance(&middle.position, &to);
        *if is_first_longer { &mut to } else { &mut from } = middle.position.clone();
        if distance(&from, &to) > 0.85 * gap {
            return false;
        }
    }
}
