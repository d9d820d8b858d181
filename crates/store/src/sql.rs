//! The little that the store asks of a database. Statements are in the SQL that SQLite and PostgreSQL
//! share, with parameters written `?1`, `?2` and so on.

use std::borrow::Cow;
use std::ops::ControlFlow;

use serde::de::DeserializeOwned;

use crate::{Fence, Result, StoreError};

#[derive(Clone, Debug)]
pub(crate) enum Value<'a> {
    /// Only integers may be null.
    Int(Option<i64>),
    Text(Cow<'a, str>),
    Bytes(Cow<'a, [u8]>),
}

macro_rules! values {
    ($($value:expr),* $(,)?) => { [$($crate::sql::Value::from($value)),*] };
}
pub(crate) use values;

macro_rules! conversions {
    ($($from:ty => $convert:expr,)*) => {
        $(impl<'a> From<$from> for Value<'a> {
            fn from(value: $from) -> Self {
                $convert(value)
            }
        })*
    };
}

conversions! {
    i64 => |number| Value::Int(Some(number)),
    u32 => |number| Value::Int(Some(i64::from(number))),
    Option<i64> => Value::Int,
    &'a str => |text| Value::Text(Cow::Borrowed(text)),
    String => |text| Value::Text(Cow::Owned(text)),
    &'a [u8] => |bytes| Value::Bytes(Cow::Borrowed(bytes)),
    Vec<u8> => |bytes| Value::Bytes(Cow::Owned(bytes)),
}

impl Value<'_> {
    pub fn int(&self) -> Result<i64> {
        if let Self::Int(Some(number)) = self { Ok(*number) } else { Err(StoreError::Column) }
    }

    pub fn text(&self) -> Result<&str> {
        if let Self::Text(text) = self { Ok(text) } else { Err(StoreError::Column) }
    }

    pub fn bytes(&self) -> Result<&[u8]> {
        if let Self::Bytes(bytes) = self { Ok(bytes) } else { Err(StoreError::Column) }
    }

    pub fn record<T: DeserializeOwned>(&self) -> Result<T> {
        Ok(rmp_serde::from_slice(self.bytes()?)?)
    }

    pub fn to_static(&self) -> Value<'static> {
        match self {
            Self::Int(number) => Value::Int(*number),
            Self::Text(text) => text.to_string().into(),
            Self::Bytes(bytes) => bytes.to_vec().into(),
        }
    }
}

pub(crate) type Statement<'a> = (&'a str, Vec<Value<'a>>);

#[derive(Clone, Copy)]
pub(crate) enum Access {
    /// Every query sees the same moment.
    Read,
    /// With a fence, it fails unless that is still the leader's, and no other can lead until it ends.
    Write(Option<Fence>),
}

pub(crate) trait Database: Send {
    /// `visit` must not use this connection.
    fn query(&self, sql: &str, params: &[Value], visit: &mut dyn FnMut(&[Value]) -> Result<()>)
    -> Result<()>;
    /// In order, without waiting for each one's answer where that takes a round trip.
    fn execute(&self, statements: &mut dyn Iterator<Item = Statement>) -> Result<()>;
    /// Statements without parameters, in the database's own dialect.
    fn script(&self, sql: &str) -> Result<()>;
    fn begin(&self, access: Access) -> Result<()>;
    /// `begin` for writing and then `execute`, in one round trip where it can.
    fn begin_with(
        &self,
        fence: Option<Fence>,
        statements: &mut dyn Iterator<Item = Statement>,
    ) -> Result<()> {
        self.begin(Access::Write(fence)).and_then(|()| self.execute(statements))
    }
    fn commit(&self) -> Result<()>;
    /// Zero if the database is empty.
    fn format_version(&self) -> Result<u32>;
    /// Brings the database to the current format, in one transaction.
    fn migrate(&self) -> Result<()>;
    /// Succeeds if a write can be made durable, and no earlier one can still take effect.
    fn probe(&self, fence: Option<Fence>) -> Result<()>;
}

impl dyn Database {
    pub fn transaction<T>(&self, access: Access, work: impl FnOnce() -> Result<T>) -> Result<T> {
        self.conclude(self.begin(access).and_then(|()| work()))
    }

    /// A transaction of these statements alone.
    pub fn write(&self, fence: Option<Fence>, statements: &mut dyn Iterator<Item = Statement>) -> Result<()> {
        self.conclude(self.begin_with(fence, statements))
    }

    fn conclude<T>(&self, outcome: Result<T>) -> Result<T> {
        let result = outcome.and_then(|value| self.commit().map(|()| value));
        if result.is_err() {
            // It fails only if the transaction is over already.
            let _ = self.script("ROLLBACK");
        }
        result
    }

    pub fn rows<T>(
        &self,
        sql: &str,
        params: &[Value],
        read: impl Fn(&[Value]) -> Result<T>,
    ) -> Result<Vec<T>> {
        let mut rows = Vec::new();
        self.query(sql, params, &mut |row| read(row).map(|row| rows.push(row)))?;
        Ok(rows)
    }

    /// As `query`, until `visit` breaks.
    pub fn visit(
        &self,
        sql: &str,
        params: &[Value],
        mut visit: impl FnMut(&[Value]) -> Result<ControlFlow<()>>,
    ) -> Result<()> {
        match self.query(sql, params, &mut |row| visit(row)?.continue_value().ok_or(StoreError::Abandoned)) {
            Err(StoreError::Abandoned) => Ok(()),
            result => result,
        }
    }

    /// The records in the one column that `sql` selects.
    pub fn records<T: DeserializeOwned>(&self, sql: &str, params: &[Value]) -> Result<Vec<T>> {
        self.rows(sql, params, |row| row[0].record())
    }

    /// The one number that `sql` selects, if it selects a row.
    pub fn number(&self, sql: &str, params: &[Value]) -> Result<Option<i64>> {
        Ok(self.rows(sql, params, |row| row[0].int())?.pop())
    }
}
