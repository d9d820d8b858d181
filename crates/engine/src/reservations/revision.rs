//! Works out what a change makes of a reservation, or why it cannot be made.

use std::collections::BTreeSet;
use std::time::Duration;

use drover_model::ReservationFault as Fault;
use drover_model::ReservationFlag::*;
use drover_model::limits::{
    MAX_FILTER_ITEMS, MAX_HOST_NAME_BYTES, MAX_LIST_ITEMS, MAX_TEXT_BYTES, check_size,
};
use drover_model::{
    AccountName, AllocationUnit, Float, ListChange, ListEdit, Period, REPEATS, Refusal, Reservation,
    ReservationChange, Roster, Timestamp, USUAL_PURGE_TIME,
};
use drover_scheduler::{HostIndex, select_for_reservation};

use crate::Snapshot;

/// A start may be this far in the past, since the clock that said "now" is another host's.
const LATENESS: Duration = Duration::from_secs(600);
/// The first day of the year 9999, after which no date can be shown.
const END_OF_TIME: Timestamp = Timestamp(253_370_764_800_000);

/// The error is the name at fault.
fn edit_roster(roster: &mut Roster, change: &Option<ListChange<String>>) -> Result<(), String> {
    let Some(change) = change else { return Ok(()) };
    let replaces = change.iter().all(|(how, _)| *how == ListEdit::Replace);
    if replaces {
        *roster = Roster::default();
    }
    if let (true, Some((how, _))) = (roster.names.is_empty(), change.first()) {
        roster.denies = *how == ListEdit::Remove;
    }
    let (mut listed, mut dropped) = (BTreeSet::from_iter(roster.names.clone()), BTreeSet::new());
    for (how, name) in change {
        let joins = (*how == ListEdit::Remove) == roster.denies;
        if (*how == ListEdit::Replace) != replaces || (!joins && !listed.contains(name)) {
            return Err(name.clone());
        } else if !joins {
            dropped.insert(name);
        } else if listed.insert(name.clone()) {
            roster.names.push(name.clone());
        }
    }
    roster.names.retain(|name| !dropped.contains(name));
    Ok(())
}

fn check_sizes(name: &str, change: &ReservationChange) -> Result<(), Refusal> {
    if name.is_empty() || name.contains(|it: char| it == ',' || it.is_control()) {
        return Err(Fault::BadName.into());
    }
    check_size("reservation's name", name.len(), MAX_HOST_NAME_BYTES)?;
    check_size("comment", change.comment.as_ref().map_or(0, String::len), MAX_TEXT_BYTES)?;
    for list in [&change.users, &change.groups, &change.accounts].into_iter().flatten() {
        check_size("list of names", list.len(), MAX_FILTER_ITEMS)?;
        list.iter().try_for_each(|(_, name)| check_size("name", name.len(), MAX_HOST_NAME_BYTES))?;
    }
    let extent = &change.extent;
    let lists = [extent.gres.len(), extent.gres_per_node.len(), change.licenses.as_ref().map_or(0, Vec::len)];
    check_size("resource list", lists.into_iter().sum(), MAX_LIST_ITEMS)?;
    let features = extent.features.iter().map(|it| it.text.len().max(it.features().len()));
    check_size("constraint", features.sum(), MAX_TEXT_BYTES)
}

fn revise_flags(new: &mut Reservation, exists: bool, change: &ReservationChange) -> Result<(), Fault> {
    let was_floating = new.has(Floating);
    new.flags = &(&new.flags | &change.set) - &change.cleared;
    new.purge_after =
        change.purge_after.or(new.purge_after).or(Some(USUAL_PURGE_TIME)).filter(|_| new.has(Purge));
    let replaces = new.has(Replace) || new.has(ReplaceDown);
    if REPEATS.iter().filter(|flag| new.has(**flag)).count() > 1 {
        Err(Fault::SeveralRepeats)
    } else if new.has(Floating) && new.repeat().is_some() {
        Err(Fault::RepeatingFloat)
    } else if exists && new.has(Floating) != was_floating {
        Err(Fault::BadTime)
    } else if replaces && (new.has(Static) || new.has(Maintenance)) {
        Err(Fault::ReplacesStaticNodes)
    } else {
        Ok(())
    }
}

fn revise_times(
    new: &mut Reservation,
    exists: bool,
    change: &ReservationChange,
    now: Timestamp,
) -> Result<(), Fault> {
    if exists && (change.start, change.end, change.duration) == (None, None, None) {
        return Ok(());
    }
    let before = new.period_at(now);
    let since = change.start.or(exists.then_some(before.since)).ok_or(Fault::BadTime)?;
    let is_moved = !exists || since != before.since;
    if is_moved && new.has_begun {
        return Err(Fault::AlreadyBegun);
    }
    let length = before.until.since(before.since);
    let until = match (change.duration, change.end) {
        (Some((ListEdit::Replace, span)), _) => since + span,
        (Some((ListEdit::Add, span)), _) => since + length + span,
        (Some((ListEdit::Remove, span)), _) => since + length - span,
        (None, Some(end)) => end,
        (None, None) if new.float.is_some_and(|float| !float.has_fixed_end) => since + length,
        (None, None) => before.until,
    };
    // One that repeats may count its repeats from a day in the past.
    let is_past = is_moved && since + LATENESS < now && new.repeat().is_none();
    if until <= since || until > END_OF_TIME || since < Timestamp(0) || is_past {
        return Err(Fault::BadTime);
    }
    // Cutting one short ends it now, and takes back no time that has passed.
    let until = if new.has_begun { until.max(now) } else { until };
    new.period = Period { since, until };
    new.anchor = new.period;
    new.float = new.has(Floating).then(|| Float {
        lead: Duration::from_secs(since.since(now).as_millis().div_ceil(1000) as u64),
        has_fixed_end: change.duration.is_none()
            && (change.end.is_some() || new.float.is_some_and(|float| float.has_fixed_end)),
    });
    Ok(())
}

impl Snapshot {
    /// `old` is blank unless it `exists`.
    pub(super) fn revised(
        &self,
        old: &Reservation,
        exists: bool,
        change: &ReservationChange,
        now: Timestamp,
    ) -> Result<Reservation, Refusal> {
        check_sizes(old.name.as_str(), change)?;
        let mut new = old.clone();
        revise_flags(&mut new, exists, change)?;
        revise_times(&mut new, exists, change, now)?;
        self.revise_access(&mut new, change)?;
        new.comment = change.comment.clone().unwrap_or(new.comment);
        new.max_start_delay = change.max_start_delay.or(new.max_start_delay).filter(|delay| !delay.is_zero());
        new.licenses = change.licenses.clone().unwrap_or(new.licenses);
        let is_retimed = (new.period, new.repeat()) != (old.period, old.repeat());
        if is_retimed || new.licenses != old.licenses {
            self.check_reserved_licenses(&new, now)?;
        }
        let is_reshaped =
            change.nodes.is_some() || change.extent != Default::default() || change.clears_features;
        if is_retimed || is_reshaped || new.flags != old.flags {
            self.revise_nodes(&mut new, exists.then_some(old), change)?;
        }
        Ok(new)
    }

    fn revise_access(&self, new: &mut Reservation, change: &ReservationChange) -> Result<(), Fault> {
        let access = &mut new.access;
        edit_roster(&mut access.users, &change.users).map_err(Fault::BadUser)?;
        edit_roster(&mut access.groups, &change.groups).map_err(Fault::BadGroup)?;
        edit_roster(&mut access.accounts, &change.accounts).map_err(Fault::BadAccount)?;
        match [&access.users, &access.groups, &access.accounts].map(|roster| roster.names.first()) {
            [None, None, None] => Err(Fault::NobodyAdmitted),
            [Some(_), Some(_), _] => Err(Fault::UsersAndGroups),
            [_, Some(group), _] if access.groups.denies => Err(Fault::BadGroup(group.clone())),
            _ => Ok(()),
        }
    }

    /// A cluster that has no accounts takes any name for one. A cluster file is not held to this, since it may
    /// declare the accounts too.
    pub(super) fn check_named_accounts(&self, change: &ReservationChange) -> Result<(), Fault> {
        let known = &self.cluster.accounts.accounts;
        let mut named = change.accounts.iter().flatten().filter(|(how, _)| *how != ListEdit::Remove);
        match named
            .find(|(_, name)| known.len() > 1 && !known.contains_key(&AccountName::from(name.as_str())))
        {
            Some((_, name)) => Err(Fault::BadAccount(name.clone())),
            None => Ok(()),
        }
    }

    fn check_reserved_licenses(&self, new: &Reservation, now: Timestamp) -> Result<(), Fault> {
        let calendar = &self.cluster.calendar;
        let is_rival = |other: &&std::sync::Arc<Reservation>| {
            other.name != new.name
                && !(other.licenses.is_empty()
                    || new.licenses.is_empty()
                    || new.may_overlap()
                    || other.may_overlap())
                && new.coincides_with(other, now, calendar.zone())
        };
        let rivals = calendar.all().filter(is_rival).flat_map(|other| &other.licenses);
        let held: Vec<_> = rivals.chain(&new.licenses).collect();
        for wanted in &new.licenses {
            let owned = self.config().settings.licenses.iter().find(|owned| owned.name == wanted.name);
            let asked: u64 =
                held.iter().filter(|it| it.name == wanted.name).map(|it| u64::from(it.count)).sum();
            if owned.is_none_or(|owned| u64::from(owned.count) < asked) {
                return Err(Fault::TooFewLicenses(wanted.name.clone()));
            }
        }
        Ok(())
    }

    /// The nodes of one that has all of its partition's, or all of the cluster's.
    pub(super) fn followed_nodes(&self, reservation: &Reservation) -> Vec<HostIndex> {
        let (cluster, extent) = (&self.cluster, &reservation.extent);
        let mut indexes = match extent.partition.as_ref().filter(|_| reservation.has(PartitionNodes)) {
            Some(partition) => cluster.members(partition).to_vec(),
            None => (0..cluster.hosts().len()).collect(),
        };
        let admits = |features: &[String]| extent.features.as_ref().is_none_or(|it| it.rule.admits(features));
        indexes.retain(|&index| admits(&cluster.host(index).node.features));
        indexes.sort_unstable();
        indexes
    }

    fn revise_nodes(
        &self,
        new: &mut Reservation,
        old: Option<&Reservation>,
        change: &ReservationChange,
    ) -> Result<(), Refusal> {
        self.revise_extent(new, change)?;
        let named = self.named_nodes(new, old.is_some(), change)?;
        if named.is_none() && new.extent.partition.is_none() && new.extent != Default::default() {
            let default = self.config().partitions.iter().find(|partition| partition.is_default);
            new.extent.partition = Some(default.ok_or(Refusal::NoDefaultPartition)?.name.clone());
        }
        if (new.has(Replace) || new.has(ReplaceDown)) && new.has(SpecificNodes) {
            return Err(Fault::ReplacesNamedNodes.into());
        }
        let is_counted = named.is_none() && (new.extent.node_count.is_some() || new.extent.is_partial());
        new.nodes = match &named {
            None if !is_counted => Vec::new(),
            named => select_for_reservation(&self.cluster, new, named.as_deref(), old)?,
        };
        if named.is_some() && new.has(SpecificNodes) {
            new.extent.node_count = None;
        }
        if new.nodes.is_empty() && !new.has(PartitionNodes) && (!new.has(AnyNodes) || new.licenses.is_empty())
        {
            return Err(Fault::NoResources.into());
        }
        Ok(())
    }

    fn revise_extent(&self, new: &mut Reservation, change: &ReservationChange) -> Result<(), Refusal> {
        let (extent, asked) = (&mut new.extent, change.extent.clone());
        if let Some(name) = asked.partition.as_ref().filter(|name| self.config().partition(name).is_none()) {
            return Err(Refusal::UnknownPartition(name.clone()));
        }
        if [asked.node_count, asked.cores, asked.cores_per_node].contains(&Some(0)) {
            return Err(Fault::NoResources.into());
        }
        extent.partition = asked.partition.or(extent.partition.take());
        extent.features = asked.features.or(extent.features.take().filter(|_| !change.clears_features));
        extent.node_count = asked.node_count.or(extent.node_count);
        if asked.cores.or(asked.cores_per_node).is_some() {
            (extent.cores, extent.cores_per_node) = (asked.cores, asked.cores_per_node);
        }
        if !asked.gres.is_empty() || !asked.gres_per_node.is_empty() {
            (extent.gres, extent.gres_per_node) = (asked.gres, asked.gres_per_node);
        }
        if extent.is_partial() && self.config().settings.allocation_unit == AllocationUnit::Node {
            return Err(Fault::WholeNodesOnly.into());
        }
        Ok(())
    }

    /// The nodes that it must have, unless it counts them. Sets the flags that say which.
    fn named_nodes(
        &self,
        new: &mut Reservation,
        exists: bool,
        change: &ReservationChange,
    ) -> Result<Option<Vec<HostIndex>>, Refusal> {
        let (cluster, extent) = (&self.cluster, &change.extent);
        let held = || BTreeSet::from_iter(new.nodes.iter().filter_map(|held| cluster.find(&held.node)));
        let wants_all = change.set.contains(&AllNodes) || change.set.contains(&PartitionNodes);
        let is_counted = new.extent.node_count.is_some() || new.extent.is_partial();
        let names_only_partition = extent.partition.is_some() && change.nodes.is_none() && !is_counted;
        if wants_all || (!exists && names_only_partition && !new.has(AnyNodes)) {
            new.flags.retain(|flag| ![AllNodes, PartitionNodes].contains(flag));
            new.flags.extend([
                SpecificNodes,
                if new.extent.partition.is_some() { PartitionNodes } else { AllNodes },
            ]);
            return Ok(Some(self.followed_nodes(new)));
        }
        let mut named = match &change.nodes {
            None if extent.node_count.is_some() => None,
            None if new.has(AllNodes) || new.has(PartitionNodes) => {
                return Ok(Some(self.followed_nodes(new)));
            }
            None => (exists && (new.has(SpecificNodes) || new.has(Static))).then(held),
            Some(edits) if edits.is_empty() => {
                new.extent.node_count =
                    extent.node_count.or(Some(held().len() as u32).filter(|&count| count > 0));
                new.flags.remove(&SpecificNodes);
                None
            }
            Some(edits) => {
                let mut named = if edits[0].0 == ListEdit::Replace { BTreeSet::new() } else { held() };
                let sets = edits.iter().map(|(how, name)| (how, self.config().nodes_named(name)));
                for (how, name) in sets.flat_map(|(how, names)| names.iter().map(move |name| (how, name))) {
                    let index = cluster.find(name).ok_or_else(|| Refusal::UnknownNode(name.clone()))?;
                    _ = if *how == ListEdit::Remove { named.remove(&index) } else { named.insert(index) };
                }
                new.flags.insert(SpecificNodes);
                Some(named)
            }
        };
        new.flags.retain(|flag| ![AllNodes, PartitionNodes].contains(flag));
        // With both in an update, the count holds, and the names are only the first choice.
        if let Some(count) = extent.node_count.filter(|_| exists)
            && let Some(first) = named.take()
        {
            let others = new.extent.partition.iter().chain(
                self.config()
                    .partitions
                    .iter()
                    .filter(|it| it.is_default && new.extent.partition.is_none())
                    .map(|it| &it.name),
            );
            let others =
                others.flat_map(|name| cluster.members(name)).copied().filter(|index| !first.contains(index));
            let is_free =
                |index: &HostIndex| select_for_reservation(cluster, new, Some(&[*index]), None).is_ok();
            let all =
                BTreeSet::from_iter(first.iter().copied().chain(others.filter(is_free)).take(count as usize));
            named = Some(Some(all).filter(|all| all.len() == count as usize).ok_or(Fault::TooFewFree(None))?);
        }
        Ok(named.map(Vec::from_iter))
    }
}
