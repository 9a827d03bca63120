//! Points for experiments that a person wants to run beyond those that the search has asked for.

use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use crate::problem::{Rules, Space};
use crate::vector::distance;

/// Up to `count` new points, each far from all that are `taken`. If the search is taking a sizeable `step`
/// from its best point, most lie about that far around its end, where they help its models.
pub fn spare_points(
    space: &Space,
    rules: Option<&Rules>,
    taken: &[Vec<f64>],
    step: Option<[&[f64]; 2]>,
    count: usize,
    seed: u64,
) -> Vec<Vec<f64>> {
    const CANDIDATES: usize = 30;
    /// A shorter step only takes differences.
    const LEAST_STEP: f64 = 1e-3;
    /// One in so many lies anywhere.
    const EXPLORING: usize = 3;
    let mut rng = ChaCha8Rng::seed_from_u64(seed ^ taken.len() as u64);
    let mut taken: Vec<Vec<f64>> = taken.iter().map(|point| space.position(point)).collect();
    let step = step.map(|ends| ends.map(|point| space.position(point)));
    let around = step
        .map(|[from, to]| (distance(&from, &to), to))
        .filter(|(length, _)| *length > LEAST_STEP);
    let mut points = Vec::new();
    for turn in 1..=count {
        let around = around.as_ref().filter(|_| turn % EXPLORING != 0);
        let candidate = |_| {
            let along = |(index, axis): (usize, &crate::problem::Axis)| match around {
                Some((length, end)) => {
                    end[index] + length * rng.random_range(-1.0..1.0) / (end.len() as f64).sqrt()
                }
                None => axis.start + rng.random::<f64>(),
            };
            let mut position: Vec<f64> = space.axes().iter().enumerate().map(along).collect();
            let point = space.snap(space.axes(), &mut position);
            let point = rules.map_or(Some(point), |rules| rules.repair(space, &position))?;
            let position = space.position(&point);
            Some((
                taken.iter().map(|other| distance(other, &position)).fold(f64::INFINITY, f64::min),
                position,
                point,
            ))
        };
        let farthest = (0..CANDIDATES).filter_map(candidate).max_by(|a, b| a.0.total_cmp(&b.0));
        if let Some((_, position, point)) = farthest.filter(|(gap, ..)| *gap > 0.0) {
            taken.push(position);
            points.push(point);
        }
    }
    points
}
