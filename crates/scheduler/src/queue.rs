//! Jobs that wait only for resources, in order of priority and grouped by demand.
//!
//! Within a group, jobs with the same claim to priority form a lane. They differ only in age, so their
//! order never changes, and new priorities move only the first job of each lane.

use std::cmp::Reverse;
use std::ops::Bound;
use std::sync::Arc;

use drover_model::{Job, JobId, Partition, PartitionName, Settings, Timestamp};
use imbl::{OrdMap, OrdSet};

use crate::heads::{Head, Heads, PartitionHeads};
use crate::priority::Claim;
use crate::promises::Petition;
use crate::space::Footprint;
use crate::{Demand, Priorities};

/// A job's place in line in one partition: lower goes first. It holds until the queue is reranked.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Rank {
    precedence: Precedence,
    priority: Reverse<u32>,
    nice: i32,
    since: Timestamp,
    family: JobId,
    task: u32,
    pub job: JobId,
    /// The partition's position in the job's own list.
    choice: u32,
}

/// What comes before any priority.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Precedence {
    has_reservation: Reverse<bool>,
    tier: Reverse<u32>,
}

/// A rank's last fields, which order a lane.
type Ticket = (Timestamp, JobId, u32, JobId, u32);

/// No ticket comes before it.
const LEAST_TICKET: Ticket = (Timestamp(i64::MIN), JobId(0), 0, JobId(0), 0);

impl Rank {
    pub fn priority(&self) -> u32 {
        self.priority.0
    }

    fn ticket(&self) -> Ticket {
        (self.since, self.family, self.task, self.job, self.choice)
    }
}

type GroupId = u64;
type LaneId = u64;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct LaneKey {
    group: GroupId,
    precedence: Precedence,
    nice: i32,
    claim: Claim,
}

#[derive(Debug)]
struct Lane {
    id: LaneId,
    key: LaneKey,
    head: Head,
}

/// The lane that a job is in for each of its choices.
#[derive(Clone)]
pub struct Lanes(Arc<[(u32, Arc<Lane>)]>);

#[derive(Clone, Debug)]
struct Entry {
    lane: Arc<Lane>,
    /// Its ticket, less the fields that it is filed under.
    stub: (Timestamp, JobId, u32),
    petition: Petition,
}

impl Entry {
    fn new(lane: Arc<Lane>, (since, family, task, ..): Ticket, job: &Job) -> Self {
        Self { lane, stub: (since, family, task), petition: Petition::of(job) }
    }
}

#[derive(Clone, Debug)]
pub struct Queue {
    priorities: Arc<Priorities>,
    /// By job and choice.
    entries: OrdMap<(JobId, u32), Entry>,
    groups: OrdMap<Arc<Demand>, GroupId>,
    lanes: OrdMap<LaneKey, Arc<Lane>>,
    tickets: OrdSet<(LaneId, Ticket)>,
    /// The first of each lane. `None` is only a bound to search from.
    fronts: OrdMap<(GroupId, Option<Rank>), Arc<Lane>>,
    /// The first of each group.
    heads: OrdMap<PartitionName, PartitionHeads>,
    last_id: u64,
}

impl Queue {
    /// A job has one in each of its partitions.
    pub fn places(&self) -> usize {
        self.entries.len()
    }

    /// The number of different demands.
    pub fn groups(&self) -> usize {
        self.groups.len()
    }

    pub fn new(priorities: Arc<Priorities>) -> Self {
        let (entries, groups, lanes, tickets, fronts, heads) = Default::default();
        Self { priorities, entries, groups, lanes, tickets, fronts, heads, last_id: 0 }
    }

    pub fn priorities(&self) -> &Arc<Priorities> {
        &self.priorities
    }

    /// The place that a job has or would have in one of its partitions.
    pub fn rank(&self, job: &Job, partition: &Partition, choice: usize) -> Rank {
        Rank {
            precedence: Precedence {
                has_reservation: Reverse(!job.request.reservations.is_empty()),
                tier: Reverse(partition.priority_tier),
            },
            priority: Reverse(self.priorities.of(job, &partition.name)),
            nice: job.request.nice,
            since: self.priorities.since(job),
            family: job.family(),
            task: job.array_index().unwrap_or(u32::MAX),
            job: job.id,
            choice: choice as u32,
        }
    }

    pub fn insert(&mut self, job: &Job, rank: Rank, demand: Demand, settings: &Settings) {
        if self.demand(rank).is_some() {
            self.leave((rank.job, rank.choice));
        }
        self.last_id += 1;
        let claim = self.priorities.claim(job, &demand.partition);
        let (demand, group) = match self.groups.get_key_value(&demand) {
            Some((known, group)) => (known.clone(), *group),
            None => {
                let demand = Arc::new(demand);
                self.groups.insert(demand.clone(), self.last_id);
                (demand, self.last_id)
            }
        };
        let key = LaneKey { group, precedence: rank.precedence, nice: rank.nice, claim };
        let lane = self.lanes.get(&key).cloned().unwrap_or_else(|| {
            let head = Head { footprint: Footprint::of(&demand, settings), demand };
            let lane = Arc::new(Lane { id: self.last_id, key: key.clone(), head });
            self.lanes.insert(key, lane.clone());
            lane
        });
        let (ticket, first) = (rank.ticket(), self.first_ticket(&lane));
        self.tickets.insert((lane.id, ticket));
        if first.is_none_or(|first| ticket < first) {
            self.move_front(&lane, first, Some(ticket));
        }
        self.entries.insert((rank.job, rank.choice), Entry::new(lane, ticket, job));
    }

    pub(crate) fn has(&self, job: JobId) -> bool {
        self.entries.range((job, 0)..=(job, u32::MAX)).next().is_some()
    }

    pub fn lanes_of(&self, job: JobId) -> Lanes {
        let entries = self.entries.range((job, 0)..=(job, u32::MAX));
        Lanes(entries.map(|((_, choice), entry)| (*choice, entry.lane.clone())).collect())
    }

    /// Puts jobs that are not in the queue into the lanes of others, which ask for the same and have the same claims.
    pub fn line_up(&mut self, jobs: Vec<(&Job, Lanes)>) {
        let (mut tickets, mut entries) = (Vec::with_capacity(jobs.len()), Vec::with_capacity(jobs.len()));
        for (job, Lanes(lanes)) in jobs {
            for (choice, lane) in lanes.iter().cloned() {
                let task = job.array_index().unwrap_or(u32::MAX);
                let ticket = (self.priorities.since(job), job.family(), task, job.id, choice);
                tickets.push((lane.id, ticket));
                entries.push(((job.id, choice), Entry::new(lane, ticket, job)));
            }
        }
        // A map is built far sooner in order.
        entries.sort_unstable_by_key(|(place, _)| *place);
        self.entries.extend(entries);
        tickets.sort_unstable();
        for newcomers in tickets.chunk_by(|one, other| one.0 == other.0) {
            let (_, best @ (.., job, choice)) = newcomers[0];
            let lane = self.entries[&(job, choice)].lane.clone();
            let first = self.first_ticket(&lane);
            self.tickets.extend(newcomers.iter().copied());
            if first.is_none_or(|first| best < first) {
                self.move_front(&lane, first, Some(best));
            }
        }
    }

    /// Takes a job out of every line that it is in, and says whether it was in any.
    pub fn remove(&mut self, job: JobId) -> bool {
        let places = Vec::from_iter(self.entries.range((job, 0)..=(job, u32::MAX)).map(|(place, _)| *place));
        places.iter().for_each(|place| self.leave(*place));
        !places.is_empty()
    }

    fn leave(&mut self, place: (JobId, u32)) {
        let Some(Entry { lane, stub: (since, family, task), .. }) = self.entries.remove(&place) else {
            return;
        };
        let ticket = (since, family, task, place.0, place.1);
        self.tickets.remove(&(lane.id, ticket));
        let first = self.first_ticket(&lane);
        if first.is_none_or(|first| ticket < first) {
            self.move_front(&lane, Some(ticket), first);
        }
    }

    /// Puts new figures in force. Their settings must be the old ones, unless the queue is empty.
    pub fn rerank(&mut self, priorities: Arc<Priorities>) {
        self.priorities = priorities;
        let front = |lane: &Arc<Lane>| self.first_ticket(lane).map(|ticket| self.rank_in(lane, ticket));
        let mut fronts =
            Vec::from_iter(self.lanes.values().map(|it| ((it.key.group, front(it)), it.clone())));
        // A map is built far sooner in order.
        fronts.sort_unstable_by_key(|(place, _)| *place);
        let firsts = fronts.chunk_by(|one, other| one.0.0 == other.0.0).map(|group| &group[0]);
        let mut heads = Vec::from_iter(firsts.filter_map(|((_, front), lane)| Some(((*front)?, &lane.head))));
        heads.sort_unstable_by_key(|(rank, _)| *rank);
        for name in Vec::from_iter(self.heads.keys().cloned()) {
            let own = heads.iter().filter(|(_, head)| head.demand.partition == name);
            self.heads[&name].ranked = own.map(|(rank, head)| (*rank, Head::clone(head))).collect();
        }
        self.fronts = fronts.into_iter().collect();
    }

    pub fn demand(&self, rank: Rank) -> Option<&Arc<Demand>> {
        self.entries.get(&(rank.job, rank.choice)).map(|entry| &entry.lane.head.demand)
    }

    pub(crate) fn petition(&self, rank: Rank) -> Option<&Petition> {
        self.entries.get(&(rank.job, rank.choice)).map(|entry| &entry.petition)
    }

    /// The first of each group, in order.
    pub(crate) fn heads(&self, from: Bound<Rank>) -> impl Iterator<Item = (&Rank, &Arc<Demand>)> {
        self.heads_in(from, |_| true).map(|(rank, head)| (rank, &head.demand))
    }

    pub(crate) fn heads_of(
        &self,
        name: &PartitionName,
    ) -> impl Iterator<Item = (&Rank, &Arc<Demand>)> + use<'_> {
        self.heads_in(Bound::Unbounded, |it| it == name).map(|(rank, head)| (rank, &head.demand))
    }

    pub(crate) fn heads_in(&self, from: Bound<Rank>, is_open: impl Fn(&PartitionName) -> bool) -> Heads<'_> {
        Heads::new(self.heads.iter().filter(|(name, _)| is_open(name)), from)
    }

    /// `None` unless the job in this place is the first of its group.
    pub(crate) fn head(&self, rank: Rank) -> Option<&Head> {
        self.heads.get(&self.demand(rank)?.partition)?.ranked.get(&rank)
    }

    /// Each different one of a partition's jobs, in order.
    pub(crate) fn footprints(&self, name: &PartitionName) -> impl Iterator<Item = &Footprint> + use<'_> {
        self.heads.get(name).into_iter().flat_map(|heads| heads.footprints.keys())
    }

    /// The first of a group from some rank on. It costs a step for each job of the group before that.
    pub(crate) fn first_of(&self, demand: &Arc<Demand>, from: Bound<Rank>) -> Option<Rank> {
        let is_reached = |rank: &Rank| std::ops::RangeBounds::contains(&(from, Bound::Unbounded), rank);
        let mut best: Option<Rank> = None;
        for (front, lane) in self.fronts_of(*self.groups.get(demand)?) {
            if best.is_some_and(|best| best < front) {
                break;
            }
            // Within the lane that `from` is in, the search can start at its ticket.
            let start = match from {
                Bound::Included(rank) | Bound::Excluded(rank) if self.is_in(lane, rank) => rank.ticket(),
                _ => LEAST_TICKET,
            };
            let first =
                self.tickets_from(lane, start).map(|ticket| self.rank_in(lane, ticket)).find(is_reached);
            best = best.into_iter().chain(first).min();
        }
        best
    }

    /// The first jobs that go before `rank`, in the partitions that are `relevant`.
    pub fn ahead_of(&self, rank: Rank, most: usize, relevant: impl Fn(&PartitionName) -> bool) -> Vec<JobId> {
        let heads =
            self.heads_in(Bound::Unbounded, relevant).take_while(|(head, _)| **head < rank).take(most);
        let mut ranks = Vec::from_iter(heads.flat_map(|(head, Head { demand, .. })| {
            std::iter::successors(Some(*head), |last| self.first_of(demand, Bound::Excluded(*last)))
                .take(most)
        }));
        ranks.retain(|other| *other < rank && other.job != rank.job);
        ranks.sort_unstable();
        let mut seen = std::collections::BTreeSet::new();
        ranks.into_iter().map(|other| other.job).filter(|job| seen.insert(*job)).take(most).collect()
    }

    fn is_in(&self, lane: &Lane, rank: Rank) -> bool {
        self.tickets.contains(&(lane.id, rank.ticket()))
    }

    fn rank_in(&self, lane: &Lane, (since, family, task, job, choice): Ticket) -> Rank {
        let LaneKey { precedence, nice, ref claim, .. } = lane.key;
        let priority = Reverse(self.priorities.priority(claim, since, family.0));
        Rank { precedence, priority, nice, since, family, task, job, choice }
    }

    fn tickets_from(&self, lane: &Lane, from: Ticket) -> impl Iterator<Item = Ticket> {
        self.tickets.range((lane.id, from)..(lane.id + 1, LEAST_TICKET)).map(|(_, ticket)| *ticket)
    }

    fn first_ticket(&self, lane: &Lane) -> Option<Ticket> {
        self.tickets_from(lane, LEAST_TICKET).next()
    }

    fn fronts_of(&self, group: GroupId) -> impl Iterator<Item = (Rank, &Arc<Lane>)> {
        let fronts = self.fronts.range((group, None)..(group + 1, None));
        fronts.filter_map(|((_, front), lane)| Some(((*front)?, lane)))
    }

    /// The lane has another first job, or none.
    fn move_front(&mut self, lane: &Arc<Lane>, old: Option<Ticket>, new: Option<Ticket>) {
        let group = lane.key.group;
        let head = |queue: &Self| queue.fronts_of(group).next().map(|(front, _)| front);
        let before = head(self);
        if let Some(old) = old {
            self.fronts.remove(&(group, Some(self.rank_in(lane, old))));
        }
        match new {
            Some(new) => drop(self.fronts.insert((group, Some(self.rank_in(lane, new))), lane.clone())),
            None => drop(self.lanes.remove(&lane.key)),
        }
        let after = head(self);
        if before != after {
            let Head { demand, .. } = &lane.head;
            self.heads.entry(demand.partition.clone()).or_default().shift(&lane.head, before, after);
            if after.is_none() {
                self.groups.remove(demand);
            }
        }
    }
}
