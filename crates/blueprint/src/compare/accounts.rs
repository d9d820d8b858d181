//! What a file would do to the accounts, in a blueprint's words.

use std::collections::BTreeMap;
use std::time::Duration;

use drover_model::accounting::{
    Account, Association, CountLimit, Qos, QosGrant, Shares, Tree, TresLimit, User,
};
use drover_model::{Item, MiB, Tres, TresCounts};
use drover_slurm::sacctmgr::objections;

use super::describe::{NONE, duration, list, word};
use super::{Change, Difference, Plan, changed_entries};
use crate::account_limits::{self, Kind};
use crate::yaml::accounting::{LEVELS, PREEMPT_MODES, QOS_FLAGS};

/// Only what is set.
type Values = BTreeMap<String, String>;

impl Plan {
    /// `before` and `after` hold the records that would change, as they are and as they would be.
    pub fn add_accounts(&mut self, before: &Tree, after: &Tree) {
        let (mut old, new) = (described(before), described(after));
        for (subject, values) in new {
            let difference = match old.remove(&subject) {
                Some(before) => changed_entries([before, values]),
                None => Some(Difference::Added(values.into_iter().collect())),
            };
            self.changes.extend(difference.map(|difference| Change { subject, difference }));
        }
        let removed = |(subject, values): (_, Values)| Change {
            subject,
            difference: Difference::Removed(values.into_iter().collect()),
        };
        self.changes.extend(old.into_iter().map(removed));
    }
}

/// An account and its own association are one subject.
fn described(tree: &Tree) -> BTreeMap<String, Values> {
    let mut all = BTreeMap::<_, Values>::new();
    for item in tree.items(&Default::default()) {
        let (subject, values) = match &item {
            Item::Account(it) => (format!("account {}", it.name), account(it)),
            Item::Association(it) => (objections::association(&it.key), association(it)),
            Item::Qos(it) => (format!("QOS {}", it.name), qos(it)),
            Item::User(it) => (format!("user {}", it.name), user(it)),
            _ => continue,
        };
        all.entry(subject).or_default().extend(values);
    }
    all
}

fn set<const N: usize>(values: [(&str, Option<String>); N]) -> Values {
    let set = values.into_iter().filter_map(|(key, value)| Some((key.to_owned(), value?)));
    set.filter(|(_, value)| value != NONE).collect()
}

fn text(value: Option<impl ToString>) -> Option<String> {
    value.map(|value| value.to_string())
}

fn account(it: &Account) -> Values {
    let unless_name = |text: &String| Some(text.clone()).filter(|text| text != it.name.as_str());
    set([
        ("description", unless_name(&it.description)),
        ("organization", unless_name(&it.organization)),
        ("coordinators", Some(list(&it.coordinators))),
        ("users_coordinate", text(it.users_coordinate.then_some(true))),
    ])
}

fn user(it: &User) -> Values {
    set([
        ("admin_level", Some(word(LEVELS, &it.level))),
        ("default_account", text(it.default_account.as_ref())),
        ("wckeys", Some(list(it.wckeys.keys()))),
        ("default_wckey", it.default_wckey.clone()),
    ])
}

fn association(it: &Association) -> Values {
    let qos = match &it.qos {
        QosGrant::Exactly(names) => list(names),
        QosGrant::Inherited { added, removed } => {
            list(added.iter().map(|it| format!("+{it}")).chain(removed.iter().map(|it| format!("-{it}"))))
        }
    };
    let shares = match it.shares {
        Shares::Count(count) => count.to_string(),
        Shares::Parent => "parent".into(),
    };
    let mut values = set([
        ("parent", text(it.parent.as_ref().filter(|_| it.key.user.is_none()))),
        ("shares", Some(shares)),
        ("priority", text(it.priority)),
        ("qos", Some(qos)),
        ("default_qos", text(it.default_qos.as_ref())),
        ("comment", it.comment.clone()),
    ]);
    values.extend(limits(false, |kind| it.count_limit(kind), |kind| it.tres_limit(kind)));
    values
}

fn qos(it: &Qos) -> Values {
    let mut values = set([
        ("description", Some(it.description.clone()).filter(|text| text != it.name.as_str())),
        ("priority", text(Some(it.priority))),
        ("flags", Some(list(it.flags.iter().map(|flag| word(QOS_FLAGS, flag))))),
        ("preempts", Some(list(&it.preempts))),
        ("preempts_within", text(it.preempts_within.then_some(true))),
        ("preempt_mode", it.preempt_mode.map(|mode| word(PREEMPT_MODES, &mode))),
        ("grace_time", Some(it.grace_time).filter(|time| !time.is_zero()).map(duration)),
        ("preempt_exempt_time", it.preempt_exempt_time.map(duration)),
        ("usage_factor", text(Some(it.usage_factor))),
        ("limit_factor", text(it.limit_factor)),
        ("usage_threshold", text(it.usage_threshold)),
    ]);
    values.extend(limits(true, |kind| it.count_limit(kind), |kind| it.tres_limit(kind)));
    values
}

fn limits<'a>(
    of_qos: bool,
    count: impl Fn(CountLimit) -> Option<u32>,
    resources: impl Fn(TresLimit) -> Option<&'a TresCounts>,
) -> Values {
    let mut values = Values::new();
    for section in account_limits::sections(of_qos) {
        for key in section.keys(of_qos) {
            let path = format!("{}.{}", section.name, key.name);
            match key.kind {
                Kind::Count(kind) => values.extend(text(count(kind)).map(|it| (path, it))),
                Kind::Time(kind) => {
                    values.extend(
                        count(kind).map(|it| (path, duration(Duration::from_secs(u64::from(it) * 60)))),
                    );
                }
                Kind::Resources(kind) => {
                    for (tres, &amount) in resources(kind).into_iter().flat_map(|it| &it.0) {
                        let amount =
                            if *tres == Tres::Memory { MiB(amount).to_string() } else { amount.to_string() };
                        values.insert(format!("{path}.{tres}"), amount);
                    }
                }
            }
        }
    }
    values
}
