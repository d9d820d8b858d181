//! Opens a task's files. It runs in the task, with the user's rights.

use std::fs::File;
use std::io::{self, ErrorKind};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use drover_model::StepNumber;
use drover_slurm::job_env::{self, Place, Stream, Symbols};
use drover_wire::Launch;

/// The absolute path that a stream goes to, or `None` if it goes through `srun`.
pub fn path(launch: &Launch, stream: Stream, place: Place) -> Option<String> {
    let Some(setup) = launch.invocation.tasks.as_ref().filter(|_| place.step != StepNumber::Batch) else {
        return Some(job_env::file_name(&launch.job, stream, Some(place)));
    };
    let pattern = match stream {
        Stream::Input => &setup.files.input,
        Stream::Output => &setup.files.output,
        Stream::Error => &setup.files.error,
    };
    let name = job_env::expand(pattern.as_ref()?, &Symbols::of(&launch.job, Some(place)));
    Some(job_env::in_folder(&setup.work_dir, &name))
}

/// Opens a file for output, making its folders if need be. Writes always go to its end, so that
/// several writers lose nothing.
pub fn create_output(path: &Path, truncate: bool) -> io::Result<File> {
    let flags = nix::libc::O_NOCTTY | if truncate { nix::libc::O_TRUNC } else { 0 };
    let open = || File::options().append(true).create(true).custom_flags(flags).open(path);
    match (open(), path.parent()) {
        (Err(error), Some(folder)) if error.kind() == ErrorKind::NotFound => {
            std::fs::create_dir_all(folder)?;
            open()
        }
        (opened, _) => opened,
    }
}
