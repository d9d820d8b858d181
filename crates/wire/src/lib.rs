//! Versioned messages, their framing, and the client that sends them.

mod agent;
mod client;
mod clock;
mod dir;
pub mod file_copy;
pub mod frame;
pub mod mpi;
mod request;
pub mod task_io;

pub use agent::*;
pub use client::*;
pub use clock::*;
pub use dir::*;
pub use request::*;
