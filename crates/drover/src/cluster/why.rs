//! `drover why`: a wait or a failure in plain words, with what would change it.

mod job;
mod node;

use anyhow::{Result, bail};
use drover_model::{HistoryQuery, JobFilter, JobView, QueueQuery, Refusal};
use drover_slurm::display::Clock;
use drover_wire::{Client, ClientError, ClusterDir};

use super::call_error;

/// The most records of one array that are explained one by one.
const MAX_RECORDS: usize = 10;

pub fn run(dir: ClusterDir, subject: &str) -> Result<()> {
    let mut client = Client::new(dir);
    let clock = Clock::from_environment(drover_wire::now());
    let nodes = client.nodes().map_err(call_error)?;
    let Some(job) = drover_slurm::values::job_ref(subject) else {
        let Some(node) = nodes.iter().find(|view| view.node.name.as_str() == subject) else {
            bail!("{subject} is neither a job id nor a node of this cluster; `sinfo -N` lists the nodes");
        };
        return super::print(node::explain(node, &client.cluster().map_err(call_error)?, &clock));
    };
    let filter = JobFilter { jobs: vec![job], ..JobFilter::default() };
    let mut views = match client.queue(QueueQuery {
        filter: filter.clone(),
        with_forecast: true,
        ..QueueQuery::default()
    }) {
        Err(ClientError::Refused(Refusal::UnknownJob)) => Vec::new(),
        views => views.map_err(call_error)?,
    };
    if views.is_empty() {
        let records =
            client.history(HistoryQuery { filter, ..HistoryQuery::default() }).map_err(call_error)?;
        views.extend(records.into_iter().map(|record| JobView {
            job: record.job,
            wait: None,
            forecast: None,
            steps: Vec::new(),
        }));
    }
    if views.is_empty() {
        bail!("there is no job {subject}");
    }
    // Waits and failures are what the user came for.
    views.sort_by_key(|view| {
        (view.wait.is_none(), view.job.verdict().is_none_or(|exit| exit.shell_code() == 0))
    });
    let mut text: String =
        views.iter().take(MAX_RECORDS).map(|view| job::explain(view, &nodes, &clock)).collect();
    if views.len() > MAX_RECORDS {
        text += &format!("`sacct -j {subject}` lists {} more.\n", views.len() - MAX_RECORDS);
    }
    super::print(text)
}
