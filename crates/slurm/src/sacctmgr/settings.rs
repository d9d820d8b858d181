//! Reads the values that `add`, `modify` and `load` set.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use drover_model::accounting::{
    AccountSettings, AdminLevel, AssociationSetting, Limit, ListEdit, PreemptMode, QosFlag, QosSetting,
    Shares, UserSettings,
};
use drover_model::{Real, Tres};

use super::limits::{self, Slot};
use super::words::{self, Assignment};
use super::{error, fields, stands_for};
use crate::{Failure, display, values};

/// How Slurm's files write `Fairshare=parent`.
pub const PARENT_SHARES: u32 = 0x7fff_ffff;

pub const QOS_FLAGS: [(&str, QosFlag); 11] = [
    ("DenyOnLimit", QosFlag::DenyOnLimit),
    ("EnforceUsageThreshold", QosFlag::EnforceUsageThreshold),
    ("NoReserve", QosFlag::NoReserve),
    ("PartitionMaxNodes", QosFlag::PartitionMaxNodes),
    ("PartitionMinNodes", QosFlag::PartitionMinNodes),
    ("OverPartQOS", QosFlag::OverPartQos),
    ("PartitionTimeLimit", QosFlag::PartitionTimeLimit),
    ("RequiresReservation", QosFlag::RequiresReservation),
    ("NoDecay", QosFlag::NoDecay),
    ("Relative", QosFlag::Relative),
    ("UsageFactorSafe", QosFlag::UsageFactorSafe),
];

pub fn unknown_option(word: &str) -> Failure {
    Failure::new(1, format_args!(" Unknown option: {word}\n Use keyword 'where' to modify condition"))
}

fn invalid(name: &str, value: &str) -> Failure {
    error(format_args!("Invalid value for {name} ({value})"))
}

/// `None` for `-1`, which clears a value.
fn count<T: TryFrom<u64>>(name: &str, value: &str) -> Result<Option<T>, Failure> {
    if value == "-1" {
        return Ok(None);
    }
    let count = values::scaled_count(value).and_then(|count| T::try_from(count).ok());
    count.map(Some).ok_or_else(|| invalid(name, value).hint("give a whole number, or -1 to clear it"))
}

fn seconds(name: &str, word: &Assignment) -> Result<Option<u64>, Failure> {
    if ["-1", "infinite", "unlimited"].iter().any(|none| word.value.eq_ignore_ascii_case(none)) {
        return Ok(None);
    }
    let seconds = values::duration_seconds(word.value).filter(|seconds| seconds / 60 < u32::MAX.into());
    seconds.map(Some).ok_or_else(|| Failure::new(1, format_args!(" Bad {name} time format: {}", word.whole)))
}

pub fn factor(name: &str, value: &str) -> Result<Option<Real>, Failure> {
    match value.parse::<f64>() {
        Ok(-1.0) => Ok(None),
        Ok(factor) if factor.is_finite() && factor >= 0.0 => Ok(Some(factor.into())),
        _ => Err(invalid(name, value).hint("give a number that is not negative, or -1 to clear it")),
    }
}

/// In MiB. A size that is shown as `1.50G` or `1P` must read back.
fn memory(text: &str) -> Option<u64> {
    values::memory(text).map(|size| size.0).or_else(|| {
        let (number, unit) = text.split_at(text.find(|it: char| it.is_ascii_alphabetic())?);
        let power = ["G", "T", "P"].iter().position(|known| unit.eq_ignore_ascii_case(known))?;
        let size = number.parse::<f64>().ok()? * 1024_f64.powi(power as i32 + 1);
        (0.0..i64::MAX as f64).contains(&size).then_some(size.ceil() as u64)
    })
}

fn amount(tres: &Tres, value: &str) -> Result<Option<u64>, Failure> {
    match tres {
        Tres::Memory if value != "-1" => memory(value).map(Some).ok_or_else(|| invalid("mem", value)),
        _ => count(&tres.to_string(), value),
    }
}

fn amounts(list: &str) -> Result<BTreeMap<Tres, Option<u64>>, Failure> {
    let entry = |entry: &str| {
        let (name, value) = entry.split_once('=').ok_or_else(|| {
            error(format_args!("slurmdb_format_tres_str: no TRES id found for {entry}"))
                .hint("name each resource, as in cpu=4,mem=8G; cpu=-1 clears the limit on one")
        })?;
        let tres: Tres = name.parse().map_err(|cause| {
            error(format_args!("slurmdb_format_tres_str: no TRES known by type {name}")).hint(cause)
        })?;
        amount(&tres, value).map(|amount| (tres, amount))
    };
    list.split(',').map(entry).collect()
}

fn limit(header: &str, word: &Assignment) -> Result<Option<Limit>, Failure> {
    Ok(Some(match limits::slot(header) {
        None => return Ok(None),
        Some(&Slot::Count(kind)) if limits::is_time(kind) => {
            Limit::Count(kind, seconds(header, word)?.map(|seconds| seconds.div_ceil(60) as u32))
        }
        Some(&Slot::Count(kind)) => Limit::Count(kind, count(header, word.value)?),
        Some(&Slot::Tres(kind)) => Limit::Tres(kind, amounts(word.value)?),
        Some(Slot::One(kind, tres)) => Limit::Tres(*kind, [(tres.clone(), amount(tres, word.value)?)].into()),
    }))
}

/// `a,b`, or `+a,-b`, or a list after `+=` or `-=`.
fn list_edit<T: Ord>(
    word: &Assignment,
    item: impl Fn(&str) -> Result<T, Failure>,
) -> Result<ListEdit<T>, Failure> {
    let (mut plain, mut added, mut removed) = (BTreeSet::new(), BTreeSet::new(), BTreeSet::new());
    for entry in words::entries(word.value).filter(|_| word.value != "-1") {
        let name = entry.strip_prefix(['+', '-']).unwrap_or(entry);
        let list = match entry[..entry.len() - name.len()].chars().next().or(word.sign) {
            Some('+') => &mut added,
            Some(_) => &mut removed,
            None => &mut plain,
        };
        list.insert(item(name)?);
    }
    match (plain.is_empty(), word.sign.is_none() && added.is_empty() && removed.is_empty()) {
        (_, true) => Ok(ListEdit::Exactly(plain)),
        (true, false) => Ok(ListEdit::Adjust { added, removed }),
        (false, false) => Err(error("You can't use '=' and '+' or '-' in the same line")),
    }
}

/// The column that a key names. Only a list may be added to or taken from.
fn header(word: &Assignment) -> Option<&'static str> {
    let header = fields::column(word.key).map(|column| column.header);
    header.filter(|header| word.sign.is_none() || matches!(*header, "QOS" | "Flags" | "Preempt"))
}

/// `None` if the key is not one of an association's.
pub fn of_association(word: &Assignment) -> Result<Option<AssociationSetting>, Failure> {
    let unless_cleared = || Some(word.text()).filter(|text| !text.is_empty() && text != "-1");
    Ok(Some(match header(word) {
        Some("Share") if word.value.eq_ignore_ascii_case("parent") => {
            AssociationSetting::Shares(Shares::Parent)
        }
        Some("Share") => AssociationSetting::Shares(match count("FairShare", word.value)? {
            Some(PARENT_SHARES) => Shares::Parent,
            count => Shares::Count(count.unwrap_or(1)),
        }),
        Some("Priority") => AssociationSetting::Priority(count("Priority", word.value)?),
        Some("QOS") => AssociationSetting::Qos(list_edit(word, |name| Ok(name.to_lowercase().into()))?),
        Some("Def QOS") => AssociationSetting::DefaultQos(unless_cleared().map(Into::into)),
        Some("Comment") => AssociationSetting::Comment(unless_cleared()),
        Some(header) if !limits::is_only_for_qos(header) => {
            return Ok(limit(header, word)?.map(AssociationSetting::Limit));
        }
        _ => return Ok(None),
    }))
}

pub fn require_of_association(word: &Assignment) -> Result<AssociationSetting, Failure> {
    of_association(word)?.ok_or_else(|| unknown_option(word.whole))
}

pub fn set_on_account(settings: &mut AccountSettings, word: &Assignment) -> Result<(), Failure> {
    match word.sign {
        _ if word.is("Flags", 2) => {
            settings.users_coordinate = Some(users_coordinate(word.value)? != (word.sign == Some('-')));
        }
        None if word.is("Description", 1) => settings.description = Some(word.text()),
        None if word.is("Organization", 1) => settings.organization = Some(word.text()),
        None if word.is("Parent", 2) => settings.parent = Some(word.text().into()),
        _ => settings.association.push(require_of_association(word)?),
    }
    Ok(())
}

pub fn users_coordinate(flag: &str) -> Result<bool, Failure> {
    match flag.to_lowercase().as_str() {
        "usersarecoords" => Ok(true),
        "nousersarecoords" | "none" => Ok(false),
        _ => Err(invalid("Flags", flag).hint("an account's flag is UsersAreCoords or NoUsersAreCoords")),
    }
}

pub fn set_on_user(settings: &mut UserSettings, word: &Assignment) -> Result<(), Failure> {
    match header(word) {
        Some("Admin") => settings.level = Some(admin_level(word.value)?),
        Some("Def Acct") => settings.default_account = Some(word.text().into()),
        Some("Def WCKey") => settings.default_wckey = Some(word.text()),
        _ => settings.association.push(require_of_association(word)?),
    }
    Ok(())
}

pub fn admin_level(value: &str) -> Result<AdminLevel, Failure> {
    let levels = [
        ("None", AdminLevel::None),
        ("Operator", AdminLevel::Operator),
        ("Administrator", AdminLevel::Administrator),
        ("SuperUser", AdminLevel::Administrator),
    ];
    let level = levels.into_iter().find(|(name, _)| stands_for(value, name, 1)).map(|(_, level)| level);
    level.ok_or_else(|| invalid("AdminLevel", value).hint("the levels are None, Operator and Admin"))
}

pub fn of_qos(word: &Assignment) -> Result<QosSetting, Failure> {
    let unknown = || unknown_option(word.whole);
    Ok(match header(word).or(word.is("Description", 1).then_some("Descr")).ok_or_else(unknown)? {
        "Descr" => QosSetting::Description(word.text()),
        "Priority" => QosSetting::Priority(count("Priority", word.value)?.unwrap_or(0)),
        "Flags" => QosSetting::Flags(list_edit(word, |name| qos_flag(name, word.value))?),
        "Preempt" => QosSetting::Preempts(list_edit(word, |name| Ok(name.to_lowercase().into()))?),
        "PreemptMode" => {
            let (mode, within) = preempt_mode(word)?;
            QosSetting::PreemptMode { mode, within }
        }
        "GraceTime" if word.value.contains(':') => {
            QosSetting::GraceTime(Duration::from_secs(seconds("GraceTime", word)?.unwrap_or(0)))
        }
        "GraceTime" => QosSetting::GraceTime(Duration::from_secs(
            count::<u32>("GraceTime", word.value)?.unwrap_or(0).into(),
        )),
        "PreemptExemptTime" => {
            QosSetting::PreemptExemptTime(seconds("PreemptExemptTime", word)?.map(Duration::from_secs))
        }
        "UsageFactor" => QosSetting::UsageFactor(factor("UsageFactor", word.value)?.unwrap_or(1.0.into())),
        "LimitFactor" => QosSetting::LimitFactor(factor("LimitFactor", word.value)?),
        "UsageThres" => QosSetting::UsageThreshold(factor("UsageThreshold", word.value)?),
        header => QosSetting::Limit(limit(header, word)?.ok_or_else(unknown)?),
    })
}

fn qos_flag(name: &str, list: &str) -> Result<QosFlag, Failure> {
    QOS_FLAGS.iter().find(|(known, _)| known.eq_ignore_ascii_case(name)).map(|(_, flag)| *flag).ok_or_else(
        || {
            let known = display::comma_list(QOS_FLAGS.map(|(name, _)| name));
            Failure::new(
                1,
                format_args!(" Unknown QOS flag used in:\n  '{list}'\n Valid QOS flags are\n  '{known}'"),
            )
        },
    )
}

/// What becomes of a displaced job, and whether the QOS's own jobs may displace it.
pub fn preempt_mode(word: &Assignment) -> Result<(Option<PreemptMode>, bool), Failure> {
    let (mut modes, mut within, mut gang) = (Vec::new(), false, false);
    let bad = || Failure::new(1, format_args!(" Bad Preempt Mode given: {}", word.whole));
    for entry in words::names::<String>(word.value) {
        match entry.as_str() {
            "within" => within = true,
            "gang" => gang = true,
            "off" | "cluster" => modes.push(None),
            "cancel" => modes.push(Some(PreemptMode::Cancel)),
            "requeue" => modes.push(Some(PreemptMode::Requeue)),
            "suspend" => modes.push(Some(PreemptMode::Suspend)),
            _ => return Err(bad()),
        }
    }
    match modes[..] {
        // Slurm needs the word for suspension, which works here without it.
        [mode @ Some(PreemptMode::Suspend)] => Ok((mode, within)),
        _ if gang => {
            Err(error("PreemptMode=GANG is not supported by Drover: jobs do not share CPUs in turns"))
        }
        [] => Ok((None, within)),
        [mode] => Ok((mode, within)),
        _ => Err(bad()),
    }
}
