//! How soon a controller that was killed serves again, and whether it has every job that it acknowledged.

use std::collections::BTreeSet;
use std::time::Instant;

use drover_model::{HistoryQuery, JobFilter, JobId, JobRef, QueueQuery};

use crate::site::Site;

/// These are acknowledged just before the kill.
const LAST_JOBS: usize = 500;
const IDS_AT_ONCE: usize = 10_000;

/// Returns whether no job was lost.
pub fn run(site: &Site) -> bool {
    let enough = site.submitted() + LAST_JOBS;
    site.submit_in_bulk(|| site.submitted() < enough);
    site.cluster.crash();
    drop(site.nodes.until("the nodes to notice", |books| books.connected.is_empty()));

    let start = Instant::now();
    site.cluster.resume();
    site.time_lookup("squeue", site.waiting_job());
    println!("restart: squeue -j answered after {:.2?}", start.elapsed());
    site.time_sbatch();
    println!("restart: sbatch answered after {:.2?}", start.elapsed());
    site.nodes.until_all_are_connected();
    println!("restart: all {} nodes were back after {:.2?}", site.nodes.count, start.elapsed());
    println!("restart: controller: {}", site.memory());

    let jobs = Vec::from_iter(site.jobs.iter().flat_map(|jobs| jobs.lock().unwrap().clone()));
    let lost: usize = jobs.chunks(IDS_AT_ONCE).map(|jobs| count_lost(site, jobs)).sum();
    println!("restart: {lost} of {} acknowledged jobs were lost", jobs.len());
    lost == 0
}

/// A job must be in the queue, or else have ended.
fn count_lost(site: &Site, jobs: &[JobId]) -> usize {
    let (mut client, mut missing) = (site.client(), BTreeSet::from_iter(jobs.iter().copied()));
    let filter = |jobs: &BTreeSet<JobId>| JobFilter {
        jobs: jobs.iter().copied().map(JobRef::Id).collect(),
        ..JobFilter::default()
    };
    for view in
        client.queue(QueueQuery { filter: filter(&missing), ..QueueQuery::default() }).unwrap_or_default()
    {
        missing.remove(&view.job.id);
    }
    if !missing.is_empty() {
        let records = client.history(HistoryQuery { filter: filter(&missing), ..HistoryQuery::default() });
        records.unwrap().iter().filter(|it| it.job.has_ended()).for_each(|it| _ = missing.remove(&it.job.id));
    }
    missing.len()
}
