//! The requests whose replies have a type of their own.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::sync::Arc;

use drover_model::{
    Annal, AnnalQuery, ArchiveOrder, ClusterConfig, ClusterView, Findings, FleetView, Gauge, GaugeQuery,
    HistoryQuery, HistoryRecord, InstanceQuery, InstanceRecord, Item, JobSearch, JobView, NodeView, Private,
    Purged, QueueQuery, Refusal, Reservation, ShareView, TokenOrder, Trigger, TriggerFilter, UsageLine,
    UsageQuery, UserName,
};

use super::{Client, ClientError, exchange_while};
use crate::{Listed, Reply, Request, frame};

type Answer<T> = Result<T, ClientError>;

/// `None` if an outline is of no earlier job.
fn take_jobs(mut jobs: Vec<JobView>, reply: &mut Reply) -> Option<Vec<JobView>> {
    match reply {
        Reply::Jobs(more) => jobs.extend(std::mem::take(more)),
        Reply::Outlines(outlines) => {
            for outline in std::mem::take(outlines) {
                jobs.push(outline.fill_in(&jobs)?);
            }
        }
        _ => {}
    }
    Some(jobs)
}

impl Client {
    pub fn queue(&mut self, query: QueueQuery) -> Answer<Vec<JobView>> {
        let jobs = RefCell::new(Some(Vec::new()));
        // Each frame is taken in while the controller makes the next.
        let replies = self.call_by(&Request::Queue(query), &|connection, request| {
            let so_far = &mut *jobs.borrow_mut();
            *so_far = Some(Vec::new());
            exchange_while(connection, request, &mut |reply| {
                *so_far = so_far.take().and_then(|jobs| take_jobs(jobs, reply));
                so_far.is_some()
            })
        })?;
        if replies.last().is_some_and(Reply::is_partial) {
            self.connection = None;
        }
        jobs.into_inner().ok_or_else(ClientError::unexpected)
    }

    pub fn history(&mut self, query: HistoryQuery) -> Answer<Vec<HistoryRecord>> {
        self.list(&Request::History(query))
    }

    /// The records that `is_wanted` picks, or `None` as soon as they come to more than `most_bytes`, encoded.
    pub fn history_within(
        &mut self,
        query: HistoryQuery,
        most_bytes: usize,
        is_wanted: &dyn Fn(&HistoryRecord) -> bool,
    ) -> Answer<Option<Vec<HistoryRecord>>> {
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
        Ok(Some(replies.into_iter().flat_map(Listed::items).collect()))
    }

    pub fn gauges(&mut self, query: GaugeQuery) -> Answer<Vec<Gauge>> {
        self.list(&Request::Gauges(query))
    }

    /// The accounting records, with those of these users only if any is named.
    pub fn accounts(&mut self, users: BTreeSet<UserName>) -> Answer<Vec<Item>> {
        self.list(&Request::Accounts(users))
    }

    /// The answer to `Request::PlanAccounts`.
    pub fn plan_accounts(&mut self, config: &ClusterConfig) -> Answer<Vec<Item>> {
        self.list(&Request::PlanAccounts(config.accounting.clone(), config.settings.policy.tracked_tres()))
    }

    pub fn nodes(&mut self) -> Answer<Vec<NodeView>> {
        self.list(&Request::Nodes)
    }

    pub fn annals(&mut self, query: AnnalQuery) -> Answer<Vec<Annal>> {
        self.list(&Request::Annals(query))
    }

    pub fn usage(&mut self, query: UsageQuery) -> Answer<Vec<UsageLine>> {
        self.list(&Request::Usage(query))
    }

    pub fn archive(&mut self, order: ArchiveOrder) -> Answer<Vec<Purged>> {
        self.list(&Request::Archive(order))
    }

    /// For a command that needs only their names, hardware and partitions.
    pub fn node_outlines(&mut self) -> Answer<Vec<NodeView>> {
        match self.nodes() {
            Err(ClientError::Refused(Refusal::Private(_))) => self.list(&Request::NodeOutlines),
            answer => answer,
        }
    }

    /// None, if their states are private.
    pub fn visible_nodes(&mut self) -> Answer<Vec<NodeView>> {
        match self.nodes() {
            Err(ClientError::Refused(Refusal::Private(_))) => Ok(Vec::new()),
            answer => answer,
        }
    }

    /// For a command that is about the partitions.
    pub fn cluster_with_partitions(&mut self) -> Answer<ClusterView> {
        let view = self.cluster()?;
        view.sight.require(Private::Partitions).map(|()| view).map_err(ClientError::Refused)
    }

    pub fn shares(&mut self) -> Answer<Vec<ShareView>> {
        self.list(&Request::Shares)
    }

    pub fn reservations(&mut self) -> Answer<Vec<Reservation>> {
        self.list(&Request::Reservations)
    }

    pub fn cluster(&mut self) -> Answer<ClusterView> {
        match self.call(&Request::Cluster)? {
            Reply::Cluster(view) => Ok(*view),
            _ => Err(ClientError::unexpected()),
        }
    }

    pub fn fleet(&mut self) -> Answer<FleetView> {
        match self.call(&Request::Fleet)? {
            Reply::Fleet(view) => Ok(*view),
            _ => Err(ClientError::unexpected()),
        }
    }

    pub fn instances(&mut self, query: InstanceQuery) -> Answer<Vec<InstanceRecord>> {
        self.list(&Request::Instances(query))
    }

    pub fn triggers(&mut self, filter: TriggerFilter) -> Answer<Vec<Arc<Trigger>>> {
        self.list(&Request::Triggers(filter))
    }

    pub fn search(&mut self, search: JobSearch) -> Answer<(Vec<JobView>, Findings)> {
        let mut replies = self.call_for_lists(&Request::Search(Box::new(search)))?;
        let Some(Reply::Found(findings)) = replies.pop() else { return Err(ClientError::unexpected()) };
        Ok((replies.into_iter().flat_map(Listed::items).collect(), findings))
    }

    /// A token, or a code for one.
    pub fn secret(&mut self, order: TokenOrder) -> Answer<String> {
        match self.call(&Request::Tokens(order))? {
            Reply::Secret(secret) => Ok(secret),
            _ => Err(ClientError::unexpected()),
        }
    }

    fn list<T: Listed>(&mut self, request: &Request) -> Answer<Vec<T>> {
        Ok(self.call_for_lists(request)?.into_iter().flat_map(T::items).collect())
    }
}
