//! A cgroup that several processes use lives until the last of them lets go.
//!
//! Each holds a shared lock on its folder, which the kernel releases even if the process is killed.

use std::fs::File;
use std::io::{self, ErrorKind};
use std::os::unix::fs::MetadataExt;
use std::time::Duration;

use super::Group;

const ATTEMPTS: usize = 2500;
const PAUSE: Duration = Duration::from_millis(2);

pub struct Hold {
    pub group: Group,
    lock: File,
}

impl Hold {
    /// Makes the cgroup if there is none.
    pub fn take(group: &Group) -> io::Result<Self> {
        for _ in 0..ATTEMPTS {
            group.make()?;
            match Self::open(group) {
                Ok(hold) if hold.lock.try_lock_shared().is_ok() && hold.is_in_place() => return Ok(hold),
                Err(error) if error.kind() != ErrorKind::NotFound => return Err(error),
                _ => std::thread::sleep(PAUSE),
            }
        }
        Err(io::Error::other(format!("another process has locked {group}")))
    }

    /// `None` if some process holds the cgroup.
    pub fn of_abandoned(group: &Group) -> Option<Self> {
        Self::open(group).ok().filter(Self::is_last)
    }

    fn open(group: &Group) -> io::Result<Self> {
        Ok(Self { group: group.clone(), lock: group.open()? })
    }

    /// Whoever had the lock before may have removed the folder that was opened.
    fn is_in_place(&self) -> bool {
        matches!((self.lock.metadata(), self.group.0.metadata()), (Ok(held), Ok(named)) if held.ino() == named.ino())
    }

    /// Lets go, unless no other process holds the cgroup: then none can until this is dropped or shared.
    pub fn is_last(&self) -> bool {
        let _ = self.lock.unlock();
        self.lock.try_lock().is_ok() && self.is_in_place()
    }

    pub fn share(&self) -> io::Result<()> {
        self.lock.lock_shared()
    }

    pub fn child_count(&self) -> Option<u64> {
        self.lock.metadata().ok()?.nlink().checked_sub(2)
    }

    /// Only version 1 allows it.
    pub fn rename(&mut self, to: Group) -> io::Result<()> {
        std::fs::rename(&self.group.0, &to.0)?;
        self.group = to;
        Ok(())
    }
}
