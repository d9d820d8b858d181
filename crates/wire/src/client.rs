//! A blocking client of the controller. Commands are short-lived, so it starts no runtime.

use std::io::{self, BufReader, ErrorKind};
use std::os::unix::net::UnixStream;
use std::time::{Duration, Instant};

use drover_model::{
    ClusterView, FleetView, Gid, HistoryQuery, HistoryRecord, InstanceQuery, InstanceRecord, JobId, JobView,
    NodeView, QueueQuery, Refusal, RequestKey, Uid,
};

use crate::door::Door;

use crate::frame::{self, FrameError};
use crate::{ClusterDir, Reply, Request};

/// How long the controller may take to answer.
const REPLY_TIMEOUT: Duration = Duration::from_secs(60);
/// How long a command waits for a controller that has crashed to come back.
const CONNECT_PATIENCE: Duration = Duration::from_secs(10);
/// The same, once a request may have arrived: giving up would leave its outcome unknown.
const RESEND_PATIENCE: Duration = Duration::from_secs(60);
const LONGEST_PAUSE: Duration = Duration::from_millis(250);

#[derive(Debug, thiserror::Error)]
pub enum ClientError {
    #[error("the controller refused: {0:?}")]
    Refused(Refusal),
    #[error("no controller answers in {}: {cause}", dir.path().display())]
    Unreachable { dir: ClusterDir, cause: io::Error },
    #[error("the controller did not answer within {} s", REPLY_TIMEOUT.as_secs())]
    TimedOut,
    #[error(transparent)]
    Protocol(FrameError),
}

impl ClientError {
    /// For a reply of a kind that the request does not get.
    pub fn unexpected() -> Self {
        Self::Protocol(FrameError::Malformed("the reply does not fit the request".into()))
    }
}

pub struct Client {
    dir: ClusterDir,
    /// The way in, and as whom, if that is not by the socket.
    door: Option<(Door, Uid, Gid)>,
    connection: Option<BufReader<UnixStream>>,
    patience: Duration,
    allocation: Option<JobId>,
    remarks: String,
}

impl Client {
    /// Connects on first use.
    pub fn new(dir: ClusterDir) -> Self {
        let remarks = String::new();
        Self { dir, door: None, connection: None, patience: CONNECT_PATIENCE, allocation: None, remarks }
    }

    /// For use within a daemon. Past the rate limit it is refused, where a command would wait its turn.
    pub fn through(dir: ClusterDir, door: Door, (uid, gid): (Uid, Gid)) -> Self {
        Self { door: Some((door, uid, gid)), ..Self::new(dir) }
    }

    pub fn from_environment() -> Self {
        Self::new(ClusterDir::from_environment())
    }

    /// Fails at once if no controller is listening.
    pub fn impatient(self) -> Self {
        Self { patience: Duration::ZERO, ..self }
    }

    /// Keeps this allocation alive across reconnections.
    pub fn keep_alive(&mut self, allocation: JobId) {
        self.allocation = Some(allocation);
    }

    /// Sends a request that has one reply. A refusal is an error.
    pub fn call(&mut self, request: &Request) -> Result<Reply, ClientError> {
        self.call_for_lists(request)?.pop().ok_or_else(ClientError::unexpected)
    }

    /// What the site's `job_submit.lua` said of the last request, whether or not that was refused.
    pub fn remarks(&self) -> impl Iterator<Item = &str> {
        self.remarks.lines()
    }

    pub fn queue(&mut self, query: QueueQuery) -> Result<Vec<JobView>, ClientError> {
        self.list(&Request::Queue(query), |reply| if let Reply::Jobs(jobs) = reply { jobs } else { vec![] })
    }

    pub fn history(&mut self, query: HistoryQuery) -> Result<Vec<HistoryRecord>, ClientError> {
        let records = |reply| if let Reply::History(records) = reply { records } else { vec![] };
        self.list(&Request::History(query), records)
    }

    /// The records that `is_wanted` picks, or `None` as soon as they come to more than `most_bytes`, encoded.
    pub fn history_within(
        &mut self,
        query: HistoryQuery,
        most_bytes: usize,
        is_wanted: &dyn Fn(&HistoryRecord) -> bool,
    ) -> Result<Option<Vec<HistoryRecord>>, ClientError> {
        let replies = self.call_by(&Request::History(query), &|connection, request| {
            let mut bytes = 0;
            exchange_while(connection, request, &mut |reply| {
                if let Reply::History(records) = reply {
                    records.retain(is_wanted);
                    records.shrink_to_fit();
                    bytes += frame::to_bytes(records).len();
                }
                bytes <= most_bytes
            })
        })?;
        if replies.last().is_some_and(Reply::is_partial) {
            // The rest is still on its way, and hanging up stops the reading of it.
            self.connection = None;
            return Ok(None);
        }
        let records = |reply| if let Reply::History(records) = reply { records } else { vec![] };
        Ok(Some(replies.into_iter().flat_map(records).collect()))
    }

    pub fn gauges(
        &mut self,
        query: drover_model::GaugeQuery,
    ) -> Result<Vec<drover_model::Gauge>, ClientError> {
        self.list(&Request::Gauges(query), |reply| if let Reply::Gauges(all) = reply { all } else { vec![] })
    }

    /// The accounting records, with those of these users only if any is named.
    pub fn accounts(
        &mut self,
        users: std::collections::BTreeSet<drover_model::UserName>,
    ) -> Result<Vec<drover_model::Item>, ClientError> {
        self.list(
            &Request::Accounts(users),
            |reply| if let Reply::Accounts(items) = reply { items } else { vec![] },
        )
    }

    /// The answer to `Request::PlanAccounts`.
    pub fn plan_accounts(
        &mut self,
        config: &drover_model::ClusterConfig,
    ) -> Result<Vec<drover_model::Item>, ClientError> {
        let request = Request::PlanAccounts(config.accounting.clone(), config.settings.policy.tracked_tres());
        self.list(&request, |reply| if let Reply::Accounts(items) = reply { items } else { vec![] })
    }

    pub fn nodes(&mut self) -> Result<Vec<NodeView>, ClientError> {
        self.list(&Request::Nodes, |reply| if let Reply::Nodes(nodes) = reply { nodes } else { vec![] })
    }

    pub fn annals(
        &mut self,
        query: drover_model::AnnalQuery,
    ) -> Result<Vec<drover_model::Annal>, ClientError> {
        self.list(
            &Request::Annals(query),
            |reply| if let Reply::Annals(found) = reply { found } else { vec![] },
        )
    }

    pub fn usage(
        &mut self,
        query: drover_model::UsageQuery,
    ) -> Result<Vec<drover_model::UsageLine>, ClientError> {
        self.list(
            &Request::Usage(query),
            |reply| if let Reply::Usage(lines) = reply { lines } else { vec![] },
        )
    }

    pub fn archive(
        &mut self,
        order: drover_model::ArchiveOrder,
    ) -> Result<Vec<drover_model::Purged>, ClientError> {
        self.list(
            &Request::Archive(order),
            |reply| if let Reply::Purged(gone) = reply { gone } else { vec![] },
        )
    }

    /// For a command that needs only their names, hardware and partitions.
    pub fn node_outlines(&mut self) -> Result<Vec<NodeView>, ClientError> {
        let nodes = |reply| if let Reply::Nodes(nodes) = reply { nodes } else { vec![] };
        match self.nodes() {
            Err(ClientError::Refused(Refusal::Private(_))) => self.list(&Request::NodeOutlines, nodes),
            answer => answer,
        }
    }

    /// None, if their states are private.
    pub fn visible_nodes(&mut self) -> Result<Vec<NodeView>, ClientError> {
        match self.nodes() {
            Err(ClientError::Refused(Refusal::Private(_))) => Ok(Vec::new()),
            answer => answer,
        }
    }

    /// For a command that is about the partitions.
    pub fn cluster_with_partitions(&mut self) -> Result<ClusterView, ClientError> {
        let (view, kind) = (self.cluster()?, drover_model::Private::Partitions);
        view.sight.require(kind).map(|()| view).map_err(ClientError::Refused)
    }

    pub fn shares(&mut self) -> Result<Vec<drover_model::ShareView>, ClientError> {
        self.list(&Request::Shares, |reply| if let Reply::Shares(shares) = reply { shares } else { vec![] })
    }

    pub fn reservations(&mut self) -> Result<Vec<drover_model::Reservation>, ClientError> {
        self.list(
            &Request::Reservations,
            |reply| if let Reply::Reservations(all) = reply { all } else { vec![] },
        )
    }

    pub fn cluster(&mut self) -> Result<ClusterView, ClientError> {
        match self.call(&Request::Cluster)? {
            Reply::Cluster(view) => Ok(*view),
            _ => Err(ClientError::unexpected()),
        }
    }

    pub fn fleet(&mut self) -> Result<FleetView, ClientError> {
        match self.call(&Request::Fleet)? {
            Reply::Fleet(view) => Ok(*view),
            _ => Err(ClientError::unexpected()),
        }
    }

    pub fn instances(&mut self, query: InstanceQuery) -> Result<Vec<InstanceRecord>, ClientError> {
        let records = |reply| if let Reply::Instances(records) = reply { records } else { vec![] };
        self.list(&Request::Instances(query), records)
    }

    pub fn triggers(
        &mut self,
        filter: drover_model::TriggerFilter,
    ) -> Result<Vec<std::sync::Arc<drover_model::Trigger>>, ClientError> {
        self.list(
            &Request::Triggers(filter),
            |reply| if let Reply::Triggers(all) = reply { all } else { vec![] },
        )
    }

    pub fn search(
        &mut self,
        search: drover_model::JobSearch,
    ) -> Result<(Vec<JobView>, drover_model::Findings), ClientError> {
        let mut replies = self.call_for_lists(&Request::Search(Box::new(search)))?;
        let Some(Reply::Found(findings)) = replies.pop() else { return Err(ClientError::unexpected()) };
        let jobs =
            replies.into_iter().flat_map(|reply| if let Reply::Jobs(jobs) = reply { jobs } else { vec![] });
        Ok((jobs.collect(), findings))
    }

    /// A token, or a code for one.
    pub fn secret(&mut self, order: drover_model::TokenOrder) -> Result<String, ClientError> {
        match self.call(&Request::Tokens(order))? {
            Reply::Secret(secret) => Ok(secret),
            _ => Err(ClientError::unexpected()),
        }
    }

    fn list<T>(&mut self, request: &Request, items: fn(Reply) -> Vec<T>) -> Result<Vec<T>, ClientError> {
        Ok(self.call_for_lists(request)?.into_iter().flat_map(items).collect())
    }

    fn call_for_lists(&mut self, request: &Request) -> Result<Vec<Reply>, ClientError> {
        self.call_by(request, &exchange)
    }

    /// Every reply to a request, which is sent again if the connection breaks and that is safe.
    fn call_by(&mut self, request: &Request, exchange: &Exchange) -> Result<Vec<Reply>, ClientError> {
        let mut give_up = Instant::now() + self.patience;
        let mut pause = Duration::from_millis(5);
        let (mut sent, mut turns) = (false, rate_pauses());
        loop {
            let answer = self.connect().map(|connection| exchange(connection, request));
            self.remarks = match answer.iter().flatten().flatten().next() {
                Some(Reply::Remarks(lines)) => lines.clone(),
                _ => String::new(),
            };
            let cause = match answer {
                Ok(Ok(mut replies)) => match replies.pop_if(|reply| matches!(reply, Reply::Refused(_))) {
                    Some(Reply::Refused(Refusal::NoLeader(cause))) => {
                        self.connection = None;
                        io::Error::other(cause)
                    }
                    Some(Reply::Refused(Refusal::RateLimited)) if self.door.is_none() => {
                        turns.next().into_iter().for_each(std::thread::sleep);
                        give_up = give_up.max(Instant::now() + self.patience);
                        continue;
                    }
                    // Only an answer from a store that works can tell what became of the first try.
                    Some(Reply::Refused(Refusal::StoreFailed(cause)))
                        if sent && Instant::now() >= give_up =>
                    {
                        return Err(ClientError::Refused(Refusal::InDoubt(cause)));
                    }
                    Some(Reply::Refused(Refusal::StoreFailed(_))) if sent => {
                        std::thread::sleep(LONGEST_PAUSE);
                        continue;
                    }
                    Some(Reply::Refused(Refusal::InDoubt(_))) if request.can_repeat() && !sent => {
                        (sent, give_up) = (true, Instant::now() + RESEND_PATIENCE);
                        continue;
                    }
                    Some(Reply::Refused(refusal)) => return Err(ClientError::Refused(refusal)),
                    _ => return Ok(replies),
                },
                Ok(Err(error)) => {
                    self.connection = None;
                    let cause = match error {
                        FrameError::Io(cause) if cause.kind() != ErrorKind::WouldBlock => cause,
                        FrameError::Io(_) => return Err(ClientError::TimedOut),
                        other => return Err(ClientError::Protocol(other)),
                    };
                    if !request.can_repeat() {
                        return Err(self.unreachable(cause));
                    }
                    if !sent && !self.patience.is_zero() {
                        give_up = Instant::now() + RESEND_PATIENCE;
                    }
                    sent = true;
                    cause
                }
                // With no socket, the cluster was never started or was shut down: nothing to wait for.
                Err(cause) if matches!(cause.kind(), ErrorKind::NotFound | ErrorKind::PermissionDenied) => {
                    return Err(self.unreachable(cause));
                }
                Err(cause) => cause,
            };
            // Jobs outlive the controller, and so does a wait for one.
            if Instant::now() >= give_up && !request.is_open_ended() || self.patience.is_zero() {
                return Err(self.unreachable(cause));
            }
            std::thread::sleep(pause);
            pause = (pause * 2).min(LONGEST_PAUSE);
        }
    }

    fn connect(&mut self) -> io::Result<&mut BufReader<UnixStream>> {
        let connection = match self.connection.take() {
            Some(connection) => connection,
            None => {
                let stream = match &self.door {
                    Some((door, uid, gid)) => door.connect(*uid, *gid)?,
                    None => crate::connect(&self.dir.socket())?,
                };
                stream.set_write_timeout(Some(REPLY_TIMEOUT))?;
                let mut connection = BufReader::new(stream);
                if let Some(job) = self.allocation
                    && let Some(Reply::Refused(Refusal::NoLeader(cause))) =
                        exchange(&mut connection, &Request::Attach(job)).map_err(io::Error::other)?.pop()
                {
                    return Err(io::Error::other(cause));
                }
                connection
            }
        };
        Ok(self.connection.insert(connection))
    }

    fn unreachable(&self, cause: io::Error) -> ClientError {
        ClientError::Unreachable { dir: self.dir.clone(), cause }
    }
}

/// Each is longer than the last, up to a limit, and uneven so that waiting commands do not return together.
fn rate_pauses() -> impl Iterator<Item = Duration> {
    let doubled = |pause: &Duration| Some((*pause * 2).min(Duration::from_secs(8)));
    std::iter::successors(Some(Duration::from_millis(125)), doubled)
        .map(|pause| pause + pause * u32::from(random_bytes::<1>()[0]) / 512)
}

type Exchange<'a> = dyn Fn(&mut BufReader<UnixStream>, &Request) -> Result<Vec<Reply>, FrameError> + 'a;

fn exchange(connection: &mut BufReader<UnixStream>, request: &Request) -> Result<Vec<Reply>, FrameError> {
    exchange_while(connection, request, &mut |_| true)
}

/// `goes_on` may cut each reply down. Once it says no, the rest is left unread.
fn exchange_while(
    connection: &mut BufReader<UnixStream>,
    request: &Request,
    goes_on: &mut dyn FnMut(&mut Reply) -> bool,
) -> Result<Vec<Reply>, FrameError> {
    connection.get_ref().set_read_timeout((!request.is_open_ended()).then_some(REPLY_TIMEOUT))?;
    frame::write(connection.get_mut(), request)?;
    let mut replies = Vec::new();
    while replies.last_mut().is_none_or(|last: &mut Reply| last.is_partial() && goes_on(last)) {
        replies.push(frame::read(connection)?);
    }
    Ok(replies)
}

pub fn random_bytes<const N: usize>() -> [u8; N] {
    let mut bytes = [0; N];
    getrandom::fill(&mut bytes).expect("the kernel's random source does not fail");
    bytes
}

pub fn new_request_key() -> RequestKey {
    RequestKey(random_bytes())
}

#[cfg(test)]
mod tests {
    use super::*;

    /// CTL-9
    #[test]
    fn a_rate_limited_client_waits_longer_each_time_up_to_a_limit() {
        let pauses = Vec::from_iter(rate_pauses().take(50));
        assert!(pauses[..7].is_sorted_by(|earlier, later| earlier < later), "{pauses:?}");
        assert!(pauses.iter().all(|pause| pause.as_secs() < 12));
    }
}
