//! The command line itself.

use serde_json::{Value, json};

use crate::support::*;

#[test]
fn every_starter_is_written_and_valid() {
    let lab = Lab::new();
    for name in deepigen::config::starters::names() {
        lab.deepigen(&format!("init {name}")).exits(0);
        if name != "study" {
            lab.deepigen(&format!("check --config {name}.json")).exits(0).prints("valid");
        }
    }
    lab.deepigen("init bumpi").exits(2).complains("did you mean `bumpy`?");
    lab.write("bumpy.json", "mine");
    lab.deepigen("init bumpy").exits(2).complains("already exists");
    assert_eq!(lab.read("bumpy.json"), "mine");
}

#[test]
fn a_run_folder_holds_its_files_and_repeats_the_run() {
    let lab = Lab::new();
    let printed =
        lab.run(&bundled("bumpy"), "--set stop.evaluations=900 --seed 4 --out r").exits(0).json();
    assert_eq!(printed, serde_json::from_str::<Value>(&lab.read("r/result.json")).unwrap());
    assert!(lab.read("r/convergence.csv").starts_with(
        "epoch,generation,evaluations,seconds,best,mean,loss,head_spread,diversity,optima"
    ));
    assert!(
        lab.read("r/expressions.csv")
            .starts_with("chromosome,head,value,x[1],x[2],attention:x[1]:1")
    );
    assert_eq!(lab.table("r/optima.csv").len(), printed["optima"].as_array().unwrap().len());
    assert_eq!(
        timeless(lab.deepigen("run --config r/config.json --json").json()),
        timeless(printed)
    );
    lab.deepigen("run --config c.json --out r").exits(2).complains("already holds files");
}

#[test]
fn runs_that_start_at_once_get_a_folder_each() {
    let lab = Lab::new();
    let children: Vec<_> =
        (0..12).map(|_| lab.command("run --minimize x --var x=0..1").spawn().unwrap()).collect();
    children
        .into_iter()
        .for_each(|child| drop(Done::from(child.wait_with_output().unwrap()).exits(0)));
    assert!((1..=12).all(|number| lab.path(&format!("runs/run-{number}/result.json")).exists()));
}

#[test]
fn a_config_can_come_from_standard_input_and_results_can_go_to_a_closed_pipe() {
    let script = r#"echo '{"objective": {"builtin": "bumpy"}}' | deepigen run --config - --quiet"#;
    assert_eq!(Lab::new().shell(script).exits(0).prints("0.6736675").errors, "");
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let lab = Lab::new();
    Done::from(lab.command("run --minimize x --var x=0..1").stdout(writer).output().unwrap())
        .exits(0);
}

#[test]
fn set_reaches_into_lists_by_position_or_name() {
    let config = formula("x + y", &[("x", 0.0, 1.0), ("y", 0.0, 1.0)]);
    let result = Lab::new()
        .run(&config, "--set variables[0].max=3 --set variables.y.max=5 --set goal=maximize")
        .json();
    assert_eq!(result["optima"][0]["value"], 8.0);
    Lab::new().run(&config, "--set variables[7].max=3").exits(2).complains("no element `7`");
    Lab::new().run(&config, "--set population").exits(2).complains("PATH=VALUE");
}

#[test]
fn check_scores_a_point_and_its_constraints() {
    let lab = Lab::new();
    lab.write(
        "c.json",
        with(himmelblau(HIMMELBLAU), json!({"constraints": ["x + y <= 4"]})).to_string(),
    );
    lab.deepigen("check --config c.json").exits(0).prints("170.0").prints("-4.0 (holds)");
    lab.deepigen("check --config c.json --at x=3,y=2").exits(0).prints("1.0 (violated)");
    lab.deepigen("check --config c.json --at z=1").exits(2).complains("no variable `z`");
    lab.deepigen("check --minimize x[1]*x[2] --var x[2]=0..9 --at x=[2,3]").exits(0).prints("6.0");
}

#[test]
fn a_mistake_in_a_formula_gets_a_caret() {
    let done = Lab::new().deepigen("run --minimize '1 + sine(x)' --var x=0..1").exits(2);
    done.complains("unknown function `sine`; did you mean `sin")
        .complains("1 + sine(x)")
        .complains("|     ^^^^^^^");
}

#[test]
fn every_subcommand_has_an_example_and_the_schema_lists_the_keys() {
    let lab = Lab::new();
    for name in ["run", "check", "resume", "sweep", "report", "init", "schema", "completions"] {
        lab.deepigen(&format!("{name} --help"))
            .exits(0)
            .prints("Example")
            .prints(&format!("  deepigen {name}"));
    }
    assert!(
        lab.deepigen("schema").json()["$defs"]["GaSettings"]["properties"]["mutation_rate"]
            .is_object()
    );
    lab.deepigen("completions bash").exits(0).prints("--minimize");
}
