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
    let cases = [
        ("sum(i=1..1e12, x*i)".to_owned(), json!({}), "limit of 6000000 terms"),
        ("sum(i=1..1e5, sum(j=1..1e5, i*j))".into(), json!({}), "limit of 6000000 terms"),
        ("sum(i=1..5e6, sin(x*i))".into(), json!({}), "limit of 1000000 operations"),
        ("a".into(), json!({"a": "b + 1", "b": "2*a"}), "defined through itself: a -> b -> a"),
        ("f(x)".into(), json!({"f(t)": "f(t + 1)"}), "defined through itself"),
        ("f79(x)".into(), doubling, "limit of 1000000 operations"),
        (format!("{}x{}", "(".repeat(100_000), ")".repeat(100_000)), json!({}), "limit of 200"),
        (format!("{}x", "-".repeat(100_000)), json!({}), "limit of 200"),
    ];
    for (text, define, words) in cases {
        capped(&with(himmelblau(&text), json!({"define": define}))).exits(2).complains(words);
    }
    capped(&himmelblau(&("x*y + ".repeat(100_000) + "1"))).exits(0);
}

/// The objective `d1`, at x = 2, in a chain of `levels` definitions that ends in `x`.
/// Each of the others is `body`, with the next one in place of `next`.
fn chained(levels: usize, body: &str) -> Value {
    let link = |level: usize| {
        let next = format!("d{}", level + 1);
        let text = if level == levels { "x".to_owned() } else { body.replace("next", &next) };
        (format!("d{level}"), json!(text))
    };
    let define: Value = (1..=levels).map(link).collect();
    with(formula("d1", &[("x", 2.0, 2.0)]), json!({"define": define}))
}

#[test]
fn a_thousand_chained_definitions_run_however_deep_their_bodies() {
    // With the name inside them, 199 calls are nested to the limit of 200.
    let deepest = format!("{}next{} + 1", "abs(0 + 1*".repeat(199), ")^1".repeat(199));
    for body in ["next + 1", "max(0, abs(-min(next, 1e9))) + 1", &deepest] {
        let lab = Lab::new();
        lab.write("c.json", chained(1_000, body).to_string());
        let result = lab.shell("ulimit -v 2000000; deepigen run --config c.json --json").exits(0);
        assert_eq!(result.json()["optima"][0]["value"], 1_001.0);
        lab.deepigen("sweep --config c.json --seeds 1..2 --jobs 2 --out sweep").exits(0);
        let runs = lab.table("sweep/sweep.csv");
        let values: Vec<f64> = runs.iter().map(|run| run["best"].parse().unwrap()).collect();
        assert_eq!(values, [1_001.0; 2]);
    }
}

#[test]
fn longer_chains_of_definitions_are_refused_in_any_order_of_use() {
    for (levels, text) in [(1_001, "d1"), (1_001, "d900 + d500 + d1"), (5_000, "d1")] {
        let config = with(chained(levels, "next + 1"), json!({"objective": {"formula": text}}));
        capped(&config).exits(2).complains("limit of 1000 levels");
    }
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

#[test]
fn decks_patterns_and_fronts_past_their_limits_are_refused() {
    let lab = Lab::new();
    std::fs::File::create(lab.path("huge")).unwrap().set_len(4 << 30).unwrap();
    lab.write("wide", "{{x}}".repeat(1_001));
    let many = |count: usize, each: Value| -> Value {
        (0..count).map(|index| (format!("n{index}"), each.clone())).collect()
    };
    let program = |keys: Value| json!({"objective": {"program": keys}});
    let cases = [
        (program(json!({"templates": {"deck": lab.path("huge")}})), "limit of 64 MB"),
        (program(json!({"templates": {"deck": lab.path("wide")}})), "limit of 1000000 values"),
        (program(json!({"templates": many(101, json!(lab.path("wide")))})), "limit of 100 files"),
        (program(json!({"read": many(1_001, json!("a"))})), "limit of 1000 outputs"),
        (program(json!({"read": {"value": "((\\w{999}){999}){999}"}})), "size limit"),
        (program(json!({"read": {"value": "(".repeat(99_999)}})), "read.value"),
        (json!({"objectives": many(6, json!({"minimize": "a"}))}), "from 2 to 5"),
        (json!({"objectives": many(2, json!({"minimize": "a"})), "front_size": 1e9}), "2000"),
        (json!({"start": {"table": lab.path("huge")}}), "limit of 256 MB"),
    ];
    let base = json!({
        "objective": {"program": {"command": ["true", "{x}"]}},
        "variables": [{"name": "x", "count": 1_000, "min": 0, "max": 1}],
    });
    for (changes, words) in cases {
        capped(&with(base.clone(), changes)).exits(2).complains(words);
    }
}

#[test]
fn told_tables_and_groups_past_their_limits_are_refused() {
    let lab = Lab::new();
    let rows: String = (0..100_001).map(|row| format!("0.5,{row}\n")).collect();
    lab.write("long.csv", format!("x,value\n{rows}"));
    let manual = json!({"objective": {"manual": {}}, "variables": variables(&[("x", 0.0, 1.0)])});
    lab.write("c.json", manual.to_string());
    lab.deepigen("ask m --config c.json --count 1001").exits(2).complains("1000");
    lab.deepigen("ask m --config c.json").exits(0);
    lab.shell("ulimit -v 2000000; deepigen tell m long.csv").exits(2).complains("100000 rows");
    let fit = json!({"data": lab.path("long.csv"), "model": "x ~ a"});
    capped(&json!({"objective": {"fit": fit}, "variables": [{"name": "a", "by": "value"}]}))
        .exits(2)
        .complains("1000");
}
