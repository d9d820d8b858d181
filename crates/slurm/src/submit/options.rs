//! What the options of one command come to.

use std::collections::BTreeMap;
use std::ffi::OsString;

use drover_model::{IndexSet, JobId, JobRequest, LimitedResource, MiB, Mpi};

use super::given::Source;
use super::{Command, Session, Tasks};

#[derive(Clone, Debug, Default)]
pub struct Options {
    pub command: Command,
    /// The script or program, and its arguments.
    pub operands: Vec<OsString>,
    /// Whole lines for stderr, to print before anything is submitted.
    pub warnings: String,
    pub quiet: bool,
    pub verbose: bool,
    pub test_only: bool,
    /// What `--clusters` names.
    pub clusters: Option<String>,
    /// What the options say of the job. `Options::submission` completes it.
    pub request: JobRequest,
    /// The further components of a heterogeneous job or step. See `parts`.
    pub components: Vec<Options>,
    pub session: Session,
    pub tasks: Tasks,

    pub parsable: bool,
    pub wait: bool,
    pub wrap: Option<String>,
    /// What `--uid` and `--gid` name.
    pub user: Option<String>,
    pub group: Option<String>,

    /// The job that `srun` starts its step in, unless it makes its own.
    pub job: Option<JobId>,
    /// The component of a heterogeneous job that `job` is, or is meant to be.
    pub het_group: Option<u32>,
    /// The seconds that `srun` or `salloc` may wait for resources. 1 means that it does not wait.
    pub immediate: Option<u32>,
    pub kill_on_bad_exit: Option<bool>,
    /// `None` leaves it to the site.
    pub mpi: Option<Mpi>,
    pub label: bool,
    pub unbuffered: bool,
    pub exact: bool,
    pub overlap: bool,
    pub external_launcher: bool,
    pub disable_status: bool,
    pub quit_on_interrupt: bool,
    /// The seconds that other tasks may run on after the first has exited. Zero is for ever.
    pub straggler_wait: Option<u32>,

    /// Each option that was given, with its last value and where that came from.
    pub(super) given: BTreeMap<&'static str, (Source, Option<String>)>,
    /// Text that answers the command in place of a job, as for `--help`.
    pub(super) answer: Option<String>,
    pub(super) het_groups: Option<IndexSet>,
    pub(super) relative: Option<u32>,
    pub(super) hold: bool,
    pub(super) ignore_pbs: bool,
    pub(super) login_environment: bool,
    pub(super) propagate: Option<Vec<LimitedResource>>,
    pub(super) memory_per_node: Option<MiB>,
    pub(super) memory_per_cpu: Option<MiB>,
    pub(super) memory_per_gpu: Option<MiB>,
    pub(super) hint: Option<Hint>,
    pub(super) binding: drover_model::Binding,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Hint {
    AllThreads,
    OneThreadPerCore,
    OneCorePerSocket,
}

impl Options {
    /// These options, then those of each further component.
    pub fn parts(&self) -> impl Iterator<Item = &Self> {
        std::iter::once(self).chain(&self.components)
    }

    /// The last value of an option.
    pub(super) fn text(&self, option: &str) -> Option<&str> {
        self.given.get(option)?.1.as_deref()
    }

    pub(super) fn has(&self, option: &str) -> bool {
        self.given.contains_key(option)
    }

    /// Whether the option was written out, as a flag or a directive.
    pub(super) fn has_written(&self, option: &str) -> bool {
        self.given.get(option).is_some_and(|(source, _)| *source == Source::Written)
    }

    pub(super) fn warn(&mut self, message: impl std::fmt::Display) {
        self.warnings += &format!("{}: warning: {message}\n", self.command.name());
    }
}
