//! Runs calls side by side, on one thread that waits on all their pipes at once.

use std::io::Read;
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use signal_hook::consts::SIGCHLD;

use super::process::Process;
use super::worker::{Answered, FLUSH_HINT, Setup, Transcript, Worker};
use super::{Caller, Finished, Simulator, Template};
use crate::problem::{Call, Space};
use crate::{AtPath, Error, Result, refuse};

/// The longest wait before the caller gets to see Ctrl-C and the clock.
const GLANCE: Duration = Duration::from_millis(50);
/// After this long without any reply, a persistent worker is probably not flushing.
const STALL: Duration = Duration::from_secs(3);
/// The number of a call that only checks an earlier reply.
const RECHECK: u64 = 0;

pub struct Workers<'a> {
    setup: Setup<'a>,
    workers: Vec<Worker>,
    /// Becomes readable when a child exits or stops.
    exits: (UnixStream, signal_hook::SigId),
    last_look: Instant,
    has_hinted: bool,
    /// The calls whose replies may belong to other points.
    pub out_of_step: Vec<u64>,
}

/// Raises the limit on open files if the workers need that.
fn make_room_for(workers: usize) -> Result<()> {
    /// A worker's pipes, with those of a process that is being ended; and the run's own files.
    const PER_WORKER: u64 = 7;
    const LEAST_PER_WORKER: u64 = 4;
    const BESIDES: u64 = 32;
    let (limit, workers) = (getrlimit(Resource::Nofile), workers as u64);
    let most = limit.maximum.unwrap_or(u64::MAX);
    if LEAST_PER_WORKER * workers + BESIDES > most {
        refuse!(
            "objective.program.workers: {workers} need more open files than the limit of {most}; lower workers, or raise `ulimit -Hn`"
        );
    }
    let wanted = (PER_WORKER * workers + BESIDES).min(most);
    if limit.current.is_some_and(|current| current < wanted) {
        setrlimit(Resource::Nofile, Rlimit { current: Some(wanted), ..limit }).map_err(
            |error| Error::Other(format!("cannot raise the limit on open files: {error}")),
        )?;
    }
    Ok(())
}

impl<'a> Workers<'a> {
    /// Private folders are made inside `work_dir`. `has_worked` says whether an earlier sitting got a reply.
    pub fn new(
        simulator: &'a Simulator,
        space: &'a Space,
        work_dir: &Path,
        seed: u64,
        has_worked: bool,
    ) -> Result<Self> {
        let listen = || -> std::io::Result<_> {
            let (reader, writer) = UnixStream::pair()?;
            reader.set_nonblocking(true)?;
            Ok((reader, signal_hook::low_level::pipe::register(SIGCHLD, writer)?))
        };
        let count = simulator.program.workers.unwrap_or(1);
        make_room_for(count)?;
        let setup = Setup {
            simulator,
            space,
            template: Template::new(&simulator.program, space),
            config_dir: simulator.program.start_folder()?,
            work_dir: std::path::absolute(work_dir).at(work_dir)?,
            seed,
            has_worked,
            has_replied: false,
            transcript: Transcript::default(),
            buffer: vec![0; 1 << 16],
        };
        Ok(Self {
            setup,
            workers: (0..count).map(|_| Worker::default()).collect(),
            exits: listen()
                .map_err(|error| Error::Other(format!("cannot watch children: {error}")))?,
            last_look: Instant::now(),
            has_hinted: false,
            out_of_step: Vec::new(),
        })
    }

    pub fn transcript(&self) -> &Transcript {
        &self.setup.transcript
    }

    /// Each deck as this call gets it.
    pub fn decks(&self, call: &Call) -> Vec<Vec<u8>> {
        let decks = &self.setup.simulator.decks;
        self.setup.filled(call.number, &call.point, |filling| {
            decks.iter().map(|deck| deck.fill(filling)).collect()
        })
    }

    /// Which pipes of each worker are ready, and whether any child has exited or stopped.
    fn wait(&mut self, now: Instant) -> (Vec<[bool; 3]>, bool) {
        let deadlines = self.workers.iter().filter_map(|worker| worker.deadline(&self.setup));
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
        let changed =
            !pipes[0].revents().is_empty() && (&self.exits.0).read(&mut self.setup.buffer).is_ok();
        (ready, changed)
    }

    /// The time now. A long gap since the last look means that the run was suspended, which no call is charged for.
    fn look_at_clock(&mut self) -> Instant {
        const LONGEST_GAP: Duration = GLANCE.saturating_mul(4);
        let now = Instant::now();
        let gap = now - std::mem::replace(&mut self.last_look, now);
        if gap > LONGEST_GAP {
            self.workers
                .iter_mut()
                .flat_map(|worker| &mut worker.job)
                .for_each(|job| job.started = now.min(job.started + gap));
        }
        now
    }

    fn reject(&mut self, doubted: Vec<Answered>) -> Result<()> {
        self.out_of_step.extend(doubted.into_iter().flat_map(|answered| answered.numbers));
        if self.out_of_step.is_empty() {
            return Ok(());
        }
        Err(Error::Other(
            "a persistent worker wrote more replies than it was sent points, so its values may belong to other points and are set aside; \
             send all else to standard error".into(),
        ))
    }

    /// Gives idle persistent workers a moment to see the end of their input and finish their files.
    /// Fails if one then turns out to have been out of step. `may_wait` allows a call to find that out.
    pub fn finish(&mut self, may_wait: impl Fn() -> bool) -> Result<()> {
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
        for worker in self.workers.iter_mut().filter(|worker| worker.job.is_none()) {
            if worker.has_spare_output(&mut self.setup) {
                worker.doubt(&self.setup);
            }
            worker.dismiss(&self.setup);
        }
        while self.workers.iter().any(|worker| worker.doubted.is_some()) && may_wait() {
            self.collect()?;
        }
        let doubted = self.workers.iter_mut().filter_map(|worker| worker.doubted.take()).collect();
        self.reject(doubted)
    }
}

fn is_free(worker: &Worker) -> bool {
    worker.job.is_none() && worker.doubted.is_none()
}

impl Caller for Workers<'_> {
    fn has_room(&self) -> bool {
        self.workers.iter().any(is_free)
    }

    fn start(&mut self, call: &Call) -> Result<()> {
        let worker = self.workers.iter_mut().find(|worker| is_free(worker));
        worker.map_or(Ok(()), |worker| worker.start(&mut self.setup, call.number, &call.point))
    }

    /// A failure is reported only by a later call of this, so that the caller can first see whether the run is
    /// being shut down. A process that wrote a reply too many was in step if another repeats its last reply.
    fn collect(&mut self) -> Result<Vec<Finished>> {
        let now = self.look_at_clock();
        // One at a time, as they share a number and so a folder.
        let is_rechecking =
            self.workers.iter().any(|own| own.job.is_some() && own.doubted.is_some());
        let doubted =
            self.workers.iter_mut().find(|own| own.job.is_none() && own.doubted.is_some());
        if let Some(worker) = doubted.filter(|_| !is_rechecking)
            && let Some((point, _)) = worker.doubted.as_ref().and_then(|own| own.last.clone())
        {
            worker.dismiss(&self.setup);
            worker.start(&mut self.setup, RECHECK, &point)?;
        }
        let failed = self.workers.iter_mut().enumerate();
        let mut ended: Vec<_> =
            failed.filter_map(|(index, worker)| Some((index, worker.take_failure(now)?))).collect();
        if ended.is_empty() {
            let (ready, child_changed) = self.wait(now);
            let now = self.look_at_clock();
            for (index, (worker, ready)) in self.workers.iter_mut().zip(ready).enumerate() {
                ended.extend(
                    worker.attend(&mut self.setup, ready, child_changed)?.map(|call| (index, call)),
                );
                worker.enforce_timeout(&mut self.setup, now);
            }
        }
        let mut refuted = Vec::new();
        for (index, call) in ended.extract_if(.., |(_, call)| call.number == RECHECK) {
            let differs = |doubted: &Answered| {
                doubted.last.as_ref().map(|(_, reply)| reply) != call.result.as_ref().ok()
            };
            refuted.extend(self.workers[index].doubted.take().filter(differs));
        }
        self.reject(refuted)?;
        Ok(ended.into_iter().map(|(_, call)| call).collect())
    }

    fn hint(&mut self) -> Option<String> {
        let stalled = self.setup.simulator.program.persistent
            && !self.setup.has_replied
            && !self.has_hinted
            && self.workers.iter().flat_map(|w| &w.job).any(|job| job.started.elapsed() > STALL);
        self.has_hinted |= stalled;
        stalled.then(|| format!("no reply yet; {FLUSH_HINT}"))
    }
}

impl Drop for Workers<'_> {
    fn drop(&mut self) {
        signal_hook::low_level::unregister(self.exits.1);
        self.workers.iter_mut().for_each(Worker::release);
        let _ = std::fs::remove_dir(&self.setup.work_dir);
    }
}
