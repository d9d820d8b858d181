//! What `srun` and each node's supervisor say to each other, on a connection that the node dials.
//!
//! A node reads its tasks' output only as fast as `srun` takes it, and `srun` sends one chunk of
//! input at a time. So no buffer grows, and a signal never waits behind input.
//! `sattach` speaks the same way, but its signals, window and end of input are not heeded.
//! Off loopback, all of it goes inside `task_tls`.

use std::io;
use std::net::TcpStream;
use std::time::Duration;

use drover_model::{Exit, Reach, StepId, WindowSize};
use nix::sys::socket::{setsockopt, sockopt};
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

/// The most input in one message, and the longest line that is sure to stay whole.
pub const CHUNK_BYTES: usize = 64 << 10;
pub const SECRET_BYTES: usize = 32;
/// Holds the process id of a task's supervisor, so that `srun` can tell which signals are the node's.
pub const SUPERVISOR_VARIABLE: &str = "DROVER_SUPERVISOR";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Channel {
    Output,
    Error,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum FromTasks {
    /// The first message. `node` is an index into the step's shares.
    Hello {
        step: StepId,
        node: u32,
        proof: ByteBuf,
    },
    /// Whole lines, unless one is very long or the step is unbuffered.
    Output {
        rank: u32,
        channel: Channel,
        bytes: ByteBuf,
    },
    Mpi(crate::mpi::FromNode),
    /// The last chunk of input has been handed on. Unless `wants_more`, no task can read another.
    InputTaken {
        wants_more: bool,
    },
    /// It follows all that these tasks wrote.
    Exited {
        ranks: Vec<u32>,
        exit: Exit,
    },
    /// Processes of these tasks were killed for memory. It follows the node's last exit.
    OutOfMemory {
        ranks: Vec<u32>,
    },
    LaunchFailed {
        rank: u32,
        reason: String,
    },
    /// The controller is ending the step, and the tasks have this long.
    Stopping {
        grace: Duration,
    },
    /// `sattach` took nothing for a while, and so missed this much output.
    Skipped {
        bytes: u64,
    },
    /// The last message. `srun` answers it by closing the connection.
    Finished,
}

/// If the connection closes before `Finished`, the node kills the tasks.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum ToTasks {
    /// The first message. No output is sent before it.
    Welcome {
        proof: ByteBuf,
    },
    Mpi(crate::mpi::ToNode),
    Input(ByteBuf),
    EndOfInput,
    Signal {
        signal: i32,
        reach: Reach,
    },
    Resize(WindowSize),
}

/// Starts each line with the rank, padded to the width of the highest. Part of a line becomes a line.
pub fn labelled(rank: u32, tasks: u32, bytes: &[u8]) -> Vec<u8> {
    let label = format!("{rank:width$}: ", width = tasks.saturating_sub(1).to_string().len());
    let mut text = Vec::with_capacity(bytes.len() + label.len());
    for line in bytes.split_inclusive(|&byte| byte == b'\n') {
        text.extend_from_slice(label.as_bytes());
        text.extend_from_slice(line.strip_suffix(b"\n").unwrap_or(line));
        text.push(b'\n');
    }
    text
}

/// Has a connection end when the other host has been gone for a quarter of an hour, which is about when
/// it would if there were something to send. A shorter outage costs the step nothing.
pub fn notice_a_lost_host(stream: &TcpStream) -> io::Result<()> {
    setsockopt(stream, sockopt::KeepAlive, &true)?;
    setsockopt(stream, sockopt::TcpKeepIdle, &120)?;
    setsockopt(stream, sockopt::TcpKeepInterval, &60)?;
    Ok(setsockopt(stream, sockopt::TcpKeepCount, &13)?)
}

/// The halves of `TaskSetup::io_secret`. Each side shows one, so a stranger that has taken over the
/// port learns nothing that would let it feed the tasks.
pub struct Proofs<'a> {
    pub node: &'a [u8],
    pub launcher: &'a [u8],
}

impl<'a> Proofs<'a> {
    pub fn of(secret: &'a [u8]) -> Self {
        let (node, launcher) = secret.split_at(secret.len() / 2);
        Self { node, launcher }
    }
}

/// Compares in a time that does not depend on where the two differ.
pub fn proves(shown: &[u8], expected: &[u8]) -> bool {
    let difference = shown.iter().zip(expected).fold(0, |sum, (a, b)| std::hint::black_box(sum | (a ^ b)));
    shown.len() == expected.len() && difference == 0
}
