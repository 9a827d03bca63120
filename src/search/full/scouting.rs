//! Scouts: hops from a lesser optimum to a neighbouring one. An optimum far from any better one may
//! be all that shows of a funnel whose ripples have stopped every descent.

use std::rc::Rc;

use rand::RngExt;
use rand_distr::StandardNormal;

use super::Explorer;
use crate::Result;
use crate::problem::Score;
use crate::search::archive::{Archive, Optimum, Trail};
use crate::search::probe::Task;
use crate::search::refine::zoom_in;
use crate::vector::{add_scaled, difference, distance};

const LONGEST_STRIDE: f64 = 0.22;

impl<'a> Explorer<'a> {
    pub async fn scout(self) -> Result<Vec<Task<'a>>> {
        let site = most_interesting(&self.full.archive.borrow(), self.probe.shared.settings.ties);
        let Some(site) = site else { return self.survey().await };
        // Counted at once, so that a scout who sets out meanwhile prefers another site.
        site.trail.update(|trail| Trail { hops: trail.hops + 1, ..trail });
        let (trail, axes) = (site.trail.get(), self.probe.axes());
        let root = (axes as f64).sqrt();
        let guess = || trail.isolation / root.sqrt() * self.log_uniform(0.18, 0.47);
        let stride = trail.stride.unwrap_or_else(guess).min(LONGEST_STRIDE);

        let child = self.step_by_differences(&site).await;
        let (guided, spread) =
            (child.is_some(), if child.is_some() { 0.15 * stride } else { stride });
        let aside = |z: &f64| z + 1.3 * stride * self.probe.rng().sample::<f64, _>(StandardNormal);
        let start = child.unwrap_or_else(|| site.position().iter().map(aside).collect());
        let end = zoom_in(self.probe, start, spread, 0.006, self.brief(spread)).await;

        let is_near =
            |end: &Optimum| distance(end.position(), site.position()) < 0.3 * stride * root;
        let returned = end.as_ref().is_some_and(is_near);
        let advanced = !returned && end.as_ref().is_some_and(|end| end.level < site.level);
        let stride = Some(match (guided || advanced, returned) {
            (true, _) => stride,
            (false, true) => 1.45 * stride,
            (false, false) => 0.75 * stride,
        });
        // A site that drains into a known optimum is most likely a ripple on that one's funnel.
        let lost = if end.is_none() { axes } else { 0 };
        site.trail.update(|trail| Trail { stride, hops: trail.hops + lost, ..trail });
        if let Some(end) = &end {
            end.trail.set(Trail {
                stride,
                hops: if advanced { 0 } else { trail.hops },
                ..Trail::NEW
            });
        }
        self.shelve(end).await;
        Ok(Vec::new())
    }

    /// Ripples repeat, so the way from one optimum to another often leads from `site` to a third.
    /// Returns the best such place, if it rivals the site.
    async fn step_by_differences(self, site: &Optimum) -> Option<Vec<f64>> {
        let count = (5 * self.probe.axes()).min(self.largest_generation());
        let children = children(&self.full.archive.borrow(), site, count)?;
        let shortfall = site.level.value - self.full.archive.borrow().best()?.level.value;
        let samples = self.probe.score_all(children, false).await;
        let best = samples.into_iter().min_by(|a, b| a.score.order(b.score))?;
        // A child is not refined yet, and so misses the bottom of its ripple.
        let bar = Score { value: site.level.value + 0.03 * shortfall, ..site.level };
        (best.score < bar).then(|| best.position.clone())
    }
}

/// Up to `count` new places: `site`, moved by the shortest ways between scouts' finds around it.
fn children(archive: &Archive, site: &Optimum, count: usize) -> Option<Vec<Vec<f64>>> {
    const MOST_NEIGHBOURS: usize = 70;
    let axes = site.position().len();
    let hop = site.trail.get().stride?.min(LONGEST_STRIDE) * (axes as f64).sqrt();
    // Where thousands of optima tie, looking through them all would be most of a scout's work.
    let first = archive.tied(None).saturating_sub(MOST_NEIGHBOURS);
    let finds = archive.ranked_from(first).filter(|(_, entry)| entry.trail.get().stride.is_some());
    let mut near: Vec<(f64, &[f64])> = finds
        .map(|(_, find)| (distance(find.position(), site.position()), find.position()))
        .filter(|&(gap, _)| gap < 8.0 * hop)
        .collect();
    near.sort_by(|a, b| a.0.total_cmp(&b.0));
    near.truncate((1 + 7 * axes / 2).min(MOST_NEIGHBOURS));
    let mut ways: Vec<(f64, &[f64], &[f64])> = (near.iter())
        .flat_map(|&(_, to)| near.iter().map(move |&(_, from)| (distance(to, from), to, from)))
        .filter(|&(length, ..)| length > 0.5 * hop)
        .collect();
    ways.sort_by(|a, b| a.0.total_cmp(&b.0));

    let mut children: Vec<Vec<f64>> = Vec::new();
    for (_, to, from) in ways {
        let mut child = difference(to, from);
        add_scaled(&mut child, 1.0, site.position());
        let mut known = near.iter().map(|near| near.1).chain(children.iter().map(Vec::as_slice));
        if known.all(|known| distance(known, &child) > 0.3 * hop) {
            children.push(child);
        }
        if children.len() == count {
            break;
        }
    }
    Some(children)
}

/// Works out an entry's isolation afresh.
fn assess(archive: &Archive, entry: &Optimum) -> f64 {
    let better =
        archive.nearest(entry.position(), f64::INFINITY, |other| other.level < entry.level);
    let isolation = better.map_or(0.0, |(_, _, gap)| gap);
    entry.trail.update(|trail| Trail { isolation, ..trail });
    isolation
}

/// The entry below the best ones that is most isolated, for the hops that it has had.
fn most_interesting(archive: &Archive, ties: Option<f64>) -> Option<Rc<Optimum>> {
    let (mut most, mut choice) = (0.0, None);
    for (_, entry) in archive.ranked_from(archive.tied(ties)) {
        let Trail { isolation, hops, .. } = entry.trail.get();
        let weariness = 1.0 + 1.8 * hops as f64 / entry.position().len() as f64;
        // Isolation only falls as optima are found, so the stored one rules out most entries.
        if isolation / weariness > most && assess(archive, entry) / weariness > most {
            (most, choice) = (entry.trail.get().isolation / weariness, Some(entry));
        }
    }
    choice.cloned()
}

/// Forgets the least isolated half of the entries below the best `kept`.
pub fn prune(archive: &mut Archive, kept: usize) {
    let mut entries: Vec<_> =
        archive.ranked_from(kept).map(|(id, entry)| (assess(archive, entry), id)).collect();
    entries.sort_by(|a, b| a.0.total_cmp(&b.0));
    entries[..entries.len() / 2].iter().for_each(|&(_, id)| archive.remove(id));
}
