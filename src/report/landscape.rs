//! The objective around the optima. A formula or fit is evaluated afresh; a program's landscape
//! comes from its journal alone.

use std::path::Path;

use plotters::style::{BLACK, RGBColor};

use super::chart::{Chart, GREY, Mark, Point, Symbol, blend, colour};
use super::heads::LastGeneration;
use super::scale::Scale;
use crate::config::{Job, Scorer};
use crate::problem::fit::FitObjective;
use crate::problem::{Axis, Call, Detail, Domain, Objective, Reply, Sample, Score, Space};
use crate::record::journal;
use crate::vector::{extent, quantile};
use crate::{Result, text};

/// Cells along each side of a map.
const SIDE: usize = 128;
const SHADES: usize = 10;
const OUTSIDE: RGBColor = RGBColor(240, 214, 200);
const MOST_SLICES: usize = 12;
/// A large fit is drawn from this many of its rows.
const FIT_ROWS: usize = 1_000;

pub struct Peak {
    pub point: Vec<f64>,
    pub value: f64,
    pub best: bool,
}

struct Surface<'a> {
    job: &'a Job,
    space: &'a Space,
    optima: &'a [Peak],
    /// With the factor that takes a sampled fit's values to the whole table's scale.
    objective: Option<(Box<dyn Objective>, f64)>,
    /// A program's calls.
    journal: Vec<Sample>,
}

pub fn charts(
    job: &Job,
    folder: &Path,
    optima: &[Peak],
    last: &LastGeneration,
) -> Result<Vec<Chart>> {
    let objective = match &job.scorer {
        Scorer::Fit(fit, _) => {
            let sample = Box::new(FitObjective::new(fit.sample(FIT_ROWS).into(), &job.problem, 1));
            Some((sample as Box<dyn Objective>, (fit.rows() as f64 / FIT_ROWS as f64).max(1.0)))
        }
        _ => job.in_process(1).map(|objective| (objective, 1.0)),
    };
    let mut surface =
        Surface { job, space: &job.problem.space, optima, objective, journal: Vec::new() };
    if surface.objective.is_none() && folder.join(journal::FILE).exists() {
        let entries = journal::read(folder, &job.problem)?;
        let thinned =
            super::spread(&entries, if surface.space.axes().len() > 2 { 500 } else { 4_000 });
        surface.journal =
            thinned.map(|entry| surface.sample(entry.point.clone(), entry.reply.clone())).collect();
    }
    match job.problem.space.axes() {
        [] => Ok(Vec::new()),
        [only] => {
            let mut chart = surface.slice(only, "landscape", "The landscape")?;
            last.mark(&mut chart, |point, value| (point[only.coordinate], value));
            surface.mark_optima(&mut chart, |peak| (peak.point[only.coordinate], peak.value));
            Ok(vec![chart])
        }
        [across, up] => {
            let mut chart = surface.map(across, up)?;
            let place = |point: &[f64]| (point[across.coordinate], point[up.coordinate]);
            last.mark(&mut chart, |point, _| place(point));
            surface.mark_optima(&mut chart, |peak| place(&peak.point));
            Ok(vec![chart])
        }
        _ if optima.is_empty() => Ok(Vec::new()),
        axes => {
            let mut charts = vec![surface.parallel_coordinates()];
            for axis in super::spread(axes, MOST_SLICES) {
                let title = match surface.objective {
                    Some(_) => format!(
                        "Along {}, through the best",
                        surface.space.names()[axis.coordinate]
                    ),
                    None => format!("Calls by {}", surface.space.names()[axis.coordinate]),
                };
                let mut chart =
                    surface.slice(axis, &format!("slice-{}", axis.coordinate + 1), &title)?;
                chart.series(
                    "best",
                    Symbol::Ring,
                    vec![(optima[0].point[axis.coordinate], optima[0].value)],
                    BLACK,
                );
                chart.size = (370, 260);
                charts.push(chart);
            }
            Ok(charts)
        }
    }
}

impl Surface<'_> {
    fn sample(&self, point: Vec<f64>, reply: Reply) -> Sample {
        Sample::new(
            &self.job.problem,
            Call { number: 0, point, detail: Detail::Value },
            Vec::new(),
            reply,
        )
    }

    fn value(&self, sample: &Sample) -> f64 {
        self.job.problem.goal.orient(sample.score.value)
    }

    /// Scores the best point with some of its coordinates changed, or gives a program's journal.
    fn survey(&mut self, changes: Vec<Vec<(usize, f64)>>) -> Result<Vec<Sample>> {
        let Some((objective, factor)) = &mut self.objective else {
            return Ok(self.journal.clone());
        };
        let base =
            self.optima.first().map_or_else(|| self.space.centre(), |best| best.point.clone());
        let call = |changes: Vec<(usize, f64)>| {
            let mut point = base.clone();
            changes.into_iter().for_each(|(coordinate, value)| point[coordinate] = value);
            Call { number: 0, point, detail: Detail::Value }
        };
        let (calls, mut replies): (Vec<Call>, Vec<Reply>) =
            (changes.into_iter().map(call).collect(), Vec::new());
        while replies.len() < calls.len() {
            replies.extend(objective.score(&calls[replies.len()..])?);
        }
        for reply in &mut replies {
            if let Reply::Scored(outputs) = reply {
                outputs.value *= *factor;
            }
        }
        Ok(calls
            .into_iter()
            .zip(replies)
            .map(|(call, reply)| self.sample(call.point, reply))
            .collect())
    }

    /// The bounds, or where one is missing or far too loose, a margin around the optima.
    fn drawn_ends(&self, axis: &Axis) -> (f64, f64) {
        /// Optima that fill less of the range than this would be drawn on top of one another.
        const CROWDED: f64 = 0.02;
        let domain = self.space.axis_domain(axis);
        let best = self.optima.iter().filter(|peak| peak.best);
        let places = best.map(|peak| domain.position(peak.point[axis.coordinate]));
        let (low, high) = extent(places);
        // One optimum, or several in a row, say nothing about the scale.
        let spread = Some(high - low).filter(|&spread| spread > 1e-6 * high.abs());
        let margin = match (domain.open_sides(), spread) {
            (_, Some(spread)) if spread < CROWDED * (axis.high - axis.low) => spread / 2.0,
            ([false, false], _) => return domain.ends(),
            _ if low > high => return (domain.value(axis.start), domain.value(axis.start + 1.0)),
            _ if domain.is_log() => 0.25,
            _ => Some(high.abs()).filter(|&size| size > 1e-9).unwrap_or(0.25),
        };
        (domain.value(low - margin), domain.value(high + margin))
    }

    fn scale(&self, axis: &Axis) -> Scale {
        let (name, domain) = (&self.space.names()[axis.coordinate], self.space.axis_domain(axis));
        match domain {
            Domain::Labels(labels) => Scale::named(name, labels.iter().map(text::bare).collect()),
            _ => Scale::between(name, self.drawn_ends(axis), domain.is_log()),
        }
    }

    /// The coordinate and its value at `share` of the way along the drawn axis.
    fn along(&self, axis: &Axis, share: f64) -> (usize, f64) {
        let domain = self.space.axis_domain(axis);
        let (min, max) = self.drawn_ends(axis);
        let drawn = if domain.is_log() {
            min.powf(1.0 - share) * max.powf(share)
        } else {
            min + share * (max - min)
        };
        (axis.coordinate, domain.value(domain.position(drawn)))
    }

    fn slice(&mut self, axis: &Axis, name: &str, title: &str) -> Result<Chart> {
        const STEPS: usize = 400;
        let steps = (0..=STEPS).map(|step| self.along(axis, step as f64 / STEPS as f64));
        let mut steps: Vec<_> = steps
            .chain(self.optima.first().map(|best| (axis.coordinate, best.point[axis.coordinate])))
            .collect();
        steps.sort_by(|a, b| a.1.total_cmp(&b.1));
        let samples = self.survey(steps.into_iter().map(|step| vec![step]).collect())?;
        let values = samples
            .iter()
            .map(|sample| self.value(sample))
            .chain(self.optima.first().map(|best| best.value));
        let mut chart =
            Chart::new(name, title, self.scale(axis), Scale::linear("objective value", values));
        let symbol = if self.objective.is_some() && axis.levels.is_none() {
            Symbol::Line
        } else {
            Symbol::Dot
        };
        for (feasible, label, shade) in [(false, "infeasible", OUTSIDE), (true, "feasible", GREY)] {
            let shown = |sample: &Sample| {
                if sample.score.is_feasible() == feasible { self.value(sample) } else { f64::NAN }
            };
            let points: Vec<Point> = samples
                .iter()
                .map(|sample| (sample.point[axis.coordinate], shown(sample)))
                .collect();
            let labelled = !self.job.problem.constraints.is_empty()
                && points.iter().any(|point| point.1.is_finite());
            chart.series(if labelled { label } else { "" }, symbol, points, shade);
        }
        Ok(chart)
    }

    fn map(&mut self, across: &Axis, up: &Axis) -> Result<Chart> {
        let centre = |cell: usize| (cell as f64 + 0.5) / SIDE as f64;
        let cell = |at: usize| {
            vec![self.along(across, centre(at % SIDE)), self.along(up, centre(at / SIDE))]
        };
        let samples = self.survey((0..SIDE * SIDE).map(cell).collect())?;
        let mut values: Vec<f64> =
            samples.iter().filter(|s| s.score.is_feasible()).map(|s| s.score.value).collect();
        values.sort_by(f64::total_cmp);
        // Shades follow the ranks, most finely among the best, so that no spike can wash them out.
        let limit =
            |shade: usize| quantile(&values, ((shade + 1) as f64 / SHADES as f64).powf(2.5));
        let mut limits: Vec<f64> = (0..SHADES).filter(|_| !values.is_empty()).map(limit).collect();
        limits.dedup();
        let lightest = if self.objective.is_some() {
            RGBColor(250, 250, 252)
        } else {
            RGBColor(215, 218, 226)
        };
        let shade = |score: Score| match score.is_feasible() {
            true => blend(
                RGBColor(88, 96, 118),
                lightest,
                limits.partition_point(|&l| l < score.value) as f64 / (SHADES - 1) as f64,
            ),
            false => OUTSIDE,
        };
        let mut chart =
            Chart::new("landscape", "The landscape", self.scale(across), self.scale(up));
        chart.size = (560, 560);
        if self.objective.is_some() {
            chart.marks.push(Mark::Cells(
                samples
                    .chunks(SIDE)
                    .map(|row| row.iter().map(|s| shade(s.score)).collect())
                    .collect(),
            ));
        } else {
            let mut calls: Vec<&Sample> = samples.iter().collect();
            calls.sort_by(|a, b| b.score.order(a.score));
            for alike in calls.chunk_by(|a, b| shade(a.score) == shade(b.score)) {
                let points = alike
                    .iter()
                    .map(|s| (s.point[across.coordinate], s.point[up.coordinate]))
                    .collect();
                chart.series("", Symbol::Dot, points, shade(alike[0].score));
            }
        }
        let goal = self.job.problem.goal;
        let sign = if goal.orient(1.0) > 0.0 { "≤" } else { "≥" };
        let entry = |&limit: &f64| {
            (
                format!("value {sign} {}", text::rounded(goal.orient(limit), 3)),
                Symbol::Swatch,
                shade(Score::feasible(limit)),
            )
        };
        chart.legend.extend(limits.iter().map(entry));
        if values.len() < samples.len() {
            chart.legend.push(("infeasible or failed".into(), Symbol::Swatch, OUTSIDE));
        }
        let ground = if self.objective.is_some() {
            "Darker ground is better."
        } else {
            "Grey dots are the program's calls; darker is better."
        };
        chart.caption =
            format!("{ground} Coloured dots are what each head expressed in the last generation.");
        Ok(chart)
    }

    fn mark_optima(&self, chart: &mut Chart, place: impl Fn(&Peak) -> Point) {
        for (best, label, symbol) in
            [(false, "lesser optimum", Symbol::ThinRing), (true, "best optimum", Symbol::Ring)]
        {
            chart.series(
                label,
                symbol,
                self.optima.iter().filter(|peak| peak.best == best).map(&place).collect(),
                BLACK,
            );
        }
    }

    fn parallel_coordinates(&self) -> Chart {
        const MOST_LINES: usize = 60;
        let axes: Vec<&Axis> = super::spread(self.space.axes(), 300).collect();
        let names = axes.iter().map(|axis| self.space.names()[axis.coordinate].clone()).collect();
        let y = Scale::linear("share of the range", [0.0, 1.0]);
        let mut chart = Chart::new(
            "optima",
            "The optima, in parallel coordinates",
            Scale::named("variable", names),
            y,
        );
        let shown = &self.optima[..self.optima.len().min(MOST_LINES)];
        for (rank, peak) in shown.iter().enumerate().rev() {
            let share = |axis: &Axis| {
                self.space.axis_domain(axis).position(peak.point[axis.coordinate]) - axis.low
            };
            let line =
                axes.iter().enumerate().map(|(place, axis)| (place as f64, share(axis))).collect();
            let first_of_kind = rank == 0 || shown[rank - 1].best != peak.best;
            let (label, shade) =
                if peak.best { ("best", colour(0)) } else { ("lesser", RGBColor(205, 205, 205)) };
            chart.series(if first_of_kind { label } else { "" }, Symbol::Line, line, shade);
        }
        chart
    }
}
