//! Tests that need mounts or a network of their own.

use std::ffi::CString;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::process::Command;

use nix::libc;

const INSIDE: &str = "DROVER_TEST_IN_NAMESPACE";

/// Whether this process is in the new namespaces. If so, their loopback is now up.
pub fn entered() -> bool {
    let inside = std::env::var_os(INSIDE).is_some();
    if inside {
        assert!(Command::new("ip").args(["link", "set", "lo", "up"]).status().unwrap().success());
    }
    inside
}

/// Takes a program to run in new mount and network namespaces.
pub fn unshare() -> Command {
    let mut command = Command::new("unshare");
    if !nix::unistd::geteuid().is_root() {
        command.args(["--map-current-user", "--keep-caps"]);
    }
    command.args(["--mount", "--net"]).env(INSIDE, "1");
    command.env("PATH", format!("{}:/usr/sbin:/sbin", std::env::var("PATH").unwrap_or_default()));
    command
}

/// Runs the calling test again in new namespaces, where `test` is called.
pub fn isolated(test: impl FnOnce()) {
    if entered() {
        return test();
    }
    let trial = unshare().arg("true").output().expect("unshare is installed");
    if !trial.status.success() {
        return super::skip(String::from_utf8_lossy(&trial.stderr).trim_end());
    }
    let name = std::thread::current().name().expect("a test's thread has its name").to_owned();
    let binary = std::env::current_exe().unwrap();
    let output = unshare().arg(binary).args(["--exact", &name]).output().unwrap();
    let report = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    assert!(output.status.success() && report.contains(" 1 passed"), "{report}");
}

/// Undone when it is dropped.
pub struct Mount(CString);

impl Mount {
    pub fn bind(source: &Path, target: &Path) -> Self {
        Self::new(source, target, libc::MS_BIND, "")
    }

    pub fn tmpfs(target: &Path, mebibytes: u32) -> Self {
        Self::new(Path::new("tmpfs"), target, 0, &format!("size={mebibytes}m,mode=755"))
    }

    /// The `mount` program serves only root, whatever a user may do in their own namespace.
    fn new(source: &Path, target: &Path, flags: libc::c_ulong, options: &str) -> Self {
        assert!(std::env::var_os(INSIDE).is_some(), "mounts belong inside `isolated`");
        let [source, target, options] = [source, target, Path::new(options)]
            .map(|text| CString::new(text.as_os_str().as_bytes()).unwrap());
        // SAFETY: every pointer is to a C string that outlives the call.
        let result = unsafe {
            libc::mount(source.as_ptr(), target.as_ptr(), c"tmpfs".as_ptr(), flags, options.as_ptr().cast())
        };
        assert!(result == 0, "cannot mount {target:?}: {}", io::Error::last_os_error());
        Self(target)
    }
}

impl Drop for Mount {
    fn drop(&mut self) {
        // SAFETY: the pointer is to a C string that outlives the call.
        unsafe { libc::umount2(self.0.as_ptr(), libc::MNT_DETACH) };
    }
}
