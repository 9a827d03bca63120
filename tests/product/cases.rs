//! Small inputs that break other optimizers.

use serde_json::{Value, json};

use crate::support::*;

fn journal(config: Value) -> (Value, Vec<f64>) {
    let lab = Lab::new();
    let result = lab.run(&with(config, json!({"journal": true})), "--out r").exits(0).json();
    let scored: Vec<f64> =
        lab.table("r/evaluations.csv").iter().map(|row| row["x"].parse().unwrap()).collect();
    assert_eq!(result["evaluations"], scored.len());
    (result, scored)
}

#[test]
fn a_fixed_variable_keeps_its_value() {
    let (_, scored) = journal(formula("(x - y)^2", &[("x", 2.0, 2.0), ("y", 0.0, 5.0)]));
    assert!(scored.iter().all(|&x| x == 2.0));
    let integer =
        json!([{"name": "x", "min": 4, "max": 4, "step": 1}, {"name": "y", "min": 0, "max": 5}]);
    let result = solve(&with(formula("(x - y)^2", &[]), json!({"variables": integer})));
    assert_eq!(result["optima"][0]["point"]["x"].to_string(), "4");
    let result = solve(&formula("x * y", &[("x", 2.0, 2.0), ("y", 3.0, 3.0)]));
    assert_eq!((&result["evaluations"], &result["optima"][0]["value"]), (&json!(1), &json!(6.0)));
}

#[test]
fn no_point_leaves_the_bounds_and_they_are_reached_exactly() {
    let (result, scored) = journal(formula("sqrt(x)", &[("x", 0.0, 1.0)]));
    assert!(scored.iter().all(|x| (0.0..=1.0).contains(x)));
    assert_best_at(&result, &[[0.0]], 0.0);
    let log = json!({"variables": [{"name": "x", "min": 3e-5, "max": 7, "scale": "log"}]});
    let (result, scored) = journal(with(formula("x", &[]), log));
    assert!(scored.iter().all(|x| (3e-5..=7.0).contains(x)));
    assert_best_at(&result, &[[3e-5]], 0.0);
}

#[test]
fn an_impossible_range_is_refused_by_name() {
    refused(&formula("wide", &[("wide", -1.7e308, 1.7e308)]), "(wide): the range");
    refused(&formula("k", &[("k", 2.0, 1.0)]), "(k): min (2.0) is above max");
    let log = json!({"variables": [{"name": "k", "min": 0, "max": 7, "scale": "log"}]});
    refused(&with(formula("k", &[]), log), "(k): a log scale");
}

#[test]
fn a_small_optimum_in_a_huge_range_keeps_its_digits() {
    assert_best_at(&solve(&formula("(x - 0.001)^2", &[("x", -1e9, 1e9)])), &[[0.001]], 1e-12);
    let start = json!({"start": {"points": [{"x": 0.001}]}, "stop": {"evaluations": 1}});
    assert_best_at(&solve(&with(formula("x", &[("x", -1e9, 1e9)]), start)), &[[0.001]], 0.0);
}

#[test]
fn undefined_points_rank_last_and_are_counted() {
    let (result, scored) = journal(formula("(sqrt(x) - 1)^2", &[("x", -4.0, 4.0)]));
    assert_best_at(&result, &[[1.0]], 1e-8);
    assert_eq!(result["failed_evaluations"], scored.iter().filter(|&&x| x < 0.0).count());
}

#[test]
fn an_undefined_gradient_does_not_stop_the_search() {
    for (text, limit) in [
        ("sqrt(x^2 + y^2)", 1e-9),
        ("abs(x) + abs(y)", 1e-9),
        ("if(x > 0, log(x), 5) + 0*y", -20.0),
    ] {
        let config = with(himmelblau(text), json!({"start": {"points": [{"x": 0, "y": 0}]}}));
        assert!(number(&solve(&config)["optima"][0]["value"]) < limit, "{text}");
        let lab = Lab::new();
        lab.run(&with(config, json!({"method": "paper"})), "--out r").exits(0);
        assert!(
            lab.table("r/expressions.csv")
                .iter()
                .all(|row| row.values().all(|cell| cell.parse().is_ok_and(f64::is_finite)))
        );
    }
}

#[test]
fn nothing_defined_exits_3_with_the_reason() {
    let done = Lab::new()
        .run(&formula("log(-1 - x^2)", &[("x", -1.0, 1.0)]), "")
        .exits(3)
        .complains("undefined");
    assert_eq!(done.json()["optima"], json!([]));
}

#[test]
fn scale_and_offset_change_no_optimum() {
    for change in ["* 1", "* 1e-12", "* 1e12", "+ 1e6"] {
        assert_best_at(
            &solve(&himmelblau(&format!("({HIMMELBLAU}) {change}"))),
            &HIMMELBLAU_MINIMA,
            1e-5,
        );
    }
}

#[test]
fn the_gear_train_has_four_ties_and_no_fifth() {
    let teeth = [
        [16.0, 19.0, 43.0, 49.0],
        [19.0, 16.0, 43.0, 49.0],
        [16.0, 19.0, 49.0, 43.0],
        [19.0, 16.0, 49.0, 43.0],
    ];
    assert_best_at(&solve(&bundled("gear-train")), &teeth, 0.0);
}

#[test]
fn both_wells_are_listed_and_one_is_best() {
    for offset in ["0", "1e6"] {
        let wells = formula(&format!("(x^2 - 1)^2 + 0.3 * x + {offset}"), &[("x", -2.0, 2.0)]);
        let result = solve(&with(wells.clone(), json!({"optima": "all"})));
        assert_best_at(&result, &[[-1.035578714]], 1e-5);
        assert_eq!(result["optima"].as_array().unwrap().len(), 2);
        assert_near(&result["optima"][1]["point"]["x"], 0.960149556, 1e-5);
        assert_eq!(best(&solve(&with(wells, json!({"ties": 1})))).len(), 2);
    }
}

#[test]
fn a_small_space_is_used_up_and_its_ties_are_listed() {
    let ten = json!({"variables": [{"name": "x", "min": 1, "max": 10, "step": 1}], "stop": {"evaluations": 1000}});
    let result = solve(&with(formula("((x - 3) * (x - 8))^2", &[]), ten));
    assert_eq!((&result["evaluations"], &result["stop"]), (&json!(10), &json!("exhausted")));
    assert_best_at(&result, &[[3.0], [8.0]], 0.0);
    let grid = json!({"variables": [{"name": "x", "count": 3, "min": 1, "max": 9, "step": 1}], "stop": {"evaluations": 5000}});
    assert_eq!(solve(&with(formula("x[1] + x[2] + x[3]", &[]), grid))["evaluations"], 729);
}

#[test]
fn an_unbounded_objective_gives_a_finite_result() {
    assert!(number(&solve(&formula("log(x)", &[("x", 0.0, 1.0)]))["optima"][0]["value"]) < -20.0);
}

#[test]
fn awkward_but_legal_input_runs() {
    let lab = Lab::new();
    assert_best_at(
        &lab.deepigen("run --minimize -x^2 --var x=-1..2 --json").exits(0).json(),
        &[[2.0]],
        0.0,
    );
    lab.deepigen("run --minimize value+rank --var value=1..2 --var rank=3..4 --out r").exits(0);
    let row = &lab.table("r/optima.csv")[0];
    assert_eq!(
        [&row["rank"], &row["value"], &row["variable:value"], &row["variable:rank"]],
        ["1", "4.0", "1.0", "3.0"]
    );
    lab.deepigen("run --maximize x --var x=0..0.3:0.1 --json").exits(0).prints("\"x\": 0.3\n");
}

#[test]
fn the_budget_is_never_exceeded_and_the_best_scored_point_is_reported() {
    let rules = [
        json!({"evaluations": 7}),
        json!({"evaluations": 333}),
        json!({"target": 0.5}),
        json!({"seconds": 0.05}),
        json!({}),
    ];
    for (stop, method) in rules.iter().flat_map(|rule| [(rule, "full"), (rule, "paper")]) {
        let lab = Lab::new();
        let changes =
            json!({"stop": stop, "method": method, "journal": true, "ga": {"population": 50}});
        let result = lab.run(&with(himmelblau(HIMMELBLAU), changes), "--out r").exits(0).json();
        let (calls, first) = (lab.table("r/evaluations.csv"), &result["optima"][0]);
        assert_eq!(
            result["evaluations"],
            stop.get("evaluations").map_or(json!(calls.len()), Value::clone)
        );
        let least =
            calls.iter().map(|call| call["value"].parse().unwrap()).fold(f64::MAX, f64::min);
        assert_eq!(first["value"], least);
        assert_eq!(
            calls[number(&first["found_at"]) as usize - 1]["x"],
            first["point"]["x"].to_string()
        );
        assert_eq!(lab.table("r/convergence.csv").last().unwrap()["best"].parse(), Ok(least));
        let at = format!(
            "check --config c.json --at x={},y={}",
            first["point"]["x"], first["point"]["y"]
        );
        lab.deepigen(&at).exits(0).prints(&format!("value  {}\n", first["value"]));
    }
}

#[test]
fn an_infeasible_point_never_wins() {
    let config = formula("x + y", &[("x", 0.0, 1.0), ("y", 0.0, 1.0)]);
    let result = solve(&with(config, json!({"goal": "maximize", "constraints": ["y <= 0.25"]})));
    assert_best_at(&result, &[[1.0, 0.25]], 1e-12);
    assert!(number(&result["optima"][0]["point"]["y"]) <= 0.25);
    assert_eq!(result["optima"][0]["value"], 1.25);
}

#[test]
fn nothing_feasible_exits_3_with_the_nearest_point() {
    let config = with(formula("x", &[("x", -5.0, 5.0)]), json!({"constraints": ["x >= 9"]}));
    let result = Lab::new().run(&config, "").exits(3).complains("no feasible point").json();
    assert_eq!(
        (&result["optima"][0]["point"]["x"], &result["optima"][0]["feasible"]),
        (&json!(5.0), &json!(false))
    );
}

#[test]
fn flat_ground_and_ridges_end_soon_with_a_short_list() {
    for text in ["0 * x", "(x - y)^2", "(x^2 + y^2 - 9)^2", "x^2", "max(0, x^2 + y^2 - 4)"] {
        let result = solve(&himmelblau(text));
        assert!(
            result["optima"].as_array().unwrap().len() <= 10
                && number(&result["evaluations"]) < 2e4,
            "{text}: {result}"
        );
        assert_near(&result["optima"][0]["value"], 0.0, 1e-15);
    }
}

#[test]
fn no_option_is_ignored_in_silence() {
    let base = || himmelblau(HIMMELBLAU);
    refused(
        &with(base(), json!({"ga": {"mutation_rte": 0.1}})),
        "`mutation_rte`; did you mean `mutation_rate`?",
    );
    refused(&with(base(), json!({"ga": {"generations": 0}})), "ga.generations: must be at least 1");
    refused(
        &with(base(), json!({"ga": {"chromosome_bits": 1}})),
        "ga.chromosome_bits: must be at least 2",
    );
    refused(
        &with(base(), json!({"start": {"points": [{"x": 7}]}})),
        "start.points[0]: x: 7 is outside",
    );
    refused(&with(base(), json!({"start": {"region": {"y": [5, 7]}}})), "start.region.y");
    refused(&with(base(), json!({"objective": {"builtin": "bumpy"}})), "exactly one");
    let lab = Lab::new();
    lab.write("c.json", r#"{"objective": {"builtin": "bumpy"}, "seed": 1, "seed": 2}"#);
    lab.deepigen("run --config c.json").exits(2).complains("`seed` is given twice");
}

#[test]
fn a_seed_repeats_a_run_on_any_number_of_threads() {
    let heavy = json!({
        "objective": {"formula": "sum(i=1..40, sum(j=1..200, cos(j * x[i]) / j^2))"},
        "variables": [{"name": "x", "count": 40, "min": 0, "max": 5}],
        "stop": {"evaluations": 1500},
    });
    for config in [heavy, with(bundled("bumpy"), json!({"method": "paper"}))] {
        let lab = Lab::new();
        let [a, b, c] = ["a --seed 0 --threads 1", "b --seed 0 --threads 4", "c --seed 1"]
            .map(|flags| timeless(lab.run(&config, &format!("--out {flags}")).exits(0).json()));
        assert_eq!(
            (&a, lab.timeless("a/convergence.csv")),
            (&b, lab.timeless("b/convergence.csv"))
        );
        assert_ne!(a["optima"], c["optima"]);
    }
}

#[test]
fn a_full_disk_exits_1_and_still_prints_the_best() {
    let script = "ulimit -f 16; deepigen run --minimize x^2 --var x=-1..1 --set stop.evaluations=1e5 --set journal=true --json";
    let result = Lab::new().shell(script).exits(1).complains("File too large").json();
    assert!(number(&result["optima"][0]["value"]) < 1e-3);
}

#[test]
fn a_config_saved_by_a_windows_editor_runs() {
    let (lab, text) = (Lab::new(), "\u{feff}{\r\n\"objective\": {\"builtin\": \"bumpy\"}\r\n}\r\n");
    lab.write("utf8.json", text);
    lab.write("utf16.json", text.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>());
    for name in ["utf8", "utf16"] {
        lab.deepigen(&format!("run --config {name}.json")).exits(0).prints("0.6736675");
    }
}
