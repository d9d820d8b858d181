//! The last moments of a task before it is the user's program.

use std::ffi::{CString, OsStr};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use drover_model::{LimitedResource, SoftLimit, TaskSetup};
use drover_slurm::job_env::Environment;
use drover_slurm::multi_prog::Programs;
use drover_slurm::sbcast;
use nix::sys::resource::{RLIM_INFINITY, Resource, getrlimit, setrlimit};
use nix::sys::statvfs::{FsFlags, statvfs};
use nix::unistd::{AccessFlags, access, execve};

use super::task::Task;

/// Puts in place of `srun`'s program what `--multi-prog` or `--bcast` makes of it.
pub fn choose(
    command: &mut Vec<Vec<u8>>,
    environment: &mut Environment,
    setup: &TaskSetup,
    task: &Task,
) -> Result<(), String> {
    let step = &task.plan.launch.step;
    let named = ..command.len().min(1);
    if let Some(text) = &setup.programs {
        let words = Programs::parse(text).ok().and_then(|programs| programs.command(task.rank));
        command.splice(named, words.ok_or("No executable program specified for this task")?);
    } else if let Some(destination) = &setup.copied_to {
        let copy = sbcast::program_copy(destination, step.id, task.plan.share.node.as_str());
        if setup.copies_libraries {
            let others = environment.get("LD_LIBRARY_PATH").filter(|others| !others.is_empty());
            let folder = sbcast::library_folder(&copy);
            let folders: Vec<_> = [folder.as_bytes()].into_iter().chain(others).collect();
            environment.set_bytes("LD_LIBRARY_PATH", folders.join(&b':'));
        }
        command.splice(named, [copy.into_bytes()]);
    }
    Ok(())
}

/// A step's program: a bare name is looked for in `PATH`, and then in the work folder.
pub fn find(name: &[u8], environment: &Environment, work_dir: &Path) -> PathBuf {
    let path_of = |bytes| Path::new(OsStr::from_bytes(bytes));
    if name.contains(&b'/') {
        return work_dir.join(path_of(name));
    }
    let folders = environment.get("PATH").unwrap_or_default().split(|&byte| byte == b':');
    folders
        .map(|folder| work_dir.join(path_of(folder)))
        .chain([work_dir.to_owned()])
        .map(|folder| folder.join(path_of(name)))
        .find(|path| path.is_file() && access(path, AccessFlags::X_OK).is_ok())
        .unwrap_or_else(|| path_of(name).to_owned())
}

/// What the kernel would put before a script's path, if it is on a disk where nothing may be run.
pub fn interpreter_if_noexec(path: &Path, script: &[u8]) -> Vec<Vec<u8>> {
    if is_noexec(path) { interpreter(script) } else { Vec::new() }
}

/// The same, for a script whose text is not at hand.
pub fn interpreter_of_file_if_noexec(path: &Path) -> Vec<Vec<u8>> {
    if is_noexec(path) { interpreter(&std::fs::read(path).unwrap_or_default()) } else { Vec::new() }
}

fn is_noexec(path: &Path) -> bool {
    statvfs(path).is_ok_and(|disk| disk.flags().contains(FsFlags::ST_NOEXEC))
}

fn interpreter(script: &[u8]) -> Vec<Vec<u8>> {
    let first_line = script.split(|&byte| byte == b'\n').next().unwrap_or_default();
    let line = first_line.strip_prefix(b"#!").unwrap_or_default().trim_ascii();
    let words = line.splitn(2, u8::is_ascii_whitespace).map(<[u8]>::trim_ascii);
    words.filter(|word| !word.is_empty()).map(<[u8]>::to_vec).collect()
}

/// Returns only if it fails. The limits come last, as they may leave no room for anything else.
pub fn execute(
    command: Vec<Vec<u8>>,
    environment: &Environment,
    limits: &[SoftLimit],
) -> io::Result<std::convert::Infallible> {
    let arguments = command.into_iter().map(CString::new).collect::<Result<Vec<_>, _>>()?;
    let variables = environment.entries().map(CString::new).collect::<Result<Vec<_>, _>>()?;
    let program = arguments.first().ok_or(nix::Error::ENOENT)?;
    for limit in limits {
        let resource = kernel_resource(limit.resource);
        let (_, hard) = getrlimit(resource)?;
        setrlimit(resource, limit.value.unwrap_or(RLIM_INFINITY).min(hard), hard)?;
    }
    Ok(execve(program, &arguments, &variables)?)
}

pub fn kernel_resource(resource: LimitedResource) -> Resource {
    match resource {
        LimitedResource::AddressSpace => Resource::RLIMIT_AS,
        LimitedResource::Core => Resource::RLIMIT_CORE,
        LimitedResource::Cpu => Resource::RLIMIT_CPU,
        LimitedResource::Data => Resource::RLIMIT_DATA,
        LimitedResource::FileSize => Resource::RLIMIT_FSIZE,
        LimitedResource::LockedMemory => Resource::RLIMIT_MEMLOCK,
        LimitedResource::OpenFiles => Resource::RLIMIT_NOFILE,
        LimitedResource::Processes => Resource::RLIMIT_NPROC,
        LimitedResource::ResidentSet => Resource::RLIMIT_RSS,
        LimitedResource::Stack => Resource::RLIMIT_STACK,
    }
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::OpenOptionsExt;

    use super::*;

    #[test]
    fn an_interpreter_takes_the_rest_of_its_line_as_one_argument() {
        for (script, expected) in [
            ("#!/bin/sh\necho", &["/bin/sh"][..]),
            ("#! /usr/bin/env  -S a b \n", &["/usr/bin/env", "-S a b"]),
            ("echo", &[]),
        ] {
            assert_eq!(
                interpreter(script.as_bytes()),
                Vec::from_iter(expected.iter().map(|word| word.as_bytes()))
            );
        }
    }

    #[test]
    fn the_path_is_searched_before_the_work_folder() {
        let folder = tempfile::tempdir().unwrap();
        let here = |name: &str| folder.path().join(name);
        for name in ["sh", "mine"] {
            std::fs::File::options().write(true).create_new(true).mode(0o700).open(here(name)).unwrap();
        }
        let mut environment = Environment::default();
        environment.set("PATH", "/bin");
        for (name, expected) in [
            ("sh", "/bin/sh".into()),
            ("mine", here("mine")),
            ("./sh", here("./sh")),
            ("none", "none".into()),
        ] {
            assert_eq!(find(name.as_bytes(), &environment, folder.path()), expected);
        }
    }
}
