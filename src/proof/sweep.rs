//! Runs a tape on intervals: forward for values, and backward for slopes or to narrow the inputs.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::{Interval, functions};
use crate::formula::{Binary, Fold, Op, Slot, Tape};

/// A tape, with an interval in place of each constant.
pub struct IntervalTape {
    pub tape: Arc<Tape>,
    /// The weights of all the sums in turn, and where each operation's begin.
    weights: Vec<Interval>,
    first_weights: Vec<usize>,
    /// The time of each operation and of all, counted in additions.
    works: Vec<u64>,
    pub work: u64,
}

/// What the constants that were computed while compiling stand for, by their size.
struct Constants(FxHashMap<u64, Interval>);

impl Constants {
    /// A number with few binary digits is taken as it stands, and any other as rounded, as 0.1 and pi are.
    fn get(&self, x: f64) -> Interval {
        const EXACT_ZEROS: u32 = 20;
        let size = x.abs();
        let written = if size.to_bits().trailing_zeros() >= EXACT_ZEROS
            || (size.fract() == 0.0 && size < 1e15)
        {
            Interval::point(size)
        } else {
            Interval::around(size)
        };
        let sizes = if x.is_nan() {
            Interval::ALL
        } else {
            self.0.get(&size.to_bits()).map_or(written, |folded| folded.hull(written))
        };
        match x {
            _ if x == 0.0 => sizes.hull(-sizes),
            _ if x.is_infinite() => Interval::ALL,
            _ if x < 0.0 => -sizes,
            _ => sizes,
        }
    }

    fn new(folds: &[(Fold, f64)]) -> Self {
        let mut known = Self(FxHashMap::default());
        for (fold, result) in folds {
            let truth = match fold {
                Fold::Sum(terms) => {
                    terms.iter().fold(Interval::ZERO, |sum, &term| sum + known.get(term))
                }
                &Fold::Unary(function, a) => functions::unary(function, known.get(a)).0,
                &Fold::Binary(function, a, b) => {
                    functions::binary(function, known.get(a), known.get(b)).0
                }
            };
            let sizes = if *result < 0.0 { -truth } else { truth };
            known
                .0
                .entry(result.abs().to_bits())
                .and_modify(|earlier| *earlier = earlier.hull(sizes))
                .or_insert(sizes);
        }
        known
    }
}

impl IntervalTape {
    /// Nothing, if the tape has lost track of how its constants were computed.
    pub fn new(tape: Arc<Tape>) -> Option<Self> {
        let constants = Constants::new(tape.folds()?);
        let (mut weights, mut first_weights) = (Vec::new(), Vec::new());
        for op in tape.ops() {
            first_weights.push(weights.len());
            if let Op::Sum(terms) = op {
                weights.extend(terms.iter().map(|term| constants.get(term.weight())));
            }
        }
        let works: Vec<u64> = tape.ops().iter().map(work).collect();
        Some(Self { tape, weights, first_weights, work: 1 + works.iter().sum::<u64>(), works })
    }
}

fn work(op: &Op) -> u64 {
    const PRODUCT: u64 = 3;
    const FUNCTION: u64 = 8;
    match op {
        Op::Sum(terms) => {
            terms.iter().map(|term| if term.weight().abs() == 1.0 { 1 } else { PRODUCT }).sum()
        }
        Op::Binary(Binary::Multiply, ..) => PRODUCT,
        _ => FUNCTION,
    }
}

#[inline(always)]
fn weighted(weight: Interval, x: Interval) -> Interval {
    if weight == Interval::ONE {
        x
    } else if weight == -Interval::ONE {
        -x
    } else {
        weight * x
    }
}

/// One thread's working memory. All of it goes by slot.
pub struct Sweep<'a> {
    program: &'a IntervalTape,
    first: usize,
    values: Vec<Interval>,
    /// Whether it is defined and continuous in and just around the box.
    is_continuous: Vec<bool>,
    /// While narrowing: its values where the wanted outputs are as required, if it must be defined there.
    narrowed: Vec<Option<Interval>>,
    adjoints: Vec<Interval>,
    partial_sums: Vec<Interval>,
    /// The operations run so far, as a measure of time.
    pub work: u64,
}

impl<'a> Sweep<'a> {
    pub fn new(program: &'a IntervalTape) -> Self {
        let (first, slots) = (1 + program.tape.inputs(), program.tape.slots());
        let (values, adjoints) = (vec![Interval::ONE; slots], vec![Interval::ZERO; slots]);
        Self {
            program,
            first,
            values,
            is_continuous: vec![true; slots],
            narrowed: vec![None; slots],
            adjoints,
            partial_sums: Vec::new(),
            work: 0,
        }
    }

    pub fn value(&self, slot: Slot) -> Interval {
        self.values[slot as usize]
    }

    pub fn is_continuous(&self, slot: Slot) -> bool {
        self.is_continuous[slot as usize]
    }

    /// After [`Self::narrow`].
    pub fn narrowed(&self, slot: Slot) -> Interval {
        self.narrowed[slot as usize].unwrap_or(self.value(slot))
    }

    /// Encloses every slot over the points of a box where it is defined.
    pub fn run(&mut self, inputs: &[Interval]) {
        let IntervalTape { tape, weights, first_weights, .. } = self.program;
        self.values[1..self.first].copy_from_slice(inputs);
        self.work += self.program.work;
        for (index, op) in tape.ops().iter().enumerate() {
            let (mut is_continuous, mut is_defined) = (true, true);
            let mut operand = |slot: Slot| {
                is_continuous &= self.is_continuous[slot as usize];
                let value = self.values[slot as usize];
                is_defined &= !value.is_empty();
                if value.is_empty() { Interval::ONE } else { value }
            };
            let (value, is_own_continuous) = match *op {
                Op::Sum(ref terms) => {
                    let parts = terms
                        .iter()
                        .zip(&weights[first_weights[index]..])
                        .map(|(term, &weight)| weighted(weight, operand(term.slot)));
                    (parts.reduce(|sum, part| sum + part).unwrap_or(Interval::ZERO), true)
                }
                Op::Unary(function, a) => functions::unary(function, operand(a)),
                Op::Binary(Binary::Multiply, a, b) if a == b => (operand(a).square(), true),
                Op::Binary(function, a, b) => functions::binary(function, operand(a), operand(b)),
                Op::Choose([condition, then, otherwise]) => match operand(condition) {
                    Interval::ZERO => (operand(otherwise), true),
                    holds if !holds.holds(0.0) => (operand(then), true),
                    _ => (self.value(then).hull(self.value(otherwise)), false),
                },
            };
            let mut value = if is_defined && !value.is_empty() { value } else { Interval::EMPTY };
            // A power is 1 at a base of 1 or an exponent of 0, even where the other is undefined.
            if let Op::Binary(Binary::Power, a, b) = *op
                && !is_continuous
                && (self.value(a).holds(1.0) || self.value(b).holds(0.0))
            {
                value = value.hull(Interval::ONE);
            }
            self.values[self.first + index] = value;
            self.is_continuous[self.first + index] =
                is_continuous && is_own_continuous && !value.is_empty();
        }
    }

    /// After [`Self::run`]: shrinks `inputs` to the part where these slots may be defined and within
    /// these ranges (HC4: Benhamou and others, 1999). Fails if no part is left.
    pub fn narrow(
        &mut self,
        required: impl Iterator<Item = (Slot, Interval)>,
        inputs: &mut [Interval],
    ) -> Option<()> {
        let IntervalTape { tape, weights, first_weights, .. } = self.program;
        self.narrowed.fill(None);
        for (slot, range) in required {
            self.require(slot, range)?;
        }
        for (index, op) in tape.ops().iter().enumerate().rev() {
            let own = self.first + index;
            let Some(y) =
                self.narrowed[own].filter(|y| *y != self.values[own] || !self.is_continuous[own])
            else {
                continue;
            };
            self.work += 2 * self.program.works[index];
            match *op {
                Op::Sum(ref terms) => {
                    let terms = terms
                        .iter()
                        .map(|term| term.slot)
                        .zip(weights[first_weights[index]..].iter().copied());
                    let mut before = Interval::ZERO;
                    self.partial_sums.clear();
                    for (slot, weight) in terms.clone() {
                        self.partial_sums.push(before);
                        before = before + weighted(weight, self.narrowed(slot));
                    }
                    let mut left = y;
                    for (place, (slot, weight)) in terms.enumerate().rev() {
                        let part = left - self.partial_sums[place];
                        let own = if weight.is_point() && weight.low.abs() == 1.0 {
                            weighted(weight, part)
                        } else if weight.holds(0.0) {
                            Interval::ALL
                        } else {
                            part / weight
                        };
                        self.require(slot, own)?;
                        left = left - weighted(weight, self.narrowed(slot));
                    }
                }
                Op::Unary(function, a) => {
                    self.require(a, functions::argument(function, self.narrowed(a), y))?
                }
                Op::Binary(Binary::Multiply, a, b) if a == b => {
                    self.require(a, self.narrowed(a).with_size(y.sqrt()))?
                }
                Op::Binary(Binary::Power, a, b)
                    if y.holds(1.0)
                        && (self.value(a).holds(1.0) || self.value(b).holds(0.0))
                        && !self.is_continuous[own] => {}
                Op::Binary(function, a, b) => {
                    let [of_a, of_b] =
                        functions::arguments(function, self.narrowed(a), self.narrowed(b), y);
                    self.require(a, of_a)?;
                    self.require(b, of_b)?;
                }
                Op::Choose([condition, then, otherwise]) => match self.value(condition) {
                    Interval::ZERO => self.require(otherwise, y)?,
                    holds if !holds.holds(0.0) => self.require(then, y)?,
                    _ if self.value(then).meet(y).is_empty() => {
                        self.require(condition, Interval::ZERO)?;
                        self.require(otherwise, y)?
                    }
                    holds if self.value(otherwise).meet(y).is_empty() => {
                        self.require(condition, holds.with_size(Interval::ABOVE_ZERO))?;
                        self.require(then, y)?
                    }
                    _ => {}
                },
            }
        }
        inputs.iter_mut().zip(1..).for_each(|(input, slot)| *input = self.narrowed(slot));
        Some(())
    }

    #[inline(always)]
    fn require(&mut self, slot: Slot, range: Interval) -> Option<()> {
        let left = self.narrowed(slot).meet(range);
        (!left.is_empty()).then(|| self.narrowed[slot as usize] = Some(left))
    }

    /// After [`Self::run`]: the slopes by each input of a weighted sum of continuous slots.
    pub fn gradient(&mut self, slots: impl Iterator<Item = (Slot, f64)>) -> Vec<Interval> {
        let (IntervalTape { tape, weights, first_weights, .. }, mut last) = (self.program, 0);
        for (slot, weight) in slots {
            self.adjoints[slot as usize] = self.adjoints[slot as usize] + Interval::point(weight);
            last = last.max(slot as usize);
        }
        for own in (self.first..=last).rev() {
            let (adjoint, y, index) = (
                std::mem::replace(&mut self.adjoints[own], Interval::ZERO),
                self.values[own],
                own - self.first,
            );
            if adjoint == Interval::ZERO {
                continue;
            }
            self.work += self.program.works[index] + 1;
            let value = |slot: Slot| self.values[slot as usize];
            let mut pass = |slot: Slot, slope: Interval| {
                let part = weighted(if slope.is_empty() { Interval::ALL } else { slope }, adjoint);
                let sum = &mut self.adjoints[slot as usize];
                *sum = if *sum == Interval::ZERO { part } else { *sum + part };
            };
            match tape.ops()[index] {
                Op::Sum(ref terms) => terms
                    .iter()
                    .zip(&weights[first_weights[index]..])
                    .filter(|(term, _)| term.slot > 0)
                    .for_each(|(term, &weight)| pass(term.slot, weight)),
                Op::Unary(function, a) => pass(a, functions::slope(function, value(a), y)),
                Op::Binary(Binary::Multiply, a, b) if a == b => pass(a, value(a) + value(a)),
                Op::Binary(function, a, b) => [a, b]
                    .into_iter()
                    .zip(functions::slopes(function, value(a), value(b), y))
                    .for_each(|(slot, slope)| pass(slot, slope)),
                Op::Choose([condition, then, otherwise]) => pass(
                    if value(condition) == Interval::ZERO { otherwise } else { then },
                    Interval::ONE,
                ),
            }
        }
        self.adjoints[1..self.first]
            .iter_mut()
            .map(|slope| std::mem::replace(slope, Interval::ZERO))
            .collect()
    }
}
