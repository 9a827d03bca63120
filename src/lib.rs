//! A global optimizer that finds every optimum of a formula, a curve fit or a program.
//!
//! This library is what the `deepigen` command is made of. It can also optimize a closure:
//!
//! ```
//! use deepigen::search::Settings;
//!
//! let himmelblau = |p: &[f64]| (p[0] * p[0] + p[1] - 11.0).powi(2) + (p[0] + p[1] * p[1] - 7.0).powi(2);
//! let outcome = deepigen::minimize(himmelblau, &[(-6.0, 6.0), (-6.0, 6.0)], &Settings::default())?;
//!
//! let minima: Vec<_> = outcome.optima.iter().filter(|optimum| optimum.best).collect();
//! assert_eq!(minima.len(), 4);
//! assert!(minima.iter().all(|minimum| minimum.value < 1e-12));
//! # Ok::<(), deepigen::Error>(())
//! ```
//!
//! For constraints, gradients or discrete variables, build a [`problem::Problem`], implement
//! [`problem::Objective`] and call [`search::run`]. A [`config::Document`] builds both from JSON.

pub mod config;
mod error;
pub mod formula;
pub mod genetics;
mod least_squares;
pub mod limits;
pub mod model;
pub mod pareto;
pub mod problem;
pub mod proof;
pub mod record;
pub mod report;
pub mod search;
pub mod sweep;
pub mod table;
pub mod text;
mod vector;

pub use error::{AtPath, Error, Result};

use problem::Problem;
use search::{Outcome, Settings, Start};

/// Finds the minima of `objective` within `bounds`, which holds a `(min, max)` for each variable.
pub fn minimize(
    mut objective: impl FnMut(&[f64]) -> f64,
    bounds: &[(f64, f64)],
    settings: &Settings,
) -> Result<Outcome> {
    let problem = Problem::in_box(bounds)?;
    let mut outcome =
        search::run(&problem, &mut objective, settings, Start::new(settings), &mut ());
    outcome.error.take().map_or(Ok(outcome), Err)
}
