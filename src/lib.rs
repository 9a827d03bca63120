pub mod config;
mod error;
pub mod formula;
pub mod genetics;
pub mod limits;
pub mod model;
pub mod problem;
pub mod record;
pub mod report;
pub mod search;
pub mod sweep;
pub mod text;
mod vector;

pub use error::{AtPath, Error, Result};

pub fn knob(name: &'static str, default: f64) -> f64 {
    static K: std::sync::OnceLock<Vec<(String, f64)>> = std::sync::OnceLock::new();
    let k = K.get_or_init(|| {
        std::env::var("K")
            .unwrap_or_default()
            .split(',')
            .filter_map(|p| p.split_once('='))
            .map(|(a, b)| (a.to_owned(), b.parse().unwrap()))
            .collect()
    });
    k.iter().find(|p| p.0 == name).map_or(default, |p| p.1)
}
