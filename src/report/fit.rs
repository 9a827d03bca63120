//! What a fit's report leads with: the model, its curve over the data, and the parameters.

use super::curves::Drawing;
use super::page::Page;
use crate::Result;
use crate::config::{Job, Scorer};
use crate::record::RunResult;
use crate::search;
use crate::text::{near, readable};

/// Adds nothing for a run that is no fit. Without its `job`, there are no charts.
pub fn section(page: &mut Page, job: Option<&Job>, result: &RunResult) -> Result<()> {
    let Some((summary, first)) = result.fit.as_ref().zip(result.optima.first()) else {
        return Ok(());
    };
    page.heading("The fit");
    let mut residuals = Vec::new();
    if let Some(Job { scorer: Scorer::Fit(fit, _), problem, .. }) = job
        && let Ok(point) = problem.space.read(&first.point)
    {
        let uncertainty = search::errors_of_fit(fit, problem, &point, 0.0, 1)?.0.uncertainty;
        for (index, series) in fit.series.iter().enumerate() {
            page.formula(&series.model);
            let suffix = if index == 0 { String::new() } else { format!("-{}", index + 1) };
            let mut charts =
                Drawing::new(fit, series, &point, &uncertainty).charts(&suffix).into_iter();
            charts.next().map_or(Ok(()), |chart| page.chart(&chart))?;
            residuals.extend(charts);
        }
    }
    let mut rows = vec![
        ["parameter", "value ± standard error", "95% interval", ""].map(String::from).to_vec(),
    ];
    for own in first.coordinates().chain(first.derived()) {
        let value = match own.value.as_f64().zip(own.error.filter(|&error| error > 0.0)) {
            Some((value, error)) => format!("{} ± {}", near(value, error), near(error, error)),
            None => readable(own.value, 8),
        };
        rows.push(vec![
            own.name.clone(),
            value,
            own.interval_in_words(),
            summary.note_on(&own.name),
        ]);
    }
    page.table(&rows);
    page.table(&[vec![Vec::new()], summary.figures(first, 6)].concat());
    residuals.iter().try_for_each(|chart| page.chart(chart))
}
