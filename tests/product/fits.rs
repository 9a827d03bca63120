//! Curve fits, against regressions worked out by hand.

use std::f64::consts::TAU;

use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use serde_json::{Value, json};

use crate::support::*;

pub const CLEAN: &str = "x,y\n1,2.5\n2,3.25\n3,5.5\n4,5.75\n5,8\n";

pub fn line(lab: &Lab, data: impl AsRef<[u8]>, flags: &str) -> Done {
    lab.write("d.csv", data);
    lab.deepigen(&format!(
        "run --fit 'y ~ a + b*x' --data d.csv --var a=-50..50 --var b=-50..50 {flags}"
    ))
}

fn fit(data: &str, model: &str, ranges: &[(&str, f64, f64)], changes: Value) -> Value {
    let lab = Lab::new();
    lab.write("d.csv", data);
    let config = json!({"objective": {"fit": {"data": "d.csv", "model": model}}, "variables": variables(ranges)});
    lab.run(&with(config, changes), "").exits(0).json()
}

#[test]
fn a_straight_line_has_its_textbook_estimates_and_errors() {
    // The means are 3 and 5, Sxx = 10, Sxy = 13.5 and Syy = 19.125.
    let (result, squares) =
        (line(&Lab::new(), CLEAN, "--json").exits(0).json(), 19.125 - 13.5 * 1.35);
    let deviation = f64::sqrt(squares / 3.0);
    assert_best_at(&result, &[[0.95, 1.35]], 1e-7);
    assert_near(&result["fit"]["sum_of_squares"], squares, 1e-12);
    assert_near(&result["fit"]["residual_standard_deviation"], deviation, 1e-12);
    assert_near(&result["optima"][0]["standard_errors"]["b"], deviation / 10f64.sqrt(), 1e-10);
    assert_near(&result["optima"][0]["standard_errors"]["a"], deviation * 1.1f64.sqrt(), 1e-10);
    line(&Lab::new(), CLEAN, "")
        .prints("standard error")
        .prints("0.173205")
        .prints("5 used, 0 left out");
}

#[test]
fn swapped_exponentials_are_one_fit_in_ascending_order() {
    let lab = Lab::new();
    lab.shell("deepigen init decay").exits(0);
    for seed in 1..=4 {
        let result =
            lab.deepigen(&format!("run --config decay.json --json --seed {seed}")).exits(0).json();
        let [_, b, _, d] = coordinates(&result["optima"][0])[..] else { panic!() };
        assert!(
            best(&result).len() == 1 && (b - 0.2).abs() < 0.02 && (d - 1.5).abs() < 0.1,
            "{result}"
        );
    }
}

/// A table of `x` and of `y`, which is off by up to `noise`.
pub fn table(places: impl Iterator<Item = f64>, noise: f64, curve: impl Fn(f64) -> f64) -> String {
    let mut rng = ChaCha8Rng::seed_from_u64(1);
    let rows = places.map(|x| format!("{x},{}\n", curve(x) + noise * rng.random_range(-1.0..1.0)));
    format!("x,y\n{}", rows.collect::<String>())
}

#[track_caller]
fn unbounded(data: &str, model: &str, names: &str, flags: &str) -> Value {
    let lab = Lab::new();
    lab.write("d.csv", data);
    let result = lab
        .deepigen(&format!("run --fit '{model}' --data d.csv --var {names} --json {flags}"))
        .exits(0)
        .json();
    assert_eq!(result["stop"], "settled");
    result
}

#[test]
fn a_decay_with_an_offset_needs_no_bounds_in_any_units() {
    for (time, size) in [(1.0, 1.0), (1e-9, 1e12), (1e7, 1e-8)] {
        let data = table((0..40).map(|row| f64::from(row) * time), 0.0, |x| {
            size * (5.0 * (-0.1 * x / time).exp() + 2.0)
        });
        let found = coordinates(best(&unbounded(&data, "y ~ a*exp(-b*x) + c", "a,b,c", ""))[0]);
        assert!(
            found
                .iter()
                .zip([5.0 * size, 0.1 / time, 2.0 * size])
                .all(|(a, b)| (a / b - 1.0).abs() < 1e-8),
            "{found:?}"
        );
    }
}

#[test]
fn a_line_on_unix_time_has_the_errors_of_the_centred_one() {
    let on = |origin: f64| {
        let data =
            table((0..20).map(|row| origin + 30.0 * f64::from(row)), 1.0, |x| 0.01 * (x - origin));
        unbounded(&data, "y ~ a + b*x", "a,b", "")
    };
    let (far, near) = (on(1.7e9), on(0.0));
    assert_near(
        &far["optima"][0]["standard_errors"]["b"],
        number(&near["optima"][0]["standard_errors"]["b"]),
        1e-9,
    );
    assert_eq!((&far["fit"]["undetermined"], &far["evaluations"]), (&json!([]), &json!(1)));
}

#[test]
fn a_period_is_found_among_thousands_and_written_naturally() {
    let nights = (0..90).map(|row| 5e4 + f64::from(row * row % 997) + 0.3 * f64::from(row).sin());
    let data = table(nights, 0.05, |x| 14.0 + 0.3 * (TAU * (x - 5e4) / 0.537 + 1.0).sin());
    for seed in 1..=3 {
        let result = unbounded(
            &data,
            "y ~ m + a*sin(2*pi*(x - 50000)/P + p)",
            "m,a,p --var P=0.1..100",
            &format!("--seed {seed}"),
        );
        assert_best_at(&result, &[[14.0, 0.3, 1.0, 0.537]], 0.05);
        assert_near(&result["optima"][0]["point"]["P"], 0.537, 1e-5);
    }
}

#[test]
fn the_aliases_of_evenly_spaced_rows_are_rivals() {
    let data = table((0..40).map(f64::from), 0.1, |x| x.sin());
    let result = unbounded(&data, "y ~ a*sin(w*x)", "a --var w=0..8", "");
    assert_best_at(&result, &[[1.0, 1.0], [-1.0, TAU - 1.0], [1.0, TAU + 1.0]], 0.05);
    assert_near(&result["optima"][0]["point"]["w"], 1.0, 0.01);
    assert_eq!(result["fit"]["rivals"], json!([2, 3]));
    assert_best_at(&unbounded(&data, "y ~ a*sin(w*x)", "a,w", ""), &[[1.0, 1.0]], 0.05);
}

#[test]
fn peaks_are_listed_once_from_left_to_right() {
    let peaks = [(3.0, 10.0, 2.0), (1.0, 16.0, 1.5), (5.0, 40.0, 4.0), (2.0, 70.0, 1.0)];
    let curve = |x: f64| peaks.iter().map(|(a, c, w)| a * (-((x - c) / w).powi(2)).exp()).sum();
    let data = table((0..200).map(|row| 0.4 * f64::from(row)), 0.02, curve);
    let result =
        unbounded(&data, "y ~ sum(i=1..4, a[i]*exp(-((x - c[i])/w[i])^2))", "a[4],c[4],w[4]", "");
    assert_best_at(
        &result,
        &[[3.0, 1.0, 5.0, 2.0, 10.0, 16.0, 40.0, 70.0, 2.0, 1.5, 4.0, 1.0]],
        0.05,
    );
}

#[test]
fn a_parameter_on_its_bound_or_undetermined_is_named() {
    let bound = fit(CLEAN, "y ~ a + b*x", &[("a", -9.0, 9.0), ("b", 0.0, 1.0)], json!({}));
    assert_best_at(&bound, &[[2.0, 1.0]], 1e-7);
    assert_eq!(bound["fit"]["at_bound"], json!(["b"]));
    let twice = fit(
        CLEAN,
        "y ~ a + b*c*x",
        &[("a", -9.0, 9.0), ("b", 0.1, 9.0), ("c", 0.1, 9.0)],
        json!({}),
    );
    assert_eq!(twice["fit"]["undetermined"], json!(["b", "c"]));
    assert_eq!(twice["fit"]["degrees_of_freedom"], 3);
    assert!(twice["optima"][0]["standard_errors"]["b"].is_null() && best(&twice).len() <= 10);
}

#[test]
fn weights_constraints_fixed_variables_and_formula_sides_work() {
    let weights = json!({"objective": {"fit": {"weights": "1/s^2"}}});
    let mean = fit("y,s\n1,1\n4,0.5\n", "y ~ m", &[("m", 0.0, 9.0)], weights);
    assert_best_at(&mean, &[[17.0 / 5.0]], 1e-7);
    let tied = fit(
        CLEAN,
        "y ~ a + b*x",
        &[("a", -9.0, 9.0), ("b", -9.0, 9.0)],
        json!({"constraints": ["a >= b"]}),
    );
    assert_best_at(&tied, &[[113.5 / 90.0; 2]], 1e-7);
    let log = json!({"variables": [{"name": "k", "min": 1e-9, "max": 1e3, "scale": "log"}, {"name": "p", "min": 2, "max": 2}]});
    assert_best_at(
        &fit("x,y\n1,3e-6\n2,12e-6\n5,75e-6\n", "log(y) ~ log(k) + p*log(x)", &[], log),
        &[[3e-6, 2.0]],
        1e-15,
    );
}

#[test]
fn a_large_table_is_searched_on_a_sample_and_finished_on_all_rows() {
    let rows =
        (0..20_000).map(|row| format!("{},{}\n", row / 2, 3 * (row / 2) + 5 + 2 * (row % 2) - 1));
    let data = format!("x,y\n{}", rows.collect::<String>());
    let ranges = [("a", -50.0, 50.0), ("b", -50.0, 50.0)];
    let result = fit(&data, "y ~ a + b*x", &ranges, json!({}));
    assert_best_at(&result, &[[5.0, 3.0]], 1e-6);
    assert_near(&result["optima"][0]["value"], 20_000.0, 1e-6);
    assert_eq!(
        fit(&data, "y ~ a + b^3*x", &ranges, json!({"stop": {"evaluations": 30}}))["evaluations"],
        30
    );
}

#[test]
fn a_large_table_lists_its_lesser_optima_too() {
    let count = |rows: u32| {
        let row = |row: u32| {
            let t = 10.0 * f64::from(row) / f64::from(rows);
            format!("{t},{}\n", (7.0 * t).sin())
        };
        let data = format!("t,y\n{}", (0..rows).map(row).collect::<String>());
        let result = fit(&data, "y ~ sin(w*t)", &[("w", 0.0, 20.0)], json!({"optima": "all"}));
        assert_best_at(&result, &[[7.0]], 1e-9);
        result["optima"].as_array().unwrap().len()
    };
    // Side lobes lie 2π/10 apart.
    assert!(count(4_096) > 25 && count(4_097) == count(4_096));
}

#[test]
fn a_wave_that_is_squared_is_found_at_half_its_peak() {
    let row = |row: u32| {
        let t = 10.0 * (0.618_034 * f64::from(row * row % 1009)).fract();
        format!("{t},{}\n", 3.0 * (23.3 * t + 0.4).cos().powi(2))
    };
    let lab = Lab::new();
    lab.write("d.csv", format!("t,y\n{}", (0..300).map(row).collect::<String>()));
    let done = lab.deepigen("run --fit 'y ~ a*cos(w*t + p)^2' --data d.csv --var a,w,p --json");
    assert_best_at(&done.exits(0).json(), &[[3.0, 23.3, 0.4]], 1e-6);
}
