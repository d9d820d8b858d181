//! Reads what a controller resumes from.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, mpsc};

use drover_model::limits::REMEMBERED_STEPS;
use drover_model::{Commons, Digest, Job, Saved, Step, Timestamp};

use crate::record::{self, LAST_ATTEMPT, job_of, run_key};
use crate::sql::{Value, values};
use crate::{Result, Store, StoreError, annals};

/// Runs whose steps one query fetches.
const RUNS_AT_ONCE: usize = 256;
/// Enough for a decoder to stay with one user for a while.
const BUNDLE_BYTES: usize = 120 << 10;
const MAX_DECODERS: usize = 8;

/// Records of one user's jobs, end to end.
#[derive(Default)]
struct Bundle {
    bytes: Vec<u8>,
    lengths: Vec<usize>,
}

fn decode(bundles: mpsc::Receiver<Bundle>) -> Result<Vec<Arc<Job>>> {
    let (mut commons, mut jobs) = (Commons::default(), Vec::new());
    for Bundle { bytes, lengths } in bundles {
        let mut rest = &bytes[..];
        for length in lengths {
            let mut job = Value::from(rest.split_off(..length).ok_or(StoreError::Column)?).record()?;
            commons.share(&mut job);
            jobs.push(Arc::new(job));
        }
    }
    Ok(jobs)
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

    /// By user, then by id. A user's jobs have much in common, so in this order what they share stays in the
    /// processor's cache, here and in the engine.
    fn jobs(&self, ended_since: Timestamp) -> Result<Vec<Arc<Job>>> {
        // Only an attempt that has ended can have been followed by another.
        let sql = "SELECT uid, record FROM jobs WHERE ended IS NULL
            UNION ALL SELECT uid, record FROM jobs AS this WHERE ended >= ?1
            AND NOT EXISTS (SELECT 1 FROM jobs WHERE run = this.run + 1 AND this.run & ?2 < ?2)";
        let threads = std::thread::available_parallelism().map_or(1, usize::from).min(MAX_DECODERS);
        let mut jobs = Vec::new();
        std::thread::scope(|scope| {
            let (senders, decoders): (Vec<_>, Vec<_>) = (0..threads)
                .map(|_| mpsc::channel())
                .map(|(sender, bundles)| (sender, scope.spawn(|| decode(bundles))))
                .unzip();
            // A decoder that has failed says why when it is joined.
            let send = move |uid: i64, bundle| _ = senders[uid as usize % threads].send(bundle);
            let mut by_user = BTreeMap::<i64, Bundle>::new();
            let read = self.database.query(sql, &values![ended_since.0, LAST_ATTEMPT], &mut |row| {
                let (uid, record) = (row[0].int()?, row[1].bytes()?);
                let bundle = by_user.entry(uid).or_default();
                if bundle.bytes.len() + record.len() > BUNDLE_BYTES {
                    let fresh = Bundle { bytes: Vec::with_capacity(BUNDLE_BYTES), lengths: Vec::new() };
                    send(uid, std::mem::replace(bundle, fresh));
                }
                bundle.bytes.extend(record);
                bundle.lengths.push(record.len());
                Ok(())
            });
            by_user.into_iter().for_each(|(uid, bundle)| send(uid, bundle));
            drop(send);
            read.and(decoders.into_iter().try_for_each(|decoder| {
                let decoded = decoder.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
                decoded.map(|decoded| jobs.extend(decoded))
            }))
        })?;
        jobs.sort_by_cached_key(|job| (job.owner.uid, job.id, Reverse(job.attempt)));
        jobs.dedup_by_key(|job| job.id);
        Ok(jobs)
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
