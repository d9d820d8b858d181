//! The one connection that writes.

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::Arc;

use drover_model::{Changes, Digest, Job, Saved, Setup, Timestamp};
use rusqlite::{Connection, TransactionBehavior, params};

use crate::record::{self, LAST_ATTEMPT, encode, job_of, run_key, select, step_key, task_key};
use crate::{Result, schema};

pub struct Store {
    connection: Connection,
}

impl Store {
    /// Opens the database, making or migrating it as needed.
    pub fn open(path: &Path) -> Result<Self> {
        let mut connection = Connection::open(path)?;
        connection.pragma_update(None, "synchronous", "FULL")?;
        schema::migrate(&mut connection)?;
        connection.pragma_update(None, "journal_mode", "WAL")?;
        connection.set_transaction_behavior(TransactionBehavior::Immediate);
        Ok(Self { connection })
    }

    pub fn setup(&self) -> Result<Option<Setup>> {
        Ok(select(&self.connection, "SELECT record FROM meta WHERE name = 'setup'", [])?.pop())
    }

    /// What a controller needs in memory, with the jobs that ended at `ended_since` or later.
    pub fn load(&self, ended_since: Timestamp) -> Result<Saved> {
        let database = &self.connection;
        let mut jobs: Vec<Arc<Job>> = select(
            database,
            "SELECT record FROM jobs AS this WHERE (ended IS NULL OR ended >= ?1)
             AND NOT EXISTS (SELECT 1 FROM jobs WHERE run = this.run + 1 AND this.run & ?2 < ?2)",
            [ended_since.0, LAST_ATTEMPT],
        )?;
        jobs.sort_by_key(|job| job.id);
        let mut saved = Saved {
            setup: self.setup()?,
            fleet: select(database, "SELECT record FROM meta WHERE name = 'fleet'", [])?
                .pop()
                .unwrap_or_default(),
            steps: select(
                database,
                "SELECT steps.record FROM jobs CROSS JOIN steps USING (run) WHERE jobs.ended IS NULL AND steps.ended IS NULL",
                [],
            )?,
            nodes: select(database, "SELECT record FROM nodes", [])?,
            blobs: database
                .prepare("SELECT digest FROM blobs")?
                .query_map([], |row| row.get(0).map(Digest))?
                .collect::<rusqlite::Result<_>>()?,
            last_job: job_of(
                database.query_row("SELECT coalesce(max(run), 0) FROM jobs", [], |row| row.get(0))?,
            ),
            ..Saved::default()
        };
        for id in jobs.iter().filter_map(|job| Some(job.array.as_ref()?.id)).collect::<BTreeSet<_>>() {
            let results = select(database, "SELECT record FROM arrays WHERE id = ?", [id.0])?.pop();
            saved.arrays.extend(results.map(|results| (id, results)));
        }
        Ok(Saved { jobs, ..saved })
    }

    /// Stores all of the changes or none.
    pub fn commit(&mut self, changes: &Changes) -> Result<()> {
        let transaction = self.connection.transaction()?;
        let run = |sql, params: &[&dyn rusqlite::ToSql]| transaction.prepare_cached(sql)?.execute(params);
        let meta =
            [("setup", changes.setup.as_ref().map(encode)), ("fleet", changes.fleet.as_ref().map(encode))];
        for (name, record) in meta.iter().filter(|(_, record)| record.is_some()) {
            run("REPLACE INTO meta VALUES (?, ?)", params![name, record])?;
        }
        for (id, job) in &changes.jobs {
            let ended = job.ending().filter(|_| job.has_ended()).map(|ending| ending.at.0);
            let row = params![
                run_key(*id),
                job.family().0,
                task_key(job),
                job.owner.uid.0,
                job.submitted.0,
                ended,
                encode(job)
            ];
            run("REPLACE INTO jobs VALUES (?, ?, ?, ?, ?, ?, ?)", row)?;
        }
        for (id, step) in &changes.steps {
            let ended = step.ended.as_ref().map(|ending| ending.at.0);
            run(
                "REPLACE INTO steps VALUES (?, ?, ?, ?)",
                params![run_key(id.run), step_key(id.number), ended, encode(step)],
            )?;
        }
        for (id, results) in &changes.arrays {
            run("REPLACE INTO arrays VALUES (?, ?)", params![id.0, encode(results)])?;
        }
        for (name, node) in &changes.nodes {
            match node {
                Some(node) => run("REPLACE INTO nodes VALUES (?, ?)", params![name.as_str(), encode(node)])?,
                None => run("DELETE FROM nodes WHERE name = ?", params![name.as_str()])?,
            };
        }
        for (digest, bytes) in &changes.blobs {
            match bytes {
                Some(bytes) => {
                    run("INSERT OR IGNORE INTO blobs VALUES (?, ?)", params![digest.0, &bytes[..]])?
                }
                None => run("DELETE FROM blobs WHERE digest = ?", params![digest.0])?,
            };
        }
        Ok(transaction.commit()?)
    }

    pub fn blob(&self, digest: Digest) -> Result<Option<Vec<u8>>> {
        record::blob(&self.connection, digest)
    }

    /// Succeeds if a sizeable write can be made durable, as after a full disk has been cleared.
    pub fn probe(&mut self) -> Result<()> {
        self.connection.execute("REPLACE INTO meta VALUES ('probe', randomblob(262144))", [])?;
        self.connection.execute("DELETE FROM meta WHERE name = 'probe'", [])?;
        // Until the log has been folded in, the database itself may still be short of room.
        Ok(self.connection.execute_batch("PRAGMA wal_checkpoint(PASSIVE)")?)
    }
}
