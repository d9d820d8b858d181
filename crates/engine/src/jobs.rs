//! A job's life: pending, configuring, running, completing, ended, and back to pending if requeued.

use std::sync::Arc;
use std::time::Duration;

use drover_model::{
    Attempt, Canceller, Dependencies, Ending, Exit, Hold, Job, JobId, JobState, OutOfMemory, Outcome, Phase,
    Refusal, Requeue, Run, SignalTarget, Timestamp, WarningSignal,
};

use crate::components::is_follower;
use crate::suspension::end_suspension;
use crate::timers::Timer;
use crate::{Caller, Engine};

/// After a node reconnects, its report of a job that ended in time gets this long to arrive
/// before the job is held to have run out of time.
const REPORT_GRACE: Duration = Duration::from_secs(2);

impl crate::Snapshot {
    /// The last moment at which the job could start and still meet its deadline.
    pub(crate) fn last_start(&self, job: &Job) -> Option<Timestamp> {
        let (request, deadline) = (&job.request, job.request.deadline?);
        let by_default = || self.config().partition(request.partitions.first()?)?.default_time;
        let least = request.time_min.or(request.time_limit).or_else(by_default);
        Some(deadline - least.and_then(|limit| limit.duration()).unwrap_or_default())
    }
}

impl Engine {
    /// Does whatever is now due for a job, and sets its timer for the next such moment.
    pub(crate) fn review_job(&mut self, id: JobId) {
        if let Some(job) = self.state.jobs.get(&id).cloned() {
            self.review_duties(&job);
            self.review_mail(&job);
            self.review_triggers_of(&job);
        }
        if let Some(job) = self.state.jobs.get(&id).cloned() {
            self.review_controller_duties(&job);
        }
        let Some(job) = self.state.jobs.get(&id).cloned() else { return };
        let wake = match &job.phase {
            Phase::Pending => self.review_pending(&job),
            Phase::Configuring(_) => {
                self.begin_if_ready(&job);
                None
            }
            Phase::Running(run) => {
                let cutoff = run.cutoff().map(|at| at.max(self.resumed + REPORT_GRACE));
                match run.preempted.as_deref().and_then(|it| Some((it, it.grace_ends?))) {
                    Some((preempted, ends)) if ends <= self.now => {
                        self.end_grace(&job, preempted);
                        None
                    }
                    _ if cutoff.is_some_and(|at| at <= self.now) => {
                        self.cut_short(&job, run);
                        None
                    }
                    grace => [self.review_running(&job, run), grace.map(|(_, ends)| ends), cutoff]
                        .into_iter()
                        .flatten()
                        .min(),
                }
            }
            Phase::Completing(..) => {
                if self.has_nothing_left(&job) {
                    self.finish(Job::clone(&job));
                }
                None
            }
            // Jobs that wait for it are looked at first, since timers fire only after reviews.
            Phase::Ended(_, ending) => {
                self.timers.set(Timer::Forget(id), Some(ending.at + self.settings().min_job_age));
                None
            }
        };
        self.timers.set(Timer::Job(id), wake);
    }

    fn review_pending(&mut self, job: &Arc<Job>) -> Option<Timestamp> {
        let last_start = self.state.last_start(job);
        if last_start.is_some_and(|last| last < self.now) {
            self.end_job(job.id, Outcome::Deadline, None);
            return None;
        }
        if self.split_paired_tasks(job) {
            return None;
        }
        let dependencies = self.remaining_dependencies(job);
        if dependencies.can_never_be_met() && !job.dependencies.can_never_be_met() {
            self.mail_invalid_dependency(job);
        }
        let kill = job.request.kill_on_invalid_dependency.unwrap_or(self.settings().kill_invalid_dependents);
        if dependencies.can_never_be_met() && (kill || job.batch.is_none()) {
            self.edit_job(job.id, |job| job.dependencies = dependencies);
            self.end_job(job.id, Outcome::Cancelled(Canceller::Dependency), None);
            return None;
        }
        let begin = job.request.begin.filter(|&begin| begin > self.now);
        let is_eligible = job.hold.is_none() && dependencies.is_empty() && begin.is_none();
        let eligible = is_eligible.then(|| job.eligible.unwrap_or(self.now));
        let delays = dependencies.conditions.iter().filter_map(|condition| condition.due);
        let wake = delays.chain(begin).chain(last_start.map(|last| last + Duration::from_millis(1))).min();
        if eligible != job.eligible || dependencies != job.dependencies {
            self.put_job(Job { eligible, dependencies, ..Job::clone(job) });
            return wake;
        }
        wake.into_iter().chain(self.review_switch_wait(job)).min()
    }

    fn review_running(&mut self, job: &Job, run: &Run) -> Option<Timestamp> {
        let expires = run
            .limit_expires()
            .into_iter()
            .chain(run.cutoff())
            .min()
            .filter(|_| run.suspended_since.is_none())?;
        if let Some(warning) = job.request.warning.filter(|_| !run.warned) {
            let due = expires - Duration::from_secs(warning.seconds_before.into());
            // Registration has the job reviewed again.
            self.state.connected_since(&run.head()?.node)?;
            if due > self.now {
                return Some(due);
            }
            self.warn(job, warning);
            self.edit_run(job.id, |run| run.warned = true);
            return None;
        }
        let due = expires + self.settings().over_time_limit.duration()?;
        let due = due.max(self.state.connected_since(&run.head()?.node)?.max(self.resumed) + REPORT_GRACE);
        if due > self.now {
            return Some(due);
        }
        self.end_job(job.id, Outcome::Timeout, None);
        None
    }

    pub(crate) fn warn(&mut self, job: &Job, warning: WarningSignal) {
        let to = if warning.batch_shell { SignalTarget::BatchShell } else { SignalTarget::Steps };
        self.signal_steps(job.run_id(), warning.signal, to);
    }

    pub(crate) fn edit_run(&mut self, id: JobId, edit: impl FnOnce(&mut Run)) {
        self.edit_job(id, |job| {
            if let Phase::Configuring(run) | Phase::Running(run) | Phase::Completing(run, _) = &mut job.phase
            {
                edit(run);
            }
        });
    }

    /// Starts a configuring job whose nodes are all ready. Booting does not count against its limit.
    pub(crate) fn begin_running(&mut self, mut job: Job) {
        let Phase::Configuring(mut run) = job.phase else { return };
        run.started = self.now;
        self.price_run(&mut run);
        self.note_use(&run);
        run.duties = self.duties_of(&run);
        job.phase = Phase::Running(run);
        let job = self.put_job(job);
        self.mail_start(&job);
        if self.settings().scripts.prolog_runs_at_allocation() {
            self.begin_prolog(job.id, job.run().iter().flat_map(|run| run.node_names()));
        }
        if job.batch.is_some() && !is_follower(&job) {
            self.start_batch_step(&job);
        }
        self.wake_dependents(&job);
    }

    /// Puts a configuring job back in the queue. It never ran, so it keeps its attempt and its place.
    pub(crate) fn unplace(&mut self, id: JobId) {
        let Some(job) = self.state.jobs.get(&id).cloned() else { return };
        let group = self.state.group(&job).filter(|job| matches!(job.phase, Phase::Configuring(_)));
        for id in group.map(|job| job.id).collect::<Vec<_>>() {
            self.undo_controller_prolog(id);
            self.edit_job(id, |job| job.phase = Phase::Pending);
        }
        self.unthrottle(&job);
    }

    pub(crate) fn may_requeue(&self, job: &Job) -> bool {
        job.batch.is_some() && job.request.requeue.unwrap_or(self.settings().requeue)
    }

    /// Ends a job for a cause other than its own exit.
    pub(crate) fn end_job(&mut self, id: JobId, outcome: Outcome, requeue: Option<Requeue>) {
        self.conclude(id, Ending { outcome, at: self.now, exit: Exit::SUCCESS, requeue });
    }

    /// Ends a job whose script or client has exited.
    pub(crate) fn job_exited(
        &mut self,
        job: &Job,
        exit: Exit,
        out_of_memory: Option<OutOfMemory>,
        at: Timestamp,
    ) {
        let (settings, may_requeue) = (self.settings(), self.may_requeue(job));
        let listed = |codes: &drover_model::IndexSet| {
            may_requeue && matches!(exit, Exit::Code(code) if codes.contains(code.into()))
        };
        let preempted = job.run().and_then(|run| run.preempted.as_deref()).filter(|it| it.ends().is_some());
        let (outcome, requeue) = match job.run().and_then(|run| run.reclaimed.clone()) {
            // It was told to checkpoint and stop, so even a clean exit does not mean that it is done.
            Some(node) if may_requeue || exit != Exit::SUCCESS => {
                let cause = crate::fleet::RECLAIMED.to_owned();
                (Outcome::NodeFailed { node, cause }, may_requeue.then(Requeue::default))
            }
            _ if let Some(preempted) = preempted => self.fate_of_victim(job, preempted),
            _ if let Some(memory) = out_of_memory => (Outcome::OutOfMemory(memory), None),
            _ if listed(&settings.requeue_exit) => (Outcome::Requeued, Some(Requeue::default())),
            _ if listed(&settings.requeue_exit_hold) => {
                (Outcome::Requeued, Some(Requeue { hold: Some(Hold::SpecialExit) }))
            }
            _ if exit == Exit::SUCCESS => (Outcome::Completed, None),
            _ => (Outcome::Failed, None),
        };
        self.conclude(job.id, Ending { outcome, at, exit, requeue });
    }

    /// Settles a job's fate, unless that is settled, and ends its steps.
    pub(crate) fn conclude(&mut self, id: JobId, ending: Ending) {
        let Some(job) = self.state.jobs.get(&id).filter(|job| job.ending().is_none()).cloned() else {
            return;
        };
        self.conclude_group(&job, &ending);
        self.conclude_one(id, ending);
    }

    pub(crate) fn conclude_one(&mut self, id: JobId, ending: Ending) {
        let Some(mut job) = self.state.jobs.get(&id).map(|job| Job::clone(job)) else { return };
        let cause = ending.outcome.clone();
        if job.state() == JobState::Suspended {
            self.credit_steps(&job);
        }
        job.phase = match job.phase {
            Phase::Pending => Phase::Ended(None, Box::new(ending)),
            Phase::Configuring(mut run) | Phase::Running(mut run) => {
                end_suspension(&mut run, self.now);
                Phase::Completing(run, Box::new(ending))
            }
            Phase::Completing(..) | Phase::Ended(..) => return,
        };
        if self.has_nothing_left(&job) {
            return self.finish(job);
        }
        let steps: Vec<_> = self.state.steps_of(job.run_id()).map(|step| step.id).collect();
        self.put_job(job);
        steps.into_iter().for_each(|step| self.stop_step(step, cause.clone()));
    }

    /// Whether it has no step, and no epilog still to come.
    fn has_nothing_left(&self, job: &Job) -> bool {
        let is_awaiting =
            |run: &Run| run.duties.awaits_controller_prolog() || run.duties.awaits_controller_epilog();
        self.has_left_its_nodes(job) && !job.run().is_some_and(is_awaiting)
    }

    pub(crate) fn has_left_its_nodes(&self, job: &Job) -> bool {
        self.state.steps_of(job.run_id()).next().is_none()
            && job.run().is_none_or(|run| run.duties.epilog.is_empty())
    }

    /// Closes an attempt of which no process is left.
    fn finish(&mut self, mut job: Job) {
        if let Phase::Completing(mut run, ending) = job.phase {
            run.duties.prolog.clear();
            job.phase = Phase::Ended(Some(run), ending);
        }
        self.charge_job(&job);
        self.record_completion(&job);
        self.activity.ended(&job);
        self.recur(&mut job);
        self.clients.remove(&job.id);
        self.timers.set(Timer::Client(job.id), None);
        match job.ending().and_then(|ending| ending.requeue) {
            Some(requeue) => {
                self.output.changes.jobs.insert(job.run_id(), Arc::new(job.clone()));
                self.queue_again(&job, requeue);
            }
            None => {
                let job = self.put_job(job.clone());
                self.tally(&job);
                self.mail_end(&job);
                self.wake_dependents(&job);
            }
        }
        self.unthrottle(&job);
        // A leader that waits now has one component fewer to find room for.
        if let Some(leader) = self.state.jobs.get(&job.family()).filter(|_| is_follower(&job)).cloned() {
            self.enqueue(&leader);
        }
    }

    /// Begins the next attempt of a job whose last one has ended.
    pub(crate) fn queue_again(&mut self, ended: &Job, requeue: Requeue) {
        self.timers.set(Timer::Forget(ended.id), None);
        let job = self.put_job(Job {
            attempt: Attempt(ended.attempt.0.saturating_add(1)),
            request: self.next_request(ended),
            dependencies: Dependencies::default(),
            hold: requeue.hold.or(ended.hold),
            submitted: self.now,
            eligible: None,
            seniority: None,
            previous: ended.ending().cloned().map(Box::new),
            phase: Phase::Pending,
            ..ended.clone()
        });
        self.drop_lost_reservations(&job);
        self.tally(&job);
        self.mail_requeue(ended);
    }

    pub(crate) fn complete_allocation(
        &mut self,
        caller: Caller,
        id: JobId,
        exit: Exit,
    ) -> Result<(), Refusal> {
        let job = self.state.jobs.get(&id).ok_or(Refusal::UnknownJob)?.clone();
        if !caller.may_touch(&job) || job.batch.is_some() {
            return Err(Refusal::AccessDenied);
        }
        match &job.phase {
            Phase::Running(run) => self.job_exited(&job, exit, run.out_of_memory, self.now),
            _ => self.end_job(id, Outcome::Cancelled(Canceller::User(caller.uid)), None),
        }
        Ok(())
    }
}
