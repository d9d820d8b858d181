//! The cluster's folder, and the disk beneath it.

use std::fs;
use std::io::{self, Write};
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::{Duration, Instant};

use drover_wire::ClusterDir;
use nix::sys::statfs::{self, statfs};
use nix::sys::statvfs::statvfs;
use nix::unistd::Uid;

use super::{Finding, closed_to_others, fault, fine, quoted, warning};

/// Room for the largest submission, and for the database's log.
const LEAST_FREE_MIB: u64 = 64;
const AMPLE_FREE_MIB: u64 = 1024;
/// Each submission waits for one.
const SLOW_SYNC: Duration = Duration::from_millis(100);
const SYNCS: usize = 5;
const STICKY: u32 = 0o1000;

pub fn permissions(dir: &ClusterDir, owner: Option<Uid>, sees_secrets: bool) -> Vec<Finding> {
    let (path, state) = (dir.path(), dir.state());
    let Some(owner) = owner else {
        return vec![warning(
            format_args!("{} holds no cluster that this user can reach", path.display()),
            "start one with `drover up`, join one with what `drover token` prints, or name another folder with --dir",
        )];
    };
    let mut findings = Vec::new();
    for (part, found) in path.ancestors().filter_map(|part| Some((part, fs::metadata(part).ok()?))) {
        if found.mode() & 0o002 != 0 && found.mode() & STICKY == 0 {
            let text =
                format_args!("any user can write {}, and so replace the cluster's state", part.display());
            findings.push(fault(text, format_args!("chmod o-w {}", quoted(part))));
        }
        if owner.is_root() && found.uid() != 0 {
            let text = format_args!("user {} owns {}, and so can act as root", found.uid(), part.display());
            findings.push(fault(text, format_args!("chown root {}, or move the cluster", quoted(part))));
        }
    }
    if let Some(part) = closed_to_others(path, 0o001).filter(|_| owner.is_root()) {
        let text = format_args!("other users cannot pass through {} to the cluster", part.display());
        findings.push(fault(text, format_args!("chmod o+x {}", quoted(part))));
    }
    // The folder's own mode keeps readers from what is in it.
    let secrets = fs::read_dir(&state).into_iter().flatten().flatten().map(|entry| (entry.path(), 0o022));
    for (secret, forbidden) in std::iter::once((state.clone(), 0o077)).chain(secrets) {
        let Some(found) = fs::metadata(&secret).ok().filter(|it| it.is_dir() || it.is_file()) else {
            continue;
        };
        if found.uid() != owner.as_raw() {
            let text = format_args!(
                "{} belongs to user {}, who does not own the cluster",
                secret.display(),
                found.uid()
            );
            findings.push(fault(text, format_args!("chown {owner} {}", quoted(&secret))));
        }
        if found.mode() & forbidden != 0 {
            let text =
                format_args!("{} is open to other users, and the cluster's keys are there", secret.display());
            findings.push(fault(text, format_args!("chmod go-rwx {}", quoted(&secret))));
        }
    }
    if !sees_secrets {
        let text = "keys, certificate, database and cgroups are not checked for another user's cluster";
        findings.push(warning(text, format_args!("run this as user {owner}")));
    } else if findings.is_empty() {
        findings.push(fine(format_args!("{} keeps its keys to user {owner}", path.display())));
    }
    findings
}

pub fn disk(folder: &Path, holds_database: bool, may_write: bool) -> Vec<Finding> {
    let mut findings = vec![match statvfs(folder) {
        Ok(disk) => space(folder, disk.blocks_available().saturating_mul(disk.fragment_size()) >> 20),
        Err(error) => fault(format_args!("cannot measure {}: {error}", folder.display()), "check its mount"),
    }];
    const ELSEWHERE: &str = "put the cluster's folder on a local disk";
    match statfs(folder).map(|found| found.filesystem_type()) {
        Ok(statfs::NFS_SUPER_MAGIC) if holds_database => {
            findings.push(fault("the state is on NFS, where SQLite can be corrupted", ELSEWHERE))
        }
        Ok(statfs::TMPFS_MAGIC) => {
            findings.push(warning("the folder is in memory, so a reboot loses it", ELSEWHERE))
        }
        _ => {}
    }
    findings.extend(may_write.then(|| match time_sync(folder) {
        Ok(time) if time < SLOW_SYNC => fine(format_args!("a sync takes {time:.1?}")),
        Ok(time) => warning(format_args!("a sync takes {time:.1?}"), "use a faster or less busy disk"),
        Err(error) => fault(
            format_args!("cannot write and sync in {}: {error}", folder.display()),
            "free some space, mount it for writing, or replace the disk",
        ),
    }));
    findings
}

fn space(folder: &Path, free: u64) -> Finding {
    let (text, fix) =
        (format!("{free} MiB is free in {}", folder.display()), "free some space, or enlarge the disk");
    match free {
        ..LEAST_FREE_MIB => fault(text, fix),
        LEAST_FREE_MIB..AMPLE_FREE_MIB => warning(text, fix),
        _ => fine(text),
    }
}

/// The median.
fn time_sync(folder: &Path) -> io::Result<Duration> {
    let mut file = tempfile::tempfile_in(folder)?;
    let mut times = [Duration::ZERO; SYNCS];
    for time in &mut times {
        let start = Instant::now();
        file.write_all(&[0; 4096])?;
        file.sync_all()?;
        *time = start.elapsed();
    }
    times.sort();
    Ok(times[SYNCS / 2])
}
