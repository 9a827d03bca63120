//! Says in sentences why a run has no result, and what to know before trusting one.

use crate::config::{Job, Scorer};
use crate::limits;
use crate::proof::Status;
use crate::search::{Escape, Method, Outcome, Stop, Unbounded};
use crate::text::rounded;

/// Why there is no feasible, finite result, if there is none.
pub fn shortfall(job: &Job, outcome: &Outcome, last_failure: Option<String>) -> Option<String> {
    let calls = outcome.counts.evaluations;
    match (outcome.optima.first(), &job.scorer) {
        _ if !outcome.front.is_empty() => None,
        (Some(first), _) if !first.feasible => Some(format!(
            "no feasible point among {calls} evaluations; the least infeasible one is shown"
        )),
        (Some(first), _) if job.problem.seeks_roots && !first.best => Some(format!(
            "no root among {calls} evaluations; the nearest miss is shown, with the sum of its squared residuals"
        )),
        (Some(_), _) => None,
        (None, Scorer::Simulator(_)) if calls == 0 && matches!(outcome.stop, Stop::Failed | Stop::Exhausted) => {
            Some("no point was found that meets the constraints on the variables, so none was called".into())
        }
        (None, _) if calls == 0 => Some("the run ended before any evaluation did".into()),
        (None, Scorer::Simulator(_)) => Some(format!(
            "all {calls} calls of the program failed\n{}",
            last_failure.unwrap_or_default()
        )),
        (None, _) => Some(format!(
            "the objective or a constraint is undefined (NaN or infinite) at all {calls} points tried; \
             check the bounds against each log, sqrt, power and division"
        )),
    }
}

pub fn warnings(job: &Job, outcome: &Outcome) -> Vec<String> {
    let mut warnings =
        Vec::from_iter(outcome.unbounded.as_ref().map(|fall| without_end(job, fall)));
    warnings.extend(outcome.noise.map(|noise| {
        let level = if noise > 0.0 { format!("one call scatters by {} at the best optimum", rounded(noise, 2)) } else { "the value is steady at the best optimum".into() };
        format!("The program is noisy: {level}. Values are means with their standard errors, and optima that cannot be told apart are all best.")
    }));
    warnings.extend(outcome.rounding.map(|noise| format!("The program's values are rounded, by about {} near the best. Optima that agree within a few times that are all best.", rounded(noise, 1))));
    warnings.extend(outcome.is_table_stale.then(|| "The best row of start.table gave another value when it was called again, so the table only guided the search.".into()));
    if outcome.is_noisy && outcome.noise.is_none() && !outcome.optima.is_empty() {
        warnings.push("The program is noisy, and the run ended before any point was measured again: the value is a single call, chosen for being good, so it flatters.".into());
    }
    if outcome.optima.iter().any(|optimum| optimum.best && optimum.feasible && optimum.is_marginal)
    {
        warnings.push("A noisy constraint holds only within its error at a best optimum, and may in truth be broken there. For a safety margin, tighten it.".into());
    }
    if matches!(&job.scorer, Scorer::Formula(tape) if tape.has_odd_root())
        && outcome.counts.failed_evaluations > 0
    {
        warnings.push("A fractional power of a negative number is undefined, so such points are left out. For the real cube root, write cbrt(x).".into());
    }
    warnings.extend(doubt_of_front(job, outcome));
    let best: Vec<_> =
        outcome.optima.iter().filter(|optimum| optimum.best && optimum.feasible).collect();
    if best.is_empty() || job.settings.method == Method::Paper {
        return warnings;
    }
    if best.len() >= limits::TIES {
        warnings
            .push(format!("More optima tie for best than the {} that are listed.", limits::TIES));
    }
    if best.iter().any(|optimum| optimum.continuum) {
        warnings.push("An optimum marked continuum stands for a ridge or a plateau, whose points are all equally good.".into());
    }
    let is_proved = outcome.proof.as_ref().is_some_and(|proof| proof.status == Status::Complete);
    if outcome.is_cut_short() && !is_proved {
        let doubt =
            match (best[0].converged, best.iter().filter(|optimum| optimum.reached <= 1).count()) {
                (false, _) => "the best point is not confirmed as an optimum".to_owned(),
                (_, 0) => "the search had not settled".to_owned(),
                (_, 1) if best.len() == 1 => "the best optimum was reached only once".to_owned(),
                (_, once) => {
                    format!("only one search reached {once} of the {} best optima", best.len())
                }
            };
        warnings.push(format!("The list may be incomplete, and a better optimum may exist: {doubt}. Raise stop.evaluations or stop.seconds to go on."));
    }
    warnings
}

fn doubt_of_front(job: &Job, outcome: &Outcome) -> Option<String> {
    let (first, rough) =
        (outcome.front.first()?, outcome.front.iter().filter(|own| !own.converged).count());
    let is_cut_short = outcome.is_cut_short();
    let unconfirmed =
        format!("{rough} of its {} points are not confirmed to lie on it", outcome.front.len());
    Some(match rough {
        _ if outcome.is_noisy && first.errors.is_empty() => "The program is noisy, and the run ended before its front was measured again: these are single calls, chosen for being good, so their values flatter.".into(),
        _ if outcome.is_noisy => "The program is noisy, so the front is approximate and has only one set. Each value is a mean of fresh calls with its standard error, so one point may seem to dominate another.".into(),
        _ if job.settings.method == Method::Paper => return None,
        _ if outcome.front.iter().any(|own| crate::search::is_far_out(&own.point)) => "The front has no end. Give a bound or a constraint that stops it.".into(),
        0 if is_cut_short => "The front may be incomplete: the search had not settled. Raise stop.evaluations or stop.seconds to go on.".into(),
        _ if is_cut_short => format!("The front may be incomplete, and {unconfirmed}. Raise stop.evaluations or stop.seconds to go on."),
        0 if outcome.front.len() == 1 => "The front is a single point: either the objectives do not conflict, or the search met only level ground. Closer bounds would tell.".into(),
        0 => return None,
        _ => format!("The front has kinks or steps where slopes fail, so {unconfirmed}."),
    })
}

fn without_end(
    job: &Job,
    Unbounded { escape, coordinate, point, is_lowest }: &Unbounded,
) -> String {
    /// A pole at zero is approached until the value overflows or the numbers run out, below this.
    const ZERO: f64 = 1e-50;
    let (space, x) = (&job.problem.space, point[*coordinate]);
    let name = &space.names()[*coordinate];
    let verb = if job.problem.goal.orient(1.0) > 0.0 { "falls" } else { "rises" };
    let toward = match escape {
        Escape::Pole => format!(
            "without bound toward {name} = {}",
            rounded(if x.abs() < ZERO { 0.0 } else { x }, 8)
        ),
        Escape::Infinity if space.domain(*coordinate).is_log() && x < 1.0 => {
            format!("without end as {name} goes to 0")
        }
        Escape::Infinity => {
            format!("without end as {name} goes to {}infinity", if x < 0.0 { "minus " } else { "" })
        }
    };
    match is_lowest {
        true => format!(
            "There is no optimum: the objective is unbounded, or never reaches its limit. It {verb} {toward}. Give a bound or a constraint that stops it."
        ),
        false => format!(
            "The value also {verb} {toward}, and comes as near to the best value as can be measured."
        ),
    }
}
