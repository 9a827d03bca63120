//! What the two methods find, against known optima.

use serde_json::json;

use crate::support::*;

const BUMPY: f64 = 0.673_667_521_1;

#[test]
fn both_bumpy_twins_are_exact() {
    let result = solve(&bundled("bumpy"));
    assert_best_at(&result, &[[1.393_249_075, 0.0], [0.0, 1.393_249_075]], 1e-7);
    assert_eq!(result["stop"], "settled");
}

#[test]
fn the_bundled_problems_reach_their_known_optima() {
    let known = [
        ("stalagmite", 0.999_999_849),
        ("keane", 0.803_619_104_1),
        ("welded-beam", 1.724_852_308),
        ("spring", 0.012_665_232_79),
        ("pressure-vessel", 6_059.714_335),
    ];
    for (name, value) in known {
        let result = solve(&bundled(name));
        assert_near(&result["optima"][0]["value"], value, 1e-8 * value);
        assert_eq!(best(&result).len(), 1, "{name}");
    }
}

#[test]
fn a_long_curved_valley_between_constraints_is_one_optimum() {
    for seed in 1..=10 {
        let result = solve(&with(bundled("spring"), json!({"seed": seed})));
        assert_eq!(result["optima"].as_array().unwrap().len(), 1, "seed {seed}");
    }
}

#[test]
fn the_classics_have_all_their_optima() {
    let known = [
        ("rastrigin", 0.0, 1),
        ("ackley", 0.0, 1),
        ("himmelblau", 0.0, 4),
        ("shubert", -186.730_908_831, 18),
        ("vincent", 1.0, 36),
        ("rosenbrock", 0.0, 1),
        ("schwefel", 0.0, 1),
    ];
    for (name, value, count) in known {
        let result = solve(&json!({"objective": {"builtin": name}}));
        assert_near(&result["optima"][0]["value"], value, 1e-8);
        assert_eq!(best(&result).len(), count, "{name}");
    }
    assert_eq!(best(&solve(&bundled("roots"))).len(), 9);
}

#[test]
fn a_rotated_funnel_in_twenty_variables_is_solved() {
    // A Householder reflection turns every axis, so that no variable can be solved alone.
    let define = json!({
        "shift(i)": "3 * sin(1.7 * i)",
        "v(i)": "cos(i^2)",
        "along": "sum(i=1..20, v(i) * (x[i] - shift(i))) / sum(i=1..20, v(i)^2)",
        "z(j)": "x[j] - shift(j) - 2 * v(j) * along",
    });
    let shift: [f64; 20] = std::array::from_fn(|i| 3.0 * (1.7 * (i + 1) as f64).sin());
    for seed in 1..=3 {
        let result = solve(&json!({
            "objective": {"formula": "sum(j=1..20, z(j)^2 + 10 - 10*cos(2*pi*z(j)))"},
            "variables": [{"name": "x", "count": 20, "min": -5.12, "max": 5.12}],
            "define": define,
            "seed": seed,
            "stop": {"target": 1e-8, "evaluations": 300_000},
        }));
        assert_best_at(&result, &[shift], 1e-4);
    }
}

#[test]
fn all_lesser_optima_are_found_on_request() {
    let result = solve(&json!({"objective": {"builtin": "rastrigin"}, "optima": "all"}));
    assert_eq!((result["optima"].as_array().unwrap().len(), best(&result).len()), (11 * 11, 1));
}

#[test]
fn ties_at_kinks_cusps_and_on_a_line_are_all_found_and_nothing_else_is_best() {
    let (root_2, root_3) = (2f64.sqrt(), 3f64.sqrt());
    let cusps = [[root_2, root_3], [-root_2, root_3], [root_2, -root_3], [-root_2, -root_3]];
    assert_best_at(&solve(&himmelblau("sqrt(abs(x^2 - 2)) + sqrt(abs(y^2 - 3))")), &cusps, 1e-6);
    assert_best_at(
        &solve(&himmelblau("abs(x^2 + y - 11) + abs(x + y^2 - 7)")),
        &HIMMELBLAU_MINIMA,
        1e-6,
    );
    assert_eq!(best(&solve(&formula("abs(sin(x))", &[("x", 1.0, 20.0)]))).len(), 6);
    let diagonal =
        with(himmelblau("(x^2 - 1)^2 + (y^2 - 1)^2"), json!({"constraints": ["x == y"]}));
    assert_best_at(&solve(&diagonal), &[[1.0, 1.0], [-1.0, -1.0]], 1e-6);
}

#[test]
fn a_dense_grid_of_ties_is_not_taken_for_a_ridge() {
    let formula = json!({"formula": "cos(2*pi*x) + cos(2*pi*y)"});
    let variables = variables(&[("x", 0.0, 80.0), ("y", 0.0, 80.0)]);
    let stop = json!({"evaluations": 20_000});
    let result = solve(&json!({"objective": formula, "variables": variables, "stop": stop}));
    assert!(best(&result).len() > 1_000, "{}", best(&result).len());
}

#[test]
fn an_optimum_is_not_taken_for_its_twin_in_the_same_column() {
    // Positions such as 1/16 are exact in a gene, so a child starts with no slope along that axis.
    let grid = formula("cos(2*pi*x) + cos(2*pi*y)", &[("x", 0.0, 104.0), ("y", 0.0, 104.0)]);
    let result = solve(&with(grid, json!({"stop": {"evaluations": 400_000}})));
    assert_eq!(best(&result).len(), 104 * 104);
}

#[test]
fn each_of_several_ridges_is_listed() {
    let lines = formula("sin(pi*x)^2 + 0*y", &[("x", 0.5, 10.5), ("y", 0.5, 10.5)]);
    let result = solve(&with(lines, json!({"stop": {"evaluations": 30_000}})));
    let mut lines: Vec<f64> = best(&result).iter().map(|o| coordinates(o)[0].round()).collect();
    lines.sort_by(f64::total_cmp);
    lines.dedup();
    assert_eq!(lines.len(), 10);
}

#[test]
fn a_ridge_along_a_kink_settles_with_a_few_points() {
    let result = solve(&himmelblau("abs(x^2 + y^2 - 1)"));
    assert!(result["stop"] == "settled" && best(&result).len() < 20, "{}", best(&result).len());
}

#[test]
fn an_equality_holds_within_its_tolerance() {
    let result = solve(&with(himmelblau("x * y"), json!({"constraints": ["x^2 + y^2 == 2"]})));
    assert_best_at(&result, &[[1.0, -1.0], [-1.0, 1.0]], 1e-4);
    for optimum in best(&result) {
        assert!((coordinates(optimum).iter().map(|x| x * x).sum::<f64>() - 2.0).abs() <= 2.001e-9);
    }
}

#[test]
fn choices_steps_and_log_scales_mix() {
    let line = "run --minimize '(log10(k) + 5)^2 + (c - 4)^2 + (n - 6.2)^2' --var k=1e-9..1:log --var c=9,1,3.5 --var n=1..9:2 --json";
    assert_best_at(&Lab::new().deepigen(line).exits(0).json(), &[[1e-5, 3.5, 7.0]], 1e-12);
}

#[test]
fn an_endless_epoch_ends_when_it_meets_no_new_point() {
    let variables = json!([{"name": "x", "count": 2, "min": 0, "max": 9, "step": 1}]);
    let config = json!({"objective": {"formula": "x[1] + x[2]"}, "variables": variables});
    for (method, rate) in [("full", 0.4), ("paper", 0.0)] {
        let ga = json!({"generations": 1e15, "mutation_rate": rate});
        let changes = json!({"method": method, "ga": ga, "model": {"mode": "frozen"}});
        let result = solve(&with(config.clone(), changes));
        assert!(result["evaluations"].as_u64().unwrap() <= 100, "{method}");
    }
}

#[test]
fn one_head_leaves_the_trap_with_each_loss() {
    for (loss, tolerance) in [("pooled", 1e-2), ("mean", 1e-2), ("elite", 5e-2), ("targets", 1e-4)]
    {
        let result = solve(&with(bundled("experiment1-bumpy"), json!({"model": {"loss": loss}})));
        assert_near(&result["optima"][0]["value"], BUMPY, tolerance);
        assert_eq!(
            (&result["evaluations"], &result["stop"]),
            (&json!(6400), &json!("generations"))
        );
        assert_eq!(
            result["gradient_evaluations"],
            if ["pooled", "mean"].contains(&loss) { 6400 } else { 0 }
        );
    }
}

#[test]
fn one_chromosome_expresses_both_twins() {
    let lab = Lab::new();
    lab.run(&bundled("experiment2-twins"), "--out r").exits(0);
    let (rows, cell) =
        (lab.table("r/expressions.csv"), |text: &String| text.parse::<f64>().unwrap());
    let has_both = |heads: &[std::collections::HashMap<String, String>]| {
        ["x[1]", "x[2]"].iter().all(|axis| {
            heads.iter().any(|h| cell(&h["value"]) > 0.97 * BUMPY && cell(&h[*axis]) > 1.0)
        })
    };
    assert!(rows.len() == 64 * 8 && rows.chunks(8).any(has_both));
    assert_eq!(lab.table("r/convergence.csv").len(), 100);
}

#[test]
fn training_beats_the_frozen_network() {
    let error = |mode: &str| {
        let result = solve(&with(bundled("experiment2-twins"), json!({"model": {"mode": mode}})));
        BUMPY + 1e-10 - number(&result["optima"][0]["value"])
    };
    assert!(100.0 * error("trained") < error("frozen"));
}

#[test]
fn the_first_chromosomes_lie_in_the_start_region() {
    let lab = Lab::new();
    let classic = json!({"model": {"mode": "off"}, "ga": {"generations": 1, "chromosome_bits": 8}});
    lab.run(&with(bundled("experiment1-bumpy"), classic), "--out r").exits(0);
    let rows = lab.table("r/expressions.csv");
    assert!(
        rows.len() == 64
            && rows
                .iter()
                .all(|row| ["x[1]", "x[2]"].iter().all(|x| row[*x].parse::<f64>().unwrap() >= 7.5))
    );
}

#[test]
fn every_setting_of_the_paper_changes_the_run() {
    let lab = Lab::new();
    lab.write(
        "c.json",
        with(bundled("bumpy"), json!({"method": "paper", "ga": {"generations": 8}})).to_string(),
    );
    let changes = "seed=1 ga.population=32 ga.chromosome_bits=9 ga.mutation_rate=0.3 ga.crossover_rate=0.1 ga.generations=9 \
        ga.selection=roulette ga.selection=rank ga.tournament_size=4 ga.crossover=one_point ga.crossover=two_point ga.elitism=5 \
        model.key_dim=3 model.embed=false model.value_dim=7 model.heads=3 model.diffusion_rate=1 model.hidden=5 \
        model.activation=sigmoid model.activation=tanh model.loss=mean model.mode=frozen model.mode=off";
    let mut seen = std::collections::HashSet::new();
    for change in changes.split_whitespace() {
        lab.deepigen(&format!("run --config c.json --set {change} --out {change}")).exits(0);
        assert!(
            seen.insert(lab.read(&format!("{change}/expressions.csv"))),
            "{change} changed nothing"
        );
    }
}

#[test]
fn the_default_search_works_in_every_mode_and_with_given_settings() {
    let given = json!({"ga": {"population": 10, "chromosome_bits": 7, "generations": 3}, "model": {"embed": false, "heads": 3}});
    for changes in [json!({"model": {"mode": "frozen"}}), json!({"model": {"mode": "off"}}), given]
    {
        assert_best_at(&solve(&with(himmelblau(HIMMELBLAU), changes)), &HIMMELBLAU_MINIMA, 1e-7);
    }
}
