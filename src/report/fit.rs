//! A fit's data, curve and residuals.

use super::chart::{Chart, GREY, Point, Symbol, colour};
use super::scale::Scale;
use crate::config::FitSource;
use crate::formula::Scratch;
use crate::problem::fit::Fit;

const MOST_ROWS: usize = 2_000;

pub fn charts(fit: &Fit, source: &FitSource, best: &[f64]) -> [Chart; 2] {
    const CURVE_STEPS: usize = 400;
    let (shown, mut scratch) = (fit.sample(MOST_ROWS), Scratch::default());
    let cells = |row: usize| -> Vec<f64> {
        (0..source.columns.len()).map(|c| shown.column(c)[row]).collect()
    };
    let mut fitted_with = |column: usize, value: f64| {
        let mut cells = cells(0);
        cells[column] = value;
        shown.row(best, &cells, &mut scratch).fitted
    };
    // The fitted side depends on just those columns that can make it undefined.
    let predictors: Vec<usize> =
        (0..source.columns.len()).filter(|&c| fitted_with(c, f64::NAN).is_nan()).collect();
    let rows: Vec<_> = (0..shown.rows())
        .map(|row| shown.row(best, &cells(row), &mut Scratch::default()))
        .collect();
    let (title, places) = match predictors[..] {
        [only] => (source.columns[only].clone(), shown.column(only).to_vec()),
        _ => (format!("fitted {}", source.observed), rows.iter().map(|row| row.fitted).collect()),
    };
    let (min, max) =
        places.iter().fold((f64::MAX, f64::MIN), |(min, max), &x| (min.min(x), max.max(x)));
    let steps = (0..=CURVE_STEPS).map(|step| min + (max - min) * step as f64 / CURVE_STEPS as f64);
    let curve: Vec<Point> = steps
        .map(|x| (x, if let [only] = predictors[..] { fitted_with(only, x) } else { x }))
        .collect();

    let plot = |name: &str, heading: &str, y_title: &str, values: Vec<f64>, line: Vec<Point>| {
        let y =
            Scale::linear(y_title, values.iter().copied().chain(line.first().map(|start| start.1)));
        let mut chart = Chart::new(name, heading, Scale::linear(&title, [min, max]), y);
        chart.series("data", Symbol::Dot, places.iter().copied().zip(values).collect(), GREY);
        chart.series("fit", Symbol::Line, line, colour(3));
        if shown.rows() < fit.rows() {
            chart.caption =
                format!("{} of the {} rows, drawn at random.", shown.rows(), fit.rows());
        }
        chart
    };
    let residuals = rows.iter().map(|row| row.observed - row.fitted).collect();
    [
        plot(
            "fit",
            "The data and the fit",
            &source.observed,
            rows.iter().map(|row| row.observed).collect(),
            curve,
        ),
        plot(
            "residuals",
            "Residuals",
            "observed − fitted",
            residuals,
            vec![(min, 0.0), (max, 0.0)],
        ),
    ]
}
