//! What goes wrong around a long run of a program. No paid call may be lost, and no wrong value reported.

use rustix::process::{Pid, Signal, kill_process, kill_process_group};
use serde_json::{Value, json};

use crate::programs::{BOWL, persistent, program};
use crate::support::*;

fn counted_bowl(evaluations: u64) -> Value {
    program(&format!("echo >> calls; {BOWL}"), json!({}), evaluations)
}

fn result_in(lab: &Lab, folder: &str) -> Value {
    serde_json::from_str(&lab.read(&format!("{folder}/result.json"))).unwrap()
}

#[test]
#[ignore = "needs `script`, for a terminal"]
fn a_password_prompt_fails_its_call() {
    for prompt in [
        "read -r word < /dev/tty",
        "stty -echo < /dev/tty",
        "sh -c 'read -r word < /dev/tty'; true",
    ] {
        let lab = Lab::new();
        lab.write("c.json", program(&format!("{prompt}; echo 1"), json!({}), 2).to_string());
        lab.shell(
            "sleep 1 | timeout -s KILL 60 script -qec 'deepigen run --config c.json' /dev/null",
        )
        .exits(3)
        .prints("terminal");
    }
}

#[test]
fn a_licence_that_runs_out_stops_the_run_and_its_points_are_tried_again() {
    let (lab, script) = (
        Lab::new(),
        format!(
            "echo >> calls; [ -e renewed ] || [ $(wc -l < calls) -le 20 ] || {{ echo no licence >&2; exit 1; }}; {BOWL}"
        ),
    );
    lab.run(&program(&script, json!({}), 300), "--out r").exits(1).complains("no licence");
    assert!(lab.lines("calls") < 60);
    lab.write("renewed", "");
    let resumed = lab.deepigen("resume r --json").exits(0).json();
    assert_eq!(timeless(resumed), timeless(lab.deepigen("run --config c.json --json").json()));
}

#[test]
fn a_suspension_is_no_time_out() {
    let (lab, script) = (
        Lab::new(),
        "cut -d' ' -f5 /proc/$$/stat > g; mv g group; until [ -e woken ]; do sleep 0.01; done; echo 1",
    );
    lab.write("c.json", program(script, json!({"timeout": 3}), 1).to_string());
    let child = lab.command("run --config c.json --json").spawn().unwrap();
    wait_until(|| lab.path("group").exists());
    let send = |signal| {
        kill_process(Pid::from_child(&child), signal).unwrap();
        kill_process_group(
            Pid::from_raw(lab.read("group").trim().parse().unwrap()).unwrap(),
            signal,
        )
        .unwrap();
    };
    send(Signal::STOP);
    std::thread::sleep(std::time::Duration::from_secs(4));
    send(Signal::CONT);
    lab.write("woken", "");
    assert_eq!(
        Done::from(child.wait_with_output().unwrap()).exits(0).json()["failed_evaluations"],
        0
    );
}

#[test]
fn a_stray_line_never_becomes_a_value() {
    for pause in ["", "sleep 0.05;"] {
        let (lab, stray) = (
            Lab::new(),
            format!(
                "n=$((n + 1)); if [ $n = 9 ] && mkdir strayed; then echo -5; {pause} fi; {BOWL}"
            ),
        );
        lab.run(&program(&persistent(&stray), json!({"persistent": true}), 80), "--out r");
        assert!(
            result_in(&lab, "r")["optima"][0]["value"].as_f64().is_none_or(|value| value >= 0.0)
        );
        assert_best_at(
            &lab.deepigen("resume r --json --set stop.evaluations=200").exits(0).json(),
            &[[1.0, -2.0]],
            1e-5,
        );
    }
}

#[test]
fn a_worker_that_leaves_after_each_reply_is_started_again() {
    let result = solve(&program(
        &format!("read -r line; set -- $line; {BOWL}"),
        json!({"persistent": true}),
        60,
    ));
    assert_eq!(result["failed_evaluations"], 0);
}

#[test]
fn after_a_power_cut_the_config_and_the_journal_are_enough() {
    let lab = Lab::new();
    let whole = lab.run(&counted_bowl(40), "--out r").exits(0).json();
    lab.shell("cd r; for file in *; do case $file in config.json|evaluations.csv) ;; *) : > $file;; esac; done; head -c 99 /dev/zero >> evaluations.csv").exits(0);
    assert_eq!(
        (timeless(lab.deepigen("resume r --json").exits(0).json()), lab.lines("calls")),
        (timeless(whole), 40)
    );
}

#[test]
#[ignore = "needs strace"]
fn a_reply_is_on_disk_while_the_next_call_runs() {
    let (lab, script) = (
        Lab::new(),
        "if [ -e first ]; then for i in $(seq 600); do grep -q 'sync(.*evaluations' trace && break; sleep 0.1; done; grep -q 'sync(.*evaluations' trace || exit 1; fi; touch first; echo 1",
    );
    lab.write("c.json", program(script, json!({}), 2).to_string());
    let result = lab
        .shell("strace -y -e fdatasync -o trace deepigen run --config c.json --json")
        .exits(0)
        .json();
    assert_eq!(result["failed_evaluations"], 0);
}

#[test]
fn the_signals_of_schedulers_save_the_run() {
    for signal in [Signal::HUP, Signal::USR1, Signal::XCPU] {
        let lab = Lab::new();
        lab.write("c.json", program(&format!("sleep 0.02; {BOWL}"), json!({}), 9999).to_string());
        let child = lab.command("run --config c.json --out r --json").spawn().unwrap();
        wait_until(|| lab.lines("r/evaluations.csv") > 3);
        assert_eq!(
            interrupt(child, signal).exits(128 + signal.as_raw()).json()["stop"],
            "interrupted"
        );
    }
}

#[test]
fn many_workers_get_their_open_files_or_a_reason() {
    let (lab, script) = (Lab::new(), "sleep 0.5; echo 1");
    lab.write(
        "c.json",
        with(program(script, json!({"workers": 40}), 80), json!({"batch": 80})).to_string(),
    );
    assert_eq!(
        lab.shell("ulimit -Sn 64; deepigen run --config c.json --json").exits(0).json()["failed_evaluations"],
        0
    );
    lab.shell("ulimit -n 64; deepigen run --config c.json").exits(2).complains("open files");
}

#[test]
fn a_journal_that_a_spreadsheet_has_saved_is_not_paid_for_again() {
    let fifteen_digits = |text: String| {
        let cell = |cell: &str| {
            cell.parse::<f64>()
                .map_or(cell.into(), |x| format!("{x:.14e}").parse::<f64>().unwrap().to_string())
        };
        text.lines()
            .map(|line| line.split(',').map(cell).collect::<Vec<_>>().join(",") + "\r\n")
            .collect()
    };
    let saves: [fn(String) -> String; 2] = [fifteen_digits, |text| text.replace('\n', "\r")];
    for save in saves {
        let lab = Lab::new();
        let before = lab.run(&counted_bowl(90), "--out r").exits(0).json();
        lab.write("r/evaluations.csv", save(lab.read("r/evaluations.csv")));
        let after = lab.deepigen("resume r --set stop.evaluations=100 --json").exits(0).json();
        assert!(
            number(&after["optima"][0]["value"]) <= number(&before["optima"][0]["value"]) + 1e-20
        );
        assert_eq!(lab.deepigen("resume r --set stop.evaluations=110 --quiet").exits(0).errors, "");
        assert_eq!(lab.lines("calls"), 110);
        lab.write("r/evaluations.csv", lab.read("r/evaluations.csv").replacen("\n7,", "\n\"7,", 1));
        lab.deepigen("resume r").exits(2).complains("line 8");
    }
}

#[test]
fn zeros_amid_a_journal_cost_no_later_row() {
    let lab = Lab::new();
    lab.run(&counted_bowl(20), "--out r").exits(0);
    lab.write("r/evaluations.csv", lab.read("r/evaluations.csv").replacen("\n7,", "\n\0\0", 1));
    lab.deepigen("resume r").exits(2).complains("line 8");
    assert_eq!(lab.lines("r/evaluations.csv"), 21);
}

#[test]
fn workers_never_read_a_file_that_they_share() {
    let command = ["sh", "-c", "echo 1 > out.log", "{point_file}"];
    let read = json!({"value": {"file": "out.log", "pattern": ".+"}});
    let config = program("", json!({"command": command, "read": read, "workers": 2}), 4);
    Lab::new().run(&config, "").exits(3).complains("in its folder");
}

#[test]
fn an_edited_config_is_refused() {
    let lab = Lab::new();
    lab.run(&himmelblau(HIMMELBLAU), "--out r").exits(0);
    lab.write("r/config.json", lab.read("r/config.json").replace("11", "12"));
    lab.deepigen("resume r").exits(2).complains("not the one");
}

#[test]
fn damaged_files_that_can_be_computed_again_are() {
    let (lab, config) =
        (Lab::new(), with(bundled("keane"), json!({"stop": {"evaluations": 1e12}})));
    lab.write("c.json", config.to_string());
    let child = lab.command("run --config c.json --out r --json").spawn().unwrap();
    wait_until(|| lab.path("r/checkpoint.bin").exists());
    let budget = format!(
        "--set stop.evaluations={}",
        number(&interrupt(child, Signal::INT).json()["evaluations"]) + 999.0
    );
    let mut state = std::fs::read(lab.path("r/checkpoint.bin")).unwrap();
    state[40] ^= 4;
    lab.write("r/checkpoint.bin", state);
    assert_eq!(
        timeless(lab.deepigen(&format!("resume r --json {budget}")).exits(0).json()),
        timeless(lab.run(&config, &budget).json())
    );

    lab.write("c.json", himmelblau(HIMMELBLAU).to_string());
    let sweep = "deepigen sweep --config c.json --seeds 1..2 --out s";
    lab.shell(sweep).exits(0);
    let whole = lab.timeless("s/sweep.csv");
    lab.shell(&format!("for file in s/*/result.json; do echo '{{\"for' > $file; done; {sweep}"))
        .exits(0);
    assert_eq!(lab.timeless("s/sweep.csv"), whole);
}

#[test]
fn a_noisy_run_resumes_to_the_same_result() {
    let script = r#"awk -v x="$1" -v y="$2" -v seed="$3" 'BEGIN { srand(seed); print (x - 1)^2 + (y + 2)^2 + rand() }'"#;
    let (lab, config) = (
        Lab::new(),
        program(
            "",
            json!({"command": ["sh", "-c", script, "sh", "{x}", "{y}", "{seed}"], "workers": 2}),
            300,
        ),
    );
    let whole = lab.run(&config, "").exits(0).json();
    lab.run(&config, "--out r --set stop.evaluations=130").exits(0);
    assert!(whole["noise"].is_number());
    // The first of two calls at one point is taken to have been in flight.
    let (journal, rows) = (lab.read("r/evaluations.csv"), lab.table("r/evaluations.csv"));
    let lost = rows.windows(2).rposition(|pair| pair[0]["x"] == pair[1]["x"]).unwrap();
    let kept = journal.split_inclusive('\n').enumerate().filter(|(line, _)| *line != lost + 1);
    lab.write("r/evaluations.csv", kept.take(lost + 2).map(|(_, row)| row).collect::<String>());
    lab.shell("rm r/result.json").exits(0);
    assert_eq!(
        timeless(lab.deepigen("resume r --json --set stop.evaluations=300").exits(0).json()),
        timeless(whole)
    );
}
