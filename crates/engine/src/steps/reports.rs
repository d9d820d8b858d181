//! Takes in what nodes report of their steps.

use std::time::Duration;

use drover_model::{
    Ending, Exit, Hold, Job, NodeName, Outcome, Phase, Requeue, Step, StepEnding, StepNumber, StepReport,
    StepResult, Timestamp, Usage,
};

use super::live_nodes;
use crate::timers::Timer;
use crate::{AgentOrder, Engine};

/// A job whose script is lost on a later attempt than this is held: it may be killing its own supervisor.
const MAX_LOST_ATTEMPTS: u32 = 5;
/// The same for a script that cloud machines cannot start, which would else have new ones started for ever.
const MAX_UNSTARTED_ATTEMPTS: u32 = 15;

impl Engine {
    pub(crate) fn step_reported(&mut self, node: &NodeName, report: StepReport) {
        self.order(node, AgentOrder::Acknowledge(report.step));
        if self.state.links.get(node).is_some_and(|link| link.stale.contains(&report.step)) {
            self.edit_link(node, |link| _ = link.stale.remove(&report.step));
            self.refresh_node(node);
        }
        self.judge_duty(node, report.step, &report.result);
        self.close_share(node, report);
    }

    /// Writes off the node's steps. Call it only when they are known to be dead, or will be
    /// killed before the node is used again.
    pub(crate) fn abandon_steps(&mut self, node: &NodeName, cause: &str) {
        for step in self.steps_on(node) {
            let result = StepResult::Lost(cause.to_owned());
            self.close_share(node, StepReport { step, result, usage: Usage::default(), at: self.now });
        }
    }

    /// Static nodes that keep failing are drained, but a cloud would supply new ones for ever.
    pub(crate) fn hold_after_failed_launch(&self, node: &NodeName, job: &Job) -> Option<Hold> {
        let is_renewed = self.node(node).is_some_and(|node| node.pool.is_some() || node.on_demand);
        (is_renewed && job.attempt.0 >= MAX_UNSTARTED_ATTEMPTS).then_some(Hold::Requeued)
    }

    /// Records that a step is over on one node. A repeat, or a report of an old attempt, does nothing.
    pub(crate) fn close_share(&mut self, node: &NodeName, report: StepReport) {
        let id = report.step;
        if !self.steps_on.remove(&(node.clone(), id)) {
            return;
        }
        // A step may outlast its job's hold on the node, and so be the last thing that kept it busy.
        if self.is_idle(node) {
            self.timers.set(Timer::Node(node.clone()), Some(self.now));
        }
        let mut step = Step::clone(&self.state.steps[&id]);
        let job = self.state.jobs[&id.run.job].clone();
        // The node's clock may be off, but it alone knows when a job ended during an outage.
        let at: Timestamp = report.at.min(self.now).max(step.started);
        step.shares.iter_mut().filter(|share| share.node == *node).for_each(|share| share.done = true);
        let was_withheld = step.withheld.remove(node);
        step.usage = step.usage.merge(&report.usage);
        let never_ran = match &report.result {
            StepResult::NotStarted(cause) => Some(cause.clone()),
            StepResult::Lost(_) => None,
            // Neither shows that the node can start a job.
            _ if was_withheld || step.duty.is_some() => None,
            _ => {
                self.launch_succeeded(node, &step);
                None
            }
        };
        never_ran.iter().for_each(|cause| self.launch_failed(node, cause));
        let failure = match report.result {
            StepResult::Exited(exit) => {
                step.exit = step.exit.worse(exit);
                None
            }
            StepResult::OutOfMemory(exit, memory) => {
                step.exit = step.exit.worse(exit);
                step.out_of_memory.get_or_insert(memory);
                self.edit_run(job.id, |run| run.out_of_memory = Some(memory));
                None
            }
            StepResult::Unrunnable(code, reason) => {
                step.exit = Exit::Code(code);
                self.edit_run(job.id, |run| run.unrunnable = Some(reason));
                None
            }
            StepResult::Unkillable(processes) => {
                self.quarantine(node, format!("Kill task failed (JobId={}): {processes}", job.id));
                Some(Outcome::NodeFailed {
                    node: node.clone(),
                    cause: format!("it could not kill {processes}"),
                })
            }
            StepResult::LaunchFailed(reason) => {
                step.exit = step.exit.worse(if id.number == StepNumber::Batch {
                    Exit::LAUNCH_FAILURE
                } else {
                    Exit::Code(1)
                });
                Some(Outcome::LaunchFailed(reason))
            }
            StepResult::Lost(cause) | StepResult::NotStarted(cause) => {
                Some(Outcome::NodeFailed { node: node.clone(), cause })
            }
        };
        let (exit, out_of_memory) = (step.exit, step.out_of_memory);
        let is_over = live_nodes(&step).next().is_none();
        if is_over {
            let by_exit = if exit == Exit::SUCCESS { Outcome::Completed } else { Outcome::Failed };
            let own = out_of_memory.map_or(by_exit, Outcome::OutOfMemory);
            step.ended =
                Some(StepEnding { outcome: step.stopping.clone().or(failure.clone()).unwrap_or(own), at });
        }
        let is_duty = step.duty.is_some();
        let spreads = out_of_memory.filter(|_| step.oom_kills_step(&job, self.settings()));
        self.put_step(step);
        if let Some(memory) = spreads {
            self.stop_step_within(id, Outcome::OutOfMemory(memory), Duration::ZERO);
        }

        match (id.number, failure) {
            (StepNumber::Batch, None) if job.ending().is_some() => {
                self.edit_run(job.id, |run| run.stopped_exit = Some(exit))
            }
            (StepNumber::Batch, None) => self.job_exited(&job, exit, out_of_memory, at),
            (StepNumber::Batch, Some(outcome)) => {
                let hold = match never_ran {
                    Some(_) => self.hold_after_failed_launch(node, &job),
                    None => (job.attempt.0 >= MAX_LOST_ATTEMPTS).then_some(Hold::Requeued),
                };
                // A script that never ran cannot run twice, so even a job that forbids requeueing tries again.
                let again = never_ran.is_some()
                    || (matches!(outcome, Outcome::NodeFailed { .. }) && self.may_requeue(&job));
                self.conclude(
                    job.id,
                    Ending { outcome, at, exit, requeue: again.then_some(Requeue { hold }) },
                );
            }
            (StepNumber::Numbered(_), Some(outcome))
                if never_ran.is_some() && self.may_requeue(&job) && !job.request.survive_node_loss =>
            {
                self.end_job(job.id, outcome, Some(Requeue::default()))
            }
            (_, Some(outcome)) => self.stop_step(id, outcome),
            (_, None) => {}
        }
        if is_over && matches!(id.number, StepNumber::Numbered(_)) && exit != Exit::SUCCESS {
            self.edit_run(job.id, |run| run.derived_exit = run.derived_exit.worse(exit));
        }
        let owes_epilog = job.run().is_some_and(|run| run.duties.epilog.contains(node));
        if is_duty || owes_epilog {
            self.to_review.insert(job.id);
        }
        if matches!(job.phase, Phase::Completing(..)) && !owes_epilog && !self.has_step_on(node, id.run) {
            self.release_tenant(node, job.id);
            // A review is what closes withheld shares, and must not nest once for each.
            if was_withheld { _ = self.to_review.insert(job.id) } else { self.review_job(job.id) }
        } else if self.state.tenants(node).next().is_none() {
            // The step outlasted its job's hold on the node.
            self.refresh_node(node);
        }
    }
}
