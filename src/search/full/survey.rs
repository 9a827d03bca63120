//! Surveys: fresh chromosomes over the whole box, harvested basin by basin.

use std::rc::Rc;

use super::Explorer;
use super::basins::parted;
use crate::Result;
use crate::problem::{Axis, Sample};
use crate::search::Wanted;
use crate::search::epoch::Epoch;
use crate::search::places::Places;
use crate::search::probe::Task;
use crate::search::recipe::Recipe;
use crate::search::refine::zoom_in;
use crate::vector::mean;

/// An expression that may be the best in its basin.
struct Candidate {
    sample: Rc<Sample>,
    /// The nearest better expression, and its distance.
    rival: Option<(Rc<Sample>, f64)>,
    /// The usual distance between neighbouring expressions.
    spacing: f64,
}

impl<'a> Explorer<'a> {
    pub async fn survey(self) -> Result<Vec<Task<'a>>> {
        let (settings, axes) = (self.probe.shared.settings, self.probe.axes());
        let earlier = self.full.surveys.replace(self.full.surveys.get() + 1);
        let opening = earlier == 0 && !self.probe.has_gradients();
        let first_size = 6 + 4 * axes.min(if opening { 2 } else { 10 });
        let size = first_size as f64 * 1.5f64.powi(earlier.min(40) as i32);
        let recipe = Recipe { generations: 2, offset_spread: 0.07, ..super::recipe(axes) };
        let recipe = recipe.sized(settings, (size as usize).min(self.largest_generation()));
        let region = settings.start_region.as_deref().filter(|_| earlier == 0);
        let (mut samples, count) =
            self.best_expressions(&mut Epoch::scattered(self.probe, recipe, region)?).await?;
        if earlier == 0 && region.is_none() && axes <= 2 {
            samples.extend(self.corners().await);
            samples.sort_by(|a, b| a.score.order(b.score));
        }
        self.full.typical.set(samples.get(samples.len() / 2).map(|median| median.score.value));
        let mut values: Vec<f64> = samples.iter().map(|sample| sample.score.value).collect();
        values.dedup();
        self.full.good.set((values.len() > 4).then(|| values[values.len() / 10]));
        if opening && axes > 2 && !samples.is_empty() {
            self.follow_trend(&samples[..=samples.len() / 4]).await;
        }
        // Later surveys also look in poor ground, where narrow basins hide.
        let share = if settings.optima == Wanted::All {
            1.0
        } else {
            (0.3 + 0.04 * f64::from(earlier)).min(0.9)
        };
        samples.truncate((count as f64 * share).ceil() as usize);

        let spacing = (count as f64).powf(-1.0 / axes as f64) * (axes as f64 / 2.0).sqrt().max(1.0);
        let mut better = Places::default();
        let harvest = |(rank, sample): (usize, &Rc<Sample>)| {
            let nearest = better.nearest(&sample.position, f64::INFINITY, |_| true);
            better.insert(&sample.position, rank as u64);
            let rival = nearest.map(|(rank, gap)| (samples[rank as usize].clone(), gap));
            Task::simple(self.harvest(Candidate { sample: sample.clone(), rival, spacing }))
        };
        Ok(samples.iter().enumerate().map(harvest).collect())
    }

    /// A descent by differences may spend a small budget on the first ripple that it meets, so a
    /// black box first gets one cloud from the middle of the best expressions.
    async fn follow_trend(self, best: &[Rc<Sample>]) {
        const SPREAD: f64 = 0.2;
        let start = mean(best.iter().map(|sample| sample.position.as_slice()));
        self.shelve(zoom_in(self.probe, start, SPREAD, 0.12, self.brief(SPREAD)).await).await;
    }

    /// The bounds cut off most of a basin in a corner, so scattered points seldom meet it.
    async fn corners(self) -> impl Iterator<Item = Rc<Sample>> {
        let axes = self.probe.space().axes();
        let corner = |index: usize| {
            let end = |(bit, axis): (usize, &Axis)| [axis.low, axis.high][index >> bit & 1];
            axes.iter().enumerate().map(end).collect()
        };
        let corners = self.probe.score_all((0..1 << axes.len()).map(corner).collect(), false).await;
        corners.into_iter().filter(|corner| corner.score.is_defined())
    }

    /// Runs an epoch to its end. Returns its best distinct expressions, in order, and how many it had.
    pub async fn best_expressions(self, epoch: &mut Epoch<'a>) -> Result<(Vec<Rc<Sample>>, usize)> {
        let (mut samples, mut count) = (Vec::new(), 0);
        while let Some(generation) = epoch.next().await? {
            let expressed = &generation.expressed.samples;
            count += expressed.len();
            samples.extend(expressed.iter().filter(|sample| sample.score.is_defined()).cloned());
            samples.sort_by(|a, b| a.score.order(b.score));
            samples.dedup_by(|a, b| a.point == b.point);
            samples.truncate(2 * self.largest_generation());
        }
        Ok((samples, count))
    }

    /// Refines a candidate, unless it shares a basin with something better.
    async fn harvest(self, Candidate { sample, rival, spacing }: Candidate) {
        let radius = rival.as_ref().map_or(f64::INFINITY, |(_, gap)| *gap);
        let known = self
            .full
            .archive
            .borrow()
            .nearest(&sample.position, radius, |known| known.level <= sample.score);
        let mut room = spacing;
        if let Some((rival, gap)) =
            known.map(|(_, known, gap)| (known.sample.clone(), gap)).or(rival)
        {
            // A rival much nearer than usual is taken to share the basin, untested.
            let tests = ((gap / spacing + 0.7) as usize).min(3);
            if !parted(self.probe, &sample, &rival, &[0.5, 0.25, 0.75][..tests], 0.0).await {
                return;
            }
            room = room.min(gap);
        }
        let reach = (0.35 * room).min(0.1 * (self.probe.axes() as f64).sqrt());
        self.refine(sample, self.brief(reach)).await;
    }

    /// Scores the user's start points, or the optima of a sketch, and refines the best.
    pub async fn start_from(self, points: &[Vec<f64>]) -> Result<Vec<Task<'a>>> {
        const MOST_REFINED: usize = 50;
        let mut samples = self.probe.score_points(points).await;
        samples.retain(|sample| sample.score.is_defined());
        samples.sort_by(|a, b| a.score.order(b.score));
        samples.truncate(MOST_REFINED);
        let refine =
            |sample| Task::simple(async move { self.refine(sample, self.brief(0.01)).await });
        Ok(samples.into_iter().map(refine).collect())
    }

    /// Scores every point of a discrete space that the epochs have nearly used up.
    pub async fn mop_up(self) {
        let space = self.probe.space();
        let position = |mut index: u64| {
            let along = |axis: &Axis| {
                let levels = axis.levels.unwrap_or(1);
                let level = index % levels;
                index /= levels;
                space.axis_domain(axis).stepped(axis.low, level as i64)
            };
            space.axes().iter().map(along).collect()
        };
        self.probe.score_all((0..space.size().unwrap_or(0)).map(position).collect(), false).await;
    }
}
