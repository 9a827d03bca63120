//! Ridges: endless rows of equal optima, for each of which one point stands.

use std::cell::RefCell;

use super::sameness::{TESTED_SHARES, differ_in_levels};
use super::{Archive, Id};
use crate::problem::{Detail, Score};
use crate::search::local::{Optimum, RefineOptions, Shape, follow_slopes, refine};
use crate::search::runtime::Evaluator;
use crate::vector::{between, distance};

/// Where ridges run side by side, the nearest listed point may be on another one.
const PEERS_TRIED: usize = 4;

/// An entry that a ridge joins to `found`. Two isolated optima are never joined, however near.
/// If `found` shows that a second entry is on that ridge, the second is merged into the first.
pub async fn joined_entry(
    evaluator: Evaluator<'_>,
    archive: &RefCell<Archive>,
    found: &Optimum,
    options: RefineOptions<'_>,
) -> Option<Id> {
    /// A ridge that has been reached so often has had its chances to be merged.
    const MERGED_BY: u32 = 12;
    let (mut tried, mut joined) = (Vec::new(), None);
    while (found.shape != Shape::Isolated || archive.borrow().has_continuum())
        && tried.len() < PEERS_TRIED
    {
        let is_peer = |peer: &Optimum| {
            (peer.shape == Shape::Continuum
                || (peer.shape == Shape::Flat && found.shape != Shape::Isolated))
                && peer.ties(found, None)
                && !differ_in_levels(evaluator, found, peer)
                && !tried.contains(&peer.sample.number)
        };
        // A straight ridge's position error runs along it, and so points out the likeliest peer.
        let is_in_line = |peer: &Optimum| {
            found.shape == Shape::Continuum && found.reaches(peer.position(), 1.0) && is_peer(peer)
        };
        let nearest = |accept: &dyn Fn(&Optimum) -> bool| {
            archive.borrow().nearest(found.position(), f64::INFINITY, accept)
        };
        let Some((id, peer, _)) = nearest(&is_in_line).or_else(|| nearest(&is_peer)) else { break };
        tried.push(peer.sample.number);
        let is_joined = are_joined(evaluator, found, &peer, options).await;
        let mut archive = archive.borrow_mut();
        match joined {
            None if is_joined && archive.contains(id) => {
                joined = Some(id);
                if archive.arrivals(id).count() < MERGED_BY {
                    continue;
                }
            }
            None => continue,
            Some(first) if is_joined && archive.contains(first) => {
                let merged = archive.remove(id).map_or(0, |(_, arrivals)| arrivals.independent);
                archive.add_arrivals(first, merged);
            }
            Some(_) => {}
        }
        break;
    }
    joined
}

/// No straight test can follow a curved ridge. But on one, a refinement from between two points ends
/// between them at the same value. Its distance from their chord, over their gap, is the sag, which
/// shrinks as the two are brought nearer.
async fn are_joined(
    evaluator: Evaluator<'_>,
    found: &Optimum,
    peer: &Optimum,
    options: RefineOptions<'_>,
) -> bool {
    /// The way is a ridge once the sag has shrunk so many times in a row by this factor. More
    /// tells closer ridges apart, at a refinement each.
    const STRAIGHTENINGS: usize = 5;
    const SAG_SHRINKING: f64 = 0.85;
    /// A refinement that leaves more than this share of the gap has gone to one end, or off the way.
    const MOST_LEFT: f64 = 0.9;
    /// The first step of those refinements, as a share of the gap.
    const FIRST_STEP: f64 = 0.1;
    let (mut from, mut to) = (found.position().to_vec(), peer.position().to_vec());
    let cutoff = found.score.value + found.tie_tolerance(peer);
    let (mut straightenings, mut last_sag) = (0, f64::INFINITY);
    while straightenings < STRAIGHTENINGS {
        let gap = distance(&from, &to);
        let chord = evaluator.score(between(&from, &to, TESTED_SHARES[0]), Detail::Value).await;
        let mut middle = chord.clone();
        if chord.score > Score::feasible(cutoff) {
            let options =
                RefineOptions { cutoff, known: None, first_step: FIRST_STEP * gap, ..options };
            // Sampling is dear, and a ridge that slopes have led to needs none.
            let end = match found.is_sampled || peer.is_sampled {
                true => refine(evaluator, &chord, options).await,
                false => follow_slopes(evaluator, &chord, options).await,
            };
            match end {
                Some(end) if end.ties(found, None) || end.score <= Score::feasible(cutoff) => {
                    middle = end.sample
                }
                _ => return false,
            }
        }
        let sag = distance(&chord.position, &middle.position) / gap;
        straightenings = if sag <= SAG_SHRINKING * last_sag { straightenings + 1 } else { 0 };
        last_sag = sag;
        // If either part leaps from one ridge to another, it is most likely the longer.
        let is_first_longer = distance(&from, &middle.position) > distance(&middle.position, &to);
        *if is_first_longer { &mut to } else { &mut from } = middle.position.clone();
        if gap == 0.0 || distance(&from, &to) > MOST_LEFT * gap {
            return gap == 0.0;
        }
    }
    true
}
