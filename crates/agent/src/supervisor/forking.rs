//! Starts a supervisor's children, and rids them of what they must not inherit.

use std::io;
use std::os::fd::{BorrowedFd, RawFd};

use nix::libc;
use nix::sys::signal::SigSet;
use nix::unistd::{self, ForkResult, Pid};

/// Runs `body` in a new process that holds none of `private`, and exits with its result.
pub fn fork(private: &[RawFd], first: impl FnOnce(), body: impl FnOnce() -> i32) -> io::Result<Pid> {
    // SAFETY: a supervisor has one thread, so its child may do all that it could.
    Ok(part(unsafe { unistd::fork() }?, private, first, body))
}

/// Only the parent returns.
pub fn part(side: ForkResult, private: &[RawFd], first: impl FnOnce(), body: impl FnOnce() -> i32) -> Pid {
    match side {
        ForkResult::Parent { child } => child,
        ForkResult::Child => {
            // A panic must not unwind into the parent's loop.
            let code = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| {
                first();
                private.iter().copied().for_each(close);
                body()
            }));
            // SAFETY: it skips destructors, which belong to the parent.
            unsafe { libc::_exit(code.unwrap_or(1)) }
        }
    }
}

/// For a child's copy of a descriptor that the parent's values own.
pub fn close(descriptor: RawFd) {
    // SAFETY: the child neither uses nor drops the owner afterwards.
    unsafe { libc::close(descriptor) };
}

/// # Safety
/// No value that owns one of the others may be used or dropped afterwards.
pub unsafe fn close_all_but_streams() -> io::Result<()> {
    let entries = std::fs::read_dir("/proc/self/fd")?.flatten();
    let open: Vec<RawFd> = entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect();
    open.into_iter().filter(|&descriptor| descriptor > libc::STDERR_FILENO).for_each(close);
    Ok(())
}

/// Leaves the supervisor's session, streams and signal settings behind.
pub fn detach([input, output, error]: [BorrowedFd; 3]) -> io::Result<()> {
    unistd::dup2_stdin(input)?;
    unistd::dup2_stdout(output)?;
    unistd::dup2_stderr(error)?;
    unistd::setsid()?;
    // The supervisor has put back all but SIGPIPE, and those that the C library keeps for threads and
    // refuses to change.
    const FIRST_REAL_TIME: i32 = 32;
    let (default_action, set_bytes) = ([0_usize; 8], libc::SIGRTMAX() as usize / 8);
    for signal in (FIRST_REAL_TIME..libc::SIGRTMIN()).chain([libc::SIGPIPE]) {
        // SAFETY: all zeros is the default action, and the array is larger than the kernel's structure.
        unsafe { libc::syscall(libc::SYS_rt_sigaction, signal, default_action.as_ptr(), 0_usize, set_bytes) };
    }
    Ok(SigSet::empty().thread_set_mask()?)
}
