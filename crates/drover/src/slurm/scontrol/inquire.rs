//! The commands that ask what runs on a node.

use drover_model::{JobFilter, NodeName, QueueQuery, Refusal, Step};
use drover_slurm::Failure;
use drover_slurm::scontrol::{Inquiry, Process, Resident};
use drover_wire::{Answer, ClientError, Question, Reply, Request};

use super::{Session, failed, print, warn};

const PREFIX: &str = "scontrol: error: ";

fn short(host: &str) -> &str {
    host.split('.').next().unwrap_or(host)
}

impl Session {
    pub(super) fn inquire(&mut self, inquiry: Inquiry, node: Option<String>) -> Result<(), Failure> {
        let (name, nodes) = match node.or_else(|| std::env::var("SLURMD_NODENAME").ok()) {
            Some(name) => (name.clone(), vec![name.into()]),
            None => self.nodes_of_host(None)?,
        };
        let filter = JobFilter { nodes: nodes.clone(), ..JobFilter::default() };
        let query = QueueQuery { filter, with_steps: true, ..QueueQuery::default() };
        let views = if nodes.is_empty() { Vec::new() } else { self.find(query)? };
        let mut residents = Vec::new();
        for view in &views {
            for step in view.steps.iter().filter(|step| inquiry.concerns(step)) {
                let mut answers =
                    if inquiry.needs_processes() { self.ask_processes(step)? } else { Vec::new() };
                for share in step.shares.iter().filter(|share| !share.done && nodes.contains(&share.node)) {
                    let answer = answers.iter().position(|(node, _)| *node == share.node);
                    let processes = processes(answer.map(|index| answers.swap_remove(index)));
                    residents.push(Resident { job: &view.job, step, node: &share.node, processes });
                }
            }
        }
        self.print_residents(inquiry, &residents)
            .unwrap_or_else(|| print(inquiry.answer(&residents, &name, &self.clock)?))
    }

    pub(super) fn show_aliases(&mut self, host: Option<&str>) -> Result<(), Failure> {
        let names: Vec<_> = self.nodes_of_host(host)?.1.iter().map(NodeName::to_string).collect();
        if names.is_empty() { Ok(()) } else { print(names.join(" ") + "\n") }
    }

    /// A host's name, by default this one's, and its nodes: there are several where they are emulated.
    fn nodes_of_host(&mut self, host: Option<&str>) -> Result<(String, Vec<NodeName>), Failure> {
        let own = nix::unistd::gethostname().unwrap_or_default();
        let host = short(host.unwrap_or(&own.to_string_lossy())).to_owned();
        let views = self.client.nodes().map_err(|error| failed(PREFIX, &error))?;
        let here = views.iter().map(|view| &view.node).filter(|node| {
            node.name.as_str() == host
                || node.boot.as_ref().is_some_and(|boot| short(&boot.host_name) == host)
        });
        let nodes = here.map(|node| node.name.clone()).collect();
        Ok((host, nodes))
    }

    /// There are no answers about another user's step, or one that has just ended.
    fn ask_processes(&mut self, step: &Step) -> Result<Vec<(NodeName, Answer)>, Failure> {
        use Refusal::{AccessDenied, JobFinished, NotOwner, UnknownJob, UnknownStep};
        match self.client.call(&Request::AskNodes { step: step.id, question: Question::Processes }) {
            Ok(Reply::Answers(answers)) => Ok(answers),
            Err(ClientError::Refused(AccessDenied | NotOwner | JobFinished | UnknownJob | UnknownStep)) => {
                Ok(Vec::new())
            }
            Ok(_) => Err(failed(PREFIX, &ClientError::unexpected())),
            Err(error) => Err(failed(PREFIX, &error)),
        }
    }
}

fn processes(answer: Option<(NodeName, Answer)>) -> Vec<Process> {
    match answer {
        Some((_, Answer::Processes(processes))) => return processes,
        Some((node, Answer::Failed(cause))) => {
            warn(&format!("{PREFIX}cannot list the processes on {node}: {cause}\n"))
        }
        _ => {}
    }
    Vec::new()
}
