//! The report on a sweep, or on several runs.

use std::path::PathBuf;

use super::chart::{Chart, Mark, Point, Symbol, colour};
use super::page::Page;
use super::scale::Scale;
use crate::record::Folder;
use crate::sweep::{Row, Table};
use crate::text::{counted, rounded};
use crate::vector::quantile;
use crate::{Result, refuse};

/// Settings that get a line each, which is as many as there are colours.
const MOST_LINES: usize = 8;
/// Logs read for one line.
const MOST_RUNS: usize = 300;

/// Some runs' best feasible values, minimized, by evaluations.
struct Bundle {
    label: String,
    histories: Vec<Vec<Point>>,
}

pub fn page(folders: &[PathBuf], success: Option<f64>) -> Result<Page> {
    let table = Table::of(folders)?;
    let Some(first) = table.rows.first() else {
        refuse!("no run in {} has ended yet", folders[0].display())
    };
    let config = Folder::document(&first.folder)?;
    let given = config.given()["success"].as_f64().or(config.given()["stop"]["target"].as_f64());
    let best = table
        .rows
        .iter()
        .filter_map(|row| row.best)
        .map(|best| table.goal.orient(best))
        .fold(f64::INFINITY, f64::min);
    let target = success
        .or(given)
        .map_or(best + (1e-4 * best.abs()).max(1e-8), |value| table.goal.orient(value));

    let mut page = Page::new(&format!("deepigen: {}", super::folder_name(&folders[0])));
    let (runs, settings) = (
        counted(table.rows.len(), "run", "runs"),
        counted(table.settings.len(), "setting", "settings"),
    );
    page.paragraph(&format!(
        "{runs} of {settings}. The target is {}.",
        rounded(table.goal.orient(target), 8)
    ));
    page.heading("Settings, best first");
    page.table(&table.summary());
    if table.has_fronts {
        page.paragraph("Each run's value is the hypervolume of its front, where all the fronts together span 0 to 1 and the reference is 1.1.");
    } else {
        let bundles = bundles(&table)?;
        page.heading("Convergence");
        page.chart(&bands(&bundles, &table))?;
        page.chart(&successes(&bundles, target))?;
    }
    if !table.paths.is_empty() {
        page.heading("The effect of each parameter");
        page.paragraph(
            "Dots are medians and bars span the quartiles, over all runs with that value.",
        );
    }
    for index in 0..table.paths.len() {
        effects(&table, index, target).iter().try_for_each(|chart| page.chart(chart))?;
    }
    Ok(page)
}

/// A bundle per setting. Where there are too many: all runs together, and the best settings.
fn bundles(table: &Table) -> Result<Vec<Bundle>> {
    let bundle = |label: String, rows: Vec<&Row>| {
        let history = |row: &&Row| {
            let log = super::thinned_log(&row.folder)?.into_iter().filter(|step| step.feasible);
            Ok(log
                .filter_map(|step| Some((step.evaluations as f64, table.goal.orient(step.best?))))
                .collect())
        };
        Ok(Bundle {
            label,
            histories: super::spread(&rows, MOST_RUNS).map(history).collect::<Result<_>>()?,
        })
    };
    let crowded = table.settings.len() > MOST_LINES;
    let all = crowded.then(|| bundle("all runs".into(), table.rows.iter().collect()));
    let ranked = table.ranking().into_iter().enumerate().take(if crowded { 4 } else { MOST_LINES });
    let each = ranked.map(|(rank, group)| {
        let label = Some(table.label(group.setting)).filter(|label| label.len() <= 44);
        let rows = table.rows.iter().filter(|row| row.setting == group.setting);
        bundle(label.unwrap_or(format!("the setting ranked {}", rank + 1)), rows.collect())
    });
    all.into_iter().chain(each).collect()
}

/// The lower quartile, the median and the upper quartile.
fn quartiles(values: impl Iterator<Item = f64>) -> [f64; 3] {
    let mut values: Vec<f64> = values.collect();
    values.sort_by(f64::total_cmp);
    [0.25, 0.5, 0.75].map(|share| quantile(&values, share))
}

/// The first and last evaluation in any history.
fn extent(bundles: &[Bundle]) -> (f64, f64) {
    let all = bundles.iter().flat_map(|bundle| bundle.histories.iter().flatten());
    all.map(|step| (step.0, step.0))
        .reduce(|a, b| (a.0.min(b.0), a.1.max(b.1)))
        .unwrap_or((1.0, 1.0))
}

fn bands(bundles: &[Bundle], table: &Table) -> Chart {
    const STEPS: usize = 150;
    let (mut marks, mut medians, mut values) = (Vec::new(), Vec::new(), Vec::new());
    for (index, bundle) in bundles.iter().enumerate() {
        let (first, last) = extent(std::slice::from_ref(bundle));
        let mut lines = [(); 3].map(|()| Vec::new());
        for evaluations in (0..=STEPS)
            .map(|step| (first * (last / first).powf(step as f64 / STEPS as f64)).round())
        {
            let so_far = |history: &Vec<Point>| {
                let done = &history[..history.partition_point(|step| step.0 <= evaluations)];
                done.last().map_or(f64::INFINITY, |step| step.1)
            };
            for (line, value) in
                lines.iter_mut().zip(quartiles(bundle.histories.iter().map(so_far)))
            {
                line.push((evaluations, table.goal.orient(value)));
            }
        }
        values.extend(lines.iter().flatten().map(|point| point.1));
        let [mut lower, median, mut upper] = lines;
        upper.retain(|point| point.1.is_finite());
        lower.drain(..lower.len() - upper.len());
        marks.push(Mark::Band(lower, upper, colour(index)));
        medians.push(median);
    }
    let x = Scale::between("evaluations", extent(bundles), true);
    let mut chart = Chart::new("bands", "Best so far", x, Scale::around("objective value", values));
    chart.marks = marks;
    for (index, (bundle, median)) in bundles.iter().zip(medians).enumerate() {
        chart.series(&bundle.label, Symbol::Line, median, colour(index));
    }
    chart.caption = "Lines are medians over the runs, and bands span their quartiles.".into();
    chart
}

fn successes(bundles: &[Bundle], target: f64) -> Chart {
    let (first, last) = extent(bundles);
    let x = Scale::between("evaluations", (first, last), true);
    let mut chart = Chart::new(
        "success",
        "Runs at the target",
        x,
        Scale::linear("share of runs, %", [0.0, 100.0]),
    );
    for (index, bundle) in bundles.iter().enumerate() {
        let arrival =
            |history: &Vec<Point>| history.iter().find(|step| step.1 <= target).map(|step| step.0);
        let mut arrivals: Vec<f64> = bundle.histories.iter().filter_map(arrival).collect();
        arrivals.sort_by(f64::total_cmp);
        let share = |count: usize| 100.0 * count as f64 / bundle.histories.len() as f64;
        let steps = arrivals
            .iter()
            .enumerate()
            .flat_map(|(count, &at)| [(at, share(count)), (at, share(count + 1))]);
        let line = [(first, 0.0)].into_iter().chain(steps).chain([(last, share(arrivals.len()))]);
        chart.series(&bundle.label, Symbol::Line, line.collect(), colour(index));
    }
    chart.caption = "A run arrives at the first row of its log that is at the target.".into();
    chart
}

/// The final value and the success rate, for each value of one parameter.
fn effects(table: &Table, parameter: usize, target: f64) -> [Chart; 2] {
    let cell = |row: &Row| &table.settings[row.setting][parameter];
    let mut rows: Vec<&Row> = table.rows.iter().filter(|row| !cell(row).is_empty()).collect();
    let number = |row: &Row| cell(row).parse().unwrap_or(f64::INFINITY);
    rows.sort_by(|a, b| number(a).total_cmp(&number(b)).then(cell(a).cmp(cell(b))));
    let groups: Vec<&[&Row]> = rows.chunk_by(|a, b| cell(a) == cell(b)).collect();
    let groups: Vec<&[&Row]> = super::spread(&groups, 200).copied().collect();
    let minimized = |row: &&Row| row.best.map_or(f64::INFINITY, |best| table.goal.orient(best));
    let spans: Vec<[f64; 3]> = groups
        .iter()
        .map(|rows| quartiles(rows.iter().map(minimized)).map(|v| table.goal.orient(v)))
        .collect();
    let path = &table.paths[parameter];
    let plot = |kind: &str, title: &str, y: Scale, values: &mut dyn Iterator<Item = f64>| {
        let x = Scale::named(path, groups.iter().map(|rows| cell(rows[0]).clone()).collect());
        let mut chart =
            Chart::new(&format!("{kind}-{}", parameter + 1), &format!("{title} by {path}"), x, y);
        chart.size = (490, 270);
        chart.series(
            "",
            Symbol::Dot,
            values.enumerate().map(|(place, value)| (place as f64, value)).collect(),
            colour(0),
        );
        chart
    };
    let y = Scale::around("final value", spans.iter().flatten().copied());
    let mut values = plot("effect", "Result", y, &mut spans.iter().map(|span| span[1]));
    let bar = |(place, span): (usize, &[f64; 3])| {
        Mark::Series(
            Symbol::Line,
            vec![(place as f64, span[0]), (place as f64, span[2])],
            colour(5),
        )
    };
    values.marks.splice(..0, spans.iter().enumerate().map(bar));
    let rate = |rows: &&[&Row]| {
        100.0 * rows.iter().filter(|row| minimized(row) <= target).count() as f64
            / rows.len() as f64
    };
    [
        values,
        plot(
            "rate",
            "Success",
            Scale::linear("runs at the target, %", [0.0, 100.0]),
            &mut groups.iter().map(rate),
        ),
    ]
}
