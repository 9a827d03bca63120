//! The front as users are given it: for each set, the point nearest to each site.

use std::collections::{BTreeMap, VecDeque};

use super::archive::{Archive, Member};
use super::lineup::Lineup;
use super::spread::{self, ReferencePoint};
use crate::limits;
use crate::pareto::{Place, dominates};
use crate::vector::{distance, squared_distance};

pub struct FrontPoint {
    pub point: Vec<f64>,
    /// Minimized.
    pub values: Vec<f64>,
    /// Under noise: one standard error of each.
    pub errors: Vec<f64>,
    /// From 1.
    pub set: usize,
    pub converged: bool,
}

/// Members by site, each with its distance from that.
type Row<'a> = BTreeMap<usize, (f64, &'a Member)>;

fn sites(
    archive: &Archive,
    lineup: &Lineup,
    front: &[&Member],
    count: usize,
) -> Vec<ReferencePoint> {
    if !lineup.sites.is_empty() && lineup.suits(archive, front) {
        return lineup.sites.clone();
    }
    let places = spread::thinned(front.iter().map(|member| member.place), archive.margin);
    if places.len() <= count || archive.is_lattice {
        let chosen = spread::farthest_first(&places, archive.objectives, count);
        return chosen
            .into_iter()
            .map(|(index, end_of)| ReferencePoint { place: places[index], end_of })
            .collect();
    }
    spread::sites(&places, archive.objectives, count, archive.finest)
}

/// A row for each piece, with whether it may stand as a set of its own. Each loose point is a piece.
fn rows<'a>(
    archive: &Archive,
    sites: &[ReferencePoint],
    front: &[&'a Member],
) -> Vec<(Row<'a>, bool)> {
    /// In finest spacings: an exact point is preferred to one that is so much nearer.
    const WORTH_OF_EXACT: f64 = 0.3;
    let mut rows: Vec<_> = archive.pieces.iter().map(|piece| (Row::new(), piece.is_twin)).collect();
    let mut strands = Vec::from_iter((0..rows.len()).map(|row| vec![row]));
    for &member in front {
        let (site, gap) = spread::nearest(sites, &member.place);
        let is_end = |objective: usize| {
            member.is_exact && member.place[objective] <= sites[site].place[objective]
        };
        let cost = match sites[site].end_of.filter(|&objective| is_end(objective)) {
            Some(objective) => member.place[objective] - sites[site].place[objective],
            None => gap + if member.is_exact { 0.0 } else { WORTH_OF_EXACT * archive.finest },
        };
        match member.piece {
            Some(piece) => {
                // A twin's piece may have run on into the next set, and then has several strands at a site.
                let has_room = |row: &Row| {
                    row.get(&site)
                        .is_none_or(|(_, held)| !archive.are_apart(&held.sample, &member.sample))
                };
                let strand = strands[piece]
                    .iter()
                    .copied()
                    .find(|&row| !rows[row].1 || has_room(&rows[row].0));
                let strand = strand.unwrap_or_else(|| {
                    strands[piece].push(rows.len());
                    rows.push((Row::new(), true));
                    rows.len() - 1
                });
                keep_nearer(&mut rows[strand].0, site, (cost, member));
            }
            None if archive.is_lattice && gap > archive.margin => {}
            None => rows.push((Row::from([(site, (cost, member))]), archive.is_lattice)),
        }
    }
    rows
}

fn keep_nearer<'a>(row: &mut Row<'a>, site: usize, offered: (f64, &'a Member)) {
    row.entry(site)
        .and_modify(|held| *held = if offered.0 < held.0 { offered } else { *held })
        .or_insert(offered);
}

/// The sites at which `other` has a point too, from elsewhere.
fn rivalled(archive: &Archive, row: &Row, other: &Row) -> Vec<usize> {
    /// Points at one site are the same within this share of the width, or within so many strides along the row.
    const SAME: f64 = 0.02;
    const STRIDES: f64 = 1.5;
    let gap = |a: &Member, b: &Member| distance(&a.sample.position, &b.sample.position);
    let is_rivalled = |&(site, &(_, own)): &(&usize, &(f64, &Member))| {
        let beside = row.iter().filter(|(next, _)| *next != site).map(|(_, next)| gap(own, next.1));
        other.get(site).map(|rival| gap(own, rival.1)).is_some_and(|apart| {
            archive.is_lattice
                || (apart > SAME * archive.width
                    && (row.len() == 1
                        || beside.into_iter().any(|stride| apart > STRIDES * stride)))
        })
    };
    row.iter().filter(is_rivalled).map(|(site, _)| *site).collect()
}

/// Whether the larger row covers most of the smaller one's sites from elsewhere.
fn clash(archive: &Archive, a: &Row, b: &Row) -> bool {
    let (small, large) = if a.len() < b.len() { (a, b) } else { (b, a) };
    2 * rivalled(archive, small, large).len() > small.len()
}

/// Takes from a twin's row the points for which `other` has no room, so that another set can list them.
fn split_off<'a>(archive: &Archive, row: &mut Row<'a>, other: &Row) -> Row<'a> {
    rivalled(archive, row, other).iter().filter_map(|site| row.remove_entry(site)).collect()
}

fn squared_gap(a: &Row, b: &Row) -> f64 {
    let pairs = a.values().flat_map(|own| {
        b.values().map(|other| squared_distance(&own.1.sample.position, &other.1.sample.position))
    });
    pairs.fold(f64::INFINITY, f64::min)
}

/// Joins pieces that do not clash, nearest first, so that each set keeps to one region where it can.
fn join<'a>(archive: &Archive, mut rows: Vec<(Row<'a>, bool)>) -> Vec<(Row<'a>, bool)> {
    let traced = rows.iter().take_while(|(row, _)| row.len() > 1).count();
    let pairs = (0..traced)
        .flat_map(|b| (0..b).map(move |a| (a, b)))
        .filter(|&(a, b)| !clash(archive, &rows[a].0, &rows[b].0));
    let mut pairs: Vec<_> =
        pairs.map(|(a, b)| (squared_gap(&rows[a].0, &rows[b].0), a, b)).collect();
    pairs.sort_by(|a, b| a.0.total_cmp(&b.0));
    let mut homes: Vec<usize> = (0..traced).collect();
    for (_, a, b) in pairs {
        let (a, b) = (homes[a], homes[b]);
        if a != b && !clash(archive, &rows[a].0, &rows[b].0) {
            let (mut row, is_twin) = std::mem::take(&mut rows[b]);
            if is_twin && rows[a].1 {
                rows.push((split_off(archive, &mut row, &rows[a].0), true));
            }
            row.into_iter().for_each(|(site, own)| keep_nearer(&mut rows[a].0, site, own));
            rows[a].1 |= is_twin;
            homes.iter_mut().filter(|home| **home == b).for_each(|home| *home = a);
        }
    }
    rows
}

fn largest_first(mut rows: Vec<(Row, bool)>) -> Vec<(Row, bool)> {
    rows.retain(|(row, _)| !row.is_empty());
    rows.sort_by_key(|(row, _)| (std::cmp::Reverse(row.len()), row.keys().next().copied()));
    rows
}

/// A twin that clashes with every set is a new one. Any other row joins the nearest that it may.
fn sets<'a>(archive: &Archive, rows: Vec<(Row<'a>, bool)>) -> Vec<Row<'a>> {
    /// Beside a longer set, a twin with fewer is a leftover of tracing.
    const LEAST_SITES: usize = 4;
    let mut sets: Vec<Row> = Vec::new();
    let mut rows = VecDeque::from(largest_first(join(archive, largest_first(rows))));
    while let Some((mut row, is_twin)) = rows.pop_front() {
        let may_found = row.len() >= LEAST_SITES
            || archive.is_lattice
            || sets.first().is_none_or(|first| first.len() <= LEAST_SITES);
        let open = (0..sets.len()).filter(|&index| !is_twin || !clash(archive, &row, &sets[index]));
        let gaps = open.map(|index| (index, squared_gap(&row, &sets[index])));
        match gaps.min_by(|a, b| a.1.total_cmp(&b.1)) {
            Some((index, _)) if row.len() > 1 => {
                if is_twin {
                    let rest = split_off(archive, &mut row, &sets[index]);
                    rows.extend((!rest.is_empty()).then_some((rest, true)));
                }
                for (site, own) in row {
                    sets[index].entry(site).or_insert(own);
                }
            }
            Some((index, _)) => {
                row.into_iter().for_each(|(site, own)| keep_nearer(&mut sets[index], site, own))
            }
            None if may_found && sets.len() < limits::SETS => sets.push(row),
            None => {}
        }
    }
    sets
}

pub fn list(
    archive: &Archive,
    lineup: &Lineup,
    count: usize,
    is_exhaustive: bool,
) -> Vec<FrontPoint> {
    let front = archive.front();
    let sites = sites(archive, lineup, &front, count);
    let mut listed = Vec::new();
    for (index, set) in sets(archive, rows(archive, &sites, &front)).into_iter().enumerate() {
        let places: Vec<Place> = set.values().map(|(_, member)| member.place).collect();
        let members = set.into_values().map(|(_, member)| member);
        let mut members: Vec<_> = members
            .filter(|member| {
                archive.is_lattice || !places.iter().any(|other| dominates(other, &member.place))
            })
            .collect();
        members.sort_by(|a, b| a.place.partial_cmp(&b.place).unwrap_or(std::cmp::Ordering::Equal));
        listed.extend(members.into_iter().map(|Member { sample, is_exact, is_spent, .. }| {
            FrontPoint {
                point: sample.point.clone(),
                values: sample.objectives.clone(),
                errors: Vec::new(),
                set: index + 1,
                converged: *is_exact || (archive.is_lattice && (*is_spent || is_exhaustive)),
            }
        }));
    }
    listed
}
