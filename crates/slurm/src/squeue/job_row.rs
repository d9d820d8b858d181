//! One line of the table of jobs, and the values in it that take some working out.

use std::borrow::Cow;
use std::time::Duration;

use drover_model::{
    ArrayPart, Job, JobRef, JobRequest, JobState, MemoryRequest, MiB, PartitionName, Resources, StepNumber,
    TimeLimit, Timestamp,
};

use super::Context;
use super::jobs::Entry;
use crate::display::{self, Clock, DEFAULT_INDEXES_LENGTH, TrackedTres};
use crate::job_env::{self, Place, Stream, Symbols};
use crate::listing::Cell;

/// Without `SLURM_BITSTR_LEN`, Slurm cuts a job's whole id to this.
const ID_LENGTH: usize = 31;

#[derive(Clone, Copy)]
pub struct JobRow<'a> {
    pub(super) context: &'a Context<'a>,
    pub(super) entry: &'a Entry<'a>,
    pub(super) job: &'a Job,
    /// The array task that the line stands for, if it is only one.
    pub(super) index: Option<u32>,
    /// Its partition, unless it stands for all those that the job asked for.
    pub(super) partition: Option<&'a PartitionName>,
}

pub(super) fn span<'a>(span: Duration) -> Cell<'a> {
    match span.as_secs() {
        // That of every job that waits.
        0 => Cell::ranked(0, "0:00"),
        seconds => Cell::ranked(seconds, display::duration(span)),
    }
}

pub(super) fn limit<'a>(limit: TimeLimit) -> Cell<'a> {
    Cell::ranked(limit.duration().map_or(u64::MAX, |span| span.as_secs()), display::time_limit(limit))
}

pub(super) fn instant<'a>(clock: &Clock, at: Option<Timestamp>) -> Cell<'a> {
    at.map_or(Cell::ranked(0, "N/A"), |at| Cell::ranked(at.seconds(), clock.timestamp(at)))
}

impl<'a> JobRow<'a> {
    pub(super) fn new(entry: &'a Entry<'a>, context: &'a Context<'a>) -> Self {
        let job = &entry.view.job;
        Self { context, entry, job, index: job.array_index(), partition: job.run().map(|run| &run.partition) }
    }

    pub(super) fn priority(self) -> u32 {
        display::priority(self.entry.view, self.partition)
    }

    pub(super) fn request(self) -> &'a JobRequest {
        &self.job.request
    }

    pub(super) fn resources(self) -> &'a Resources {
        &self.job.request.resources
    }

    pub(super) fn instant(self, at: Option<Timestamp>) -> Cell<'a> {
        instant(self.context.clock, at)
    }

    pub(super) fn id(self) -> Cell<'a> {
        let Some(array) = &self.job.array else {
            return match self.job.component {
                None => Cell::number(self.job.id.0),
                Some(_) => Cell::text(display::job_id(self.job)),
            };
        };
        let mut id = match self.index {
            Some(index) => format!("{}_{index}", array.id),
            None => format!("{}_[{}]", array.id, self.indexes(array)),
        };
        if self.context.squeue.indexes_length.is_none() {
            id.truncate(ID_LENGTH);
        }
        Cell::text(id)
    }

    pub(super) fn task_id(self) -> Cell<'a> {
        match (self.index, &self.job.array) {
            (None, Some(array)) => Cell::text(self.indexes(array)),
            (index, _) => Cell::number_or(index, "N/A"),
        }
    }

    fn indexes(self, array: &ArrayPart) -> String {
        let squeue = self.context.squeue;
        let length = squeue.indexes_length.unwrap_or(DEFAULT_INDEXES_LENGTH);
        let named = &squeue.filter.jobs;
        let is_whole = named.is_empty() || named.contains(&JobRef::Id(array.id));
        let throttle = array.throttle.filter(|_| is_whole && !squeue.only_state);
        display::array_indexes(&ArrayPart { throttle, ..array.clone() }, length)
    }

    pub(super) fn partitions(self) -> Cell<'a> {
        match (self.partition, self.request().partitions.as_slice()) {
            (Some(name), _) | (None, [name]) => Cell::text(name.as_str()),
            (None, names) => Cell::text(display::comma_list(names)),
        }
    }

    /// Its partition's priority tier, which counts only under `--priority`.
    pub(super) fn tier(self) -> u32 {
        let cluster = self.context.cluster.filter(|_| self.context.squeue.each_partition);
        let partition =
            cluster.zip(self.partition).and_then(|(cluster, name)| cluster.config.partition(name));
        partition.map_or(0, |partition| partition.priority_tier)
    }

    pub(super) fn reason(self) -> Cow<'a, str> {
        match self.entry.reasons.as_slice() {
            [] => display::reason(self.entry.view, self.context.clock),
            reasons => display::comma_list(reasons).into(),
        }
    }

    pub(super) fn nodes(self) -> Cell<'a> {
        Cell::Hosts(display::node_list(display::busy_nodes(self.entry.view)))
    }

    pub(super) fn nodes_or_reason(self) -> Cell<'a> {
        use JobState::{Deadline, Failed, OutOfMemory, Pending, SpecialExit, Timeout};
        match self.job.state() {
            Pending
            | SpecialExit
            | drover_model::JobState::ReservationHold
            | Failed
            | Timeout
            | Deadline
            | OutOfMemory => Cell::text(["(", &self.reason(), ")"].concat()),
            _ => self.nodes(),
        }
    }

    pub(super) fn planned_nodes(self) -> Cell<'a> {
        let forecast = self.entry.view.forecast.iter();
        Cell::text_or(display::node_list(forecast.flat_map(|forecast| &forecast.nodes)), "(null)")
    }

    pub(super) fn batch_host(self) -> &'a str {
        match self.job.run().and_then(|run| run.head()) {
            _ if self.job.batch.is_none() => &self.request().submit_host,
            Some(share) => share.node.as_str(),
            None => "n/a",
        }
    }

    fn future_begin(self) -> Option<Timestamp> {
        self.request().begin.filter(|begin| *begin > self.context.clock.now)
    }

    pub(super) fn eligible(self) -> Option<Timestamp> {
        self.future_begin().or(self.job.eligible).filter(|_| self.job.hold.is_none())
    }

    pub(super) fn accrues_since(self) -> Option<Timestamp> {
        self.entry.view.accrues_since().or(self.future_begin().filter(|_| self.job.hold.is_none()))
    }

    /// When it left the queue, by starting or by ending there.
    pub(super) fn left_queue(self) -> Option<Timestamp> {
        self.job.run().map(|run| run.started).or(self.job.ending().map(|ending| ending.at))
    }

    /// Actual or expected.
    pub(super) fn start(self) -> Option<Timestamp> {
        let forecast = self.entry.view.forecast.as_ref().map(|forecast| forecast.start);
        self.left_queue().or(forecast).or(self.future_begin())
    }

    pub(super) fn end(self) -> Cell<'a> {
        match (self.job.ending(), self.start(), self.job.time_limit().duration()) {
            (Some(ending), ..) => self.instant(Some(ending.at)),
            _ if let Some(end) = self.job.run().and_then(|run| run.expires()) => self.instant(Some(end)),
            (None, Some(_), None) => Cell::ranked(i64::MAX, "NONE"),

            (None, start, limit) => self.instant(start.zip(limit).map(|(start, limit)| start + limit)),
        }
    }

    pub(super) fn time_left(self) -> Cell<'a> {
        let Some(allowed) = self.job.time_limit().duration() else { return limit(TimeLimit::Unlimited) };
        allowed.checked_sub(self.context.clock.elapsed(self.job)).map_or(Cell::ranked(-1, "INVALID"), span)
    }

    pub(super) fn pending_time(self) -> Duration {
        display::whole_seconds(self.job.submitted, self.left_queue().unwrap_or(self.context.clock.now))
    }

    pub(super) fn cpus(self) -> u32 {
        self.job.run().map_or(self.job.estimate.cpus, |run| run.cpus())
    }

    pub(super) fn node_count(self) -> u32 {
        self.job.run().map_or(self.job.estimate.nodes, |_| display::busy_nodes(self.entry.view).len() as u32)
    }

    pub(super) fn max_nodes(self) -> u32 {
        let asked = self.resources().nodes.as_ref().filter(|_| self.job.run().is_none());
        asked.map_or(self.node_count(), |count| count.max)
    }

    pub(super) fn size(self, amount: MiB) -> Cell<'a> {
        let in_full = self.context.squeue.no_convert && amount > MiB::ZERO;
        Cell::ranked(amount.0, if in_full { format!("{}M", amount.0) } else { display::memory(amount) })
    }

    pub(super) fn memory(self) -> Cell<'a> {
        let (MemoryRequest::PerNode(amount) | MemoryRequest::PerCpu(amount) | MemoryRequest::PerGpu(amount)) =
            self.job.run().map_or(self.job.estimate.memory, |run| run.memory);
        self.size(amount)
    }

    pub(super) fn tres(self) -> TrackedTres {
        TrackedTres::current(self.job)
    }

    pub(super) fn sockets_cores_threads(self) -> String {
        let asked = self.resources();
        let counts = [asked.sockets_per_node, asked.cores_per_socket, asked.threads_per_core];
        counts.map(|count| count.map_or("*".into(), |count| count.to_string())).join(":")
    }

    pub(super) fn may_requeue(self) -> bool {
        let by_default = self.context.cluster.is_some_and(|cluster| cluster.config.settings.requeue);
        self.request().requeue.unwrap_or(by_default)
    }

    pub(super) fn file(self, stream: Stream) -> Cell<'a> {
        if self.job.batch.is_none() || stream == Stream::Error && self.request().files.error.is_none() {
            return Cell::text("(null)");
        }
        let mut name = Cow::Borrowed(job_env::file_pattern(self.job, stream));
        if self.context.squeue.expand_patterns {
            let place = Place { step: StepNumber::Batch, host: self.batch_host(), node_index: 0, rank: 0 };
            let symbols = Symbols { array_index: self.index, ..Symbols::of(self.job, Some(place)) };
            name = job_env::expand(&name, &symbols).into();
        }
        Cell::text(job_env::in_folder(&self.request().work_dir, &name))
    }
}
