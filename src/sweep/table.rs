//! `sweep.csv`, and the summary of its rows by setting.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use rustc_hash::FxHashMap;
use serde_json::Value;

use crate::pareto::comparable_hypervolumes;
use crate::problem::Goal;
use crate::record::tables::write_table;
use crate::record::{Folder, RunResult};
use crate::search::Stop;
use crate::table::columns::cell;
use crate::vector::quantile;
use crate::{AtPath, Result, refuse, text};

const FILE: &str = "sweep.csv";
const COLUMNS: [&str; 6] = ["seed", "best", "optima", "evaluations", "seconds", "stop"];
const HYPERVOLUME: &str = "hypervolume";
const SUCCESS: &str = "evaluations_to_success";

pub(super) fn write(
    folder: &Path,
    paths: &[&str],
    with_success: bool,
    rows: impl Iterator<Item = (Vec<Value>, RunResult, String)>,
) -> Result<()> {
    let mut rows = rows.peekable();
    let has_front = rows.peek().is_some_and(|(_, result, _)| !result.objectives.is_empty());
    // Fronts are measured against one another, so they must all be at hand.
    let fronts: Vec<_> = if has_front { rows.by_ref().collect() } else { Vec::new() };
    let mut volumes = hypervolumes(fronts.iter().map(|(_, result, _)| result)).into_iter();
    // A varied `optima` or `stop` must not share its name with the result's column.
    let column = |path: &&str| {
        if COLUMNS.contains(path) { format!("config.{path}") } else { cell(&Value::from(*path)) }
    };
    let rest = COLUMNS
        .into_iter()
        .chain(with_success.then_some(SUCCESS))
        .chain(["best_optima", "run"])
        .chain(has_front.then_some(HYPERVOLUME));
    let rows = fronts.into_iter().chain(rows).map(|(values, result, name)| {
        let mut row: Vec<String> = values.iter().map(cell).collect();
        row.extend([
            result.seed.to_string(),
            result.best().map(text::exact).unwrap_or_default(),
            (result.optima.len() + result.front.len()).to_string(),
            result.evaluations.to_string(),
            text::exact(result.seconds),
            result.stop.to_string(),
        ]);
        row.extend(with_success.then(|| cell(&result.success_at.into())));
        row.extend([
            result.optima.iter().filter(|o| o.best && o.feasible).count().to_string(),
            name,
        ]);
        row.extend(volumes.next().map(text::exact));
        row
    });
    write_table(&folder.join(FILE), paths.iter().map(column).chain(rest.map(String::from)), rows)
}

/// Of each result's front, on one scale.
fn hypervolumes<'a>(mut results: impl Iterator<Item = &'a RunResult> + Clone) -> Vec<f64> {
    let fronts: Vec<_> = results.clone().map(RunResult::places).collect();
    comparable_hypervolumes(&fronts, results.next().map_or(0, |first| first.objectives.len()))
}

/// A finished run.
pub struct Row {
    /// Which of the table's settings it has.
    pub setting: usize,
    pub best: Option<f64>,
    pub evaluations: f64,
    /// The evaluations at which it reached the success value, or else the target.
    pub reached_at: Option<f64>,
    pub folder: PathBuf,
}

#[derive(Default)]
pub struct Table {
    pub goal: Goal,
    /// Whether the runs have fronts. Each one's `best` is then its hypervolume.
    pub has_fronts: bool,
    pub paths: Vec<String>,
    /// Each distinct setting: a cell per path, empty where it has no effect.
    pub settings: Vec<Vec<String>>,
    pub rows: Vec<Row>,
    /// The place of each setting.
    places: FxHashMap<Vec<String>, usize>,
}

/// The runs of one setting.
pub struct Group {
    pub setting: usize,
    pub runs: usize,
    /// The median, if most runs have a result.
    pub best: Option<f64>,
    pub successes: usize,
    /// The median over the runs that got there.
    pub reached_at: Option<f64>,
    pub evaluations: f64,
}

fn median(values: impl Iterator<Item = f64>) -> Option<f64> {
    let mut values: Vec<f64> = values.collect();
    values.sort_by(f64::total_cmp);
    (!values.is_empty()).then(|| quantile(&values, 0.5)).filter(|median| median.is_finite())
}

/// Lists a config's values by path, cut short where they are long.
fn flatten(path: &str, value: &Value, keys: &mut BTreeMap<String, String>) {
    match value.as_object() {
        Some(map) => map.iter().for_each(|(key, value)| {
            flatten(format!("{path}.{key}").trim_start_matches('.'), value, keys)
        }),
        None => drop(keys.insert(path.into(), text::bare(value).chars().take(200).collect())),
    }
}

impl Table {
    pub fn is_in(folder: &Path) -> bool {
        folder.join(FILE).is_file()
    }

    /// The table of one sweep, or of any runs and sweeps.
    pub fn of(folders: &[PathBuf]) -> Result<Self> {
        match folders {
            [sweep] if Self::is_in(sweep) => Self::read(sweep),
            _ => Self::gather(folders),
        }
    }

    pub fn read(folder: &Path) -> Result<Self> {
        let path = folder.join(FILE);
        let mut reader = csv::Reader::from_path(&path).at(&path)?;
        let header = reader.headers().at(&path)?.clone();
        let column = |name: &str| header.iter().position(|column| column == name);
        let paths: Vec<String> =
            header.iter().take(column("seed").unwrap_or(0)).map(String::from).collect();
        let mut table = Self { paths, ..Self::default() };
        for record in reader.records() {
            let record = record.at(&path)?;
            let text = |name: &str| column(name).map_or("", |at| &record[at]);
            let number = |name: &str| text(name).parse::<f64>().ok();
            let setting =
                table.place(record.iter().take(table.paths.len()).map(String::from).collect());
            let evaluations = number("evaluations").unwrap_or(0.0);
            let at_target = (text("stop") == "target").then_some(evaluations);
            let reached_at = if column(SUCCESS).is_some() { number(SUCCESS) } else { at_target };
            table.rows.push(Row {
                setting,
                best: number(HYPERVOLUME).or(number("best")),
                evaluations,
                reached_at,
                folder: folder.join(text("run")),
            });
        }
        table.has_fronts = column(HYPERVOLUME).is_some();
        if table.has_fronts {
            table.goal = Goal::Maximize;
        } else if let Some(first) = table.rows.first() {
            table.goal = RunResult::read(&first.folder)?.map_or(table.goal, |result| result.goal);
        }
        Ok(table)
    }

    /// The table of separate runs and sweeps, whose paths are the keys in which their configs differ.
    fn gather(folders: &[PathBuf]) -> Result<Self> {
        let mut runs = Vec::new();
        for given in folders {
            let listed = Self::is_in(given).then(|| Self::read(given)).transpose()?;
            for folder in listed
                .map_or(vec![given.clone()], |t| t.rows.into_iter().map(|row| row.folder).collect())
            {
                let mut keys = BTreeMap::new();
                flatten("", Folder::document(&folder)?.given(), &mut keys);
                let Some(result) = RunResult::read(&folder)? else {
                    refuse!("the run in {} has not ended", folder.display())
                };
                runs.push((
                    folder,
                    keys,
                    RunResult { optima: result.optima.into_iter().take(1).collect(), ..result },
                ));
            }
        }
        let mut paths: Vec<String> = runs.iter().flat_map(|run| run.1.keys().cloned()).collect();
        paths.sort();
        paths.dedup();
        paths.retain(|path| {
            path != "seed" && runs.iter().any(|run| run.1.get(path) != runs[0].1.get(path))
        });
        let goals = |result: &RunResult| {
            (result.goal, Vec::from_iter(result.objectives.iter().map(|own| own.goal)))
        };
        if let Some((folder, ..)) = runs.iter().find(|run| goals(&run.2) != goals(&runs[0].2)) {
            refuse!(
                "{} has the opposite goal to the first run, or other objectives, so they cannot be compared",
                folder.display()
            );
        }
        let has_fronts = runs.first().is_some_and(|run| !run.2.objectives.is_empty());
        let mut volumes =
            hypervolumes(runs.iter().map(|run| &run.2).filter(|_| has_fronts)).into_iter();
        let goal = runs.first().filter(|_| !has_fronts).map_or(Goal::Maximize, |run| run.2.goal);
        let mut table = Self { paths, goal, has_fronts, ..Self::default() };
        for (folder, keys, result) in runs {
            let setting = table.place(
                table
                    .paths
                    .iter()
                    .map(|path| keys.get(path).map_or("default", |v| v).into())
                    .collect(),
            );
            let reached_at =
                result.success_at.or((result.stop == Stop::Target).then_some(result.evaluations));
            let (best, evaluations) = (volumes.next().or(result.best()), result.evaluations as f64);
            table.rows.push(Row {
                setting,
                best,
                evaluations,
                reached_at: reached_at.map(|at| at as f64),
                folder,
            });
        }
        Ok(table)
    }

    fn place(&mut self, cells: Vec<String>) -> usize {
        *self.places.entry(cells).or_insert_with_key(|cells| {
            self.settings.push(cells.clone());
            self.settings.len() - 1
        })
    }

    /// The best settings, as a header and rows of cells for people to read.
    pub fn summary(&self) -> Vec<Vec<String>> {
        const MOST_SHOWN: usize = 20;
        let groups = self.ranking();
        let with_success = groups.iter().any(|group| group.successes > 0);
        let success = ["success", "evaluations to it"].into_iter().filter(|_| with_success);
        let figures = ["runs", if self.has_fronts { "median hypervolume" } else { "median best" }]
            .into_iter()
            .chain(success)
            .chain(["evaluations"]);
        let header =
            ["rank"].into_iter().chain(self.paths.iter().map(String::as_str)).chain(figures);
        let mut rows = vec![header.map(String::from).collect()];
        let figure =
            |figure: Option<f64>| figure.map_or("-".into(), |figure| text::rounded(figure, 9));
        for (rank, group) in groups.iter().enumerate().take(MOST_SHOWN) {
            let mut row = vec![(rank + 1).to_string()];
            row.extend(
                self.settings[group.setting]
                    .iter()
                    .map(|cell| if cell.is_empty() { "-" } else { cell }.into()),
            );
            row.extend([group.runs.to_string(), figure(group.best)]);
            if with_success {
                row.extend([
                    format!("{}%", 100 * group.successes / group.runs),
                    figure(group.reached_at),
                ]);
            }
            row.push(figure(Some(group.evaluations)));
            rows.push(row);
        }
        rows.extend((groups.len() > MOST_SHOWN).then(|| vec!["...".into()]));
        rows
    }

    pub fn label(&self, setting: usize) -> String {
        let set =
            self.paths.iter().zip(&self.settings[setting]).filter(|(_, cell)| !cell.is_empty());
        let label = set.map(|(path, cell)| format!("{path}={cell}")).collect::<Vec<_>>().join(" ");
        if label.is_empty() { "as given".into() } else { label }
    }

    /// The settings, best first: by median result, then success rate, then evaluations to success.
    pub fn ranking(&self) -> Vec<Group> {
        let mut members = vec![Vec::new(); self.settings.len()];
        self.rows.iter().for_each(|row| members[row.setting].push(row));
        let minimized =
            |best: Option<f64>| best.map_or(f64::INFINITY, |best| self.goal.orient(best));
        let group = |(setting, rows): (usize, &Vec<&Row>)| Group {
            setting,
            runs: rows.len(),
            best: median(rows.iter().map(|row| minimized(row.best)))
                .map(|best| self.goal.orient(best)),
            successes: rows.iter().filter(|row| row.reached_at.is_some()).count(),
            reached_at: median(rows.iter().filter_map(|row| row.reached_at)),
            evaluations: median(rows.iter().map(|row| row.evaluations)).unwrap_or(0.0),
        };
        let mut groups: Vec<Group> = members.iter().enumerate().map(group).collect();
        // Medians that differ only by rounding leave the order to the other figures.
        let key = |group: &Group| {
            let result = text::rounded(minimized(group.best), 9).parse().unwrap_or(f64::INFINITY);
            [
                result,
                -(group.successes as f64) / group.runs as f64,
                group.reached_at.unwrap_or(group.evaluations),
            ]
        };
        groups.sort_by(|a, b| key(a).partial_cmp(&key(b)).unwrap_or(std::cmp::Ordering::Equal));
        groups
    }
}
