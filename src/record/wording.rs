//! A fit's figures and a front in words, as the terminal and the report both show them.

use super::front::{FrontRecord, ObjectiveRecord};
use super::{FitSummary, OptimumRecord, Quantity, RunResult};
use crate::pareto;
use crate::text::{counted, near, readable, rounded, with_error};

impl Quantity<'_> {
    /// Both ends, to the second digit of the standard error.
    pub fn interval_in_words(&self) -> String {
        let shown = |end: f64| {
            self.error.map_or_else(
                || rounded(end, 4),
                |error| {
                    near(
                        end,
                        error.min(
                            (end - self.value.as_f64().unwrap_or(end)).abs().max(error / 100.0),
                        ),
                    )
                },
            )
        };
        match self.interval {
            Some([Some(low), Some(high)]) => format!("{} to {}", shown(low), shown(high)),
            Some([Some(low), None]) => format!("above {}", shown(low)),
            Some([None, Some(high)]) => format!("below {}", shown(high)),
            Some([None, None]) => "open".into(),
            None => String::new(),
        }
    }
}

impl FitSummary {
    /// What to know about one parameter.
    pub fn note_on(&self, name: &String) -> String {
        let notes = [
            (&self.at_bound, "on its bound"),
            (&self.undetermined, "the data cannot determine it"),
        ];
        notes
            .iter()
            .filter(|note| note.0.contains(name))
            .map(|note| note.1)
            .collect::<Vec<_>>()
            .join("; ")
    }

    /// Rows of a name and a figure with so many digits.
    pub fn figures(&self, first: &OptimumRecord, digits: usize) -> Vec<Vec<String>> {
        /// Weaker correlations are left to `result.json`, as are more than so many.
        const STRONG: f64 = 0.5;
        const MOST_CORRELATIONS: usize = 5;
        let doubts = if first.converged && first.feasible { String::new() } else { first.flags() };
        let mut rows = vec![vec![
            self.value_is.clone().unwrap_or("sum of squares".into()),
            rounded(first.value, digits),
            doubts,
        ]];
        rows.extend(self.residual_standard_deviation.map(|deviation| {
            vec!["residual standard deviation".into(), rounded(deviation, digits)]
        }));
        rows.push(vec!["degrees of freedom".into(), self.degrees_of_freedom.to_string()]);
        rows.extend(
            self.aic
                .zip(self.bic)
                .map(|(aic, bic)| vec!["AIC, BIC".into(), format!("{aic:.2}, {bic:.2}")]),
        );
        rows.push(vec![
            "rows".into(),
            format!("{} used, {} left out", self.rows, self.rows_left_out),
        ]);
        let strong = self.correlated(STRONG).into_iter().take(MOST_CORRELATIONS);
        rows.extend(strong.map(|(a, b, value)| {
            vec![format!("correlation of {a} and {b}"), format!("{value:.3}")]
        }));
        rows
    }
}

impl RunResult {
    pub fn front_in_words(&self) -> String {
        let sets = self.front.iter().map(|own| own.set).max().unwrap_or(0);
        let points = counted(self.front.len(), "point", "points");
        format!("a front of {points} in {}", counted(sets, "set", "sets"))
    }

    /// A table of the ends and the knee of the first sets.
    pub fn landmarks(&self) -> Vec<Vec<String>> {
        const MOST_SETS: usize = 4;
        const MOST_COLUMNS: usize = 8;
        let variables = self.front.iter().take(1).flat_map(FrontRecord::coordinates);
        let names = self.objectives.iter().map(|own| own.name.clone());
        let names = names.chain(variables.take(MOST_COLUMNS).map(|own| own.name));
        let row = |label: String, own: &FrontRecord| {
            let value = |objective: &ObjectiveRecord| {
                let error = own.value_errors.get(&objective.name).and_then(|error| error.as_f64());
                with_error(own.value(objective), error, 8)
            };
            let point = own.coordinates().take(MOST_COLUMNS).map(|own| readable(own.value, 6));
            let cells = self.objectives.iter().map(value).chain(point);
            [label, own.set.to_string()].into_iter().chain(cells).collect()
        };
        let mut rows = vec![[String::new(), "set".into()].into_iter().chain(names).collect()];
        let places = self.places();
        let scaled = pareto::scaling(&places);
        for set in 1..=MOST_SETS {
            let (members, places): (Vec<_>, Vec<_>) = self
                .front
                .iter()
                .zip(places.iter().map(&scaled))
                .filter(|own| own.0.set == set)
                .unzip();
            let Some((ends, knee)) = pareto::ends_and_knee(&places, self.objectives.len()) else {
                break;
            };
            let first = rows.len();
            let ends = self.objectives.iter().zip(ends);
            rows.extend(ends.map(|(own, end)| row(format!("best {}", own.name), members[end])));
            rows.insert(first + 1, row("knee".into(), members[knee]));
        }
        rows
    }
}
