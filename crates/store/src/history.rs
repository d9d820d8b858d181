//! Connections that only read, and never hold up the writer.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::ControlFlow;
use std::path::Path;
use std::sync::Arc;

use drover_model::{
    Digest, HistoryQuery, HistoryRecord, IndexSet, Job, JobId, JobRef, Recalled, Step, StepId,
};
use rusqlite::{Connection, OpenFlags, Params, params};

use crate::Result;
use crate::record::{self, LAST_ATTEMPT, MANY_TASKS, first_run_key, job_of, run_key, select, step_key};

/// A row's family, task and run, which is the order of the history.
type Position = (u32, Option<u32>, i64);

pub struct Reader {
    connection: Connection,
}

impl Reader {
    pub fn open(path: &Path) -> Result<Self> {
        let flags = OpenFlags::SQLITE_OPEN_READ_ONLY | OpenFlags::SQLITE_OPEN_NO_MUTEX;
        Ok(Self { connection: Connection::open_with_flags(path, flags)? })
    }

    /// Visits the matching attempts as of one moment. States are left to the caller to weigh,
    /// since a job passes through several in a window.
    pub fn history(
        &self,
        query: &HistoryQuery,
        mut visit: impl FnMut(HistoryRecord) -> ControlFlow<()>,
    ) -> Result<()> {
        let _one_moment = self.connection.unchecked_transaction()?;
        let named = Named::new(&query.filter.jobs);
        let mut positions = self.positions(query, &named)?.into_iter().peekable();
        while let Some((_, _, run)) = positions.next() {
            if !query.all_attempts && positions.peek().is_some_and(|next| job_of(next.2) == job_of(run)) {
                continue;
            }
            let job: Option<Arc<Job>> =
                select(&self.connection, "SELECT record FROM jobs WHERE run = ?", [run])?.pop();
            let Some(job) = job.filter(|job| query.filter.admits(job)).and_then(|job| named.select(job))
            else {
                continue;
            };
            let steps = match query.with_steps {
                true => select(
                    &self.connection,
                    "SELECT record FROM steps WHERE run = ? AND number >= -1 ORDER BY number",
                    [run],
                )?,
                false => Vec::new(),
            };
            if visit(HistoryRecord { job, steps }).is_break() {
                break;
            }
        }
        Ok(())
    }

    fn positions(&self, query: &HistoryQuery, named: &Named) -> Result<BTreeSet<Position>> {
        let since = query.since.map_or(i64::MIN, |since| since.0);
        let until = query.until.map_or(i64::MAX, |until| until.0);
        let mut found = BTreeSet::new();
        let mut search = |condition: &str, params: &[&dyn rusqlite::ToSql]| {
            let params = [params![since, until], params].concat();
            self.rows(condition, &*params).map(|rows| found.extend(rows))
        };
        for id in &named.whole {
            search("run BETWEEN ?3 AND ?3 | ?4", params![first_run_key(*id), LAST_ATTEMPT])?;
            search("family = ?3 AND task IS NOT NULL", params![id.0])?;
        }
        for job in &query.filter.jobs {
            if let JobRef::Component(leader, offset) = job {
                let id = JobId(leader.0.saturating_add(*offset));
                search(
                    "run BETWEEN ?3 AND ?3 | ?4 AND family = ?5 AND task = ?6",
                    params![first_run_key(id), LAST_ATTEMPT, leader.0, offset],
                )?;
            }
        }
        for (id, indexes) in &named.tasks {
            for range in indexes.ranges().chain([MANY_TASKS..=MANY_TASKS]) {
                search("family = ?3 AND task BETWEEN ?4 AND ?5", params![id.0, range.start(), range.end()])?;
            }
        }
        match query.filter.users.as_slice() {
            _ if !query.filter.jobs.is_empty() => {}
            [user] => search("uid = ?3", params![user.0])?,
            _ => search("TRUE", params![])?,
        }
        Ok(found)
    }

    fn rows(&self, condition: &str, params: impl Params) -> Result<Vec<Position>> {
        let sql = format!(
            "SELECT family, task, run FROM jobs WHERE (ended IS NULL OR ended >= ?1) AND submitted <= ?2 AND {condition}"
        );
        let mut statement = self.connection.prepare_cached(&sql)?;
        let rows = statement.query_map(params, |row| row.try_into())?;
        Ok(rows.collect::<rusqlite::Result<_>>()?)
    }

    /// The array of that id, else the last attempt of the job.
    pub fn recall(&self, id: JobId) -> Result<Option<Recalled>> {
        if let Some(results) =
            select(&self.connection, "SELECT record FROM arrays WHERE id = ?", [id.0])?.pop()
        {
            return Ok(Some(Recalled::Array(results)));
        }
        let sql = "SELECT record FROM jobs WHERE run BETWEEN ?1 AND ?1 | ?2 ORDER BY run DESC LIMIT 1";
        Ok(select(&self.connection, sql, [first_run_key(id), LAST_ATTEMPT])?.pop().map(Recalled::Job))
    }

    pub fn step(&self, id: StepId) -> Result<Option<Arc<Step>>> {
        let sql = "SELECT record FROM steps WHERE run = ? AND number = ?";
        Ok(select(&self.connection, sql, [run_key(id.run), step_key(id.number)])?.pop())
    }

    pub fn blob(&self, digest: Digest) -> Result<Option<Vec<u8>>> {
        record::blob(&self.connection, digest)
    }
}

/// The ids in a filter, merged so that each record is weighed once however many there are.
struct Named {
    whole: BTreeSet<JobId>,
    tasks: BTreeMap<JobId, IndexSet>,
}

impl Named {
    fn new(jobs: &[JobRef]) -> Self {
        let mut named = Self { whole: BTreeSet::new(), tasks: BTreeMap::new() };
        for job in jobs {
            match job {
                JobRef::Id(id) => _ = named.whole.insert(*id),
                JobRef::Component(..) => {}
                JobRef::Tasks(id, indexes) => named.tasks.entry(*id).or_default().insert_all(indexes),
            }
        }
        named
    }

    /// Cuts a record of many tasks down to those that are named.
    fn select(&self, job: Arc<Job>) -> Option<Arc<Job>> {
        let is_whole =
            job.array_index().is_some() || self.whole.contains(&job.id) || self.whole.contains(&job.family());
        match self.tasks.get(&job.family()).filter(|_| !is_whole) {
            Some(indexes) => JobRef::Tasks(job.family(), indexes.clone()).select(&job),
            None => Some(job),
        }
    }
}
