//! Getting a job to run in, and a step in that job.

use std::sync::Arc;
use std::time::{Duration, Instant};

use drover_model::{
    Job, JobAction, JobFilter, JobId, JobRef, Outcome, Phase, QueueQuery, Refusal, Step, StepRules,
};
use drover_slurm::submit::{Command, Options};
use drover_slurm::{Failure, messages};
use drover_wire::{Client, ClientError, Reply, Request, StepPart};

use super::events::{Event, Events, interrupts};
use super::{error, inform, progress};
use crate::slurm::{call_failure, submission};

/// A job that starts within this time is not said to have waited.
const PROMPT_START: Duration = Duration::from_millis(100);

enum Waited {
    Answered(Result<Reply, ClientError>),
    Interrupted,
    TimedOut,
}

fn wait(events: &Events, deadline: Option<Instant>) -> Waited {
    loop {
        match events.next(deadline) {
            Some(Event::Answer(answer)) => return Waited::Answered(answer),
            // There are no tasks yet to pass these to.
            Some(Event::Signal(signal)) if !interrupts(signal) => {}
            Some(_) => return Waited::Interrupted,
            None => return Waited::TimedOut,
        }
    }
}

/// When `--immediate` runs out. For one second, the controller refuses rather than waits.
fn patience(options: &Options) -> Option<Instant> {
    let seconds = options.immediate.filter(|&seconds| seconds > 1)?;
    Some(Instant::now() + Duration::from_secs(seconds.into()))
}

/// The job, or each component if it leads a heterogeneous one.
pub fn components(client: &mut Client, id: JobId) -> Result<Vec<Arc<Job>>, ClientError> {
    let jobs =
        client.queue(QueueQuery { filter: JobFilter::only(JobRef::Id(id)), ..QueueQuery::default() })?;
    let belongs = |job: &Arc<Job>| job.id == id || job.component.is_some_and(|part| part.leader == id);
    let jobs: Vec<_> = jobs.into_iter().map(|view| view.job).filter(belongs).collect();
    if jobs.is_empty() { Err(ClientError::Refused(Refusal::UnknownJob)) } else { Ok(jobs) }
}

pub fn look_up(client: &mut Client, id: JobId) -> Result<Arc<Job>, ClientError> {
    let job = components(client, id)?.into_iter().find(|job| job.id == id);
    job.ok_or(ClientError::Refused(Refusal::UnknownJob))
}

/// The job that `--jobid` or the environment names, if a step can be started in it.
pub fn confirm(client: &mut Client, id: JobId, options: &Options) -> Result<Arc<Job>, Failure> {
    let prefix = format!("srun: error: Unable to confirm allocation for job {id}: ");
    let mut failure = match look_up(client, id) {
        Ok(job) if job.ending().is_some() => error(format_args!("Slurm job {id} has expired")),
        Ok(job) => match (job.run().map(|run| run.shares.len()), &options.request.resources.nodes) {
            (None, _) => Failure::new(1, prefix + messages::words(&Refusal::JobNotRunning)),
            (Some(held), Some(asked)) if asked.min as usize > held => {
                return Err(error(format_args!("Only allocated {held} nodes asked for {}", asked.min)));
            }
            (Some(_), _) => return Ok(job),
        },
        Err(ClientError::Refused(refusal)) => Failure::new(1, prefix + messages::words(&refusal)),
        Err(other) => return Err(call_failure(&prefix, &other)),
    };
    failure.stderr +=
        &format!("srun: Check SLURM_JOB_ID environment variable. Expired or invalid job {id}\n");
    Err(failure)
}

/// Submits a job, and waits until it runs. It lives as long as the events do.
pub fn obtain(mut client: Client, options: &Options) -> Result<(Events, Vec<Arc<Job>>), Failure> {
    let request = options.submission(drover_wire::new_request_key())?;
    let id = submission::submit(&mut client, options, request, None)?.job;
    client.keep_alive(id);
    let events = Events::start(client, options.command.name(), Some(id))?;
    let jobs = await_start(&events, id, options).and_then(|leader| match leader.component {
        None => Ok(vec![leader]),
        Some(_) => components(&mut Client::from_environment(), id)
            .map_err(|cause| call_failure(&options.refusal_prefix(), &cause)),
    });
    Ok((events, jobs.inspect_err(|_| act(id, JobAction::Cancel))?))
}

fn await_start(events: &Events, id: JobId, options: &Options) -> Result<Arc<Job>, Failure> {
    let deadline = patience(options);
    events.call(Request::AwaitStart(id));
    let mut waited = wait(events, Some(Instant::now() + PROMPT_START));
    let mut was_queued = false;
    if matches!(waited, Waited::TimedOut) {
        let job = look_up(&mut Client::from_environment().impatient(), id);
        let is_held = job.as_ref().is_ok_and(|job| job.hold.is_some());
        was_queued = job.is_ok_and(|job| matches!(job.phase, Phase::Pending | Phase::Configuring(_)));
        if was_queued {
            if is_held {
                inform(options, "Job is in held state, pending scheduler release");
            }
            if options.command == Command::Salloc {
                inform(options, format_args!("Pending job allocation {id}"));
            }
            inform(options, format_args!("job {id} queued and waiting for resources"));
        }
        waited = wait(events, deadline);
    }
    match waited {
        Waited::Answered(Ok(Reply::Job(job))) => match job.ending().map(|ending| &ending.outcome) {
            None if was_queued => {
                inform(options, format_args!("job {id} has been allocated resources"));
                Ok(job)
            }
            None => Ok(job),
            Some(outcome) => {
                if job.run().is_some_and(|run| run.duties.controller_failure().is_some()) {
                    inform(options, "PrologSlurmctld failed, job killed");
                }
                if matches!(outcome, Outcome::Cancelled(_)) {
                    if options.command == Command::Salloc {
                        inform(options, format_args!("Job allocation {id} has been revoked."));
                    }
                    inform(options, "Job has been cancelled");
                }
                let failure = options.refused(&Refusal::JobFinished);
                Err(job
                    .run()
                    .and_then(|run| run.duties.any_failure())
                    .into_iter()
                    .fold(failure, Failure::hint))
            }
        },
        Waited::Answered(other) => {
            Err(call_failure(&options.refusal_prefix(), &other.err().unwrap_or_else(ClientError::unexpected)))
        }
        Waited::Interrupted => Err(Failure::new(
            1,
            match options.command {
                Command::Salloc => format!(
                    "salloc: Job allocation {id} has been revoked.\nsalloc: Job aborted due to signal"
                ),
                _ => format!("srun: Job allocation {id} has been revoked"),
            },
        )),
        Waited::TimedOut => Err(submission::with_busy_exit_code(options.refused(&Refusal::Busy))),
    }
}

/// Returns the parts of the step, and the rules that it runs under.
pub fn start_step(
    events: &Events,
    parts: Vec<StepPart>,
    options: &Options,
) -> Result<(Vec<Arc<Step>>, StepRules), Failure> {
    let job = parts[0].job;
    let prefix = format!("srun: error: Unable to create step for job {job}: ");
    let deadline = patience(options);
    let mut has_waited = false;
    loop {
        events.call(Request::StartStep { parts: parts.clone(), wait: has_waited });
        let cause = match wait(events, deadline) {
            Waited::Answered(Ok(Reply::Steps(steps, site))) if steps.len() == parts.len() => {
                if has_waited {
                    inform(options, format_args!("Step created for {}", progress::step_name(steps[0].id)));
                }
                let wait = options.straggler_wait.map(|seconds| Duration::from_secs(seconds.into()));
                let rules = StepRules {
                    kill_on_bad_exit: options.kill_on_bad_exit.unwrap_or(site.kill_on_bad_exit),
                    straggler_wait: wait.unwrap_or(site.straggler_wait),
                    prolog: options.tasks.prolog.clone().or(site.prolog),
                    epilog: options.tasks.epilog.clone().or(site.epilog),
                };
                return Ok((steps, rules));
            }
            Waited::Answered(Err(ClientError::Refused(Refusal::Busy)))
                if !has_waited && options.immediate != Some(1) =>
            {
                has_waited = true;
                continue;
            }
            Waited::Answered(other) => other.err().unwrap_or_else(ClientError::unexpected),
            Waited::Interrupted => return Err(Failure::new(1, "srun: Cancelled pending job step")),
            Waited::TimedOut => ClientError::Refused(Refusal::Busy),
        };
        let failure = call_failure(&prefix, &cause);
        let is_busy = matches!(cause, ClientError::Refused(Refusal::Busy));
        return Err(if is_busy { submission::with_busy_exit_code(failure) } else { failure });
    }
}

pub fn is_ending(job: JobId) -> bool {
    look_up(&mut Client::from_environment().impatient(), job).is_ok_and(|job| job.ending().is_some())
}

pub fn cancel_step(parts: &[Arc<Step>]) {
    parts.iter().for_each(|part| act(part.id.run.job, JobAction::CancelStep(part.id.number)));
}

/// It serves the record and haste alone: what `srun` leaves behind is ended in any case.
pub fn act(job: JobId, action: JobAction) {
    let filter = JobFilter::only(JobRef::Id(job));
    let _ = Client::from_environment().impatient().call(&Request::Act { filter, action });
}
