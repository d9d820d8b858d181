//! The jobs to replay, whichever format they were recorded in.

mod amounts;
mod columns;
mod sacct;
mod swf;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, HashSet};
use std::io::{self, BufRead, BufReader, Read};
use std::sync::Arc;
use std::time::Duration;

use drover_model::limits::{MAX_REPLAYED_JOBS, MAX_REPLAYED_YEARS, MAX_SUBMIT_LINE_BYTES};
use drover_model::{PartitionName, Resources, TimeLimit, Timestamp};
use encoding_rs_io::DecodeReaderBytesBuilder;
use jiff::tz::TimeZone;

/// It prints all that a replay can use.
pub const SACCT_COMMAND: &str = "sacct -aXP -S START -E END \
    -o JobID,User,Account,QOS,Partition,Submit,Eligible,Start,Elapsed,Timelimit,State,ReqTRES,AllocTRES,Constraints";

/// The engine keeps time through all of it, so a mistyped date would otherwise look like a hang.
const LONGEST_SPAN: Duration = Duration::from_secs(MAX_REPLAYED_YEARS * 366 * 86_400);
/// `sacct` may be asked for each job's command line.
const MAX_LINE_BYTES: usize = 2 * MAX_SUBMIT_LINE_BYTES;

#[derive(Debug, Default, PartialEq)]
pub struct Workload {
    /// In order of submission; never empty.
    pub entries: Vec<Entry>,
    /// How many jobs of the file cannot be replayed, for each reason.
    pub left_out: BTreeMap<&'static str, u64>,
    /// Those among `entries` that had not ended, and so are replayed for less than their whole time.
    pub unfinished: u64,
    /// The format has only numbers for partitions, which no cluster file is expected to share.
    pub has_numbered_partitions: bool,
}

/// A job, or one task of an array.
#[derive(Clone, Debug, PartialEq)]
pub struct Entry {
    /// As the file has it.
    pub id: Box<str>,
    pub submitted: Timestamp,
    /// When its dependencies, hold or begin time let it start.
    pub eligible: Timestamp,
    /// From `eligible` to its start, where it was recorded.
    pub recorded_wait: Option<Duration>,
    pub run_time: Duration,
    pub ask: Arc<Ask>,
    /// The further components of a heterogeneous job.
    pub components: Vec<Arc<Ask>>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Ask {
    pub user: String,
    pub account: Option<String>,
    pub qos: Option<String>,
    pub wckey: Option<String>,
    pub partitions: Vec<PartitionName>,
    pub time_limit: Option<TimeLimit>,
    pub resources: Resources,
}

#[derive(Debug, thiserror::Error)]
pub enum ReadError {
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error("line {0}: {1}")]
    AtLine(usize, String),
    #[error("{0}")]
    Whole(String),
}

/// What a row or line with no user belongs to.
const UNKNOWN_USER: &str = "unknown";
const NEVER_STARTED: &str = "never started, so no run time is known";

enum Format {
    Sacct(sacct::Reader),
    Swf(swf::Reader),
}

impl Workload {
    /// `zone` is the one that `sacct` printed its times in.
    pub fn read(source: impl Read, zone: &TimeZone) -> Result<Self, ReadError> {
        let decoded = DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(source);
        let (mut source, mut bytes) = (BufReader::new(decoded), Vec::new());
        let (mut format, mut jobs) = (None, Collection::default());
        for number in 1.. {
            bytes.clear();
            if source.by_ref().take(MAX_LINE_BYTES as u64 + 1).read_until(b'\n', &mut bytes)? == 0 {
                break;
            }
            let at_line = |fault| ReadError::AtLine(number, fault);
            if bytes.len() > MAX_LINE_BYTES {
                return Err(at_line(format!("it is longer than {} MiB", MAX_LINE_BYTES >> 20)));
            }
            if bytes.contains(&0) {
                return Err(at_line(
                    "it is not text; give a compressed file as `zcat FILE | drover replay - …`".into(),
                ));
            }
            let line = String::from_utf8_lossy(&bytes);
            let line = line.trim_end_matches(['\r', '\n']);
            if line.trim().is_empty() || line.starts_with('#') {
                continue;
            }
            if format.is_none() && line.contains('\r') {
                return Err(at_line(
                    "the lines end in bare carriage returns; `tr '\\r' '\\n'` mends that".into(),
                ));
            }
            let format = format.get_or_insert_with(|| match swf::is_its(line) {
                true => Format::Swf(swf::Reader::default()),
                false => Format::Sacct(sacct::Reader::new(zone.clone())),
            });
            match format {
                Format::Sacct(reader) => reader.take(line, &mut jobs),
                Format::Swf(reader) => reader.take(line, &mut jobs),
            }
            .map_err(at_line)?;
        }
        if let Some(Format::Swf(reader)) = format {
            reader.finish(&mut jobs).map_err(ReadError::Whole)?;
        }
        jobs.finish().map_err(ReadError::Whole)
    }

    pub fn start(&self) -> Timestamp {
        self.entries.first().map_or(Timestamp(0), |entry| entry.submitted)
    }
}

/// A workload that is being read.
#[derive(Default)]
struct Collection {
    workload: Workload,
    /// Most jobs ask for what another has.
    asks: HashSet<Arc<Ask>>,
}

impl Collection {
    fn share(&mut self, ask: Ask) -> Arc<Ask> {
        self.asks.get(&ask).cloned().unwrap_or_else(|| {
            let ask = Arc::new(ask);
            self.asks.insert(ask.clone());
            ask
        })
    }

    fn add(&mut self, entry: Entry) -> Result<(), String> {
        if self.workload.entries.len() == MAX_REPLAYED_JOBS {
            return Err(format!("a workload may have at most {MAX_REPLAYED_JOBS} jobs"));
        }
        self.workload.entries.push(entry);
        Ok(())
    }

    fn leave_out(&mut self, reason: &'static str, count: u64) {
        *self.workload.left_out.entry(reason).or_default() += count;
    }

    fn finish(self) -> Result<Workload, String> {
        let mut workload = self.workload;
        workload.entries.sort_by_key(|entry| entry.submitted);
        let end = |entry: &&Entry| entry.eligible + entry.run_time;
        let Some((first, last)) = workload.entries.first().zip(workload.entries.iter().max_by_key(end))
        else {
            let reasons =
                workload.left_out.iter().map(|(reason, count)| format!("; {count} left out: {reason}"));
            return Err(format!("it has no job to replay{}", String::from_iter(reasons)));
        };
        if end(&last).since(first.submitted) > LONGEST_SPAN {
            return Err(format!(
                "from the submission of job {} to the end of job {} is more than the limit of {MAX_REPLAYED_YEARS} years",
                first.id, last.id
            ));
        }
        Ok(workload)
    }
}

/// The start of a value, for a message.
fn quoted(text: &str) -> String {
    let start = String::from_iter(text.chars().take(60));
    format!("`{}{}`", drover_slurm::display::plain(&start), if start.len() < text.len() { "…" } else { "" })
}
