//! A node's state as Slurm has it: one base state, and flags.

use std::borrow::Cow;

use drover_model::{NodeView, Note, Power, Stage};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum BaseState {
    Unknown,
    Down,
    Idle,
    Allocated,
    Mixed,
    Future,
}

/// In the order that `scontrol` lists them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NodeFlag {
    Cloud,
    Completing,
    Drain,
    Maintenance,
    /// It will power down when its jobs end.
    PowerDown,
    RebootRequested,
    RebootIssued,
    Reserved,
    PoweredDown,
    NotResponding,
    PoweringUp,
    PoweringDown,
}

const FLAG_NAMES: [(NodeFlag, &str); 12] = [
    (NodeFlag::Cloud, "CLOUD"),
    (NodeFlag::Completing, "COMPLETING"),
    (NodeFlag::Drain, "DRAIN"),
    (NodeFlag::Maintenance, "MAINTENANCE"),
    (NodeFlag::PowerDown, "POWER_DOWN"),
    (NodeFlag::RebootRequested, "REBOOT_REQUESTED"),
    (NodeFlag::RebootIssued, "REBOOT_ISSUED"),
    (NodeFlag::Reserved, "RESERVED"),
    (NodeFlag::PoweredDown, "POWERED_DOWN"),
    (NodeFlag::NotResponding, "NOT_RESPONDING"),
    (NodeFlag::PoweringUp, "POWERING_UP"),
    (NodeFlag::PoweringDown, "POWERING_DOWN"),
];

/// The first that applies is the one shown.
const SUFFIXES: [(NodeFlag, &str); 8] = [
    (NodeFlag::Maintenance, "$"),
    (NodeFlag::RebootRequested, "@"),
    (NodeFlag::RebootIssued, "^"),
    (NodeFlag::PoweringUp, "#"),
    (NodeFlag::PoweringDown, "%"),
    (NodeFlag::PoweredDown, "~"),
    (NodeFlag::PowerDown, "!"),
    (NodeFlag::NotResponding, "*"),
];

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct NodeState {
    pub base: BaseState,
    flags: u16,
}

/// A state with its flags as one word, for charts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Condition {
    Full,
    Mixed,
    Idle,
    Draining,
    Starting,
    Stopping,
    Drained,
    Silent,
    Down,
    Off,
}

impl Condition {
    pub const ALL: [Self; 10] = {
        use Condition::*;
        [Full, Mixed, Idle, Draining, Starting, Stopping, Drained, Silent, Down, Off]
    };

    pub fn name(self) -> &'static str {
        ["full", "mixed", "idle", "draining", "starting", "stopping", "drained", "silent", "down", "off"]
            [self as usize]
    }

    /// Whether it runs jobs, or could at once.
    pub fn is_up(self) -> bool {
        self <= Self::Draining
    }
}

impl NodeState {
    pub fn of(view: &NodeView) -> Self {
        let node = &view.node;
        let only_completing = view.completing && view.jobs.len() <= 1;
        let stage = match node.cycle.stage {
            Stage::Rebooting(since) if reboots_for_a_job(view) => Stage::PoweringUp(since),
            stage => stage,
        };
        let is_rebooting = matches!(stage, Stage::Rebooting(_));
        let base = if node.marks.is_future {
            BaseState::Future
        } else if node.down.is_some() || is_rebooting {
            BaseState::Down
        } else if view.used_cpus > 0 && !only_completing {
            if view.used_cpus < node.effective_cpus() { BaseState::Mixed } else { BaseState::Allocated }
        } else if node.power == Power::Static && stage == Stage::On && node.boot.is_none() && !view.responding
        {
            BaseState::Unknown
        } else {
            BaseState::Idle
        };
        let should_respond = matches!(node.power, Power::Static | Power::Up(_))
            && stage == Stage::On
            && !matches!(base, BaseState::Unknown | BaseState::Future);
        let is_waking = matches!(stage, Stage::PoweringUp(_));
        let flags = [
            (NodeFlag::Cloud, node.pool.is_some() || node.on_demand),
            (NodeFlag::Completing, view.completing),
            (NodeFlag::Drain, node.drain.is_some() || node.retiring || node.cycle.is_emptying()),
            (NodeFlag::PowerDown, view.powering_down),
            (NodeFlag::RebootRequested, node.cycle.reboot.is_some() && stage == Stage::On),
            (NodeFlag::RebootIssued, is_rebooting),
            (NodeFlag::Maintenance, view.reservation.as_ref().is_some_and(|it| it.is_maintenance)),
            (NodeFlag::Reserved, view.reservation.is_some()),
            (NodeFlag::PoweredDown, node.power == Power::Off || stage == Stage::Off),
            (NodeFlag::NotResponding, (should_respond && !view.responding) || is_waking),
            (NodeFlag::PoweringUp, matches!(node.power, Power::Booting(_)) || is_waking),
            (
                NodeFlag::PoweringDown,
                matches!(node.power, Power::Stopping(_)) || matches!(stage, Stage::PoweringDown(_)),
            ),
        ];
        Self { base, flags: flags.iter().map(|(flag, set)| u16::from(*set) << *flag as u8).sum() }
    }

    pub fn has(self, flag: NodeFlag) -> bool {
        self.flags & 1 << flag as u8 != 0
    }

    pub fn condition(self) -> Condition {
        use NodeFlag::*;
        match self.base {
            _ if self.has(PoweringUp) || self.has(RebootIssued) => Condition::Starting,
            _ if self.has(PoweringDown) => Condition::Stopping,
            BaseState::Down => Condition::Down,
            _ if self.has(Drain) && self.is_busy() => Condition::Draining,
            _ if self.has(Drain) => Condition::Drained,
            BaseState::Future => Condition::Off,
            _ if self.has(PoweredDown) => Condition::Off,
            BaseState::Unknown => Condition::Silent,
            _ if self.has(NotResponding) => Condition::Silent,
            BaseState::Allocated => Condition::Full,
            _ if self.is_busy() => Condition::Mixed,
            _ => Condition::Idle,
        }
    }

    /// Some job holds a part of it.
    pub fn is_busy(self) -> bool {
        matches!(self.base, BaseState::Allocated | BaseState::Mixed) || self.has(NodeFlag::Completing)
    }

    /// Its place in `sinfo`'s order of states, where flags count for more than the base state.
    pub fn rank(self) -> i64 {
        use NodeFlag::*;
        let flags = [
            PowerDown,
            RebootIssued,
            PoweringDown,
            RebootRequested,
            Maintenance,
            PoweringUp,
            PoweredDown,
            NotResponding,
            Completing,
            Drain,
            Cloud,
            Reserved,
        ];
        flags.iter().fold(0, |rank, flag| rank * 2 + i64::from(self.has(*flag))) * 8 + self.base as i64
    }

    /// `alloc`, `idle~`, `drng`
    pub fn short(self) -> String {
        format!("{}{}", self.words().1, self.suffix())
    }

    /// `allocated`, `idle~`, `draining`
    pub fn long(self) -> String {
        format!("{}{}", self.words().0, self.suffix())
    }

    /// As `scontrol` prints it: `IDLE+CLOUD+POWERED_DOWN`.
    pub fn complete(self) -> String {
        let flags = FLAG_NAMES.iter().filter(|(flag, _)| self.has(*flag));
        flags.fold(self.base_words().0.to_ascii_uppercase(), |text, (_, name)| text + "+" + name)
    }

    fn base_words(self) -> (&'static str, &'static str) {
        match self.base {
            BaseState::Unknown => ("unknown", "unk"),
            BaseState::Down => ("down", "down"),
            BaseState::Idle => ("idle", "idle"),
            BaseState::Allocated => ("allocated", "alloc"),
            BaseState::Mixed => ("mixed", "mix"),
            BaseState::Future => ("future", "futr"),
        }
    }

    fn words(self) -> (&'static str, &'static str) {
        match self.base {
            _ if self.is_only_in_maintenance() => ("maint", "maint"),
            _ if self.has(NodeFlag::RebootIssued)
                || (self.has(NodeFlag::RebootRequested) && !self.is_busy()) =>
            {
                ("reboot", "boot")
            }
            _ if self.has(NodeFlag::Drain) && self.is_busy() => ("draining", "drng"),
            _ if self.has(NodeFlag::Drain) => ("drained", "drain"),
            BaseState::Idle | BaseState::Mixed if self.has(NodeFlag::Completing) => ("completing", "comp"),
            BaseState::Idle if self.has(NodeFlag::Reserved) && self.suffix_flag().is_none() => {
                ("reserved", "resv")
            }
            _ => self.base_words(),
        }
    }

    fn is_only_in_maintenance(self) -> bool {
        let is_at_rest = matches!(self.base, BaseState::Idle | BaseState::Unknown);
        is_at_rest && self.has(NodeFlag::Maintenance) && !self.has(NodeFlag::Drain)
    }

    fn suffix_flag(self) -> Option<&'static str> {
        SUFFIXES.iter().find(|(flag, _)| self.has(*flag)).map(|(_, suffix)| *suffix)
    }

    fn suffix(self) -> &'static str {
        let some_completing = self.words().1 == "alloc" && self.has(NodeFlag::Completing);
        if self.is_only_in_maintenance() || (self.has(NodeFlag::RebootRequested) && !self.is_busy()) {
            return if self.has(NodeFlag::NotResponding) { "*" } else { "" };
        }
        self.suffix_flag().unwrap_or(if some_completing { "+" } else { "" })
    }
}

fn reboots_for_a_job(view: &NodeView) -> bool {
    matches!(view.node.cycle.stage, Stage::Rebooting(_)) && !view.jobs.is_empty()
}

/// Why a node is down or drained. The note of one that is retiring or powering down has no time, which is `Timestamp(0)`.
pub fn node_note(view: &NodeView) -> Option<Cow<'_, Note>> {
    let node = &view.node;
    if let Some(reboot) = node.cycle.reboot.as_ref().filter(|_| !reboots_for_a_job(view)) {
        let progress = if node.cycle.stage == Stage::On { "" } else { " : reboot issued" };
        return Some(Cow::Owned(Note {
            reason: reboot.note.reason.clone() + progress,
            ..reboot.note.clone()
        }));
    }
    let reasons =
        [(node.retiring, "Retiring: cluster file changed"), (node.cycle.is_emptying(), "POWER_DOWN_ASAP")];
    let reason = reasons.into_iter().find_map(|(applies, reason)| applies.then_some(reason));
    let untimed = |reason: &str| Cow::Owned(Note { reason: reason.into(), by: None, at: Default::default() });
    let note = node.down.as_ref().or(node.drain.as_ref());
    // Drover's own notes may quote a cloud.
    note.map(|note| match note.by {
        None => Cow::Owned(Note { reason: super::plain(&note.reason), ..*note }),
        Some(_) => Cow::Borrowed(note),
    })
    .or_else(|| reason.map(untimed))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixtures::{busy, cloud_node, instance, node, note, with_node};

    #[test]
    fn states_have_three_spellings() {
        let silent = NodeView { responding: false, ..node("n1") };
        let drain = |view| with_node(view, |node| node.drain = Some(note("fan")));
        for (view, expected) in [
            (node("n1"), "idle idle IDLE"),
            (busy(node("n1"), 1), "mix mixed MIXED"),
            (busy(node("n1"), 4), "alloc allocated ALLOCATED"),
            (NodeView { completing: true, ..busy(node("n1"), 4) }, "comp completing IDLE+COMPLETING"),
            (drain(node("n1")), "drain drained IDLE+DRAIN"),
            (drain(busy(node("n1"), 1)), "drng draining MIXED+DRAIN"),
            (with_node(silent.clone(), |node| node.boot = None), "unk unknown UNKNOWN"),
            (with_node(silent, |node| node.down = Some(note("gone"))), "down* down* DOWN+NOT_RESPONDING"),
            (cloud_node("c-1", Power::Off), "idle~ idle~ IDLE+CLOUD+POWERED_DOWN"),
            (
                busy(cloud_node("c-1", Power::Booting(instance("c-1"))), 1),
                "mix# mixed# MIXED+CLOUD+POWERING_UP",
            ),
            (cloud_node("c-1", Power::Stopping(instance("c-1"))), "idle% idle% IDLE+CLOUD+POWERING_DOWN"),
        ] {
            let state = NodeState::of(&view);
            assert_eq!(format!("{} {} {}", state.short(), state.long(), state.complete()), expected);
        }
    }
}
