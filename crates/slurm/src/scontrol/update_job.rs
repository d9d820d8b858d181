//! `scontrol update JobId=` and `JobName=`.

use drover_model::{
    Constraint, JobChange, JobRef, JobView, MemoryRequest, NodeName, Refusal, SetAside, Sharing, TimeLimit,
    Timestamp, Uid, hostlist,
};

use super::keyword::Keyword;
use super::update::{Assignment, Surroundings, aborted};
use super::{JobList, error, failure};
use crate::values::{self, Tense};
use crate::{Failure, messages};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct JobUpdate {
    pub jobs: Updated,
    pub changes: Vec<JobChange>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Updated {
    Ids(JobList),
    Named { name: String, user: Option<Uid> },
}

/// A key, and for most of them how its value becomes a change.
#[derive(Clone, Copy, Debug)]
pub enum JobKey {
    Id,
    Name,
    User,
    TimeLimit,
    Nice,
    ResetAccrueTime,
    Nodes,
    Date(fn(Timestamp) -> JobChange),
    /// `None` for a value that is not valid.
    Value(fn(&str) -> Option<JobChange>),
    /// The same, where Slurm leaves the check to its controller, which refuses so.
    Checked(fn(&str) -> Option<JobChange>, fn(String) -> Refusal),
}

const MAX_NICE: i32 = 2_147_483_645;
const DEFAULT_NICE: i32 = 100;
const NO_FEDERATIONS: &str = "there are no federations";

#[rustfmt::skip]
pub static JOB_KEYS: &[Keyword<JobKey>] = {
    use JobChange as Change;
    use JobKey::{Checked, Date, Value};
    &[
        Keyword::works("JobId", JobKey::Id, "which jobs: a list of ids").or(&["Job"]),
        Keyword::works("JobName", JobKey::Name, "the new name; without JobId, which jobs").or(&["Name"]),
        Keyword::works("UserID", JobKey::User, "without JobId, only this user's jobs"),
        Keyword::works("Account", Value(|value| Some(Change::Account(text(value)))), "the account"),
        Keyword::works("AdminComment", Value(|value| Some(Change::AdminComment(text(value)))), "an administrator's comment"),
        Keyword::works("ArrayTaskThrottle", Value(throttle), "the most tasks that may run at once; 0 is no limit"),
        Keyword::works("Comment", Value(|value| Some(Change::Comment(text(value)))), "the comment"),
        Keyword::works("Contiguous", Value(|value| yes_or_no(value).map(Change::Contiguous)), "yes or no: whether the nodes must be neighbours"),
        Keyword::works("CoreSpec", Value(|value| set_aside(value, SetAside::Cores)), "cores of each node to leave to the system"),
        Keyword::works("CPUsPerTask", Value(|value| values::number(value).map(Change::CpusPerTask)), "CPUs for each task"),
        Keyword::works("Deadline", Date(|at| Change::Deadline(Some(at))), "when the job must have ended"),
        Keyword::works("Dependency", Checked(|value| values::dependencies(value).map(Change::Dependencies), |_| Refusal::BadDependency), "what the job waits for"),
        Keyword::works("EndTime", Date(Change::EndTime), "when a running job's time limit runs out"),
        Keyword::works("ExcNodeList", Checked(|value| nodes(value).map(Change::ExcludedNodes), unknown_node), "nodes that the job must not have"),
        Keyword::works("Features", Checked(|value| constraint(value).map(Change::Constraint), Refusal::UnknownFeature), "features that each node must have"),
        Keyword::works("Gres", Checked(gres, Refusal::UnknownGres), "generic resources on each node").or(&["TresPerNode"]),
        Keyword::works("Licenses", Checked(|value| values::licenses(value).map(Change::Licenses), Refusal::BadLicense), "licences"),
        Keyword::works("MailType", Value(|value| crate::mail::events(value).map(Change::MailEvents)), "the events that mail is sent at"),
        Keyword::works("MailUser", Value(mail_address), "where mail goes; with no value, to the owner"),
        Keyword::works("MinCPUsNode", Value(|value| values::number(value).map(Change::MinCpusPerNode)), "the fewest CPUs on each node"),
        Keyword::works("MinMemoryCPU", Value(|value| values::memory(value).map(MemoryRequest::PerCpu).map(Change::Memory)), "memory for each CPU"),
        Keyword::works("MinMemoryNode", Value(|value| values::memory(value).map(MemoryRequest::PerNode).map(Change::Memory)), "memory on each node"),
        Keyword::works("MinTmpDiskNode", Value(|value| values::memory(value).map(Change::TmpDisk)), "temporary disk on each node"),
        Keyword::works("Nice", JobKey::Nice, "how far to lower the priority; 100 with no value"),
        Keyword::works("NodeList", Checked(|value| nodes(value).map(Change::RequiredNodes), unknown_node), "the nodes that a running job keeps"),
        Keyword::works("NumCPUs", Value(cpus), "the fewest CPUs in all, asked of the nodes evenly"),
        Keyword::works("NumNodes", JobKey::Nodes, "a waiting job's node count or MIN-MAX; how many nodes a running job keeps").or(&["ReqNodes"]),
        Keyword::works("NumTasks", Value(|value| values::number(value).map(Change::Tasks)), "the number of tasks").or(&["ReqProcs"]),
        Keyword::works("OverSubscribe", Value(sharing), "no asks for whole nodes; yes undoes that").or(&["Shared"]),
        Keyword::works("Partition", Value(|value| Some(Change::Partitions(value.split(',').map(Into::into).collect()))), "a partition, or a list of them"),
        Keyword::works("Prefer", Checked(|value| constraint(value).map(Change::Preference), Refusal::UnknownPreference), "features to try first"),
        Keyword::works("Priority", Value(|value| values::number(value).map(Change::Priority)), "a fixed priority; 0 holds the job"),
        Keyword::works("QOS", Value(|value| Some(Change::Qos(text(value)))), "the quality of service"),
        Keyword::works("ReqCores", Value(|value| values::number(value).map(Change::CoresPerSocket)), "the fewest cores in each socket"),
        Keyword::works("ReqNodeList", Checked(|value| nodes(value).map(Change::RequiredNodes), unknown_node), "nodes that the job must have"),
        Keyword::works("ReqSockets", Value(|value| values::number(value).map(Change::SocketsPerNode)), "the fewest sockets in each node"),
        Keyword::works("ReqThreads", Value(|value| values::number(value).map(Change::ThreadsPerCore)), "the fewest threads in each core"),
        Keyword::works("Requeue", Value(|value| values::number::<u16>(value).map(|flag| Change::Requeue(flag > 0))), "1 or 0: whether the job may be requeued"),
        Keyword::works("StartTime", Date(Change::Begin), "the earliest start").or(&["EligibleTime"]),
        Keyword::works("StdErr", Value(|value| Some(Change::Error(text(value)))), "the file for standard error"),
        Keyword::works("StdIn", Value(|value| Some(Change::Input(text(value)))), "the file for standard input"),
        Keyword::works("StdOut", Value(|value| Some(Change::Output(text(value)))), "the file for standard output"),
        Keyword::works("TasksPerNode", Value(|value| values::number(value).map(Change::TasksPerNode)), "tasks on each node"),
        Keyword::works("ThreadSpec", Value(|value| set_aside(value, SetAside::Threads)), "threads of each node to leave to the system"),
        Keyword::works("TimeLimit", JobKey::TimeLimit, "the time limit; += and -= move it"),
        Keyword::works("TimeMin", Value(time_min), "the lowest time limit that the job accepts"),
        Keyword::works("WCKey", Value(|value| Some(Change::Wckey(text(value)))), "the workload key"),
        Keyword::works("WorkDir", Value(|value| value.starts_with('/').then(|| Change::WorkDir(value.into()))), "the working folder, as an absolute path"),
        Keyword::refused("BurstBuffer", "there are no burst buffers"),
        Keyword::refused("ClusterFeatures", NO_FEDERATIONS),
        Keyword::refused("Clusters", NO_FEDERATIONS),
        Keyword::works("Extra", Value(|value| Some(Change::Extra(text(value)))), "a text, or a filter on nodes' Extra"),
        Keyword::refused("DelayBoot", "nodes are never rebooted to change their features"),
        Keyword::works("Reboot", Value(|value| yes_or_no(value).map(Change::Reboot)), "yes or no: whether its nodes reboot first"),
        Keyword::works("ReservationName", Value(|value| Some(Change::Reservations(crate::listing::list(value).map(Into::into).collect()))), "the reservations that it may run in, or none"),
        Keyword::works("ResetAccrueTime", JobKey::ResetAccrueTime, "with no value: the job loses the priority that it has gained with age"),
        Keyword::works("SiteFactor", Value(|value| value.parse().ok().filter(|it| (-MAX_NICE..=MAX_NICE).contains(it)).map(Change::SiteFactor)), "what an administrator adds to the priority"),
        Keyword::works("Switches", Value(switches), "N[@TIME]: the most leaf switches, and how long to wait for them"),
        Keyword::works("wait-for-switch", Value(switch_wait), "seconds to wait for them"),
    ]
};

fn text(value: &str) -> Option<String> {
    (!value.is_empty()).then(|| value.into())
}

fn mail_address(value: &str) -> Option<JobChange> {
    (value.is_empty() || drover_model::Mail::is_address(value)).then(|| JobChange::MailAddress(text(value)))
}

fn yes_or_no(value: &str) -> Option<bool> {
    match value.to_ascii_lowercase().as_str() {
        "y" | "yes" | "1" => Some(true),
        "n" | "no" | "0" => Some(false),
        _ => None,
    }
}

fn sharing(value: &str) -> Option<JobChange> {
    Some(JobChange::Sharing(Some(if yes_or_no(value)? {
        Sharing::Oversubscribe
    } else {
        Sharing::Exclusive
    })))
}

/// `*` and 0 leave nothing to the system.
fn set_aside(value: &str, unit: fn(u32) -> SetAside) -> Option<JobChange> {
    let count = if value == "*" { 0 } else { values::number(value)? };
    Some(JobChange::SetAside((count > 0).then(|| unit(count))))
}

/// A job is given the fewest CPUs that will do, so it never reaches the top of a range.
fn cpus(value: &str) -> Option<JobChange> {
    let (min, max) = value.split_once('-').unwrap_or((value, value));
    let (min, max): (u32, u32) = (values::number(min)?, values::number(max)?);
    (1..=max).contains(&min).then_some(JobChange::Cpus(min))
}

fn switches(value: &str) -> Option<JobChange> {
    let (count, wait) = match value.split_once('@') {
        Some((count, time)) => (count, Some(values::duration_seconds(time)?)),
        None => (value, None),
    };
    Some(JobChange::Switches(Some(values::number(count)?), wait.map(std::time::Duration::from_secs)))
}

fn switch_wait(value: &str) -> Option<JobChange> {
    let seconds: u32 = values::number(value)?;
    Some(JobChange::Switches(None, Some(std::time::Duration::from_secs(seconds.into()))))
}

fn throttle(value: &str) -> Option<JobChange> {
    values::number(value).map(|tasks| JobChange::ArrayThrottle((tasks > 0).then_some(tasks)))
}

fn time_min(value: &str) -> Option<JobChange> {
    values::time_limit(value).map(|limit| JobChange::TimeMin(limit.duration().map(|_| limit)))
}

fn nodes(value: &str) -> Option<Vec<NodeName>> {
    Some(hostlist::expand(value).ok()?.into_iter().map(NodeName::from).collect())
}

fn unknown_node(name: String) -> Refusal {
    Refusal::UnknownNode(name.into())
}

fn constraint(value: &str) -> Option<Option<Constraint>> {
    if value.is_empty() { Some(None) } else { values::constraint(value).ok().map(Some) }
}

/// `show job` writes `gres/` before each, and its words may be pasted here.
fn gres(value: &str) -> Option<JobChange> {
    let list = if value.is_empty() { Vec::new() } else { values::gres(&value.replace("gres/", ""))? };
    Some(JobChange::GresPerNode(list))
}

/// `TimeLimit=T`, `TimeLimit+=T` or `TimeLimit=+T`, and the same with `-`.
pub(super) fn time_limit(assignment: &Assignment) -> Option<JobChange> {
    let value = assignment.value?;
    let (sign, amount) = match (assignment.sign, value.strip_prefix(['+', '-'])) {
        (Some(sign), _) => (sign, value),
        (None, Some(amount)) => (value.chars().next()?, amount),
        (None, None) => return values::time_limit(value).map(JobChange::TimeLimit),
    };
    let minutes = i64::try_from(values::duration_seconds(amount)?.div_ceil(60)).ok()?;
    Some(JobChange::TimeLimitBy(if sign == '-' { -minutes } else { minutes }))
}

fn nice(value: &str) -> Result<JobChange, Failure> {
    let nice = value.parse::<i64>().map_err(|_| error(format_args!("Invalid Nice value: {value}")))?;
    let nice = i32::try_from(nice).ok().filter(|nice| (-MAX_NICE..=MAX_NICE).contains(nice));
    nice.map(JobChange::Nice)
        .ok_or_else(|| error(format_args!("Nice value out of range (+/- {MAX_NICE}). Value ignored")))
}

pub(super) fn parse(assignments: &[Assignment], surroundings: &Surroundings) -> Result<JobUpdate, Failure> {
    let (mut ids, mut name, mut user, mut changes, mut refused) = (None, None, None, Vec::new(), None);
    for assignment in assignments {
        let (key_name, key) = assignment.look_up(JOB_KEYS)?;
        let value = match key {
            JobKey::TimeLimit => "",
            JobKey::Nice if assignment.value.is_none() => &DEFAULT_NICE.to_string(),
            _ => assignment.plain_value()?,
        };
        match key {
            JobKey::Id => ids = assignment.value,
            JobKey::Name => name = Some(value.to_owned()),
            JobKey::User => {
                user = Some(
                    (surroundings.uid)(value)
                        .ok_or_else(|| aborted(format_args!("Invalid UserID: {value}")))?,
                );
            }
            JobKey::TimeLimit => {
                changes.push(time_limit(assignment).ok_or_else(|| error("Invalid TimeLimit value"))?)
            }
            JobKey::Nice => changes.push(nice(value)?),
            JobKey::ResetAccrueTime => changes.push(JobChange::ResetAccrueTime),
            JobKey::Nodes => changes.push(JobChange::Nodes(values::node_count(value).map_err(error)?)),
            JobKey::Date(change) => {
                let clock = surroundings.clock;
                changes.push(change(
                    values::date(value, clock.now, clock.zone(), Tense::Future).map_err(failure)?,
                ));
            }
            JobKey::Value(read) => {
                changes.push(
                    read(value).ok_or_else(|| error(format_args!("Invalid {key_name} value: {value}")))?,
                );
            }
            JobKey::Checked(read, refusal) => match read(value) {
                Some(change) => changes.push(change),
                None => refused = Some((refusal(value.into()), assignment.word)),
            },
        }
    }
    if let Some((refusal, word)) = refused {
        let job = ids.or(name.as_deref()).unwrap_or_default();
        let line = failure(format_args!("{} for job {job}", messages::words(&refusal)));
        return Err(line.hint(format_args!("the value in {word} cannot be read")));
    }
    let jobs = match (ids, name) {
        (Some(ids), name) => {
            changes.extend(name.map(JobChange::Name));
            let mut list = JobList::default();
            list.add_ids(ids);
            Updated::Ids(list)
        }
        (None, name) => Updated::Named { name: name.unwrap_or_default(), user },
    };
    let update = JobUpdate { jobs, changes };
    match update.jobs {
        _ if update.changes.is_empty() => Err(failure("No changes specified")),
        Updated::Named { .. } if update.time_shift().is_some() => {
            Err(error("JobId must precede TimeLimit increment or decrement"))
        }
        _ => Ok(update),
    }
}

impl JobUpdate {
    /// Whether it takes nodes from a job that is running.
    pub fn resizes(&self) -> bool {
        self.changes.iter().any(|change| matches!(change, JobChange::Nodes(_) | JobChange::RequiredNodes(_)))
    }

    /// The minutes of a `TimeLimit+=` or `-=`.
    pub fn time_shift(&self) -> Option<i64> {
        self.changes.iter().find_map(|change| {
            if let JobChange::TimeLimitBy(minutes) = change { Some(*minutes) } else { None }
        })
    }
}

/// What to move by `minutes`, given the `records` that `job` names. Here an id means one record,
/// even when it is also its array's id.
pub fn relative_target(job: &JobRef, records: &[JobView], minutes: i64) -> Result<JobRef, Failure> {
    let own = records.iter().find(|view| *job == JobRef::Id(view.job.id) && view.job.array_index().is_some());
    let record = match (own, records) {
        (Some(view), _) | (None, [view]) => &view.job,
        (None, []) => {
            let words = messages::words(&Refusal::UnknownJob);
            return Err(error(format_args!(
                "Could not load state information for job {}: {words}",
                job.id()
            )));
        }
        (None, _) => return Err(error("TimeLimit increment/decrement not supported for job arrays")),
    };
    match record.time_limit() {
        TimeLimit::Unlimited => Err(error("Cannot increment/decrement TimeLimit when set to UNLIMITED.")),
        TimeLimit::Minutes(limit) if -minutes > limit.into() => Err(error(format_args!(
            "TimeLimit decrement larger than current time limit ({} > {limit})",
            -minutes
        ))),
        TimeLimit::Minutes(_) => Ok(record
            .array
            .as_ref()
            .map_or(JobRef::Id(record.id), |array| JobRef::Tasks(array.id, array.indexes()))),
    }
}

#[cfg(test)]
mod tests {
    use drover_model::{Dependencies, JobId, MiB};

    use super::super::Command;
    use super::super::command::tests::read;
    use super::*;
    use crate::fixtures::{self, NOW};

    fn update(line: &str) -> Result<JobUpdate, String> {
        match read(&format!("update {line}"))? {
            Command::UpdateJobs(update) => Ok(update),
            other => panic!("{other:?}"),
        }
    }

    #[test]
    fn keys_become_changes() {
        for (word, expected) in [
            ("TimeL=1:30:01", JobChange::TimeLimit(TimeLimit::Minutes(91))),
            ("timelimit+=5", JobChange::TimeLimitBy(5)),
            ("TimeLimit=-1:00:00", JobChange::TimeLimitBy(-60)),
            ("Name=new", JobChange::Name("new".into())),
            ("Comment=", JobChange::Comment(None)),
            ("Dependency=", JobChange::Dependencies(Dependencies::default())),
            ("Features=", JobChange::Constraint(None)),
            ("Licenses=", JobChange::Licenses(Vec::new())),
            ("TresPerNode=gres/gpu:a100:2", JobChange::GresPerNode(vec![fixtures::gpus(2)])),
            ("Nice", JobChange::Nice(100)),
            ("StartTime=now", JobChange::Begin(NOW)),
            ("ArrayTaskThrottle=0", JobChange::ArrayThrottle(None)),
            ("MinMemoryNode=2000", JobChange::Memory(MemoryRequest::PerNode(MiB(2000)))),
            ("part=a,b", JobChange::Partitions(vec!["a".into(), "b".into()])),
            ("Shared=no", JobChange::Sharing(Some(Sharing::Exclusive))),
        ] {
            assert_eq!(
                update(&format!("job 7 {word}")).map(|update| update.changes),
                Ok(vec![expected]),
                "{word}"
            );
        }
    }

    #[test]
    fn without_an_id_the_name_chooses_the_jobs() {
        let expected = Updated::Named { name: "a".into(), user: Some(Uid(1000)) };
        assert_eq!(update("JobName=a UserID=alice Nice=1").map(|update| update.jobs), Ok(expected));
    }

    #[test]
    fn one_bad_value_refuses_the_whole_update() {
        for (word, expected) in [
            ("CPUsPerTask=x", "scontrol: error: Invalid CPUsPerTask value: x\n"),
            ("TimeLimit=", "scontrol: error: Invalid TimeLimit value\n"),
            ("Time=10", "Update of this parameter is not supported: Time=10\nRequest aborted\n"),
            ("foo", "Invalid input: foo\nRequest aborted\n"),
            ("Comment+=x", "scontrol: error: Option Comment+=x does not accept [+|-]= syntax\n"),
            ("Nice=9999999999", "scontrol: error: Nice value out of range (+/- 2147483645). Value ignored\n"),
            ("Dependency=x", "Job dependency problem for job 7\n"),
            ("StartTime=x", "Invalid time specification (pos=0): x\n"),
        ] {
            assert_eq!(update(&format!("JobId=7 Name=new {word}")), Err(expected.into()));
        }
    }

    #[test]
    fn a_relative_limit_moves_one_record() {
        let id = JobRef::Id(JobId(7));
        let task = |id, index| fixtures::view(fixtures::task(fixtures::running(id, &["n1"]), 7, index));
        let target = |records: &[JobView], minutes| {
            relative_target(&id, records, minutes).map_err(|failure| failure.stderr)
        };
        assert_eq!(
            target(&[task(7, 9), task(8, 0)], 5),
            Ok(JobRef::Tasks(JobId(7), [9].into_iter().collect()))
        );
        assert_eq!(
            target(&[fixtures::view(fixtures::array(7, 1..=9, None)), task(8, 0)], 5),
            Err("scontrol: error: TimeLimit increment/decrement not supported for job arrays\n".into())
        );
        assert_eq!(
            target(&[fixtures::view(fixtures::pending(7))], -500),
            Err("scontrol: error: TimeLimit decrement larger than current time limit (500 > 60)\n".into())
        );
    }
}
