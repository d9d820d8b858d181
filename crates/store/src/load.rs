//! Reads what a controller resumes from.

use std::collections::BTreeSet;
use std::mem::take;
use std::ops::ControlFlow;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, mpsc};

use drover_model::limits::REMEMBERED_STEPS;
use drover_model::{Commons, Digest, Job, Saved, Step, Timestamp};

use crate::record::{self, LAST_ATTEMPT, job_of, run_key};
use crate::sql::{Value, values};
use crate::{Result, Store, StoreError, annals};

/// Runs whose steps one query fetches.
const RUNS_AT_ONCE: usize = 256;
/// Jobs that pass from one thread to the other together.
const JOBS_AT_ONCE: usize = 512;

enum Loaded {
    Record(Vec<u8>),
    Job(Arc<Job>),
}

impl Store {
    /// What a controller needs in memory, with the jobs that ended at `ended_since` or later.
    pub fn load(&self, ended_since: Timestamp) -> Result<Saved> {
        let database = &self.database;
        let jobs = self.jobs(ended_since)?;
        let digest = |row: &[Value]| row[0].bytes()?.try_into().map(Digest).map_err(|_| StoreError::Column);
        let mut saved = Saved {
            setup: self.setup()?,
            fleet: self.meta("fleet")?.unwrap_or_default(),
            steps: self.steps(&jobs, ended_since)?,
            nodes: database.records("SELECT record FROM nodes", &[])?,
            blobs: database.rows("SELECT digest FROM blobs", &[], digest)?,
            items: database.records("SELECT record FROM items", &[])?,
            annals: annals::open(&**database)?,
            last_job: job_of(
                database.number("SELECT run FROM jobs ORDER BY run DESC LIMIT 1", &[])?.unwrap_or(0),
            )
            .max(self.meta(crate::purge::LAST_PURGED_JOB)?.unwrap_or(drover_model::JobId(0))),
            ..Saved::default()
        };
        for id in jobs.iter().filter_map(|job| Some(job.array.as_ref()?.id)).collect::<BTreeSet<_>>() {
            let results = database.records("SELECT record FROM arrays WHERE id = ?1", &values![id.0])?.pop();
            saved.arrays.extend(results.map(|results| (id, results)));
        }
        Ok(Saved { jobs, ..saved })
    }

    /// One thread reads, another makes the jobs share what they have in common, and whichever is free decodes.
    fn jobs(&self, ended_since: Timestamp) -> Result<Vec<Arc<Job>>> {
        let (sender, batches) = mpsc::sync_channel::<Vec<Loaded>>(4);
        let backlog = &AtomicUsize::new(0);
        let gather = move || {
            let (mut commons, mut jobs) = (Commons::default(), Vec::new());
            for loaded in batches.into_iter().inspect(|_| _ = backlog.fetch_sub(1, Relaxed)).flatten() {
                let mut job = match loaded {
                    Loaded::Record(record) => Arc::new(Value::from(record).record()?),
                    Loaded::Job(job) => job,
                };
                commons.share(Arc::make_mut(&mut job));
                jobs.push(job);
            }
            jobs.sort_by_cached_key(|job| (job.id, std::cmp::Reverse(job.attempt)));
            jobs.dedup_by_key(|job| job.id);
            Ok(jobs)
        };
        std::thread::scope(|scope| {
            let (gatherer, mut batch) = (scope.spawn(gather), Vec::new());
            // If the other thread has failed, it says why.
            let send = move |batch| {
                backlog.fetch_add(1, Relaxed);
                sender.send(batch).map_or(ControlFlow::Break(()), ControlFlow::Continue)
            };
            // Only an attempt that has ended can have been followed by another.
            let sql = "SELECT record FROM jobs WHERE ended IS NULL
                UNION ALL SELECT record FROM jobs AS this WHERE ended >= ?1
                AND NOT EXISTS (SELECT 1 FROM jobs WHERE run = this.run + 1 AND this.run & ?2 < ?2)";
            let read = self.database.visit(sql, &values![ended_since.0, LAST_ATTEMPT], |row| {
                batch.push(match backlog.load(Relaxed) {
                    0 | 1 => Loaded::Record(row[0].bytes()?.to_vec()),
                    _ => Loaded::Job(Arc::new(row[0].record()?)),
                });
                Ok(if batch.len() < JOBS_AT_ONCE {
                    ControlFlow::Continue(())
                } else {
                    send(take(&mut batch))
                })
            });
            let _ = send(batch);
            drop(send);
            read.and(gatherer.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
        })
    }

    /// See `Saved::steps`. A job that waits has none.
    fn steps(&self, jobs: &[Arc<Job>], ended_since: Timestamp) -> Result<Vec<Arc<Step>>> {
        let placed = jobs.iter().filter(|job| job.run().is_some() && !job.has_ended());
        let (runs, mut steps) = (Vec::from_iter(placed.map(|job| run_key(job.run_id()))), Vec::new());
        let sql = format!(
            "SELECT record FROM steps WHERE run IN ({}) AND (
                 ended IS NULL OR ended >= ?{} OR number >= 0
                 AND number + {REMEMBERED_STEPS} > (SELECT max(number) FROM steps AS later WHERE later.run = steps.run)
             )",
            record::placeholders(RUNS_AT_ONCE),
            RUNS_AT_ONCE + 1,
        );
        for runs in runs.chunks(RUNS_AT_ONCE) {
            let params =
                runs.iter().cycle().take(RUNS_AT_ONCE).chain([&ended_since.0]).map(|&it| Value::from(it));
            steps.extend(self.database.records(&sql, &Vec::from_iter(params))?);
        }
        Ok(steps)
    }
}
