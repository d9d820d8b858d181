//! `scontrol update`: its `KEY=VALUE` words, and what they are about.

use drover_model::Uid;

use super::keyword::{Keyword, find};
use super::{Command, error, failure, update_exemptions, update_job, update_node, update_step};
use crate::Failure;
use crate::display::Clock;

/// What a command draws on beyond its own words.
pub struct Surroundings<'a> {
    pub clock: &'a Clock,
    pub uid: &'a dyn Fn(&str) -> Option<Uid>,
    pub is_group: &'a dyn Fn(&str) -> bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum UpdateTarget {
    Jobs,
    Nodes,
    Partition,
    Reservation,
    Steps,
    ExemptNodes,
    ExemptPartitions,
    ExemptStates,
}

/// The keys that say what is updated. Of several, the one that is first here decides.
pub static UPDATE_TARGETS: &[Keyword<UpdateTarget>] = &[
    Keyword::works("JobId", UpdateTarget::Jobs, "jobs by id").or(&["Job"]),
    Keyword::works("JobName", UpdateTarget::Jobs, "jobs by name"),
    Keyword::works("StepId", UpdateTarget::Steps, "one step, or all those of a job"),
    Keyword::works("ReservationName", UpdateTarget::Reservation, "a reservation"),
    Keyword::works(
        "PartitionName",
        UpdateTarget::Partition,
        "a partition, with the keys of a PartitionName line",
    ),
    Keyword::works("NodeName", UpdateTarget::Nodes, "nodes by name"),
    Keyword::refused("FrontendName", "there are no front-end nodes"),
    Keyword::refused("SlurmctldDebug", "the log level cannot be changed while the controller runs"),
    Keyword::works(
        "SuspendExcNodes",
        UpdateTarget::ExemptNodes,
        "nodes that idleness does not power down; =, += or -=",
    ),
    Keyword::works("SuspendExcParts", UpdateTarget::ExemptPartitions, "the same for partitions"),
    Keyword::works("SuspendExcStates", UpdateTarget::ExemptStates, "the same for states"),
];

/// `KEY`, `KEY=VALUE`, `KEY+=VALUE` or `KEY-=VALUE`.
#[derive(Clone, Copy, Debug)]
pub(super) struct Assignment<'a> {
    pub word: &'a str,
    pub key: &'a str,
    pub sign: Option<char>,
    pub value: Option<&'a str>,
}

impl<'a> Assignment<'a> {
    pub fn new(word: &'a str) -> Self {
        let Some((key, value)) = word.split_once('=') else {
            return Self { word, key: word, sign: None, value: None };
        };
        let bare = key.strip_suffix(['+', '-']);
        Self { word, key: bare.unwrap_or(key), sign: bare.and(key.chars().last()), value: Some(value) }
    }

    /// Its row in `table`, and what to do for it.
    pub fn look_up<A: Copy>(&self, table: &[Keyword<A>]) -> Result<(&'static str, A), Failure> {
        let row = find(table, self.key).ok_or_else(|| match self.value {
            Some(_) => aborted(format_args!("Update of this parameter is not supported: {}", self.word)),
            None => self.invalid(),
        })?;
        Ok((row.name, row.action("update of ")?))
    }

    /// The value after a plain `=`.
    pub fn plain_value(&self) -> Result<&'a str, Failure> {
        match self.sign {
            Some(_) => Err(error(format_args!("Option {} does not accept [+|-]= syntax", self.word))),
            None => self.value.ok_or_else(|| self.invalid()),
        }
    }

    fn invalid(&self) -> Failure {
        aborted(format_args!("Invalid input: {}", self.word))
    }
}

pub(super) fn aborted(line: impl std::fmt::Display) -> Failure {
    failure(format_args!("{line}\nRequest aborted"))
}

pub(super) fn parse(words: &[String], surroundings: &Surroundings) -> Result<Command, Failure> {
    let target_of = |key: &str| find(UPDATE_TARGETS, key).filter(|_| key.len() >= 3);
    let mut assignments = Vec::new();
    let mut words = words.iter().map(|word| Assignment::new(word));
    while let Some(mut assignment) = words.next() {
        // `update job 7 …` is as good as `update job=7 …`.
        if assignment.value.is_none() && target_of(assignment.key).is_some() {
            assignment.value = words.next().map(|next| next.word);
        }
        assignments.push(assignment);
    }
    let named: Vec<_> =
        assignments.iter().filter_map(|assignment| Some(target_of(assignment.key)?.name)).collect();
    let target = UPDATE_TARGETS.iter().find(|row| named.contains(&row.name)).ok_or_else(|| {
        failure(
            "No valid entity in update command\n\
             Input line must include \"NodeName\", \"PartitionName\", \"Reservation\", \"JobId\", or \"SlurmctldDebug\"",
        )
    })?;
    match target.action("update of ")? {
        UpdateTarget::Jobs => update_job::parse(&assignments, surroundings).map(Command::UpdateJobs),
        UpdateTarget::Nodes => update_node::parse(&assignments).map(Command::UpdateNodes),
        UpdateTarget::Partition => super::site::partition(&assignments, false),
        UpdateTarget::Reservation => super::reservation::update(&assignments, surroundings),
        UpdateTarget::Steps => update_step::parse(&assignments).map(Command::UpdateSteps),
        UpdateTarget::ExemptNodes | UpdateTarget::ExemptPartitions | UpdateTarget::ExemptStates => {
            update_exemptions::parse(&assignments).map(Command::Exempt)
        }
    }
}
