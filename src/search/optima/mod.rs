//! The optima found so far: where they are kept, which are the same, and which tie for best.

mod admission;
mod archive;
pub mod linkage;
mod listing;
mod neighbours;
mod recognition;
mod ridges;
mod sameness;

pub use admission::{Admission, NewEntry};
pub use archive::{Archive, Arrivals, Id};
pub use listing::{Found, Unbounded, list, noticeable, restate};
pub use neighbours::Neighbours;
pub use recognition::Recognition;
pub use sameness::has_hill_between;
