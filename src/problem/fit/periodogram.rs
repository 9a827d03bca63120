//! Finds the frequencies at which a sinusoid explains the most of some residuals: the periodogram with
//! a floating mean (Zechmeister and Kürster, 2009).

use std::f64::consts::{PI, TAU};

use multiversion::multiversion;
use serde::{Deserialize, Serialize};

use crate::vector::{dot, norm, quantile};

/// Frequencies per peak width. Fewer would step over the tops of peaks.
const OVERSAMPLING: f64 = 5.0;
/// Rows times frequencies, within given bounds and without. The former takes about a second.
const MOST_WORK: f64 = 1e9;
const MOST_OPEN_WORK: f64 = 2e8;
const KEPT_PEAKS: usize = 24;
const LANES: usize = 4;

/// The latest periodograms, since the same residuals are met again and again.
#[derive(Default, Deserialize, Serialize)]
pub struct Spectra(Vec<Spectrum>);

#[derive(Deserialize, Serialize)]
struct Spectrum {
    /// What was scanned: the rows' span and the frequencies' range, and the residuals at length 1.
    ranges: [f64; 3],
    residuals: Vec<f64>,
    peaks: Vec<f64>,
}

impl Spectra {
    /// The angular frequencies of the highest peaks from `low` to `high`, highest first. Where `high` is
    /// infinite, the spacing of the `times` sets the limit.
    pub fn peaks(
        &mut self,
        times: &[f64],
        residuals: &[f64],
        weights: &[f64],
        (low, high): (f64, f64),
    ) -> &[f64] {
        /// Residuals that correlate so well have the same peaks.
        const ALIKE: f64 = 0.97;
        const KEPT: usize = 32;
        let total: f64 = weights.iter().sum();
        let (weights, mean) = (
            weights.iter().map(|w| w / total).collect::<Vec<_>>(),
            dot(weights, residuals) / total,
        );
        let mut residuals: Vec<f64> =
            residuals.iter().zip(&weights).map(|(r, w)| w * (r - mean)).collect();
        let length = norm(&residuals);
        residuals.iter_mut().for_each(|r| *r /= length);
        let mut sorted = times.to_vec();
        sorted.sort_by(f64::total_cmp);
        let ranges = [sorted[sorted.len() - 1] - sorted[0], low, high];
        let is_same = |known: &Spectrum| {
            known.ranges == ranges
                && known.residuals.len() == residuals.len()
                && dot(&known.residuals, &residuals) > ALIKE
        };
        if let Some(known) = self.0.iter().position(is_same) {
            return &self.0[known].peaks;
        }
        let step = TAU / ranges[0] / OVERSAMPLING;
        let (high, work) = if high.is_finite() {
            (high, MOST_WORK)
        } else {
            (low + highest_resolved(&sorted), MOST_OPEN_WORK)
        };
        let count = ((high - low) / step + 3.0).min(work / times.len() as f64) as usize;
        let times: Vec<f64> = times.iter().map(|time| time - sorted[0]).collect();
        let peaks = match length.is_normal() && step.is_normal() {
            true => highest_peaks(&powers(&times, &residuals, &weights, (low - step, step), count)),
            false => Vec::new(),
        };
        self.0.truncate(KEPT);
        self.0.insert(
            0,
            Spectrum {
                ranges,
                residuals,
                peaks: peaks.iter().map(|place| low + step * (place - 1.0)).collect(),
            },
        );
        &self.0[0].peaks
    }
}

/// Nyquist's frequency for even spacing. Uneven rows resolve as much as their closer pairs do.
fn highest_resolved(sorted: &[f64]) -> f64 {
    const CLOSER: f64 = 0.1;
    let mut gaps: Vec<f64> =
        sorted.windows(2).map(|pair| pair[1] - pair[0]).filter(|&gap| gap > 0.0).collect();
    gaps.sort_by(f64::total_cmp);
    if gaps.is_empty() { 0.0 } else { PI / quantile(&gaps, CLOSER) }
}

/// The power at so many frequencies. Each row's phase is turned on from one to the next, which takes
/// four products and no sine. `weights` sum to 1, and `residuals` are weighted and sum to 0.
#[multiversion(targets("x86_64+avx2"))]
fn powers(
    times: &[f64],
    residuals: &[f64],
    weights: &[f64],
    (first, step): (f64, f64),
    count: usize,
) -> Vec<f32> {
    /// Keeps a sinusoid that is nearly constant over the rows from dividing by nothing.
    const LEAST_VARIANCE: f64 = 1e-9;
    let block = |start: usize| {
        let part = |of: &dyn Fn(usize) -> f64| -> [f64; LANES] {
            std::array::from_fn(|l| if start + l < times.len() { of(start + l) } else { 0.0 })
        };
        let turned =
            |by: f64| [part(&|row| (by * times[row]).cos()), part(&|row| (by * times[row]).sin())];
        (turned(first), turned(step), part(&|row| residuals[row]), part(&|row| weights[row]))
    };
    let mut blocks: Vec<_> = (0..times.len()).step_by(LANES).map(block).collect();
    let mut powers = Vec::with_capacity(count);
    for _ in 0..count {
        let mut sums = [[0.0; LANES]; 6];
        for ([cos, sin], [turn_cos, turn_sin], residual, weight) in &mut blocks {
            for l in 0..LANES {
                let (c, s, weighted) = (cos[l], sin[l], weight[l] * cos[l]);
                sums[0][l] += residual[l] * c;
                sums[1][l] += residual[l] * s;
                sums[2][l] += weighted;
                sums[3][l] += weight[l] * s;
                sums[4][l] += weighted * c;
                sums[5][l] += weighted * s;
                (cos[l], sin[l]) =
                    (c * turn_cos[l] - s * turn_sin[l], s * turn_cos[l] + c * turn_sin[l]);
            }
        }
        let [rc, rs, c, s, cc, cs] = sums.map(|[a, b, c, d]| (a + c) + (b + d));
        let (cc, ss, cs) =
            (cc - c * c + LEAST_VARIANCE, 1.0 - cc - s * s + LEAST_VARIANCE, cs - c * s);
        powers.push(
            ((ss * rc * rc + cc * rs * rs - 2.0 * cs * rc * rs) / (cc * ss - cs * cs)) as f32,
        );
    }
    powers
}

/// Their places between the steps, each from the parabola through its top three powers.
fn highest_peaks(powers: &[f32]) -> Vec<f64> {
    let top = |(place, around): (usize, &[f32])| {
        let [before, top, after] = [0, 1, 2].map(|at| f64::from(around[at]));
        let shift = (after - before) / (2.0 * (2.0 * top - before - after));
        (top > before && top >= after)
            .then_some((top + shift * (after - before) / 4.0, place as f64 + 1.0 + shift))
    };
    let mut peaks: Vec<(f64, f64)> = powers.windows(3).enumerate().filter_map(top).collect();
    peaks.sort_by(|a, b| b.0.total_cmp(&a.0));
    peaks.into_iter().take(KEPT_PEAKS).map(|(_, place)| place).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_highest_peak_is_at_the_frequency_of_an_unevenly_sampled_wave() {
        let times: Vec<f64> = (0..57)
            .map(|row| 5e4 + f64::from(row * row % 101) + 0.37 * f64::from(row).sin())
            .collect();
        let wave: Vec<f64> = times.iter().map(|time| 3.0 + (17.3 * time + 1.0).sin()).collect();
        let highest = Spectra::default().peaks(&times, &wave, &[1.0; 57], (0.5, 60.0))[0];
        assert!((highest - 17.3).abs() < 1e-3, "{highest}");
    }
}
