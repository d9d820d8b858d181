//! The operations that only add records, as `sacctmgr add` does.

use drover_model::accounting::{
    AccountSettings, AssociationSetting, Change, Effect, Objection, Report, UserSettings,
};
use drover_model::{AccountName, Tres};
use drover_slurm::ONE_CLUSTER;
use drover_slurm::sacctmgr::{self, Edit};
use drover_wire::users::is_login;

use super::limits::{FLAT_COUNTS, FLAT_TRES, LEVELS};
use super::order;
use super::posted::values::{Count, GivenTres, Names, name, shares};
use super::posted::{ClustersBody, TresBody, association_limits};
use super::queries::{Since, UsersPostQuery};
use crate::form::{Csv, Form, Inputs};
use crate::shape::{Fields, Record};
use crate::{Call, Fault};

/// What the new associations are given.
#[derive(Default)]
struct Terms {
    parent: Option<AccountName>,
    settings: Vec<AssociationSetting>,
}

impl Form for Terms {
    const NAME: &'static str = "assoc_rec_set";

    fn inputs(f: &mut Inputs<Self>) {
        use AssociationSetting::*;
        f.take("comment", "Any text", |it, text: String| {
            it.settings.extend((!text.is_empty()).then_some(Comment(Some(text))))
        });
        f.take("defaultqos", "The QOS of a job that names none", |it, qos| {
            it.settings.extend(name(qos).map(|qos| DefaultQos(Some(qos))))
        });
        association_limits(f, &FLAT_COUNTS, &FLAT_TRES, |it| &mut it.settings);
        f.refuse::<Vec<GivenTres>>("maxtresrunmins", "an association has no such limit; use grptresrunmins");
        f.take("parent", "For accounts, the account above", |it, parent| it.parent = name(parent));
        f.take("priority", "What it adds to its jobs' priority", |it, Count(priority)| {
            it.settings.extend(priority.map(Priority))
        });
        f.take("qoslevel", "The QOS that it may use", |it, Names(edit)| it.settings.extend(edit.map(Qos)));
        f.take("fairshare", "Its shares; 2147483647 stands for `parent`", |it, count| {
            shares(count).map(|shares| it.settings.extend(shares.map(Shares)))
        });
    }
}

#[derive(Default)]
struct Places {
    accounts: Vec<AccountName>,
    clusters: Vec<String>,
    terms: Terms,
}

impl Form for Places {
    const NAME: &'static str = "accounts_add_cond";

    fn inputs(f: &mut Inputs<Self>) {
        f.take("association_condition/accounts", "The accounts", |it, Csv(names)| {
            it.accounts = names.into_iter().filter_map(name).collect()
        });
        f.take("association_condition/association", "Their settings", |it, terms| it.terms = terms);
        f.take("association_condition/clusters", "This cluster", |it, Csv(names)| it.clusters = names);
    }
}

#[derive(Default)]
pub struct NewAccounts(Places, AccountSettings);

impl Form for NewAccounts {
    const NAME: &'static str = "openapi_accounts_add_cond_resp";

    fn inputs(f: &mut Inputs<Self>) {
        let given = |text: String| Some(text).filter(|text| !text.is_empty());
        f.flatten(|it| &mut it.0);
        f.take("account/description", "By default, its name", |it, text| it.1.description = given(text));
        f.take("account/organization", "By default, its parent's name", |it, text| {
            it.1.organization = given(text)
        });
        ["meta", "errors", "warnings"].into_iter().for_each(|path| f.read_only(path));
    }
}

#[derive(Default)]
pub struct NewUsers {
    places: Places,
    names: Vec<String>,
    partitions: Vec<String>,
    wckeys: Vec<String>,
    settings: UserSettings,
}

impl Form for NewUsers {
    const NAME: &'static str = "openapi_users_add_cond_resp";

    fn inputs(f: &mut Inputs<Self>) {
        f.flatten(|it| &mut it.places);
        f.take("association_condition/partitions", "One association for each", |it, Csv(names)| {
            it.partitions = names
        });
        f.take("association_condition/users", "The users", |it, Csv(names)| it.names = names);
        f.take("association_condition/wckeys", "Their WCKeys", |it, Csv(names)| {
            it.wckeys = names.into_iter().filter_map(name).collect()
        });
        f.flags("user/adminlevel", "Their rights", &LEVELS, |it, levels| {
            it.settings.level = levels.into_iter().flatten().next_back()
        });
        f.take("user/defaultaccount", "By default, their first", |it, account| {
            it.settings.default_account = name(account)
        });
        f.take("user/defaultwckey", "By default, their first", |it, key| {
            it.settings.default_wckey = name(key)
        });
        ["meta", "errors", "warnings"].into_iter().for_each(|path| f.read_only(path));
    }
}

#[derive(Default)]
pub struct AddedAccounts(String);

impl Record for AddedAccounts {
    const NAME: &'static str = "openapi_accounts_add_cond_resp_str";

    fn fields(f: &mut Fields<Self>) {
        f.put("added_accounts", "What was added, in the words of sacctmgr", |it| &it.0);
    }
}

#[derive(Default)]
pub struct AddedUsers(String);

impl Record for AddedUsers {
    const NAME: &'static str = "openapi_users_add_cond_resp_str";

    fn fields(f: &mut Fields<Self>) {
        f.put("added_users", "What was added, in the words of sacctmgr", |it| &it.0);
    }
}

fn required(is_missing: bool, key: &str) -> Result<(), Fault> {
    let fault =
        || Fault::invalid(format_args!("no {key} are named")).at(format!("#/association_condition/{key}/"));
    if is_missing { Err(fault()) } else { Ok(()) }
}

/// `outline` is the change less the associations' settings, which Slurm's reply leaves out.
fn told(call: &mut Call, outline: Change, report: &Report) -> Result<String, Fault> {
    if !report.is_change {
        call.warn("Nothing was added, since it all exists");
        return Ok(String::new());
    }
    Ok(Edit::of(outline, Default::default()).describe(report, &call.cluster_name()?))
}

pub fn accounts(call: &mut Call, (): (), body: NewAccounts) -> Result<AddedAccounts, Fault> {
    let NewAccounts(Places { accounts, clusters, terms }, own) = body;
    required(accounts.is_empty(), "accounts")?;
    order::check_clusters(call, &clusters)?;
    let settings = AccountSettings { parent: terms.parent, association: terms.settings, ..own.clone() };
    let report = order::make(call, Change::AddAccounts(accounts, settings))?;
    told(call, Change::AddAccounts(Vec::new(), own), &report).map(AddedAccounts)
}

pub fn users(call: &mut Call, _: UsersPostQuery, body: NewUsers) -> Result<AddedUsers, Fault> {
    let NewUsers { places: Places { accounts, clusters, terms }, names, partitions, wckeys, settings } = body;
    required(names.is_empty(), "users")?;
    let has_default = settings.default_account.is_some() || settings.default_wckey.is_some();
    required(accounts.is_empty() && wckeys.is_empty() && !has_default, "accounts")?;
    order::check_clusters(call, &clusters)?;
    if terms.parent.is_some() {
        call.warn("parent has no effect: a user's association lies beneath its account");
    }
    let with = |association| Change::AddUsers {
        names: names.iter().map(|name| sacctmgr::user_name(name, &is_login)).collect(),
        accounts: accounts.clone(),
        partitions: partitions.iter().map(|name| name.as_str().into()).collect(),
        wckeys: wckeys.clone(),
        settings: UserSettings { association, ..settings.clone() },
    };
    // `sacctmgr` passes over an account that does not exist, and a request is made whole or not at all.
    let change = with(terms.settings);
    if let Some(Effect::NoSuchAccount(name)) = order::try_out(call, change.clone())?.effects.first() {
        return Err(order::fault(&Objection::UnknownAccount(name.clone())));
    }
    let report = order::make(call, change)?;
    told(call, with(Vec::new()), &report).map(AddedUsers)
}

pub fn clusters(call: &mut Call, _: Since, ClustersBody(posted): ClustersBody) -> Result<(), Fault> {
    let own = call.cluster_name()?;
    match posted.required()?.clusters.iter().all(|it| it.name.eq_ignore_ascii_case(&own)) {
        true => Ok(()),
        false => Err(Fault::unsupported(format_args!("{ONE_CLUSTER}; this one is {own}"))),
    }
}

pub fn tres(call: &mut Call, (): (), TresBody(posted): TresBody) -> Result<(), Fault> {
    untracked(call, &posted.required()?.tres)?.map_or(Ok(()), |why| Err(Fault::unsupported(why)))
}

/// What to say if the cluster does not track one of these.
pub fn untracked(call: &mut Call, given: &[GivenTres]) -> Result<Option<String>, Fault> {
    let tracked = call.cluster()?.config.settings.policy.tracked_tres();
    let is_tracked = |name: &String| name.parse::<Tres>().is_ok_and(|tres| tracked.contains(&tres));
    Ok(given.iter().map(GivenTres::whole_name).find(|name| !is_tracked(name)).map(|name| {
        let name = crate::form::excerpt(name);
        format!("the cluster does not track {name}; its file says which resources it does")
    }))
}
