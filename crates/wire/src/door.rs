//! How a daemon connects to itself, as a user whom it has identified by a token and not by the kernel.

use std::io;
use std::os::unix::net::UnixStream;

use drover_model::{Gid, Uid};
use tokio::sync::mpsc;

/// The daemon's end of a connection, and whose it is.
pub type Visitor = (UnixStream, Uid, Gid);

/// Each visitor has a thread that waits for it, so the queue is as bounded as those are.
#[derive(Clone)]
pub struct Door(mpsc::UnboundedSender<Visitor>);

impl Door {
    pub fn new() -> (Self, mpsc::UnboundedReceiver<Visitor>) {
        let (sender, visitors) = mpsc::unbounded_channel();
        (Self(sender), visitors)
    }

    pub(crate) fn connect(&self, uid: Uid, gid: Gid) -> io::Result<UnixStream> {
        let (near, far) = UnixStream::pair()?;
        far.set_nonblocking(true)?;
        self.0.send((far, uid, gid)).map_err(|_| io::ErrorKind::NotFound)?;
        Ok(near)
    }
}
