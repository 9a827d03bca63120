//! The labels mean what they say, whatever the bounds and the units.

use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use serde_json::{Value, json};

use crate::support::*;

fn run(flags: &str) -> Value {
    Lab::new().deepigen(&format!("run --json {flags}")).exits(0).json()
}

#[track_caller]
fn assert_warns(result: &Value, words: &str) {
    assert!(result["warnings"].to_string().contains(words), "{}", result["warnings"]);
}

/// Formulas in x and y, the half-width of their usual box, and their best points.
const TEXTBOOK: [(&str, f64, &[[f64; 2]]); 5] = [
    (HIMMELBLAU, 6.0, &HIMMELBLAU_MINIMA),
    ("(1.5 - x + x*y)^2 + (2.25 - x + x*y^2)^2 + (2.625 - x + x*y^3)^2", 4.5, &[[3.0, 0.5]]),
    ("100*(y - x^2)^2 + (1 - x)^2", 5.0, &[[1.0, 1.0]]),
    (
        "(4 - 2.1*x^2 + x^4/3)*x^2 + x*y + (4*y^2 - 4)*y^2",
        3.0,
        &[[0.089842, -0.712656], [-0.089842, 0.712656]],
    ),
    ("x^2 + y^2 - 10*cos(2*pi*x) - 10*cos(2*pi*y)", 5.12, &[[0.0, 0.0]]),
];

#[test]
fn moving_rescaling_or_widening_a_problem_keeps_its_optima() {
    for seed in 0..40 {
        let mut rng = ChaCha8Rng::seed_from_u64(seed);
        let (text, half_width, optima) = TEXTBOOK[seed as usize % TEXTBOOK.len()];
        let mut decades = |from: f64, to: f64| 10_f64.powf(rng.random_range(from..to));
        let (units, scale) = ([decades(-6.0, 6.0), decades(-6.0, 6.0)], decades(-6.0, 6.0));
        let reaches = [(); 4].map(|()| half_width * decades(0.0, 6.0));
        let shifts = [(); 2].map(|()| half_width * rng.random_range(-5.0..5.0));
        let variable = |axis: usize| {
            let bound = |reach: f64| (shifts[axis] + reach) * units[axis];
            let (name, min, max) =
                (["a", "b"][axis], bound(-reaches[axis]), bound(reaches[2 + axis]));
            match seed % 4 {
                0 => json!({"name": name}),
                1 => json!({"name": name, "min": min}),
                _ => json!({"name": name, "min": min, "max": max}),
            }
        };
        let config = json!({
            "objective": {"formula": format!("{scale} * ({text} + 7)")},
            "define": {"x": format!("a/{} - {}", units[0], shifts[0]), "y": format!("b/{} - {}", units[1], shifts[1])},
            "variables": [variable(0), variable(1)],
            "seed": seed,
        });
        let mut result = solve(&config);
        for optimum in result["optima"].as_array_mut().unwrap() {
            let point = coordinates(optimum);
            optimum["point"] =
                json!({"x": point[0] / units[0] - shifts[0], "y": point[1] / units[1] - shifts[1]});
        }
        assert_eq!(result["stop"], "settled", "{config}");
        assert_best_at(&result, optima, 1e-4);
    }
}

#[test]
fn twins_are_told_apart_however_close_or_steep() {
    let steep = run("--minimize '(x^2-1)^2 + 1e6*(y-0.3)^2' --var x,y=-2..2");
    assert_best_at(&steep, &[[-1.0, 0.3], [1.0, 0.3]], 1e-8);
    let close = run("--minimize '(x-1)^2 * (x-1.0001)^2' --var x=-1000..1000");
    assert_best_at(&close, &[[1.0], [1.0001]], 1e-9);
}

#[test]
fn the_closing_line_gives_the_evidence_or_says_that_it_lacks() {
    let (lab, line) =
        (Lab::new(), format!("run --minimize '{HIMMELBLAU}' --var x,y=-6..6 --set prove=false"));
    let done = lab.deepigen(&format!("{line} --out r")).exits(0);
    let result: Value = serde_json::from_str(&lab.read("r/result.json")).unwrap();
    let least =
        best(&result).iter().map(|optimum| number(&optimum["reached"])).fold(f64::MAX, f64::min);
    assert!(least >= 2.0 && result["warnings"] == json!([]));
    done.prints(&format!("each best optimum was reached at least {least} times"));
    lab.deepigen(&format!("{line} --set stop.evaluations=60"))
        .exits(0)
        .prints("The list may be incomplete");
}

#[test]
fn a_fall_without_end_is_no_optimum() {
    for (problem, words) in [
        ("--minimize '1/(x-1)' --var x=0..3", "without bound toward x = 1"),
        ("--minimize 'x + y^2' --var x,y", "as x goes to minus infinity"),
        ("--minimize 'exp(-x)' --var x=0..", "as x goes to infinity"),
    ] {
        let result = run(problem);
        assert!(best(&result).is_empty(), "{problem}");
        assert_warns(&result, words);
    }
    // A cusp is as steep as a pole, but has a bottom.
    assert_best_at(&run("--minimize 'sqrt(abs(x-1))' --var x=0..3"), &[[1.0]], 1e-12);
}

#[test]
fn equations_give_every_root_whatever_their_units() {
    let result = run("--solve '1e12*(x^2 + y^2) == 5e12' --solve '1e-9*x*y == 2e-9' --var x,y");
    assert_best_at(&result, &[[1.0, 2.0], [2.0, 1.0], [-1.0, -2.0], [-2.0, -1.0]], 1e-12);
}

#[test]
fn equations_without_a_root_show_the_nearest_miss() {
    let done = Lab::new().deepigen("run --json --solve '(x-2)^2 == -1e-6' --var x=-9..9");
    let result = done.exits(3).complains("no root").json();
    assert!(best(&result).is_empty());
    assert_near(&result["optima"][0]["point"]["x"], 2.0, 1e-6);
}

#[test]
fn a_curve_of_roots_is_one_continuum_and_settles() {
    let result = run("--solve 'x^2 + y^2 == 1' --var x,y=-2..2");
    assert_eq!(result["stop"], "settled");
    assert!(best(&result).len() == 1 && best(&result)[0]["continuum"] == true);
    assert_warns(&result, "ridge or a plateau");
}

#[test]
fn dense_optima_are_not_thinned() {
    let result = run("--minimize 'sin(pi*x)^2' --var x=0.5..1000.5");
    assert_best_at(&result, &Vec::from_iter((1..=1000).map(|k| [f64::from(k)])), 1e-7);
}

#[test]
fn optima_at_jumps_are_found() {
    let result = run("--minimize 'x - floor(x)' --var x=0.5..5.5");
    assert_best_at(&result, &[[1.0], [2.0], [3.0], [4.0], [5.0]], 1e-12);
}

#[test]
fn every_tied_point_of_a_lattice_is_listed() {
    // Three dice sum to 10 in 27 ways, and seven queens stand on their board in 40.
    assert_eq!(best(&run("--minimize 'abs(a+b+c-10)' --var a,b,c=1..6:1")).len(), 27);
    let attacks = "sum(i=1..7, sum(j=i+1..7, if(q[i]==q[j],1,0) + if(abs(q[i]-q[j])==j-i,1,0)))";
    assert_eq!(best(&run(&format!("--minimize '{attacks}' --var 'q[7]=1..7:1'"))).len(), 40);
}

#[test]
fn constraints_hold_to_the_rounding_of_their_terms() {
    let rounded = run("--maximize 'x*y' --var x,y=0..1:0.1 --constraint 'x + y <= 0.3'");
    assert_best_at(&rounded, &[[0.1, 0.2], [0.2, 0.1]], 0.0);
    let pinched = run(
        "--minimize 'x^2 + y^2' --var x,y=-5..5 --constraint 'x + 2*y <= 1.1' --constraint 'x + 2*y >= 1.1'",
    );
    assert_best_at(&pinched, &[[0.22, 0.44]], 1e-9);
    let tiny = run(
        "--minimize 'L + 1000*C' --var L=1e-9..1e-3 --var C=1e-12..1e-6 --constraint 'L*C == 2.5e-14'",
    );
    assert_best_at(&tiny, &[[5e-6, 5e-9]], 1e-12);
}

#[test]
fn integers_follow_their_slopes_through_loosely_bounded_flows() {
    // Plant i costs 10 + i to open, and makes up to 3 at i each. A demand of 20 opens the first seven.
    let config = json!({
        "objective": {"formula": "sum(i=1..30, (10 + i)*open[i] + i*flow[i])"},
        "variables": [
            {"name": "open", "count": 30, "min": 0, "max": 1, "step": 1},
            {"name": "flow", "count": 30, "min": 0, "max": 10000},
        ],
        "constraints": (1..=30).map(|i| format!("flow[{i}] <= 3*open[{i}]")).chain(["sum(i=1..30, flow[i]) == 20".into()]).collect::<Vec<_>>(),
        "stop": {"evaluations": 5000},
    });
    assert_near(&solve(&config)["optima"][0]["value"], 98.0 + 63.0 + 14.0, 1e-8);
}

#[test]
fn kinks_on_an_equality_are_confirmed() {
    let result = run("--minimize 'abs(x) + abs(y)' --var x,y=-2..2 --constraint 'x^2 + y^2 == 1'");
    assert_eq!(result["stop"], "settled");
    assert_best_at(&result, &[[1.0, 0.0], [-1.0, 0.0], [0.0, 1.0], [0.0, -1.0]], 1e-7);
}

#[test]
fn the_tip_of_a_cusp_is_one_optimum() {
    let problem = "--minimize '(x-2)^2 + y^2' --var x,y=0..3 --constraint 'y <= (1-x)^3'";
    for seed in 1..=3 {
        let result = run(&format!("{problem} --seed {seed} --set stop.evaluations=50000"));
        assert_best_at(&result, &[[1.0, 0.0]], 1e-9);
    }
}

#[test]
fn underflow_and_swallowed_constants_make_no_roots_and_an_edge_hides_none() {
    let roots = |line: &str| Lab::new().deepigen(&format!("run --json {line}"));
    let half = 0.5f64.sqrt();
    for (line, expected) in [
        ("--solve '(x - 5)*exp(-x) == 0' --var x=0..1000", &[[5.0]][..]),
        ("--solve '(1 - 2*x^2)*exp(-x^2) == 0' --var x", &[[-half], [half]]),
        ("--solve 'sqrt(x) == x' --var x=-5..5", &[[0.0], [1.0]]),
        ("--solve 'tan(x) == x' --var x=-1..1", &[[0.0]]),
    ] {
        let result = roots(line).exits(0).json();
        assert_best_at(&result, expected, 1e-6);
        assert!(best(&result).iter().all(|root| root["continuum"] != true), "{line}");
    }
    roots("--solve 'x + y == 2' --solve 'x + y == 3' --var x,y").exits(3).complains("no root");
    roots("--solve 'x == 1e20' --solve 'y == x + 1' --var x,y").exits(0);
}

#[test]
fn the_end_of_a_tied_edge_is_a_continuum() {
    let walls =
        "--constraint '3*x + 2*y <= 18' --constraint '0 <= x <= 4' --constraint '0 <= y <= 6'";
    let line = format!("run --json --maximize 'profit = 3*x + 2*y' --var x,y {walls}");
    assert_eq!(Lab::new().deepigen(&line).exits(0).json()["optima"][0]["continuum"], true);
}

#[test]
fn a_power_that_leaves_out_negative_numbers_is_named() {
    Lab::new().deepigen("run --maximize 'x^(2/3)' --var x=-8..pi/4").exits(0).prints("cbrt");
}
