//! Checks a fit row by row, for faults that are the data's and not the parameters'.

use rand::{RngExt, SeedableRng};

use crate::formula::{Scratch, Tape};
use crate::problem::Space;
use crate::problem::fit::{FITTED, Fit, Loss, OBSERVED, Series};
use crate::table::Table;

/// Each row's weight, from the tape of that or of its sigma.
pub fn weights(tape: &Tape, table: &Table, is_sigma: bool) -> Result<Vec<f64>, String> {
    let mut scratch = Scratch::default();
    let mut block = tape.block::<1>(&mut scratch);
    // A formula that depends on a variable is then undefined.
    block.inputs().fill([f64::NAN]);
    let weight = |(row, line): (usize, &u32)| {
        block
            .inputs()
            .iter_mut()
            .rev()
            .zip(table.columns.iter().rev())
            .for_each(|(input, column)| *input = [column[row]]);
        block.run();
        match (block.value(0)[0], is_sigma) {
            (sigma, true) if sigma > 0.0 && sigma.powi(-2).is_normal() => Ok(sigma.powi(-2)),
            (sigma, true) => Err(format!(
                "line {line}: sigma is {sigma}; it must be finite, above 0, and depend only on columns"
            )),
            (weight, false) if weight.is_finite() && weight >= 0.0 => Ok(weight),
            (weight, false) => Err(format!(
                "line {line}: the weight is {weight}; it must be finite, 0 or more, and depend only on columns"
            )),
        }
    };
    let weights: Vec<f64> = table.lines.iter().enumerate().map(weight).collect::<Result<_, _>>()?;
    if weights.iter().all(|&weight| weight == 0.0) {
        Err("every weight is 0".into())
    } else {
        Ok(weights)
    }
}

pub fn check(fit: &Fit, space: &Space) -> Result<(), String> {
    for series in &fit.series {
        let observed =
            series.values(OBSERVED, (&fit.parameters, &vec![f64::NAN; space.names().len()]));
        let line = |is_bad: fn(&f64) -> bool| {
            observed.iter().position(is_bad).map(|row| series.lines[row])
        };
        // A side that is undefined in every row depends on the variables.
        if let Some(line) = line(|x| !x.is_finite())
            .filter(|_| fit.loss == Loss::Poisson || line(|x| x.is_finite()).is_some())
        {
            return Err(format!("line {line}: the left side of the model is undefined here"));
        } else if let Some(line) = line(|x| *x < 0.0).filter(|_| fit.loss == Loss::Poisson) {
            return Err(format!("line {line}: a Poisson count cannot be negative"));
        } else if let Some(row) = undefined_row(fit, series, space) {
            let cells: Vec<String> = series
                .predictors()
                .iter()
                .map(|&column| {
                    format!("{} = {}", series.names[column], series.columns[column][row])
                })
                .collect();
            return Err(format!(
                "line {}: the model is undefined at {}, whatever the parameters",
                series.lines[row],
                cells.join(", ")
            ));
        }
    }
    Ok(())
}

/// A row in which the model is undefined at every point tried, although it is defined in others.
fn undefined_row(fit: &Fit, series: &Series, space: &Space) -> Option<usize> {
    const TRIES: usize = 200;
    /// Parameters are tried at their bounds, and at sizes within so many decades of 1.
    const DECADES: f64 = 15.0;
    const MOST_SUSPECTS: usize = 1_000;
    let mut rng = rand_chacha::ChaCha8Rng::seed_from_u64(0);
    let mut draw = |coordinate: usize, decades: f64| {
        let (min, max) = space.domain(coordinate).ends();
        let size = 10f64.powf(rng.random_range(-decades..=decades));
        [size, -size, size, min, max][rng.random_range(0..if decades > 1.0 { 5 } else { 3 })]
            .clamp(min, max)
    };
    let (mut suspects, mut is_defined_somewhere): (Vec<usize>, _) =
        ((0..series.rows()).collect(), false);
    let mut selected = std::borrow::Cow::Borrowed(series);
    for turn in 0..TRIES {
        let point: Vec<f64> = (0..space.names().len())
            .map(|at| draw(at, if turn % 2 == 0 { 0.5 } else { DECADES }))
            .collect();
        let fitted = selected.values(FITTED, (&fit.parameters, &point));
        is_defined_somewhere |= fitted.iter().any(|x| x.is_finite());
        suspects = suspects
            .into_iter()
            .zip(fitted)
            .filter(|(_, x)| !x.is_finite())
            .map(|(row, _)| row)
            .collect();
        // Among so many, the fault is more likely the point's than one row's.
        if suspects.len() > MOST_SUSPECTS {
            suspects = suspects.iter().copied().step_by(suspects.len() / MOST_SUSPECTS).collect();
        }
        suspects.first()?;
        selected = std::borrow::Cow::Owned(series.select(&suspects));
    }
    // A model that is defined in few rows at any one point, such as a narrow peak's logarithm, is not
    // the data's fault.
    let has_plain_cause = |&row: &usize| {
        series.predictors().iter().any(|&column| series.columns[column][row] <= 0.0)
            || 10 * suspects.len() < series.rows()
    };
    suspects.iter().copied().find(has_plain_cause).filter(|_| is_defined_somewhere)
}
