//! Frames over a socket that never blocks.

use std::io::{ErrorKind, Read, Write};
use std::os::fd::{AsFd, BorrowedFd};

use drover_wire::frame;
use drover_wire::task_tls::Cipher;
use nix::poll::PollFlags;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::Watch;

/// The most that is read in one turn, so that a peer that talks fast starves nothing else.
const TURN_BYTES: u64 = 256 << 10;

pub struct Peer<S> {
    stream: S,
    cipher: Option<Cipher>,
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
        Self::with_cipher(stream, None)
    }

    pub fn with_cipher(stream: S, cipher: Option<Cipher>) -> Self {
        Self { stream, cipher, received: Vec::new(), unsent: Vec::new() }
    }

    pub fn watch<'a>(&'a self, watch: &mut Watch<'a>) {
        let writing = if self.unsent.is_empty() { PollFlags::empty() } else { PollFlags::POLLOUT };
        watch.add(self.as_fd(), PollFlags::POLLIN | writing);
    }

    pub fn backlog(&self) -> usize {
        self.unsent.len()
    }

    pub fn send(&mut self, message: &impl Serialize) {
        let mut plain = Vec::new();
        let buffer = if self.cipher.is_some() { &mut plain } else { &mut self.unsent };
        frame::encode(buffer, message).expect("a supervisor's messages are far below the limit");
        self.cipher.iter_mut().for_each(|cipher| cipher.seal(&plain, &mut self.unsent));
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
        let mut sealed = Vec::new();
        let buffer = if self.cipher.is_some() { &mut sealed } else { &mut self.received };
        let mut is_open = match (&mut self.stream).take(TURN_BYTES).read_to_end(buffer) {
            Ok(count) => count as u64 == TURN_BYTES,
            Err(error) => error.kind() == ErrorKind::WouldBlock,
        };
        if let Some(cipher) = &mut self.cipher {
            is_open &= cipher.open(&sealed, &mut self.received).is_ok();
            // The handshake calls for an answer.
            cipher.seal(&[], &mut self.unsent);
            self.flush();
        }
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
