//! Shared file systems: those that the machine mounts, and those that a head exports.

use std::fs;
use std::path::Path;

use anyhow::Result;
use drover_wire::ClusterDir;
use sha2::{Digest, Sha256};

use super::steps::{say, script};
use crate::layout::{RUN, SHARED_DISK};
use crate::scripts::{self, MOUNT};
use crate::user_data::DISKS;
use crate::{Document, Head, kept};

const BIND: &str = include_str!("../scripts/bind.sh");
const EXPORT: &str = include_str!("../scripts/export.sh");
const GROW_DISKS: &str = include_str!("../scripts/grow_disks.sh");
const UNMOUNT: &str = "! findmnt --mountpoint \"$1\" >/dev/null || umount --lazy -- \"$1\"";
const EXPORTS_FILE: &str = "/etc/exports.d/drover.exports";
const PRIVATE_RANGES: [&str; 4] = ["10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16", "100.64.0.0/10"];

/// The paths that have been mounted since the boot.
fn mounted() -> Vec<String> {
    let text = fs::read_to_string(Path::new(RUN).join("mounted")).unwrap_or_default();
    text.lines().map(str::to_owned).collect()
}

fn note_mounted(paths: &[String]) -> Result<()> {
    kept::replace(&Path::new(RUN).join("mounted"), 0o600, paths.join("\n").as_bytes()).map(drop)
}

/// Takes nothing away, since the old configuration may stay in force.
pub fn add(document: &Document) -> Result<()> {
    let head = document.head();
    let exports = head.map_or(&[][..], |head| &head.exports);
    if !exports.is_empty() {
        let code = format!("{DISKS}findmnt --mountpoint {SHARED_DISK} || fail 'the head has no shared disk'");
        script("mounting the shared disk", &code, &[])?;
    }
    if head.is_some() {
        script(
            "growing the disks",
            GROW_DISKS,
            &[&ClusterDir::system().path().to_string_lossy(), SHARED_DISK],
        )?;
    }
    let mut paths = mounted();
    for mount in &document.storage {
        let what = format!("mounting {}", mount.path);
        let is_new = !paths.contains(&mount.path);
        if is_new {
            say(&what);
        }
        if exports.contains(&mount.path) {
            script(&what, BIND, &[&folder(&mount.path), &mount.path])?;
        } else if let Some([kind, source, path, options]) = scripts::mount_arguments(mount) {
            script(&what, MOUNT, &[kind, source, path, &without_privileges(options)])?;
        }
        paths.extend(is_new.then(|| mount.path.clone()));
        note_mounted(&paths)?;
    }
    if let Some(head) = head.filter(|_| !exports.is_empty()) {
        let old = fs::read_to_string(EXPORTS_FILE).unwrap_or_default();
        let is_replaced = |line: &&str| exports.iter().any(|path| line.starts_with(&format!("\"{path}\" ")));
        let others = old.lines().filter(|line| !is_replaced(line)).flat_map(|line| [line, "\n"]);
        export(&(String::from_iter(others) + &table(head)))?;
    }
    Ok(())
}

/// Root on any node can leave a setuid program there. Of two options the later counts.
fn without_privileges(options: &str) -> String {
    format!("{options},nosuid,nodev")
}

/// Files stay where they are, and a process that has one open keeps it.
pub fn drop_others(document: &Document) -> Result<()> {
    let table = document.head().map(table).unwrap_or_default();
    if fs::read_to_string(EXPORTS_FILE).is_ok_and(|old| old != table) {
        export(&table)?;
    }
    let is_wanted = |path: &String| document.storage.iter().any(|mount| mount.path == *path);
    let (wanted, others): (Vec<_>, Vec<_>) = mounted().into_iter().partition(is_wanted);
    for path in others.iter().rev() {
        say(&format!("unmounting {path}"));
        script(&format!("unmounting {path}"), UNMOUNT, &[path])?;
    }
    note_mounted(&wanted)
}

fn export(table: &str) -> Result<()> {
    kept::replace(Path::new(EXPORTS_FILE), 0o644, table.as_bytes())?;
    script("exporting the shared disk", EXPORT, &[])
}

/// No path's folder is within another's.
fn folder(path: &str) -> String {
    format!("{SHARED_DISK}/{}", path.trim_start_matches('/').replace('%', "%25").replace('/', "%2F"))
}

fn table(head: &Head) -> String {
    let mut ranges = Vec::from_iter(head.export_to.iter().map(String::as_str));
    if ranges.is_empty() {
        ranges.extend(PRIVATE_RANGES);
    }
    let line = |path: &String| {
        // An id that comes from the path keeps nodes' mounts good when the head is replaced.
        let id = hex::encode(&Sha256::digest(path)[..16]);
        format!(
            "\"{path}\" -rw,sync,no_root_squash,no_subtree_check,mountpoint,fsid={id} {}\n",
            ranges.join(" ")
        )
    };
    head.exports.iter().map(line).collect()
}

#[cfg(test)]
mod tests {
    #[test]
    fn no_option_lets_a_program_on_shared_storage_become_root() {
        assert_eq!(super::without_privileges("hard,suid"), "hard,suid,nosuid,nodev");
    }
}
