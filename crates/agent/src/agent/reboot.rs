//! Runs the site's `RebootProgram`.

use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};

use tracing::{error, info};

/// The setting may hold arguments, as in `/sbin/shutdown -r now`, so a shell reads it.
pub fn run(program: String) {
    info!(%program, "rebooting");
    let reboot = move || {
        let mut shell = Command::new("/bin/sh");
        match shell.args(["-c", &program]).stdin(Stdio::null()).process_group(0).status() {
            Ok(status) if status.success() => {}
            Ok(status) => error!(error = status.to_string(), "RebootProgram failed"),
            Err(error) => error!(%error, "cannot run RebootProgram"),
        }
    };
    if let Err(error) = std::thread::Builder::new().spawn(reboot) {
        error!(%error, "cannot run RebootProgram");
    }
}
