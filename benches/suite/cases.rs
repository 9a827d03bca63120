//! Formulas with known optima.

use serde_json::{Value, json};

use crate::landscapes::Placement;
use crate::structured::{ACKLEY, GRIEWANK, LEVY, LOPSIDED, RASTRIGIN, ROSENBROCK, Wells, cluster};
use crate::trial::Answer;

pub struct Case {
    pub name: String,
    /// The instance for a seed.
    pub config: Box<dyn Fn(u64) -> Value + Sync>,
    pub answer: Answer,
    pub budget: u64,
    pub runs: u64,
    /// The best peer's median evaluations.
    pub peer: Option<f64>,
}

pub const BUMPY: Answer =
    Answer { value: 0.673_667_521_146_855, tolerance: 1e-6, count: 2, radius: 0.5 };
pub const STALAGMITE: f64 = 0.999_999_849_047_719;
pub const KEANE_20: f64 = 0.803_619_104_1;

pub fn fixed(name: &str, config: Value, answer: Answer, budget: u64, runs: u64) -> Case {
    Case {
        name: name.into(),
        config: Box::new(move |_| config.clone()),
        answer,
        budget,
        runs,
        peer: None,
    }
}

pub fn builtin(name: &str, n: usize) -> Value {
    json!({"objective": {"builtin": name}, "dimensions": n})
}

/// With the first population in the top quarter of each range.
pub fn trapped(name: &str) -> Value {
    let top = if name == "bumpy" { 10.0 } else { 1.0 };
    json!({"objective": {"builtin": name}, "start": {"region": {"x": [0.75 * top, top]}}})
}

pub fn boxed(formula: &str, n: usize, min: f64, max: f64) -> Value {
    json!({"objective": {"formula": formula}, "variables": [{"name": "x", "count": n, "min": min, "max": max}]})
}

pub fn placement(n: usize, half_width: f64, seed: u64) -> Placement {
    Placement::random(n, half_width * 3.5 / 5.12, seed)
}

fn bundled(name: &str, value: f64, count: usize) -> Case {
    let text =
        std::fs::read_to_string(format!("{}/configs/{name}.json", env!("CARGO_MANIFEST_DIR")));
    let answer =
        Answer { value, tolerance: 1e-6 * value, count, radius: if count > 1 { 0.5 } else { 1e9 } };
    fixed(name, serde_json::from_str(&text.unwrap()).unwrap(), answer, 1_000_000, 20)
}

pub fn keane(n: usize, value: f64, budget: u64, runs: u64) -> Case {
    fixed(&format!("Keane {n}"), builtin("keane", n), Answer::single(value, 1e-4), budget, runs)
}

/// Problems 1 to 10 of the CEC 2013 niching suite (Li, Engelbrecht and Epitropakis), as minima.
pub fn niching() -> Vec<Case> {
    let trap = "-if(x[1] < 2.5, 80*(2.5 - x[1]), if(x[1] < 5, 64*(x[1] - 2.5), if(x[1] < 7.5, 64*(7.5 - x[1]), \
        if(x[1] < 12.5, 28*(x[1] - 7.5), if(x[1] < 17.5, 28*(17.5 - x[1]), if(x[1] < 22.5, 32*(x[1] - 17.5), \
        if(x[1] < 27.5, 32*(27.5 - x[1]), 80*(x[1] - 27.5))))))))";
    let uneven = "-exp(-2*log(2)*((x[1] - 0.08)/0.854)^2) * sin(5*pi*(x[1]^0.75 - 0.05))^6";
    let camel = json!({"objective": {"formula": "(4 - 2.1*x^2 + x^4/3)*x^2 + x*y + (4*y^2 - 4)*y^2"},
        "variables": [{"name": "x", "min": -1.9, "max": 1.9}, {"name": "y", "min": -1.1, "max": 1.1}]});
    let grid = "20 + 9*cos(6*pi*x[1]) + 9*cos(8*pi*x[2])";
    let problems = [
        ("trap", boxed(trap, 1, 0.0, 30.0), -200.0, 2, 0.01, 50_000, 234.0),
        ("equal maxima", boxed("-sin(5*pi*x[1])^6", 1, 0.0, 1.0), -1.0, 5, 0.01, 50_000, 563.0),
        ("uneven maxima", boxed(uneven, 1, 0.0, 1.0), -1.0, 1, 0.01, 50_000, 311.0),
        ("Himmelblau", builtin("himmelblau", 2), 0.0, 4, 0.01, 50_000, 1_325.0),
        ("camel", camel, -1.031_628_453_489_877, 2, 0.5, 50_000, 728.0),
        ("Shubert 2", builtin("shubert", 2), -186.730_908_831_023_9, 18, 0.5, 200_000, 26_700.0),
        ("Vincent 2", builtin("vincent", 2), 1.0, 36, 0.2, 200_000, 26_562.0),
        ("Shubert 3", builtin("shubert", 3), -2_709.093_505_572_82, 81, 0.5, 400_000, 329_683.0),
        ("Vincent 3", builtin("vincent", 3), 1.0, 216, 0.2, 400_000, 380_957.0),
        ("Rastrigin grid", boxed(grid, 2, 0.0, 1.0), 2.0, 12, 0.01, 200_000, 4_278.0),
    ];
    let case = |(index, (name, config, value, count, radius, budget, peer))| {
        let answer = Answer { value, tolerance: 1e-5, count, radius };
        Case {
            peer: Some(peer),
            ..fixed(&format!("CEC {} {name}", index + 1usize), config, answer, budget, 10)
        }
    };
    problems.into_iter().enumerate().map(case).collect()
}

pub fn all() -> Vec<Case> {
    let styblinski = "sum(i=1..1000, x[i]^4 - 16*x[i]^2 + 5*x[i]) / 2";
    let eggholder = "-sum(i=1..9, (x[i+1] + 47)*sin(sqrt(abs(x[i+1] + 47 + x[i]/2))) + x[i]*sin(sqrt(abs(x[i] - x[i+1] - 47))))";
    let stalagmite = Answer::single(STALAGMITE, 1e-6);
    let mut cases = vec![
        fixed("BUMPY, trapped", trapped("bumpy"), BUMPY, 100_000, 100),
        fixed("STALAGMITE, trapped", trapped("stalagmite"), stalagmite, 100_000, 100),
        Case {
            peer: Some(233.0),
            ..fixed("STALAGMITE", builtin("stalagmite", 2), stalagmite, 100_000, 100)
        },
        Case { peer: Some(67_524.0), ..keane(20, KEANE_20, 200_000, 25) },
        keane(50, 0.835_262_348_4, 166_000, 10),
        keane(100, 0.845_685_456_2, 333_000, 10),
        Case { peer: Some(319_000.0), ..RASTRIGIN.round(20) },
        Case { peer: Some(1_400_000.0), ..RASTRIGIN.round(50) },
        RASTRIGIN.round(200),
        ACKLEY.round(30),
        GRIEWANK.round(20),
        LEVY.round(30),
        ROSENBROCK.round(20),
        RASTRIGIN.deformed(20, 10.0, 1.0),
        RASTRIGIN.deformed(20, 100.0, 1.0),
        RASTRIGIN.deformed(20, 1.0, 100.0),
        ACKLEY.deformed(20, 30.0, 1.0),
        LOPSIDED.deformed(10, 10.0, 1.0),
        Wells::Bowls.groups(10, (4, 4), 0.01),
        Wells::Bowls.groups(25, (3, 8), 0.01),
        Wells::Gaussians.groups(10, (4, 4), 0.002),
        Wells::Gaussians.groups(25, (3, 8), 0.002),
        fixed("Schwefel 20", builtin("schwefel", 20), Answer::single(0.0, 1e-6), 400_000, 10),
        fixed(
            "Styblinski-Tang 1,000",
            boxed(styblinski, 1_000, -5.0, 5.0),
            Answer::single(-39_166.165_703_771_4, 1e-4),
            400_000,
            10,
        ),
        fixed(
            "Eggholder 10",
            boxed(eggholder, 10, -512.0, 512.0),
            Answer::single(-8_291.24, 0.01),
            2_000_000,
            10,
        ),
        fixed("Lennard-Jones 13", cluster(13), Answer::single(-44.326_801, 1e-5), 400_000, 10),
        bundled("welded-beam", 1.724_852_308, 1),
        bundled("spring", 0.012_665_232_79, 1),
        bundled("pressure-vessel", 6_059.714_335, 1),
        bundled("gear-train", 2.700_857_15e-12, 4),
    ];
    cases.extend(niching());
    cases
}
