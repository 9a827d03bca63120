//! Seconds to the target on one thread: our formula against genoxide with a native objective.

use std::time::Instant;

use genoxide::algorithm::cmaes::Restarts;
use genoxide::prelude::*;

use crate::cases::{self, Case};
use crate::landscapes as shapes;
use crate::trial::{heading, median};
use crate::{Options, formulas};

/// The value to minimize, and the violation of the constraints.
type Native = Box<dyn Fn(&[f64]) -> (f64, f64) + Sync + Send>;

fn keane(x: &[f64]) -> (f64, f64) {
    let (mut fourths, mut product, mut weighted) = (0.0, 1.0, 0.0);
    for (i, x) in x.iter().enumerate() {
        let square = x.cos().powi(2);
        fourths += square * square;
        product *= square;
        weighted += (i + 1) as f64 * x * x;
    }
    let excess = [0.75 - x.iter().product::<f64>(), x.iter().sum::<f64>() - 7.5 * x.len() as f64];
    (
        -(fourths - 2.0 * product).abs() / weighted.sqrt().max(1e-300),
        excess[0].max(0.0) + excess[1].max(0.0),
    )
}

fn ackley(z: &[f64]) -> f64 {
    let waves = z.iter().map(|z| (std::f64::consts::TAU * z).cos()).sum::<f64>() / z.len() as f64;
    20.0 - 20.0 * (-0.2 * (shapes::sphere(z) / z.len() as f64).sqrt()).exp() + 1f64.exp()
        - waves.exp()
}

/// The case's objective in plain Rust, if there is one.
fn native(case: &Case, n: usize, max: f64, seed: u64) -> Option<Native> {
    let rotated = |shape: shapes::Shape| -> Native {
        let placement = cases::placement(n, max, seed);
        Box::new(move |x| (shape(&placement.rotate(&placement.offset(x))), 0.0))
    };
    let peak = |x: &f64| {
        (5.1 * std::f64::consts::PI * x + 0.5).sin().powi(6)
            * (-4.0 * 2f64.ln() * (x - 0.0667).powi(2) / 0.64).exp()
    };
    Some(match case.name.as_str() {
        "STALAGMITE" => Box::new(move |x| (-x.iter().map(peak).product::<f64>(), 0.0)),
        "Keane 20" => Box::new(keane),
        "rotated Rastrigin 20" | "rotated Rastrigin 50" => rotated(shapes::rastrigin),
        "rotated Ackley 30" => rotated(ackley),
        "rotated Griewank 20" => rotated(shapes::griewank),
        "rotated Rosenbrock 20" => rotated(shapes::rosenbrock),
        "Schwefel 20" => Box::new(|x| {
            (x.iter().map(|x| 418.982_887_272_433_8 - x * x.abs().sqrt().sin()).sum(), 0.0)
        }),
        _ => return None,
    })
}

/// Seconds for DE and for IPOP-CMA-ES. A run that misses the target takes for ever.
fn genoxide(case: &Case, seed: u64, options: &Options) -> Option<[f64; 2]> {
    let problem = crate::trial::job((case.config)(seed), seed, &[], options).problem;
    let (n, (min, max)) = (problem.space.names().len(), problem.space.domain(0).ends());
    let objective = native(case, n, max, seed)?;
    let genome = || Real::uniform(n, min..=max).unwrap();
    let target = problem.goal.orient(case.answer.value) + case.answer.tolerance;
    let stop = || Stop::target(target).or(Stop::evaluations(10 * case.budget));
    let fitness = |x: &Reals| objective(x);
    let timed = |run: &dyn Fn() -> StopReason| {
        let start = Instant::now();
        if run() == StopReason::Target { start.elapsed().as_secs_f64() } else { f64::INFINITY }
    };
    let de = || De::builder(genome()).minimize().seed(seed).build().unwrap();
    let cma =
        || Cmaes::builder(genome()).restarts(Restarts::Ipop).minimize().seed(seed).build().unwrap();
    Some([
        timed(&|| Engine::new(de(), fitness).stop_when(stop()).run().unwrap().stop_reason()),
        timed(&|| Engine::new(cma(), fitness).stop_when(stop()).run().unwrap().stop_reason()),
    ])
}

pub fn seconds(options: &Options) {
    heading(&["problem", "deepigen ms", "DE ms", "CMA-ES ms", "faster peer / deepigen"]);
    for case in cases::all().iter().filter(|case| options.wants(&case.name)) {
        let runs = if case.name.contains("Rastrigin") {
            3
        } else if case.budget > 200_000 {
            5
        } else {
            15
        };
        let side_by_side = |seed| {
            let [de, cma] = genoxide(case, seed, options)?;
            let (solved, outcome) = formulas::attempt(case, seed, &[], false, options);
            Some([if solved { outcome.seconds } else { f64::INFINITY }, de, cma])
        };
        let Some(runs) = options.seeds(runs).map(side_by_side).collect::<Option<Vec<_>>>() else {
            continue;
        };
        let [ours, de, cma] = [0, 1, 2].map(|who| 1e3 * median(runs.iter().map(|run| run[who])));
        println!("| {} | {ours:.2} | {de:.2} | {cma:.2} | {:.1} |", case.name, de.min(cma) / ours);
    }
}
