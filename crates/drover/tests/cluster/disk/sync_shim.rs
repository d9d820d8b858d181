//! A library for `LD_PRELOAD` that blocks or fails the syncs of a cluster's database.
//!
//! Files in `$SYNC_SWITCHES` steer it. While `block` exists a sync makes `blocked` and waits, and
//! while `fail` exists it fails with EIO.

use std::ffi::{c_char, c_int, c_void};
use std::path::PathBuf;
use std::time::Duration;

const EIO: c_int = 5;
const RTLD_NEXT: *mut c_void = usize::MAX as *mut c_void;

unsafe extern "C" {
    safe fn __errno_location() -> *mut c_int;
    fn dlsym(handle: *mut c_void, name: *const c_char) -> Option<extern "C" fn(c_int) -> c_int>;
}

#[unsafe(no_mangle)]
pub extern "C" fn fsync(descriptor: c_int) -> c_int {
    let file = std::fs::read_link(format!("/proc/self/fd/{descriptor}")).unwrap_or_default();
    if file.to_string_lossy().contains("drover.db") {
        let switches = PathBuf::from(std::env::var_os("SYNC_SWITCHES").unwrap());
        while switches.join("block").exists() {
            std::fs::write(switches.join("blocked"), "").unwrap();
            std::thread::sleep(Duration::from_millis(20));
        }
        if switches.join("fail").exists() {
            // SAFETY: the pointer is to this thread's errno.
            unsafe { *__errno_location() = EIO };
            return -1;
        }
    }
    // SAFETY: the name is a C string, and the function that it finds has this type.
    unsafe { dlsym(RTLD_NEXT, c"fsync".as_ptr()) }.unwrap()(descriptor)
}

#[unsafe(no_mangle)]
pub extern "C" fn fdatasync(descriptor: c_int) -> c_int {
    fsync(descriptor)
}
