//! The I/O shell round the engine. It holds no policy.
//!
//! One thread serves this host's socket and one the other hosts. One runs the engine, and one commits
//! and then releases the replies and effects that were waiting for that commit.

mod addresses;
mod agents;
mod allocator;
mod archives;
mod authority;
mod backup;
mod boot;
mod cloud;
mod commit;
mod completion_log;
mod core;
mod daemon;
mod events;
mod groups;
mod health_checks;
mod herald;
mod hosts;
mod hub;
mod inspect;
mod job_submit;
mod joined;
mod lead;
mod local_nodes;
mod machine;
mod metrics;
mod network;
mod notices;
mod origin;
mod privacy;
mod programs;
mod queries;
mod questions;
mod quota;
mod reads;
mod reports;
mod runner;
mod search;
mod serve;
mod setup;
mod shutdown;
mod site;
mod standby;
mod startup;
mod statistics;
mod tokens;
mod trend;
mod usage;
mod users;
mod waits;

pub use backup::{Backup, Destination, back_up};
pub use daemon::Duty;
pub use inspect::{JoinedHost, database_url, try_database};
pub use job_submit::serve_job_submit;
pub use joined::join;
pub use machine::{boot, read_ticket};
pub use setup::ClusterFile;
pub use site::SiteOptions;
pub use startup::{Ending, Options, run};
