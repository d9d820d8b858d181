//! Who may change what.

use std::sync::Arc;

use super::{Draft, Verdict};
use crate::AccountName;
use crate::accounting::{AdminLevel, Association, AssociationSetting, Limit, Objection};

impl Draft {
    pub(super) fn is_operator(&self) -> bool {
        self.actor.level >= AdminLevel::Operator
    }

    pub(super) fn require(&self, level: AdminLevel) -> Verdict {
        if self.actor.level >= level { Ok(()) } else { Err(Objection::NeedsLevel(level)) }
    }

    /// The right over what lies beneath an account.
    pub(super) fn require_charge_of(&self, account: &AccountName) -> Verdict {
        let coordinates =
            || self.actor.name.as_ref().is_some_and(|name| self.tree.coordinates(name, account));
        if self.is_operator() || coordinates() {
            Ok(())
        } else {
            Err(Objection::NotCoordinator(account.clone()))
        }
    }

    /// An account's own association is in the charge of those above it, or its coordinators could lift
    /// their own limits.
    pub(super) fn require_charge_over(&self, association: &Association) -> Verdict {
        match &association.parent {
            Some(parent) => self.require_charge_of(parent),
            None => self.require(AdminLevel::Operator),
        }
    }

    /// A coordinator grants no more than the parent has. Group limits need no check, since the parent's
    /// still bind all beneath it.
    pub(super) fn check_grant(
        &self,
        old: Option<&Arc<Association>>,
        new: &Arc<Association>,
        settings: &[AssociationSetting],
    ) -> Verdict {
        let (false, Some(parent)) = (self.is_operator(), self.tree.lineage(new).nth(1)) else {
            return Ok(());
        };
        // Slurm takes clearing a limit for raising it.
        let exceeds = |value: Option<u64>, bound: Option<u64>| {
            bound.is_some_and(|bound| value.map_or(old.is_some(), |value| value > bound))
        };
        let above = |limit: Option<&Limit>| Err(Objection::AboveParent(new.key.clone(), limit.cloned()));
        for setting in settings {
            match setting {
                AssociationSetting::Limit(limit @ Limit::Count(kind, value)) if kind.is_inherited() => {
                    let bound = self.tree.inherited(parent, |it| it.count_limit(*kind));
                    if exceeds(value.map(u64::from), bound.map(u64::from)) {
                        return above(Some(limit));
                    }
                }
                AssociationSetting::Limit(limit @ Limit::Tres(kind, values)) if kind.is_inherited() => {
                    let bound =
                        |tres| self.tree.inherited(parent, |it| it.tres_limit(*kind)?.0.get(tres).copied());
                    if values.iter().any(|(tres, value)| exceeds(*value, bound(tres))) {
                        return above(Some(limit));
                    }
                }
                AssociationSetting::Priority(Some(priority))
                    if self
                        .tree
                        .inherited(parent, |it| it.priority)
                        .is_some_and(|bound| *priority > bound) =>
                {
                    return above(None);
                }
                AssociationSetting::Qos(_) => {
                    let mut held = self.tree.granted_qos(parent);
                    held.extend(old.into_iter().flat_map(|old| self.tree.granted_qos(old)));
                    if let Some(name) = self.tree.granted_qos(new).difference(&held).next() {
                        return Err(Objection::QosAboveParent(new.key.clone(), name.clone()));
                    }
                }
                _ => {}
            }
        }
        Ok(())
    }
}
