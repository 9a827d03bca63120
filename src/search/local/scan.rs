//! A global search along one axis.

use std::rc::Rc;

use rand::RngExt;

use crate::problem::{Detail, Sample};
use crate::search::runtime::Evaluator;
use crate::vector::{quantile, ranking};

/// An axis gets so many rounds of so many points. More finds narrower dips, on fewer axes.
const ROUNDS: usize = 10;
const POINTS_PER_ROUND: usize = 6;

/// The feasible points that it scored on the line through `here`, in order. Unless it `is_thorough`,
/// a line whose first points show a single dip gets no more.
pub async fn scan_axis(
    evaluator: Evaluator<'_>,
    here: &Rc<Sample>,
    axis: usize,
    cost: impl Fn(&Sample) -> f64,
    is_thorough: bool,
) -> Vec<Rc<Sample>> {
    const FIRST_POINTS: usize = 2 * POINTS_PER_ROUND;
    let (bounds, phase) = (&evaluator.axes()[axis], evaluator.rng().random::<f64>());
    let evenly = (0..FIRST_POINTS).map(|k| bounds.start + (k as f64 + phase) / FIRST_POINTS as f64);
    let mut places: Vec<f64> = evenly.chain([bounds.start, bounds.start + 1.0]).collect();
    let moved = |place: f64| {
        let mut position = here.position.clone();
        position[axis] = place;
        position
    };
    let mut line = vec![here.clone()];
    for round in 0..ROUNDS {
        line.extend(
            evaluator.score_all(places.into_iter().map(moved).collect(), Detail::Value).await,
        );
        line.retain(|sample| sample.score.is_feasible());
        line.sort_by(|a, b| a.position[axis].total_cmp(&b.position[axis]));
        line.dedup_by_key(|sample| sample.position[axis]);
        let profile: Vec<_> =
            line.iter().map(|sample| (sample.position[axis], cost(sample))).collect();
        let has_hill = profile.array_windows().any(|[a, b, c]| a.1 < b.1 && b.1 >= c.1);
        if profile.is_empty() || (round == 0 && !has_hill && !is_thorough) {
            break;
        }
        places = if round >= ROUNDS / 2 { bottoms(&profile) } else { Vec::new() };
        places.extend(likeliest_dips(&profile).take(POINTS_PER_ROUND - places.len()));
    }
    line
}

/// The lowest points of the parabolas through a profile's dips, where they promise a new least value.
fn bottoms(profile: &[(f64, f64)]) -> Vec<f64> {
    /// A parabola through points far apart may promise too little, by this factor.
    const OPTIMISM: f64 = 3.0;
    /// A bottom within this share of its dip's width from a known point has been found.
    const FOUND: f64 = 0.01;
    let least = profile.iter().fold(f64::INFINITY, |least, &(_, value)| least.min(value));
    let bottom = |&[a, b, c]: &[(f64, f64); 3]| {
        let (left, right) = ((b.1 - a.1) / (b.0 - a.0), (c.1 - b.1) / (c.0 - b.0));
        let bend = (right - left) / (c.0 - a.0);
        let shift = (a.0 - b.0) / 2.0 - left / (2.0 * bend);
        let hope = b.1 - OPTIMISM * bend * shift * shift;
        let is_new = shift.abs() > FOUND * (c.0 - a.0);
        (left < 0.0 && right > 0.0 && is_new && hope < least).then_some((hope, b.0 + shift))
    };
    let mut bottoms: Vec<(f64, f64)> = profile.array_windows().filter_map(bottom).collect();
    bottoms.sort_by(|a, b| a.0.total_cmp(&b.0));
    bottoms.into_iter().take(POINTS_PER_ROUND / 2).map(|(_, place)| place).collect()
}

/// The middles of the gaps in a profile of places and values where the gentlest parabola would dip
/// below the least value (STEP: Swarzberg, Seront and Bersini, 1994).
fn likeliest_dips(profile: &[(f64, f64)]) -> impl Iterator<Item = f64> {
    /// The parabolas aim below the least value by this share of its lead over this quantile. Less
    /// would only make the least value more exact, and more would ignore it.
    const AIM_SHARE: f64 = 0.04;
    const AIM_QUANTILE: f64 = 0.3;
    let mut values: Vec<f64> = profile.iter().map(|&(_, value)| value).collect();
    values.sort_by(f64::total_cmp);
    let aim = values[0] - AIM_SHARE * (quantile(&values, AIM_QUANTILE) - values[0]);
    let steepness = |gap: &[(f64, f64)]| {
        ((gap[0].1 - aim).sqrt() + (gap[1].1 - aim).sqrt()) / (gap[1].0 - gap[0].0)
    };
    let gentlest = ranking(&profile.windows(2).map(steepness).collect::<Vec<_>>());
    let middle = |gap: usize| profile[gap].0.midpoint(profile[gap + 1].0);
    gentlest.into_iter().map(middle)
}
