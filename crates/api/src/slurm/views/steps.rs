//! Steps that are running. Only the commands list them.

use std::rc::Rc;
use std::sync::Arc;

use drover_model::{Job, JobState, JobView, Step, StepRequest, Timestamp};
use drover_slurm::NO_INDEX;
use drover_slurm::display::{self, Tres, TresField};

use super::wording::{UNSET, ZERO};
use crate::shape::{Fields, Number, Record, Rows, minutes};
use crate::states::JOB_STATES;
use crate::{Call, Fault};

#[derive(Default)]
pub struct Steps {
    steps: Rows<StepInfo>,
    at: Option<Timestamp>,
}

struct StepInfo {
    job: Arc<Job>,
    step: Arc<Step>,
    cluster: Rc<str>,
    seconds: u64,
}

pub fn list(call: &mut Call, views: &[JobView]) -> Result<Steps, Fault> {
    let (cluster, clock) = (Rc::<str>::from(call.cluster_name()?), call.clock());
    let all = views.iter().flat_map(|view| view.steps.iter().map(move |step| (&view.job, step)));
    let steps = Rows::from_iter(all.map(|(job, step)| {
        let ran =
            display::whole_seconds(step.started, clock.now).saturating_sub(clock.step_suspended(job, step));
        StepInfo { job: job.clone(), step: step.clone(), cluster: cluster.clone(), seconds: ran.as_secs() }
    }));
    if steps.is_empty() {
        call.warn("Zero steps to dump");
    }
    Ok(Steps { steps, at: Some(call.now) })
}

impl Record for Steps {
    const NAME: &'static str = "openapi_step_info_resp";

    fn fields(f: &mut Fields<Self>) {
        f.put("steps", "The steps", |it| it.steps.clone());
        f.time("last_update", "When this was read", |it| it.at);
    }
}

impl StepInfo {
    /// The batch step has none.
    fn request(&self) -> Option<&StepRequest> {
        self.step.launcher.as_ref().map(|launcher| &launcher.request)
    }

    /// Slurm charges nothing to a batch script while it runs.
    fn tres(&self) -> Tres {
        self.request().map(|_| Tres::of_step(&self.step)).unwrap_or_default()
    }
}

impl Record for StepInfo {
    const NAME: &'static str = "step_info";

    fn fields(f: &mut Fields<Self>) {
        f.put("id", "Its job's id and its own", |it| {
            format!("{}.{}", it.job.id, display::step_number(it.step.id.number))
        });
        f.text("name", "Its name", |it| it.step.name());
        f.put("array/job_id", "Its job's array, or 0", |it| {
            it.job.array.as_ref().map_or(0, |array| array.id.0)
        });
        f.put("array/task_id", "Its job's index there", |it| it.job.array_index().unwrap_or(NO_INDEX));
        f.text("cluster", "The cluster's name", |it| &it.cluster);
        f.text("user", "Its owner", |it| &it.job.owner.user);
        f.maybe("partition", "Its job's partition", |it| Some(it.job.run()?.partition.as_str()));
        f.flags("state", "Its state, then any flags", &JOB_STATES, |it| {
            let base = if it.job.state() == JobState::Suspended { "SUSPENDED" } else { "RUNNING" };
            [base].into_iter().chain(it.step.stopping.as_ref().map(|_| "COMPLETING"))
        });
        f.text("nodes", "Its nodes", |it| display::node_list(it.step.node_names()));
        f.put("number_cpus", "How many CPUs it holds", |it| it.tres().cpus);
        f.put("number_tasks", "How many tasks", |it| it.step.tasks());
        f.put("task/distribution", "How they were dealt to nodes", |it| {
            display::step_distribution(&it.step).unwrap_or("Unknown")
        });
        f.maybe("reserved_ports", "The ports that are kept for it", |it| display::step_ports(&it.step));
        f.maybe("submit_line", "The command that started it", |it| Some(&it.request()?.submit_line));
        f.put("time/running", "The seconds that it has run", |it| Number::Set(it.seconds));
        f.time("time/start", "When it started", |it| Some(it.step.started));
        f.put("time/limit", "In minutes", |it| {
            it.request().and_then(|it| it.time_limit).map_or(Number::Infinite, minutes)
        });
        f.text("tres/allocation", "All that it holds", |it| it.tres().alphabetical(display::memory));
        for (path, about, field) in [
            ("tres/per/cpu", "CPUs for each GPU", TresField::CpusPerTres),
            ("tres/per/memory", "MiB for each GPU", TresField::MemPerTres),
            ("tres/per/step", "Resources for the whole step", TresField::PerJob),
            ("tres/per/node", "Resources for each node", TresField::PerNode),
            ("tres/per/socket", "Resources for each socket", TresField::PerSocket),
            ("tres/per/task", "Resources for each task", TresField::PerTask),
            ("tres/binding", "How tasks are bound to GPUs", TresField::Bind),
        ] {
            f.text(path, about, |it| display::step_tres(&it.job, &it.step, field));
        }
        for path in ["cpu/frequency/min", "cpu/frequency/max", "cpu/frequency/governor"] {
            f.put(path, "Not used", |it| it.request().map_or(ZERO, |_| UNSET));
        }
        for path in ["container", "container_id", "network", "tres/frequency", "srun/host"] {
            f.no_text(path);
        }
        f.unused("srun/pid", 0);
    }
}
