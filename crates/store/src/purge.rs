//! Sums, purges and reloads the history. It has connections of its own and writes a little at a time, so the
//! controller's commits pass in between.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use drover_model::{Annal, AnnalKind, Changes, JobId, Period, Purged, Records, RunId, Timestamp};

use crate::annals::DELETE_ANNAL;
use crate::archive::{self, Entry, cannot_load};
use crate::ledger::Ledger;
use crate::record::{encode, first_run_key, job_of, run_key, step_key};
use crate::sql::{Access, Statement, Value, values};
use crate::usage::{SUMMED_UNTIL, hour_of};
use crate::writer::{PUT_META, statement};
use crate::{Fence, Location, Pulse, Reader, Result, Store, beat};

/// The key in `meta` of the highest id that has been purged, which must not be given out again.
pub(crate) const LAST_PURGED_JOB: &str = "last_purged_job";

const ROWS_IN_A_FILE: u32 = 50_000;
const ROWS_IN_A_COMMIT: usize = 200;
const HOURS_IN_A_COMMIT: usize = 8;
/// So much usage is held in memory by the hour.
const SUMMED_AT_ONCE: Duration = Duration::from_secs(7 * 24 * 3600);
/// SQLite's other writer sleeps between its tries, and would miss a shorter gap.
const LEAST_REST: Duration = Duration::from_millis(10);

/// Where archives go.
pub struct Shelf {
    pub folder: PathBuf,
    pub cluster: String,
}

pub struct Archivist<'a> {
    store: Store,
    pub(crate) reader: Reader,
    pulse: Pulse<'a>,
}

enum Row {
    /// With its steps.
    Job {
        run: i64,
        array: Option<i64>,
    },
    Step {
        run: i64,
        number: i64,
    },
    Annal(Vec<u8>),
}

impl<'a> Archivist<'a> {
    pub fn open(location: Location, fence: Option<Fence>, pulse: Pulse<'a>) -> Result<Self> {
        let store = Store::open_unmigrated(location.clone())?.fenced(fence);
        Ok(Self { store, reader: Reader::open(location)?, pulse })
    }

    /// Leaves the database to others for as long as the write took.
    fn write(&mut self, write: impl FnOnce(&mut Store) -> Result<()>) -> Result<()> {
        let began = Instant::now();
        write(&mut self.store)?;
        std::thread::sleep(began.elapsed().max(LEAST_REST));
        beat(self.pulse)
    }

    fn put_meta(&mut self, name: &str, record: Vec<u8>) -> Result<()> {
        self.write(|store| store.write(|| [statement(PUT_META, values![name, &record[..]])].into_iter()))
    }

    /// Sums each whole hour before then, which must be in the past. No hour is summed twice.
    pub fn sum(&mut self, until: Timestamp) -> Result<()> {
        let until = hour_of(until);
        let Some(mut since) = self.reader.summed_until()?.or(self.reader.beginning()?.map(hour_of)) else {
            return Ok(());
        };
        while since < until {
            let period = Period { since, until: until.min(since + SUMMED_AT_ONCE) };
            let mut ledger = Ledger::hourly(period);
            self.reader.database.transaction(Access::Read, || self.reader.fill(&mut ledger, self.pulse))?;
            let mut hours = ledger.hours().peekable();
            while hours.peek().is_some() {
                let mut changes = Changes::default();
                for (hour, sums) in hours.by_ref().take(HOURS_IN_A_COMMIT) {
                    changes.put_annal(Annal::Usage(hour, Box::new(sums)));
                }
                self.write(|store| store.commit(&changes))?;
            }
            self.put_meta(SUMMED_UNTIL, encode(&period.until))?;
            since = period.until;
        }
        Ok(())
    }

    /// Removes what ended before the hour of `cutoff`, once its usage is summed and any archive is on disk.
    pub fn purge(
        &mut self,
        records: Records,
        cutoff: Timestamp,
        shelf: Option<&Shelf>,
    ) -> Result<Vec<Purged>> {
        let cutoff = hour_of(cutoff);
        if !matches!(records, Records::Steps | Records::Transactions) {
            self.sum(cutoff)?;
        }
        let mut purged = Vec::new();
        loop {
            let (rows, ends): (Vec<_>, BTreeSet<_>) = self.due(records, cutoff)?.into_iter().unzip();
            let Some((&first, &last)) = ends.first().zip(ends.last()) else { return Ok(purged) };
            let file = shelf.map(|shelf| self.archive(&rows, shelf, &file_name(shelf, records, first, last)));
            let file = file.transpose()?.map(|path| path.display().to_string());
            let ids = rows
                .iter()
                .filter_map(|row| if let Row::Job { run, .. } = row { Some(job_of(*run)) } else { None });
            if let Some(id) = ids.max() {
                let earlier = self.store.meta::<JobId>(LAST_PURGED_JOB)?;
                self.put_meta(LAST_PURGED_JOB, encode(&earlier.unwrap_or(id).max(id)))?;
            }
            for rows in rows.chunks(ROWS_IN_A_COMMIT) {
                self.write(|store| store.write(|| rows.iter().flat_map(Row::deletions)))?;
            }
            purged.push(Purged { records, count: rows.len() as u64, file });
        }
    }

    /// A file's worth, each with its end.
    fn due(&self, records: Records, cutoff: Timestamp) -> Result<Vec<(Row, i64)>> {
        let (database, bounds) = (&self.reader.database, values![cutoff.0, ROWS_IN_A_FILE]);
        let annals = |kinds: [AnnalKind; 2], last_end: i64| {
            database.rows(
                "SELECT key, ended FROM annals WHERE kind IN (?3, ?4) AND ended <= ?1 LIMIT ?2",
                &values![last_end, ROWS_IN_A_FILE, kinds[0] as i64, kinds[1] as i64],
                |row| Ok((Row::Annal(row[0].bytes()?.into()), row[1].int()?)),
            )
        };
        let just_before = cutoff.0.saturating_sub(1);
        match records {
            Records::Events => annals([AnnalKind::Capacity, AnnalKind::Outage], just_before),
            Records::Reservations => annals([AnnalKind::Reservation; 2], just_before),
            Records::Transactions => annals([AnnalKind::Transaction; 2], just_before),
            // An hour's end is the first instant of the next.
            Records::Usage => annals([AnnalKind::Usage; 2], cutoff.0),
            // With `NOT EXISTS`, PostgreSQL would merge the two tables whole.
            Records::Steps => database.rows(
                "SELECT run, number, ended FROM steps WHERE ended < ?1
                 AND (SELECT count(*) FROM jobs WHERE jobs.run = steps.run AND jobs.ended IS NULL) = 0
                 ORDER BY ended LIMIT ?2",
                &bounds,
                |row| Ok((Row::Step { run: row[0].int()?, number: row[1].int()? }, row[2].int()?)),
            ),
            Records::Jobs => database.rows(
                "SELECT run, family, task, ended FROM jobs WHERE ended < ?1 ORDER BY ended LIMIT ?2",
                &bounds,
                |row| {
                    let array = row[2].int().and(row[1].int()).ok();
                    Ok((Row::Job { run: row[0].int()?, array }, row[3].int()?))
                },
            ),
        }
    }

    fn archive(&mut self, rows: &[Row], shelf: &Shelf, name: &str) -> Result<PathBuf> {
        let (mut file, mut arrays) =
            (archive::Writer::create(&shelf.folder, &shelf.cluster)?, BTreeSet::new());
        let mut copy = |sql: &str, params: &[Value], entry: &dyn Fn(&Value) -> Result<Entry>| {
            self.reader.database.query(sql, params, &mut |row| file.add(&entry(&row[0])?))?;
            beat(self.pulse)
        };
        let step = |record: &Value| record.record().map(Entry::Step);
        for row in rows {
            match *row {
                Row::Job { run, array } => {
                    let job = |record: &Value| record.record().map(Entry::Job);
                    copy("SELECT record FROM jobs WHERE run = ?1", &values![run], &job)?;
                    copy("SELECT record FROM steps WHERE run = ?1", &values![run], &step)?;
                    if let Some(id) = array.filter(|id| arrays.insert(*id)) {
                        let results = |record: &Value| Ok(Entry::Array(JobId(id as u32), record.record()?));
                        copy("SELECT record FROM arrays WHERE id = ?1", &values![id], &results)?;
                    }
                }
                Row::Step { run, number } => copy(
                    "SELECT record FROM steps WHERE run = ?1 AND number = ?2",
                    &values![run, number],
                    &step,
                )?,
                Row::Annal(ref key) => {
                    let annal = |record: &Value| record.record().map(Entry::Annal);
                    copy("SELECT record FROM annals WHERE key = ?1", &values![&key[..]], &annal)?
                }
            }
        }
        file.finish(name)
    }

    /// Adds the records that the history lacks. An archive with any fault, or with nothing new, changes nothing.
    pub fn load(&mut self, path: &Path, cluster: &str, next_job: JobId) -> Result<()> {
        let mut is_new = false;
        archive::read(path, |entry| {
            if let Some(fault) = self.fault(&entry, cluster, next_job)? {
                return Err(cannot_load(path, fault));
            }
            is_new = is_new || self.lacks(&entry)?;
            beat(self.pulse)
        })?;
        if !is_new {
            return Err(cannot_load(path, "all its records are in the history already"));
        }
        let (mut changes, mut count) = (Changes::default(), 0);
        archive::read(path, |entry| {
            if !self.lacks(&entry)? {
                return beat(self.pulse);
            }
            match entry {
                Entry::Cluster(_) => {}
                Entry::Job(job) => drop(changes.jobs.insert(job.run_id(), job)),
                Entry::Step(step) => drop(changes.steps.insert(step.id, step)),
                Entry::Array(id, results) => drop(changes.arrays.insert(id, results)),
                Entry::Annal(annal) => changes.put_annal(annal),
            }
            count += 1;
            match count % ROWS_IN_A_COMMIT {
                0 => self.write(|store| store.commit(&std::mem::take(&mut changes))),
                _ => Ok(()),
            }
        })?;
        self.write(|store| store.commit(&changes))
    }

    /// A controller that restarts must never take a loaded record for a part of the present.
    fn fault(&self, entry: &Entry, cluster: &str, next_job: JobId) -> Result<Option<String>> {
        let run: RunId = match entry {
            Entry::Cluster(name) => {
                return Ok(
                    (name != cluster).then(|| format!("it is of cluster {name}, and this is {cluster}"))
                );
            }
            Entry::Annal(annal) => {
                let is_open = annal.period().until == Timestamp::MAX;
                return Ok(is_open.then(|| "it has an event that has not ended".into()));
            }
            Entry::Job(job) if !job.has_ended() => {
                return Ok(Some(format!("its job {} has not ended", job.id)));
            }
            Entry::Array(..) => return Ok(None),
            Entry::Job(job) => job.run_id(),
            Entry::Step(step) => step.id.run,
        };
        let sql = "SELECT run FROM jobs WHERE run BETWEEN ?1 AND ?2 AND ended IS NULL";
        Ok(match self.reader.database.number(sql, &values![first_run_key(run.job), run_key(run)])? {
            Some(_) => Some(format!("the id of its job {} is that of one in the queue", run.job)),
            None if run.job >= next_job => Some(format!(
                "it has job {}, and this cluster has yet to give out that id; raise FirstJobId above all of its ids",
                run.job
            )),
            None => None,
        })
    }

    fn lacks(&self, entry: &Entry) -> Result<bool> {
        let (sql, params) = match entry {
            Entry::Cluster(_) => return Ok(false),
            Entry::Job(job) => {
                statement("SELECT run FROM jobs WHERE run = ?1", values![run_key(job.run_id())])
            }
            Entry::Step(step) => statement(
                "SELECT run FROM steps WHERE run = ?1 AND number = ?2",
                values![run_key(step.id.run), step_key(step.id.number)],
            ),
            Entry::Array(id, _) => statement("SELECT id FROM arrays WHERE id = ?1", values![id.0]),
            Entry::Annal(annal) => {
                statement("SELECT kind FROM annals WHERE key = ?1", values![encode(&annal.key())])
            }
        };
        Ok(self.reader.database.number(sql, &params)?.is_none())
    }
}

impl Row {
    fn deletions(&self) -> Vec<Statement<'_>> {
        const ARRAY: &str = "DELETE FROM arrays WHERE id = ?1
            AND NOT EXISTS (SELECT 1 FROM jobs WHERE family = ?1 AND task IS NOT NULL)";
        match *self {
            Self::Job { run, array } => {
                let own = ["DELETE FROM steps WHERE run = ?1", "DELETE FROM jobs WHERE run = ?1"];
                let own = own.into_iter().map(|sql| statement(sql, values![run]));
                own.chain(array.map(|id| statement(ARRAY, values![id]))).collect()
            }
            Self::Step { run, number } => {
                vec![statement("DELETE FROM steps WHERE run = ?1 AND number = ?2", values![run, number])]
            }
            Self::Annal(ref key) => vec![statement(DELETE_ANNAL, values![&key[..]])],
        }
    }
}

/// As Slurm names its own, with the first and the last of its records' ends, by UTC.
fn file_name(shelf: &Shelf, records: Records, first: i64, last: i64) -> String {
    let table = match records {
        Records::Events => "event",
        Records::Jobs => "job",
        Records::Reservations => "resv",
        Records::Steps => "step",
        Records::Transactions => "txn",
        Records::Usage => "usage",
    };
    let [first, last] = [first, last]
        .map(|at| jiff::Timestamp::from_millisecond(at).unwrap_or_default().strftime("%Y-%m-%dT%H:%M:%S"));
    format!("{}_{table}_table_archive_{first}_{last}", shelf.cluster.replace('/', "_"))
}
