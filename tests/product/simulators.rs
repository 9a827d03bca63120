//! Simulators without a wrapper: decks, named outputs, free constraints and earlier evaluations.

use serde_json::{Value, json};

use crate::noise::awk_worker;
use crate::programs::{BOWL, program};
use crate::support::*;

/// The cheapest can of 330 ml has the radius 3.7449.
fn can(lab: &Lab) -> Value {
    lab.write("can.in", "BEGIN { r = {{r}}; h = {{ h }}; OFMT = \"%.17g\"\n print \"area = 0\"; print \"area =\", 2*3.14159265*r*(r + h); print \"done\"\n print \"volume:\", 3.14159265*r*r*h > \"out.log\" }");
    let read = json!({"area": r"area\s*=\s*(\S+)", "volume": {"file": "out.log", "pattern": r"volume: (\S+)"}});
    json!({
        "objective": {"program": {"command": ["awk", "-f", "deck.awk"], "templates": {"deck.awk": "can.in"}, "read": read, "value": "area / 100", "workers": 2}},
        "variables": variables(&[("r", 1.0, 10.0), ("h", 1.0, 30.0)]),
        "constraints": ["volume >= 330", "h >= r"],
        "stop": {"evaluations": 250},
    })
}

fn column(lab: &Lab, file: &str, name: &str) -> Vec<f64> {
    lab.table(file).iter().map(|row| row[name].parse().unwrap()).collect()
}

#[test]
fn a_deck_is_filled_and_its_outputs_are_read_and_kept() {
    let lab = Lab::new();
    let result = lab.run(&can(&lab), "--out r").exits(0).json();
    assert_best_at(&result, &[[3.7449, 7.4899]], 1e-3);
    assert_near(&result["optima"][0]["outputs"]["volume"], 330.0, 1e-6);
    assert_eq!(column(&lab, "r/evaluations.csv", "area").len(), 250);
    assert!(
        column(&lab, "r/evaluations.csv", "h")
            .iter()
            .zip(column(&lab, "r/evaluations.csv", "r"))
            .all(|(h, r)| *h >= r)
    );
    assert_eq!(timeless(lab.deepigen("resume r --json").exits(0).json()), timeless(result));
    lab.deepigen("check --config c.json --at r=2,h=3")
        .exits(0)
        .prints("r = 2.0; h = 3.0;")
        .prints("`volume: 37.69");
    lab.deepigen("report r").exits(0);
    assert!(lab.read("r/report.html").contains("volume"));
}

#[test]
fn mistakes_in_decks_and_patterns_are_named() {
    let lab = Lab::new();
    let changed =
        |changes: Value| lab.run(&with(can(&lab), json!({"objective": {"program": changes}})), "");
    changed(json!({"read": {"area": "(unclosed"}})).exits(2).complains("read.area");
    changed(json!({"read": {"area": "surface (.*)"}})).exits(3).complains("matches nothing");
    changed(json!({"value": "aera"})).exits(2).complains("area");
    changed(json!({"templates": {"../deck": "can.in"}}))
        .exits(2)
        .complains("inside the call's folder");
    lab.write("typo.in", "\n{{radius}}");
    changed(json!({"templates": {"deck.awk": "typo.in"}})).exits(2).complains("typo.in: line 2");
}

#[test]
fn a_json_reply_names_its_own_outputs() {
    let objective = awk_worker(
        r#""{\"cost\": " sprintf("%.17g", (x - 1)^2 + (y + 2)^2) ", \"load\": " sprintf("%.17g", x + y) "}""#,
        1,
    );
    let config = with(
        program("", json!({}), 200),
        json!({"objective": objective, "constraints": ["load <= -2"]}),
    );
    let result = solve(&with(config, json!({"objective": {"program": {"value": "cost"}}})));
    assert_best_at(&result, &[[0.5, -2.5]], 1e-5);
    assert_near(&result["optima"][0]["outputs"]["cost"], 0.5, 1e-6);
}

#[test]
fn no_call_breaks_a_constraint_on_the_variables() {
    type Rule = (&'static str, fn(f64, f64) -> bool, [f64; 2]);
    let rules: [Rule; 3] = [
        ("x + y <= -2", |x, y| x + y <= -2.0, [0.5, -2.5]),
        ("x == y", |x, y| (x - y).abs() < 1e-9, [-0.5, -0.5]),
        (
            "(x - 4)^2 + (y - 2)^2 <= 0.25",
            |x, y| (x - 4.0).hypot(y - 2.0) <= 0.5 + 1e-12,
            [3.7, 1.6],
        ),
    ];
    for (rule, holds, optimum) in rules {
        let lab = Lab::new();
        let result = lab
            .run(&with(program(BOWL, json!({}), 200), json!({"constraints": [rule]})), "--out r")
            .exits(0)
            .json();
        assert_best_at(&result, &[optimum], 1e-4);
        assert!(
            column(&lab, "r/evaluations.csv", "x")
                .into_iter()
                .zip(column(&lab, "r/evaluations.csv", "y"))
                .all(|(x, y)| holds(x, y)),
            "{rule}"
        );
    }
    let none = Lab::new()
        .run(&with(program(BOWL, json!({}), 200), json!({"constraints": ["x + y >= 11"]})), "")
        .exits(3)
        .json();
    assert_eq!(none["evaluations"], 0);
}

#[test]
fn earlier_evaluations_are_free_in_any_form() {
    let (lab, config) = (Lab::new(), program(&format!("echo >> calls; {BOWL}"), json!({}), 6));
    let rows = (0..16).map(|i| (f64::from(i % 4) * 3.0 - 4.5, f64::from(i / 4) * 3.0 - 4.5));
    let rows: String = rows
        .map(|(x, y)| {
            format!("{y};{x};{}\r\n", (x - 1.0).powi(2) + (y + 2.0).powi(2)).replace('.', ",")
        })
        .collect();
    lab.write("old.csv", format!("Last month\r\nY;X;Value\r\n{rows}"));
    let result = lab.run(&config, "--set start.table=old.csv --out r").exits(0).json();
    assert!(number(&result["optima"][0]["value"]) < 1e-6 && lab.lines("calls") == 6, "{result}");
    let again = lab.run(&config, "--set start.table=r/evaluations.csv").exits(0).json();
    assert!(number(&again["optima"][0]["value"]) <= number(&result["optima"][0]["value"]));
}

#[test]
fn leeway_is_how_far_a_variable_may_move() {
    let bowl = "10 + (x - 1)^2 + 100*(y + 2)^2";
    let served = with(program("", json!({}), 300), json!({"objective": awk_worker(bowl, 1)}));
    for config in [himmelblau(bowl), served] {
        let leeway = &solve(&with(config, json!({"noticeable": 0.25})))["optima"][0]["leeway"];
        assert_near(&leeway["x"][1], 1.5, 0.05);
        assert_near(&leeway["y"][0], -2.05, 0.005);
    }
}

#[test]
fn a_log_file_shows_progress() {
    let lab = Lab::new();
    lab.write("c.json", program(&format!("sleep 0.05; {BOWL}"), json!({}), 9999).to_string());
    let child = lab
        .command("run --config c.json --out r")
        .stderr(std::fs::File::create(lab.path("log")).unwrap())
        .spawn()
        .unwrap();
    wait_until(|| {
        lab.read("log").contains("evaluations, best") && lab.lines("r/convergence.csv") > 3
    });
    interrupt(child, rustix::process::Signal::TERM).exits(143);
}

#[test]
fn exported_curves_have_every_count_for_every_run() {
    let lab = Lab::new();
    lab.shell("deepigen init keane; deepigen sweep --config keane.json --set stop.evaluations=3000 --seeds 1..3 --out s; deepigen export s > all.csv").exits(0);
    let (all, runs) = (lab.table("all.csv"), lab.table("s/sweep.csv"));
    for (index, run) in runs.iter().enumerate() {
        let own: Vec<_> = all.iter().filter(|row| row["run"] == (index + 1).to_string()).collect();
        let count = |row: &std::collections::HashMap<String, String>| {
            row["evaluations"].parse::<u64>().unwrap()
        };
        assert!(all.iter().all(|row| count(row) < count(own[0])
            || own.iter().any(|listed| count(listed) == count(row))));
        assert_eq!(own[own.len() - 1]["best"], run["best"]);
    }
}

#[test]
#[ignore = "needs ngspice"]
fn a_circuit_runs_from_a_config_alone() {
    let lab = Lab::new();
    lab.shell("deepigen init circuit").exits(0);
    let result = lab.deepigen("run --config circuit.json --json").exits(0).json();
    assert_near(&result["optima"][0]["outputs"]["corner"], 1000.0, 10.0);
    assert!(number(&result["optima"][0]["outputs"]["sag"]) >= -1.0, "{result}");
}
