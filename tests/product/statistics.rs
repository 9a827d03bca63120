//! A fit's errors and intervals, against values worked out by hand.

use serde_json::{Value, json};

use crate::fits::CLEAN;
use crate::support::*;

/// Student's t for three degrees of freedom, and the normal quantile, at 97.5%.
const T3: f64 = 3.182_446_305;
const Z: f64 = 1.959_963_985;
/// The line through `CLEAN` has the slope 1.35, Sxx = 10 and a sum of squares of 0.9.
const SLOPE_ERROR: f64 = 0.173_205_080_757;

fn fit_in(lab: &Lab, data: &str, settings: Value, variables: Value, changes: Value) -> Value {
    lab.write("d.csv", data);
    let config = json!({"objective": {"fit": with(json!({"data": "d.csv"}), settings)}, "variables": variables});
    lab.run(&with(config, changes), "--out r").exits(0).json()
}

fn fit(data: &str, settings: Value, names: &[&str]) -> Value {
    fit_in(
        &Lab::new(),
        data,
        settings,
        names.iter().map(|name| json!({"name": name})).collect(),
        json!({}),
    )
}

#[track_caller]
fn assert_interval(found: &Value, [low, high]: [f64; 2], tolerance: f64) {
    assert_near(&found[0], low, tolerance);
    assert_near(&found[1], high, tolerance);
}

#[test]
fn a_line_has_its_textbook_intervals_correlation_and_criteria() {
    let lab = Lab::new();
    let settings = json!({"model": "y ~ a + b*x", "derived": {"middle": "a + 3*b"}});
    let result = fit_in(&lab, CLEAN, settings, json!([{"name": "a"}, {"name": "b"}]), json!({}));
    let first = &result["optima"][0];
    assert_interval(
        &first["intervals"]["b"],
        [1.35 - T3 * SLOPE_ERROR, 1.35 + T3 * SLOPE_ERROR],
        1e-6,
    );
    assert_near(&result["fit"]["correlations"]["a"]["b"], -3.0 / 11f64.sqrt(), 1e-12);
    assert_near(&first["derived"]["middle"]["standard_error"], (0.3f64 / 5.0).sqrt(), 1e-12);
    let misfit = 5.0 * (1.0 + (std::f64::consts::TAU * 0.9 / 5.0).ln());
    assert_near(&result["fit"]["aic"], misfit + 6.0, 1e-10);
    assert_near(&result["fit"]["bic"], misfit + 3.0 * 5f64.ln(), 1e-10);
    let row = &lab.table("r/fitted.csv")[1];
    assert!(
        (row["fitted"].parse::<f64>().unwrap() - 3.65).abs() < 1e-12
            && row["residual"].starts_with("-0.")
            && row["x"] == "2.0"
    );
}

#[test]
fn a_profile_follows_a_change_of_parameter_and_may_be_open() {
    let result = fit(CLEAN, json!({"model": "y ~ a + exp(k)*x"}), &["a", "k"]);
    assert_interval(
        &result["optima"][0]["intervals"]["k"],
        [-T3, T3].map(|t| (1.35 + t * SLOPE_ERROR).ln()),
        1e-4,
    );
    // With these errors, the data allows a slope of zero.
    let vague = fit(CLEAN, json!({"model": "y ~ a + exp(k)*x", "sigma": "3"}), &["a", "k"]);
    let interval = &vague["optima"][0]["intervals"]["k"];
    assert!(interval[0].is_null());
    assert_near(&interval[1], (1.35 + Z * 3.0 / 10f64.sqrt()).ln(), 1e-4);
    assert_near(&vague["optima"][0]["standard_errors"]["k"], 3.0 / 10f64.sqrt() / 1.35, 1e-7);
}

#[test]
fn counts_and_likelihoods_have_their_own_errors() {
    let counts = "n\n3\n0\n7\n4\n6\n";
    let by_loss = fit(counts, json!({"model": "n ~ m", "loss": "poisson"}), &["m"]);
    let by_likelihood =
        fit(counts, json!({"log_likelihood": "n*log(m) - m - lgamma(n + 1)"}), &["m"]);
    for result in [&by_loss, &by_likelihood] {
        assert_best_at(result, &[[4.0]], 1e-7);
        assert_near(&result["optima"][0]["standard_errors"]["m"], 0.8f64.sqrt(), 1e-6);
        for end in result["optima"][0]["intervals"]["m"].as_array().unwrap().iter().map(number) {
            assert!((10.0 * (end - 4.0 - 4.0 * (end / 4.0).ln()) - Z * Z).abs() < 1e-3);
        }
    }
    assert_near(&by_loss["fit"]["aic"], number(&by_likelihood["fit"]["aic"]), 1e-9);
}

#[test]
fn a_robust_loss_is_not_led_by_an_outlier() {
    let data = "y\n-0.5\n0\n0.5\n0\n100\n";
    // Huber's pull of the outlier is 1, which the four others balance at 1/4.
    let huber = fit(data, json!({"model": "y ~ m", "loss": "huber", "loss_scale": 1}), &["m"]);
    assert_best_at(&huber, &[[0.25]], 1e-7);
    // Huber's error: K·√(Σψ²/(n − p)/n)/mean ψ', with K = 1.05, Σψ² = 1.75 and mean ψ' = 0.8.
    assert_near(
        &huber["optima"][0]["standard_errors"]["m"],
        1.05 * (1.75f64 / 20.0).sqrt() / 0.8,
        1e-7,
    );
    assert_best_at(&fit(data, json!({"model": "y ~ m", "loss": "cauchy"}), &["m"]), &[[0.0]], 0.01);
}

#[test]
fn groups_several_models_and_an_equality_say_the_same() {
    let rows = "a,1,2.5\na,2,3.25\na,3,5.5\nb,1,7\nb,2,9\nb,3,10\n";
    let settings = json!({"model": "y ~ c + s*x", "derived": {"end": "c + 3*s"}});
    let grouped = fit_in(
        &Lab::new(),
        &format!("g,x,y\n{rows}"),
        settings,
        json!([{"name": "c", "by": "g"}, {"name": "s"}]),
        json!({}),
    );
    let first = &grouped["optima"][0];
    assert_near(&first["point"]["s"], 1.5, 1e-12);
    assert_near(&first["point"]["c"]["b"], 26.0 / 3.0 - 3.0, 1e-12);
    assert_near(&first["derived"]["end"]["value"]["a"], 5.25, 1e-12);
    let wide = "x,u,v\n1,2.5,7\n2,3.25,9\n3,5.5,10\n";
    let shared = fit(wide, json!({"model": ["u ~ a + s*x", "v ~ b + s*x"]}), &["a", "b", "s"]);
    let variables = json!([{"name": "a"}, {"name": "b"}, {"name": "s"}, {"name": "t"}]);
    let tied = fit_in(
        &Lab::new(),
        wide,
        json!({"model": ["u ~ a + s*x", "v ~ b + t*x"]}),
        variables,
        json!({"constraints": ["s == t"]}),
    );
    for result in [&grouped, &shared, &tied] {
        // The sum of squares is 13/24, and Sxx is 2 in each of the two.
        assert_eq!(result["fit"]["degrees_of_freedom"], 3);
        assert_near(
            &result["optima"][0]["standard_errors"]["s"],
            (13f64 / 24.0 / 3.0 / 4.0).sqrt(),
            1e-8,
        );
    }
}

#[test]
fn a_programs_residuals_get_the_same_statistics_and_every_call_is_counted() {
    let residuals = "2.5-a-b, 3.25-a-2*b, 5.5-a-3*b, 5.75-a-4*b, 8-a-5*b";
    let script = format!(
        r#"while read a b; do echo >> calls; awk -v a=$a -v b=$b 'BEGIN {{ printf "%.17g %.17g %.17g %.17g %.17g\n", {residuals} }}'; done"#
    );
    let program = json!({"command": ["sh", "-c", script], "persistent": true, "residuals": 5});
    let config = json!({"objective": {"program": program}, "variables": variables(&[("a", -9.0, 9.0), ("b", -9.0, 9.0)]), "stop": {"evaluations": 300}});
    let lab = Lab::new();
    let result = lab.run(&config, "--out r").exits(0).json();
    assert_near(&result["optima"][0]["standard_errors"]["b"], SLOPE_ERROR, 1e-7);
    assert_interval(
        &result["optima"][0]["intervals"]["b"],
        [1.35 - T3 * SLOPE_ERROR, 1.35 + T3 * SLOPE_ERROR],
        1e-5,
    );
    assert!(!result["warnings"].to_string().contains("not profiled"));
    assert_eq!(timeless(lab.deepigen("resume r --json").json()), timeless(result.clone()));
    assert_eq!(result["evaluations"], lab.lines("calls"));
}
