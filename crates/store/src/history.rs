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
/// Runs or ids that one query fetches.
const KEYS_AT_ONCE: usize = 64;

/// A row's family, task and run, which is the order of the history.
type Position = (u32, Option<u32>, i64);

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
        self.sift_history(query, |record| record.map_or(ControlFlow::Continue(()), &mut visit))
    }

    /// The same, with `None` for each attempt that was read and does not match.
    pub fn sift_history(
        &self,
        query: &HistoryQuery,
        mut visit: impl FnMut(Option<HistoryRecord>) -> ControlFlow<()>,
    ) -> Result<()> {
        self.database.transaction(Access::Read, || {
            let named = Named::new(&query.filter.jobs);
            let mut runs = Vec::from_iter(self.positions(query, &named)?.into_iter().map(|(_, _, run)| run));
            if !query.all_attempts {
                runs =
                    runs.chunk_by(|a, b| job_of(*a) == job_of(*b)).flat_map(<[_]>::last).copied().collect();
            }
            for runs in runs.chunks(KEYS_AT_ONCE) {
                let mut jobs = self.records_of::<Arc<Job>>("jobs", runs, "")?;
                let mut steps = match query.with_steps {
                    true => self.records_of("steps", runs, "AND number >= -1 ORDER BY run, number")?,
                    false => BTreeMap::new(),
                };
                for run in runs {
                    let job = jobs.get_mut(run).and_then(Vec::pop).filter(|job| query.filter.admits(job));
                    let job = job.and_then(|job| named.select(job));
                    let steps = steps.remove(run).unwrap_or_default();
                    if visit(job.map(|job| HistoryRecord { job, steps })).is_break() {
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
        let params = padded(runs);
        let list = record::placeholders(params.len());
        let mut found = BTreeMap::<i64, Vec<T>>::new();
        let sql = format!("SELECT run, record FROM {table} WHERE run IN ({list}) {rest}");
        self.database.query(&sql, &params, &mut |row| {
            found.entry(row[0].int()?).or_default().push(row[1].record()?);
            Ok(())
        })?;
        Ok(found)
    }

    /// In order.
    fn positions(&self, query: &HistoryQuery, named: &Named) -> Result<Vec<Position>> {
        const COLUMNS: &str = "family, task, run, submitted, ended";
        let since = query.since.map_or(i64::MIN, |since| since.0);
        let until = query.until.map_or(i64::MAX, |until| until.0);
        let mut found = Vec::new();
        // The window is applied here, so that a search by id offers the database no other index.
        let mut search = |sql: &str, params: &[Value]| {
            self.database.query(sql, params, &mut |row| {
                if row[3].int()? <= until && row[4].int().ok().is_none_or(|ended| ended >= since) {
                    found.push((row[0].int()? as u32, row[1].int().ok().map(|it| it as u32), row[2].int()?));
                }
                Ok(())
            })
        };
        let select = |condition: &str| format!("SELECT {COLUMNS} FROM jobs WHERE {condition}");
        for ids in Vec::from_iter(named.whole.iter().map(|id| i64::from(id.0))).chunks(KEYS_AT_ONCE) {
            let ids = padded(ids);
            let (list, first) = (record::placeholders(ids.len()), first_run_key(JobId(1)));
            let sql = format!(
                "WITH named (id) AS (VALUES ({})) SELECT {COLUMNS} FROM named CROSS JOIN jobs
                 WHERE run BETWEEN id * {first} AND id * {first} + {LAST_ATTEMPT} UNION ALL {}",
                list.replace(", ", "), ("),
                select(&format!("family IN ({list}) AND task IS NOT NULL")),
            );
            search(&sql, &ids)?;
        }
        for job in &query.filter.jobs {
            if let JobRef::Component(leader, offset) = job {
                let id = JobId(leader.0.saturating_add(*offset));
                search(
                    &select("run BETWEEN ?1 AND ?1 | ?2 AND family = ?3 AND task = ?4"),
                    &values![first_run_key(id), LAST_ATTEMPT, leader.0, *offset],
                )?;
            }
        }
        for (id, indexes) in &named.tasks {
            for range in indexes.ranges().chain([MANY_TASKS..=MANY_TASKS]) {
                search(
                    &select("family = ?1 AND task BETWEEN ?2 AND ?3"),
                    &values![id.0, *range.start(), *range.end()],
                )?;
            }
        }
        match query.filter.users.as_slice() {
            _ if !query.filter.jobs.is_empty() => {}
            users if (1..=KEYS_AT_ONCE).contains(&users.len()) => {
                let sql = during(COLUMNS, "AND uid = ?3");
                users.iter().try_for_each(|user| search(&sql, &values![since, until, user.0]))?;
            }
            _ => search(&during(COLUMNS, ""), &values![since, until])?,
        }
        found.sort_unstable();
        found.dedup();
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

/// Selects the attempts that ended at `?1` or later, or have not, and were submitted by `?2`. Each half is
/// one range of an index, which an `OR` would leave to the planner.
pub(crate) fn during(columns: &str, rest: &str) -> String {
    let half = |end| format!("SELECT {columns} FROM jobs WHERE ended {end} AND submitted <= ?2 {rest}");
    format!("{} UNION ALL {}", half("IS NULL"), half(">= ?1"))
}

/// Nulls fill a short list, so that two prepared statements serve every length.
fn padded(keys: &[i64]) -> Vec<Value<'static>> {
    let length = if keys.len() == 1 { 1 } else { KEYS_AT_ONCE };
    (0..length).map(|index| keys.get(index).copied().into()).collect()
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
