//! One binary for every command, chosen by the name it is called under or by its first argument.

mod cluster;
mod slurm;

use std::ffi::OsString;
use std::path::Path;
use std::process::ExitCode;

fn main() -> ExitCode {
    let arguments: Vec<OsString> = std::env::args_os().collect();
    let called_as = arguments.first().and_then(|path| Path::new(path).file_name());
    if let Some(command) = called_as.and_then(slurm::find) {
        return command.run(&arguments[1..]);
    }
    match arguments.get(1).and_then(|name| slurm::find(name)) {
        Some(command) => command.run(&arguments[2..]),
        None => cluster::run(arguments),
    }
}
