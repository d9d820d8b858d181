//! The commands that act on jobs, nodes and the cluster.

use std::collections::BTreeSet;
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;

use drover_model::{
    ExemptionChange, JobAction, JobChange, JobFilter, JobId, JobRef, JobState, NodeAction, QueueQuery,
    Refusal, hostlist,
};
use drover_slurm::Failure;
use drover_slurm::scontrol::{self, JobList, JobUpdate, JobVerb, NodeUpdate, StepUpdate, Updated, Verbosity};
use drover_wire::{Answer, ClientError, Question, Reply, Request};

use super::{Session, failed, only, print, warn};

impl Session {
    pub(super) fn act(
        &mut self,
        invalid: &[String],
        filters: Vec<JobFilter>,
        action: &JobAction,
    ) -> Result<(), Failure> {
        let verb = JobVerb::of(action);
        let prefix = if verb == JobVerb::Requeue { "slurm_requeue error: " } else { "slurm_update error: " };
        let mut failures = Vec::new();
        for filter in filters {
            let reply = self.client.call(&Request::Act { filter, action: action.clone() });
            self.client.remarks().for_each(|line| warn(&Failure::error(1, "scontrol", line).stderr));
            match reply {
                Ok(Reply::Failures(more)) => failures.extend(more),
                Ok(_) => return Err(failed(prefix, &ClientError::unexpected())),
                Err(error) => return Err(failed(prefix, &error)),
            }
        }
        scontrol::job_failures(verb, invalid, failures).map_err(|failure| self.unless_quiet(failure))
    }

    pub(super) fn update_jobs(&mut self, update: JobUpdate) -> Result<(), Failure> {
        let (shift, resizes) = (update.time_shift(), update.resizes());
        let action = JobAction::Update(update.changes);
        match update.jobs {
            Updated::Ids(mut list) => {
                if let Some(minutes) = shift {
                    for job in &mut list.jobs {
                        *job = scontrol::relative_target(job, &self.find(only(job))?, minutes)?;
                    }
                }
                self.act(&list.invalid, list.filters(), &action)?;
                list.jobs.iter().filter(|_| resizes).try_for_each(|job| self.write_resize_scripts(job))
            }
            Updated::Named { name, user } => {
                let filter = JobFilter {
                    names: vec![name.clone()],
                    users: Vec::from_iter(user),
                    ..JobFilter::default()
                };
                if self.find(QueueQuery { filter: filter.clone(), ..QueueQuery::default() })?.is_empty() {
                    let owner = user.map(|uid| format!("user ID {uid} and ")).unwrap_or_default();
                    return Err(Failure::error(
                        1,
                        "scontrol",
                        format_args!("No jobs with {owner}name '{name}'"),
                    ));
                }
                self.act(&[], vec![filter], &action)
            }
        }
    }

    pub(super) fn update_steps(&mut self, update: &StepUpdate) -> Result<(), Failure> {
        let query = QueueQuery { with_steps: true, ..only(&update.job) };
        let action = update.action(|| self.find(query.clone()))?;
        let failed = |error| failed("slurm_update error: ", &error);
        match self.client.call(&Request::Act { filter: query.filter, action }).map_err(failed)? {
            Reply::Failures(failures) => failures
                .into_iter()
                .next()
                .map_or(Ok(()), |first| Err(failed(ClientError::Refused(first.refusal)))),
            _ => Err(failed(ClientError::unexpected())),
        }
    }

    /// The message goes with the batch script's errors, or else with those of the job's first step.
    pub(super) fn notify(&mut self, job: Option<JobId>, message: String) -> Result<(), Failure> {
        let failed = |error| failed("job notify failure: ", &error);
        let refused = |refusal| failed(ClientError::Refused(refusal));
        let id = job.ok_or_else(|| refused(Refusal::UnknownJob))?;
        let views = self.find(QueueQuery { with_steps: true, ..only(&JobRef::Id(id)) })?;
        let view = views.iter().find(|view| view.job.id == id).ok_or_else(|| refused(Refusal::UnknownJob))?;
        let Some(step) = view.steps.first().filter(|_| view.job.ending().is_none()) else {
            return Err(Failure::new(1, "job notify failure: Requested operation is presently disabled")
                .hint("the job has no script or step running to take the message"));
        };
        let request = Request::AskNodes { step: step.id, question: Question::Notify(message) };
        match self.client.call(&request).map_err(failed)? {
            Reply::Answers(answers) => match answers.first() {
                Some((_, Answer::Notified)) => Ok(()),
                Some((node, Answer::Failed(cause))) => {
                    Err(Failure::new(1, format_args!("job notify failure: {node}: {cause}")))
                }
                _ => Err(refused(Refusal::JobFinished)),
            },
            _ => Err(failed(ClientError::unexpected())),
        }
    }

    /// Only a caller within the job has variables to bring up to date.
    fn write_resize_scripts(&mut self, job: &JobRef) -> Result<(), Failure> {
        let Ok(own) = std::env::var("SLURM_JOB_ID") else { return Ok(()) };
        let views = self.find(only(job))?;
        let Some(job) = views.iter().map(|view| &view.job).find(|job| job.id.to_string() == own) else {
            return Ok(());
        };
        let Some(resize) = job.run().map(|run| scontrol::resize(job.id, run)) else { return Ok(()) };
        for (name, text) in &resize.scripts {
            let file =
                std::fs::File::options().write(true).create(true).truncate(true).mode(0o700).open(name);
            file.and_then(|mut file| file.write_all(text.as_bytes()))
                .map_err(|cause| Failure::new(1, format_args!("Could not create file {name}: {cause}")))?;
        }
        print(resize.notice)
    }

    /// The last job goes to the top first, so that the first ends up there.
    pub(super) fn top(&mut self, list: &JobList) -> Result<(), Failure> {
        for job in &list.jobs {
            if let Some(held) = self.find(only(job))?.iter().find(|view| view.job.hold.is_some()) {
                let line =
                    format_args!("Job is in held state, pending scheduler release for job {}", held.job.id);
                return Err(self.unless_quiet(Failure::new(1, line)));
            }
        }
        let filters = list.jobs.iter().rev().map(|job| only(job).filter).collect();
        self.act(&list.invalid, filters, &JobAction::Update(vec![JobChange::Top]))
    }

    pub(super) fn update_nodes(&mut self, update: NodeUpdate) -> Result<(), Failure> {
        let failed = |error| failed(update.error_prefix, &error);
        for action in &update.actions {
            let nodes = update.nodes(action, || self.client.nodes()).map_err(failed)?;
            let views = match action {
                NodeAction::Reboot { .. } => self.client.nodes().map_err(failed)?,
                _ => Vec::new(),
            };
            let named: BTreeSet<_> = nodes.iter().collect();
            let unfit = views.iter().map(|view| &view.node).filter(|node| !node.can_reboot());
            let skipped: Vec<_> = unfit.map(|node| &node.name).filter(|name| named.contains(name)).collect();
            if !nodes.is_empty() {
                self.client.call(&Request::ActOnNodes { nodes, action: action.clone() }).map_err(failed)?;
            }
            if !skipped.is_empty() {
                let skipped = hostlist::compress(&skipped);
                warn(&format!(
                    "scontrol: error: Skipping reboot of nodes {skipped} due to current node state.\n"
                ));
            }
        }
        if update.drops_reason {
            warn(&Failure::hint_line("the reason was not kept: only a drained or down node has one"));
        }
        Ok(())
    }

    pub(super) fn exempt(&mut self, changes: Vec<ExemptionChange>) -> Result<(), Failure> {
        let sent =
            changes.into_iter().try_for_each(|change| self.client.call(&Request::Exempt(change)).map(drop));
        sent.map_err(|error| failed("slurm_update error: ", &error))
    }

    pub(super) fn reconfigure(&mut self) -> Result<(), Failure> {
        self.client
            .call(&Request::Reconfigure)
            .map(drop)
            .map_err(|error| failed("slurm_reconfigure error: ", &error))
    }

    pub(super) fn write_script(&mut self, job: Option<JobRef>, file: Option<String>) -> Result<(), Failure> {
        const PREFIX: &str = "job script retrieval failed: ";
        // Slurm exits with 0 when it is refused a script.
        let refused = |refusal| Failure { code: 0, ..scontrol::refused(PREFIX, &refusal) };
        let job = job.ok_or_else(|| refused(Refusal::UnknownJob))?;
        let id = job.id();
        let script = match self.client.call(&Request::Script(job)) {
            Ok(Reply::Script(script)) => script,
            Ok(_) => return Err(failed(PREFIX, &ClientError::unexpected())),
            Err(ClientError::Refused(refusal)) => return Err(refused(refusal)),
            Err(error) => return Err(failed(PREFIX, &error)),
        };
        let file = file.unwrap_or_else(|| format!("slurm-{id}.sh"));
        if file == "-" {
            return print(script);
        }
        std::fs::write(&file, script)
            .map_err(|cause| Failure::new(1, format_args!("failed to open file `{file}`: {cause}")))?;
        self.notice(format_args!("batch script for job {id} written to {file}"))
    }

    pub(super) fn wait_job(&mut self, id: JobId) -> Result<(), Failure> {
        let records = self.find(only(&JobRef::Id(id)))?;
        let mut state = records.iter().find(|view| view.job.id == id).map(|view| view.job.state());
        if state == Some(JobState::Configuring) {
            state = match self.client.call(&Request::AwaitStart(id)) {
                Ok(Reply::Job(job)) => Some(job.state()),
                Ok(_) => None,
                Err(error) => return Err(failed("scontrol: error: ", &error)),
            };
        }
        let line = match state {
            Some(JobState::Running | JobState::Stopped | JobState::Suspended) => {
                if self.style.verbosity != Verbosity::Quiet {
                    warn(&format!("scontrol: Nodes are ready for job {id}\n"));
                }
                return Ok(());
            }
            Some(_) => format!("scontrol: Job {id} no longer running"),
            None => format!("scontrol: Problem running job {id}"),
        };
        Err(self.unless_quiet(Failure::new(1, line)))
    }
}
