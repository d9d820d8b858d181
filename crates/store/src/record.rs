//! Records as MessagePack with named fields, and the integer keys that they are filed under.

use drover_model::{Job, JobId, RunId, StepNumber};
use rusqlite::{Connection, Params};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::Result;

const ATTEMPT_BITS: u32 = 31;
/// Masks the attempt in a run's key.
pub(crate) const LAST_ATTEMPT: i64 = (1 << ATTEMPT_BITS) - 1;
/// The `task` of a record that holds many, which sorts after every single task.
pub(crate) const MANY_TASKS: u32 = u32::MAX;

/// Sorts by job, then attempt.
pub(crate) fn run_key(run: RunId) -> i64 {
    first_run_key(run.job) | i64::from(run.attempt.0).min(LAST_ATTEMPT)
}

pub(crate) fn first_run_key(job: JobId) -> i64 {
    i64::from(job.0) << ATTEMPT_BITS
}

pub(crate) fn job_of(run_key: i64) -> JobId {
    JobId((run_key >> ATTEMPT_BITS) as u32)
}

pub(crate) fn step_key(number: StepNumber) -> i64 {
    match number {
        StepNumber::Batch => -1,
        StepNumber::Numbered(number) => number.into(),
        StepNumber::Errand(number) => -2 - i64::from(number),
    }
}

pub(crate) fn task_key(job: &Job) -> Option<u32> {
    let task = job.array.as_ref().map(|array| array.index().unwrap_or(MANY_TASKS));
    task.or(job.component.map(|component| component.offset))
}

pub(crate) fn encode(record: &impl Serialize) -> Vec<u8> {
    rmp_serde::to_vec_named(record).expect("records hold nothing that MessagePack cannot")
}

/// The records in the one column that `sql` selects.
pub(crate) fn select<T: DeserializeOwned>(
    connection: &Connection,
    sql: &str,
    params: impl Params,
) -> Result<Vec<T>> {
    let mut statement = connection.prepare_cached(sql)?;
    let mut rows = statement.query(params)?;
    let mut records = Vec::new();
    while let Some(row) = rows.next()? {
        records.push(rmp_serde::from_slice(row.get_ref(0)?.as_blob().map_err(rusqlite::Error::from)?)?);
    }
    Ok(records)
}

pub(crate) fn blob(connection: &Connection, digest: drover_model::Digest) -> Result<Option<Vec<u8>>> {
    use rusqlite::OptionalExtension;
    let mut statement = connection.prepare_cached("SELECT bytes FROM blobs WHERE digest = ?")?;
    Ok(statement.query_row([digest.0], |row| row.get(0)).optional()?)
}
