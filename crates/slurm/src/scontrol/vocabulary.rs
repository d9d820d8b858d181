//! `scontrol`'s commands, and what `show` and `write` take.

use super::{Keyword, Mode};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verb {
    Addresses,
    CancelReboot,
    Cluster,
    Completing,
    Create,
    Delete,
    Help,
    Hold,
    ListJobs,
    ListPids,
    ListSteps,
    Mode(Mode),
    Notify,
    PidInfo,
    Ping,
    Power,
    Quit,
    Reboot,
    Reconfigure,
    Release,
    Requeue,
    RequeueHold,
    Resume,
    Show,
    Suspend,
    Token,
    Top,
    Update,
    UserHold,
    Version,
    WaitJob,
    Write,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Entity {
    /// What the controller is asked about.
    Cluster(Subject),
    /// It takes conditions, and no id.
    Gauges,
    HostList,
    HostListSorted,
    HostNames,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Subject {
    Topology,
    Aliases,
    Config,
    Jobs,
    Licenses,
    Nodes,
    Partitions,
    Reservations,
    Steps,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Writable {
    BatchScript,
}

const NO_LOG_LEVELS: &str = "the log level cannot be changed while the controller runs";

#[rustfmt::skip]
pub static COMMANDS: &[Keyword<Verb>] = &[
    Keyword::works("all", Verb::Mode(Mode::All), "the same as --all, for the commands that follow"),
    Keyword::works("cancel_reboot", Verb::CancelReboot, "NODES: take back a reboot that has not been issued"),
    Keyword::works("cluster", Verb::Cluster, "NAME: fail unless this is the cluster's name"),
    Keyword::works("completing", Verb::Completing, "list the jobs that are ending, and the nodes that they are still on"),
    Keyword::works("create", Verb::Create, "KEY=VALUE...: make a reservation, a partition or dynamic nodes"),
    Keyword::works("delete", Verb::Delete, "KEY=NAME: remove a reservation, a partition or dynamic nodes"),
    Keyword::works("details", Verb::Mode(Mode::Details), "the same as --details, for the commands that follow").or(&["d"]),
    Keyword::refused("errnumstr", "each error comes with its words"),
    Keyword::refused("fsdampeningfactor", "set FairShareDampeningFactor in the cluster file, and reconfigure"),
    Keyword::works("getaddrs", Verb::Addresses, "NODES: the address of each"),
    Keyword::works("help", Verb::Help, "print this help"),
    Keyword::works("hide", Verb::Mode(Mode::Hide), "the same as --hide, for the commands that follow"),
    Keyword::works("hold", Verb::Hold, "JOBS: keep jobs from starting; JOBS is a list of ids, or name=NAME"),
    Keyword::works("listjobs", Verb::ListJobs, "[NODE]: the jobs that run on this node, or that one"),
    Keyword::works("listpids", Verb::ListPids, "[ID[.STEP]|*] [NODE]: the processes of jobs on this node, or that one"),
    Keyword::works("liststeps", Verb::ListSteps, "[NODE]: the steps that run on this node, or that one"),
    Keyword::works("notify", Verb::Notify, "ID MESSAGE: write a line among a running job's errors"),
    Keyword::works("oneliner", Verb::Mode(Mode::OneLiner), "the same as --oneliner, for the commands that follow"),
    Keyword::works("pidinfo", Verb::PidInfo, "PID: the job of a process on this node, and when it must end"),
    Keyword::works("ping", Verb::Ping, "say whether the controller answers"),
    Keyword::works("power", Verb::Power, "up|down [asap|force] NODES: power nodes up or down"),
    Keyword::works("quiet", Verb::Mode(Mode::Quiet), "the same as --quiet, for the commands that follow"),
    Keyword::works("quit", Verb::Quit, "stop reading commands").or(&["exit"]),
    Keyword::works("reboot", Verb::Reboot, "[ASAP] [nextstate=RESUME|DOWN] [reason=TEXT] NODES: run RebootProgram on each once it is idle").or(&["reboot_nodes"]),
    Keyword::works("reconfigure", Verb::Reconfigure, "read the cluster file again"),
    Keyword::works("release", Verb::Release, "JOBS: let held jobs start"),
    Keyword::works("requeue", Verb::Requeue, "[Incomplete] IDS: put running or ended batch jobs back in the queue"),
    Keyword::works("requeuehold", Verb::RequeueHold, "[Incomplete] [State=SpecialExit] IDS: requeue them, and hold them"),
    Keyword::works("resume", Verb::Resume, "IDS: let suspended jobs run on"),
    Keyword::refused("schedloglevel", NO_LOG_LEVELS),
    Keyword::refused("setdebug", NO_LOG_LEVELS),
    Keyword::refused("setdebugflags", NO_LOG_LEVELS),
    Keyword::works("show", Verb::Show, "ENTITY [ID]: print one record, or all"),
    Keyword::refused("shutdown", "`drover down` stops the cluster, and ends its jobs"),
    Keyword::works("suspend", Verb::Suspend, "IDS: stop jobs' processes and clocks, and lend out their CPUs"),
    Keyword::refused("takeover", "a standby takes over by itself when the leader is stopped"),
    Keyword::works("token", Verb::Token, "[lifespan=SECONDS|infinite] [username=NAME]: print a token for the REST API"),
    Keyword::works("top", Verb::Top, "IDS: put waiting jobs ahead of their owner's others, by changing their nice values"),
    Keyword::works("uhold", Verb::UserHold, "JOBS: hold jobs so that their owners can release them"),
    Keyword::works("update", Verb::Update, "KEY=VALUE...: change jobs, nodes, a partition or a reservation").or(&["u"]),
    Keyword::works("verbose", Verb::Mode(Mode::Verbose), "the same as --verbose, for the commands that follow"),
    Keyword::works("version", Verb::Version, "the same as --version"),
    Keyword::works("wait_job", Verb::WaitJob, "ID: wait until a job's nodes have booted"),
    Keyword::works("write", Verb::Write, "batch_script ID [FILE]: save a job's script; - is standard output"),
];

#[rustfmt::skip]
pub static ENTITIES: &[Keyword<Entity>] = &[
    Keyword::works("aliases", Entity::Cluster(Subject::Aliases), "[HOST]: the nodes on that host, or on this one"),
    Keyword::works("assoc_mgr", Entity::Gauges, "[users=NAMES] [accounts=NAMES] [qos=NAMES] [flags=users,assoc,qos]: each limit, and how much of it is in use").or(&["cache"]),
    Keyword::refused("burstbuffer", "there are no burst buffers").or(&["bbstat", "dwstat"]),
    Keyword::works("config", Entity::Cluster(Subject::Config), "the settings").or(&["c"]),
    Keyword::refused("daemons", "there is no slurmctld or slurmd to run"),
    Keyword::refused("federation", "there are no federations"),
    Keyword::refused("frontend", "there are no front-end nodes"),
    Keyword::works("hostlist", Entity::HostList, "HOSTS: their short form; HOSTS may be /FILE, or - for standard input"),
    Keyword::works("hostlistsorted", Entity::HostListSorted, "HOSTS: the same, sorted"),
    Keyword::works("hostnames", Entity::HostNames, "[HOSTS]: one on each line; by default, this job's nodes"),
    Keyword::works("jobs", Entity::Cluster(Subject::Jobs), "[ID]").or(&["jobid"]),
    Keyword::works("licenses", Entity::Cluster(Subject::Licenses), "[NAME]"),
    Keyword::works("nodes", Entity::Cluster(Subject::Nodes), "[NODES]"),
    Keyword::works("partitions", Entity::Cluster(Subject::Partitions), "[NAME]").or(&["partitionname"]),
    Keyword::works("reservations", Entity::Cluster(Subject::Reservations), "[NAME]").or(&["reservationname"]),
    Keyword::refused("slurmd", "there is no slurmd; use `scontrol show node`"),
    Keyword::works("steps", Entity::Cluster(Subject::Steps), "[ID[.STEP]]"),
    Keyword::works("topology", Entity::Cluster(Subject::Topology), "[SWITCH|BLOCK|NODES]"),
];

pub static WRITABLES: &[Keyword<Writable>] = &[
    Keyword::works("batch_script", Writable::BatchScript, "a job's script"),
    Keyword::refused("config", "scontrol changes no setting, so the cluster file already has them all"),
];
