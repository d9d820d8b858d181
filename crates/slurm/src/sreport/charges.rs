//! The reports that put usage down to accounts, users, qualities of service and WCKeys.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use drover_model::{AccountName, Chargee, DEFAULT_QOS, Tres, TresCounts, UsageLine};

use super::catalogue::Kind;
use super::conditions::{Key, admits};
use super::fields::Field;
use super::report::Value;
use super::{Report, Surroundings};

/// The accounts that an answer names, each with its parent and whether all its usage is shown.
pub struct Accounts<'a>(BTreeMap<&'a AccountName, (Option<&'a AccountName>, bool)>);

impl<'a> Accounts<'a> {
    pub fn of(lines: &'a [UsageLine]) -> Self {
        let account = |line: &'a UsageLine| match line {
            UsageLine::Account { name, parent, is_whole } => Some((name, (parent.as_ref(), *is_whole))),
            _ => None,
        };
        Self(lines.iter().filter_map(account).collect())
    }

    /// From the root down to the account.
    pub fn path(&self, account: &'a AccountName) -> Vec<&'a AccountName> {
        let upwards = std::iter::successors(Some(account), |name| self.0.get(name)?.0);
        let mut path = Vec::from_iter(upwards.take(self.0.len().max(1)));
        path.reverse();
        path
    }

    fn is_whole(&self, account: &AccountName) -> bool {
        self.0.get(account).is_some_and(|(_, is_whole)| *is_whole)
    }
}

#[derive(Default)]
pub struct Line<'a> {
    account: String,
    user: Option<&'a str>,
    qos: Option<&'a str>,
    wckey: Option<&'a str>,
    used: TresCounts,
}

impl Line<'_> {
    pub fn value(
        &self,
        field: Field,
        tres: &Tres,
        whole: &TresCounts,
        surroundings: &Surroundings,
    ) -> Option<Value> {
        match field {
            Field::Account => Some(Value::text(&self.account)),
            Field::Energy => Some(Value::Amount(self.used.of(&Tres::Energy), whole.of(&Tres::Energy))),
            Field::Login => self.user.map(Value::text),
            Field::Proper => self.user.and_then(surroundings.proper_name).map(Value::text),
            Field::Qos => self.qos.map(Value::text),
            Field::Used => Some(Value::Amount(self.used.of(tres), whole.of(tres))),
            Field::Wckey => self.wckey.map(Value::text),
            _ => None,
        }
    }
}

type Charge<'a> = (&'a Chargee, &'a TresCounts);

fn add(sum: &mut TresCounts, counts: &TresCounts) {
    counts.0.iter().for_each(|(tres, count)| sum.add(tres.clone(), *count));
}

fn user_of(chargee: &Chargee) -> Option<&str> {
    chargee.user.as_ref().map(|user| user.as_str())
}

/// Those that are ranked go by `rank`.
pub fn lines<'a>(report: &Report, answer: &'a [UsageLine], rank: &Tres) -> Vec<Line<'a>> {
    let conditions = &report.conditions;
    let charges = answer.iter().filter_map(|line| match line {
        UsageLine::Charge(chargee, counts) => Some((chargee, counts)),
        _ => None,
    });
    let charges = charges.filter(|(it, _)| {
        admits(&conditions.users, user_of(it))
            && admits(&conditions.qos, Some(it.qos.as_str()))
            && admits(&conditions.wckeys, it.wckey.as_deref())
    });
    let mut lines = match report.kind() {
        Kind::AccountByUser | Kind::AccountByQos => {
            return by_account(report, &Accounts::of(answer), charges);
        }
        Kind::WckeyByUser => return by_wckey(charges),
        _ => by_user(report, charges),
    };
    if !report.session.sorts_by_name {
        lines.sort_by_key(|line| Reverse(line.used.of(rank)));
    }
    if report.kind() == Kind::TopUsers {
        lines.truncate(report.top_count() as usize);
    }
    lines
}

/// Each account comes before its users, and those before the accounts beneath it.
fn by_account<'a>(
    report: &Report,
    accounts: &Accounts<'a>,
    charges: impl Iterator<Item = Charge<'a>>,
) -> Vec<Line<'a>> {
    let (conditions, by_qos) = (&report.conditions, report.kind() == Kind::AccountByQos);
    // A user's own lines stand alone when users are named.
    let has_sums = by_qos || conditions.users.is_empty();
    let mut lines = BTreeMap::<_, Line>::new();
    for (chargee, counts) in charges {
        let path = accounts.path(&chargee.account);
        let is_named =
            |name: &&AccountName| conditions.accounts.is_empty() || conditions.accounts.contains(name);
        let Some(top) = path.iter().position(is_named) else { continue };
        let qos = by_qos.then(|| chargee.qos.as_str());
        let mut depth = 0;
        let mut charge = |end: usize, user: Option<&'a str>| {
            let indent = " ".repeat(if conditions.has(Key::Tree) { depth } else { 0 });
            let line = || Line { account: format!("{indent}{}", path[end]), user, qos, ..Line::default() };
            let order = (path[..=end].to_vec(), user, qos.filter(|qos| *qos != DEFAULT_QOS));
            add(&mut lines.entry(order).or_insert_with(line).used, counts);
            depth += 1;
        };
        (top..path.len())
            .filter(|end| has_sums && accounts.is_whole(path[*end]))
            .for_each(|end| charge(end, None));
        if let Some(user) = user_of(chargee).filter(|_| !by_qos) {
            charge(path.len() - 1, Some(user));
        }
    }
    lines.into_values().collect()
}

fn by_wckey<'a>(charges: impl Iterator<Item = Charge<'a>>) -> Vec<Line<'a>> {
    let mut lines = BTreeMap::<_, Line>::new();
    for (chargee, counts) in charges.filter(|(it, _)| it.wckey.is_some() && it.user.is_some()) {
        let wckey = chargee.wckey.as_deref();
        for user in [None, user_of(chargee)] {
            add(
                &mut lines
                    .entry((wckey, user))
                    .or_insert_with(|| Line { wckey, user, ..Line::default() })
                    .used,
                counts,
            );
        }
    }
    lines.into_values().collect()
}

/// In the order of their names.
fn by_user<'a>(report: &Report, charges: impl Iterator<Item = Charge<'a>>) -> Vec<Line<'a>> {
    let (conditions, by_wckey) = (&report.conditions, report.kind() == Kind::UserByWckey);
    let mut lines = BTreeMap::<_, (BTreeSet<&str>, TresCounts)>::new();
    for (chargee, counts) in charges {
        let is_wanted = conditions.accounts.is_empty() || conditions.accounts.contains(&chargee.account);
        let (account, wckey) = (chargee.account.as_str(), chargee.wckey.as_deref().filter(|_| by_wckey));
        if is_wanted && chargee.user.is_some() && wckey.is_some() == by_wckey {
            let apart = (!by_wckey && !conditions.has(Key::Group)).then_some(account);
            let (accounts, used) = lines.entry((user_of(chargee), apart, wckey)).or_default();
            accounts.extend((!by_wckey).then_some(account));
            add(used, counts);
        }
    }
    let line = |((user, _, wckey), (accounts, used)): (_, (BTreeSet<&str>, _))| Line {
        account: Vec::from_iter(accounts).join(", "),
        user,
        qos: None,
        wckey,
        used,
    };
    lines.into_iter().map(line).collect()
}
