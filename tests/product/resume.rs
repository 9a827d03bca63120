//! Interrupting and resuming.

use rustix::process::Signal;
use serde_json::json;

use crate::programs::{BOWL, program};
use crate::support::*;

#[test]
fn a_program_killed_many_times_reaches_the_uninterrupted_result() {
    const WORKERS: usize = 3;
    let (lab, script) =
        (Lab::new(), format!("echo >> calls; sleep 0.01; case $1 in -4*) exit 1;; esac; {BOWL}"));
    let whole = lab
        .run(&program(&script, json!({"workers": WORKERS, "retries": 1}), 260), "--out whole")
        .exits(0)
        .json();
    lab.write("calls", "");
    let signals = [
        (Signal::INT, 130),
        (Signal::KILL, -1),
        (Signal::TERM, 143),
        (Signal::KILL, -1),
        (Signal::KILL, -1),
    ];
    for (round, (signal, status)) in signals.into_iter().enumerate() {
        let wanted = lab.lines("r/evaluations.csv") + 20;
        let mut child = lab
            .command(if round == 0 {
                "run --config c.json --out r --json"
            } else {
                "resume r --json"
            })
            .spawn()
            .unwrap();
        wait_until(|| {
            assert!(child.try_wait().unwrap().is_none(), "round {round} ended by itself");
            lab.lines("r/evaluations.csv") > wanted
        });
        let done = interrupt(child, signal).exits(status);
        assert!(
            status < 0
                || (done.json()["stop"] == "interrupted" && done.json()["optima"][0].is_object())
        );
    }
    lab.write("r/evaluations.csv", lab.read("r/evaluations.csv") + "999,1.5,ok,-7");
    assert_eq!(timeless(lab.deepigen("resume r --json").exits(0).json()), timeless(whole));
    assert_eq!(lab.timeless("r/convergence.csv"), lab.timeless("whole/convergence.csv"));
    assert!(
        lab.table("r/evaluations.csv").len() == 260
            && lab.lines("calls") <= 260 + WORKERS * signals.len()
    );
}

#[test]
fn raising_the_budget_continues_a_finished_run() {
    let lab = Lab::new();
    for (name, config) in [
        ("program", program(&format!("echo >> calls; {BOWL}"), json!({}), 1)),
        ("formula", bundled("keane")),
    ] {
        let whole = lab.run(&config, "--set stop.evaluations=140").exits(0).json();
        lab.run(&config, &format!("--set stop.evaluations=55 --out {name}")).exits(0);
        let resumed = lab
            .deepigen(&format!("resume {name} --set stop.evaluations=140 --json"))
            .exits(0)
            .json();
        assert_eq!(timeless(resumed), timeless(whole));
    }
    assert_eq!(lab.lines("calls"), 2 * 140);
    lab.deepigen("resume program --set stop.evaluations=5").exits(2).complains("already made 140");
    lab.deepigen("resume program --set seed=5").exits(2).complains("can change only");
    lab.deepigen("resume nowhere").exits(2).complains("not a run's folder");
}

#[test]
fn a_formula_run_goes_on_from_its_checkpoint() {
    let paper = json!({"method": "paper", "ga": {"generations": 1e9}, "model": {"heads": 2}});
    for changes in [json!({}), paper] {
        let (lab, config) = (
            Lab::new(),
            with(
                with(bundled("keane"), changes),
                json!({"journal": true, "stop": {"evaluations": 1e12}}),
            ),
        );
        lab.write("c.json", config.to_string());
        let child = lab.command("run --config c.json --out r --json").spawn().unwrap();
        wait_until(|| lab.path("r/checkpoint.bin").exists());
        let spent = number(&interrupt(child, Signal::INT).exits(130).json()["evaluations"]);
        let (early, budget) = (
            lab.table("r/convergence.csv")[..3].to_vec(),
            format!("--set stop.evaluations={}", spent + 5000.0),
        );
        let resumed = lab.deepigen(&format!("resume r --json {budget}")).exits(0).json();
        assert_eq!(
            timeless(resumed),
            timeless(lab.run(&config, &format!("--out whole {budget}")).json())
        );
        assert_eq!(
            lab.table("r/convergence.csv")[..3],
            early,
            "the early rows keep even their times"
        );
        assert_eq!(lab.timeless("r/convergence.csv"), lab.timeless("whole/convergence.csv"));
        assert_eq!(lab.lines("r/evaluations.csv"), lab.lines("whole/evaluations.csv"));
    }
}

#[test]
fn a_resume_never_takes_back_what_a_run_found() {
    let lab = Lab::new();
    let whole = lab.run(&himmelblau(HIMMELBLAU), "--out r").exits(0).json();
    for rule in ["target=50", "seconds=1e-9"] {
        let resumed = lab.deepigen(&format!("resume r --set stop.{rule} --json")).exits(0).json();
        assert_eq!(
            (&resumed["optima"], &resumed["evaluations"]),
            (&whole["optima"], &whole["evaluations"])
        );
    }
    lab.run(&program(BOWL, json!({}), 8), "--out p").exits(0);
    lab.deepigen("resume p --set stop.evaluations=60 --set objective.program.command[0]=shh")
        .exits(1)
        .complains("cannot start shh");
    assert_eq!(lab.table("p/evaluations.csv").len(), 8);
}

#[test]
fn a_folder_in_use_is_locked() {
    let lab = Lab::new();
    lab.write("c.json", program("touch started; sleep 1000", json!({}), 5).to_string());
    let child = lab.command("run --config c.json --out r").spawn().unwrap();
    wait_until(|| lab.path("started").exists());
    lab.deepigen("resume r").exits(2).complains("in use");
    interrupt(child, Signal::TERM).exits(143);
}

#[test]
fn changed_data_and_a_damaged_journal_are_noticed() {
    let lab = Lab::new();
    lab.shell(
        "deepigen init decay; deepigen run --config decay.json --out r; cd r; deepigen resume .",
    )
    .exits(0);
    lab.write("decay.csv", lab.read("decay.csv") + "11,2.5\n");
    lab.deepigen("resume r").exits(2).complains("data has changed");
    lab.run(&program(BOWL, json!({}), 5), "--out p").exits(0);
    lab.write("p/evaluations.csv", lab.read("p/evaluations.csv").replacen("\n3,", "\nthree,", 1));
    lab.deepigen("resume p").exits(2).complains("line 4 is damaged");
}

#[test]
fn run_folders_of_format_1_always_open() {
    for name in ["formula", "program"] {
        let lab = Lab::new();
        lab.shell(&format!(
            "cp -R '{}' r",
            repository(&format!("tests/fixtures/format-1/{name}")).display()
        ))
        .exits(0);
        let stored: serde_json::Value = serde_json::from_str(&lab.read("r/result.json")).unwrap();
        lab.deepigen("report r").exits(0);
        assert!(lab.read("r/report.html").contains("The landscape"));
        let resumed = lab.deepigen("resume r --set stop.evaluations=400 --json").exits(0).json();
        assert!(
            resumed["evaluations"] == 400
                && number(&resumed["optima"][0]["value"]) <= number(&stored["optima"][0]["value"])
        );
    }
}

#[test]
fn a_fit_a_killed_program_and_half_a_sweep_of_format_1_go_on() {
    let (lab, fixtures) = (Lab::new(), repository("tests/fixtures/format-1/."));
    lab.shell(&format!("cp -R '{}' .; cd fit; deepigen init decay", fixtures.display())).exits(0);
    let fit = lab.deepigen("resume fit --json --set stop.evaluations=2000").exits(0).json();
    assert_near(&fit["optima"][0]["value"], 4.177195, 1e-6);

    let paid = lab.read("interrupted/evaluations.csv");
    let result = lab.deepigen("resume interrupted --json").exits(0).json();
    assert_best_at(&result, &[[1.0, -2.0]], 1e-6);
    assert!(lab.read("interrupted/evaluations.csv").starts_with(&paid));
    assert_eq!(lab.lines("interrupted/evaluations.csv"), 301);

    let first = lab.read("sweep/run-001/result.json");
    let sweep = "sweep --config bumpy.json --set stop.evaluations=300 --seeds 1..3 --out sweep";
    lab.shell(&format!("deepigen init bumpy; deepigen {sweep}")).exits(0).prints("3 of 3 runs");
    assert_eq!(lab.read("sweep/run-001/result.json"), first);
    lab.shell("for folder in fit interrupted sweep; do deepigen report $folder; done").exits(0);
}
