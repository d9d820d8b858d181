//! Every field that `--format` can name.

use std::collections::HashMap;
use std::time::Duration;

use drover_model::{DEFAULT_QOS, Exit, Job, TimeLimit};

use super::record::{self, qos};
use super::row::{Row, total_cpu};
use super::usage::Figure::{Cpu, Memory, Pages, Read, VirtualMemory, Written};
use super::usage::Statistic::{Ave, Max, MaxNode, MaxTask, Min, MinNode, MinTask, Total};
use crate::job_env::Stream;
use crate::table::{self, Cell, Column};
use crate::{Failure, display};

#[derive(Debug)]
pub struct Field {
    pub name: &'static str,
    /// Negative if justified to the left.
    pub width: i32,
    pub basis: Basis,
    pub(super) value: fn(&Row) -> Cell,
}

/// Where a field's value comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Basis {
    /// The record of the job or the step.
    Recorded,
    /// What the step's processes consumed, once it has ended.
    Measured,
    /// Drover has no such figure: the field is blank, or what Slurm prints when it has none.
    NotGathered,
}

const fn recorded(name: &'static str, width: i32, value: fn(&Row) -> Cell) -> Field {
    Field { name, width, basis: Basis::Recorded, value }
}

const fn measured(name: &'static str, width: i32, value: fn(&Row) -> Cell) -> Field {
    Field { name, width, basis: Basis::Measured, value }
}

const fn absent(name: &'static str, width: i32, value: fn(&Row) -> Cell) -> Field {
    Field { name, width, basis: Basis::NotGathered, value }
}

const fn blank(name: &'static str, width: i32) -> Field {
    absent(name, width, |_| Cell::BLANK)
}

fn span(span: Duration) -> Cell {
    Cell::Whole(display::padded_duration(span))
}

fn derived_exit(job: &Job) -> Cell {
    Cell::Text(display::exit_code(job.run().map_or(Exit::SUCCESS, |run| run.derived_exit)))
}

fn raw_time_limit(job: &Job) -> Cell {
    match job.time_limit() {
        TimeLimit::Minutes(minutes) => Cell::text(minutes),
        TimeLimit::Unlimited => Cell::text("UNLIMITED"),
    }
}

fn submit_line(row: &Row) -> Cell {
    Cell::text(match row.step {
        Some(step) => step.launcher.as_ref().map_or("", |launcher| &launcher.request.submit_line),
        None => &row.job.request.submit_line,
    })
}

/// In Slurm's order, which matters: an abbreviation means the first field that starts with it.
pub static FIELDS: [Field; 118] = [
    recorded("Account", 10, |row| Cell::Text(record::account(row.job))),
    recorded("AdminComment", 15, |row| row.job_text(|job| job.request.admin_comment.as_deref())),
    recorded("AllocCPUS", 10, |row| Cell::whole(row.allocated().cpus)),
    recorded("AllocNodes", 10, |row| Cell::text(row.allocated().nodes)),
    recorded("AllocTRES", 10, |row| row.tres(display::TrackedTres::allocated)),
    recorded("AssocID", 7, |row| Cell::whole(record::association(row.job))),
    measured("AveCPU", 10, |row| row.used().of(Cpu, Ave)),
    absent("AveCPUFreq", 10, |row| row.of_step(|_| Cell::text(0))),
    measured("AveDiskRead", 14, |row| row.used().of(Read, Ave)),
    measured("AveDiskWrite", 14, |row| row.used().of(Written, Ave)),
    measured("AvePages", 10, |row| row.used().of(Pages, Ave)),
    measured("AveRSS", 10, |row| row.used().of(Memory, Ave)),
    measured("AveVMSize", 10, |row| row.used().of(VirtualMemory, Ave)),
    blank("BlockID", 16),
    recorded("Cluster", 10, |row| Cell::text(row.cluster)),
    recorded("Comment", 14, |row| row.job_text(|job| job.request.comment.as_deref())),
    recorded("Constraints", 19, |row| {
        row.job_text(|job| Some(&job.request.resources.constraint.as_ref()?.text))
    }),
    absent("ConsumedEnergy", 14, |row| row.no_energy()),
    absent("ConsumedEnergyRaw", 17, |row| row.no_energy()),
    blank("Container", 19),
    recorded("CPUTime", 10, |row| span(row.elapsed_on_cpus())),
    recorded("CPUTimeRAW", 10, |row| Cell::whole(row.elapsed_on_cpus().as_secs())),
    blank("DBIndex", -21),
    recorded("DerivedExitCode", 15, |row| row.of_job(derived_exit)),
    recorded("Elapsed", 10, |row| span(row.times().elapsed())),
    recorded("ElapsedRaw", 10, |row| Cell::whole(row.times().elapsed().as_secs())),
    recorded("Eligible", 19, |row| row.eligible()),
    recorded("End", 19, |row| row.end()),
    recorded("ExitCode", 8, |row| row.exit_code()),
    recorded("Extra", 14, |row| row.job_text(|job| job.request.resources.extra.as_deref())),
    recorded("FailedNode", 8, |row| row.failed_node()),
    recorded("Flags", 19, |row| row.of_job(|job| Cell::Text(display::comma_list(record::flags(job))))),
    recorded("GID", 6, |row| row.of_job(|job| Cell::whole(job.owner.gid))),
    recorded("Group", 9, |row| row.job_text(|job| Some(&job.owner.group))),
    recorded("JobID", -12, |row| row.id(display::job_id_within(row.job, row.presentation.indexes_length))),
    recorded("JobIDRaw", -12, |row| row.id(row.job.id.to_string())),
    recorded("JobName", 10, |row| Cell::text(row.step.map_or(&*row.job.request.name, |step| step.name()))),
    recorded("Layout", 9, |row| row.of_step(|step| Cell::text(record::layout(row.job, step)))),
    recorded("Licenses", 10, |row| {
        row.of_job(|job| Cell::Text(display::licenses(&job.request.resources.licenses)))
    }),
    measured("MaxDiskRead", 12, |row| row.used().of(Read, Max)),
    measured("MaxDiskReadNode", 15, |row| row.used().of(Read, MaxNode)),
    measured("MaxDiskReadTask", 15, |row| row.used().of(Read, MaxTask)),
    measured("MaxDiskWrite", 12, |row| row.used().of(Written, Max)),
    measured("MaxDiskWriteNode", 16, |row| row.used().of(Written, MaxNode)),
    measured("MaxDiskWriteTask", 16, |row| row.used().of(Written, MaxTask)),
    measured("MaxPages", 8, |row| row.used().of(Pages, Max)),
    measured("MaxPagesNode", 12, |row| row.used().of(Pages, MaxNode)),
    measured("MaxPagesTask", 14, |row| row.used().of(Pages, MaxTask)),
    measured("MaxRSS", 10, |row| row.used().of(Memory, Max)),
    measured("MaxRSSNode", 10, |row| row.used().of(Memory, MaxNode)),
    measured("MaxRSSTask", 10, |row| row.used().of(Memory, MaxTask)),
    measured("MaxVMSize", 10, |row| row.used().of(VirtualMemory, Max)),
    measured("MaxVMSizeNode", 14, |row| row.used().of(VirtualMemory, MaxNode)),
    measured("MaxVMSizeTask", 14, |row| row.used().of(VirtualMemory, MaxTask)),
    blank("McsLabel", 12),
    measured("MinCPU", 10, |row| row.used().of(Cpu, Min)),
    measured("MinCPUNode", 10, |row| row.used().of(Cpu, MinNode)),
    measured("MinCPUTask", 10, |row| row.used().of(Cpu, MinTask)),
    recorded("NCPUS", 10, |row| Cell::whole(row.allocated().cpus)),
    recorded("NNodes", 8, |row| Cell::text(row.nodes())),
    recorded("NodeList", 15, |row| row.node_list()),
    recorded("NTasks", 8, |row| row.of_step(|step| Cell::whole(step.tasks()))),
    recorded("Partition", 10, |row| row.partition()),
    recorded("Planned", 10, |row| row.of_job(|_| span(row.times().planned()))),
    recorded("PlannedCPU", 10, |row| row.of_job(|_| span(row.planned_on_cpus()))),
    recorded("PlannedCPURAW", 13, |row| row.of_job(|_| Cell::whole(row.planned_on_cpus().as_secs()))),
    recorded("Priority", 10, |row| row.of_job(|job| Cell::whole(job.priority()))),
    recorded("QOS", 10, |row| row.job_text(|job| Some(qos(job)))),
    recorded("QOSRAW", 6, |row| {
        row.of_job(|job| {
            Cell::whole(if qos(job) == DEFAULT_QOS { record::DEFAULT_QOS_ID } else { job.standing.qos })
        })
    }),
    recorded("QOSREQ", 10, |row| row.of_job(|job| Cell::Text(record::requested_qos(job)))),
    recorded("Reason", 22, |row| {
        row.of_job(|job| Cell::Text(record::reason(job, row.surroundings.clock.now)))
    }),
    absent("ReqCPUFreq", 10, |row| row.no_frequency()),
    absent("ReqCPUFreqGov", 13, |row| row.no_frequency()),
    absent("ReqCPUFreqMax", 13, |row| row.no_frequency()),
    absent("ReqCPUFreqMin", 13, |row| row.no_frequency()),
    recorded("ReqCPUS", 8, |row| Cell::whole(row.requested().cpus)),
    recorded("ReqMem", 10, |row| {
        row.of_job(|_| Cell::Text(row.presentation.units.memory(row.requested().memory)))
    }),
    recorded("ReqNodes", 8, |row| Cell::text(row.requested().nodes)),
    recorded("ReqTRES", 10, |row| row.of_job(|_| row.tres(display::TrackedTres::requested))),
    recorded("Reservation", 20, |row| row.job_text(|job| Some(job.accounted_reservation()?.as_str()))),
    recorded("ReservationId", 8, |row| {
        row.of_job(|job| job.reservation().map_or(Cell::BLANK, |it| Cell::whole(it.id)))
    }),
    recorded("Restarts", 8, |row| row.of_job(|job| Cell::whole(job.attempt))),
    blank("SLUID", 14),
    recorded("Start", 19, |row| row.start()),
    recorded("State", 10, |row| row.state()),
    recorded("StdErr", 20, |row| row.file(Stream::Error)),
    recorded("StdIn", 20, |row| row.file(Stream::Input)),
    recorded("StdOut", 20, |row| row.file(Stream::Output)),
    recorded("Submit", 19, |row| row.submit()),
    recorded("SubmitLine", 20, submit_line),
    recorded("Suspended", 10, |row| span(row.times().suspended())),
    recorded("SystemComment", 15, |row| {
        row.of_job(|job| Cell::Text(display::system_comment(job).unwrap_or_default()))
    }),
    measured("SystemCPU", 10, |row| row.cpu_time(|usage| usage.system_cpu)),
    recorded("Timelimit", 10, |row| {
        row.of_job(|job| Cell::Text(display::padded_time_limit(job.time_limit())))
    }),
    recorded("TimelimitRaw", 10, |row| row.of_job(raw_time_limit)),
    measured("TotalCPU", 10, |row| row.cpu_time(total_cpu)),
    measured("TRESUsageInAve", 14, |row| row.used().inward(Ave)),
    measured("TRESUsageInMax", 14, |row| row.used().inward(Max)),
    measured("TRESUsageInMaxNode", 18, |row| row.used().inward(MaxNode)),
    measured("TRESUsageInMaxTask", 18, |row| row.used().inward(MaxTask)),
    measured("TRESUsageInMin", 14, |row| row.used().inward(Min)),
    measured("TRESUsageInMinNode", 18, |row| row.used().inward(MinNode)),
    measured("TRESUsageInMinTask", 18, |row| row.used().inward(MinTask)),
    measured("TRESUsageInTot", 14, |row| row.used().inward(Total)),
    measured("TRESUsageOutAve", 15, |row| row.used().outward(Ave)),
    measured("TRESUsageOutMax", 15, |row| row.used().outward(Max)),
    measured("TRESUsageOutMaxNode", 19, |row| row.used().outward(MaxNode)),
    measured("TRESUsageOutMaxTask", 19, |row| row.used().outward(MaxTask)),
    measured("TRESUsageOutMin", 15, |row| row.used().outward(Min)),
    measured("TRESUsageOutMinNode", 19, |row| row.used().outward(MinNode)),
    measured("TRESUsageOutMinTask", 19, |row| row.used().outward(MinTask)),
    measured("TRESUsageOutTot", 15, |row| row.used().outward(Total)),
    recorded("UID", 6, |row| row.uid()),
    recorded("User", 9, |row| row.job_text(|job| Some(&job.owner.user))),
    measured("UserCPU", 10, |row| row.cpu_time(|usage| usage.user_cpu)),
    recorded("WCKey", 10, |row| row.job_text(|job| job.request.wckey.as_deref())),
    recorded("WCKeyID", 10, |row| row.of_job(|job| Cell::whole(job.standing.wckey))),
    recorded("WorkDir", 20, |row| row.job_text(|job| Some(&job.request.work_dir))),
];

/// Those that Slurm lacks. `ALL` and `--helpformat` leave them out, and an abbreviation prefers Slurm's.
pub static OWN_FIELDS: [Field; 1] = [recorded("Cost", 11, |row| row.cost())];

pub const DEFAULT_FORMAT: &str = "JobID,JobName,Partition,Account,AllocCPUS,State,ExitCode";
pub const BRIEF_FORMAT: &str = "JobID,State,ExitCode";
pub const LONG_FORMAT: &str = "JobID,JobIDRaw,JobName,Partition,MaxVMSize,MaxVMSizeNode,MaxVMSizeTask,\
    AveVMSize,MaxRSS,MaxRSSNode,MaxRSSTask,AveRSS,MaxPages,MaxPagesNode,MaxPagesTask,AvePages,MinCPU,\
    MinCPUNode,MinCPUTask,AveCPU,NTasks,AllocCPUS,Elapsed,State,ExitCode,AveCPUFreq,ReqCPUFreqMin,\
    ReqCPUFreqMax,ReqCPUFreqGov,ReqMem,ConsumedEnergy,MaxDiskRead,MaxDiskReadNode,MaxDiskReadTask,\
    AveDiskRead,MaxDiskWrite,MaxDiskWriteNode,MaxDiskWriteTask,AveDiskWrite,ReqTRES,AllocTRES,\
    TRESUsageInAve,TRESUsageInMax,TRESUsageInMaxNode,TRESUsageInMaxTask,TRESUsageInMin,TRESUsageInMinNode,\
    TRESUsageInMinTask,TRESUsageInTot,TRESUsageOutMax,TRESUsageOutMaxNode,TRESUsageOutMaxTask,\
    TRESUsageOutAve,TRESUsageOutTot";

/// Fields that older releases had, with those that took their place.
const REMOVED: [(&str, &str); 2] = [("AllocGRES", "AllocTRES"), ("ReqGRES", "ReqTRES")];

/// The fields that a value of `--format` names, each with its column.
pub fn parse(format: &str) -> Result<Vec<(&'static Field, Column)>, Failure> {
    let (mut chosen, mut widths) = (Vec::new(), HashMap::new());
    for entry in format.split(',').map(str::trim).filter(|entry| !entry.is_empty()) {
        let (name, width) = table::split_width(entry).map_err(|error| Failure::error(1, "sacct", error))?;
        let fields = match FIELDS.iter().chain(&OWN_FIELDS).find(|field| table::abbreviates(name, field.name))
        {
            _ if table::abbreviates(name, "ALL") => &FIELDS[..],
            Some(field) => std::slice::from_ref(field),
            None => return Err(unknown(name)),
        };
        widths.extend(fields.iter().filter_map(|field| Some((field.name, width?))));
        chosen.extend(fields);
    }
    // A field that is named twice has one width.
    let column =
        |field: &Field| Column { header: field.name, width: *widths.get(field.name).unwrap_or(&field.width) };
    Ok(chosen.into_iter().map(|field| (field, column(field))).collect())
}

fn unknown(name: &str) -> Failure {
    match REMOVED.iter().find(|(removed, _)| table::abbreviates(name, removed)) {
        Some((removed, successor)) => {
            super::fatal(format_args!("{removed} has been removed, please use {successor}"))
        }
        None => Failure::error(1, "sacct", format_args!("Invalid field requested: \"{name}\"")),
    }
}

/// What `--helpformat` prints.
pub fn listing() -> String {
    table::name_listing(FIELDS.iter().map(|field| field.name))
}
