//! Judges when more search has stopped paying.

use super::context::Situation;
use super::schedule::Schedule;

pub fn is_settled(schedule: &Schedule, at: &Situation) -> bool {
    let axes = at.axes.min(10) as f64;
    let caution = if at.is_fit { (0.5 * axes - 1.0).clamp(1.0, 3.0).powi(2) } else { 1.0 };
    let basins = at.basins.min(150 * at.axes).min(1_000) as f64;
    let steps = 250.0 * (1.0 + axes) * caution + 100.0 * basins;
    let patience = steps * at.step_effort * if at.is_discrete { 1.5 } else { 1.0 };
    schedule.effort() - schedule.effort_at_find() >= patience.max(2.0 * schedule.effort_at_find())
}
