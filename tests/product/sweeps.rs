//! Sweeps.

use rustix::process::Signal;
use serde_json::json;

use crate::programs::program;
use crate::support::*;

const SWEEP: &str = "sweep --config c.json --vary model.heads=1,4 --vary model.diffusion_rate=0.1..0.3:0.1 --seeds 1..3 --success 0.6";

fn lab() -> Lab {
    let lab = Lab::new();
    lab.write(
        "c.json",
        with(
            bundled("bumpy"),
            json!({"method": "paper", "ga": {"population": 16, "generations": 20}}),
        )
        .to_string(),
    );
    lab
}

#[test]
fn the_table_is_tidy_and_the_same_for_any_jobs_or_shards() {
    let lab = lab();
    lab.deepigen(&format!("{SWEEP} --jobs 1 --out one"))
        .exits(0)
        .prints("median best")
        .prints("12 of 12 runs");
    assert!(lab.read("one/sweep.csv").starts_with(
        "model.heads,model.diffusion_rate,seed,best,optima,evaluations,seconds,stop,"
    ));
    let rows = lab.timeless("one/sweep.csv");
    let rates: Vec<&str> =
        rows.iter().step_by(3).map(|row| &*row["model.diffusion_rate"]).collect();
    assert_eq!(rates, ["", "0.1", "0.2", "0.3"], "with one head the rate has no effect");
    let alone = lab.deepigen("run --config c.json --set model.heads=4 --set model.diffusion_rate=0.3 --seed 3 --set success=0.6 --json").json();
    assert_eq!(rows[11]["best"], alone["optima"][0]["value"].to_string());
    assert_eq!(rows[11]["evaluations_to_success"], alone["success_at"].to_string());

    lab.deepigen(&format!("{SWEEP} --jobs 5 --out five")).exits(0);
    let shards = [3, 1, 2].map(|shard| {
        lab.command(&format!("{SWEEP} --shard {shard}/3 --out shards")).spawn().unwrap()
    });
    shards
        .into_iter()
        .for_each(|shard| drop(Done::from(shard.wait_with_output().unwrap()).exits(0)));
    assert_eq!(
        (&lab.timeless("five/sweep.csv"), &lab.timeless("shards/sweep.csv")),
        (&rows, &rows)
    );
}

#[test]
fn every_configuration_is_checked_first_and_a_changed_sweep_is_refused() {
    let lab = lab();
    lab.deepigen("sweep --config c.json --vary ga.population=8,1 --out s")
        .exits(2)
        .complains("with ga.population=1");
    lab.deepigen("sweep --config c.json --vary ga.populaton=8 --out s")
        .exits(2)
        .complains("did you mean");
    lab.deepigen("sweep --config c.json --shard 0/2 --out s").exits(2);
    assert!(!lab.path("s").exists());
    lab.deepigen("sweep --config c.json --vary ga.population=8,10 --out s").exits(0);
    lab.deepigen("sweep --config c.json --vary ga.population=8,12 --out s")
        .exits(2)
        .complains("another config, grid or data");
    lab.deepigen("sweep --config c.json --out .").exits(2).complains("not a sweep's");
}

#[test]
fn a_sample_of_a_vast_grid_is_seeded() {
    let lab = lab();
    lab.write("grid.json", json!({"ga.mutation_rate": "0..1:1e-9", "ga.crossover_rate": "0..1:1e-9", "model.embed": [true, false]}).to_string());
    lab.deepigen("sweep --config c.json --grid grid.json --out all").exits(2).complains("--sample");
    for flags in ["a", "b", "c --set seed=2"] {
        lab.deepigen(&format!("sweep --config c.json --grid grid.json --sample 5 --out {flags}"))
            .exits(0);
    }
    let [a, b, c] = ["a", "b", "c"].map(|name| lab.timeless(&format!("{name}/sweep.csv")));
    assert!(a.len() == 5 && a == b && a[0]["ga.mutation_rate"] != c[0]["ga.mutation_rate"]);
    let study = repository("configs/study.json");
    lab.deepigen(&format!(
        "sweep --config c.json --set ga.generations=2 --grid '{}' --sample 25 --out study",
        study.display()
    ))
    .exits(0);
    assert_eq!(lab.table("study/sweep.csv").len(), 25);
}

#[test]
fn a_sweep_goes_on_past_a_failed_run_and_after_an_interruption() {
    let lab = Lab::new();
    lab.deepigen("sweep --minimize 'log(x)' --var x=-2..1 --vary variables.x.max=-1,1 --out f")
        .exits(0)
        .complains("undefined");
    assert_eq!(
        lab.table("f/sweep.csv").iter().map(|row| row["best"].is_empty()).collect::<Vec<_>>(),
        [true, false]
    );

    lab.write("c.json", program("echo >> calls; sleep 0.01; echo $1", json!({}), 20).to_string());
    let child = lab.command("sweep --config c.json --seeds 1..4 --out s").spawn().unwrap();
    wait_until(|| lab.lines("calls") >= 30);
    interrupt(child, Signal::INT).exits(130);
    lab.deepigen("sweep --config c.json --seeds 1..4 --out s").exits(0).prints("4 of 4 runs");
    assert!(lab.lines("calls") <= 81);
}
