//! The list of jobs.

use std::rc::Rc;

use drover_model::{ClusterView, JobFilter, JobRef, JobView, QueueQuery, Refusal, Timestamp};
use drover_slurm::display::Clock;
use drover_slurm::values;

use super::job_record::JobInfo;
use super::query::{ListQuery, Show};
use crate::form::{Form, Inputs};
use crate::shape::{Fields, Record, Rows};
use crate::{Call, Fault};

#[derive(Default)]
pub struct Jobs {
    jobs: Rows<JobInfo>,
    last_backfill: Option<Timestamp>,
    at: Option<Timestamp>,
}

/// What every job's record may draw on.
pub(super) struct Site {
    pub cluster: Rc<ClusterView>,
    pub clock: Clock,
    /// Whether to say what a job holds on each node.
    pub has_detail: bool,
}

/// The query, made to ask for all that the records show.
pub fn in_full(query: QueueQuery, has_detail: bool) -> QueueQuery {
    QueueQuery { with_forecast: true, with_steps: has_detail, with_topologies: has_detail, ..query }
}

/// `views` should have been asked for [`in_full`].
pub fn list(call: &mut Call, views: Vec<JobView>) -> Result<Jobs, Fault> {
    build(call, views, true)
}

fn build(call: &mut Call, views: Vec<JobView>, has_detail: bool) -> Result<Jobs, Fault> {
    if views.is_empty() {
        call.warn("Zero jobs to dump");
    }
    let site = Rc::new(Site { cluster: call.cluster()?, clock: call.clock(), has_detail });
    Ok(Jobs {
        jobs: views.into_iter().map(|view| JobInfo { view, site: site.clone() }).collect(),
        last_backfill: site.cluster.last_backfill,
        at: Some(call.now),
    })
}

fn find(call: &mut Call, jobs: Vec<JobRef>, asked: &ListQuery) -> Result<Vec<JobView>, Fault> {
    let query = QueueQuery {
        hide_hidden: jobs.is_empty() && !asked.shows(Show::Hidden),
        filter: JobFilter { jobs, ..JobFilter::default() },
        ..QueueQuery::default()
    };
    Ok(call.client.queue(in_full(query, asked.shows(Show::Detail)))?)
}

pub(super) fn get_all(call: &mut Call, asked: ListQuery, (): ()) -> Result<Jobs, Fault> {
    if asked.since.is_ahead(call) {
        call.warn("No job changes since update_time");
        return Ok(Jobs::default());
    }
    let views = find(call, Vec::new(), &asked)?;
    build(call, views, asked.shows(Show::Detail))
}

/// A step's id names its job.
pub(super) fn job_ref(text: &str) -> Result<JobRef, Fault> {
    values::step_ref(text).map(|(job, _)| job).ok_or_else(|| Fault::bad_job_id(text))
}

#[derive(Default)]
pub(super) struct JobQuery {
    id: String,
    list: ListQuery,
}

impl Form for JobQuery {
    const NAME: &'static str = "job_info_query";

    fn inputs(f: &mut Inputs<Self>) {
        f.take("job_id", "A job, an array, or a part of one such as 7_2 or 7+1", |it, id| it.id = id);
        f.flatten(|it| &mut it.list);
    }
}

/// As in Slurm, a job that is named is given whatever `update_time` is.
pub(super) fn get_one(call: &mut Call, asked: JobQuery, (): ()) -> Result<Jobs, Fault> {
    let views = find(call, vec![job_ref(&asked.id)?], &asked.list)?;
    if views.is_empty() {
        return Err(Refusal::UnknownJob.into());
    }
    build(call, views, asked.list.shows(Show::Detail))
}

impl Record for Jobs {
    const NAME: &'static str = "openapi_job_info_resp";

    fn fields(f: &mut Fields<Self>) {
        f.put("jobs", "Jobs that wait, run, or have lately ended", |it| it.jobs.clone());
        f.time("last_backfill", "When the scheduler last planned ahead", |it| it.last_backfill);
        f.time("last_update", "When this was read", |it| it.at);
    }
}
