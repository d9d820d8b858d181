//! What `sbatch` and `srun` share: the facts of this process, and the calls that submit a job.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use drover_model::{Accepted, Exit, LimitedResource, Refusal, SetAside, SoftLimit, Submission};
use drover_slurm::display::Clock;
use drover_slurm::submit::{Caller, Command, Options};
use drover_slurm::{Failure, messages};
use drover_wire::{Batch, Client, ClientError, Reply, Request};
use nix::sys::resource::{RLIM_INFINITY, getrlimit};
use nix::sys::stat::{Mode, umask};

use super::{call_failure, warn};

pub fn caller(command: Command) -> Result<Caller, Failure> {
    let error = |message: String| Failure::error(1, command.name(), message);
    let work_dir = std::env::current_dir().map_err(|cause| error(format!("getcwd failed: {cause}")))?;
    let work_dir = work_dir.into_os_string().into_string();
    // The mask can be read only by setting it.
    let mask = umask(Mode::empty());
    umask(mask);
    Ok(Caller {
        environment: std::env::vars_os().collect(),
        work_dir: work_dir.map_err(|_| error("the path of the current folder is not valid UTF-8".into()))?,
        host: nix::unistd::gethostname().unwrap_or_default().to_string_lossy().into(),
        session: nix::unistd::getsid(None).map_or(0, |session| session.as_raw().unsigned_abs()),
        umask: mask.bits(),
        // SAFETY: it takes no pointer, and cannot fail for the calling process.
        nice: unsafe { nix::libc::getpriority(nix::libc::PRIO_PROCESS, 0) },
        limits: LimitedResource::ALL.into_iter().filter_map(soft_limit).collect(),
        now: drover_wire::now(),
        zone: jiff::tz::TimeZone::system,
        read: read_file,
    })
}

fn soft_limit(resource: LimitedResource) -> Option<SoftLimit> {
    let (soft, _) = getrlimit(drover_agent::kernel_resource(resource)).ok()?;
    Some(SoftLimit { resource, value: (soft != RLIM_INFINITY).then_some(soft) })
}

pub fn read_file(path: &Path, most: usize) -> io::Result<Vec<u8>> {
    read_at_most(File::open(path)?, most)
}

pub fn read_at_most(source: impl Read, most: usize) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::with_capacity(8192);
    source.take(most as u64).read_to_end(&mut bytes)?;
    Ok(bytes)
}

/// The cluster's name if `--clusters` was given, which must name it. Otherwise nothing is asked.
pub fn named_cluster(client: &mut Client, options: &Options) -> Result<Option<String>, Failure> {
    let Some(wanted) = &options.clusters else { return Ok(None) };
    let name = client.cluster().map_err(|error| failure(options, &error))?.config.name.clone();
    messages::check_cluster(options.command.name(), wanted, &name)?;
    warn(&messages::other_clusters(options.command.name(), wanted, &name));
    Ok(Some(name))
}

/// Submits the job, and says so if it was accepted though no node could run it.
pub fn submit(
    client: &mut Client,
    options: &Options,
    mut submission: Submission,
    batch: Option<Batch>,
) -> Result<Accepted, Failure> {
    drop_forbidden_core_spec(client, options, &mut submission)?;
    let accepted = match call(client, options, &Request::Submit { submission: Box::new(submission), batch }) {
        Ok(Reply::Accepted(accepted)) => accepted,
        other => return Err(failure(options, &other.err().unwrap_or_else(ClientError::unexpected))),
    };
    if let Some(misfit) = accepted.misfit.as_ref().filter(|_| !options.quiet) {
        let advice =
            format!("job {} cannot run as it stands: {}", accepted.job, messages::misfit_advice(misfit));
        warn(&advice.lines().map(Failure::hint_line).collect::<String>());
    }
    Ok(accepted)
}

/// Passes on what the site's `job_submit.lua` says.
fn call(client: &mut Client, options: &Options, request: &Request) -> Result<Reply, ClientError> {
    let (reply, name) = (client.call(request), options.command.name());
    for line in client.remarks().filter(|_| reply.is_err() || !options.quiet) {
        warn(&format!("{name}: {}{line}\n", if reply.is_err() { "error: " } else { "" }));
    }
    reply
}

fn drop_forbidden_core_spec(
    client: &mut Client,
    options: &Options,
    submission: &mut Submission,
) -> Result<(), Failure> {
    let requests = std::iter::once(&mut submission.request).chain(&mut submission.components);
    for asked in requests.map(|request| &mut request.resources).filter(|asked| asked.set_aside.is_some()) {
        if !client.cluster().map_err(|error| failure(options, &error))?.config.settings.allow_core_spec {
            let option = if matches!(asked.set_aside.take(), Some(SetAside::Threads(_))) {
                "--thread-spec"
            } else {
                "-S"
            };
            let message = format!(
                "Ignoring {option} since it's not allowed by configuration (AllowSpecResourcesUsage = No)"
            );
            warn(&Failure::error(1, options.command.name(), message).stderr);
        }
    }
    Ok(())
}

/// Answers `--test-only`.
pub fn test_only(
    client: &mut Client,
    options: &Options,
    submission: Submission,
    batch: Option<Batch>,
) -> Result<(), Failure> {
    let request = match batch {
        Some(batch) => Request::TestBatch(Box::new(submission.clone()), batch),
        None => Request::TestOnly(Box::new(submission.clone())),
    };
    match call(client, options, &request) {
        Ok(Reply::Forecast { job, forecast }) => {
            warn(&options.forecast(job, forecast.as_ref(), &Clock::from_environment(drover_wire::now()))?);
            if let Some(forecast) = forecast.filter(|forecast| forecast.price.is_some() && !options.quiet) {
                let cluster = client.cluster().map_err(|error| failure(options, &error))?;
                warn(&drover_slurm::submit::estimate(&submission, &forecast, &cluster.config));
            }
            Ok(())
        }
        other => Err(failure(options, &other.err().unwrap_or_else(ClientError::unexpected))),
    }
}

fn failure(options: &Options, error: &ClientError) -> Failure {
    match error {
        ClientError::Refused(Refusal::Busy) => with_busy_exit_code(options.refused(&Refusal::Busy)),
        ClientError::Refused(refusal) => options.refused(refusal),
        _ => call_failure(&options.refusal_prefix(), error),
    }
}

/// `SLURM_EXIT_IMMEDIATE` lets a script tell that `--immediate` found the resources busy.
pub fn with_busy_exit_code(failure: Failure) -> Failure {
    let chosen = std::env::var("SLURM_EXIT_IMMEDIATE").ok().and_then(|code| code.parse().ok());
    Failure { code: chosen.filter(|code| *code > 0).unwrap_or(failure.code), ..failure }
}

/// `SLURM_EXIT_ERROR` lets a script tell the command's own errors from its job's exit code.
pub fn with_chosen_exit_code(failure: Failure) -> Failure {
    let chosen = std::env::var("SLURM_EXIT_ERROR").ok().and_then(|code| code.parse().ok());
    let is_own_error = failure.code == 1 && !failure.stderr.is_empty();
    Failure { code: chosen.filter(|code| *code > 0 && is_own_error).unwrap_or(failure.code), ..failure }
}

/// Ends the command as its tasks did.
pub fn pass_on(result: Result<Exit, Failure>) -> Result<(), Failure> {
    match result.map_err(with_chosen_exit_code)? {
        Exit::SUCCESS => Ok(()),
        exit => Err(Failure::silent(exit.shell_code())),
    }
}
