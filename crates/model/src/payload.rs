//! The bulky, private part of a job or step. It is stored once by content, outside memory.

use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

/// How to start a process: the bytes that the kernel wants, which need not be UTF-8.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Invocation {
    /// A batch script's arguments, or a step's program and arguments.
    pub arguments: Vec<ByteBuf>,
    /// `NAME=value` entries. The node adds those that describe the allocation.
    pub environment: Vec<ByteBuf>,
    /// Start from the user's login environment on the node, with `environment` on top.
    pub login_environment: bool,
    pub umask: Option<u32>,
    pub limits: Vec<SoftLimit>,
    /// The user chose which limits follow the job, so the site's setting does not filter them.
    pub limits_chosen: bool,
    #[serde(skip_serializing_if = "crate::is_default")]
    pub binding: crate::Binding,
    /// Present for a step.
    pub tasks: Option<Box<TaskSetup>>,
}

impl Invocation {
    /// The size that `limits::MAX_ENVIRONMENT_BYTES` bounds.
    pub fn size(&self) -> usize {
        self.arguments.iter().chain(&self.environment).map(|entry| entry.len() + 1).sum()
    }
}

/// What the tasks of a step need to know beyond their command line.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct TaskSetup {
    pub work_dir: String,
    /// `None` leaves it to the site.
    pub mpi: Option<Mpi>,
    /// Where `srun` listens for task input and output.
    pub io_address: String,
    /// Proves to `srun` that a connection belongs to this step.
    pub io_secret: ByteBuf,
    /// The certificate by which nodes know `srun`. Without one, the address must be on loopback.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub io_certificate: Option<ByteBuf>,
    /// Patterns for the files that nodes open. A stream that has none goes through `srun`.
    pub files: crate::JobFiles,
    /// The one task that gets `srun`'s input, if not all do.
    pub input_rank: Option<u32>,
    /// Start each line of output with the task's rank.
    pub label: bool,
    /// Pass output on without waiting for the end of its line.
    pub unbuffered: bool,
    /// Task 0 gets a terminal of this size, and the others no streams.
    pub terminal: Option<WindowSize>,
    /// No task starts until `srun` has welcomed its node.
    pub held: bool,
    /// The text of a `--multi-prog` file, which takes the place of the first argument.
    pub programs: Option<ByteBuf>,
    /// Where `--bcast` puts the program. A folder ends in `/`.
    pub copied_to: Option<String>,
    /// The program's libraries are copied with it.
    pub copies_libraries: bool,
    /// Programs that run before and after each task.
    pub prolog: Option<String>,
    pub epilog: Option<String>,
    /// The tasks see the counts of nodes and tasks that `srun` saw.
    pub preserves_counts: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct WindowSize {
    pub rows: u16,
    pub columns: u16,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct SoftLimit {
    pub resource: LimitedResource,
    /// `None` is unlimited.
    pub value: Option<u64>,
}

/// The service through which a step's tasks find each other.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Mpi {
    None,
    /// Versions 1 and 2 of the protocol.
    Pmi2,
    Pmix,
}

/// The resource limits that can follow a job to its nodes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum LimitedResource {
    AddressSpace,
    Core,
    Cpu,
    Data,
    FileSize,
    LockedMemory,
    OpenFiles,
    Processes,
    ResidentSet,
    Stack,
}

impl LimitedResource {
    pub const ALL: [Self; 10] = [
        Self::AddressSpace,
        Self::Core,
        Self::Cpu,
        Self::Data,
        Self::FileSize,
        Self::LockedMemory,
        Self::OpenFiles,
        Self::Processes,
        Self::ResidentSet,
        Self::Stack,
    ];
}
