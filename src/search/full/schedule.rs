//! Shares the effort among the kinds of epoch and move, and knows when more search stops paying.

use std::cell::Cell;

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    /// Fresh chromosomes over the whole box.
    Survey,
    /// Optima written back as chromosomes, and recombined.
    Inherit,
    /// A cloud that travels down the funnel around the best optimum.
    Funnel,
    /// Not an epoch: a hop from an isolated lesser optimum.
    Scout,
    /// Not an epoch: searches along each axis from the best optimum.
    Scan,
    /// Not an epoch: finishes lesser optima that were given up.
    Polish,
}

/// What the shares depend on.
pub struct Situation {
    pub axes: usize,
    pub has_gradients: bool,
    pub is_discrete: bool,
    pub is_fit: bool,
    /// The effort of one step of refinement.
    pub step: f64,
    /// Entries of the archive.
    pub basins: usize,
    /// Those that tie for best.
    pub tied: usize,
}

/// Effort is evaluations asked for, with a gradient counting as two more.
#[derive(Default, Deserialize, Serialize)]
struct Record {
    effort: Cell<f64>,
    /// Its effort when it last found something.
    paid_at: Cell<f64>,
    /// Its share of the recent finds.
    merit: Cell<f64>,
    busy: Cell<bool>,
}

#[derive(Default, Deserialize, Serialize)]
pub struct Schedule {
    /// By kind.
    records: [Record; 6],
    /// The total effort at the last find.
    last_find: Cell<f64>,
}

impl Schedule {
    pub fn account(&self, kind: Kind) -> &Cell<f64> {
        &self.records[kind as usize].effort
    }

    /// Set while one of a kind is under way that a second would only repeat.
    pub fn busy(&self, kind: Kind) -> &Cell<bool> {
        &self.records[kind as usize].busy
    }

    pub fn total(&self) -> f64 {
        self.records.iter().map(|record| record.effort.get()).sum()
    }

    pub fn credit(&self, kind: Kind) {
        const FADE: f64 = 0.15;
        let finder = &self.records[kind as usize];
        finder.paid_at.set(finder.effort.get());
        self.last_find.set(self.total());
        // A survey is the first to find things on any landscape, so its finds say nothing.
        if kind != Kind::Survey {
            self.records
                .iter()
                .for_each(|record| record.merit.update(|merit| merit * (1.0 - FADE)));
            finder.merit.update(|merit| merit + FADE);
        }
    }

    pub fn has_paid(&self, kind: Kind) -> bool {
        self.records[kind as usize].paid_at.get() > 0.0
    }

    /// The effort that `kind` has spent since it last found something.
    fn drought(&self, kind: Kind) -> f64 {
        self.account(kind).get() - self.records[kind as usize].paid_at.get()
    }

    /// A kind's share of the effort beside the surveys', and the drought that it starts with.
    fn terms(&self, kind: Kind, at: &Situation) -> (f64, f64) {
        let axes = at.axes as f64;
        match kind {
            _ if self.busy(kind).get() => (0.0, 1.0),
            // A survey's many descents are dear by differences, and pay only once optima tie.
            Kind::Survey if at.tied <= 1 && !at.has_gradients && at.axes > 2 => (0.5, 0.0),
            Kind::Survey => (1.0, 0.0),
            // Where recombination works at all, it soon shows.
            Kind::Inherit if at.axes > 1 && at.basins > 1 => {
                let record = &self.records[kind as usize];
                let hopeful = self.drought(kind) < 600.0 * at.step + 3.0 * record.paid_at.get();
                (if hopeful { 1.0 + 2.0 * record.merit.get() } else { 0.3 }, 6.0 * at.step)
            }
            Kind::Funnel if at.basins > 0 => {
                // In few variables a survey soon sees the whole box, and funnels can wait.
                let (share, wait) = if at.has_gradients {
                    (1.0, 8_000.0 / (axes * axes))
                } else {
                    (1.6, 330.0 / axes)
                };
                // Optima that tie are most likely global, with nothing deeper around them, and on a
                // lattice a cloud soon collapses onto a few points.
                (if at.tied > 1 || at.is_discrete { 0.1 } else { share }, wait)
            }
            // Once two optima tie, further ones are likely, and scouts are what finds the rough ones.
            Kind::Scout if at.basins > at.tied => {
                let share = if at.tied > 1 { 5.0 } else { 1.4 };
                (if at.has_gradients { 0.1 * share } else { share }, 90.0 * at.step)
            }
            // With gradients, inheritance does the same for less.
            Kind::Scan if at.basins > 0 && at.axes > 1 && !at.has_gradients && !at.is_discrete => {
                let untried = if at.tied > 1 { 0.0 } else { 0.2 };
                (if self.has_paid(kind) { 2.0 } else { untried }, 0.6 * at.step)
            }
            _ => (0.0, 1.0),
        }
    }

    /// The kind with the shortest drought for its share. A kind that pays thus goes on until it has
    /// been as unlucky as the others.
    pub fn choose(&self, at: &Situation) -> Kind {
        // Past finds count for less as the wait for the next one grows.
        let trust = 8.0 * self.last_find.get() / self.total().max(1.0);
        let turn = |&kind: &Kind| {
            let ((share, wait), merit) =
                (self.terms(kind, at), self.records[kind as usize].merit.get());
            (self.drought(kind) + wait) / (share * (1.0 + trust * merit * merit))
        };
        let kinds = [Kind::Survey, Kind::Inherit, Kind::Funnel, Kind::Scout, Kind::Scan];
        kinds.into_iter().min_by(|a, b| turn(a).total_cmp(&turn(b))).unwrap_or(Kind::Survey)
    }

    /// Whether nothing has turned up for twice as long as the finds took, and for long enough. The
    /// more basins a landscape has shown, the longer it takes to be sure of it.
    pub fn is_settled(&self, at: &Situation) -> bool {
        let axes = at.axes.min(10) as f64;
        // In a fit of many parameters most descents end where a term has vanished, and so they show
        // few basins although the best one is hard to hit.
        let caution = if at.is_fit { (0.5 * axes - 1.0).clamp(1.0, 3.0).powi(2) } else { 1.0 };
        let basins = at.basins.min(150 * at.axes).min(1_000) as f64;
        let steps = 250.0 * (1.0 + axes) * caution + 100.0 * basins;
        let patience = steps * at.step * if at.is_discrete { 1.5 } else { 1.0 };
        self.total() - self.last_find.get() >= patience.max(2.0 * self.last_find.get())
    }
}
