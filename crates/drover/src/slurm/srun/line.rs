//! The connection from one node, which one thread reads while another writes.

use std::collections::VecDeque;
use std::io::{self, ErrorKind, Read, Write};
use std::net::TcpStream;
use std::sync::Mutex;
use std::time::Instant;

use drover_wire::frame::{self, FrameError};
use drover_wire::lock;
use drover_wire::task_io::{CHUNK_BYTES, ToTasks};
use drover_wire::task_tls::Cipher;

pub struct Line {
    pub socket: TcpStream,
    /// It is never held while the socket is waited on, so neither direction can stall the other.
    cipher: Option<Mutex<Cipher>>,
}

impl Line {
    pub fn new(socket: TcpStream, cipher: Option<Cipher>) -> Self {
        Self { socket, cipher: cipher.map(Mutex::new) }
    }

    pub fn send(&self, message: &ToTasks) -> Result<(), FrameError> {
        let mut plain = Vec::new();
        frame::encode(&mut plain, message)?;
        Ok(self.write(plain)?)
    }

    fn write(&self, mut bytes: Vec<u8>) -> io::Result<()> {
        if let Some(cipher) = &self.cipher {
            lock(cipher).seal(&std::mem::take(&mut bytes), &mut bytes);
        }
        (&self.socket).write_all(&bytes)
    }

    /// It fails at the deadline, unless the node has been admitted by then.
    pub fn incoming(&self, deadline: Instant) -> Incoming<'_> {
        Incoming { line: self, deadline: Some(deadline), sealed: Vec::new(), plain: VecDeque::new() }
    }
}

pub struct Incoming<'a> {
    line: &'a Line,
    /// While it is set, no other thread has the line.
    deadline: Option<Instant>,
    sealed: Vec<u8>,
    plain: VecDeque<u8>,
}

impl Incoming<'_> {
    pub fn admit(&mut self) -> io::Result<()> {
        self.deadline = None;
        self.line.socket.set_read_timeout(None)
    }
}

impl Read for Incoming<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let mut socket = &self.line.socket;
        while self.plain.is_empty() {
            if let Some(deadline) = self.deadline {
                let left = deadline.checked_duration_since(Instant::now()).ok_or(ErrorKind::TimedOut)?;
                socket.set_read_timeout(Some(left))?;
            }
            let Some(cipher) = &self.line.cipher else { return socket.read(buffer) };
            self.sealed.resize(CHUNK_BYTES, 0);
            let count = socket.read(&mut self.sealed)?;
            if count == 0 {
                return Ok(0);
            }
            let mut plain = Vec::from(std::mem::take(&mut self.plain));
            lock(cipher).open(&self.sealed[..count], &mut plain)?;
            self.plain = plain.into();
            if self.deadline.is_some() {
                // The handshake calls for an answer.
                self.line.write(Vec::new())?;
            }
        }
        self.plain.read(buffer)
    }
}
