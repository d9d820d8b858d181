//! `sbcast`: it starts itself on each node as a step that holds nothing, and feeds it the file.

mod receive;
pub(super) mod send;

use std::collections::BTreeSet;
use std::ffi::OsString;

use drover_agent::describe;
use drover_model::{JobFilter, JobId, JobRef, JobView, NodeName, QueueQuery, Refusal, StepNumber, hostlist};
use drover_slurm::sbcast::{self, Sbcast, error};
use drover_slurm::{Failure, display, job_env};
use drover_wire::{Client, ClientError};

use self::send::Delivery;
use super::srun::events::Events;
use super::{call_failure, print, warn};

/// The one argument of the nodes' end.
const RECEIVE: &str = "--receive-from-standard-input";

pub fn main(arguments: &[OsString]) -> Result<(), Failure> {
    if arguments == [RECEIVE] {
        return receive::main();
    }
    let options = sbcast::parse(arguments, |name| std::env::var(name).ok())?;
    if let Some(text) = &options.answer {
        return print(text);
    }
    let Some((job, step)) = &options.job else {
        return Err(error(
            "Need a job id to run this command.  Run from within a Slurm job or use the --jobid option.",
        ));
    };
    let source = send::open("sbcast", &options.source)?;
    let mut destination = options.destination.clone();
    if destination.ends_with('/') {
        return Err(error("Target filename cannot be a directory."));
    } else if !destination.starts_with('/') {
        let folder = std::env::current_dir()
            .map_err(|cause| error(format_args!("getcwd failed: {}", describe(&cause))))?;
        destination = job_env::in_folder(&folder.to_string_lossy(), &destination);
    }

    let mut client = Client::from_environment();
    let suffix = step.map(|step| format!(".{}", display::step_number(step))).unwrap_or_default();
    let prefix = format!("sbcast: error: Slurm job {}{suffix} lookup error: ", job.id());
    let targets = targets(&mut client, job, *step).map_err(|cause| call_failure(&prefix, &cause))?;
    let targets = narrow(targets, &options, job.id())?;
    if options.verbose {
        let nodes = hostlist::compress(&Vec::from_iter(targets.iter().flat_map(|(_, nodes)| nodes)));
        warn(&format!("sbcast: copying {} to {destination} on {nodes}\n", options.source.display()));
    }
    let events = Events::start(client, "sbcast", None)?;
    let (path, transfer) = (&options.source, &options.transfer);
    Delivery { command: "sbcast", path, source, destination, program_of: None, transfer }.to(targets, &events)
}

type Targets = Vec<(JobId, Vec<NodeName>)>;

/// The nodes of the job or step, for each component.
fn targets(client: &mut Client, job: &JobRef, step: Option<StepNumber>) -> Result<Targets, ClientError> {
    let filter = JobFilter::only(job.clone());
    let mut views =
        client.queue(QueueQuery { filter, with_steps: step.is_some(), ..QueueQuery::default() })?;
    // An array's id is also that of one of its tasks.
    views.retain(|view| {
        view.job.array.is_none() || *job != JobRef::Id(view.job.family()) || view.job.id == job.id()
    });
    let nodes = |view: &JobView| match (view.job.run(), step) {
        _ if view.job.ending().is_some() => Err(Refusal::JobFinished),
        (None, _) => Err(Refusal::JobNotRunning),
        (Some(run), None) => Ok(run.node_names().into_iter().cloned().collect()),
        (Some(_), Some(number)) => {
            let steps = view.steps.iter().filter(|step| step.id.number == number);
            Ok(steps.flat_map(|step| step.node_names()).cloned().collect())
        }
    };
    let targets = views.iter().map(|view| Ok((view.job.id, nodes(view)?))).collect::<Result<Targets, _>>();
    let targets = targets.map_err(ClientError::Refused)?;
    let is_none = targets.iter().all(|(_, nodes)| nodes.is_empty());
    if is_none { Err(ClientError::Refused(Refusal::UnknownJob)) } else { Ok(targets) }
}

/// Keeps each node that `--nodelist` admits, once.
fn narrow(mut targets: Targets, options: &Sbcast, job: JobId) -> Result<Targets, Failure> {
    let (wanted, mut seen) = (BTreeSet::from_iter(&options.nodes), BTreeSet::new());
    targets.retain_mut(|(_, nodes)| {
        nodes.retain(|node| (wanted.is_empty() || wanted.contains(node)) && seen.insert(node.clone()));
        !nodes.is_empty()
    });
    if seen.len() < wanted.len() {
        let list = hostlist::compress(&options.nodes);
        return Err(error(format_args!("Not all nodes in --nodelist/-w '{list}' are in job {job}.")));
    }
    Ok(targets)
}
