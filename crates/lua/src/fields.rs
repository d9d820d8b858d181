//! The fields of `job_desc`, by Slurm's names.

use std::time::Duration;

use drover_model::{
    Constraint, GPU, Gres, JobChange as Change, JobRequest, MemoryRequest, MiB, Nearness, NodeName,
    Resources, Sharing, TimeLimit, hostlist,
};
use drover_slurm::display::{self, TresField};
use drover_slurm::{mail, values};

use crate::draft::Draft;
use crate::value::{NICE_OFFSET, NO_VAL, Value};

/// `None` for a value that is not valid.
type Write = fn(&mut Draft, &Value) -> Option<()>;

pub struct Field {
    pub names: &'static [&'static str],
    pub read: fn(&Draft) -> Value,
    pub write: Option<Write>,
    /// What an update carries for it.
    pub change: Option<fn(&Draft) -> Change>,
    /// The name of Slurm's error for a value that is not valid.
    pub error: &'static str,
}

const fn shown(names: &'static [&'static str], read: fn(&Draft) -> Value) -> Field {
    Field { names, read, write: None, change: None, error: "ERROR" }
}

const fn field(names: &'static [&'static str], read: fn(&Draft) -> Value, write: Write) -> Field {
    Field { write: Some(write), ..shown(names, read) }
}

impl Field {
    const fn updates(self, change: fn(&Draft) -> Change) -> Self {
        Self { change: Some(change), ..self }
    }

    const fn or(self, error: &'static str) -> Self {
        Self { error, ..self }
    }
}

pub fn find(name: &str) -> Option<&'static Field> {
    FIELDS.iter().find(|field| field.names.contains(&name))
}

pub const KILL_INV_DEP: u32 = 1;
pub const NO_KILL_INV_DEP: u32 = 2;
pub const GRES_ENFORCE_BIND: u32 = 16;
pub const SPREAD_JOB: u32 = 256;
pub const USE_MIN_NODES: u32 = 512;
pub const GRES_DISABLE_BIND: u32 = 1 << 19;

pub const SHARING: &[(&str, Sharing, u32)] = &[
    ("JOB_SHARED_NONE", Sharing::Exclusive, 0),
    ("JOB_SHARED_OK", Sharing::Oversubscribe, 1),
    ("JOB_SHARED_USER", Sharing::ExclusiveUser, 2),
    ("JOB_SHARED_MCS", Sharing::ExclusiveLabel, 3),
    ("JOB_SHARED_TOPO", Sharing::ExclusiveBlock, 4),
];

const BAD_GRES: &str = "ESLURM_INVALID_GRES";

#[rustfmt::skip]
pub static FIELDS: &[Field] = &[
    field(&["account"], |d| Value::optional(d.request().account.as_ref()), |d, v| set(&mut d.job.request.account, v.as_name()))
        .updates(|d| Change::Account(d.request().account.clone())),
    field(&["admin_comment"], |d| Value::optional(d.request().admin_comment.as_ref()), |d, v| set(&mut d.job.request.admin_comment, v.as_name()))
        .updates(|d| Change::AdminComment(d.request().admin_comment.clone())),
    shown(&["alloc_node"], |d| Value::text(d.request().submit_host.split('.').next().unwrap_or_default())),
    field(&["array_inx"], array, |d, v| set(&mut d.job.array, v.parsed(values::array))).or("ESLURM_INVALID_ARRAY"),
    field(&["batch_features"], |d| features(&d.asked().batch_constraint), |d, v| set(&mut d.asked_mut().batch_constraint, constraint(v)))
        .or("ESLURM_BATCH_CONSTRAINT"),
    field(&["begin_time"], |d| Value::time(d.request().begin), |d, v| set(&mut d.job.request.begin, v.as_time()))
        .updates(|d| Change::Begin(d.request().begin.unwrap_or_default())).or("ESLURM_INVALID_TIME_VALUE"),
    field(&["bitflags"], |d| Value::number(flags(d.request())), set_flags),
    field(&["comment"], |d| Value::optional(d.request().comment.as_ref()), |d, v| set(&mut d.job.request.comment, v.as_name()))
        .updates(|d| Change::Comment(d.request().comment.clone())),
    field(&["contiguous"], |d| Value::short((d.asked().contiguous || !d.is_update()).then(|| d.asked().contiguous.into())),
        |d, v| set(&mut d.asked_mut().contiguous, v.as_flag().map(Option::unwrap_or_default)))
        .updates(|d| Change::Contiguous(d.asked().contiguous)),
    field(&["cores_per_socket"], |d| Value::short(d.asked().cores_per_socket), |d, v| set(&mut d.asked_mut().cores_per_socket, v.as_short()))
        .updates(|d| Change::CoresPerSocket(d.asked().cores_per_socket.unwrap_or(1))),
    field(&["cpus_per_task"], |d| Value::short(d.asked().cpus_per_task), |d, v| set(&mut d.asked_mut().cpus_per_task, v.as_short()))
        .updates(|d| Change::CpusPerTask(d.asked().cpus_per_task.unwrap_or(1))).or("ESLURM_INVALID_CPU_COUNT"),
    field(&["cpus_per_tres"], |d| tres(d, TresField::CpusPerTres),
        |d, v| set(&mut d.asked_mut().cpus_per_gpu, v.parsed(|text| u32::try_from(gpus(text)?.count).ok()))).or(BAD_GRES),
    shown(&["cron_job"], |d| Value::Flag(d.request().cron.is_some())),
    field(&["deadline"], |d| Value::time(d.request().deadline), |d, v| set(&mut d.job.request.deadline, v.as_time()))
        .updates(|d| Change::Deadline(d.request().deadline)).or("ESLURM_INVALID_TIME_VALUE"),
    shown(&["default_account"], |d| Value::optional(d.default_account.as_ref())),
    field(&["dependency"], dependency, |d, v| set(&mut d.job.dependencies, v.as_text().and_then(|text| values::dependencies(&text))))
        .updates(|d| Change::Dependencies(d.job.dependencies.clone())).or("ESLURM_DEPENDENCY"),
    field(&["exc_nodes"], |d| Value::text(display::node_list(&d.asked().excluded_nodes)), |d, v| set(&mut d.asked_mut().excluded_nodes, nodes(v)))
        .updates(|d| Change::ExcludedNodes(d.asked().excluded_nodes.clone())).or("ESLURM_INVALID_NODE_NAME"),
    field(&["extra"], |d| Value::optional(d.asked().extra.as_ref()), |d, v| set(&mut d.asked_mut().extra, v.as_name()))
        .updates(|d| Change::Extra(d.asked().extra.clone())).or("ESLURM_INVALID_EXTRA"),
    field(&["features"], |d| features(&d.asked().constraint), |d, v| set(&mut d.asked_mut().constraint, constraint(v)))
        .updates(|d| Change::Constraint(d.asked().constraint.as_deref().cloned())).or("ESLURM_INVALID_FEATURE"),
    shown(&["group_id"], |d| Value::number(d.owner.gid.0)),
    shown(&["het_job_offset", "pack_job_offset"], |d| Value::long(d.job.offset)),
    field(&["immediate"], |d| Value::number(d.job.immediate), |d, v| set(&mut d.job.immediate, v.as_flag().map(Option::unwrap_or_default))),
    field(&["licenses"], |d| Value::text(display::licenses(&d.asked().licenses)), |d, v| set(&mut d.asked_mut().licenses, v.as_text().and_then(|text| values::licenses(&text))))
        .updates(|d| Change::Licenses(d.asked().licenses.clone())).or("ESLURM_INVALID_LICENSES"),
    field(&["mail_type"], mail_type, set_mail_type)
        .updates(|d| Change::MailEvents(d.request().mail.clone().unwrap_or_default().events)),
    field(&["mail_user"], |d| Value::optional(d.request().mail.as_ref().and_then(|mail| mail.address.as_ref())),
        |d, v| set(&mut d.job.request.mail.get_or_insert_default().address, v.as_name()))
        .updates(|d| Change::MailAddress(d.request().mail.clone().unwrap_or_default().address)),
    field(&["max_nodes"], |d| Value::long(d.max_nodes), |d, v| set(&mut d.max_nodes, v.as_long().map(|most| most.filter(|most| *most > 0))))
        .updates(|d| Change::Nodes(d.node_count())).or("ESLURM_INVALID_NODE_COUNT"),
    field(&["mcs_label"], |d| Value::optional(d.asked().label.as_ref()), |d, v| set(&mut d.asked_mut().label, v.as_name())),
    field(&["mem_per_tres"], |d| tres(d, TresField::MemPerTres),
        |d, v| set_memory(d, |it| matches!(it, MemoryRequest::PerGpu(_)), v.parsed(|text| Some(MemoryRequest::PerGpu(MiB(gpus(text)?.count)))))).or(BAD_GRES),
    field(&["min_cpus"], |d| Value::long(d.min_cpus.or((!d.is_update()).then(|| d.task_cpus()))), |d, v| set(&mut d.min_cpus, v.as_long()))
        .updates(|d| Change::Cpus(d.min_cpus.unwrap_or(1))).or("ESLURM_INVALID_CPU_COUNT"),
    field(&["min_mem_per_cpu"], |d| Value::per_cpu(d.asked().memory),
        |d, v| set_memory(d, |it| matches!(it, MemoryRequest::PerCpu(_)), v.as_memory(MemoryRequest::PerCpu)))
        .updates(memory_change).or("ESLURM_INVALID_TASK_MEMORY"),
    field(&["min_mem_per_node"], |d| Value::per_node(d.asked().memory),
        |d, v| set_memory(d, |it| matches!(it, MemoryRequest::PerNode(_)), v.as_memory(MemoryRequest::PerNode)))
        .updates(memory_change).or("ESLURM_INVALID_TASK_MEMORY"),
    field(&["min_nodes"], |d| Value::long(d.min_nodes), |d, v| set(&mut d.min_nodes, v.as_long()))
        .updates(|d| Change::Nodes(d.node_count())).or("ESLURM_INVALID_NODE_COUNT"),
    field(&["name"], |d| Value::text(&d.request().name), |d, v| set(&mut d.job.request.name, v.as_text()))
        .updates(|d| Change::Name(d.request().name.clone())),
    field(&["nice"], |d| offset(d.request().nice), |d, v| set(&mut d.job.request.nice, v.as_offset()))
        .updates(|d| Change::Nice(d.request().nice)).or("ESLURM_INVALID_NICE"),
    field(&["ntasks_per_core"], |d| Value::short(d.asked().tasks_per_core), |d, v| set(&mut d.asked_mut().tasks_per_core, v.as_short())),
    field(&["ntasks_per_gpu", "ntasks_per_tres"], |d| Value::short(d.asked().tasks_per_gpu), |d, v| set(&mut d.asked_mut().tasks_per_gpu, v.as_short())),
    field(&["ntasks_per_node"], |d| Value::short(d.asked().tasks_per_node), |d, v| set(&mut d.asked_mut().tasks_per_node, v.as_short()))
        .updates(|d| Change::TasksPerNode(d.asked().tasks_per_node.unwrap_or(1))).or("ESLURM_BAD_TASK_COUNT"),
    field(&["ntasks_per_socket"], |d| Value::short(d.asked().tasks_per_socket), |d, v| set(&mut d.asked_mut().tasks_per_socket, v.as_short())),
    field(&["num_tasks"], |d| Value::long(d.asked().tasks), |d, v| set(&mut d.asked_mut().tasks, v.as_long()))
        .updates(|d| Change::Tasks(d.asked().tasks.unwrap_or(1))).or("ESLURM_BAD_TASK_COUNT"),
    field(&["partition"], |d| Value::text(display::comma_list(&d.request().partitions)), |d, v| set(&mut d.job.request.partitions, names(v)))
        .updates(|d| Change::Partitions(d.request().partitions.clone())),
    field(&["pn_min_cpus"], |d| Value::short(d.asked().min_cpus_per_node.max(d.asked().cpus_per_task.filter(|_| !d.is_update()))),
        |d, v| set(&mut d.asked_mut().min_cpus_per_node, v.as_short()))
        .updates(|d| Change::MinCpusPerNode(d.asked().min_cpus_per_node.unwrap_or(1))).or("ESLURM_INVALID_CPU_COUNT"),
    field(&["pn_min_memory"], |d| Value::memory(d.asked().memory),
        |d, v| set_memory(d, |it| !matches!(it, MemoryRequest::PerGpu(_)), v.as_memory(MemoryRequest::PerNode)))
        .updates(memory_change).or("ESLURM_INVALID_TASK_MEMORY"),
    field(&["pn_min_tmp_disk"], |d| Value::number(d.asked().tmp_disk.map_or(NO_VAL.into(), |size| size.0)),
        |d, v| set(&mut d.asked_mut().tmp_disk, v.as_long().map(|size| size.map(|size| MiB(size.into())))))
        .updates(|d| Change::TmpDisk(d.asked().tmp_disk.unwrap_or_default())),
    field(&["prefer"], |d| features(&d.asked().preference), |d, v| set(&mut d.asked_mut().preference, constraint(v)))
        .updates(|d| Change::Preference(d.asked().preference.as_deref().cloned())).or("ESLURM_INVALID_PREFER"),
    field(&["priority"], |d| Value::long(if d.job.hold { Some(0) } else { d.request().priority }), set_priority)
        .updates(|d| Change::Priority(d.request().priority.unwrap_or(0))),
    field(&["qos"], |d| Value::optional(d.request().qos.as_ref()), |d, v| set(&mut d.job.request.qos, v.as_name()))
        .updates(|d| Change::Qos(d.request().qos.clone())),
    field(&["reboot"], |d| Value::short(d.request().reboot.then_some(1)), |d, v| set(&mut d.job.request.reboot, v.as_flag().map(Option::unwrap_or_default)))
        .updates(|d| Change::Reboot(d.request().reboot)),
    field(&["req_nodes"], |d| Value::text(display::node_list(&d.asked().required_nodes)), |d, v| set(&mut d.asked_mut().required_nodes, nodes(v)))
        .updates(|d| Change::RequiredNodes(d.asked().required_nodes.clone())).or("ESLURM_INVALID_NODE_NAME"),
    field(&["req_switch"], |d| Value::long(nearness(d.asked()).switches),
        |d, v| set(&mut d.asked_mut().nearness.get_or_insert_default().switches, v.as_long().map(|most| most.filter(|most| *most > 0))))
        .updates(switches_change),
    field(&["requeue"], |d| Value::short(d.request().requeue.map(u32::from)), |d, v| set(&mut d.job.request.requeue, v.as_flag()))
        .updates(|d| Change::Requeue(d.request().requeue.unwrap_or(true))),
    field(&["reservation"], |d| Value::text(display::comma_list(&d.request().reservations)), |d, v| set(&mut d.job.request.reservations, names(v)))
        .updates(|d| Change::Reservations(d.request().reservations.clone())),
    field(&["script"], |d| d.job.script.as_ref().map_or(Value::Nil, |text| Value::Text(text.to_vec())), set_script)
        .or("ESLURM_JOB_SCRIPT_MISSING"),
    field(&["segment_size"], |d| Value::short(nearness(d.asked()).segment), |d, v| set(&mut d.asked_mut().nearness.get_or_insert_default().segment, v.as_short())),
    field(&["shared", "oversubscribe"], sharing, set_sharing).updates(|d| Change::Sharing(d.asked().sharing)),
    field(&["site_factor"], |d| offset(d.request().site_factor), |d, v| set(&mut d.job.request.site_factor, v.as_offset()))
        .updates(|d| Change::SiteFactor(d.request().site_factor)),
    field(&["sockets_per_node"], |d| Value::short(d.asked().sockets_per_node), |d, v| set(&mut d.asked_mut().sockets_per_node, v.as_short()))
        .updates(|d| Change::SocketsPerNode(d.asked().sockets_per_node.unwrap_or(1))),
    field(&["std_err"], |d| path(d.request(), d.request().files.error.as_deref()), |d, v| set(&mut d.job.request.files.error, v.as_name()))
        .updates(|d| Change::Error(d.request().files.error.clone())),
    field(&["std_in"], |d| path(d.request(), d.request().files.input.as_deref().or(d.job.script.as_ref().map(|_| "/dev/null"))),
        |d, v| set(&mut d.job.request.files.input, v.as_name()))
        .updates(|d| Change::Input(d.request().files.input.clone())),
    field(&["std_out"], |d| path(d.request(), d.request().files.output.as_deref()), |d, v| set(&mut d.job.request.files.output, v.as_name()))
        .updates(|d| Change::Output(d.request().files.output.clone())),
    shown(&["submit_line"], |d| Value::text(&d.request().submit_line)),
    field(&["threads_per_core"], |d| Value::short(d.asked().threads_per_core), |d, v| set(&mut d.asked_mut().threads_per_core, v.as_short()))
        .updates(|d| Change::ThreadsPerCore(d.asked().threads_per_core.unwrap_or(1))),
    field(&["time_limit"], |d| Value::limit(d.request().time_limit), |d, v| set(&mut d.job.request.time_limit, v.as_limit()))
        .updates(|d| Change::TimeLimit(d.request().time_limit.unwrap_or(TimeLimit::Unlimited))).or("ESLURM_INVALID_TIME_LIMIT"),
    field(&["time_min"], |d| Value::limit(d.request().time_min),
        |d, v| set(&mut d.job.request.time_min, v.as_limit().map(|least| least.filter(|least| *least != TimeLimit::Unlimited))))
        .updates(|d| Change::TimeMin(d.request().time_min)).or("ESLURM_INVALID_TIME_MIN_LIMIT"),
    shown(&["tres_bind"], |d| tres(d, TresField::Bind)),
    field(&["tres_per_job"], |d| tres(d, TresField::PerJob),
        |d, v| set(&mut d.asked_mut().gpus, v.parsed(gpus).map(|all| all.filter(|all| all.count > 0).map(Box::new)))).or(BAD_GRES),
    field(&["tres_per_node", "gres"], |d| tres(d, TresField::PerNode), |d, v| set(&mut d.asked_mut().gres_per_node, gres(v)))
        .updates(|d| Change::GresPerNode(d.asked().gres_per_node.clone())).or(BAD_GRES),
    field(&["tres_per_socket"], |d| tres(d, TresField::PerSocket), |d, v| set(&mut d.asked_mut().gres_per_socket, gres(v))).or(BAD_GRES),
    field(&["tres_per_task"], |d| tres(d, TresField::PerTask), set_per_task).or("ESLURM_INVALID_TRES"),
    shown(&["user_id"], |d| Value::number(d.owner.uid.0)),
    shown(&["user_name"], |d| Value::text(&d.owner.user)),
    field(&["wait4switch"], |d| Value::number(nearness(d.asked()).switch_wait.map_or(NO_VAL.into(), |wait| wait.as_secs())),
        |d, v| set(&mut d.asked_mut().nearness.get_or_insert_default().switch_wait, v.as_long().map(|wait| wait.map(|wait| Duration::from_secs(wait.into())))))
        .updates(switches_change),
    field(&["wckey"], |d| Value::optional(d.request().wckey.as_ref()), |d, v| set(&mut d.job.request.wckey, v.as_name()))
        .updates(|d| Change::Wckey(d.request().wckey.clone())),
    field(&["work_dir"], |d| Value::text(&*d.request().work_dir), |d, v| set(&mut d.job.request.work_dir, v.as_text().filter(|path| path.starts_with('/')).map(Into::into)))
        .updates(|d| Change::WorkDir(d.request().work_dir.to_string())).or("ESLURM_MISSING_WORK_DIR"),
    // No job has these, and scripts compare them as numbers.
    shown(&["cpu_freq_gov", "cpu_freq_max", "cpu_freq_min", "delay_boot", "max_cpus"], |_| Value::number(NO_VAL)),
    shown(&["boards_per_node", "end_time", "ntasks_per_board", "sockets_per_board", "spank_job_env_size"], |_| Value::number(0)),
];

fn set<T>(slot: &mut T, value: Option<T>) -> Option<()> {
    value.map(|value| *slot = value)
}

fn names<T: for<'a> From<&'a str>>(value: &Value) -> Option<Vec<T>> {
    Some(value.as_text()?.split(',').filter(|name| !name.is_empty()).map(T::from).collect())
}

fn nodes(value: &Value) -> Option<Vec<NodeName>> {
    let names = value.parsed(|list| hostlist::expand(list).ok())?;
    Some(names.into_iter().flatten().map(NodeName::from).collect())
}

pub fn features(constraint: &Option<Box<Constraint>>) -> Value {
    Value::optional(constraint.as_ref().map(|constraint| &constraint.text))
}

fn constraint(value: &Value) -> Option<Option<Box<Constraint>>> {
    value.parsed(|text| values::constraint(text).ok().map(Box::new))
}

fn offset(amount: i32) -> Value {
    Value::number(if amount == 0 { NO_VAL.into() } else { NICE_OFFSET + i64::from(amount) })
}

pub fn path(request: &JobRequest, name: Option<&str>) -> Value {
    match name {
        Some(name) if !name.starts_with('/') && !request.work_dir.is_empty() => {
            Value::text(format!("{}/{name}", request.work_dir.trim_end_matches('/')))
        }
        name => Value::optional(name),
    }
}

fn array(draft: &Draft) -> Value {
    Value::optional(draft.job.array.as_ref().map(|array| match array.throttle {
        Some(most) => format!("{}%{most}", array.indexes),
        None => array.indexes.to_string(),
    }))
}

fn dependency(draft: &Draft) -> Value {
    let all = &draft.job.dependencies;
    let conditions = all.conditions.iter().map(|condition| display::prerequisite(condition.on));
    Value::text(Vec::from_iter(conditions).join(if all.any { "?" } else { "," }))
}

fn flags(request: &JobRequest) -> u32 {
    let (kills, asked) = (request.kill_on_invalid_dependency, &request.resources);
    let flags = [
        (kills == Some(true), KILL_INV_DEP),
        (kills == Some(false), NO_KILL_INV_DEP),
        (asked.cpus_near_gpus == Some(true), GRES_ENFORCE_BIND),
        (asked.cpus_near_gpus == Some(false), GRES_DISABLE_BIND),
        (asked.spread, SPREAD_JOB),
        (asked.use_min_nodes, USE_MIN_NODES),
    ];
    flags.into_iter().filter(|(is_set, _)| *is_set).map(|(_, bit)| bit).sum()
}

fn set_flags(draft: &mut Draft, value: &Value) -> Option<()> {
    let bits = value.as_long()?.unwrap_or(0);
    let choice = |yes: u32, no: u32| (bits & (yes | no) != 0).then_some(bits & yes != 0);
    draft.job.request.kill_on_invalid_dependency = choice(KILL_INV_DEP, NO_KILL_INV_DEP);
    let asked = draft.asked_mut();
    asked.cpus_near_gpus = choice(GRES_ENFORCE_BIND, GRES_DISABLE_BIND);
    (asked.spread, asked.use_min_nodes) = (bits & SPREAD_JOB != 0, bits & USE_MIN_NODES != 0);
    Some(())
}

fn mail_type(draft: &Draft) -> Value {
    let Some(mail) = &draft.request().mail else { return Value::short((!draft.is_update()).then_some(0)) };
    let wanted = mail::TYPES.iter().filter(|(_, event, _)| mail.events.contains(event));
    Value::number(wanted.map(|(.., bit)| bit).sum::<u16>())
}

fn set_mail_type(draft: &mut Draft, value: &Value) -> Option<()> {
    let bits = value.as_short()?.unwrap_or(0);
    let wanted = mail::TYPES.iter().filter(|(.., bit)| bits & u32::from(*bit) != 0);
    draft.job.request.mail.get_or_insert_default().events = wanted.map(|(_, event, _)| *event).collect();
    Some(())
}

/// A job has one kind of memory request, and clearing another kind leaves it.
fn set_memory(
    draft: &mut Draft,
    is_own: fn(MemoryRequest) -> bool,
    new: Option<Option<MemoryRequest>>,
) -> Option<()> {
    let memory = &mut draft.asked_mut().memory;
    set(memory, Some(new?.or(memory.filter(|old| !is_own(*old)))))
}

fn memory_change(draft: &Draft) -> Change {
    Change::Memory(draft.asked().memory.unwrap_or(MemoryRequest::PerNode(MiB::ZERO)))
}

pub fn nearness(asked: &Resources) -> Nearness {
    asked.nearness.as_deref().copied().unwrap_or_default()
}

fn switches_change(draft: &Draft) -> Change {
    let Nearness { switches, switch_wait, .. } = nearness(draft.asked());
    Change::Switches(switches, switch_wait)
}

fn set_priority(draft: &mut Draft, value: &Value) -> Option<()> {
    let priority = value.as_long()?;
    (draft.job.hold, draft.job.request.priority) = (priority == Some(0), priority.filter(|it| *it > 0));
    Some(())
}

fn set_script(draft: &mut Draft, value: &Value) -> Option<()> {
    let Value::Text(text) = value else { return None };
    let is_script = text.starts_with(b"#!") && !text.contains(&0);
    set(draft.job.script.as_mut()?, is_script.then(|| text.clone().into()))
}

fn sharing(draft: &Draft) -> Value {
    Value::short(SHARING.iter().find(|(_, it, _)| Some(*it) == draft.asked().sharing).map(|(.., code)| *code))
}

fn set_sharing(draft: &mut Draft, value: &Value) -> Option<()> {
    let named = |code| SHARING.iter().find(|(.., it)| *it == code).map(|(_, sharing, _)| Some(*sharing));
    set(&mut draft.asked_mut().sharing, value.as_short()?.map_or(Some(None), named))
}

fn tres(draft: &Draft, field: TresField) -> Value {
    Value::text(field.of(draft.asked()))
}

/// Scripts from before Slurm 23.11 write `gres:` for `gres/`.
fn modern(text: &str) -> String {
    let entries =
        text.split(',').map(|it| it.strip_prefix("gres:").map_or(it.into(), |it| format!("gres/{it}")));
    display::comma_list(entries)
}

fn gres(value: &Value) -> Option<Vec<Gres>> {
    Some(values::gres(&modern(&value.as_text()?))?.into_iter().filter(|gres| gres.count > 0).collect())
}

fn gpus(text: &str) -> Option<Gres> {
    let [only] = <[Gres; 1]>::try_from(values::gres(&modern(text))?).ok()?;
    (only.name == GPU).then_some(only)
}

fn set_per_task(draft: &mut Draft, value: &Value) -> Option<()> {
    let (each, asked) = (values::per_task(&modern(&value.as_text()?)).ok()?, draft.asked_mut());
    // Licences for each task have already been multiplied out, so `licenses` changes those.
    (each.licenses == asked.licenses_per_task).then_some(())?;
    asked.cpus_per_task = each.cpus.or(asked.cpus_per_task);
    asked.gres_per_task = each.gres.into_iter().filter(|gres| gres.count > 0).collect();
    Some(())
}
