mod cli;

use std::process::ExitCode;

use clap::Parser;
use deepigen::Error;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    let status = cli::Cli::parse().run().unwrap_or_else(|error| {
        cli::terminal::note(&format!("error: {error}"));
        match error {
            Error::Input(_) => cli::BAD_INPUT,
            Error::File { .. } | Error::Other(_) => cli::FAILED,
        }
    });
    ExitCode::from(status)
}
