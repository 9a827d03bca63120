use std::path::PathBuf;

use clap::Args;
use deepigen::Result;

use super::{DONE, terminal};

/// Prints the best value of each run by evaluations, as one CSV table for IOHanalyzer.
#[derive(Args)]
#[command(after_help = "Example:\n  deepigen export sweep > curves.csv")]
pub struct Export {
    /// Runs, or sweeps
    #[arg(value_name = "DIR", required = true)]
    folders: Vec<PathBuf>,
}

impl Export {
    pub fn run(self) -> Result<u8> {
        terminal::print(deepigen::report::export(&self.folders)?.trim_end()).map(|()| DONE)
    }
}
