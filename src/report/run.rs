//! The report on one run.

use std::path::Path;

use super::chart::{Chart, GREY, Symbol, colour};
use super::page::Page;
use super::scale::Scale;
use super::{fit, heads, landscape, learned};
use crate::Result;

use crate::record::{Folder, LearnedRecord, OptimumRecord, RunResult, convergence};
use crate::search::Method;
use crate::text::{counted, readable, rounded};

const MOST_ROWS: usize = 50;
const MOST_COLUMNS: usize = 20;

pub fn page(folder: &Path) -> Result<Page> {
    let document = Folder::document(folder)?;
    let mut page = Page::new(&format!("deepigen: {}", super::folder_name(folder)));
    let Some(result) = RunResult::read(folder)? else {
        page.paragraph("This run has not ended yet.");
        return convergence(&mut page, folder).map(|()| page);
    };
    let job = document.build().and_then(|job| Folder::check_data(folder, &job).map(|()| job));
    result.message.as_ref().inspect(|message| page.warning(message));
    result.warnings.iter().for_each(|warning| page.warning(&format!("Warning: {warning}")));
    if !result.front.is_empty() {
        super::front::section(&mut page, &result)?;
        return convergence(&mut page, folder).map(|()| page);
    }
    fit::section(&mut page, job.as_ref().ok(), &result)?;
    optima(&mut page, &result);
    leeway(&mut page, &result);
    convergence(&mut page, folder)?;
    let job = match job {
        Ok(job) => job,
        Err(error) => {
            page.paragraph(&format!("The other charts need the run's config and data: {error}"));
            return Ok(page);
        }
    };
    let space = &job.problem.space;
    let points: Vec<(Vec<f64>, bool)> = (result.optima.iter().take(2_000))
        .filter_map(|optimum| Some((space.read(&optimum.point).ok()?, optimum.best)))
        .collect();
    let last = heads::LastGeneration::read(folder, space)?;
    let values = result.optima.iter().map(|optimum| optimum.value);
    let optima: Vec<_> = points
        .into_iter()
        .zip(values)
        .map(|((point, best), value)| landscape::Peak { point, value, best })
        .collect();
    let charts = landscape::charts(&job, folder, &optima, &last)?;
    if !charts.is_empty() {
        page.heading("The landscape");
        charts.iter().try_for_each(|chart| page.chart(chart))?;
    }
    let charts = match job.settings.method {
        Method::Paper => Vec::from_iter(last.attention_chart()),
        Method::Full => LearnedRecord::read(folder)?.iter().flat_map(learned::charts).collect(),
    };
    if !charts.is_empty() {
        page.heading("What the heads learned");
        charts.iter().try_for_each(|chart| page.chart(chart))?;
    }
    Ok(page)
}

fn optima(page: &mut Page, result: &RunResult) {
    page.heading("Optima");
    let best = result.optima.iter().filter(|optimum| optimum.best && optimum.feasible).count();
    page.paragraph(&format!(
        "{}, {best} best. {} evaluations ({} failed or undefined) in {} s, with seed {}. Stop: {}{}.",
        counted(result.optima.len(), "optimum", "optima"),
        result.evaluations,
        result.failed_evaluations,
        rounded(result.seconds, 3),
        result.seed,
        result.stop,
result.evidence().map_or(String::new(), |evidence| format!("; {evidence}")),
    ));
    result
        .proof
        .iter()
        .filter_map(|proof| proof.says.as_ref())
        .for_each(|says| page.paragraph(says));
    let Some(first) = result.optima.first() else { return };

    let names = first.shown_like(first).take(MOST_COLUMNS).map(|own| own.name);
    let mut rows = vec![
        ["rank", "value"]
            .map(String::from)
            .into_iter()
            .chain(names)
            .chain([String::new()])
            .collect(),
    ];
    for (index, optimum) in result.optima.iter().take(MOST_ROWS).enumerate() {
        let cells = optimum.shown_like(first).take(MOST_COLUMNS).map(|own| readable(own.value, 8));
        let start = [(index + 1).to_string(), optimum.value_in_words(10)];
        rows.push(
            start
                .into_iter()
                .chain(cells)
                .chain([
                    if result.fit.as_ref().is_some_and(|fit| fit.rivals.contains(&(index + 1))) {
                        "rival".into()
                    } else {
                        optimum.flags()
                    },
                ])
                .collect(),
        );
    }
    page.table(&rows);
    if result.optima.len() > MOST_ROWS || first.coordinates().count() > MOST_COLUMNS {
        page.paragraph("optima.csv has the rest.");
    }
}

fn leeway(page: &mut Page, result: &RunResult) {
    let is_known = |optimum: &OptimumRecord| optimum.leeways().any(|own| own.interval.is_some());
    let known =
        result.optima.iter().enumerate().take(MOST_ROWS).filter(|(_, optimum)| is_known(optimum));
    let row = |(index, optimum): (usize, &OptimumRecord)| {
        [(index + 1).to_string()]
            .into_iter()
            .chain(optimum.leeways().take(MOST_COLUMNS).map(|own| own.interval_in_words()))
            .collect()
    };
    let mut rows: Vec<Vec<String>> = known.map(row).collect();
    let Some(rise) = result.noticeable.filter(|_| !rows.is_empty()) else { return };
    rows.insert(
        0,
        ["rank".into()]
            .into_iter()
            .chain(result.optima[0].coordinates().take(MOST_COLUMNS).map(|own| own.name))
            .collect(),
    );
    page.heading("Leeway");
    page.paragraph(&format!(
        "How far each variable may move alone before the value worsens by {}, or a constraint breaks. It is estimated from the slopes and the curvature at the optimum.",
        rounded(rise, 2)
    ));
    page.table(&rows);
}

fn convergence(page: &mut Page, folder: &Path) -> Result<()> {
    if folder.join(convergence::FILE).exists() {
        page.heading("Convergence");
        page.chart(&convergence_chart(&super::thinned_log(folder)?))?;
    }
    Ok(())
}

fn convergence_chart(rows: &[convergence::Row]) -> Chart {
    let line = |figure: fn(&convergence::Row) -> Option<f64>| -> Vec<_> {
        rows.iter().filter_map(|row| Some((row.evaluations as f64, figure(row)?))).collect()
    };
    let (best, mean) = (line(|row| row.best.filter(|_| row.feasible)), line(|row| row.mean));
    let x = Scale::around("evaluations", rows.iter().map(|row| row.evaluations as f64));
    let volumes = line(|row| row.hypervolume);
    if !volumes.is_empty() {
        let y = Scale::linear("hypervolume", volumes.iter().map(|point| point.1));
        let mut chart = Chart::new("convergence", "Convergence", x, y);
        chart.series("", Symbol::Line, volumes, colour(0));
        return chart;
    }
    let y = Scale::around("objective value", best.iter().chain(&mean).map(|point| point.1));
    let mut chart = Chart::new("convergence", "Convergence", x, y);
    chart.series("a generation's mean", Symbol::Dot, mean, GREY);
    chart.series("best so far", Symbol::Line, best, colour(0));
    chart.caption =
        "The best feasible value so far, and the mean over chromosomes of each one's best head."
            .into();
    chart
}
