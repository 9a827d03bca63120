//! Reads from a tape which inputs belong together: those that share a term.

use std::collections::BTreeMap;
use std::rc::Rc;

use super::tape::{Op, Slot, Tape};

/// A term in more inputs than this, or in more than half of them, is taken apart.
const MOST_INPUTS: usize = 32;
/// A term with less than this share of the work of each of its inputs' main terms only couples them.
const COUPLING_WORK: f64 = 0.25;

/// The inputs that a slot depends on, unless they are too many, and the operations that it takes.
type Support = Option<(Rc<[usize]>, f64)>;

impl Tape {
    /// Each term's inputs, unless terms overlap too much to be tried one by one; and the inputs that
    /// only ever appear together, such as an atom's coordinates.
    pub fn groups(&self) -> Vec<Vec<usize>> {
        let terms = self.terms();
        let mut heaviest = vec![0.0; self.inputs];
        for (inputs, &work) in &terms {
            inputs.iter().for_each(|&input| heaviest[input] = work.max(heaviest[input]));
        }
        let is_main = |(inputs, work): &(Rc<[usize]>, f64)| {
            inputs.iter().any(|&input| *work >= COUPLING_WORK * heaviest[input])
        };
        let mut groups: Vec<Vec<usize>> =
            terms.into_iter().filter(is_main).map(|(inputs, _)| inputs.to_vec()).collect();
        let mut memberships = vec![Vec::new(); self.inputs];
        for (index, group) in groups.iter().enumerate() {
            group.iter().for_each(|&input| memberships[input].push(index));
        }
        let mut inseparable: BTreeMap<Vec<usize>, Vec<usize>> = BTreeMap::new();
        for (input, terms) in
            memberships.into_iter().enumerate().filter(|(_, terms)| !terms.is_empty())
        {
            inseparable.entry(terms).or_default().push(input);
        }
        if groups.len() > self.inputs {
            groups.clear();
        }
        groups.extend(inseparable.into_values());
        groups.sort();
        groups.dedup();
        groups
    }

    /// For each set of inputs, the work of the terms that depend on just those.
    fn terms(&self) -> BTreeMap<Rc<[usize]>, f64> {
        let (supports, first) = (self.supports(MOST_INPUTS.min(self.inputs / 2)), 1 + self.inputs);
        let mut is_reached = vec![false; self.slots()];
        self.outputs.iter().for_each(|output| is_reached[output.slot as usize] = true);
        let mut terms = BTreeMap::new();
        for (index, op) in self.ops.iter().enumerate().rev() {
            match (&supports[first + index], op) {
                _ if !is_reached[first + index] => {}
                (None, _) | (_, Op::Sum(_)) => {
                    op.for_each_operand(|slot| is_reached[slot as usize] = true)
                }
                (Some((inputs, work)), _) => *terms.entry(inputs.clone()).or_default() += work,
            }
        }
        terms
    }

    /// For each slot. More inputs than `most` are too many.
    pub(super) fn supports(&self, most: usize) -> Vec<Support> {
        let inputs = (0..self.inputs).map(|input| Some((Rc::from([input]), 0.0)));
        let mut supports: Vec<Support> =
            [Some((Rc::from([]), 0.0))].into_iter().chain(inputs).collect();
        for op in &self.ops {
            let mut union = Some((Vec::new(), op.work() as f64));
            op.for_each_operand(|slot: Slot| {
                union = union.take().zip(supports[slot as usize].as_ref()).and_then(
                    |((mut all, work), own)| {
                        own.0.iter().for_each(|input| {
                            all.binary_search(input)
                                .map_err(|place| all.insert(place, *input))
                                .ok();
                        });
                        (all.len() <= most).then_some((all, work + own.1))
                    },
                );
            });
            supports.push(union.map(|(inputs, work)| (inputs.into(), work)));
        }
        supports
    }
}
