//! The default method once calls turn out to be noisy. Surveys and clouds propose starts, each is
//! refined by averaging, and the sites that may be best get ever more calls.

mod cloud;
mod sites;

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use rustc_hash::FxHashSet;

use super::full::{Claim, Schedule, survey_samples};
use crate::Result;
use crate::problem::Sample;
use crate::search::local::{Estimate, Site, observe};
use crate::search::optima::{Found, Neighbours};
use crate::search::runtime::{Evaluator, Next, Run, Task};
use crate::search::settings::{Stop, Wanted};
use crate::vector::{between, distance};
use cloud::Clouds;
use sites::{Entry, Sites, is_worse};

/// The schedule's accounts.
const SURVEYS: usize = 0;
const POLISH: usize = 1;
const CLOUDS: usize = 2;
const EXACT: usize = 3;
/// The radius of the first region, and the largest of any other at its start.
const FIRST_RADIUS: f64 = 0.15;

/// An expression that may be the best in its basin.
struct Candidate {
    sample: Rc<Sample>,
    nearest_better: Option<Rc<Sample>>,
    /// The usual distance between neighbouring expressions.
    spacing: f64,
}

/// A program is resumed by replay, so this needs no place in a checkpoint.
pub struct Noisy {
    sites: RefCell<Sites>,
    schedule: Schedule,
    /// The best calls and the leads that descents have set out from.
    followed: RefCell<FxHashSet<u64>>,
    /// The evaluations so far, if the task that is running is the exact search's.
    lent_at: Cell<Option<u64>>,
    surveys: Cell<u32>,
    /// Best last.
    candidates: RefCell<Vec<Candidate>>,
    clouds: Clouds,
    pub has_settled: Cell<bool>,
}

impl Default for Noisy {
    fn default() -> Self {
        Self {
            sites: RefCell::default(),
            schedule: Schedule::new(EXACT + 1),
            followed: RefCell::default(),
            lent_at: Cell::default(),
            surveys: Cell::default(),
            candidates: RefCell::default(),
            clouds: Clouds::default(),
            has_settled: Cell::default(),
        }
    }
}

impl Noisy {
    fn evaluator<'a>(&'a self, run: &'a Run<'a>, account: usize) -> Evaluator<'a> {
        Evaluator::new(run, &self.schedule.account(account).effort)
    }

    /// One task at a time: each asks for a batch of calls. Values that are only rounded still guide the
    /// `exact` search, which then goes on looking for basins. `leads` are its ends that may be best.
    pub fn next<'a>(
        &'a self,
        run: &'a Run<'a>,
        exact: impl Fn() -> Next<'a>,
        leads: Vec<Rc<Sample>>,
    ) -> Next<'a> {
        /// Under rounding the best call is near its optimum. Its region is so many spacings, up to a limit.
        const SPACINGS: f64 = 10.0;
        const LARGEST_RADIUS: f64 = 0.02;
        let (evaluator, sites) = (self.evaluator(run, SURVEYS), self.sites.borrow());
        let lent = self.lent_at.take().map(|before| run.counts().evaluations - before);
        lent.inspect(|&calls| {
            self.schedule.account(EXACT).effort.update(|effort| effort + calls.max(1) as f64)
        });
        let is_ahead = |best: &Rc<Sample>| {
            sites
                .leader(evaluator)
                .is_none_or(|leader| !run.is_noisy() && sites::trails(evaluator, leader, best))
        };
        let has_no_site = |lead: &Rc<Sample>| {
            sites
                .0
                .iter()
                .all(|entry| distance(&entry.site.region.centre, &lead.position) > LARGEST_RADIUS)
        };
        let mut starts =
            run.best().filter(is_ahead).into_iter().chain(leads.into_iter().filter(has_no_site));
        if let Some(best) = starts.find(|start| self.followed.borrow_mut().insert(start.number)) {
            let radius = run
                .grain_spacing()
                .map_or(FIRST_RADIUS, |spacing| (SPACINGS * spacing).min(LARGEST_RADIUS));
            return Next::Task(Task::simple(self.descend(
                run,
                if lent.is_some() { EXACT } else { SURVEYS },
                best.position.clone(),
                radius,
            )));
        }
        let is_at_target = |leader: &Site| {
            let (score, error) = (leader.score(evaluator), leader.estimates[0].error());
            let reaches =
                |target: f64| score.value + 2.0 * error <= run.problem.goal.orient(target);
            score.is_feasible() && run.settings.stop.target.is_some_and(reaches)
        };
        self.has_settled.set(self.is_settled(evaluator));
        if run.may_stop() && sites.leader(evaluator).is_some_and(is_at_target) {
            return Next::Stop(Stop::Target);
        } else if run.may_stop() && self.has_settled.get() && run.settings.stop.when_settled() {
            return Next::Stop(Stop::Settled);
        }
        let wanted = sites
            .contenders(evaluator)
            .chain(sites.0.iter().enumerate().filter(|_| run.settings.optima == Wanted::All));
        let least_known = wanted
            .filter(|(_, entry)| {
                !entry.is_spent
                    && (run.is_noisy() || !entry.site.is_converged() || entry.site.is_short())
            })
            .min_by(|a, b| a.1.site.calls.total_cmp(&b.1.site.calls))
            .map(|(index, _)| index);
        let claims = claims(run, least_known.is_some());
        Next::Task(match (self.schedule.choose(claims.into_iter()), least_known) {
            (POLISH, Some(index)) => Task::simple(self.advance(run, POLISH, index)),
            (EXACT, _) => {
                self.lent_at.set(Some(run.counts().evaluations));
                if let Next::Task(task) = exact() {
                    task
                } else {
                    Task::new(self.survey(self.evaluator(run, EXACT)))
                }
            }
            (CLOUDS, _) => Task::simple(async move {
                let (centre, spread) = self.clouds.advance(self.evaluator(run, CLOUDS)).await?;
                self.descend(run, CLOUDS, centre, spread.min(FIRST_RADIUS)).await
            }),
            _ => match self.candidates.borrow_mut().pop() {
                Some(candidate) => Task::simple(self.try_candidate(run, candidate)),
                None => Task::new(self.survey(evaluator)),
            },
        })
    }

    /// Whether each site that may be best has converged and been reached again, and finds have ceased.
    fn is_settled(&self, evaluator: Evaluator) -> bool {
        /// The least wait in calls per axis, and as a multiple of what the finds took.
        const LEAST_WAIT: f64 = 400.0;
        const SINCE_FINDS: f64 = 2.0;
        const LEAST_REACHED: u32 = 2;
        let (found_by, sites) = (self.schedule.effort_at_find(), self.sites.borrow());
        self.schedule.effort() - found_by
            > (LEAST_WAIT * evaluator.dimensions() as f64).max(SINCE_FINDS * found_by)
            && !sites.0.is_empty()
            && sites
                .contenders(evaluator)
                .all(|(_, entry)| entry.site.is_converged() && entry.reached >= LEAST_REACHED)
    }

    async fn survey<'a>(&self, evaluator: Evaluator<'a>) -> Result<Vec<Task<'a>>> {
        /// Of the expressions, the best share that may be refined.
        const SHARE: f64 = 0.5;
        let (mut samples, count) =
            survey_samples(evaluator, self.surveys.replace(self.surveys.get() + 1), None).await?;
        samples.truncate((SHARE * count as f64).ceil() as usize);
        let axes = evaluator.dimensions() as f64;
        let (spacing, mut better) = (
            (count as f64).powf(-1.0 / axes) * (axes / 2.0).sqrt().max(1.0),
            Neighbours::default(),
        );
        let candidate = |(rank, sample): (usize, &Rc<Sample>)| {
            let nearest = better.nearest(&sample.position, f64::INFINITY, |_| true);
            better.insert(&sample.position, rank as u64);
            Candidate {
                sample: sample.clone(),
                nearest_better: nearest.map(|(rank, _)| samples[rank as usize].clone()),
                spacing,
            }
        };
        let mut candidates: Vec<Candidate> = samples.iter().enumerate().map(candidate).collect();
        candidates.reverse();
        self.candidates.replace(candidates);
        Ok(Vec::new())
    }

    /// Refines it, unless no hill parts it from the nearest better expression or well-known site.
    async fn try_candidate<'a>(
        &'a self,
        run: &'a Run<'a>,
        Candidate { sample, nearest_better, spacing }: Candidate,
    ) -> Option<()> {
        /// A hill must stand out by this share of the noise.
        const HILL_NOISES: f64 = 0.5;
        /// A site stops no descent until so many have reached it.
        const WELL_KNOWN: u32 = 3;
        /// A point within so many spacings is taken to share the basin, untested.
        const UNTESTED: f64 = 0.3;
        const RADIUS_SHARE: f64 = 0.7;
        let evaluator = self.evaluator(run, SURVEYS);
        let (known, noise) = {
            let sites = self.sites.borrow();
            let nearest = sites.nearest(&sample.position, |index, site| {
                sites.0[index].reached >= WELL_KNOWN && site.score(evaluator) <= sample.score
            });
            (
                nearest.map(|index| sites.0[index].site.region.centre.clone()),
                sites.leader(evaluator).map_or(0.0, |leader| leader.estimates[0].noise()),
            )
        };
        let gap = |other: &Vec<f64>| distance(other, &sample.position);
        let other = known
            .into_iter()
            .chain(nearest_better.map(|better| better.position.clone()))
            .min_by(|a, b| gap(a).total_cmp(&gap(b)));
        if let Some(other) = &other {
            let rims =
                [&[sample.score.value + HILL_NOISES * noise][..], &sample.constraints].concat();
            if gap(other) < UNTESTED * spacing
                || !has_hill(
                    evaluator,
                    [&sample.position, other],
                    &rims,
                    1,
                    1 + usize::from(gap(other) > spacing),
                )
                .await
            {
                return None;
            }
        }
        let room = other.as_ref().map_or(spacing, gap).min(spacing);
        self.descend(run, SURVEYS, sample.position.clone(), (RADIUS_SHARE * room).min(FIRST_RADIUS))
            .await
    }

    /// Refines a new site until it rests, cannot be best, or turns out to be a known one.
    async fn descend<'a>(
        &'a self,
        run: &'a Run<'a>,
        account: usize,
        start: Vec<f64>,
        radius: f64,
    ) -> Option<()> {
        const LEAST_ROUNDS: usize = 2;
        const MOST_ROUNDS: usize = 25;
        /// It may yet fall by so many times its latest step's gain: under noise, and under rounding.
        const OPTIMISM: (f64, f64) = (7.0, 2.0);
        let optimism = if run.is_noisy() { OPTIMISM.0 } else { OPTIMISM.1 };
        let evaluator = self.evaluator(run, account);
        let site = Site::at(evaluator, start, radius).await?;
        let index = self.sites.borrow().0.len();
        self.sites.borrow_mut().0.push(Entry { site, reached: 1, is_spent: false });
        for round in 0..MOST_ROUNDS {
            self.advance(run, account, index).await?;
            let sites = self.sites.borrow();
            let site = &sites.0[index].site;
            let is_hopeless = round >= LEAST_ROUNDS
                && run.settings.optima == Wanted::Best
                && is_worse(evaluator, site, sites.leader(evaluator)?, optimism * site.hope);
            if is_hopeless {
                return None;
            } else if site.rests >= 2 {
                break;
            }
        }
        self.schedule.credit(account);
        Some(())
    }

    /// One round at a site. Fails if that has ended it, or joined it to another.
    async fn advance<'a>(&'a self, run: &'a Run<'a>, account: usize, index: usize) -> Option<()> {
        /// The calls at a place between them, as a share of the site's.
        const REPEATS_SHARE: f64 = 0.02;
        /// A site that has rested for more rounds, and found no bowl, is compared with one at any distance.
        const LONG_REST: u32 = 3;
        /// For two that have converged, this share of either region will do.
        const SAME_IF_CONVERGED: f64 = 0.4;
        /// Within this share of a region, two centres are one. Up to its rim, the ground between them decides.
        const SAME: f64 = 0.22;
        const NEAR: f64 = 1.5;
        /// It decides too within this share of the box.
        const CLOSE: f64 = 0.003;
        let evaluator = self.evaluator(run, account);
        let mut site = self.sites.borrow().0[index].site.clone();
        let has_model = site.refine(evaluator).await.is_some();
        let other = {
            let mut sites = self.sites.borrow_mut();
            (sites.0[index].site, sites.0[index].is_spent) = (site.clone(), !has_model);
            sites
                .leader(evaluator)
                .filter(|_| run.is_noisy())
                .inspect(|leader| run.set_estimate(leader.score(evaluator)));
            run.log_optima(sites.0.iter().filter(|entry| entry.site.is_converged()).count());
            let nearest = sites.nearest(&site.region.centre, |other, its| {
                other != index
                    && !is_worse(
                        evaluator,
                        its,
                        &site,
                        its.hope.min(f64::MAX) * f64::from(its.rests > 0),
                    )
            });
            nearest.map(|other| (other, sites.0[other].site.clone()))
        };
        let Some((other, its)) = other else { return has_model.then_some(()) };
        let apart = site.region.offset(&its.region.centre).norm();
        let is_close = distance(&site.region.centre, &its.region.centre) < CLOSE;
        let are_converged = site.is_converged() && its.is_converged();
        let is_same = if apart < SAME
            || (are_converged
                && apart.min(its.region.offset(&site.region.centre).norm()) < SAME_IF_CONVERGED)
        {
            true
        } else if is_close || (!are_converged && (apart < NEAR || site.rests > LONG_REST)) {
            let repeats =
                if run.is_noisy() { (REPEATS_SHARE * site.calls).floor().max(1.0) } else { 1.0 };
            let rim = |(own, other): (&Estimate, &Estimate)| {
                own.mean.max(other.mean) + own.error().hypot(own.noise() / repeats.sqrt())
            };
            // Close by, a curved constraint alone would part two ends of one optimum.
            let rims: Vec<f64> = site
                .estimates
                .iter()
                .zip(&its.estimates)
                .map(rim)
                .take(if is_close { 1 } else { usize::MAX })
                .collect();
            !has_hill(
                evaluator,
                [&site.region.centre, &its.region.centre],
                &rims,
                repeats as usize,
                1 + usize::from(apart >= NEAR),
            )
            .await
        } else {
            false
        };
        if is_same {
            self.sites.borrow_mut().merge(evaluator, [other, index]);
        }
        (has_model && !is_same).then_some(())
    }

    pub fn optima<'a>(&'a self, run: &'a Run<'a>) -> Vec<Found> {
        self.sites.borrow().list(self.evaluator(run, POLISH))
    }

    /// The deviation of one call at the best site.
    pub fn noise<'a>(&'a self, run: &'a Run<'a>) -> Option<f64> {
        Some(self.sites.borrow().leader(self.evaluator(run, POLISH))?.estimates[0].noise())
    }
}

/// Whether, at any of so many `probes` between two ends, the mean of so many calls is undefined or has an
/// output above its rim. A constraint must also be broken.
async fn has_hill(
    evaluator: Evaluator<'_>,
    [from, to]: [&[f64]; 2],
    rims: &[f64],
    repeats: usize,
    probes: usize,
) -> bool {
    const SHARES: [f64; 2] = [0.46, 0.2];
    let positions = SHARES[..probes].iter().map(|&share| between(from, to, share)).collect();
    let seen = observe(evaluator, positions, repeats).await;
    let is_above =
        |(output, (mean, rim)): (usize, (&f64, &f64))| mean > rim && (output == 0 || *mean > 0.0);
    seen.len() < probes
        || seen.iter().any(|(seen, _)| seen.outputs.iter().zip(rims).enumerate().any(is_above))
}

/// In the order of the accounts.
fn claims(run: &Run, has_site_to_polish: bool) -> [Option<Claim>; EXACT + 1] {
    const POLISH_SHARE: f64 = 1.8;
    /// In few axes, surveys see all that the others would. So each of these has a share per axis, up to so
    /// many axes, and waits for so many calls per axis.
    const OF_CLOUDS: (f64, usize, f64) = (0.7, 4, 40.0);
    const OF_EXACT: (f64, usize, f64) = (0.4, 3, 50.0);
    let axes = run.problem.space.axes().len();
    let claim = |(share, most, wait): (f64, usize, f64), counted: usize| Claim {
        share: share * counted.min(most) as f64,
        handicap: wait * axes as f64,
    };
    [
        Some(Claim { share: 1.0, handicap: 0.0 }),
        has_site_to_polish.then_some(Claim { share: POLISH_SHARE, handicap: 0.0 }),
        (run.is_noisy() && cloud::AXES.contains(&axes)).then(|| claim(OF_CLOUDS, axes - 1)),
        (!run.is_noisy()).then(|| claim(OF_EXACT, axes)),
    ]
}
