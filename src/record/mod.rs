//! A run's folder: its config, logs, journal and result.

mod caveats;
pub mod convergence;
mod fit;
mod folder;
mod front;
pub mod journal;
mod learned;
pub mod manual;
mod proof;
mod replay;
mod result;
mod run;
mod simulation;
pub mod tables;
mod told;
mod wording;

pub use fit::FitSummary;
pub use folder::{Folder, write_atomically};
pub use front::{FrontRecord, ObjectiveRecord};
pub use learned::LearnedRecord;
pub use proof::ProofRecord;
pub use result::{OptimumRecord, Quantity, RunResult};
pub use run::{Ended, Watcher, execute};

/// The version of the folder's layout, as `result.json` states it.
pub const FORMAT: u32 = 1;
