//! Which jobs are in line before a job, and what puts them there.

use drover_model::{ClusterConfig, Job, JobId, JobView, Place, ShareView, Wait};
use drover_slurm::display;

/// The first jobs in line before it that the caller may see. `None` unless it waits behind some job.
pub fn ahead(view: &JobView) -> Option<&[JobId]> {
    let ahead = &view.ranking.as_ref()?.ahead[..];
    match view.wait.as_ref()? {
        Wait::Priority(_) => Some(ahead),
        Wait::Resources if !ahead.is_empty() => Some(ahead),
        _ => None,
    }
}

/// A job where it stands best.
struct Standing<'a> {
    job: &'a Job,
    place: &'a Place,
    tier: u32,
    /// What each part adds to its priority. Empty if that is fixed.
    parts: Vec<(&'static str, f64)>,
}

impl<'a> Standing<'a> {
    fn of(view: &'a JobView, config: &ClusterConfig) -> Option<Self> {
        let tier = |place: &Place| config.partition(&place.partition).map_or(0, |it| it.priority_tier);
        let place = view.places().iter().rev().max_by_key(|place| (tier(place), place.priority))?;
        let request = &view.job.request;
        let parts = place.factors.iter().flat_map(|factors| {
            let it = factors.as_ref().clone().weighted(&config.settings.priority.weights);
            [
                ("fair share", it.fair_share.0),
                ("age", it.age.0),
                ("QOS", it.qos.0),
                ("partition", it.partition.0),
                ("association", it.association.0),
                ("size", it.job_size.0),
                ("resources", it.tres.values().map(|part| part.0).sum()),
                ("site factor", request.site_factor.into()),
                ("nice value", (-i64::from(request.nice)) as f64),
            ]
        });
        Some(Self { job: &view.job, place, tier: tier(place), parts: parts.collect() })
    }

    fn summary(&self) -> String {
        let counted = self.parts.iter().filter(|(_, points)| points.round() != 0.0);
        let parts = Vec::from_iter(counted.map(|(name, points)| format!("{name} {points:.0}")));
        let priority = self.place.priority;
        match (self.parts.is_empty(), parts.is_empty()) {
            (true, _) => format!("Its priority has been fixed at {priority}."),
            (_, true) => format!("Its priority is {priority}."),
            _ => format!("Its priority is {priority}: {}.", parts.join(", ")),
        }
    }

    /// Why it is before `own`.
    fn lead_over(&self, own: &Self) -> String {
        let priority = self.place.priority;
        let leads = self.parts.iter().zip(&own.parts).map(|((name, its), (_, ours))| (name, its, ours));
        let widest =
            leads.max_by(|a, b| (a.1 - a.2).total_cmp(&(b.1 - b.2))).filter(|(_, its, ours)| its > ours);
        match widest {
            _ if self.tier > own.tier => {
                format!(
                    "is in partition {}, whose tier is {} against {}",
                    self.place.partition, self.tier, own.tier
                )
            }
            _ if self.parts.is_empty() => format!("has its priority fixed at {priority}"),
            _ if priority == own.place.priority && self.job.request.nice < own.job.request.nice => {
                format!("has the same priority, and a nice value of {}", self.job.request.nice)
            }
            _ if priority == own.place.priority => "has the same priority, and came first".into(),
            Some((name, its, ours)) if priority > own.place.priority => {
                format!("has priority {priority}, and gains most by {name}: {its:.0} against {ours:.0}")
            }
            _ => format!("has priority {priority}"),
        }
    }

    /// The shares and usage of its association, and of the account that holds that.
    fn usage(&self, shares: &[ShareView], config: &ClusterConfig) -> Vec<String> {
        let who = self.job.claimant();
        let whole = if config.settings.priority.uses_fair_tree() { "at its level" } else { "in the cluster" };
        let is_own = |row: &&ShareView| {
            let key = &row.association.key;
            key.account == who.account
                && row.association.parent.is_some()
                && key.user.as_ref().is_none_or(|user| *user == who.user)
                && key.partition.as_ref().is_none_or(|name| *name == self.place.partition)
        };
        let line = |row: &ShareView| {
            let key = &row.association.key;
            let name =
                key.user.as_ref().map_or(format!("Account {}", key.account), |user| format!("User {user}"));
            let [shares, usage] = [row.normal_shares, row.effective_usage].map(|part| part.0 * 100.0);
            format!("{name} has {shares:.0}% of the shares {whole}, and {usage:.0}% of the usage.")
        };
        shares.iter().filter(is_own).map(line).collect()
    }
}

/// `others` are those of the jobs ahead that the caller may see. `shares` is empty if they have no weight.
pub fn explain(
    view: &JobView,
    others: &[JobView],
    shares: &[ShareView],
    config: &ClusterConfig,
) -> Vec<String> {
    let Some((own, ahead)) = Standing::of(view, config).zip(ahead(view)) else { return Vec::new() };
    let mut lines = vec![own.summary()];
    lines.extend(own.usage(shares, config));
    lines.extend((!ahead.is_empty()).then(|| "The first jobs in line before it:".into()));
    lines.extend(ahead.iter().map(|id| {
        match others.iter().find(|other| other.job.id == *id).and_then(|other| Standing::of(other, config)) {
            Some(it) => {
                format!("  Job {} of {} {}.", display::job_id(it.job), it.job.owner.user, it.lead_over(&own))
            }
            None => format!("  Job {id}."),
        }
    }));
    lines
}

#[cfg(test)]
mod tests;
