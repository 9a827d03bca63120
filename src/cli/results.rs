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
pub fn describe(result: &RunResult, warnings: &[String], is_waiting: bool) -> String {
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
        if !fit.rivals.is_empty() {
            shown = [1]
                .iter()
                .chain(&fit.rivals)
                .take(MOST_BEST)
                .map(|rank| (rank - 1, &result.optima[rank - 1]))
                .collect();
            parts.push(format!("The best fit and its rivals:\n{}", optima_table(&shown)));
        }
    } else if !result.front.is_empty() {
        parts.push(table(&result.landmarks()));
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
        Stop::Interrupted if is_waiting => "Waiting for more results",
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
    if !result.front.is_empty() {
        summary += &format!(": {}, listed in front.csv", result.front_in_words());
    } else if result.best().is_some() && best == 0 {
        summary += ": no optimum";
    } else if result.best().is_some() {
        summary += &format!(": {}, {best} best", counted(result.optima.len(), "optimum", "optima"));
        summary += &result.evidence().map_or(String::new(), |evidence| format!("; {evidence}"));
    }
    summary += if shown.len() < result.optima.len() { "; optima.csv has them all." } else { "." };
    let proved = result
        .proof
        .as_ref()
        .and_then(|proof| proof.says.as_ref())
        .filter(|says| result.message.as_ref().is_none_or(|message| !message.contains(*says)));
    parts.push(
        proved
            .into_iter()
            .chain(warnings)
            .fold(summary, |text, warning| format!("{text}\n{warning}")),
    );
    parts.join("\n\n")
}

fn optima_table(shown: &[(usize, &OptimumRecord)]) -> String {
    const MOST_LISTED: usize = 60;
    let (first, count) = (shown[0].1, shown[0].1.shown_like(shown[0].1).count());
    let columns =
        if first.coordinates().count() <= MOST_COLUMNS { count.min(2 * MOST_COLUMNS) } else { 0 };
    let names = first.shown_like(first).take(columns).map(|own| own.name);
    let mut rows = vec![["rank", "value"].map(String::from).into_iter().chain(names).collect()];
    for (rank, optimum) in shown {
        let point = optimum.shown_like(first).take(columns).map(|own| readable(own.value, 8));
        let start = [(rank + 1).to_string(), optimum.value_in_words(DIGITS)];
        rows.push(start.into_iter().chain(point).chain([optimum.flags()]).collect());
    }
    if columns > 0 {
        return table(&rows);
    }
    let cells = first
        .shown_like(first)
        .take(MOST_LISTED)
        .map(|own| format!("{} = {}", own.name, readable(own.value, 8)));
    let lines: Vec<Vec<String>> = cells.collect::<Vec<_>>().chunks(4).map(<[_]>::to_vec).collect();
    let more = if count > MOST_LISTED { " (optima.csv has the rest)" } else { "" };
    format!("{}\n\nThe first{more}:\n{}", table(&rows), table(&lines))
}

fn describe_fit(fit: &FitSummary, first: &OptimumRecord) -> String {
    let mut rows =
        vec![["parameter", "value", "standard error", "95% interval"].map(String::from).to_vec()];
    for own in first.coordinates().chain(first.derived()) {
        let error = own.error.map_or("-".into(), |error| rounded(error, 6));
        rows.push(vec![
            own.name.clone(),
            readable(own.value, DIGITS),
            error,
            own.interval_in_words(),
            fit.note_on(&own.name),
        ]);
    }
    format!("{}\n\n{}", table(&rows), table(&fit.figures(first, DIGITS)))
}
