//! The site's prolog and epilog. Each is a step of its job, so it runs once on a node as any step does.
//!
//! A job's own steps are withheld from a node until its prolog there has succeeded. Its epilog begins
//! on a node when no other step is left there, and the job keeps the node until that has ended.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use drover_model::{
    Canceller, Duties, Duty, Exit, Hold, IndexSet, Job, JobId, MiB, NodeName, Note, Outcome, Phase, Power,
    Requeue, Run, RunId, Stage, Step, StepId, StepNumber, StepReport, StepResult, StepShare, Uid, Usage,
};

use crate::steps::live_nodes;
use crate::timers::Timer;
use crate::{AgentOrder, Engine, Snapshot};

/// How a step that was stopped before it began is said to have ended.
const NEVER_BEGAN: Exit = Exit::Signal(15);

impl Snapshot {
    /// The nodes where the run's prolog has begun and not ended.
    fn in_prolog(&self, run: RunId) -> impl Iterator<Item = &NodeName> {
        self.steps_of(run).filter(|step| step.duty == Some(Duty::Prolog)).flat_map(|step| live_nodes(step))
    }

    /// Whether the client of a running job is to wait for a prolog before it uses the allocation.
    pub fn is_being_prepared(&self, job: &Job) -> bool {
        let scripts = &self.config().settings.scripts;
        scripts.prolog_runs_at_allocation()
            && !scripts.grants_early
            && job.ending().is_none()
            && self.in_prolog(job.run_id()).next().is_some()
    }

    /// Those of a step's nodes where it must wait for a prolog.
    pub(crate) fn unprepared<'a>(
        &self,
        step: StepId,
        nodes: impl Iterator<Item = &'a NodeName>,
    ) -> BTreeSet<NodeName> {
        let busy: BTreeSet<_> = self.in_prolog(step.run).collect();
        let awaits_all = step.number == StepNumber::Batch && self.config().settings.scripts.defers_batch;
        nodes.filter(|node| busy.contains(node) || (awaits_all && !busy.is_empty())).cloned().collect()
    }
}

impl Engine {
    /// What a run that starts now owes.
    pub(crate) fn duties_of(&self, run: &Run) -> Duties {
        let scripts = &self.settings().scripts;
        let nodes = |list: &drover_model::ScriptList| match list.files.is_empty() {
            true => BTreeSet::new(),
            false => run.node_names().into_iter().cloned().collect(),
        };
        Duties { prolog: nodes(&scripts.prolog), epilog: nodes(&scripts.epilog), ..run.duties.clone() }
    }

    /// Begins the job's prolog on those of these nodes that have not had it.
    pub(crate) fn begin_prolog<'a>(&mut self, id: JobId, nodes: impl Iterator<Item = &'a NodeName>) {
        let Some(run) = self.state.jobs.get(&id).and_then(|job| job.run()) else { return };
        let nodes: Vec<_> = nodes.filter(|node| run.duties.prolog.contains(node)).cloned().collect();
        if !nodes.is_empty() {
            self.begin_duty(id, Duty::Prolog, &nodes);
            self.edit_run(id, |run| nodes.iter().for_each(|node| _ = run.duties.prolog.remove(node)));
        }
    }

    fn begin_duty(&mut self, id: JobId, duty: Duty, nodes: &[NodeName]) {
        let mut number = 0;
        self.edit_run(id, |run| (number, run.next_errand) = (run.next_errand, run.next_errand + 1));
        let share = |node: &NodeName| StepShare {
            node: node.clone(),
            ranks: IndexSet::default(),
            cpus: IndexSet::default(),
            memory: MiB::ZERO,
            gres: Vec::new(),
            done: false,
        };
        let job = self.state.jobs[&id].clone();
        let step = self.new_step(&job, StepNumber::Errand(number), nodes.iter().map(share).collect());
        self.launch(&job, Step { duty: Some(duty), ..step });
    }

    /// Lets go the steps that need wait no longer, and begins the epilogs that are due.
    pub(crate) fn review_duties(&mut self, job: &Job) {
        let Some(run) = job.run().filter(|_| !job.has_ended()) else { return };
        let may_be_due = job.ending().is_some() || !run.resizes.is_empty();
        let waiting = self.state.steps_of(job.run_id()).filter(|step| !step.withheld.is_empty());
        for step in waiting.map(|step| step.id).collect::<Vec<_>>() {
            self.release_step(step);
        }
        if may_be_due && !run.duties.epilog.is_empty() {
            self.begin_epilogs(job.id);
        }
    }

    fn release_step(&mut self, id: StepId) {
        let Some(step) = self.state.steps.get(&id).cloned() else { return };
        if step.stopping.is_some() {
            for node in &step.withheld {
                let result = StepResult::Exited(NEVER_BEGAN);
                self.close_share(
                    node,
                    StepReport { step: id, result, usage: Usage::default(), at: self.now },
                );
            }
            return;
        }
        let withheld = self.state.unprepared(id, step.withheld.iter());
        let freed = &step.withheld - &withheld;
        if freed.is_empty() {
            return;
        }
        self.put_step(Step { withheld, ..Step::clone(&step) });
        let (job, step) = (self.state.jobs[&id.run.job].clone(), self.state.steps[&id].clone());
        for node in &freed {
            self.order(node, AgentOrder::Launch { job: job.clone(), step: step.clone() });
        }
        self.repeat_suspension(&job);
    }

    fn begin_epilogs(&mut self, id: JobId) {
        let job = self.state.jobs[&id].clone();
        let (kept, run): (BTreeSet<_>, _) = match &job.phase {
            Phase::Running(run) => (run.node_names().into_iter().collect(), run),
            Phase::Completing(run, _) => (BTreeSet::new(), run),
            _ => return,
        };
        let is_free = |node: &&NodeName| !kept.contains(node) && !self.has_step_on(node, job.run_id());
        let due: Vec<_> = run.duties.epilog.iter().filter(is_free).cloned().collect();
        let living: Vec<_> = due.iter().filter(|node| self.may_answer(node)).cloned().collect();
        if !living.is_empty() {
            self.begin_duty(id, Duty::Epilog, &living);
        }
        if !due.is_empty() {
            self.edit_run(id, |run| due.iter().for_each(|node| _ = run.duties.epilog.remove(node)));
        }
    }

    /// Whether the node is in touch, or is still being waited for.
    fn may_answer(&self, name: &NodeName) -> bool {
        self.node(name).is_some_and(|node| {
            let is_awaited = node.down.is_none() && self.timers.is_set(&Timer::Silence(name.clone()));
            matches!(node.power, Power::Static | Power::Up(_))
                && node.cycle.stage == Stage::On
                && (self.state.connected_since(name).is_some() || is_awaited)
        })
    }

    /// Acts on what a node says of its scripts, before its share is closed.
    pub(crate) fn judge_duty(&mut self, node: &NodeName, id: StepId, result: &StepResult) {
        let step = self.state.steps.get(&id).filter(|_| self.steps_on.contains(&(node.clone(), id)));
        let Some(duty) = step.and_then(|step| step.duty) else { return };
        let cause = match result {
            StepResult::Exited(Exit::SUCCESS) => return,
            StepResult::Exited(_) | StepResult::OutOfMemory(..) => "it was killed".to_owned(),
            StepResult::Unkillable(processes) => format!("{processes} could not be killed"),
            StepResult::LaunchFailed(cause)
            | StepResult::Unrunnable(_, cause)
            | StepResult::Lost(cause)
            | StepResult::NotStarted(cause) => cause.clone(),
        };
        let (reason, name) = match duty {
            Duty::Prolog => ("Prolog error", "prolog"),
            Duty::Epilog => ("Epilog error", "epilog"),
        };
        let has_run = !matches!(result, StepResult::NotStarted(_));
        // A prolog that never began has left nothing half done, and counts as any failed launch does.
        if has_run || duty == Duty::Epilog {
            let note = Note { reason: reason.into(), by: Some(Uid::ROOT), at: self.now };
            // A drain that Drover would lift by itself gives way to this one.
            self.edit_node(node, |node| {
                node.drain = node.drain.take().filter(|it| it.by.is_some()).or(Some(note))
            });
        }
        let failure = format!("the {name} failed on {node}: {cause}");
        self.edit_run(id.run.job, |run| _ = run.duties.failure.get_or_insert(failure.clone()));
        if duty == Duty::Prolog {
            self.prolog_failed(node, &self.state.jobs[&id.run.job].clone(), failure, has_run);
        }
    }

    /// A job cannot be to blame for a prolog that has not run, and is not held for it.
    fn prolog_failed(&mut self, node: &NodeName, job: &Arc<Job>, failure: String, has_run: bool) {
        // This is how `srun` learns the cause.
        let waiting = |step: &&Arc<Step>| step.launcher.is_some() && step.withheld.contains(node);
        for step in self.state.steps_of(job.run_id()).filter(waiting).map(|it| it.id).collect::<Vec<_>>() {
            self.stop_step(step, Outcome::LaunchFailed(failure.clone()));
        }
        let scripts = &self.settings().scripts;
        let script = self.state.steps.get(&StepId { run: job.run_id(), number: StepNumber::Batch });
        let nothing_ran = !has_run && script.is_some_and(|step| !step.withheld.is_empty());
        if nothing_ran || self.may_requeue(job) || (scripts.forces_requeue && job.batch.is_some()) {
            let hold = match has_run {
                true => scripts.holds_on_failure.then_some(Hold::PrologFailed),
                false => self.hold_after_failed_launch(node, job),
            };
            self.end_job(job.id, Outcome::Requeued, Some(Requeue { hold }));
        } else {
            self.end_job(job.id, Outcome::Cancelled(Canceller::User(Uid::ROOT)), None);
        }
    }

    /// A node ends its own scripts at their limit, and says so. This is for one that cannot.
    fn duty_patience(&self) -> Duration {
        self.settings().scripts.timeout + self.settings().unkillable_timeout + self.settings().node_timeout
    }

    pub(crate) fn bound_duty(&mut self, id: StepId) {
        self.timers.set(Timer::Step(id), Some(self.now + self.duty_patience()));
    }

    pub(crate) fn duty_timed_out(&mut self, step: &Step) {
        self.bound_duty(step.id);
        for node in live_nodes(step) {
            // Taking turns, it may have had to wait for a script of every other job on the node.
            let turns =
                self.node(node).filter(|_| self.settings().scripts.serial).map(|it| it.hardware.cpus());
            let patience = self.duty_patience().saturating_mul(turns.unwrap_or(1));
            let began = self.state.connected_since(node).map(|since| since.max(step.started));
            if began.is_some_and(|began| self.now.since(began) >= patience) {
                let result = StepResult::Lost("its supervisor does not answer".into());
                self.judge_duty(node, step.id, &result);
                let report = StepReport { step: step.id, result, usage: Usage::default(), at: self.now };
                self.close_share(node, report);
            }
        }
    }
}
