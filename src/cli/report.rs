use std::path::PathBuf;

use clap::Args;
use deepigen::Result;

use super::{DONE, terminal};

/// Writes report.html, and each chart as SVG, in the first folder.
#[derive(Args)]
#[command(
    after_help = "Examples:\n  deepigen report runs/bumpy-1\n  deepigen report runs/bumpy-1 runs/bumpy-2"
)]
pub struct Report {
    /// One run, several runs to compare, or a sweep
    #[arg(value_name = "DIR", required = true)]
    folders: Vec<PathBuf>,
    /// The value that counts as reached [default: the config's success or target, or else near the best seen]
    #[arg(long, value_name = "VALUE", allow_hyphen_values = true)]
    success: Option<f64>,
}

impl Report {
    pub fn run(self) -> Result<u8> {
        let page = deepigen::report::write(&self.folders, self.success)?;
        terminal::print(&page.display().to_string()).map(|()| DONE)
    }
}
