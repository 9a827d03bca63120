//! How the value changes along one axis from an optimum, and so how far that axis may move.

use serde::{Deserialize, Serialize};

use crate::problem::{Constraint, Sample};
use crate::search::runtime::Evaluator;

/// In the plain view.
#[derive(Clone, Copy, Debug, Deserialize, Serialize)]
pub struct Section {
    pub axis: usize,
    slope: f64,
    curvature: f64,
    /// How far down and up the constraints' tangents allow.
    room: [f64; 2],
}

impl Section {
    /// `constraints` has each one's value and slope.
    pub fn new(
        evaluator: Evaluator,
        axis: usize,
        [slope, curvature]: [f64; 2],
        constraints: impl Iterator<Item = [f64; 2]>,
    ) -> Self {
        let (unit, mut room) = (evaluator.axes()[axis].unit, [f64::INFINITY; 2]);
        for ([value, slope], kind) in constraints
            .zip(&evaluator.run.problem.constraints)
            .filter(|([_, slope], _)| *slope != 0.0)
        {
            let side = &mut room[usize::from(slope > 0.0)];
            *side = side.min(unit * (-value).max(0.0) / slope.abs());
            if *kind != Constraint::Inequality {
                room = [0.0; 2];
            }
        }
        let per_position = evaluator.view.value_unit / unit;
        Self { axis, slope: slope * per_position, curvature: curvature * per_position / unit, room }
    }

    /// Along each continuous axis from a sample that has gradients.
    pub fn all(evaluator: Evaluator, at: &Sample, curvature: impl Fn(usize) -> f64) -> Vec<Self> {
        let along = |axis: usize| {
            let slope = |output: usize| at.gradient(output).map_or(0.0, |gradient| gradient[axis]);
            let constraints =
                at.constraints.iter().enumerate().map(|(index, &value)| [value, slope(1 + index)]);
            Self::new(evaluator, axis, [slope(0), curvature(axis)], constraints)
        };
        evaluator.continuous_axes().map(along).collect()
    }

    /// How far down and up the position may move before the value has risen by `rise`.
    pub fn reach(&self, rise: f64) -> [f64; 2] {
        [(-self.slope, self.room[0]), (self.slope, self.room[1])].map(|(slope, room)| {
            // The root of slope·t + curvature·t²/2 = rise, in the form that keeps its digits.
            let root = (slope * slope + 2.0 * self.curvature.max(0.0) * rise).sqrt();
            room.min(2.0 * rise / (slope + root))
        })
    }
}
