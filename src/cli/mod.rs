//! The command line: a file per subcommand, all terminal output, and signals.

mod check;
mod export;
mod init;
mod manual;
mod report;
mod results;
mod resume;
mod run;
mod serve;
mod signals;
mod source;
mod sweep;
pub mod terminal;

use clap::{CommandFactory, Parser, Subcommand};
use deepigen::Result;

pub const DONE: u8 = 0;
pub const FAILED: u8 = 1;
pub const BAD_INPUT: u8 = 2;
pub const NO_RESULT: u8 = 3;

/// Finds every optimum of a formula, a curve fit or a program.
#[derive(Parser)]
#[command(
    name = "deepigen",
    version,
    after_help = "Example:\n  deepigen init bumpy && deepigen run --config bumpy.json"
)]
pub struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    Run(run::Run),
    Check(check::Check),
    Resume(resume::Resume),
    Sweep(sweep::Sweep),
    Report(report::Report),
    Ask(manual::Ask),
    Tell(manual::Tell),
    Serve(serve::Serve),
    Export(export::Export),
    Init(init::Init),
    /// Prints the JSON Schema of a config, for editors.
    #[command(after_help = "Example:\n  deepigen schema > deepigen.schema.json")]
    Schema,
    /// Prints a completion script for a shell.
    #[command(after_help = "Example:\n  deepigen completions bash > deepigen.bash")]
    Completions {
        shell: clap_complete::Shell,
    },
}

impl Cli {
    /// Returns the exit status.
    pub fn run(self) -> Result<u8> {
        match self.command {
            Command::Run(command) => command.run(),
            Command::Check(command) => command.run(),
            Command::Resume(command) => command.run(),
            Command::Sweep(command) => command.run(),
            Command::Report(command) => command.run(),
            Command::Ask(command) => command.run(),
            Command::Tell(command) => command.run(),
            Command::Serve(command) => command.run(),
            Command::Export(command) => command.run(),
            Command::Init(command) => command.run(),
            Command::Schema => {
                terminal::print(&format!("{:#}", deepigen::config::schema())).map(|()| DONE)
            }
            Command::Completions { shell } => {
                let mut script = Vec::new();
                clap_complete::generate(shell, &mut Self::command(), "deepigen", &mut script);
                terminal::print(String::from_utf8_lossy(&script).trim_end()).map(|()| DONE)
            }
        }
    }
}

fn cores() -> usize {
    std::thread::available_parallelism().map_or(1, usize::from)
}
