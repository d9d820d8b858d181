//! The I/O shell round the engine. It holds no policy.
//!
//! Three threads carry the work: one serves every socket, one runs the engine, and one commits
//! and then releases the replies and effects that were waiting for that commit.

mod agents;
mod cloud;
mod commit;
mod core;
mod hub;
mod local_nodes;
mod queries;
mod questions;
mod quota;
mod rest;
mod serve;
mod setup;
mod startup;
mod users;
mod waits;

pub use rest::rest_url;
pub use setup::ClusterFile;
pub use startup::{Options, run};
