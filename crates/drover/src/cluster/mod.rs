//! Drover's own commands.

mod agent;
mod backup;
mod boot;
mod deploy;
mod doctor;
mod down;
mod env;
mod file;
mod host;
mod hosts;
mod import;
mod init;
mod log;
mod reference;
mod replay;
mod report;
mod service;
mod shell;
mod up;
mod variables;
mod web;

use std::ffi::OsString;
use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result, anyhow};
use clap::{Parser, Subcommand};
use drover_blueprint::{Loaded, Variables};
use drover_model::ClusterConfig;
use drover_slurm::messages;
use drover_wire::{ClientError, ClusterDir};

use crate::slurm::warn;

/// A Slurm-compatible cluster that starts and stops its own machines.
#[derive(Parser)]
#[command(
    name = "drover",
    version,
    after_help = "Slurm's commands run under their own names, or as in `drover squeue`."
)]
struct Cli {
    /// The cluster's folder [default: $DROVER_DIR, else /var/lib/drover for root and
    /// ~/.local/state/drover for others]
    #[arg(long, global = true, value_name = "D")]
    dir: Option<PathBuf>,
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Start the controller, or resume it or a host that has joined
    Up(up::Arguments),
    /// Print the shell variables that lead commands to the cluster
    Env,
    /// End the jobs, the local nodes and the controller, and keep the state
    Down,
    /// Run a shell or one command in a throwaway cluster
    Shell(shell::Arguments),
    /// Write a short blueprint to start from
    Init(init::Arguments),
    /// Print a JSON Schema of blueprints, for editors
    Schema,
    /// Find every fault in a blueprint or slurm.conf
    Check {
        #[command(flatten)]
        set: variables::Set,
        file: PathBuf,
    },
    /// Show how a file differs from the running cluster, or what deploying it in a cloud would make
    Plan(deploy::ChangeArguments),
    /// Make the running cluster match a file, or deploy it in a cloud
    Apply {
        /// Do not ask first. This allows nothing that --allow-destroy is for
        #[arg(short, long)]
        yes: bool,
        #[command(flatten)]
        arguments: deploy::ChangeArguments,
    },
    /// Delete a cluster that `apply` deployed, with its nodes and all else that is billed
    Destroy(deploy::DestroyArguments),
    /// Log in to a deployed cluster
    Ssh(deploy::SshArguments),
    /// List the clusters that are deployed from here
    List,
    /// Print a blueprint made from the files of Cluster Toolkit, ParallelCluster, Cluster in the Cloud or Slurm
    Import {
        /// One cluster's files, in any order
        #[arg(required = true, value_name = "FILE")]
        files: Vec<PathBuf>,
    },
    /// Run a recorded workload through the scheduler in simulated time, and report waits, utilisation and cost
    #[command(after_help = format!("This records a workload:\n  {}", drover_replay::SACCT_COMMAND))]
    Replay(replay::Arguments),
    /// Explain why a job waits or failed, or what a node is doing
    Why {
        #[arg(value_name = "JOB|NODE")]
        subject: String,
    },
    /// Show the nodes, jobs, spend and anything that is going wrong
    Status,
    /// Open the dashboard in a browser, signed in as you
    Web(web::Arguments),
    /// List the machine types of each pool, with their memory, zones and prices
    Machines,
    /// Show what the cloud's instances cost, by user, account and partition
    Cost(report::cost::Arguments),
    /// Print what a failed instance wrote to its console. For administrators
    Console {
        #[arg(value_name = "NODE|INSTANCE")]
        subject: String,
    },
    /// Print the command that joins one more host to the cluster
    Token(hosts::TokenArguments),
    /// Make this host a node or login host of a cluster
    Join(hosts::JoinArguments),
    /// List the hosts that have joined
    Hosts,
    /// Stop trusting a host that has joined, at once, or forget a retired standby's address
    Revoke { host: String },
    /// Copy the cluster's state to a new file, while it runs
    Backup {
        /// Copy from this PostgreSQL database [default: wherever the cluster's folder says]
        #[arg(long, value_name = "URL", env = up::DATABASE_VARIABLE, hide_env_values = true)]
        database: Option<String>,
        file: PathBuf,
    },
    /// Replace the cluster's state with a backup, or move it to another store
    Restore(backup::RestoreArguments),
    /// Check this host, and name the fix for each fault. Exits 1 if something must be mended
    Doctor,
    /// Write the manual pages and shell completions beneath a folder
    Reference(reference::Arguments),
    /// Keeps the cgroup of the systemd unit that jobs run in
    #[command(hide = true)]
    Anchor,
    #[command(hide = true)]
    Agent(agent::Arguments),
    #[command(hide = true)]
    Boot(boot::Arguments),
    #[command(hide = true, subcommand)]
    Host(host::Order),
    #[command(hide = true)]
    Supervisor,
    #[command(hide = true)]
    JobSubmit,
    #[command(hide = true)]
    PmixServer { folder: PathBuf },
    #[command(hide = true)]
    ReadOutput(web::OutputArguments),
}

pub fn run(arguments: Vec<OsString>) -> ExitCode {
    let cli = Cli::parse_from(arguments);
    let dir = || cli.dir.as_ref().map_or_else(ClusterDir::from_environment, ClusterDir::new);
    let done = |()| ExitCode::SUCCESS;
    let result = match cli.command {
        Command::Up(arguments) => up::run(dir(), arguments).map(done),
        Command::Env => env::run(&dir()).map(done),
        Command::Down => down::run(dir()).map(done),
        Command::Shell(_) if cli.dir.is_some() => {
            Err(anyhow!("a throwaway cluster has no --dir; use `drover up`"))
        }
        Command::Shell(arguments) => shell::run(arguments),
        Command::Init(arguments) => init::run(arguments).map(done),
        Command::Schema => print(drover_blueprint::schema()).map(done),
        Command::Check { set, file } => file::check(&file, &set.variables()).map(done),
        Command::Plan(arguments) => deploy::change(dir(), arguments, None).map(done),
        Command::Apply { yes, arguments } => deploy::change(dir(), arguments, Some(yes)).map(done),
        Command::Destroy(arguments) => deploy::destroy(&dir(), arguments).map(done),
        Command::Ssh(arguments) => deploy::ssh(&dir(), arguments).map(done),
        Command::List => deploy::list(&dir()).map(done),
        Command::Import { files } => import::run(&files).map(done),
        Command::Replay(arguments) => replay::run(arguments).map(done),
        Command::Why { subject } => why(dir(), &subject).map(done),
        Command::Web(arguments) => web::run(dir(), arguments).map(done),
        Command::ReadOutput(arguments) => web::read_output(arguments).map(done),
        Command::Status => report::status::run(dir()).map(done),
        Command::Machines => report::machines::run(dir()).map(done),
        Command::Cost(arguments) => report::cost::run(dir(), arguments).map(done),
        Command::Console { subject } => report::console(dir(), &subject).map(done),
        Command::Token(arguments) => hosts::token(dir(), arguments).map(done),
        Command::Join(arguments) => hosts::join(dir(), arguments).map(done),
        Command::Hosts => hosts::list(dir()).map(done),
        Command::Revoke { host } => hosts::revoke(dir(), host).map(done),
        Command::Backup { database, file } => drover_controller::back_up(&dir(), database, &file).map(done),
        Command::Restore(arguments) => backup::restore(dir(), arguments).map(done),
        Command::Doctor => doctor::run(&dir()),
        Command::Reference(arguments) => reference::run(arguments).map(done),
        Command::Anchor => loop {
            std::thread::park();
        },
        Command::Agent(arguments) => agent::run(dir(), arguments),
        Command::Boot(arguments) => boot::run(dir(), arguments).map(done),
        Command::Host(order) => host::run(order).map(done),
        Command::PmixServer { folder } => drover_agent::serve_pmix(folder).map(done).map_err(Into::into),
        Command::JobSubmit => drover_controller::serve_job_submit().map(done),
        Command::Supervisor => log::start().and_then(|()| Ok(drover_agent::supervise()?)).map(done),
    };
    result.unwrap_or_else(|error| {
        let text = format!("{error:#}");
        if log::is_json() {
            tracing::error!(error = text.trim_end(), "exiting");
        } else {
            warn(&format!("drover: error: {}\n", text.trim_end()));
        }
        ExitCode::FAILURE
    })
}

fn why(dir: ClusterDir, subject: &str) -> Result<()> {
    let clock = drover_slurm::display::Clock::from_environment(drover_wire::now());
    print(drover_why::explain(&mut drover_wire::Client::new(dir), subject, &clock).map_err(call_error)?)
}

/// A reader that has gone, as `head` does, is no reason to leave a change half made.
fn print(text: impl AsRef<[u8]>) -> Result<()> {
    let mut stdout = std::io::stdout().lock();
    match stdout.write_all(text.as_ref()).and_then(|()| stdout.flush()) {
        Err(error) if error.kind() != ErrorKind::BrokenPipe => Err(error).context("cannot write the output"),
        _ => Ok(()),
    }
}

/// A file with no blanks left in it.
fn load(file: &Path, variables: &Variables) -> Result<Loaded> {
    let loaded = drover_blueprint::load_with(file, variables)?.complete()?;
    loaded.notes.iter().for_each(|it| note(it));
    Ok(loaded)
}

/// The same, for a controller that stands on no foundation.
fn load_without_foundation(file: &Path, variables: &Variables) -> Result<ClusterConfig> {
    let Loaded { config, foundation_keys: keys, .. } = load(file, variables)?;
    if !keys.is_empty() {
        note(&format!(
            "these have no effect, since `drover apply` did not deploy this cluster: {}",
            keys.join(", ")
        ));
    }
    Ok(config)
}

fn note(note: &str) {
    if log::is_json() {
        tracing::info!(note, "a note on the cluster file");
    } else {
        warn(&format!("drover: note: {note}\n"));
    }
}

fn call_error(error: ClientError) -> anyhow::Error {
    match error {
        ClientError::Refused(drover_model::Refusal::Declined(reason)) => anyhow!("{reason}"),
        ClientError::Refused(refusal) => {
            anyhow!(messages::advice(&refusal).unwrap_or_else(|| messages::words(&refusal).into()))
        }
        ClientError::Unreachable { .. } => anyhow!("{error}; start it with `drover up`"),
        other => other.into(),
    }
}
