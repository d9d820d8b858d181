//! Versioned messages, their framing and TLS, and the client that sends them.

mod agent;
pub mod boot;
mod client;
mod clock;
mod dir;
pub mod door;
pub mod file_copy;
pub mod files;
pub mod frame;
pub mod gateway;
mod listed;
pub mod mpi;
mod random;
pub mod rate;
pub mod remote;
mod request;
mod sync;
pub mod task_io;
pub mod task_tls;
pub mod tls;
pub mod users;

pub use agent::*;
pub use client::*;
pub use clock::*;
pub use dir::*;
pub use listed::Listed;
pub use random::random_bytes;
pub use request::*;
pub use sync::lock;
