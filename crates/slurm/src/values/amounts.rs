//! Time limits, memory, and counts of nodes, devices and licences.

use drover_model::limits::MAX_HOSTS;
use drover_model::{Gres, License, MiB, NodeCount, TimeLimit};

use super::{number, split_digits};

/// `M`, `M:S`, `H:M:S`, `D-H`, `D-H:M` or `D-H:M:S`, in seconds.
pub fn duration_seconds(text: &str) -> Option<u64> {
    let field = |text: &str| number::<u32>(text).map(u64::from);
    let fields = |text: &str| text.splitn(3, ':').map(field).collect::<Option<Vec<_>>>();
    match text.split_once('-') {
        Some((days, "")) => Some(field(days)? * 86_400),
        Some((days, clock)) => {
            let seconds: u64 =
                fields(clock)?.iter().zip([3600, 60, 1]).map(|(count, unit)| count * unit).sum();
            Some(field(days)? * 86_400 + seconds)
        }
        None => match fields(text)?[..] {
            [minutes] => Some(minutes * 60),
            [minutes, seconds] => Some(minutes * 60 + seconds),
            [hours, minutes, seconds] => Some(hours * 3600 + minutes * 60 + seconds),
            _ => None,
        },
    }
}

/// A duration rounded up to minutes. Zero, `-1`, `INFINITE` and `UNLIMITED` set no limit.
pub fn time_limit(text: &str) -> Option<TimeLimit> {
    if ["-1", "infinite", "unlimited"].iter().any(|word| text.eq_ignore_ascii_case(word)) {
        return Some(TimeLimit::Unlimited);
    }
    match duration_seconds(text)? {
        0 => Some(TimeLimit::Unlimited),
        seconds => u32::try_from(seconds.div_ceil(60)).ok().map(TimeLimit::Minutes),
    }
}

/// Mebibytes, or a size in `K`, `M`, `G` or `T`, rounded up.
pub fn memory(text: &str) -> Option<MiB> {
    let text = text.trim_start();
    let (digits, unit) = split_digits(text.strip_prefix('+').unwrap_or(text));
    let count: u64 = digits.parse().ok()?;
    let amount = match unit.to_ascii_lowercase().as_str() {
        "k" | "kb" => count.div_ceil(1024),
        "" | "m" | "mb" => count,
        "g" | "gb" => count.checked_mul(1 << 10)?,
        "t" | "tb" => count.checked_mul(1 << 20)?,
        _ => return None,
    };
    i64::try_from(amount).is_ok().then_some(MiB(amount))
}

/// A count, times a power of 1024 if it ends in `K`, `M`, `G`, `T` or `P`.
pub fn scaled_count(text: &str) -> Option<u64> {
    let (digits, unit) = split_digits(text);
    let power = ["", "k", "m", "g", "t", "p"].iter().position(|known| unit.eq_ignore_ascii_case(known))?;
    digits.parse::<u64>().ok()?.checked_mul(1 << (10 * power))
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum NodeCountError {
    #[error("\"{0}\" is not a valid node count")]
    Invalid(String),
    #[error("Maximum node count {max} is less than minimum node count {min}")]
    Backward { min: u32, max: u32 },
}

/// `N`, `MIN-MAX`, or a list of the counts that will do, such as `1,3` or `1-15:4`.
pub fn node_count(text: &str) -> Result<NodeCount, NodeCountError> {
    let invalid = |text: &str| NodeCountError::Invalid(text.into());
    if text.contains([',', ':']) {
        let sizes = super::indexes(text).ok_or_else(|| invalid(text))?;
        return match (sizes.first(), sizes.last()) {
            (Some(min), Some(max)) if max as usize <= MAX_HOSTS => {
                Ok(NodeCount { min, max, sizes: sizes.iter().collect() })
            }
            _ => Err(invalid(text)),
        };
    }
    let count = |text: &str| {
        let count = scaled_count(text.trim()).and_then(|count| i32::try_from(count).ok());
        count.map(i32::unsigned_abs).ok_or_else(|| invalid(text))
    };
    let (min, max) = match text.split_once('-') {
        Some(("", max)) => (1, count(max)?),
        Some((min, max)) => (count(min)?, count(max)?),
        None => return count(text).map(NodeCount::exactly),
    };
    if max < min {
        return Err(NodeCountError::Backward { min, max });
    }
    Ok(NodeCount { min, max, sizes: Vec::new() })
}

/// A list of `NAME[:KIND][:COUNT]`, or `none`. Of two entries for the same thing, the last holds.
pub fn gres(text: &str) -> Option<Vec<Gres>> {
    let mut list: Vec<Gres> = Vec::new();
    if text.eq_ignore_ascii_case("none") {
        return Some(list);
    }
    for entry in text.split(',').filter(|entry| !entry.is_empty()) {
        let entry = entry.strip_prefix("gres/").unwrap_or(entry);
        let fields: Vec<_> = entry.split([':', '=']).collect();
        let (name, kind, count) = match fields[..] {
            _ if fields.contains(&"") => return None,
            [name] => (name, None, 1),
            [name, last] => scaled_count(last).map_or((name, Some(last), 1), |count| (name, None, count)),
            [name, kind, count] => (name, Some(kind), scaled_count(count)?),
            _ => return None,
        };
        list.retain(|earlier| earlier.name != name || earlier.kind.as_deref() != kind);
        list.push(Gres { name: name.into(), kind: kind.map(Into::into), count });
    }
    Some(list)
}

/// A list of `NAME[:COUNT]`. The counts of a repeated name add up.
pub fn licenses(text: &str) -> Option<Vec<License>> {
    let mut list: Vec<License> = Vec::new();
    for entry in text.split([',', ';']).filter(|entry| !entry.is_empty()) {
        let (name, count) = match entry.split_once([':', '=']) {
            Some(("", _)) => return None,
            Some((name, count)) => (name, number(count)?),
            None => (entry, 1),
        };
        match list.iter_mut().find(|license| license.name == name) {
            Some(license) => license.count = license.count.checked_add(count)?,
            None => list.push(License { name: name.into(), count }),
        }
    }
    Some(list)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn time_limits_take_six_forms_and_round_up() {
        for (text, minutes) in [
            ("5", 5),
            ("0:1", 1),
            ("90:61", 92),
            ("1:2:3", 63),
            ("1-2", 1560),
            ("1-2:3", 1563),
            ("1-2:3:4", 1564),
        ] {
            assert_eq!(time_limit(text), Some(TimeLimit::Minutes(minutes)), "{text}");
        }
        for text in ["0", "0:0", "-1", "infinite", "UNLIMITED"] {
            assert_eq!(time_limit(text), Some(TimeLimit::Unlimited), "{text}");
        }
        for text in
            ["", "1:2:3:4", "1:", ":5", "1::2", "5m", "1.5", " 5", "+5", "1-2-3", "1:2-3", "99999999999"]
        {
            assert_eq!(time_limit(text), None, "{text}");
        }
    }

    #[test]
    fn memory_is_rounded_up_to_mebibytes() {
        for (text, amount) in
            [("0", 0), ("1k", 1), ("1025K", 2), ("5", 5), ("1mb", 1), ("1GB", 1024), ("1T", 1 << 20)]
        {
            assert_eq!(memory(text), Some(MiB(amount)), "{text}");
        }
        for text in ["", "G", "1gib", "1p", "1.5G", "-1", "1b", "99999999999999999999", "99999999999999999T"]
        {
            assert_eq!(memory(text), None, "{text}");
        }
    }

    #[test]
    fn node_counts_are_numbers_ranges_or_lists() {
        let read = |text| node_count(text).map(|count| (count.min, count.max, count.sizes));
        assert_eq!(read("1k"), Ok((1024, 1024, vec![])));
        assert_eq!(read("2-4"), Ok((2, 4, vec![])));
        assert_eq!(read("3,1"), Ok((1, 3, vec![1, 3])));
        assert_eq!(read("1-15:4"), Ok((1, 13, vec![1, 5, 9, 13])));
        assert_eq!(read("2-1"), Err(NodeCountError::Backward { min: 2, max: 1 }));
        assert_eq!(read("1x"), Err(NodeCountError::Invalid("1x".into())));
    }

    #[test]
    fn gres_may_leave_out_the_kind_or_the_count() {
        let one = |kind: Option<&str>, count| {
            Some(vec![Gres { name: "gpu".into(), kind: kind.map(Into::into), count }])
        };
        assert_eq!(gres("gpu"), one(None, 1));
        assert_eq!(gres("gres/gpu=1k"), one(None, 1024));
        assert_eq!(gres("gpu:1,gpu:2"), one(None, 2));
        assert_eq!(gres("gpu:a100"), one(Some("a100"), 1));
        assert_eq!(gres("gpu:2080ti:4"), one(Some("2080ti"), 4));
        assert_eq!((gres("NONE"), gres("gpu:"), gres("gpu:a100:x")), (Some(vec![]), None, None));
    }

    #[test]
    fn repeated_licences_add_up() {
        let license = |name: &str, count| License { name: name.into(), count };
        assert_eq!(licenses("a,b=2;a:3"), Some(vec![license("a", 4), license("b", 2)]));
        assert_eq!(licenses("a:x"), None);
    }
}
