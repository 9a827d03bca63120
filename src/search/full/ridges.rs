//! Ridges: endless rows of equal optima, of which a few points each are enough.

use super::Explorer;
use crate::problem::Score;
use crate::search::archive::{Optimum, SAME_PLACE};
use crate::search::refine::{Brief, refine};
use crate::vector::{between, distance};

/// This many equal optima are listed before any is suspected of lying on a ridge.
pub const RIDGE_POINTS: usize = 8;
/// Where ridges run side by side, the nearest listed point may be on another one.
const PEERS_TRIED: usize = 4;

impl Explorer<'_> {
    /// Whether a ridge joins `found` to a listed optimum.
    pub async fn adds_to_ridge(self, found: &Optimum) -> bool {
        let span = 2.0 * found.doubt(found) + f64::MIN_POSITIVE;
        let rank = |shift: f64| {
            self.full.archive.borrow().rank(Score::feasible(found.level.value + shift))
        };
        let peers = rank(span) - rank(-span);
        // Until a ridge has been met, a look now and then is enough.
        if peers < RIDGE_POINTS || !(peers.is_power_of_two() || self.full.ridged.get()) {
            return false;
        }
        let mut tried = Vec::new();
        while tried.len() < PEERS_TRIED {
            let is_untried =
                |peer: &Optimum| peer.ties(found, None) && !tried.contains(&peer.sample.number);
            let nearest =
                self.full.archive.borrow().nearest(found.position(), f64::INFINITY, is_untried);
            let Some((_, peer, _)) = nearest else { break };
            if self.are_joined(found, &peer).await {
                self.full.ridged.set(true);
                return true;
            }
            tried.push(peer.sample.number);
        }
        false
    }

    /// No straight test can follow a curved ridge. But on one, a refinement from between two points
    /// ends between them at the same value, however near they are.
    async fn are_joined(self, found: &Optimum, peer: &Optimum) -> bool {
        let (mut from, mut to) = (found.position().to_vec(), peer.position().to_vec());
        let bar = found.level.value + found.doubt(peer);
        loop {
            let gap = distance(&from, &to);
            if gap < 0.25 * SAME_PLACE {
                return true;
            }
            let mut middle = self.probe.score(between(&from, &to, 0.45), false).await;
            if middle.score > Score::feasible(bar) {
                let brief = Brief { bar, archive: None, ..self.brief(0.1 * gap) };
                match refine(self.probe, &middle, brief).await {
                    Some(end) if end.ties(found, None) => middle = end.sample,
                    _ => return false,
                }
            }
            // If either part leaps from one ridge to another, it is most likely the longer.
            let is_first_longer =
                distance(&from, &middle.position) > distance(&middle.position, &to);
            *if is_first_longer { &mut to } else { &mut from } = middle.position.clone();
            if distance(&from, &to) > 0.85 * gap {
                return false;
            }
        }
    }
}
