//! Examines one box: rules it out, or narrows it, bounds its values and picks where to split it.

use super::sweep::Sweep;
use super::{Interval, Prover, Target, functions, newton};
use crate::formula::Slot;
use crate::problem::{Constraint, Domain};

/// A box is examined again, and not split, once the widest loss of any side leaves this share.
const WORTH_REPEATING: f64 = 0.6;
const MOST_REPEATS: usize = 6;

/// What is known of a box that may hold a point as good as the best.
pub struct Examined {
    /// No feasible point in it is lower.
    pub bound: f64,
    /// The value at its centre is no higher. It is infinite unless that point is surely feasible.
    pub at_centre: f64,
    /// How far rounding may have moved that value.
    pub rounding: f64,
    pub centre: Vec<f64>,
    /// For each side, how much of the doubt it causes.
    pub blame: Vec<f64>,
}

pub struct Examiner<'a> {
    prover: &'a Prover,
    target: &'a Target,
    over: Sweep<'a>,
    at: Sweep<'a>,
}

/// A weighted sum of slots, with the values that it may have at a point worth keeping.
type Row = (Vec<(Slot, f64)>, Interval);

impl<'a> Examiner<'a> {
    pub fn new(prover: &'a Prover, target: &'a Target) -> Self {
        Self { prover, target, over: Sweep::new(&prover.program), at: Sweep::new(&prover.program) }
    }

    pub fn work(&self) -> u64 {
        self.over.work + self.at.work
    }

    fn slot(&self, output: usize) -> Slot {
        self.prover.program.tape.slot_of(output)
    }

    /// As minimized.
    fn oriented(&self, values: Interval) -> Interval {
        if self.prover.sign < 0.0 { -values } else { values }
    }

    /// Each constraint's slot, and the values at which it holds.
    fn constraints(&self) -> impl Iterator<Item = (Slot, Interval)> + use<'a> {
        let (prover, tolerances) = (self.prover, &self.target.tolerances);
        prover.problem.constraints.iter().enumerate().map(move |(index, kind)| {
            let tolerance = kind.tolerance(0.0).max(tolerances.get(index).copied().unwrap_or(0.0));
            let low = if *kind == Constraint::Inequality { f64::NEG_INFINITY } else { -tolerance };
            (prover.program.tape.slot_of(1 + index), Interval::new(low, tolerance))
        })
    }

    /// Shrinks each side to the values of its variable.
    fn snap(&self, part: &mut [Interval]) -> Option<()> {
        for &at in &self.prover.discrete {
            let (low, high) =
                self.prover.problem.space.domain(at).within(part[at].low, part[at].high)?;
            part[at] = Interval::new(low, high);
        }
        Some(())
    }

    /// Fails if the box holds no optimum that is as good as the target.
    pub fn examine(&mut self, part: &mut [Interval]) -> Option<Examined> {
        let mut turns = 0..MOST_REPEATS;
        loop {
            let widths: Vec<f64> = part.iter().map(|side| side.width()).collect();
            let examined = self.examine_once(part)?;
            self.snap(part)?;
            let has_shrunk = part
                .iter()
                .zip(widths)
                .any(|(side, before)| side.width() < WORTH_REPEATING * before);
            if !has_shrunk || turns.next().is_none() || self.target.region_of(part).is_some() {
                return Some(examined);
            }
        }
    }

    fn examine_once(&mut self, part: &mut [Interval]) -> Option<Examined> {
        let (value, cut, sign) = (self.slot(0), self.target.cut, self.prover.sign);
        let wanted = Interval::new(f64::NEG_INFINITY, cut);
        let widths: Vec<f64> = part.iter().map(|side| side.width()).collect();
        self.over.run(part);
        let roots = self
            .prover
            .residuals
            .iter()
            .filter(|_| self.prover.problem.seeks_roots)
            .map(|&slot| (slot, Interval::ZERO));
        self.over.narrow(
            [(value, self.oriented(wanted))].into_iter().chain(self.constraints()).chain(roots),
            part,
        )?;
        self.snap(part)?;
        let residuals: Vec<(Slot, Interval)> = self
            .prover
            .residuals
            .iter()
            .filter(|_| self.target.is_root)
            .map(|&slot| (slot, self.over.narrowed(slot)))
            .collect();
        let mut bound = self.oriented(self.over.narrowed(value)).low;
        // The slopes over the box before it was narrowed hold too, but are less sharp.
        if part.iter().zip(&widths).any(|(side, before)| side.width() < WORTH_REPEATING * before) {
            self.over.run(part);
        }

        let centre: Vec<f64> = part
            .iter()
            .enumerate()
            .map(|(at, side)| middle(self.prover.problem.space.domain(at), *side))
            .collect();
        let point: Vec<Interval> = centre.iter().map(|&x| Interval::point(x)).collect();
        self.at.run(&point);
        let is_feasible = self.at.is_continuous(value)
            && self.constraints().all(|(slot, range)| {
                self.at.is_continuous(slot) && self.at.value(slot).is_within(range)
            });
        let at_centre =
            if is_feasible { self.oriented(self.at.value(value)).high } else { f64::INFINITY };
        let (rounding, mut blame) = (self.at.value(value).width(), vec![0.0; part.len()]);
        if self.target.is_root {
            for row in residuals.iter().map(|&(slot, range)| (vec![(slot, 1.0)], range)) {
                self.by_slopes(&row, &point, part, &mut blame)?;
            }
            newton::step(&residuals, (&mut self.over, &self.at), &point, part)?;
            return Some(Examined { bound, at_centre, rounding, centre, blame });
        }

        let in_doubt = |&(slot, range): &(Slot, Interval)| {
            !(self.over.is_continuous(slot) && self.over.value(slot).widened(1.0).is_within(range))
        };
        let in_doubt: Vec<(usize, (Slot, Interval))> =
            self.constraints().enumerate().filter(|(_, constraint)| in_doubt(constraint)).collect();
        // A side along which a step one way gains, and keeps every constraint, has no optimum inside.
        let mut ways: Vec<[bool; 2]> = vec![[false; 2]; part.len()];
        if let Some((values, slopes)) =
            self.by_slopes(&(vec![(value, sign)], wanted), &point, part, &mut blame)?
        {
            bound = bound.max(values.low);
            ways = slopes.iter().map(|slope| [slope.low > 0.0, slope.high < 0.0]).collect();
        }
        let mut lagrangian: Row = (vec![(value, sign)], wanted);
        let mut slack = Interval::ZERO;
        for &(index, (slot, range)) in &in_doubt {
            let slopes = self
                .by_slopes(&(vec![(slot, 1.0)], range), &point, part, &mut blame)?
                .map(|(_, slopes)| slopes);
            for (at, ways) in ways.iter_mut().enumerate() {
                let slope = slopes.as_ref().map_or(Interval::ALL, |slopes| slopes[at]);
                let (is_unmoved, is_one_sided) =
                    (!self.prover.is_used_by[index][at], range.low == f64::NEG_INFINITY);
                ways[0] &= is_unmoved || (is_one_sided && slope.low > 0.0);
                ways[1] &= is_unmoved || (is_one_sided && slope.high < 0.0);
            }
            let multiplier = self
                .target
                .nearest(&centre)
                .and_then(|known| known.multipliers.get(index))
                .copied()
                .unwrap_or(0.0);
            if slopes.is_some() && multiplier.is_normal() && (multiplier > 0.0 || range.is_finite())
            {
                lagrangian.0.push((slot, multiplier));
                slack = slack + Interval::point(multiplier) * range;
            }
        }
        // Beside a constrained optimum the value and the constraints cancel, which only their sum shows.
        if lagrangian.0.len() > 1 {
            lagrangian.1 = wanted + slack;
            if let Some((values, _)) = self.by_slopes(&lagrangian, &point, part, &mut blame)? {
                bound = bound.max((values - slack).low);
            }
        }
        for (at, (side, ways)) in part.iter_mut().zip(ways).enumerate() {
            for (end, limit) in
                [(side.low, self.prover.whole[at].low), (side.high, self.prover.whole[at].high)]
                    .into_iter()
                    .zip(ways)
                    .filter_map(|(ends, gains)| gains.then_some(ends))
            {
                // A stepped variable's next value lies outside the box, where nothing is known.
                *side = (end == limit || self.prover.discrete.contains(&at))
                    .then_some(Interval::point(end))?;
            }
        }
        (bound <= cut).then_some(Examined { bound, at_centre, rounding, centre, blame })
    }

    /// The mean value form of a row: narrows the box by it, and gives the row's values and slopes unless it
    /// may be discontinuous. Fails if nothing is left.
    fn by_slopes(
        &mut self,
        (slots, range): &Row,
        centre: &[Interval],
        part: &mut [Interval],
        blame: &mut [f64],
    ) -> Option<Option<(Interval, Vec<Interval>)>> {
        if !slots
            .iter()
            .all(|&(slot, _)| self.over.is_continuous(slot) && !self.at.value(slot).is_empty())
        {
            return Some(None);
        }
        let slopes = self.over.gradient(slots.iter().copied());
        let mut sums = vec![slots.iter().fold(Interval::ZERO, |sum, &(slot, weight)| {
            sum + Interval::point(weight) * self.at.value(slot)
        })];
        let changes: Vec<Interval> =
            (0..part.len()).map(|at| slopes[at] * (part[at] - centre[at])).collect();
        changes.iter().for_each(|&change| sums.push(sums[sums.len() - 1] + change));
        let values = Some(sums[part.len()].meet(*range)).filter(|values| !values.is_empty())?;
        let (total, mut left) = (changes.iter().map(|change| change.width()).sum::<f64>(), values);
        for at in (0..part.len()).rev().filter(|&at| slopes[at] != Interval::ZERO) {
            let offset = functions::factor(part[at] - centre[at], left - sums[at], slopes[at]);
            part[at] = (!offset.is_empty())
                .then(|| part[at].meet(centre[at] + offset))
                .filter(|side| !side.is_empty())?;
            left = left - changes[at];
            blame[at] += if total.is_normal() { changes[at].width() / total } else { 0.0 };
        }
        self.over.work += 4 * part.len() as u64;
        Some(Some((values, slopes)))
    }

    /// Whether the box holds exactly one root of the residuals.
    pub fn has_one_root(&mut self, part: &[Interval]) -> bool {
        let centre: Vec<Interval> =
            part.iter().map(|side| Interval::point(side.middle())).collect();
        self.over.run(part);
        self.at.run(&centre);
        let residuals: Vec<(Slot, Interval)> =
            self.prover.residuals.iter().map(|&slot| (slot, Interval::ZERO)).collect();
        newton::step(&residuals, (&mut self.over, &self.at), &centre, &mut part.to_vec())
            == Some(true)
    }
}

/// A value of the variable within `side`: near its middle, or of a middling size if it spans many.
pub fn middle(domain: &Domain, side: Interval) -> f64 {
    /// Off centre, so that an optimum at zero or at a round number does not lie on many boxes at once.
    const SHARE: f64 = 0.487_3;
    /// Ends that differ by more than this factor are parted by size, with sizes below 1 counted as 1.
    const MANY: f64 = 1e4;
    let sizes = side.abs();
    let least = if domain.is_log() { sizes.low } else { sizes.low.max(1.0) };
    let place = match sizes.high > MANY * least || domain.is_log() {
        true => (least.sqrt() * sizes.high.sqrt()).copysign(side.middle()),
        false => side.low * (1.0 - SHARE) + side.high * SHARE,
    };
    let place = place.clamp(side.low, side.high);
    domain.within(side.low, place).map_or(side.low, |(_, last)| last)
}
