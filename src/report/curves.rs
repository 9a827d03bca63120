//! One model's curve over its data, and its residuals.

use std::f64::consts::TAU;

use plotters::style::RGBColor;

use super::chart::{Chart, GREY, Mark, Point, Symbol, colour};
use super::scale::Scale;
use crate::problem::fit::{FITTED, Fit, Loss, OBSERVED, Series, Uncertainty};
use crate::vector::extent;

const MOST_ROWS: usize = 2_000;
/// More groups than this get no curves of their own.
const MOST_GROUPS: usize = 24;
/// More confidence bands than this would hide each other.
const MOST_BANDS: usize = 6;
/// A curve has so many points, and at least so many in each cycle of its fastest wave.
const CURVE_POINTS: usize = 600;
const POINTS_PER_CYCLE: f64 = 24.0;
/// More cycles than this would run together on the page.
const MOST_CYCLES: f64 = 60.0;

pub struct Drawing<'a> {
    fit: &'a Fit,
    /// The rows that are drawn, of so many.
    rows: Series,
    all_rows: usize,
    point: &'a [f64],
    uncertainty: &'a Uncertainty,
}

/// Rows that share a curve.
struct Group {
    name: String,
    rows: Vec<usize>,
}

impl<'a> Drawing<'a> {
    pub fn new(
        fit: &'a Fit,
        series: &Series,
        point: &'a [f64],
        uncertainty: &'a Uncertainty,
    ) -> Self {
        Self { fit, rows: series.sample(MOST_ROWS), all_rows: series.rows(), point, uncertainty }
    }

    fn values(&self, rows: &Series, output: usize) -> Vec<f64> {
        rows.values(output, (&self.fit.parameters, self.point))
    }

    /// The main chart, and then any of the residuals. Their names end in `suffix`.
    pub fn charts(&self, suffix: &str) -> Vec<Chart> {
        let mut charts = match self.fit.loss {
            Loss::Likelihood => Vec::from_iter(self.density()),
            _ => self.fit_and_residuals(),
        };
        for chart in &mut charts {
            chart.name += suffix;
            if self.rows.rows() < self.all_rows {
                chart.caption += &format!(
                    " {} of the {} rows, drawn at random.",
                    self.rows.rows(),
                    self.all_rows
                );
            }
        }
        charts
    }

    /// The column to draw along, and the rows by their groups and their other predictors. There is none
    /// if those leave too many curves.
    fn layout(&self) -> Option<(usize, Vec<Group>)> {
        let distinct = |&column: &usize| {
            self.rows.columns[column]
                .iter()
                .map(|x| x.to_bits())
                .collect::<rustc_hash::FxHashSet<_>>()
                .len()
        };
        let predictors = self.rows.predictors();
        let along = predictors.iter().copied().max_by_key(distinct)?;
        let mut groups: Vec<Group> = Vec::new();
        for row in 0..self.rows.rows() {
            let levels = self
                .fit
                .groupings
                .iter()
                .zip(&self.rows.groups)
                .map(|(by, groups)| by.levels[groups[row] as usize].clone());
            let others = predictors.iter().filter(|&&column| column != along);
            let others = others.map(|&column| {
                format!("{} {}", self.rows.names[column], self.rows.columns[column][row])
            });
            let name = levels.chain(others).collect::<Vec<_>>().join(", ");
            match groups.iter().position(|group| group.name == name) {
                Some(known) => groups[known].rows.push(row),
                None if groups.len() == MOST_GROUPS => return None,
                None => groups.push(Group { name, rows: vec![row] }),
            }
        }
        Some((along, groups))
    }

    /// Copies of one row, with these values in the column `along`.
    fn grid(&self, row: usize, along: usize, places: &[f64]) -> Series {
        let mut grid = self.rows.select(&vec![row; places.len()]);
        grid.columns[along] = places.into();
        grid
    }

    /// The cycles that each of the model's waves goes through, from the least of a column to its greatest.
    fn cycles(&self, along: usize) -> Vec<f64> {
        let (waves, (min, max)) =
            (self.rows.tape.waves(), extent(self.rows.columns[along].iter().copied()));
        let (arguments, ends) = (
            self.rows.tape.exposing(waves.iter().map(|wave| wave.argument)),
            self.grid(0, along, &[min, max]),
        );
        let turned =
            |wave: usize| ends.trace(&arguments, wave, None, (&self.fit.parameters, self.point));
        (0..waves.len())
            .map(turned)
            .map(|angles| (angles[1] - angles[0]).abs() / TAU)
            .filter(|cycles| cycles.is_normal())
            .collect()
    }

    fn fit_and_residuals(&self) -> Vec<Chart> {
        let (observed, fitted) =
            (self.values(&self.rows, OBSERVED), self.values(&self.rows, FITTED));
        let all = || vec![Group { name: String::new(), rows: (0..fitted.len()).collect() }];
        let (along, groups) =
            self.layout().map_or_else(|| (None, all()), |(along, groups)| (Some(along), groups));
        let (title, places) = match along {
            Some(along) => (self.rows.names[along].clone(), self.rows.columns[along].clone()),
            None => (format!("fitted {}", self.rows.observed), fitted.clone()),
        };
        let (cycles, (min, max)) =
            (along.map_or(Vec::new(), |along| self.cycles(along)), extent(places.iter().copied()));
        let (slowest, fastest) = extent(cycles.iter().copied());
        let x = if cycles.is_empty() {
            Scale::for_data(&title, &places)
        } else {
            Scale::linear(&title, [min, max])
        };
        let errors: Vec<f64> = match self.fit.loss {
            Loss::Poisson => observed.iter().map(|count| count.sqrt()).collect(),
            _ => self
                .rows
                .weights
                .iter()
                .filter(|_| self.fit.has_known_errors)
                .map(|weight| weight.sqrt().recip())
                .collect(),
        };
        let residuals: Vec<f64> =
            observed.iter().zip(&fitted).map(|(observed, fitted)| observed - fitted).collect();
        let with_bars = |values: &[f64]| -> Vec<f64> {
            values
                .iter()
                .zip(&errors)
                .flat_map(|(y, error)| [y - error, y + error])
                .chain(values.iter().copied())
                .collect()
        };
        let plot = |chart: &mut Chart, places: &[f64], values: &[f64]| {
            for (index, group) in groups.iter().enumerate() {
                let shade = if groups.len() == 1 { GREY } else { colour(index) };
                let bars = group.rows.iter().filter_map(|&row| {
                    errors
                        .get(row)
                        .map(|error| [-error, *error].map(|by| (places[row], values[row] + by)))
                });
                chart.marks.push(Mark::Bars(bars.collect(), shade));
                let symbol = if index < 8 { Symbol::Dot } else { Symbol::Triangle };
                chart.series(
                    if groups.len() == 1 { "data" } else { &group.name },
                    symbol,
                    group.rows.iter().map(|&row| (places[row], values[row])).collect(),
                    shade,
                );
            }
        };
        let mut lower = Chart::new(
            "residuals",
            "Residuals",
            x.clone(),
            Scale::linear("observed − fitted", with_bars(&residuals).into_iter().chain([0.0])),
        );
        lower.size.1 = 260;
        plot(&mut lower, &places, &residuals);
        lower.series("", Symbol::Line, vec![(min, 0.0), (max, 0.0)], colour(3));

        // A sum of peaks is read by their heights, which a log axis would hide.
        let is_peaked =
            along.is_some() && self.rows.tape.shifts(self.fit.parameters.len()).len() > 1;
        let y = Some(Scale::for_data(&self.rows.observed, &observed))
            .filter(|y| y.is_log() && !is_peaked);
        let y = y.unwrap_or_else(|| {
            Scale::linear(
                &self.rows.observed,
                with_bars(&observed)
                    .into_iter()
                    .chain(fitted.iter().copied())
                    .chain(is_peaked.then_some(0.0)),
            )
        });
        let mut chart = Chart::new("fit", "The data and the fit", x, y);
        let Some(along) = along else {
            plot(&mut chart, &places, &observed);
            chart.series("fit", Symbol::Line, vec![(min, min), (max, max)], colour(3));
            return vec![chart, lower];
        };
        if groups.len() <= MOST_BANDS {
            chart.caption = "The band is the curve's 95% confidence interval.".into();
        }
        let mut shown = (min, max);
        if fastest > MOST_CYCLES {
            // The data is moved along the curve into its first few cycles, each point keeping its residual.
            let period = (max - min) / slowest;
            shown.1 = min + period.min((max - min) * MOST_CYCLES / fastest);
            let mut folded = self.rows.clone();
            folded.columns[along].iter_mut().for_each(|x| *x = min + (*x - min) % (shown.1 - min));
            let moved: Vec<f64> = self
                .values(&folded, FITTED)
                .iter()
                .zip(&residuals)
                .map(|(fitted, residual)| fitted + residual)
                .collect();
            (chart.x, chart.y) = (
                Scale::linear(&format!("{title}, folded"), [shown.0, shown.1]),
                Scale::linear(&self.rows.observed, with_bars(&moved)),
            );
            plot(&mut chart, &folded.columns[along], &moved);
            chart.caption += &format!(
                " The data spans {fastest:.0} cycles, so it is folded into the part shown, with each point as far from the curve as it was."
            );
        } else {
            plot(&mut chart, &places, &observed);
        }
        let count = CURVE_POINTS.max((POINTS_PER_CYCLE * fastest.min(MOST_CYCLES)) as usize);
        let between = |share: f64| {
            if chart.x.is_log() {
                shown.0 * (shown.1 / shown.0).powf(share)
            } else {
                shown.0 + share * (shown.1 - shown.0)
            }
        };
        let steps: Vec<f64> = (0..=count).map(|step| between(step as f64 / count as f64)).collect();
        for (index, group) in groups.iter().enumerate() {
            let grid = self.grid(group.rows[0], along, &steps);
            if groups.len() == 1 {
                self.add_terms(&mut chart, &grid, &steps);
            }
            let shade = colour(if groups.len() > 1 { index } else { 3 });
            chart
                .marks
                .extend((groups.len() <= MOST_BANDS).then(|| self.band(&grid, &steps, shade)));
            let curve = steps.iter().copied().zip(self.values(&grid, FITTED)).collect();
            chart.series(if groups.len() > 1 { "" } else { "fit" }, Symbol::Line, curve, shade);
        }
        vec![chart, lower]
    }

    fn band(&self, grid: &Series, places: &[f64], shade: RGBColor) -> Mark {
        let (parameters, fitted) = (&self.fit.parameters, self.values(grid, FITTED));
        let slopes: Vec<Vec<f64>> = (0..parameters.len())
            .map(|input| grid.trace(&grid.tape, FITTED, Some(input), (parameters, self.point)))
            .collect();
        let (mut edges, quantile): ([Vec<Point>; 2], _) =
            (Default::default(), self.uncertainty.quantile());
        for (row, &place) in places.iter().enumerate() {
            let mut gradient = vec![0.0; self.point.len()];
            for (parameter, slopes) in parameters.iter().zip(&slopes) {
                gradient[parameter.first
                    + parameter.grouping.map_or(0, |by| grid.groups[by][0] as usize)] = slopes[row];
            }
            if let Some((error, quantile)) = self.uncertainty.error_of(&gradient).zip(quantile) {
                edges[0].push((place, fitted[row] - quantile * error));
                edges[1].push((place, fitted[row] + quantile * error));
            }
        }
        let [below, above] = edges;
        Mark::Band(below, above, shade)
    }

    /// The terms of a sum that vary along the curve, if there are several and the axis can show them.
    fn add_terms(&self, chart: &mut Chart, grid: &Series, places: &[f64]) {
        let addends = grid.tape.sums(FITTED).swap_remove(0);
        let tape = grid.tape.exposing(addends.iter().map(|addend| addend.slot));
        let curve = |(output, addend): (usize, &crate::formula::Addend)| -> Vec<Point> {
            places
                .iter()
                .copied()
                .zip(
                    grid.trace(&tape, output, None, (&self.fit.parameters, self.point))
                        .into_iter()
                        .map(|y| addend.weight * y),
                )
                .collect()
        };
        let is_telling = |curve: &Vec<Point>| {
            curve.iter().any(|point| point.1 != curve[0].1)
                && curve.iter().any(|point| chart.y.holds(point.1))
        };
        let curves: Vec<Vec<Point>> =
            addends.iter().enumerate().map(curve).filter(is_telling).collect();
        for (index, curve) in curves.iter().enumerate().filter(|_| curves.len() > 1) {
            chart.series(
                if index == 0 { "its terms" } else { "" },
                Symbol::ThinLine,
                curve.clone(),
                colour(0),
            );
        }
    }

    /// A likelihood of one column as a density over the column's histogram.
    fn density(&self) -> Option<Chart> {
        let (along, _) = self.layout().filter(|(_, groups)| groups.len() == 1)?;
        let (cells, total) = (&self.rows.columns[along], self.rows.weights.iter().sum::<f64>());
        let (min, max) = extent(cells.iter().copied());
        let mut width = (max - min) / (cells.len() as f64).sqrt().ceil();
        // Whole numbers need bars that each hold as many of them.
        let half = if cells.iter().all(|x| x.fract() == 0.0) {
            width = width.ceil().max(1.0);
            0.5
        } else {
            0.0
        };
        let mut heights = vec![0.0; ((max - min) / width) as usize + 1];
        cells.iter().zip(&self.rows.weights).for_each(|(x, weight)| {
            heights[((x - min) / width) as usize] += weight / total / width
        });
        let outline: Vec<Point> = heights
            .iter()
            .enumerate()
            .flat_map(|(bar, &height)| {
                [bar, bar + 1].map(|edge| (min - half + edge as f64 * width, height))
            })
            .collect();
        let places: Vec<f64> = (0..=CURVE_POINTS)
            .map(|step| min + (max - min) * step as f64 / CURVE_POINTS as f64)
            .collect();
        let density: Vec<f64> =
            self.values(&self.grid(0, along, &places), FITTED).into_iter().map(f64::exp).collect();
        let (x, y) = (
            Scale::linear(&self.rows.names[along], outline.iter().map(|point| point.0)),
            Scale::linear("density", heights.iter().chain(&density).copied().chain([0.0])),
        );
        let mut chart = Chart::new("fit", "The data and the fit", x, y);
        chart.marks.push(Mark::Band(
            outline.iter().map(|point| (point.0, 0.0)).collect(),
            outline,
            colour(7),
        ));
        chart.series("fit", Symbol::Line, places.into_iter().zip(density).collect(), colour(3));
        chart.caption = "The fitted density over a histogram of the data.".into();
        Some(chart)
    }
}
