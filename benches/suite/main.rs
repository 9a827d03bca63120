//! Measures the search: `cargo bench --bench suite -- [SECTION]... [OPTIONS]`.

mod black_box;
mod cases;
mod formulas;
mod landscapes;
mod native;
mod paper;
mod peers;
mod structured;
mod trial;

use clap::{Parser, ValueEnum};
use rayon::prelude::*;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Section {
    /// The paper's two experiments, for each loss, beside a classic GA.
    Paper,
    /// The default search on formulas: the cost of every optimum.
    Formulas,
    /// The same with no stop rule: what is reported once the search has settled.
    Settled,
    /// The network trained, frozen and off.
    Network,
    /// Seconds to the target, beside genoxide.
    Peers,
    /// Generated many-peaked black boxes.
    Niching,
    /// Generated black boxes with one optimum.
    Ordinary,
    /// The search's own time per evaluation of a black box.
    Overhead,
}

#[derive(Parser)]
pub struct Options {
    /// All of them, if none is named.
    sections: Vec<Section>,
    /// The defaults were tuned on seeds below 1,000.
    #[arg(long, default_value_t = 5_001)]
    first_seed: u64,
    /// Runs per problem, instead of each problem's own number.
    #[arg(long)]
    runs: Option<u64>,
    /// Only the problems whose names contain one of these.
    #[arg(long, value_delimiter = ',')]
    only: Vec<String>,
    /// A change to every config, as PATH=VALUE.
    #[arg(long)]
    set: Vec<String>,
    /// Passed by cargo.
    #[arg(long, hide = true)]
    bench: bool,
}

impl Options {
    fn wants(&self, name: &str) -> bool {
        self.only.is_empty() || self.only.iter().any(|part| name.contains(part))
    }

    fn seeds(&self, runs: u64) -> std::ops::Range<u64> {
        self.first_seed..self.first_seed + self.runs.unwrap_or(runs)
    }

    /// Runs `trial` for each seed, on all cores.
    fn repeat<T: Send>(&self, runs: u64, trial: impl Fn(u64) -> T + Sync + Send) -> Vec<T> {
        self.seeds(runs).into_par_iter().map(trial).collect()
    }
}

fn main() {
    let options = Options::parse();
    let all = Section::value_variants().iter();
    for section in all
        .filter(|s| options.bench && (options.sections.is_empty() || options.sections.contains(s)))
    {
        match section {
            Section::Paper => paper::experiments(&options),
            Section::Formulas => formulas::costs(&options),
            Section::Settled => formulas::settled(&options),
            Section::Network => formulas::network(&options),
            Section::Peers => peers::seconds(&options),
            Section::Niching => black_box::niching(&options),
            Section::Overhead => black_box::overhead(&options),
            Section::Ordinary => black_box::ordinary(&options),
        }
        println!();
    }
}
