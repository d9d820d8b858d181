//! The list of jobs.

use std::collections::HashMap;
use std::rc::Rc;

use drover_model::{
    ClusterView, JobFilter, JobRef, JobView, NodeName, QueueQuery, Refusal, Timestamp, Topology,
};
use drover_slurm::display::Clock;
use drover_slurm::values;

use super::job_record::JobInfo;
use super::query::{ListQuery, Show};
use super::wording::Wording;
use crate::form::{Form, Inputs, excerpt};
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
    pub topologies: HashMap<NodeName, Topology>,
    /// Whether to say what a job holds on each node.
    pub has_detail: bool,
}

/// `views` should have their steps and forecasts.
pub fn list(call: &mut Call, views: Vec<JobView>) -> Result<Jobs, Fault> {
    build(call, views, true)
}

fn build(call: &mut Call, views: Vec<JobView>, has_detail: bool) -> Result<Jobs, Fault> {
    if views.is_empty() {
        call.warn("Zero jobs to dump");
    }
    let needs_nodes = has_detail && views.iter().any(|view| view.job.run().is_some());
    let nodes = if needs_nodes { call.client.node_outlines()? } else { Vec::new() };
    let site = Rc::new(Site {
        cluster: call.cluster()?,
        clock: Clock::from_environment(call.now),
        topologies: nodes.iter().map(|view| (view.node.name.clone(), view.node.hardware.topology)).collect(),
        has_detail,
    });
    Ok(Jobs {
        jobs: views.into_iter().map(|view| JobInfo { view, site: site.clone() }).collect(),
        last_backfill: super::statistics::fetch(call)?.total.backfill_cycles.last_at,
        at: Some(call.now),
    })
}

fn find(call: &mut Call, jobs: Vec<JobRef>, asked: &ListQuery) -> Result<Vec<JobView>, Fault> {
    let query = QueueQuery {
        hide_hidden: jobs.is_empty() && !asked.shows(Show::Hidden),
        filter: JobFilter { jobs, ..JobFilter::default() },
        with_steps: asked.shows(Show::Detail),
        ..QueueQuery::default()
    };
    // A forecast covers the whole queue, which is too much for each poll of a job that has started.
    if !query.filter.jobs.is_empty() {
        let views = call.client.queue(query.clone())?;
        if !views.iter().any(|view| view.job.is_pending()) {
            return Ok(views);
        }
    }
    Ok(call.client.queue(QueueQuery { with_forecast: true, ..query })?)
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
    let named = values::step_ref(text).map(|(job, _)| job);
    named.ok_or_else(|| Fault::invalid(format_args!("\"{}\" is not a job's id", excerpt(text))))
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
