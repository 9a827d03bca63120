//! Runs a tape forward for values and backward for gradients, on several points at once.

use std::ops::Range;

use multiversion::multiversion;

use super::operation::{Binary, Unary, choose, lanes};
use super::rounding;
use super::tape::{Op, Output, Tape};

/// Points evaluated side by side in a full block.
pub const LANES: usize = 16;

/// Below this size, a number is about to underflow.
pub const VANISHING: f64 = 1e-280;

/// Working memory for one thread.
#[derive(Default)]
pub struct Scratch {
    values: Vec<f64>,
    adjoints: Vec<f64>,
}

fn slots<const L: usize>(memory: &mut Vec<f64>, count: usize) -> &mut [[f64; L]] {
    // Starting on a cache line keeps vector loads from straddling two.
    const LINE: usize = 8;
    if memory.len() < count * L + LINE {
        memory.resize(count * L + LINE, 0.0);
    }
    let start = memory.as_ptr().align_offset(LINE * size_of::<f64>()).min(LINE);
    &mut memory[start..].as_chunks_mut().0[..count]
}

/// `L` evaluations of a tape.
pub struct Block<'a, const L: usize> {
    tape: &'a Tape,
    values: &'a mut [[f64; L]],
    adjoints: &'a mut Vec<f64>,
}

impl<const L: usize> Block<'_, L> {
    pub fn inputs(&mut self) -> &mut [[f64; L]] {
        &mut self.values[1..=self.tape.inputs]
    }

    pub fn run(&mut self) {
        forward(self.tape, self.values);
    }

    pub fn value(&self, output: usize) -> [f64; L] {
        self.values[self.tape.outputs[output].slot as usize]
    }

    /// The derivatives of an output by each input, after [`Self::run`].
    pub fn gradient(&mut self, output: usize) -> &[[f64; L]] {
        self.gradient_of(&self.tape.outputs[output])
    }

    fn gradient_of(&mut self, output: &Output) -> &[[f64; L]] {
        let adjoints = slots(self.adjoints, self.values.len());
        backward(self.tape, output, self.values, adjoints);
        &adjoints[1..=self.tape.inputs]
    }

    /// A bound on the rounding error of an output at exactly these inputs, after [`Self::run`].
    pub fn rounding(&mut self, output: usize) -> [f64; L] {
        let output = &self.tape.outputs[output];
        self.errors(&output.runs, 0.0)[output.slot as usize]
    }

    fn errors(&mut self, runs: &[Range<u32>], input_error: f64) -> &[[f64; L]] {
        let errors = slots(self.adjoints, self.values.len());
        rounding::propagate(self.tape, runs, input_error, self.values, errors);
        errors
    }
}

/// What to compute besides the outputs' values and the constraints' rounding.
#[derive(Clone, Copy, Default)]
pub struct Extras {
    pub gradients: bool,
    /// That of the first output.
    pub rounding: bool,
    /// Those of a sum of squares, with their rounding; and their gradients.
    pub residuals: bool,
    pub jacobian: bool,
}

/// A tape's results at one point. The rounding of constraints, and of residuals and their sum,
/// allows for that of the inputs, which may stand for decimals or for a root between two floating-point numbers.
#[derive(Default)]
pub struct Evaluation {
    /// Every output's value, then any gradients, output by output.
    pub numbers: Vec<f64>,
    pub rounding: f64,
    pub constraint_rounding: Vec<f64>,
    pub residuals: Vec<f64>,
    pub residual_rounding: Vec<f64>,
    pub jacobian: Vec<f64>,
}

impl Tape {
    pub fn block<'a, const L: usize>(&'a self, scratch: &'a mut Scratch) -> Block<'a, L> {
        let values = slots(&mut scratch.values, self.slots());
        values[0] = [1.0; L];
        Block { tape: self, values, adjoints: &mut scratch.adjoints }
    }

    /// For each point: every output's value, then with `gradients` every output's gradient.
    pub fn evaluate(
        &self,
        points: &[&[f64]],
        gradients: bool,
        scratch: &mut Scratch,
    ) -> Vec<Vec<f64>> {
        let extras = Extras { gradients, ..Extras::default() };
        self.evaluate_with(points, extras, scratch).into_iter().map(|row| row.numbers).collect()
    }

    /// Whether an exponential or a high power all but underflows at `point`, or anything overflows.
    pub fn leaves_range(&self, point: &[f64]) -> bool {
        /// A power of a smaller base is small because that is.
        const LEAST_BASE: f64 = 1e-10;
        let mut scratch = Scratch::default();
        let mut block = self.block::<1>(&mut scratch);
        block.inputs().iter_mut().zip(point).for_each(|(input, &x)| *input = [x]);
        block.run();
        let size = |slot: usize| block.values[slot][0].abs();
        self.ops.iter().zip(1 + self.inputs..).any(|(op, slot)| match op {
            _ if size(slot) > VANISHING.recip() => true,
            Op::Unary(Unary::Exp | Unary::Erfc, _) => size(slot) < VANISHING,
            Op::Binary(Binary::Power, base, _) => {
                size(slot) < VANISHING && size(*base as usize) > LEAST_BASE
            }
            _ => false,
        })
    }

    pub fn evaluate_with(
        &self,
        points: &[&[f64]],
        extras: Extras,
        scratch: &mut Scratch,
    ) -> Vec<Evaluation> {
        // A long tape at full width would fall out of the cache.
        let width = if self.slots() > 100_000 { 4 } else { LANES };
        let mut rows: Vec<_> = points.iter().map(|_| Evaluation::default()).collect();
        for (chunk, rows) in points.chunks(width).zip(rows.chunks_mut(width)) {
            match chunk.len() {
                1 => self.evaluate_block::<1>(chunk, extras, scratch, rows),
                2..=4 => self.evaluate_block::<4>(chunk, extras, scratch, rows),
                _ => self.evaluate_block::<LANES>(chunk, extras, scratch, rows),
            }
        }
        rows
    }

    fn evaluate_block<const L: usize>(
        &self,
        points: &[&[f64]],
        extras: Extras,
        scratch: &mut Scratch,
        rows: &mut [Evaluation],
    ) {
        let mut block = self.block::<L>(scratch);
        for lane in 0..L {
            let point = points[lane.min(points.len() - 1)];
            block.inputs().iter_mut().zip(point).for_each(|(input, &x)| input[lane] = x);
        }
        block.run();
        let width = self.outputs() * if extras.gradients { 1 + self.inputs } else { 1 };
        rows.iter_mut().for_each(|row| row.numbers.reserve_exact(width));
        deal(rows, |row| &mut row.numbers, picked(block.values, &self.outputs));
        for output in self.outputs.iter().filter(|_| extras.gradients) {
            deal(rows, |row| &mut row.numbers, block.gradient_of(output).iter());
        }
        if let constraints @ [_, ..] = &self.outputs[self.first_constraint..] {
            let errors = block.errors(&self.constraint_runs, f64::EPSILON);
            deal(rows, |row| &mut row.constraint_rounding, picked(errors, constraints));
        }
        if extras.rounding && !extras.residuals {
            rows.iter_mut().zip(block.rounding(0)).for_each(|(row, error)| row.rounding = error);
        }
        if extras.residuals {
            deal(rows, |row| &mut row.residuals, picked(block.values, &self.residuals));
            let errors = block.errors(&self.outputs[0].runs, f64::EPSILON);
            let value_errors = errors[self.outputs[0].slot as usize];
            rows.iter_mut().zip(value_errors).for_each(|(row, error)| row.rounding = error);
            deal(rows, |row| &mut row.residual_rounding, picked(errors, &self.residuals));
        }
        for residual in self.residuals.iter().filter(|_| extras.jacobian) {
            deal(rows, |row| &mut row.jacobian, block.gradient_of(residual).iter());
        }
    }
}

fn picked<'a, const L: usize>(
    slots: &'a [[f64; L]],
    outputs: &'a [Output],
) -> impl Iterator<Item = &'a [f64; L]> + Clone {
    outputs.iter().map(|output| &slots[output.slot as usize])
}

/// Appends each lane of `numbers` to one part of its row.
#[inline(always)]
fn deal<'a, const L: usize>(
    rows: &mut [Evaluation],
    part: impl Fn(&mut Evaluation) -> &mut Vec<f64>,
    numbers: impl Iterator<Item = &'a [f64; L]> + Clone,
) {
    for (lane, row) in rows.iter_mut().enumerate() {
        part(row).extend(numbers.clone().map(|lanes| lanes[lane]));
    }
}

#[multiversion(targets("x86_64+avx2"))]
fn forward<const L: usize>(tape: &Tape, values: &mut [[f64; L]]) {
    for (index, op) in tape.ops.iter().enumerate() {
        let at = |slot: &u32| &values[*slot as usize];
        values[1 + tape.inputs + index] = match op {
            Op::Sum(terms) => {
                // Minus zero is the one start that changes no sum.
                let mut sum = [-0.0; L];
                for term in terms.iter() {
                    let (weight, value) = (term.weight(), at(&term.slot));
                    sum = lanes!(|l| sum[l] + weight * value[l]);
                }
                sum
            }
            Op::Unary(function, a) => function.value(at(a)),
            Op::Binary(function, a, b) => function.value(at(a), at(b)),
            Op::Choose([c, a, b]) => lanes!(|l| choose(at(c)[l], at(a)[l], at(b)[l])),
        };
    }
}

#[multiversion(targets("x86_64+avx2"))]
fn backward<const L: usize>(
    tape: &Tape,
    output: &Output,
    values: &[[f64; L]],
    adjoints: &mut [[f64; L]],
) {
    let first = 1 + tape.inputs;
    adjoints[..first].fill([0.0; L]);
    for run in &output.runs {
        adjoints[first + run.start as usize..first + run.end as usize].fill([0.0; L]);
    }
    adjoints[output.slot as usize] = [1.0; L];
    for run in &output.runs {
        for index in (run.start as usize..run.end as usize).rev() {
            let (adjoint, y) = (adjoints[first + index], &values[first + index]);
            let at = |slot: &u32| &values[*slot as usize];
            match &tape.ops[index] {
                Op::Sum(terms) => {
                    for term in terms.iter() {
                        let (weight, sum) = (term.weight(), &mut adjoints[term.slot as usize]);
                        *sum = lanes!(|l| sum[l] + weight * adjoint[l]);
                    }
                }
                Op::Unary(function, a) => {
                    pass(&mut adjoints[*a as usize], &adjoint, &function.slope(at(a), y));
                }
                Op::Binary(function, a, b) => {
                    let [by_a, by_b] = function.slopes(at(a), at(b), y);
                    pass(&mut adjoints[*a as usize], &adjoint, &by_a);
                    pass(&mut adjoints[*b as usize], &adjoint, &by_b);
                }
                Op::Choose([c, a, b]) => {
                    pass(&mut adjoints[*a as usize], &adjoint, at(c));
                    pass(&mut adjoints[*b as usize], &adjoint, &lanes!(|l| 1.0 - at(c)[l]));
                }
            }
        }
    }
}

/// The chain rule. An undefined product counts as zero, so that a branch not taken, or the tip
/// of `sqrt(x^2)`, does not spoil the rest of the gradient.
#[inline(always)]
fn pass<const L: usize>(sum: &mut [f64; L], adjoint: &[f64; L], slope: &[f64; L]) {
    let product = lanes!(|l| adjoint[l] * slope[l]);
    *sum = lanes!(|l| sum[l] + if product[l].is_nan() { 0.0 } else { product[l] });
}
