//! Dominance and hypervolume, for objectives that are all minimized.

use crate::limits::OBJECTIVES;
use crate::vector::extent;

/// A value for each objective, and then zeros.
pub type Place = [f64; OBJECTIVES];

pub fn place(values: impl IntoIterator<Item = f64>) -> Place {
    let mut place = Place::default();
    place.iter_mut().zip(values).for_each(|(cell, value)| *cell = value);
    place
}

/// Whether `a` is nowhere worse than `b`.
fn covers(a: &[f64], b: &[f64]) -> bool {
    a.iter().zip(b).all(|(a, b)| a <= b)
}

pub fn dominates(a: &[f64], b: &[f64]) -> bool {
    covers(a, b) && a != b
}

/// How many of the places dominate each one.
pub fn dominators(places: &[Place]) -> Vec<usize> {
    places.iter().map(|own| places.iter().filter(|other| dominates(*other, own)).count()).collect()
}

/// Gives places the units in which these span 0 to 1 in each objective.
pub fn scaling(places: &[Place]) -> impl Fn(&Place) -> Place + use<> {
    let extents: [_; OBJECTIVES] = std::array::from_fn(|i| extent(places.iter().map(|own| own[i])));
    let share = |(value, (low, high)): (&f64, (f64, f64))| {
        (value - low) / if high > low { high - low } else { 1.0 }
    };
    move |own| place(own.iter().zip(extents).map(share))
}

/// Among places in such units: the best in each objective, and the knee, where the front bulges most.
pub fn ends_and_knee(places: &[Place], objectives: usize) -> Option<(Vec<usize>, usize)> {
    /// A front that bulges by less than this has no knee, so its most balanced point stands in.
    const BULGE: f64 = 0.01;
    let least = |cost: &dyn Fn(&Place) -> f64| {
        (0..places.len()).min_by(|&a, &b| cost(&places[a]).total_cmp(&cost(&places[b])))
    };
    let sum = |own: &Place| own.iter().sum::<f64>();
    let end = |i: usize| least(&|own| own[i] + f64::EPSILON.sqrt() * sum(own));
    let ends: Vec<usize> = (0..objectives).map(end).collect::<Option<_>>()?;
    let bulges =
        |&knee: &usize| ends.iter().all(|&end| sum(&places[knee]) < sum(&places[end]) - BULGE);
    let knee = least(&sum).filter(bulges).or_else(|| least(&|own| extent(*own).1))?;
    Some((ends, knee))
}

/// The volume that the places dominate below `reference` (While, Bradstreet and Barone, 2012).
pub fn hypervolume(places: impl IntoIterator<Item = Place>, reference: &[f64]) -> f64 {
    let mut places: Vec<Place> =
        places.into_iter().filter(|place| covers(place, reference)).collect();
    let Some((&top, others)) = reference.split_last() else { return f64::from(!places.is_empty()) };
    let last = others.len();
    places.sort_by(|a, b| a[last].total_cmp(&b[last]));
    // The earlier places that still matter in the other objectives.
    let (mut kept, mut total) = (Vec::<Place>::new(), 0.0);
    for own in places {
        if kept.iter().any(|other| covers(&other[..last], &own)) {
            continue;
        }
        let shadows = kept.iter().map(|other| std::array::from_fn(|i| other[i].max(own[i])));
        let whole: f64 = others.iter().zip(own).map(|(end, start)| end - start).product();
        let shared = match others {
            [end] => kept.first().map_or(0.0, |other| end - other[0]),
            _ => hypervolume(shadows.collect::<Vec<_>>(), others),
        };
        total += (top - own[last]) * (whole - shared);
        kept.retain(|other| !covers(&own[..last], other));
        kept.push(own);
    }
    total
}

/// The hypervolume of each front, where the best of all their places span 0 to 1 in each objective
/// and the reference lies a tenth beyond.
pub fn comparable_hypervolumes(fronts: &[Vec<Place>], objectives: usize) -> Vec<f64> {
    const REFERENCE: f64 = 1.1;
    let mut best: Vec<Place> = Vec::new();
    for own in fronts.iter().flatten() {
        if !best.iter().any(|other| covers(other, own)) {
            best.retain(|other| !covers(own, other));
            best.push(*own);
        }
    }
    let scaled = scaling(&best);
    fronts
        .iter()
        .map(|front| hypervolume(front.iter().map(&scaled), &[REFERENCE; OBJECTIVES][..objectives]))
        .collect()
}
