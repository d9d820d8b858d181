//! The words after a report's name, and the period that they come to.

use std::time::Duration;

use drover_model::{AccountName, Gid, JobRef, NodeName, Period, Timestamp, hostlist};

use super::{Surroundings, error, stands_for};
use crate::Failure;
use crate::display::Clock;
use crate::table::entries;
use crate::values::{self, Tense};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Key {
    Accounts,
    AcctAsParent,
    AllClusters,
    Clusters,
    End,
    FlatView,
    Format,
    Gid,
    Group,
    Grouping,
    Ids,
    Jobs,
    Names,
    Nodes,
    Partitions,
    PrintJobCount,
    Qos,
    Start,
    TopCount,
    Tree,
    Users,
    Wckeys,
}

const OF_EVERY_REPORT: &[Key] = &[Key::AllClusters, Key::Clusters, Key::End, Key::Format, Key::Start];

impl Key {
    /// Its name, the fewest letters that stand for it, and whether it has a value.
    fn spelling(self) -> (&'static str, usize, bool) {
        match self {
            Self::Accounts => ("Accounts", 1, true),
            Self::AcctAsParent => ("AcctAsParent", 4, false),
            Self::AllClusters => ("All_Clusters", 2, false),
            Self::Clusters => ("Clusters", 1, true),
            Self::End => ("End", 1, true),
            Self::FlatView => ("FlatView", 2, false),
            Self::Format => ("Format", 1, true),
            Self::Gid => ("GID", 2, true),
            Self::Group => ("Group", 1, false),
            Self::Grouping => ("Grouping", 2, true),
            Self::Ids => ("Ids", 1, true),
            Self::Jobs => ("Jobs", 1, true),
            Self::Names => ("Names", 2, true),
            Self::Nodes => ("Nodes", 2, true),
            Self::Partitions => ("Partitions", 1, true),
            Self::PrintJobCount => ("PrintJobCount", 2, false),
            Self::Qos => ("QOS", 1, true),
            Self::Start => ("Start", 1, true),
            Self::TopCount => ("TopCount", 1, true),
            Self::Tree => ("Tree", 4, false),
            Self::Users => ("Users", 1, true),
            Self::Wckeys => ("Wckeys", 1, true),
        }
    }

    pub fn name(self) -> &'static str {
        self.spelling().0
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Grouping {
    /// The least size of each column but the first, in order.
    From(Vec<u32>),
    Individual,
}

/// A list that is empty admits everything.
#[derive(Debug, Default)]
pub struct Conditions {
    start: Option<Timestamp>,
    end: Option<Timestamp>,
    switches: Vec<Key>,
    pub format: Vec<String>,
    pub clusters: Vec<String>,
    pub accounts: Vec<AccountName>,
    pub users: Vec<String>,
    pub qos: Vec<String>,
    pub wckeys: Vec<String>,
    pub names: Vec<String>,
    pub ids: Vec<u32>,
    pub partitions: Vec<String>,
    pub nodes: Vec<NodeName>,
    pub groups: Vec<Gid>,
    pub jobs: Vec<JobRef>,
    pub grouping: Option<Grouping>,
    pub top_count: Option<u32>,
}

/// Names are matched in any case.
pub fn admits(wanted: &[String], name: Option<&str>) -> bool {
    wanted.is_empty() || name.is_some_and(|name| wanted.iter().any(|it| it.eq_ignore_ascii_case(name)))
}

impl Conditions {
    pub fn parse(keys: &[Key], words: &[String], surroundings: &Surroundings) -> Result<Self, Failure> {
        let mut conditions = Self::default();
        for word in words.iter().filter(|word| !stands_for(word, "Where", 5)) {
            let (given, value) =
                word.split_once('=').map_or((word.as_str(), None), |(key, it)| (key, Some(it)));
            let key = keys.iter().chain(OF_EVERY_REPORT).find(|key| {
                let (name, shortest, has_value) = key.spelling();
                has_value == value.is_some() && stands_for(given, name, shortest)
            });
            let key = key.or(keys.first().filter(|_| value.is_none())).ok_or_else(|| {
                Failure::new(1, format_args!(" Unknown condition: {word}\nUse keyword set to modify value"))
                    .hint("`sreport help` lists the keys of each report")
            })?;
            conditions.apply(*key, value.unwrap_or(word), surroundings)?;
        }
        Ok(conditions)
    }

    fn apply(&mut self, key: Key, value: &str, surroundings: &Surroundings) -> Result<(), Failure> {
        let (clock, texts) = (&surroundings.clock, entries(value).map(String::from));
        let date =
            || values::date(value, clock.now, clock.zone(), Tense::Past).map_err(|it| Failure::new(1, it));
        let invalid = |text: &str| error(format_args!("Invalid value for {} ({text})", key.name()));
        let number = |text: &str| values::number::<u32>(text).ok_or_else(|| invalid(text));
        match key {
            Key::AcctAsParent
            | Key::AllClusters
            | Key::FlatView
            | Key::Group
            | Key::PrintJobCount
            | Key::Tree => self.switches.push(key),
            Key::Accounts => self.accounts.extend(texts.map(|name| name.to_lowercase().into())),
            Key::Clusters => self.clusters.extend(texts),
            Key::End => self.end = Some(date()?),
            Key::Format => self.format.extend(texts),
            Key::Gid => {
                for name in entries(value) {
                    let unknown = || error(format_args!("Invalid group id: {name}"));
                    self.groups.push((surroundings.gid)(name).ok_or_else(unknown)?);
                }
            }
            Key::Grouping if value.eq_ignore_ascii_case("individual") => {
                self.grouping = Some(Grouping::Individual)
            }
            Key::Grouping => {
                let mut bounds = entries(value).map(number).collect::<Result<Vec<_>, _>>()?;
                bounds.retain(|bound| *bound > 0);
                bounds.sort_unstable();
                bounds.dedup();
                self.grouping = Some(Grouping::From(bounds));
            }
            Key::Ids => self.ids.extend(entries(value).map(number).collect::<Result<Vec<_>, _>>()?),
            Key::Jobs => {
                for job in values::split_jobs(value) {
                    self.jobs.push(values::step_ref(job).ok_or_else(|| invalid(job))?.0);
                }
            }
            Key::Names => self.names.extend(texts),
            Key::Nodes => {
                self.nodes.extend(hostlist::expand(value).map_err(error)?.into_iter().map(Into::into))
            }
            Key::Partitions => self.partitions.extend(texts),
            Key::Qos => self.qos.extend(texts),
            Key::Start => self.start = Some(date()?),
            Key::TopCount => self.top_count = Some(number(value)?.max(1)),
            Key::Users => self.users.extend(texts),
            Key::Wckeys => self.wckeys.extend(texts),
        }
        Ok(())
    }

    pub fn has(&self, switch: Key) -> bool {
        self.switches.contains(&switch)
    }

    /// At least an hour, from one whole hour of the local time to another. It ends no later than the nearest to now.
    pub fn period(&self, clock: &Clock) -> Result<Period, Failure> {
        let midnight =
            |at| values::date("00:00", at, clock.zone(), Tense::Past).map_err(|it| Failure::new(1, it));
        let today = midnight(clock.now)?;
        let since =
            nearest_hour(self.start.map_or_else(|| midnight(today - Duration::from_secs(1)), Ok)?, clock);
        let until = nearest_hour(self.end.unwrap_or(today).min(clock.now), clock);
        Ok(Period { since, until: until.max(since + Duration::from_secs(3600)) })
    }
}

/// To the nearest minute first, as Slurm does.
fn nearest_hour(at: Timestamp, clock: &Clock) -> Timestamp {
    let instant = jiff::Timestamp::from_millisecond(at.0).unwrap_or_default();
    let offset = i64::from(clock.zone().to_offset(instant).seconds());
    Timestamp::from_seconds((at.seconds() + offset + 1830).div_euclid(3600) * 3600 - offset)
}
