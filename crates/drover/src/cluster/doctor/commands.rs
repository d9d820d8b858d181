//! Whether users reach this program, under its own name and Slurm's.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use drover_wire::ClusterDir;
use nix::unistd::{AccessFlags, access};

use super::{Finding, closed_to_others, fault, fine, quoted, warning};
use crate::slurm::COMMANDS;

pub fn binary(binary: &Path, serves_all: bool) -> Finding {
    match closed_to_others(binary, 0o005).filter(|_| serves_all) {
        None => fine(format_args!("{} is Drover {}", binary.display(), env!("CARGO_PKG_VERSION"))),
        Some(part) if part == binary => fault(
            format_args!("other users cannot run {}", binary.display()),
            format_args!("chmod o+rx {}", quoted(binary)),
        ),
        Some(part) => fault(
            format_args!("other users cannot pass through {} to {}", part.display(), binary.display()),
            format_args!("install {} /usr/local/bin, and start the daemon from there", quoted(binary)),
        ),
    }
}

pub fn on_path(dir: &ClusterDir, binary: &Path) -> Vec<Finding> {
    let path = std::env::var_os("PATH").unwrap_or_default();
    let daemon_binary = fs::canonicalize(dir.bin().join("drover")).ok();
    let is_ours =
        |found: &Path| fs::canonicalize(found).is_ok_and(|it| it == binary || Some(it) == daemon_binary);
    // The commands that each folder wrongly provides, and under `None` those that are nowhere.
    let mut strays: BTreeMap<Option<PathBuf>, Vec<&str>> = BTreeMap::new();
    for name in COMMANDS.iter().map(|command| command.name) {
        let has = |folder: &PathBuf| {
            folder.join(name).is_file() && access(&folder.join(name), AccessFlags::X_OK).is_ok()
        };
        let first = std::env::split_paths(&path).find(has);
        if !first.as_ref().is_some_and(|folder| is_ours(&folder.join(name))) {
            strays.entry(first).or_default().push(name);
        }
    }
    if strays.is_empty() {
        return vec![fine("Slurm's commands on PATH are Drover's")];
    }
    let fix = format!("eval \"$(drover env --dir {})\"", quoted(dir.path()));
    let finding = |(folder, names): (Option<PathBuf>, Vec<&str>)| match folder {
        None => warning(format_args!("not on PATH: {}", names.join(", ")), &fix),
        Some(folder) => fault(
            format_args!("another program in {} comes first on PATH: {}", folder.display(), names.join(", ")),
            format_args!("remove it, or put Drover's in front: {fix}"),
        ),
    };
    strays.into_iter().map(finding).collect()
}
