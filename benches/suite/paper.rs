//! The paper's two experiments: population 64, 100 generations, from the trap.

use deepigen::search::Outcome;
use serde_json::{Value, json};

use crate::Options;
use crate::cases::{BUMPY, STALAGMITE, trapped};
use crate::trial::{self, Answer, heading, median};

/// A name, and the change that makes it.
const VARIANTS: [(&str, &str); 5] = [
    ("`pooled`", "model.loss=pooled"),
    ("`mean`", "model.loss=mean"),
    ("`targets`", "model.loss=targets"),
    ("frozen", "model.mode=frozen"),
    ("classic GA", "model.mode=off"),
];

fn run(config: &Value, heads: usize, change: &str, seed: u64, options: &Options) -> Outcome {
    // A classic GA has one expression per chromosome, so it gets that many more chromosomes.
    let population =
        format!("ga.population={}", if change.ends_with("off") { 64 * heads } else { 64 });
    let changes = [
        "method=paper",
        "ga.generations=100",
        &population,
        &format!("model.heads={heads}"),
        change,
    ];
    trial::run(&trial::job(config.clone(), seed, &changes, options), &mut ())
}

/// Whether one chromosome of the last generation expresses every optimum, and whether all together do.
fn twins(outcome: &Outcome, answer: Answer, sign: f64) -> [bool; 2] {
    let last = outcome.last_generation.as_ref().unwrap();
    [last.heads, last.samples.len()].map(|group| {
        last.samples.chunks(group).any(|expressions| {
            let mut found = Vec::new();
            expressions
                .iter()
                .for_each(|s| answer.note(&mut found, sign * s.score.value, &s.point));
            found.len() >= answer.count
        })
    })
}

pub fn experiments(options: &Options) {
    let variants = || VARIANTS.into_iter().filter(|(name, _)| options.wants(name));
    heading(&["function", "heads", "variant", "within 1e-2", "1e-4", "1e-7", "median error"]);
    for (function, optimum) in [("bumpy", BUMPY.value), ("stalagmite", STALAGMITE)] {
        for (heads, (name, change)) in
            [1, 8].into_iter().flat_map(|n| variants().map(move |v| (n, v)))
        {
            let errors = options.repeat(20, |seed| {
                optimum - run(&trapped(function), heads, change, seed, options).optima[0].value
            });
            let [a, b, c] = [1e-2, 1e-4, 1e-7]
                .map(|limit| errors.iter().filter(|&&error| error <= limit).count());
            println!(
                "| {function} | {heads} | {name} | {a} | {b} | {c} | {:.1e} |",
                median(errors)
            );
        }
    }
    println!();
    heading(&["function", "variant", "one chromosome has all optima", "the population has"]);
    let himmelblau =
        json!({"objective": {"builtin": "himmelblau"}, "start": {"region": {"x": [3, 6]}}});
    let problems = [
        ("bumpy", trapped("bumpy"), Answer { tolerance: 0.03 * BUMPY.value, ..BUMPY }, -1.0),
        (
            "himmelblau",
            himmelblau,
            Answer { value: 0.0, tolerance: 0.03, count: 4, radius: 1.0 },
            1.0,
        ),
    ];
    for (function, config, answer, sign) in problems {
        for (name, change) in variants() {
            let runs = options
                .repeat(20, |seed| twins(&run(&config, 8, change, seed, options), answer, sign));
            let [one, all] = [0, 1].map(|which| runs.iter().filter(|run| run[which]).count());
            println!("| {function} | {name} | {one} | {all} |");
        }
    }
}
