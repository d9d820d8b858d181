//! A connection that writes.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use drover_model::{Changes, Digest, Setup};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::record::{self, encode, run_key, step_key, task_key};
use crate::sql::{Database, Statement, Value, values};
use crate::{Fence, Location, Result, StoreError, annals, instances, schema};

/// How long a write may hang before it is refused.
const PATIENCE: Duration = Duration::from_secs(10);
/// A write outlasts a server that is back within this time.
const RETRY_PATIENCE: Duration = Duration::from_secs(2);
const RETRY_PAUSE: Duration = Duration::from_millis(100);

pub(crate) const PUT_META: &str =
    "INSERT INTO meta VALUES (?1, ?2) ON CONFLICT (name) DO UPDATE SET record = ?2";
const PUT_JOB: &str = "INSERT INTO jobs VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7)
    ON CONFLICT (run) DO UPDATE SET task = ?3, submitted = ?5, ended = ?6, record = ?7";
const PUT_STEP: &str = "INSERT INTO steps VALUES (?1, ?2, ?3, ?4) ON CONFLICT (run, number) DO UPDATE SET ended = ?3, record = ?4";
const PUT_ARRAY: &str = "INSERT INTO arrays VALUES (?1, ?2) ON CONFLICT (id) DO UPDATE SET record = ?2";
const PUT_NODE: &str = "INSERT INTO nodes VALUES (?1, ?2) ON CONFLICT (name) DO UPDATE SET record = ?2";
const PUT_ITEM: &str = "INSERT INTO items VALUES (?1, ?2) ON CONFLICT (key) DO UPDATE SET record = ?2";
const PUT_BLOB: &str = "INSERT INTO blobs VALUES (?1, ?2) ON CONFLICT DO NOTHING";

pub struct Store {
    location: Location,
    pub(crate) database: Box<dyn Database>,
    pub(crate) fence: Option<Fence>,
}

pub(crate) fn statement<'a, const N: usize>(sql: &'a str, params: [Value<'a>; N]) -> Statement<'a> {
    (sql, params.into())
}

impl Store {
    /// Opens the database, making or migrating it as needed.
    pub fn open(location: impl Into<Location>) -> Result<Self> {
        let location = location.into();
        let database = location.connect(true, PATIENCE)?;
        database.migrate()?;
        Ok(Self { location, database, fence: None })
    }

    /// For a standby, which must leave the format as the leader needs it.
    pub fn open_unmigrated(location: Location) -> Result<Self> {
        let database = location.connect(true, PATIENCE)?;
        schema::migrations_from(database.format_version()?)?;
        Ok(Self { location, database, fence: None })
    }

    /// Makes every write fail once another controller has taken the lease.
    pub fn fenced(self, fence: Option<Fence>) -> Self {
        Self { fence, ..self }
    }

    pub fn setup(&self) -> Result<Option<Setup>> {
        self.meta("setup")
    }

    pub(crate) fn meta<T: DeserializeOwned>(&self, name: &str) -> Result<Option<T>> {
        Ok(self.database.records("SELECT record FROM meta WHERE name = ?1", &values![name])?.pop())
    }

    /// Stores all of the changes or none.
    pub fn commit(&mut self, changes: &Changes) -> Result<()> {
        self.write(|| Self::statements(changes))
    }

    fn statements(changes: &Changes) -> impl Iterator<Item = Statement<'_>> {
        let meta =
            [("setup", changes.setup.as_ref().map(encode)), ("fleet", changes.fleet.as_ref().map(encode))];
        let meta =
            meta.into_iter().filter_map(|(name, record)| Some(statement(PUT_META, values![name, record?])));
        let jobs = changes.jobs.iter().map(|(id, job)| {
            let ended = job.ending().filter(|_| job.has_ended()).map(|ending| ending.at.0);
            let (family, task, uid) = (job.family().0, task_key(job).map(i64::from), job.owner.uid.0);
            statement(PUT_JOB, values![run_key(*id), family, task, uid, job.submitted.0, ended, encode(job)])
        });
        let steps = changes.steps.iter().map(|(id, step)| {
            let ended = step.ended.as_ref().map(|ending| ending.at.0);
            statement(PUT_STEP, values![run_key(id.run), step_key(id.number), ended, encode(step)])
        });
        let arrays =
            changes.arrays.iter().map(|(id, results)| statement(PUT_ARRAY, values![id.0, encode(results)]));
        let nodes = changes.nodes.iter().map(|(name, node)| match node {
            Some(node) => statement(PUT_NODE, values![name.as_str(), encode(node)]),
            None => statement("DELETE FROM nodes WHERE name = ?1", values![name.as_str()]),
        });
        let blobs = changes.blobs.iter().map(|(digest, bytes)| match bytes {
            Some(bytes) => statement(PUT_BLOB, values![&digest.0[..], &bytes[..]]),
            None => statement("DELETE FROM blobs WHERE digest = ?1", values![&digest.0[..]]),
        });
        let items = changes.items.iter().map(|(key, item)| match item {
            Some(item) => statement(PUT_ITEM, values![encode(key), encode(item)]),
            None => statement("DELETE FROM items WHERE key = ?1", values![encode(key)]),
        });
        meta.chain(jobs)
            .chain(steps)
            .chain(arrays)
            .chain(nodes)
            .chain(blobs)
            .chain(items)
            .chain(annals::statements(changes))
            .chain(instances::statements(changes))
    }

    /// Writing the same records twice does no harm, so a lost connection is made again.
    pub(crate) fn write<'a, I: Iterator<Item = Statement<'a>>>(
        &mut self,
        statements: impl Fn() -> I,
    ) -> Result<()> {
        let attempt = |store: &Self| store.database.write(store.fence, &mut statements());
        let give_up = Instant::now() + RETRY_PATIENCE;
        let mut result = attempt(self);
        while matches!(result, Err(StoreError::Server(_) | StoreError::InDoubt(_)))
            && Instant::now() < give_up
        {
            result = match (self.probe().and_then(|()| attempt(self)), result) {
                (Err(StoreError::Server(_)), doubt @ Err(StoreError::InDoubt(_))) => doubt,
                (latest, _) => latest,
            };
            if result.is_err() {
                std::thread::sleep(RETRY_PAUSE);
            }
        }
        result
    }

    pub fn blob(&self, digest: Digest) -> Result<Option<Vec<u8>>> {
        record::blob(&*self.database, digest)
    }

    /// Records that the controller keeps beside the engine's state, such as the hosts that it trusts.
    pub fn entries<T: DeserializeOwned>(&self, kind: &str) -> Result<BTreeMap<String, T>> {
        let prefix = format!("{kind}/");
        // `0` is the character after `/`.
        let sql = "SELECT name, record FROM meta WHERE name >= ?1 AND name < ?2";
        let entry = |row: &[Value]| Ok((row[0].text()?[prefix.len()..].to_owned(), row[1].record()?));
        Ok(self
            .database
            .rows(sql, &values![prefix.as_str(), format!("{kind}0")], entry)?
            .into_iter()
            .collect())
    }

    pub fn entry<T: DeserializeOwned>(&self, kind: &str, name: &str) -> Result<Option<T>> {
        self.meta(&format!("{kind}/{name}"))
    }

    /// `None` deletes the entry.
    pub fn put_entry<T: Serialize>(&mut self, kind: &str, name: &str, record: Option<&T>) -> Result<()> {
        let name = format!("{kind}/{name}");
        self.write(|| {
            std::iter::once(match record {
                Some(record) => statement(PUT_META, values![name.as_str(), encode(record)]),
                None => statement("DELETE FROM meta WHERE name = ?1", values![name.as_str()]),
            })
        })
    }

    /// After a failed write: succeeds if writes can be made durable again. What `load` then gives is final.
    pub fn probe(&mut self) -> Result<()> {
        if self.location.is_shared() {
            self.database = self.location.connect(true, PATIENCE)?;
        }
        self.database.probe(self.fence)
    }
}
