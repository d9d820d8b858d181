//! From the words of one command to what it asks for.

use drover_model::{ExemptionChange, Hold, JobAction, JobFilter, JobId, JobRef, JobState};

use super::keyword::{Keyword, find};
use super::{Inquiry, JobUpdate, Mode, NodeUpdate, StepUpdate, Surroundings, failure, update, update_node};
use crate::{Failure, values};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Command {
    /// An entity, and which one if not all.
    Show(Entity, Option<String>),
    ShowGauges(drover_model::GaugeQuery),
    /// A hold, release, requeue, suspension or resumption.
    Act(JobList, JobAction),
    /// Puts the jobs ahead of their owners' others, in this order.
    Top(JobList),
    Completing,
    /// A question about what runs on the node named, or else on this one.
    Inquire(Inquiry, Option<String>),
    UpdateJobs(JobUpdate),
    UpdateNodes(NodeUpdate),
    UpdateSteps(StepUpdate),
    Exempt(Vec<ExemptionChange>),
    /// With what Slurm puts ahead of a refusal.
    Reserve(drover_model::ReservationOrder, String),
    Site(super::SiteCommand),
    /// There is no job if its id made no sense.
    Notify(Option<JobId>, String),
    /// The addresses of the nodes in a host list.
    Addresses(String),
    /// There is no job if its id made no sense.
    WriteScript {
        job: Option<JobRef>,
        file: Option<String>,
    },
    WaitJob(JobId),
    Token(drover_model::TokenOrder),
    Reconfigure,
    Ping,
    Version,
    Help,
    Mode(Mode),
    Cluster(Option<String>),
    Quit,
}

/// The jobs that a command names.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct JobList {
    pub jobs: Vec<JobRef>,
    pub names: Vec<String>,
    /// Entries that are not job ids. Slurm reports each as an unknown job, and goes on.
    pub invalid: Vec<String>,
    pub states: Option<Vec<JobState>>,
}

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

impl Command {
    /// `None` for no words.
    pub fn parse(words: &[String], surroundings: &Surroundings) -> Result<Option<Self>, Failure> {
        let Some((tag, rest)) = words.split_first() else { return Ok(None) };
        let keyword = find(COMMANDS, tag).ok_or_else(|| failure(format_args!("invalid keyword: {tag}")))?;
        let too = |few_or_many| Err(failure(format_args!("too {few_or_many} arguments for keyword:{tag}")));
        let act = |action| Self::Act(JobList::with_names(rest), action);
        Ok(Some(match (keyword.action("")?, rest) {
            (Verb::Cluster, [] | [_]) => Self::Cluster(rest.first().cloned()),
            (Verb::Completing, []) => Self::Completing,
            (Verb::ListJobs, [] | [_]) => Self::Inquire(Inquiry::Jobs, rest.first().cloned()),
            (Verb::ListSteps, [] | [_]) => Self::Inquire(Inquiry::Steps, rest.first().cloned()),
            (Verb::ListPids, [] | [_] | [_, _]) => {
                Self::Inquire(Inquiry::processes(rest.first())?, rest.get(1).cloned())
            }
            (Verb::PidInfo, [pid]) => Self::Inquire(Inquiry::Process(values::number(pid)), None),
            (Verb::Help, []) => Self::Help,
            (Verb::Mode(mode), []) => Self::Mode(mode),
            (Verb::Ping, []) => Self::Ping,
            (Verb::Quit, []) => Self::Quit,
            (Verb::Reconfigure, []) => Self::Reconfigure,
            (Verb::Version, []) => Self::Version,
            (Verb::Token, _) => Self::Token(super::token::parse(rest)?),
            (Verb::Update | Verb::Create | Verb::Delete, []) => {
                return Err(failure(format_args!("too few arguments for {tag} keyword")));
            }
            (Verb::Reboot, _) => Self::UpdateNodes(update_node::reboot(rest)?),
            (Verb::CancelReboot, [nodes]) => Self::UpdateNodes(update_node::cancel_reboot(nodes)?),
            (_, []) | (Verb::Power | Verb::Notify, [_]) => return too("few"),
            (Verb::Addresses, [nodes]) => Self::Addresses(nodes.clone()),
            (Verb::Notify, [id, message @ ..]) => Self::Notify(values::job_id(id), message.join(" ")),
            (Verb::Hold, _) => act(JobAction::Hold { as_user: false }),
            (Verb::UserHold, _) => act(JobAction::Hold { as_user: true }),
            (Verb::Release, _) => act(JobAction::Release),
            (Verb::Suspend, _) => Self::Act(JobList::of_ids(rest), JobAction::Suspend),
            (Verb::Resume, _) => Self::Act(JobList::of_ids(rest), JobAction::Resume),
            (Verb::Top, [_]) => Self::Top(JobList::of_ids(rest)),
            (Verb::Requeue, _) => requeue(rest, None),
            (Verb::RequeueHold, _) => requeue(rest, Some(Hold::Requeued)),
            (Verb::Update, _) => update::parse(rest, surroundings)?,
            (Verb::Create, _) => super::site::create(rest, surroundings)?,
            (Verb::Delete, _) => super::site::delete(rest)?,
            (Verb::Power, [direction, nodes]) => {
                Self::UpdateNodes(update_node::power(direction, None, nodes)?)
            }
            (Verb::Power, [direction, how, nodes]) => {
                Self::UpdateNodes(update_node::power(direction, Some(how), nodes)?)
            }
            (Verb::Show, [entity, ids @ ..]) => match show(tag, entity)? {
                (Entity::Gauges, _) => Self::ShowGauges(super::assoc_mgr::parse(ids)?),
                (entity, None) if ids.len() <= 1 => Self::Show(entity, ids.first().cloned()),
                (entity, id) if ids.is_empty() => Self::Show(entity, id),
                _ => return too("many"),
            },
            (Verb::WaitJob, [id]) => {
                Self::WaitJob(values::job_id(id).ok_or_else(|| failure(format_args!("Invalid job_id {id}")))?)
            }
            (Verb::Write, [what, details @ ..]) => {
                let invalid = || failure(format_args!("invalid write argument:{what}"));
                let Writable::BatchScript = find(WRITABLES, what).ok_or_else(invalid)?.action("write ")?;
                match details {
                    [] => return too("few"),
                    [id] | [id, _] => {
                        Self::WriteScript { job: values::job_ref(id), file: details.get(1).cloned() }
                    }
                    _ => return too("many"),
                }
            }
            _ => return too("many"),
        }))
    }
}

/// `ENTITY` or `ENTITY=ID`.
fn show(tag: &str, word: &str) -> Result<(Entity, Option<String>), Failure> {
    let (name, id) = word.split_once('=').map_or((word, None), |(name, id)| (name, Some(id.to_owned())));
    let invalid = || failure(format_args!("invalid entity:{word} for keyword:{tag} "));
    Ok((find(ENTITIES, name).ok_or_else(invalid)?.action("show ")?, id))
}

fn requeue(words: &[String], mut hold: Option<Hold>) -> Command {
    let mut list = JobList::default();
    for word in words {
        match word.to_ascii_lowercase().as_str() {
            "incomplete" => {
                list.states = Some(vec![
                    JobState::Configuring,
                    JobState::Running,
                    JobState::Stopped,
                    JobState::Suspended,
                ])
            }
            "state=specialexit" | "state=se" if hold.is_some() => hold = Some(Hold::SpecialExit),
            _ => list.add_ids(word),
        }
    }
    Command::Act(list, JobAction::Requeue { hold })
}

impl JobList {
    fn of_ids(words: &[String]) -> Self {
        let mut list = Self::default();
        words.iter().for_each(|word| list.add_ids(word));
        list
    }

    fn with_names(words: &[String]) -> Self {
        let mut list = Self::default();
        for word in words {
            match word.split_once('=') {
                Some((key, name)) if is_one_of(key, &["name", "jobname"]) => list.names.push(name.into()),
                _ => list.add_ids(word),
            }
        }
        list
    }

    pub(super) fn add_ids(&mut self, word: &str) {
        let ids = word.split_once('=').filter(|(key, _)| is_one_of(key, &["job", "jobid"]));
        for entry in values::split_jobs(ids.map_or(word, |(_, ids)| ids)) {
            match values::job_ref(entry) {
                Some(job) => self.jobs.push(job),
                None => self.invalid.push(entry.into()),
            }
        }
    }

    /// One filter for the ids and one for the names. None is empty, which would admit every job.
    pub fn filters(&self) -> Vec<JobFilter> {
        let any = JobFilter { states: self.states.clone(), ..JobFilter::default() };
        let by_id = (!self.jobs.is_empty()).then(|| JobFilter { jobs: self.jobs.clone(), ..any.clone() });
        let by_name = (!self.names.is_empty()).then(|| JobFilter { names: self.names.clone(), ..any });
        by_id.into_iter().chain(by_name).collect()
    }
}

fn is_one_of(word: &str, names: &[&str]) -> bool {
    names.iter().any(|name| name.eq_ignore_ascii_case(word))
}

/// The words of a line read from standard input. Quotes of either kind keep spaces within a word.
pub fn words(line: &str) -> Vec<String> {
    let (mut words, mut word, mut quote) = (Vec::new(), None::<String>, None);
    for character in line.chars() {
        match quote {
            Some(open) if open == character => quote = None,
            None if character.is_whitespace() => words.extend(word.take()),
            None if matches!(character, '"' | '\'') => {
                quote = Some(character);
                word.get_or_insert_default();
            }
            _ => word.get_or_insert_default().push(character),
        }
    }
    words.extend(word);
    words
}

#[cfg(test)]
pub(super) mod tests {
    use drover_model::Uid;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;
    use crate::fixtures;

    /// The command, or its stderr less any hints.
    pub fn read(line: &str) -> Result<Command, String> {
        let uid = |name: &str| (name == "alice").then_some(Uid(1000));
        let parsed = Command::parse(
            &words(line),
            &Surroundings { clock: &fixtures::clock(), uid: &uid, is_group: &|name| name == "staff" },
        );
        let said = |failure: Failure| failure.stderr.split("drover: hint: ").take(1).collect::<String>();
        parsed.map_err(said)?.ok_or_else(String::new)
    }

    #[test]
    fn commands_are_read_in_slurms_spellings() {
        let ids = |ids: &[u32]| JobList {
            jobs: ids.iter().map(|id| JobRef::Id(JobId(*id))).collect(),
            ..JobList::default()
        };
        let show = |subject, id: Option<&str>| Command::Show(Entity::Cluster(subject), id.map(String::from));
        for (line, expected) in [
            ("SHOW JobId=7", show(Subject::Jobs, Some("7"))),
            ("sho j 7", show(Subject::Jobs, Some("7"))),
            ("show part", show(Subject::Partitions, None)),
            ("show hostname 'a b'", Command::Show(Entity::HostNames, Some("a b".into()))),
            ("uhold 7,8 jobid=9", Command::Act(ids(&[7, 8, 9]), JobAction::Hold { as_user: true })),
            (
                "rel Name=a x",
                Command::Act(
                    JobList { names: vec!["a".into()], invalid: vec!["x".into()], ..ids(&[]) },
                    JobAction::Release,
                ),
            ),
            (
                "requeuehold State=SpecialExit 7",
                Command::Act(ids(&[7]), JobAction::Requeue { hold: Some(Hold::SpecialExit) }),
            ),
            (
                "write batch 7 -",
                Command::WriteScript { job: Some(JobRef::Id(JobId(7))), file: Some("-".into()) },
            ),
        ] {
            assert_eq!(read(line), Ok(expected), "{line}");
        }
    }

    #[test]
    fn bad_commands_get_slurms_words_and_unbuilt_ones_a_reason() {
        for (line, expected) in [
            ("zz", "invalid keyword: zz\n"),
            ("rel", "too few arguments for keyword:rel\n"),
            ("ping x", "too many arguments for keyword:ping\n"),
            ("show job 7 8", "too many arguments for keyword:show\n"),
            ("show host a", "invalid entity:host for keyword:show \n"),
            ("write zz", "invalid write argument:zz\n"),
            (
                "show fed",
                "scontrol: error: show federation is not supported by Drover: there are no federations\n",
            ),
        ] {
            assert_eq!(read(line), Err(expected.into()));
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 2000, ..Default::default() })]

        #[test]
        fn no_command_reaches_every_job_by_naming_none(
            line in "(hold|requeue|update|power|show)( (incomplete|job|name|jobname|node|state|down|timelimit|nice|)(|=|\\+=)(|7|-1|é|7_\\[|,|'|99999999999)){0,4}"
        ) {
            if let Ok(Command::Act(list, _)) = read(&line) {
                prop_assert!(list.filters().iter().all(|filter| !filter.jobs.is_empty() || !filter.names.is_empty()));
            }
        }
    }
}
