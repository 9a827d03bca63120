use std::path::Path;

use clap::Args;
use deepigen::config::{Job, Scorer, json};
use deepigen::problem::program::{Caller, Simulator, Workers};
use deepigen::problem::{Call, Detail, Reply};
use deepigen::text::{bare, counted, exact, finite};
use deepigen::{AtPath, Error, Result, refuse};
use serde_json::Map;

use super::signals::Signals;
use super::source::Source;
use super::terminal::{note, print, table};
use super::{DONE, NO_RESULT};

/// Validates a config, then scores one point.
#[derive(Args)]
#[command(after_help = "Example:\n  deepigen check --config bumpy.json --at \"x=[1.39,0]\"")]
pub struct Check {
    #[command(flatten)]
    source: Source,
    /// The point, as x=1,y=2 or x[1]=1 or x=[1,2]. What is left out lies at the centre
    #[arg(long, value_name = "NAME=VALUE,...")]
    at: Vec<String>,
}

/// Splits at the commas that come before a new `NAME=`, and so not at those inside a list.
fn assignments(written: &str) -> Vec<String> {
    let mut parts: Vec<String> = Vec::new();
    for piece in written.split(',') {
        match parts.last_mut().filter(|_| !piece.contains('=')) {
            Some(last) => *last = format!("{last},{piece}"),
            None => parts.push(piece.into()),
        }
    }
    parts
}

impl Check {
    pub fn run(self) -> Result<u8> {
        let job = self.source.document()?.build()?;
        job.notes().iter().for_each(|said| note(&format!("warning: {said}")));
        let (space, mut given) = (&job.problem.space, Map::new());
        for assignment in self.at.iter().flat_map(|written| assignments(written)) {
            let Some((name, value)) = assignment.split_once('=') else {
                refuse!("--at {assignment}: write NAME=VALUE, such as x=1,y=2");
            };
            let number = finite(value);
            given.insert(
                name.trim().into(),
                number.map_or_else(|| json::parse_or_string(value), Into::into),
            );
        }
        let mut point = job
            .problem
            .unsolved()
            .space
            .read(&given)
            .map_err(|cause| Error::Input(format!("--at: {cause}")))?;
        let variables = counted(space.names().len(), "variable", "variables");
        let constraints = counted(job.problem.own_constraints(), "constraint", "constraints");
        print(&format!("The config is valid: {variables} and {constraints}.\n"))?;

        if let Scorer::Simulator(simulator) = &job.scorer
            && let Some(rules) = simulator
                .readout
                .formulas
                .rules
                .as_ref()
                .filter(|rules| rules.violation(&point, false) > 0.0)
        {
            let Some(inside) =
                rules.repair(space, &space.position(&point)).filter(|_| given.is_empty())
            else {
                note(
                    "error: this point breaks a constraint on the variables, so it is not called; choose another with --at",
                );
                return Ok(NO_RESULT);
            };
            point = inside;
        }
        let mut rows: Vec<Vec<String>> = space
            .names()
            .iter()
            .zip(space.values(&point))
            .map(|(n, v)| vec![n.clone(), bare(&v)])
            .collect();
        let call = Call { number: 1, point, detail: Detail::Value };
        let reply = match (&job.scorer, job.unsolved()) {
            (Scorer::Simulator(simulator), _) if simulator.is_manual() => return Ok(DONE),
            (Scorer::Simulator(simulator), _) => {
                let signals = Signals::catch()?;
                let reply = call_once(&job, simulator, &call, &signals, &mut rows)?;
                if let Some(status) = signals.status() {
                    return Ok(status);
                }
                reply
            }
            (_, Some(mut objective)) => objective.score(&[call])?.remove(0),
            (_, None) => unreachable!("whatever is not a simulator runs in process"),
        };
        let Reply::Scored(outputs) = reply else { return print(&table(&rows)).map(|()| NO_RESULT) };
        let shown = |number: f64| {
            if number.is_finite() { exact(number) } else { format!("undefined ({number})") }
        };
        rows.extend(outputs.named.iter().map(|(name, number)| vec![name.clone(), shown(*number)]));
        let objectives = job
            .problem
            .objectives
            .iter()
            .zip(outputs.constraints.iter().skip(job.problem.own_constraints()));
        rows.extend(
            objectives.map(|((name, _), &value)| vec![format!("objective {name}"), shown(value)]),
        );
        rows.extend((!job.problem.has_front()).then(|| vec!["value".into(), shown(outputs.value)]));
        for ((index, constraint), &c) in job
            .problem
            .constraints
            .iter()
            .enumerate()
            .zip(&outputs.constraints)
            .take(job.problem.own_constraints())
        {
            let tolerance =
                outputs.constraint_rounding.get(index).map_or(0.0, |&r| constraint.tolerance(r));
            let verdict = if constraint.violation(c, tolerance) == 0.0 && c.is_finite() {
                "holds"
            } else {
                "violated"
            };
            rows.push(vec![
                format!("constraint {}", index + 1),
                format!("{} ({verdict})", shown(c)),
            ]);
        }
        print(&table(&rows))?;
        Ok(if outputs.numbers().all(f64::is_finite) { DONE } else { NO_RESULT })
    }
}

/// Adds what was sent and read to `rows`.
fn call_once(
    job: &Job,
    simulator: &Simulator,
    call: &Call,
    signals: &Signals,
    rows: &mut Vec<Vec<String>>,
) -> Result<Reply> {
    // A launcher's node may share this folder but not the system's temporary one.
    let base =
        if simulator.program.launcher.is_empty() { std::env::temp_dir() } else { ".".into() };
    let scratch = tempfile::tempdir_in(&base).at(Path::new(&base))?;
    let mut workers =
        Workers::new(simulator, &job.problem.space, scratch.path(), job.settings.seed, false)?;
    for (deck, filled) in simulator.decks.iter().zip(workers.decks(call)) {
        print(&format!(
            "{}:\n{}\n",
            deck.name.display(),
            String::from_utf8_lossy(&filled).replace("\r\n", "\n").trim_end()
        ))?;
    }
    workers.start(call)?;
    while signals.status().is_none() {
        workers.hint().inspect(|hint| note(&format!("warning: {hint}")));
        let Some(finished) = workers.collect()?.pop() else { continue };
        workers.finish(|| signals.status().is_none())?;
        let transcript = workers.transcript();
        rows.push(vec!["command".into(), transcript.command()]);
        rows.extend(
            transcript.line.as_ref().map(|line| vec!["sent".into(), line.trim_end().into()]),
        );
        rows.extend(
            simulator.patterns.is_empty().then(|| vec!["read".into(), transcript.reply.clone()]),
        );
        for (name, found) in simulator.patterns.names().zip(transcript.matches()) {
            rows.push(vec![
                format!("{name} matched"),
                found.map_or("nothing".into(), |found| format!("`{found}`")),
            ]);
        }
        return Ok(finished
            .result
            .inspect_err(|failure| note(&format!("error: {failure}")))
            .map_or(Reply::Failed, Reply::Scored));
    }
    Ok(Reply::Failed)
}
