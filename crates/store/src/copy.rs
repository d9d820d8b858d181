//! Copies the whole state from one store to another, of either kind.

use crate::schema::{FORMAT_VERSION, TABLES};
use crate::sql::{Access, Value};
use crate::{Reader, Result, Store, StoreError, record};

/// Rows that are held on their way across.
const BATCH_ROWS: usize = 64;

impl Store {
    /// Makes this store what `source` is at one moment, or leaves it as it was.
    pub fn replace_with(&mut self, source: &Reader) -> Result<()> {
        let (source, target) = (&source.database, &self.database);
        let copy = |(table, columns)| {
            target.script(&format!("DELETE FROM {table}"))?;
            let insert = format!("INSERT INTO {table} VALUES ({})", record::placeholders(columns));
            let mut batch = Vec::new();
            source.query(&format!("SELECT * FROM {table}"), &[], &mut |row| {
                batch.push((insert.as_str(), row.iter().map(Value::to_static).collect()));
                if batch.len() < BATCH_ROWS { Ok(()) } else { target.execute(&mut batch.drain(..)) }
            })?;
            target.execute(&mut batch.into_iter())
        };
        source.transaction(Access::Read, || match source.format_version()? {
            FORMAT_VERSION => {
                target.transaction(Access::Write(self.fence), || TABLES.into_iter().try_for_each(copy))
            }
            version if version > FORMAT_VERSION => Err(StoreError::NewerFormat(version)),
            version => Err(StoreError::OlderFormat(version)),
        })
    }
}
