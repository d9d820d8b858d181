//! What administrators do to nodes.

use std::collections::BTreeSet;
use std::time::Duration;

use drover_model::limits::{MAX_HOST_NAME_BYTES, MAX_TEXT_BYTES, check_size};
use drover_model::{Node, NodeAction, NodeLabel, NodeName, Note, Power, PowerWish, Refusal, Stage, Urgency};

use crate::live::inactive_features;
use crate::power_saving::switch_off;
use crate::{Caller, Engine};

/// A node that was to power down or reboot still does, when it happens to fall idle.
fn undrain(node: &mut Node) {
    (node.drain, node.resume_at) = (None, None);
    node.cycle.reboot.iter_mut().for_each(|reboot| reboot.asap = false);
    if let Some(PowerWish::Down(urgency)) = &mut node.cycle.wish {
        *urgency = Urgency::WhenIdle;
    }
}

impl Engine {
    pub(crate) fn act_on_nodes(
        &mut self,
        caller: Caller,
        names: &[NodeName],
        action: &NodeAction,
    ) -> Result<(), Refusal> {
        caller.require_admin()?;
        let names = &self.state.config().with_node_sets(names)[..];
        if let NodeAction::Gres(gres) = action {
            return self.set_gres(names, gres);
        }
        self.check_node_action(names, action)?;
        if matches!(action, NodeAction::Resume | NodeAction::PowerUp) {
            let pools = BTreeSet::from_iter(names.iter().filter_map(|name| self.node(name)?.pool.clone()));
            pools.iter().for_each(|pool| self.forgive(pool));
        }
        for (place, name) in names.iter().enumerate() {
            self.apply_node_action(caller, name, place, action);
        }
        if matches!(action, NodeAction::Weight(_)) {
            // Puts each partition's nodes in order of weight again.
            self.state.cluster.retain_hosts(|_| true);
        }
        Ok(())
    }

    fn check_node_action(&self, names: &[NodeName], action: &NodeAction) -> Result<(), Refusal> {
        if let NodeAction::Drain(reason)
        | NodeAction::Down(reason)
        | NodeAction::Reason(reason)
        | NodeAction::Reboot { reason: Some(reason), .. } = action
        {
            check_size("reason", reason.len(), MAX_TEXT_BYTES)?;
        }
        if let NodeAction::Comment(text) | NodeAction::Extra(text) = action {
            check_size("remark", text.len(), MAX_TEXT_BYTES)?;
        }
        match action {
            NodeAction::Label(_, values) if values.len() != 1 && values.len() != names.len() => {
                return Err(Refusal::Malformed("there must be one value, or one for each node".into()));
            }
            NodeAction::Label(_, values) => {
                values.iter().try_for_each(|value| check_size("label", value.len(), MAX_HOST_NAME_BYTES))?
            }
            NodeAction::Reboot { .. } if self.settings().power_saving.reboot_program.is_none() => {
                return Err(Refusal::NoRebootProgram);
            }
            NodeAction::Extra(json) if self.settings().extra_constraints => {
                drover_model::ExtraData::parse(json).map_err(Refusal::BadExtra)?;
            }
            NodeAction::PowerUp => self.check_power_cap(names)?,
            _ => {}
        }
        for name in names {
            let node = self.node(name).ok_or_else(|| Refusal::UnknownNode(name.clone()))?;
            let applies = match action {
                NodeAction::Drain(_)
                | NodeAction::Down(_)
                | NodeAction::Features(_)
                | NodeAction::Gres(_)
                | NodeAction::Weight(_)
                | NodeAction::Comment(_)
                | NodeAction::Extra(_)
                | NodeAction::Label(..)
                | NodeAction::Reboot { .. }
                | NodeAction::ResumeAfter(None) => true,
                NodeAction::ActiveFeatures { active, available } => {
                    inactive_features(&node, active, available.as_deref())?;
                    true
                }
                NodeAction::Future => node.pool.is_none() && self.is_idle(name),
                NodeAction::Resume | NodeAction::Undrain => {
                    self.check_sound(&node)?;
                    *action == NodeAction::Undrain
                        || node.can_resume()
                        || node.pool.iter().any(|pool| self.has_setback(pool))
                }
                NodeAction::CancelReboot => node.cycle.reboot.is_some() && node.cycle.stage == Stage::On,
                NodeAction::Reason(_) | NodeAction::ResumeAfter(_) => {
                    node.drain.is_some() || node.down.is_some()
                }
                NodeAction::PowerUp if node.pool.is_some() && self.state.is_spent() => {
                    return Err(Refusal::Declined("the cluster's budget for this month is spent".into()));
                }
                NodeAction::PowerUp | NodeAction::PowerDown(_) => {
                    if node.pool.is_none() && !self.settings().power_saving.is_on() {
                        return Err(Refusal::NoPowerSaving(name.clone()));
                    }
                    true
                }
            };
            if !applies {
                return Err(Refusal::BadNodeState);
            }
        }
        Ok(())
    }

    /// `place` is the node's among those that the order names.
    fn apply_node_action(&mut self, caller: Caller, name: &NodeName, place: usize, action: &NodeAction) {
        let now = self.now;
        let note = |reason: &String| Some(Note { reason: reason.clone(), by: Some(caller.uid), at: now });
        let is_pooled = self.node(name).is_some_and(|node| node.pool.is_some());
        match action {
            NodeAction::Drain(reason) => {
                self.edit_node(name, |node| (node.drain, node.resume_at) = (note(reason), None))
            }
            NodeAction::Down(reason) => {
                self.edit_node(name, |node| (node.down, node.resume_at) = (note(reason), None));
                self.fail_node(name, &format!("an administrator set it down: {reason}"));
            }
            NodeAction::Undrain => self.edit_node(name, undrain),
            NodeAction::Resume => self.resume_node(name),
            NodeAction::ResumeAfter(seconds) => self.edit_node(name, |node| {
                node.resume_at = seconds.map(|seconds| now + Duration::from_secs(seconds.into()))
            }),
            NodeAction::Comment(text) => self.edit_node(name, |node| node.remarks.comment.clone_from(text)),
            NodeAction::Extra(text) => self.edit_node(name, |node| node.remarks.extra.clone_from(text)),
            NodeAction::Reason(reason) => self.edit_node(name, |node| {
                node.drain = node.drain.take().and(note(reason));
                node.down = node.down.take().and(note(reason));
            }),
            NodeAction::Features(features) => self.set_features(name, features, Some(features)),
            NodeAction::ActiveFeatures { active, available } => {
                self.set_features(name, active, available.as_deref())
            }
            NodeAction::Weight(weight) => {
                self.edit_node(name, |node| (node.weight, node.marks.weight) = (*weight, Some(*weight)))
            }
            NodeAction::Gres(_) => {}
            NodeAction::Future => self.edit_node(name, |node| node.marks.is_future = true),
            NodeAction::Label(label, values) => self.edit_node(name, |node| {
                let remarks = &mut node.remarks;
                *match label {
                    NodeLabel::Address => &mut remarks.address,
                    NodeLabel::HostName => &mut remarks.host_name,
                    NodeLabel::InstanceId => &mut remarks.instance_id,
                    NodeLabel::InstanceType => &mut remarks.instance_type,
                } = values[place % values.len()].clone()
            }),
            NodeAction::Reboot { asap, then, reason } => {
                self.request_reboot(name, caller.uid, (*asap, *then, reason.as_ref()))
            }
            NodeAction::CancelReboot => self.edit_node(name, |node| node.cycle.reboot = None),
            NodeAction::PowerUp if !is_pooled => self.wish_up(name),
            NodeAction::PowerUp => {
                self.edit_node(name, |node| node.cycle.wish = None);
                self.power_up_any(name);
            }
            NodeAction::PowerDown(urgency) if !is_pooled => {
                self.wish_down(name, *urgency);
                if *urgency == Urgency::Now {
                    self.fail_node(name, "an administrator powered it down");
                }
            }
            NodeAction::PowerDown(Urgency::WhenIdle) => self.edit_node(name, |node| {
                if matches!(node.power, Power::Booting(_) | Power::Up(_)) {
                    node.cycle.wish = Some(PowerWish::Down(Urgency::WhenIdle));
                }
            }),
            NodeAction::PowerDown(Urgency::AfterJobs) => {
                self.edit_node(name, |node| node.retiring |= node.power.instance().is_some())
            }
            NodeAction::PowerDown(Urgency::Now) => self.fail_node(name, "an administrator powered it down"),
        }
    }

    pub(crate) fn resume_node(&mut self, name: &NodeName) {
        let was_away = self.node(name).is_some_and(|node| match node.cycle.stage {
            Stage::On => node.marks.is_future,
            stage => matches!(stage, Stage::Rebooting(_)),
        });
        self.edit_node(name, |node| {
            undrain(node);
            (node.down, node.marks.is_future) = (None, false);
            match node.cycle.stage {
                Stage::PoweringDown(_) => switch_off(node),
                Stage::Rebooting(_) => (node.cycle.stage, node.cycle.reboot) = (Stage::On, None),
                Stage::On | Stage::Off | Stage::PoweringUp(_) => {}
            }
        });
        self.announce(drover_model::TriggerEvent::Resumed, Some(name));
        if was_away {
            self.expect_agent(name);
        }
    }
}
