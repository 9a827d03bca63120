//! One worker: its process, the call that it is busy with, and what that call comes to.

use std::ffi::OsString;
use std::fs;
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::ExitStatus;
use std::time::{Duration, Instant};

use signal_hook::consts::{SIGHUP, SIGINT, SIGKILL, SIGTERM, SIGUSR1, SIGUSR2, SIGXCPU};

use super::command::{Filling, POINT_FILE, Template, words};
use super::patterns::Match;
use super::process::{Group, Process};
use super::{Failure, Finished, Simulator};
use crate::problem::{Outputs, Space};
use crate::{AtPath, Error, Result};

/// A shutdown may reach a call before it reaches us. For this long, such a death is not yet a failure.
const SHUTDOWN_LAG: Duration = Duration::from_millis(500);
/// Printed on the node when `srun` has got its step, from which moment the time-out counts.
const STEP_BEGAN: &str = "deepigen: the step began";
/// Standard output is searched for patterns, and dropped, once it is this long.
const SCANNED_BYTES: usize = 1 << 20;
pub const FLUSH_HINT: &str = "a persistent worker must flush after each reply: \
                          in Python, print(value, flush=True)";

/// What all workers share.
pub struct Setup<'a> {
    pub simulator: &'a Simulator,
    pub space: &'a Space,
    pub template: Template,
    pub config_dir: PathBuf,
    pub work_dir: PathBuf,
    pub seed: u64,
    /// Whether any call of the run has, in this sitting or an earlier one.
    pub has_worked: bool,
    /// Whether any has in this sitting.
    pub has_replied: bool,
    pub transcript: Transcript,
    pub buffer: Vec<u8>,
}

/// What was last sent and read, for people.
#[derive(Default)]
pub struct Transcript {
    arguments: Vec<OsString>,
    /// The values sent to a persistent worker or put in a point file.
    pub line: Option<String>,
    pub reply: String,
    matches: Vec<Option<Match>>,
}

impl Transcript {
    /// Quoted for a shell.
    pub fn command(&self) -> String {
        shell_words::join(self.arguments.iter().map(|word| word.to_string_lossy()))
    }

    /// What each pattern matched.
    pub fn matches(&self) -> impl Iterator<Item = Option<&str>> {
        self.matches.iter().map(|found| found.as_ref().map(|found| found.whole.as_str()))
    }
}

impl Setup<'_> {
    /// Does `work` with what the placeholders stand for in a call.
    pub fn filled<T>(&self, number: u64, point: &[f64], work: impl FnOnce(&Filling) -> T) -> T {
        /// Many generators take only positive 32-bit seeds. This prime is their count.
        const SEEDS: u64 = (1 << 31) - 1;
        /// Consecutive calls are so far apart, and so no two calls of a run share a seed.
        const STRIDE: u64 = 950_706_376;
        let first = u64::from(crc32fast::hash(&self.seed.to_le_bytes()));
        let seed = 1 + ((first + number % SEEDS * STRIDE) % SEEDS) as u32;
        let (words, work_dir) =
            (&words(self.space, point), &self.work_dir.join(number.to_string()));
        work(&Filling { words, seed, config_dir: &self.config_dir, work_dir })
    }

    fn waits_for_step(&self) -> bool {
        self.simulator
            .program
            .launcher
            .first()
            .is_some_and(|word| Path::new(word).ends_with("srun"))
    }
}

pub struct RunningCall {
    number: u64,
    point: Vec<f64>,
    pub started: Instant,
    /// A failure that counts from this moment, unless the run is interrupted first.
    failing: Option<(Instant, Failure)>,
}

/// The calls that one persistent process has answered, and the last reply that it gave.
#[derive(Default)]
pub struct Answered {
    pub numbers: Vec<u64>,
    pub last: Option<(Vec<f64>, Outputs)>,
}

/// The group is dropped first, so that a launcher gets its SIGTERM.
#[derive(Default)]
pub struct Worker {
    group: Option<Group>,
    pub process: Option<Process>,
    pub job: Option<RunningCall>,
    folder: Option<PathBuf>,
    matches: Vec<Option<Match>>,
    is_waiting_for_step: bool,
    pub answered: Answered,
    /// Those of a process that wrote a reply too many, and so may have been out of step.
    pub doubted: Option<Answered>,
    /// Ended groups, kept until they have had their time to die.
    dismissed: Vec<(Instant, Option<Group>, Option<Process>)>,
}

impl Worker {
    pub fn start(&mut self, setup: &mut Setup, number: u64, point: &[f64]) -> Result<()> {
        if self.has_spare_output(setup) {
            self.doubt(setup);
            self.dismiss(setup);
        }
        self.job = Some(RunningCall {
            number,
            point: point.into(),
            started: Instant::now(),
            failing: None,
        });
        let Simulator { program, patterns, .. } = setup.simulator;
        if self.process.is_none() {
            self.launch(setup, number, point)?;
        } else if !patterns.is_empty() {
            self.folders(setup).iter().for_each(|folder| patterns.outdate_files(folder));
        }
        let line = (program.persistent || setup.template.has_point_file())
            .then(|| words(setup.space, point).join(" ") + "\n");
        if let Some((process, line)) =
            self.process.as_mut().zip(line.as_ref()).filter(|_| program.persistent)
        {
            process.errors.clear();
            process.send(line.as_bytes());
        }
        setup.transcript.line = line;
        Ok(())
    }

    /// Whether a persistent process has written what nobody asked for.
    pub fn has_spare_output(&mut self, setup: &mut Setup) -> bool {
        self.process.as_mut().is_some_and(|process| {
            process.output.drain(&mut setup.buffer);
            !process.output.bytes.trim_ascii().is_empty()
        })
    }

    /// Casts doubt on the process's replies, if what it wrote beyond so many holds another.
    fn doubt_beyond(&mut self, setup: &Setup, due: usize) {
        let text =
            self.process.as_ref().map(|process| String::from_utf8_lossy(&process.output.bytes));
        let replies = text
            .iter()
            .flat_map(|text| text.lines())
            .filter(|line| setup.simulator.readout.read(line).is_ok());
        if replies.count() > due && self.answered.last.is_some() {
            self.doubted = Some(std::mem::take(&mut self.answered));
        }
    }

    pub fn doubt(&mut self, setup: &Setup) {
        self.doubt_beyond(setup, 0);
    }

    /// Where the call may have written its files.
    fn folders<'a>(&'a self, setup: &'a Setup) -> Vec<&'a Path> {
        let shared =
            setup.simulator.program.reads_start_folder().then_some(setup.config_dir.as_path());
        self.folder.as_deref().into_iter().chain(shared).collect()
    }

    fn launch(&mut self, setup: &mut Setup, number: u64, point: &[f64]) -> Result<()> {
        let Simulator { program, decks, patterns, readout, .. } = setup.simulator;
        let arguments = setup.filled(number, point, |filling| -> Result<_> {
            let folder = filling.work_dir;
            if program.is_isolated() || setup.template.needs_folder() {
                // An interrupted attempt at this call may have left files.
                let _ = fs::remove_dir_all(folder);
                fs::create_dir_all(folder).at(folder)?;
                self.folder = Some(folder.into());
            }
            if setup.template.has_point_file() {
                fs::write(folder.join(POINT_FILE), filling.words.join(" ") + "\n").at(folder)?;
            }
            decks.iter().try_for_each(|deck| deck.write(filling))?;
            Ok(setup.template.fill(filling))
        })?;
        if program.reads_start_folder() {
            patterns.outdate_files(&setup.config_dir);
        }
        let group = match self.group.take() {
            Some(group) => group,
            None => Group::start(!program.launcher.is_empty()).at(Path::new("/bin/sh"))?,
        };
        let mut command = arguments.clone();
        self.is_waiting_for_step = program.timeout.is_some() && setup.waits_for_step();
        if self.is_waiting_for_step {
            let announcing =
                ["/bin/sh", "-c", &format!("echo '{STEP_BEGAN}' >&2; exec \"$@\""), "sh"]
                    .map(OsString::from);
            command.splice(program.launcher.len()..program.launcher.len(), announcing);
        }
        let start_in =
            self.folder.as_ref().filter(|_| program.is_isolated()).unwrap_or(&setup.config_dir);
        let kept_bytes = (1 << 16)
            + 64 * readout.format.numbers()
            + if patterns.is_empty() { 0 } else { 4 * SCANNED_BYTES };
        let started = Process::start(&command, start_in, &group, program.persistent, kept_bytes);
        (self.group, self.answered) = (Some(group), Answered::default());
        match started.map_err(|error| format!("cannot start {}: {error}", arguments[0].display())) {
            Ok(process) => self.process = Some(process),
            // The fault is not the point's, so it must not be remembered as failed.
            Err(cause) if setup.has_worked => return Err(Error::Other(cause)),
            Err(cause) => self.fail(setup, cause.into(), Duration::ZERO),
        }
        setup.transcript.arguments = arguments;
        Ok(())
    }

    /// Ends the process and all that it started.
    pub fn dismiss(&mut self, setup: &Setup) {
        let (mut group, process) = (self.group.take(), self.process.take());
        group.iter_mut().for_each(Group::dismiss);
        if setup.simulator.program.launcher.is_empty() {
            drop(group);
        } else {
            self.dismissed.push((Instant::now() + Duration::from_secs(1), group, process));
        }
        self.matches.clear();
    }

    /// Starts ending the group, without waiting.
    pub fn release(&mut self) {
        self.group.iter_mut().for_each(Group::dismiss);
    }

    fn fail(&mut self, setup: &mut Setup, failure: Failure, lag: Duration) {
        self.process.iter_mut().for_each(|process| process.errors.drain(&mut setup.buffer));
        let errors = self.process.as_ref().map(Process::end_of_errors).unwrap_or_default();
        let errors = errors.replace(STEP_BEGAN, "").trim().into();
        if let Some(job) = self.job.as_mut().filter(|job| job.failing.is_none()) {
            job.failing = Some((Instant::now() + lag, Failure { errors, ..failure }));
        }
    }

    /// A failure whose time has come.
    pub fn take_failure(&mut self, now: Instant) -> Option<Finished> {
        self.dismissed.retain(|(until, ..)| now < *until);
        let job = self.job.take_if(|job| job.failing.as_ref().is_some_and(|(at, _)| *at <= now))?;
        Some(Finished { number: job.number, point: job.point, result: Err(job.failing?.1) })
    }

    pub fn deadline(&self, setup: &Setup) -> Option<Instant> {
        let (job, timeout) = (self.job.as_ref()?, setup.simulator.program.timeout);
        let timeout = timeout.filter(|_| !self.is_waiting_for_step);
        job.failing
            .as_ref()
            .map(|(at, _)| *at)
            .or(timeout.map(|seconds| job.started + Duration::from_secs_f64(seconds)))
    }

    /// Takes what has arrived on the pipes that are `ready`, and sees whether the call has ended.
    pub fn attend(
        &mut self,
        setup: &mut Setup,
        ready: [bool; 3],
        child_changed: bool,
    ) -> Result<Option<Finished>> {
        let Some(process) = &mut self.process else { return Ok(None) };
        let status = child_changed.then(|| process.exit_status()).flatten();
        let wants_terminal = child_changed && status.is_none() && process.wants_terminal();
        for (tail, ready) in [&mut process.output, &mut process.errors].into_iter().zip(ready) {
            if ready || status.is_some() {
                tail.drain(&mut setup.buffer);
            }
        }
        process.send(&[]);
        if self.is_waiting_for_step
            && (process.errors.cut
                || String::from_utf8_lossy(&process.errors.bytes).contains(STEP_BEGAN))
        {
            self.is_waiting_for_step = false;
            self.job.iter_mut().for_each(|job| job.started = Instant::now());
        }
        let Simulator { program, patterns, .. } = setup.simulator;
        let output = &mut process.output;
        if !patterns.is_empty() && output.bytes.len() > SCANNED_BYTES {
            let line_end = |before: usize| {
                output.bytes[..before].iter().rposition(|&byte| byte == b'\n').unwrap_or(0)
            };
            patterns.scan(&output.bytes[..line_end(output.bytes.len())], &mut self.matches);
            // What is kept lets a match of several lines span the cut.
            output.bytes.drain(..line_end(output.bytes.len() - SCANNED_BYTES / 16));
        }
        let has_line =
            program.persistent && (output.cut || output.bytes.trim_ascii_start().contains(&b'\n'));
        let is_running = self.job.as_ref().is_some_and(|job| job.failing.is_none());
        if (status.is_some() || has_line) && !is_running {
            self.doubt(setup);
            self.dismiss(setup);
        } else if !has_line
            && self.answered.last.is_some()
            && status.is_some_and(|status| status.success())
        {
            // A worker that leaves after a reply never saw this call.
            self.dismiss(setup);
            self.job.take().map_or(Ok(()), |job| self.start(setup, job.number, &job.point))?;
        } else if status.is_some() || has_line {
            return Ok(self.end_call(setup, status.filter(|_| !has_line), status.is_some()));
        } else if wants_terminal {
            let cause =
                "the program wants the terminal, as for a password, but calls run unattended";
            self.fail(setup, cause.to_owned().into(), Duration::ZERO);
            self.dismiss(setup);
        }
        Ok(None)
    }

    /// `status` is that of a process whose end is what ends the call.
    fn read_reply(
        &mut self,
        setup: &mut Setup,
        status: Option<ExitStatus>,
    ) -> Result<Outputs, String> {
        let Simulator { program, patterns, readout, .. } = setup.simulator;
        let mut matches = std::mem::take(&mut self.matches);
        let output = &self.process.as_ref().ok_or("the program is gone")?.output;
        patterns.scan(&output.bytes, &mut matches);
        patterns.scan_files(&self.folders(setup), &mut matches);
        let text = String::from_utf8_lossy(output.bytes.trim_ascii());
        let (earlier, line) = text.rsplit_once('\n').unwrap_or(("", &text));
        let shown = &line[..line.floor_char_boundary(200)];
        let named = patterns.outputs(&matches, |name| readout.needs(name));
        line.clone_into(&mut setup.transcript.reply);
        setup.transcript.matches = matches;
        match status.filter(|status| program.persistent || !status.success()) {
            Some(status) if line.is_empty() => {
                return Err(format!("the program ended with {status}"));
            }
            Some(status) => return Err(format!("the program ended with {status}, after: {shown}")),
            None if program.persistent && !earlier.is_empty() => {
                self.doubt_beyond(setup, 1);
                return Err("the worker wrote more than one line".into());
            }
            None => {}
        }
        let named = named?;
        let mut reply = match patterns.is_empty() || readout.needs_line(&named) {
            true if line.is_empty() => return Err("the program printed nothing".into()),
            true if output.cut && earlier.is_empty() => {
                return Err("the reply is far too long".into());
            }
            true => readout.read(&text)?,
            false => Outputs::default(),
        };
        reply.named.splice(0..0, named);
        Ok(reply)
    }

    fn end_call(
        &mut self,
        setup: &mut Setup,
        status: Option<ExitStatus>,
        has_exited: bool,
    ) -> Option<Finished> {
        let Simulator { program, readout, .. } = setup.simulator;
        let reply = self.read_reply(setup, status);
        self.process.iter_mut().for_each(|process| process.output.clear());
        let is_healthy = reply.is_ok();
        setup.has_replied |= is_healthy;
        setup.has_worked |= is_healthy;
        let point = &self.job.as_ref()?.point;
        let finished = match reply.and_then(|reply| readout.complete(point, reply)) {
            Ok(reply) => self.job.take().map(|RunningCall { number, point, .. }| {
                if program.persistent {
                    self.answered.numbers.push(number);
                    self.answered.last = Some((point.clone(), reply.clone()));
                }
                Finished { number, point, result: Ok(reply) }
            }),
            Err(cause) => {
                self.fail(setup, cause.into(), lag(status, !program.launcher.is_empty()));
                None
            }
        };
        if !is_healthy || (program.persistent && has_exited) {
            self.dismiss(setup);
        } else if !program.persistent {
            self.process = None;
            if let Some(folder) = self.folder.take().filter(|_| finished.is_some() && !program.keep)
            {
                let _ = fs::remove_dir_all(folder);
            }
        }
        finished
    }

    pub fn enforce_timeout(&mut self, setup: &mut Setup, now: Instant) {
        let is_running = self.job.as_ref().is_some_and(|job| job.failing.is_none());
        if !is_running || self.deadline(setup).is_none_or(|at| now < at) {
            return;
        }
        let program = &setup.simulator.program;
        let mut cause = format!("no reply within {} s", program.timeout.unwrap_or_default());
        if program.persistent && !setup.has_replied {
            cause = format!("{cause}; {FLUSH_HINT}");
        }
        self.fail(setup, Failure { timed_out: true, ..cause.into() }, Duration::ZERO);
        self.dismiss(setup);
    }
}

/// How long to doubt a failure: a call that was ended from outside may be part of a shutdown.
fn lag(status: Option<ExitStatus>, has_launcher: bool) -> Duration {
    let signal = status.and_then(|status| status.signal().or(status.code().map(|code| code - 128)));
    let is_launchers = has_launcher && status.is_some_and(|status| !status.success());
    let is_signalled =
        matches!(signal, Some(SIGHUP | SIGINT | SIGKILL | SIGTERM | SIGUSR1 | SIGUSR2 | SIGXCPU));
    if is_launchers || is_signalled { SHUTDOWN_LAG } else { Duration::ZERO }
}
