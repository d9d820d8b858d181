//! Runs a site's `job_submit.lua`, with the interface that Slurm gives it.
//!
//! A script can block or loop, so its time is bounded from outside, by ending its process.

mod call;
mod draft;
mod fields;
#[cfg(test)]
#[path = "../../slurm/src/fixtures.rs"]
#[allow(dead_code, reason = "they are shared with that crate's tests")]
mod fixtures;
mod interpreter;
mod library;
mod records;
#[cfg(test)]
mod tests;
mod value;

pub use call::*;
#[cfg(test)]
use drover_slurm::display;
pub use interpreter::{Interpreter, check_syntax};
