//! A fit's figures in words, as the terminal and the report both show them.

use super::{FitSummary, OptimumRecord, Quantity};
use crate::text::{near, rounded};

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
