//! Seconds to the first optimum on one thread: our formula against genoxide with a native objective.

use std::time::Instant;

use genoxide::algorithm::cmaes::Restarts;
use genoxide::prelude::*;

use crate::cases::{self, Case};
use crate::trial::{self, heading, median};
use crate::{Options, formulas, native};

/// Seconds for DE and for IPOP-CMA-ES. A run that misses the target within `patience` seconds, or
/// within ten times our budget, takes for ever.
fn genoxide(case: &Case, seed: u64, patience: f64, options: &Options) -> [f64; 2] {
    let problem = trial::job((case.config)(seed), seed, &[], options).problem;
    let n = problem.space.names().len();
    let ends: Vec<(f64, f64)> = (0..n).map(|index| problem.space.domain(index).ends()).collect();
    let objective = native::objective(&case.name, n, ends[0].1, seed);
    let genome = || Real::new(ends.iter().map(|&(min, max)| min..=max)).unwrap();
    let target = problem.goal.orient(case.answer.value) + case.answer.tolerance;
    let stop = || {
        let time = Stop::time(std::time::Duration::from_secs_f64(patience));
        Stop::target(target).or(Stop::evaluations(10 * case.budget)).or(time)
    };
    let fitness = |x: &Reals| objective(x);
    let timed = |run: &dyn Fn() -> StopReason| {
        let start = Instant::now();
        if run() == StopReason::Target { start.elapsed().as_secs_f64() } else { f64::INFINITY }
    };
    let de = || De::builder(genome()).minimize().seed(seed).build().unwrap();
    let cma =
        || Cmaes::builder(genome()).restarts(Restarts::Ipop).minimize().seed(seed).build().unwrap();
    [
        timed(&|| Engine::new(de(), fitness).stop_when(stop()).run().unwrap().stop_reason()),
        timed(&|| Engine::new(cma(), fitness).stop_when(stop()).run().unwrap().stop_reason()),
    ]
}

pub fn seconds(options: &Options) {
    heading(&["problem", "deepigen ms", "DE ms", "CMA-ES ms", "faster peer / deepigen"]);
    // genoxide has no start region.
    let fair = |case: &Case| options.wants(&case.name) && !case.name.ends_with("trapped");
    for mut case in cases::all().into_iter().filter(fair) {
        case.answer.count = 1;
        let side_by_side = |seed| {
            let (solved, outcome) = formulas::attempt(&case, seed, &[], false, options);
            let [de, cma] = genoxide(&case, seed, (10.0 * outcome.seconds).max(0.5), options);
            [if solved { outcome.seconds } else { f64::INFINITY }, de, cma]
        };
        let runs: Vec<_> = options
            .seeds(if case.runs == 10 && case.peer.is_none() { 5 } else { 11 })
            .map(side_by_side)
            .collect();
        let [ours, de, cma] = [0, 1, 2].map(|who| 1e3 * median(runs.iter().map(|run| run[who])));
        println!("| {} | {ours:.3} | {de:.3} | {cma:.3} | {:.1} |", case.name, de.min(cma) / ours);
    }
}
