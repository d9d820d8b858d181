//! Which of the controllers that share a database leads.
//!
//! The leader counts its renewals, and a standby takes over when it has watched the count stand still. So
//! the lease compares no clocks. Safety rests on the fence alone, which every commit checks.

use std::time::Duration;

use crate::sql::{Database, Value, values};
use crate::{Location, Result, schema};

/// Longer than the server lets a stalled commit hold up a takeover.
const PATIENCE: Duration = Duration::from_secs(3);

/// Goes up by one with each leader.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Fence(pub i64);

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Term {
    pub fence: Fence,
    renewals: i64,
    /// Empty if the lease is free.
    pub holder: String,
}

pub struct Lease {
    location: Location,
    /// Made again after any failure.
    database: Option<Box<dyn Database>>,
}

impl Lease {
    pub fn new(location: Location) -> Self {
        Self { location, database: None }
    }

    fn rows<T>(&mut self, sql: &str, params: &[Value], read: fn(&[Value]) -> Result<T>) -> Result<Vec<T>> {
        let database = match self.database.take() {
            Some(database) => database,
            None => self.location.connect(true, PATIENCE)?,
        };
        let rows = database.rows(sql, params, read)?;
        self.database = Some(database);
        Ok(rows)
    }

    /// Fails if this Drover could not read the state. It makes the tables of an empty database, and leaves
    /// migrations to whoever leads.
    pub fn check_format(&self) -> Result<()> {
        let database = self.location.connect(true, PATIENCE)?;
        match database.format_version()? {
            0 => database.migrate(),
            version => schema::migrations_from(version).map(drop),
        }
    }

    pub fn term(&mut self) -> Result<Term> {
        let read = |row: &[Value]| {
            Ok(Term {
                fence: Fence(row[0].int()?),
                renewals: row[1].int()?,
                holder: row[2].text()?.to_owned(),
            })
        };
        self.rows("SELECT fence, renewals, holder FROM lease", &[], read)?
            .pop()
            .ok_or(crate::StoreError::Column)
    }

    /// The server's time.
    pub fn clock(&mut self) -> Result<drover_model::Timestamp> {
        let sql = "SELECT (extract(epoch FROM clock_timestamp()) * 1000)::bigint";
        let now = self.rows(sql, &[], |row| row[0].int().map(drover_model::Timestamp))?.pop();
        now.ok_or(crate::StoreError::Column)
    }

    /// `None` if the term has been renewed or taken since it was seen.
    pub fn take(&mut self, seen: &Term, holder: &str) -> Result<Option<Fence>> {
        let sql = "UPDATE lease SET fence = fence + 1, holder = ?3 WHERE fence = ?1 AND renewals = ?2 RETURNING fence";
        Ok(self
            .rows(sql, &values![seen.fence.0, seen.renewals, holder], |row| row[0].int().map(Fence))?
            .pop())
    }

    /// False if another controller has taken over.
    pub fn renew(&mut self, fence: Fence) -> Result<bool> {
        let sql = "UPDATE lease SET renewals = renewals + 1 WHERE fence = ?1 RETURNING fence";
        Ok(!self.rows(sql, &values![fence.0], |_| Ok(()))?.is_empty())
    }

    /// Lets a standby take over without waiting.
    pub fn release(&mut self, fence: Fence) -> Result<()> {
        let sql = "UPDATE lease SET fence = fence + 1, holder = '' WHERE fence = ?1";
        self.rows(sql, &values![fence.0], |_| Ok(())).map(drop)
    }
}
