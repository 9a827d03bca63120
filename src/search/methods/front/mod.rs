//! Several objectives. A point is refined onto the front, its piece is traced from there, and points are then
//! placed evenly and polished. Meanwhile surveys, scans and breeding look for other pieces.

mod archive;
mod context;
mod exploring;
mod lineup;
mod listing;
mod noisy;
mod seeding;
mod spread;
mod tracing;

use std::cell::{Cell, RefCell};

use serde::{Deserialize, Serialize};

pub use listing::FrontPoint;

use super::detection::Detection;
use crate::Result;
use crate::model::Loss;
use crate::pareto::{self, hypervolume};
use crate::search::epoch::{Epoch, Recipe};
use crate::search::local::discover_grain;
use crate::search::runtime::{Evaluator, Next, Run, Task};
use crate::search::settings::{Method, Stop};
use crate::vector::extent;
use archive::Archive;
use context::{Context, ROUGHLY};
use exploring::Explorer;
use lineup::Lineup;

const DEFAULT_SIZE: usize = 100;

#[derive(Clone, Copy, PartialEq)]
enum Work {
    /// Tracing, and seeding from loose points.
    Building,
    Polishing,
    Survey,
    Scan,
    Breeding,
    SteppingAside,
}

/// Each kind's share of the effort while it has something to do, and what it counts as having had at first,
/// so that a first piece is traced soon.
const SHARES: [(Work, f64, f64); 6] = [
    (Work::Building, 6.0, -600.0),
    (Work::Polishing, 2.0, 1_000.0),
    (Work::Survey, 0.7, 150.0),
    (Work::Scan, 0.7, -130.0),
    (Work::Breeding, 0.7, -50.0),
    (Work::SteppingAside, 2.0, -200.0),
];

#[derive(Default, Deserialize, Serialize)]
pub struct Front {
    archive: RefCell<Archive>,
    lineup: RefCell<Lineup>,
    explorer: Explorer,
    /// How many stages of the opening have begun.
    stage: Cell<u8>,
    efforts: [Cell<f64>; SHARES.len()],
    /// The effort at the latest news, and at each kind of work's latest upset.
    news_at: Cell<f64>,
    upset_at: [Cell<f64>; SHARES.len()],
    /// The latest kind of work, and the archive's news and upsets before it.
    latest: Cell<(usize, u64, u64)>,
    /// The next point of a lattice that is scored whole.
    enumerated: Cell<u64>,
    /// Of the hypervolume: the worst values of the first survey, and a tenth more.
    pub reference: RefCell<Vec<f64>>,
    logged_at: Cell<u64>,
    pub has_settled: Cell<bool>,
    #[serde(skip)]
    detection: Detection,
    #[serde(skip)]
    noisy: noisy::Noisy,
}

/// Whether a point has run off along an open range.
pub fn is_far_out(point: &[f64]) -> bool {
    const FAR: f64 = 1e50;
    point.iter().any(|x| x.abs() >= FAR)
}

fn size(run: &Run) -> usize {
    run.settings.front_size.unwrap_or(DEFAULT_SIZE)
}

/// How many points to trace: on a surface, several for each that is listed, so that sites can be spread evenly.
fn wanted(run: &Run) -> usize {
    const LEAST_SIZE: usize = 60;
    const PER_SITE_ON_SURFACE: usize = 4;
    size(run).max(LEAST_SIZE)
        * if run.problem.objectives.len() == 2 { 1 } else { PER_SITE_ON_SURFACE }
}

impl Front {
    fn context<'a>(&'a self, run: &'a Run<'a>, work: Work) -> Context<'a> {
        Context {
            evaluator: Evaluator::new(run, &self.efforts[work as usize]),
            state: &self.archive,
        }
    }

    fn effort(&self) -> f64 {
        self.efforts.iter().map(Cell::get).sum()
    }

    /// Takes in what has been scored. The first feasible points give the objectives their units.
    fn absorb(&self, run: &Run) {
        const BEYOND_WORST: f64 = 0.1;
        /// Tracing leaves points nearer than its spacing, on a front that is longer than 1.
        const WIDER: f64 = 1.4;
        let (unseen, objectives) = (run.take_unseen(), run.problem.objectives.len());
        if self.reference.borrow().is_empty() && !unseen.is_empty() {
            let along = |i: usize| extent(unseen.iter().map(|sample| sample.objectives[i]));
            self.reference.replace(
                (0..objectives)
                    .map(along)
                    .map(|(low, high)| high + BEYOND_WORST * (high - low))
                    .collect(),
            );
        }
        if self.archive.borrow().objectives == 0 {
            let finest = WIDER * (wanted(run) as f64).powf(-1.0 / (objectives - 1) as f64);
            let known = Vec::from_iter(unseen.iter().cloned().chain(run.best()));
            self.archive.replace(Archive::new(
                &known,
                objectives,
                finest,
                run.problem.space.size().is_some(),
            ));
        }
        let mut archive = self.archive.borrow_mut();
        unseen.iter().rev().for_each(|sample| archive.offer(sample));
        if run.are_known_stale() {
            archive.members.retain(|member| member.sample.number > 0);
        }
    }

    /// Logs the hypervolume of a sample of the archive, whenever the run has grown enough.
    fn log(&self, run: &Run) {
        /// The growth, and the most points, for two objectives and for more.
        const CHEAP: (f64, usize) = (1.02, 5_000);
        const DEAR: (f64, usize) = (1.15, 80);
        let (archive, made) = (self.archive.borrow(), run.counts().evaluations);
        let (growth, most) = if archive.objectives == 2 { CHEAP } else { DEAR };
        if made as f64 > growth * self.logged_at.get() as f64
            && !archive.members.is_empty()
            && !run.is_noisy()
        {
            let members = archive.members.iter().step_by(archive.members.len().div_ceil(most));
            run.log_hypervolume(hypervolume(
                members.map(|member| pareto::place(member.sample.objectives.iter().copied())),
                &self.reference.borrow(),
            ));
            run.log_optima(archive.members.len().min(size(run)));
            self.logged_at.set(made);
        }
    }

    pub fn next<'a>(&'a self, run: &'a Run<'a>, idle: bool) -> Next<'a> {
        /// The ranges are taken on again once they are off by this share.
        const RESCALING: f64 = 0.1;
        if !idle {
            // Sites are polished side by side, which keeps workers busy.
            let is_polishing = self.latest.get().0 == Work::Polishing as usize
                && run.traits.concurrent
                && self.is_behind(Work::Polishing);
            return is_polishing
                .then(|| self.task(run, Work::Polishing))
                .flatten()
                .map_or(Next::Wait, Next::Task);
        } else if let Some(opening) = self.opening(run) {
            return opening;
        }
        self.absorb(run);
        self.log(run);
        let context = self.context(run, Work::Building);
        let has_no_end = self.archive.borrow().ends().any(|end| is_far_out(&end.sample.point));
        if has_no_end && run.may_stop() {
            return Next::Stop(Stop::Settled);
        } else if run.is_exhausted()
            || context.evaluator.dimensions() == 0
            || (run.is_stale() && self.archive.borrow().is_lattice && !run.problem.space.is_small())
        {
            return Next::Stop(Stop::Exhausted);
        } else if run.is_noisy() && run.best().is_some() {
            return Next::Task(Task::simple(self.noisy.round(context, size(run))));
        } else if let Some(repeat) =
            self.detection.task(context.evaluator, !self.lineup.borrow().sites.is_empty(), false)
        {
            return Next::Task(repeat);
        }
        let (latest, news, upsets) = self.latest.get();
        if self.archive.borrow().news > news {
            self.news_at.set(self.effort());
        }
        if self.archive.borrow().upsets > upsets {
            self.upset_at[latest].set(self.effort());
        }
        if latest == Work::Building as usize || self.archive.borrow().news > news {
            self.archive.borrow_mut().rescale(RESCALING);
        }
        self.schedule(run)
    }

    fn opening<'a>(&'a self, run: &'a Run<'a>) -> Option<Next<'a>> {
        let context = self.context(run, Work::Building);
        let (evaluator, stage) =
            (context.evaluator, self.stage.replace(self.stage.get().saturating_add(1)));
        let task = match (stage, run.settings.method) {
            (0, _) if evaluator.dimensions() == 0 => {
                Task::simple(context.score_all(vec![Vec::new()]))
            }
            (0, Method::Paper) => Task::new(self.paper_loop(evaluator)),
            (_, Method::Paper) => return Some(Next::Stop(Stop::Generations)),
            (0, _) => Task::new(async move {
                evaluator.score_points(&run.settings.start_points).await;
                exploring::express(evaluator, 0, None).await.map(|_| Vec::new())
            }),
            (1, _) => {
                self.absorb(run);
                self.detection
                    .task(evaluator, false, false)
                    .unwrap_or_else(|| Task::simple(async {}))
            }
            (2, _) if !run.is_noisy() && !self.archive.borrow().is_lattice => {
                Task::simple(first_piece(context))
            }
            _ => return None,
        };
        Some(Next::Task(task))
    }

    /// `"method": "paper"`: one epoch, unrefined.
    async fn paper_loop<'a>(&self, evaluator: Evaluator<'a>) -> Result<Vec<Task<'a>>> {
        let Run { settings, .. } = evaluator.run;
        let recipe = Recipe { loss: Loss::Targets, ..Recipe::standard(evaluator.dimensions()) }
            .overridden(settings);
        evaluator.score_points(&settings.start_points).await;
        let mut epoch = Epoch::scattered(evaluator, recipe, settings.start_region.as_deref())?;
        while epoch.next().await?.is_some() {
            self.absorb(evaluator.run);
            self.archive.borrow_mut().rescale(0.0);
            self.log(evaluator.run);
        }
        Ok(Vec::new())
    }

    /// Its effort, over its share. A way to explore that has beaten traced points lately gets more.
    fn standing(&self, work: Work) -> f64 {
        const REWARD: f64 = 6.0;
        const LATELY: f64 = 0.75;
        let explores = work as usize > Work::Polishing as usize;
        let reward = if explores && self.upset_at[work as usize].get() > LATELY * self.effort() {
            REWARD
        } else {
            1.0
        };
        let (_, share, head_start) = SHARES[work as usize];
        (self.efforts[work as usize].get() + head_start) / (reward * share)
    }

    fn is_behind(&self, work: Work) -> bool {
        self.standing(work) <= self.standing(Work::Survey)
    }

    /// Whether exploring has gone on long enough without news.
    fn is_quiet(&self, run: &Run) -> bool {
        /// At least so much effort, and so much more per axis.
        const LEAST_WAIT: (f64, f64) = (1_000.0, 150.0);
        /// The wait is as long as the news took, up to so many times that.
        const LONGEST: f64 = 8.0;
        const LEAST_SURVEYS: i32 = 3;
        let (news_at, least) = (
            self.news_at.get(),
            LEAST_WAIT.0 + LEAST_WAIT.1 * run.problem.space.axes().len() as f64,
        );
        self.explorer.surveys.get() >= LEAST_SURVEYS
            && self.effort() - news_at > news_at.clamp(least, LONGEST * least)
    }

    fn schedule<'a>(&'a self, run: &'a Run<'a>) -> Next<'a> {
        let mut order = SHARES.map(|(work, ..)| work);
        order.sort_by(|a, b| self.standing(*a).total_cmp(&self.standing(*b)));
        let is_quiet = self.is_quiet(run);
        let duties = [Work::Building, Work::Polishing].into_iter().filter(|_| is_quiet);
        let Archive { news, upsets, .. } = *self.archive.borrow();
        let begin = |work: Work| {
            self.task(run, work).inspect(|_| self.latest.set((work as usize, news, upsets)))
        };
        if let Some(task) = duties.into_iter().find_map(begin) {
            return Next::Task(task);
        } else if let Some(task) = self.enumeration(run, is_quiet) {
            return Next::Task(task);
        }
        self.has_settled.set(is_quiet);
        if is_quiet && run.settings.stop.when_settled() && run.may_stop() {
            return Next::Stop(Stop::Settled);
        }
        order.into_iter().find_map(begin).map_or(Next::Wait, Next::Task)
    }

    /// The next part of a lattice that costs little more to score whole than the search has so far.
    fn enumeration<'a>(&'a self, run: &'a Run<'a>, is_quiet: bool) -> Option<Task<'a>> {
        const PART: u64 = 512;
        /// A formula's lattice is scored whole up to this size, and any other within so many times the effort.
        const CHEAP: f64 = 200_000.0;
        const AFFORDABLE: f64 = 1.5;
        let (space, first) = (&run.problem.space, self.enumerated.get());
        let affordable =
            (AFFORDABLE * self.effort()).max(if run.traits.dear { 0.0 } else { CHEAP });
        let size = space.size().filter(|&size| {
            is_quiet && space.is_small() && first < size && size as f64 <= affordable
        })?;
        let position = |number| space.numbered(space.axes(), number);
        self.enumerated.set(size.min(first + PART));
        Some(Task::simple(
            self.context(run, Work::Survey)
                .score_all((first..self.enumerated.get()).map(position).collect()),
        ))
    }

    /// A turn of one kind of work, if it has any to do.
    fn task<'a>(&'a self, run: &'a Run<'a>, work: Work) -> Option<Task<'a>> {
        let context = self.context(run, work);
        let (is_empty, is_traced) =
            (context.archive().members.is_empty(), context.archive().traced().next().is_some());
        match work {
            Work::Building => self.building(context),
            Work::Polishing => {
                let (site, pieces) = self
                    .lineup
                    .try_borrow_mut()
                    .ok()
                    .filter(|lineup| !lineup.is_due(&context.archive()))?
                    .take_unpolished()?;
                Some(Task::simple(lineup::polish(context, &self.lineup, site, pieces)))
            }
            Work::Survey => {
                Some(Task::new(
                    async move { self.explorer.survey(context).await.map(|()| Vec::new()) },
                ))
            }
            Work::Scan => is_traced.then(|| Task::simple(self.explorer.scan(context))),
            Work::Breeding => (!is_empty).then(|| Task::simple(exploring::breed(context))),
            Work::SteppingAside => (is_traced && context.evaluator.has_discrete_axes())
                .then(|| Task::simple(exploring::step_aside(context))),
        }
    }

    fn building<'a>(&'a self, context: Context<'a>) -> Option<Task<'a>> {
        /// A front with fewer dimensions than it might have needs a finer spacing for its points, by this at a time.
        const FINER: f64 = 0.7;
        let (run, mut archive) = (context.evaluator.run, context.archive_mut());
        if archive.is_lattice {
            let member = archive.members.iter_mut().rfind(|member| !member.is_spent)?;
            member.is_spent = true;
            return Some(Task::simple(exploring::surround(context, member.sample.clone())));
        }
        loop {
            let piece = tracing::next_piece(&mut archive, run);
            let spacing = piece.map_or(0.0, |piece| {
                if archive.objectives == 2 { f64::MAX } else { archive.pieces[piece].spacing }
            });
            if let Some(seed) = seeding::next_seed(&mut archive, spacing) {
                return Some(Task::simple(async move { seeding::grow_from(context, &seed).await }));
            } else if let Some(piece) = piece {
                return Some(Task::simple(tracing::sweep(context, piece)));
            } else if !self.lineup.borrow().is_due(&archive) || archive.pieces.is_empty() {
                return None;
            }
            let distinct =
                spread::thinned(archive.traced().map(|member| member.place), archive.finest / 2.0)
                    .len();
            if 3 * distinct > 2 * wanted(run)
                || FINER * archive.finest * (size(run).max(wanted(run) / 2) as f64) < 1.0
            {
                return Some(Task::simple(lineup::place(context, &self.lineup, size(run))));
            }
            if let Some((piece, middle)) = seeding::to_probe_again(&mut archive) {
                return Some(Task::simple(async move {
                    seeding::find_neighbours(context, piece, &middle).await
                }));
            }
            archive.finest *= FINER;
        }
    }

    pub fn list(&self, run: &Run) -> Vec<FrontPoint> {
        self.absorb(run);
        let mut listed = self.noisy.list(run.problem);
        if listed.is_empty() {
            let mut archive = self.archive.borrow_mut();
            if self.lineup.borrow().sites.is_empty() {
                archive.rescale(0.0);
            }
            listed = listing::list(&archive, &self.lineup.borrow(), size(run), run.is_exhausted());
        }
        let places = listed.iter().map(|own| pareto::place(own.values.iter().copied()));
        run.log_hypervolume(if listed.is_empty() {
            0.0
        } else {
            hypervolume(places, &self.reference.borrow())
        });
        listed
    }
}

/// Refines the best point of the first survey, and scans from there before a lesser front is traced in vain.
async fn first_piece(context: Context<'_>) -> Option<()> {
    /// Under a program's rounding, values tie within so many times its size.
    const GRAINS: f64 = 4.0;
    /// The ends are found to this share of the ranges, and again if those shrink to this share.
    const ROUGH_END: f64 = 1e-4;
    const SPECK: f64 = 0.003;
    /// Or if they grow by this factor, as they do for ever if the front has no end.
    const GROWN: f64 = 5.0;
    const MOST_ZOOMS: usize = 200;
    let run = context.evaluator.run;
    let total = |member: &&archive::Member| member.place.iter().sum::<f64>();
    let best = context
        .archive()
        .members
        .iter()
        .min_by(|a, b| total(a).total_cmp(&total(b)))
        .map(|member| member.sample.clone());
    let start = best.or(run.best())?;
    discover_grain(context.evaluator, &start).await;
    if let Some(grain) = run.grain() {
        let mut archive = context.archive_mut();
        let noises = grain.noises.iter().skip(1 + run.problem.own_constraints());
        archive.margin = noises
            .zip(archive.ranges)
            .map(|(noise, range)| GRAINS * noise / range)
            .fold(archive.margin, f64::max);
    }
    let first_step = seeding::FIRST_STEP * (context.evaluator.dimensions() as f64).sqrt();
    let mut seed = context.afar(&start, first_step);
    seed.improve(ROUGHLY).await;
    if let (Some(better), _) = exploring::scan_axes(context, &seed.sample(), None, false).await {
        seed = context.afar(&better, seeding::FIRST_STEP * first_step);
        seed.improve(ROUGHLY).await;
    }
    // The ends show the size of the front, which in a loose box is a speck beside the first survey.
    for _ in 0..MOST_ZOOMS {
        let (ranges, middle) = (context.archive().ranges, seed.sample());
        for objective in 0..run.problem.objectives.len() {
            exploring::end(context, &middle, objective, ROUGH_END).await;
        }
        context.absorb();
        context.archive_mut().rescale(0.0);
        seed = context.afar(&middle, seeding::FIRST_STEP * context.archive().width);
        seed.improve(ROUGHLY).await;
        let is_alike = |(old, new): (&f64, f64)| (SPECK..GROWN).contains(&(new / old));
        if ranges.iter().zip(context.archive().ranges).all(is_alike) {
            break;
        } else if context.archive().ends().any(|end| is_far_out(&end.sample.point)) {
            return None;
        }
    }
    seeding::plant(context, &mut seed).await;
    Some(())
}
