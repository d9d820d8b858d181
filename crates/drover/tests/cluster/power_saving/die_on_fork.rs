//! Kills a process as it forks, if the folder `$DIE_SWITCHES` has a file named `before` or `after`.

use std::ffi::{c_char, c_void};

const NEXT: *mut c_void = -1_isize as *mut c_void;
const SIGKILL: i32 = 9;

unsafe extern "C" {
    fn dlsym(handle: *mut c_void, name: *const c_char) -> Option<extern "C" fn() -> i32>;
    safe fn kill(pid: u32, signal: i32) -> i32;
}

fn die_if(moment: &str) {
    if std::path::Path::new(&std::env::var("DIE_SWITCHES").unwrap()).join(moment).exists() {
        kill(std::process::id(), SIGKILL);
    }
}

#[unsafe(no_mangle)]
extern "C" fn fork() -> i32 {
    die_if("before");
    let child = unsafe { dlsym(NEXT, c"fork".as_ptr()) }.unwrap()();
    if child > 0 {
        die_if("after");
    }
    child
}
