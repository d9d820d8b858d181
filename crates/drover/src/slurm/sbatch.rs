//! `sbatch`.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use drover_model::limits::MAX_SCRIPT_BYTES;
use drover_model::{Exit, Gid, JobId, Submission, Uid};
use drover_slurm::Failure;
use drover_slurm::submit::{Caller, Command, Line, Options, Script};
use drover_wire::{Batch, Client, ClientError, Reply, Request};

use super::{call_failure, print, submission, users, warn};

pub fn main(arguments: &[OsString]) -> Result<(), Failure> {
    run(arguments).map_err(submission::with_chosen_exit_code)
}

fn run(arguments: &[OsString]) -> Result<(), Failure> {
    let caller = submission::caller(Command::Sbatch)?;
    let line = Line::scan(Command::Sbatch, arguments, &caller)?;
    if let Some(text) = line.answer() {
        return print(text);
    }
    let script = load_script(&line.flags, &caller)?;
    let options = line.options(Some(&script), &caller)?;
    warn(&options.warnings);
    let job = Submission { run_as: run_as(&options)?, ..options.submission(drover_wire::new_request_key())? };
    let batch = Batch { script: script.text.into(), invocation: options.invocation(&caller)? };

    let mut client = Client::from_environment();
    let cluster = submission::named_cluster(&mut client, &options)?;
    if options.test_only {
        return submission::test_only(&mut client, &options, job, Some(batch));
    }
    let accepted = submission::submit(&mut client, &options, job, Some(batch))?;
    print(options.acceptance(accepted.job, cluster.as_deref()))?;
    if options.wait { wait(&mut client, accepted.job) } else { Ok(()) }
}

/// The owner that `--uid` and `--gid` choose.
fn run_as(options: &Options) -> Result<Option<(Uid, Gid)>, Failure> {
    let Some(option) = options.user.as_ref().map(|_| "uid").or(options.group.as_ref().map(|_| "gid")) else {
        return Ok(None);
    };
    if users::current_uid() != Uid::ROOT {
        return Err(Failure::error(255, "sbatch", format_args!("--{option} only permitted by root user")));
    }
    let invalid = |option| Failure::error(255, "sbatch", format_args!("Invalid --{option} specification"));
    let uid = options.user.as_deref().map_or(Some(Uid::ROOT), users::uid).ok_or_else(|| invalid("uid"))?;
    let gid = match &options.group {
        Some(group) => users::gid(group).ok_or_else(|| invalid("gid"))?,
        None => users::primary_gid(uid).ok_or_else(|| invalid("uid"))?,
    };
    Ok(Some((uid, gid)))
}

fn load_script(flags: &Options, caller: &Caller) -> Result<Script, Failure> {
    let error = |message: String| Failure::error(1, "sbatch", message);
    // One byte more than the limit shows that a script is past it.
    let most = MAX_SCRIPT_BYTES + 1;
    match (&flags.wrap, flags.operands.first().map(Path::new)) {
        (Some(_), Some(_)) => Err(error("Script arguments not permitted with --wrap option".into())),
        (Some(command), None) => Script::wrap(command),
        (None, Some(name)) => {
            let path = find_script(name, &Path::new(&caller.work_dir).join(&*flags.request.work_dir), caller);
            let text = submission::read_file(&path, most).map_err(|cause| {
                let failure = error(format!("Unable to open file {}", name.display()));
                if cause.kind() == std::io::ErrorKind::NotFound { failure } else { failure.hint(cause) }
            })?;
            Script::new(text, Some(&path))
        }
        (None, None) => {
            let text = submission::read_at_most(std::io::stdin(), most);
            Script::new(text.map_err(|cause| error(format!("Unable to read the script: {cause}")))?, None)
        }
    }
}

/// A name that starts with neither `.` nor `/` is sought in the job's folder, then on `PATH`.
fn find_script(name: &Path, work_dir: &Path, caller: &Caller) -> PathBuf {
    if name.is_absolute() || name.as_os_str().as_encoded_bytes().starts_with(b".") {
        return name.into();
    }
    let on_path = caller.raw_variable("PATH").into_iter().flat_map(std::env::split_paths);
    let mut candidates =
        std::iter::once(work_dir.into()).chain(on_path).map(|folder: PathBuf| folder.join(name));
    candidates.find(|path| path.is_file()).unwrap_or_else(|| name.into())
}

fn wait(client: &mut Client, job: JobId) -> Result<(), Failure> {
    match client.call(&Request::AwaitEnd(job)) {
        Ok(Reply::Finished(Exit::Code(0))) => Ok(()),
        Ok(Reply::Finished(Exit::Code(code))) => Err(Failure::silent(code)),
        Ok(Reply::Finished(Exit::Signal(_))) => Err(Failure::silent(1)),
        other => {
            let error = other.err().unwrap_or_else(ClientError::unexpected);
            Err(call_failure(&format!("sbatch: error: Unable to wait for job {job}: "), &error))
        }
    }
}
