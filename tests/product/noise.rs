//! Programs that are noisy, rounded or too dear for many calls.

use serde_json::{Value, json};

use crate::support::*;

/// A persistent worker that prints `reply`, an awk expression of `x` and `y`. `gauss()` is a normal draw.
pub fn awk_worker(reply: &str, seed: u64) -> Value {
    let gauss = "function gauss() { return sqrt(-2*log(1 - rand())) * cos(6.283185307*rand()) }";
    let script = format!(
        r#"{gauss} BEGIN {{ srand({seed}); OFMT = "%.17g" }} {{ x = $1; y = $2; print {reply}; fflush() }}"#
    );
    // mawk waits for a full buffer of input unless it is told not to.
    let start =
        r#"exec awk $(awk -W version 2>/dev/null | grep -q mawk && echo -W interactive) "$0""#;
    json!({"program": {"command": ["sh", "-c", start, script], "persistent": true}})
}

fn served(reply: &str, seed: u64, calls: u64) -> Value {
    let variables = variables(&[("x", -6.0, 6.0), ("y", -6.0, 6.0)]);
    json!({"objective": awk_worker(reply, seed), "variables": variables, "seed": seed, "stop": {"evaluations": calls}})
}

fn true_value(optimum: &Value) -> f64 {
    let [x, y] = coordinates(optimum)[..] else { unreachable!() };
    (x * x + y - 11.0).powi(2) + (x + y * y - 7.0).powi(2)
}

fn is_honest(optimum: &Value, truth: f64) -> bool {
    (number(&optimum["value"]) - truth).abs() <= 4.0 * number(&optimum["value_error"])
}

#[test]
fn noise_is_measured_and_every_optimum_has_an_unbiased_value() {
    for (seed, noise) in [(1, 0.01), (2, 0.3)] {
        let result = solve(&served(&format!("{HIMMELBLAU} + {noise}*gauss()"), seed, 5000));
        assert_best_at(&result, &HIMMELBLAU_MINIMA, 0.1);
        assert_near(&result["noise"], noise, 0.25 * noise);
        assert!(result["warnings"][0].as_str().unwrap().contains("noisy"));
        for optimum in result["optima"].as_array().unwrap() {
            assert!(
                is_honest(optimum, true_value(optimum)) && optimum["best"] == true,
                "{optimum}"
            );
        }
    }
}

#[test]
fn any_budget_leaves_an_honest_estimate() {
    for calls in [12, 40, 150, 600] {
        let result = solve(&served(&format!("{HIMMELBLAU} + gauss()"), calls, calls));
        let first = &result["optima"][0];
        assert!(is_honest(first, true_value(first)), "{calls}: {first}");
    }
}

#[test]
fn noise_among_integers_is_averaged() {
    let steps = json!([{"name": "x", "min": 0, "max": 40, "step": 1}, {"name": "y", "min": 0, "max": 40, "step": 1}]);
    let config = served("100 + (x - 13)^2 + 2*(y - 29)^2 + 2*gauss()", 3, 2000);
    let result = solve(&with(config, json!({"variables": steps})));
    assert_best_at(&result, &[[13.0, 29.0]], 0.0);
    assert!(is_honest(&result["optima"][0], 100.0), "{result}");
}

#[test]
fn a_noisy_constraint_holds_in_truth() {
    let config = served("(x - 1)^2 + (y + 2)^2 + 0.05*gauss(), x + y + 2 + 0.05*gauss()", 4, 2000);
    let result = solve(&with(config, json!({"objective": {"program": {"constraints": 1}}})));
    assert_best_at(&result, &[[0.5, -2.5]], 0.1);
    assert!(coordinates(&result["optima"][0]).iter().sum::<f64>() + 2.0 < 0.005);
}

#[test]
fn values_rounded_upstream_keep_their_twins() {
    for digits in [4, 7] {
        let part = |term: &str| format!(r#"(sprintf("%.{digits}g", {term}) - 20)^2"#);
        let reply = format!("{} + {}", part("x^2 + y + 9"), part("x + y^2 + 13"));
        assert_best_at(&solve(&served(&reply, digits, 2000)), &HIMMELBLAU_MINIMA, 0.02);
    }
}

#[test]
fn a_smooth_bowl_takes_few_calls_and_settles_early() {
    let bowl = served("3 + (x - 1)^2 + 5*(y + 2)^2 + (x - 1)*(y + 2)", 1, 20);
    assert_near(&solve(&bowl)["optima"][0]["value"], 3.0, 1e-6);
    let result = solve(&with(bowl, json!({"stop": {"evaluations": 2000, "settled": true}})));
    assert!(result["stop"] == "settled" && result["noise"].is_null(), "{result}");
}

#[test]
fn a_series_has_the_standard_values() {
    let lab = Lab::new();
    for (series, target, nearest) in
        [("E6", 4000, 3300), ("E24", 2850, 2700), ("E96", 5000, 4990), ("E192", 9190, 9200)]
    {
        let line =
            format!("run --json --minimize 'abs(r - {target} + 1)' --var r=100..1e5:{series}");
        assert_best_at(&lab.deepigen(&line).exits(0).json(), &[[f64::from(nearest)]], 0.0);
    }
    lab.deepigen("run --minimize r --var r=1..9:E25").exits(2).complains("E24");
}
