//! One page of the jobs that match a search. Memory follows the page's depth, not the number of jobs.

use std::collections::BTreeMap;
use std::ops::ControlFlow;
use std::sync::Arc;

use drover_engine::{Caller, Snapshot};
use drover_model::limits::check_size;
use drover_model::{
    Findings, HistoryQuery, Job, JobFilter, JobSearch, JobState, MAX_SEARCH_DEPTH, MAX_SEARCH_WORDS,
    PartitionName, QueueQuery, Refusal, Sight, Timestamp,
};
use drover_wire::{Reply, now};

use crate::hub::{Hub, blocking};
use crate::privacy;
use crate::queries::{Lister, stream};
use crate::serve::{Writer, check_filter};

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
    let (snapshot, since) = (hub.snapshot(), search.since);
    let mut page =
        Page { search, sight, now: now(), best: Vec::new(), last: None, records: 0, tasks: BTreeMap::new() };
    let (lister, frames) = Lister::new(Reply::Jobs);
    let mut findings = Findings::default();
    let produce = async {
        findings = match since {
            None => {
                blocking(move || {
                    let is_shown =
                        |job: &&Arc<Job>| caller.may_touch(job) || !snapshot.is_tucked_away(job, &barred);
                    snapshot.jobs().filter(is_shown).for_each(|job| page.weigh(job));
                    page.finish(&snapshot, lister)
                })
                .await
            }
            Some(_) => {
                hub.read(move |reader| {
                    let filter =
                        JobFilter { users: page.search.filter.users.clone(), ..JobFilter::default() };
                    reader.history(&HistoryQuery { filter, since, ..HistoryQuery::default() }, |record| {
                        page.weigh(&record.job);
                        ControlFlow::Continue(())
                    })?;
                    Ok(page.finish(&snapshot, lister))
                })
                .await?
            }
        };
        Ok(())
    };
    stream(produce, frames, writer).await?;
    Ok(Reply::Found(findings))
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

    fn finish(mut self, snapshot: &Snapshot, lister: Lister<drover_model::JobView>) -> Findings {
        self.best.sort_unstable_by(|one, other| self.search.compare(one, other, self.now));
        let jobs = self.best.into_iter().skip(self.search.offset as usize).take(self.search.limit as usize);
        let views = snapshot.views(jobs.collect(), &QueueQuery::default(), self.now);
        lister.push_all(privacy::jobs(snapshot, &self.sight, views));
        Findings { records: self.records, tasks: self.tasks.into_iter().collect() }
    }
}
