//! `squeue -j` while many clients poll, a fifth of the nodes vanish at once, and submissions go on.

use std::collections::{HashMap, HashSet};
use std::ops::Range;
use std::sync::Mutex;
use std::thread::sleep;
use std::time::{Duration, Instant};

use drover_model::{Attempt, JobFilter, JobId, JobRef, JobView, QueueQuery};

use crate::figures::{Latency, timed};
use crate::site::{Site, listed, while_repeating};
use crate::{Options, nodes, workload};

const IDS_IN_A_POLL: usize = 1000;
const POLLS: [(&str, Subject); 4] =
    [("squeue", Subject::User), ("sacct", Subject::Ids), ("squeue", Subject::Ids), ("sacct", Subject::User)];
/// Between the samples of `squeue -j`, and of `sbatch`.
const PAUSE: Duration = Duration::from_millis(50);
const CHECK_INTERVAL: Duration = Duration::from_secs(2);
/// Beyond the node timeout.
const PATIENCE: Duration = Duration::from_secs(600);

#[derive(Clone, Copy)]
enum Subject {
    User,
    Ids,
}

/// Returns whether every answer was complete.
pub fn run(site: &Site, options: &Options) -> bool {
    let vanishing = site.nodes.count - site.nodes.count / 5..site.nodes.count;
    let polls: [Mutex<Vec<(bool, Duration)>>; 4] = Default::default();
    let pollers =
        POLLS.iter().zip(&polls).cycle().take(options.pollers).map(|(&(command, subject), results)| {
            move || {
                let result = poll(site, command, subject);
                results.lock().unwrap().push(result);
            }
        });
    let (mut lookups, mut submissions) = (Vec::new(), Vec::new());
    let lookup = || lookups.push(site.time_lookup("squeue", site.waiting_job()));
    let submission = || submissions.push(site.time_sbatch());
    let pause = Duration::from_secs_f64(options.poll_pause);
    let storm = || {
        // By then, each client has begun.
        sleep(2 * pause);
        lose(site, vanishing.clone(), Duration::from_secs(options.node_timeout));
    };
    let sampled = || while_repeating([lookup], PAUSE, || while_repeating([submission], 4 * PAUSE, storm));
    site.while_jobs_end(options.jobs, options.end_rate, || while_repeating(pollers, pause, sampled));

    println!("storm: squeue -j: {}", Latency::of(lookups));
    println!("storm: sbatch: {}", Latency::of(submissions));
    let polls = polls.map(|results| results.into_inner().unwrap());
    for ((command, subject), results) in POLLS.iter().zip(&polls) {
        let subject = if matches!(subject, Subject::User) { "a user's jobs" } else { "a list of ids" };
        println!("storm: {command} of {subject}: {}", Latency::of(results.iter().map(|(_, time)| *time)));
    }
    let incomplete = polls.iter().flatten().filter(|(is_complete, _)| !is_complete).count();
    let (clients, done) = (options.pollers, polls.iter().flatten().count());
    println!("storm: {clients} clients: {done} polls, {incomplete} incomplete");
    println!("storm: controller: {}", site.memory());
    site.nodes.power_on(vanishing);
    incomplete == 0
}

/// Whether the answer has each job that was waiting when it was asked for, and how long it took.
fn poll(site: &Site, command: &str, subject: Subject) -> (bool, Duration) {
    let (expected, selection) = match subject {
        Subject::User => {
            let user = fastrand::usize(..site.jobs.len());
            (site.waiting_jobs_of(user), format!("-u {}", workload::uid(user)))
        }
        Subject::Ids => {
            let jobs = Vec::from_iter((0..IDS_IN_A_POLL).map(|_| site.waiting_job()));
            let list = Vec::from_iter(jobs.iter().map(JobId::to_string)).join(",");
            (jobs, format!("-j {list}"))
        }
    };
    // A job may end meanwhile, and midnight may pass.
    let reach = if command == "squeue" { "-t all" } else { "-S now-1days" };
    let (output, time) = timed(|| site.command(command, &format!("{reach} {selection}")).output().unwrap());
    eprint!("{}", String::from_utf8_lossy(&output.stderr));
    let found = HashSet::<JobId>::from_iter(listed(&String::from_utf8_lossy(&output.stdout)));
    (output.status.success() && expected.iter().all(|job| found.contains(job)), time)
}

/// Returns once the controller has dealt with every job that these nodes had.
fn lose(site: &Site, vanishing: Range<usize>, node_timeout: Duration) {
    let (mut client, names) = (site.client(), HashSet::<_>::from_iter(vanishing.clone().map(nodes::name)));
    site.nodes.power_off(vanishing);
    let start = Instant::now();
    let lost = client.nodes().unwrap().into_iter().filter(|view| names.contains(&view.node.name));
    let ids = HashSet::<JobId>::from_iter(lost.flat_map(|view| view.jobs));
    let mut look_up = |jobs: Vec<JobRef>| match jobs.is_empty() {
        true => Vec::new(),
        false => {
            let filter = JobFilter { jobs, ..JobFilter::default() };
            client.queue(QueueQuery { filter, ..QueueQuery::default() }).unwrap()
        }
    };
    let views = look_up(ids.into_iter().map(JobRef::Id).collect());
    let mut left = HashMap::<JobId, Attempt>::from_iter(views.iter().map(|it| (it.job.id, it.job.attempt)));
    let (jobs, mut requeued) = (left.len(), 0);
    sleep(node_timeout.saturating_sub(start.elapsed() + CHECK_INTERVAL));
    while !left.is_empty() {
        assert!(start.elapsed() < node_timeout + PATIENCE, "{} jobs were never requeued", left.len());
        sleep(CHECK_INTERVAL);
        for JobView { job, .. } in look_up(left.keys().copied().map(JobRef::Id).collect()) {
            let is_requeued = job.attempt > left[&job.id];
            if is_requeued || job.has_ended() {
                requeued += usize::from(is_requeued);
                left.remove(&job.id);
            }
        }
    }
    println!(
        "storm: {} nodes vanished with {jobs} jobs: {requeued} were requeued and the rest had ended after {:.0?}, \
         with a node timeout of {node_timeout:?}",
        names.len(),
        start.elapsed(),
    );
}
