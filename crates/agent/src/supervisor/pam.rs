//! The resource limits that the node's PAM gives a user.

use std::ffi::{CStr, CString, c_char, c_int, c_void};

use drover_model::LimitedResource;
use libloading::Library;
use nix::sys::resource::{getrlimit, setrlimit};
use nix::unistd::Uid;

use super::child;
use super::program::kernel_resource;

const FILE: &str = "libpam.so.0";
/// Sites have a file of this name already.
const SERVICE: &CStr = c"slurm";
const SILENT: c_int = 0x8000;
const CONVERSATION_FAILED: c_int = 19;

type Handle = *mut c_void;
type Call = unsafe extern "C" fn(Handle, c_int) -> c_int;

#[repr(C)]
struct Conversation {
    converse: extern "C" fn(c_int, *const c_void, *mut c_void, *mut c_void) -> c_int,
    data: *mut c_void,
}

extern "C" fn nobody_answers(_: c_int, _: *const c_void, _: *mut c_void, _: *mut c_void) -> c_int {
    CONVERSATION_FAILED
}

/// The session is a child's, since a module such as `pam_systemd` would take the task out of its cgroup.
pub fn adopt_limits(user: &str) -> Result<(), String> {
    if !Uid::effective().is_root() {
        return Ok(());
    }
    let adopt = || -> Result<(), Box<dyn std::error::Error>> {
        let limits = child::ask("PAM", &[], || limits_in_session(user).map_err(|error| error.to_string()))??;
        for (resource, (soft, hard)) in LimitedResource::ALL.into_iter().zip(limits) {
            setrlimit(kernel_resource(resource), soft, hard)?;
        }
        Ok(())
    };
    adopt().map_err(|error| format!("cannot get the limits of {user} from the PAM service `slurm`: {error}"))
}

fn limits_in_session(user: &str) -> Result<Vec<(u64, u64)>, Box<dyn std::error::Error>> {
    let user = CString::new(user)?;
    let conversation = Conversation { converse: nobody_answers, data: std::ptr::null_mut() };
    // SAFETY: this is the system's library, each symbol has the type that its header gives, and the handle
    // is used only between its start and its end.
    unsafe {
        let library = Library::new(FILE)?;
        let start: unsafe extern "C" fn(*const c_char, *const c_char, &Conversation, &mut Handle) -> c_int =
            *library.get("pam_start")?;
        let describe: unsafe extern "C" fn(Handle, c_int) -> *const c_char = *library.get("pam_strerror")?;
        let open: Call = *library.get("pam_open_session")?;
        let close: Call = *library.get("pam_close_session")?;
        let end: Call = *library.get("pam_end")?;
        let check = |status| match status {
            0 => Ok(()),
            _ => Err(CStr::from_ptr(describe(std::ptr::null_mut(), status)).to_string_lossy().into_owned()),
        };
        let mut handle = std::ptr::null_mut();
        check(start(SERVICE.as_ptr(), user.as_ptr(), &conversation, &mut handle))?;
        check(open(handle, SILENT))?;
        let limits = LimitedResource::ALL.into_iter().map(|resource| getrlimit(kernel_resource(resource)));
        let limits: Result<_, _> = limits.collect();
        end(handle, close(handle, SILENT));
        Ok(limits?)
    }
}
