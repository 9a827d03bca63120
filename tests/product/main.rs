//! All tests, in one binary because each one that links candle is slow to build.

mod black_box;
mod cases;
mod commands;
mod docs;
mod enclosures;
mod fits;
mod formulas;
mod fuzz;
mod genetics;
mod limits;
mod network;
mod noise;
mod programs;
mod proofs;
mod reports;
mod resume;
mod search;
mod slurm;
mod statistics;
mod structure;
mod support;
mod sweeps;
mod tables;
mod trust;
