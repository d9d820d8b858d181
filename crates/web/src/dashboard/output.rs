//! A batch job's output. Its owner chose the path, so a process that has only the owner's rights opens it.

use std::ffi::CString;
use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, ensure};
use drover_api::Fault;
use drover_model::{Gid, StepNumber, Uid};
use drover_slurm::job_env::{Place, Stream, file_name};
use nix::{libc, unistd};
use serde_json::json;
use tokio::runtime::Handle;

use super::{Page, job};
use crate::exchange::refusal;
use crate::reply::Reply;

/// Of a longer file, or of more that is new, only the end is read.
const MAX_BYTES: u64 = 256 << 10;
/// A file server can hang.
const PATIENCE: Duration = Duration::from_secs(10);

pub fn follow(page: &mut Page, binary: &Path, id: &str) -> Result<Reply, Fault> {
    let mut job = job::find(page, id)?.job;
    // Only the first component runs the script.
    if let Some(part) = job.component.filter(|part| part.offset > 0) {
        job = job::find(page, &format!("{}+0", part.leader))?.job;
    }
    if !job::is_own(page, &job) {
        return Err(refusal(403, "Only its owner may read a job's output."));
    }
    let run = job.run().filter(|_| job.batch.is_some());
    let node = run.and_then(|run| run.batch_node.as_ref().or(run.shares.first().map(|share| &share.node)));
    let node = node.ok_or_else(|| refusal(404, "The job has written no file."))?;
    let stream = if page.asked.parameter("errors").is_some() { Stream::Error } else { Stream::Output };
    let place = Place { step: StepNumber::Batch, host: node.as_str(), node_index: 0, rank: 0 };
    let mut command = tokio::process::Command::new(binary);
    command.args(["read-output", "--", &job.owner.uid.to_string(), &job.owner.gid.to_string()]);
    command.arg(file_name(&job, stream, Some(place)));
    command.args(page.asked.parameter("from").filter(|text| text.parse::<u64>().is_ok()));
    command.env_clear().current_dir("/").stdin(std::process::Stdio::null()).kill_on_drop(true);
    match Handle::current().block_on(async { tokio::time::timeout(PATIENCE, command.output()).await }) {
        Ok(Ok(done)) if done.status.success() => Ok(Reply::whole("application/octet-stream", done.stdout)),
        Ok(Ok(done)) => Err(refusal(
            404,
            String::from_utf8_lossy(&done.stderr).trim().trim_start_matches("drover: error: "),
        )),
        Ok(Err(error)) => Err(refusal(422, format_args!("The file cannot be read: {error}"))),
        Err(_) => Err(refusal(422, "The file's server did not answer in time.")),
    }
}

/// Makes this process that user's for good. Gives a line of JSON with the file's path and where the bytes
/// that follow it begin.
pub fn read_output((uid, gid): (Uid, Gid), path: &Path, from: Option<u64>) -> anyhow::Result<Vec<u8>> {
    let (uid, gid) = (unistd::Uid::from_raw(uid.0), unistd::Gid::from_raw(gid.0));
    if unistd::geteuid() != uid {
        match unistd::User::from_uid(uid)? {
            Some(user) => unistd::initgroups(&CString::new(user.name)?, gid),
            None => unistd::setgroups(&[gid]),
        }
        .and_then(|()| unistd::setgid(gid))
        .and_then(|()| unistd::setuid(uid))
        .context("This host cannot read files as the job's owner")?;
    }
    let opened = File::options().read(true).custom_flags(libc::O_NONBLOCK | libc::O_NOCTTY).open(path);
    let mut file = opened.with_context(|| format!("This host cannot open {}", path.display()))?;
    let facts = file.metadata()?;
    ensure!(facts.is_file(), "The job writes to {}, which is not a plain file.", path.display());
    // A file that has shrunk was begun afresh.
    let start =
        from.filter(|from| *from <= facts.len()).unwrap_or(0).max(facts.len().saturating_sub(MAX_BYTES));
    let mut bytes = format!("{}\n", json!({ "path": path.to_string_lossy(), "start": start })).into_bytes();
    file.seek(SeekFrom::Start(start))?;
    file.take(facts.len() - start).read_to_end(&mut bytes)?;
    Ok(bytes)
}
