//! Chooses where to scout: at lesser optima that are far from any better one. Such a point may be
//! all that shows of a funnel whose ripples have stopped every descent.

use std::rc::Rc;

use serde::{Deserialize, Serialize};

use crate::search::archive::{Archive, Optimum};
use crate::vector::distance;

const REMEMBERED_TRIPS: usize = 400;

#[derive(Deserialize, Serialize)]
struct Trip {
    from: Vec<f64>,
    /// Where it ended, unless it led to a known optimum.
    to: Option<Vec<f64>>,
}

#[derive(Default, Deserialize, Serialize)]
pub struct Scouting {
    trips: Vec<Trip>,
}

/// A lesser optimum to set out from.
pub struct Site {
    pub anchor: Rc<Optimum>,
    /// The distance to the nearest better optimum.
    pub isolation: f64,
    /// Earlier trips that ended nearby.
    pub returns: usize,
}

impl Scouting {
    pub fn record(&mut self, from: &[f64], to: Option<&[f64]>) {
        if self.trips.len() == REMEMBERED_TRIPS {
            self.trips.remove(0);
        }
        self.trips.push(Trip { from: from.into(), to: to.map(Vec::from) });
    }

    /// Works out an entry's interest afresh. It can only fall, so the stored one is a bound.
    fn assess(&self, archive: &Archive, anchor: &Rc<Optimum>) -> Site {
        let better =
            archive.nearest(anchor.position(), f64::INFINITY, |other| other.level < anchor.level);
        let isolation = better.map_or(0.0, |(_, _, gap)| gap);
        let near = |place: &Vec<f64>| distance(place, anchor.position()) < 0.3 * isolation;
        let returns = self.trips.iter().filter(|trip| trip.to.as_ref().is_some_and(near)).count();
        let departures = self
            .trips
            .iter()
            .filter(|trip| near(&trip.from) && !trip.to.as_ref().is_some_and(near));
        // A trip that led elsewhere says more against a site than one that came back.
        let visits = returns as f64 + 3.0 * departures.count() as f64;
        anchor.interest.set(isolation / (1.0 + visits));
        Site { anchor: anchor.clone(), isolation, returns }
    }

    /// The most interesting entry below the `tied` best, with a leaning to good ones.
    pub fn choose(&self, archive: &Archive, tied: usize) -> Option<Site> {
        let entries: Vec<&Rc<Optimum>> =
            archive.ranked().skip(tied).map(|(_, entry)| entry).collect();
        let shortfall = |entry: &Optimum| {
            archive.best().map_or(0.0, |best| entry.level.value - best.level.value).abs()
        };
        let typical = shortfall(entries.get(entries.len() / 2)?).max(f64::MIN_POSITIVE);
        let standings: Vec<f64> = entries
            .iter()
            .map(|entry| (shortfall(entry) / typical).clamp(0.01, 1e3).powf(-0.5))
            .collect();
        let promise = |rank: usize| entries[rank].interest.get() * standings[rank];
        let mut order: Vec<usize> = (0..entries.len()).collect();
        order.sort_by(|&a, &b| promise(b).total_cmp(&promise(a)));
        let mut choice = (0.0, None);
        for rank in order {
            if promise(rank) <= choice.0 {
                break;
            }
            let site = self.assess(archive, entries[rank]);
            if promise(rank) > choice.0 {
                choice = (promise(rank), Some(site));
            }
        }
        choice.1
    }

    /// Forgets the least interesting half of the entries below the best `kept`.
    pub fn prune(&self, archive: &mut Archive, kept: usize) {
        let interest = |(id, entry)| (self.assess(archive, entry).anchor.interest.get(), id);
        let mut entries: Vec<_> = archive.ranked().skip(kept).map(interest).collect();
        entries.sort_by(|a, b| a.0.total_cmp(&b.0));
        entries[..entries.len() / 2].iter().for_each(|&(_, id)| archive.remove(id));
    }
}
