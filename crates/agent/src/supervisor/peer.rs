//! Frames over a socket that never blocks.

use std::io::{ErrorKind, Read, Write};
use std::os::fd::{AsFd, BorrowedFd};

use drover_wire::frame;
use nix::poll::PollFlags;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::Watch;

/// The most that is read in one turn, so that a peer that talks fast starves nothing else.
const TURN_BYTES: u64 = 256 << 10;

pub struct Peer<S> {
    stream: S,
    received: Vec<u8>,
    unsent: Vec<u8>,
}

impl<S: AsFd> AsFd for Peer<S> {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.stream.as_fd()
    }
}

impl<S: Read + Write + AsFd> Peer<S> {
    pub fn new(stream: S) -> Self {
        Self { stream, received: Vec::new(), unsent: Vec::new() }
    }

    pub fn watch<'a>(&'a self, watch: &mut Watch<'a>) {
        let writing = if self.unsent.is_empty() { PollFlags::empty() } else { PollFlags::POLLOUT };
        watch.add(self.as_fd(), PollFlags::POLLIN | writing);
    }

    pub fn backlog(&self) -> usize {
        self.unsent.len()
    }

    pub fn send(&mut self, message: &impl Serialize) {
        frame::encode(&mut self.unsent, message).expect("a supervisor's messages are far below the limit");
        self.flush();
    }

    fn flush(&mut self) {
        if self.unsent.is_empty() {
            return;
        }
        match self.stream.write(&self.unsent) {
            Ok(count) => _ = self.unsent.drain(..count),
            Err(error) if error.kind() == ErrorKind::WouldBlock => {}
            // Reading finds the end, after whatever the peer said first.
            Err(_) => self.unsent.clear(),
        }
    }

    /// Writes what it can. Returns the messages that have arrived, and whether more may.
    pub fn exchange<T: DeserializeOwned>(&mut self) -> (Vec<T>, bool) {
        self.flush();
        let is_open = match (&mut self.stream).take(TURN_BYTES).read_to_end(&mut self.received) {
            Ok(count) => count as u64 == TURN_BYTES,
            Err(error) => error.kind() == ErrorKind::WouldBlock,
        };
        let mut messages = Vec::new();
        loop {
            match frame::take(&mut self.received) {
                Ok(Some(message)) => messages.push(message),
                Ok(None) => return (messages, is_open),
                Err(_) => return (messages, false),
            }
        }
    }
}
