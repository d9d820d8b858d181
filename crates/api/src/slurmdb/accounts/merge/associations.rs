//! The steps for accounts and associations.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use drover_model::accounting::{
    AccountSettings, Association, AssociationKey, AssociationSetting, Limit, Merge,
};
use drover_model::limits::MAX_ACCOUNT_DEPTH;
use drover_model::{AccountName, DEFAULT_ACCOUNT};

use super::Plan;
use crate::Fault;
use crate::slurmdb::accounts::book::user_named;
use crate::slurmdb::accounts::posted::{PostedAccount, PostedAssociation};
use crate::slurmdb::accounts::records::in_force;

/// An account's record and its own association are posted apart, and are one step.
#[derive(Default)]
struct Branch {
    position: usize,
    settings: AccountSettings,
    is_echo: bool,
}

impl Plan {
    pub(super) fn branches(
        &mut self,
        accounts: &[PostedAccount],
        posted: Vec<PostedAssociation>,
    ) -> Result<(), Fault> {
        let by_id = BTreeMap::from_iter(self.tree.associations.values().map(|it| (it.id, &it.key)));
        let (mut branches, mut members) = (BTreeMap::<AccountName, Branch>::new(), Vec::new());
        for (position, it) in posted.into_iter().enumerate() {
            let key = self.key(&it, &by_id)?;
            if key.user.is_some() {
                members.push((key, it));
                continue;
            }
            let branch = branches.entry(key.account).or_insert(Branch { position, ..Branch::default() });
            branch.is_echo = it.is_echo;
            branch.settings.parent = it.parent.or(branch.settings.parent.take());
            branch.settings.users_coordinate = it.flags.users_coordinate.or(branch.settings.users_coordinate);
            branch.settings.association.extend(it.settings);
        }
        for (position, it) in accounts.iter().enumerate() {
            let name = it.name.clone().ok_or_else(|| Fault::invalid("an account needs a name"))?;
            let own = &mut branches.entry(name).or_insert(Branch { position, ..Branch::default() }).settings;
            own.description = it.settings.description.clone().or(own.description.take());
            own.organization = it.settings.organization.clone().or(own.organization.take());
            own.users_coordinate = it.flags.users_coordinate.or(own.users_coordinate);
        }
        for (name, branch) in self.parents_first(branches) {
            self.account(name, branch);
        }
        // A new user's first account is their default, and a coordinator could not change that afterwards.
        members.sort_by_key(|(_, it)| !it.is_default);
        members.into_iter().for_each(|(key, it)| self.member(key, it));
        Ok(())
    }

    fn key(
        &self,
        it: &PostedAssociation,
        by_id: &BTreeMap<u32, &AssociationKey>,
    ) -> Result<AssociationKey, Fault> {
        let (given, missing) = (&it.key, "an association needs an account, or the id of one that exists");
        let Some(account) = given.account.clone() else {
            return by_id.get(&given.id).map(|key| (*key).clone()).ok_or_else(|| Fault::invalid(missing));
        };
        let user = (!given.user.is_empty()).then(|| user_named(&self.tree, &given.user));
        let partition = (!given.partition.is_empty()).then(|| given.partition.as_str().into());
        if user.is_none() && partition.is_some() {
            return Err(Fault::invalid("only a user's association can be for one partition"));
        }
        Ok(AssociationKey { account, user, partition })
    }

    /// By the depth that each will have, so that no step needs a later one or makes a loop on the way.
    fn parents_first(&self, branches: BTreeMap<AccountName, Branch>) -> Vec<(AccountName, Branch)> {
        let parent = |name: &AccountName| {
            let posted = branches.get(name).and_then(|it| it.settings.parent.clone());
            posted.or_else(|| {
                self.tree.own_association(name).map_or(Some(DEFAULT_ACCOUNT.into()), |it| it.parent.clone())
            })
        };
        let depth = |name| std::iter::successors(Some(name), parent).take(MAX_ACCOUNT_DEPTH + 1).count();
        let depths = Vec::from_iter(branches.keys().cloned().map(depth));
        let mut all = Vec::from_iter(depths.into_iter().zip(branches));
        all.sort_by_key(|(depth, (_, branch))| (*depth, branch.position));
        all.into_iter().map(|(_, branch)| branch).collect()
    }

    fn account(&mut self, name: AccountName, Branch { mut settings, is_echo, .. }: Branch) {
        let key = AssociationKey::of_account(name.clone());
        let account = self.tree.accounts.get(&name).filter(|_| self.cluster.sight.sees_account(&name));
        if let Some(account) = account {
            settings.description.take_if(|text| *text == account.description);
            settings.organization.take_if(|text| *text == account.organization);
            settings.users_coordinate.take_if(|is_so| *is_so == account.users_coordinate);
        }
        let stored = self.tree.associations.get(&key);
        let is_new = stored.is_none();
        settings.parent.take_if(|parent| stored.is_some_and(|it| it.parent.as_ref() == Some(parent)));
        let parent =
            settings.parent.clone().or(stored.map_or(Some(DEFAULT_ACCOUNT.into()), |it| it.parent.clone()));
        // The controller refuses an account beneath itself. Here it would make a lineage with no end.
        let parent = parent.filter(|parent| !self.lies_within(parent, &name));
        self.settle(key, parent, &mut settings.association, is_echo);
        if is_new || settings != AccountSettings::default() {
            self.steps.push(Merge::Account(name, settings));
        }
    }

    /// It also says so of a chain that is longer than any may be, which bounds the work for each record.
    fn lies_within(&self, account: &AccountName, top: &AccountName) -> bool {
        let parent = |name: &&AccountName| self.tree.own_association(name)?.parent.as_ref();
        let mut chain = std::iter::successors(Some(account), parent).enumerate();
        chain.any(|(depth, name)| name == top || depth > MAX_ACCOUNT_DEPTH)
    }

    fn member(&mut self, key: AssociationKey, posted: PostedAssociation) {
        let PostedAssociation { mut settings, is_default, is_echo, .. } = posted;
        let is_new = !self.tree.associations.contains_key(&key);
        let user = key.user.as_ref().and_then(|name| self.tree.users.get_mut(name));
        let is_default = match user.map(Arc::make_mut) {
            Some(user) if is_default || (is_new && user.default_account.is_none()) => {
                user.default_account.replace(key.account.clone()) != Some(key.account.clone()) && is_default
            }
            _ => is_default,
        };
        self.settle(key.clone(), Some(key.account.clone()), &mut settings, is_echo);
        if is_new || is_default || !settings.is_empty() {
            self.steps.push(Merge::Member { key, settings, is_default });
        }
    }

    /// Drops the settings that change nothing, and puts the association with the rest into the tree.
    fn settle(
        &mut self,
        key: AssociationKey,
        parent: Option<AccountName>,
        settings: &mut Vec<AssociationSetting>,
        is_echo: bool,
    ) {
        let stored = self.tree.associations.get(&key).map(|it| Association::clone(it));
        let is_hidden = stored.is_some() && !self.cluster.sight.sees_association(&key);
        let own = stored.unwrap_or_else(|| Association::new(0, key.clone(), None));
        let mut own = Arc::new(Association { parent, ..own });
        let shown = is_echo.then(|| in_force(&self.tree, &own));
        settings.retain_mut(|setting| {
            let differs = is_hidden || narrow(setting, &own, shown.as_ref());
            if differs {
                Arc::make_mut(&mut own).set(setting);
            }
            differs
        });
        self.tree.associations.insert(key, own);
    }

    pub(super) fn coordinators(&mut self, posted: &PostedAccount) {
        let (Some(account), Some(given)) = (posted.name.clone(), &posted.coordinators) else { return };
        let stored = self.tree.accounts.get(&account).map(|it| it.coordinators.clone()).unwrap_or_default();
        // A GET gives an empty list unless it is asked for them.
        if given.is_empty() {
            let advice = "list one with \"direct\": false to remove the last";
            self.warnings
                .extend((!stored.is_empty()).then(|| format!("{account} keeps its coordinators; {advice}")));
            return;
        }
        let direct = given.iter().filter(|it| !it.is_indirect);
        let wanted = BTreeSet::from_iter(direct.map(|it| user_named(&self.tree, &it.name)));
        if wanted != stored {
            let added = wanted.difference(&stored).cloned().collect();
            self.steps.push(Merge::Coordinators { account, added, removed: &stored - &wanted });
        }
    }
}

/// Says whether the setting differs from the association's own values, and from any that it is shown with.
/// A list of resources is the whole limit, so it is made to clear those that it leaves out.
fn narrow(setting: &mut AssociationSetting, own: &Association, shown: Option<&Association>) -> bool {
    let known = || [own].into_iter().chain(shown);
    let AssociationSetting::Limit(Limit::Tres(kind, limits)) = setting else {
        return known().all(|before| {
            let mut after = before.clone();
            after.set(setting);
            after != *before
        });
    };
    for tres in own.tres_limit(*kind).into_iter().flat_map(|it| it.0.keys()) {
        limits.entry(tres.clone()).or_insert(None);
    }
    limits.retain(|tres, count| {
        known().all(|it| it.tres_limit(*kind).and_then(|it| it.0.get(tres)) != count.as_ref())
    });
    !limits.is_empty()
}
