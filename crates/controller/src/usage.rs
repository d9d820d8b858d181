//! Answers `sreport`, and the questions about the history of nodes and accounts.

use std::collections::BTreeMap;
use std::sync::Arc;

use drover_model::accounting::{AssociationKey, Tree};
use drover_model::limits::{MAX_FILTER_ITEMS, check_size};
use drover_model::{
    AccountName, Annal, AnnalQuery, DEFAULT_ACCOUNT, Job, JobRef, Period, Refusal, Sight, SizeQuery,
    UsageLine, UsageQuery, UsageSubject,
};
use drover_store::{Pulse, Reader};
use drover_wire::{Reply, now};

use crate::hub::Hub;
use crate::reads::Length;
use crate::serve::{Writer, check_filter};

pub async fn annals(
    hub: &Arc<Hub>,
    sight: Sight,
    query: AnnalQuery,
    writer: &mut Writer,
) -> Result<Reply, Refusal> {
    hub.list_stored(Length::Medium, writer, move |snapshot, reader, mut lister| {
        drop(snapshot);
        reader.annals(query, |annal| match &annal {
            Annal::Transaction(transaction) if !sight.sees_edit(&transaction.edit) => lister.pulse(),
            _ => lister.push(annal),
        })?;
        Ok(lister.finish())
    })
    .await
}

pub async fn report(
    hub: &Arc<Hub>,
    sight: Sight,
    query: UsageQuery,
    writer: &mut Writer,
) -> Result<Reply, Refusal> {
    if let UsageSubject::JobSizes(sizes) = &query.subject {
        check_filter(&sizes.filter)?;
        check_size("list in a filter", sizes.groups.len(), MAX_FILTER_ITEMS)?;
    }
    hub.list_stored(Length::Long, writer, move |snapshot, reader, mut lister| {
        let tree = snapshot.accounts().clone();
        drop(snapshot);
        let mut lines = lines(reader, &sight, &query, &mut || lister.pulse())?;
        lines.extend(accounts_above(&lines, &tree, &sight));
        Ok(lister.push_all(lines))
    })
    .await
}

fn lines(
    reader: &Reader,
    sight: &Sight,
    query: &UsageQuery,
    pulse: Pulse,
) -> drover_store::Result<Vec<UsageLine>> {
    let past = Period { until: query.period.until.min(now()), ..query.period };
    Ok(match &query.subject {
        UsageSubject::Cluster => vec![UsageLine::Cluster(Box::new(reader.usage(past, pulse)?.cluster))],
        UsageSubject::Charges => {
            let sums = reader.usage(past, pulse)?;
            let seen = sums
                .charges
                .into_iter()
                .filter(|(it, _)| sight.sees_usage(Some(&it.account), it.user.as_ref()));
            let charges = seen.map(|(chargee, counts)| UsageLine::Charge(chargee, counts));
            charges.chain([UsageLine::Cluster(Box::new(sums.cluster))]).collect()
        }
        UsageSubject::Reservations => {
            let found = reader.reservations(query.period, now(), pulse)?.into_iter();
            found.map(|(record, used)| UsageLine::Reservation(Box::new(record), used)).collect()
        }
        UsageSubject::JobSizes(sizes) => {
            let is_seen = |job: &Job| {
                let user = job.owner.user.as_str().into();
                sight.sees_job(job) && sight.sees_usage(Some(&job.account_name()), Some(&user))
            };
            let found =
                reader.job_sizes(past, &sizes.tres, |job| is_seen(job) && admits(sizes, job), pulse)?;
            found.into_iter().map(|(class, sums)| UsageLine::Size(class, sums)).collect()
        }
    })
}

fn admits(SizeQuery { filter, groups, .. }: &SizeQuery, job: &Job) -> bool {
    let names = |named: &JobRef| match named {
        JobRef::Id(id) => [job.id, job.family()].contains(id),
        JobRef::Component(leader, offset) => {
            job.component.is_some_and(|it| (it.leader, it.offset) == (*leader, *offset))
        }
        JobRef::Tasks(id, indexes) => {
            job.family() == *id && job.array_index().is_some_and(|it| indexes.contains(it))
        }
    };
    filter.admits(job)
        && (filter.jobs.is_empty() || filter.jobs.iter().any(names))
        && (groups.is_empty() || groups.contains(&job.owner.gid))
}

/// A line for each account that the lines name, and for each above those.
fn accounts_above(lines: &[UsageLine], tree: &Tree, sight: &Sight) -> Vec<UsageLine> {
    let root = AccountName::from(DEFAULT_ACCOUNT);
    let mut parents = BTreeMap::new();
    for line in lines {
        let mut next = match line {
            UsageLine::Charge(chargee, _) => Some(chargee.account.clone()),
            UsageLine::Size(class, _) => Some(class.account.clone()),
            _ => None,
        };
        while let Some(name) = next.filter(|name| !parents.contains_key(name)) {
            let own = tree.associations.get(&AssociationKey::of_account(name.clone()));
            next = own.and_then(|own| own.parent.clone()).or_else(|| (name != root).then(|| root.clone()));
            parents.insert(name, next.clone());
        }
    }
    let line =
        |(name, parent)| UsageLine::Account { is_whole: sight.sees_usage(Some(&name), None), name, parent };
    parents.into_iter().map(line).collect()
}
