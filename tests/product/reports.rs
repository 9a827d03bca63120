//! Reports.

use serde_json::json;

use crate::programs::{BOWL, program};
use crate::support::*;

#[track_caller]
fn assert_charts(lab: &Lab, folders: &str, expected: &[&str]) {
    lab.deepigen(&format!("report {folders}")).exits(0).prints("report.html");
    let first = folders.split(' ').next().unwrap();
    let page = lab.read(&format!("{first}/report.html"));
    for name in expected {
        let svg = lab.read(&format!("{first}/charts/{name}.svg"));
        assert!(svg.starts_with("<svg") && page.contains(&svg), "{name} is missing");
    }
    assert_eq!(page.matches("<svg").count(), expected.len());
    assert!(!["NaN,", "src=", "href=", "<script"].iter().any(|word| page.contains(word)));
}

#[test]
fn each_kind_of_run_gets_its_charts() {
    let lab = Lab::new();
    lab.run(&bundled("experiment2-twins"), "--out twins").exits(0);
    assert_charts(&lab, "twins", &["convergence", "landscape", "attention"]);
    assert!(lab.read("twins/charts/landscape.svg").contains("head 8"));
    lab.deepigen("run --minimize 'sin(1/k)' --var k=0.01..1:log --out line").exits(0);
    assert_charts(&lab, "line", &["convergence", "landscape"]);
    lab.run(&bundled("spring"), "--set model.mode=off --out spring").exits(0);
    assert_charts(&lab, "spring", &["convergence", "optima", "slice-1", "slice-2", "slice-3"]);
    lab.shell("deepigen init decay; deepigen run --fit 'y ~ a*exp(-b*t)' --data decay.csv --var a=0..100 --var b=0..5 --out fit").exits(0);
    assert_charts(&lab, "fit", &["convergence", "fit", "residuals", "landscape"]);
}

#[test]
fn one_point_or_none_is_still_a_report() {
    let lab = Lab::new();
    lab.run(&bundled("bumpy"), "--set stop.evaluations=1 --out one").exits(0);
    assert_charts(&lab, "one", &["convergence", "landscape"]);
    lab.run(&himmelblau("log(-1 - x^2)"), "--set stop.evaluations=9 --out none").exits(3);
    assert_charts(&lab, "none", &["convergence", "landscape"]);
    lab.deepigen("report nowhere").exits(2).complains("not a run's folder");
}

#[test]
fn a_programs_report_makes_no_calls() {
    let lab = Lab::new();
    lab.run(&program(&format!("echo >> calls; {BOWL}"), json!({}), 60), "--out r").exits(0);
    assert_charts(&lab, "r", &["convergence", "landscape"]);
    assert_eq!(lab.lines("calls"), 60);
}

#[test]
fn sweeps_and_separate_runs_are_compared_by_setting() {
    let lab = Lab::new();
    lab.write("c.json", bundled("experiment1-stalagmite").to_string());
    lab.deepigen("sweep --config c.json --vary model.loss=pooled,targets --seeds 1..3 --out s")
        .exits(0);
    assert_charts(&lab, "s", &["bands", "success", "effect-1", "rate-1"]);
    lab.deepigen("run --config c.json --set model.mode=off --out classic").exits(0);
    assert_charts(
        &lab,
        "classic s/run-001",
        &["bands", "success", "effect-1", "rate-1", "effect-2", "rate-2"],
    );
    assert!(lab.read("classic/charts/bands.svg").contains("model.mode=off"));
}
