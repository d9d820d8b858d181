//! One job.

use std::cell::Cell;
use std::sync::Arc;
use std::time::Duration;

use drover_api::Fault;
use drover_model::accounting::AdminLevel;
use drover_model::{
    HistoryQuery, HistoryRecord, Job, JobAction, JobFilter, JobRef, JobState, JobView, Period, Phase,
    QueueQuery, Refusal, Step, Timestamp, Usage,
};
use drover_slurm::display;
use drover_wire::{Answer, ClientError, Question, Reply, Request};
use serde_json::{Value, json};

use super::jobs::{row, stage};
use super::{Page, cost, millis};
use crate::exchange::refusal;

/// The latest steps that are listed. All of them count towards what the job used.
const MAX_LISTED_STEPS: usize = 50;
/// Each is a question to every node of the step.
const MAX_MEASURED_STEPS: usize = 16;
const MAX_LISTED_NODES: usize = 64;
/// A recurring job makes an attempt each time, so past this many only the last day's are read.
const MAX_EARLIER_ATTEMPTS: u32 = 10;

/// An array's id stands for the one record that has it, since each task has a page of its own.
pub fn find(page: &mut Page, id: &str) -> Result<JobView, Fault> {
    let unknown = || refusal(404, format_args!("There is no job {}.", drover_api::form::excerpt(id)));
    let named = drover_slurm::values::job_ref(id).ok_or_else(unknown)?;
    let is_meant = |job: &Job| !matches!(named, JobRef::Id(id) if id != job.id);
    // That record mostly waits, and to ask for it so leaves out all the tasks that have started.
    for states in [Some(vec![JobState::Pending]), None] {
        let filter = JobFilter { states, ..JobFilter::only(named.clone()) };
        let views = match page.client.queue(QueueQuery { filter, ..QueueQuery::default() }) {
            Err(ClientError::Refused(Refusal::UnknownJob)) => break,
            views => views?,
        };
        if let Some(view) = views.into_iter().find(|view| is_meant(&view.job)) {
            return Ok(view);
        }
    }
    let (query, is_found) = (
        HistoryQuery { filter: JobFilter::only(named.clone()), ..HistoryQuery::default() },
        Cell::new(false),
    );
    let found = history(page, query, &|record| is_meant(&record.job) && !is_found.replace(true))?;
    found.into_iter().next().map(|record| JobView::of(record.job)).ok_or_else(unknown)
}

/// The other records are dropped as they arrive, since there may be millions.
fn history(
    page: &mut Page,
    query: HistoryQuery,
    is_wanted: &dyn Fn(&HistoryRecord) -> bool,
) -> Result<Vec<HistoryRecord>, Fault> {
    Ok(page.client.history_within(query, usize::MAX, is_wanted)?.unwrap_or_default())
}

/// That record and no other, and how a user would write it.
fn exactly(job: &Job) -> (JobRef, String) {
    match (&job.array, job.component) {
        (Some(array), _) => {
            (JobRef::Tasks(array.id, array.indexes()), format!("{}_[{}]", array.id, array.indexes()))
        }
        (None, Some(part)) => {
            (JobRef::Component(part.leader, part.offset), format!("{}+{}", part.leader, part.offset))
        }
        (None, None) => (JobRef::Id(job.id), job.id.to_string()),
    }
}

/// Whether the visitor may read its files, which no level in the accounts allows.
pub fn is_own(page: &Page, job: &Job) -> bool {
    page.visitor.is_root || page.visitor.caller.uid == job.owner.uid
}

pub fn describe(page: &mut Page, id: &str) -> Result<Value, Fault> {
    let view = find(page, id)?;
    let (job, (named, subject), now) = (&view.job, exactly(&view.job), page.clock.now);
    let first = job.attempt.0.saturating_sub(MAX_EARLIER_ATTEMPTS);
    let query = HistoryQuery {
        filter: JobFilter::only(named),
        since: (first > 0).then(|| job.submitted - Duration::from_hours(24)),
        all_attempts: true,
        with_steps: true,
        ..HistoryQuery::default()
    };
    let is_shown =
        |it: &HistoryRecord| it.job.id == job.id && (first..=job.attempt.0).contains(&it.job.attempt.0);
    let (mut earlier, mut steps) = (Vec::new(), Vec::new());
    for HistoryRecord { job: record, steps: own } in history(page, query, &is_shown)? {
        if record.attempt < job.attempt {
            earlier.push(record);
        } else {
            steps = own;
        }
    }
    steps.retain(|step| step.duty.is_none());
    let is_own = is_own(page, job);
    let may_act = !job.has_ended() && (is_own || page.level()? >= AdminLevel::Operator);
    let mut is_measured = true;
    for (index, step) in steps.iter_mut().filter(|step| step.ended.is_none()).enumerate() {
        is_measured &= is_own && index < MAX_MEASURED_STEPS && measure(page, step)?;
    }
    let request = &job.request;
    let actions = [
        ("hold", job.is_pending() && job.hold.is_none()),
        ("release", job.hold.is_some()),
        ("cancel", job.ending().is_none()),
    ];
    let attempts = || earlier.iter().chain([job]);
    Ok(json!({
        "job": row(&view, &page.clock),
        "family": (job.array.is_some() || job.component.is_some()).then(|| job.family()),
        "isComponent": job.component.is_some(),
        "attempts": { "shown": earlier.len() + 1, "all": u64::from(job.attempt.0) + 1 },
        "why": page.why(&subject)?,
        "timeline": timeline(attempts(), &page.clock),
        "usage": job.run().filter(|_| !matches!(job.phase, Phase::Configuring(_))).map(|run| json!({
            "isWhole": is_measured,
            "cpuSeconds": steps.iter().map(|step| cpu_seconds(&step.usage)).sum::<f64>(),
            "peakBytes": steps.iter().filter_map(|step| peak_bytes(&step.usage)).max(),
            "memoryBytes": run.shares.iter().map(|share| share.memory.0).sum::<u64>().saturating_mul(1 << 20),
        })),
        "cost": attempts().filter_map(|job| job.cost(Period::up_to(now))).reduce(|sum, more| sum + more).map(cost),
        "hourly": job.run().filter(|_| job.ending().is_none()).and_then(|run| {
            run.shares.iter().filter_map(|share| share.price).reduce(|sum, more| sum + more).map(cost)
        }),
        "nodes": job.run().map(|run| Vec::from_iter(run.shares.iter().take(MAX_LISTED_NODES).map(|it| &it.node))),
        "facts": [
            ("Account", request.account.clone()),
            ("QOS", request.qos.clone()),
            ("Priority", job.is_pending().then(|| view.priority(None).to_string())),
            ("Asked for", Some(asked_for(job))),
            ("Exit code", job.ending().map(|_| display::exit_code(display::job_exit(job)))),
            ("Folder", Some(request.work_dir.to_string())),
            ("Command", request.command.as_deref().map(String::from)),
            ("Comment", request.comment.clone()),
        ],
        "stepCount": steps.len(),
        "steps": Vec::from_iter(steps[steps.len().saturating_sub(MAX_LISTED_STEPS)..].iter().map(|it| step(it, now))),
        "isBatch": job.batch.is_some(),
        "isOwn": is_own,
        "hasOwnErrors": request.files.error.is_some() && request.files.error != request.files.output,
        "actions": Vec::from_iter(actions.into_iter().filter(|(_, applies)| may_act && *applies).map(|(verb, _)| verb)),
    }))
}

fn asked_for(job: &Job) -> String {
    let listed = display::TrackedTres::requested(job).alphabetical(display::memory);
    Vec::from_iter(listed.split(',').filter(|it| !it.starts_with("billing="))).join(", ")
}

/// Adds what a running step has used so far. Says whether every node answered.
fn measure(page: &mut Page, step: &mut Step) -> Result<bool, Fault> {
    let answers = match page.client.call(&Request::AskNodes { step: step.id, question: Question::Usage }) {
        Ok(Reply::Answers(answers)) => answers,
        Ok(_) | Err(ClientError::Refused(_)) => return Ok(false),
        Err(error) => return Err(error.into()),
    };
    let mut is_whole = true;
    for (_, answer) in answers {
        match answer {
            Answer::Usage(more) => step.usage = std::mem::take(&mut step.usage).merge(&more),
            _ => is_whole = false,
        }
    }
    Ok(is_whole)
}

fn cpu_seconds(usage: &Usage) -> f64 {
    let sampled = usage.tasks.as_ref().map_or(0.0, |tasks| tasks.cpu_millis.total as f64 / 1000.0);
    usage.user_cpu.saturating_add(usage.system_cpu).as_secs_f64().max(sampled)
}

/// The sum of each task's peak.
fn peak_bytes(usage: &Usage) -> Option<u64> {
    usage.tasks.as_ref().map(|tasks| tasks.memory.total)
}

fn step(step: &Step, now: Timestamp) -> Value {
    let state = step.ended.as_ref().map_or(JobState::Running, |ending| ending.outcome.state());
    json!({
        "id": display::step_number(step.id.number),
        "name": step.name(),
        "state": display::state_name(state),
        "stage": stage(state),
        "tasks": step.tasks(),
        "elapsed": step.ended.as_ref().map_or(now, |ending| ending.at).since(step.started).as_secs(),
        "cpuSeconds": step.usage.tasks.as_ref().map(|_| cpu_seconds(&step.usage)),
        "peakBytes": peak_bytes(&step.usage),
    })
}

/// Each event lasts until the next, and its `stage` is that of the job meanwhile.
fn timeline<'a>(attempts: impl Iterator<Item = &'a Arc<Job>>, clock: &display::Clock) -> Vec<Value> {
    let mut events = Vec::new();
    let mut add = |at: Timestamp, stage: &str, text: String| {
        events.push(json!({ "at": millis(at), "stage": stage, "text": text }));
    };
    for job in attempts {
        let is_late = |eligible: &Timestamp| eligible.since(job.submitted).as_secs() > 0;
        let first = if job.attempt.0 == 0 { "Submitted" } else { "Back in the queue" };
        add(
            job.submitted,
            if job.eligible.is_none_or(|at| is_late(&at)) { "held" } else { "pending" },
            first.into(),
        );
        job.eligible.filter(is_late).into_iter().for_each(|at| add(at, "pending", "Free to run".into()));
        if let Some(run) = job.run() {
            let nodes = display::node_list(run.node_names());
            match job.phase {
                Phase::Configuring(_) => add(run.started, "starting", format!("Waiting for {nodes} to boot")),
                _ => add(run.started, "running", format!("Started on {nodes}")),
            }
            for resize in &run.resizes {
                add(
                    resize.at,
                    "running",
                    format!("Gave up {}", display::node_list(resize.released.iter().map(|it| &it.node))),
                );
            }
            run.suspended_since.into_iter().for_each(|at| add(at, "held", "Suspended".into()));
        }
        match job.ending() {
            Some(ending) => {
                let state = ending.outcome.state();
                add(
                    ending.at,
                    stage(state),
                    format!("Ended: {}", display::state_name(state).to_lowercase().replace('_', " ")),
                );
            }
            None => {
                let left = job.time_limit().duration().filter(|_| matches!(job.phase, Phase::Running(_)));
                let end = left.map(|limit| clock.now + limit.saturating_sub(clock.elapsed(job)));
                end.into_iter().for_each(|at| add(at, "future", "Time limit".into()));
            }
        }
    }
    events
}

pub fn script(page: &mut Page, id: &str) -> Result<Value, Fault> {
    let job = find(page, id)?.job;
    if !is_own(page, &job) {
        return Err(refusal(403, "Only its owner may read a job's script."));
    }
    match page.client.call(&Request::Script(exactly(&job).0)) {
        Ok(Reply::Script(script)) => Ok(json!({ "text": String::from_utf8_lossy(&script) })),
        Err(ClientError::Refused(Refusal::UnknownJob)) => {
            Err(refusal(404, "The script was kept only until shortly after the job ended."))
        }
        other => Err(other.err().unwrap_or_else(ClientError::unexpected).into()),
    }
}

pub fn act(page: &mut Page, id: &str, verb: &str) -> Result<Value, Fault> {
    let job = find(page, id)?.job;
    let action = match verb {
        "hold" => JobAction::Hold { as_user: false },
        "release" => JobAction::Release,
        "cancel" => JobAction::Cancel,
        _ => return Err(refusal(404, "the dashboard has no such action")),
    };
    // The components of a heterogeneous job stand or fall together.
    let named = job.component.map_or_else(|| exactly(&job).0, |part| JobRef::Id(part.leader));
    match page.client.call(&Request::Act { filter: JobFilter::only(named), action })? {
        Reply::Failures(failures) => {
            failures.into_iter().next().map_or(Ok(json!({})), |it| Err(it.refusal.into()))
        }
        _ => Err(ClientError::unexpected().into()),
    }
}
