//! Fits glibc's allocator to a process that may hold a million jobs for months.

use std::time::Duration;

use nix::libc;

use crate::hub::blocking;

/// A thread's heap otherwise grows a page at a time, with a system call for each. Memory that is never written costs
/// nothing. Setting this also keeps large buffers out of the heaps, so that they are given back when freed.
const HEAP_STEP_BYTES: libc::c_int = 64 << 20;
const TRIM_INTERVAL: Duration = Duration::from_secs(60);

pub fn tune() {
    // SAFETY: it takes no pointer.
    unsafe { libc::mallopt(libc::M_TOP_PAD, HEAP_STEP_BYTES) };
}

/// What is freed is otherwise kept for the thread that took it, which may never want as much again.
pub async fn keep_trimmed() {
    loop {
        tokio::time::sleep(TRIM_INTERVAL).await;
        // SAFETY: it takes no pointer, and may be called from any thread.
        blocking(|| unsafe { libc::malloc_trim(0) }).await;
    }
}
