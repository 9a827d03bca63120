//! What the heads learned in a run of the default search.

use plotters::style::{RGBColor, WHITE};

use super::chart::{Chart, Mark, Symbol, blend, colour, diverging};
use super::scale::Scale;
use crate::record::LearnedRecord;

/// More rows or columns than this would be too thin to see.
const MOST_CELLS: usize = 200;

pub fn charts(LearnedRecord { variables, learned }: &LearnedRecord) -> Vec<Chart> {
    let names = &variables[..variables.len().min(MOST_CELLS)];
    let mut charts = Vec::new();
    if !learned.scales.is_empty() {
        charts.push(scales(names, &learned.scales));
    }
    if learned.correlations.len() > 1 {
        charts.push(correlations(names, &learned.correlations));
    }
    if !learned.groups.is_empty() {
        charts.push(groups(names, &learned.groups[..learned.groups.len().min(MOST_CELLS)]));
    }
    charts
}

fn scales(names: &[String], scales: &[f64]) -> Chart {
    let scales = scales.iter().copied().take(names.len());
    let y = Scale::around("width, against the typical one", scales.clone().chain([0.5, 2.0]));
    let mut chart = Chart::new(
        "attention",
        "The scale of each gene",
        Scale::named("variable", names.into()),
        y,
    );
    chart.size.1 = 260;
    chart.series(
        "",
        Symbol::Dot,
        scales.enumerate().map(|(at, scale)| (at as f64, scale)).collect(),
        colour(0),
    );
    chart.caption = "How wide the heads found the funnel around the best optimum to be, as a share of each variable's range.".into();
    chart
}

fn correlations(names: &[String], rows: &[Vec<f64>]) -> Chart {
    let side = || Scale::named("variable", names.iter().take(rows.len()).cloned().collect());
    let mut chart = Chart::new("correlations", "Which genes move together", side(), side());
    chart.size = (480, 440);
    chart.marks.push(Mark::Cells(
        rows.iter().map(|row| row.iter().copied().map(diverging).collect()).collect(),
    ));
    let key = [(1.0, "1 together"), (0.0, "0"), (-1.0, "-1 opposed")];
    chart.legend =
        key.map(|(value, label)| (label.into(), Symbol::Swatch, diverging(value))).into();
    chart.caption = "The correlations that net^v learned in that funnel.".into();
    chart
}

fn groups(names: &[String], groups: &[Vec<usize>]) -> Chart {
    let shade = |is_expressed: bool| -> RGBColor {
        if is_expressed { colour(3) } else { blend(WHITE, super::chart::GREY, 0.15) }
    };
    let y = Scale::named("head", (1..=groups.len()).map(|head| head.to_string()).collect());
    let mut chart =
        Chart::new("groups", "Building blocks", Scale::named("variable", names.into()), y);
    let row =
        |group: &Vec<usize>| (0..names.len()).map(|axis| shade(group.contains(&axis))).collect();
    chart.marks.push(Mark::Cells(groups.iter().map(row).collect()));
    chart.legend = [(true, "expressed"), (false, "silenced")]
        .map(|(is_expressed, label)| (label.into(), Symbol::Swatch, shade(is_expressed)))
        .into();
    chart.caption = "Each head expresses one group of linked variables, and leaves the rest as the best optimum has them.".into();
    chart
}
