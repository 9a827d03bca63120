//! Runs calls side by side, on one thread that waits on all their pipes at once.

use std::ffi::OsString;
use std::fs;
use std::io::Read;
use std::os::unix::net::UnixStream;
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::ExitStatus;
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use signal_hook::consts::{SIGCHLD, SIGHUP, SIGINT, SIGKILL, SIGTERM};

use super::command::{POINT_FILE, Template, words};
use super::process::{Group, Process};
use super::{Program, ReplyFormat};
use crate::problem::{Call, Outputs, Space};
use crate::{AtPath, Error, Result};

/// The longest wait before the caller gets to see Ctrl-C and the clock.
const GLANCE: Duration = Duration::from_millis(50);
/// A shutdown may reach a call before it reaches us. For this long, such a death is not yet a failure.
const SHUTDOWN_LAG: Duration = Duration::from_millis(500);
/// After this long without any reply, a persistent worker is probably not flushing.
const STALL: Duration = Duration::from_secs(3);
const FLUSH_HINT: &str = "a persistent worker must flush after each reply: \
                          in Python, print(value, flush=True)";

#[derive(Clone, Debug, Default)]
pub struct Failure {
    pub cause: String,
    pub timed_out: bool,
    /// The end of its standard error.
    pub errors: String,
}

impl std::fmt::Display for Failure {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        let heading = if self.errors.is_empty() { "" } else { "\nstandard error: " };
        write!(formatter, "{}{heading}{}", self.cause, self.errors)
    }
}

/// A call that has ended.
pub struct Finished {
    pub number: u64,
    pub point: Vec<f64>,
    pub result: Result<Outputs, Failure>,
}

struct Job {
    number: u64,
    point: Vec<f64>,
    started: Instant,
    /// A failure that counts from this moment, unless the run is interrupted first.
    failing: Option<(Instant, Failure)>,
}

/// The group is dropped first, so that a launcher gets its SIGTERM.
#[derive(Default)]
struct Worker {
    group: Option<Group>,
    process: Option<Process>,
    job: Option<Job>,
    folder: Option<PathBuf>,
}

pub struct Workers {
    program: Program,
    space: Space,
    template: Template,
    format: ReplyFormat,
    config_dir: PathBuf,
    work_dir: PathBuf,
    workers: Vec<Worker>,
    /// Ended groups, kept until they have had their time to die.
    dismissed: Vec<(Instant, Worker)>,
    /// Becomes readable when a child exits.
    exits: (UnixStream, signal_hook::SigId),
    buffer: Vec<u8>,
    /// Whether any call of the run has, in this sitting or an earlier one.
    pub has_worked: bool,
    answered: bool,
    hinted: bool,
    last_arguments: Vec<OsString>,
    /// The latest line of values sent to a persistent worker or put in a point file.
    pub last_line: Option<String>,
    /// The latest reply as it was written.
    pub last_read: String,
}

impl Workers {
    /// Private folders are made inside `work_dir`.
    pub fn new(program: &Program, space: &Space, work_dir: &Path) -> Result<Self> {
        let listen = || -> std::io::Result<_> {
            let (reader, writer) = UnixStream::pair()?;
            reader.set_nonblocking(true)?;
            Ok((reader, signal_hook::low_level::pipe::register(SIGCHLD, writer)?))
        };
        Ok(Self {
            template: Template::new(program, space),
            format: ReplyFormat::new(program, space).map_err(Error::Input)?,
            config_dir: program.start_folder()?,
            has_worked: false,
            work_dir: std::path::absolute(work_dir).at(work_dir)?,
            workers: (0..program.workers.unwrap_or(1)).map(|_| Worker::default()).collect(),
            dismissed: Vec::new(),
            exits: listen()
                .map_err(|error| Error::Other(format!("cannot watch children: {error}")))?,
            buffer: vec![0; 1 << 16],
            answered: false,
            hinted: false,
            last_arguments: Vec::new(),
            last_line: None,
            last_read: String::new(),
            program: program.clone(),
            space: space.clone(),
        })
    }

    /// The latest command, quoted for a shell.
    pub fn last_command(&self) -> String {
        shell_words::join(self.last_arguments.iter().map(|word| word.to_string_lossy()))
    }

    pub fn has_room(&self) -> bool {
        self.workers.iter().any(|worker| worker.job.is_none())
    }

    /// Advice for the user, once.
    pub fn hint(&mut self) -> Option<String> {
        let stalled = self.program.persistent
            && !self.answered
            && !self.hinted
            && self.workers.iter().flat_map(|w| &w.job).any(|job| job.started.elapsed() > STALL);
        self.hinted |= stalled;
        stalled.then(|| format!("no reply yet; {FLUSH_HINT}"))
    }

    /// Needs [`Self::has_room`].
    pub fn start(&mut self, call: &Call) -> Result<()> {
        let Some(index) = self.workers.iter().position(|w| w.job.is_none()) else { return Ok(()) };
        let words = words(&self.space, &call.point);
        let line = words.join(" ") + "\n";
        if let Some(process) = &mut self.workers[index].process {
            // A line that nobody asked for would be taken for this call's reply.
            process.output.drain(&mut self.buffer);
            process.errors.clear();
            if !process.output.bytes.trim_ascii().is_empty() {
                self.dismiss(index);
            }
        }
        let job = Job {
            number: call.number,
            point: call.point.clone(),
            started: Instant::now(),
            failing: None,
        };
        self.workers[index].job = Some(job);
        if self.workers[index].process.is_none() {
            self.launch(index, call.number, &words, &line)?;
        }
        if let Some(process) =
            self.workers[index].process.as_mut().filter(|_| self.program.persistent)
        {
            process.send(line.as_bytes());
        }
        self.last_line =
            (self.program.persistent || self.template.has_point_file()).then_some(line);
        Ok(())
    }

    fn launch(&mut self, index: usize, number: u64, words: &[String], line: &str) -> Result<()> {
        let (worker, program) = (&mut self.workers[index], &self.program);
        let folder = self.work_dir.join(number.to_string());
        if program.isolate || self.template.needs_folder() {
            // An interrupted attempt at this call may have left files.
            let _ = fs::remove_dir_all(&folder);
            fs::create_dir_all(&folder).at(&folder)?;
            worker.folder = Some(folder.clone());
        }
        if self.template.has_point_file() {
            fs::write(folder.join(POINT_FILE), line).at(&folder)?;
        }
        let group = match worker.group.take() {
            Some(group) => group,
            None => Group::start(!program.launcher.is_empty()).at(Path::new("/bin/sh"))?,
        };
        let arguments = self.template.fill(words, &self.config_dir, &folder);

        let start_in = if program.isolate { &folder } else { &self.config_dir };
        let reply_bytes = (1 << 16) + 64 * self.format.numbers();
        let started = Process::start(&arguments, start_in, &group, program.persistent, reply_bytes);
        worker.group = Some(group);
        match started {
            Ok(process) => worker.process = Some(process),
            // The fault is not the point's, so it must not be remembered as failed.
            Err(error) if self.has_worked => {
                return Err(Error::Other(format!(
                    "cannot start {}: {error}",
                    arguments[0].display()
                )));
            }
            Err(error) => self.fail(
                index,
                format!("cannot start {}: {error}", arguments[0].display()),
                Duration::ZERO,
            ),
        }
        self.last_arguments = arguments;
        Ok(())
    }

    /// Ends a worker's process and all that it started.
    fn dismiss(&mut self, index: usize) {
        let worker = &mut self.workers[index];
        let mut ended = Worker {
            group: worker.group.take(),
            process: worker.process.take(),
            job: None,
            folder: None,
        };
        ended.group.iter_mut().for_each(Group::dismiss);
        if !self.program.launcher.is_empty() {
            self.dismissed.push((Instant::now() + Duration::from_secs(1), ended));
        }
    }

    fn fail(&mut self, index: usize, cause: String, lag: Duration) {
        let worker = &mut self.workers[index];
        worker.process.iter_mut().for_each(|process| process.errors.drain(&mut self.buffer));
        let errors = worker.process.as_ref().map(Process::end_of_errors).unwrap_or_default();
        if let Some(job) = worker.job.as_mut().filter(|job| job.failing.is_none()) {
            job.failing = Some((Instant::now() + lag, Failure { cause, timed_out: false, errors }));
        }
    }

    /// Waits briefly for calls to end. A failure is reported only by a later call of this, so that
    /// the caller can first see whether the run is being shut down.
    pub fn collect(&mut self) -> Vec<Finished> {
        let now = Instant::now();
        self.dismissed.retain(|(until, _)| now < *until);
        let mut finished = Vec::new();
        for worker in &mut self.workers {
            if let Some(Job { number, point, failing: Some((_, failure)), .. }) =
                worker.job.take_if(|job| job.failing.as_ref().is_some_and(|(at, _)| *at <= now))
            {
                finished.push(Finished { number, point, result: Err(failure) });
            }
        }
        if !finished.is_empty() {
            return finished;
        }
        let (ready, some_exited) = self.wait(now);
        for (index, ready) in ready.into_iter().enumerate() {
            let Some(process) = &mut self.workers[index].process else { continue };
            let status = some_exited.then(|| process.exit_status()).flatten();
            for (tail, ready) in [&mut process.output, &mut process.errors].into_iter().zip(ready) {
                if ready || status.is_some() {
                    tail.drain(&mut self.buffer);
                }
            }
            process.send(&[]);
            finished.extend(self.read_reply(index, status));
            self.enforce_timeout(index);
        }
        finished
    }

    fn deadline(&self, job: &Job) -> Option<Instant> {
        let timeout =
            self.program.timeout.map(|seconds| job.started + Duration::from_secs_f64(seconds));
        job.failing.as_ref().map(|(at, _)| *at).or(timeout)
    }

    /// Which pipes of each worker are ready, and whether any child has exited.
    fn wait(&mut self, now: Instant) -> (Vec<[bool; 3]>, bool) {
        let deadlines =
            self.workers.iter().filter_map(|worker| self.deadline(worker.job.as_ref()?));
        let patience =
            deadlines.fold(GLANCE, |least, at| least.min(at.saturating_duration_since(now)));
        let (mut pipes, mut owners) = (vec![PollFd::new(&self.exits.0, PollFlags::IN)], Vec::new());
        for (index, worker) in self.workers.iter().enumerate() {
            for (which, pipe) in worker.process.iter().flat_map(Process::pipes).enumerate() {
                owners.extend(pipe.is_some().then_some((index, which)));
                pipes.extend(pipe);
            }
        }
        // A signal ends the wait early, which is what we want.
        let _ = poll(&mut pipes, Timespec::try_from(patience).ok().as_ref());
        let mut ready = vec![[false; 3]; self.workers.len()];
        for (pipe, (index, which)) in pipes[1..].iter().zip(owners) {
            ready[index][which] = !pipe.revents().is_empty();
        }
        let exited =
            !pipes[0].revents().is_empty() && (&self.exits.0).read(&mut self.buffer).is_ok();
        (ready, exited)
    }

    fn read_reply(&mut self, index: usize, status: Option<ExitStatus>) -> Option<Finished> {
        let persistent = self.program.persistent;
        let busy = self.workers[index].job.as_ref().is_some_and(|job| job.failing.is_none());
        let output = &mut self.workers[index].process.as_mut()?.output;
        let has_line = output.bytes.trim_ascii_start().contains(&b'\n');
        if status.is_none() && !(persistent && (has_line || output.cut)) {
            return None;
        }
        let text = String::from_utf8_lossy(output.bytes.trim_ascii()).into_owned();
        let (earlier, line) = text.rsplit_once('\n').unwrap_or(("", &text));
        let reply =
            match status.filter(|status| if persistent { !has_line } else { !status.success() }) {
                Some(status) if line.is_empty() => Err(format!("the program ended with {status}")),
                Some(status) => Err(format!(
                    "the program ended with {status}, after: {}",
                    &line[..line.floor_char_boundary(200)]
                )),
                None if output.cut && earlier.is_empty() => Err("the reply is far too long".into()),
                None if persistent && !earlier.is_empty() => {
                    Err("the worker wrote more than one line".into())
                }
                None if line.is_empty() => Err("the program printed nothing".into()),
                None => self.format.read(line.trim()),
            };
        output.clear();
        line.clone_into(&mut self.last_read);
        let healthy = reply.is_ok() && busy;
        self.answered |= healthy;
        self.has_worked |= healthy;
        let finite = |reply: &Outputs| reply.numbers().all(f64::is_finite);
        let mut finished = None;
        match reply {
            Ok(reply) if finite(&reply) => {
                let job = self.workers[index].job.take_if(|_| busy);
                finished = job.map(|job| Finished {
                    number: job.number,
                    point: job.point,
                    result: Ok(reply),
                });
            }
            Ok(_) => self.fail(
                index,
                format!("the reply is not finite: {}", self.last_read),
                Duration::ZERO,
            ),
            Err(cause) => self.fail(index, cause, self.lag(status)),
        }
        if !healthy || (persistent && status.is_some()) {
            self.dismiss(index);
        } else if !persistent {
            self.workers[index].process = None;
            self.tidy(index, finished.is_some());
        }
        finished
    }

    /// How long to doubt a failure: a call that was ended from outside may be part of a shutdown.
    fn lag(&self, status: Option<ExitStatus>) -> Duration {
        let signal =
            status.and_then(|status| status.signal().or(status.code().map(|code| code - 128)));
        let launched =
            status.is_some_and(|status| !status.success()) && !self.program.launcher.is_empty();
        let ended = launched || matches!(signal, Some(SIGHUP | SIGINT | SIGKILL | SIGTERM));
        if ended { SHUTDOWN_LAG } else { Duration::ZERO }
    }

    fn tidy(&mut self, index: usize, worked: bool) {
        if let Some(folder) =
            self.workers[index].folder.take().filter(|_| worked && !self.program.keep)
        {
            let _ = fs::remove_dir_all(folder);
        }
    }

    fn enforce_timeout(&mut self, index: usize) {
        let running = self.workers[index].job.as_ref().filter(|job| job.failing.is_none());
        if running.and_then(|job| self.deadline(job)).is_none_or(|at| Instant::now() < at) {
            return;
        }
        let mut cause = format!("no reply within {} s", self.program.timeout.unwrap_or_default());
        if self.program.persistent && !self.answered {
            cause = format!("{cause}; {FLUSH_HINT}");
        }
        self.fail(index, cause, Duration::ZERO);
        if let Some((_, failure)) =
            self.workers[index].job.as_mut().and_then(|job| job.failing.as_mut())
        {
            failure.timed_out = true;
        }
        self.dismiss(index);
    }

    /// Gives idle persistent workers a moment to see the end of their input and finish their files.
    /// Fails if one then turns out to have been a reply ahead.
    pub fn finish(&mut self) -> Result<()> {
        let idle = self.workers.iter_mut().filter(|worker| worker.job.is_none());
        let mut idle: Vec<&mut Process> =
            idle.filter_map(|worker| worker.process.as_mut()).collect();
        idle.iter_mut().for_each(|process| process.close_input());
        let until = Instant::now() + Duration::from_secs(1);
        while Instant::now() < until
            && idle.iter_mut().any(|process| process.exit_status().is_none())
        {
            std::thread::sleep(Duration::from_millis(1));
        }
        for process in idle {
            process.output.drain(&mut self.buffer);
            if String::from_utf8_lossy(&process.output.bytes)
                .lines()
                .any(|line| self.format.read(line).is_ok())
            {
                let cause = "a persistent worker wrote more replies than it was sent points";
                return Err(Error::Other(format!(
                    "{cause}, so values may belong to other points; send all else to standard error"
                )));
            }
        }
        Ok(())
    }
}

impl Drop for Workers {
    fn drop(&mut self) {
        signal_hook::low_level::unregister(self.exits.1);
        self.workers.iter_mut().flat_map(|worker| &mut worker.group).for_each(Group::dismiss);
        let _ = fs::remove_dir(&self.work_dir);
    }
}
