//! Problems whose structure the search has to learn: funnels, building blocks and crowded optima.

use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use serde_json::{Value, json};

use crate::support::*;

fn in_box(formula: &str, count: usize, half_width: f64) -> Value {
    json!({"objective": {"formula": formula}, "variables": [{"name": "x", "count": count, "min": -half_width, "max": half_width}]})
}

/// Rastrigin's function, 100 times steeper one way than another, along the axes of a cosine transform.
fn stretched_funnel() -> Value {
    let z = "100^((j - 1)/11) * sqrt(2/12) * sum(i=1..12, cos(pi/12*(i - 0.5)*(j - 0.5)) * (x[i] - 3*sin(i)))";
    let config = in_box("sum(j=1..12, z(j)^2 + 10 - 10*cos(2*pi*z(j)))", 12, 5.12);
    with(config, json!({"define": {"z(j)": z}, "stop": {"target": 1e-6, "evaluations": 40_000}}))
}

#[test]
fn the_nets_solve_a_stretched_funnel_that_the_consensus_alone_does_not() {
    let solved = |mode: &str| {
        let run =
            |seed| solve(&with(stretched_funnel(), json!({"seed": seed, "model": {"mode": mode}})));
        (1..=5).filter(|&seed| run(seed)["stop"] == "target").count()
    };
    assert!(solved("trained") >= 4 && solved("consensus") <= 1);
}

#[test]
fn the_report_shows_the_shape_that_was_learned() {
    // The valley runs along x[1] = x[2], and x[3] is ten times as steep as that.
    let ripples = "sum(i=1..3, 1 - cos(20*x[i]))";
    let config =
        in_box(&format!("100*(x[1] - x[2])^2 + (x[1] + x[2])^2 + 400*x[3]^2 + {ripples}"), 3, 5.0);
    let lab = Lab::new();
    lab.run(&config, "--out r --set prove=false").exits(0);
    let learned: Value = serde_json::from_str(&lab.read("r/learned.json")).unwrap();
    assert!(number(&learned["correlations"][0][1]) > 0.8, "{learned}");
    assert!(number(&learned["scales"][0]) > 3.0 * number(&learned["scales"][2]), "{learned}");
    lab.deepigen("report r").exits(0);
    assert!(lab.read("r/report.html").contains("Which genes move together"));
}

/// Group g has the variables g, g + count and g + 2·count, and is the lowest of eight bowls.
fn wells(count: usize) -> Vec<Vec<[f64; 3]>> {
    let mut rng = ChaCha8Rng::seed_from_u64(count as u64);
    let mut centre = || [(); 3].map(|()| rng.random_range(-4.0..4.0));
    (0..count).map(|_| (0..8).map(|_| centre()).collect()).collect()
}

#[test]
fn a_formulas_groups_are_solved_side_by_side() {
    let group = |(g, wells): (usize, &Vec<[f64; 3]>)| {
        let bowl = |(rank, centre): (usize, &[f64; 3])| {
            let squares = (0..3).map(|k| format!("(x[{}] - {})^2", 1 + g + 12 * k, centre[k]));
            format!("{rank}/4 + {}", squares.collect::<Vec<_>>().join(" + "))
        };
        format!("min({})", wells.iter().enumerate().map(bowl).collect::<Vec<_>>().join(", "))
    };
    let formula = wells(12).iter().enumerate().map(group).collect::<Vec<_>>().join(" + ");
    let lab = Lab::new();
    let config =
        with(in_box(&formula, 36, 5.0), json!({"stop": {"target": 1e-9, "evaluations": 5_000}}));
    assert_eq!(lab.run(&config, "--out r").json()["stop"], "target");
    let learned: Value = serde_json::from_str(&lab.read("r/learned.json")).unwrap();
    assert_eq!(learned["groups"][0], json!([0, 12, 24]));
}

#[test]
fn a_black_boxs_groups_are_learned_from_its_optima() {
    let wells = wells(8);
    let value = |x: &[f64]| {
        let group = |(g, wells): (usize, &Vec<[f64; 3]>)| {
            let bowl = |(rank, centre): (usize, &[f64; 3])| {
                rank as f64 / 4.0 + (0..3).map(|k| (x[g + 8 * k] - centre[k]).powi(2)).sum::<f64>()
            };
            wells.iter().enumerate().map(bowl).fold(f64::MAX, f64::min)
        };
        wells.iter().enumerate().map(group).sum()
    };
    let mut settings = deepigen::search::Settings::default();
    (settings.stop.target, settings.stop.evaluations) = (Some(1e-9), Some(80_000));
    let outcome = deepigen::minimize(value, &[(-5.0, 5.0); 24], &settings).unwrap();
    assert!(outcome.optima[0].value <= 1e-9, "{}", outcome.optima[0].value);
}

#[test]
fn small_basins_between_crowded_optima_are_found() {
    // Each bowl's width follows its distance from the crowd's middle, as its neighbours' does.
    let mut rng = ChaCha8Rng::seed_from_u64(1);
    let bowl = |rank: i32| {
        let size = 0.9f64.powi(rank);
        (size, [(); 8].map(|()| 0.5 + size * rng.random_range(-4.0..4.0)))
    };
    let bowls: Vec<(f64, [f64; 8])> = (0..12).map(bowl).collect();
    let value = |x: &[f64]| {
        let height = |(size, centre): &(f64, [f64; 8])| {
            centre.iter().zip(x).map(|(c, x)| ((x - c) / size).powi(2)).sum()
        };
        bowls.iter().map(height).fold(f64::MAX, f64::min)
    };
    let mut settings = deepigen::search::Settings::default();
    settings.stop.evaluations = Some(100_000);
    let outcome = deepigen::minimize(value, &[(-5.0, 5.0); 8], &settings).unwrap();
    assert_eq!(outcome.optima.iter().filter(|optimum| optimum.best).count(), 12);
}

#[test]
fn a_square_system_has_all_its_roots_whatever_their_basins() {
    // Chebyshev's T4 is 0.5 at four places, and each equation mixes that with the next variable's.
    let equations: Vec<String> =
        (1..=3).map(|i| format!("T(x[{i}]) + 0.1*T(x[{}]) == 0.55", i % 3 + 1)).collect();
    let config = json!({"objective": {"equations": equations}, "define": {"T(x)": "8*x^4 - 8*x^2 + 1"}, "variables": [{"name": "x", "count": 3}]});
    assert_eq!(best(&solve(&config)).len(), 64);
}
