//! Grows a piece of the front by continuation: a position between or beyond two neighbours is scored, and
//! corrected only while corrections prove to be needed.

use std::rc::Rc;

use serde::{Deserialize, Serialize};

use super::archive::{Archive, Member};
use super::context::Context;
use crate::pareto::Place;
use crate::problem::Sample;
use crate::search::local::Bfgs;
use crate::search::runtime::Run;
use crate::vector::{add_scaled, between, difference, distance, dot, extent, squared_distance};

/// A connected set of points with one position for each place on the front.
#[derive(Default, Deserialize, Serialize)]
pub struct Piece {
    /// The distance between places that is being filled to.
    pub spacing: f64,
    /// Whether it has tied with another piece that lies apart from it.
    pub is_twin: bool,
    /// Whether its directions have been looked for again, from its middle.
    pub is_probed_again: bool,
    pub curvature: Option<Bfgs>,
    pub most_curved: Option<usize>,
    /// The balls in which a step at this spacing has come to nothing.
    dead_ends: Vec<(Place, f64)>,
    /// By the kind of landing.
    trust: [Trust; 3],
}

/// Each correction that gains nothing doubles the number that are left out.
#[derive(Clone, Copy, Default, Deserialize, Serialize)]
struct Trust {
    earned: usize,
    left: usize,
}

#[derive(Clone, Copy, PartialEq)]
enum Landing {
    Sound,
    Infeasible,
    /// Beaten, or far from where it should be.
    Astray,
}

pub struct Step {
    pub position: Vec<f64>,
    pub from: Member,
    pub target: Place,
    /// The empty place that it heads for.
    pub hole: Place,
    pub kind: StepKind,
}

impl Step {
    /// The share of the way to its target that a place has come.
    fn progress(&self, place: &Place) -> f64 {
        share_of_way(&self.from.place, &self.target, place)
    }
}

fn share_of_way(from: &Place, to: &Place, place: &Place) -> f64 {
    (0..place.len()).map(|i| (place[i] - from[i]) * (to[i] - from[i])).sum::<f64>()
        / squared_distance(from, to)
}

#[derive(Clone, Copy, PartialEq)]
pub enum StepKind {
    Between,
    Beyond,
    /// Cut short by a bound, or taken blindly: its target is a guess.
    Free,
}

/// As shares of the spacing: a place is empty if no point lies this near, and a pair this far apart has one
/// between them.
const EMPTY: f64 = 0.65;
const APART: std::ops::Range<f64> = 1.35..6.0;

/// About ten points to begin with, by the number of objectives from 2.
const FIRST_SPACINGS: [f64; 4] = [0.1, 0.2, 0.35, 0.5];

impl Piece {
    pub fn new(objectives: usize, finest: f64) -> Self {
        Self { spacing: FIRST_SPACINGS[objectives - 2].max(finest), ..Self::default() }
    }

    pub fn rescale(&mut self, factors: Place, has_holes: bool, objectives: usize) {
        if has_holes {
            self.dead_ends.clear();
            self.spacing = (self.spacing / extent(factors).0)
                .min(FIRST_SPACINGS[objectives - 2])
                .max(self.spacing);
        }
        for (place, _) in &mut self.dead_ends {
            *place = std::array::from_fn(|i| place[i] / factors[i]);
        }
    }
}

fn toward(from: &Place, to: &Place, share: f64) -> Place {
    std::array::from_fn(|i| from[i] + share * (to[i] - from[i]))
}

/// The piece to go on with. A piece with nothing left to do at its spacing gets a finer one,
/// unless it has twice the points wanted.
pub fn next_piece(archive: &mut Archive, run: &Run) -> Option<usize> {
    /// More steps than this at one spacing only trade points back and forth, as in a corner.
    const MOST_STEPS_PER_POINT: usize = 20;
    let most = 2 * super::wanted(run);
    let mut counts = vec![(0, false); archive.pieces.len()];
    for (piece, member) in archive.members.iter().filter_map(|member| Some((member.piece?, member)))
    {
        counts[piece] = (counts[piece].0 + 1, counts[piece].1 || !member.is_spent);
    }
    let spacing = |piece: usize| archive.pieces[piece].spacing;
    let is_open = |&piece: &usize| {
        counts[piece].0 > 1
            && archive.pieces[piece].dead_ends.len() < MOST_STEPS_PER_POINT * counts[piece].0
            && counts[piece].0 < 4 * most
            && (counts[piece].1 || (spacing(piece) > archive.finest && counts[piece].0 < most))
    };
    // A curve takes few points, so it is finished before another piece can start on the same set.
    let urgency =
        |piece: usize| if archive.objectives == 2 { -(piece as f64) } else { spacing(piece) };
    let piece =
        (0..counts.len()).filter(is_open).max_by(|&a, &b| urgency(a).total_cmp(&urgency(b)))?;
    if !counts[piece].1 {
        // Each level has about twice the points of the last.
        let finer = spacing(piece) * 0.5f64.powf(1.0 / (archive.objectives - 1) as f64);
        archive.pieces[piece].spacing = finer.max(archive.finest);
        archive.pieces[piece].dead_ends.clear();
        archive
            .members
            .iter_mut()
            .filter(|member| member.piece == Some(piece))
            .for_each(|member| member.is_spent = false);
    }
    Some(piece)
}

/// The nearest member in each direction. One that is very near shows its direction poorly, and so counts as far.
fn neighbours<'a>(
    own: &Member,
    members: &[&'a Member],
    spacing: f64,
    most: usize,
) -> Vec<(&'a Member, f64)> {
    /// The cosine within which two directions are one.
    const ALIKE: f64 = 0.7;
    const VERY_NEAR: f64 = 0.5;
    /// Only so many times the neighbours wanted are looked at.
    const LOOKED_AT: usize = 4;
    let remoteness = |squared: f64| squared.max((VERY_NEAR * spacing).powi(4) / squared);
    let gaps = members.iter().map(|&other| (squared_distance(&own.place, &other.place), other));
    let mut near: Vec<_> = gaps
        .filter(|(squared, _)| *squared > 0.0)
        .map(|(squared, other)| (remoteness(squared), other))
        .collect();
    if near.len() > LOOKED_AT * most {
        near.select_nth_unstable_by(LOOKED_AT * most, |a, b| a.0.total_cmp(&b.0));
        near.truncate(LOOKED_AT * most);
    }
    near.sort_by(|a, b| a.0.total_cmp(&b.0));
    let mut chosen: Vec<(&Member, f64, Place)> = Vec::new();
    for (_, other) in near {
        let gap = distance(&own.place, &other.place);
        let direction = std::array::from_fn(|i| (other.place[i] - own.place[i]) / gap);
        if chosen.len() < most && chosen.iter().all(|(.., taken)| dot(taken, &direction) < ALIKE) {
            chosen.push((other, gap, direction));
        }
    }
    chosen.into_iter().map(|(other, gap, _)| (other, gap)).collect()
}

/// Moves a position, `share` of the way along a pair, from their line to the parabola through a third member in line.
fn bend(position: &mut [f64], [own, other]: [&Member; 2], members: &[&Member], share: f64) {
    /// In lengths of the pair: how far beyond it the third may lie, and how far off its line for each of those.
    const BEYOND: std::ops::Range<f64> = 0.25..2.5;
    const OFF_LINE: f64 = 0.3;
    let length = distance(&own.place, &other.place);
    let in_line = |(index, third): (usize, &&Member)| {
        let along = share_of_way(&own.place, &other.place, &third.place);
        let beyond = (-along).max(along - 1.0);
        let is_in_line = BEYOND.contains(&beyond)
            && distance(&third.place, &toward(&own.place, &other.place, along))
                < OFF_LINE * beyond * length;
        is_in_line.then_some((beyond, along, index))
    };
    if let Some((_, along, third)) =
        members.iter().enumerate().filter_map(in_line).min_by(|a, b| a.0.total_cmp(&b.0))
    {
        let bulge = difference(
            &members[third].sample.position,
            &between(&own.sample.position, &other.sample.position, along),
        );
        add_scaled(position, share * (share - 1.0) / (along * (along - 1.0)), &bulge);
    }
}

/// A step into each hole beside the members that are not spent.
fn plan(context: Context, index: usize) -> Vec<Step> {
    /// A step beyond a pair is at most so many times as long as the pair is.
    const FARTHEST: f64 = 3.0;
    let archive = context.archive();
    let (piece, members, mut steps) =
        (&archive.pieces[index], Vec::from_iter(archive.of(index)), Vec::<Step>::new());
    let is_in = |hole: &Place, place: &Place| {
        squared_distance(hole, place) < (EMPTY * piece.spacing).powi(2)
    };
    for &own in members.iter().filter(|member| !member.is_spent) {
        let around = neighbours(own, &members, piece.spacing, 2 * archive.objectives);
        let inward = around
            .iter()
            .filter(|(_, gap)| APART.contains(&(gap / piece.spacing)))
            .map(|&(other, _)| (other, 0.5, 0.5));
        let outward = around.iter().map(|&(other, gap)| {
            (other, -piece.spacing / gap, -own.step_share * FARTHEST.min(piece.spacing / gap))
        });
        for (other, to_hole, share) in inward.chain(outward) {
            let (hole, target) = (
                toward(&own.place, &other.place, to_hole),
                toward(&own.place, &other.place, share),
            );
            if around.iter().any(|(member, _)| is_in(&hole, &member.place))
                || members.iter().any(|member| is_in(&hole, &member.place))
                || steps.iter().any(|step| is_in(&hole, &step.hole))
                || piece.dead_ends.iter().any(|(place, radius)| distance(place, &hole) <= *radius)
            {
                continue;
            }
            let mut aimed = between(&own.sample.position, &other.sample.position, share);
            if piece.trust[Landing::Sound as usize].earned <= 1 {
                bend(&mut aimed, [own, other], &members, share);
            }
            let mut position = aimed.clone();
            let is_new = context.evaluator.snap(&mut position) != own.sample.point;
            let length = distance(&aimed, &own.sample.position);
            let is_on_other_piece = |member: &Member| {
                is_in(&hole, &member.place)
                    && distance(&member.sample.position, &position) < EMPTY * length
            };
            if is_new && !archive.traced().any(is_on_other_piece) {
                let is_cut = distance(&aimed, &position) > length / 4.0;
                let kind = if share > 0.0 {
                    StepKind::Between
                } else if is_cut {
                    StepKind::Free
                } else {
                    StepKind::Beyond
                };
                steps.push(Step { position, from: own.clone(), target, hole, kind });
            }
        }
    }
    steps
}

/// Takes one step from each member of a piece that has a hole beside it.
pub async fn sweep(context: Context<'_>, piece: usize) {
    let steps = plan(context, piece);
    context
        .archive_mut()
        .members
        .iter_mut()
        .filter(|member| member.piece == Some(piece))
        .for_each(|member| member.is_spent = true);
    let samples = context.score_all(steps.iter().map(|step| step.position.clone()).collect()).await;
    for (step, sample) in steps.iter().zip(samples) {
        land(context, piece, step, sample).await;
    }
}

fn judge(archive: &Archive, piece: usize, step: &Step, sample: &Sample) -> Landing {
    /// A sound step covers this share of its way, and ends at least this share of it from any other point.
    const PROGRESS: f64 = 0.4;
    const ROOM: f64 = 0.25;
    let (place, length) = (archive.place(sample), distance(&step.from.place, &step.target));
    let has_room = archive
        .of(piece)
        .all(|member| squared_distance(&member.place, &place) > (ROOM * length).powi(2));
    match sample.score.is_feasible() {
        false => Landing::Infeasible,
        true if has_room
            && (step.progress(&place) > PROGRESS || step.kind == StepKind::Free)
            && archive.admits(sample, Some(piece)) =>
        {
            Landing::Sound
        }
        true => Landing::Astray,
    }
}

/// Corrects a step's sample if that is due, and adds it to the piece if it belongs there.
pub async fn land(context: Context<'_>, index: usize, step: &Step, mut sample: Rc<Sample>) {
    /// As shares of the finest spacing: what a correction may leave to gain, and a gain that was needed.
    const ENOUGH: f64 = 3e-4;
    const NEEDED: f64 = 0.03;
    /// A blind step across a valley may be corrected along it by so many times more.
    const BLIND: f64 = 7.0;
    /// One that moves further than this share of the step, and of the width, has left the piece.
    const LEFT: (f64, f64) = (0.7, 0.03);
    /// As a share of the spacing. A point nearer to another than this adds nothing.
    const SAME: f64 = 0.002;
    /// What is left of the spacing once a correction has left the piece.
    const SHORTER_SPACING: f64 = 0.5;
    /// A step that fails is tried again at this share of its length, while it had more than this share of a whole one.
    const SHORTER: f64 = 0.35;
    const LEAST_STEP_SHARE: f64 = 0.2;
    let first = judge(&context.archive(), index, step, &sample);
    let is_due = {
        let trust = &mut context.archive_mut().pieces[index].trust[first as usize];
        std::mem::replace(&mut trust.left, 0).checked_sub(1).map(|left| trust.left = left).is_none()
    };
    let has_turned_back = step.progress(&context.archive().place(&sample)) < 0.0;
    if has_turned_back
        && step.kind == StepKind::Beyond
        && context.archive().objectives == 2
        && context.archive().admits(&sample, Some(index))
    {
        // The set folds over here, and goes on as a twin.
        context.archive_mut().nominate(sample.clone());
    }
    let mut landing = first;
    if is_due && sample.score.is_defined() {
        let mut projection = context.near(index, &sample);
        let target = if first == Landing::Sound || step.kind == StepKind::Free {
            projection.place()
        } else {
            step.target
        };
        let finest = context.archive().finest;
        projection.approach(target, ENOUGH * finest).await;
        let is_on_target =
            distance(&projection.place(), &target) < distance(&step.from.place, &step.target) / 4.0;
        let gain: f64 =
            target.iter().zip(projection.place()).map(|(before, after)| before - after).sum();
        sample = projection.sample();
        let mut archive = context.archive_mut();
        landing = judge(&archive, index, step, &sample);
        // Left out for as long as two gradients cost, corrections add at most half to a piece's calls.
        let most =
            2 * if context.evaluator.has_gradients() { 3 } else { context.evaluator.dimensions() };
        let piece = &mut archive.pieces[index];
        let was_needed = if first == Landing::Sound {
            gain > NEEDED * finest
        } else {
            landing == Landing::Sound && (is_on_target || first == Landing::Infeasible)
        };
        let earned =
            if was_needed { 0 } else { most.min(2 * piece.trust[first as usize].earned + 1) };
        (piece.trust[first as usize], piece.curvature) =
            (Trust { earned, left: earned }, projection.curvature);
        piece.most_curved = projection.most_curved;
    }
    let mut archive = context.archive_mut();
    let (place, spacing) = (archive.place(&sample), archive.pieces[index].spacing);
    let length = distance(&step.position, &step.from.sample.position);
    let allowed = if step.kind == StepKind::Free { BLIND * LEFT.0 } else { LEFT.0 };
    let has_stayed = distance(&sample.position, &step.position)
        <= (allowed * length).max(LEFT.1 * archive.width);
    if !has_stayed && step.kind != StepKind::Free {
        // The set bends too sharply for this spacing.
        archive.pieces[index].spacing = (SHORTER_SPACING * spacing).max(archive.finest);
    }
    let is_nearer = distance(&place, &step.hole) < distance(&step.from.place, &step.hole);
    let is_new = archive
        .nearest(index, &place)
        .is_none_or(|member| distance(&member.place, &place) > SAME * spacing);
    let is_wanted = landing == Landing::Sound
        || (is_new && (is_nearer || step.hole == step.target && step.kind == StepKind::Free));
    let is_added = has_stayed && is_wanted && archive.add(sample, index, false);
    let may_go_on = is_added && (landing == Landing::Sound || step.kind == StepKind::Between);
    // A curve has but two ends, so shorter steps there cost little, and get round its bends.
    let may_retry = !is_added
        && archive.objectives == 2
        && step.kind == StepKind::Beyond
        && step.from.step_share > LEAST_STEP_SHARE;
    match archive
        .members
        .iter_mut()
        .find(|member| may_retry && member.sample.point == step.from.sample.point)
    {
        Some(from) => (from.step_share, from.is_spent) = (from.step_share * SHORTER, false),
        None => archive.pieces[index]
            .dead_ends
            .push((step.hole, if may_go_on { 0.0 } else { EMPTY * spacing })),
    }
}
