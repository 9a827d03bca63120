//! What the default search finds without gradients. These take too many calls for a shell script,
//! so they give the library a closure.

use std::f64::consts::TAU;

use deepigen::search::{Outcome, Settings};

fn search(objective: impl Fn(&[f64]) -> f64, count: usize, evaluations: u64, seed: u64) -> Outcome {
    let mut settings = Settings { seed, ..Settings::default() };
    settings.stop.evaluations = Some(evaluations);
    deepigen::minimize(objective, &vec![(-5.0, 5.0); count], &settings).unwrap()
}

fn gap(a: &[f64], b: &[f64]) -> f64 {
    a.iter().zip(b).map(|(a, b)| (a - b).powi(2)).sum::<f64>().sqrt()
}

fn assert_best_are(outcome: &Outcome, expected: &[&[f64]], within: f64) {
    let best: Vec<_> = outcome.optima.iter().filter(|o| o.best).map(|o| &o.point).collect();
    let is_found = |point: &&[f64]| best.iter().any(|found| gap(found, point) < within);
    assert!(best.len() == expected.len() && expected.iter().all(is_found), "{best:?}");
}

#[test]
fn a_funnel_that_is_rough_at_every_scale_is_found_beside_a_smooth_twin() {
    let (smooth, rough) = ([-3.0, -2.5, 3.0], [2.3, 1.7, -2.1]);
    let waves =
        |d: f64| (0..12).map(move |k| (1.0 - (TAU * d * 3f64.powi(k)).cos()) / 2f64.powi(k));
    let objective = |x: &[f64]| {
        let ripples: f64 = x.iter().zip(rough).flat_map(|(x, centre)| waves(x - centre)).sum();
        (ripples + gap(x, &rough).powi(2)).min(gap(x, &smooth).powi(2))
    };
    for seed in 1..=3 {
        assert_best_are(&search(objective, 3, 60_000, seed), &[&smooth, &rough], 1e-6);
    }
}

#[test]
fn optima_that_differ_by_the_objectives_rounding_tie() {
    let (left, right) = ([-2.0, 1.0], [3.0, -1.5]);
    let objective = |x: &[f64]| {
        let rounded = |centre: &[f64]| (1e3 + 100.0 * gap(x, centre)) - 1e3;
        rounded(&left).min(rounded(&right) + 2e-13)
    };
    assert_best_are(&search(objective, 2, 10_000, 1), &[&left, &right], 1e-9);
}

#[test]
fn a_large_penalty_over_most_of_the_box_does_not_blur_tiny_values() {
    let (left, right, lesser) = ([-1.5, 0.0, 0.0], [1.5, 0.0, 0.0], [0.0, 2.0, 0.0]);
    let objective = |x: &[f64]| {
        let bowl = |centre: &[f64], depth: f64| 1e-12 * (depth + gap(x, centre).powi(2));
        let inside = bowl(&left, 1.0).min(bowl(&right, 1.0)).min(bowl(&lesser, 2.0));
        if gap(x, &[0.0; 3]) < 3.5 { inside } else { 1e6 }
    };
    for seed in 1..=3 {
        assert_best_are(&search(objective, 3, 6_000, seed), &[&left, &right], 1e-4);
    }
}

#[test]
fn variables_that_do_not_interact_are_settled_one_by_one() {
    let centre: Vec<f64> = (0..10).map(|i| 3.9 * (1.7 * f64::from(i)).sin()).collect();
    let objective = |x: &[f64]| {
        let offsets = x.iter().zip(&centre).map(|(x, centre)| 2.0 * (x - centre));
        offsets.map(|z| z * z + 10.0 - 10.0 * (TAU * z).cos()).sum()
    };
    for seed in 1..=3 {
        assert_best_are(&search(objective, 10, 12_000, seed), &[&centre], 1e-5);
    }
}

#[test]
fn a_narrow_optimum_in_a_corner_is_found_at_once() {
    let corner = [5.0, -5.0];
    let objective = |x: &[f64]| gap(x, &[0.0; 2]).powi(2).min(1e3 * gap(x, &corner) - 1.0);
    assert_best_are(&search(objective, 2, 300, 1), &[&corner], 1e-12);
}

#[test]
fn the_library_refuses_bad_settings_as_a_config_would() {
    let refusal = |change: fn(&mut Settings)| {
        let mut settings = Settings::default();
        change(&mut settings);
        deepigen::minimize(|x| x[0], &[(0.0, 1.0)], &settings).err().unwrap().to_string()
    };
    assert!(refusal(|s| s.ga.crossover_rate = Some(2.0)).starts_with("ga.crossover_rate: must"));
    assert!(refusal(|s| s.ties = Some(f64::NAN)).starts_with("ties: must"));
    assert!(refusal(|s| s.start_points = vec![vec![]]).starts_with("start.points[0]: needs 1"));
    assert!(refusal(|s| s.start_points = vec![vec![2.0]]).contains("x0: must be from 0 to 1"));
}
