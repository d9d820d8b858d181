//! No job starts that takes its account, its user or its QOS over a stored limit.

use std::sync::Arc;

use drover_model::accounting::AssociationKey;
use drover_model::{Item, ItemKey, Job, Tres};

use super::placed::Placed;
use super::{Checker, Fact, Verdict, ensure};
use crate::policy::ACCOUNT;
use crate::store::Store;

#[derive(Default)]
pub struct Limits(Placed);

fn within(job: &Job, what: &str, used: usize, most: Option<impl Into<u64>>) -> Verdict {
    let most = most.map_or(u64::MAX, Into::into);
    ensure!(used as u64 <= most, "job {} makes it {used} {what}, over the limit of {most}", job.id);
    Ok(())
}

fn check(job: &Job, running: &[&Arc<Job>], store: &Store) -> Verdict {
    let key = ItemKey::Association(AssociationKey::of_account(ACCOUNT.into()));
    let Some(Item::Association(account)) = store.items.get(&key) else { return Ok(()) };
    let group = &account.group.at_once;
    within(job, "jobs of the account", running.len(), group.running_jobs)?;
    let cpus = running.iter().filter_map(|it| it.run()).map(|run| run.cpus() as usize).sum();
    within(job, "CPUs of the account", cpus, group.tres.0.get(&Tres::Cpu).copied())?;
    let own = running.iter().filter(|other| other.owner.uid == job.owner.uid);
    // The QOS's limit takes the place of the association's.
    match store.qos_of(job).and_then(|qos| qos.per_user.running_jobs) {
        Some(most) => {
            let alike = own.filter(|other| other.request.qos == job.request.qos);
            within(job, "jobs of its user in its QOS", alike.count(), Some(most))
        }
        None => within(job, "jobs of its user", own.count(), account.each.running_jobs),
    }
}

impl Checker for Limits {
    fn name(&self) -> &'static str {
        "limits"
    }

    fn observe(&mut self, fact: &Fact<'_>, store: &Store) -> Verdict {
        let Fact::Committed(changes) = fact else { return Ok(()) };
        let mut newcomers = self.0.follow(changes);
        // A limit may rightly be set below what is in use, and who knows which came first in this commit.
        if changes.items.keys().any(|key| matches!(key, ItemKey::Association(_) | ItemKey::Qos(_))) {
            return Ok(());
        }
        newcomers.retain(|job| job.ending().is_none());
        newcomers.iter().try_for_each(|job| {
            // Nor is the order known of those that started together.
            let is_counted = |other: &&Arc<Job>| {
                other.ending().is_none()
                    && (other.request.qos == job.request.qos
                        || newcomers.iter().all(|new| new.id != other.id))
            };
            check(job, &Vec::from_iter(self.0.jobs(store).filter(is_counted)), store)
        })
    }
}
