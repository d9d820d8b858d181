//! Whole command lines, against a job with a script and two steps.

use std::sync::Arc;

use drover_model::*;

use super::{Plan, parse};
use crate::fixtures::{self, pending, running};

fn step(job: &Job, number: StepNumber) -> Arc<Step> {
    let task = |rank: u32| {
        let one = |amount: u64| Spread::of_task(rank, amount);
        let tasks = TaskUsage {
            count: 1,
            cpu_millis: one(62_000 - u64::from(rank) * 60_000),
            memory: one(u64::from(rank + 1) * 3000 * 1024),
            written: one(7),
            ..TaskUsage::default()
        };
        Usage { tasks: Some(Box::new(tasks)), ..Usage::default() }
    };
    let mut step = Step { usage: task(0).merge(&task(1)), ..fixtures::step(job, number) };
    let share = |node: &str, rank| StepShare {
        node: node.into(),
        ranks: [rank].into_iter().collect(),
        ..step.shares[0].clone()
    };
    step.shares = vec![share("n1", 0_u32), share("n2", 1)];
    Arc::new(step)
}

fn run(line: &str) -> String {
    let arguments: Vec<_> = line.split_whitespace().map(Into::into).collect();
    let report = match parse(&arguments) {
        Ok(Plan::Report(report)) => report,
        Ok(Plan::Print(text)) => return text,
        Err(failure) => return format!("{}exit {}", failure.stderr, failure.code),
    };
    let view = |job: Job, numbers: &[StepNumber]| JobView {
        steps: numbers.iter().map(|&number| step(&job, number)).collect(),
        ..JobView::of(Arc::new(job))
    };
    let jobs = [
        view(
            running(1, &["n1", "n2"]),
            &[StepNumber::Numbered(3), StepNumber::Batch, StepNumber::Numbered(2)],
        ),
        view(running(2, &["n1"]), &[StepNumber::Batch, StepNumber::Errand(0)]),
        view(pending(3), &[]),
    ];
    let mut out = report.header();
    for target in &report.targets {
        let named: Vec<_> =
            jobs.iter().filter(|view| target.job.select(&view.job).is_some()).cloned().collect();
        match report.choose(target, &named) {
            Ok(steps) => out.extend(steps.iter().map(|step| report.line(step, &[]))),
            Err(failure) => out += &failure.stderr,
        }
    }
    out
}

#[test]
fn steps_are_chosen_as_in_slurm() {
    for (targets, expected) in [
        ("1", "1.2\n"),
        ("-a 1", "1.batch\n1.2\n1.3\n"),
        ("-j 1.3,2.batch 1.2", "1.3\n2.batch\n1.2\n"),
        ("2", ""),
        ("-a 2", "2.batch\n"),
        ("1.extern", "sstat: error: StepId=1.extern not found running.\n"),
        ("3", "sstat: error: No steps running for job 3\n"),
        ("9.0", "sstat: error: couldn't get steps for job 9\n"),
        ("x", "sstat: fatal: Bad job/step specified: x\nexit 1"),
        ("", "sstat: error: You didn't give me any jobs to stat.\nexit 1"),
        ("-o all 1", "sstat: error: Invalid field requested: \"all\"\nexit 1"),
    ] {
        assert_eq!(run(&format!("-nP -o jobid {targets}")), expected, "{targets}");
    }
}

#[test]
fn each_extreme_names_its_task_and_node() {
    for (options, expected) in [
        ("-o maxrss,maxrssnode,maxrsstask,averss,ntasks", "6000K|n2|1|4500K|2"),
        ("-o mincpu,mincpunode,mincputask,avecpu", "00:00:02|n2|1|00:00:32"),
        ("--noconvert --fields=maxrss -o nodelist", "6144000|n[1-2]"),
        ("-o tresusageintot", "cpu=00:01:04,energy=0,fs/disk=0,mem=9000K,pages=0,vmem=0"),
        ("-o tresusageinmaxnode", "cpu=n1,energy=n1,fs/disk=n1,mem=n2,pages=n1,vmem=n1"),
        ("-o tresusageinmaxtask", "cpu=00:00:00,fs/disk=0,mem=1,pages=0,vmem=0"),
        ("-o tresusageouttot,tresusageoutmintask", "energy=0,fs/disk=14|fs/disk=0"),
    ] {
        assert_eq!(run(&format!("-nP {options} 1")).trim_end(), expected);
    }
    assert_eq!(run("-o jobid%-5,maxrss 1"), "JobID     MaxRSS \n----- ---------- \n1.2        6000K \n");
}
