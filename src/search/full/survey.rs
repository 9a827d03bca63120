//! Surveys: fresh chromosomes over the whole box, harvested basin by basin.

use std::rc::Rc;

use kdtree::KdTree;

use super::Explorer;
use super::basins::parted;
use crate::Result;
use crate::knob;
use crate::problem::Sample;
use crate::search::Wanted;
use crate::search::epoch::Epoch;
use crate::search::probe::Task;
use crate::search::recipe::Recipe;
use crate::vector::{distance, squared_distance};

/// An expression that may be the best in its basin.
struct Candidate {
    sample: Rc<Sample>,
    /// The nearest better expressions.
    rivals: Vec<Rc<Sample>>,
    /// The usual distance between neighbouring expressions.
    spacing: f64,
}

impl<'a> Explorer<'a> {
    pub async fn survey(self) -> Result<Vec<Task<'a>>> {
        let (settings, axes) = (self.probe.shared.settings, self.probe.axes());
        let earlier = self.full.surveys.replace(self.full.surveys.get() + 1);
        let first = (knob("S0", 8.0) + knob("S1", 4.0) * axes.min(10) as f64)
            * knob("SG", 1.5).powi(earlier.min(40) as i32);
        let size = (first as usize).min(self.largest_generation());
        let recipe = Recipe {
            generations: knob("SGEN", 2.0) as usize,
            heads: 2,
            offset_spread: 0.1,
            ..super::recipe(axes)
        };
        let region = settings.start_region.as_deref().filter(|_| earlier == 0);
        let mut epoch = Epoch::scattered(self.probe, recipe.sized(settings, size), region)?;
        let (mut samples, count) = self.best_expressions(&mut epoch).await?;
        let share = if settings.optima == Wanted::All { 1.0 } else { knob("SH", 0.3) };
        samples.truncate((count as f64 * share).ceil() as usize);

        let spacing = (count as f64).powf(-1.0 / axes as f64)
            * (axes as f64 / 2.0).sqrt().max(1.0).min(knob("SPM", 100.0));
        let (mut better, mut basins) = (KdTree::new(axes), Vec::new());
        for sample in &samples {
            let nearest = better
                .nearest(&sample.position, knob("RV", 2.0) as usize, &squared_distance)
                .unwrap_or_default();
            let rivals = nearest.into_iter().map(|(_, rival)| Rc::clone(rival)).collect();
            basins.push(Task::simple(self.harvest(Candidate {
                sample: sample.clone(),
                rivals,
                spacing,
            })));
            let _ = better.add(sample.position.as_slice(), sample.clone());
        }
        Ok(basins)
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
    async fn harvest(self, Candidate { sample, mut rivals, spacing }: Candidate) {
        let leads = rivals.is_empty();
        let known = self
            .full
            .archive
            .borrow()
            .nearest(&sample.position, |known| known.level <= sample.score);
        rivals.extend(known.map(|(_, known, _)| known.sample.clone()));
        let gap = |rival: &Rc<Sample>| distance(&rival.position, &sample.position);
        rivals.sort_by(|a, b| gap(a).total_cmp(&gap(b)));
        rivals.truncate(knob("RV", 2.0) as usize);
        for rival in rivals.iter().filter(|_| !(leads && self.probe.axes() > 2)) {
            let tests = (gap(rival) / spacing + knob("TO2", 0.7)) as usize;
            if !parted(self.probe, &sample, rival, &[0.5, 0.25, 0.75][..tests.min(3)], 0.0).await {
                return;
            }
        }
        let reach = rivals.first().map_or(spacing, gap).min(spacing) * knob("RE", 0.25);
        self.refine(sample, self.brief(reach.min(0.1 * (self.probe.axes() as f64).sqrt()))).await;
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
            let along = |axis: &crate::problem::Axis| {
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
