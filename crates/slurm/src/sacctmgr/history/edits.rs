//! A change to one record of the accounts, in the words of `show transactions`.

use std::fmt::Display;
use std::sync::Arc;

use drover_model::accounting::{
    Account, Association, CountLimits, GroupLimits, JobLimits, Qos, QosGrant, Shares, User,
};
use drover_model::{Edit, Revision, TresCounts};

use super::resources;
use crate::display::comma_list;

/// Slurm's name and number for it.
type Action = (&'static str, u32);

/// For each kind of record: to add, to modify and to remove one.
const ACCOUNTS: [Action; 3] = [("Add Accounts", 1402), ("Modify Accounts", 1428), ("Remove Accounts", 1435)];
const ASSOCIATIONS: [Action; 3] =
    [("Add Associations", 1404), ("Modify Associations", 1429), ("Remove Associations", 1437)];
const QOS: [Action; 3] = [("Add QOS", 1447), ("Modify QOS", 1451), ("Remove QOS", 1450)];
const USERS: [Action; 3] = [("Add Users", 1406), ("Modify Users", 1431), ("Remove Users", 1439)];
/// To remove and to add one.
const COORDINATORS: [Action; 2] = [("Remove Account Coords", 1436), ("Add Account Coord", 1403)];
const WCKEYS: [Action; 2] = [("Remove WCKeys", 1455), ("Add WCKeys", 1452)];

pub fn action_names() -> impl Iterator<Item = &'static str> {
    let members = [COORDINATORS, WCKEYS].into_iter().flatten();
    [ACCOUNTS, ASSOCIATIONS, QOS, USERS].into_iter().flatten().chain(members).map(|(name, _)| name)
}

pub fn action(edit: &Edit) -> Action {
    fn verb<T>(revision: &Revision<T>) -> usize {
        match revision {
            Revision::Added(_) => 0,
            Revision::Modified { .. } => 1,
            Revision::Removed(_) => 2,
        }
    }
    match edit {
        Edit::Account(it) => ACCOUNTS[verb(it)],
        Edit::Association(it) => ASSOCIATIONS[verb(it)],
        Edit::Qos(it) => QOS[verb(it)],
        Edit::User(it) => USERS[verb(it)],
        Edit::Coordinator { is_added, .. } => COORDINATORS[usize::from(*is_added)],
        Edit::Wckey { is_added, .. } => WCKEYS[usize::from(*is_added)],
    }
}

/// Which record it changed.
pub fn target(edit: &Edit) -> String {
    fn named<T>(revision: &Revision<T>, name: &dyn Display) -> String {
        match revision {
            Revision::Added(_) => name.to_string(),
            Revision::Modified { .. } => format!("(name='{name}')"),
            Revision::Removed(_) => format!("name in('{name}')"),
        }
    }
    match edit {
        Edit::Account(it) => named(it, &it.record().name),
        Edit::Association(Revision::Added(it)) => format!("id_assoc={}", it.id),
        Edit::Association(it) => format!("(id_assoc={})", it.record().id),
        Edit::Qos(it) => named(it, &it.record().name),
        Edit::User(it) => named(it, &it.record().name),
        Edit::Coordinator { user, is_added: true, .. } => user.to_string(),
        Edit::Coordinator { user, account, .. } => format!("(user='{user}') && (acct='{account}')"),
        Edit::Wckey { user, wckey, .. } => format!("(wckey_name='{wckey}') && (user='{user}')"),
    }
}

/// The values that it set. One that it cleared is `NULL`.
pub fn info(edit: &Edit) -> String {
    fn changed<T>(revision: &Revision<Arc<T>>, list: fn(&mut Values, &T)) -> String {
        let values = |record: &T| {
            let mut values = Values::default();
            list(&mut values, record);
            values.0
        };
        let (old, new) = match revision {
            Revision::Added(it) | Revision::Removed(it) => (Vec::new(), values(it)),
            Revision::Modified { before, after } => (values(before), values(after)),
        };
        let differs = |(index, (_, value)): &(usize, (String, Option<String>))| {
            old.get(*index).and_then(|(_, old)| old.as_ref()) != value.as_ref()
        };
        let shown = new.into_iter().enumerate().filter(differs);
        Vec::from_iter(
            shown.map(|(_, (name, value))| format!("{name}={}", value.as_deref().unwrap_or("NULL"))),
        )
        .join(", ")
    }
    match edit {
        Edit::Account(it) => changed(it, Values::account),
        Edit::Association(it) => changed(it, Values::association),
        Edit::Qos(it) => changed(it, Values::qos),
        Edit::User(it) => changed(it, Values::user),
        Edit::Coordinator { account, is_added: true, .. } => account.to_string(),
        Edit::Coordinator { .. } | Edit::Wckey { .. } => String::new(),
    }
}

/// Every value of a record, set or not, in an order that is the same for all of its kind.
#[derive(Default)]
struct Values(Vec<(String, Option<String>)>);

impl Values {
    fn number(&mut self, name: impl Into<String>, value: Option<impl Display>) {
        self.0.push((name.into(), value.map(|value| value.to_string())));
    }

    fn text(&mut self, name: impl Into<String>, value: Option<impl Display>) {
        let value = value.map(|value| value.to_string()).filter(|text| !text.is_empty());
        self.number(name, value.map(|text| format!("'{text}'")));
    }

    fn tres(&mut self, name: impl Into<String>, counts: &TresCounts) {
        self.text(name, Some(resources(counts)));
    }

    fn counts(&mut self, prefix: &str, suffix: &str, limits: &CountLimits) {
        self.number(format!("{prefix}_jobs{suffix}"), limits.running_jobs);
        self.number(format!("{prefix}_jobs_accrue{suffix}"), limits.accruing_jobs);
        self.number(format!("{prefix}_submit_jobs{suffix}"), limits.submitted_jobs);
        self.tres(format!("{prefix}_tres{suffix}"), &limits.tres);
        self.tres(format!("{prefix}_tres_run_mins{suffix}"), &limits.tres_run_minutes);
    }

    fn limits(&mut self, group: &GroupLimits, job: &JobLimits) {
        self.counts("grp", "", &group.at_once);
        self.tres("grp_tres_mins", &group.tres_minutes);
        self.number("grp_wall", group.wall_minutes);
        self.tres("max_tres_pj", &job.tres);
        self.tres("max_tres_pn", &job.tres_per_node);
        self.tres("max_tres_mins_pj", &job.tres_minutes);
        self.number("max_wall_pj", job.wall_minutes);
        self.number("min_prio_thresh", job.min_priority_to_reserve);
    }

    fn account(&mut self, account: &Account) {
        self.text("description", Some(&account.description));
        self.text("organization", Some(&account.organization));
        self.text("flags", account.users_coordinate.then_some("UsersAreCoords"));
    }

    fn user(&mut self, user: &User) {
        self.number("admin_level", Some(user.level as u8 + 1));
        self.text("default_acct", user.default_account.as_ref());
        self.text("default_wckey", user.default_wckey.as_ref());
    }

    fn association(&mut self, it: &Association) {
        self.text("acct", Some(&it.key.account));
        self.text("user", it.key.user.as_ref());
        self.text("partition", it.key.partition.as_ref());
        self.text("parent_acct", it.parent.as_ref().filter(|_| it.key.user.is_none()));
        match it.shares {
            Shares::Count(count) => self.number("shares", Some(count)),
            Shares::Parent => self.text("shares", Some("parent")),
        }
        self.number("priority", it.priority);
        self.counts("max", "", &it.each);
        self.limits(&it.group, &it.per_job);
        let qos = match &it.qos {
            QosGrant::Exactly(names) => comma_list(names.iter().map(ToString::to_string)),
            QosGrant::Inherited { added, removed } => comma_list(
                added.iter().map(|it| format!("+{it}")).chain(removed.iter().map(|it| format!("-{it}"))),
            ),
        };
        self.text("qos", Some(qos));
        self.text("def_qos", it.default_qos.as_ref());
        self.text("comment", it.comment.as_ref());
    }

    fn qos(&mut self, it: &Qos) {
        self.text("description", Some(&it.description));
        self.number("priority", Some(it.priority));
        self.text("flags", Some(comma_list(it.flags.iter().map(|flag| format!("{flag:?}")))));
        self.counts("max", "_pu", &it.per_user);
        self.counts("max", "_pa", &it.per_account);
        self.limits(&it.group, &it.per_job);
        self.tres("min_tres_pj", &it.min_tres);
        self.text("preempt", Some(comma_list(it.preempts.iter().map(ToString::to_string))));
        let modes = it.preempt_mode.map(|mode| format!("{mode:?}")).into_iter();
        self.text("preempt_mode", Some(comma_list(modes.chain(it.preempts_within.then(|| "Within".into())))));
        self.number("preempt_exempt_time", it.preempt_exempt_time.map(|span| span.as_secs()));
        self.number("grace_time", Some(it.grace_time.as_secs()));
        self.number("usage_factor", Some(it.usage_factor));
        self.number("usage_thres", it.usage_threshold);
        self.number("limit_factor", it.limit_factor);
    }
}
