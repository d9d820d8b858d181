//! Waits for any of several descriptors, or for a deadline.

use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, RawFd};
use std::time::Instant;

use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, ppoll};

#[derive(Default)]
pub struct Watch<'a>(Vec<PollFd<'a>>);

pub struct Ready(Vec<RawFd>);

impl<'a> Watch<'a> {
    pub fn add(&mut self, descriptor: BorrowedFd<'a>, events: PollFlags) {
        self.0.push(PollFd::new(descriptor, events));
    }

    pub fn wait(mut self, deadline: Option<Instant>) -> io::Result<Ready> {
        let timeout = deadline.map(|deadline| deadline.saturating_duration_since(Instant::now()).into());
        match ppoll(&mut self.0, timeout, None) {
            Ok(_) | Err(Errno::EINTR) => {}
            Err(error) => return Err(error.into()),
        }
        let ready = self.0.iter().filter(|entry| entry.any().unwrap_or(true));
        Ok(Ready(ready.map(|entry| entry.as_fd().as_raw_fd()).collect()))
    }
}

impl Ready {
    pub fn has(&self, descriptor: &impl AsFd) -> bool {
        self.0.contains(&descriptor.as_fd().as_raw_fd())
    }
}
