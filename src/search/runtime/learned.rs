//! What the heads have learned about the problem, for the report.

use serde::{Deserialize, Serialize};

/// All by axis, and empty where nothing was learned.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
pub struct Learned {
    /// A funnel's width, in shares of each range, over the geometric mean of those.
    pub scales: Vec<f64>,
    /// How the first axes move together in that funnel, row by row.
    pub correlations: Vec<Vec<f64>>,
    /// The axes that each head of building blocks expresses.
    pub groups: Vec<Vec<usize>>,
}
