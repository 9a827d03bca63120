//! A result as a person reads it.

use deepigen::record::{FitSummary, OptimumRecord, RunResult};
use deepigen::search::Stop;
use deepigen::text::{counted, readable, rounded};

use super::terminal::table;

const MOST_BEST: usize = 40;
const MOST_LESSER: usize = 5;
/// With more coordinates than this, each optimum is listed down the page.
const MOST_COLUMNS: usize = 8;
const DIGITS: usize = 10;

/// `warnings` are those that have not been shown yet.
pub fn describe(result: &RunResult, warnings: &[String]) -> String {
    let best = result.optima.iter().filter(|optimum| optimum.best).count();
    let lesser = result
        .optima
        .iter()
        .enumerate()
        .filter(|(_, o)| !o.best)
        .take(if result.fit.is_some() { 0 } else { MOST_LESSER });
    let mut shown: Vec<_> = result
        .optima
        .iter()
        .enumerate()
        .filter(|(_, o)| o.best)
        .take(MOST_BEST)
        .chain(lesser)
        .collect();
    shown.sort_by_key(|(rank, _)| *rank);
    let mut parts = Vec::new();
    if let Some(fit) = &result.fit {
        parts.push(describe_fit(fit, &result.optima[0]));
        if best > 1 {
            parts.push(format!("{best} fits are equally good:\n{}", optima_table(&shown)));
        }
    } else if !shown.is_empty() {
        parts.push(optima_table(&shown));
    }
    let ending = match result.stop {
        Stop::Settled => "Settled",
        Stop::Evaluations => "Used up its budget",
        Stop::Seconds => "Reached the time limit",
        Stop::Target => "Reached the target",
        Stop::Generations => "Ran every generation",
        Stop::Exhausted => "Tried every point",
        Stop::Interrupted => "Interrupted",
        Stop::Failed => "Failed",
    };
    let mut summary = format!(
        "{ending} after {}",
        counted(result.evaluations as usize, "evaluation", "evaluations")
    );
    if result.failed_evaluations > 0 {
        summary += &format!(" ({} failed or undefined)", result.failed_evaluations);
    }
    summary += &format!(" in {} s", rounded(result.seconds, 2));
    if result.best().is_some() && best == 0 {
        summary += ": no optimum";
    } else if result.best().is_some() {
        summary += &format!(": {}, {best} best", counted(result.optima.len(), "optimum", "optima"));
        summary += &result.evidence().map_or(String::new(), |evidence| format!("; {evidence}"));
    }
    summary += if shown.len() < result.optima.len() { "; optima.csv has them all." } else { "." };
    parts.push(warnings.iter().fold(summary, |text, warning| format!("{text}\n{warning}")));
    parts.join("\n\n")
}

fn optima_table(shown: &[(usize, &OptimumRecord)]) -> String {
    const MOST_LISTED: usize = 60;
    let (first, count) = (shown[0].1, shown[0].1.coordinates().count());
    let columns = if count <= MOST_COLUMNS { count } else { 0 };
    let names = first.coordinates().take(columns).map(|(name, ..)| name);
    let mut rows = vec![["rank", "value"].map(String::from).into_iter().chain(names).collect()];
    for (rank, optimum) in shown {
        let point = optimum.coordinates().take(columns).map(|(_, value, _)| readable(value, 8));
        let start = [(rank + 1).to_string(), rounded(optimum.value, DIGITS)];
        rows.push(start.into_iter().chain(point).chain([optimum.flags()]).collect());
    }
    if columns > 0 {
        return table(&rows);
    }
    let cells = first
        .coordinates()
        .take(MOST_LISTED)
        .map(|(name, value, _)| format!("{name} = {}", readable(value, 8)));
    let lines: Vec<Vec<String>> = cells.collect::<Vec<_>>().chunks(4).map(<[_]>::to_vec).collect();
    let more = if count > MOST_LISTED { " (optima.csv has the rest)" } else { "" };
    format!("{}\n\nThe first{more}:\n{}", table(&rows), table(&lines))
}

fn describe_fit(fit: &FitSummary, first: &OptimumRecord) -> String {
    let mut rows = vec![["parameter", "value", "standard error"].map(String::from).to_vec()];
    for (name, value, error) in first.coordinates() {
        let notes =
            [(&fit.at_bound, "on its bound"), (&fit.undetermined, "the data cannot determine it")];
        let notes: Vec<&str> =
            notes.iter().filter(|note| note.0.contains(&name)).map(|note| note.1).collect();
        rows.push(vec![
            name,
            readable(value, DIGITS),
            error.map_or("-".into(), |e| rounded(e, 6)),
            notes.join("; "),
        ]);
    }
    let deviation =
        fit.residual_standard_deviation.map_or("-".into(), |deviation| rounded(deviation, DIGITS));
    let doubts = if first.converged && first.feasible { String::new() } else { first.flags() };
    let figures = [
        vec!["sum of squares".into(), rounded(fit.sum_of_squares, DIGITS), doubts],
        vec!["residual standard deviation".into(), deviation],
        vec!["degrees of freedom".into(), fit.degrees_of_freedom.to_string()],
        vec!["rows".into(), format!("{} used, {} left out", fit.rows, fit.rows_left_out)],
    ];
    format!("{}\n\n{}", table(&rows), table(&figures))
}
