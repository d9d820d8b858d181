//! Runs a node's share of each job. It decides nothing: the controller says what to run.
//!
//! The agent talks to the controller and never touches a user's file. Each running step is held by
//! a supervisor, a process of its own that outlives the agent. A record in the spool, made before
//! anything starts, ensures that no step runs twice and keeps its result until it is acknowledged.

mod agent;
mod binding;
mod confine;
mod gpu;
mod hardware;
mod hosts_file;
mod log;
mod options;
mod pmi;
mod pmix;
mod processes;
mod protocol;
mod record;
mod spool;
mod supervisor;

pub use agent::run;
pub use confine::Confinement;
pub use gpu::Survey;
pub use options::*;
pub use pmi::Server as PmiServer;
pub use pmix::{check_pmix, serve_pmix};
pub use supervisor::{create_output, describe, find_program, kernel_resource, supervise};
