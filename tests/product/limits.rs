//! Input past the stated limits is refused, within a memory cap, and input below them runs.

use serde_json::{Value, json};

use crate::support::*;

fn capped(config: &Value) -> Done {
    let lab = Lab::new();
    lab.write("c.json", config.to_string());
    lab.shell("ulimit -v 2000000; deepigen run --config c.json --set stop.evaluations=50")
}

#[test]
fn formulas_that_explode_are_refused() {
    let doubling = (1..80).map(|level| {
        (format!("f{level}(t)"), json!(format!("f{0}(sin(t)) + f{0}(cos(t))", level - 1)))
    });
    let doubling: Value = doubling.chain([("f0(t)".into(), json!("t"))]).collect();
    let chain: Value = (0..5_000)
        .map(|level| (format!("d{level}"), json!(format!("d{} + 1", level + 1))))
        .collect();
    let cases = [
        ("sum(i=1..1e12, x*i)".to_owned(), json!({}), "limit of 6000000 terms"),
        ("sum(i=1..1e5, sum(j=1..1e5, i*j))".into(), json!({}), "limit of 6000000 terms"),
        ("sum(i=1..5e6, sin(x*i))".into(), json!({}), "limit of 1000000 operations"),
        ("a".into(), json!({"a": "b + 1", "b": "2*a"}), "defined through itself: a -> b -> a"),
        ("f(x)".into(), json!({"f(t)": "f(t + 1)"}), "defined through itself"),
        ("f79(x)".into(), doubling, "limit of 1000000 operations"),
        ("d0".into(), chain, "limit of 1000 levels"),
        (format!("{}x{}", "(".repeat(100_000), ")".repeat(100_000)), json!({}), "limit of 200"),
        (format!("{}x", "-".repeat(100_000)), json!({}), "limit of 200"),
    ];
    for (text, define, words) in cases {
        capped(&with(himmelblau(&text), json!({"define": define}))).exits(2).complains(words);
    }
    capped(&himmelblau(&("x*y + ".repeat(100_000) + "1"))).exits(0);
}

#[test]
fn sizes_past_the_limits_are_refused() {
    let cases = [
        (json!({"ga": {"population": 1e12}}), "past the limit of 1.5 GB"),
        (
            json!({"method": "paper", "model": {"heads": 1e6, "key_dim": 1e6}}),
            "past the limit of 1.5 GB",
        ),
        (json!({"ga": {"chromosome_bits": 1e15}}), "past the limit of 1.5 GB"),
        // 512 chromosomes of a million bits are 2 GB of network inputs.
        (json!({"ga": {"chromosome_bits": 1e6}}), "past the limit of 1.5 GB"),
        (json!({"dimensions": 1e12}), "past the limit of 10000"),
        (json!({"constraints": vec!["x[1] <= 1"; 2_001]}), "past the limit of 2000"),
        (json!({"batch": 1e9}), "batch: must be from 1 to 10000"),
    ];
    for (changes, words) in cases {
        capped(&with(json!({"objective": {"builtin": "rastrigin"}}), changes))
            .exits(2)
            .complains(words);
    }
}

#[test]
fn oversized_and_deeply_nested_files_are_refused() {
    let lab = Lab::new();
    lab.write("deep.json", "[".repeat(100_000));
    lab.deepigen("run --config deep.json").exits(2).complains("recursion limit");
    std::fs::File::create(lab.path("huge")).unwrap().set_len(2 << 30).unwrap();
    lab.deepigen("run --config huge").exits(2).complains("limit of 128 MB");
    lab.deepigen("run --fit y~a --data huge --var a=0..1").exits(2).complains("limit of");
}
