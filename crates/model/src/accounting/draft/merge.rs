//! Many records in one change. Each step needs the rights that it would need as a change of its own.

use std::collections::BTreeSet;
use std::slice::from_ref;

use super::associations::{sets_qos, stranded};
use super::{Draft, Verdict, check_count, object_to};
use crate::accounting::{
    AccountSettings, AdminLevel, AssociationKey, AssociationSetting, Effect, Merge, Objection, Selection,
    Subject, UserSettings,
};
use crate::limits::MAX_ASSOCIATIONS;
use crate::{AccountName, UserName};

/// Each looks through every association.
const MAX_RENAMES: usize = 100;

impl Draft {
    /// What concerns the whole tree is checked once, so that the cost follows the number of steps.
    pub(super) fn merge(&mut self, steps: &[Merge]) -> Verdict {
        check_count("records in a request", steps.len(), 4 * MAX_ASSOCIATIONS)?;
        let renames = steps.iter().filter(|step| matches!(step, Merge::Rename { .. }));
        check_count("renamings in a request", renames.count(), MAX_RENAMES)?;
        // A QOS may preempt one that comes later.
        for step in steps {
            if let Merge::Qos(name, _) = step {
                self.require(AdminLevel::Administrator)?;
                self.ensure_qos(name)?;
            }
        }
        steps.iter().try_for_each(|step| self.merge_one(step))?;
        if steps.iter().any(|step| matches!(step, Merge::Account(_, it) if it.parent.is_some())) {
            self.check_depths()?;
        }
        self.check_preemption()?;
        self.check_merged_defaults(steps)
    }

    fn merge_one(&mut self, step: &Merge) -> Verdict {
        match step {
            Merge::Qos(name, settings) => {
                if self.set_qos(name, settings)? {
                    self.effects.push(Effect::Modified(Subject::Qos(name.clone())));
                }
                Ok(())
            }
            Merge::Account(name, settings) => self.merge_account(name, settings),
            Merge::Member { key, settings, is_default } => self.merge_member(key, settings, *is_default),
            Merge::NewUser(name, level) => {
                self.require(AdminLevel::Operator.max(*level))?;
                if self.tree.users.contains_key(name) {
                    return Err(Objection::NameTaken(name.clone()));
                }
                self.add_user(name)?;
                self.edit_user(name, |user| user.level = *level);
                Ok(())
            }
            Merge::User(name, settings) => self.merge_user(name, settings),
            Merge::Rename { from, to } => {
                self.require(AdminLevel::Operator)?;
                self.require_known(from_ref(from), &[])?;
                self.rename(from, to)
            }
            Merge::Wckeys(name, wckeys) => {
                self.require(AdminLevel::Operator)?;
                self.require_known(from_ref(name), &[])?;
                self.grant_wckeys(name, wckeys, None)
            }
            Merge::Coordinators { account, added, removed } => {
                self.add_coordinators(added, from_ref(account))?;
                self.edit_account(account, |it| it.coordinators.retain(|user| !removed.contains(user)));
                let gone = removed.iter().map(|user| Subject::Coordinator(user.clone(), account.clone()));
                self.effects.extend(gone.map(Effect::Deleted));
                Ok(())
            }
        }
    }

    fn merge_account(&mut self, name: &AccountName, settings: &AccountSettings) -> Verdict {
        let Some(own) = self.tree.own_association(name).cloned() else {
            return self.add_accounts(from_ref(name), settings);
        };
        self.check_account_settings(settings)?;
        if settings.touches_record() {
            self.require(AdminLevel::Operator)?;
            self.describe_account(name, settings);
            self.effects.push(Effect::Modified(Subject::Account(name.clone())));
        }
        if settings.parent.is_some() || !settings.association.is_empty() {
            self.modify_association(&own, &settings.association)?;
        }
        settings.parent.iter().try_for_each(|parent| self.move_account(name, parent))
    }

    fn merge_member(
        &mut self,
        key: &AssociationKey,
        settings: &[AssociationSetting],
        is_default: bool,
    ) -> Verdict {
        let AssociationKey { account, user, partition } = key;
        let user = user.as_ref().ok_or_else(|| Objection::BadName(String::new()))?;
        let as_default = UserSettings { default_account: Some(account.clone()), ..Default::default() };
        self.check_settings(settings)?;
        match self.tree.associations.get(key).cloned() {
            // Anyone may choose their own default.
            Some(_) if settings.is_empty() && is_default => return self.merge_user(user, &as_default),
            Some(old) => self.modify_association(&old, settings)?,
            None => {
                self.require_charge_of(account)?;
                self.own_association(account)?;
                let settings = UserSettings { association: settings.into(), ..UserSettings::default() };
                self.add_users(from_ref(user), from_ref(account), partition.as_slice(), &[], &settings)?;
            }
        }
        let default = self.tree.users.get(user).and_then(|it| it.default_account.as_ref());
        if is_default && default != Some(account) { self.merge_user(user, &as_default) } else { Ok(()) }
    }

    fn merge_user(&mut self, name: &UserName, settings: &UserSettings) -> Verdict {
        let user = self.tree.users.get(name).cloned().ok_or_else(|| Objection::UnknownUser(name.clone()))?;
        self.modify_user_records(&[user], settings)
    }

    /// Whatever was given a QOS, and all beneath it, must be able to use its default.
    fn check_merged_defaults(&self, steps: &[Merge]) -> Verdict {
        let (mut tops, mut members) = (Vec::new(), BTreeSet::new());
        for step in steps {
            match step {
                Merge::Account(name, it) if sets_qos(&it.association) => tops.push(name.clone()),
                Merge::Member { key, settings, .. } if sets_qos(settings) => _ = members.insert(key),
                _ => {}
            }
        }
        let (tree, accounts) = (&self.tree, self.tree.accounts_beneath(tops));
        let members = members.into_iter().filter_map(|key| tree.associations.get(key));
        let all = accounts.iter().flat_map(|name| tree.associations_of(name)).chain(members);
        object_to(all.filter_map(|it| stranded(tree, it)), Objection::DefaultQosNotGranted)
    }

    pub(super) fn delete_branches(&mut self, ids: &BTreeSet<u32>) -> Verdict {
        let is_chosen = |id| ids.contains(id);
        let tree = self.tree.clone();
        let takes_accounts = tree.associations.values().any(|it| it.key.user.is_none() && is_chosen(&it.id));
        let which = Selection { ids: ids.clone(), ..Selection::default() };
        // A selection with no ids would choose everything.
        if !ids.is_empty() {
            self.delete_memberships(&which)?;
        }
        if takes_accounts { self.delete_accounts(&which) } else { Ok(()) }
    }
}
