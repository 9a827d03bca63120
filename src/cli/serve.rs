//! Lets the process that started us answer for a manual objective, as the Python module does.

use std::collections::VecDeque;
use std::io::{BufRead, BufReader, Read, Stdin, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use clap::Args;
use deepigen::config::{Document, json};
use deepigen::problem::program::{Caller, Finished, Readout, words};
use deepigen::problem::{Call, Space};
use deepigen::record::manual::simulator;
use deepigen::{AtPath, Error, Result, limits};
use rustix::event::{PollFd, PollFlags, Timespec, poll};

use super::run::Manner;
use super::signals::Signals;
use super::{DONE, manual};

/// Runs a manual objective over pipes: prints a line per point, and reads a reply per line, in order.
#[derive(Args)]
#[command(after_help = "Example:\n  coproc deepigen serve run --config manual.json")]
pub struct Serve {
    /// The run's folder. If it holds this run, that goes on
    #[arg(value_name = "DIR")]
    folder: PathBuf,
    /// The config, which only the first time needs, or - for the first line of standard input
    #[arg(long, short, value_name = "FILE")]
    config: Option<PathBuf>,
}

struct Pipes<'a> {
    space: &'a Space,
    readout: &'a Readout,
    input: BufReader<Stdin>,
    unsent: String,
    /// The calls that await their replies, oldest first.
    open: VecDeque<(u64, Vec<f64>)>,
}

impl Caller for Pipes<'_> {
    fn has_room(&self) -> bool {
        /// More save little switching between the processes, and their replies might fill the pipe.
        const MOST_OPEN: usize = 32;
        self.open.len() < MOST_OPEN
    }

    fn start(&mut self, call: &Call) -> Result<()> {
        self.unsent += &(words(self.space, &call.point).join(" ") + "\n");
        self.open.push_back((call.number, call.point.clone()));
        Ok(())
    }

    fn collect(&mut self) -> Result<Vec<Finished>> {
        const GLANCE: Duration = Duration::from_millis(50);
        std::io::stdout()
            .write_all(std::mem::take(&mut self.unsent).as_bytes())
            .at(Path::new("standard output"))?;
        let patience = Timespec::try_from(GLANCE).ok();
        let mut is_ready = !self.input.buffer().is_empty()
            || poll(&mut [PollFd::new(self.input.get_ref(), PollFlags::IN)], patience.as_ref())
                == Ok(1);
        let (mut finished, mut line) = (Vec::new(), String::new());
        while let Some((number, point)) = self.open.pop_front_if(|_| is_ready) {
            line.clear();
            self.input.read_line(&mut line).at(Path::new("standard input"))?;
            if !line.ends_with('\n') {
                return Err(Error::Other("standard input ended before the run did".into()));
            }
            let result = self
                .readout
                .read(line.trim())
                .and_then(|reply| self.readout.complete(&point, reply));
            finished.push(Finished { number, point, result: result.map_err(Into::into) });
            is_ready = self.input.buffer().contains(&b'\n');
        }
        Ok(finished)
    }
}

impl Serve {
    pub fn run(self) -> Result<u8> {
        let mut input = BufReader::with_capacity(1 << 16, std::io::stdin());
        let read = |path: &Path| {
            if path != Path::new("-") {
                return Document::read(path);
            }
            let mut line = String::new();
            input.by_ref().take(limits::CONFIG_BYTES).read_line(&mut line).at(path)?;
            Document::new(
                json::parse(&line).map_err(|error| Error::Input(format!("the config: {error}")))?,
                Path::new(""),
            )
        };
        let (document, job, folder) =
            manual::open(&self.folder, self.config.as_deref().map(read).transpose()?)?;
        let (space, readout, signals) =
            (&job.problem.space, &simulator(&job)?.readout, Signals::catch()?);
        let mut pipes =
            Pipes { space, readout, input, unsent: String::new(), open: VecDeque::new() };
        let ended = Manner::quiet().search(&job, &document, &folder, &signals, Some(&mut pipes))?;
        ended.error.map_or(Ok(signals.status().unwrap_or(DONE)), Err)
    }
}
