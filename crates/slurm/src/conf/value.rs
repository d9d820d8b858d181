//! The plain kinds of value in a cluster file. An error says what was expected.

use drover_model::limits::MAX_TEXT_BYTES;
use drover_model::{Gres, IndexSet, License, MiB, TimeLimit};

use crate::{display, values};

pub const MAX_NAME_BYTES: usize = 64;

/// A name of a cluster, pool, partition or machine type.
pub fn name(text: &str) -> Result<&str, String> {
    if text.len() > MAX_NAME_BYTES {
        return Err(format!("the name `{text}` is longer than {MAX_NAME_BYTES} characters"));
    }
    host_name(text)
}

/// Node names become folder names, and stand in host lists and comma lists.
pub fn host_name(text: &str) -> Result<&str, String> {
    let allowed = |c: char| c.is_ascii_alphanumeric() || matches!(c, '-' | '_' | '.');
    if text.is_empty() || text.starts_with(['-', '.']) || !text.chars().all(allowed) {
        return Err(format!(
            "`{text}` is not a name: use ASCII letters, digits and `_`, then also `-` and `.`"
        ));
    }
    Ok(text)
}

/// A feature, licence or generic resource: any word that a job's options could ask for.
pub fn label(text: &str) -> Result<&str, String> {
    let reserved = |c: char| c.is_whitespace() || c.is_control() || ",;&|()[]*\"".contains(c);
    if text.is_empty() || text.len() > MAX_TEXT_BYTES || text.contains(reserved) {
        return Err(format!("no job could ask for `{text}`: use one word, without any of ,;&|()[]*\""));
    }
    Ok(text)
}

pub fn list(text: &str) -> impl Iterator<Item = &str> {
    text.split(',').map(str::trim).filter(|item| !item.is_empty())
}

pub fn labels(text: &str) -> Result<Vec<String>, String> {
    list(within_text_limit(text)?).map(|item| label(item).map(str::to_owned)).collect()
}

/// The seconds between samples of tasks, from `N` or a list such as `task=N,energy=M`. The other
/// kinds are intervals for profiling, which is never on.
pub fn usage_interval(text: &str) -> Result<Option<u32>, String> {
    list(text).try_fold(None, |task, item| {
        let (kind, seconds) = item.split_once('=').unwrap_or(("task", item));
        match (&*kind.to_ascii_lowercase(), seconds.parse()) {
            ("task", Ok(seconds)) => Ok(Some(seconds)),
            ("energy" | "network" | "filesystem", Ok(_)) => Ok(task),
            _ => Err("expected seconds, or a list such as task=30".to_owned()),
        }
    })
}

pub fn is_unlimited(text: &str) -> bool {
    ["infinite", "unlimited", "-1"].iter().any(|word| text.eq_ignore_ascii_case(word))
}

/// As Slurm reads one: `010` is octal, `0x10` is hexadecimal, and `2k` is 2048.
pub fn number(text: &str) -> Result<u32, String> {
    let (digits, scale) = text.strip_suffix(['k', 'K']).map_or((text, 1), |digits| (digits, 1024));
    let (digits, radix) = match digits.strip_prefix("0x") {
        Some(digits) => (digits, 16),
        None => (digits, if digits.starts_with('0') { 8 } else { 10 }),
    };
    u32::from_str_radix(digits, radix)
        .ok()
        .and_then(|number| number.checked_mul(scale))
        .ok_or_else(|| format!("expected a whole number up to {}, with no unit or leading zero", u32::MAX))
}

pub fn number_within(text: &str, least: u32, most: u32) -> Result<u32, String> {
    number(text)
        .ok()
        .filter(|number| (least..=most).contains(number))
        .ok_or_else(|| format!("expected a whole number from {least} to {most}, with no unit"))
}

/// `None` stands for no limit.
pub fn limit(text: &str) -> Result<Option<u32>, String> {
    if is_unlimited(text) { Ok(None) } else { number(text).map(Some) }
}

pub(super) fn minutes(text: &str) -> Result<TimeLimit, String> {
    Ok(limit(text)?.map_or(TimeLimit::Unlimited, TimeLimit::Minutes))
}

pub fn megabytes(text: &str) -> Result<MiB, String> {
    let amount = number(text).map_err(|_| "expected a whole number of megabytes, with no unit")?;
    Ok(MiB(amount.into()))
}

/// Zero and `UNLIMITED` both stand for all of a node's memory.
pub fn memory_limit(text: &str) -> Result<MiB, String> {
    if is_unlimited(text) { Ok(MiB::ZERO) } else { megabytes(text) }
}

/// A default, which zero turns off.
pub fn default_cpus(text: &str) -> Result<Option<u32>, String> {
    limit(text).map(|count| count.filter(|count| *count > 0))
}

/// A default, which zero turns off.
pub fn default_megabytes(text: &str) -> Result<Option<MiB>, String> {
    memory_limit(text).map(|amount| Some(amount).filter(|amount| *amount > MiB::ZERO))
}

pub fn yes_or_no(text: &str) -> Result<bool, String> {
    match text.to_ascii_lowercase().as_str() {
        "yes" | "true" | "up" | "1" => Ok(true),
        "no" | "false" | "down" | "0" => Ok(false),
        _ => Err("expected YES or NO".into()),
    }
}

/// Looks a word up in any letter case.
pub fn one_of<T: Copy>(text: &str, choices: &[(&str, T)]) -> Result<T, String> {
    choices.iter().find(|(word, _)| word.eq_ignore_ascii_case(text)).map(|(_, value)| *value).ok_or_else(
        || {
            let words: Vec<_> = choices.iter().map(|(word, _)| *word).collect();
            format!("expected one of {}", words.join(", "))
        },
    )
}

/// The way back from `one_of`: the first word that stands for the value.
pub fn word_for<'a, T: PartialEq>(choices: &[(&'a str, T)], value: &T) -> Option<&'a str> {
    choices.iter().find(|(_, it)| it == value).map(|(word, _)| *word)
}

/// The words that are on, with commas between them.
pub(super) fn those_on<'a>(words: impl IntoIterator<Item = (bool, &'a str)>) -> String {
    display::comma_list(words.into_iter().filter(|(is_on, _)| *is_on).map(|(_, word)| word))
}

/// Such as `1-3,9`.
pub fn exit_codes(text: &str) -> Result<IndexSet, String> {
    list(text)
        .map(|item| {
            let (first, last) = item.split_once('-').unwrap_or((item, item));
            match (first.parse::<u8>(), last.parse::<u8>()) {
                (Ok(first), Ok(last)) if first <= last => Ok(u32::from(first)..=u32::from(last)),
                _ => Err("expected exit codes up to 255, such as 1-3,9".to_owned()),
            }
        })
        .collect()
}

pub fn port_range(text: &str) -> Result<IndexSet, String> {
    match text
        .split_once('-')
        .map(|(first, last)| (values::number::<u16>(first), values::number::<u16>(last)))
    {
        Some((Some(first @ 1..), Some(last))) if first <= last => {
            Ok([u32::from(first)..=last.into()].into_iter().collect())
        }
        _ => Err("expected a range of ports, such as 12000-12999".into()),
    }
}

/// What a cluster owns, such as `matlab:2,ansys`. The counts of a repeated name add up.
pub fn licenses(text: &str) -> Result<Vec<License>, String> {
    values::licenses(within_text_limit(text)?).ok_or_else(|| "expected a list of NAME or NAME:COUNT".into())
}

/// What a node has, such as `gpu:a100:2,bandwidth:4G`.
pub fn gres(text: &str) -> Result<Vec<Gres>, String> {
    within_text_limit(text)?;
    let mut offers: Vec<Gres> = Vec::new();
    for item in list(text) {
        let mut parts: Vec<&str> = item.split(':').collect();
        let count = parts[1..].last().and_then(|last| values::scaled_count(last));
        parts.truncate(parts.len() - usize::from(count.is_some()));
        let (name, kind) = match parts[..] {
            [.., "no_consume"] => return Err("`no_consume` is not built yet; use a feature".into()),
            ["mps", ..] => return Err("MPS is not built yet; share a GPU with `shard`".into()),
            [name] => (label(name)?, None),
            [name, kind] => (label(name)?, Some(label(kind)?.to_owned())),
            _ => return Err(format!("expected NAME[:TYPE]:COUNT, not `{item}`")),
        };
        if offers.iter().any(|offer| offer.name == name && offer.kind.is_some() != kind.is_some()) {
            return Err(format!("give every `{name}` a type, or none"));
        }
        let count = count.unwrap_or(1);
        match offers.iter_mut().find(|offer| offer.name == name && offer.kind == kind) {
            Some(offer) => offer.count = offer.count.saturating_add(count),
            None => offers.push(Gres { name: name.to_owned(), kind, count }),
        }
    }
    offers.retain(|offer| offer.count > 0);
    Ok(offers)
}

pub fn within_text_limit(text: &str) -> Result<&str, String> {
    if text.len() > MAX_TEXT_BYTES {
        return Err(format!("the value is longer than {MAX_TEXT_BYTES} bytes"));
    }
    Ok(text)
}
