//! Changing a job, by way of the keys of `scontrol update`.

use drover_model::{JobAction, JobChange, JobFailure, JobFilter, JobRef, QueueQuery, Refusal};
use drover_slurm::scontrol::Command;
use drover_slurm::{scancel, values};

use super::cancel::act;
use super::commands::{remarks, scontrol_update};
use super::description::Description;
use super::given::shown;
use super::job_fields::FIELDS;
use crate::form::{Form, Inputs};
use crate::shape::{Fields, Record};
use crate::{Call, Fault, Version};

/// The fields that count in an update, besides those that have a key.
const ALSO_READ: &str =
    "exclusive hold job_id mail_type maximum_nodes minimum_nodes nodes oversubscribe requeue shared";

#[derive(Default)]
pub struct Which(String);

#[derive(Default)]
pub struct Updated {
    /// Those that were not changed.
    results: Vec<Unchanged>,
    remarks: String,
}

struct Unchanged(JobRef, Fault);

pub fn job(call: &mut Call, Which(id): Which, mut description: Description) -> Result<Updated, Fault> {
    let job = values::job_ref(&id).ok_or_else(|| Fault::bad_job_id(&id))?;
    let filter = JobFilter::only(job.clone());
    drop_unchanged(call, &mut description, &id, &filter)?;
    let hold = description.given.switch("hold").or(description.take_computed_priority().then_some(false));
    let mut changes = changes(call, &mut description, &job)?;
    changes.extend((hold == Some(true)).then_some(JobChange::Priority(0)));
    let releases = hold == Some(false) && !changes.contains(&JobChange::Priority(0));

    // One with no changes still tells whether the job is there, and the caller's.
    let mut failures = Vec::new();
    if !changes.is_empty() || !releases {
        failures = act(call, filter.clone(), JobAction::Update(changes))?;
    }
    let remarks = remarks(call);
    if releases && failures.is_empty() {
        failures = act(call, filter, JobAction::Release)?;
    }
    let results = Vec::from_iter(failures.into_iter().map(|JobFailure { job, refusal }| {
        let fault = match refusal {
            Refusal::NotOwner => Fault::worded(403, "Invalid user id", "the job is another user's"),
            Refusal::JobFinished => Fault::worded(422, "Job has already finished", "it can no longer change"),
            other => other.into(),
        };
        let fault = fault.at(scancel::job_name(&job));
        call.report(fault.clone());
        Unchanged(job, fault)
    }));
    Ok(Updated { results, remarks })
}

/// A field's name in a job's record.
fn shown_as(path: &str) -> &str {
    match path {
        "constraints" => "features",
        "reservation" => "resv_name",
        same => same,
    }
}

fn drop_unchanged(call: &mut Call, it: &mut Description, id: &str, filter: &JobFilter) -> Result<(), Fault> {
    let is_record = it.given.get("job_id").is_some();
    if is_record || it.given.has_blanks() {
        let wanted = Vec::from_iter(it.given.names().map(shown_as).chain(["job_state"]));
        let records = shown(call, "job", id, &wanted);
        // A waiting job's end is a forecast, which may have moved since the record was read.
        if is_record && records.iter().any(|record| record["job_state"][0] == "PENDING") {
            it.given.remove("end_time");
        }
        it.given.drop_unchanged(&records, is_record, shown_as);
    }
    // A record's `nodes` are the names of those that the job had then.
    if is_record && it.given.get("nodes").is_some_and(|text| values::node_count(text).is_err()) {
        it.given.remove("nodes");
    }
    // No record shows this one.
    if it.given.get("site_factor") == Some("0") {
        let views = call.client.queue(QueueQuery { filter: filter.clone(), ..QueueQuery::default() })?;
        if views.iter().all(|view| view.job.request.site_factor == 0) {
            it.given.remove("site_factor");
        }
    }
    Ok(())
}

fn changes(call: &mut Call, description: &mut Description, job: &JobRef) -> Result<Vec<JobChange>, Fault> {
    description.settle_memory()?;
    let given = &description.given;
    let mut words = Vec::from_iter(FIELDS.iter().filter_map(|field| {
        let text = if field.clears { given.even_if_empty(field.path) } else { given.get(field.path) };
        Some(format!("{}={}", field.key?, text?))
    }));
    words.extend(description.node_count().map(|count| format!("NumNodes={count}")));
    words.extend(given.switch("requeue").map(|may| format!("Requeue={}", u8::from(may))));
    let mail = given.even_if_empty("mail_type");
    words.extend(mail.map(|events| format!("MailType={}", if events.is_empty() { "NONE" } else { events })));
    match description.sharing() {
        Some("exclusive") => words.push("OverSubscribe=no".into()),
        Some("oversubscribe") => words.push("OverSubscribe=yes".into()),
        Some(other) => {
            return Err(Fault::unsupported(format_args!("shared: it cannot be changed to {other}")));
        }
        None => {}
    }

    let is_read = |path: &&str| {
        ALSO_READ.split(' ').any(|it| it == *path)
            || FIELDS.iter().any(|it| it.path == *path && it.key.is_some())
    };
    let Description { argv, environment, limits, .. } = &*description;
    let lists = [("argv", argv.len()), ("environment", environment.len()), ("rlimits", limits.len())];
    let lists = lists.into_iter().filter(|(_, length)| *length > 0).map(|(path, _)| path);
    for path in given.paths().filter(|path| !is_read(path)).chain(lists) {
        call.warn(format_args!("{path} has no effect: it is fixed when a job is submitted"));
    }
    if words.is_empty() {
        return Ok(Vec::new());
    }
    words.insert(0, format!("JobId={}", job.id()));
    match scontrol_update(call, words)? {
        Some(Command::UpdateJobs(update)) => Ok(update.changes),
        _ => Err(Fault::invalid("the fields are not those of a job")),
    }
}

impl Form for Which {
    const NAME: &'static str = "job_post_param";

    fn inputs(f: &mut Inputs<Self>) {
        f.take("job_id", "A job, as in 7, 7_2, 7_[1-3] or 7+1", |it, id| it.0 = id);
    }
}

impl Record for Updated {
    const NAME: &'static str = "openapi_job_post_response";

    fn fields(f: &mut Fields<Self>) {
        f.put("results", "The jobs that could not be changed", |it| &it.results[..]);
        if f.version() < Version::V42 {
            f.unused("job_id", "");
            f.unused("step_id", "");
            f.put("job_submit_user_msg", "What job_submit.lua said", |it| &it.remarks);
        }
    }
}

impl Record for Unchanged {
    const NAME: &'static str = "job_array_response_msg_entry";

    fn fields(f: &mut Fields<Self>) {
        f.put("job_id", "The job, or its array", |it| it.0.id().0);
        f.put("step_id", "The same, with the tasks", |it| scancel::job_name(&it.0));
        f.put("error", "Slurm's words", |it| it.1.error);
        f.put("error_code", "Slurm's number", |it| it.1.number);
        f.put("why", "The cause", |it| &it.1.description);
    }
}
