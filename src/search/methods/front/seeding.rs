//! Decides whether a point that was refined from afar lies on a known piece, on a twin, or on new ground.

use std::rc::Rc;

use rand::seq::SliceRandom;

use super::archive::{Archive, Member, lag};
use super::context::{Context, EXACTLY, ROUGHLY};
use super::tracing::{self, Piece, Step, StepKind};
use crate::limits;
use crate::pareto::{Place, place};
use crate::problem::Sample;
use crate::search::local::Projection;
use crate::vector::{between, distance, mean};

/// The first step from a random point, per root of the number of axes.
pub const FIRST_STEP: f64 = 0.1;

/// The loose point that promises most, if that is more than the `spacing` being filled to. It is then spent.
pub fn next_seed(archive: &mut Archive, spacing: f64) -> Option<Rc<Sample>> {
    let loose = archive
        .members
        .iter()
        .enumerate()
        .filter(|(_, member)| member.piece.is_none() && !member.is_spent);
    let promises = loose.map(|(index, member)| {
        (index, archive.novelty(member).max(if member.is_promising { archive.finest } else { 0.0 }))
    });
    let (index, _) = promises
        .filter(|&(_, promise)| promise > spacing.max(archive.finest / 2.0))
        .max_by(|a, b| a.1.total_cmp(&b.1))?;
    archive.members[index].is_spent = true;
    Some(archive.members[index].sample.clone())
}

/// Refines `start`, and gives it a piece if it reaches the front.
pub async fn grow_from(context: Context<'_>, start: &Sample) -> Rc<Sample> {
    let first_step =
        FIRST_STEP * context.archive().width.min((context.evaluator.dimensions() as f64).sqrt());
    let mut projection = context.afar(start, first_step);
    projection.improve(ROUGHLY).await;
    // The end supersedes the points on its way, though it may miss dominating them by what is left of the limits.
    let is_superseded = |member: &Member| {
        member.piece.is_none()
            && member.sample.point == start.point
            && projection.sample().point != start.point
            && projection.sample().score.is_feasible()
            && projection.lag(member.place) < ROUGHLY
    };
    context.archive_mut().members.retain(|member| !is_superseded(member));
    for sample in context.evaluator.run.take_unseen().iter().rev() {
        let place = context.archive().place(sample);
        if projection.lag(place) > ROUGHLY || !projection.sample().score.is_feasible() {
            context.archive_mut().offer(sample);
        }
    }
    plant(context, &mut projection).await;
    Some(projection.sample())
        .filter(|end| end.score.is_feasible())
        .inspect(|end| context.archive_mut().offer(end));
    projection.sample()
}

/// The pieces that have a point at about this place, each with that point's position, nearest in position first.
/// The flag says whether the sample lies where the piece would put it.
fn covering(archive: &Archive, sample: &Sample) -> Vec<(usize, Rc<Sample>, bool)> {
    const NEIGHBOURS: usize = 3;
    /// Of the distance to the furthest of those.
    const OF_STRIDE: f64 = 0.3;
    let place = archive.place(sample);
    let cover = |(index, piece): (usize, &Piece)| {
        let mut near: Vec<_> = archive
            .of(index)
            .map(|member| (distance(&member.place, &place), &member.sample))
            .collect();
        near.sort_by(|a, b| a.0.total_cmp(&b.0));
        let &(_, nearest) = near.first().filter(|(gap, _)| *gap <= piece.spacing)?;
        let strides = near
            .iter()
            .take(NEIGHBOURS)
            .map(|(_, other)| distance(&other.position, &nearest.position));
        let expected = archive.predict(index, &place).unwrap_or_else(|| nearest.position.clone());
        Some((
            index,
            nearest.clone(),
            distance(&expected, &sample.position) <= OF_STRIDE * strides.fold(0.0, f64::max),
        ))
    };
    let mut found: Vec<_> = archive.pieces.iter().enumerate().filter_map(cover).collect();
    found.sort_by(|a, b| {
        distance(&a.1.position, &sample.position)
            .total_cmp(&distance(&b.1.position, &sample.position))
    });
    found
}

/// `seed` has been refined roughly.
pub async fn plant(context: Context<'_>, seed: &mut Projection<'_>) {
    /// A seed that is this far behind the front will not reach it.
    const HOPELESS: f64 = 1e-3;
    if !seed.sample().score.is_defined() || context.archive().shortfall(&seed.sample()) > HOPELESS {
        return;
    }
    seed.settle(seed.place(), ROUGHLY).await;
    let found = covering(&context.archive(), &seed.sample());
    if let Some(&(piece, ..)) = found.iter().find(|(.., is_on)| *is_on) {
        context.archive_mut().add(seed.sample(), piece, false);
        return;
    } else if !found.is_empty() {
        seed.reach(seed.place(), EXACTLY).await;
    }
    let (sample, place, mut is_twin) = (seed.sample(), seed.place(), false);
    if !context.archive().admits(&sample, None) {
        return;
    } else if let Some((piece, start, _)) = found.first() {
        let mut rival = context.near(*piece, start);
        rival.reach(place, EXACTLY).await;
        context.archive_mut().add(rival.sample(), *piece, rival.is_at_rest);
        let behind =
            if rival.sample().score.is_feasible() { rival.lag(place) } else { f64::INFINITY };
        is_twin = behind.abs() <= context.tie();
        if behind < -context.tie()
            || (is_twin && are_joined(context, *piece, &rival.sample(), &sample).await)
        {
            return;
        }
        context.archive_mut().pieces[*piece].is_twin |= is_twin;
    } else if let Some(piece) = continued_piece(context, &sample).await {
        context.archive_mut().add(sample, piece, false);
        return;
    }
    let piece = begin_piece(&mut context.archive_mut(), seed, is_twin, is_twin || found.is_empty());
    if let Some(piece) = piece {
        find_neighbours(context, piece, &sample).await;
    }
}

fn begin_piece(
    archive: &mut Archive,
    seed: &Projection,
    is_twin: bool,
    is_news: bool,
) -> Option<usize> {
    let (index, twins) =
        (archive.pieces.len(), archive.pieces.iter().filter(|piece| piece.is_twin).count());
    ((twins < limits::SETS || !is_twin) && archive.add(seed.sample(), index, false)).then(|| {
        let mut piece = Piece::new(archive.objectives, archive.finest);
        (piece.is_twin, piece.curvature) = (is_twin, seed.curvature.clone());
        piece.most_curved = seed.most_curved;
        archive.upsets += u64::from(is_twin);
        archive.pieces.push(piece);
        (archive.news, archive.finest) = (archive.news + u64::from(is_news), archive.usual_finest);
        index
    })
}

/// Whether a walk from one point to another that ties with it can stay on their place of the front, as
/// along a variable that does not matter.
pub async fn are_joined(
    context: Context<'_>,
    piece: usize,
    from: &Rc<Sample>,
    to: &Sample,
) -> bool {
    /// As shares of the way: a stride, and what it must keep after refinement.
    const STRIDE: f64 = 0.12;
    const KEPT: f64 = 0.02;
    /// As a share of the width. Nearer points are one.
    const SAME: f64 = 2e-3;
    let (place, whole) = (context.archive().place(to), distance(&from.position, &to.position));
    let mut here = from.clone();
    loop {
        let left = distance(&here.position, &to.position);
        if left <= (STRIDE * whole).max(SAME * context.archive().width) {
            return true;
        }
        let probe = context
            .score_all(vec![between(&here.position, &to.position, STRIDE * whole / left)])
            .await
            .remove(0);
        let mut projection = context.near(piece, &probe);
        if !probe.score.is_feasible() || projection.lag(place) > context.tie() {
            projection.reach(place, EXACTLY).await;
        }
        here = projection.sample();
        if !here.score.is_feasible()
            || projection.lag(place) > context.tie()
            || distance(&here.position, &to.position) > left - KEPT * whole
        {
            return false;
        }
    }
}

/// The nearest piece, if the point halfway to it lies halfway on the front too.
async fn continued_piece(context: Context<'_>, sample: &Sample) -> Option<usize> {
    /// As a share of the distance between the two places.
    const OFF_CENTRE: f64 = 0.15;
    /// In spacings.
    const FARTHEST: f64 = 6.0;
    let gap = |other: &Sample| distance(&other.position, &sample.position);
    let nearest = context
        .archive()
        .traced()
        .min_by(|a, b| gap(&a.sample).total_cmp(&gap(&b.sample)))?
        .clone();
    let place = context.archive().place(sample);
    let apart = distance(&place, &nearest.place);
    let piece = nearest
        .piece
        .filter(|&piece| apart < FARTHEST * context.archive().pieces[piece].spacing)?;
    let middle = context
        .score_all(vec![between(&sample.position, &nearest.sample.position, 0.5)])
        .await
        .remove(0);
    let archive = context.archive();
    (archive.admits(&middle, Some(piece))
        && distance(&archive.place(&middle), &between(&place, &nearest.place, 0.5))
            < OFF_CENTRE * apart)
        .then_some(piece)
}

/// A piece whose seed lay in a corner may have been traced along one edge only. Gives one that has not been
/// probed again, and the point in its middle.
pub fn to_probe_again(archive: &mut Archive) -> Option<(usize, Rc<Sample>)> {
    let is_due =
        |member: &&Member| member.piece.is_some_and(|piece| !archive.pieces[piece].is_probed_again);
    let piece = archive.traced().find(is_due).filter(|_| archive.objectives > 2)?.piece?;
    let places: Vec<&[f64]> = archive.of(piece).map(|member| member.place.as_slice()).collect();
    let middle = archive.nearest(piece, &place(mean(places.into_iter())))?.sample.clone();
    archive.pieces[piece].is_probed_again = true;
    Some((piece, middle))
}

/// Gives a new piece its first directions, by short steps along the axes that move furthest along the front.
pub async fn find_neighbours(context: Context<'_>, piece: usize, seed: &Rc<Sample>) {
    /// As a share of the width, and at most of the box.
    const LENGTH: f64 = 0.02;
    /// A step is made so many times shorter while it moves the objectives by over this share of their ranges.
    const SHORTENING: f64 = 10.0;
    const TOO_FAR: f64 = 0.2;
    const MOST_TRIES: usize = 8;
    /// The memory of a batch, in coordinates.
    const MOST_COORDINATES: usize = 2_000_000;
    /// A step that gains in no objective may still lead along the front once it is corrected. Its length counts this much.
    const WORTH_OF_LENGTH: f64 = 3e-4;
    let evaluator = context.evaluator;
    let Some(from) =
        context.archive().of(piece).find(|member| member.sample.point == seed.point).cloned()
    else {
        return;
    };
    let mut ways: Vec<(usize, i64)> =
        (0..evaluator.dimensions()).flat_map(|axis| [(axis, -1), (axis, 1)]).collect();
    ways.shuffle(&mut *evaluator.rng());
    ways.truncate(MOST_COORDINATES / evaluator.dimensions());
    let (mut length, mut probes) = (LENGTH * context.archive().width.min(1.0), Vec::new());
    for _ in 0..MOST_TRIES {
        let moved = |&(index, way): &(usize, i64)| {
            let (axis, mut position) = (&evaluator.axes()[index], seed.position.clone());
            position[index] = axis.clamp(position[index] + length * way as f64);
            evaluator.snap(&mut position);
            (position != seed.position).then_some(((index, way), position))
        };
        let (tried, positions): (Vec<_>, Vec<_>) = ways.iter().filter_map(moved).unzip();
        let samples = context.score_all(positions).await;
        let is_near = |(_, probe): &(_, Rc<Sample>)| {
            probe.score.is_defined()
                && distance(&context.archive().place(probe), &from.place) < TOO_FAR
        };
        let (near, far): (Vec<_>, Vec<_>) = tried.into_iter().zip(samples).partition(is_near);
        probes.extend(near.into_iter().map(|(_, probe)| probe));
        (ways, length) = (far.into_iter().map(|(way, _)| way).collect(), length / SHORTENING);
    }
    let objectives = seed.objectives.len();
    let mut taken = vec![from.place];
    for _ in 0..2 * (objectives - 1) {
        // What a step gains on a place in one objective is how far along the front it gets from there.
        let along = |place: &Place| {
            taken
                .iter()
                .map(|other| lag(other, place, objectives).min(lag(place, other, objectives)))
                .fold(f64::MAX, f64::min)
        };
        let worth = |probe: &Sample| {
            let place = context.archive().place(probe);
            along(&place).max(0.0)
                + WORTH_OF_LENGTH
                    * taken.iter().map(|other| distance(other, &place)).fold(f64::MAX, f64::min)
        };
        let Some(best) =
            (0..probes.len()).max_by(|&a, &b| worth(&probes[a]).total_cmp(&worth(&probes[b])))
        else {
            return;
        };
        let probe = probes.swap_remove(best);
        let target = context.archive().place(&probe);
        if taken.contains(&target) {
            return;
        }
        taken.push(target);
        let step = Step {
            position: probe.position.clone(),
            from: from.clone(),
            target,
            hole: target,
            kind: StepKind::Free,
        };
        tracing::land(context, piece, &step, probe).await;
    }
}
