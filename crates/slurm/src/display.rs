//! Values as Slurm's commands print them.

mod amounts;
mod barrier;
mod clock;
mod cloud;
mod gres;
mod ids;
mod job;
mod job_state;
mod node;
mod node_state;
mod occupancy;
mod reason;
mod reservation;
mod tracked;

pub use amounts::*;
pub use barrier::*;
pub use clock::*;
pub use cloud::*;
pub use gres::*;
pub use ids::*;
pub use job::*;
pub use job_state::*;
pub use node::*;
pub use node_state::*;
pub use occupancy::*;
pub use reason::*;
pub use reservation::*;
pub use tracked::*;
