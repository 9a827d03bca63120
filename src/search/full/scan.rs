//! Scans: a global search along each axis in turn, from the best optimum. Where variables hardly
//! interact, this settles each for a few dozen evaluations.

use std::rc::Rc;

use rand::RngExt;
use rand::seq::SliceRandom;

use super::Explorer;
use crate::problem::Sample;
use crate::search::refine::Brief;
use crate::vector::{quantile, ranking};

const ROUNDS: usize = 10;
const SPLITS: usize = 6;
/// A better point nearer than this is in the same basin.
const NEAR: f64 = 0.005;

impl Explorer<'_> {
    pub async fn scan(self) {
        let Some(best) = self.full.archive.borrow().best().cloned() else { return };
        let busy = self.full.schedule.busy(self.kind);
        busy.set(true);
        let mut axes: Vec<usize> = (0..self.probe.axes()).collect();
        axes.shuffle(&mut *self.probe.rng());
        // Where variables do interact, a few axes are enough to show it.
        let mut patience = if self.full.schedule.has_paid(self.kind) { axes.len() } else { 3 };
        let mut here = best.sample.clone();
        while let Some(axis) = axes.pop().filter(|_| patience > 0) {
            match self.scan_axis(&here, axis).await {
                Some(better) => (here, patience) = (better, patience + 2),
                None => patience -= 1,
            }
        }
        if !Rc::ptr_eq(&here, &best.sample) {
            self.refine(here, Brief { softness: best.softness, ..self.brief(NEAR) }).await;
        }
        busy.set(false);
    }

    /// A better point on the line through `here`, in another basin.
    async fn scan_axis(self, here: &Rc<Sample>, axis: usize) -> Option<Rc<Sample>> {
        let (bounds, phase) = (&self.probe.space().axes()[axis], self.probe.rng().random::<f64>());
        let evenly = (0..2 * SPLITS).map(|k| bounds.low + (k as f64 + phase) / (2 * SPLITS) as f64);
        let mut places: Vec<f64> = evenly.chain([bounds.low, bounds.high]).collect();
        let moved = |place: f64| {
            let mut position = here.position.clone();
            position[axis] = place;
            position
        };
        let mut line = vec![here.clone()];
        for _ in 0..ROUNDS {
            line.extend(self.probe.score_all(places.into_iter().map(moved).collect(), false).await);
            line.retain(|sample| sample.score.is_feasible());
            line.sort_by(|a, b| a.position[axis].total_cmp(&b.position[axis]));
            line.dedup_by_key(|sample| sample.position[axis]);
            let profile = line.iter().map(|sample| (sample.position[axis], sample.score.value));
            places = likeliest_dips(&profile.collect::<Vec<_>>())?;
        }
        let best = line.into_iter().min_by(|a, b| a.score.order(b.score))?;
        let elsewhere = (best.position[axis] - here.position[axis]).abs() > NEAR;
        (best.score < here.score && elsewhere).then_some(best)
    }
}

/// The middles of the gaps in a profile of places and values where the gentlest parabola would dip
/// below the least value (STEP: Swarzberg, Seront and Bersini, 1994).
fn likeliest_dips(profile: &[(f64, f64)]) -> Option<Vec<f64>> {
    let mut values: Vec<f64> = profile.iter().map(|&(_, value)| value).collect();
    values.sort_by(f64::total_cmp);
    // Aiming below the least value keeps the search from polishing it.
    let aim = values.first()? - 0.04 * (quantile(&values, 0.3) - values[0]);
    let steepness = |gap: &[(f64, f64)]| {
        ((gap[0].1 - aim).sqrt() + (gap[1].1 - aim).sqrt()) / (gap[1].0 - gap[0].0)
    };
    let gentlest = ranking(&profile.windows(2).map(steepness).collect::<Vec<_>>());
    Some(
        gentlest.iter().take(SPLITS).map(|&at| profile[at].0.midpoint(profile[at + 1].0)).collect(),
    )
}
