//! Jobs' states alone, with an entry for each task of an array.

use std::sync::Arc;

use drover_model::{ArrayTasks, Job, JobFilter, JobRef, JobView};
use drover_slurm::display;

use super::job_standing::state_words;
use crate::form::{Csv, Form, Inputs};
use crate::shape::{Fields, Record, Rows};
use crate::states::JOB_STATES;
use crate::{Call, Fault};

#[derive(Default)]
pub struct JobStates(Rows<Entry>);

struct Entry {
    job: Arc<Job>,
    /// Which of the tasks that share the record.
    task: Option<u32>,
}

pub fn list(views: &[JobView]) -> JobStates {
    let entries = views.iter().flat_map(|JobView { job, .. }| {
        let tasks = match job.array.as_ref().map(|array| &array.tasks) {
            Some(ArrayTasks::Many(indexes)) => indexes.iter().map(Some).collect(),
            Some(ArrayTasks::One(_)) | None => vec![None],
        };
        tasks.into_iter().map(|task| Entry { job: job.clone(), task })
    });
    JobStates(entries.collect())
}

#[derive(Default)]
pub(super) struct StateQuery(Vec<JobRef>);

impl Form for StateQuery {
    const NAME: &'static str = "job_state_query";

    fn inputs(f: &mut Inputs<Self>) {
        f.take("job_id", "Only these jobs", |it, Csv(ids)| {
            ids.iter().map(|id| super::jobs::job_ref(id)).collect::<Result<_, _>>().map(|jobs| it.0 = jobs)
        });
    }
}

pub(super) fn get(call: &mut Call, StateQuery(jobs): StateQuery, (): ()) -> Result<JobStates, Fault> {
    Ok(list(&call.jobs(JobFilter { jobs, ..JobFilter::default() })?))
}

impl Record for JobStates {
    const NAME: &'static str = "openapi_job_state_resp";

    fn fields(f: &mut Fields<Self>) {
        f.put("jobs", "Each job, task of an array and component", |it| it.0.clone());
    }
}

impl Record for Entry {
    const NAME: &'static str = "job_state_resp_job";

    fn fields(f: &mut Fields<Self>) {
        f.put("job_id", "Such as 7, 7_2 or 7+1", |it| match it.task {
            Some(task) => format!("{}_{task}", it.job.family()),
            None => display::job_id(&it.job),
        });
        f.flags("state", "Its state, then any flags", &JOB_STATES, |it| state_words(&it.job));
    }
}
