//! What accounts and users share: making, changing and removing their associations.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::{Draft, Verdict, check_count, check_name, check_text, object_to};
use crate::accounting::{
    AdminLevel, Association, AssociationKey, AssociationSetting, Effect, Limit, Objection, QosGrant,
    Selection, Subject, Tree,
};
use crate::limits::{MAX_ASSOCIATIONS, MAX_SETTINGS};
use crate::{AccountName, DEFAULT_ACCOUNT, Item, ItemKey, QosName, UserName};

pub(super) fn subject(association: &Association) -> Subject {
    Subject::Association(association.key.clone(), association.parent.clone())
}

impl Draft {
    pub(super) fn check_limit(&self, limit: &Limit) -> Verdict {
        let Limit::Tres(_, values) = limit else { return Ok(()) };
        check_count("resources in a limit", values.len(), MAX_SETTINGS)?;
        match values.iter().find(|(tres, value)| value.is_some() && !self.tracked.contains(tres)) {
            Some((tres, _)) => Err(Objection::UnknownTres(tres.clone())),
            None => Ok(()),
        }
    }

    pub(super) fn check_settings(&self, settings: &[AssociationSetting]) -> Verdict {
        check_count("settings", settings.len(), MAX_SETTINGS)?;
        settings.iter().try_for_each(|setting| match setting {
            AssociationSetting::Limit(limit) => self.check_limit(limit),
            AssociationSetting::Qos(edit) => self.require_qos(edit.named()),
            AssociationSetting::DefaultQos(name) => self.require_qos(name),
            AssociationSetting::Comment(Some(text)) => check_text(text),
            _ => Ok(()),
        })
    }

    pub(super) fn add_association(
        &mut self,
        key: AssociationKey,
        parent: &AccountName,
        settings: &[AssociationSetting],
    ) -> Verdict {
        check_count("associations", self.tree.associations.len() + 1, MAX_ASSOCIATIONS)?;
        key.partition.iter().try_for_each(|name| check_name(name.as_str()))?;
        let mut new = Association::new(self.next_id(|it| &mut it.association)?, key, Some(parent.clone()));
        settings.iter().for_each(|setting| new.set(setting));
        let new = Arc::new(new);
        self.check_grant(None, &new, settings)?;
        self.effects.push(Effect::Added(subject(&new)));
        self.put(Item::Association(new.clone()));
        self.check_default_qos(&new.key, settings)
    }

    /// For an association that has just been given these settings.
    pub(super) fn check_default_qos(&self, key: &AssociationKey, settings: &[AssociationSetting]) -> Verdict {
        let association = self.tree.associations.get(key).filter(|_| sets_qos(settings));
        object_to(association.and_then(|it| stranded(&self.tree, it)), Objection::DefaultQosNotGranted)
    }

    pub(super) fn modify_association(
        &mut self,
        old: &Arc<Association>,
        settings: &[AssociationSetting],
    ) -> Verdict {
        self.require_charge_over(old)?;
        let mut new = Association::clone(old);
        settings.iter().for_each(|setting| new.set(setting));
        let new = Arc::new(new);
        self.check_grant(Some(old), &new, settings)?;
        self.effects.push(Effect::Modified(subject(old)));
        self.put(Item::Association(new));
        Ok(())
    }

    pub(super) fn modify_cluster(&mut self, settings: &[AssociationSetting]) -> Verdict {
        self.check_settings(settings)?;
        let root = self.own_association(&DEFAULT_ACCOUNT.into())?;
        self.modify_association(&root, settings)?;
        self.follow_down(&[root], settings)
    }

    pub(super) fn own_association(&self, account: &AccountName) -> Verdict<Arc<Association>> {
        self.tree.own_association(account).cloned().ok_or_else(|| Objection::UnknownAccount(account.clone()))
    }

    /// Notes what inherits from these that were changed, and checks that all can use their default QOS.
    pub(super) fn follow_down(
        &mut self,
        changed: &[Arc<Association>],
        settings: &[AssociationSetting],
    ) -> Verdict {
        let keys: BTreeSet<_> = changed.iter().map(|it| &it.key).collect();
        let tops = changed.iter().filter(|it| it.key.user.is_none()).map(|it| it.key.account.clone());
        let (tree, beneath) = (self.tree.clone(), self.tree.accounts_beneath(tops));
        let heirs = beneath.iter().flat_map(|account| tree.associations_of(account));
        let heirs: Vec<_> = heirs.filter(|it| !keys.contains(&it.key)).collect();
        for heir in &heirs {
            let below_change = || tree.lineage(heir).take_while(|it| !keys.contains(&it.key));
            if settings.iter().any(|setting| below_change().all(|it| inherits(it, setting))) {
                self.effects.push(Effect::Inherits(heir.key.clone()));
            }
        }
        if !sets_qos(settings) {
            return Ok(());
        }
        let all = changed.iter().filter_map(|it| tree.associations.get(&it.key)).chain(heirs);
        object_to(all.filter_map(|it| stranded(&tree, it)), Objection::DefaultQosNotGranted)
    }

    /// Returns the users who are left with no association. Any other must keep their default account.
    pub(super) fn delete_associations(&mut self, doomed: &[Arc<Association>]) -> Verdict<BTreeSet<UserName>> {
        for association in doomed {
            if Tree::is_permanent(&association.key) {
                return Err(Objection::Permanent(subject(association)));
            }
            self.remove(ItemKey::Association(association.key.clone()));
        }
        let mut bereft: BTreeSet<_> = doomed.iter().filter_map(|it| it.key.user.clone()).collect();
        let keys = self.tree.associations.keys();
        let staying: BTreeSet<_> =
            keys.filter_map(|key| key.user.clone()).filter(|it| bereft.contains(it)).collect();
        let strays = staying.iter().filter_map(|name| {
            let default = self.tree.users.get(name)?.default_account.clone()?;
            (!self.tree.is_member(name, &default)).then(|| (default, name.clone()))
        });
        object_to(strays, Objection::DefaultAccountDeleted)?;
        bereft.retain(|name| !staying.contains(name));
        for name in &bereft {
            self.edit_user(name, |user| user.default_account = None);
        }
        Ok(bereft)
    }

    pub(super) fn reset_usage(&mut self, which: &Selection) -> Verdict {
        self.require(AdminLevel::Administrator)?;
        let chosen = self.tree.associations.values().filter(|it| which.admits_association(&self.tree, it));
        self.effects.extend(chosen.map(|it| Effect::UsageSet(subject(it))));
        Ok(())
    }
}

pub(super) fn sets_qos(settings: &[AssociationSetting]) -> bool {
    settings.iter().any(|it| matches!(it, AssociationSetting::Qos(_) | AssociationSetting::DefaultQos(_)))
}

/// The association with its default QOS, if it may not use that.
pub(super) fn stranded(tree: &Tree, association: &Arc<Association>) -> Option<(AssociationKey, QosName)> {
    let default = tree.inherited(association, |it| it.default_qos.clone())?;
    (!tree.granted_qos(association).contains(&default)).then(|| (association.key.clone(), default))
}

/// Whether the association leaves this value to those above it.
fn inherits(association: &Association, setting: &AssociationSetting) -> bool {
    match setting {
        AssociationSetting::Limit(Limit::Count(kind, _)) => {
            kind.is_inherited() && association.count_limit(*kind).is_none()
        }
        AssociationSetting::Limit(Limit::Tres(kind, values)) => {
            let is_set = |tres| association.tres_limit(*kind).is_some_and(|own| own.0.contains_key(tres));
            kind.is_inherited() && !values.keys().all(is_set)
        }
        AssociationSetting::Priority(_) => association.priority.is_none(),
        AssociationSetting::Qos(_) => matches!(association.qos, QosGrant::Inherited { .. }),
        AssociationSetting::DefaultQos(_) => association.default_qos.is_none(),
        AssociationSetting::Shares(_) | AssociationSetting::Comment(_) => false,
    }
}
