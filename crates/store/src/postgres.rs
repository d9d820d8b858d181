//! A store on a PostgreSQL server. Every call is blocking, and gives up on a server that goes silent.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::error::Error as _;
use std::pin::pin;
use std::time::Duration;

use futures_util::future::{OptionFuture, join};
use futures_util::stream::FuturesOrdered;
use futures_util::{FutureExt, TryStreamExt};
use tokio::runtime::{Builder, Runtime};
use tokio_postgres::error::SqlState;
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
/// A prepared statement's plan may date from when the history was short, or guess that a window holds a third
/// of it. A scan that cannot be avoided then looks costly enough to compile, which it is not.
const PREFER_INDEXES: &str = "SET enable_seqscan = off; SET jit = off";
/// Rows are taken from the connection until they come to this.
const BYTES_AT_ONCE: usize = 256 << 10;
/// A migration may index the whole history.
const MIGRATION_PATIENCE: Duration = Duration::from_secs(3600);
/// Keeps controllers that start together from both making the tables.
const MIGRATION_LOCK: &str = "SELECT pg_advisory_xact_lock(1685223026)";

type Answer<T> = std::result::Result<T, tokio_postgres::Error>;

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
    pub fn connect(server: &Server, may_write: bool, patience: Duration) -> Result<Self> {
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
        if !may_write {
            this.script(PREFER_INDEXES)?;
        }
        Ok(this)
    }

    fn wait<T>(&self, call: impl Future<Output = Answer<T>>) -> Result<T> {
        self.wait_for(self.patience, call)
    }

    fn wait_for<T>(&self, patience: Duration, call: impl Future<Output = Answer<T>>) -> Result<T> {
        let runtime = self.runtime.as_ref().filter(|_| !self.timed_out.get());
        let answer =
            runtime.and_then(|it| it.block_on(async { tokio::time::timeout(patience, call).await.ok() }));
        self.timed_out.set(answer.is_none());
        Ok(answer.ok_or_else(|| silence(patience))??)
    }

    /// Sends `opening` and as many statements as a pipeline holds, and then waits. Returns whether more may
    /// be left.
    fn pipeline(
        &self,
        opening: Option<&str>,
        statements: &mut dyn Iterator<Item = Statement>,
    ) -> Result<bool> {
        let prepare = |(sql, params): (&str, Vec<_>)| Ok((self.prepare(sql, &params)?, params));
        let batch = statements.take(PIPELINE_DEPTH).map(prepare).collect::<Result<Vec<_>>>()?;
        let calls =
            batch.iter().map(|(statement, params)| self.client.execute_raw(statement, parameters(params)));
        let opened = OptionFuture::from(opening.map(|sql| self.client.batch_execute(sql)));
        // Each is sent when it is first polled, and `join` polls in order.
        let both = join(opened, FuturesOrdered::from_iter(calls).try_collect::<Vec<_>>());
        match self.wait(both.map(Ok))? {
            (Some(Err(error)), _) if error.code() == Some(&SqlState::DIVISION_BY_ZERO) => {
                Err(StoreError::Deposed)
            }
            (Some(Err(error)), _) | (_, Err(error)) => Err(error.into()),
            _ => Ok(batch.len() == PIPELINE_DEPTH),
        }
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
        let mut has_ended = false;
        while !has_ended {
            let some = self.wait(async {
                let (mut some, mut bytes) = (Vec::new(), 0);
                while bytes < BYTES_AT_ONCE && !has_ended {
                    let row = rows.try_next().await?;
                    (has_ended, bytes) = (row.is_none(), bytes + row.as_ref().map_or(0, Row::raw_size_bytes));
                    some.extend(row);
                }
                Ok(some)
            })?;
            for row in some {
                visit(&(0..row.len()).map(|index| value(&row, index)).collect::<Result<Vec<_>>>()?)?;
            }
        }
        Ok(())
    }

    fn execute(&self, statements: &mut dyn Iterator<Item = Statement>) -> Result<()> {
        while self.pipeline(None, statements)? {}
        Ok(())
    }

    /// `COMMIT` is sent only once these have succeeded, so that no earlier failure leaves a doubt.
    fn begin_with(
        &self,
        fence: Option<Fence>,
        statements: &mut dyn Iterator<Item = Statement>,
    ) -> Result<()> {
        // With the wrong fence it divides by zero, so the server refuses the statements that are on their way.
        // The lock holds up a change of the fence, and not a renewal of the lease.
        let check = fence.map(|Fence(fence)| {
            format!("{STALL_LIMIT}; SELECT 1 / count(*) FROM (SELECT FROM lease WHERE fence = {fence} FOR KEY SHARE) AS held")
        });
        let opening = format!("BEGIN ISOLATION LEVEL READ COMMITTED; {}", check.unwrap_or_default());
        if self.pipeline(Some(&opening), statements)? { self.execute(statements) } else { Ok(()) }
    }

    fn script(&self, sql: &str) -> Result<()> {
        self.wait(self.client.batch_execute(sql))
    }

    fn begin(&self, access: Access) -> Result<()> {
        match access {
            Access::Read => self.script("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY"),
            Access::Write(fence) => self.begin_with(fence, &mut std::iter::empty()),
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
                self.wait_for(MIGRATION_PATIENCE, self.client.batch_execute(migration.postgres))?;
            }
            self.script(&format!("UPDATE drover_format SET version = {FORMAT_VERSION}"))
        })
    }

    /// A commit that was in doubt holds the lease's row, so once this has it, that commit is over.
    fn probe(&self, fence: Option<Fence>) -> Result<()> {
        self.as_database().transaction(Access::Write(None), || {
            self.script(STALL_LIMIT)?;
            if let Some(Fence(fence)) = fence {
                let sql = "SELECT fence FROM lease WHERE fence = ?1 FOR UPDATE";
                self.as_database().number(sql, &values![fence])?.ok_or(StoreError::Deposed)?;
            }
            self.script("UPDATE drover_format SET version = version")
        })
    }
}
