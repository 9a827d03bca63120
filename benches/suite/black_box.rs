//! The default search without gradients, as it runs on programs.

use std::time::{Duration, Instant};

use deepigen::problem::Sample;
use deepigen::search::{Observer, Outcome};

use crate::landscapes::*;
use crate::trial::{self, Answer, AsProgram, heading};
use crate::{Options, cases, formulas};

fn search(
    n: usize,
    budget: u64,
    seed: u64,
    value: impl FnMut(&[f64]) -> f64,
    observer: &mut dyn Observer,
    options: &Options,
) -> Outcome {
    let mut job = trial::job(cases::boxed("0", n, -5.0, 5.0), seed, &[], options);
    job.settings.stop.evaluations = Some(budget);
    trial::run_on(&job, &mut AsProgram(Box::new(value)), observer)
}

pub fn niching(options: &Options) {
    let mut known = cases::niching();
    known.push(cases::keane(20, cases::KEANE_20, 200_000, 10));
    formulas::cost_table(known, true, options);
    println!();

    // Each shape comes twice, with another stretch or width.
    #[rustfmt::skip]
    let [mixed, rough, needles]: [&[Part]; 3] = [
        &[(griewank, 1.0, 1.0), (weierstrass, 8.0, 1.0), (sphere, 0.2, 1.0), (rastrigin, 1.0, 1.0),
          (griewank, 0.1, 1.0), (weierstrass, 6.0, 1.0), (sphere, 0.1, 1.0), (rastrigin, 0.8, 1.0)],
        &[(rippled_valley, 0.3, 1.0), (weierstrass, 2.2, 2.0), (griewank, 3.0, 2.0),
          (rippled_valley, 0.15, 1.0), (weierstrass, 1.2, 1.8), (griewank, 4.0, 1.8)],
        &[(rastrigin, 3.0, 1.0), (rippled_valley, 3.0, 1.0), (weierstrass, 0.15, 1.0), (griewank, 0.08, 2.0),
          (rastrigin, 1.2, 1.1), (rippled_valley, 1.2, 1.1), (weierstrass, 0.25, 2.0), (griewank, 0.03, 2.0)],
    ];
    heading(&[
        "composition",
        "peak ratio",
        "F1",
        "share found, by part",
        "µs per evaluation",
        "evaluations to the last",
    ]);
    let families = [
        ("mixed", mixed, &[2][..]),
        ("rough", rough, &[2, 3, 5, 10]),
        ("needles", needles, &[3, 5, 10, 20]),
    ];
    for (family, parts, n) in
        families.into_iter().flat_map(|(a, b, sizes)| sizes.iter().map(move |&n| (a, b, n)))
    {
        let name = format!("{family} {n}");
        if !options.wants(&name) {
            continue;
        }
        let runs = options.repeat(6, |seed| {
            let landscape = Composition::new(parts, n, seed);
            let budget = if n == 2 { 200_000 } else { 400_000 };
            let outcome = search(n, budget, seed, |x| landscape.value(x), &mut (), options);
            let holds = |origin: &[f64]| {
                let near =
                    |point: &[f64]| point.iter().zip(origin).all(|(a, b)| (a - b).abs() < 0.1);
                f64::from(outcome.optima.iter().any(|o| o.best && o.value < 1e-5 && near(&o.point)))
            };
            let (hits, misses) =
                Answer { value: 0.0, tolerance: 1e-5, count: parts.len(), radius: 0.01 }
                    .reported(&outcome);
            let best = outcome.optima.iter().filter(|optimum| optimum.best);
            let f1 = 2.0 * hits as f64 / (hits + misses + parts.len()) as f64;
            (
                landscape.origins().map(holds).collect::<Vec<f64>>(),
                f1,
                1e6 * outcome.seconds / budget as f64,
                match hits == parts.len() {
                    true => best.map(|optimum| optimum.found_at as f64).fold(0.0, f64::max),
                    false => f64::INFINITY,
                },
            )
        });
        let mean = |figures: Vec<f64>| figures.iter().sum::<f64>() / runs.len() as f64;
        let by_shape: Vec<f64> = (0..parts.len())
            .map(|part| mean(runs.iter().map(|run| run.0[part]).collect()))
            .collect();
        let ratio = by_shape.iter().sum::<f64>() / parts.len() as f64;
        println!(
            "| {name} | {ratio:.3} | {:.3} | {by_shape:.2?} | {:.1} | {:.0} |",
            mean(runs.iter().map(|run| run.1).collect()),
            mean(runs.iter().map(|run| run.2).collect()),
            trial::median(runs.iter().map(|run| run.3))
        );
    }
}

/// The search's own microseconds per evaluation, without the objective's.
pub fn overhead(options: &Options) {
    heading(&["rotated Rastrigin, variables", "µs, first 40,000 evaluations", "µs, 400,000"]);
    for n in [2, 5, 20] {
        let placement = Placement::random(n, 4.0, options.first_seed);
        let [short, long] = [40_000, 400_000].map(|budget| {
            let mut inside = Duration::ZERO;
            let value = |x: &[f64]| {
                let start = Instant::now();
                let value = rastrigin(&placement.rotate(&placement.offset(x)));
                inside += start.elapsed();
                value
            };
            let seconds = search(n, budget, options.first_seed, value, &mut (), options).seconds;
            1e6 * (seconds - inside.as_secs_f64()) / budget as f64
        });
        println!("| {n} | {short:.1} | {long:.1} |");
    }
}

/// The best error after 100, 1,000 and 10,000 evaluations per variable.
struct Marks([f64; 3]);

/// Added to every value, so that rounding matters as it does in real problems.
const OFFSET: f64 = 100.0;

impl Observer for Marks {
    fn scored(&mut self, sample: &Sample) -> deepigen::Result<()> {
        for (mark, budget) in self.0.iter_mut().zip([100, 1_000, 10_000]) {
            if sample.number <= budget * sample.point.len() as u64 {
                *mark = mark.min(sample.score.value - OFFSET);
            }
        }
        Ok(())
    }

    fn heartbeat(&mut self, _: &deepigen::search::Progress) -> deepigen::Result<bool> {
        Ok(self.0[2] > 1e-8)
    }
}

/// The share of 51 targets, from 1e2 to 1e-8, that a run reaches.
pub fn ordinary(options: &Options) {
    let shapes: [(&str, Shape); 10] = [
        ("sphere", sphere),
        ("ellipsoid", ellipsoid),
        ("Rosenbrock", rosenbrock),
        ("terraces", terraces),
        ("ridge", ridge),
        ("Rastrigin", rastrigin),
        ("unrotated Rastrigin", stretched_rastrigin),
        ("Schaffer", schaffer),
        ("Weierstrass", |z| 10.0 * (weierstrass(z) / z.len() as f64).powi(3)),
        ("rippled valley", |z| 10.0 * rippled_valley(z) / z.len() as f64),
    ];
    heading(&["shape", "5 variables", "10 variables"]);
    let mut totals = [[0.0; 3]; 2];
    for (name, shape) in shapes.into_iter().filter(|(name, _)| options.wants(name)) {
        let shares = [5, 10].map(|n| {
            let runs = options.repeat(8, |seed| {
                let (placement, mut marks) =
                    (Placement::random(n, 4.0, seed), Marks([f64::INFINITY; 3]));
                let value = |x: &[f64]| match name.starts_with("unrotated") {
                    true => OFFSET + shape(&placement.offset(x)),
                    false => OFFSET + shape(&placement.rotate(&placement.offset(x))),
                };
                search(n, 10_000 * n as u64, seed, value, &mut marks, options);
                marks.0.map(|error| {
                    (0..51).filter(|&k| error <= 10f64.powf(2.0 - 0.2 * f64::from(k))).count()
                })
            });
            [0, 1, 2].map(|at| {
                runs.iter().map(|run| run[at]).sum::<usize>() as f64 / (51 * runs.len()) as f64
            })
        });
        println!("| {name} | {:.2?} | {:.2?} |", shares[0], shares[1]);
        for (total, share) in totals.as_flattened_mut().iter_mut().zip(shares.as_flattened()) {
            *total += share / shapes.len() as f64;
        }
    }
    println!("| mean | {:.3?} | {:.3?} |", totals[0], totals[1]);
}
