//! A store in a file. The controller's lock on its folder stands in for a lease.

use std::path::Path;

use rusqlite::types::{Assign, ValueRef};
use rusqlite::{Connection, OpenFlags, ToSql, params_from_iter};

use crate::schema::{self, FORMAT_VERSION};
use crate::sql::{Access, Database, Statement, Value};
use crate::{Fence, Result, StoreError};

const APPLICATION_ID: i32 = i32::from_be_bytes(*b"drvr");
/// More than the store has statements.
const CACHED_STATEMENTS: usize = 64;

const LOG_BYTES: i64 = 16 << 20;

pub(crate) struct Sqlite(Connection);

impl Sqlite {
    pub fn open(path: &Path, may_write: bool) -> Result<Self> {
        let mode = match may_write {
            true => OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_CREATE,
            false => OpenFlags::SQLITE_OPEN_READ_ONLY,
        };
        let connection = Connection::open_with_flags(path, mode | OpenFlags::SQLITE_OPEN_NO_MUTEX)?;
        connection.set_prepared_statement_cache_capacity(CACHED_STATEMENTS);
        connection.pragma_update(None, "synchronous", "FULL")?;
        // Long reads make the log grow, and a restart reads all of it.
        connection.pragma_update(None, "journal_size_limit", LOG_BYTES)?;
        Ok(Self(connection))
    }
}

impl ToSql for Value<'_> {
    fn to_sql(&self, parameter: Assign) -> rusqlite::Result<()> {
        match self {
            Self::Int(number) => number.to_sql(parameter),
            Self::Text(text) => text.to_sql(parameter),
            Self::Bytes(bytes) => bytes.to_sql(parameter),
        }
    }
}

fn value(column: ValueRef) -> Result<Value> {
    match column {
        ValueRef::Null => Ok(Value::Int(None)),
        ValueRef::Integer(number) => Ok(number.into()),
        ValueRef::Text(text) => Ok(Value::Text(String::from_utf8_lossy(text))),
        ValueRef::Blob(bytes) => Ok(bytes.into()),
        ValueRef::Real(_) => Err(StoreError::Column),
    }
}

impl Database for Sqlite {
    fn query(
        &self,
        sql: &str,
        params: &[Value],
        visit: &mut dyn FnMut(&[Value]) -> Result<()>,
    ) -> Result<()> {
        let mut statement = self.0.prepare_cached(sql)?;
        let columns = statement.column_count();
        let mut rows = statement.query(params_from_iter(params))?;
        while let Some(row) = rows.next()? {
            visit(&(0..columns).map(|index| value(row.get_ref(index)?)).collect::<Result<Vec<_>>>()?)?;
        }
        Ok(())
    }

    fn execute(&self, statements: &mut dyn Iterator<Item = Statement>) -> Result<()> {
        for (sql, params) in statements {
            self.0.prepare_cached(sql)?.execute(params_from_iter(params))?;
        }
        Ok(())
    }

    fn script(&self, sql: &str) -> Result<()> {
        Ok(self.0.execute_batch(sql)?)
    }

    fn begin(&self, access: Access) -> Result<()> {
        self.script(if matches!(access, Access::Read) { "BEGIN" } else { "BEGIN IMMEDIATE" })
    }

    fn commit(&self) -> Result<()> {
        self.script("COMMIT")
    }

    fn format_version(&self) -> Result<u32> {
        let application: i32 = self.0.pragma_query_value(None, "application_id", |row| row.get(0))?;
        let tables: u32 = self.0.query_row("SELECT count(*) FROM sqlite_schema", [], |row| row.get(0))?;
        if application != APPLICATION_ID && tables > 0 {
            return Err(StoreError::Foreign);
        }
        Ok(self.0.pragma_query_value(None, "user_version", |row| row.get(0))?)
    }

    fn migrate(&self) -> Result<()> {
        let transaction = self.0.unchecked_transaction()?;
        let pending = schema::migrations_from(self.format_version()?)?;
        if !pending.is_empty() {
            pending.iter().try_for_each(|migration| self.script(migration.sqlite))?;
            transaction.pragma_update(None, "application_id", APPLICATION_ID)?;
            transaction.pragma_update(None, "user_version", FORMAT_VERSION)?;
        }
        transaction.commit()?;
        Ok(self.0.pragma_update(None, "journal_mode", "WAL")?)
    }

    /// The write is sizeable, since the fault may have been a full disk. Until the log has been folded
    /// in, the database itself may still be short of room.
    fn probe(&self, _: Option<Fence>) -> Result<()> {
        self.script(
            "REPLACE INTO meta VALUES ('probe', randomblob(262144));
             DELETE FROM meta WHERE name = 'probe';
             PRAGMA wal_checkpoint(PASSIVE)",
        )
    }
}
