//! Host lists such as `n[01-04,07],gpu1`.

use std::cmp::Ordering;
use std::fmt::Write;

use crate::limits::{MAX_HOST_NAME_BYTES, MAX_HOSTS};

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum HostListError {
    #[error("the host list has unbalanced or nested brackets")]
    Brackets,
    #[error("`{0}` in the host list is not a number or a rising range such as 1-4")]
    Range(String),
    #[error("the host list names more than {MAX_HOSTS} hosts")]
    TooMany,
    #[error("a name in the host list is longer than {MAX_HOST_NAME_BYTES} bytes")]
    TooLong,
}

/// Every name in a list, in the order written. Commas and white space separate names.
pub fn expand(list: &str) -> Result<Vec<String>, HostListError> {
    let mut in_brackets = false;
    let patterns = list.split(|c: char| {
        in_brackets = c == '[' || (in_brackets && c != ']');
        !in_brackets && (c == ',' || c.is_whitespace())
    });
    let mut names = Vec::new();
    for pattern in patterns.filter(|pattern| !pattern.is_empty()) {
        names.extend(expand_pattern(pattern, MAX_HOSTS - names.len())?);
    }
    Ok(names)
}

fn expand_pattern(mut pattern: &str, room: usize) -> Result<Vec<String>, HostListError> {
    let mut names = vec![String::new()];
    while !pattern.is_empty() {
        let choices = if let Some(rest) = pattern.strip_prefix('[') {
            let (ranges, rest) = rest.split_once(']').ok_or(HostListError::Brackets)?;
            pattern = rest;
            expand_ranges(ranges, room)?
        } else {
            let (text, rest) = pattern.split_at(pattern.find('[').unwrap_or(pattern.len()));
            if text.contains(']') {
                return Err(HostListError::Brackets);
            }
            pattern = rest;
            vec![text.to_owned()]
        };
        if names.len() * choices.len() > room {
            return Err(HostListError::TooMany);
        }
        let longest = |texts: &[String]| texts.iter().map(String::len).max().unwrap_or(0);
        if longest(&names) + longest(&choices) > MAX_HOST_NAME_BYTES {
            return Err(HostListError::TooLong);
        }
        names = names.iter().flat_map(|name| choices.iter().map(move |end| format!("{name}{end}"))).collect();
    }
    Ok(names)
}

fn expand_ranges(ranges: &str, room: usize) -> Result<Vec<String>, HostListError> {
    if ranges.contains('[') {
        return Err(HostListError::Brackets);
    }
    let mut numbers = Vec::new();
    for range in ranges.split(',') {
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        let (low, high) = number(first)
            .zip(number(last))
            .filter(|(low, high)| low <= high)
            .ok_or_else(|| HostListError::Range(range.chars().take(40).collect()))?;
        if high - low >= (room - numbers.len()) as u64 {
            return Err(HostListError::TooMany);
        }
        numbers.extend((low..=high).map(|value| format!("{value:0width$}", width = first.len())));
    }
    Ok(numbers)
}

fn number(digits: &str) -> Option<u64> {
    (digits.len() <= 18 && digits.bytes().all(|byte| byte.is_ascii_digit())).then(|| digits.parse().ok())?
}

/// A name's prefix, and the digits that end it with their value.
fn split(name: &str) -> (&str, &str, Option<u64>) {
    let (prefix, digits) = name.split_at(name.trim_end_matches(|c: char| c.is_ascii_digit()).len());
    number(digits).map_or((name, "", None), |value| (prefix, digits, Some(value)))
}

/// The short form of names, in the order given. A lone host has no brackets.
pub fn compress<S: AsRef<str>>(names: &[S]) -> String {
    let parts: Vec<_> = names.iter().map(|name| split(name.as_ref())).collect();
    let mut list = String::new();
    for family in parts.chunk_by(|a, b| a.0 == b.0 && a.2.is_some() && b.2.is_some()) {
        if !list.is_empty() {
            list.push(',');
        }
        list.push_str(family[0].0);
        if let [(_, digits, _)] = family {
            list.push_str(digits);
            continue;
        }
        let follows = |a: &(&str, &str, Option<u64>), b: &(&str, &str, Option<u64>)| {
            let same_padding = a.1.len() == b.1.len() || (a.1.starts_with('9') && b.1.starts_with('1'));
            a.2.map(|value| value + 1) == b.2 && same_padding
        };
        for (position, run) in family.chunk_by(follows).enumerate() {
            let _ = write!(list, "{}{}", if position == 0 { '[' } else { ',' }, run[0].1);
            if let [_, .., last] = run {
                let _ = write!(list, "-{}", last.1);
            }
        }
        list.push(']');
    }
    list
}

/// The order that people expect: `n2` before `n10`.
pub fn natural_order(a: &str, b: &str) -> Ordering {
    let key = |name| {
        let (prefix, digits, value) = split(name);
        (prefix, digits.len(), value)
    };
    key(a).cmp(&key(b))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn ranges_keep_their_padding_and_multiply() {
        assert_eq!(expand("a[08-10],b c[1,3]").unwrap(), ["a08", "a09", "a10", "b", "c1", "c3"]);
        assert_eq!(expand("r[1-2]n[1-2]-ib").unwrap(), ["r1n1-ib", "r1n2-ib", "r2n1-ib", "r2n2-ib"]);
    }

    #[test]
    fn compression_keeps_the_order() {
        assert_eq!(compress(&["n3", "n1", "n2", "g01", "g02"]), "n[3,1-2],g[01-02]");
        assert_eq!(compress(&["n9", "n10", "n011", "login"]), "n[9-10,011],login");
        assert_eq!(compress(&["cpu-7"]), "cpu-7");
    }

    #[test]
    fn malformed_and_oversized_lists_are_refused() {
        for list in ["n[1-2", "n1]", "n[[1]]"] {
            assert_eq!(expand(list), Err(HostListError::Brackets), "{list}");
        }
        for range in ["3-1", "a", "", "1-", "+1"] {
            assert_eq!(expand(&format!("n[{range}]")), Err(HostListError::Range(range.into())));
        }
        assert_eq!(expand("n[0-999999999999]"), Err(HostListError::TooMany));
        assert_eq!(expand("a[1-300]b[1-300]"), Err(HostListError::TooMany));
        assert_eq!(expand(&"x".repeat(256)), Err(HostListError::TooLong));
        assert_eq!(expand("n[1-65536]").unwrap().len(), MAX_HOSTS);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn expanding_undoes_compressing(names in prop::collection::vec("(n|g-)(0?[019]{0,3})", 0..24)) {
            prop_assert_eq!(expand(&compress(&names)).unwrap(), names);
        }

        #[test]
        fn any_text_is_refused_or_survives_a_round_trip(text in "[a0-9,é \\[\\]-]{0,16}") {
            if let Ok(names) = expand(&text) {
                prop_assert_eq!(expand(&compress(&names)).unwrap(), names);
            }
        }
    }
}
