//! Connections that only read, and never hold up the writer.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::ControlFlow;
use std::sync::Arc;
use std::time::Duration;

use drover_model::{
    Digest, HistoryQuery, HistoryRecord, IndexSet, Job, JobId, JobRef, Recalled, Step, StepId,
};
use serde::de::DeserializeOwned;

use crate::record::{self, LAST_ATTEMPT, MANY_TASKS, first_run_key, job_of, run_key, step_key};
use crate::sql::{Access, Database, Value, values};
use crate::{Location, Result};

/// Less than a client waits, so that it hears why.
const PATIENCE: Duration = Duration::from_secs(45);
/// Runs that one query fetches.
const RUNS_AT_ONCE: usize = 64;

/// A row's family, task and run, which is the order of the history.
type Position = (i64, Option<i64>, i64);

pub struct Reader {
    pub(crate) database: Box<dyn Database>,
}

impl Reader {
    pub fn open(location: impl Into<Location>) -> Result<Self> {
        Ok(Self { database: location.into().connect(false, PATIENCE)? })
    }

    /// False if its server has gone away since it was last used.
    pub fn is_connected(&self) -> bool {
        self.database.script("").is_ok()
    }

    /// Visits the matching attempts as of one moment. States are left to the caller to weigh,
    /// since a job passes through several in a window.
    pub fn history(
        &self,
        query: &HistoryQuery,
        mut visit: impl FnMut(HistoryRecord) -> ControlFlow<()>,
    ) -> Result<()> {
        self.database.transaction(Access::Read, || {
            let named = Named::new(&query.filter.jobs);
            let mut runs = Vec::from_iter(self.positions(query, &named)?.into_iter().map(|(_, _, run)| run));
            if !query.all_attempts {
                runs =
                    runs.chunk_by(|a, b| job_of(*a) == job_of(*b)).flat_map(<[_]>::last).copied().collect();
            }
            for runs in runs.chunks(RUNS_AT_ONCE) {
                let mut jobs = self.records_of::<Arc<Job>>("jobs", runs, "")?;
                let mut steps = match query.with_steps {
                    true => self.records_of("steps", runs, "AND number >= -1 ORDER BY run, number")?,
                    false => BTreeMap::new(),
                };
                for run in runs {
                    let job = jobs.get_mut(run).and_then(Vec::pop).filter(|job| query.filter.admits(job));
                    let Some(job) = job.and_then(|job| named.select(job)) else { continue };
                    if visit(HistoryRecord { job, steps: steps.remove(run).unwrap_or_default() }).is_break() {
                        return Ok(());
                    }
                }
            }
            Ok(())
        })
    }

    fn records_of<T: DeserializeOwned>(
        &self,
        table: &str,
        runs: &[i64],
        rest: &str,
    ) -> Result<BTreeMap<i64, Vec<T>>> {
        let list = record::placeholders(RUNS_AT_ONCE);
        // Repeats fill a short list, so that one prepared statement serves every length.
        let params = Vec::from_iter(runs.iter().cycle().take(RUNS_AT_ONCE).map(|&run| Value::from(run)));
        let mut found = BTreeMap::<i64, Vec<T>>::new();
        let sql = format!("SELECT run, record FROM {table} WHERE run IN ({list}) {rest}");
        self.database.query(&sql, &params, &mut |row| {
            found.entry(row[0].int()?).or_default().push(row[1].record()?);
            Ok(())
        })?;
        Ok(found)
    }

    fn positions(&self, query: &HistoryQuery, named: &Named) -> Result<BTreeSet<Position>> {
        let since = query.since.map_or(i64::MIN, |since| since.0);
        let until = query.until.map_or(i64::MAX, |until| until.0);
        let mut found = BTreeSet::new();
        let mut search = |condition: &str, params: &[Value]| {
            let sql = format!(
                "SELECT family, task, run FROM jobs
                 WHERE (ended IS NULL OR ended >= ?1) AND submitted <= ?2 AND {condition}"
            );
            self.database.query(&sql, &[&values![since, until], params].concat(), &mut |row| {
                found.insert((row[0].int()?, row[1].int().ok(), row[2].int()?));
                Ok(())
            })
        };
        for id in &named.whole {
            search("run BETWEEN ?3 AND ?3 | ?4", &values![first_run_key(*id), LAST_ATTEMPT])?;
            search("family = ?3 AND task IS NOT NULL", &values![id.0])?;
        }
        for job in &query.filter.jobs {
            if let JobRef::Component(leader, offset) = job {
                let id = JobId(leader.0.saturating_add(*offset));
                search(
                    "run BETWEEN ?3 AND ?3 | ?4 AND family = ?5 AND task = ?6",
                    &values![first_run_key(id), LAST_ATTEMPT, leader.0, *offset],
                )?;
            }
        }
        for (id, indexes) in &named.tasks {
            for range in indexes.ranges().chain([MANY_TASKS..=MANY_TASKS]) {
                search(
                    "family = ?3 AND task BETWEEN ?4 AND ?5",
                    &values![id.0, *range.start(), *range.end()],
                )?;
            }
        }
        match query.filter.users.as_slice() {
            _ if !query.filter.jobs.is_empty() => {}
            [user] => search("uid = ?3", &values![user.0])?,
            _ => search("TRUE", &[])?,
        }
        Ok(found)
    }

    /// The array of that id, else the last attempt of the job.
    pub fn recall(&self, id: JobId) -> Result<Option<Recalled>> {
        if let Some(results) =
            self.database.records("SELECT record FROM arrays WHERE id = ?1", &values![id.0])?.pop()
        {
            return Ok(Some(Recalled::Array(results)));
        }
        let sql = "SELECT record FROM jobs WHERE run BETWEEN ?1 AND ?1 | ?2 ORDER BY run DESC LIMIT 1";
        Ok(self.database.records(sql, &values![first_run_key(id), LAST_ATTEMPT])?.pop().map(Recalled::Job))
    }

    /// One of the records of the job or the array of that id.
    pub fn any_record(&self, id: JobId) -> Result<Option<Arc<Job>>> {
        let sql = "SELECT record FROM jobs WHERE run BETWEEN ?1 AND ?1 | ?2
            UNION ALL SELECT record FROM jobs WHERE family = ?3 AND task IS NOT NULL LIMIT 1";
        Ok(self.database.records(sql, &values![first_run_key(id), LAST_ATTEMPT, id.0])?.pop())
    }

    pub fn step(&self, id: StepId) -> Result<Option<Arc<Step>>> {
        let sql = "SELECT record FROM steps WHERE run = ?1 AND number = ?2";
        Ok(self.database.records(sql, &values![run_key(id.run), step_key(id.number)])?.pop())
    }

    pub fn blob(&self, digest: Digest) -> Result<Option<Vec<u8>>> {
        record::blob(&*self.database, digest)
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
