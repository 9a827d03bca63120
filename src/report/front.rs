//! A front: its objectives against one another, and the variables along it.

use serde_json::Value;

use super::chart::{Chart, Symbol, colour};
use super::page::Page;
use super::scale::Scale;
use crate::Result;
use crate::record::{FrontRecord, ObjectiveRecord, RunResult};

const MOST_VARIABLES: usize = 12;
/// Later sets repeat the colours, and are left out of the legend.
const NAMED_SETS: usize = 8;
const SMALL: (u32, u32) = (410, 290);

fn scale(objective: &ObjectiveRecord, front: &[FrontRecord]) -> Scale {
    let title = format!(
        "{} ({})",
        objective.name,
        if objective.goal.orient(1.0) > 0.0 { "minimized" } else { "maximized" }
    );
    Scale::linear(&title, front.iter().map(|own| own.value(objective)))
}

/// A dot for each point, against `across`, coloured by its set.
fn by_set(
    mut chart: Chart,
    front: &[FrontRecord],
    across: &ObjectiveRecord,
    heights: &[f64],
) -> Chart {
    let sets = front.iter().map(|own| own.set).max().unwrap_or(0);
    for set in 1..=sets {
        let points = front
            .iter()
            .zip(heights)
            .filter(|(own, _)| own.set == set)
            .map(|(own, &height)| (own.value(across), height));
        let label =
            if sets > 1 && set <= NAMED_SETS { format!("set {set}") } else { String::new() };
        // Twins share their places, so a dot would hide those before it.
        let symbol = [Symbol::Dot, Symbol::ThinRing, Symbol::Triangle][(set - 1) % 3];
        chart.series(&label, symbol, points.collect(), colour(set - 1));
    }
    Chart { size: SMALL, ..chart }
}

pub fn section(page: &mut Page, result: &RunResult) -> Result<()> {
    let RunResult { front, objectives, .. } = result;
    page.heading("The front");
    page.paragraph(&format!(
        "After {} evaluations with seed {}: {}. Stop: {}. front.csv has every point.",
        result.evaluations,
        result.seed,
        result.front_in_words(),
        result.stop
    ));
    page.table(&result.landmarks());
    for (j, up) in objectives.iter().enumerate() {
        for (i, across) in objectives[..j].iter().enumerate() {
            let name = if objectives.len() == 2 {
                "front".into()
            } else {
                format!("front-{}-{}", i + 1, j + 1)
            };
            let chart = Chart::new(&name, "The front", scale(across, front), scale(up, front));
            page.chart(&by_set(
                chart,
                front,
                across,
                &Vec::from_iter(front.iter().map(|own| own.value(up))),
            ))?;
        }
    }
    let rows: Vec<Vec<&Value>> = front
        .iter()
        .map(|own| own.coordinates().take(MOST_VARIABLES).map(|own| own.value).collect())
        .collect();
    for (index, variable) in front[0].coordinates().take(MOST_VARIABLES).enumerate() {
        let mut labels: Vec<String> =
            rows.iter().filter_map(|row| Some(row.get(index)?.as_str()?.into())).collect();
        labels.sort();
        labels.dedup();
        let height = |value: &&Value| {
            value.as_f64().or_else(|| Some(labels.iter().position(|label| *value == label)? as f64))
        };
        let heights: Vec<f64> =
            rows.iter().map(|row| row.get(index).and_then(height).unwrap_or(f64::NAN)).collect();
        let y = if labels.is_empty() {
            Scale::linear(&variable.name, heights.iter().copied())
        } else {
            Scale::named(&variable.name, labels)
        };
        let chart = Chart::new(
            &format!("along-{}", index + 1),
            &format!("{} along the front", variable.name),
            scale(&objectives[0], front),
            y,
        );
        page.chart(&by_set(chart, front, &objectives[0], &heights))?;
    }
    Ok(())
}
