//! One folder of a cgroup file system.

use std::fmt::{self, Display};
use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};

use nix::unistd::Pid;
use serde::{Deserialize, Serialize};

use crate::describe;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Group(pub PathBuf);

impl Display for Group {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.display().fmt(f)
    }
}

fn failure(doing: &str, path: &Path, error: io::Error) -> io::Error {
    io::Error::new(error.kind(), format!("cannot {doing} {}: {}", path.display(), describe(&error)))
}

impl Group {
    pub fn child(&self, name: &str) -> Self {
        Self(self.0.join(name))
    }

    pub fn parent(&self) -> Self {
        Self(self.0.parent().unwrap_or(&self.0).to_owned())
    }

    pub fn name(&self) -> &str {
        self.0.file_name().and_then(|name| name.to_str()).unwrap_or_default()
    }

    pub fn children(&self) -> Vec<Self> {
        let entries = fs::read_dir(&self.0).into_iter().flatten().flatten();
        let folders = entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()));
        folders.map(|entry| Self(entry.path())).collect()
    }

    /// It may exist already.
    pub fn make(&self) -> io::Result<()> {
        match fs::create_dir(&self.0) {
            Err(error) if error.kind() != ErrorKind::AlreadyExists => Err(failure("make", &self.0, error)),
            _ => Ok(()),
        }
    }

    pub fn open(&self) -> io::Result<File> {
        File::open(&self.0).map_err(|error| failure("open", &self.0, error))
    }

    pub fn get(&self, file: &str) -> io::Result<String> {
        let path = self.0.join(file);
        fs::read_to_string(&path).map_err(|error| failure("read", &path, error))
    }

    pub fn number(&self, file: &str) -> Option<u64> {
        self.get(file).ok()?.trim().parse().ok()
    }

    /// The sum of these keys, in a file whose lines are each a key and a number.
    pub fn sum(&self, file: &str, keys: &[&str]) -> u64 {
        let text = self.get(file).unwrap_or_default();
        let pairs = text.lines().filter_map(|line| line.split_once(' '));
        pairs.filter(|(key, _)| keys.contains(key)).filter_map(|(_, value)| value.parse::<u64>().ok()).sum()
    }

    pub fn set(&self, file: &str, value: impl Display) -> io::Result<()> {
        let (path, value) = (self.0.join(file), value.to_string());
        let written =
            File::options().write(true).open(&path).and_then(|mut it| it.write_all(value.as_bytes()));
        written.map_err(|error| failure(&format!("write `{}` to", value.trim()), &path, error))
    }

    /// For a file that only some kernels have.
    pub fn set_if_present(&self, file: &str, value: impl Display) -> io::Result<()> {
        self.set(file, value)
            .or_else(|error| if error.kind() == ErrorKind::NotFound { Ok(()) } else { Err(error) })
    }

    /// The processes in this group alone.
    pub fn own_members(&self) -> Vec<Pid> {
        let list = self.get("cgroup.procs").unwrap_or_default();
        // One in another namespace is listed as 0, which to `kill` means the caller's own group.
        list.lines().flat_map(str::parse).filter(|&pid| pid > 0).map(Pid::from_raw).collect()
    }

    pub fn members(&self) -> Vec<Pid> {
        let mut members = self.own_members();
        members.extend(self.children().iter().flat_map(Self::members));
        members
    }

    /// Kills every member at one stroke, where the kernel can: version 2, from Linux 5.14.
    pub fn kill(&self) {
        let _ = self.set("cgroup.kill", 1);
    }

    /// Returns whether it is gone. The kernel keeps a group that has members or children.
    pub fn remove(&self) -> bool {
        fs::remove_dir(&self.0).err().is_none_or(|error| error.kind() == ErrorKind::NotFound)
    }

    /// The kernel may count a process as a member for a moment after it has been reaped.
    pub fn remove_patiently(&self) {
        for millis in [1, 20, 0] {
            if self.remove_tree() {
                return;
            }
            std::thread::sleep(std::time::Duration::from_millis(millis));
        }
    }

    pub fn remove_tree(&self) -> bool {
        self.remove() || {
            self.children().iter().for_each(|child| _ = child.remove_tree());
            self.remove()
        }
    }
}
