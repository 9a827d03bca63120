//! Reads from a model's tape what a fit can use: linear parameters, terms, waves and shifts.

use super::operation::{Binary, Unary};
use super::tape::{Op, Slot, Tape};

/// A slot with more inputs than this is not taken apart.
const MOST_INPUTS: usize = 256;

pub struct Wave {
    pub argument: Slot,
    /// The argument at which it peaks.
    pub crest: f64,
    /// The multiple of its frequency that shows in the model: 2 if it is squared.
    pub harmonic: f64,
}

/// A sum in which a parameter is added to an expression of columns alone, as `c` is in `x - c`.
pub struct Shift {
    pub input: usize,
    /// The sum vanishes where the parameter is `factor` times this slot.
    pub slot: Slot,
    pub factor: f64,
}

/// One term of a sum.
pub struct Addend {
    pub weight: f64,
    pub slot: Slot,
    /// The inputs that it depends on, ascending.
    pub inputs: Vec<usize>,
}

impl Tape {
    fn op(&self, slot: Slot) -> Option<&Op> {
        self.ops.get((slot as usize).checked_sub(1 + self.inputs)?)
    }

    /// The degree of an output in all the `chosen` inputs together: 0, 1, or 2 for anything higher.
    pub fn degree(&self, output: usize, chosen: impl Fn(usize) -> bool) -> u8 {
        let mut degrees: Vec<u8> =
            [0].into_iter().chain((0..self.inputs).map(|input| chosen(input).into())).collect();
        for op in &self.ops {
            let of = |slot: &Slot| degrees[*slot as usize];
            degrees.push(2.min(match op {
                Op::Sum(terms) => terms.iter().map(|term| of(&term.slot)).max().unwrap_or(0),
                Op::Binary(Binary::Multiply, a, b) => of(a) + of(b),
                Op::Binary(Binary::Divide, a, b) => of(a) + 2 * of(b),
                Op::Binary(_, a, b) => 2 * (of(a) + of(b)),
                Op::Unary(_, a) => 2 * of(a),
                Op::Choose([condition, a, b]) => 2 * of(condition) + of(a).max(of(b)),
            }));
        }
        degrees[self.outputs[output].slot as usize]
    }

    /// Whether it has a power such as 1/3 or 2/5, which textbooks define for a negative base too.
    pub fn has_odd_root(&self) -> bool {
        let constant =
            |slot: Slot| match self.ops.get((slot as usize).checked_sub(1 + self.inputs)?)? {
                Op::Sum(terms) if terms.len() == 1 => terms[0].as_constant(),
                _ => None,
            };
        let is_odd_root = |power: f64| {
            power.fract() != 0.0 && [3.0, 5.0].iter().any(|order| (order * power).fract() == 0.0)
        };
        self.ops.iter().any(|op| {
            matches!(op, Op::Binary(Binary::Power, _, power) if constant(*power).is_some_and(is_odd_root))
        })
    }

    /// Whether any operation or output uses an input.
    pub fn depends_on(&self, input: usize) -> bool {
        let (slot, mut is_used) = (input as Slot + 1, false);
        self.ops.iter().for_each(|op| op.for_each_operand(|operand| is_used |= operand == slot));
        is_used || self.outputs.iter().any(|output| output.slot == slot)
    }

    /// Each sine and cosine.
    pub fn waves(&self) -> Vec<Wave> {
        let wave = |(op, slot): (&Op, Slot)| {
            let (argument, crest) = match *op {
                Op::Unary(Unary::Sin, argument) => (argument, std::f64::consts::FRAC_PI_2),
                Op::Unary(Unary::Cos, argument) => (argument, 0.0),
                _ => return None,
            };
            Some(Wave { argument, crest, harmonic: if self.loses_sign(slot) { 2.0 } else { 1.0 } })
        };
        self.ops.iter().zip(self.inputs as Slot + 1..).filter_map(wave).collect()
    }

    /// Whether a slot, or a product that holds it, is squared or made positive.
    fn loses_sign(&self, slot: Slot) -> bool {
        let mut holders = vec![slot];
        for (op, own) in self.ops.iter().zip(self.inputs as Slot + 1..) {
            let holds = |operand: &Slot| holders.contains(operand);
            match op {
                Op::Binary(Binary::Multiply, a, b) if holds(a) && holds(b) => return true,
                Op::Unary(Unary::Abs, a) if holds(a) => return true,
                Op::Binary(Binary::Multiply | Binary::Divide, a, b) if holds(a) || holds(b) => {
                    holders.push(own)
                }
                Op::Sum(terms) if terms.len() == 1 && holds(&terms[0].slot) => holders.push(own),
                _ => {}
            }
        }
        false
    }

    /// The inputs from `first_column` on are columns.
    pub fn shifts(&self, first_column: usize) -> Vec<Shift> {
        let supports = self.supports(MOST_INPUTS);
        let is_of_columns = |slot: Slot| {
            supports[slot as usize]
                .as_ref()
                .and_then(|(inputs, _)| inputs.first())
                .is_some_and(|&first| first >= first_column)
        };
        let mut shifts = Vec::new();
        for op in &self.ops {
            let Op::Sum(terms) = op else { continue };
            let Some(data) = terms.iter().find(|term| is_of_columns(term.slot)) else { continue };
            let parameters =
                terms.iter().filter(|term| (1..=first_column).contains(&(term.slot as usize)));
            shifts.extend(parameters.map(|own| Shift {
                input: own.slot as usize - 1,
                slot: data.slot,
                factor: -data.weight() / own.weight(),
            }));
        }
        shifts
    }

    /// The terms of the sum that is `output`, and then those of each other sum in it. Sums within a sum
    /// are spread out.
    pub fn sums(&self, output: usize) -> Vec<Vec<Addend>> {
        /// Sums that use each other twice over could spread out without end.
        const MOST_TERMS: usize = 10_000;
        let (supports, output) = (self.supports(MOST_INPUTS), &self.outputs[output]);
        let mut roots = vec![output.slot];
        for index in output.runs.iter().flat_map(|run| run.clone().rev()) {
            let op = &self.ops[index as usize];
            let mut note = |slot: Slot| {
                roots.extend(matches!(self.op(slot), Some(Op::Sum(_))).then_some(slot))
            };
            if !matches!(op, Op::Sum(_)) {
                op.for_each_operand(&mut note);
            }
        }
        let spread = |root: Slot| {
            let (mut addends, mut open, mut room) = (Vec::new(), vec![(1.0, root)], 0..MOST_TERMS);
            while let Some((weight, slot)) = open.pop() {
                match self.op(slot).zip(room.next()) {
                    Some((Op::Sum(terms), _)) => open
                        .extend(terms.iter().rev().map(|term| (weight * term.weight(), term.slot))),
                    _ => {
                        let inputs = supports[slot as usize]
                            .as_ref()
                            .map_or(Vec::new(), |(inputs, _)| inputs.to_vec());
                        addends.push(Addend { weight, slot, inputs });
                    }
                }
            }
            addends
        };
        roots.into_iter().take(MOST_TERMS).map(spread).collect()
    }
}
