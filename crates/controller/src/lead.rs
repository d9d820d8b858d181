//! Holding the lease. A controller that loses it must end, since what it has in memory is out of date.

use std::sync::Arc;
use std::time::{Duration, Instant};

use drover_store::{Fence, Lease, Location};
use drover_wire::gateway::find_leader;
use drover_wire::lock;
use drover_wire::tls::Dialler;
use tokio::sync::watch;

use crate::hosts::Hosts;
use crate::hub::Hub;

/// A standby takes over when it has seen no renewal for this long.
pub const LEASE: Duration = Duration::from_millis(2500);
const RENEWAL_INTERVAL: Duration = Duration::from_millis(400);

#[derive(Clone, Copy)]
enum Hold {
    /// No other controller can use this store.
    Alone,
    /// No other controller can lead before then.
    Until(Instant),
    /// The database cannot be reached.
    Unsure,
    Lost,
}

pub struct Lead {
    pub fence: Option<Fence>,
    hold: watch::Sender<Hold>,
}

impl Lead {
    pub fn alone() -> Arc<Self> {
        Arc::new(Self { fence: None, hold: watch::Sender::new(Hold::Alone) })
    }

    /// Renews the lease from a thread of its own, so that no other work can delay it.
    pub fn keep(location: Location, fence: Fence) -> std::io::Result<Arc<Self>> {
        let lead =
            Arc::new(Self { fence: Some(fence), hold: watch::Sender::new(Hold::Until(Instant::now())) });
        let (renewed, mut lease) = (lead.clone(), Lease::new(location));
        std::thread::Builder::new().name("lease".into()).spawn(move || {
            loop {
                let asked = Instant::now();
                let hold = match lease.renew(fence) {
                    Ok(true) => Hold::Until(asked + LEASE),
                    Ok(false) => return renewed.lose(),
                    Err(_) => Hold::Unsure,
                };
                renewed
                    .hold
                    .send_modify(|old| *old = if matches!(old, Hold::Lost) { Hold::Lost } else { hold });
                std::thread::sleep(RENEWAL_INTERVAL);
            }
        })?;
        Ok(lead)
    }

    pub fn term(&self) -> i64 {
        self.fence.map_or(0, |fence| fence.0)
    }

    pub fn is_sure(&self) -> bool {
        match *self.hold.borrow() {
            Hold::Alone => true,
            Hold::Until(end) => Instant::now() < end,
            Hold::Unsure | Hold::Lost => false,
        }
    }

    pub async fn until_sure(&self) {
        let mut hold = self.hold.subscribe();
        while !self.is_sure() {
            let _ = hold.changed().await;
        }
    }

    pub fn lose(&self) {
        self.hold.send_replace(Hold::Lost);
    }

    pub async fn lost(&self) {
        let _ = self.hold.subscribe().wait_for(|hold| matches!(hold, Hold::Lost)).await;
    }

    /// A controller that was frozen answers nothing until it has asked whether it still leads. With the
    /// database down it goes on answering, from a state that nobody can change.
    pub async fn confirm(&self) {
        let may_answer = |hold: &Hold| match hold {
            Hold::Alone | Hold::Unsure => true,
            Hold::Until(end) => Instant::now() < *end,
            Hold::Lost => false,
        };
        let _ = self.hold.subscribe().wait_for(may_answer).await;
    }
}

/// A leader that is cut off from the database hears of a takeover from the controller that made it.
pub async fn watch_for_successor(hub: Arc<Hub>, hosts: Arc<Hosts>) -> std::io::Result<()> {
    let dialler = Dialler::new(&hosts.authority.root.certificate, Some(&hosts.authority.controller))?;
    loop {
        tokio::time::sleep(RENEWAL_INTERVAL).await;
        let controllers = lock(&hosts.controllers).clone();
        if !hub.lead.is_sure()
            && find_leader(&dialler, &controllers, LEASE)
                .await
                .is_ok_and(|found| found.standing.term > hub.lead.term())
        {
            hub.lead.lose();
        }
    }
}
