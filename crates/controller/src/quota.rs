//! Keeps one user from taking all of the controller's descriptors or memory.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use drover_model::limits::MAX_MESSAGE_BYTES;
use drover_model::{NodeName, Uid};
use drover_wire::Request;
use drover_wire::frame::{FrameError, Receiver};
use tokio::io::AsyncRead;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::origin::Origin;

const MAX_CONNECTIONS_PER_USER: usize = 8192;
/// Bytes of one user's requests that may be arriving at once. Further requests wait their turn.
const MAX_ARRIVING_BYTES: usize = 4 * MAX_MESSAGE_BYTES;
/// Requests this small never wait, so a user whose large ones are stuck can still cancel jobs.
const SMALL_REQUEST_BYTES: usize = 16 << 10;
/// How long a request may take to arrive, once it has begun to.
const ARRIVAL_TIMEOUT: Duration = Duration::from_secs(60);

/// A compute node could name any user, so it has one quota for them all, and one for its agent.
#[derive(PartialEq, Eq, Hash)]
pub enum Payer {
    User(Uid),
    NodeUsers(NodeName),
    NodeAgent(NodeName),
}

impl Payer {
    pub fn of(origin: &Origin, uid: Uid, is_admin: bool) -> Self {
        match origin {
            Origin::Node(node) if is_admin => Self::NodeAgent(node.clone()),
            Origin::Node(node) => Self::NodeUsers(node.clone()),
            _ => Self::User(uid),
        }
    }

    /// The node's own daemon holds each of its users to one share, so that none can take them all.
    fn connections(&self) -> usize {
        MAX_CONNECTIONS_PER_USER * if matches!(self, Self::NodeUsers(_)) { 4 } else { 1 }
    }
}

#[derive(Default)]
pub struct Quotas(HashMap<Payer, (Arc<Semaphore>, Arc<Semaphore>)>);

/// One connection's place in its user's quota.
pub struct Quota {
    _connection: Option<OwnedSemaphorePermit>,
    arriving: Arc<Semaphore>,
}

impl Quotas {
    /// `None` if the user has too many connections. Local agents connect as the cluster's owner, who has no such limit.
    pub fn admit(&mut self, payer: Payer, is_unlimited: bool) -> Option<Quota> {
        let most = payer.connections();
        let fresh = || [most, MAX_ARRIVING_BYTES].map(Semaphore::new).map(Arc::new).into();
        let (connections, arriving) = self.0.entry(payer).or_insert_with(fresh);
        let connection =
            if is_unlimited { None } else { Some(connections.clone().try_acquire_owned().ok()?) };
        Some(Quota { _connection: connection, arriving: arriving.clone() })
    }
}

impl Quota {
    /// The next request, or `None` if the client has hung up. Safe to cancel.
    pub async fn receive(
        &self,
        reader: &mut Receiver<impl AsyncRead + Unpin>,
    ) -> Result<Option<Request>, FrameError> {
        let Some(length) = reader.next_length().await? else { return Ok(None) };
        let charge = if length > SMALL_REQUEST_BYTES { length as u32 } else { 0 };
        let _turn = self.arriving.acquire_many(charge).await;
        let late = |_| FrameError::Malformed("the rest of it did not arrive in time".into());
        tokio::time::timeout(ARRIVAL_TIMEOUT, reader.next()).await.map_err(late)?
    }
}

#[cfg(test)]
mod tests {
    use drover_wire::frame::{self, PROTOCOL_VERSION};
    use tokio::io::{AsyncWriteExt, DuplexStream, duplex};
    use tokio::task::JoinSet;
    use tokio::time::Instant;

    use super::*;

    /// A connection that has announced a request of the largest size and sent none of it.
    async fn stalled() -> (DuplexStream, Receiver<DuplexStream>) {
        let (mut client, server) = duplex(64);
        client.write_u16(PROTOCOL_VERSION).await.unwrap();
        client.write_u32(MAX_MESSAGE_BYTES as u32).await.unwrap();
        (client, Receiver::new(server))
    }

    #[tokio::test(start_paused = true)]
    async fn large_requests_arrive_a_few_at_a_time_and_small_ones_pass_them() {
        let (mut quotas, mut stuck, start) = (Quotas::default(), JoinSet::new(), Instant::now());
        for _ in 0..5 {
            let (quota, (client, mut server)) =
                (quotas.admit(Payer::User(Uid(1)), false).unwrap(), stalled().await);
            stuck.spawn(async move {
                let _open = client;
                assert!(matches!(quota.receive(&mut server).await, Err(FrameError::Malformed(_))));
                start.elapsed().as_secs() / ARRIVAL_TIMEOUT.as_secs()
            });
        }
        tokio::task::yield_now().await;
        let (mut client, server) = duplex(64);
        frame::send(&mut client, &Request::Ping).await.unwrap();
        let request =
            quotas.admit(Payer::User(Uid(1)), false).unwrap().receive(&mut Receiver::new(server)).await;
        assert_eq!((request.unwrap(), start.elapsed()), (Some(Request::Ping), Duration::ZERO));
        assert_eq!(stuck.join_all().await, [1, 1, 1, 1, 2]);
    }

    #[test]
    fn a_nodes_users_cannot_shut_its_agent_out() {
        let (mut quotas, node) = (Quotas::default(), Origin::Node("n1".into()));
        let open =
            Vec::from_iter((1..).map_while(|uid| quotas.admit(Payer::of(&node, Uid(uid), false), false)));
        assert_eq!(open.len(), 4 * MAX_CONNECTIONS_PER_USER);
        assert!(quotas.admit(Payer::of(&node, Uid::ROOT, true), false).is_some());
    }

    #[test]
    fn one_user_runs_out_of_connections_alone() {
        let mut quotas = Quotas::default();
        let mut open = Vec::from_iter(std::iter::from_fn(|| quotas.admit(Payer::User(Uid(1)), false)));
        assert_eq!(open.len(), MAX_CONNECTIONS_PER_USER);
        assert!(quotas.admit(Payer::User(Uid(2)), false).is_some());
        open.pop();
        assert!(quotas.admit(Payer::User(Uid(1)), false).is_some());
    }
}
