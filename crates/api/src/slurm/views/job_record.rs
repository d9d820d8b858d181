//! One job, as the controller holds it.

use std::rc::Rc;
use std::time::Duration;

use drover_model::{
    ArrayTasks, ClusterConfig, DEFAULT_ACCOUNT, Job, JobRequest, JobView, MailEvent, MemoryRequest,
    Resources, Run, SetAside, Sharing, Timestamp,
};
use drover_slurm::display::{self, JobTimes, TrackedTres, TresField};
use drover_slurm::job_env::{Stream, file_name};
use drover_slurm::sacct::record::association;

use super::allocation::{Allocation, OldAllocation};
use super::job_standing::{self as standing};
use super::jobs::Site;
use super::query::SHOW_FLAGS;
use super::wording::{UNSET, ZERO};
use crate::Version;
use crate::shape::{Fields, Number, Record, minutes};
use crate::states::{ExitCode, JOB_STATES};

pub(super) struct JobInfo {
    pub view: JobView,
    pub site: Rc<Site>,
}

impl JobInfo {
    fn job(&self) -> &Job {
        &self.view.job
    }

    fn request(&self) -> &JobRequest {
        &self.view.job.request
    }

    fn asked(&self) -> &Resources {
        &self.request().resources
    }

    fn run(&self) -> Option<&Run> {
        self.view.job.run()
    }

    fn config(&self) -> &ClusterConfig {
        &self.site.cluster.config
    }

    fn times(&self) -> JobTimes {
        JobTimes::of(&self.view, self.site.clock.now)
    }

    /// Slurm gives a job that runs with no limit a year.
    fn end(&self) -> Option<Timestamp> {
        self.times().end.or(self.run().map(|run| run.started + Duration::from_secs(365 * 24 * 60 * 60)))
    }

    fn memory(&self) -> MemoryRequest {
        self.run().map_or(self.job().estimate.memory, |run| run.memory)
    }

    fn sharing(&self) -> Option<Sharing> {
        standing::sharing(self.job(), self.config())
    }

    fn file(&self, stream: Stream) -> Option<String> {
        self.job().batch.map(|_| file_name(self.job(), stream, None))
    }

    fn allocation(&self) -> Option<Allocation<'_>> {
        let run = self.run().filter(|_| self.site.has_detail)?;
        Some(Allocation { view: &self.view, run, site: &self.site })
    }
}

impl Record for JobInfo {
    const NAME: &'static str = "job_info";

    fn fields(f: &mut Fields<Self>) {
        identity(f);
        progress(f);
        times(f);
        placement(f);
        size(f);
        sharing(f);
        program(f);
        lacking(f);
    }
}

fn identity(f: &mut Fields<JobInfo>) {
    f.put("job_id", "Its id", |it| it.job().id.0);
    f.text("name", "Its name", |it| &it.request().name);
    f.text("cluster", "The cluster's name", |it| &it.config().name);
    f.put("user_id", "Its owner's uid", |it| it.job().owner.uid.0);
    f.text("user_name", "Its owner", |it| &it.job().owner.user);
    f.put("group_id", "The gid that it runs with", |it| it.job().owner.gid.0);
    f.text("group_name", "That group", |it| &it.job().owner.group);
    f.maybe("account", "The account that is charged", |it| {
        it.request().account.as_deref().or((association(it.job()) != 0).then_some(DEFAULT_ACCOUNT))
    });
    f.put("association_id", "Its association, or 0", |it| association(it.job()));
    f.text("qos", "Its quality of service", |it| display::qos(it.job()));
    f.maybe("wckey", "Its workload key", |it| it.request().wckey.as_ref());
    f.maybe("mcs_label", "Its security label", |it| it.asked().label.as_ref());
    f.put("array_job_id", "Its array's id, or 0", |it| {
        Number::Set(it.job().array.as_ref().map_or(0, |array| array.id.0))
    });
    f.put("array_task_id", "Its index, if it is one task", |it| Number::or_unset(it.job().array_index()));
    f.put("array_max_tasks", "The most tasks that may run at once, or 0", |it| {
        Number::Set(it.job().array.as_ref().and_then(|array| array.throttle).unwrap_or(0))
    });
    f.maybe("array_task_string", "The indexes, if it stands for several tasks", |it| {
        let array = it.job().array.as_ref().filter(|array| matches!(array.tasks, ArrayTasks::Many(_)))?;
        Some(display::array_indexes(array, usize::MAX))
    });
    f.put("het_job_id", "The first component's id, or 0", |it| {
        Number::Set(it.job().component.map_or(0, |part| part.leader.0))
    });
    f.maybe("het_job_id_set", "The ids of all the components", |it| {
        it.job().component.map(display::component_ids)
    });
    f.put("het_job_offset", "Which component it is", |it| {
        Number::Set(it.job().component.map_or(0, |part| part.offset))
    });
    f.maybe("comment", "Its owner's note", |it| it.request().comment.as_ref());
    f.maybe("admin_comment", "An administrator's note", |it| it.request().admin_comment.as_ref());
    f.maybe("system_comment", "What more is known of its failure", |it| display::system_comment(it.job()));
    f.maybe("extra", "Free text, or a condition on nodes", |it| it.asked().extra.as_ref());
}

fn progress(f: &mut Fields<JobInfo>) {
    f.flags("job_state", "Its state, then any flags", &JOB_STATES, |it| standing::state_words(it.job()));
    f.put("state_reason", "Why it waits, or why it failed", |it| {
        standing::reason(&it.view, &it.site.clock).0
    });
    f.maybe("state_description", "The reason at length", |it| standing::reason(&it.view, &it.site.clock).1);
    f.flags("flags", "How it was asked for, and how it fares", standing::all_flags(f.version()), |it| {
        standing::flags(it.job(), it.config())
    });
    f.maybe("dependency", "What it waits for", |it| {
        let all = &it.job().dependencies;
        (!all.is_empty()).then(|| display::dependencies(all))
    });
    f.put("hold", "Whether it is held or suspended", |it| display::priority(&it.view, None) == 0);
    f.put("nice", "What is taken off its priority", |it| it.request().nice);
    f.put("priority", "Higher goes first", |it| Number::Set(display::priority(&it.view, None)));
    if f.version() >= Version::V42 {
        f.put("priority_by_partition", "If it waits in several", |it| {
            let names = &it.request().partitions;
            let several = names.iter().filter(|_| names.len() > 1 && it.job().is_pending());
            Vec::from_iter(several.map(|name| Place(name.as_str(), display::priority(&it.view, Some(name)))))
        });
    }
    f.put("requeue", "Whether it may run again", |it| {
        it.request().requeue.unwrap_or(it.config().settings.requeue)
    });
    f.put("restart_cnt", "How often it has been requeued", |it| it.job().attempt.0);
    f.put("exit_code", "How its script or command ended", |it| ExitCode(Some(display::job_exit(it.job()))));
    f.put("derived_exit_code", "The worst among its steps", |it| {
        ExitCode(Some(it.run().map(|run| run.derived_exit).unwrap_or_default()))
    });
    f.maybe("failed_node", "The node whose loss ended it", |it| {
        Some(display::failed_node(it.job())?.as_str())
    });
}

struct Place<'a>(&'a str, u32);

impl Record for Place<'_> {
    const NAME: &'static str = "part_prio";

    fn fields(f: &mut Fields<Self>) {
        f.put("partition", "The partition", |it| it.0);
        f.put("priority", "The job's priority there", |it| it.1);
    }
}

fn times(f: &mut Fields<JobInfo>) {
    f.time("submit_time", "When it entered the queue", |it| Some(it.job().submitted));
    f.time("eligible_time", "When it became free to run", |it| it.times().eligible);
    f.time("accrue_time", "Since when it gains priority with age", |it| it.times().accrues);
    f.time("start_time", "When it started, or is expected to", |it| it.times().start);
    f.time("end_time", "When it ended, or is expected to", JobInfo::end);
    f.time("deadline", "When it must have ended", |it| it.request().deadline);
    f.time("last_sched_evaluation", "When it started, or else was submitted", |it| {
        Some(it.run().map_or(it.job().submitted, |run| run.started))
    });
    f.time("preempt_time", "When it was preempted", |it| display::preempt_time(it.job()));
    f.time("preemptable_time", "When it may first be", |it| it.view.preemptible_from);
    f.time("resize_time", "When it last gave up nodes", |it| display::resized(it.job()));
    f.time("suspend_time", "When it was suspended", |it| it.run()?.suspended_since);
    f.put("pre_sus_time", "The seconds that it had run by then", |it| {
        let suspended = it.run().and_then(|run| run.suspended_since);
        Number::Set(suspended.map_or(0, |_| it.site.clock.elapsed(it.job()).as_secs()))
    });
    f.put("time_limit", "In minutes", |it| minutes(it.job().time_limit()));
    f.put("time_minimum", "The lowest limit that it accepts, or 0", |it| {
        it.request().time_min.map_or(ZERO, minutes)
    });
    f.maybe("cron", "Its schedule in a crontab", |it| Some(&it.request().cron.as_ref()?.fields));
}

fn placement(f: &mut Fields<JobInfo>) {
    f.text("partition", "Where it runs, or all where it waits", |it| {
        it.run()
            .map_or_else(|| display::comma_list(&it.request().partitions), |run| run.partition.to_string())
    });
    f.text("resv_name", "Its reservations", |it| display::job_reservations(it.job()));
    f.text("nodes", "Its nodes", |it| display::node_list(display::busy_nodes(&it.view)));
    f.text("required_nodes", "Nodes that it must have", |it| display::node_list(&it.asked().required_nodes));
    f.text("excluded_nodes", "Nodes that it must not have", |it| {
        display::node_list(&it.asked().excluded_nodes)
    });
    f.text("scheduled_nodes", "Nodes that it is expected to get", |it| {
        display::node_list(it.view.forecast.iter().flat_map(|forecast| &forecast.nodes))
    });
    f.maybe("batch_host", "The node for its script", |it| Some(it.run()?.head()?.node.as_str()));
    f.maybe("features", "What its nodes must have", |it| Some(&it.asked().constraint.as_ref()?.text));
    f.maybe("prefer", "What they should have", |it| Some(&it.asked().preference.as_ref()?.text));
    f.maybe("batch_features", "What its script's node should have", |it| {
        Some(&it.asked().batch_constraint.as_ref()?.text)
    });
    f.put("contiguous", "Whether its nodes must be neighbours", |it| it.asked().contiguous);
    f.put("reboot", "Whether they reboot first", |it| it.request().reboot);
    let switches = if f.version() >= Version::V42 { "required_switches" } else { "minimum_switches" };
    f.put(switches, "The most leaf switches, or 0", |it| display::switches(it.job()).unwrap_or_default().0);
    f.put("maximum_switch_wait_time", "The seconds that it waits for so few", |it| {
        display::switches(it.job()).unwrap_or_default().1.as_secs()
    });
    f.put("gres_detail", "Its generic resources on each node", |it| {
        let shares = it
            .run()
            .filter(|_| it.site.has_detail && !it.job().has_ended())
            .map_or(&[][..], |run| &run.shares);
        let has_any = shares.iter().any(|share| !share.gres.is_empty());
        Vec::from_iter(shares.iter().filter(|_| has_any).map(display::granted_gres))
    });
    let about = "What it holds on each node, once it has started";
    match f.version() {
        Version::V40 => f.put("job_resources", about, |it| OldAllocation(it.allocation())),
        _ => f.maybe("job_resources", about, JobInfo::allocation),
    }
}

fn size(f: &mut Fields<JobInfo>) {
    /// What Slurm's mark for "none" comes to, once the bit that means threads is taken off.
    const NO_THREADS: u32 = 32766;
    f.put("node_count", "The nodes that it has, or the fewest that it needs", |it| {
        Number::Set(display::node_range(&it.view).0)
    });
    f.put("max_nodes", "The most that it would take, or 0", |it| {
        Number::Set(display::node_range(&it.view).1.unwrap_or(0))
    });
    f.put("job_size_str", "The only counts of nodes that will do", |it| {
        Vec::from_iter(it.asked().nodes.iter().flat_map(|count| &count.sizes).map(u32::to_string))
    });
    f.put("cpus", "The CPUs that it has or needs", |it| {
        Number::Set(it.run().map_or(it.job().estimate.cpus, Run::cpus))
    });
    f.put("tasks", "How many tasks", |it| Number::Set(it.run().map_or(it.job().estimate.tasks, Run::tasks)));
    f.put("cpus_per_task", "CPUs for each task", |it| Number::Set(it.asked().cpus_per_task.unwrap_or(1)));
    f.put("minimum_cpus_per_node", "The fewest CPUs on a node", |it| {
        Number::Set(display::min_cpus_per_node(it.job()))
    });
    f.put("tasks_per_node", "Tasks on each node, or 0", |it| {
        Number::Set(it.asked().tasks_per_node.unwrap_or(0))
    });
    f.put("tasks_per_socket", "The most tasks on a socket", |it| {
        Number::or_infinite(it.asked().tasks_per_socket)
    });
    f.put("tasks_per_core", "The most tasks on a core", |it| Number::or_infinite(it.asked().tasks_per_core));
    f.put("tasks_per_tres", "Tasks for each GPU, or 0", |it| {
        Number::Set(it.asked().tasks_per_gpu.unwrap_or(0))
    });
    f.put("sockets_per_node", "The fewest sockets in a node", |it| {
        Number::or_unset(it.asked().sockets_per_node)
    });
    f.put("cores_per_socket", "The fewest cores in a socket", |it| {
        Number::or_unset(it.asked().cores_per_socket)
    });
    f.put("threads_per_core", "The threads that it uses of a core", |it| {
        Number::or_unset(it.asked().threads_per_core)
    });
    f.put("core_spec", "Cores that it leaves to the system", |it| match it.asked().set_aside {
        Some(SetAside::Cores(count)) => count,
        _ => 0,
    });
    f.put("thread_spec", "Threads that it leaves to the system; 32766 if it leaves nothing", |it| {
        match it.asked().set_aside {
            Some(SetAside::Threads(count)) => count,
            Some(SetAside::Cores(_)) => 0,
            None => NO_THREADS,
        }
    });
    f.put("memory_per_cpu", "MiB for each CPU", |it| match it.memory() {
        MemoryRequest::PerCpu(amount) => Number::Set(amount.0),
        _ => Number::Unset,
    });
    f.put("memory_per_node", "MiB for each node or, with memory_per_tres, each GPU", |it| {
        match it.memory() {
            MemoryRequest::PerNode(amount) | MemoryRequest::PerGpu(amount) => Number::Set(amount.0),
            MemoryRequest::PerCpu(_) => Number::Unset,
        }
    });
    f.put("minimum_tmp_disk_per_node", "MiB of scratch disk", |it| {
        Number::Set(it.asked().tmp_disk.unwrap_or_default().0)
    });
    f.text("licenses", "The licences that it needs", |it| display::licenses(&it.asked().licenses));
    for (path, about, field) in [
        ("cpus_per_tres", "CPUs for each GPU", TresField::CpusPerTres),
        ("memory_per_tres", "MiB for each GPU", TresField::MemPerTres),
        ("tres_bind", "How tasks are bound to GPUs", TresField::Bind),
        ("tres_per_job", "Resources for the whole job", TresField::PerJob),
        ("tres_per_node", "Resources for each node", TresField::PerNode),
        ("tres_per_socket", "Resources for each socket", TresField::PerSocket),
        ("tres_per_task", "Resources for each task", TresField::PerTask),
    ] {
        f.text(path, about, |it| field.of(it.asked()));
    }
    f.text("tres_req_str", "All that it asked for", |it| TrackedTres::requested(it.job()));
    f.text("tres_alloc_str", "All that it was given", |it| TrackedTres::allocated(it.job()));
    f.put("billable_tres", "What it is charged for each second", |it| {
        Number::or_unset(it.run().map(|run| run.billing.map_or(run.cpus().into(), |billing| billing.0)))
    });
}

fn sharing(f: &mut Fields<JobInfo>) {
    use Sharing::*;
    const KINDS: [Sharing; 5] = [Exclusive, Oversubscribe, ExclusiveUser, ExclusiveLabel, ExclusiveBlock];
    let version = f.version();
    // The first version has no word for the last kind.
    let known = KINDS.len() - usize::from(version == Version::V40);
    let mut put = |path, about, words: [&'static str; 5]| {
        f.flags(path, about, &words[..known], |it| {
            let sharing = it.sharing();
            KINDS[..known].iter().position(|kind| Some(*kind) == sharing).map(|index| words[index])
        })
    };
    put("shared", "With whom it shares nodes", ["none", "oversubscribe", "user", "mcs", "topo"]);
    if version < Version::V42 {
        put("exclusive", "The same, the other way about", ["true", "false", "user", "mcs", "topo"]);
        f.put("oversubscribe", "Whether others may use its nodes", |it| it.sharing() != Some(Exclusive));
        f.flags("show_flags", "Not used", &SHOW_FLAGS.map(|(word, _)| word), |_| []);
    }
}

const MAIL: [(&str, MailEvent); 11] = [
    ("BEGIN", MailEvent::Begin),
    ("END", MailEvent::End),
    ("FAIL", MailEvent::Fail),
    ("REQUEUE", MailEvent::Requeue),
    ("TIME=100%", MailEvent::TimeUsed(100)),
    ("TIME=90%", MailEvent::TimeUsed(90)),
    ("TIME=80%", MailEvent::TimeUsed(80)),
    ("TIME=50%", MailEvent::TimeUsed(50)),
    ("STAGE_OUT", MailEvent::StageOut),
    ("ARRAY_TASKS", MailEvent::EachTask),
    ("INVALID_DEPENDENCY", MailEvent::InvalidDependency),
];

fn program(f: &mut Fields<JobInfo>) {
    f.put("batch_flag", "Whether it has a script", |it| it.job().batch.is_some());
    f.maybe("command", "Its script's path, or its program", |it| it.request().command.as_deref());
    f.text("current_working_directory", "Where it runs", |it| &*it.request().work_dir);
    f.text("allocating_node", "The host that it came from", |it| &it.request().submit_host);
    f.maybe("standard_input", "The file that its script reads", |it| it.file(Stream::Input));
    f.maybe("standard_output", "The file for its output", |it| it.file(Stream::Output));
    f.maybe("standard_error", "The file for its errors", |it| it.file(Stream::Error));
    f.flags("mail_type", "When mail is sent", &MAIL.map(|(word, _)| word), |it| {
        let wants =
            |event: &MailEvent| it.request().mail.as_ref().is_some_and(|mail| mail.events.contains(event));
        MAIL.into_iter().filter_map(move |(word, event)| wants(&event).then_some(word))
    });
    f.text("mail_user", "To whom", |it| {
        it.request().mail.as_ref().and_then(|mail| mail.address.as_ref()).unwrap_or(&it.job().owner.user)
    });
}

fn lacking(f: &mut Fields<JobInfo>) {
    for path in [
        "burst_buffer",
        "burst_buffer_state",
        "cluster_features",
        "container",
        "container_id",
        "federation_origin",
        "federation_siblings_active",
        "federation_siblings_viable",
        "network",
        "selinux_context",
        "tres_freq",
    ] {
        f.no_text(path);
    }
    for path in ["cpu_frequency_minimum", "cpu_frequency_maximum", "cpu_frequency_governor"] {
        f.unused(path, UNSET);
    }
    for path in ["delay_boot", "max_cpus", "tasks_per_board"] {
        f.unused(path, ZERO);
    }
    f.unused("sockets_per_board", 0);
    f.unused("power/flags", Vec::<String>::new());
    f.flags("profile", "Not used", &["NOT_SET", "NONE", "ENERGY", "LUSTRE", "NETWORK", "TASK"], |_| {
        ["NOT_SET"]
    });
}
