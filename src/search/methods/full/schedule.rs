//! Shares the effort among moves, by what each claims and by how long it has gone without a find.
//!
//! A find is a new optimum that the user wants, or a better best one. Effort is points asked for,
//! with a gradient counting as two more.

use std::cell::Cell;

use serde::{Deserialize, Serialize};

/// The weight of the latest find in a move's `find_share`. More follows a change of landscape sooner,
/// and trusts luck more.
const LATEST_FIND_WEIGHT: f64 = 0.15;
/// A move that has made all the recent finds gets up to so many more shares. More exploits a move
/// that works, and starves the one that would find the rest.
const MOST_BONUS: f64 = 8.0;

/// A find forgives all but this share of a move's effort, so that an endless trickle of small finds
/// cannot starve the others.
const UNFORGIVEN_SHARE: f64 = 0.03;

/// What a move asks of the schedule.
#[derive(Clone, Copy)]
pub struct Claim {
    /// Its part of the effort, where a survey's is 1.
    pub share: f64,
    /// Effort that counts as spent in vain already, so that other moves go first.
    pub handicap: f64,
}

/// What one move has spent and found.
#[derive(Default, Deserialize, Serialize)]
pub struct Account {
    pub effort: Cell<f64>,
    /// Its effort when it last made a find.
    effort_at_find: Cell<f64>,
    /// Its share of the recent finds, from 0 to 1.
    find_share: Cell<f64>,
}

impl Account {
    pub fn effort_at_find(&self) -> f64 {
        self.effort_at_find.get()
    }

    pub fn find_share(&self) -> f64 {
        self.find_share.get()
    }

    pub fn has_found(&self) -> bool {
        self.effort_at_find() > 0.0
    }

    pub fn effort_since_find(&self) -> f64 {
        self.effort.get() - self.effort_at_find()
    }
}

#[derive(Deserialize, Serialize)]
pub struct Schedule {
    accounts: Vec<Account>,
    /// The total effort at the last find.
    effort_at_find: Cell<f64>,
}

impl Schedule {
    /// The account that is the first to find things on any landscape, so that its finds say nothing
    /// about which move suits this one.
    pub const BASELINE: usize = 0;

    pub fn new(accounts: usize) -> Self {
        let accounts = (0..accounts).map(|_| Account::default()).collect();
        Self { accounts, effort_at_find: Cell::new(0.0) }
    }

    pub fn account(&self, index: usize) -> &Account {
        &self.accounts[index]
    }

    pub fn effort(&self) -> f64 {
        self.accounts.iter().map(|account| account.effort.get()).sum()
    }

    pub fn effort_at_find(&self) -> f64 {
        self.effort_at_find.get()
    }

    /// Notes a find by the move with this account.
    pub fn credit(&self, index: usize) {
        let finder = &self.accounts[index];
        finder.effort_at_find.set(finder.effort.get());
        self.effort_at_find.set(self.effort());
        if index != Self::BASELINE {
            for account in &self.accounts {
                account.find_share.update(|find_share| find_share * (1.0 - LATEST_FIND_WEIGHT));
            }
            finder.find_share.update(|find_share| find_share + LATEST_FIND_WEIGHT);
        }
    }

    /// Given a claim or none for each account in turn, the one that has spent least since its last
    /// find, for its share. A move that pays thus goes on until it has been as unlucky as the others.
    pub fn choose(&self, claims: impl Iterator<Item = Option<Claim>>) -> usize {
        // Past finds count for less as the wait for the next one grows.
        let bonus = MOST_BONUS * self.effort_at_find() / self.effort().max(1.0);
        let turn = |(index, claim): (usize, Option<Claim>)| {
            let (Claim { share, handicap }, account) = (claim?, &self.accounts[index]);
            let favour = 1.0 + bonus * account.find_share() * account.find_share();
            let unforgiven = UNFORGIVEN_SHARE * account.effort_at_find();
            Some((index, ((account.effort_since_find() + handicap) / favour + unforgiven) / share))
        };
        let first = claims.enumerate().filter_map(turn).min_by(|a, b| a.1.total_cmp(&b.1));
        first.map_or(Self::BASELINE, |(index, _)| index)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Plays turns of effort 1, in which only `finder` makes finds. Returns each account's effort.
    fn play(claims: [Option<Claim>; 3], turns: usize, finder: Option<usize>) -> [f64; 3] {
        let schedule = Schedule::new(3);
        for _ in 0..turns {
            let chosen = schedule.choose(claims.into_iter());
            schedule.account(chosen).effort.update(|effort| effort + 1.0);
            finder.filter(|&finder| finder == chosen).inspect(|_| schedule.credit(chosen));
        }
        [0, 1, 2].map(|index| schedule.account(index).effort.get())
    }

    fn claim(share: f64, handicap: f64) -> Option<Claim> {
        Some(Claim { share, handicap })
    }

    #[test]
    fn without_finds_the_effort_follows_the_shares() {
        assert_eq!(play([claim(1.0, 0.0), claim(3.0, 0.0), None], 400, None), [100.0, 300.0, 0.0]);
    }

    #[test]
    fn a_handicap_lets_the_others_go_first() {
        assert_eq!(play([claim(1.0, 0.0), None, claim(1.0, 50.0)], 70, None), [60.0, 0.0, 10.0]);
    }

    #[test]
    fn a_move_that_keeps_finding_gets_most_turns() {
        assert_eq!(play([claim(1.0, 0.0); 3], 100, Some(1)), [3.0, 94.0, 3.0]);
    }
}
