//! Spreads a given number of sites evenly over a front that is known by its places.

use serde::{Deserialize, Serialize};

use crate::pareto::Place;
use crate::vector::{distance, ranking, squared_distance};

#[derive(Clone, Copy, Deserialize, Serialize)]
pub struct ReferencePoint {
    pub place: Place,
    /// At an end of the front, or of a stretch of it: the objective that is best there.
    pub end_of: Option<usize>,
}

/// Leaves out each place that is within `gap` of one kept before.
pub fn thinned(places: impl IntoIterator<Item = Place>, gap: f64) -> Vec<Place> {
    let mut kept: Vec<Place> = Vec::new();
    for place in places {
        if !kept.iter().rev().any(|other| squared_distance(other, &place) <= gap * gap) {
            kept.push(place);
        }
    }
    kept
}

/// The index of the nearest site, and the distance to it.
pub fn nearest(sites: &[ReferencePoint], place: &Place) -> (usize, f64) {
    let gaps = sites.iter().map(|site| squared_distance(&site.place, place)).enumerate();
    let (index, squared) =
        gaps.fold((0, f64::INFINITY), |least, own| if own.1 < least.1 { own } else { least });
    (index, squared.sqrt())
}

/// At most `count` sites. The places lie about `spacing` apart where the front is known to go on.
pub fn sites(
    places: &[Place],
    objectives: usize,
    count: usize,
    spacing: f64,
) -> Vec<ReferencePoint> {
    along_curve(places, objectives - 1, count, spacing)
        .unwrap_or_else(|| over_surface(places, objectives, count, spacing))
}

/// By length, with both ends of each stretch. Fails if there are too many stretches for that, as on a surface.
fn along_curve(
    places: &[Place],
    last: usize,
    count: usize,
    spacing: f64,
) -> Option<Vec<ReferencePoint>> {
    /// A gap is longer than so many spacings, of the places and of the sites.
    const GAP: (f64, f64) = (3.0, 1.5);
    let mut sorted = places.to_vec();
    sorted.sort_by(|a, b| (a[0] - a[last]).total_cmp(&(b[0] - b[last])));
    let length =
        |stretch: &[Place]| stretch.array_windows().map(|[a, b]| distance(a, b)).sum::<f64>();
    let gap =
        (GAP.0 * spacing).max(if last == 1 { GAP.1 * length(&sorted) / count as f64 } else { 0.0 });
    let stretches: Vec<(&[Place], f64)> = sorted
        .chunk_by(|a, b| distance(a, b) <= gap)
        .map(|stretch| (stretch, length(stretch)))
        .collect();
    // A curve that every objective follows one way is no longer than their ranges together.
    if last > 1 && length(&sorted) > (last + 1) as f64 {
        return None;
    }
    let mut intervals = vec![0; stretches.len()];
    for _ in 0..count.checked_sub(2 * stretches.len())? + stretches.len() {
        // A stretch's first interval is worth it once that is as long as half of the others.
        let need = |index: usize| stretches[index].1 / (intervals[index] as f64 + 0.5);
        let neediest = (0..stretches.len())
            .max_by(|&a, &b| need(a).total_cmp(&need(b)))
            .filter(|&index| stretches[index].1 > 0.0);
        neediest.into_iter().for_each(|index| intervals[index] += 1);
    }
    let mut sites = Vec::new();
    for ((stretch, length), intervals) in stretches.into_iter().zip(intervals) {
        sites.push(ReferencePoint { place: stretch[0], end_of: Some(0) });
        let (mut travelled, mut next) = (0.0, 1);
        for [a, b] in stretch.array_windows() {
            let step = distance(a, b);
            while next < intervals && length * next as f64 / intervals as f64 <= travelled + step {
                let share = (length * next as f64 / intervals as f64 - travelled) / step;
                sites.push(ReferencePoint {
                    place: std::array::from_fn(|i| a[i] + share * (b[i] - a[i])),
                    end_of: None,
                });
                next += 1;
            }
            travelled += step;
        }
        sites.extend(
            (intervals > 0).then_some(ReferencePoint {
                place: stretch[stretch.len() - 1],
                end_of: Some(last),
            }),
        );
    }
    Some(sites)
}

/// The best place in each objective, and then again and again the one furthest from all that are taken.
pub fn farthest_first(
    places: &[Place],
    objectives: usize,
    count: usize,
) -> Vec<(usize, Option<usize>)> {
    /// Among places that are equally good in one objective, the corner is best in the next and worst in the last.
    const TIE_BREAK: f64 = 1e-5;
    let (mut gaps, mut taken) = (vec![f64::INFINITY; places.len()], Vec::new());
    for turn in 0.. {
        let cost = |place: &Place| place[turn] + TIE_BREAK * place[(turn + 1) % objectives];
        let chosen = match turn < objectives {
            true => ranking(&Vec::from_iter(places.iter().map(cost))).first().copied(),
            false => (0..places.len())
                .max_by(|&a, &b| gaps[a].total_cmp(&gaps[b]))
                .filter(|&index| gaps[index] > 0.0),
        };
        let Some(index) = chosen.filter(|_| taken.len() < count) else { break };
        taken.extend((gaps[index] > 0.0).then_some((index, (turn < objectives).then_some(turn))));
        gaps.iter_mut()
            .zip(places)
            .for_each(|(gap, place)| *gap = gap.min(squared_distance(place, &places[index])));
    }
    taken
}

/// By Lloyd's method: each site but the ends moves to the middle of the places nearest to it.
fn over_surface(
    places: &[Place],
    objectives: usize,
    count: usize,
    spacing: f64,
) -> Vec<ReferencePoint> {
    const ROUNDS: usize = 6;
    let site =
        |(index, end_of): (usize, Option<usize>)| ReferencePoint { place: places[index], end_of };
    let mut sites: Vec<ReferencePoint> =
        farthest_first(places, objectives, count).into_iter().map(site).collect();
    // Where places crowd, they would draw the sites together.
    let even = thinned(places.iter().copied(), spacing / 2.0);
    for _ in (0..ROUNDS).filter(|_| even.len() > count) {
        let mut cells = vec![(Place::default(), 0.0); sites.len()];
        for place in &even {
            let (sum, count) = &mut cells[nearest(&sites, place).0];
            (*sum, *count) = (std::array::from_fn(|i| sum[i] + place[i]), *count + 1.0);
        }
        for (site, (sum, count)) in
            sites.iter_mut().zip(cells).filter(|(site, cell)| site.end_of.is_none() && cell.1 > 0.0)
        {
            site.place = sum.map(|total| total / count);
        }
    }
    sites
}
