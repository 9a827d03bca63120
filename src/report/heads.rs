//! The last generation, head by head.

use std::path::Path;

use plotters::style::{BLACK, WHITE};

use super::chart::{Chart, Mark, Point, Symbol, colour, diverging};
use super::scale::Scale;
use crate::problem::Space;
use crate::record::tables::EXPRESSIONS;
use crate::table::columns::read_point;
use crate::{AtPath, Result};

/// More heads than this have no colour and symbol of their own.
const MOST_HEADS: usize = 16;
const MOST_FEATURES: usize = 200;

#[derive(Default)]
struct Head {
    /// Each with its value.
    points: Vec<(Vec<f64>, f64)>,
    /// The summed size of each attention weight.
    attention: Vec<f64>,
}

impl Head {
    fn weights(&self) -> impl Iterator<Item = f64> {
        self.attention.iter().map(|sum| sum / self.points.len() as f64)
    }
}

#[derive(Default)]
pub struct LastGeneration {
    heads: Vec<Head>,
    features: Vec<String>,
}

impl LastGeneration {
    pub fn read(folder: &Path, space: &Space) -> Result<Self> {
        let path = folder.join(EXPRESSIONS);
        let Ok(mut reader) = csv::Reader::from_path(&path) else { return Ok(Self::default()) };
        let first_weight = 3 + space.names().len();
        let columns = reader.headers().at(&path)?.iter().skip(first_weight).take(MOST_FEATURES);
        let mut features: Vec<String> =
            columns.map(|name| name.trim_start_matches("attention:").into()).collect();
        if features.iter().all(|name| name.ends_with(":1")) {
            features.iter_mut().for_each(|name| name.truncate(name.len() - 2));
        }
        let mut heads: Vec<Head> = Vec::new();
        for row in reader.records() {
            let row = row.at(&path)?;
            let number = |column: usize| {
                row.get(column).and_then(|cell| cell.parse().ok()).unwrap_or(f64::NAN)
            };
            let index = (number(1) as usize).wrapping_sub(1);
            let Some(point) = read_point(space, row.iter().skip(3)).filter(|_| index < MOST_HEADS)
            else {
                continue;
            };
            heads.resize_with(heads.len().max(index + 1), Head::default);
            let head = &mut heads[index];
            head.points.push((point, number(2)));
            head.attention.resize(features.len(), 0.0);
            head.attention
                .iter_mut()
                .enumerate()
                .for_each(|(at, sum)| *sum += number(first_weight + at).abs());
        }
        Ok(Self { heads, features })
    }

    /// Adds each head's expressions to a landscape, in a colour of its own.
    pub fn mark(&self, chart: &mut Chart, place: impl Fn(&[f64], f64) -> Point) {
        for (index, head) in self.heads.iter().enumerate() {
            let points = super::spread(&head.points, 128)
                .map(|(point, value)| place(point, *value))
                .collect();
            let label = if self.features.is_empty() {
                "last generation".into()
            } else {
                format!("head {}", index + 1)
            };
            chart.series(
                &label,
                if index < 8 { Symbol::Dot } else { Symbol::Triangle },
                points,
                colour(index),
            );
        }
    }

    pub fn attention_chart(&self) -> Option<Chart> {
        if self.features.is_empty() || self.heads.iter().any(|head| head.points.is_empty()) {
            return None;
        }
        let shade = |weight: f64| diverging(weight - 1.0);
        let row = |head: &Head| head.weights().map(shade).collect();
        let x = Scale::named("gene (variable:feature)", self.features.clone());
        let y = Scale::named("head", (1..=self.heads.len()).map(|head| head.to_string()).collect());
        let mut chart = Chart::new("attention", "What each head silences and enhances", x, y);
        chart.size.1 = 150 + 20 * self.heads.len() as u32;
        chart.marks.push(Mark::Cells(self.heads.iter().map(row).collect()));
        for (place, head) in self.heads.iter().enumerate().filter(|_| self.features.len() <= 12) {
            for (feature, weight) in head.weights().enumerate() {
                let ink = if (weight - 1.0).abs() > 0.6 { WHITE } else { BLACK };
                chart.marks.push(Mark::Label(
                    (feature as f64, place as f64),
                    format!("{weight:.3}"),
                    ink,
                ));
            }
        }
        let key = [
            (2.0, "2 enhanced"),
            (1.5, "1.5"),
            (1.0, "1 as written"),
            (0.5, "0.5"),
            (0.0, "0 silenced"),
        ];
        chart.legend =
            key.map(|(weight, label)| (label.into(), Symbol::Swatch, shade(weight))).into();
        chart.caption =
            "The size of each attention weight, as a mean over the last generation's chromosomes."
                .into();
        Some(chart)
    }
}
