//! A job's description, which a submission, an allocation and an update share.

use drover_model::{LimitedResource, SoftLimit};
use drover_slurm::NO_CONTAINERS;
use serde_json::Value;

use super::cancel::signal_flags;
use super::given::{Given, Spelt};
use super::job_fields::{COMPUTED, FIELDS};
use crate::form::{Csv, Form, Inputs, Parse};
use crate::shape::Number;
use crate::slurm::views::job_standing::all_flags;
use crate::{Fault, Version};

#[derive(Default)]
pub struct Description {
    pub given: Given,
    pub argv: Vec<String>,
    pub environment: Vec<String>,
    pub limits: Vec<SoftLimit>,
}

impl Spelt for Description {
    fn given(&mut self) -> &mut Given {
        &mut self.given
    }
}

/// The flags that ask for something, each with its option of `sbatch`.
/// The others tell of a job's past, or of how Slurm holds it.
const FLAGS: [(&str, &str); 7] = [
    ("GRES_ONE_TASK_PER_SHARING", "--gres-flags=one-task-per-sharing"),
    ("KILL_INVALID_DEPENDENCY", "--kill-on-invalid-dep=yes"),
    ("NO_KILL_INVALID_DEPENDENCY", "--kill-on-invalid-dep=no"),
    ("GRES_BINDING_ENFORCED", "--gres-flags=enforce-binding"),
    ("GRES_BINDING_DISABLED", "--gres-flags=disable-binding"),
    ("SPREAD_JOB", "--spread-job"),
    ("PREFER_MINIMUM_NODE_COUNT", "--use-min-nodes"),
];

const MAIL_TYPES: [(&str, &str); 11] = [
    ("BEGIN", "BEGIN"),
    ("END", "END"),
    ("FAIL", "FAIL"),
    ("REQUEUE", "REQUEUE"),
    ("TIME=100%", "TIME_LIMIT"),
    ("TIME=90%", "TIME_LIMIT_90"),
    ("TIME=80%", "TIME_LIMIT_80"),
    ("TIME=50%", "TIME_LIMIT_50"),
    ("STAGE_OUT", "STAGE_OUT"),
    ("ARRAY_TASKS", "ARRAY_TASKS"),
    ("INVALID_DEPENDENCY", "INVALID_DEPEND"),
];

pub const BY_STEPS: &str = "each srun chooses how its tasks are bound to CPUs";
const CPU_BINDINGS: &str = "CPU_BIND_TO_THREADS CPU_BIND_TO_CORES CPU_BIND_TO_SOCKETS CPU_BIND_TO_LDOMS \
    CPU_BIND_NONE CPU_BIND_RANK CPU_BIND_MAP CPU_BIND_MASK CPU_BIND_LDRANK CPU_BIND_LDMAP CPU_BIND_LDMASK VERBOSE \
    CPU_BIND_ONE_THREAD_PER_CORE";

/// The list that `memory_binding` has goes after a colon.
const MEMORY_BINDINGS: [(&str, &str); 8] = [
    ("NONE", "none"),
    ("RANK", "rank"),
    ("MAP", "map_mem:"),
    ("MASK", "mask_mem:"),
    ("LOCAL", "local"),
    ("VERBOSE", "verbose"),
    ("SORT", "sort"),
    ("PREFER", "prefer"),
];

/// With the values of `--exclusive`. The last is not in v0.0.40.
const SHARED: [(&str, &str); 5] = [
    ("none", "exclusive"),
    ("oversubscribe", "oversubscribe"),
    ("user", "user"),
    ("mcs", "mcs"),
    ("topo", "topo"),
];
const EXCLUSIVE: [(&str, &str); 5] =
    [("true", "exclusive"), ("false", ""), ("user", "user"), ("mcs", "mcs"), ("topo", "topo")];

const LIMITS: [(&str, LimitedResource); 10] = [
    ("rlimits/cpu", LimitedResource::Cpu),
    ("rlimits/fsize", LimitedResource::FileSize),
    ("rlimits/data", LimitedResource::Data),
    ("rlimits/stack", LimitedResource::Stack),
    ("rlimits/core", LimitedResource::Core),
    ("rlimits/rss", LimitedResource::ResidentSet),
    ("rlimits/nproc", LimitedResource::Processes),
    ("rlimits/nofile", LimitedResource::OpenFiles),
    ("rlimits/memlock", LimitedResource::LockedMemory),
    ("rlimits/as", LimitedResource::AddressSpace),
];

/// What a job's record has in some version, and a description has not.
const READ_ONLY: &str = "accrue_time allocating_node array_job_id array_max_tasks array_task_id array_task_string \
    association_id batch_flag batch_host billable_tres burst_buffer_state cluster cluster_features command core_spec \
    cores_per_socket cpu_frequency_governor cpu_frequency_maximum cpu_frequency_minimum cpus cron derived_exit_code \
    eligible_time exit_code failed_node features federation_origin federation_siblings_active \
    federation_siblings_viable gres_detail group_name het_job_id het_job_id_set het_job_offset job_resources \
    job_size_str job_state last_sched_evaluation max_cpus max_nodes maximum_switch_wait_time minimum_switches \
    minimum_tmp_disk_per_node node_count power pre_sus_time preempt_time preemptable_time priority_by_partition \
    resize_time restart_cnt resv_name scheduled_nodes show_flags sockets_per_board start_time state_description \
    state_reason submit_time suspend_time system_comment tasks_per_tres thread_spec tres_alloc_str tres_req_str \
    user_name";

impl Form for Description {
    const NAME: &'static str = "job_desc_msg";

    fn inputs(f: &mut Inputs<Self>) {
        let version = f.version();
        for field in FIELDS.iter().filter(|it| (it.versions.0..=it.versions.1).contains(&version)) {
            Self::field(f, field.path, field.kind, field.about);
        }
        f.take("argv", "The script's name, then its arguments", |it, argv| it.argv = argv);
        let about = "Its variables, each as NAME=value. An object of them will do too";
        f.custom("environment", about, &Vec::<String>::schema, &|it, value, at| {
            let Value::Object(named) = value else {
                return Vec::parse(value, at).map(|all| it.environment = all);
            };
            for (name, text) in named {
                let entry = format!("{name}={}", String::parse(text, at)?);
                it.environment.push(String::parse(&entry.into(), at)?);
            }
            Ok(())
        });
        for (path, resource) in LIMITS {
            f.take(path, "A soft limit, in the units of setrlimit", |it, limit: Number<u64>| match limit {
                Number::Unset => {}
                Number::Infinite => it.limits.push(SoftLimit { resource, value: None }),
                Number::Set(value) => it.limits.push(SoftLimit { resource, value: Some(value) }),
            });
        }
        lists_of_words(f);
        without_effect(f);
        refused(f);
        READ_ONLY.split(' ').for_each(|path| f.read_only(path));
    }
}

fn lists_of_words(f: &mut Inputs<Description>) {
    let version = f.version();
    let is_v40 = version == Version::V40;
    let with_option = |word| FLAGS.into_iter().find(|it| it.0 == word).unwrap_or((word, ""));
    let words = all_flags(version).iter().copied().chain((!is_v40).then_some("STEPMGR_ENABLED"));
    let flags = Vec::from_iter(words.map(with_option));
    Description::words(
        f,
        "flags",
        "Those about dependencies, binding and node counts have an effect",
        &flags,
    );
    Description::words(f, "mail_type", "The events that mail is sent at", &MAIL_TYPES);
    Description::words(f, "memory_binding_type", "How memory is bound to NUMA nodes", &MEMORY_BINDINGS);
    let modes = [("APPEND", "append"), ("TRUNCATE", "truncate")];
    Description::words(f, "open_mode", "How the output files are opened", &modes);
    let kinds = SHARED.len() - usize::from(is_v40);
    Description::words(f, "shared", "Whom it may share nodes with", &SHARED[..kinds]);
    if version < Version::V42 {
        Description::words(f, "exclusive", "Whom it keeps off its nodes", &EXCLUSIVE[..kinds]);
    }
    let prefix = |word| match word {
        "BATCH_JOB" => (word, "B"),
        "RESERVATION_JOB" => (word, "R"),
        _ => (word, ""),
    };
    let about = "BATCH_JOB warns the script and not the steps; RESERVATION_JOB lets it borrow a reservation";
    Description::words(f, "kill_warning_flags", about, &Vec::from_iter(signal_flags(version).map(prefix)));
    let profiles = ["NOT_SET", "NONE", "ENERGY", "LUSTRE", "NETWORK", "TASK"];
    let profiles = profiles.map(|word| (word, if word.starts_with("NO") { "" } else { word }));
    Description::words(f, "profile", "No effect: no profile is gathered", &profiles);
}

fn without_effect(f: &mut Inputs<Description>) {
    const NO_CLIENT: &str =
        "the job counts as submitted on the controller's host, and no client is called back";

    const SPEEDS: &str = "Drover leaves the speeds of CPUs and GPUs alone";
    f.inert::<String>("allocation_node_list", NO_CLIENT);
    f.inert::<i32>("allocation_node_port", NO_CLIENT);
    f.inert::<String>("cluster_constraint", "it only chooses among the clusters of a federation");
    f.inert::<String>("cpu_binding", BY_STEPS);
    let bindings = Vec::from_iter(CPU_BINDINGS.split(' ').map(|word| (word, word)));
    Description::words(f, "cpu_binding_flags", &format!("No effect: {BY_STEPS}"), &bindings);
    f.inert::<String>("cpu_frequency", SPEEDS);
    f.inert::<i32>("delay_boot", "nodes are never rebooted to change their features");
    f.inert::<i32>("hetjob_group", "components are numbered in the order of their list");
    f.inert::<i32>("maximum_cpus", "a job gets the fewest CPUs that will do");
    f.inert::<String>("network", "it only tunes fabrics that Drover does not manage");
    f.inert::<Vec<Value>>("power_flags", "power is not capped");
    f.inert::<Vec<String>>("spank_environment", "there are no SPANK plugins");
    f.inert::<String>("tres_freq", SPEEDS);
    f.inert::<bool>("wait_all_nodes", "a job always waits until all its nodes are up");
}

fn refused(f: &mut Inputs<Description>) {
    const NO_DISPLAYS: &str = "displays are not forwarded";
    f.refuse::<String>("burst_buffer", "there are no burst buffers");
    f.refuse::<String>("container", NO_CONTAINERS);
    f.refuse::<String>("container_id", NO_CONTAINERS);
    const BY_SCRONTAB: &str = "a recurring job is made with scrontab";
    let texts = "crontab/minute crontab/hour crontab/day_of_month crontab/month crontab/day_of_week \
        crontab/specification crontab/command";
    texts.split(' ').for_each(|path| f.refuse::<String>(path, BY_SCRONTAB));
    f.refuse::<Csv>("crontab/flags", BY_SCRONTAB);
    f.refuse::<i32>("crontab/line/start", BY_SCRONTAB);
    f.refuse::<i32>("crontab/line/end", BY_SCRONTAB);
    f.refuse::<String>("selinux_context", "a job has the context of its node's agent");
    let nodes = ["FORWARD_ALL_NODES", "BATCH_NODE", "FIRST_NODE", "LAST_NODE"].map(|word| (word, ()));
    f.flags("x11", &format!("Refused: {NO_DISPLAYS}"), &nodes, |_, chosen| match chosen.is_empty() {
        true => Ok(()),
        false => Err(Fault::unsupported(format_args!("x11: {NO_DISPLAYS}"))),
    });
    f.refuse::<String>("x11_magic_cookie", NO_DISPLAYS);
    f.refuse::<String>("x11_target_host", NO_DISPLAYS);
    f.refuse::<i32>("x11_target_port", NO_DISPLAYS);
}

impl Description {
    /// As `--nodes` takes it.
    pub fn node_count(&self) -> Option<String> {
        match ["nodes", "minimum_nodes", "maximum_nodes"].map(|path| self.given.get(path)) {
            [Some(count), ..] | [_, Some(count), None] => Some(count.into()),
            [_, least, Some(most)] => Some(format!("{}-{most}", least.unwrap_or("1"))),
            _ => None,
        }
    }

    /// As `--exclusive` takes it.
    pub fn sharing(&self) -> Option<&str> {
        let oversubscribe = (self.given.switch("oversubscribe") == Some(true)).then_some("oversubscribe");
        self.given.get("shared").or(self.given.get("exclusive")).or(oversubscribe)
    }

    /// Drops a priority that is left to the scheduler, and says whether there was one.
    pub fn take_computed_priority(&mut self) -> bool {
        let is_computed = self.given.get("priority") == Some(COMPUTED);
        if is_computed {
            self.given.remove("priority");
        }
        is_computed
    }

    /// A client that fills in every field sends a zero beside the memory that it means.
    pub fn settle_memory(&mut self) -> Result<(), Fault> {
        match ["memory_per_cpu", "memory_per_node"].map(|path| self.given.get(path)) {
            [Some("0"), Some(_)] => self.given.remove("memory_per_cpu"),
            [Some(_), Some("0")] => self.given.remove("memory_per_node"),
            [Some(_), Some(_)] => {
                return Err(Fault::invalid("memory_per_cpu and memory_per_node are mutually exclusive"));
            }
            _ => {}
        }
        Ok(())
    }
}
