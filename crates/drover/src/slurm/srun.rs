//! `srun`: it gets an allocation if it has none, starts a step, and stands in for the step's tasks.
//!
//! Whatever can block has a thread, and tells the main one through an event.

pub(super) mod allocation;
pub(super) mod events;
mod exchange;
mod hooks;
mod line;
pub(super) mod links;
pub(super) mod nodes;
mod part;
mod progress;
pub(super) mod streams;
pub(super) mod terminal;
mod watch;

use std::ffi::OsString;
use std::sync::Arc;

use drover_agent::describe;
use drover_model::{Exit, Invocation, Job, Refusal};
use drover_slurm::submit::{Caller, Command, Line, Options};
use drover_slurm::{Failure, messages};
use drover_wire::{Client, Request};

use self::events::Events;
use self::nodes::Listener;
use self::part::Part;
use self::terminal::Terminal;
use super::{print, submission, warn};

pub fn main(arguments: &[OsString]) -> Result<(), Failure> {
    submission::pass_on(run(arguments))
}

fn run(arguments: &[OsString]) -> Result<Exit, Failure> {
    let caller = submission::caller(Command::Srun)?;
    let line = Line::scan(Command::Srun, arguments, &caller)?;
    if let Some(text) = line.answer() {
        return print(text).map(|()| Exit::SUCCESS);
    }
    let options = line.options(None, &caller)?;
    warn(&options.warnings);
    let invocations = options.parts().map(|part| part.invocation(&caller)).collect::<Result<_, _>>()?;
    if options.components.iter().any(|part| part.request.files.input != options.request.files.input) {
        return Err(error("The components of a step share one input; give --input in the first"));
    }
    if !options.components.is_empty() && options.parts().any(|part| part.tasks.programs.is_some()) {
        return Err(Failure::new(
            1,
            "srun: fatal: --multi-prog option not supported with multiple het groups",
        ));
    }
    let terminal = options.tasks.terminal.and_then(|descriptor| {
        let complain = |cause: &std::io::Error| {
            warn(&error(format_args!("ioctl(TIOCGWINSZ): {}", describe(cause))).stderr);
            warn(&error("Not using a pseudo-terminal, disregarding --pty option").stderr);
        };
        Terminal::open(descriptor).inspect_err(complain).ok()
    });
    let launch = Launch { options: &options, caller: &caller, invocations, terminal };
    let mut client = Client::from_environment();
    submission::named_cluster(&mut client, &options)?;
    check_components_allowed(&mut client, &options)?;
    if options.test_only {
        let job = options.submission(drover_wire::new_request_key())?;
        return submission::test_only(&mut client, &options, job, None).map(|()| Exit::SUCCESS);
    }
    if let Some(id) = options.job {
        let confirm = |part: &Options| allocation::confirm(&mut client, part.job.unwrap_or(id), part);
        let jobs: Vec<_> = options.parts().map(confirm).collect::<Result<_, _>>()?;
        let leader = jobs[0].component.map_or(id, |part| part.leader);
        return launch.run(&Events::start(client, "srun", Some(leader))?, &jobs);
    }

    let (events, jobs) = allocation::obtain(client, &options)?;
    let exit = launch.run(&events, &jobs);
    // Should this fail, the controller ends the job once this process has gone.
    let _ = events
        .call_now(&Request::Complete { job: jobs[0].id, exit: *exit.as_ref().unwrap_or(&Exit::Code(1)) });
    exit
}

/// The controller would refuse the step too, but only once its job had waited in the queue.
fn check_components_allowed(client: &mut Client, options: &Options) -> Result<(), Failure> {
    let mut is_forbidden = || client.cluster().is_ok_and(|it| it.config.settings.forbid_heterogeneous_steps);
    if !options.components.is_empty() && is_forbidden() {
        return Err(messages::failure("srun: fatal: ", &Refusal::HeterogeneousStepsForbidden));
    }
    Ok(())
}

/// All that is known of a step before it has a job.
struct Launch<'a> {
    options: &'a Options,
    caller: &'a Caller,
    /// One for each component.
    invocations: Vec<Invocation>,
    terminal: Option<Terminal>,
}

impl Launch<'_> {
    /// `jobs` has the job that each component runs in.
    fn run(self, events: &Events, jobs: &[Arc<Job>]) -> Result<Exit, Failure> {
        let Self { options, caller, invocations, terminal } = self;
        let tasks = options
            .parts()
            .zip(jobs)
            .map(|(part, job)| part::expected_tasks(part, job))
            .fold(0, u32::saturating_add);
        let parts = options.parts().zip(jobs).map(|(part, job)| Part::new(part, job.clone(), tasks, caller));
        let mut parts = parts.collect::<Result<Vec<_>, _>>()?;
        let listener = Listener::open("srun")?;
        let (size, held) =
            (terminal.as_ref().and_then(|it| it.size().ok()), parts.iter().any(Part::needs_hold));
        let orders = parts
            .iter()
            .zip(invocations)
            .map(|(part, invocation)| part.order(invocation, &listener, size, held));
        let (steps, rules) = allocation::start_step(events, orders.collect(), options)?;

        let streams = parts.iter_mut().zip(&steps).map(|(part, step)| part.prepare(step, events));
        let mut streams =
            streams.collect::<Result<Vec<_>, _>>().inspect_err(|_| allocation::cancel_step(&steps))?;
        if let Some(terminal) = terminal.as_ref().filter(|terminal| terminal.is_named) {
            streams[0].use_terminal(terminal).map_err(|cause| error(describe(&cause)))?;
        }
        let run_epilog = || {
            if let Some(code) = hooks::run(rules.epilog.as_deref(), "epilog", options, &jobs[0], &steps[0]) {
                warn(&error(format_args!("srun epilog failed status={code}")).stderr);
            }
        };
        if let Some(code) = hooks::run(rules.prolog.as_deref(), "prolog", options, &jobs[0], &steps[0]) {
            warn(&error(format_args!("srun prolog failed rc = {code}. Aborting step.")).stderr);
            allocation::cancel_step(&steps);
            run_epilog();
            return Ok(Exit::Code(1));
        }

        let (input, raw) = (streams[0].input.take(), terminal.as_ref().and_then(Terminal::make_raw));
        listener
            .serve(steps.iter().cloned().zip(streams.into_iter().map(|it| it.sinks)).collect(), events)?;
        let exit = watch::watch(events, &steps, options, rules.clone(), input, terminal.as_ref());
        drop(raw);
        run_epilog();
        exit
    }
}

fn error(message: impl std::fmt::Display) -> Failure {
    Failure::error(1, "srun", message)
}

fn system_error(command: &str, doing: &str, cause: &std::io::Error) -> Failure {
    Failure::error(1, command, format_args!("Unable to {doing}: {}", describe(cause)))
}

/// A line that `--quiet` silences.
pub(super) fn inform(options: &Options, message: impl std::fmt::Display) {
    if !options.quiet {
        warn(&format!("{}: {message}\n", options.command.name()));
    }
}
