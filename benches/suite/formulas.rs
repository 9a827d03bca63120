//! The default search on the cases with known optima.

use deepigen::search::Outcome;

use crate::Options;
use crate::cases::{self, Case};
use crate::trial::{self, AsProgram, Judge, cost, geometric_mean, heading, median};

/// Runs until every optimum has been scored. Says whether that happened within the budget.
pub fn attempt(
    case: &Case,
    seed: u64,
    changes: &[&str],
    as_program: bool,
    options: &Options,
) -> (bool, Outcome) {
    let mut job = trial::job((case.config)(seed), seed, changes, options);
    job.settings.stop.evaluations = Some(case.budget);
    let (mut judge, mut objective) = (Judge::new(&job, case.answer), job.in_process(1).unwrap());
    if as_program {
        objective = Box::new(AsProgram(objective));
    }
    let outcome = trial::run_on(&job, &mut *objective, &mut judge);
    (judge.is_satisfied(), outcome)
}

/// Prints a row per case, and how many times fewer evaluations than the peers the CEC cases took.
pub fn cost_table(cases: Vec<Case>, as_program: bool, options: &Options) {
    heading(&["problem", "solved", "median cost", "peer", "median ms"]);
    let mut gains = [Vec::new(), Vec::new()];
    for case in cases.iter().filter(|case| options.wants(&case.name)) {
        let runs = options.repeat(case.runs, |seed| {
            let (solved, outcome) = attempt(case, seed, &[], as_program, options);
            (solved, if solved { cost(&outcome) } else { f64::INFINITY }, outcome.seconds)
        });
        let (solved, cost) =
            (runs.iter().filter(|run| run.0).count(), median(runs.iter().map(|run| run.1)));
        let peer = case.peer.map_or(String::new(), |peer| peer.to_string());
        let ms = 1e3 * median(runs.iter().map(|run| run.2));
        println!("| {} | {solved}/{} | {cost:.0} | {peer} | {ms:.1} |", case.name, runs.len());
        if let Some(peer) = case.peer.filter(|_| case.name.starts_with("CEC")) {
            gains[usize::from(case.budget > 50_000)].push(peer / cost);
        }
    }
    if gains.iter().all(|gains| gains.len() == 5) {
        let [all, easy, hard] =
            [&gains.concat(), &gains[0], &gains[1]].map(|gains| geometric_mean(gains));
        println!(
            "\nPeers' evaluations over our cost: {all:.1} (CEC 1 to 5: {easy:.1}; 6 to 10: {hard:.1})"
        );
    }
}

pub fn costs(options: &Options) {
    cost_table(cases::all(), false, options);
}

pub fn settled(options: &Options) {
    heading(&[
        "problem",
        "all optima reported",
        "runs with a false best",
        "median evaluations",
        "median ms",
        "longest ms",
    ]);
    let long = ["Keane 50", "Keane 100", "rotated Rastrigin 200", "Lennard-Jones 13"];
    for case in cases::all().iter().filter(|c| options.wants(&c.name) && !long.contains(&&*c.name))
    {
        let runs = options.repeat(case.runs, |seed| {
            let outcome = trial::run(&trial::job((case.config)(seed), seed, &[], options), &mut ());
            (
                case.answer.reported(&outcome),
                outcome.counts.evaluations as f64,
                1e3 * outcome.seconds,
            )
        });
        let complete = runs.iter().filter(|run| run.0.0 == case.answer.count).count();
        let false_bests = runs.iter().filter(|run| run.0.1 > 0).count();
        let (evaluations, ms) =
            (median(runs.iter().map(|run| run.1)), median(runs.iter().map(|run| run.2)));
        let longest = runs.iter().map(|run| run.2).fold(0.0, f64::max);
        println!(
            "| {} | {complete}/{} | {false_bests} | {evaluations:.0} | {ms:.0} | {longest:.0} |",
            case.name,
            runs.len()
        );
    }
}

/// A failed run counts at what it spent, which is its cap.
pub fn network(options: &Options) {
    heading(&[
        "problem",
        "trained",
        "consensus",
        "frozen",
        "off",
        "trained / consensus",
        "through the heads",
    ]);
    let skipped = ["Keane 50", "Keane 100", "rotated Rastrigin 200", "STALAGMITE, trapped"];
    let formulas = cases::all()
        .into_iter()
        .filter(|case| !skipped.contains(&&*case.name))
        .map(|case| (case, false));
    let boxes = [
        "rotated Rastrigin 20",
        "rotated Ackley 30",
        "rotated Rastrigin 20, 100× too wide",
        "rotated lopsided Rastrigin 10, 10× steeper",
        "10 groups of 4, bowls",
        "Keane 20",
        "CEC 4 Himmelblau",
        "CEC 6 Shubert 2",
        "CEC 9 Vincent 3",
    ];
    let boxes = cases::all()
        .into_iter()
        .filter(|case| boxes.contains(&&*case.name))
        .map(|case| (case, true));
    for (case, as_program) in formulas.chain(boxes) {
        let name = format!("{}{}", case.name, if as_program { ", black box" } else { "" });
        if !options.wants(&name) {
            continue;
        }
        let cells = ["trained", "consensus", "frozen", "off"].map(|mode| {
            let runs = options.repeat(
                case.runs.max(if case.budget > 200_000 { 20 } else { 50 }),
                |seed| {
                    let (solved, outcome) =
                        attempt(&case, seed, &[&format!("model.mode={mode}")], as_program, options);
                    (
                        solved,
                        cost(&outcome),
                        (outcome.expressions as f64 / outcome.counts.evaluations as f64).min(1.0),
                    )
                },
            );
            let (solved, cost) =
                (runs.iter().filter(|run| run.0).count(), median(runs.iter().map(|run| run.1)));
            (
                cost,
                format!("{cost:.0} ({solved}/{})", runs.len()),
                median(runs.iter().map(|run| run.2)),
            )
        });
        let costs = cells.each_ref().map(|cell| cell.1.as_str()).join(" | ");
        println!(
            "| {name} | {costs} | {:.2} | {:.0}% |",
            cells[0].0 / cells[1].0,
            100.0 * cells[0].2
        );
    }
}
