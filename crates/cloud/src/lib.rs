//! Providers that start and end machines. They know nothing of jobs.

mod aws;
mod connect;
mod gcp;
pub mod http;
mod local;
pub mod metadata;
mod oci;
mod pace;
pub mod preflight;
mod process;
pub mod provider;
mod signing;
pub mod tags;
mod wording;

pub use crate::connect::{connect, is_on_loopback};
pub use crate::local::LocalCloud;
pub use crate::process::{AgentProcess, AgentStarter};
