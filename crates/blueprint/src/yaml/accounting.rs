//! A blueprint's `accounting`: accounts, their users, and the qualities of service.

use std::collections::{BTreeMap, BTreeSet};

use drover_model::accounting::{
    AccountSettings, Actor, AdminLevel, AssociationSetting, Change, Declaration, Declared, Entry, Limit,
    ListEdit, Objection, PreemptMode, QosFlag, QosSetting, Shares, Tree, UserSettings,
};
use drover_model::{
    AccountName, DEFAULT_ACCOUNT, Partition, Policy, QosName, Real, TimeLimit, Tres, UserName,
};
use drover_slurm::conf::value::one_of;
use drover_slurm::conf::{Findings, Place, policy};
use drover_slurm::sacctmgr::objections::explanation;

use super::reference;
use super::scalar::{boolean, duration, minutes, number, size};
use super::tree::{Field, Record};
use crate::account_limits::{self, Kind};

pub const LEVELS: &[(&str, AdminLevel)] = &[
    ("none", AdminLevel::None),
    ("operator", AdminLevel::Operator),
    ("administrator", AdminLevel::Administrator),
];

pub const PREEMPT_MODES: &[(&str, PreemptMode)] =
    &[("cancel", PreemptMode::Cancel), ("requeue", PreemptMode::Requeue), ("suspend", PreemptMode::Suspend)];

pub const QOS_FLAGS: &[(&str, QosFlag)] = &[
    ("deny_on_limit", QosFlag::DenyOnLimit),
    ("enforce_usage_threshold", QosFlag::EnforceUsageThreshold),
    ("no_decay", QosFlag::NoDecay),
    ("no_reserve", QosFlag::NoReserve),
    ("over_partition_qos", QosFlag::OverPartQos),
    ("partition_max_nodes", QosFlag::PartitionMaxNodes),
    ("partition_min_nodes", QosFlag::PartitionMinNodes),
    ("partition_time_limit", QosFlag::PartitionTimeLimit),
    ("relative", QosFlag::Relative),
    ("requires_reservation", QosFlag::RequiresReservation),
    ("usage_factor_safe", QosFlag::UsageFactorSafe),
];

/// Each record, with where the file has it.
type Placed<'a> = Vec<(&'a Place, Declared)>;

/// The section stands alone: whatever it refers to, it declares.
pub fn read(field: Field, partitions: &[Partition], policy: &Policy, findings: &mut Findings) -> Declaration {
    let (problems, partitions) =
        (findings.problems.len(), partitions.iter().map(|it| it.name.as_str()).collect());
    let mut records = Placed::new();
    let has_blank = field.record(findings, |record| {
        for entry in entries(record, "qos") {
            let settings = entry.record(record.findings, qos).unwrap_or_default();
            records.push((entry.place, Declared::Qos(entry.key.to_lowercase().into(), settings)));
        }
        let mut beneath = Placed::new();
        for entry in entries(record, "accounts") {
            entry.record(record.findings, |record| {
                account(entry, record, &partitions, &mut records, &mut beneath)
            });
        }
        sort_parents_first(&mut records);
        records.append(&mut beneath);
        for entry in entries(record, "users") {
            records.extend(entry.record(record.findings, |record| (entry.place, user(entry.key, record))));
        }
        ["qos", "accounts", "users"].into_iter().any(|key| record.has_blank(key))
    });
    // What could not be read would be missed by whatever refers to it.
    if findings.problems.len() == problems && has_blank == Some(false) {
        check(field.place, &records, policy, findings);
    }
    Declaration { entries: records.into_iter().map(|(_, record)| Entry { line: 0, record }).collect() }
}

fn entries<'a>(record: &mut Record<'a, '_>, key: &'static str) -> Vec<Field<'a>> {
    record.field(key).and_then(|field| field.entries(record.findings)).unwrap_or_default()
}

/// Tries the records on a new cluster.
fn check(section: &Place, records: &Placed, policy: &Policy, findings: &mut Findings) {
    // Each entry's number stands in for its line.
    let entries =
        records.iter().zip(1..).map(|((_, record), line)| Entry { line, record: record.clone() }).collect();
    let change = Change::Declare { declaration: Declaration { entries }, is_clean: false };
    let actor = Actor { name: None, level: AdminLevel::Administrator };
    match Tree::default().draft(actor, policy.tracked_tres(), &change) {
        Ok(_) => {}
        Err(Objection::AtLine(number, objection)) => {
            let place = records.get(number as usize - 1).map_or(section, |(place, _)| place);
            let is_declared =
                |name| records.iter().any(|(_, it)| matches!(it, Declared::Account(its, _) if its == name));
            let objection = match &*objection {
                Objection::UnknownParent(name) if is_declared(name) => Objection::ParentLoop(name.clone()),
                other => other.clone(),
            };
            findings.problem(place, explanation(&objection));
        }
        Err(objection) => findings.problem(section, explanation(&objection)),
    }
}

/// Otherwise keeps the file's order.
fn sort_parents_first(records: &mut Placed) {
    let parents = BTreeMap::from_iter(records.iter().filter_map(|(_, record)| match record {
        Declared::Account(name, settings) => Some((name.clone(), settings.parent.clone()?)),
        _ => None,
    }));
    records.sort_by_cached_key(|(_, record)| match record {
        Declared::Account(name, _) => std::iter::successors(Some(name), |name| parents.get(*name))
            .take(drover_model::limits::MAX_ACCOUNT_DEPTH + 1)
            .count(),
        _ => 0,
    });
}

fn lower<T: From<String>>(text: &str) -> Result<T, String> {
    Ok(text.to_lowercase().into())
}

fn account<'a>(
    entry: Field<'a>,
    record: &mut Record<'a, '_>,
    partitions: &BTreeSet<&str>,
    accounts: &mut Placed<'a>,
    beneath: &mut Placed<'a>,
) {
    let name = AccountName::from(entry.key.to_lowercase());
    let implied_parent = (name.as_str() != DEFAULT_ACCOUNT).then(|| DEFAULT_ACCOUNT.into());
    let settings = AccountSettings {
        parent: record.get("parent", lower).or(implied_parent),
        description: record.get("description", lower),
        organization: record.get("organization", lower),
        users_coordinate: record.get("users_coordinate", boolean),
        association: association(record),
    };
    accounts.push((entry.place, Declared::Account(name.clone(), settings)));
    let coordinators = record.list("coordinators", |text| Ok(UserName::from(text))).unwrap_or_default();
    beneath.extend(
        coordinators.into_iter().map(|user| (entry.place, Declared::Coordinator(user, name.clone()))),
    );
    let Some(users) = record.field("users") else { return };
    let mut join =
        |place: &'a Place, user: &str, partition: Option<&str>, association: &[AssociationSetting]| {
            let settings = UserSettings { association: association.into(), ..UserSettings::default() };
            let (user, account, partition) = (user.into(), name.clone(), partition.map(Into::into));
            beneath
                .push((place, Declared::Member { user, account, partition, settings, wckeys: Vec::new() }));
        };
    if !users.is_mapping() && !users.is_empty() {
        return users
            .read_list(Ok, record.findings)
            .into_iter()
            .for_each(|user| join(users.place, user, None, &[]));
    }
    for user in Some(users)
        .filter(|it| it.is_mapping())
        .and_then(|it| it.entries(record.findings))
        .unwrap_or_default()
    {
        user.record(record.findings, |record| {
            let association = association(record);
            match record.list("partitions", |text| reference(text, "partition", Some(partitions))) {
                Some(_) if record.field("partitions").is_some_and(Field::is_empty) => {
                    record.problem("partitions", "name at least one partition, or remove `partitions`");
                }
                Some(names) => {
                    names.into_iter().for_each(|it| join(user.place, user.key, Some(it), &association))
                }
                None => join(user.place, user.key, None, &association),
            }
        });
    }
}

fn user(name: &str, record: &mut Record) -> Declared {
    let settings = UserSettings {
        level: record.get("admin_level", |text| one_of(text, LEVELS)),
        default_account: record.get("default_account", lower),
        default_wckey: record.get("default_wckey", lower),
        association: Vec::new(),
    };
    Declared::User(name.into(), settings, record.list("wckeys", lower).unwrap_or_default())
}

fn association(record: &mut Record) -> Vec<AssociationSetting> {
    let shares = |text: &str| match text.eq_ignore_ascii_case("parent") {
        true => Ok(Shares::Parent),
        false => number(0, i32::MAX as u32 - 1)(text)
            .map(Shares::Count)
            .map_err(|why| why + "; `parent` will also do"),
    };
    let own = [
        record.get("shares", shares).map(AssociationSetting::Shares),
        record.get("priority", number(0, u32::MAX)).map(|it| AssociationSetting::Priority(Some(it))),
        qos_names(record, "qos").map(AssociationSetting::Qos),
        record.get("default_qos", lower).map(|it| AssociationSetting::DefaultQos(Some(it))),
        record.get("comment", lower).map(|it| AssociationSetting::Comment(Some(it))),
    ];
    own.into_iter()
        .flatten()
        .chain(limits(record, false).into_iter().map(AssociationSetting::Limit))
        .collect()
}

/// `[a, b]` for exactly those, or `[+a, -b]` for changes to what is inherited.
fn qos_names(record: &mut Record, key: &'static str) -> Option<ListEdit<QosName>> {
    let names: Vec<String> = record.list(key, lower)?;
    let signed =
        |sign| BTreeSet::from_iter(names.iter().filter_map(|it| it.strip_prefix(sign)).map(QosName::from));
    let (added, removed) = (signed('+'), signed('-'));
    match added.len() + removed.len() {
        0 => Some(ListEdit::Exactly(names.into_iter().map(Into::into).collect())),
        count if count == names.len() => Some(ListEdit::Adjust { added, removed }),
        _ => {
            record.problem(key, "give every name a + or a -, or none");
            None
        }
    }
}

fn qos(record: &mut Record) -> Vec<QosSetting> {
    let factor = |text: &str| {
        let factor = text.parse::<f64>().ok().filter(|it| it.is_finite() && *it >= 0.0).map(Real::from);
        factor.ok_or_else(|| format!("expected a number that is not negative, not `{text}`"))
    };
    let flags = record.list("flags", |text| one_of(text, QOS_FLAGS));
    let own = [
        record.get("description", lower).map(QosSetting::Description),
        record.get("priority", number(0, u32::MAX)).map(QosSetting::Priority),
        flags.map(|flags| QosSetting::Flags(ListEdit::Exactly(flags.into_iter().collect()))),
        qos_names(record, "preempts").map(QosSetting::Preempts),
        Some(QosSetting::PreemptMode {
            within: record.get("preempts_within", boolean) == Some(true),
            mode: record.get("preempt_mode", |text| one_of(text, PREEMPT_MODES)),
        }),
        record.get("grace_time", duration).map(QosSetting::GraceTime),
        record.get("preempt_exempt_time", duration).map(|it| QosSetting::PreemptExemptTime(Some(it))),
        record.get("usage_factor", factor).map(QosSetting::UsageFactor),
        record.get("limit_factor", factor).map(|it| QosSetting::LimitFactor(Some(it))),
        record.get("usage_threshold", factor).map(|it| QosSetting::UsageThreshold(Some(it))),
    ];
    own.into_iter().flatten().chain(limits(record, true).into_iter().map(QosSetting::Limit)).collect()
}

fn limits(record: &mut Record, of_qos: bool) -> Vec<Limit> {
    let time = |text| {
        minutes(text).map(|limit| if let TimeLimit::Minutes(count) = limit { Some(count) } else { None })
    };
    let mut limits = Vec::new();
    for section in account_limits::sections(of_qos) {
        record.nested(section.name, |record| {
            for key in section.keys(of_qos) {
                limits.extend(match key.kind {
                    Kind::Count(kind) => {
                        record.get(key.name, number(0, u32::MAX)).map(|it| Limit::Count(kind, Some(it)))
                    }
                    Kind::Time(kind) => record.get(key.name, time).map(|it| Limit::Count(kind, it)),
                    Kind::Resources(kind) => {
                        let amounts = entries(record, key.name)
                            .into_iter()
                            .filter_map(|it| amount(it, record.findings));
                        Some(BTreeMap::from_iter(amounts))
                            .filter(|it| !it.is_empty())
                            .map(|it| Limit::Tres(kind, it))
                    }
                });
            }
        });
    }
    limits
}

fn amount(entry: Field, findings: &mut Findings) -> Option<(Tres, Option<u64>)> {
    let tres = findings.check(entry.place, policy::tres(entry.key))?;
    let count = |text: &str| match tres {
        Tres::Memory => size(text).map(|size| size.0),
        _ => text.parse().map_err(|_| format!("expected a whole number, not `{text}`")),
    };
    entry.read(count, findings).map(|count| (tres, Some(count)))
}
