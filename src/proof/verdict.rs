//! What has been proved so far.

use serde::{Deserialize, Serialize};

use super::{Frontier, Interval, Target};

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Status {
    /// Every optimum that ties for best lies in a region.
    Complete,
    /// Nothing is better than the best by more than a tolerance.
    Value,
    #[default]
    None,
}

/// A small box around an optimum.
#[derive(Clone, Debug)]
pub struct Region {
    pub sides: Vec<Interval>,
    /// Whether it is proved to hold exactly one root.
    pub is_unique: bool,
}

impl Region {
    pub fn holds(&self, sides: &[Interval]) -> bool {
        sides.iter().zip(&self.sides).all(|(side, own)| side.is_within(*own))
    }
}

#[derive(Clone, Debug, Default)]
pub struct Proof {
    pub status: Status,
    /// No feasible point is lower.
    pub bound: Option<f64>,
    /// The lowest few boxes that are not ruled out.
    pub open: Vec<Vec<Interval>>,
    /// Whether those are all that is left, and are too small to split.
    pub has_only_specks: bool,
    pub boxes: u64,
    /// For each of the listed points, its region.
    pub regions: Vec<Option<Region>>,
}

impl Frontier {
    /// After [`Self::aim_at`] this target. `listed` are the points that users are given as best.
    pub fn verdict(&self, target: &Target, listed: &[&[f64]]) -> Proof {
        const MOST_OPEN: usize = 5;
        let place_of = |point: &&[f64]| {
            target.region_of(&point.iter().map(|&x| Interval::point(x)).collect::<Vec<_>>())
        };
        let places: Vec<Option<usize>> = listed.iter().map(place_of).collect();
        let mut is_listed = vec![false; target.regions.len()];
        places.iter().flatten().for_each(|&place| is_listed[place] = true);
        let unlisted = self
            .enclosed
            .iter()
            .filter(|node| target.region_of(&node.sides).is_none_or(|place| !is_listed[place]));
        let mut open: Vec<_> =
            self.open().chain(unlisted).filter(|node| node.bound <= target.cut).collect();
        open.sort_unstable_by(|a, b| b.cmp(a));
        let bound = open
            .iter()
            .copied()
            .chain(&self.enclosed)
            .map(|node| node.bound)
            .fold(target.value.min(target.cut), f64::min);
        let status = match open.is_empty() {
            true if places.iter().all(Option::is_some) => Status::Complete,
            _ if bound >= target.floor() && target.value <= target.cut => Status::Value,
            _ => Status::None,
        };
        Proof {
            status,
            bound: Some(bound).filter(|bound| bound.is_finite()),
            open: open.iter().take(MOST_OPEN).map(|node| node.sides.clone()).collect(),
            has_only_specks: self.waiting() == 0
                && (1..=MOST_OPEN).contains(&open.len())
                && open.len() == self.open().count()
                && places.iter().all(Option::is_some),
            boxes: self.boxes,
            regions: places.into_iter().map(|place| Some(target.regions[place?].clone())).collect(),
        }
    }
}
