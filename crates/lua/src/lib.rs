//! Runs a site's `job_submit.lua`, with the interface that Slurm gives it.
//!
//! A script can block or loop, so its time is bounded from outside, by ending its process.

mod call;
mod draft;
mod fields;
mod interpreter;
mod library;
mod records;
#[cfg(test)]
mod tests;
mod value;

pub use call::*;
pub use interpreter::{Interpreter, check_syntax};
