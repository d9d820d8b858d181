//! Writes settings as `sacctmgr` shows them.

use std::collections::BTreeSet;

use drover_model::QosName;
use drover_model::accounting::{
    AdminLevel, AssociationSetting, Limit, ListEdit, PreemptMode, QosFlag, QosSetting, Shares,
};

use super::limits::{self, Slot};
use super::settings::QOS_FLAGS;
use crate::display::{self, comma_list};

/// A column's header, and the value for it.
pub type Spelt = (&'static str, String);

const CLEARED: &str = "NONE";

pub fn admin_level(level: AdminLevel) -> &'static str {
    match level {
        AdminLevel::None => "None",
        AdminLevel::Operator => "Operator",
        AdminLevel::Administrator => "Administrator",
    }
}

pub fn shares(shares: Shares) -> String {
    match shares {
        Shares::Count(count) => count.to_string(),
        Shares::Parent => "parent".into(),
    }
}

pub fn qos_flags(flags: &BTreeSet<QosFlag>) -> String {
    comma_list(QOS_FLAGS.iter().filter(|(_, flag)| flags.contains(flag)).map(|(name, _)| name))
}

pub fn preempt_mode(mode: Option<PreemptMode>, within: bool) -> String {
    let mode = match mode {
        None if within => None,
        None => Some("cluster"),
        Some(PreemptMode::Off) => Some("off"),
        Some(PreemptMode::Cancel) => Some("cancel"),
        Some(PreemptMode::Requeue) => Some("requeue"),
        Some(PreemptMode::Suspend) => Some("suspend"),
    };
    comma_list(within.then_some("within").into_iter().chain(mode))
}

pub fn signed<'a>(
    added: &'a BTreeSet<QosName>,
    removed: &'a BTreeSet<QosName>,
) -> impl Iterator<Item = String> {
    added.iter().map(|name| format!("+{name}")).chain(removed.iter().map(|name| format!("-{name}")))
}

fn qos_list(edit: &ListEdit<QosName>) -> String {
    match edit {
        ListEdit::Exactly(names) => comma_list(names),
        ListEdit::Adjust { added, removed } => comma_list(signed(added, removed)),
    }
}

fn or_cleared(value: Option<impl ToString>) -> String {
    value.map_or_else(|| CLEARED.into(), |value| value.to_string())
}

pub fn limit(limit: &Limit) -> Spelt {
    match limit {
        &Limit::Count(kind, count) => (
            limits::header(&Slot::Count(kind)),
            or_cleared(count.map(|count| limits::count_text(kind, count))),
        ),
        Limit::Tres(kind, counts) => {
            let counts = counts.iter().map(|(tres, count)| (tres, *count));
            (limits::header(&Slot::Tres(*kind)), limits::tres_text(counts))
        }
    }
}

pub fn of_association(setting: &AssociationSetting) -> Spelt {
    match setting {
        AssociationSetting::Limit(it) => limit(it),
        AssociationSetting::Shares(it) => ("Share", shares(*it)),
        AssociationSetting::Priority(priority) => ("Priority", or_cleared(*priority)),
        AssociationSetting::Qos(edit) => ("QOS", qos_list(edit)),
        AssociationSetting::DefaultQos(name) => ("Def QOS", or_cleared(name.as_ref())),
        AssociationSetting::Comment(text) => ("Comment", text.clone().unwrap_or_default()),
    }
}

pub fn of_qos(setting: &QosSetting) -> Spelt {
    let factor = |factor: Option<drover_model::Real>| or_cleared(factor.map(|it| format!("{:.4}", it.0)));
    match setting {
        QosSetting::Limit(it) => limit(it),
        QosSetting::Description(text) => ("Descr", text.clone()),
        QosSetting::Priority(priority) => ("Priority", priority.to_string()),
        QosSetting::Flags(ListEdit::Exactly(flags) | ListEdit::Adjust { added: flags, .. }) => {
            ("Flags", qos_flags(flags))
        }
        QosSetting::Preempts(edit) => ("Preempt", qos_list(edit)),
        &QosSetting::PreemptMode { mode, within } => {
            ("PreemptMode", preempt_mode(mode, within).to_uppercase())
        }
        QosSetting::GraceTime(time) => ("GraceTime", time.as_secs().to_string()),
        QosSetting::PreemptExemptTime(time) => {
            ("PreemptExemptTime", or_cleared(time.map(display::padded_duration)))
        }
        QosSetting::UsageFactor(it) => ("UsageFactor", factor(Some(*it))),
        QosSetting::LimitFactor(it) => ("LimitFactor", factor(*it)),
        QosSetting::UsageThreshold(it) => ("UsageThres", factor(*it)),
    }
}
