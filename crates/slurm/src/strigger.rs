//! `strigger`'s command line, its listing, and what a trigger's program is given.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::fmt::Write;

use drover_model::TriggerEvent::{self, *};
use drover_model::{Firing, NodeName, Trigger, TriggerFilter, TriggerRequest, TriggerSubject, Uid, hostlist};

use crate::getopt::Support::{Refused, Works};
use crate::getopt::Takes::{Nothing, OptionalValue, Value};
use crate::getopt::{self, Flag, Operands};
use crate::{Failure, display, values, version};

const USAGE: &str = "Usage: strigger --set | --get | --clear [OPTION...]\n";
const MAX_OFFSET: u16 = 32_000;
const NO_DAEMON: &str = "there is no slurmdbd: the controller writes the history itself";
const NO_PRIMARY: &str =
    "no controller is the primary; --backup_slurmctld_assumed_control tells of each takeover";
const UNWATCHED: &str = "the leader does not watch its standbys";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Setting {
    Event(TriggerEvent),
    Mode(Mode),
    Cluster,
    Flags,
    Help,
    Id,
    Job,
    NoHeader,
    Nodes,
    Offset,
    Program,
    Quiet,
    Usage,
    User,
    Verbose,
    Version,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Mode {
    Set,
    Get,
    Clear,
}

const fn event(
    long: &'static str,
    short: Option<char>,
    event: TriggerEvent,
    help: &'static str,
) -> Flag<Setting> {
    Flag::new(long, short, Nothing, Works(Setting::Event(event), help))
}

#[rustfmt::skip]
pub static OPTIONS: &[Flag<Setting>] = &[
    event("backup_slurmctld_assumed_control", Some('C'), TookOver, "when a standby takes over"),
    Flag::new("backup_slurmctld_failure", Some('B'), Nothing, Refused(UNWATCHED)),
    Flag::new("backup_slurmctld_resumed_operation", Some('c'), Nothing, Refused(UNWATCHED)),
    Flag::new("burst_buffer", None, Nothing, Refused("there are no burst buffers")),
    Flag::new("clear", None, Nothing, Works(Setting::Mode(Mode::Clear), "remove the triggers of --id, --jobid or --user")),
    Flag::new("clusters", Some('M'), Value("NAME"), Works(Setting::Cluster, "fail unless this is the cluster's name")),
    event("down", Some('d'), Down, "when a node goes down"),
    event("drained", Some('D'), Drained, "when a draining node has no job left"),
    event("draining", None, Draining, "when a node is told to drain"),
    Flag::new("fail", Some('F'), Nothing, Refused("no node has the state FAIL; use --draining")),
    event("fini", Some('f'), Finished, "when the job ends"),
    Flag::new("flags", None, Value("PERM"), Works(Setting::Flags, "keep the trigger after it fires")),
    Flag::new("front_end", None, Nothing, Refused("there are no front-end nodes")),
    Flag::new("get", None, Nothing, Works(Setting::Mode(Mode::Get), "list the triggers that match the other options")),
    Flag::new("help", None, Nothing, Works(Setting::Help, "print this help")),
    Flag::new("id", Some('i'), Value("ID"), Works(Setting::Id, "the trigger to list or clear")),
    event("idle", Some('I'), Idle, "when a node has been idle for --offset seconds"),
    Flag::new("jobid", Some('j'), Value("JOB"), Works(Setting::Job, "watch this job and its nodes")),
    Flag::new("node", Some('n'), OptionalValue("HOSTS"), Works(Setting::Nodes, "watch these nodes; by default, all")),
    Flag::new("noheader", Some('N'), Nothing, Works(Setting::NoHeader, "list with no header")),
    Flag::new("offset", Some('o'), Value("SECONDS"), Works(Setting::Offset, "run the program so long after the event, or if negative, before the time limit")),
    Flag::new("primary_database_failure", Some('h'), Nothing, Refused("the controller starts nothing while it cannot write its state; watch its log")),
    event("primary_database_resumed_operation", Some('H'), StoreMended, "when the state can be written again"),
    Flag::new("primary_slurmctld_acct_buffer_full", Some('e'), Nothing, Refused(NO_DAEMON)),
    event("primary_slurmctld_failure", Some('a'), LeaderLost, "when the leader is lost; the standby that takes over runs it"),
    Flag::new("primary_slurmctld_resumed_control", Some('b'), Nothing, Refused(NO_PRIMARY)),
    event("primary_slurmctld_resumed_operation", Some('A'), Restarted, "when the controller that last led starts again"),
    Flag::new("primary_slurmdbd_failure", Some('g'), Nothing, Refused(NO_DAEMON)),
    Flag::new("primary_slurmdbd_resumed_operation", Some('G'), Nothing, Refused(NO_DAEMON)),
    Flag::new("program", Some('p'), Value("PATH"), Works(Setting::Program, "what to run on the controller's host, with any arguments")),
    Flag::new("quiet", Some('Q'), Nothing, Works(Setting::Quiet, "let --clear succeed when nothing matches")),
    event("reconfig", Some('r'), Reconfigured, "when the cluster file is put into force, or a node leaves or enters service"),
    event("resume", Some('R'), Resumed, "when a node is resumed"),
    Flag::new("set", None, Nothing, Works(Setting::Mode(Mode::Set), "set a trigger")),
    event("time", Some('t'), TimeLimit, "when the job reaches its time limit"),
    event("up", Some('u'), Up, "when a node that was down returns"),
    Flag::new("usage", None, Nothing, Works(Setting::Usage, "print a one-line summary")),
    Flag::new("user", None, Value("USER"), Works(Setting::User, "list or clear this user's triggers")),
    Flag::new("verbose", Some('v'), Nothing, Works(Setting::Verbose, "say how many triggers were read")),
    Flag::new("version", Some('V'), Nothing, Works(Setting::Version, "print the version of Slurm that Drover follows")),
];

#[derive(Debug, Default)]
pub struct Strigger {
    pub filter: TriggerFilter,
    pub cluster: Option<String>,
    pub quiet: bool,
    pub verbose: bool,
    events: BTreeSet<TriggerEvent>,
    /// Empty is every node.
    nodes: Option<Vec<NodeName>>,
    offset: i16,
    permanent: bool,
    program: Option<String>,
    no_header: bool,
}

#[derive(Debug)]
pub enum Parsed {
    Run(Mode, Strigger),
    Print(String),
}

pub fn error(message: impl std::fmt::Display) -> Failure {
    Failure::error(1, "strigger", message)
}

pub fn parse(arguments: &[OsString], uid: &dyn Fn(&str) -> Option<Uid>) -> Result<Parsed, Failure> {
    let line =
        getopt::scan(OPTIONS, arguments, Operands::Anywhere).map_err(|error| error.failure("strigger", 1))?;
    let (mut it, mut modes) = (Strigger::default(), BTreeSet::new());
    for (flag, value) in line.options {
        let (Works(setting, _), value) = (flag.support, value.unwrap_or_default()) else { continue };
        let invalid = || error(format_args!("Invalid {} {value}", flag.long));
        match setting {
            Setting::Event(event) => _ = it.events.insert(event),
            Setting::Mode(mode) => _ = modes.insert(mode),
            Setting::Cluster => it.cluster = Some(value),
            Setting::Flags if value.split(',').all(|word| word.eq_ignore_ascii_case("PERM")) => {
                it.permanent = true
            }
            Setting::Flags => return Err(invalid()),
            Setting::Id => it.filter.id = Some(values::number(&value).ok_or_else(invalid)?),
            Setting::Job => it.filter.job = Some(values::job_id(&value).ok_or_else(invalid)?),
            Setting::User => it.filter.user = Some(uid(&value).ok_or_else(invalid)?),
            Setting::Nodes => {
                let names = hostlist::expand(&value).map_err(|cause| invalid().hint(cause))?;
                it.nodes = Some(names.into_iter().map(Into::into).collect());
            }
            Setting::Offset => {
                let offset = value.parse::<i16>().ok().filter(|offset| offset.unsigned_abs() <= MAX_OFFSET);
                it.offset = offset.ok_or_else(|| {
                    error(format_args!("The --offset parameter must be between +/-{MAX_OFFSET}"))
                })?;
            }
            Setting::Program => it.program = Some(value),
            Setting::NoHeader => it.no_header = true,
            Setting::Quiet => it.quiet = true,
            Setting::Verbose => it.verbose = true,
            Setting::Help => {
                let purpose =
                    "Have the controller run a program when something happens to a node, a job or itself.";
                return Ok(Parsed::Print(format!("{USAGE}{purpose}\n\n{}", getopt::help(OPTIONS))));
            }
            Setting::Usage => return Ok(Parsed::Print(USAGE.into())),
            Setting::Version => return Ok(Parsed::Print(version())),
        }
    }
    // Slurm passes over it, and then watches every node where one was meant.
    if let Some(word) = line.operands.first() {
        return Err(error(format_args!("Unexpected argument {}", word.display()))
            .hint("nodes follow their option with no blank, as in --node=n1 or -nn1"));
    }
    match Vec::from_iter(modes)[..] {
        [Mode::Clear] if it.filter == TriggerFilter::default() => {
            Err(error("You must specify a --id, --jobid, or --user to clear"))
        }
        [mode] => Ok(Parsed::Run(mode, it)),
        _ => Err(error("You must use exactly one of the following options: --set, --get or --clear")),
    }
}

impl Strigger {
    /// What `--set` asks for.
    pub fn request(&self, exists: &dyn Fn(&str) -> bool) -> Result<TriggerRequest, Failure> {
        if self.events.is_empty() {
            return Err(error("You must specify a trigger"));
        }
        let program = self.program.clone().ok_or_else(|| error("You must specify a --program value"))?;
        let subject = match (self.filter.job, self.nodes.as_deref()) {
            (Some(job), _) => TriggerSubject::Job(job),
            _ if self.events.iter().any(|event| event.needs_job()) => {
                return Err(error("You must specify a --jobid value"));
            }
            (None, None | Some([])) => TriggerSubject::Cluster,
            (None, Some(nodes)) => TriggerSubject::Nodes(nodes.iter().cloned().collect()),
        };
        if !program.starts_with('/') {
            return Err(error("The --program value must start with \"/\""));
        }
        if !program.split_whitespace().next().is_some_and(exists) {
            return Err(error("Invalid --program value, file not found"));
        }
        let (events, offset, permanent) = (self.events.clone(), self.offset, self.permanent);
        Ok(TriggerRequest { subject, events, offset, permanent, program })
    }

    /// What `--get` prints.
    pub fn listing<'a>(&self, triggers: impl IntoIterator<Item = &'a Trigger>) -> String {
        let mut text = String::new();
        for Trigger { id, owner, request, .. } in triggers {
            let (kind, subject) = match &request.subject {
                TriggerSubject::Job(job) => ("job", job.to_string()),
                TriggerSubject::Nodes(nodes) => ("node", host_list(nodes)),
                TriggerSubject::Cluster if request.events.contains(&StoreMended) => ("database", "*".into()),
                TriggerSubject::Cluster if request.events.iter().any(|it| it.is_the_controllers()) => {
                    ("slurmctld", "*".into())
                }
                TriggerSubject::Cluster => ("node", "*".into()),
            };
            if !self.events.is_subset(&request.events) || (self.nodes.is_some() && kind != "node") {
                continue;
            }
            if text.is_empty() && !self.no_header {
                text += "TRIG_ID RES_TYPE   RES_ID TYPE                                OFFSET USER     FLAGS PROGRAM\n";
            }
            let events = display::comma_list(request.events.iter().map(|event| event_name(*event)));
            let (offset, user, flags) =
                (request.offset, &owner.user, if request.permanent { "PERM" } else { "" });
            let program = display::plain(&request.program);
            let _ = writeln!(
                text,
                "{id:>7} {kind:<9} {subject:>7} {events:<35} {offset:>6} {user:<8} {flags:<5} {program}"
            );
        }
        text
    }
}

fn event_name(event: TriggerEvent) -> &'static str {
    let is_its =
        |flag: &&Flag<Setting>| matches!(flag.support, Works(Setting::Event(own), _) if own == event);
    OPTIONS.iter().find(is_its).map_or("unknown", |flag| flag.long)
}

fn host_list<'a>(nodes: impl IntoIterator<Item = &'a NodeName>) -> String {
    let mut nodes = Vec::from_iter(nodes);
    nodes.sort_by(|a, b| hostlist::natural_order(a.as_str(), b.as_str()));
    hostlist::compress(&nodes)
}

/// What follows the program's own arguments.
pub fn argument(request: &TriggerRequest, firing: &Firing) -> String {
    match request.subject {
        TriggerSubject::Job(job) => job.to_string(),
        _ if firing.nodes.is_empty() => event_name(firing.event).into(),
        _ => host_list(&firing.nodes),
    }
}

#[cfg(test)]
mod tests {
    use drover_model::RequestKey;

    use super::*;

    fn read(line: &str) -> Result<Strigger, Failure> {
        match parse(&Vec::from_iter(line.split(' ').map(OsString::from)), &|_| None)? {
            Parsed::Run(_, strigger) => Ok(strigger),
            Parsed::Print(text) => panic!("{text}"),
        }
    }

    fn request(line: &str) -> Result<TriggerRequest, Failure> {
        read(line)?.request(&|path| path == "/p")
    }

    #[test]
    fn triggers_are_listed_as_slurm_lists_them() {
        let lines = ["-D -nn[9-10] --flags=perm", "-j 9 -t -o -60", "-A"];
        let triggers = Vec::from_iter(lines.iter().zip(3..).map(|(line, id)| Trigger {
            id,
            key: RequestKey([0; 16]),
            owner: (*crate::fixtures::running(1, &["n1"]).owner).clone(),
            request: request(&format!("--set -p /p {line}")).unwrap(),
            gathering: None,
            last_limit: None,
            last_idle: None,
        }));
        let rows = [
            "TRIG_ID RES_TYPE   RES_ID TYPE                                OFFSET USER     FLAGS PROGRAM\n",
            "      3 node      n[9-10] drained                                  0 alice    PERM  /p\n",
            "      4 job             9 time                                   -60 alice          /p\n",
            "      5 slurmctld       * primary_slurmctld_resumed_operation      0 alice          /p\n",
        ];
        let listed = |line| read(line).unwrap().listing(&triggers);
        assert_eq!(listed("--get"), rows.concat());
        assert_eq!([listed("--get -N -n"), listed("--get -Nt"), listed("--get -d")], [rows[1], rows[2], ""]);
    }

    #[test]
    fn what_is_missing_or_cannot_happen_is_named() {
        for (line, words) in [
            ("--set --get", "exactly one"),
            ("--clear", "--id, --jobid, or --user"),
            ("--set", "specify a trigger"),
            ("--set -d", "specify a --program"),
            ("--set -f -p /p", "specify a --jobid"),
            ("--set -d -p p", "must start with"),
            ("--set -d -p /q", "file not found"),
            ("--set -d -p /p -o 32001", "+/-32000"),
            ("--set -d -p /p -n n1", "Unexpected argument n1"),
            ("--set -g -p /p", "--primary_slurmdbd_failure is not supported"),
        ] {
            assert!(request(line).unwrap_err().stderr.contains(words), "{line}");
        }
    }
}
