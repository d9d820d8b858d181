//! The keys for the limits of an association or a QOS. The parser, the schema and plans all go by them.

use drover_model::accounting::{CountLimit, TresLimit};

#[derive(Clone, Copy)]
pub enum Kind {
    Count(CountLimit),
    /// A count of minutes, which is written as a time.
    Time(CountLimit),
    Resources(TresLimit),
}

pub struct Key {
    pub name: &'static str,
    pub kind: Kind,
    pub meaning: &'static str,
    only_of_qos: bool,
}

/// A mapping of limits that count the same jobs.
pub struct Section {
    pub name: &'static str,
    pub meaning: &'static str,
    keys: &'static [Key],
}

impl Section {
    pub fn keys(&self, of_qos: bool) -> impl Iterator<Item = &'static Key> + use<> {
        self.keys.iter().filter(move |key| of_qos || !key.only_of_qos)
    }
}

pub fn sections(of_qos: bool) -> impl Iterator<Item = &'static Section> {
    SECTIONS.iter().filter(move |section| section.keys(of_qos).next().is_some())
}

const fn key(name: &'static str, kind: Kind, meaning: &'static str) -> Key {
    Key { name, kind, meaning, only_of_qos: false }
}

const fn of_qos(name: &'static str, kind: Kind, meaning: &'static str) -> Key {
    Key { name, kind, meaning, only_of_qos: true }
}

const RUNNING: &str = "Jobs that run at once.";
const SUBMITTED: &str = "Jobs that run or wait.";
const ACCRUING: &str = "Waiting jobs that gain priority with age.";
const HELD: &str = "What running jobs hold, by resource.";
const LEFT: &str = "What running jobs hold, times the minutes that they have left.";

static SECTIONS: [Section; 4] = {
    use CountLimit::*;
    use Kind::*;
    [
        Section {
            name: "together",
            meaning: "Limits on all its jobs together.",
            keys: &[
                key("jobs", Count(GroupRunning), RUNNING),
                key("submitted_jobs", Count(GroupSubmitted), SUBMITTED),
                key("accruing_jobs", Count(GroupAccruing), ACCRUING),
                key("resources", Resources(TresLimit::Group), HELD),
                key("running_minutes", Resources(TresLimit::GroupRunMinutes), LEFT),
                key(
                    "minutes",
                    Resources(TresLimit::GroupMinutes),
                    "The minutes of each resource that jobs may use up.",
                ),
                key("time", Time(GroupWall), "The run time that jobs may use up."),
            ],
        },
        Section {
            name: "per_user",
            meaning: "Limits on each user's jobs.",
            keys: &[
                key("jobs", Count(UserRunning), RUNNING),
                key("submitted_jobs", Count(UserSubmitted), SUBMITTED),
                key("accruing_jobs", Count(UserAccruing), ACCRUING),
                of_qos("resources", Resources(TresLimit::User), HELD),
                of_qos("running_minutes", Resources(TresLimit::UserRunMinutes), LEFT),
            ],
        },
        Section {
            name: "per_account",
            meaning: "Limits on each account's jobs.",
            keys: &[
                of_qos("jobs", Count(AccountRunning), RUNNING),
                of_qos("submitted_jobs", Count(AccountSubmitted), SUBMITTED),
                of_qos("accruing_jobs", Count(AccountAccruing), ACCRUING),
                of_qos("resources", Resources(TresLimit::Account), HELD),
                of_qos("running_minutes", Resources(TresLimit::AccountRunMinutes), LEFT),
            ],
        },
        Section {
            name: "per_job",
            meaning: "Limits on one job.",
            keys: &[
                key("time", Time(JobWall), "Its longest time limit."),
                key("resources", Resources(TresLimit::Job), "The most of each resource."),
                key("resources_per_node", Resources(TresLimit::Node), "The most of each on one node."),
                key("minutes", Resources(TresLimit::JobMinutes), "The most of each, times its time limit."),
                key("min_priority", Count(MinPriority), "A job of lower priority is promised no start."),
                of_qos("min_resources", Resources(TresLimit::Minimum), "The least of each resource."),
            ],
        },
    ]
};
