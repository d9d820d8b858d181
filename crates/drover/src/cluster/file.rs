//! `drover check`, `drover plan` and `drover apply`.

use std::io::{self, IsTerminal};
use std::path::Path;

use anyhow::{Context, bail};
use drover_blueprint::{Loaded, Plan, Variables, compare};
use drover_model::{ClusterConfig, ClusterView, JobFilter, JobState, QueueQuery};
use drover_slurm::conf::MAX_PROBLEMS;
use drover_slurm::display::counted;
use drover_slurm::sacctmgr::Records;
use drover_wire::{Client, ClusterDir, Request};

use super::{call_error, load_without_foundation, note, print};
use crate::slurm::warn;

pub fn check(file: &Path, variables: &Variables) -> anyhow::Result<()> {
    let Loaded { config, notes, placeholders, .. } = drover_blueprint::load_with(file, variables)?;
    notes.iter().for_each(|it| note(it));
    if !placeholders.is_empty() {
        placeholders.iter().take(MAX_PROBLEMS).for_each(|it| warn(&format!("{it}\n\n")));
        let blanks = counted(placeholders.len(), "placeholder");
        return print(format!("{} is valid so far, with {blanks} to fill in.\n", file.display()));
    }
    let pooled: usize = config.pools.iter().map(|pool| pool.max as usize).sum();
    let mut parts = vec![counted(config.partitions.len(), "partition")];
    if !config.nodes.is_empty() {
        parts.push(counted(config.nodes.len(), "node"));
    }
    if !config.pools.is_empty() {
        parts.push(format!("up to {} in {}", counted(pooled, "node"), counted(config.pools.len(), "pool")));
    }
    print(format!("{} is valid: cluster {}, with {}.\n", file.display(), config.name, parts.join(" and ")))
}

pub fn plan(dir: ClusterDir, file: &Path, variables: &Variables) -> anyhow::Result<()> {
    let (plan, _) = plan_for(&mut Client::new(dir), &load_without_foundation(file, variables)?)?;
    print(plan.to_string())
}

pub fn apply(dir: ClusterDir, file: &Path, variables: Variables, yes: bool) -> anyhow::Result<()> {
    let config = load_without_foundation(file, &variables)?;
    let path = std::path::absolute(file)?;
    let path = path.to_str().with_context(|| format!("the path {} is not UTF-8", path.display()))?;
    let mut client = Client::new(dir);
    let (plan, cluster) = plan_for(&mut client, &config)?;
    print(plan.to_string())?;
    let has_variables = cluster.has_variables || !variables.is_empty();
    let request = Request::Apply { config: Box::new(config), file: path.to_owned(), variables };
    if cluster.config_file.as_deref() != Some(path) {
        print(format!("`scontrol reconfigure` will read {path}.\n"))?;
    } else if plan.is_empty() {
        // Nothing that runs changes, but `scontrol reconfigure` must go by these values from now on.
        if has_variables {
            client.call(&request).map_err(call_error)?;
        }
        return Ok(());
    }
    if !yes {
        confirm("Apply")?;
    }
    client.call(&request).map_err(call_error)?;
    print("Applied.\n")
}

/// The plan, and the cluster as it is now.
pub fn plan_for(client: &mut Client, config: &ClusterConfig) -> anyhow::Result<(Plan, ClusterView)> {
    let cluster = client.cluster_with_partitions().map_err(call_error)?;
    let running = &cluster.config.as_written();
    if running.name != config.name {
        bail!(
            "the file describes cluster `{}`, but the one running is `{}`; a cluster's name cannot change",
            config.name,
            running.name
        );
    }
    let id = |config: &ClusterConfig| config.account().and_then(|account| account.cluster_id.clone());
    if id(running).is_some() && id(config).is_none() {
        bail!(
            "`{}` was deployed, and a file alone says nothing of its foundation; run this on a machine that \
             deploys it, or with a --dir of its own",
            config.name
        );
    }
    let nodes = client.nodes().map_err(call_error)?;
    // A queue can hold millions of jobs, and a plan speaks only of those that lose their partition.
    let names = running.partitions.iter().map(|partition| &partition.name);
    let partitions: Vec<_> = names.filter(|name| config.partition(name).is_none()).cloned().collect();
    let jobs = if partitions.is_empty() {
        Vec::new()
    } else {
        let states = Some(vec![
            JobState::Pending,
            JobState::SpecialExit,
            JobState::Configuring,
            JobState::Running,
            JobState::Stopped,
            JobState::Suspended,
        ]);
        let filter = JobFilter { partitions, states, ..JobFilter::default() };
        client.queue(QueueQuery { filter, ..QueueQuery::default() }).map_err(call_error)?
    };
    let mut plan = compare(running, config, &nodes, &jobs);
    let accounts = Records::from_iter(client.plan_accounts(config).map_err(call_error)?);
    plan.add_accounts(&accounts.deleted, &accounts.live);
    Ok((plan, cluster))
}

pub fn confirm(verb: &str) -> anyhow::Result<()> {
    if !io::stdin().is_terminal() {
        bail!(
            "nothing was changed, since there is no terminal to ask on; add --yes to {}",
            verb.to_lowercase()
        );
    }
    warn(&format!("{verb}? [y/N] "));
    let mut answer = String::new();
    io::stdin().read_line(&mut answer).context("cannot read the answer")?;
    match answer.trim().to_ascii_lowercase().as_str() {
        "y" | "yes" => Ok(()),
        _ => bail!("nothing was changed"),
    }
}
