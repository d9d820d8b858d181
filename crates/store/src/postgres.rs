//! A store on a PostgreSQL server. Every call is blocking, and gives up on a server that goes silent.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::error::Error as _;
use std::pin::pin;
use std::time::Duration;

use futures_util::TryStreamExt;
use futures_util::stream::FuturesOrdered;
use tokio::runtime::{Builder, Runtime};
use tokio_postgres::types::{ToSql, Type};
use tokio_postgres::{Client, Row};

use crate::location::Server;
use crate::schema::{self, FORMAT_VERSION};
use crate::sql::{Access, Database, Statement, Value, values};
use crate::{Fence, Result, StoreError};

/// Statements that are sent before their answers are awaited.
const PIPELINE_DEPTH: usize = 256;
/// The server ends a leader's transaction that stalls for this long, since it holds up a takeover.
const STALL_LIMIT: &str = "SET LOCAL idle_in_transaction_session_timeout = '2s'";
/// Keeps controllers that start together from both making the tables.
const MIGRATION_LOCK: &str = "SELECT pg_advisory_xact_lock(1685223026)";

pub(crate) struct Postgres {
    client: Client,
    /// It also drives the connection. Only `drop` takes it.
    runtime: Option<Runtime>,
    prepared: RefCell<HashMap<String, tokio_postgres::Statement>>,
    patience: Duration,
    /// After a timeout, nobody knows what the server has done with this connection.
    timed_out: Cell<bool>,
}

impl From<tokio_postgres::Error> for StoreError {
    fn from(error: tokio_postgres::Error) -> Self {
        Self::Server(error.source().map_or_else(|| error.to_string(), |cause| format!("{error}: {cause}")))
    }
}

fn silence(patience: Duration) -> StoreError {
    StoreError::Server(format!("the server did not answer within {patience:?}"))
}

impl Postgres {
    pub fn connect(server: &Server, patience: Duration) -> Result<Self> {
        let runtime = Builder::new_current_thread().enable_all().build();
        let runtime = runtime.map_err(|error| StoreError::Server(error.to_string()))?;
        let connecting = server.config.connect(server.tls()?);
        let connected = runtime.block_on(async { tokio::time::timeout(patience, connecting).await });
        let Ok(connected) = connected else {
            // Dropping the runtime would wait for a name look-up that hangs.
            runtime.shutdown_background();
            return Err(silence(patience));
        };
        let (client, connection) = connected?;
        runtime.spawn(connection);
        let (prepared, timed_out) = Default::default();
        let this = Self { client, runtime: Some(runtime), prepared, patience, timed_out };
        this.script(
            "SELECT set_config('synchronous_commit', 'on', false)
             WHERE current_setting('synchronous_commit') = 'off'",
        )?;
        Ok(this)
    }

    fn wait<T>(
        &self,
        call: impl Future<Output = std::result::Result<T, tokio_postgres::Error>>,
    ) -> Result<T> {
        let runtime = self.runtime.as_ref().filter(|_| !self.timed_out.get());
        let answer = runtime
            .and_then(|it| it.block_on(async { tokio::time::timeout(self.patience, call).await.ok() }));
        self.timed_out.set(answer.is_none());
        Ok(answer.ok_or_else(|| silence(self.patience))??)
    }

    fn prepare(&self, sql: &str, params: &[Value]) -> Result<tokio_postgres::Statement> {
        if let Some(statement) = self.prepared.borrow().get(sql) {
            return Ok(statement.clone());
        }
        let types = params.iter().map(|param| match param {
            Value::Int(_) => Type::INT8,
            Value::Text(_) => Type::TEXT,
            Value::Bytes(_) => Type::BYTEA,
        });
        let statement =
            self.wait(self.client.prepare_typed(&sql.replace('?', "$"), &Vec::from_iter(types)))?;
        self.prepared.borrow_mut().insert(sql.to_owned(), statement.clone());
        Ok(statement)
    }

    fn as_database(&self) -> &(dyn Database + 'static) {
        self
    }

    /// `lock` is how strongly the lease's row is held until the transaction ends.
    fn check_fence(&self, fence: Fence, lock: &str) -> Result<()> {
        let sql = format!("SELECT fence FROM lease WHERE fence = ?1 FOR {lock}");
        self.as_database().number(&sql, &values![fence.0])?.map(drop).ok_or(StoreError::Deposed)
    }
}

impl Drop for Postgres {
    fn drop(&mut self) {
        self.runtime.take().into_iter().for_each(Runtime::shutdown_background);
    }
}

fn parameters<'a>(values: &'a [Value]) -> impl ExactSizeIterator<Item = &'a dyn ToSql> {
    values.iter().map(|value| match value {
        Value::Int(number) => number as &dyn ToSql,
        Value::Text(text) => text,
        Value::Bytes(bytes) => bytes,
    })
}

fn value(row: &Row, index: usize) -> Result<Value<'_>> {
    Ok(match *row.columns()[index].type_() {
        Type::INT8 => Value::Int(row.try_get(index)?),
        Type::TEXT => row.try_get::<_, &str>(index)?.into(),
        _ => row.try_get::<_, &[u8]>(index)?.into(),
    })
}

impl Database for Postgres {
    fn query(
        &self,
        sql: &str,
        params: &[Value],
        visit: &mut dyn FnMut(&[Value]) -> Result<()>,
    ) -> Result<()> {
        let statement = self.prepare(sql, params)?;
        let mut rows = pin!(self.wait(self.client.query_raw(&statement, parameters(params)))?);
        while let Some(row) = self.wait(rows.try_next())? {
            visit(&(0..row.len()).map(|index| value(&row, index)).collect::<Result<Vec<_>>>()?)?;
        }
        Ok(())
    }

    fn execute(&self, statements: &mut dyn Iterator<Item = Statement>) -> Result<()> {
        loop {
            let prepare = |(sql, params): (&str, Vec<_>)| Ok((self.prepare(sql, &params)?, params));
            let batch = statements.take(PIPELINE_DEPTH).map(prepare).collect::<Result<Vec<_>>>()?;
            if batch.is_empty() {
                return Ok(());
            }
            let calls = batch
                .iter()
                .map(|(statement, params)| self.client.execute_raw(statement, parameters(params)));
            self.wait(FuturesOrdered::from_iter(calls).try_collect::<Vec<_>>())?;
        }
    }

    fn script(&self, sql: &str) -> Result<()> {
        self.wait(self.client.batch_execute(sql))
    }

    fn begin(&self, access: Access) -> Result<()> {
        match access {
            Access::Read => self.script("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY"),
            Access::Write(None) => self.script("BEGIN ISOLATION LEVEL READ COMMITTED"),
            Access::Write(Some(fence)) => {
                self.script(&format!("BEGIN ISOLATION LEVEL READ COMMITTED; {STALL_LIMIT}"))?;
                // This lock holds up a change of the fence, and not a renewal of the lease.
                self.check_fence(fence, "KEY SHARE")
            }
        }
    }

    fn commit(&self) -> Result<()> {
        self.script("COMMIT").map_err(|error| StoreError::InDoubt(error.to_string()))
    }

    fn format_version(&self) -> Result<u32> {
        let sql = "SELECT tablename::text FROM pg_tables WHERE schemaname = current_schema()";
        let tables = self.as_database().rows(sql, &[], |row| Ok(row[0].text()? == "drover_format"))?;
        if !tables.contains(&true) {
            return if tables.is_empty() { Ok(0) } else { Err(StoreError::Foreign) };
        }
        let version = self.as_database().number("SELECT version FROM drover_format", &[])?;
        version.and_then(|version| version.try_into().ok()).ok_or(StoreError::Column)
    }

    fn migrate(&self) -> Result<()> {
        self.as_database().transaction(Access::Write(None), || {
            self.script(MIGRATION_LOCK)?;
            for migration in schema::migrations_from(self.format_version()?)? {
                self.script(migration.postgres)?;
            }
            self.script(&format!("UPDATE drover_format SET version = {FORMAT_VERSION}"))
        })
    }

    /// A commit that was in doubt holds the lease's row, so once this has it, that commit is over.
    fn probe(&self, fence: Option<Fence>) -> Result<()> {
        self.as_database().transaction(Access::Write(None), || {
            self.script(STALL_LIMIT)?;
            fence.iter().try_for_each(|&fence| self.check_fence(fence, "UPDATE"))?;
            self.script("UPDATE drover_format SET version = version")
        })
    }
}
