//! Tells the engine which Unix groups users are in, while some partition admits only certain groups.

use std::sync::Arc;
use std::time::Duration;

use drover_engine::{Caller, Command};
use drover_model::{Gid, Membership, PartitionName, Refusal, Uid, UserEntry};

use crate::hub::Hub;

/// How often the groups of users who have jobs are looked up again.
const REFRESH_INTERVAL: Duration = Duration::from_secs(60);

/// Who runs the controller passes every test of groups, as root does.
fn membership(hub: &Hub, uid: Uid, entry: Option<UserEntry>) -> Option<Membership> {
    if uid == hub.user {
        return Some(
            hub.snapshot().config().partitions.iter().flat_map(|it| it.access.groups.clone()).collect(),
        );
    }
    Some(entry?.groups.into_iter().flat_map(|(gid, name)| [gid.to_string(), name]).collect())
}

/// `vouched` is what a trusted host says of the user. If nothing is known, the last answer stands.
pub async fn learn(hub: &Hub, uid: Uid, gid: Gid, vouched: Option<UserEntry>) -> Result<(), Refusal> {
    if uid == Uid::ROOT || !hub.snapshot().heeds_groups() {
        return Ok(());
    }
    let entry = match vouched {
        None => hub.users.entry(uid, gid).await,
        vouched => vouched,
    };
    match membership(hub, uid, entry) {
        Some(groups) if hub.snapshot().membership(uid).is_none_or(|known| **known != groups) => {
            hub.command(hub.caller(hub.user), Command::SetMembership(uid, groups)).await.map(drop)
        }
        _ => Ok(()),
    }
}

/// The partitions that are hidden from the caller, since they are in none of their groups.
pub async fn barred(hub: &Hub, caller: Caller, gid: Gid, vouched: Option<UserEntry>) -> Vec<PartitionName> {
    let snapshot = hub.snapshot();
    if caller.is_admin || !snapshot.heeds_groups() {
        return Vec::new();
    }
    let entry = match vouched {
        None => hub.users.entry(caller.uid, gid).await,
        vouched => vouched,
    };
    let groups = membership(hub, caller.uid, entry);
    let groups = groups.as_ref().or(snapshot.membership(caller.uid).map(Arc::as_ref));
    let barred = snapshot.config().partitions.iter().filter(|it| !it.access.admits_member_of(groups));
    barred.map(|partition| partition.name.clone()).collect()
}

/// Follows changes of membership under jobs that wait, and at once when the cluster's settings change.
pub async fn keep_fresh(hub: Arc<Hub>) {
    let mut snapshots = hub.snapshots.subscribe();
    loop {
        let snapshot = hub.snapshot();
        let config = snapshot.config().clone();
        let owners = Vec::from_iter(snapshot.one_job_of_each_user().map(|job| job.owner.clone()));
        drop(snapshot);
        for owner in owners {
            // A failure of the store is met again at the next round.
            let _ = learn(&hub, owner.uid, owner.gid, None).await;
        }
        let is_new = snapshots.wait_for(|it| !Arc::ptr_eq(it.config(), &config));
        let _ = tokio::time::timeout(REFRESH_INTERVAL, is_new).await;
    }
}
