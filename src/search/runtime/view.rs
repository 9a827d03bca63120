//! The units in which a task sees positions and values.
//!
//! Every length in the search is tuned for a problem that is about 1 wide. A view makes that true of
//! a part of the box, or of one optimum's basin, whatever the user's bounds and units.

use std::rc::Rc;

use crate::problem::{Axis, Domain, Sample, Space};

#[derive(Clone, Debug)]
pub struct View {
    pub axes: Vec<Axis>,
    /// How many of the objective's own values one of this view is worth. A power of two.
    pub value_unit: f64,
    /// Whether stepped variables may lie between their steps. Such points are never results.
    pub is_relaxed: bool,
}

/// The power of two nearest to `size`. Converting by one loses no digit.
fn power_of_two(size: f64) -> f64 {
    /// Leaves room for a position or value to be divided by the result.
    const LARGEST_EXPONENT: f64 = 660.0;
    let exponent = if size > 0.0 { size.log2().round() } else { 0.0 };
    exponent.clamp(-LARGEST_EXPONENT, LARGEST_EXPONENT).exp2()
}

impl View {
    /// Each range has width 1, and values are the objective's own.
    pub fn plain(space: &Space) -> Self {
        Self { axes: space.axes().to_vec(), value_unit: 1.0, is_relaxed: false }
    }

    /// A view whose units are about these lengths, and this value, of the present one.
    pub fn rescaled(&self, lengths: &[f64], value: f64) -> Self {
        let rescale = |(mut axis, length): (Axis, &f64)| {
            let unit = power_of_two(axis.unit * length);
            for place in [&mut axis.low, &mut axis.high, &mut axis.start] {
                *place *= axis.unit / unit;
            }
            axis.unit = unit;
            axis
        };
        let axes = self.axes.iter().copied().zip(lengths).map(rescale).collect();
        Self { axes, value_unit: power_of_two(self.value_unit * value), ..*self }
    }

    /// The same view with each stepped variable as a range from its first step to its last.
    pub fn relaxed(&self, space: &Space) -> Self {
        let mut view = Self { is_relaxed: true, ..self.clone() };
        for axis in &mut view.axes {
            if let domain @ Domain::Grid(_) = space.axis_domain(axis) {
                let (min, max) = domain.ends();
                axis.low = domain.position(min) / axis.unit;
                axis.high = domain.position(max) / axis.unit;
                axis.levels = None;
            }
        }
        view
    }

    /// The same view, in which only the axes of `group` may leave `position`.
    pub fn confined(&self, group: &[usize], position: &[f64]) -> Self {
        let mut view = self.clone();
        view.axes.iter_mut().zip(position).for_each(|(axis, &z)| (axis.low, axis.high) = (z, z));
        group.iter().for_each(|&axis| view.axes[axis] = self.axes[axis]);
        view
    }

    /// This view's units, in those of `other`.
    pub fn units_in(&self, other: &Self) -> (Vec<f64>, f64) {
        let lengths = self.axes.iter().zip(&other.axes).map(|(own, other)| own.unit / other.unit);
        (lengths.collect(), self.value_unit / other.value_unit)
    }

    pub fn has_units_of(&self, other: &Self) -> bool {
        let same = |(own, other): (&Axis, &Axis)| own.unit == other.unit;
        std::ptr::eq(self, other)
            || (self.value_unit == other.value_unit && self.axes.iter().zip(&other.axes).all(same))
    }

    /// A sample of the view `from`, as this one sees it.
    pub fn show(&self, sample: Rc<Sample>, from: &Self) -> Rc<Sample> {
        if self.has_units_of(from) {
            return sample;
        }
        let (lengths, value) = self.units_in(from);
        Rc::new(Rc::unwrap_or_clone(sample).rescaled(&lengths, value))
    }
}
