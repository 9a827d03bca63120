//! The tape: operations in the order they run, each written once however often it is used.

use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};

use super::operation::{Binary, Unary};
use super::squares;
use crate::limits;

/// Where a value is kept: the constant 1, then the inputs, then one slot per operation.
pub type Slot = u32;
const ONE: Slot = 0;

/// A constant times a slot. Sums absorb the constant, so a matrix product needs one slot per row.
/// It is packed because a large matrix is evaluated only as fast as memory can deliver it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[repr(C, packed(4))]
pub struct Term {
    weight: u64,
    pub slot: Slot,
}

impl Term {
    fn new(weight: f64, slot: Slot) -> Self {
        Self { weight: weight.to_bits(), slot }
    }

    pub fn constant(value: f64) -> Self {
        Self::new(value, ONE)
    }

    pub fn input(index: usize) -> Self {
        Self::new(1.0, index as Slot + 1)
    }

    #[inline(always)]
    pub fn weight(self) -> f64 {
        f64::from_bits(self.weight)
    }

    pub fn as_constant(self) -> Option<f64> {
        (self.slot == ONE).then(|| self.weight())
    }

    pub fn negated(self) -> Self {
        Self::new(-self.weight(), self.slot)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Op {
    Sum(Arc<[Term]>),
    Unary(Unary, Slot),
    Binary(Binary, Slot, Slot),
    /// Condition, then, otherwise.
    Choose([Slot; 3]),
}

impl Op {
    /// Roughly its arithmetic operations.
    pub fn work(&self) -> usize {
        match self {
            Op::Sum(terms) => terms.len(),
            Op::Binary(Binary::Multiply, ..) => 1,
            _ => 8,
        }
    }

    pub fn for_each_operand(&self, mut visit: impl FnMut(Slot)) {
        match self {
            Op::Sum(terms) => terms.iter().for_each(|term| visit(term.slot)),
            Op::Unary(_, a) => visit(*a),
            Op::Binary(_, a, b) => [*a, *b].into_iter().for_each(visit),
            Op::Choose(slots) => slots.iter().copied().for_each(visit),
        }
    }
}

/// An operation on constants that was done while compiling.
#[derive(Clone, Debug)]
pub enum Fold {
    Sum(Box<[f64]>),
    Unary(Unary, f64),
    Binary(Binary, f64, f64),
}

/// Past so many, the folds are no longer kept.
const MOST_FOLDS: usize = 1_000_000;

/// A compiled set of formulas over shared inputs.
#[derive(Debug)]
pub struct Tape {
    pub(super) inputs: usize,
    pub(super) ops: Vec<Op>,
    pub(super) outputs: Vec<Output>,
    /// The first of the outputs that are constraints, and the operations that those depend on.
    pub(super) first_constraint: usize,
    pub(super) constraint_runs: Runs,
    /// If the first output is a sum of squares: what is squared, and the sign of the weights.
    pub(super) residuals: Vec<Output>,
    squares_sign: f64,
    pub square_weights: std::sync::Arc<[f64]>,
    /// Those that may have rounded, with their results, in the order they were done.
    folds: Vec<(Fold, f64)>,
    work: usize,
}

/// Stretches of operations, last first.
type Runs = Vec<std::ops::Range<u32>>;

#[derive(Debug)]
pub(super) struct Output {
    pub slot: Slot,
    /// The operations that it depends on: a gradient visits only these.
    pub runs: Runs,
}

impl Tape {
    pub fn inputs(&self) -> usize {
        self.inputs
    }

    pub fn outputs(&self) -> usize {
        self.outputs.len()
    }

    /// How many squares the first output is the sum of, if it is one and `sign` times it is least
    /// where they all vanish. Otherwise 0.
    pub fn squares(&self, sign: f64) -> usize {
        if sign == self.squares_sign { self.residuals.len() } else { 0 }
    }

    /// Roughly the arithmetic operations in one evaluation.
    pub fn work(&self) -> usize {
        self.work
    }

    /// The same operations, with these slots as the outputs.
    pub fn exposing(&self, slots: impl Iterator<Item = Slot>) -> Self {
        let builder = Builder { ops: self.ops.clone(), ..Builder::new(self.inputs) };
        let outputs: Vec<Term> = slots.map(|slot| Term::new(1.0, slot)).collect();
        builder.finish(&outputs, outputs.len())
    }

    pub fn ops(&self) -> &[Op] {
        &self.ops
    }

    pub fn slot_of(&self, output: usize) -> Slot {
        self.outputs[output].slot
    }

    pub fn residual_slots(&self) -> impl Iterator<Item = Slot> {
        self.residuals.iter().map(|residual| residual.slot)
    }

    /// Nothing, if there were too many to keep.
    pub fn folds(&self) -> Option<&[(Fold, f64)]> {
        (self.folds.len() < MOST_FOLDS).then_some(&self.folds)
    }

    /// For each input, whether an output depends on it.
    pub fn inputs_of(&self, output: usize) -> Vec<bool> {
        let (Output { slot, runs }, mut is_used) =
            (&self.outputs[output], vec![false; self.inputs]);
        let mut note = |slot: Slot| {
            is_used
                .get_mut((slot as usize).wrapping_sub(1))
                .into_iter()
                .for_each(|is_used| *is_used = true)
        };
        note(*slot);
        runs.iter()
            .cloned()
            .flatten()
            .for_each(|index| self.ops[index as usize].for_each_operand(&mut note));
        is_used
    }

    pub fn slots(&self) -> usize {
        1 + self.inputs + self.ops.len()
    }
}

/// Folds constants and merges repeated operations. It never reorders arithmetic, so a formula
/// rounds as it is written.
pub struct Builder {
    inputs: usize,
    ops: Vec<Op>,
    known: FxHashMap<Op, Slot>,
    folds: Vec<(Fold, f64)>,
    /// The sizes of the whole numbers that have come of rounding, as 1 does of 0.1 · 10.
    rounded_wholes: FxHashSet<u64>,
}

impl Builder {
    pub fn new(inputs: usize) -> Self {
        Self {
            inputs,
            ops: Vec::new(),
            known: FxHashMap::default(),
            folds: Vec::new(),
            rounded_wholes: FxHashSet::default(),
        }
    }

    pub fn operations(&self) -> usize {
        self.ops.len()
    }

    fn push(&mut self, op: Op) -> Term {
        let slot = *self.known.entry(op).or_insert_with_key(|op| {
            self.ops.push(op.clone());
            (self.inputs + self.ops.len()) as Slot
        });
        Term::new(1.0, slot)
    }

    fn slot(&mut self, term: Term) -> Slot {
        if term.weight() == 1.0 { term.slot } else { self.push(Op::Sum([term].into())).slot }
    }

    /// Whether `x` is a whole number that no rounding has led to, and small enough to compute with exactly.
    fn is_exact(&self, x: f64) -> bool {
        const LARGEST: f64 = 1e14;
        x.abs() < LARGEST
            && (x as i64) as f64 == x
            && !self.rounded_wholes.contains(&x.abs().to_bits())
    }

    /// The constant `result`. Unless it `is_exact`, a proof needs to know where it came from.
    fn folded(&mut self, result: f64, is_exact: bool, fold: impl FnOnce() -> Fold) -> Term {
        if !(is_exact && result.abs() < 1e14 && result.fract() == 0.0)
            && self.folds.len() < MOST_FOLDS
        {
            self.folds.push((fold(), result));
            self.rounded_wholes.extend((result.fract() == 0.0).then(|| result.abs().to_bits()));
        }
        Term::constant(result)
    }

    /// `factor` times a term. A factor that is 1 only by rounding is kept, for the same reason.
    fn scaled(&mut self, factor: f64, term: Term) -> Term {
        let scaled = Term::new(factor, self.slot(term));
        if factor.abs() == 1.0 && !self.is_exact(factor) {
            self.push(Op::Sum([scaled].into()))
        } else {
            scaled
        }
    }

    pub fn sum(&mut self, terms: &[Term]) -> Term {
        match terms {
            [only] => *only,
            _ if terms.iter().all(|term| term.slot == ONE) => {
                let numbers = terms.iter().map(|term| term.weight());
                let is_exact = numbers.clone().all(|x| self.is_exact(x))
                    && self.is_exact(numbers.clone().map(f64::abs).sum());
                self.folded(numbers.clone().fold(0.0, |sum, x| sum + x), is_exact, || {
                    Fold::Sum(numbers.collect())
                })
            }
            _ => self.push(Op::Sum(terms.into())),
        }
    }

    pub fn unary(&mut self, function: Unary, a: Term) -> Term {
        if let Some(a) = a.as_constant() {
            let is_exact = self.is_exact(a)
                && (a == 0.0
                    || matches!(function, Unary::Abs | Unary::Sign)
                    || (a == 1.0 && function == Unary::Log));
            return self.folded(function.value(&[a])[0], is_exact, || Fold::Unary(function, a));
        }
        let a = self.slot(a);
        self.push(Op::Unary(function, a))
    }

    pub fn binary(&mut self, function: Binary, a: Term, b: Term) -> Term {
        match (function, a.as_constant(), b.as_constant()) {
            (_, Some(a), Some(b)) => {
                let result = function.value(&[a], &[b])[0];
                let keeps_wholes = match function {
                    Binary::Power => b >= 0.0,
                    Binary::Divide => a % b == 0.0,
                    Binary::Atan2 | Binary::Hypot | Binary::ScaledVoigt => false,
                    _ => true,
                };
                // A comparison of constants picks its branch as the numbers round.
                let decides = matches!(function, Binary::Less | Binary::AtMost | Binary::Equal);
                self.folded(
                    result,
                    decides || (keeps_wholes && self.is_exact(a) && self.is_exact(b)),
                    || Fold::Binary(function, a, b),
                )
            }
            (Binary::Multiply, Some(factor), None) => self.scaled(factor, b),
            (Binary::Multiply, None, Some(factor)) => self.scaled(factor, a),
            (Binary::Power, None, Some(0.5)) => self.unary(Unary::Sqrt, a),
            (Binary::Power, None, Some(power)) if power.fract() == 0.0 && power.abs() <= 32.0 => {
                self.whole_power(a, power as i32)
            }
            _ => {
                let op = Op::Binary(function, self.slot(a), self.slot(b));
                self.push(op)
            }
        }
    }

    fn whole_power(&mut self, base: Term, power: i32) -> Term {
        match power {
            0 => Term::constant(1.0),
            1 => base,
            ..0 => {
                let denominator = self.whole_power(base, -power);
                self.binary(Binary::Divide, Term::constant(1.0), denominator)
            }
            _ => {
                let root = self.whole_power(base, power / 2);
                let square = self.binary(Binary::Multiply, root, root);
                if power % 2 == 0 { square } else { self.binary(Binary::Multiply, square, base) }
            }
        }
    }

    pub fn choose(&mut self, operands: [Term; 3]) -> Term {
        let slots = operands.map(|operand| self.slot(operand));
        self.push(Op::Choose(slots))
    }

    /// The outputs from `first_constraint` on are constraints.
    pub fn finish(mut self, outputs: &[Term], first_constraint: usize) -> Tape {
        let slots: Vec<Slot> = outputs.iter().map(|&output| self.slot(output)).collect();
        let output = |&slot: &Slot| Output { slot, runs: self.dependencies(&[slot]) };
        let squares = slots[..first_constraint]
            .first()
            .and_then(|&value| squares::find(&self.ops, self.inputs + 1, value));
        let (residuals, squares_sign) = squares
            .filter(|(residuals, _)| residuals.len() <= limits::EQUATIONS)
            .unwrap_or_default();
        let (residuals, square_weights): (Vec<Slot>, Vec<f64>) = residuals.into_iter().unzip();
        let (outputs, residuals) =
            (slots.iter().map(output).collect(), residuals.iter().map(output).collect());
        let constraint_runs = self.dependencies(&slots[first_constraint..]);

        let work = self.ops.iter().map(Op::work).sum();
        Tape {
            inputs: self.inputs,
            ops: self.ops,
            outputs,
            first_constraint,
            constraint_runs,
            residuals,
            squares_sign,
            square_weights: square_weights.into(),
            folds: self.folds,
            work,
        }
    }

    fn dependencies(&self, slots: &[Slot]) -> Runs {
        let first = self.inputs + 1;
        let mut needed = vec![false; slots.iter().max().map_or(0, |&last| last as usize + 1)];
        slots.iter().for_each(|&slot| needed[slot as usize] = true);
        let mut runs = Runs::new();
        for at in (first..needed.len()).rev() {
            if needed[at] {
                let index = (at - first) as u32;
                self.ops[at - first].for_each_operand(|operand| needed[operand as usize] = true);
                match runs.last_mut() {
                    Some(run) if run.start == index + 1 => run.start = index,
                    _ => runs.push(index..index + 1),
                }
            }
        }
        runs
    }
}
