//! The fields of what a script only reads: jobs, reservations and partitions.

use drover_model::{
    DEFAULT_ACCOUNT, DEFAULT_QOS, Exit, Job, JobState, MemoryRequest, MiB, Partition, PartitionState,
    ReservationFlag, Run,
};
use drover_slurm::display::{self, Tres, TresField};

use crate::fields::{features, nearness, path};
use crate::value::{INFINITE, NICE_OFFSET, NO_VAL, Value};
use crate::{Cluster, JobRecord, ReservationRecord};

/// Slurm's number for a state, with its flags.
fn state_code(job: &Job) -> u32 {
    match job.state() {
        JobState::Pending | JobState::Requeued | JobState::ReservationHold => 0,
        JobState::Running | JobState::Stopped | JobState::Resizing => 1,
        JobState::Suspended => 2,
        JobState::Completed => 3,
        JobState::Cancelled => 4,
        JobState::Failed => 5,
        JobState::Timeout => 6,
        JobState::NodeFail => 7,
        JobState::Preempted => 8,
        JobState::Deadline => 10,
        JobState::OutOfMemory => 11,
        JobState::SpecialExit => 0x1000,
        JobState::Configuring => 0x4001,
        JobState::Completing => 0x8003,
    }
}

pub fn of_job(JobRecord { job, priority }: &JobRecord, name: &str) -> Value {
    let (request, asked, run) = (&job.request, &job.request.resources, job.run());
    let tres = |field: TresField| Value::text(field.of(asked));
    match name {
        "account" => Value::text(request.account.as_deref().unwrap_or(DEFAULT_ACCOUNT)),
        "admin_comment" => Value::optional(request.admin_comment.as_ref()),
        "alloc_node" => Value::optional(request.submit_host.split('.').next()),
        "array_job_id" => Value::number(job.array.as_ref().map_or(0, |array| array.id.0)),
        "array_task_cnt" => job.array.as_ref().map_or(Value::Nil, |it| Value::number(it.indexes().len())),
        "array_task_id" => Value::long(job.array_index()),
        "batch_features" => features(&asked.batch_constraint),
        "batch_host" => Value::optional(run.and_then(Run::head).map(|share| &share.node)),
        "comment" => Value::optional(request.comment.as_ref()),
        "cpus_per_tres" => tres(TresField::CpusPerTres),
        "derived_ec" => Value::number(run.map_or(Exit::SUCCESS, |run| run.derived_exit).wait_status()),
        "direct_set_prio" => Value::number(request.priority.is_some()),
        "end_time" => Value::time(job.ending().map(|ending| ending.at).or_else(|| run?.expires())),
        "exit_code" => Value::number(display::job_exit(job).wait_status()),
        "extra" => Value::optional(asked.extra.as_ref()),
        "features" => features(&asked.constraint),
        "gres" | "tres_per_node" => tres(TresField::PerNode),
        "gres_req" | "tres_fmt_req_str" => Value::text(Tres::requested(job).to_string()),
        "group_id" => Value::number(job.owner.gid.0),
        "het_job_id" => Value::number(job.component.map_or(0, |part| part.leader.0)),
        "het_job_offset" => Value::number(job.component.map_or(0, |part| part.offset)),
        "job_id" => Value::number(job.id.0),
        "job_state" => Value::number(state_code(job)),
        "licenses" => Value::text(display::licenses(&asked.licenses)),
        "max_cpus" => Value::number(NO_VAL),
        "max_nodes" => Value::number(asked.nodes.as_ref().map_or(0, |count| count.max)),
        "mcs_label" => Value::optional(asked.label.as_ref()),
        "mem_per_tres" => tres(TresField::MemPerTres),
        "min_cpus" => Value::number(job.estimate.cpus),
        "min_mem_per_cpu" => Value::per_cpu(Some(job.estimate.memory)),
        "min_mem_per_node" => Value::per_node(Some(job.estimate.memory)),
        "min_nodes" => Value::number(job.estimate.nodes),
        "name" => Value::text(&request.name),
        "nice" => Value::number(NICE_OFFSET + i64::from(request.nice)),
        "nodes" => Value::text(display::node_list(run.iter().flat_map(|run| run.node_names()))),
        "partition" => match run {
            Some(run) => Value::text(&run.partition),
            None => Value::text(display::comma_list(&request.partitions)),
        },
        "pn_min_cpus" => Value::number(display::min_cpus_per_node(job)),
        "pn_min_memory" => Value::memory(Some(job.estimate.memory)),
        "priority" => Value::number(*priority),
        "qos" => Value::text(request.qos.as_deref().unwrap_or(DEFAULT_QOS)),
        "reboot" => Value::number(request.reboot),
        "req_switch" => Value::number(nearness(asked).switches.unwrap_or(0)),
        "restart_cnt" => Value::number(job.attempt.0),
        "resv_name" => Value::text(display::job_reservations(job)),
        "site_factor" => Value::number(request.site_factor),
        "start_time" => Value::time(run.map(|run| run.started)),
        "std_err" => path(request, request.files.error.as_deref()),
        "std_in" => path(request, request.files.input.as_deref().or(job.batch.map(|_| "/dev/null"))),
        "std_out" => path(request, request.files.output.as_deref()),
        "submit_time" => Value::time(Some(job.submitted)),
        "time_limit" => Value::limit(Some(job.time_limit())),
        "time_min" => request.time_min.map_or(Value::number(0), |least| Value::limit(Some(least))),
        "total_cpus" => Value::number(run.map_or(0, Run::cpus)),
        "total_nodes" => Value::number(run.map_or(0, |run| run.shares.len())),
        "tres_bind" => tres(TresField::Bind),
        "tres_fmt_alloc_str" => Value::optional(run.map(|run| Tres::allocated(run).to_string())),
        "tres_per_job" => tres(TresField::PerJob),
        "tres_per_socket" => tres(TresField::PerSocket),
        "tres_per_task" => tres(TresField::PerTask),
        "user_id" => Value::number(job.owner.uid.0),
        "user_name" => Value::text(&job.owner.user),
        "wait4switch" => Value::number(nearness(asked).switch_wait.unwrap_or_default().as_secs()),
        "wckey" => Value::optional(request.wckey.as_ref()),
        "work_dir" => Value::text(&*request.work_dir),
        _ => Value::Nil,
    }
}

fn flag_bit(flag: ReservationFlag) -> u64 {
    1 << match flag {
        ReservationFlag::Maintenance => 0,
        ReservationFlag::Daily => 2,
        ReservationFlag::Weekly => 4,
        ReservationFlag::IgnoreJobs => 6,
        ReservationFlag::AnyNodes => 8,
        ReservationFlag::Static => 10,
        ReservationFlag::PartitionNodes => 12,
        ReservationFlag::Overlap => 14,
        ReservationFlag::SpecificNodes => 15,
        ReservationFlag::Floating => 17,
        ReservationFlag::Replace => 18,
        ReservationFlag::AllNodes => 19,
        ReservationFlag::Purge => 20,
        ReservationFlag::Weekday => 21,
        ReservationFlag::Weekend => 23,
        ReservationFlag::Flex => 25,
        ReservationFlag::NoHoldAfter => 29,
        ReservationFlag::ReplaceDown => 30,
        ReservationFlag::Magnetic => 32,
        ReservationFlag::Hourly => 35,
        ReservationFlag::UserDelete => 39,
    }
}

pub fn of_reservation(
    ReservationRecord { reservation, node_list, nodes }: &ReservationRecord,
    name: &str,
) -> Value {
    let (access, extent, period) = (&reservation.access, &reservation.extent, reservation.period);
    match name {
        "accounts" => Value::text(display::roster(&access.accounts)),
        "comment" => Value::text(&reservation.comment),
        "duration" => Value::number(period.until.since(period.since).as_secs() / 60),
        "end_time" => Value::time(Some(period.until)),
        "features" => Value::optional(extent.features.as_ref().map(|features| &features.text)),
        "flags" => Value::number(reservation.flags.iter().copied().map(flag_bit).sum::<u64>()),
        "full_nodes" => Value::Flag(!extent.is_partial()),
        "licenses" => Value::text(display::licenses(&reservation.licenses)),
        "node_cnt" => Value::number(*nodes),
        "node_list" => Value::text(node_list),
        "partition" => Value::optional(extent.partition.as_ref()),
        "start_time" => Value::time(Some(period.since)),
        "users" => Value::text(display::roster(&access.users)),
        _ => Value::Nil,
    }
}

pub fn of_partition(partition: &Partition, cluster: &dyn Cluster, name: &str) -> Value {
    let (access, size) = (&partition.access, || cluster.partition_size(&partition.name));
    let or_zero = |memory: Option<MemoryRequest>| memory.or(Some(MemoryRequest::PerNode(MiB::ZERO)));
    let flags = [
        (partition.is_default, 1),
        (partition.hidden, 2),
        (partition.root_only, 8),
        (partition.needs_reservation, 16),
        (partition.exclusive_user, 64),
    ];
    match name {
        "allow_accounts" => Value::text(display::comma_list(&access.accounts.allowed)),
        "allow_alloc_nodes" => Value::text(display::node_list(&access.submit_hosts)),
        "allow_groups" => Value::text(display::comma_list(&access.groups)),
        "allow_qos" => Value::text(display::comma_list(&access.qos.allowed)),
        "def_mem_per_cpu" => Value::per_cpu(partition.default_memory),
        "def_mem_per_node" => Value::per_node(or_zero(partition.default_memory)),
        "default_time" => Value::limit(partition.default_time),
        "deny_accounts" => Value::text(display::comma_list(&access.accounts.denied)),
        "deny_qos" => Value::text(display::comma_list(&access.qos.denied)),
        "flag_default" => Value::number(partition.is_default),
        "flags" => Value::number(flags.iter().filter(|(is_set, _)| *is_set).map(|(_, bit)| bit).sum::<u32>()),
        "max_cpus_per_node" => Value::number(partition.max_cpus_per_node.unwrap_or(INFINITE)),
        "max_cpus_per_socket" => Value::number(INFINITE),
        "max_mem_per_cpu" => Value::per_cpu(partition.max_memory),
        "max_mem_per_node" => Value::per_node(or_zero(partition.max_memory)),
        "max_nodes" | "max_nodes_orig" => Value::number(partition.max_nodes.unwrap_or(INFINITE)),
        "max_share" | "max_oversubscribe" => Value::number(!partition.exclusive),
        "max_time" => Value::limit(Some(partition.max_time)),
        "min_nodes" | "min_nodes_orig" => Value::number(partition.min_nodes),
        "name" => Value::text(&partition.name),
        "nodes" => Value::text(size().node_list),
        "priority_job_factor" => Value::number(partition.job_factor),
        "priority_tier" => Value::number(partition.priority_tier),
        "qos" => Value::optional(partition.qos.as_ref()),
        "state_up" => Value::number(match partition.state {
            PartitionState::Inactive => 0,
            PartitionState::Down => 1,
            PartitionState::Drain => 2,
            PartitionState::Up => 3,
        }),
        "total_cpus" => Value::number(size().cpus),
        "total_nodes" => Value::number(size().nodes),
        _ => Value::Nil,
    }
}
