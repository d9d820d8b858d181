//! What users do to jobs: cancel, signal, hold, release, requeue and update.

use std::sync::Arc;
use std::time::Duration;

use drover_model::signal::{SIGCONT, SIGKILL, SIGSTOP};
use drover_model::{
    Canceller, Hold, IndexSet, Job, JobAction, JobFailure, JobFilter, JobId, JobRef, JobState, Outcome,
    Phase, Refusal, Requeue, SignalTarget, StepId, UserName,
};

use crate::components::is_follower;
use crate::{Caller, Engine, Recollection};

impl Engine {
    /// `name` is the caller's in the tree of accounts, if they may act as a coordinator.
    pub(crate) fn act(
        &mut self,
        caller: Caller,
        name: Option<&UserName>,
        filter: &JobFilter,
        action: &JobAction,
        recalled: &Recollection,
    ) -> Vec<JobFailure> {
        let mut failures = Vec::new();
        if filter.jobs.is_empty() {
            let mut jobs: Vec<_> = self.state.matching(filter, false).cloned().collect();
            jobs.sort_by_key(|job| !job.is_pending());
            for job in jobs {
                let guard = self.state.guard_recurring(caller, &job, filter, action);
                let refusal = guard.and_then(|()| self.act_on(caller, name, job.id, action, recalled)).err();
                let refusal = refusal.filter(|refusal| *refusal != Refusal::JobFinished);
                failures.extend(refusal.map(|refusal| JobFailure { job: name_of(&job), refusal }));
            }
        }
        for named in &filter.jobs {
            let mut records: Vec<_> = self.state.records(named).into_iter().cloned().collect();
            if records.is_empty() {
                failures.push(JobFailure { job: named.clone(), refusal: Refusal::UnknownJob });
            }
            records.retain(|job| filter.admits(job) && filter.admits_state(job.state()));
            // An action on an array concerns the tasks that have not ended, if it has any.
            if !matches!(action, JobAction::Requeue { .. }) && records.iter().any(|job| !job.has_ended()) {
                records.retain(|job| !job.has_ended());
            }
            // What ends a leader ends its followers, and a stranger is refused once.
            let ends = cancels(action) || matches!(action, JobAction::Requeue { .. });
            if records.first().is_some_and(|job| {
                !(caller.may_touch(job) || self.state.coordinates(name, job, action))
                    || (ends && job.component.is_some_and(|part| part.offset == 0))
            }) {
                records.truncate(1);
            }
            if let [job] = &records[..]
                && (ends || matches!(action, JobAction::Suspend | JobAction::Resume))
                && is_follower(job)
                && (!cancels(action) || job.is_pending() && !self.settings().cancel_all_components)
                && *named != JobRef::Id(job.family())
            {
                failures.push(JobFailure { job: named.clone(), refusal: Refusal::WholeJobOnly });
                continue;
            }
            for job in records {
                let guard = self.state.guard_recurring(caller, &job, filter, action);
                let refusal =
                    guard.and_then(|()| self.act_on_part(caller, name, &job, named, action, recalled)).err();
                let part = named.select(&job).unwrap_or(job);
                failures.extend(refusal.map(|refusal| JobFailure { job: name_of(&part), refusal }));
            }
        }
        failures
    }

    /// Acts on the tasks of a record that `named` picks out, leaving the rest as they are.
    fn act_on_part(
        &mut self,
        caller: Caller,
        name: Option<&UserName>,
        job: &Arc<Job>,
        named: &JobRef,
        action: &JobAction,
        recalled: &Recollection,
    ) -> Result<(), Refusal> {
        let indexes = |job: &Job| job.array.as_ref().map(|array| array.indexes());
        let part: Option<IndexSet> = named.select(job).and_then(|part| indexes(&part));
        let Some(part) = part.filter(|part| indexes(job).is_some_and(|all| all != *part)) else {
            return self.act_on(caller, name, job.id, action, recalled);
        };
        // Nothing is split off for an action that will be refused.
        self.check(caller, name, job, action, recalled)?;
        let ids = if cancels(action) || job.has_ended() {
            let tasks = self.split(job, part);
            vec![self.put_job(tasks).id]
        } else {
            self.split_each(job.id, &part)
        };
        ids.into_iter().try_for_each(|id| self.act_on(caller, name, id, action, recalled))
    }

    fn check(
        &self,
        caller: Caller,
        name: Option<&UserName>,
        job: &Job,
        action: &JobAction,
        recalled: &Recollection,
    ) -> Result<(), Refusal> {
        let coordinates = self.state.coordinates(name, job, action);
        if !caller.may_touch(job) && !coordinates {
            let is_update = matches!(
                action,
                JobAction::Update(_)
                    | JobAction::LimitSteps(..)
                    | JobAction::Hold { .. }
                    | JobAction::Release
            );
            return Err(if is_update { Refusal::NotOwner } else { Refusal::AccessDenied });
        }
        let has_step = |number| self.state.has_live_step(StepId { run: job.run_id(), number });
        match (action, &job.phase) {
            (JobAction::Update(changes), _) => self.updated(caller, job, changes, recalled).map(drop),
            (JobAction::Requeue { .. }, _) if job.batch.is_none() => Err(Refusal::NotBatch),
            (JobAction::Requeue { .. }, _) if !self.may_requeue(job) => Err(Refusal::RequeueDisabled),
            (JobAction::Requeue { .. }, Phase::Pending) => Err(Refusal::JobNotRunning),
            (JobAction::Requeue { .. }, _) => Ok(()),
            (_, Phase::Ended(..)) => Err(Refusal::JobFinished),
            (_, Phase::Completing(_, ending)) if ending.requeue.is_none() => Err(Refusal::JobFinished),
            _ if cancels(action) => Ok(()),
            (JobAction::Suspend | JobAction::Resume, _) if !caller.is_admin && !coordinates => {
                Err(Refusal::AccessDenied)
            }
            (JobAction::Suspend, _) if job.state() == JobState::Suspended => Err(Refusal::JobSuspended),
            (JobAction::Suspend, _) if !matches!(job.state(), JobState::Running | JobState::Stopped) => {
                Err(Refusal::JobNotRunning)
            }
            (JobAction::Resume, Phase::Running(run)) if run.has_yielded() => Err(Refusal::Declined(
                "the job was preempted, and resumes by itself once its CPUs are free".into(),
            )),
            (JobAction::Resume, Phase::Pending) => Err(Refusal::JobNotRunning),
            (JobAction::Resume, _) if job.state() != JobState::Suspended => Err(Refusal::JobNotSuspended),
            (JobAction::CancelStep(_) | JobAction::Signal { .. }, Phase::Pending | Phase::Configuring(_)) => {
                Err(Refusal::JobNotRunning)
            }
            (JobAction::Release, _) if job.hold == Some(Hold::Admin) && !caller.is_admin => {
                Err(Refusal::AccessDenied)
            }
            (
                JobAction::CancelStep(number)
                | JobAction::LimitSteps(Some(number), _)
                | JobAction::Signal { to: SignalTarget::Step(number), .. },
                _,
            ) if !has_step(*number) => Err(Refusal::UnknownStep),
            _ => Ok(()),
        }
    }

    fn act_on(
        &mut self,
        caller: Caller,
        name: Option<&UserName>,
        id: JobId,
        action: &JobAction,
        recalled: &Recollection,
    ) -> Result<(), Refusal> {
        let job = self.state.jobs.get(&id).ok_or(Refusal::UnknownJob)?.clone();
        self.check(caller, name, &job, action, recalled)?;
        let cancelled = Outcome::Cancelled(Canceller::User(caller.uid));
        match action {
            JobAction::Signal { signal, to } if !cancels(action) => {
                self.signal_steps(job.run_id(), *signal, *to);
                if [SIGSTOP, SIGCONT].contains(signal) && !matches!(to, SignalTarget::Step(_)) {
                    self.edit_job(id, |job| {
                        if let Phase::Running(run) = &mut job.phase {
                            run.stopped = *signal == SIGSTOP;
                        }
                    });
                }
            }
            JobAction::Cancel | JobAction::Signal { .. } => {
                if matches!(action, JobAction::Signal { .. }) {
                    self.signal_steps(job.run_id(), SIGKILL, SignalTarget::Everything);
                }
                self.stop_recurring(&job);
                self.change_fate(&job, cancelled, None);
            }
            JobAction::CancelStep(number) => self.stop_step_within(
                StepId { run: job.run_id(), number: *number },
                cancelled,
                Duration::ZERO,
            ),
            JobAction::LimitSteps(number, limit) => self.edit_steps(job.run_id(), |step| {
                let is_named = number.is_none_or(|number| number == step.id.number);
                if let Some(launcher) = step.launcher.as_mut().filter(|_| is_named) {
                    launcher.request.time_limit = Some(*limit);
                }
            }),
            JobAction::Hold { as_user } => {
                let by_admin = caller.is_admin && !as_user;
                let keeps_admin_hold = job.hold == Some(Hold::Admin) && !caller.is_admin;
                self.edit_job(id, |job| {
                    job.hold = Some(if by_admin || keeps_admin_hold { Hold::Admin } else { Hold::User });
                    // Its release gives it a priority that is worked out again.
                    if job.request.priority.is_some() && caller.is_admin {
                        Arc::make_mut(&mut job.request).priority = None;
                    }
                });
            }
            JobAction::Suspend | JobAction::Resume => self.set_suspended(&job, *action == JobAction::Suspend),
            JobAction::Release => _ = self.edit_job(id, |job| job.hold = None),
            JobAction::Requeue { hold } => {
                // A hold that the caller could not lift stays.
                let hold = job.hold.filter(|&held| held == Hold::Admin).or(*hold);
                match job.phase {
                    Phase::Ended(..) => {
                        let ended: Vec<_> =
                            self.state.group(&job).filter(|job| job.has_ended()).cloned().collect();
                        ended.iter().for_each(|job| self.queue_again(job, Requeue { hold }));
                    }
                    _ => self.change_fate(&job, Outcome::Requeued, Some(Requeue { hold })),
                }
            }
            JobAction::Update(changes) => self.update(caller, &job, changes, recalled)?,
        }
        self.unthrottle(&job);
        Ok(())
    }

    /// Ends a job, or if it is completing, changes whether it will run again.
    fn change_fate(&mut self, job: &Arc<Job>, outcome: Outcome, requeue: Option<Requeue>) {
        let is_whole = !is_follower(job) || requeue.is_none() && self.settings().cancel_all_components;
        let group = self.state.live_group(job).filter(|member| member.id == job.id || is_whole);
        for member in group.cloned().collect::<Vec<_>>() {
            // A leader that has ended has settled its followers' fates, which must not be settled twice.
            if !self.state.jobs.get(&member.id).is_some_and(|now| Arc::ptr_eq(now, &member)) {
                continue;
            }
            match member.phase {
                Phase::Completing(..) => {
                    _ = self.edit_job(member.id, |job| {
                        if let Phase::Completing(_, ending) = &mut job.phase {
                            (ending.outcome, ending.requeue) = (outcome.clone(), requeue);
                        }
                    })
                }
                Phase::Pending if requeue.is_some() => {}
                _ => self.end_job(member.id, outcome.clone(), requeue),
            }
        }
    }
}

fn cancels(action: &JobAction) -> bool {
    matches!(
        action,
        JobAction::Cancel
            | JobAction::Signal { signal: SIGKILL, to: SignalTarget::Steps | SignalTarget::Everything }
    )
}

pub fn name_of(job: &Job) -> JobRef {
    let own = job.component.map_or(JobRef::Id(job.id), |part| JobRef::Component(part.leader, part.offset));
    job.array.as_ref().map_or(own, |array| JobRef::Tasks(array.id, array.indexes()))
}
