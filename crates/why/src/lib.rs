//! `drover why`: a wait or a failure in plain words, with what would change it.

pub mod attention;
mod blocks;
mod cloud;
mod job;
mod node;
mod preemption;
mod ranking;
mod reservation;
#[cfg(test)]
mod tests;
pub mod words;

use drover_model::{HistoryQuery, InstanceQuery, JobFilter, JobRef, JobView, QueueQuery, Refusal, Wait};
use drover_slurm::display::{Clock, plain_lines};
use drover_wire::{Client, ClientError};

/// The most records of one array that are explained one by one.
const MAX_RECORDS: usize = 10;

/// `subject` is a job or a node. If it is neither, that is a `Refusal::Declined`.
pub fn explain(client: &mut Client, subject: &str, clock: &Clock) -> Result<String, ClientError> {
    let declined = |reason| Err(ClientError::Refused(Refusal::Declined(reason)));
    let job = drover_slurm::values::job_ref(subject);
    let nodes = if job.is_some() { client.visible_nodes() } else { client.nodes() }?;
    let fleet = match nodes.iter().any(|view| view.node.pool.is_some()).then(|| client.fleet()) {
        // An older controller does not know the request.
        Some(Err(ClientError::Refused(Refusal::Malformed(_)))) => None,
        fleet => fleet.transpose()?,
    };
    let Some(job) = job else {
        let Some(node) = nodes.iter().find(|view| view.node.name.as_str() == subject) else {
            return declined(format!(
                "{subject} is neither a job id nor a node of this cluster; `sinfo -N` lists the nodes"
            ));
        };
        let query =
            InstanceQuery { nodes: vec![node.node.name.clone()], latest: Some(1), ..Default::default() };
        let records = match fleet.as_ref().map(|_| client.instances(query)) {
            Some(Err(ClientError::Refused(Refusal::Private(_)))) => None,
            records => records.transpose()?,
        };
        let last = records.iter().flatten().find(|record| record.ended.is_some());
        let cluster = client.cluster()?;
        return Ok(plain_lines(&node::explain(node, &cluster, fleet.as_ref(), last, clock)));
    };
    let filter = JobFilter::only(job);
    let mut views = match client.queue(QueueQuery {
        filter: filter.clone(),
        with_forecast: true,
        with_factors: true,
        with_ahead: true,
        ..QueueQuery::default()
    }) {
        Err(ClientError::Refused(Refusal::UnknownJob)) => Vec::new(),
        views => views?,
    };
    if views.is_empty() {
        let records = client.history(HistoryQuery { filter, ..HistoryQuery::default() })?;
        views.extend(records.into_iter().map(|record| JobView::of(record.job)));
    }
    if views.is_empty() {
        return declined(format!("there is no job {subject}"));
    }
    // Waits and failures are what the user came for.
    views.sort_by_key(|view| {
        (view.wait.is_none(), view.job.verdict().is_none_or(|exit| exit.shell_code() == 0))
    });
    let mut text = String::new();
    for view in views.iter().take(MAX_RECORDS) {
        text += &job::explain(view, &nodes, fleet.as_ref(), clock);
        if matches!(view.wait, Some(Wait::Resources | Wait::Priority(_))) {
            let config = client.cluster()?.config;
            text.extend(blocks::explain(&view.job, &nodes, &config).iter().map(|line| format!("  {line}\n")));
        }
        text.extend(place_in_line(client, view)?.iter().map(|line| format!("  {line}\n")));
    }
    if views.len() > MAX_RECORDS {
        text += &format!("`sacct -j {subject}` lists {} more.\n", views.len() - MAX_RECORDS);
    }
    Ok(plain_lines(&text))
}

fn place_in_line(client: &mut Client, view: &JobView) -> Result<Vec<String>, ClientError> {
    let Some(ahead) = ranking::ahead(view) else { return Ok(Vec::new()) };
    // Its own id keeps the filter from being empty, which would admit every job.
    let jobs = ahead.iter().chain([&view.job.id]).copied().map(JobRef::Id).collect();
    let filter = JobFilter { jobs, ..JobFilter::default() };
    let others = client.queue(QueueQuery { filter, with_factors: true, ..QueueQuery::default() })?;
    let config = client.cluster()?.config;
    let priority = &config.settings.priority;
    let shares =
        if priority.is_weighted() && priority.weights.fair_share > 0 { client.shares()? } else { Vec::new() };
    Ok(ranking::explain(view, &others, &shares, &config))
}

/// The first line, with the others set in beneath it.
fn paragraph(lines: &[String]) -> String {
    lines.join("\n").replace('\n', "\n  ") + "\n"
}
