//! Every field that `--format` can name.

use drover_model::{Step, StepNumber};

use crate::sacct::units::Units;
use crate::sacct::usage::Consumption;
use crate::sacct::usage::Figure::{Cpu, Memory, Pages, Read, VirtualMemory, Written};
use crate::sacct::usage::Statistic::{Ave, Max, MaxNode, MaxTask, Min, MinNode, MinTask, Total};
use crate::table::{self, Cell, Column};
use crate::{Failure, display};

#[derive(Debug)]
pub struct Field {
    pub name: &'static str,
    /// Negative if justified to the left.
    width: i32,
    pub(super) value: fn(&Line) -> Cell,
}

pub struct Line<'a> {
    pub step: &'a Step,
    pub processes: &'a [u32],
    pub units: Units,
}

impl Line<'_> {
    fn used(&self) -> Consumption<'_> {
        Consumption { step: Some(self.step), units: self.units }
    }
}

const fn field(name: &'static str, width: i32, value: fn(&Line) -> Cell) -> Field {
    Field { name, width, value }
}

/// What Slurm prints where nothing reads energy or frequency.
fn no_sensor(_: &Line) -> Cell {
    Cell::text(0)
}

/// What Slurm prints for a CPU frequency that was not asked for.
fn no_frequency(line: &Line) -> Cell {
    Cell::text(if line.step.id.number == StepNumber::Batch { "0" } else { "Unknown" })
}

/// In Slurm's order, which matters: an abbreviation means the first field that starts with it.
pub static FIELDS: &[Field] = &[
    field("AveCPU", 10, |line| line.used().of(Cpu, Ave)),
    field("AveCPUFreq", 10, no_sensor),
    field("AveDiskRead", 12, |line| line.used().of(Read, Ave)),
    field("AveDiskWrite", 12, |line| line.used().of(Written, Ave)),
    field("AvePages", 10, |line| line.used().of(Pages, Ave)),
    field("AveRSS", 10, |line| line.used().of(Memory, Ave)),
    field("AveVMSize", 10, |line| line.used().of(VirtualMemory, Ave)),
    field("ConsumedEnergy", 14, no_sensor),
    field("ConsumedEnergyRaw", 17, no_sensor),
    field("JobID", -12, |line| {
        Cell::Text(format!("{}.{}", line.step.id.run.job, display::step_number(line.step.id.number)))
    }),
    field("MaxDiskRead", 12, |line| line.used().of(Read, Max)),
    field("MaxDiskReadNode", 15, |line| line.used().of(Read, MaxNode)),
    field("MaxDiskReadTask", 15, |line| line.used().of(Read, MaxTask)),
    field("MaxDiskWrite", 12, |line| line.used().of(Written, Max)),
    field("MaxDiskWriteNode", 16, |line| line.used().of(Written, MaxNode)),
    field("MaxDiskWriteTask", 16, |line| line.used().of(Written, MaxTask)),
    field("MaxPages", 8, |line| line.used().of(Pages, Max)),
    field("MaxPagesNode", 12, |line| line.used().of(Pages, MaxNode)),
    field("MaxPagesTask", 14, |line| line.used().of(Pages, MaxTask)),
    field("MaxRSS", 10, |line| line.used().of(Memory, Max)),
    field("MaxRSSNode", 10, |line| line.used().of(Memory, MaxNode)),
    field("MaxRSSTask", 10, |line| line.used().of(Memory, MaxTask)),
    field("MaxVMSize", 10, |line| line.used().of(VirtualMemory, Max)),
    field("MaxVMSizeNode", 14, |line| line.used().of(VirtualMemory, MaxNode)),
    field("MaxVMSizeTask", 14, |line| line.used().of(VirtualMemory, MaxTask)),
    field("MinCPU", 10, |line| line.used().of(Cpu, Min)),
    field("MinCPUNode", 10, |line| line.used().of(Cpu, MinNode)),
    field("MinCPUTask", 10, |line| line.used().of(Cpu, MinTask)),
    field("Nodelist", 20, |line| Cell::Text(display::node_list(line.step.node_names()))),
    field("NTasks", 8, |line| Cell::whole(line.step.tasks())),
    field("Pids", 20, |line| Cell::Text(display::comma_list(line.processes.iter().map(u32::to_string)))),
    field("ReqCPUFreq", 10, no_frequency),
    field("ReqCPUFreqMin", 13, no_frequency),
    field("ReqCPUFreqMax", 13, no_frequency),
    field("ReqCPUFreqGov", 13, no_frequency),
    field("TRESUsageInAve", 14, |line| line.used().inward(Ave)),
    field("TRESUsageInMax", 14, |line| line.used().inward(Max)),
    field("TRESUsageInMaxNode", 18, |line| line.used().inward(MaxNode)),
    field("TRESUsageInMaxTask", 18, |line| line.used().inward(MaxTask)),
    field("TRESUsageInMin", 14, |line| line.used().inward(Min)),
    field("TRESUsageInMinNode", 18, |line| line.used().inward(MinNode)),
    field("TRESUsageInMinTask", 18, |line| line.used().inward(MinTask)),
    field("TRESUsageInTot", 14, |line| line.used().inward(Total)),
    field("TRESUsageOutAve", 15, |line| line.used().outward(Ave)),
    field("TRESUsageOutMax", 15, |line| line.used().outward(Max)),
    field("TRESUsageOutMaxNode", 19, |line| line.used().outward(MaxNode)),
    field("TRESUsageOutMaxTask", 19, |line| line.used().outward(MaxTask)),
    field("TRESUsageOutMin", 15, |line| line.used().outward(Min)),
    field("TRESUsageOutMinNode", 19, |line| line.used().outward(MinNode)),
    field("TRESUsageOutMinTask", 19, |line| line.used().outward(MinTask)),
    field("TRESUsageOutTot", 15, |line| line.used().outward(Total)),
];

pub const PID_FORMAT: &str = "JobID,Nodelist,Pids";
const DEFAULT_FORMAT: &str = "JobID,MaxVMSize,MaxVMSizeNode,MaxVMSizeTask,AveVMSize,MaxRSS,MaxRSSNode,\
    MaxRSSTask,AveRSS,MaxPages,MaxPagesNode,MaxPagesTask,AvePages,MinCPU,MinCPUNode,MinCPUTask,AveCPU,NTasks,\
    AveCPUFreq,ReqCPUFreqMin,ReqCPUFreqMax,ReqCPUFreqGov,ConsumedEnergy,MaxDiskRead,MaxDiskReadNode,\
    MaxDiskReadTask,AveDiskRead,MaxDiskWrite,MaxDiskWriteNode,MaxDiskWriteTask,AveDiskWrite,TRESUsageInAve,\
    TRESUsageInMax,TRESUsageInMaxNode,TRESUsageInMaxTask,TRESUsageInMin,TRESUsageInMinNode,\
    TRESUsageInMinTask,TRESUsageInTot,TRESUsageOutAve,TRESUsageOutMax,TRESUsageOutMaxNode,\
    TRESUsageOutMaxTask,TRESUsageOutMin,TRESUsageOutMinNode,TRESUsageOutMinTask,TRESUsageOutTot";

/// The fields that the values of `--format` name, each with its column.
pub fn parse(format: &str) -> Result<Vec<(&'static Field, Column)>, Failure> {
    let format = if format.is_empty() { DEFAULT_FORMAT } else { format };
    let column = |entry| {
        let (name, width) = table::split_width(entry).map_err(super::error)?;
        let field = FIELDS.iter().find(|field| table::abbreviates(name, field.name));
        let field = field.ok_or_else(|| super::error(format_args!("Invalid field requested: \"{name}\"")))?;
        Ok((field, Column { header: field.name, width: width.unwrap_or(field.width) }))
    };
    format.split(',').map(str::trim).filter(|entry| !entry.is_empty()).map(column).collect()
}

/// What `--helpformat` prints.
pub fn listing() -> String {
    table::name_listing(FIELDS.iter().map(|field| field.name))
}
