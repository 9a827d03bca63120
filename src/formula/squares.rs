//! Reads from a tape whether its value is a sum of squares, and of what.

use super::operation::Binary;
use super::tape::{Op, Slot};

/// The slots whose squares, with weights of one sign, add up to `value` less a constant, each with the size
/// of its weight (NaN for a higher power); and that sign. `first` is the slot of the first operation.
pub fn find(ops: &[Op], first: usize, value: Slot) -> Option<(Vec<(Slot, f64)>, f64)> {
    let op = |slot: Slot| ops.get((slot as usize).checked_sub(first)?);
    let constant = |slot: Slot| match op(slot) {
        Some(Op::Sum(terms)) if terms.len() == 1 => terms[0].as_constant(),
        _ => None,
    };
    // A slot's weight is complete once all the later slots have passed theirs down.
    let mut weights = vec![0.0; value as usize + 1];
    weights[value as usize] = 1.0;
    let (mut residuals, mut sign) = (Vec::new(), None);
    for slot in (1..=value).rev() {
        let weight: f64 = weights[slot as usize];
        match op(slot) {
            _ if weight == 0.0 => {}
            Some(Op::Sum(terms)) => {
                terms.iter().for_each(|term| weights[term.slot as usize] += weight * term.weight());
            }
            Some(&Op::Binary(Binary::Divide, a, b)) => weights[a as usize] += weight / constant(b)?,
            Some(&Op::Binary(Binary::Multiply, mut root, b))
                if root == b && *sign.get_or_insert(weight.signum()) == weight.signum() =>
            {
                // A fourth power vanishes where its base does, and that root is a simple one.
                while let Some(&Op::Binary(Binary::Multiply, a, b)) = op(root)
                    && a == b
                {
                    root = a;
                }
                residuals.push((root, if root == b { weight.abs() } else { f64::NAN }));
            }
            _ => return None,
        }
    }
    Some((residuals, sign?))
}
