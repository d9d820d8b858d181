//! The reports of jobs by their size.

use std::collections::{BTreeMap, BTreeSet};

use drover_model::{AccountName, SizeClass, Tres, UsageLine};

use super::Report;
use super::amounts::percent;
use super::catalogue::Kind;
use super::charges::Accounts;
use super::conditions::{Grouping, Key, admits};
use super::fields::{Field, Heading};
use super::report::{Sheet, Value};
use crate::table::Cell;

const DEFAULT_BOUNDS: [u32; 4] = [50, 250, 500, 1000];

/// The account and the WCKey of the row that a class of jobs counts in, if it counts.
fn row_of<'a>(
    report: &Report,
    accounts: &Accounts<'a>,
    class: &'a SizeClass,
) -> Option<(Option<&'a str>, Option<&'a str>)> {
    let (conditions, wckey) = (&report.conditions, class.wckey.as_deref());
    let path =
        if conditions.has(Key::FlatView) { vec![&class.account] } else { accounts.path(&class.account) };
    let is_named = |name: &&AccountName| conditions.accounts.contains(name);
    let top = if conditions.accounts.is_empty() { 0 } else { path.iter().rposition(is_named)? };
    let is_lower = conditions.has(Key::AcctAsParent) && !conditions.has(Key::FlatView);
    let account = path.get(top + usize::from(is_lower))?.as_str();
    match report.kind() {
        _ if !admits(&conditions.wckeys, wckey) => None,
        Kind::SizesByWckey => Some((None, Some(wckey?))),
        Kind::SizesByBoth => Some((Some(account), Some(wckey.unwrap_or("*")))),
        _ => Some((Some(account), None)),
    }
}

pub fn fill(report: &Report, cluster: &str, answer: &[UsageLine], sheet: &mut Sheet) {
    let (accounts, counts_jobs) = (Accounts::of(answer), report.conditions.has(Key::PrintJobCount));
    let classes = answer.iter().filter_map(|line| match line {
        UsageLine::Size(class, sums) => Some((
            row_of(report, &accounts, class)?,
            class.cpus,
            if counts_jobs { sums.jobs } else { sums.used },
        )),
        _ => None,
    });
    let classes = Vec::from_iter(classes);
    let groups = groups(report, classes.iter().map(|(_, cpus, _)| *cpus));
    let mut rows = BTreeMap::<_, Vec<u64>>::new();
    for (row, cpus, amount) in classes {
        let column = groups.partition_point(|(least, _)| *least <= cpus).saturating_sub(1);
        let sum = &mut rows.entry(row).or_insert_with(|| vec![0; groups.len()])[column];
        *sum = sum.saturating_add(amount);
    }
    let width = if report.session.unit.is_double() { 20 } else { 13 };
    let headings = groups.into_iter().map(|(_, text)| (text, width));
    let headings = headings.chain([("Total Count".into(), 11), ("% of cluster".into(), 12)]);
    sheet.headings.extend(headings.map(|(text, width)| Heading { text, width: Some(width) }));

    let total = |amounts: &Vec<u64>| amounts.iter().copied().fold(0, u64::saturating_add);
    let whole = rows.values().map(total).fold(0, u64::saturating_add);
    for ((account, wckey), amounts) in rows {
        let mut row = report.row(cluster, &Tres::Cpu, |field| match (field, account) {
            (Field::Account, Some(_)) => {
                Some(Value::text(Vec::from_iter(account.into_iter().chain(wckey)).join(":")))
            }
            (Field::Wckey, _) => wckey.map(Value::text),
            _ => None,
        });
        let sum = total(&amounts);
        let value =
            |amount| if counts_jobs { Value::Cell(Cell::whole(amount)) } else { Value::Amount(amount, sum) };
        row.extend(amounts.into_iter().chain([sum]).map(value));
        row.push(Value::Cell(Cell::Whole(percent(sum, whole))));
        sheet.rows.push(row);
    }
}

/// Each column's least size and its heading.
fn groups(report: &Report, sizes: impl Iterator<Item = u32>) -> Vec<(u32, String)> {
    let is_cpus = match &report.session.resources {
        Some(super::session::Resources::Named(named)) => *named == [Tres::Cpu],
        _ => true,
    };
    let noun = if is_cpus { "CPUs" } else { "TRES" };
    let bounds = match &report.conditions.grouping {
        Some(Grouping::Individual) => {
            return BTreeSet::from_iter(sizes)
                .into_iter()
                .map(|size| (size, format!("{size} {noun}")))
                .collect();
        }
        Some(Grouping::From(bounds)) => &bounds[..],
        None => &DEFAULT_BOUNDS,
    };
    let group = |(index, least): (usize, u32)| match bounds.get(index) {
        Some(next) => (least, format!("{least}-{} {noun}", next - 1)),
        None => (least, format!(">= {least} {noun}")),
    };
    [0].into_iter().chain(bounds.iter().copied()).enumerate().map(group).collect()
}
