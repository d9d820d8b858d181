//! `srun`: it gets an allocation if it has none, starts a step, and stands in for the step's tasks.
//!
//! Whatever can block has a thread, and tells the main one through an event.

pub(super) mod allocation;
pub(super) mod events;
mod exchange;
mod nodes;
mod progress;
mod streams;
pub(super) mod terminal;
mod watch;

use std::ffi::OsString;
use std::net::{Ipv4Addr, TcpListener};
use std::sync::Arc;

use drover_model::{Exit, Invocation, Job, Resources, StepNumber, StepRequest, TaskSetup};
use drover_slurm::Failure;
use drover_slurm::submit::{Caller, Command, Line, Options};
use drover_wire::task_io::SECRET_BYTES;
use drover_wire::{Client, Request};
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use nix::sys::socket::{Backlog, listen};

use self::events::Events;
use self::streams::Routes;
use super::{print, submission, warn};

pub fn main(arguments: &[OsString]) -> Result<(), Failure> {
    match run(arguments).map_err(submission::with_chosen_exit_code)? {
        Exit::SUCCESS => Ok(()),
        exit => Err(Failure::silent(exit.shell_code())),
    }
}

fn run(arguments: &[OsString]) -> Result<Exit, Failure> {
    let caller = submission::caller(Command::Srun)?;
    let line = Line::scan(Command::Srun, arguments, &caller)?;
    if let Some(text) = line.answer() {
        return print(text).map(|()| Exit::SUCCESS);
    }
    let options = line.options(None, &caller)?;
    warn(&options.warnings);
    let invocation = options.invocation(&caller)?;
    let mut client = Client::from_environment();
    submission::named_cluster(&mut client, &options)?;
    if options.test_only {
        let job = options.submission(drover_wire::new_request_key())?;
        return submission::test_only(&mut client, &options, job).map(|()| Exit::SUCCESS);
    }
    if let Some(id) = options.job {
        let job = allocation::confirm(&mut client, id, &options)?;
        let mut events = Events::start(client, id)?;
        return run_step(&mut events, &job, &options, &caller, invocation);
    }

    let (mut events, jobs) = allocation::obtain(client, &options)?;
    let (job, id) = (&jobs[0], jobs[0].id);
    let exit = run_step(&mut events, job, &options, &caller, invocation);
    // Should this fail, the controller ends the job once this process has gone.
    let _ = events.call_now(&Request::Complete { job: id, exit: *exit.as_ref().unwrap_or(&Exit::Code(1)) });
    exit
}

fn run_step(
    events: &mut Events,
    job: &Job,
    options: &Options,
    caller: &Caller,
    mut invocation: Invocation,
) -> Result<Exit, Failure> {
    let request = step_request(options);
    let routes = Routes::new(&options.request, expected_tasks(&request.resources, job));
    // A file that cannot be opened should stop the tasks from starting, if its name is known yet.
    let opened =
        (!routes.need_step_number()).then(|| routes.open(job, StepNumber::Numbered(0))).transpose()?;
    let (listener, address) =
        listen_for_nodes().map_err(|cause| system_error("listen for the tasks", &cause))?;
    let secret = drover_wire::random_bytes::<SECRET_BYTES>();

    let variables = [
        format!("SLURM_LAUNCH_NODE_IPADDR={}", address.ip()),
        format!("SLURM_SRUN_COMM_HOST={}", address.ip()),
        format!("SLURM_SRUN_COMM_PORT={}", address.port()),
        format!("SLURM_STEP_LAUNCHER_PORT={}", address.port()),
        format!("SLURM_UMASK={:04o}", invocation.umask.unwrap_or(caller.umask)),
    ];
    let flags = [(options.label, "SLURM_LABELIO=1"), (options.unbuffered, "SLURM_UNBUFFEREDIO=1")];
    let flags = flags.into_iter().filter(|(is_set, _)| *is_set).map(|(_, entry)| entry.to_owned());
    invocation.environment.extend(variables.into_iter().chain(flags).map(|entry| entry.into_bytes().into()));
    invocation.tasks = Some(TaskSetup {
        work_dir: options.request.work_dir.clone(),
        mpi: options.mpi,
        io_address: address.to_string(),
        io_secret: secret.to_vec().into(),
        files: routes.node_files(),
        input_rank: routes.input_rank(),
        label: options.label,
        unbuffered: options.unbuffered,
    });

    let step = allocation::start_step(events, job.id, request, invocation, options)?;
    let streams = opened.map_or_else(|| routes.open(job, step.id.number), Ok)?;
    nodes::serve(listener, step.clone(), secret, Arc::new(streams.sinks), events.sender())?;
    watch::watch(events, &step, options, streams.input)
}

fn step_request(options: &Options) -> StepRequest {
    let request = options.step_request();
    if !options.external_launcher {
        return request;
    }
    let Resources { nodes, required_nodes, excluded_nodes, .. } = request.resources;
    let resources = Resources { nodes, required_nodes, excluded_nodes, ..Resources::default() };
    StepRequest { resources, exact: false, overlap: true, ..request }
}

fn expected_tasks(asked: &Resources, job: &Job) -> u32 {
    let nodes = asked.nodes.as_ref().map(|nodes| nodes.min);
    let nodes = nodes.or(job.run().map(|run| run.shares.len() as u32)).unwrap_or(1);
    asked.tasks.unwrap_or(nodes.saturating_mul(asked.tasks_per_node.unwrap_or(1)))
}

/// Every node may dial at once, and each takes a descriptor.
fn listen_for_nodes() -> std::io::Result<(TcpListener, std::net::SocketAddr)> {
    let (_, hard) = getrlimit(Resource::RLIMIT_NOFILE)?;
    setrlimit(Resource::RLIMIT_NOFILE, hard, hard)?;
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
    listen(&listener, Backlog::MAXALLOWABLE)?;
    let address = listener.local_addr()?;
    Ok((listener, address))
}

fn error(message: impl std::fmt::Display) -> Failure {
    Failure::error(1, "srun", message)
}

fn system_error(doing: &str, cause: &std::io::Error) -> Failure {
    error(format_args!("Unable to {doing}: {}", drover_agent::describe(cause)))
}

/// A line that `--quiet` silences.
pub(super) fn inform(options: &Options, message: impl std::fmt::Display) {
    if !options.quiet {
        warn(&format!("{}: {message}\n", options.command.name()));
    }
}
