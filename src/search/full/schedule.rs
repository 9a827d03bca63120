//! Shares the effort among the kinds of epoch, and knows when more search stops paying.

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
    /// The same around an isolated lesser optimum.
    Scout,
    /// Not an epoch: finishes lesser optima that were given up.
    Polish,
}

#[derive(Default, Deserialize, Serialize)]
pub struct Schedule {
    /// By kind: evaluations asked for, a gradient counting as two more.
    effort: [Cell<f64>; 5],
    /// By kind: its effort when it last found something.
    paid_at: [Cell<f64>; 5],
    /// By kind: its share of the recent finds.
    merit: [Cell<f64>; 5],
    /// The total effort when any kind last did.
    last_find: Cell<f64>,
}

impl Schedule {
    pub fn account(&self, kind: Kind) -> &Cell<f64> {
        &self.effort[kind as usize]
    }

    pub fn total(&self) -> f64 {
        self.effort.iter().map(Cell::get).sum()
    }

    pub fn credit(&self, kind: Kind) {
        self.paid_at[kind as usize].set(self.account(kind).get());
        self.last_find.set(self.total());
        let fade = crate::knob("MF", 0.15);
        self.merit.iter().for_each(|merit| merit.update(|merit| merit * (1.0 - fade)));
        self.merit[kind as usize].update(|merit| merit + fade);
    }

    /// The effort that `kind` has spent since it last found something.
    pub fn drought(&self, kind: Kind) -> f64 {
        self.account(kind).get() - self.paid_at[kind as usize].get()
    }

    /// The kind with the shortest drought for its share, counting a start-up cost. A kind that pays
    /// thus goes on until it has been as unlucky as the others.
    pub fn choose(&self, offers: &[(Kind, f64, f64)]) -> Kind {
        // A kind's past counts for less as the wait for the next find grows.
        let trust = crate::knob("MB", 8.0)
            * (self.last_find.get() / self.total().max(1.0)).powf(crate::knob("MP", 1.0));
        let turn = |&(kind, share, start_up): &(Kind, f64, f64)| {
            (self.drought(kind) + start_up)
                / (share
                    * (1.0
                        + trust
                            * (self.merit[kind as usize].get()
                                + if kind == Kind::Inherit {
                                    crate::knob("MI", 0.0)
                                } else {
                                    0.0
                                })
                            .powf(crate::knob("ME", 2.0))))
        };
        let open = offers.iter().filter(|offer| offer.1 > 0.0);
        open.min_by(|a, b| turn(a).total_cmp(&turn(b))).map_or(Kind::Survey, |offer| offer.0)
    }

    /// Whether nothing has turned up for `patience`, and for twice as long as the finds took.
    pub fn is_settled(&self, patience: f64) -> bool {
        self.total() - self.last_find.get() >= patience.max(2.0 * self.last_find.get())
    }
}
