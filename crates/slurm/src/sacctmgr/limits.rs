//! The limit that each column shows, which is also the one that its name sets.

use std::time::Duration;

use drover_model::accounting::{CountLimit, TresLimit};
use drover_model::{MiB, Tres};

use crate::display;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Slot {
    Count(CountLimit),
    Tres(TresLimit),
    /// One resource of a limit, by the name that it had before there were TRES.
    One(TresLimit, Tres),
}

const SLOTS: &[(&str, Slot)] = &[
    ("GrpJobs", Slot::Count(CountLimit::GroupRunning)),
    ("GrpJobsAccrue", Slot::Count(CountLimit::GroupAccruing)),
    ("GrpSubmit", Slot::Count(CountLimit::GroupSubmitted)),
    ("GrpWall", Slot::Count(CountLimit::GroupWall)),
    ("MaxJobs", Slot::Count(CountLimit::UserRunning)),
    ("MaxJobsPU", Slot::Count(CountLimit::UserRunning)),
    ("MaxJobsPA", Slot::Count(CountLimit::AccountRunning)),
    ("MaxJobsAccrue", Slot::Count(CountLimit::UserAccruing)),
    ("MaxJobsAccruePU", Slot::Count(CountLimit::UserAccruing)),
    ("MaxJobsAccruePA", Slot::Count(CountLimit::AccountAccruing)),
    ("MaxSubmit", Slot::Count(CountLimit::UserSubmitted)),
    ("MaxSubmitPU", Slot::Count(CountLimit::UserSubmitted)),
    ("MaxSubmitPA", Slot::Count(CountLimit::AccountSubmitted)),
    ("MaxWall", Slot::Count(CountLimit::JobWall)),
    ("MinPrioThres", Slot::Count(CountLimit::MinPriority)),
    ("GrpTRES", Slot::Tres(TresLimit::Group)),
    ("GrpTRESMins", Slot::Tres(TresLimit::GroupMinutes)),
    ("GrpTRESRunMins", Slot::Tres(TresLimit::GroupRunMinutes)),
    ("MaxTRES", Slot::Tres(TresLimit::Job)),
    ("MaxTRESMins", Slot::Tres(TresLimit::JobMinutes)),
    ("MaxTRESPerNode", Slot::Tres(TresLimit::Node)),
    ("MaxTRESPU", Slot::Tres(TresLimit::User)),
    ("MaxTRESPA", Slot::Tres(TresLimit::Account)),
    ("MaxTRESRunMinsPU", Slot::Tres(TresLimit::UserRunMinutes)),
    ("MaxTRESRunMinsPA", Slot::Tres(TresLimit::AccountRunMinutes)),
    ("MinTRES", Slot::Tres(TresLimit::Minimum)),
    ("GrpCPUs", Slot::One(TresLimit::Group, Tres::Cpu)),
    ("GrpMem", Slot::One(TresLimit::Group, Tres::Memory)),
    ("GrpNodes", Slot::One(TresLimit::Group, Tres::Node)),
    ("GrpCPUMins", Slot::One(TresLimit::GroupMinutes, Tres::Cpu)),
    ("GrpCPURunMins", Slot::One(TresLimit::GroupRunMinutes, Tres::Cpu)),
    ("MaxCPUs", Slot::One(TresLimit::Job, Tres::Cpu)),
    ("MaxNodes", Slot::One(TresLimit::Job, Tres::Node)),
    ("MaxCPUMins", Slot::One(TresLimit::JobMinutes, Tres::Cpu)),
    ("MaxCPUsPU", Slot::One(TresLimit::User, Tres::Cpu)),
    ("MaxNodesPU", Slot::One(TresLimit::User, Tres::Node)),
    ("MinCPUs", Slot::One(TresLimit::Minimum, Tres::Cpu)),
];

pub fn slot(header: &str) -> Option<&'static Slot> {
    SLOTS.iter().find(|(name, _)| *name == header).map(|(_, slot)| slot)
}

/// The first column that shows it.
pub fn header(slot: &Slot) -> &'static str {
    SLOTS.iter().find(|(_, it)| it == slot).map_or("", |(name, _)| name)
}

pub fn is_only_for_qos(header: &str) -> bool {
    header.ends_with("PU") || header.ends_with("PA") || matches!(header, "MinTRES" | "MinCPUs")
}

pub fn is_time(limit: CountLimit) -> bool {
    matches!(limit, CountLimit::GroupWall | CountLimit::JobWall)
}

pub fn count_text(limit: CountLimit, count: u32) -> String {
    match is_time(limit) {
        true => display::padded_duration(Duration::from_secs(u64::from(count) * 60)),
        false => count.to_string(),
    }
}

/// By name. A resource with no number is one whose limit is cleared.
pub fn tres_text<'a>(counts: impl IntoIterator<Item = (&'a Tres, Option<u64>)>) -> String {
    let entry = |(tres, count): (&Tres, Option<u64>)| match (tres, count) {
        (_, None) => (tres.to_string(), "-1".into()),
        (Tres::Memory, Some(count)) => (tres.to_string(), display::memory(MiB(count))),
        (_, Some(count)) => (tres.to_string(), count.to_string()),
    };
    let mut entries = Vec::from_iter(counts.into_iter().map(entry));
    entries.sort();
    display::comma_list(entries.iter().map(|(name, count)| format!("{name}={count}")))
}
