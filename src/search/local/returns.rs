//! The check of a kink on an equality, which neither axes nor clouds can follow: descents from all
//! around it must come back, and none may end lower.

use rand::RngExt;

use super::descent::descend;
use super::{Finish, Optimum, RefineOptions};
use crate::problem::Detail;
use crate::search::runtime::Evaluator;
use crate::vector::distance;

/// How far away each descent starts, as a share of each position or of this least size.
const OFFSETS: [f64; 8] = [1e-3, 1e-3, 1e-4, 1e-4, 1e-5, 1e-5, 1e-6, 1e-6];
const LEAST_SIZE: f64 = 0.01;
/// So many must end nearer than they began. Fewer confirms more kinks, and more stalls.
const LEAST_RETURNS: usize = 4;
/// The errors are so many times the scatter of the lowest of those.
const SAFETY: f64 = 10.0;

/// `noise` is the least change of value at `end` that is more than rounding.
pub async fn check(
    evaluator: Evaluator<'_>,
    end: Optimum,
    noise: f64,
    options: RefineOptions<'_>,
) -> Optimum {
    let (mut returned, mut lowest) = (Vec::new(), end.sample.clone());
    for offset in OFFSETS {
        let mut position = end.position().to_vec();
        for axis in evaluator.continuous_axes() {
            let reach = offset * position[axis].abs().max(LEAST_SIZE);
            position[axis] += reach * evaluator.rng().random_range(-1.0..1.0);
        }
        let start = evaluator.score(position, Detail::Gradients).await;
        let away = distance(&start.position, end.position());
        let there = descend(evaluator, &start, RefineOptions { first_step: away, ..options }).await;
        let Some(there) = there.filter(|there| there.score.is_feasible()) else { continue };
        let gap = distance(there.position(), end.position());
        if gap < away {
            returned.push((there.score.value, gap));
        }
        if there.score < lowest.score {
            lowest = there.sample;
        }
    }
    returned.sort_by(|a, b| a.0.total_cmp(&b.0));
    let gain = end.score.value - lowest.score.value;
    let Some(returned) = returned.get(..LEAST_RETURNS) else {
        let finish = if gain > noise { Finish::Stalled } else { Finish::Unconfirmed };
        return Optimum { value_error: noise, ..Optimum::at(lowest, finish) };
    };
    let value_error = noise + SAFETY * (returned[LEAST_RETURNS - 1].0 - returned[0].0);
    let radius = SAFETY * returned.iter().map(|&(_, gap)| gap).fold(f64::EPSILON, f64::max);
    let finish = if gain > value_error { Finish::Stalled } else { Finish::Converged };
    Optimum { value_error, ..Optimum::at(lowest, finish).within(radius) }
}
