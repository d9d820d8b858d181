//! Runs a node's share of each job. It decides nothing: the controller says what to run.

mod options;

pub use options::*;
