//! Submitting a batch job, and asking for an allocation.

use drover_model::{JobFiles, JobFilter, JobId, JobRef, Refusal, Submission, Wait};
use drover_slurm::messages::{self, codes};
use drover_slurm::submit::Script;
use drover_wire::{Batch, ClientError, Reply, Request};

use super::commands::{fault, remarks};
use super::description::Description;
use super::request::Asked;
use crate::form::{Form, Inputs};
use crate::shape::{Data, Fields, Record, Schemas, Shape};
use crate::{Call, Dialect, Fault, Version};

const BUSY: &str = "Requested nodes are busy";
const HELD: &str = "Job is in held state, pending scheduler release";

/// One description, or one for each component.
#[derive(Default)]
struct Parts {
    one: Option<Description>,
    many: Vec<Description>,
}

#[derive(Default)]
pub struct BatchOrder {
    script: String,
    parts: Parts,
}

#[derive(Default)]
pub struct AllocationOrder(Parts);

#[derive(Default)]
pub struct Outcome {
    /// Absent if it was refused.
    job: Option<JobId>,
    /// Slurm's words for why it waits.
    delay: Option<&'static str>,
    remarks: String,
}

#[derive(Default)]
pub struct Submitted(Outcome);

#[derive(Default)]
pub struct Allocated(Outcome);

impl Parts {
    fn list(self, name: &str) -> Result<Vec<Description>, Fault> {
        // A generated client fills in the one that it does not mean, too.
        let is_meant = |one: &Description| one.given.paths().next().is_some();
        match (self.one, self.many) {
            (Some(one), many) if many.is_empty() => Ok(vec![one]),
            (one, many) if !many.is_empty() && !one.as_ref().is_some_and(is_meant) => Ok(many),
            _ => Err(Fault::invalid(format_args!("give either \"job\" or \"{name}\""))),
        }
    }
}

pub fn batch(call: &mut Call, (): (), order: BatchOrder) -> Result<Submitted, Fault> {
    let mut parts = order.parts.list("jobs")?;
    let outer = Some(order.script.as_str()).filter(|text| !text.is_empty());
    let text = outer.or(parts[0].given.get("script")).unwrap_or_default();
    let script = Script::new(text.into(), None).map_err(fault)?.text.into();
    let mut asked = Asked::new(call, &mut parts, "sbatch")?;
    if parts[0].environment.is_empty() {
        let words = "I/O error writing script/environment to file";
        return Err(Fault::worded(
            422,
            words,
            "environment must have a variable, such as PATH=/usr/bin:/bin",
        ));
    }
    let invocation = asked.invocation(call, &parts[0])?;
    Ok(Submitted(send(call, asked.submission, Some(Batch { script, invocation }))))
}

/// As `salloc --no-shell`, but it does not wait for the start.
pub fn allocate(call: &mut Call, (): (), order: AllocationOrder) -> Result<Allocated, Fault> {
    let mut parts = order.0.list("hetjob")?;
    let mut submission = Asked::new(call, &mut parts, "no-shell")?.submission;
    if submission.array.is_some() {
        return Err(Refusal::NotBatch.into());
    }
    if parts.iter().any(|part| part.given.get("script").is_some()) {
        call.warn("script has no effect: an allocation runs nothing");
    }
    for request in std::iter::once(&mut submission.request).chain(&mut submission.components) {
        (request.unattended, request.files) = (true, JobFiles::default());
    }
    Ok(Allocated(send(call, submission, None)))
}

/// A refusal is reported beside the outcome, which has the site's remarks on it.
fn send(call: &mut Call, submission: Submission, batch: Option<Batch>) -> Outcome {
    let reply = call.client.call(&Request::Submit { submission: Box::new(submission), batch });
    let remarks = remarks(call);
    let refusal = match reply {
        Ok(Reply::Accepted(accepted)) => {
            if let Some(misfit) = &accepted.misfit {
                call.warn(format_args!("it cannot run as it stands: {}", messages::misfit_advice(misfit)));
            }
            let delay = delay(call, accepted.job).inspect(|words| call.warn(words));
            return Outcome { job: Some(accepted.job), delay, remarks };
        }
        Ok(_) => ClientError::unexpected().into(),
        Err(ClientError::Refused(Refusal::Busy)) => Fault::worded(422, "Job can not start immediately", BUSY),
        Err(error) => Fault::from(error),
    };
    let description = if remarks.is_empty() { refusal.description.clone() } else { remarks.clone() };
    call.report(Fault { description, ..refusal }.at("#/job/"));
    Outcome { remarks, ..Outcome::default() }
}

/// Why a new job has not started, unless it waits for a time or for another job.
fn delay(call: &mut Call, job: JobId) -> Option<&'static str> {
    let filter = JobFilter::only(JobRef::Id(job));
    // The job is in, so a failure to look it up must not fail the request.
    let views = call.jobs(filter).ok()?;
    Some(match views.into_iter().find_map(|view| view.wait)? {
        Wait::Dependency | Wait::DependencyNeverSatisfied | Wait::BeginTime(_) | Wait::ArrayThrottle(_) => {
            return None;
        }
        Wait::Held(_) => HELD,
        Wait::Licenses(_) => "Licenses currently unavailable",
        Wait::PartitionDown => "Partition in DOWN state",
        Wait::Policy(barrier) => messages::words(&Refusal::Policy(barrier)),
        Wait::Reservation(_) => "Requested reservation not usable now",
        Wait::NodesUnavailable(_) => "Required node not available (down, drained or reserved)",
        Wait::PartitionInactive | Wait::PartitionRemoved | Wait::PartitionLimit(_) | Wait::Misfit(_) => {
            "Requested partition configuration not available now"
        }
        _ => BUSY,
    })
}

impl Form for BatchOrder {
    const NAME: &'static str = "job_submit_req";

    fn inputs(f: &mut Inputs<Self>) {
        f.take("script", "The batch script, in place of the description's", |it, text| it.script = text);
        f.take("jobs", "The components of a heterogeneous job", |it, many| it.parts.many = many);
        f.take("job", "The job", |it, one| it.parts.one = Some(one));
    }
}

impl Form for AllocationOrder {
    const NAME: &'static str = "job_alloc_req";

    fn inputs(f: &mut Inputs<Self>) {
        f.take("hetjob", "The components of a heterogeneous job", |it, many| it.0.many = many);
        f.take("job", "The job", |it, one| it.0.one = Some(one));
    }
}

impl Outcome {
    /// Slurm gives a code only to a job that is held, and a client may take any other for a failure.
    fn code(&self) -> (i32, &'static str) {
        self.delay.filter(|words| *words == HELD).and_then(codes::worded).unwrap_or((0, "No error"))
    }
}

/// A field that a refusal leaves out, so that no client takes a zero for a job.
struct IfAccepted<T>(T);

impl<T: Shape> Shape for IfAccepted<T> {
    fn schema(schemas: &mut Schemas) -> serde_json::Value {
        T::schema(schemas)
    }

    fn data(&self, dialect: Dialect) -> Data {
        self.0.data(dialect)
    }
}

impl Record for Outcome {
    const NAME: &'static str = "job_submit_response_msg";

    fn fields(f: &mut Fields<Self>) {
        f.maybe("job_id", "The new job", |it| Some(IfAccepted(it.job?.0)));
        f.put("step_id", "Its script's step", |_| "batch");
        f.put("error_code", "Slurm's number for a job that is held, or 0", |it| it.code().0);
        f.put("error", "The same in words", |it| it.code().1);
        f.put("job_submit_user_msg", "What job_submit.lua said", |it| &it.remarks);
    }
}

impl Record for Submitted {
    const NAME: &'static str = "openapi_job_submit_response";

    fn fields(f: &mut Fields<Self>) {
        if f.version() < Version::V42 {
            f.maybe("result", "The same, with why the job waits", |it| it.0.job.map(|_| &it.0));
        }
        f.maybe("job_id", "The new job", |it| Some(IfAccepted(it.0.job?.0)));
        f.maybe("step_id", "Its script's step", |it| it.0.job.map(|_| IfAccepted("batch")));
        f.put("job_submit_user_msg", "What job_submit.lua said", |it| &it.0.remarks);
    }
}

impl Record for Allocated {
    const NAME: &'static str = "openapi_job_alloc_resp";

    fn fields(f: &mut Fields<Self>) {
        f.maybe("job_id", "The new job", |it| Some(IfAccepted(it.0.job?.0)));
        f.put("job_submit_user_msg", "What job_submit.lua said", |it| &it.0.remarks);
    }
}
