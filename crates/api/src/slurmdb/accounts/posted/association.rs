//! An association, as a request gives it.

use drover_model::AccountName;
use drover_model::accounting::{AssociationSetting, CountLimit, Limit, TresLimit};
use serde_json::Value;

use super::people::Flags;
use super::values::{Count, GivenTres, Names, name, shares, tres_limits};
use crate::form::{Form, Inputs};
use crate::slurmdb::accounts::limits::{ASSOCIATION_COUNTS, ASSOCIATION_TRES, Place};

/// What identifies one.
#[derive(Default)]
pub struct Key {
    pub account: Option<AccountName>,
    pub cluster: String,
    pub partition: String,
    pub user: String,
    /// It counts only where no account is named, since another cluster's ids are not this one's.
    pub id: u32,
}

impl Form for Key {
    const NAME: &'static str = "assoc_short_req";

    fn inputs(f: &mut Inputs<Self>) {
        f.take("account", "Its account", |it, account| it.account = name(account));
        f.take("cluster", "This cluster", |it, cluster| it.cluster = cluster);
        f.take("partition", "The partition that it is for", |it, partition| it.partition = partition);
        f.take("user", "Its user; none for an account's own", |it, user| it.user = user);
        let about = "Its number, if no account is named";
        f.custom("id", about, &<Value as crate::form::Parse>::schema, &|it, value, at| {
            // In v0.0.40 a whole record has the brief one here.
            it.id = crate::form::Parse::parse(value.get("id").unwrap_or(value), at).or_else(|fault| {
                if value.is_object() && value["id"].is_null() { Ok(0) } else { Err(fault) }
            })?;
            Ok(())
        });
    }
}

#[derive(Default)]
pub struct PostedAssociation {
    pub key: Key,
    pub parent: Option<AccountName>,
    pub is_default: bool,
    /// It has the `lineage` that a GET gave it, and so has inherited values among its own.
    pub is_echo: bool,
    pub flags: Flags,
    pub settings: Vec<AssociationSetting>,
}

pub fn association_limits<T>(
    f: &mut Inputs<T>,
    counts: &[Place<CountLimit>],
    resources: &[Place<TresLimit>],
    settings: fn(&mut T) -> &mut Vec<AssociationSetting>,
) {
    for &(path, kind, about) in counts {
        f.take(path, about, |it, Count(count)| {
            settings(it).extend(count.map(|count| AssociationSetting::Limit(Limit::Count(kind, count))))
        });
    }
    for &(path, kind, about) in resources {
        f.take(path, about, |it, given| {
            tres_limits(given)
                .map(|limits| settings(it).push(AssociationSetting::Limit(Limit::Tres(kind, limits))))
        });
    }
}

impl Form for PostedAssociation {
    const NAME: &'static str = "assoc_req";

    fn inputs(f: &mut Inputs<Self>) {
        use AssociationSetting::*;
        f.flatten(|it| &mut it.key);
        f.flatten(|it| &mut it.flags);
        f.read_only("accounting");
        f.take("comment", "Any text", |it, text: String| {
            it.settings.push(Comment(Some(text).filter(|text| !text.is_empty())))
        });
        f.take("default/qos", "The QOS of a job that names none", |it, qos| {
            it.settings.push(DefaultQos(name(qos)))
        });
        association_limits(f, &ASSOCIATION_COUNTS, &ASSOCIATION_TRES, |it| &mut it.settings);
        let why = "an association has no such limit; use max/tres/group/active";
        f.refuse::<Vec<GivenTres>>("max/tres/minutes/total", why);
        f.take("is_default", "Make this its user's default account", |it, is_so| it.is_default = is_so);
        f.take("lineage", "With one, values that it would inherit stay inherited", |it, path: String| {
            it.is_echo = !path.is_empty()
        });
        f.take("parent_account", "For an account's own, the account above", |it, parent| {
            it.parent = name(parent)
        });
        f.take("priority", "What it adds to its jobs' priority", |it, Count(priority)| {
            it.settings.extend(priority.map(Priority))
        });
        f.take("qos", "The QOS that it may use; `[\"\"]` for its parent's", |it, Names(edit)| {
            it.settings.extend(edit.map(Qos))
        });
        f.take("shares_raw", "Its shares; 2147483647 stands for `parent`", |it, count| {
            shares(count).map(|shares| it.settings.extend(shares.map(Shares)))
        });
    }
}
