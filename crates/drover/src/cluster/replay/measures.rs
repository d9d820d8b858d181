//! Each figure of a replay: its name for people, its name for scripts, and how it is written for each.

use std::time::Duration;

use drover_model::Cost;
use drover_replay::{Figures, Replay, Waits};
use drover_slurm::display;
use drover_why::words;

#[derive(Clone, Copy)]
pub enum Value {
    Count(u64),
    Span(Duration),
    Number(f64),
    Fraction(f64),
    Dollars(Cost),
}

impl Value {
    pub fn readable(self) -> String {
        match self {
            Self::Count(count) => count.to_string(),
            Self::Span(span) if span.as_secs() < 10 => format!("{:.0} s", span.as_secs_f64()),
            Self::Span(span) if span.as_secs() >= 100 * 3600 => {
                format!("{:.1} days", span.as_secs_f64() / 86_400.0)
            }
            Self::Span(span) => words::span(span),
            Self::Number(number) => format!("{number:.1}"),
            Self::Fraction(part) => format!("{:.1}%", part * 100.0),
            Self::Dollars(cost) => display::cost(cost),
        }
    }

    pub fn exact(self) -> String {
        match self {
            Self::Count(count) => count.to_string(),
            Self::Span(span) => format!("{:.3}", span.as_secs_f64()),
            Self::Number(number) | Self::Fraction(number) => format!("{number:.6}"),
            Self::Dollars(cost) => display::exact_cost(cost),
        }
    }
}

pub struct Measure {
    pub key: &'static str,
    pub label: &'static str,
    /// `None` where it does not apply.
    pub value: Option<Value>,
}

fn measure(key: &'static str, label: &'static str, value: impl Into<Option<Value>>) -> Measure {
    Measure { key, label, value: value.into() }
}

pub fn of_waits(waits: Option<Waits>) -> Vec<Measure> {
    vec![
        measure("mean_wait", "mean wait", waits.map(|it| Value::Span(it.mean))),
        measure("median_wait", "median wait", waits.map(|it| Value::Span(it.median))),
        measure("p95_wait", "95th percentile", waits.map(|it| Value::Span(it.percentile_95))),
        measure("longest_wait", "longest wait", waits.map(|it| Value::Span(it.longest))),
        measure("slowdown", "mean slowdown", waits.map(|it| Value::Number(it.slowdown))),
    ]
}

pub fn of_jobs(it: &Figures) -> Vec<Measure> {
    let mut all = vec![
        measure("jobs", "jobs", Value::Count(it.jobs)),
        measure("completed", "  completed", Value::Count(it.completed)),
        measure("cut_short", "  cut short", Value::Count(it.cut_short)),
        measure("refused", "  refused", Value::Count(it.refused)),
        measure("left_waiting", "  left waiting", Value::Count(it.stuck)),
        measure("requeues", "requeues", (it.requeues > 0).then_some(Value::Count(it.requeues))),
    ];
    all.extend(of_waits(it.waits));
    all.extend([
        measure("cpu_hours", "CPU hours", Value::Number(it.cpu_hours)),
        measure("cpu_utilisation", "CPU utilisation", it.cpu_utilisation.map(Value::Fraction)),
        measure("gpu_hours", "GPU hours", (it.gpu_hours > 0.0).then_some(Value::Number(it.gpu_hours))),
        measure("gpu_utilisation", "GPU utilisation", it.gpu_utilisation.map(Value::Fraction)),
        measure("job_cost", "cost of jobs", it.cost.map(Value::Dollars)),
    ]);
    all
}

pub fn of_cluster(replay: &Replay) -> Vec<Measure> {
    let (figures, bill) = (replay.overall(), replay.bill);
    let billed = |value| (bill.instances > 0).then_some(value);
    let idle = bill.total.known - bill.boot.known - figures.cost.unwrap_or_default().known;
    let mut all = of_jobs(&figures);
    all.extend([
        measure("boot_cost", "cost of booting", billed(Value::Dollars(bill.boot))),
        measure("idle_cost", "cost of idle time", billed(Value::Dollars(Cost { known: idle, ..bill.total }))),
        measure("total_cost", "total cost", billed(Value::Dollars(bill.total))),
        measure("instances", "instances", billed(Value::Count(bill.instances))),
        measure("instance_hours", "instance hours", billed(Value::Number(bill.time.as_secs_f64() / 3600.0))),
        measure("makespan", "first job to last", Value::Span(replay.period.until.since(replay.period.since))),
    ]);
    all
}
