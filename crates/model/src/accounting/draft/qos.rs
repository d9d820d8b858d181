//! Qualities of service.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::{Draft, Verdict, check_count, check_name, check_text, object_to};
use crate::accounting::{
    AdminLevel, AssociationSetting, Effect, ListEdit, Objection, Qos, QosGrant, QosSetting, Selection,
    Subject,
};
use crate::limits::{MAX_QOS, MAX_SETTINGS};
use crate::{DEFAULT_QOS, Item, ItemKey, QosName, Real};

fn check_factor(factor: Real) -> Verdict {
    if factor.is_finite() && factor.0 >= 0.0 { Ok(()) } else { Err(Objection::BadFactor) }
}

impl Draft {
    pub(super) fn require_qos<'a>(&self, names: impl IntoIterator<Item = &'a QosName>) -> Verdict {
        let Some(name) = names.into_iter().find(|name| !self.tree.qos.contains_key(*name)) else {
            return Ok(());
        };
        let known = self.tree.qos_by_id().into_iter().map(|it| it.name.clone()).collect();
        Err(Objection::UnknownQos { name: name.clone(), known })
    }

    pub(super) fn add_qos(&mut self, names: &[QosName], settings: &[QosSetting]) -> Verdict {
        self.require(AdminLevel::Administrator)?;
        for name in names {
            if self.ensure_qos(name)? {
                self.set_qos(name, settings)?;
            }
        }
        self.check_preemption()
    }

    /// Says whether it is new.
    pub(super) fn ensure_qos(&mut self, name: &QosName) -> Verdict<bool> {
        if self.tree.qos.contains_key(name) {
            return Ok(false);
        }
        // In a list, these would say to add or remove it.
        if name.as_str().starts_with(['+', '-']) {
            return Err(Objection::BadName(name.to_string()));
        }
        check_name(name.as_str())?;
        check_count("qualities of service", self.tree.qos.len() + 1, MAX_QOS)?;
        let qos = Qos::new(self.next_id(|it| &mut it.qos)?, name.clone());
        self.effects.push(Effect::Added(Subject::Qos(name.clone())));
        Ok(self.put(Item::Qos(Arc::new(qos))))
    }

    /// Says whether that changed it. `check_preemption` must follow.
    pub(super) fn set_qos(&mut self, name: &QosName, settings: &[QosSetting]) -> Verdict<bool> {
        check_count("settings", settings.len(), MAX_SETTINGS)?;
        let Some(mut qos) = self.tree.qos.get(name).cloned() else { return Ok(false) };
        for setting in settings {
            match setting {
                QosSetting::Limit(limit) => self.check_limit(limit)?,
                QosSetting::Description(text) => check_text(text)?,
                QosSetting::Preempts(edit) => self.require_qos(edit.named())?,
                QosSetting::UsageFactor(factor)
                | QosSetting::LimitFactor(Some(factor))
                | QosSetting::UsageThreshold(Some(factor)) => check_factor(*factor)?,
                _ => {}
            }
            Arc::make_mut(&mut qos).set(setting);
        }
        Ok(self.put(Item::Qos(qos)))
    }

    /// Refuses a QOS that could displace itself, however indirectly.
    pub(super) fn check_preemption(&self) -> Verdict {
        let victims = |name: &QosName| self.tree.qos.get(name).into_iter().flat_map(|it| &it.preempts);
        let (mut entered, mut cleared) = (BTreeSet::new(), BTreeSet::new());
        for start in self.tree.qos.keys() {
            let mut path = Vec::from_iter(entered.insert(start).then(|| (start, victims(start))));
            while let Some((name, rest)) = path.last_mut() {
                match rest.next() {
                    Some(next) if entered.insert(next) => path.push((next, victims(next))),
                    Some(next) if cleared.contains(next) => {}
                    Some(next) => return Err(Objection::PreemptionLoop(next.clone())),
                    None => {
                        cleared.insert(*name);
                        path.pop();
                    }
                }
            }
        }
        Ok(())
    }

    fn chosen_qos(&self, which: &Selection) -> Verdict<Vec<QosName>> {
        self.require(AdminLevel::Administrator)?;
        Ok(self
            .tree
            .qos_by_id()
            .into_iter()
            .filter(|it| which.admits_qos(it))
            .map(|it| it.name.clone())
            .collect())
    }

    pub(super) fn modify_qos(&mut self, which: &Selection, settings: &[QosSetting]) -> Verdict {
        for name in self.chosen_qos(which)? {
            self.set_qos(&name, settings)?;
            self.effects.push(Effect::Modified(Subject::Qos(name)));
        }
        self.check_preemption()
    }

    pub(super) fn set_qos_usage(&mut self, which: &Selection, usage: Real) -> Verdict {
        check_factor(usage)?;
        let chosen = self.chosen_qos(which)?;
        self.effects.extend(chosen.into_iter().map(|name| Effect::UsageSet(Subject::Qos(name))));
        Ok(())
    }

    pub(super) fn delete_qos(&mut self, which: &Selection) -> Verdict {
        let chosen = self.chosen_qos(which)?;
        let (gone, old) = (BTreeSet::from_iter(chosen.iter().cloned()), self.tree.clone());
        if gone.contains(&DEFAULT_QOS.into()) {
            return Err(Objection::Permanent(Subject::Qos(DEFAULT_QOS.into())));
        }
        let defaults =
            old.associations.values().filter_map(|it| Some((it.key.clone(), it.default_qos.clone()?)));
        object_to(defaults.filter(|(_, name)| gone.contains(name)), Objection::QosIsDefault)?;
        for mut association in old.associations.values().cloned() {
            match association.qos.clone() {
                QosGrant::Exactly(names) if !names.is_disjoint(&gone) => Arc::make_mut(&mut association)
                    .set(&AssociationSetting::Qos(ListEdit::Exactly(&names - &gone))),
                QosGrant::Inherited { added, removed } if !(&added | &removed).is_disjoint(&gone) => {
                    let grant = QosGrant::Inherited { added: &added - &gone, removed: &removed - &gone };
                    Arc::make_mut(&mut association).qos = grant;
                }
                _ => continue,
            }
            self.put(Item::Association(association));
        }
        for qos in old.qos.values().filter(|it| !it.preempts.is_disjoint(&gone)) {
            self.put(Item::Qos(Arc::new(Qos { preempts: &qos.preempts - &gone, ..Qos::clone(qos) })));
        }
        for name in chosen {
            self.remove(ItemKey::Qos(name.clone()));
            self.effects.push(Effect::Deleted(Subject::Qos(name)));
        }
        Ok(())
    }
}
