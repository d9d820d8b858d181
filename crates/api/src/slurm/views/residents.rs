//! What runs on one node: `scontrol listjobs`, `liststeps` and `listpids`.

use std::collections::BTreeSet;

use drover_model::{JobId, StepId};
use drover_slurm::display;
use drover_slurm::scontrol::Resident;

use crate::shape::{Fields, Number, Record};

#[derive(Default)]
pub struct Jobs(Vec<Job>);

#[derive(Default)]
pub struct Steps(Vec<Step>);

#[derive(Default)]
pub struct Processes(Vec<Process>);

struct Job(JobId);

struct Step(StepId);

struct Process {
    step: Step,
    pid: u32,
    rank: Option<u32>,
    local_rank: Option<u64>,
}

pub fn jobs(residents: &[Resident]) -> Jobs {
    Jobs(BTreeSet::from_iter(residents.iter().map(|it| it.job.id)).into_iter().map(Job).collect())
}

pub fn steps(residents: &[Resident]) -> Steps {
    Steps(BTreeSet::from_iter(residents.iter().map(|it| it.step.id)).into_iter().map(Step).collect())
}

pub fn processes(residents: &[Resident]) -> Processes {
    let all = residents.iter().flat_map(|resident| {
        resident.placed_processes().into_iter().map(|((pid, rank), local)| Process {
            step: Step(resident.step.id),
            pid,
            rank,
            local_rank: local.map(|local| local as u64),
        })
    });
    Processes(all.collect())
}

impl Record for Jobs {
    const NAME: &'static str = "openapi_listjobs_resp";

    fn fields(f: &mut Fields<Self>) {
        f.put("jobs", "The jobs with a step on the node", |it| &it.0[..]);
    }
}

impl Record for Steps {
    const NAME: &'static str = "openapi_liststeps_resp";

    fn fields(f: &mut Fields<Self>) {
        f.put("steps", "The steps on the node", |it| &it.0[..]);
    }
}

impl Record for Processes {
    const NAME: &'static str = "openapi_listpids_resp";

    fn fields(f: &mut Fields<Self>) {
        f.put("pids", "The processes of steps on the node", |it| &it.0[..]);
    }
}

impl Record for Job {
    const NAME: &'static str = "listjobs_info";

    fn fields(f: &mut Fields<Self>) {
        f.put("job_id", "The job", |it| it.0.0);
    }
}

impl Record for Step {
    const NAME: &'static str = "liststeps_info";

    fn fields(f: &mut Fields<Self>) {
        f.put("job_id", "The job", |it| it.0.run.job.0);
        f.put("step_id", "The step's number, or batch", |it| display::step_number(it.0.number));
    }
}

impl Record for Process {
    const NAME: &'static str = "listpids_info";

    fn fields(f: &mut Fields<Self>) {
        f.flatten(|it| &it.step);
        f.put("pid", "The process", |it| it.pid);
        f.put("global_task_id", "Its rank, if it is a task", |it| Number::or_unset(it.rank));
        f.put("local_task_id", "Its place among the tasks on the node", |it| Number::or_unset(it.local_rank));
    }
}
