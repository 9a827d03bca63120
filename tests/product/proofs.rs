//! What is proved of a formula, and that nothing false is.

use std::path::Path;

use deepigen::config::Document;
use deepigen::proof::{Interval, IntervalTape, Status, Sweep};
use deepigen::search::{self, Start};
use proptest::prelude::*;
use serde_json::{Value, json};

use crate::enclosures::random_formula;
use crate::support::*;

fn search_briefly(config: Value) -> Option<search::Outcome> {
    let config = with(config, json!({"stop": {"evaluations": 1_000, "settled": true}}));
    let job = Document::new(config, Path::new("")).unwrap().build().ok()?;
    let start = Start::new(&job.settings);
    Some(search::run(&job.problem, &mut *job.in_process(1)?, &job.settings, start, &mut ()))
}

#[test]
fn no_feasible_point_beats_the_bound() {
    let points = prop::collection::vec([-6.0..6.0, -6.0..6.0f64], 200);
    let inputs = (random_formula(), prop::option::of(random_formula()), any::<bool>(), points);
    fuzz(inputs, |(text, limit, is_whole, points)| {
        let constraints = Vec::from_iter(limit.map(|limit| format!("{limit} <= 1")));
        let mut config = with(himmelblau(&text), json!({"constraints": constraints}));
        config["variables"][1]["step"] = if is_whole { json!(1) } else { Value::Null };
        let Some(proof) = search_briefly(config.clone()).and_then(|outcome| outcome.proof) else {
            return;
        };
        let is_empty = proof.status == Status::Complete && proof.regions.is_empty();
        let bound = proof.bound.unwrap_or(if is_empty { f64::MAX } else { f64::NEG_INFINITY });
        let program = IntervalTape::new(tape_of(config).unwrap()).unwrap();
        let mut sweep = Sweep::new(&program);
        for [x, y] in points {
            sweep.run(&[x, if is_whole { y.round() } else { y }].map(Interval::point));
            let highest = |output: usize| {
                let slot = program.tape.slot_of(output);
                if sweep.is_continuous(slot) { sweep.value(slot).high } else { f64::INFINITY }
            };
            let is_feasible = (1..program.tape.outputs()).all(|output| highest(output) <= 0.0);
            assert!(!is_feasible || highest(0) >= bound, "{text} at {x}, {y} is below {bound}");
        }
    });
}

#[test]
fn a_planted_optimum_is_never_ruled_out() {
    let point = || [-5.0..5.0, -5.0..5.0f64];
    fuzz((random_formula(), [point(), point()], -6.0..0.0), |(text, twins, power): (_, _, f64)| {
        let distance = |[x, y]: [f64; 2]| format!("((x - {x})^2 + (y - {y})^2)");
        let (wide, narrow) =
            (distance(twins[0]), format!("{}/{:e}", distance(twins[1]), 100f64.powf(power)));
        let text = format!("min({wide}, {narrow}) * (2 + sin({text})) + 1");
        let Ok(tape) = tape_of(himmelblau(&text)) else { return };
        let proof = search_briefly(himmelblau(&text)).unwrap().proof.unwrap();
        for twin in twins.into_iter().filter(|&twin| at(&tape, twin)[0] == 1.0) {
            assert!(proof.bound.is_none_or(|bound| bound <= 1.0), "{text}");
            let is_held = proof
                .regions
                .iter()
                .flatten()
                .any(|region| region.holds(&twin.map(Interval::point)));
            assert!(is_held || proof.status != Status::Complete, "{text}");
        }
    });
}

#[test]
fn a_complete_proof_ends_the_run_sooner() {
    let (lab, config) = (Lab::new(), himmelblau(HIMMELBLAU));
    let result = lab.run(&config, "--out a").exits(0).json();
    assert_best_at(&result, &HIMMELBLAU_MINIMA, 1e-8);
    assert_eq!(
        (&result["proof"]["status"], &result["proof"]["open"]),
        (&json!("complete"), &json!([]))
    );
    for optimum in best(&result) {
        let (x, side) = (number(&optimum["point"]["x"]), &optimum["box"]["x"]);
        assert!(number(&side[0]) < x && x < number(&side[1]) && number(&side[1]) < x + 0.01);
    }
    let patient = solve(&with(config, json!({"prove": false})));
    assert_eq!(patient["proof"]["status"], "none");
    assert!(number(&result["evaluations"]) < number(&patient["evaluations"]));
    let words = "Proved: these 4 are all the global minima";
    lab.deepigen("run --config c.json").exits(0).prints(words);
    lab.deepigen("report a").exits(0);
    assert!(lab.read("a/report.html").contains(words));
}

#[test]
fn a_well_a_millionth_wide_is_found() {
    let text = "x^2 + y^2 + z^2 - 9*exp(-((x - 0.77)^2 + (y + 0.61)^2 + (z - 0.2)^2)/2e-6^2)";
    let result = solve(&formula(text, &[("x", -1.0, 1.0), ("y", -1.0, 1.0), ("z", -1.0, 1.0)]));
    assert_best_at(&result, &[[0.77, -0.61, 0.2]], 1e-9);
    assert_eq!(result["proof"]["status"], "complete");
}

#[test]
fn nothing_is_proved_so() {
    let lab = Lab::new();
    lab.deepigen("run --solve 'x^2 + y^2 == 1' --solve 'x*y == 2' --var x,y=-5..5")
        .exits(3)
        .complains("Proved: there is no root");
    let config =
        with(himmelblau("x + y"), json!({"constraints": ["x^2 + y^2 <= 1", "x + y >= 1.5"]}));
    lab.run(&config, "").exits(3).complains("Proved: no point within the bounds is feasible");
}

#[test]
fn a_ridge_has_only_its_value_proved_and_a_target_pays_for_none() {
    let proof = solve(&himmelblau("(x^2 + y^2 - 4)^2 + 1"))["proof"].take();
    assert!(proof["status"] == "value" && !proof["open"].as_array().unwrap().is_empty());
    assert_near(&proof["bound"], 1.0, 1e-6);
    let aimed = solve(&with(himmelblau(HIMMELBLAU), json!({"stop": {"target": 1e-9}})));
    assert_eq!(aimed["proof"]["boxes"], 0);
}

#[test]
fn an_asked_proof_is_the_same_on_any_threads_and_keeps_its_bound_when_cut_short() {
    let keane = |n: u32| json!({"objective": {"builtin": "keane"}, "dimensions": n, "prove": true});
    let [one, two] = ["--threads 1", "--threads 2"]
        .map(|flags| timeless(Lab::new().run(&keane(4), flags).exits(0).json()));
    assert!(one == two && one["proof"]["status"] == "complete");
    assert_near(&one["proof"]["bound"], 0.622281, 1e-6);
    let cut_short = Lab::new().run(&keane(10), "--set stop.seconds=1").exits(0).json();
    assert!(cut_short["proof"]["status"] == "none" && cut_short["stop"] == "seconds");
    assert!(cut_short["proof"]["bound"].as_f64().is_none_or(|bound| bound > 0.74731));
    refused(&with(keane(2), json!({"method": "paper"})), "prove: only a formula");
}
