//! The Standard Workload Format of the Parallel Workloads Archive: 18 numbers a job, where -1 is unknown.

use std::collections::BTreeMap;
use std::time::Duration;

use drover_model::{MemoryRequest, MiB, Resources, TimeLimit, Timestamp};

use super::{Ask, Collection, Entry, NEVER_STARTED, UNKNOWN_USER, quoted};

const FIELDS: [&str; 18] = [
    "job number",
    "submit time",
    "wait time",
    "run time",
    "allocated processors",
    "average CPU time",
    "used memory",
    "requested processors",
    "requested time",
    "requested memory",
    "status",
    "user",
    "group",
    "executable",
    "queue",
    "partition",
    "preceding job",
    "think time",
];
/// Above any count, and any time in seconds.
const LARGEST: f64 = 1e11;
/// 1 January 2001, for a file that does not say when it began.
const DEFAULT_START: i64 = 978_307_200;
/// The statuses of one part of a job that was checkpointed or swapped out.
const PARTIAL: [u64; 3] = [2, 3, 4];
const CANCELLED: u64 = 5;

/// Whether a file that starts with this line is one.
pub fn is_its(line: &str) -> bool {
    line.trim_start().starts_with(';') || line.split_whitespace().all(|word| word.parse::<f64>().is_ok())
}

#[derive(Default)]
pub struct Reader {
    start: Option<u32>,
    /// The sums of jobs' parts, by job number.
    split: BTreeMap<Box<str>, Entry>,
}

impl Reader {
    pub(super) fn take(&mut self, line: &str, jobs: &mut Collection) -> Result<(), String> {
        let (data, comment) = line.split_once(';').unwrap_or((line, ""));
        if let Some((key, value)) = comment.split_once(':')
            && key.trim().eq_ignore_ascii_case("UnixStartTime")
        {
            let fault =
                |_| format!("UnixStartTime is {}, which is no count of seconds", quoted(value.trim()));
            self.start = self.start.or(Some(value.trim().parse().map_err(fault)?));
        }
        if data.trim().is_empty() {
            return Ok(());
        }
        let [
            id,
            submit,
            wait,
            run,
            held,
            _,
            _,
            asked,
            limit,
            memory,
            status,
            user,
            group,
            _,
            queue,
            partition,
            ..,
        ] = numbers(data)?;
        let whole = |number: Option<f64>| number.map(|it| it.ceil() as u64);
        let positive = |number| whole(number).filter(|it| *it > 0);
        let narrow = |count: u64| u32::try_from(count).unwrap_or(u32::MAX);
        let Some(run) = run.filter(|run| *run > 0.0 || whole(status) != Some(CANCELLED)) else {
            jobs.leave_out(NEVER_STARTED, 1);
            return Ok(());
        };
        let Some(cpus) = positive(held).or(positive(asked)) else {
            jobs.leave_out("no count of processors", 1);
            return Ok(());
        };
        let ask = Ask {
            user: whole(user).map_or(UNKNOWN_USER.into(), |user| format!("user{user}")),
            account: whole(group).map(|group| format!("group{group}")),
            partitions: Vec::from_iter(whole(partition.or(queue)).map(|number| number.to_string().into())),
            time_limit: positive(limit).map(|seconds| TimeLimit::Minutes(narrow(seconds.div_ceil(60)))),
            resources: Resources {
                tasks: Some(narrow(cpus)),
                memory: positive(memory).map(|kib| MemoryRequest::PerCpu(MiB(kib.div_ceil(1024)))),
                ..Resources::default()
            },
            ..Ask::default()
        };
        let is_partial = whole(status).is_some_and(|status| PARTIAL.contains(&status));
        let id: Box<str> = whole(id).ok_or("the job number is missing")?.to_string().into();
        if let Some(sum) = self.split.get_mut(&id).filter(|_| is_partial) {
            sum.run_time = sum.run_time.saturating_add(Duration::from_secs_f64(run));
            return Ok(());
        }
        let Some(submitted) = submit.map(|it| Timestamp(0) + Duration::from_secs_f64(it)) else {
            jobs.leave_out("no submit time", 1);
            return Ok(());
        };
        let entry = Entry {
            id,
            submitted,
            eligible: submitted,
            recorded_wait: wait.map(Duration::from_secs_f64),
            run_time: Duration::from_secs_f64(run),
            ask: jobs.share(ask),
            components: Vec::new(),
        };
        if is_partial {
            self.split.insert(entry.id.clone(), entry);
            return Ok(());
        }
        jobs.add(entry)
    }

    pub(super) fn finish(mut self, jobs: &mut Collection) -> Result<(), String> {
        // A file may have a job both whole and in parts.
        jobs.workload.entries.iter().for_each(|entry| _ = self.split.remove(&entry.id));
        self.split.into_values().try_for_each(|entry| jobs.add(entry))?;
        let start = Timestamp::from_seconds(self.start.map_or(DEFAULT_START, i64::from));
        for entry in &mut jobs.workload.entries {
            entry.submitted = start + entry.submitted.since(Timestamp(0));
            entry.eligible = entry.submitted;
        }
        jobs.workload.has_numbered_partitions = true;
        Ok(())
    }
}

/// `None` for each that is unknown.
fn numbers(line: &str) -> Result<[Option<f64>; 18], String> {
    let count = line.split_whitespace().count();
    if count != FIELDS.len() {
        return Err(format!("it has {count} fields, and a job of the Standard Workload Format has 18"));
    }
    let mut numbers = [None; 18];
    for ((word, name), number) in line.split_whitespace().zip(FIELDS).zip(&mut numbers) {
        let value = word.parse::<f64>().ok().filter(|value| value.abs() <= LARGEST);
        let value = value
            .ok_or_else(|| format!("the {name} is {}, which is no number up to {LARGEST}", quoted(word)))?;
        *number = (value >= 0.0).then_some(value.abs());
    }
    Ok(numbers)
}
