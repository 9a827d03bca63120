//! Runs the binary in a folder of its own.

use std::collections::HashMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Output, Stdio};
use std::time::{Duration, Instant};

use deepigen::config::{Document, Scorer};
use deepigen::formula::{Scratch, Tape};
use proptest::strategy::Strategy;
use proptest::test_runner::{Config, RngSeed, TestRunner};
use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};

pub const BINARY: &str = env!("CARGO_BIN_EXE_deepigen");
pub const HIMMELBLAU: &str = "(x^2 + y - 11)^2 + (x + y^2 - 7)^2";
pub const HIMMELBLAU_MINIMA: [[f64; 2]; 4] = [
    [3.0, 2.0],
    [-2.805118087, 3.131312518],
    [-3.779310253, -3.283185991],
    [3.584428340, -1.848126527],
];

pub fn repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

pub fn bundled(name: &str) -> Value {
    serde_json::from_slice(&fs::read(repository(&format!("configs/{name}.json"))).unwrap()).unwrap()
}

pub fn variables(ranges: &[(&str, f64, f64)]) -> Value {
    ranges.iter().map(|(name, min, max)| json!({"name": name, "min": min, "max": max})).collect()
}

pub fn formula(text: &str, ranges: &[(&str, f64, f64)]) -> Value {
    json!({"objective": {"formula": text}, "variables": variables(ranges)})
}

pub fn himmelblau(text: &str) -> Value {
    formula(text, &[("x", -6.0, 6.0), ("y", -6.0, 6.0)])
}

/// `config` with the keys of `changes` laid over it, at any depth.
pub fn with(mut config: Value, changes: Value) -> Value {
    match changes {
        Value::Object(map) if config.is_object() => {
            map.into_iter()
                .for_each(|(key, value)| config[&key] = with(config[&key].take(), value));
            config
        }
        other => other,
    }
}

pub struct Lab(tempfile::TempDir);

/// A finished command.
#[derive(Debug)]
pub struct Done {
    pub status: i32,
    pub out: String,
    pub errors: String,
}

impl From<Output> for Done {
    fn from(output: Output) -> Self {
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        Self {
            status: output.status.code().unwrap_or(-1),
            out: text(&output.stdout),
            errors: text(&output.stderr),
        }
    }
}

impl Done {
    #[track_caller]
    pub fn exits(self, status: i32) -> Self {
        assert_eq!(self.status, status, "{}\n{}", self.out, self.errors);
        self
    }

    #[track_caller]
    pub fn complains(self, words: &str) -> Self {
        assert!(self.errors.contains(words), "{words:?} is not in:\n{}", self.errors);
        self
    }

    #[track_caller]
    pub fn prints(self, words: &str) -> Self {
        assert!(self.out.contains(words), "{words:?} is not in:\n{}", self.out);
        self
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.out).unwrap_or_else(|_| panic!("{self:?}"))
    }
}

impl Lab {
    pub fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), content).unwrap();
    }

    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap_or_default()
    }

    pub fn table(&self, name: &str) -> Vec<HashMap<String, String>> {
        csv::Reader::from_path(self.path(name)).unwrap().deserialize().map(Result::unwrap).collect()
    }

    /// A table without its times, which are all that may differ between repeats.
    pub fn timeless(&self, name: &str) -> Vec<HashMap<String, String>> {
        let mut rows = self.table(name);
        rows.iter_mut().for_each(|row| drop(row.remove("seconds")));
        rows
    }

    pub fn command(&self, line: &str) -> Command {
        let mut command = Command::new(BINARY);
        command.args(shell_words::split(line).unwrap()).current_dir(self.0.path());
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
        command
    }

    pub fn deepigen(&self, line: &str) -> Done {
        self.command(line).output().unwrap().into()
    }

    /// Runs a shell script that can call `deepigen`.
    pub fn shell(&self, script: &str) -> Done {
        let path = format!(
            "{}:{}",
            Path::new(BINARY).parent().unwrap().display(),
            std::env::var("PATH").unwrap()
        );
        Command::new("sh")
            .args(["-ec", script])
            .env("PATH", path)
            .current_dir(self.0.path())
            .output()
            .unwrap()
            .into()
    }

    /// Saves `config` as c.json, and runs it with `--json` and `flags`.
    pub fn run(&self, config: &Value, flags: &str) -> Done {
        self.write("c.json", config.to_string());
        self.deepigen(&format!("run --config c.json --json {flags}"))
    }

    pub fn lines(&self, name: &str) -> usize {
        self.read(name).lines().count()
    }
}

#[track_caller]
pub fn solve(config: &Value) -> Value {
    Lab::new().run(config, "").exits(0).json()
}

#[track_caller]
pub fn refused(config: &Value, words: &str) {
    Lab::new().run(config, "").exits(2).complains(words);
}

pub fn number(value: &Value) -> f64 {
    value.as_f64().unwrap_or_else(|| panic!("{value} is not a number"))
}

pub fn best(result: &Value) -> Vec<&Value> {
    result["optima"].as_array().unwrap().iter().filter(|optimum| optimum["best"] == true).collect()
}

pub fn coordinates(optimum: &Value) -> Vec<f64> {
    let values = optimum["point"].as_object().unwrap().values();
    values
        .flat_map(|value| value.as_array().map_or(vec![value], |list| list.iter().collect()))
        .map(number)
        .collect()
}

#[track_caller]
pub fn assert_near(found: &Value, expected: f64, tolerance: f64) {
    assert!(
        (number(found) - expected).abs() <= tolerance,
        "{found} is not within {tolerance} of {expected}"
    );
}

/// The optima flagged best are these points, in any order.
#[track_caller]
pub fn assert_best_at<const N: usize>(result: &Value, expected: &[[f64; N]], tolerance: f64) {
    let found: Vec<Vec<f64>> = best(result).into_iter().map(coordinates).collect();
    let holds = |point: &[f64; N]| {
        found.iter().any(|f| f.iter().zip(point).all(|(a, b)| (a - b).abs() <= tolerance))
    };
    assert!(
        found.len() == expected.len() && expected.iter().all(holds),
        "{found:?} against {expected:?}"
    );
}

pub fn timeless(mut result: Value) -> Value {
    result["seconds"].take();
    result
}

/// Waits for something that must happen. The limit only keeps a failure from hanging.
#[track_caller]
pub fn wait_until(mut condition: impl FnMut() -> bool) {
    let start = Instant::now();
    while !condition() {
        assert!(start.elapsed() < Duration::from_secs(120), "it never happened");
        std::thread::sleep(Duration::from_millis(2));
    }
}

pub fn interrupt(child: Child, signal: Signal) -> Done {
    kill_process(Pid::from_child(&child), signal).unwrap();
    child.wait_with_output().unwrap().into()
}

/// Whether the process is gone, or only waits to be reaped.
pub fn is_dead(pid: &str) -> bool {
    let zombie =
        fs::read_to_string(format!("/proc/{pid}/stat")).is_ok_and(|stat| stat.contains(") Z "));
    zombie
        || rustix::process::test_kill_process(Pid::from_raw(pid.parse().unwrap()).unwrap()).is_err()
}

/// A property test. It is seeded and quick, unless `FUZZ_SECONDS` asks it to go on with further seeds.
pub fn fuzz<T: std::fmt::Debug>(inputs: impl Strategy<Value = T>, holds: impl Fn(T)) {
    let (start, seconds) =
        (Instant::now(), std::env::var("FUZZ_SECONDS").map_or(0, |s| s.parse().unwrap()));
    for seed in 0.. {
        let config = Config {
            cases: 300,
            rng_seed: RngSeed::Fixed(seed),
            failure_persistence: None,
            ..Config::default()
        };
        let checked = |input| {
            holds(input);
            Ok(())
        };
        TestRunner::new(config).run(&inputs, checked).unwrap();
        if start.elapsed().as_secs() >= seconds {
            return println!("{} cases", 300 * (seed + 1));
        }
    }
}

pub fn tape_of(config: Value) -> Result<std::sync::Arc<Tape>, String> {
    let job = Document::new(config, Path::new("")).unwrap().build();
    match job.map_err(|error| error.to_string())?.scorer {
        Scorer::Formula(tape) => Ok(tape),
        _ => unreachable!(),
    }
}

pub fn at<const N: usize>(tape: &Tape, point: [f64; N]) -> Vec<f64> {
    tape.evaluate(&[&point], true, &mut Scratch::default()).remove(0)
}
