//! The tape: operations in the order they run, each written once however often it is used.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::operation::{Binary, Unary};
use super::squares;
use crate::limits;

/// Where a value is kept: the constant 1, then the inputs, then one slot per operation.
pub type Slot = u32;
const ONE: Slot = 0;

/// A constant times a slot. Sums absorb the constant, so a matrix product needs one slot per row.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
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

    pub(super) fn slots(&self) -> usize {
        1 + self.inputs + self.ops.len()
    }
}

/// Folds constants and merges repeated operations. It never reorders arithmetic, so a formula
/// rounds as it is written.
pub struct Builder {
    inputs: usize,
    ops: Vec<Op>,
    known: FxHashMap<Op, Slot>,
}

impl Builder {
    pub fn new(inputs: usize) -> Self {
        Self { inputs, ops: Vec::new(), known: FxHashMap::default() }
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

    pub fn sum(&mut self, terms: &[Term]) -> Term {
        match terms {
            [only] => *only,
            _ if terms.iter().all(|term| term.slot == ONE) => {
                Term::constant(terms.iter().fold(0.0, |sum, term| sum + term.weight()))
            }
            _ => self.push(Op::Sum(terms.into())),
        }
    }

    pub fn unary(&mut self, function: Unary, a: Term) -> Term {
        if let Some(a) = a.as_constant() {
            return Term::constant(function.value(&[a])[0]);
        }
        let a = self.slot(a);
        self.push(Op::Unary(function, a))
    }

    pub fn binary(&mut self, function: Binary, a: Term, b: Term) -> Term {
        match (function, a.as_constant(), b.as_constant()) {
            (_, Some(a), Some(b)) => Term::constant(function.value(&[a], &[b])[0]),
            (Binary::Multiply, Some(factor), None) => Term::new(factor, self.slot(b)),
            (Binary::Multiply, None, Some(factor)) => Term::new(factor, self.slot(a)),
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
