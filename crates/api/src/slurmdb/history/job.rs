//! One run of a job, as accounting has it.

use std::rc::Rc;
use std::sync::Arc;

use drover_model::{ArrayTasks, Exit, HistoryRecord, Job, MemoryRequest, Timestamp};
use drover_slurm::display::{self, TrackedTres};
use drover_slurm::job_env::Stream;
use drover_slurm::sacct::{Times, record};
use drover_slurm::values;

use super::ending::state_words;
use super::jobs::Context;
use super::step::{CpuTimes, StepEntry, seconds};
use crate::Version;
use crate::shape::{Fields, Number, Record, Rows, minutes};
use crate::states::{ExitCode, JOB_STATES};

/// Slurm's mark for the start of a job that ended without one.
const NEVER_STARTED: i64 = 0xffff_fffe;
/// Before the key that a job got by default.
const DEFAULT_KEY_MARK: char = '*';

pub struct JobEntry {
    job: Arc<Job>,
    steps: Rows<StepEntry>,
    cpu: CpuTimes,
    script: Option<Rc<str>>,
    context: Rc<Context>,
}

impl JobEntry {
    pub fn new(
        HistoryRecord { job, steps }: HistoryRecord,
        script: Option<Rc<str>>,
        context: &Rc<Context>,
    ) -> Self {
        let cpu = CpuTimes::of(&steps);
        let steps =
            steps.into_iter().map(|step| StepEntry::new(job.clone(), step, context.clone())).collect();
        Self { job, steps, cpu, script, context: context.clone() }
    }

    fn times(&self) -> Times<'_> {
        self.context.times(&self.job, None)
    }
}

impl Record for JobEntry {
    const NAME: &'static str = "job";

    fn fields(f: &mut Fields<Self>) {
        identity(f);
        ownership(f);
        request(f);
        resources(f);
        times(f);
        outcome(f);
        f.put("steps", "Its steps", |it| it.steps.clone());
        for path in ["block", "container", "mcs/label", "used_gres"] {
            f.no_text(path);
        }
    }
}

fn identity(f: &mut Fields<JobEntry>) {
    f.put("job_id", "Its id", |it| it.job.id.0);
    f.put("name", "Its name", |it| &*it.job.request.name);
    f.put("cluster", "The cluster's name", |it| &it.context.cluster);
    f.maybe("array/job_id", "The id of its array", |it| Some(it.job.array.as_ref()?.id.0));
    f.maybe("array/limits/max/running/tasks", "How many tasks may run at once", |it| {
        // Slurm has it only on the record that the array began as.
        it.job.array.as_ref().filter(|array| array.id == it.job.id)?.throttle
    });
    f.put("array/task_id", "Its index", |it| Number::or_unset(it.job.array_index()));
    f.maybe("array/task", "The indexes of the waiting tasks that share this record, as a mask", |it| {
        let ArrayTasks::Many(indexes) = &it.job.array.as_ref()?.tasks else { return None };
        Some(format!("0x{}", values::mask(indexes).to_uppercase()))
    });
    f.maybe("het/job_id", "The id of its first component", |it| Some(it.job.component?.leader.0));
    f.put("het/job_offset", "Which component it is", |it| {
        Number::or_unset(it.job.component.map(|it| it.offset))
    });
}

fn ownership(f: &mut Fields<JobEntry>) {
    f.put("user", "Its owner", |it| &*it.job.owner.user);
    f.put("group", "Its group", |it| &*it.job.owner.group);
    f.put("account", "The account that it is charged to", |it| record::account(&it.job));
    f.put("association/account", "The same", |it| record::account(&it.job));
    f.put("association/cluster", "The cluster's name", |it| &it.context.cluster);
    f.maybe("association/partition", "If the association is for one partition, that", |it| {
        Some(it.context.partitions.get(&record::association(&it.job))?.as_str())
    });
    f.put("association/user", "Its owner", |it| &*it.job.owner.user);
    f.put("association/id", "Zero if it has none", |it| record::association(&it.job));
    f.put("qos", "Its quality of service", |it| record::qos(&it.job));
    if f.version() >= Version::V42 {
        f.put("qosreq", "Those that it asked for", |it| record::requested_qos(&it.job));
    }
    f.maybe("wckey/wckey", "Its workload key", |it| it.job.request.wckey.as_deref());
    f.flags("wckey/flags", "Whether it got that by default", &["ASSIGNED_DEFAULT"], |it| {
        it.job
            .request
            .wckey
            .as_ref()
            .filter(|key| key.starts_with(DEFAULT_KEY_MARK))
            .map(|_| "ASSIGNED_DEFAULT")
    });
}

fn request(f: &mut Fields<JobEntry>) {
    f.maybe("comment/administrator", "An administrator's remark", |it| {
        it.job.request.admin_comment.as_deref()
    });
    f.maybe("comment/job", "Its owner's", |it| it.job.request.comment.as_deref());
    f.maybe("comment/system", "Drover's", |it| display::system_comment(&it.job));
    f.maybe("extra", "Its --extra", |it| it.job.request.resources.extra.as_deref());
    f.put("hold", "Whether it is held", |it| it.job.hold.is_some() && it.job.run().is_none());
    f.put("priority", "Zero if it is held", |it| Number::Set(it.job.priority()));
    f.maybe("script", "If it was asked for, and the caller may read it", |it| it.script.as_deref());
    f.put("submit_line", "The command that submitted it", |it| &*it.job.request.submit_line);
    f.put("working_directory", "Where it runs", |it| &*it.job.request.work_dir);
    if f.version() >= Version::V41 {
        for (pattern, expanded, stream) in [
            ("stdin", "stdin_expanded", Stream::Input),
            ("stdout", "stdout_expanded", Stream::Output),
            ("stderr", "stderr_expanded", Stream::Error),
        ] {
            f.maybe(pattern, "The file's pattern", |it| record::file(&it.job, stream, false));
            f.maybe(expanded, "The same, filled in", |it| record::file(&it.job, stream, true));
        }
    }
}

fn resources(f: &mut Fields<JobEntry>) {
    f.put("partition", "Where it ran, or may run", |it| record::partition(&it.job));
    f.put("nodes", "A host list", |it| record::node_list(&it.job));
    f.maybe("allocation_nodes", "How many it had", |it| Some(it.job.run()?.shares.len() as u32));
    f.maybe("constraints", "The features that it asked for", |it| {
        Some(&*it.job.request.resources.constraint.as_ref()?.text)
    });
    f.put("licenses", "The licences that it asked for", |it| {
        display::licenses(&it.job.request.resources.licenses)
    });
    f.put("required/CPUs", "How many it asked for", |it| it.job.estimate.cpus);
    f.put("required/memory_per_cpu", "In MiB", |it| match it.job.estimate.memory {
        MemoryRequest::PerCpu(amount) => Number::Set(amount.0),
        _ => Number::Unset,
    });
    f.put("required/memory_per_node", "In MiB; zero is all of it", |it| match it.job.estimate.memory {
        MemoryRequest::PerNode(amount) => Number::Set(amount.0),
        _ => Number::Unset,
    });
    f.maybe("reservation/id", "Of the one that it ran in", |it| Some(it.job.reservation()?.id));
    f.maybe("reservation/name", "That one, or the one that it asks for", |it| {
        Some(it.job.accounted_reservation()?.as_str())
    });
    f.put("tres/allocated", "What it had", |it| {
        it.context.tres.amounts(&TrackedTres::allocated(&it.job).counts())
    });
    f.put("tres/requested", "What it asked for", |it| {
        it.context.tres.amounts(&TrackedTres::requested(&it.job).counts())
    });
}

fn times(f: &mut Fields<JobEntry>) {
    f.put("time/submission", "When it was submitted", |it| it.job.submitted);
    f.maybe("time/eligible", "When it became free to start", |it| record::eligible(&it.job));
    f.maybe("time/start", "When it started; 4294967294 if it ended without", |it| {
        let (start, end) = it.times().span();
        start.map(Timestamp::seconds).or(end.map(|_| NEVER_STARTED))
    });
    f.maybe("time/end", "When it ended", |it| it.times().span().1);
    f.put("time/elapsed", "Seconds that it ran", |it| seconds(it.times().elapsed()));
    f.put("time/suspended", "Seconds that it was suspended", |it| seconds(it.times().suspended()));
    if f.version() >= Version::V41 {
        f.put("time/planned", "Seconds that it waited while eligible", |it| {
            Number::Set(it.times().planned().as_secs())
        });
    }
    f.put("time/limit", "In minutes", |it| minutes(it.job.time_limit()));
    f.flatten(|it| &it.cpu);
}

fn outcome(f: &mut Fields<JobEntry>) {
    f.flags("state/current", "Its state", &JOB_STATES, |it| state_words(record::job_fate(&it.job).0));
    f.put("state/reason", "What keeps it from being eligible", |it| {
        record::reason(&it.job, it.context.clock.now)
    });
    f.put("exit_code", "Of its script or its command", |it| ExitCode(Some(record::job_exit(&it.job))));
    f.put("derived_exit_code", "The worst of its steps'", |it| {
        ExitCode(Some(it.job.run().map_or(Exit::SUCCESS, |run| run.derived_exit)))
    });
    f.maybe("failed_node", "The node whose failure ended it", |it| record::failed_node(&it.job));
    f.maybe("kill_request_user", "Who cancelled it", |it| it.context.canceller(record::job_fate(&it.job)));
    if f.version() >= Version::V42 {
        f.put("restart_cnt", "How many runs came before", |it| it.job.attempt.0);
    }
    // In the order of `record::FLAGS`, after two that no record has.
    const FLAGS: [&str; 7] = [
        "NONE",
        "CLEAR_SCHEDULING",
        "NOT_SET",
        "STARTED_ON_SUBMIT",
        "STARTED_ON_SCHEDULE",
        "STARTED_ON_BACKFILL",
        "START_RECEIVED",
    ];
    f.flags("flags", "How it was started", &FLAGS, |it| {
        let held = record::flags(&it.job);
        record::FLAGS
            .iter()
            .zip(&FLAGS[2..])
            .filter(move |(flag, _)| held.contains(flag))
            .map(|(_, word)| *word)
    });
}
