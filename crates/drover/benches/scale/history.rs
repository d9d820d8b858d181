//! Throughput, memory and `sacct -j` against the size of the history.
//!
//! Running millions of jobs would take too long. The history is made of copies of jobs and steps that the
//! controller did store, with new ids and earlier times, written through the store while the controller is stopped.

use std::sync::Arc;
use std::time::Duration;

use drover_model::{Changes, HistoryQuery, HistoryRecord, Job, JobId, Phase, Step, Timestamp};
use drover_store::{Location, Store};
use drover_wire::{ClusterDir, new_request_key, now};

use crate::Options;
use crate::figures::{Latency, timed};
use crate::site::Site;

const ORIGINALS: usize = 1000;
const BURSTS: usize = 9;
const COPIES_IN_A_COMMIT: u32 = 10_000;
const DAY: Duration = Duration::from_secs(24 * 60 * 60);
const DAYS: u32 = 180;

/// A cluster for each size, so that none has another's jobs in memory.
struct Aged {
    size: u32,
    site: Site,
    last: JobId,
    rates: Vec<f64>,
    lookups: Vec<Duration>,
}

pub fn run(options: &Options) {
    let mut clusters = Vec::from_iter(options.histories.iter().map(|&size| age(options, size)));
    // Months of history would have reached the disk long ago.
    nix::unistd::sync();
    // They take turns, so that a change in the machine's speed falls on all of them.
    for _ in 0..BURSTS {
        for Aged { site, last, rates, lookups, .. } in &mut clusters {
            let (jobs, time) = timed(|| run_jobs(site, options.burst.div_ceil(BURSTS)));
            rates.push(jobs as f64 / time.as_secs_f64());
            let lookup = |_| site.time_lookup("sacct", JobId(fastrand::u32(1..=last.0)));
            lookups.extend((0..options.samples.div_ceil(BURSTS)).map(lookup));
        }
    }
    let mut first = None;
    for Aged { size, site, mut rates, lookups, .. } in clusters {
        rates.sort_by(f64::total_cmp);
        let (rate, sacct, memory) = (rates[BURSTS / 2], Latency::of(lookups), site.memory());
        println!("history of {size}: {rate:.0} jobs a second, the median of {rates:.0?}");
        println!("history of {size}: sacct -j: {sacct}");
        println!("history of {size}: controller: {memory}");
        match first {
            None => first = Some((size, rate, memory, sacct)),
            Some((first, first_rate, first_memory, first_sacct)) => println!(
                "history of {size} over {first}: throughput {:.2} times; memory {:.2} times; sacct -j {}",
                rate / first_rate,
                memory.resident / first_memory.resident,
                sacct.over(first_sacct),
            ),
        }
    }
}

fn age(options: &Options, size: u32) -> Aged {
    let site = Site::start(options, options.small_nodes);
    site.nodes.books().ends_at_once = true;
    run_jobs(&site, ORIGINALS.min(options.burst));
    let originals = site.client().history(HistoryQuery { with_steps: true, ..HistoryQuery::default() });
    site.cluster.stop();
    drop(site.nodes.until("the nodes to notice", |books| books.connected.is_empty()));
    let (last, time) = timed(|| write_copies(&site, &originals.unwrap(), size));
    let ((), start_up) = timed(|| site.cluster.resume());
    println!("history of {size}: written in {time:.1?}; the controller started in {start_up:.2?}");
    site.nodes.until_all_are_connected();
    Aged { size, site, last, rates: Vec::new(), lookups: Vec::new() }
}

/// Submits at least this many, and waits until all have ended. Returns how many they were.
fn run_jobs(site: &Site, count: usize) -> usize {
    let before = site.submitted();
    site.submit_in_bulk(|| site.submitted() < before + count);
    drop(site.nodes.until("every job to end", |books| books.acknowledged >= site.submitted()));
    site.submitted() - before
}

/// Returns the last id.
fn write_copies(site: &Site, originals: &[HistoryRecord], count: u32) -> JobId {
    let location = match &site.database {
        Some(server) => Location::postgres(&server.url()).unwrap(),
        None => Location::from(&ClusterDir::new(&site.cluster.dir).database_file()),
    };
    let (mut store, mut changes) = (Store::open(location).unwrap(), Changes::default());
    let (last, beginning) = (originals.iter().map(|it| it.job.id).max().unwrap(), now() - DAY * (DAYS + 1));
    for (number, original) in (1..=count).zip(originals.iter().cycle()) {
        let submitted = beginning + DAY * DAYS / count * number;
        add_copy(&mut changes, original, JobId(last.0 + number), submitted);
        if number % COPIES_IN_A_COMMIT == 0 || number == count {
            store.commit(&std::mem::take(&mut changes)).unwrap();
        }
    }
    JobId(last.0 + count)
}

fn add_copy(changes: &mut Changes, original: &HistoryRecord, id: JobId, submitted: Timestamp) {
    let started = submitted + Duration::from_secs(fastrand::u64(..3600));
    let ended = started + Duration::from_secs(fastrand::u64(1..600));
    let (key, eligible) = (new_request_key(), Some(submitted));
    let mut job = Job { id, key, submitted, eligible, ..Job::clone(&original.job) };
    if let Phase::Ended(Some(run), ending) = &mut job.phase {
        (run.started, ending.at) = (started, ended);
    }
    for step in &original.steps {
        let mut step = Step { started, ..step.clone() };
        step.id.run = job.run_id();
        step.ended.iter_mut().for_each(|ending| ending.at = ended);
        changes.steps.insert(step.id, Arc::new(step));
    }
    changes.jobs.insert(job.run_id(), Arc::new(job));
}
