//! Finds the cgroup that the agent was started in, and readies it to have children.

use std::ffi::{CStr, CString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::{fs, io};

use nix::libc;
use nix::unistd::Pid;

use super::{Cgroups, Group, Version};

/// In version 2 a cgroup holds either processes or limited children, so Drover's daemons move here.
const DAEMONS: &str = "daemons";
const ADVICE: &str = "give Drover a cgroup of its own: run it from the package's systemd units, \
    or under `systemd-run --scope -p Delegate=yes`";
/// A daemon may start another while they are being moved.
const MOVE_ROUNDS: usize = 10;

pub fn find(anchor: Option<Pid>) -> io::Result<Cgroups> {
    let read = |path| fs::read(path).map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
    let (memberships, mounts) = (read("/proc/self/cgroup")?, read("/proc/self/mountinfo")?);
    let own = |controller| locate(&memberships, &mounts, controller).map(Group);
    if let Some(memory) = own(Some("memory")) {
        // In a container, some hierarchies may be mounted read-only.
        let writable = |name| own(Some(name)).filter(|it| is_writable(&it.0));
        let (cpuset, devices) = (writable("cpuset"), writable("devices"));
        return Ok(Cgroups { version: Version::One, memory, cpuset, devices });
    }
    let own = own(None).ok_or_else(|| io::Error::other("no cgroup file system is mounted"))?;
    let home = if own.name() == DAEMONS { own.parent() } else { own };
    let offered = home.get("cgroup.controllers")?;
    let offers = |controller| offered.split_whitespace().any(|name| name == controller);
    if !offers("memory") {
        return Err(io::Error::other(format!("{home} has no memory controller; {ADVICE}")));
    }
    let cpuset = offers("cpuset").then(|| home.clone());
    let devices = super::device_program::is_available().then(|| home.clone());
    let home = Cgroups { version: Version::Two, memory: home, cpuset, devices };
    take_over(&home, anchor)?;
    Ok(home)
}

fn is_writable(path: &Path) -> bool {
    nix::unistd::access(path, nix::unistd::AccessFlags::W_OK).is_ok()
}

/// The folder of a process's cgroup, for a version 1 controller or, with none, in version 2.
pub fn locate(memberships: &str, mounts: &str, controller: Option<&str>) -> Option<PathBuf> {
    let names = |list: &str| list.split(',').any(|name| name == controller.unwrap_or_default());
    let own = memberships.lines().find_map(|line| {
        let (controllers, path) = line.split_once(':')?.1.split_once(':')?;
        names(controllers).then_some(Path::new(path))
    })?;
    // A later mount hides an earlier one.
    mounts.lines().rev().find_map(|line| {
        let (place, source) = line.split_once(" - ")?;
        let is_wanted = match source.split(' ').collect::<Vec<_>>()[..] {
            ["cgroup2", ..] => controller.is_none(),
            ["cgroup", _, options] => names(options),
            _ => false,
        };
        let mut paths =
            place.split(' ').skip(3).map(|path| path.replace(r"\040", " ").replace(r"\134", r"\"));
        let (root, point) = (paths.next().filter(|_| is_wanted)?, paths.next()?);
        let below = own.strip_prefix(root).ok().filter(|below| !below.starts_with(".."))?;
        Some(Path::new(&point).components().chain(below.components()).collect())
    })
}

/// Hands a version 2 cgroup's controllers to its children, if the cgroup is Drover's to arrange.
fn take_over(home: &Cgroups, anchor: Option<Pid>) -> io::Result<()> {
    let group = &home.memory;
    if Path::new("/run/systemd/system").exists() && !is_delegated(group) {
        return Err(io::Error::other(format!("systemd has not delegated {group}; {ADVICE}")));
    }
    // Only the root, which lacks this file, may have both processes and limited children.
    let rounds = if group.get("cgroup.type").is_ok() { MOVE_ROUNDS } else { 0 };
    for _ in 0..rounds {
        let members = group.own_members();
        if members.is_empty() {
            break;
        }
        if let Some(stranger) = members.iter().find(|&&pid| Some(pid) != anchor && is_stranger(pid)) {
            return Err(io::Error::other(format!("{group} also holds process {stranger}; {ADVICE}")));
        }
        let daemons = group.child(DAEMONS);
        daemons.make()?;
        // One that has exited needs no moving, and any other failure shows below.
        members.iter().for_each(|pid| _ = daemons.set("cgroup.procs", pid));
    }
    home.hand_down_controllers()
}

fn is_stranger(pid: Pid) -> bool {
    let program = |process: &str| fs::read_link(format!("/proc/{process}/exe")).ok();
    program(&pid.to_string()).is_some_and(|theirs| Some(theirs) != program("self"))
}

fn is_delegated(group: &Group) -> bool {
    let Ok(path) = CString::new(group.0.as_os_str().as_bytes()) else { return false };
    [c"trusted.delegate", c"user.delegate"].iter().any(|name: &&CStr| {
        let mut value = 0_u8;
        // SAFETY: both strings end in NUL, and there is room for the one byte asked for.
        unsafe { libc::getxattr(path.as_ptr(), name.as_ptr(), (&raw mut value).cast(), 1) };
        value == b'1'
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cgroup_is_found_through_the_mount_that_shows_it() {
        let mounts = "\
1 0 0:1 / /sys/fs/cgroup/unified rw shared:1 - cgroup2 cgroup2 rw
2 0 0:2 /docker/a /sys/fs/cgroup/memory rw - cgroup cgroup rw,memory
3 0 0:3 / /my\\040groups rw - cgroup none rw,cpu,cpuset
4 0 0:4 / /proc rw - proc proc rw,devices";
        for (memberships, controller, expected) in [
            ("0::/system.slice/a:b.service", None, Some("/sys/fs/cgroup/unified/system.slice/a:b.service")),
            ("0::/../other", None, None),
            ("4:memory:/docker/a/b\n0::/", Some("memory"), Some("/sys/fs/cgroup/memory/b")),
            ("4:memory:/docker/ab", Some("memory"), None),
            ("3:cpu,cpuset:/", Some("cpuset"), Some("/my groups")),
            ("5:devices:/", Some("devices"), None),
            ("0::/", Some("memory"), None),
        ] {
            assert_eq!(locate(memberships, mounts, controller), expected.map(PathBuf::from), "{memberships}");
        }
    }
}
