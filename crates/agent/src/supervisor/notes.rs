//! What a task tells its supervisor before it becomes the user's program.

use std::fs::File;
use std::io::{self, IoSlice, IoSliceMut};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, FromRawFd, OwnedFd, RawFd};

use drover_wire::frame;
use drover_wire::task_io::Channel;
use nix::sys::socket::{
    AddressFamily, ControlMessage, ControlMessageOwned, MsgFlags, SockFlag, SockType, recvmsg, sendmsg,
    socketpair,
};
use serde::{Deserialize, Serialize};

/// Room for a reason that quotes the longest path, or for some thousands of groups.
const NOTE_BYTES: usize = 16 << 10;
const MAX_REASON_CHARS: usize = NOTE_BYTES / 8;

#[derive(Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Note {
    /// The owner's groups, which are worth remembering.
    Groups(Vec<u32>),
    /// It comes with the file, opened with the user's rights.
    File {
        task: usize,
        channel: Channel,
    },
    Failed {
        task: usize,
        reason: String,
    },
    /// The task could not join its cgroup, for this reason.
    Unconfined(String),
    /// The batch script could not be executed: the number of the error, and why.
    Unrunnable(u8, String),
}

impl Note {
    pub fn unrunnable(script: &[u8], code: u8, cause: &str) -> Self {
        let first_line = script.split(|&byte| byte == b'\n').next().unwrap_or_default();
        let shown: String = String::from_utf8_lossy(first_line).chars().take(MAX_REASON_CHARS / 8).collect();
        Self::Unrunnable(code, format!("cannot run the script, whose first line is {shown:?}: {cause}"))
    }

    pub fn failed(task: usize, reason: &str) -> Self {
        Self::Failed { task, reason: reason.chars().take(MAX_REASON_CHARS).collect() }
    }
}

pub struct Notes {
    ours: OwnedFd,
    theirs: OwnedFd,
}

impl AsFd for Notes {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.ours.as_fd()
    }
}

impl Notes {
    pub fn new() -> io::Result<Self> {
        let (ours, theirs) =
            socketpair(AddressFamily::Unix, SockType::SeqPacket, None, SockFlag::SOCK_CLOEXEC)?;
        Ok(Self { ours, theirs })
    }

    /// A task can do nothing about a note that is too long or does not arrive.
    pub fn send(&self, note: &Note, file: Option<&File>) {
        let bytes = frame::to_bytes(note);
        let descriptors = Vec::from_iter(file.map(File::as_raw_fd));
        let rights = Vec::from_iter(file.map(|_| ControlMessage::ScmRights(&descriptors)));
        if bytes.len() <= NOTE_BYTES {
            let socket = self.theirs.as_raw_fd();
            let _ = sendmsg::<()>(socket, &[IoSlice::new(&bytes)], &rights, MsgFlags::MSG_NOSIGNAL, None);
        }
    }

    pub fn receive(&self) -> Option<(Note, Option<File>)> {
        let (mut bytes, mut control) = ([0; NOTE_BYTES], nix::cmsg_space!(RawFd));
        let mut parts = [IoSliceMut::new(&mut bytes)];
        let flags = MsgFlags::MSG_DONTWAIT | MsgFlags::MSG_CMSG_CLOEXEC;
        let message = recvmsg::<()>(self.ours.as_raw_fd(), &mut parts, Some(&mut control), flags).ok()?;
        let descriptor = message.cmsgs().into_iter().flatten().find_map(|control| match control {
            ControlMessageOwned::ScmRights(descriptors) => descriptors.first().copied(),
            _ => None,
        });
        // SAFETY: the kernel has just made this descriptor for us.
        let file = descriptor.map(|descriptor| unsafe { File::from_raw_fd(descriptor) });
        let length = message.bytes;
        Some((frame::from_bytes(&bytes[..length]).ok()?, file))
    }
}
