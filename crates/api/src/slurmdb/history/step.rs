//! A step as accounting has it, with what its tasks consumed.

use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use drover_model::{Extreme, Job, Spread, Step, StepNumber, Tres};
use drover_slurm::display::{self, TrackedTres};
use drover_slurm::sacct::usage::{self, Figure};
use drover_slurm::sacct::{Times, record};

use super::ending::state_words;
use super::jobs::Context;
use crate::shape::{Fields, Number, Record};
use crate::slurmdb::tres::TresAmount;
use crate::states::{ExitCode, JOB_STATES};

/// In the order of their ids. Energy has no figure: Slurm lists it without a sensor too.
type Figures = [(Tres, Option<Figure>)];

const INWARD: &Figures = &[
    (Tres::Cpu, Some(Figure::Cpu)),
    (Tres::Memory, Some(Figure::Memory)),
    (Tres::Energy, None),
    (Tres::Disk, Some(Figure::Read)),
    (Tres::VirtualMemory, Some(Figure::VirtualMemory)),
    (Tres::Pages, Some(Figure::Pages)),
];
const OUTWARD: &Figures = &[(Tres::Energy, None), (Tres::Disk, Some(Figure::Written))];

pub struct StepEntry {
    job: Arc<Job>,
    step: Step,
    cpu: CpuTimes,
    context: Rc<Context>,
}

pub fn seconds(span: Duration) -> u32 {
    span.as_secs().try_into().unwrap_or(u32::MAX)
}

impl StepEntry {
    pub fn new(job: Arc<Job>, step: Step, context: Rc<Context>) -> Self {
        Self { cpu: CpuTimes::of(std::slice::from_ref(&step)), job, step, context }
    }

    fn times(&self) -> Times<'_> {
        self.context.times(&self.job, Some(&self.step))
    }

    fn is_batch(&self) -> bool {
        self.step.id.number == StepNumber::Batch
    }

    /// None until the step has ended, or if its nodes reported nothing.
    fn spreads(&self, figures: &'static Figures) -> impl Iterator<Item = (&'static Tres, Spread, u64)> {
        let tasks = self.step.usage.tasks.as_deref().filter(|_| self.step.ended.is_some());
        figures.iter().filter_map(move |(tres, figure)| {
            let tasks = tasks?;
            Some((tres, figure.map(|it| usage::spread(tasks, it)).unwrap_or_default(), tasks.count.into()))
        })
    }

    fn extremes(&self, figures: &'static Figures, pick: fn(Spread) -> Extreme) -> Vec<TaskAmount<'_>> {
        let of_task = |(tres, spread, _)| {
            let Extreme { amount, rank } = pick(spread);
            TaskAmount {
                amount: self.context.tres.amount(tres, amount),
                rank,
                node: usage::node_of_task(&self.step, rank),
            }
        };
        self.spreads(figures).map(of_task).collect()
    }

    fn sums(&self, figures: &'static Figures, is_mean: bool) -> Vec<TresAmount> {
        let sum = |(tres, Spread { total, .. }, tasks): (_, _, u64)| {
            self.context.tres.amount(tres, if is_mean { total / tasks.max(1) } else { total })
        };
        self.spreads(figures).map(sum).collect()
    }
}

impl Record for StepEntry {
    const NAME: &'static str = "step";

    fn fields(f: &mut Fields<Self>) {
        f.put("step/id", "The job's own id, and the step's", |it| {
            format!("{}.{}", it.job.id, display::step_number(it.step.id.number))
        });
        f.put("step/name", "Its name", |it| it.step.name());
        f.flags("state", "Its state", &JOB_STATES, |it| state_words(record::step_fate(&it.job, &it.step).0));
        f.put("exit_code", "The worst of its tasks'", |it| ExitCode(record::step_exit(&it.step)));
        f.maybe("kill_request_user", "Who cancelled it alone", |it| {
            it.context.canceller(record::step_fate(&it.job, &it.step))
        });

        f.time("time/start", "When it started", |it| it.times().span().0);
        f.time("time/end", "When it ended; zero until then", |it| {
            it.step.ended.as_ref().and(it.times().span().1)
        });
        f.put("time/elapsed", "Seconds that it ran", |it| seconds(it.times().elapsed()));
        f.put("time/suspended", "Seconds that it was suspended", |it| seconds(it.times().suspended()));
        f.flatten(|it| &it.cpu);

        f.put("nodes/count", "How many it had", |it| it.step.shares.len() as u32);
        f.put("nodes/range", "As a host list", |it| display::node_list(it.step.node_names()));
        f.put("nodes/list", "One by one", |it| {
            Vec::from_iter(it.step.shares.iter().map(|it| it.node.as_str()))
        });
        f.put("tasks/count", "How many it had", |it| it.step.tasks());
        f.put("task/distribution", "How they were laid out", |it| record::layout(&it.job, &it.step));

        f.put("tres/allocated", "What it had", |it| {
            it.context.tres.amounts(&TrackedTres::from(display::Tres::of_step(&it.step)).counts())
        });
        let requested =
            ["tres/requested/max", "tres/requested/min", "tres/requested/average", "tres/requested/total"];
        let consumed =
            ["tres/consumed/max", "tres/consumed/min", "tres/consumed/average", "tres/consumed/total"];
        for ([max, min, average, total], figures, about) in [
            (requested, INWARD, "What a task used or read: CPU in milliseconds, sizes in bytes"),
            (consumed, OUTWARD, "What a task wrote, in bytes"),
        ] {
            f.put(max, about, |it| it.extremes(figures, |spread| spread.most));
            f.put(min, about, |it| it.extremes(figures, |spread| spread.least));
            f.put(average, about, |it| it.sums(figures, true));
            f.put(total, "The same for all its tasks", |it| it.sums(figures, false));
        }

        for path in ["CPU/requested_frequency/min", "CPU/requested_frequency/max"] {
            f.put(path, "Not used", |it| Number::or_unset(it.is_batch().then_some(0_u32)));
        }
        f.put("CPU/governor", "Not used", |it| if it.is_batch() { "0" } else { "Unknown" });
        f.unused("statistics/CPU/actual_frequency", 0_u64);
        f.unused("statistics/energy/consumed", Number::Set(0_u64));
        f.no_text("pid");
    }
}

/// What some steps' processes took.
pub struct CpuTimes {
    user: Duration,
    system: Duration,
}

impl CpuTimes {
    pub fn of(steps: &[Step]) -> Self {
        let sum = |part: fn(&Step) -> Duration| {
            steps.iter().map(part).fold(Duration::ZERO, Duration::saturating_add)
        };
        Self { user: sum(|step| step.usage.user_cpu), system: sum(|step| step.usage.system_cpu) }
    }
}

impl Record for CpuTimes {
    const NAME: &'static str = "cpu_times";

    fn fields(f: &mut Fields<Self>) {
        let mut put = |whole, fraction, about, span: fn(&Self) -> Duration| {
            f.put(whole, about, |it| span(it).as_secs());
            f.put(fraction, "The rest of it", |it| span(it).subsec_micros());
        };
        put("time/system/seconds", "time/system/microseconds", "CPU time in the kernel", |it| it.system);
        put("time/user/seconds", "time/user/microseconds", "CPU time outside it", |it| it.user);
        put("time/total/seconds", "time/total/microseconds", "Both", |it| it.user.saturating_add(it.system));
    }
}

/// The most or the least that a task consumed.
struct TaskAmount<'a> {
    amount: TresAmount,
    rank: u32,
    node: Option<&'a str>,
}

impl Record for TaskAmount<'_> {
    const NAME: &'static str = "tres_of_task";

    fn fields(f: &mut Fields<Self>) {
        f.flatten(|it| &it.amount);
        f.put("task", "The task's rank", |it| it.rank);
        f.maybe("node", "Where it ran", |it| it.node);
    }
}
