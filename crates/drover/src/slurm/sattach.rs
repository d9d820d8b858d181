//! `sattach`: it has a running step's nodes dial it as they dial `srun`, and shares the streams.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs::File;
use std::io;
use std::os::fd::AsFd;
use std::sync::Arc;

use drover_agent::describe;
use drover_model::{Exit, JobFilter, JobRef, QueueQuery, Refusal, Step, StepNumber, TaskSetup};
use drover_slurm::sattach::{self, Parsed, Sattach, error};
use drover_slurm::{Failure, display};
use drover_wire::task_io::FromTasks;
use drover_wire::{Answer, Client, ClientError, Question, Reply, Request};

use super::srun::events::{Event, Events, interrupts};
use super::srun::links::Links;
use super::srun::nodes::Listener;
use super::srun::streams::{Input, Sinks};
use super::srun::terminal::Terminal;
use super::{call_failure, print, submission, warn};

const PREFIX: &str = "sattach: error: Could not get job step info: ";

pub fn main(arguments: &[OsString]) -> Result<(), Failure> {
    submission::pass_on(run(arguments))
}

fn run(arguments: &[OsString]) -> Result<Exit, Failure> {
    let (mut options, job, number) = match sattach::parse(arguments)? {
        Parsed::Print(text) => return print(text).map(|()| Exit::SUCCESS),
        Parsed::Run(options, job, number) => (options, job, number),
    };
    if number == StepNumber::Batch {
        return Err(error("Cannot be used with extern or batch steps"));
    }
    let mut client = Client::from_environment();
    let step = find_step(&mut client, job, number).map_err(|cause| call_failure(PREFIX, &cause))?;
    if options.layout {
        return print(sattach::layout(&step)).map(|()| Exit::SUCCESS);
    }
    let terminal = options.terminal.then(|| Terminal::open(0).ok()).flatten();
    if options.terminal {
        (options.input_rank, options.output_rank, options.error_rank) = (Some(0), Some(0), Some(0));
    }

    let failure = |cause: io::Error| error(describe(&cause));
    let events = Events::start(client, "sattach", None)?;
    let listener = Listener::open("sattach")?;
    let TaskSetup { io_address: address, io_secret: secret, io_certificate: certificate, .. } =
        listener.setup();
    let sinks =
        Sinks::standard([options.output_rank, options.error_rank], options.label.then(|| step.all_tasks()));
    listener.serve(vec![(step.clone(), sinks.map_err(failure)?)], &events)?;
    let question = Question::Attach { address, secret, certificate, input_rank: options.input_rank };
    events.call(Request::AskNodes { step: step.id, question });
    let input =
        Input::start(File::from(io::stdin().as_fd().try_clone_to_owned().map_err(failure)?), &events)?;
    let _raw = terminal.and_then(|terminal| terminal.make_raw());
    follow(&events, &step, &options, input)
}

fn find_step(client: &mut Client, job: JobRef, number: StepNumber) -> Result<Arc<Step>, ClientError> {
    let filter = JobFilter::only(job);
    let jobs = client.queue(QueueQuery { filter, with_steps: true, ..QueueQuery::default() })?;
    let step = jobs.into_iter().flat_map(|view| view.steps).find(|step| step.id.number == number);
    step.ok_or(ClientError::Refused(Refusal::UnknownStep))
}

/// Leaving, for whatever reason, does nothing to the tasks.
fn follow(events: &Events, step: &Step, options: &Sattach, mut input: Input) -> Result<Exit, Failure> {
    let (mut links, mut worst) = (Links::new(step.shares.len()), Exit::SUCCESS);
    let complain = |message: String| {
        warn(&error(message).stderr);
        Exit::Code(1)
    };
    while !links.all_closed() {
        let exit = match events.next(None) {
            Some(Event::Signal(signal)) if interrupts(signal) => return Ok(Exit::Signal(signal as u8)),
            Some(Event::ReaderLeft) => return Ok(Exit::Signal(nix::libc::SIGPIPE as u8)),
            Some(Event::StreamFailed(reason)) => return Err(error(reason)),
            Some(Event::Answer(Ok(Reply::Answers(answers)))) => {
                let (answers, mut exit) = (BTreeMap::from_iter(answers), Exit::SUCCESS);
                for (index, share) in step.shares.iter().enumerate() {
                    match answers.get(&share.node) {
                        Some(Answer::Attached) => continue,
                        Some(Answer::Failed(why)) => {
                            exit = complain(format!("Attach failed on node {}: {why}", share.node))
                        }
                        _ => {}
                    }
                    links.close(index);
                }
                exit
            }
            Some(Event::Answer(other)) => {
                return Err(call_failure(PREFIX, &other.err().unwrap_or_else(ClientError::unexpected)));
            }
            Some(Event::Node(index, None)) if links.close(index) => {
                complain(format!("Lost the connection to {}", step.shares[index].node))
            }
            Some(Event::Node(index, Some(message))) => hear(message, index, &mut links, step, options),
            Some(Event::Joined(index, stream)) => {
                links.join(index, stream);
                Exit::SUCCESS
            }
            Some(Event::Input(chunk)) => {
                input.hand_out(chunk, &mut links);
                Exit::SUCCESS
            }
            _ => Exit::SUCCESS,
        };
        worst = worst.worse(exit);
        input.ask(&links);
    }
    Ok(worst)
}

/// Returns how tasks exited, if the message says.
fn hear(message: FromTasks, index: usize, links: &mut Links, step: &Step, options: &Sattach) -> Exit {
    let node = &step.shares[index].node;
    match message {
        FromTasks::InputTaken { wants_more } => links.input_taken(index, wants_more),
        FromTasks::Finished => _ = links.close(index),
        FromTasks::Skipped { bytes } if !options.quiet => {
            warn(&format!(
                "sattach: {bytes} bytes of output from {node} were skipped while nothing was read\n"
            ));
        }
        FromTasks::Exited { ranks, exit } => {
            if options.verbose {
                warn(&format!("sattach: {} tasks finished on {node}\n", ranks.len()));
            }
            for rank in ranks {
                match exit {
                    Exit::SUCCESS => {}
                    Exit::Code(code) => {
                        warn(&error(format_args!("task {rank} exited with exit code {code}")).stderr)
                    }
                    Exit::Signal(signal) if options.verbose => {
                        warn(&format!("sattach: task {rank}: {}\n", display::signal_description(signal)));
                    }
                    Exit::Signal(_) => {}
                }
            }
            return exit;
        }
        _ => {}
    }
    Exit::SUCCESS
}
