//! `sstat`: asks the nodes of running steps what they have used, and prints it.

use std::collections::BTreeMap;
use std::ffi::OsString;

use drover_model::{JobFilter, NodeName, QueueQuery, Refusal, Step, StepShare, Usage};
use drover_slurm::sstat::{self, Plan, Report};
use drover_slurm::{Failure, display, messages};
use drover_wire::{Answer, Client, ClientError, Question, Reply, Request};

use super::{call_failure, print, warn};

/// As in Slurm, a step that cannot be shown gets a message and does not fail the command.
pub fn main(arguments: &[OsString]) -> Result<(), Failure> {
    let report = match sstat::parse(arguments)? {
        Plan::Print(text) => return print(text),
        Plan::Report(report) => report,
    };
    let mut client = Client::from_environment();
    print(report.header())?;
    for target in &report.targets {
        let filter = JobFilter::only(target.job.clone());
        let jobs = match client.queue(QueueQuery { filter, with_steps: true, ..QueueQuery::default() }) {
            Err(ClientError::Refused(Refusal::UnknownJob)) => Vec::new(),
            jobs => jobs.map_err(failure)?,
        };
        match report.choose(target, &jobs) {
            Ok(steps) => steps.iter().try_for_each(|step| show(&mut client, &report, step))?,
            Err(absence) => warn(&absence.stderr),
        }
    }
    Ok(())
}

fn show(client: &mut Client, report: &Report, step: &Step) -> Result<(), Failure> {
    let name = format!("StepId={}.{}", step.id.run.job, display::step_number(step.id.number));
    let complain = |message: String| warn(&sstat::error(message).stderr);
    let question = if report.lists_processes { Question::Processes } else { Question::Usage };
    let answers = match client.call(&Request::AskNodes { step: step.id, question }) {
        Ok(Reply::Answers(answers)) => answers,
        Ok(_) => return Err(failure(ClientError::unexpected())),
        // It ended a moment ago.
        Err(ClientError::Refused(Refusal::UnknownJob | Refusal::UnknownStep)) => return Ok(()),
        Err(ClientError::Refused(refusal)) => {
            complain(format!("problem getting step_layout for {name}: {}", messages::words(&refusal)));
            return Ok(());
        }
        Err(error) => return Err(failure(error)),
    };
    // The step already holds the usage of the nodes where it has ended.
    let mut usage = step.usage.clone();
    let mut shares: BTreeMap<&NodeName, Vec<StepShare>> = BTreeMap::new();
    for share in &step.shares {
        shares.entry(&share.node).or_default().push(share.clone());
    }
    let mut on_node = Step { usage: Usage::default(), ..step.clone() };
    for (node, answer) in answers {
        match answer {
            Answer::Usage(more) => usage = usage.merge(&more),
            Answer::Processes(processes) => {
                on_node.shares = shares.get(&node).cloned().unwrap_or_default();
                let pids: Vec<_> = processes.into_iter().map(|(pid, _)| pid).collect();
                print(report.line(&on_node, &pids))?;
            }
            Answer::Failed(cause) => complain(format!("{name} is shown without node {node}: {cause}")),
            _ => {}
        }
    }
    if report.lists_processes { Ok(()) } else { print(report.line(&Step { usage, ..step.clone() }, &[])) }
}

fn failure(error: ClientError) -> Failure {
    call_failure("sstat: error: ", &error)
}
