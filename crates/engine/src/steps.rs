//! Steps: launching, signalling and stopping them.

mod reports;

use std::sync::Arc;
use std::time::Duration;

use drover_model::limits::{MAX_COMPONENTS, MAX_SUBMIT_LINE_BYTES, MAX_TEXT_BYTES, check_size};
use drover_model::{
    Ensemble, Exit, IndexSet, Job, JobId, JobState, NodeName, Outcome, Phase, Purpose, Reach, Refusal, RunId,
    SignalTarget, Step, StepId, StepLauncher, StepNumber, StepReport, StepRequest, StepResult, StepShare,
    Usage,
};
use drover_scheduler::lay_out_step;

use crate::bounds::check_counts;
use crate::ports::port_count;
use crate::timers::Timer;
use crate::{AgentOrder, Caller, Effect, Engine, StepOrder};

const UNKILLABLE_REPORT_PATIENCE: Duration = Duration::from_secs(30);

pub(crate) fn live_nodes(step: &Step) -> impl Iterator<Item = &NodeName> {
    step.shares.iter().filter(|share| !share.done).map(|share| &share.node)
}

pub(crate) fn has_released(job: &Job, node: &NodeName) -> bool {
    let resizes = job.run().into_iter().flat_map(|run| &run.resizes);
    resizes.flat_map(|resize| &resize.released).any(|share| share.node == *node)
}

/// Those of them that have been told to start it.
fn told_nodes(step: &Step) -> impl Iterator<Item = &NodeName> {
    live_nodes(step).filter(|node| !step.withheld.contains(node))
}

/// Numbers each part's tasks after those of the parts before it, and returns every node's ranks.
fn run_ranks_on(layouts: &mut [Vec<StepShare>]) -> Vec<(NodeName, IndexSet)> {
    let mut earlier = 0;
    for shares in layouts.iter_mut() {
        for share in shares.iter_mut() {
            share.ranks = share.ranks.iter().map(|rank| rank + earlier).collect();
        }
        earlier += shares.iter().map(|share| share.ranks.len()).sum::<u32>();
    }
    layouts.iter().flatten().map(|share| (share.node.clone(), share.ranks.clone())).collect()
}

impl Engine {
    pub(crate) fn order(&mut self, node: &NodeName, order: AgentOrder) {
        self.output.effects.push(Effect::Agent(node.clone(), order));
    }

    pub(crate) fn has_step_on(&self, node: &NodeName, run: RunId) -> bool {
        let first = (node.clone(), StepId { run, number: StepNumber::Batch });
        self.steps_on.range(first..).next().is_some_and(|(on, step)| on == node && step.run == run)
    }

    pub(crate) fn steps_on(&self, node: &NodeName) -> Vec<StepId> {
        let run = RunId { job: JobId(0), attempt: Default::default() };
        let from = self.steps_on.range((node.clone(), StepId { run, number: StepNumber::Batch })..);
        from.take_while(|(on, _)| on == node).map(|(_, step)| *step).collect()
    }

    pub(crate) fn resume_step(&mut self, step: Arc<Step>) {
        self.remember_step(&step);
        if step.ended.is_some() {
            return;
        }
        self.steps_on.extend(live_nodes(&step).map(|node| (node.clone(), step.id)));
        if let Some(launcher) = &step.launcher {
            self.retain_blob(launcher.invocation);
            self.time_step(&step);
        }
        if step.stopping.is_some() {
            self.bound_stop(step.id);
        }
        if step.duty.is_some() {
            self.bound_duty(step.id);
        }
        self.state.steps.insert(step.id, step);
    }

    /// Sets the timer of a step's own limit.
    fn time_step(&mut self, step: &Step) {
        let limit = step.launcher.as_ref().and_then(|launcher| launcher.request.time_limit?.duration());
        if step.stopping.is_none() && step.duty.is_none() {
            let due = limit.map(|limit| step.started + limit + step.suspended_for);
            self.timers.set(Timer::Step(step.id), due);
        }
    }

    /// Changes each live step of a run, other than in whether it is stopping or has ended.
    pub(crate) fn edit_steps(&mut self, run: RunId, edit: impl Fn(&mut Step)) {
        for mut step in self.state.steps_of(run).map(|step| Step::clone(step)).collect::<Vec<_>>() {
            edit(&mut step);
            self.time_step(&step);
            self.put_step(step);
        }
    }

    pub(crate) fn new_step(&self, job: &Job, number: StepNumber, shares: Vec<StepShare>) -> Step {
        Step {
            id: StepId { run: job.run_id(), number },
            launcher: None,
            duty: None,
            shares,
            withheld: Default::default(),
            started: self.now,
            suspended_for: Duration::ZERO,
            stopping: None,
            exit: Exit::SUCCESS,
            usage: Usage::default(),
            out_of_memory: None,
            ended: None,
        }
    }

    pub(crate) fn launch(&mut self, job: &Arc<Job>, mut step: Step) -> Arc<Step> {
        if step.duty.is_none() {
            self.begin_prolog(job.id, live_nodes(&step));
            step.withheld = self.state.unprepared(step.id, live_nodes(&step));
        }
        let step = Arc::new(step);
        self.output.changes.steps.insert(step.id, step.clone());
        self.resume_step(step.clone());
        for node in told_nodes(&step) {
            self.order(node, AgentOrder::Launch { job: job.clone(), step: step.clone() });
        }
        step
    }

    pub(crate) fn start_batch_step(&mut self, job: &Arc<Job>) {
        let Some(first) = job.run().and_then(|run| run.head()).cloned() else { return };
        let ranks = [0].into_iter().collect();
        let share = StepShare {
            node: first.node,
            ranks,
            cpus: first.cpus,
            memory: first.memory,
            gres: first.gres,
            done: false,
        };
        self.launch(job, self.new_step(job, StepNumber::Batch, vec![share]));
    }

    pub(crate) fn start_step(
        &mut self,
        caller: Caller,
        parts: Vec<StepOrder>,
    ) -> Result<Vec<Arc<Step>>, Refusal> {
        check_size("list of a step's components", parts.len(), MAX_COMPONENTS)?;
        let job = |part: &StepOrder| {
            let job = self.state.jobs.get(&part.job).ok_or(Refusal::UnknownJob)?;
            caller.may_touch(job).then(|| job.clone()).ok_or(Refusal::AccessDenied)
        };
        let jobs = parts.iter().map(job).collect::<Result<Vec<_>, _>>()?;
        let repeat = |part: &StepOrder| {
            self.step_starts.get(&part.key).filter(|step| step.id.run.job == part.job).cloned()
        };
        if let Some(steps) = parts.iter().map(repeat).collect() {
            return Ok(steps);
        }
        // `sbcast` runs an errand in each component.
        let runs_tasks = parts.iter().any(|part| part.request.purpose != Purpose::Errand);
        if parts.len() > 1 && runs_tasks && self.settings().forbid_heterogeneous_steps {
            return Err(Refusal::HeterogeneousStepsForbidden);
        }
        let mut layouts: Vec<Vec<StepShare>> = Vec::new();
        for (part, job) in parts.iter().zip(&jobs) {
            // Parts in one job keep to nodes of their own, so that they cannot wait for each other.
            let mut request = part.request.clone();
            let siblings = parts.iter().zip(&layouts).filter(|(other, _)| other.job == part.job);
            let taken = siblings.flat_map(|(_, shares)| shares).map(|share| share.node.clone());
            request.resources.excluded_nodes.extend(taken);
            layouts.push(self.plan_step(job, &request)?);
        }
        let port_counts = parts.iter().zip(&layouts).map(|(part, shares)| port_count(&part.request, shares));
        self.state.check_step_ports(jobs.iter().map(Arc::as_ref).zip(port_counts))?;
        let all_nodes = (parts.len() > 1).then(|| run_ranks_on(&mut layouts));
        // The components of a heterogeneous job number their steps together.
        let family = jobs.first().and_then(|job| job.component).into_iter().flat_map(|part| part.ids());
        let shared_number =
            family.filter_map(|id| Some(self.state.jobs.get(&id)?.run()?.next_step)).max().unwrap_or(0);
        let (mut steps, mut first_node) = (Vec::new(), 0);
        for (StepOrder { job: id, key, request, invocation }, shares) in parts.into_iter().zip(layouts) {
            let job = self.state.jobs[&id].clone();
            let Some(run) = job.run() else { continue };
            let is_errand = request.purpose == Purpose::Errand;
            let (number, next) = match is_errand {
                true => (StepNumber::Errand(run.next_errand), run.next_errand + 1),
                false => (
                    StepNumber::Numbered(run.next_step.max(shared_number)),
                    run.next_step.max(shared_number) + 1,
                ),
            };
            self.edit_run(id, |run| {
                *if is_errand { &mut run.next_errand } else { &mut run.next_step } = next
            });
            let ensemble = all_nodes.clone().map(|nodes| Ensemble { nodes, first_node });
            first_node += shares.len() as u32;
            let ports = self.take_step_ports(id, port_count(&request, &shares));
            let launcher =
                StepLauncher { key, request, invocation: self.store_blob(invocation), ensemble, ports };
            let step = Step { launcher: Some(Box::new(launcher)), ..self.new_step(&job, number, shares) };
            steps.push(self.launch(&job, step));
        }
        Ok(steps)
    }

    fn plan_step(&self, job: &Job, request: &StepRequest) -> Result<Vec<StepShare>, Refusal> {
        let run = match &job.phase {
            Phase::Running(run) if run.suspended_since.is_some() => return Err(Refusal::Busy),
            Phase::Running(run) => run,
            Phase::Pending => return Err(Refusal::JobNotRunning),
            Phase::Configuring(_) => return Err(Refusal::Busy),
            Phase::Completing(..) | Phase::Ended(..) => return Err(Refusal::JobFinished),
        };
        check_counts(&request.resources)?;
        check_size("step name", request.name.len(), MAX_TEXT_BYTES)?;
        check_size("command line", request.submit_line.len(), MAX_SUBMIT_LINE_BYTES)?;
        let limit = self.settings().max_step_count;
        if run.next_step.max(run.next_errand) >= limit {
            return Err(Refusal::TooManySteps { limit });
        }
        let others: Vec<&Step> = self.state.steps_of(job.run_id()).map(Arc::as_ref).collect();
        lay_out_step(&self.state.cluster, &job.request.resources, run, &others, request)
    }

    pub(crate) fn put_step(&mut self, step: Step) {
        let step = Arc::new(step);
        self.output.changes.steps.insert(step.id, step.clone());
        if step.ended.is_none() {
            self.state.steps.insert(step.id, step);
            return;
        }
        self.state.steps.remove(&step.id);
        self.timers.set(Timer::Step(step.id), None);
        self.timers.set(Timer::Stopping(step.id), None);
        step.launcher.iter().for_each(|launcher| self.release_blob(launcher.invocation));
    }

    /// Tells the step's nodes to end it, unless they have been told. A duty always runs its course.
    pub(crate) fn stop_step(&mut self, id: StepId, cause: Outcome) {
        self.stop_step_within(id, cause, self.settings().kill_wait);
    }

    pub(crate) fn stop_step_within(&mut self, id: StepId, cause: Outcome, grace: Duration) {
        let may_stop = |step: &&Arc<Step>| step.stopping.is_none() && step.duty.is_none();
        let Some(step) = self.state.steps.get(&id).filter(may_stop).cloned() else { return };
        if !step.withheld.is_empty() {
            self.to_review.insert(id.run.job);
        }
        for node in told_nodes(&step) {
            self.order(node, AgentOrder::Stop { step: id, cause: cause.clone(), grace });
        }
        self.put_step(Step { stopping: Some(cause), ..Step::clone(&step) });
        self.bound_stop(id);
    }

    /// Kills the steps on nodes that a job has given up. They get no grace, since another job may get the node.
    pub(crate) fn vacate_released_nodes(&mut self, job: &Job, cause: Outcome) {
        let steps = self.state.steps_of(job.run_id()).filter(|step| step.duty.is_none());
        for step in steps.cloned().collect::<Vec<_>>() {
            let Some(earlier) = &step.stopping else {
                if live_nodes(&step).any(|node| has_released(job, node)) {
                    self.stop_step_within(step.id, cause.clone(), Duration::ZERO);
                }
                continue;
            };
            for node in told_nodes(&step).filter(|node| has_released(job, node)) {
                self.order(
                    node,
                    AgentOrder::Stop { step: step.id, cause: earlier.clone(), grace: Duration::ZERO },
                );
            }
        }
    }

    /// A node names the processes that it cannot kill. This is for one that cannot even do that.
    fn bound_stop(&mut self, id: StepId) {
        let settings = self.settings();
        let patience = settings.kill_wait
            + settings.unkillable_timeout
            + settings.node_timeout.min(UNKILLABLE_REPORT_PATIENCE);
        self.timers.set(Timer::Step(id), None);
        self.timers.be_patient(Timer::Stopping(id), self.now, patience);
    }

    pub(crate) fn step_timed_out(&mut self, id: StepId) {
        let Some(step) = self.state.steps.get(&id).cloned() else { return };
        if step.duty.is_some() {
            return self.duty_timed_out(&step);
        }
        if step.stopping.is_none() {
            // The timer is set again when a suspension ends.
            if self.state.jobs[&id.run.job].state() != JobState::Suspended {
                self.stop_step(id, Outcome::Timeout);
            }
            return;
        }
        self.bound_stop(id);
        // A node that is out of touch is dealt with for its silence, and one that is just back gets its time.
        let settled = self.now - self.settings().kill_wait - self.settings().unkillable_timeout;
        for node in live_nodes(&step) {
            if self.state.connected_since(node).is_none_or(|since| since > settled) {
                continue;
            }
            if self.node(node).is_some_and(|node| node.pool.is_some()) {
                self.fail_node(node, "it could not end a job's processes");
            } else {
                let result = StepResult::Unkillable("its supervisor".into());
                self.close_share(
                    node,
                    StepReport { step: id, result, usage: Usage::default(), at: self.now },
                );
            }
        }
    }

    /// Whether any step was there to be signalled.
    pub(crate) fn signal_steps(&mut self, run: RunId, signal: i32, to: SignalTarget) -> bool {
        let reach = |step: &Step| match (to, step.id.number) {
            _ if step.duty.is_some() => None,
            (SignalTarget::Everything, StepNumber::Errand(_)) => Some(Reach::Descendants),
            (_, StepNumber::Errand(_)) => None,
            (SignalTarget::Steps, StepNumber::Batch)
            | (SignalTarget::BatchShell, StepNumber::Numbered(_)) => None,
            (SignalTarget::Step(wanted), number) if wanted != number => None,
            (SignalTarget::Everything, _) | (_, StepNumber::Numbered(_)) => Some(Reach::Descendants),
            (_, StepNumber::Batch) => Some(Reach::Leaders),
        };
        let steps: Vec<_> =
            self.state.steps_of(run).filter_map(|step| Some((step.clone(), reach(step)?))).collect();
        for (step, reach) in &steps {
            told_nodes(step).for_each(|node| {
                self.order(node, AgentOrder::Signal { step: step.id, signal, reach: *reach })
            });
        }
        !steps.is_empty()
    }
}
