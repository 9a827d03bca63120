//! Programs as objectives. They need only `sh` and the tools that come with it.

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::support::*;

/// Prints a bowl whose bottom is at (1, -2), for the arguments `$1` and `$2`.
pub const BOWL: &str =
    r#"awk -v x="$1" -v y="$2" 'BEGIN { printf "%.17g\n", (x - 1)^2 + (y + 2)^2 }'"#;

pub fn program(script: &str, options: Value, evaluations: u64) -> Value {
    let arguments =
        if options["persistent"] == true { json!([]) } else { json!(["sh", "{x}", "{y}"]) };
    let command = [json!(["sh", "-c", script]), arguments]
        .iter()
        .flat_map(|words| words.as_array().unwrap().clone())
        .collect::<Value>();
    let program = with(json!({"command": command}), options);
    json!({"objective": {"program": program}, "variables": variables(&[("x", -5.0, 5.0), ("y", -5.0, 5.0)]), "stop": {"evaluations": evaluations}})
}

pub fn persistent(body: &str) -> String {
    format!("while read -r line; do set -- $line; {body}; done")
}

#[test]
fn at_most_three_points_are_paid_for_twice_and_workers_change_nothing() {
    let (lab, script) = (
        Lab::new(),
        format!("echo \"$1 $2\" >> calls; sleep 0.00$(( $$ % 5 )); echo chatter; {BOWL}; echo"),
    );
    let one = lab.run(&program(&script, json!({}), 150), "--out one").exits(0).json();
    let calls: std::collections::HashSet<String> =
        lab.read("calls").lines().map(String::from).collect();
    assert_eq!((lab.lines("calls"), lab.table("one/evaluations.csv").len()), (150, 150));
    assert!(calls.len() >= 147);
    assert_best_at(&one, &[[1.0, -2.0]], 1e-6);
    let four = lab.run(&program(&script, json!({"workers": 4}), 150), "--out four").exits(0).json();
    assert_eq!(
        (timeless(one), lab.timeless("one/convergence.csv")),
        (timeless(four), lab.timeless("four/convergence.csv"))
    );
}

#[test]
fn workers_really_run_at_once() {
    let script = "touch here-$$; until [ $(ls here-* | wc -l) -ge 3 ]; do sleep 0.01; done; echo 1";
    assert_eq!(
        solve(&program(script, json!({"workers": 3, "timeout": 60}), 6))["failed_evaluations"],
        0
    );
}

#[test]
fn a_point_file_and_constraints_in_any_order_serve_a_nomad_black_box() {
    let reply = r#"{ printf "%.17g 7 %.17g\n", $1 + $2 + 2, ($1 - 1)^2 + ($2 + 2)^2 }"#;
    let options = json!({"command": ["awk", reply, "{point_file}"], "outputs": ["constraint", "ignore", "value"]});
    let result = solve(&program("", options, 200));
    assert_best_at(&result, &[[0.5, -2.5]], 1e-5);
    assert!(coordinates(&result["optima"][0]).iter().sum::<f64>() + 2.0 <= 0.0);
}

#[test]
fn a_programs_own_gradient_is_used() {
    let script = r#"awk -v x="$1" -v y="$2" 'BEGIN { printf "%.17g %.17g %.17g\n", (x - 1)^2 + (y + 2)^2, 2*(x - 1), 2*(y + 2) }'"#;
    let result = solve(&program(script, json!({"gradient": true}), 80));
    assert_best_at(&result, &[[1.0, -2.0]], 1e-12);
    assert_eq!(result["gradient_evaluations"], 80);
}

#[test]
fn a_reply_with_six_digits_is_still_refined() {
    let result = solve(&program(
        r#"awk -v x="$1" -v y="$2" 'BEGIN { print 3 + (x - 1)^2 + (y + 2)^2 }'"#,
        json!({"workers": 2}),
        200,
    ));
    assert_eq!(result["optima"][0]["value"], 3.0);
}

#[test]
fn isolated_calls_get_a_private_folder_inside_the_runs() {
    let lab = Lab::new();
    lab.write("sim/answer", "4\n");
    let command = json!([
        "sh",
        "-c",
        "[ ! -e fixed ] && [ . -ef \"$1\" ] && touch fixed && cat \"$2/answer\"",
        "{x}{y}",
        "{work_dir}",
        "{config_dir}"
    ]);
    lab.write(
        "sim/c.json",
        program("", json!({"command": command, "isolate": true, "workers": 3, "keep": true}), 9)
            .to_string(),
    );
    assert_eq!(
        lab.deepigen("run --config sim/c.json --json --out r").exits(0).json()["failed_evaluations"],
        0
    );
    assert!(lab.path("r/work/9/fixed").exists());
}

#[test]
fn failures_are_counted_retried_and_keep_their_standard_error() {
    let lab = Lab::new();
    let script = format!(
        "[ -e once ] || {{ touch once; exit 9; }}; case $1 in -*) echo no convergence >&2; exit 1;; esac; {BOWL}"
    );
    let result = lab.run(&program(&script, json!({"retries": 1}), 200), "--out r").exits(0).json();
    assert_best_at(&result, &[[1.0, -2.0]], 1e-6);
    let calls = lab.table("r/evaluations.csv");
    let failed: Vec<_> = calls.iter().filter(|call| call["status"] == "failed").collect();
    assert_eq!((&result["failed_evaluations"], calls.len()), (&json!(failed.len()), 200));
    assert!(failed[1]["message"].contains("no convergence"));
    assert_eq!(
        calls
            .iter()
            .filter(|call| (&call["x"], &call["y"]) == (&calls[0]["x"], &calls[0]["y"]))
            .count(),
        2
    );
}

#[test]
fn a_program_that_never_works_stops_early_and_can_be_resumed_once_mended() {
    let lab = Lab::new();
    let config =
        program("[ -e mended ] || { echo no licence >&2; exit 1; }; echo 1.5D+03", json!({}), 50);
    let result = lab
        .run(&config, "--out r")
        .exits(3)
        .complains("command: sh -c")
        .complains("no licence")
        .json();
    assert!(result["stop"] == "failed" && number(&result["evaluations"]) < 50.0);
    lab.write("mended", "");
    let result = lab.deepigen("resume r --json").exits(0).json();
    assert_eq!(
        (&result["optima"][0]["value"], &result["failed_evaluations"]),
        (&json!(1500.0), &json!(0))
    );
    lab.run(&program("", json!({"command": ["no-such-program", "{x}", "{y}"]}), 500), "")
        .exits(3)
        .complains("cannot start no-such-program");
}

#[test]
fn a_reply_is_read_whole_or_not_at_all() {
    let lab = Lab::new();
    let check = |script: &str| {
        lab.write("c.json", program(script, json!({}), 1).to_string());
        lab.deepigen("check --config c.json --at x=2")
    };
    for script in [
        "echo 1.5abc",
        "echo 1,5",
        "echo 1 2",
        "echo value: 3",
        "echo nan",
        "echo 1e999",
        "echo 1; echo done",
        "echo 1; exit 1",
        "true",
    ] {
        check(script).exits(3).complains("error:");
    }
    check("printf ' +.5d1\\r\\n\\n'").exits(0).prints("sh 2.0 0.0").prints("+.5d1").prints("5.0");
}

#[test]
fn a_time_out_ends_the_whole_process_group() {
    let lab = Lab::new();
    lab.run(
        &program("sleep 1000 & echo $! >> pids; wait", json!({"timeout": 0.3, "workers": 2}), 2),
        "--out r",
    )
    .exits(3);
    assert!(lab.table("r/evaluations.csv").iter().all(|call| call["status"] == "timeout"));
    lab.read("pids").lines().for_each(|pid| wait_until(|| is_dead(pid)));
}

#[test]
fn no_child_outlives_a_killed_run() {
    for signal in [Signal::INT, Signal::TERM, Signal::KILL] {
        let lab = Lab::new();
        lab.write(
            "c.json",
            program("sleep 1000 & echo $! >> pids; wait", json!({"workers": 3}), 9).to_string(),
        );
        let child = lab.command("run --config c.json --out r").spawn().unwrap();
        wait_until(|| lab.lines("pids") == 3);
        interrupt(child, signal);
        lab.read("pids").lines().for_each(|pid| wait_until(|| is_dead(pid)));
        assert_eq!(lab.lines("r/evaluations.csv"), 1, "a call in flight is no failure");
    }
}

#[test]
fn a_flood_of_output_neither_blocks_nor_fills_memory() {
    let lab = Lab::new();
    let script = "head -c 1000000000 /dev/zero; head -c 9000000 /dev/zero >&2; echo; echo 7";
    lab.write("c.json", program(script, json!({}), 1).to_string());
    lab.shell("ulimit -d 500000; deepigen run --config c.json --json")
        .exits(0)
        .prints("\"value\": 7.0");
    let deaf = json!({"variables": [{"name": "x", "count": 9000, "min": 0, "max": 1}]});
    lab.run(&with(program("sleep 1000", json!({"persistent": true, "timeout": 0.3}), 2), deaf), "")
        .exits(3)
        .complains("flush");
}

#[test]
fn a_persistent_worker_that_dies_or_babbles_is_restarted_and_never_shifts_a_reply() {
    let faults = ["exit 1", "echo oops", "printf '1\\n2\\n'; continue"];
    for fault in faults {
        let (lab, body) =
            (Lab::new(), format!("n=$((n + 1)); if [ $n = 20 ]; then {fault}; fi; echo \"$1\""));
        let result = lab
            .run(
                &program(&persistent(&body), json!({"persistent": true, "workers": 2}), 120),
                "--out r",
            )
            .exits(0)
            .json();
        assert!((2.0..=6.0).contains(&number(&result["failed_evaluations"])), "{fault}: {result}");
        assert!(
            lab.table("r/evaluations.csv")
                .iter()
                .all(|call| call["status"] != "ok" || call["value"] == call["x"])
        );
    }
}

#[test]
fn a_worker_that_was_a_reply_ahead_all_along_is_an_error() {
    let late =
        "read -r last; echo 7; while read -r line; do echo ${last%% *}; last=$line; done; echo 1";
    Lab::new()
        .run(&program(late, json!({"persistent": true}), 20), "")
        .exits(1)
        .complains("more replies");
}

#[test]
fn text_stays_text_in_arguments_tables_and_reports() {
    let (lab, choices) = (Lab::new(), ["=1+1", "<b>", "a b; c", "{x}", "$(touch hacked)"]);
    let config = json!({
        "objective": {"program": {"command": ["sh", "-c", "printf '%s\\n' \"$1\" >> seen; echo ${#1} # {other}", "sh", "{<i>}"]}},
        "variables": [{"name": "<i>", "choices": choices}, {"name": "=x", "min": 1, "max": 1}],
        "optima": "all",
        "noise": "none",
    });
    assert_eq!(lab.run(&config, "--out r").exits(0).json()["stop"], "exhausted");
    assert!(choices.iter().all(|choice| lab.read("seen").lines().any(|line| line == *choice)));
    assert!(
        lab.table("r/evaluations.csv")
            .iter()
            .any(|call| call["<i>"] == "'=1+1" && call["'=x"] == "1.0")
    );
    lab.deepigen("resume r").exits(0);
    lab.deepigen("report r").exits(0);
    let page = lab.read("r/report.html");
    assert!(page.contains("&lt;b&gt;") && !page.contains("<b>") && !page.contains("<i>"));
    assert_eq!((lab.lines("seen"), lab.path("hacked").exists()), (5, false));
    refused(
        &with(config, json!({"objective": {"program": {"command": ["cat", "{point_file}"]}}})),
        "must be one word",
    );
}

#[test]
fn our_thread_setting_does_not_leak_and_a_launcher_goes_first() {
    let lab = Lab::new();
    lab.write(
        "c.json",
        program("echo ${RAYON_NUM_THREADS:-0}$MARK", json!({"launcher": ["env", "MARK=.5"]}), 1)
            .to_string(),
    );
    lab.shell("unset RAYON_NUM_THREADS; deepigen check --config c.json").exits(0).prints(" 0.5");
    lab.shell("RAYON_NUM_THREADS=7 deepigen check --config c.json").exits(0).prints(" 7.5");
}
