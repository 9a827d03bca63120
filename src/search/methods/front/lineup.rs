//! The sites at which the front is to be listed. Each piece gets a point at each site that it covers:
//! first by one call, and then exactly.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;

use serde::{Deserialize, Serialize};

use super::archive::{Archive, Member};
use super::context::{Context, EXACTLY, ROUGHLY};
use super::seeding::are_joined;
use super::spread::{self, ReferencePoint};
use crate::pareto::Place;
use crate::problem::Sample;
use crate::vector::{distance, squared_distance};

#[derive(Default, Deserialize, Serialize)]
pub struct Lineup {
    pub sites: Vec<ReferencePoint>,
    /// The units of their places.
    ranges: Place,
    /// How far from its site any point of the front lay, when they were spread.
    radius: f64,
    /// For each site: the pieces that have been placed there, and how many of those are polished.
    visits: Vec<(Vec<usize>, usize)>,
    /// The archive's news when the sites were last placed.
    news: Option<u64>,
    /// The pairs of pieces whose tie has been looked into.
    compared: Vec<(usize, usize)>,
    /// Those that have been polished together ahead of their turn.
    contested: Vec<[usize; 2]>,
}

fn radius(sites: &[ReferencePoint], front: &[&Member]) -> f64 {
    front.iter().map(|member| spread::nearest(sites, &member.place).1).fold(0.0, f64::max)
}

impl Lineup {
    /// Whether the sites still suit the front.
    pub fn suits(&self, archive: &Archive, front: &[&Member]) -> bool {
        /// The front may reach so many times as far from the sites as it did.
        const GROWN: f64 = 1.6;
        let reach = self.radius.max(archive.finest);
        let is_held = |site: &ReferencePoint| {
            front.iter().any(|member| distance(&member.place, &site.place) <= GROWN * reach)
        };
        self.ranges == archive.ranges
            && radius(&self.sites, front) <= GROWN * reach
            && self.sites.iter().all(is_held)
    }

    pub fn is_due(&self, archive: &Archive) -> bool {
        self.news != Some(archive.news) || self.ranges != archive.ranges
    }

    /// Spreads the sites if need be, and returns each piece's position for the sites where it is new.
    fn plan(&mut self, archive: &mut Archive, count: usize) -> Vec<((usize, Place), Vec<f64>)> {
        /// As shares of the finest spacing: how far a piece reaches beyond its points, and a distance too short to mend.
        const REACH: f64 = 1.0;
        const THERE: f64 = 0.01;
        if !self.suits(archive, &archive.front()) {
            archive.rescale(0.0);
            let front = archive.front();
            let places: Vec<Place> = front.iter().map(|member| member.place).collect();
            self.sites = spread::sites(&places, archive.objectives, count, archive.finest);
            (self.ranges, self.radius) = (archive.ranges, radius(&self.sites, &front));
            self.visits = vec![Default::default(); self.sites.len()];
        }
        self.news = Some(archive.news);
        let mut positions = Vec::new();
        for (site, (visited, _)) in self.sites.iter().zip(&mut self.visits) {
            let mut gaps = vec![f64::INFINITY; archive.pieces.len()];
            for (piece, member) in
                archive.members.iter().filter_map(|member| Some((member.piece?, member)))
            {
                gaps[piece] = gaps[piece].min(squared_distance(&member.place, &site.place));
            }
            let least = gaps.iter().fold(f64::MAX, |least, gap| least.min(*gap)).sqrt();
            for (piece, gap) in gaps.into_iter().map(f64::sqrt).enumerate() {
                if gap <= (REACH * archive.pieces[piece].spacing).max(least.min(self.radius))
                    && !visited.contains(&piece)
                {
                    visited.push(piece);
                    let position =
                        (gap > THERE * archive.finest).then(|| archive.predict(piece, &site.place));
                    positions
                        .extend(position.flatten().map(|position| ((piece, site.place), position)));
                }
            }
        }
        positions
    }

    /// The middle one of the sites that two pieces share, if it is not known whether those are twins.
    fn take_contested(&mut self, archive: &Archive) -> Option<(ReferencePoint, Vec<usize>)> {
        /// Pieces that only meet share fewer.
        const LEAST_SHARED: usize = 4;
        const MOST_RIVALS: usize = 3;
        let mut shared = BTreeMap::<[usize; 2], Vec<ReferencePoint>>::new();
        for (site, (visited, _)) in
            self.sites.iter().zip(&self.visits).filter(|(site, _)| site.end_of.is_none())
        {
            for &piece in visited.iter().filter(|&&piece| !archive.pieces[piece].is_twin) {
                let rivals = visited.iter().take(MOST_RIVALS).filter(|&&other| other != piece);
                rivals.for_each(|&other| shared.entry([piece, other]).or_default().push(*site));
            }
        }
        let open = shared
            .into_iter()
            .filter(|(pair, sites)| sites.len() >= LEAST_SHARED && !self.contested.contains(pair));
        let ([a, b], sites) = open.max_by_key(|(_, sites)| sites.len())?;
        self.contested.extend([[a, b], [b, a]]);
        Some((sites[sites.len() / 2], vec![a, b]))
    }

    /// A site that is not polished yet, with its pieces. It counts as polished from now on.
    pub fn take_unpolished(&mut self) -> Option<(ReferencePoint, Vec<usize>)> {
        let index = self.visits.iter().position(|(visited, polished)| visited.len() > *polished)?;
        let (visited, polished) = &mut self.visits[index];
        // One that is polished already is there to compare the others with.
        let pieces =
            visited[std::mem::replace(polished, visited.len()).saturating_sub(1)..].to_vec();
        Some((self.sites[index], pieces))
    }
}

pub async fn place(context: Context<'_>, lineup: &RefCell<Lineup>, count: usize) {
    let (pieces, positions): (Vec<_>, Vec<_>) =
        lineup.borrow_mut().plan(&mut context.archive_mut(), count).into_iter().unzip();
    for ((piece, target), sample) in pieces.into_iter().zip(context.score_all(positions).await) {
        // On a curve a missing point would show as a gap.
        let is_on_front = context.archive().admits(&sample, None);
        if !(is_on_front && add_spent(context, sample.clone(), piece, false))
            && context.archive().objectives == 2
        {
            let mut projection = context.near(piece, &sample);
            projection.approach(target, ROUGHLY).await;
            add_spent(context, projection.sample(), piece, false);
        }
    }
    let next = || lineup.borrow_mut().take_contested(&context.archive());
    while let Some((site, pieces)) = next() {
        polish(context, lineup, site, pieces).await;
    }
}

/// Tracing has no reason to go on from a point at a site.
fn add_spent(context: Context, sample: Rc<Sample>, piece: usize, is_exact: bool) -> bool {
    let mut archive = context.archive_mut();
    let is_added = archive.add(sample, piece, is_exact);
    archive
        .members
        .last_mut()
        .filter(|_| is_added)
        .into_iter()
        .for_each(|member| member.is_spent = true);
    is_added
}

/// Refines each piece's point at a site. A piece that loses to another there gives up its points nearby.
pub async fn polish(
    context: Context<'_>,
    lineup: &RefCell<Lineup>,
    site: ReferencePoint,
    pieces: Vec<usize>,
) {
    /// An end is looked for so many finest spacings further on, and to this exactness: it is flat there.
    const PUSH: f64 = 3.0;
    const END_EXACTLY: f64 = 1e-15;
    let (finest, mut ends) = (context.archive().finest, Vec::new());
    for piece in pieces {
        let Some(start) =
            context.archive().nearest(piece, &site.place).map(|member| member.sample.clone())
        else {
            continue;
        };
        let mut projection = context.near(piece, &start);
        if let Some(objective) = site.end_of {
            let mut beyond = site.place;
            beyond[objective] -= PUSH * finest;
            projection.settle(beyond, END_EXACTLY).await;
            if distance(&projection.place(), &site.place) < 2.0 * PUSH * finest
                && add_spent(context, projection.sample(), piece, true)
            {
                continue;
            }
            projection = context.near(piece, &start);
        }
        // A lone piece need not meet the site exactly, and so is mostly at rest where it is.
        let is_near = distance(&projection.place(), &site.place) < finest / 20.0;
        let target = if is_near && context.archive().pieces.len() == 1 {
            projection.place()
        } else {
            site.place
        };
        projection.settle(target, EXACTLY).await;
        context.archive_mut().pieces[piece].curvature.clone_from(&projection.curvature);
        ends.extend(projection.sample().score.is_feasible().then_some((
            projection.lag(site.place),
            piece,
            projection,
        )));
    }
    ends.sort_by(|a, b| a.0.total_cmp(&b.0));
    let Some(&(least, winner, ref best)) = ends.first() else { return };
    for &(lag, piece, ref end) in &ends {
        if lag > least + context.tie() {
            let is_lost = |member: &Member| {
                member.piece == Some(piece)
                    && spread::nearest(&lineup.borrow().sites, &member.place).1
                        >= distance(&member.place, &site.place)
            };
            context.archive_mut().members.retain(|member| !is_lost(member));
        } else if add_spent(context, end.sample(), piece, end.is_at_rest) && piece != winner {
            compare(context, lineup, [(winner, best.sample()), (piece, end.sample())]).await;
        }
    }
}

/// Two pieces that tie are twins, unless they are one set. Where they meet they seem so, which says nothing.
async fn compare(
    context: Context<'_>,
    lineup: &RefCell<Lineup>,
    [(a, from), (b, to)]: [(usize, Rc<Sample>); 2],
) {
    /// As a share of the width.
    const APART: f64 = 0.05;
    let (pair, are_known) =
        ((a.min(b), a.max(b)), [a, b].iter().all(|&piece| context.archive().pieces[piece].is_twin));
    if !are_known
        && !lineup.borrow().compared.contains(&pair)
        && distance(&from.position, &to.position) > APART * context.archive().width
    {
        lineup.borrow_mut().compared.push(pair);
        if !are_joined(context, a, &from, &to).await {
            [a, b].into_iter().for_each(|piece| context.archive_mut().pieces[piece].is_twin = true);
        }
    }
}
