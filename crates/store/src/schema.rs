//! The tables, and the migrations that lead to them.

use rusqlite::Connection;

use crate::{Result, StoreError};

/// Entry N takes a database from format version N to N + 1. A released entry never changes.
const MIGRATIONS: &[&str] = &["
    CREATE TABLE meta (name TEXT PRIMARY KEY, record BLOB NOT NULL) STRICT;
    CREATE TABLE nodes (name TEXT PRIMARY KEY, record BLOB NOT NULL) STRICT;
    CREATE TABLE blobs (digest BLOB PRIMARY KEY, bytes BLOB NOT NULL) STRICT;
    CREATE TABLE arrays (id INTEGER PRIMARY KEY, record BLOB NOT NULL) STRICT;
    -- One row for each attempt. The columns beside `record` are copies from it, for searches.
    CREATE TABLE jobs (
        run INTEGER PRIMARY KEY,
        family INTEGER NOT NULL,
        task INTEGER,
        uid INTEGER NOT NULL,
        submitted INTEGER NOT NULL,
        ended INTEGER,
        record BLOB NOT NULL
    ) STRICT;
    CREATE INDEX jobs_by_end ON jobs (ended);
    CREATE INDEX jobs_by_task ON jobs (family, task) WHERE task IS NOT NULL;
    CREATE TABLE steps (
        run INTEGER NOT NULL,
        number INTEGER NOT NULL,
        ended INTEGER,
        record BLOB NOT NULL,
        PRIMARY KEY (run, number)
    ) STRICT, WITHOUT ROWID;
"];

pub const FORMAT_VERSION: u32 = MIGRATIONS.len() as u32;
const APPLICATION_ID: i32 = i32::from_be_bytes(*b"drvr");

/// Brings a database to the current format, in one transaction.
pub(crate) fn migrate(connection: &mut Connection) -> Result<()> {
    let transaction = connection.transaction()?;
    let version: u32 = transaction.pragma_query_value(None, "user_version", |row| row.get(0))?;
    let application: i32 = transaction.pragma_query_value(None, "application_id", |row| row.get(0))?;
    let tables: u32 = transaction.query_row("SELECT count(*) FROM sqlite_schema", [], |row| row.get(0))?;
    if application != APPLICATION_ID && tables > 0 {
        return Err(StoreError::Foreign);
    }
    let pending = MIGRATIONS.get(version as usize..).ok_or(StoreError::NewerFormat(version))?;
    if !pending.is_empty() {
        pending.iter().try_for_each(|migration| transaction.execute_batch(migration))?;
        transaction.pragma_update(None, "application_id", APPLICATION_ID)?;
        transaction.pragma_update(None, "user_version", FORMAT_VERSION)?;
    }
    Ok(transaction.commit()?)
}
