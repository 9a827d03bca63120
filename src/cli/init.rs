use std::path::Path;

use clap::Args;
use deepigen::config::starters;
use deepigen::{AtPath, Result, refuse};

use super::{DONE, terminal};

/// Writes a starter config, and any files that it needs, in this folder.
#[derive(Args)]
#[command(after_help = format!("Starters:\n  {}\n\nExample:\n  deepigen init bumpy", starters::names().join(", ")))]
pub struct Init {
    /// The starter
    name: String,
}

impl Init {
    pub fn run(self) -> Result<u8> {
        let files = starters::files(&self.name)?;
        let differs = |(name, content): &&(String, String)| {
            std::fs::read(name).is_ok_and(|old| old != content.as_bytes())
        };
        if let Some((name, _)) = files.iter().find(differs) {
            refuse!("{name} already exists here, with other content; move it away first");
        }
        for (name, content) in &files {
            std::fs::write(name, content).at(Path::new(name))?;
            terminal::print(&format!("Wrote {name}"))?;
        }
        Ok(DONE)
    }
}
