//! Records as MessagePack with named fields, and the integer keys that they are filed under.

use drover_model::{Digest, Job, JobId, RunId, StepNumber};
use serde::Serialize;

use crate::Result;
use crate::sql::{Database, values};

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

pub(crate) fn blob(database: &(dyn Database + 'static), digest: Digest) -> Result<Option<Vec<u8>>> {
    let sql = "SELECT bytes FROM blobs WHERE digest = ?1";
    Ok(database.rows(sql, &values![&digest.0[..]], |row| row[0].bytes().map(Vec::from))?.pop())
}

/// `?1, ?2` and so on.
pub(crate) fn placeholders(count: usize) -> String {
    Vec::from_iter((1..=count).map(|number| format!("?{number}"))).join(", ")
}
