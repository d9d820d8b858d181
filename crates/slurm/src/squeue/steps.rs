//! The table of steps.

use drover_model::{Job, JobView, Step, StepNumber, StepRequest, TimeLimit};

use super::Context;
use super::job_row::{instant, limit, span};
use crate::display::TresField;
use crate::listing::{Cell, Field, Layout, Sink, sort_by_cell};
use crate::{Failure, display};

#[derive(Clone, Copy)]
pub struct StepRow<'a> {
    context: &'a Context<'a>,
    job: &'a Job,
    step: &'a Step,
}

impl<'a> StepRow<'a> {
    /// `None` for the batch step.
    fn request(self) -> Option<&'a StepRequest> {
        self.step.launcher.as_ref().map(|launcher| &launcher.request)
    }

    fn tres(self, field: TresField) -> Cell<'a> {
        Cell::text_or(display::step_tres(self.job, self.step, field), "(null)")
    }

    /// Its clock stands still while its job is suspended.
    fn time_used(self) -> std::time::Duration {
        let clock = self.context.clock;
        display::whole_seconds(self.step.started, clock.now)
            .saturating_sub(clock.step_suspended(self.job, self.step))
    }

    /// Numbered steps come before their job's batch step.
    fn rank(self) -> i64 {
        let number = match self.step.id.number {
            StepNumber::Numbered(number) => number,
            StepNumber::Batch | StepNumber::Errand(_) => u32::MAX,
        };
        i64::from(self.job.id.0) << 31 | i64::from(number.min(i32::MAX.unsigned_abs()))
    }
}

pub type Value = for<'a> fn(StepRow<'a>) -> Cell<'a>;

const fn both(name: &'static str, letter: char, header: &'static str, value: Value) -> Field<Value> {
    Field { name, letter: Some(letter), header, value }
}

const fn named(name: &'static str, header: &'static str, value: Value) -> Field<Value> {
    Field { name, letter: None, header, value }
}

const NULL: Value = |_| Cell::text("(null)");
const GRES: Value = |row| row.tres(TresField::PerNode);

/// Some headers do not match their names; they are Slurm's.
#[rustfmt::skip]
pub static STEP_FIELDS: &[Field<Value>] = &[
    named("ArrayJobID", "ARRAY_JOB_ID", |row| Cell::number(row.job.array.as_ref().map_or(0, |array| array.id.0))),
    named("ArrayTaskID", "ARRAY_TASK_ID", |row| Cell::number_or(row.job.array_index(), "N/A")),
    named("Cluster", "CLUSTER", |row| Cell::text(row.context.cluster_name())),
    named("Container", "CONTAINER", NULL),
    named("ContainerID", "CONTAINERID", NULL),
    named("CPUFreq", "CPU_FREQ", |row| Cell::text(row.request().map_or("0-0:0", |_| "Unknown-Unknown:Unknown"))),
    named("cpus-per-tres", "CPUS_PER_TRES", |row| row.tres(TresField::CpusPerTres)),
    named("Gres", "TRES_PER_JOB", GRES),
    named("JobID", "JOB_ID", |row| Cell::number(row.job.id.0)),
    named("mem-per-tres", "MEM_PER_TRES", |row| row.tres(TresField::MemPerTres)),
    named("Network", "NETWORK", NULL),
    both("Nodes", 'N', "NODELIST", |row| Cell::Hosts(display::node_list(row.step.node_names()))),
    named("NumCPUs", "NUM_CPUS", |row| Cell::number(row.request().map_or(0, |_| display::Tres::of_step(row.step).cpus))),
    both("NumTasks", 'A', "TASKS", |row| Cell::number(row.step.tasks())),
    both("Partition", 'P', "PARTITION", |row| Cell::text(row.job.run().map_or("", |run| run.partition.as_str()))),
    // The manual page has the first spelling, and the command takes the second.
    named("ResvPort", "RESERVED_PORTS", |row| Cell::text_or(display::step_ports(row.step).unwrap_or_default(), "(null)")),
    named("ResvPorts", "RESERVED_PORTS", |row| Cell::text_or(display::step_ports(row.step).unwrap_or_default(), "(null)")),
    both("StartTime", 'S', "START_TIME", |row| instant(row.context.clock, Some(row.step.started))),
    both("StepID", 'i', "STEPID", |row| Cell::ranked(row.rank(), display::step_id(row.job, row.step.id.number))),
    both("StepName", 'j', "NAME", |row| Cell::text(row.step.name())),
    named("StepState", "STATE", |row| Cell::text(row.step.stopping.as_ref().map_or("RUNNING", |_| "COMPLETING"))),
    both("TimeLimit", 'l', "TIME_LIMIT", |row| {
        limit(row.request().and_then(|request| request.time_limit).unwrap_or(TimeLimit::Unlimited))
    }),
    both("TimeUsed", 'M', "TIME", |row| span(row.time_used())),
    named("tres-bind", "TRES_BIND", |row| row.tres(TresField::Bind)),
    named("tres-freq", "TRES_FREQ", NULL),
    named("tres-per-job", "TRES_PER_STEP", |row| row.tres(TresField::PerJob)),
    both("tres-per-node", 'b', "TRES_PER_JOB", GRES),
    named("tres-per-socket", "TRES_PER_SOCKET", |row| row.tres(TresField::PerSocket)),
    named("tres-per-step", "TRES_PER_STEP", |row| row.tres(TresField::PerJob)),
    named("tres-per-task", "TRES_PER_TASK", |row| row.tres(TresField::PerTask)),
    both("UserID", 'U', "UID", |row| Cell::number(row.job.owner.uid.0)),
    both("UserName", 'u', "USER", |row| Cell::text(&row.job.owner.user)),
];

pub(super) fn is_wanted(squeue: &super::Squeue, job: &std::sync::Arc<Job>, step: &Step) -> bool {
    let (ids, nodes, names) = (&squeue.steps, &squeue.filter.nodes, &squeue.filter.names);
    let has_name =
        |name: &String| [step.name(), &job.request.name].iter().any(|own| name.eq_ignore_ascii_case(own));
    (ids.is_empty() || ids.iter().any(|(id, number)| *number == step.id.number && id.select(job).is_some()))
        && (nodes.is_empty() || step.shares.iter().any(|share| nodes.contains(&share.node)))
        && (names.is_empty() || names.iter().any(has_name))
}

pub(super) fn write(
    jobs: &[JobView],
    layout: &Layout<Value>,
    context: &Context,
    sink: Sink,
) -> Result<(), Failure> {
    let squeue = context.squeue;
    let mut rows = Vec::new();
    for view in jobs {
        rows.extend(view.steps.iter().map(|step| StepRow { context, job: &view.job, step }));
    }
    rows.sort_by_key(|row| row.rank());
    for &(letter, descending) in &squeue.sort {
        if let Some(field) = Field::with_letter(STEP_FIELDS, letter) {
            sort_by_cell(&mut rows, descending, |row| (field.value)(row));
        }
    }
    context.write_heading(rows.len(), sink)?;
    layout.write_table(!squeue.frame.no_header, &rows, |value, row| value(row), sink)
}
