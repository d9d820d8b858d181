//! What `sbcast` sends to its tasks on their input: for each file a start, its contents and an end.

use std::time::SystemTime;

use drover_model::StepId;
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

/// The most of a file in one piece, so that its frame fits one chunk of input.
pub const PIECE_BYTES: usize = 60 << 10;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Piece {
    Start(Header),
    Plain(ByteBuf),
    /// An LZ4 block.
    Compressed(ByteBuf),
    End,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Header {
    /// An absolute path. With `program_of`, it may be a folder.
    pub destination: String,
    /// The step that is to run the file, which each node names its copy after.
    pub program_of: Option<StepId>,
    /// The file is a library of this name, which goes in a folder beside the destination.
    pub library: Option<String>,
    pub replace: bool,
    pub mode: u32,
    /// When it was last read and last changed.
    pub times: Option<(SystemTime, SystemTime)>,
}
