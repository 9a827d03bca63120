//! Child processes that cannot outlive us, block us or fill our memory.

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, ErrorKind, Read, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, ExitStatus, Stdio};

use rustix::event::{PollFd, PollFlags};
use rustix::process::{Pid, Signal, WaitId, WaitIdOptions, kill_process_group, waitid};

/// How much of a failed call's standard error is kept.
const ERROR_BYTES: usize = 2_000;

/// A process group whose leader is a shell that waits for our end of a pipe to close, and then
/// kills the group. The kernel closes that pipe however we die, even by SIGKILL.
pub struct Group {
    leader: Child,
}

impl Group {
    /// `gentle` sends SIGTERM first, which a launcher needs to cancel its remote task.
    pub fn start(gentle: bool) -> io::Result<Self> {
        let warning = if gentle { "kill -TERM 0; sleep 1;" } else { "" };
        let script = format!(
            "trap '' HUP INT TERM TSTP TTIN TTOU USR1 USR2 XCPU; read -r _; {warning} kill -KILL 0"
        );
        let mut shell = Command::new("/bin/sh");
        shell.args(["-c", &script]).process_group(0).stdin(Stdio::piped());
        Ok(Self { leader: shell.stdout(Stdio::null()).stderr(Stdio::null()).spawn()? })
    }

    /// Starts ending the group, without waiting.
    pub fn dismiss(&mut self) {
        self.leader.stdin.take();
    }
}

impl Drop for Group {
    fn drop(&mut self) {
        self.dismiss();
        // The leader stays unreaped until the kill, so that its number cannot pass to another.
        let leader = Pid::from_child(&self.leader);
        let _ = waitid(WaitId::Pid(leader), WaitIdOptions::EXITED | WaitIdOptions::NOWAIT);
        let _ = kill_process_group(leader, Signal::KILL);
        let _ = self.leader.wait();
    }
}

/// The end of what a pipe has delivered.
pub struct Tail {
    pipe: Option<File>,
    pub bytes: Vec<u8>,
    capacity: usize,
    /// Whether earlier bytes were dropped.
    pub cut: bool,
}

fn nonblocking(pipe: impl Into<OwnedFd>) -> io::Result<File> {
    let pipe = pipe.into();
    rustix::io::ioctl_fionbio(&pipe, true)?;
    Ok(pipe.into())
}

impl Tail {
    fn new(pipe: Option<impl Into<OwnedFd>>, capacity: usize) -> io::Result<Self> {
        Ok(Self {
            pipe: pipe.map(nonblocking).transpose()?,
            bytes: Vec::new(),
            capacity,
            cut: false,
        })
    }

    /// Takes what has arrived, but not so much that a flood could starve other workers.
    pub fn drain(&mut self, buffer: &mut [u8]) {
        for _ in 0..32 {
            match self.pipe.as_mut().map(|pipe| pipe.read(buffer)) {
                None => return,
                Some(Err(error)) if error.kind() == ErrorKind::WouldBlock => return,
                Some(Err(error)) if error.kind() == ErrorKind::Interrupted => {}
                Some(Ok(0) | Err(_)) => self.pipe = None,
                Some(Ok(count)) => {
                    self.bytes.extend(&buffer[..count]);
                    if self.bytes.len() > 2 * self.capacity {
                        self.bytes.drain(..self.bytes.len() - self.capacity);
                        self.cut = true;
                    }
                    if count < buffer.len() {
                        return;
                    }
                }
            }
        }
    }

    pub fn clear(&mut self) {
        self.bytes.clear();
        self.cut = false;
    }
}

pub struct Process {
    child: Child,
    input: Option<File>,
    unsent: Vec<u8>,
    pub output: Tail,
    pub errors: Tail,
}

impl Process {
    pub fn start(
        arguments: &[OsString],
        folder: &Path,
        group: &Group,
        talks: bool,
        reply_bytes: usize,
    ) -> io::Result<Self> {
        let mut command = Command::new(&arguments[0]);
        command.args(&arguments[1..]).current_dir(folder).process_group(group.leader.id() as i32);
        command.stdin(if talks { Stdio::piped() } else { Stdio::null() });
        let mut child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()?;
        Ok(Self {
            input: child.stdin.take().map(nonblocking).transpose()?,
            unsent: Vec::new(),
            output: Tail::new(child.stdout.take(), reply_bytes)?,
            errors: Tail::new(child.stderr.take(), ERROR_BYTES)?,
            child,
        })
    }

    /// Writes what the pipe takes now, and keeps the rest for later.
    pub fn send(&mut self, bytes: &[u8]) {
        self.unsent.extend(bytes);
        match self.input.as_mut().filter(|_| !self.unsent.is_empty()).map(|i| i.write(&self.unsent))
        {
            Some(Ok(count)) => drop(self.unsent.drain(..count)),
            Some(Err(error)) if error.kind() == ErrorKind::BrokenPipe => self.close_input(),
            _ => {}
        }
    }

    pub fn close_input(&mut self) {
        self.input = None;
    }

    /// What to wait on: output, errors, and room for input. Closed pipes are left out.
    pub fn pipes(&self) -> [Option<PollFd<'_>>; 3] {
        let input = self.input.as_ref().filter(|_| !self.unsent.is_empty());
        let (read, write) = (PollFlags::IN, PollFlags::OUT);
        [(self.output.pipe.as_ref(), read), (self.errors.pipe.as_ref(), read), (input, write)]
            .map(|(pipe, flags)| pipe.map(|pipe| PollFd::from_borrowed_fd(pipe.as_fd(), flags)))
    }

    pub fn exit_status(&mut self) -> Option<ExitStatus> {
        self.child.try_wait().ok().flatten()
    }

    /// Whether the system has stopped it for using the terminal from the background.
    pub fn wants_terminal(&self) -> bool {
        let options = WaitIdOptions::STOPPED | WaitIdOptions::NOHANG;
        let status = waitid(WaitId::Pid(Pid::from_child(&self.child)), options).ok().flatten();
        let signal = status.and_then(|status| status.stopping_signal());
        [Signal::TTIN, Signal::TTOU].iter().any(|stop| signal == Some(stop.as_raw()))
    }

    pub fn end_of_errors(&self) -> String {
        let bytes = &self.errors.bytes[self.errors.bytes.len().saturating_sub(ERROR_BYTES)..];
        String::from_utf8_lossy(bytes).trim().to_owned()
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
