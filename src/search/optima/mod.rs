//! The optima found so far: where they are kept, which are the same, and which tie for best.

mod archive;
mod listing;
mod neighbours;
mod recognition;
mod ridges;
mod sameness;

pub use archive::{Archive, Id};
pub use listing::{Found, list};
pub use neighbours::Neighbours;
pub use sameness::{Admission, admit, has_hill_between};
