//! One page of the jobs that match a search. Memory follows the page's depth, not the number of jobs.

use std::collections::BTreeMap;
use std::sync::Arc;

use drover_engine::{Caller, Snapshot};
use drover_model::limits::check_size;
use drover_model::{
    Findings, HistoryQuery, Job, JobFilter, JobSearch, JobState, MAX_SEARCH_DEPTH, MAX_SEARCH_WORDS,
    PartitionName, QueueQuery, Refusal, Sight, Timestamp,
};
use drover_wire::{Reply, now};

use crate::hub::Hub;
use crate::privacy;
use crate::reads::{Length, Lister};
use crate::serve::{Writer, check_filter};

/// Weighing a job costs less than reading the clock.
const JOBS_PER_PULSE: usize = 1024;

pub async fn find(
    hub: &Arc<Hub>,
    (caller, sight): (Caller, Sight),
    barred: Vec<PartitionName>,
    search: JobSearch,
    writer: &mut Writer,
) -> Result<Reply, Refusal> {
    check_filter(&search.filter)?;
    check_size("list of words", search.words.len(), MAX_SEARCH_WORDS)?;
    check_size(
        "depth of a search",
        search.offset as usize + search.limit as usize,
        MAX_SEARCH_DEPTH as usize,
    )?;
    let (since, filter) =
        (search.since, JobFilter { users: search.filter.users.clone(), ..JobFilter::default() });
    let mut page =
        Page { search, sight, now: now(), best: Vec::new(), last: None, records: 0, tasks: BTreeMap::new() };
    if since.is_some() {
        let read = hub.list_stored(Length::of(&filter), writer, move |snapshot, reader, mut lister| {
            reader.history(&HistoryQuery { filter, since, ..HistoryQuery::default() }, |record| {
                page.weigh(&record.job);
                lister.pulse()
            })?;
            Ok(page.finish(&snapshot, lister))
        });
        return read.await;
    }
    hub.list(Length::Medium, writer, move |snapshot, mut lister| {
        for (index, job) in snapshot.jobs().enumerate() {
            if index % JOBS_PER_PULSE == 0 && lister.pulse().is_break() {
                break;
            }
            if caller.may_touch(job) || !snapshot.is_tucked_away(job, &barred) {
                page.weigh(job);
            }
        }
        Ok(page.finish(snapshot, lister))
    })
    .await
}

struct Page {
    search: JobSearch,
    sight: Sight,
    now: Timestamp,
    /// Among them are all that come before the page's end.
    best: Vec<Arc<Job>>,
    /// No job that comes after this one can be on the page.
    last: Option<Arc<Job>>,
    records: u64,
    tasks: BTreeMap<JobState, u64>,
}

impl Page {
    fn weigh(&mut self, job: &Arc<Job>) {
        if !self.sight.sees_job(job) || !self.search.matches(job) {
            return;
        }
        *self.tasks.entry(job.state()).or_default() += u64::from(job.task_count());
        if !self.search.filter.admits_state(job.state()) {
            return;
        }
        self.records += 1;
        if self.last.as_ref().is_none_or(|last| self.search.compare(job, last, self.now).is_lt()) {
            self.best.push(job.clone());
        }
        let depth = (self.search.offset + self.search.limit) as usize;
        if self.best.len() > 2 * depth + 1024 {
            self.best.select_nth_unstable_by(depth, |one, other| self.search.compare(one, other, self.now));
            self.last = self.best.drain(depth..).next();
        }
    }

    fn finish(mut self, snapshot: &Snapshot, lister: Lister<drover_model::JobView>) -> Reply {
        self.best.sort_unstable_by(|one, other| self.search.compare(one, other, self.now));
        let jobs = self.best.into_iter().skip(self.search.offset as usize).take(self.search.limit as usize);
        let views = snapshot.views(jobs, &QueueQuery::default(), self.now);
        lister.push_all(views.into_iter().map(|view| privacy::job(snapshot, &self.sight, view)));
        Reply::Found(Findings { records: self.records, tasks: self.tasks.into_iter().collect() })
    }
}
