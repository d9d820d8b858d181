//! Cancelling and signalling, as `scancel` does. As in Slurm, a job that cannot be reached does not fail the
//! request: it has an entry in `status`.

use std::collections::{BTreeMap, BTreeSet};

use drover_model::signal::SIGKILL;
use drover_model::{JobAction, JobFailure, JobFilter, JobId, JobRef, Refusal};
use drover_slurm::scancel::{self, Order, Scancel, Target};
use drover_slurm::values;
use drover_wire::{ClientError, Reply, Request, users};

use crate::form::{Form, Inputs, excerpt, node_names};
use crate::shape::{Fields, Number, Record};
use crate::states::JOB_STATES;
use crate::{Call, Fault, Version};

/// Each takes a request to the controller, with a copy of the filter.
const MAX_STEP_NUMBERS: usize = 256;

pub fn signal_flags(version: Version) -> impl Iterator<Item = &'static str> {
    const ALL: &str = "BATCH_JOB ARRAY_TASK FULL_STEPS_ONLY FULL_JOB FEDERATION_REQUEUE HURRY OUT_OF_MEMORY \
        NO_SIBLING_JOBS RESERVATION_JOB NO_CRON_JOBS VERBOSE CRON_JOBS WARNING_SENT";
    ALL.split(' ').filter(move |word| *word != "NO_CRON_JOBS" || version == Version::V40)
}

/// What is sent, and to which of a job's processes.
#[derive(Default)]
struct Manner {
    signal: Option<i32>,
    flags: Vec<&'static str>,
}

#[derive(Default)]
pub struct One {
    id: String,
    manner: Manner,
}

#[derive(Default)]
pub struct Many {
    targets: Vec<Target>,
    filter: JobFilter,
    manner: Manner,
}

#[derive(Default)]
pub struct StatusOfOne(Vec<Status>);

#[derive(Default)]
pub struct StatusOfMany(Vec<Status>);

struct Status {
    name: String,
    /// Absent if there is no such job.
    job: Option<JobId>,
    fault: Option<Fault>,
}

pub fn one(call: &mut Call, One { id, manner }: One, (): ()) -> Result<StatusOfOne, Fault> {
    let statuses = signal(call, Many { targets: vec![target(&id)?], filter: JobFilter::default(), manner })?;
    // The earlier versions have no other place to tell of it.
    if call.version() < Version::V42 {
        for Status { name, fault, .. } in &statuses {
            fault.iter().for_each(|fault| call.warn_at(name.clone(), fault.error.into()));
        }
    }
    Ok(StatusOfOne(statuses))
}

pub fn many(call: &mut Call, (): (), order: Many) -> Result<StatusOfMany, Fault> {
    if order.targets.is_empty() && order.filter == JobFilter::default() {
        let code = (2173, "Invalid signal jobs request, at least one job id or filter is required.");
        return Err(Fault::new(422, code, "say which jobs"));
    }
    signal(call, order).map(StatusOfMany)
}

fn signal(call: &mut Call, Many { targets, filter, manner }: Many) -> Result<Vec<Status>, Fault> {
    let has = |flag| manner.flags.contains(&flag);
    if has("FULL_STEPS_ONLY") && manner.signal.is_none_or(|signal| signal == SIGKILL) {
        return Err(Fault::unsupported("FULL_STEPS_ONLY with SIGKILL: name each step, as in 7.0"));
    }
    let is_full = has("FULL_JOB") && !has("FULL_STEPS_ONLY");
    let mut scancel = Scancel::sending(manner.signal, has("BATCH_JOB"), is_full);
    scancel.filter = JobFilter { means_recurring: has("CRON_JOBS"), ..filter };
    if BTreeSet::from_iter(targets.iter().filter_map(|it| it.step)).len() > MAX_STEP_NUMBERS {
        let what = "the list of different step numbers".into();
        return Err(Refusal::TooLarge { what, limit: MAX_STEP_NUMBERS as u64 }.into());
    }
    let mut targets = if has("ARRAY_TASK") { single_tasks(call, targets)? } else { targets };
    targets.sort_by_key(|it| it.step);
    // They are made one by one, since the filter may be long.
    let by_step = targets.chunk_by(|a, b| a.step == b.step).flat_map(|alike| scancel.orders_for(alike));
    let mut statuses = Vec::new();
    for order in by_step.chain(if targets.is_empty() { scancel.orders() } else { Vec::new() }) {
        let candidates = if has("VERBOSE") { call.jobs(order.candidates())? } else { Vec::new() };
        let mut failures = act(call, order.filter.clone(), order.action.clone())?;
        if let Some(Order { filter, action, .. }) = scancel.order_for_waiting(&order, &failures) {
            failures.retain(|failure| failure.refusal != Refusal::JobNotRunning);
            failures.extend(act(call, filter, action)?);
        }
        let failed = BTreeSet::from_iter(failures.iter().map(|failure| scancel::job_name(&failure.job)));
        statuses.extend(failures.into_iter().map(Status::from));
        for (job, target) in order.reaches(&candidates) {
            let name = scancel::job_name(&target.job);
            if !failed.contains(&name) {
                statuses.push(Status { name, job: Some(job.id), fault: None });
            }
        }
    }
    Ok(statuses)
}

/// Makes an id that is both an array's and one of its tasks' mean that task.
fn single_tasks(call: &mut Call, mut targets: Vec<Target>) -> Result<Vec<Target>, Fault> {
    if targets.is_empty() {
        return Ok(targets);
    }
    let jobs = targets.iter().map(|target| target.job.clone()).collect();
    let views = call.jobs(JobFilter { jobs, ..JobFilter::default() })?;
    let tasks = views.iter().filter_map(|view| Some((view.job.id, view.job.array.as_ref()?)));
    let tasks = BTreeMap::from_iter(tasks);
    for target in &mut targets {
        if let JobRef::Id(id) = target.job
            && let Some(array) = tasks.get(&id)
        {
            target.job = JobRef::Tasks(array.id, array.indexes());
        }
    }
    Ok(targets)
}

pub fn act(call: &mut Call, filter: JobFilter, action: JobAction) -> Result<Vec<JobFailure>, Fault> {
    match call.client.call(&Request::Act { filter, action })? {
        Reply::Failures(failures) => Ok(failures),
        _ => Err(ClientError::unexpected().into()),
    }
}

fn target(text: &str) -> Result<Target, Fault> {
    values::step_ref(text).map(|(job, step)| Target { job, step }).ok_or_else(|| Fault::bad_job_id(text))
}

impl From<JobFailure> for Status {
    fn from(JobFailure { job, refusal }: JobFailure) -> Self {
        let id = (refusal != Refusal::UnknownJob).then(|| job.id());
        let fault = match refusal {
            Refusal::JobNotRunning => {
                Fault::worded(422, "Job can not be altered now, try again later", "it has yet to start")
            }
            other => other.into(),
        };
        Self { name: scancel::job_name(&job), job: id, fault: Some(fault) }
    }
}

impl Form for Manner {
    const NAME: &'static str = "";

    fn inputs(f: &mut Inputs<Self>) {
        f.take("signal", "A name or a number. With none, the job is cancelled", |it, text: String| {
            it.signal = values::signal(&text).filter(|signal| *signal > 0);
            match it.signal {
                None if !text.is_empty() => Err(Fault::worded(
                    422,
                    "Invalid argument",
                    format_args!("Unknown signal {}", excerpt(text)),
                )),
                _ => Ok(()),
            }
        });
        let flags = Vec::from_iter(signal_flags(f.version()).map(|word| (word, word)));
        let about =
            "BATCH_JOB signals only the script, FULL_JOB it and the steps; VERBOSE lists successes too";
        f.flags("flags", about, &flags, |it, flags| {
            it.flags = flags;
            let is_slurms_own =
                |flag: &&&str| ["FEDERATION_REQUEUE", "OUT_OF_MEMORY", "RESERVATION_JOB"].contains(flag);
            it.flags.iter().find(is_slurms_own).map_or(Ok(()), |flag| {
                Err(Fault::unsupported(format_args!("{flag}: only Slurm's own daemons have a use for it")))
            })
        });
    }
}

impl Form for One {
    const NAME: &'static str = "job_delete_param";

    fn inputs(f: &mut Inputs<Self>) {
        f.take("job_id", "A job or a step, as in 7, 7_[1-3], 7+1 or 7.0", |it, id| it.id = id);
        f.flatten(|it| &mut it.manner);
    }
}

fn unless_empty<T: From<String>>(text: String) -> Vec<T> {
    Vec::from_iter((!text.is_empty()).then(|| text.into()))
}

impl Form for Many {
    const NAME: &'static str = "kill_jobs_msg";

    /// A list whose entries name nothing is an error, since to drop it would widen the choice.
    fn inputs(f: &mut Inputs<Self>) {
        f.take("jobs", "Only these jobs or steps", |it, lists: Vec<String>| {
            it.targets = lists
                .iter()
                .flat_map(|list| values::split_jobs(list))
                .map(target)
                .collect::<Result<_, _>>()?;
            if it.targets.is_empty() && !lists.is_empty() { Err(Fault::bad_job_id("")) } else { Ok(()) }
        });
        f.take("nodes", "Only jobs on these nodes", |it, lists: Vec<String>| {
            it.filter.nodes = node_names(&lists)?;
            if it.filter.nodes.is_empty() && !lists.is_empty() {
                Err("no node is named".to_owned())
            } else {
                Ok(())
            }
        });
        f.take("account", "Only this account's", |it, name| it.filter.accounts = unless_empty(name));
        f.take("job_name", "Only those of this name", |it, name| it.filter.names = unless_empty(name));
        f.take("partition", "Only this partition's", |it, name| it.filter.partitions = unless_empty(name));
        f.take("qos", "Only those with this QOS", |it, name| it.filter.qos = unless_empty(name));
        f.take("reservation", "Only this reservation's", |it, name| {
            it.filter.reservations = unless_empty(name)
        });
        f.take("wckey", "Only those with this workload key", |it, key| it.filter.wckeys = unless_empty(key));
        for path in ["user_id", "user_name"] {
            f.take(path, "Only this user's, by name or number", |it, name: String| {
                if name.is_empty() {
                    return Ok(());
                }
                let uid = users::uid(&name).ok_or_else(|| format!("no user is called {}", excerpt(&name)))?;
                match std::mem::replace(&mut it.filter.users, vec![uid])[..] {
                    [other] if other != uid => Err("user_id is another user's".to_owned()),
                    _ => Ok(()),
                }
            });
        }
        let states = JOB_STATES.map(|word| (word, word));
        f.flags("job_state", "Only those in one of these states", &states, |it, words| {
            let states = words.iter().filter_map(|word| scancel::states(word).ok()).flat_map(|(_, all)| all);
            it.filter.states = (!words.is_empty()).then(|| states.collect());
        });
        f.flatten(|it| &mut it.manner);
    }
}

impl Record for StatusOfOne {
    const NAME: &'static str = "openapi_kill_job_resp";

    fn fields(f: &mut Fields<Self>) {
        if f.version() >= Version::V42 {
            f.put("status", "What could not be signalled, and with VERBOSE what was", |it| &it.0[..]);
        }
    }
}

impl Record for StatusOfMany {
    const NAME: &'static str = "openapi_kill_jobs_resp";

    fn fields(f: &mut Fields<Self>) {
        f.put("status", "What could not be signalled, and with VERBOSE what was", |it| &it.0[..]);
    }
}

impl Record for Status {
    const NAME: &'static str = "kill_jobs_resp_job";

    fn fields(f: &mut Fields<Self>) {
        f.put("error/string", "Slurm's words", |it| it.fault.as_ref().map_or("No error", |it| it.error));
        f.put("error/code", "Slurm's number, or 0", |it| it.fault.as_ref().map_or(0, |it| it.number));
        f.put("error/message", "The same words, if it failed", |it| {
            it.fault.as_ref().map_or("", |it| it.error)
        });
        f.put("step_id", "The job, with its tasks", |it| &it.name);
        f.put("job_id", "Its id", |it| Number::or_unset(it.job.map(|id| id.0)));
        f.unused("federation/sibling", "");
        f.misnamed(&["error/string", "error/code", "error/message", "federation/sibling"]);
    }
}
