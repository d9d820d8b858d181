//! Tells each host, again and again, that this controller leads. A change is told at once.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use drover_wire::remote::{Consent, Response, Role, STANDING_INTERVAL, Standing};
use drover_wire::{frame, lock};
use tokio::sync::watch;
use tokio::time::sleep;

use crate::agents;
use crate::hosts::{Hosts, Member};
use crate::hub::Hub;
use crate::serve::Channel;

/// What each host adds to a compute node's interval, so that all together hear about 1,000 times a second.
const INTERVAL_PER_HOST: Duration = Duration::from_millis(1);

pub struct Herald {
    hub: Arc<Hub>,
    hosts: Arc<Hosts>,
    changes: watch::Sender<()>,
}

/// A node gives a leader up after three intervals. With none longer than a `heartbeat`, it finds the next
/// leader well within the node timeout.
fn node_interval(hosts: usize, heartbeat: Duration) -> Option<Duration> {
    Some((INTERVAL_PER_HOST * hosts as u32).min(heartbeat)).filter(|it| *it > STANDING_INTERVAL)
}

impl Herald {
    pub fn start(hub: Arc<Hub>, hosts: Arc<Hosts>) -> Arc<Self> {
        let herald = Arc::new(Self { hub, hosts, changes: watch::Sender::new(()) });
        tokio::spawn(herald.clone().watch_for_changes());
        herald
    }

    /// Sureness runs out with time alone, so there is no event to wait for.
    async fn watch_for_changes(self: Arc<Self>) {
        let mut last = self.standing(None);
        loop {
            sleep(STANDING_INTERVAL).await;
            if std::mem::replace(&mut last, self.standing(None)) != last {
                self.changes.send_replace(());
            }
        }
    }

    fn standing(&self, member: Option<&Member>) -> Standing {
        let (roll, lead) = (self.hosts.roll(), &self.hub.lead);
        let host = member.and_then(|member| roll.current(member));
        let node = host.filter(|host| host.role != Role::Login);
        Standing {
            term: lead.term(),
            is_sure: lead.is_sure(),
            controllers: lock(&self.hosts.controllers).clone(),
            renew: host.is_some_and(|host| host.is_due_for_renewal()),
            interval: node.and_then(|_| node_interval(roll.hosts.len(), agents::heartbeat(&self.hub))),
        }
    }

    /// Until the host hangs up.
    pub async fn tell(self: Arc<Self>, member: Option<Member>, mut channel: Channel) -> Result<()> {
        let (mut changes, mut has_consented) = (self.changes.subscribe(), false);
        loop {
            let standing = self.standing(member.as_ref());
            let interval = standing.interval.filter(|_| has_consented).unwrap_or(STANDING_INTERVAL);
            frame::send(&mut channel.writer, &Response::Standing(standing)).await?;
            let consents = tokio::select! {
                () = sleep(interval) => false,
                _ = changes.changed() => false,
                length = channel.reader.next_length() => match length? {
                    Some(length) if !has_consented && length <= Consent::MAX_BYTES => true,
                    _ => return Ok(()),
                },
            };
            if consents {
                has_consented = channel.reader.next::<Consent>().await?.is_some();
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn nodes_hear_less_often_in_a_large_cluster_but_no_less_than_they_are_heard() {
        let seconds =
            |hosts, heartbeat| Some(node_interval(hosts, Duration::from_secs(heartbeat))?.as_secs());
        assert_eq!([seconds(3, 10), seconds(500, 10), seconds(10_000, 0)], [None; 3]);
        assert_eq!([seconds(2000, 10), seconds(10_000, 10), seconds(10_000, 5)], [2, 10, 5].map(Some));
    }
}
