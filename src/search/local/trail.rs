//! Follows a curve from one root of a square system to the next (Branin, 1972).
//!
//! On the curve, the residuals stay a multiple of one random vector. A trail can be walked both
//! ways, so a root is met about as often as trails from it meet others, however small its basin.

use std::rc::Rc;

use rand::RngExt;
use rand_distr::StandardNormal;

use super::roots::Linearisation;
use crate::problem::{Detail, Sample};
use crate::search::runtime::Evaluator;
use crate::vector::{add_scaled, distance, dot, norm};

const MOST_STEPS: usize = 120;
/// In windows.
const FIRST_STEP: f64 = 3e-3;
const LONGEST_STEP: f64 = 0.15;
/// The way back onto the curve, as a share of the step: what a step aims for, and the most that it
/// may leave. More takes fewer steps, and more often slips onto another curve.
const AIMED_MISS: f64 = 0.15;
const LARGEST_MISS: f64 = 0.5;
/// The least cosine between one step's direction and the next.
const LEAST_COSINE: f64 = 0.6;
/// How much a step may grow, and how much it shrinks when it fails.
const GROWTH: f64 = 2.5;
const SHRINKING: f64 = 0.35;

/// The curve near one point.
struct Tangent {
    /// The nearest place on it.
    foot: Vec<f64>,
    direction: Vec<f64>,
    /// The multiple of the vector that the residuals are there.
    multiple: f64,
    /// How far along `direction` Newton's method expects a root.
    to_root: f64,
}

fn tangent(at: &Sample, vector: &[f64], heading: Option<&[f64]>) -> Option<Tangent> {
    let residuals = at.residuals.as_deref()?;
    let model = Linearisation::new(&residuals.jacobian, &vec![false; at.position.len()]);
    let (newton, along) = (model.step(&residuals.values)?.0, model.step(vector)?.0);
    let multiple = dot(&newton, &along) / dot(&along, &along);
    let mut foot = at.position.clone();
    add_scaled(&mut foot, 1.0, &newton);
    add_scaled(&mut foot, -multiple, &along);
    let length = norm(&along).copysign(heading.map_or(1.0, |heading| dot(heading, &along)));
    let direction = along.iter().map(|d| d / length).collect();
    multiple.is_finite().then_some(Tangent {
        foot,
        direction,
        multiple,
        to_root: multiple * length,
    })
}

/// A point near the next root on a random trail from `root`, unless the trail is lost.
pub async fn follow(evaluator: Evaluator<'_>, root: &[f64]) -> Option<Rc<Sample>> {
    let start = evaluator.score(root.into(), Detail::Residuals).await;
    let rows = start.residuals.as_deref()?.jacobian.chunks(root.len());
    let draw = |row| norm(row) * evaluator.rng().sample::<f64, _>(StandardNormal);
    let vector: Vec<f64> = rows.map(draw).collect();
    let mut here = Tangent { multiple: 0.0, ..tangent(&start, &vector, None)? };
    let mut step = FIRST_STEP;
    for _ in 0..MOST_STEPS {
        let mut ahead = here.foot.clone();
        add_scaled(&mut ahead, step, &here.direction);
        let sample = evaluator.score(ahead.clone(), Detail::Residuals).await;
        let next = tangent(&sample, &vector, Some(&here.direction));
        let miss = |next: &Tangent| distance(&next.foot, &ahead) / step;
        let is_sound = |next: &Tangent| {
            miss(next) < LARGEST_MISS && dot(&next.direction, &here.direction) > LEAST_COSINE
        };
        let Some(next) = next.filter(is_sound) else {
            step *= SHRINKING;
            continue;
        };
        let has_passed = next.multiple * here.multiple < 0.0;
        if has_passed || (0.0..SHRINKING * step).contains(&next.to_root) {
            return Some(sample);
        } else if distance(&sample.position, &ahead) > 0.0 {
            return None;
        }
        step = (step * (AIMED_MISS / miss(&next)).min(GROWTH)).min(LONGEST_STEP);
        // A step that goes far past a root might pass a second one, and notice neither.
        if next.to_root > 0.0 {
            step = step.min(next.to_root);
        }
        here = next;
    }
    None
}
