//! Durable state and job history, in SQLite. A commit that returns `Ok` has been synced to disk.

mod history;
mod record;
mod schema;
#[cfg(test)]
mod tests;
mod writer;

pub use history::Reader;
pub use schema::FORMAT_VERSION;
pub use writer::Store;

#[derive(Debug, thiserror::Error)]
pub enum StoreError {
    #[error(transparent)]
    Database(#[from] rusqlite::Error),
    #[error("a stored record cannot be read: {0}")]
    Record(#[from] rmp_serde::decode::Error),
    #[error(
        "the state has format version {0}, and this Drover reads up to {FORMAT_VERSION}: use a newer Drover"
    )]
    NewerFormat(u32),
    #[error("the file is some other program's database")]
    Foreign,
}

pub type Result<T> = std::result::Result<T, StoreError>;
