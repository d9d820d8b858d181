//! Durable state and job history, in SQLite or PostgreSQL. A commit that returns `Ok` has been synced to disk.

mod annals;
mod archive;
mod copy;
mod history;
mod instances;
mod lease;
mod ledger;
mod load;
mod location;
mod postgres;
mod purge;
mod record;
mod schema;
mod sql;
mod sqlite;
#[cfg(test)]
mod tests;
mod usage;
mod writer;

pub use history::Reader;
pub use instances::{CONSOLE_BYTES, KEPT_CONSOLES};
pub use lease::{Fence, Lease, Term};
pub use location::Location;
pub use purge::{Archivist, Shelf};
pub use schema::FORMAT_VERSION;
pub use writer::Store;

#[derive(Debug, thiserror::Error)]
pub enum StoreError {
    #[error(transparent)]
    Database(#[from] rusqlite::Error),
    #[error("{0}")]
    Server(String),
    /// The connection failed after the server had been told to commit.
    #[error("{0}")]
    InDoubt(String),
    #[error("another controller has taken over")]
    Deposed,
    #[error("the database's URL is not valid: {0}")]
    Url(String),
    #[error("a stored record cannot be read: {0}")]
    Record(#[from] rmp_serde::decode::Error),
    #[error("whoever asked has gone")]
    Abandoned,
    /// It names the file, and the cause.
    #[error("{0}")]
    Archive(String),
    #[error("a stored value has the wrong type")]
    Column,
    #[error(
        "the state has format version {0}, and this Drover reads up to {FORMAT_VERSION}: use a newer Drover"
    )]
    NewerFormat(u32),
    #[error("the state has format version {0}: use the Drover that the cluster runs")]
    OlderFormat(u32),
    #[error("it is some other program's database")]
    Foreign,
}

/// Long work calls it often, and gives up with `Abandoned` if it breaks.
pub type Pulse<'a> = &'a mut dyn FnMut() -> std::ops::ControlFlow<()>;

fn beat(pulse: Pulse) -> Result<()> {
    pulse().continue_value().ok_or(StoreError::Abandoned)
}

pub type Result<T> = std::result::Result<T, StoreError>;
