//! `scontrol create reservation` and `scontrol update ReservationName=`.

use std::time::Duration;

use drover_model::ReservationFlag::{self, *};
use drover_model::{
    ENDLESS_RESERVATION, Gres, License, ListChange, ListEdit, ReservationChange, ReservationName,
    ReservationOrder, Tres,
};

use super::keyword::{Keyword, find};
use super::site::node_change;
use super::update::{Assignment, Surroundings};
use super::{Command, error, failure};
use crate::Failure;
use crate::listing::list;
use crate::values::{self, Tense};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ReservationKey {
    Accounts,
    Comment,
    Cores,
    Duration,
    End,
    Features,
    Flags,
    Groups,
    Licenses,
    MaxStartDelay,
    Name,
    NodeCount,
    Nodes,
    Partition,
    Skip,
    Start,
    Tres,
    TresPerNode,
    Users,
}

use ReservationKey as Key;

#[rustfmt::skip]
pub static RESERVATION_KEYS: &[Keyword<Key>] = &[
    Keyword::works("ReservationName", Key::Name, "which one; `create` makes a name up without it").or(&["Reservations"]),
    Keyword::works("StartTime", Key::Start, "when it begins"),
    Keyword::works("EndTime", Key::End, "when it ends"),
    Keyword::works("Duration", Key::Duration, "how long it lasts, or UNLIMITED; =, += or -="),
    Keyword::works("Users", Key::Users, "who may use it, or with - before each name, who may not; =, += or -="),
    Keyword::works("Groups", Key::Groups, "whose members may use it, in place of Users"),
    Keyword::works("Accounts", Key::Accounts, "as Users, for accounts and those below them"),
    Keyword::works("Nodes", Key::Nodes, "a host list, ALL, or +a,-b; =, += or -=").or(&["NodeName", "NodeList", "Node"]),
    Keyword::works("NodeCnt", Key::NodeCount, "how many nodes to choose").or(&["NodeCount"]),
    Keyword::works("CoreCnt", Key::Cores, "how many cores to hold in all, in place of whole nodes").or(&["CoreCount", "CPUCnt", "CPUCount"]),
    Keyword::works("TRES", Key::Tres, "cpu, node, gres/NAME and license/NAME, each with its count in all"),
    Keyword::works("TRESPerNode", Key::TresPerNode, "cpu and gres/NAME, each with its count on every node"),
    Keyword::works("Licenses", Key::Licenses, "NAME[:COUNT],..."),
    Keyword::works("Features", Key::Features, "what the nodes must have, as in --constraint"),
    Keyword::works("PartitionName", Key::Partition, "where nodes are chosen, and where its jobs go if they name none"),
    Keyword::works("Flags", Key::Flags, "those below; =, += or -="),
    Keyword::works("MaxStartDelay", Key::MaxStartDelay, "other jobs may use it if --signal=R: gets them out within this time"),
    Keyword::works("Comment", Key::Comment, "a comment"),
    Keyword::works("Skip", Key::Skip, "move one that repeats on to its next time"),
    Keyword::refused("BurstBuffer", "there are no burst buffers"),
];

#[rustfmt::skip]
pub static RESERVATION_FLAGS: &[Keyword<ReservationFlag>] = &[
    Keyword::works("ANY_NODES", AnyNodes, "it holds licences, and its jobs may use any node").or(&["LICENSE_ONLY"]),
    Keyword::works("DAILY", Daily, "repeat at the same time each day"),
    Keyword::works("FLEX", Flex, "its jobs may run before it, after it and outside it"),
    Keyword::works("HOURLY", Hourly, "repeat each hour"),
    Keyword::works("IGNORE_JOBS", IgnoreJobs, "take nodes even if their jobs run into it"),
    Keyword::works("MAGNETIC", Magnetic, "take jobs that do not ask for it").or(&["PROMISCUOUS"]),
    Keyword::works("MAINT", Maintenance, "mark its nodes for maintenance; it may overlap others").or(&["MAINTENANCE"]),
    Keyword::works("NO_HOLD_JOBS_AFTER_END", NoHoldAfter, "jobs that still wait when it ends are not held"),
    Keyword::works("OVERLAP", Overlap, "it may take what other reservations have"),
    Keyword::works("PART_NODES", PartitionNodes, "follow the nodes of its partition"),
    Keyword::works("PURGE_COMP", Purge, "[=TIME]: end it once it has had no job for that long, or 5 minutes"),
    Keyword::works("REPLACE", Replace, "replace nodes that get a job, as well as those that go down"),
    Keyword::works("REPLACE_DOWN", ReplaceDown, "replace nodes that are down or drained, as is usual"),
    Keyword::works("STATIC_ALLOC", Static, "replace no node"),
    Keyword::works("TIME_FLOAT", Floating, "its start stays as far ahead as it is now"),
    Keyword::works("USER_DELETE", UserDelete, "whoever may use it may delete it"),
    Keyword::works("WEEKDAY", Weekday, "repeat from Monday to Friday"),
    Keyword::works("WEEKEND", Weekend, "repeat on Saturday and Sunday"),
    Keyword::works("WEEKLY", Weekly, "repeat each week"),
];

pub fn reservation_flag(word: &str) -> Option<ReservationFlag> {
    find(RESERVATION_FLAGS, word)?.action("").ok()
}

/// An item of a list, whose own sign comes before that of the key.
pub(super) fn signed<'a, T: From<&'a str>>(sign: Option<char>, item: &'a str) -> (ListEdit, T) {
    let bare = item.strip_prefix(['+', '-']);
    let how = match bare.and(item.chars().next()).or(sign) {
        Some('-') => ListEdit::Remove,
        Some(_) => ListEdit::Add,
        None => ListEdit::Replace,
    };
    (how, bare.unwrap_or(item).into())
}

/// In whole minutes.
fn span(text: &str) -> Option<Duration> {
    match values::duration_seconds(text) {
        Some(seconds) => Some(Duration::from_secs(seconds.div_ceil(60).checked_mul(60)?)),
        None => values::time_limit(text).map(|_| ENDLESS_RESERVATION),
    }
}

fn count(text: &str) -> Option<u32> {
    values::scaled_count(text)?.try_into().ok()
}

struct Reader<'a> {
    surroundings: &'a Surroundings<'a>,
    is_new: bool,
    name: Option<ReservationName>,
    skips: bool,
    change: ReservationChange,
}

impl Reader<'_> {
    fn prefix(&self) -> &'static str {
        if self.is_new { "Error creating the reservation: " } else { "slurm_update error: " }
    }

    fn fault(&self, problem: impl std::fmt::Display) -> Failure {
        error(format_args!("{problem}.  No reservation {}.", if self.is_new { "created" } else { "update" }))
    }

    fn refusal(&self, words: &str, hint: impl std::fmt::Display) -> Failure {
        failure(format_args!("{}{words}", self.prefix())).hint(hint)
    }

    fn read(&mut self, assignment: &Assignment) -> Result<(), Failure> {
        let Assignment { word, sign, value, .. } = *assignment;
        let key = find(RESERVATION_KEYS, assignment.key).map(|row| row.action("")).transpose()?;
        let (key, value) = match (key, value) {
            (Some(Key::Skip), _) => (Key::Skip, ""),
            (Some(Key::Name), None) => return Ok(()),
            (Some(key), Some(value)) => (key, value),
            (None, Some(_)) => return Err(self.fault(format_args!("Unknown parameter {word}"))),
            (_, None) => {
                let problem =
                    format_args!("Misformatted parameter '{word}', most options have a parameter after '='");
                return Err(self.fault(problem));
            }
        };
        if !matches!(
            key,
            Key::Accounts | Key::Duration | Key::Flags | Key::Groups | Key::Nodes | Key::Users | Key::Skip
        ) {
            assignment.plain_value()?;
        }
        let invalid = |reader: &Self, what: &str| reader.fault(format_args!("Invalid {what} {word}"));
        match key {
            Key::Name => self.name = Some(value.into()),
            Key::Skip => self.skips = true,
            Key::Comment => self.change.comment = Some(value.into()),
            Key::Partition => self.change.extent.partition = Some(value.into()),
            Key::Start | Key::End => {
                let clock = self.surroundings.clock;
                let at = values::date(value, clock.now, clock.zone(), Tense::Future).map_err(|cause| {
                    let what = if key == Key::Start { "start time" } else { "end time" };
                    Failure { stderr: format!("{cause}\n{}", invalid(self, what).stderr), code: 1 }
                })?;
                *(if key == Key::Start { &mut self.change.start } else { &mut self.change.end }) = Some(at);
            }
            Key::Duration => {
                let (how, text): (_, &str) = signed(sign, value);
                self.change.duration = Some((how, span(text).ok_or_else(|| invalid(self, "duration"))?));
            }
            Key::MaxStartDelay => {
                self.change.max_start_delay = Some(span(value).ok_or_else(|| invalid(self, "duration"))?)
            }
            Key::Users => {
                let known =
                    self.names(sign, value, &|name| (self.surroundings.uid)(name).map(|_| name.into()));
                self.change.users =
                    Some(known.map_err(|name| {
                        self.refusal("Invalid user id", format!("there is no user {name}"))
                    })?);
            }
            Key::Groups => {
                let known =
                    self.names(sign, value, &|name| (self.surroundings.is_group)(name).then(|| name.into()));
                self.change.groups =
                    Some(known.map_err(|name| {
                        self.refusal("Invalid group id", format!("there is no group {name}"))
                    })?);
            }
            Key::Accounts => {
                self.change.accounts = self.names(sign, value, &|name| Some(name.to_lowercase())).ok()
            }
            Key::Nodes if sign.is_none() && value.eq_ignore_ascii_case("ALL") => {
                _ = self.change.set.insert(AllNodes)
            }
            Key::Nodes => {
                let nodes = node_change(sign, value)
                    .map_err(|cause| self.refusal("Invalid node name specified", cause))?;
                self.change.nodes = Some(nodes);
            }
            Key::NodeCount | Key::Cores => {
                let (name, noun) = if key == Key::Cores { ("CoreCnt", "core") } else { ("NodeCnt", "node") };
                if value.contains(',') {
                    return Err(error(format_args!(
                        "Using a comma separated array for {name} is no longer valid."
                    )));
                }
                let count = count(value)
                    .ok_or_else(|| error(format_args!("\"{value}\" is not a valid {noun} count")))?;
                let extent = &mut self.change.extent;
                *(if key == Key::Cores { &mut extent.cores } else { &mut extent.node_count }) = Some(count);
            }
            Key::Licenses => {
                let licenses = if value.is_empty() { Some(Vec::new()) } else { values::licenses(value) };
                let refusal =
                    || self.refusal("Invalid license specification", "give each as NAME or NAME:COUNT");
                self.change.licenses = Some(licenses.ok_or_else(refusal)?);
            }
            Key::Features if value.is_empty() => self.change.clears_features = true,
            Key::Features => {
                let refusal =
                    |_| self.refusal("Invalid feature specification", "write it as for --constraint");
                self.change.extent.features = Some(values::constraint(value).map_err(refusal)?);
            }
            Key::Flags => list(value).try_for_each(|flag| self.flag(sign, flag))?,
            Key::Tres | Key::TresPerNode => {
                for entry in list(value) {
                    self.tres(entry, key == Key::TresPerNode).ok_or_else(|| {
                        let hint = format!("{entry} cannot be reserved; use cpu, node, gres/NAME or license/NAME, with =COUNT");
                        self.refusal("Invalid Trackable RESource (TRES) specification", hint)
                    })?;
                }
            }
        }
        Ok(())
    }

    /// The error is a name that `known` does not know.
    fn names(
        &self,
        sign: Option<char>,
        names: &str,
        known: &dyn Fn(&str) -> Option<String>,
    ) -> Result<ListChange<String>, String> {
        let entry = |item| {
            let (how, name): (_, &str) = signed(sign, item);
            // One who has since left the system can still be taken off the list.
            let name =
                known(name).or((how == ListEdit::Remove && !self.is_new).then(|| name.into())).ok_or(name)?;
            Ok((how, name))
        };
        list(names).map(entry).collect()
    }

    fn flag(&mut self, sign: Option<char>, item: &str) -> Result<(), Failure> {
        let (how, text): (_, &str) = signed(sign, item);
        let (name, time) = text.split_once('=').map_or((text, None), |(name, time)| (name, Some(time)));
        let shown = format!("{}{item}", sign.map(String::from).unwrap_or_default());
        let invalid = self.fault(format_args!("Error parsing flags {shown}"));
        match (how, reservation_flag(name), time.map(span)) {
            (_, Some(Floating), _) if !self.is_new => return Err(invalid),
            (ListEdit::Remove, Some(Overlap | NoHoldAfter), _) => return Err(invalid),
            (ListEdit::Remove, Some(flag), None) => _ = self.change.cleared.insert(flag),
            (_, Some(flag), None) => _ = self.change.set.insert(flag),
            (ListEdit::Replace | ListEdit::Add, Some(Purge), Some(Some(time))) => {
                self.change.set.insert(Purge);
                self.change.purge_after = Some(time);
            }
            _ => return Err(invalid),
        }
        Ok(())
    }

    fn tres(&mut self, entry: &str, is_per_node: bool) -> Option<()> {
        let (name, amount) = entry.rsplit_once('=').or_else(|| entry.rsplit_once(':'))?;
        let extent = &mut self.change.extent;
        match (name.parse().ok()?, is_per_node) {
            (Tres::Cpu, false) => extent.cores = Some(count(amount)?),
            (Tres::Cpu, true) => extent.cores_per_node = Some(count(amount)?),
            (Tres::Node, false) => extent.node_count = Some(count(amount)?),
            (Tres::Gres { name, kind }, _) => {
                let gres = Gres {
                    name: name.to_string(),
                    kind: kind.map(|it| it.to_string()),
                    count: values::scaled_count(amount)?,
                };
                if is_per_node { &mut extent.gres_per_node } else { &mut extent.gres }.push(gres);
            }
            (Tres::License(name), false) => self
                .change
                .licenses
                .get_or_insert_default()
                .push(License { name: name.to_string(), count: count(amount)? }),
            _ => return None,
        }
        Some(())
    }

    /// What a new one lacks, in Slurm's words.
    fn lack(&self) -> Option<&'static str> {
        let ReservationChange {
            start,
            end,
            duration,
            users,
            groups,
            accounts,
            nodes,
            extent,
            licenses,
            set,
            ..
        } = &self.change;
        let is_given = |list: &Option<ListChange<String>>| list.as_ref().is_some_and(|list| !list.is_empty());
        let holds_something = nodes.is_some()
            || set.contains(&AllNodes)
            || licenses.is_some()
            || extent.is_partial()
            || extent.node_count.is_some()
            || extent.partition.is_some();
        Some(match (start, end, duration) {
            (None, ..) => "A start time must be given",
            (_, None, None) => "An end time or duration must be given",
            (Some(start), Some(end), Some((_, span))) if *start + *span != *end => {
                "StartTime + Duration does not equal EndTime"
            }
            (Some(start), Some(end), _) if start > end => "Start time cannot be after end time",
            _ if set.contains(&PartitionNodes) && (extent.partition.is_none() || nodes.is_some()) => {
                "PART_NODES flag requires specifying a Partition and ALL nodes"
            }
            _ if !holds_something => "CoreCnt, Nodes, NodeCnt, TRES or Watts must be specified",
            _ if ![users, groups, accounts].into_iter().any(is_given) => {
                "Either Users/Groups and/or Accounts must be specified"
            }
            _ if is_given(users) && is_given(groups) => {
                "Users and Groups are mutually exclusive.  You can have one or the other, but not both"
            }
            _ => return None,
        })
    }
}

fn read<'a>(
    assignments: &[Assignment],
    surroundings: &'a Surroundings<'a>,
    is_new: bool,
) -> Result<Reader<'a>, Failure> {
    let mut reader =
        Reader { surroundings, is_new, name: None, skips: false, change: ReservationChange::default() };
    assignments.iter().try_for_each(|assignment| reader.read(assignment))?;
    Ok(reader)
}

pub(super) fn create(assignments: &[Assignment], surroundings: &Surroundings) -> Result<Command, Failure> {
    let reader = read(assignments, surroundings, true)?;
    if let Some(lack) = reader.lack() {
        return Err(reader.fault(lack));
    }
    let prefix = reader.prefix().into();
    Ok(Command::Reserve(ReservationOrder::Create(reader.name, Box::new(reader.change)), prefix))
}

pub(super) fn update(assignments: &[Assignment], surroundings: &Surroundings) -> Result<Command, Failure> {
    let reader = read(assignments, surroundings, false)?;
    let name = reader.name.clone().ok_or_else(|| reader.fault("Reservation must be given"))?;
    let prefix = reader.prefix().into();
    let order = match reader.skips {
        true if reader.change != ReservationChange::default() => {
            return Err(reader.fault("Skip must be given alone"));
        }
        true => ReservationOrder::Skip(name),
        false => ReservationOrder::Update(name, Box::new(reader.change)),
    };
    Ok(Command::Reserve(order, prefix))
}
