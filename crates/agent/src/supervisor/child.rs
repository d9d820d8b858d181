//! Leaves to a child what might hang, or load a module that starts threads.

use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::{AsFd, RawFd};
use std::time::{Duration, Instant};

use drover_wire::frame;
use nix::poll::PollFlags;
use nix::sys::signal::{Signal, kill};
use nix::sys::wait::waitpid;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::{Watch, forking};

const PATIENCE: Duration = Duration::from_secs(30);
/// How long a file that hangs may delay the signals that follow a notice.
const NOTICE_PATIENCE: Duration = Duration::from_secs(1);

/// `source` is who gives the answer, for an error.
pub fn ask<T: Serialize + DeserializeOwned>(
    source: &str,
    private: &[RawFd],
    look_up: impl FnOnce() -> T,
) -> io::Result<T> {
    let (mut answer, mut writer) = io::pipe()?;
    let child = forking::fork(private, || {}, || i32::from(frame::write(&mut writer, &look_up()).is_err()))?;
    drop(writer);
    let (deadline, mut bytes, mut chunk) = (Instant::now() + PATIENCE, Vec::new(), [0; 4096]);
    let found = loop {
        if let Some(found) = frame::take(&mut bytes).map_err(io::Error::other)? {
            break Ok(found);
        }
        if Instant::now() >= deadline {
            let _ = kill(child, Signal::SIGKILL);
            let seconds = PATIENCE.as_secs();
            return Err(io::Error::other(format!("{source} did not answer in {seconds} s")));
        }
        let mut watch = Watch::default();
        watch.add(answer.as_fd(), PollFlags::POLLIN);
        if watch.wait(Some(deadline))?.has(&answer) {
            match answer.read(&mut chunk)? {
                0 => break Err(io::Error::other("the look-up was killed")),
                count => bytes.extend(&chunk[..count]),
            }
        }
    };
    let _ = waitpid(child, None);
    found
}

/// Adds a notice to a user's file. A child that hangs there is killed with the step.
pub fn write(mut file: &File, line: &str) -> io::Result<()> {
    let (finished, held) = io::pipe()?;
    forking::fork(&[], || {}, || i32::from(file.write_all(line.as_bytes()).is_err()))?;
    drop(held);
    let mut watch = Watch::default();
    watch.add(finished.as_fd(), PollFlags::POLLIN);
    watch.wait(Some(Instant::now() + NOTICE_PATIENCE)).map(drop)
}
