//! What `/metrics` counts and times as it happens. It begins afresh with each controller.

mod levels;

use std::sync::Arc;
use std::time::Duration;

use drover_engine::{Activity, Snapshot};
use drover_model::{BootPhase, Changes, ErrorKind, Instance, Job, Node, Phase, PoolName, RequestKind};
use drover_slurm::display::state_name;
use prometheus_client::encoding::text::{encode, encode_registry};
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::{Metric, Registry};

use crate::hub::{Hub, blocking};

/// Values are names from the cluster file, or Drover's own words. Users choose none.
type Labels = Vec<(&'static str, String)>;
type Counters = Family<Labels, Counter>;
type Histograms = Family<Labels, Histogram, fn() -> Histogram>;

const PREFIX: &str = "drover";

pub struct Metrics {
    registry: Registry,
    submitted: Counter,
    started: Counters,
    ended: Counters,
    waits: Histograms,
    launches: Counters,
    refusals: Counters,
    boots: Histograms,
    instances_ended: Counters,
    nodes_failed: Counter,
    requests: Histograms,
    scheduling: Histogram,
    commits: Histogram,
    failed_commits: Counter,
}

fn labels<const N: usize>(pairs: [(&'static str, &str); N]) -> Labels {
    let escaped = |value: &str| value.replace('\\', "\\\\").replace('"', "\\\"").replace('\n', "\\n");
    pairs.map(|(name, value)| (name, escaped(value))).into()
}

fn add<M: Metric + Clone>(registry: &mut Registry, name: &str, help: &str, metric: M) -> M {
    registry.register(name, help, metric.clone());
    metric
}

/// `SubmitBatch` as `submit_batch`.
fn snake_case(name: impl std::fmt::Debug) -> String {
    let lower =
        |letter: char| letter.is_uppercase().then_some('_').into_iter().chain([letter.to_ascii_lowercase()]);
    format!("{name:?}").chars().flat_map(lower).skip(1).collect()
}

impl Default for Metrics {
    fn default() -> Self {
        // From 100 µs to 26 s, and from 1 s to a day.
        let brief: fn() -> Histogram = || Histogram::new(exponential_buckets(0.0001, 4.0, 10));
        let long: fn() -> Histogram =
            || Histogram::new([1, 5, 15, 30, 60, 120, 300, 900, 3600, 14_400, 86_400].map(f64::from));
        let (mut registry, family) = (Registry::with_prefix(PREFIX), Histograms::new_with_constructor);
        let r = &mut registry;
        Self {
            submitted: add(r, "jobs_submitted", "Jobs and array tasks accepted", Counter::default()),
            started: add(r, "jobs_started", "Runs begun, by partition", Counters::default()),
            ended: add(
                r,
                "jobs_ended",
                "Jobs and array tasks that ended or were requeued, by state",
                Counters::default(),
            ),
            waits: add(
                r,
                "job_wait_seconds",
                "From when a job could run until it did, boots included",
                family(long),
            ),
            launches: add(r, "instances_launched", "Instances that the cloud made", Counters::default()),
            refusals: add(
                r,
                "launch_failures",
                "Calls for instances that failed, by cause",
                Counters::default(),
            ),
            boots: add(
                r,
                "instance_boot_seconds",
                "From the call for an instance until it was ready",
                family(long),
            ),
            instances_ended: add(
                r,
                "instances_ended",
                "Instances that ended: released, reclaimed or failed",
                Counters::default(),
            ),
            nodes_failed: add(
                r,
                "node_failures",
                "Times that Drover itself drained a node or set it down",
                Counter::default(),
            ),
            requests: add(r, "request_seconds", "From a request until its answer, by kind", family(brief)),
            scheduling: add(
                r,
                "scheduling_seconds",
                "Turns of the engine in which the scheduler ran",
                brief(),
            ),
            commits: add(r, "commit_seconds", "Writes to the store, with their sync", brief()),
            failed_commits: add(r, "commit_failures", "Writes to the store that failed", Counter::default()),
            registry,
        }
    }
}

impl Metrics {
    pub fn settled(&self, activity: Activity, took: Duration) {
        self.submitted.inc_by(activity.jobs.submitted);
        activity.scheduling.iter().for_each(|_| self.scheduling.observe(took.as_secs_f64()));
    }

    pub fn answered(&self, kind: RequestKind, took: Duration) {
        self.requests.get_or_create(&vec![("kind", snake_case(kind))]).observe(took.as_secs_f64());
    }

    pub fn committed(&self, took: Duration, has_succeeded: bool) {
        self.commits.observe(took.as_secs_f64());
        self.failed_commits.inc_by((!has_succeeded).into());
    }

    pub fn refused(&self, pool: &PoolName, cause: ErrorKind) {
        self.refusals.get_or_create(&labels([("pool", pool.as_str()), ("cause", &snake_case(cause))])).inc();
    }

    /// What one commit did.
    pub fn count(&self, before: &Snapshot, after: &Snapshot, changes: &Changes) {
        for job in changes.jobs.values() {
            match before.job(job.id) {
                // `sacctmgr modify job` writes runs again that are long over.
                None if after.job(job.id).is_none() => {}
                Some(was) if was.attempt > job.attempt => {}
                was => self.count_job(was.filter(|was| was.attempt == job.attempt).map(|was| &**was), job),
            }
        }
        let is_failed = |node: &Node| node.down.iter().chain(&node.drain).any(|note| note.by.is_none());
        for node in changes.nodes.values().flatten() {
            let was = before.node(&node.name);
            self.nodes_failed.inc_by((is_failed(node) && was.is_some_and(|was| !is_failed(was))).into());
            if let Some((pool, instance)) = node.pool.as_ref().zip(node.power.instance()) {
                self.count_instance(pool, was.and_then(|was| was.power.instance()), instance);
            }
        }
        for record in changes.instances.values().filter(|record| record.instance.id.is_some()) {
            let cause = match &record.instance {
                Instance { is_reclaimed: true, .. } => "reclaimed",
                Instance { failure: Some(_), .. } => "failed",
                _ => "released",
            };
            self.instances_ended
                .get_or_create(&labels([("pool", record.pool.as_str()), ("cause", cause)]))
                .inc();
        }
    }

    fn count_job(&self, was: Option<&Job>, job: &Job) {
        let has_begun = |job: &Job| job.run().is_some() && !matches!(job.phase, Phase::Configuring(_));
        if let Some(run) = job.run().filter(|_| has_begun(job) && !was.is_some_and(has_begun)) {
            let partition = labels([("partition", run.partition.as_str())]);
            self.started.get_or_create(&partition).inc();
            self.waits
                .get_or_create(&partition)
                .observe(run.started.since(job.eligible.unwrap_or(job.submitted)).as_secs_f64());
        }
        if job.has_ended() && !was.is_some_and(Job::has_ended) {
            let state = labels([("state", &state_name(job.state()).to_lowercase())]);
            self.ended.get_or_create(&state).inc_by(job.task_count().into());
        }
    }

    fn count_instance(&self, pool: &PoolName, was: Option<&Instance>, instance: &Instance) {
        let (was, pool) = (was.filter(|was| was.key == instance.key), ("pool", pool.as_str()));
        if instance.id.is_some() && was.is_none_or(|was| was.id.is_none()) {
            let market = snake_case(instance.market);
            self.launches
                .get_or_create(&labels([pool, ("machine", instance.machine.as_str()), ("market", &market)]))
                .inc();
        }
        let ready = |instance: &Instance| instance.entered(BootPhase::Ready);
        if let (Some(ready), None) = (ready(instance), was.and_then(ready)) {
            self.boots.get_or_create(&labels([pool])).observe(ready.since(instance.requested).as_secs_f64());
        }
    }
}

pub async fn report(hub: &Arc<Hub>) -> String {
    let hub = hub.clone();
    blocking(move || {
        let mut text = String::new();
        // Writing to a string does not fail.
        let _ = encode_registry(&mut text, &levels::read(&hub))
            .and(encode(&mut text, &hub.meter.metrics.registry));
        text
    })
    .await
}
