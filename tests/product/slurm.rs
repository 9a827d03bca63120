//! Against a real Slurm: `.ci/with-slurm cargo test --test product -- --ignored`.

use serde_json::json;

use crate::programs::{BOWL, program};
use crate::support::*;

const SRUN: [&str; 6] = ["srun", "--exact", "--mem=0", "-N1", "-n1", "-c1"];

#[test]
#[ignore = "needs a running Slurm"]
fn two_workers_run_at_once_through_srun() {
    let meet =
        "touch here-$SLURM_STEP_ID; until [ $(ls here-* | wc -l) -ge 2 ]; do sleep 0.05; done";
    let scripts = [
        (false, format!("{meet}; {BOWL}")),
        (true, format!("{meet}; while read -r x y; do echo $x; done")),
    ];
    for (persistent, script) in scripts {
        let (lab, options) = (
            Lab::new(),
            json!({"launcher": SRUN, "workers": 2, "timeout": 60, "persistent": persistent}),
        );
        lab.write("c.json", program(&script, options, 8).to_string());
        let result = lab
            .shell("salloc --quiet -n2 --mem=1G deepigen run --config c.json --json")
            .exits(0)
            .json();
        assert_eq!((&result["evaluations"], &result["failed_evaluations"]), (&json!(8), &json!(0)));
    }
}

#[test]
#[ignore = "needs a running Slurm"]
fn waiting_for_a_step_is_no_time_out() {
    let lab = Lab::new();
    lab.write(
        "c.json",
        program("sleep 2; echo 1", json!({"launcher": SRUN, "workers": 3, "timeout": 3.5}), 3)
            .to_string(),
    );
    let result = lab
        .shell("salloc --quiet -n1 --mem=1G deepigen run --config c.json --json")
        .exits(0)
        .json();
    assert_eq!(result["failed_evaluations"], 0);
}

#[test]
#[ignore = "needs a running Slurm"]
fn a_time_out_cancels_the_remote_task() {
    let lab = Lab::new();
    lab.write(
        "c.json",
        program("echo $$ > pid; exec sleep 1000", json!({"launcher": SRUN, "timeout": 5}), 1)
            .to_string(),
    );
    let script = "deepigen run --config c.json; for i in $(seq 300); do kill -0 $(cat pid) || exit 0; sleep 0.1; done; exit 1";
    lab.shell(&format!("salloc --quiet -n1 --mem=1G sh -c '{script}'"))
        .exits(0)
        .complains("no reply within 5 s");
}

#[test]
#[ignore = "needs a running Slurm"]
fn a_job_that_hits_its_time_limit_is_resumed() {
    let (lab, script) = (
        Lab::new(),
        format!(
            "if [ -e slow ] && [ $(cat r/evaluations.csv | wc -l) -gt 6 ]; then touch stuck; sleep 1000; fi; {BOWL}"
        ),
    );
    let whole = lab.run(&program(&script, json!({}), 14), "").exits(0).json();
    lab.write("c.json", program(&script, json!({"launcher": SRUN, "workers": 2}), 14).to_string());
    lab.write("slow", "");
    let job = lab
        .shell("sbatch --parsable -n2 --mem=1G --time=10 --wrap 'exec deepigen run --config c.json --out r'")
        .exits(0)
        .out;
    wait_until(|| lab.path("stuck").exists());
    lab.shell(&format!("scontrol update JobId={} EndTime=now+1", job.trim())).exits(0);
    wait_until(|| lab.read("r/result.json").contains("interrupted"));
    assert!(lab.read(&format!("slurm-{}.out", job.trim())).contains("DUE TO TIME LIMIT"));
    lab.shell("rm slow; salloc --quiet -n2 --mem=1G deepigen resume r").exits(0);
    assert_eq!(
        timeless(serde_json::from_str(&lab.read("r/result.json")).unwrap()),
        timeless(whole)
    );
}

#[test]
#[ignore = "needs a running Slurm"]
fn a_sweep_as_a_job_array_gives_the_same_table() {
    let (lab, sweep) =
        (Lab::new(), "deepigen sweep --config bumpy.json --vary model.heads=1,2 --seeds 1..5");
    lab.shell(&format!("deepigen init bumpy; {sweep} --out here")).exits(0);
    lab.shell(&format!(
        "sbatch --wait --array=1-3 --wrap '{sweep} --shard $SLURM_ARRAY_TASK_ID/3 --out array'"
    ))
    .exits(0);
    assert_eq!(lab.timeless("array/sweep.csv"), lab.timeless("here/sweep.csv"));
}
