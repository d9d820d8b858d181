//! The list of jobs.

use std::time::Duration;

use drover_api::Fault;
use drover_model::{JobFilter, JobOrder, JobSearch, JobState, JobView, MAX_SEARCH_DEPTH, Period};
use drover_slurm::display::{self, Clock};
use serde_json::{Value, json};

use super::{Page, cost, millis};

const PAGE_LENGTH: u32 = 50;

/// What the page's filter offers.
const STAGES: [(&str, &[JobState]); 5] = {
    use JobState::*;
    [
        ("running", &[Configuring, Running, Suspended, Stopped, Completing]),
        ("pending", &[Pending, SpecialExit, ReservationHold]),
        ("completed", &[Completed]),
        ("failed", &[Failed, Timeout, NodeFail, Deadline, OutOfMemory]),
        ("cancelled", &[Cancelled, Preempted, Requeued, Resizing]),
    ]
};

pub fn stage(state: JobState) -> &'static str {
    STAGES.iter().find(|(_, states)| states.contains(&state)).map_or("", |(name, _)| name)
}

pub fn search(page: &mut Page) -> Result<Value, Fault> {
    let given = |name| page.asked.parameter(name);
    let number = |name| given(name).and_then(|text| text.parse::<u16>().ok());
    let search = JobSearch {
        filter: JobFilter {
            users: Vec::from_iter(given("mine").map(|_| page.visitor.caller.uid)),
            partitions: Vec::from_iter(given("partition").map(Into::into)),
            states: STAGES
                .iter()
                .find(|(name, _)| Some(*name) == given("stage"))
                .map(|(_, states)| states.to_vec()),
            ..JobFilter::default()
        },
        words: given("q").unwrap_or_default().split_whitespace().map(str::to_lowercase).collect(),
        since: number("days").map(|days| page.clock.now - Duration::from_hours(24 * u64::from(days))),
        order: match given("order") {
            Some("id") => JobOrder::Newest,
            Some("name") => JobOrder::Name,
            Some("user") => JobOrder::User,
            Some("time") => JobOrder::Longest,
            Some("size") => JobOrder::Widest,
            _ => JobOrder::State,
        },
        is_reversed: given("reverse").is_some(),
        offset: (u32::from(number("page").unwrap_or(1)).saturating_sub(1) * PAGE_LENGTH)
            .min(MAX_SEARCH_DEPTH - PAGE_LENGTH),
        limit: PAGE_LENGTH,
    };
    let offset = search.offset;
    let ((views, found), cluster) = (page.client.search(search)?, page.client.cluster()?);
    let count = |states: &[JobState]| {
        found.tasks.iter().filter(|it| states.contains(&it.0)).map(|it| it.1).sum::<u64>()
    };
    let partitions = cluster.config.partitions.iter().filter(|it| page.visitor.is_root || !cluster.hides(it));
    Ok(json!({
        "jobs": Vec::from_iter(views.iter().map(|view| row(view, &page.clock))),
        "records": found.records,
        "offset": offset,
        "pageLength": PAGE_LENGTH,
        "depth": MAX_SEARCH_DEPTH,
        "stages": STAGES.map(|(name, states)| (name, count(states))),
        "partitions": Vec::from_iter(partitions.map(|it| &it.name)),
    }))
}

pub fn row(view: &JobView, clock: &Clock) -> Value {
    let (job, now) = (&*view.job, clock.now);
    let run = job.run();
    let gpus = run
        .map(|run| run.shares.iter().flat_map(|it| &it.gres).filter(|it| it.gres.name == drover_model::GPU));
    json!({
        "id": job.id,
        "label": display::job_id_within(job, 24),
        "name": job.request.name,
        "user": job.owner.user,
        "partition": run.map_or_else(|| display::comma_list(job.request.partitions.iter().map(|it| it.as_str())), |run| run.partition.to_string()),
        "state": display::state_name(job.state()),
        "stage": stage(job.state()),
        "reason": view.wait.as_ref().map(|_| display::reason(view, clock)),
        "nodes": run.map(|run| display::node_list(run.node_names())),
        "cpus": run.map_or(job.estimate.cpus, |run| run.cpus()),
        "gpus": gpus.map_or(job.estimate.gpus, |grants| grants.map(|it| it.gres.count).sum()),
        "submitted": millis(job.submitted),
        "elapsed": run.map(|_| clock.elapsed(job).as_secs()),
        "limit": job.time_limit().duration().map(|limit| limit.as_secs()),
        "cost": job.cost(Period::up_to(now)).map(cost),
    })
}
