//! The boxes that are not yet ruled out, and the rounds that work through them.

use std::cmp::Ordering;
use std::collections::BinaryHeap;

use serde::{Deserialize, Serialize};

use super::examine::{Examiner, middle};
use super::{Interval, Prover, Target};

/// The lowest boxes go first while they take up to so many intervals. Past that the latest do, which
/// leaves ever fewer.
const MOST_QUEUED_SIDES: usize = 2_000_000;
/// The proof is given up when so many boxes are too small to split.
const MOST_STUCK: usize = 1_000;

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
pub struct Node {
    /// No feasible point in the box is lower.
    pub bound: f64,
    pub sides: Vec<Interval>,
}

impl Eq for Node {}

impl Ord for Node {
    /// The lowest bound is the greatest, so that a heap gives it first. Of equal ones it is the smallest
    /// box, so that one of them is taken to its end.
    fn cmp(&self, other: &Self) -> Ordering {
        let size = |node: &Self| node.sides.iter().map(|side| side.width()).sum::<f64>();
        let by_sides = || {
            other
                .sides
                .iter()
                .zip(&self.sides)
                .map(|(a, b)| a.low.total_cmp(&b.low))
                .fold(Ordering::Equal, Ordering::then)
        };
        other
            .bound
            .total_cmp(&self.bound)
            .then_with(|| size(other).total_cmp(&size(self)))
            .then_with(by_sides)
    }
}

impl PartialOrd for Node {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

/// A place where the search may find an optimum that it lacks.
#[derive(Clone, Deserialize, Serialize)]
pub struct Lead {
    pub point: Vec<f64>,
    /// The box that it came from.
    pub sides: Vec<Interval>,
    /// The value there is no higher.
    value: f64,
    rounding: f64,
}

#[derive(Default, Deserialize, Serialize)]
pub struct Frontier {
    has_begun: bool,
    queue: BinaryHeap<Node>,
    overflow: Vec<Node>,
    /// Those that cannot be split, and those that lie in the region of a known optimum.
    stuck: Vec<Node>,
    pub(super) enclosed: Vec<Node>,
    /// The leads that were not surely better than the best.
    tried: Vec<Vec<f64>>,
    pub boxes: u64,
    /// Roughly the arithmetic operations so far.
    pub work: u64,
}

/// What one thread makes of one box.
#[derive(Default)]
struct Harvest {
    left: Vec<Node>,
    stuck: Vec<Node>,
    enclosed: Vec<Node>,
    lead: Option<Lead>,
    boxes: u64,
    work: u64,
}

impl Frontier {
    /// The boxes that may hold an optimum which is not known.
    pub fn open(&self) -> impl Iterator<Item = &Node> {
        self.queue.iter().chain(&self.overflow).chain(&self.stuck)
    }

    pub fn has_begun(&self) -> bool {
        self.has_begun
    }

    /// How many boxes wait their turn.
    pub fn waiting(&self) -> usize {
        self.queue.len() + self.overflow.len()
    }

    /// Takes in a new target: boxes that it rules out or encloses are closed, and any that it has let go of
    /// are opened again.
    pub fn aim_at(&mut self, prover: &Prover, target: &Target) {
        if !std::mem::replace(&mut self.has_begun, true) {
            self.queue.push(Node { bound: f64::NEG_INFINITY, sides: prover.whole.clone() });
        }
        let closed = [std::mem::take(&mut self.enclosed), std::mem::take(&mut self.stuck)];
        for (nodes, was_stuck) in closed.into_iter().zip([false, true]) {
            for node in nodes.into_iter().filter(|node| node.bound <= target.cut) {
                match target.encloses(&node) {
                    true => self.enclosed.push(node),
                    false if was_stuck => self.stuck.push(node),
                    false => self.queue.push(node),
                }
            }
        }
        self.drop_settled(target);
    }

    fn drop_settled(&mut self, target: &Target) {
        if self.queue.peek().is_some_and(|lowest| lowest.bound > target.cut) {
            self.queue.clear();
        }
    }

    pub fn is_complete(&self) -> bool {
        self.has_begun && self.open().next().is_none()
    }

    /// Whether further rounds could prove any more.
    pub fn is_done(&self, target: &Target) -> bool {
        let is_bounded = self.overflow.is_empty()
            && self.queue.peek().is_none_or(|lowest| lowest.bound >= target.floor());
        self.has_begun
            && (self.waiting() == 0
                || self.stuck.len() >= MOST_STUCK
                || (target.has_continuum && is_bounded))
    }

    /// Examines some more boxes, with about this much work. The result does not depend on the threads.
    pub fn advance(&mut self, prover: &Prover, target: &Target, work: u64) -> Option<Lead> {
        /// A round takes up to so many boxes, and at most this share of those waiting, so that the lowest
        /// still go first.
        const MOST_TAKEN: usize = 64;
        const LARGEST_SHARE: usize = 4;
        /// Each is followed down for about this share of all the work so far.
        const DEPTH_SHARE: u64 = 512;
        let each = (self.work / DEPTH_SHARE).min(work / MOST_TAKEN as u64);
        let count = (self.waiting() / LARGEST_SHARE)
            .min((work / each.max(prover.program.work)) as usize)
            .clamp(1, MOST_TAKEN);
        // While a better value is possible, the boxes that can only tie wait.
        let is_urgent = |node: &Node| node.bound < target.floor();
        let urgency = self.queue.peek().map(is_urgent);
        let mut take = || {
            let is_due = self.queue.peek().map(is_urgent) == urgency;
            self.overflow.pop().or_else(|| is_due.then(|| self.queue.pop())?)
        };
        let taken: Vec<Node> = (0..count).map_while(|_| take()).collect();
        let harvests =
            prover.cores.map(&taken, (each * WORK_PER_OPERATION) as usize * count, |node, _| {
                self.descend(prover, target, node, each)
            });
        let mut best: Option<Lead> = None;
        for harvest in harvests {
            let has_room = self.queue.len() * prover.whole.len() < MOST_QUEUED_SIDES
                && self.overflow.is_empty();
            if has_room {
                self.queue.extend(harvest.left)
            } else {
                self.overflow.extend(harvest.left)
            }
            self.stuck.extend(harvest.stuck);
            harvest.enclosed.into_iter().for_each(|node| self.enclose(node, target));
            (self.boxes, self.work) = (self.boxes + harvest.boxes, self.work + harvest.work);
            best = best.into_iter().chain(harvest.lead).min_by(|a, b| a.value.total_cmp(&b.value));
        }
        self.drop_settled(target);
        self.tried.extend(best.iter().map(|lead| lead.point.clone()));
        best
    }

    /// Neighbours within one region are kept as one box.
    fn enclose(&mut self, node: Node, target: &Target) {
        match self
            .enclosed
            .last_mut()
            .filter(|last| target.region_of(&last.sides) == target.region_of(&node.sides))
        {
            Some(last) => {
                last.bound = last.bound.min(node.bound);
                last.sides
                    .iter_mut()
                    .zip(node.sides)
                    .for_each(|(side, other)| *side = side.hull(other));
            }
            None => self.enclosed.push(node),
        }
    }

    /// Examines a box and then its parts, depth first, until about this much work is done.
    fn descend(&self, prover: &Prover, target: &Target, node: &Node, work: u64) -> Harvest {
        /// What handling a box costs besides its tape.
        const WORK_PER_BOX: u64 = 60;
        let (mut examiner, mut harvest) = (
            Examiner::new(prover, target),
            Harvest { left: vec![node.clone()], ..Harvest::default() },
        );
        while let Some(mut node) =
            harvest.left.pop_if(|_| harvest.work <= work && harvest.lead.is_none())
        {
            let examined =
                if node.bound <= target.cut { examiner.examine(&mut node.sides) } else { None };
            harvest.boxes += 1;
            harvest.work = examiner.work() + WORK_PER_BOX * harvest.boxes;
            let Some(examined) = examined else { continue };
            node.bound = node.bound.max(examined.bound);
            if target.encloses(&node) {
                harvest.enclosed.push(node);
                continue;
            }
            let side = side_to_split(prover, &node.sides, &examined.blame);
            let lead = Lead {
                point: examined.centre,
                sides: node.sides.clone(),
                value: examined.at_centre,
                rounding: examined.rounding,
            };
            harvest.lead = Some(lead).filter(|lead| self.is_new(prover, target, lead));
            let Some(side) = side else {
                harvest.stuck.push(node);
                continue;
            };
            let (domain, whole) = (prover.problem.space.domain(side), node.sides[side]);
            let place = middle(domain, whole).min(whole.high.next_down());
            let (mut upper, mut lower) = (node.clone(), node);
            upper.sides[side].low = if prover.discrete.contains(&side) {
                domain.within(place.next_up(), whole.high).map_or(whole.high, |ends| ends.0)
            } else {
                place
            };
            lower.sides[side].high =
                domain.within(whole.low, place).map_or(whole.low, |ends| ends.1);
            harvest.left.extend([upper, lower]);
        }
        harvest
    }

    /// Whether a lead is better than the best, or its box is small and far from all that is known.
    fn is_new(&self, prover: &Prover, target: &Target, lead: &Lead) -> bool {
        /// A side is small at this share of its size.
        const SMALL: f64 = 1e-3;
        /// Boxes survive up to so many of their widths from an optimum. Each lead in vain adds to that.
        const FAR: f64 = 30.0;
        const SPARE_LEADS: usize = 30;
        /// Where rounding exceeds this share of the best value, and this much, anything may seem to tie.
        const MOST_ROUNDING: (f64, f64) = (1e-9, 1e-12);
        if lead.value < target.value - (target.cut - target.value)
            || (lead.value.is_finite() && !target.value.is_finite())
        {
            return !self.tried.contains(&lead.point)
                && self.tried.len() < SPARE_LEADS * (1 + target.known.len()) + SPARE_LEADS;
        }
        let sides = || lead.sides.iter().zip(&prover.scales);
        let width = sides()
            .map(|(side, scale)| side.width() / side.magnitude().max(*scale))
            .fold(0.0, f64::max);
        let reach = FAR * (1 + self.tried.len().saturating_sub(target.known.len())) as f64 * width;
        // Rounding makes points tie along a cusp or a very flat floor. Roots are told apart more finely.
        let reach = if target.is_root { reach } else { reach.max(SMALL) };
        let is_far = |point: &Vec<f64>| {
            sides().zip(point).any(|((side, scale), x)| {
                (side.middle() - x).abs() > reach * side.magnitude().max(*scale)
            })
        };
        width < SMALL
            && lead.rounding <= (MOST_ROUNDING.0 * target.value.abs()).max(MOST_ROUNDING.1)
            && self.tried.len() < SPARE_LEADS + 2 * target.known.len()
            && !target.has_continuum
            && self.tried.iter().chain(target.known.iter().map(|known| &known.point)).all(is_far)
    }
}

/// An operation on intervals takes as long as so many on numbers.
const WORK_PER_OPERATION: u64 = 8;

/// The side most to blame, or else the widest for its range; none if all are as narrow as can matter.
fn side_to_split(prover: &Prover, sides: &[Interval], blame: &[f64]) -> Option<usize> {
    /// Of a side's size, or of its variable's scale.
    const NARROWEST: f64 = 1e-12;
    /// The weight of the width beside the blame, so that no side is passed over for ever.
    const BY_WIDTH: f64 = 0.05;
    let share = |at: usize| {
        sides[at].width()
            / prover.whole[at]
                .width()
                .min(sides[at].magnitude().max(1.0) * prover.whole[at].width().min(1e3))
    };
    let widest = (0..sides.len()).map(share).fold(f64::MIN_POSITIVE, f64::max);
    let is_wide = |&at: &usize| {
        sides[at].width() > NARROWEST * sides[at].magnitude().max(prover.scales[at])
            || (prover.discrete.contains(&at) && !sides[at].is_point())
    };
    let score = |at: &usize| blame[*at] + BY_WIDTH * share(*at) / widest;
    (0..sides.len()).filter(is_wide).max_by(|a, b| score(a).total_cmp(&score(b)))
}
