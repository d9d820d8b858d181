//! Filters on the free-form data of nodes, such as `disks>4&(rack=a|rack=b)`.

use std::cmp::Ordering;
use std::collections::BTreeMap;

use serde_json::Value;

use crate::limits::MAX_EXTRA_DEPTH;

/// Numbers that differ by less are equal.
const TOLERANCE: f64 = 0.00001;
const RESERVED: [char; 9] = [',', '&', '|', '<', '>', '=', '!', '(', ')'];

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum ExtraRule {
    /// The node's datum must stand to `value` in one of the `accepted` ways.
    Test {
        key: String,
        accepted: &'static [Ordering],
        value: String,
    },
    All(Vec<ExtraRule>),
    Any(Vec<ExtraRule>),
}

/// What a node's `Extra` says.
#[derive(Clone, Debug, Default)]
pub struct ExtraData(BTreeMap<String, Value>);

impl ExtraData {
    /// Only an object has anything to test.
    pub fn parse(json: &str) -> Result<Self, String> {
        if json.is_empty() {
            return Ok(Self::default());
        }
        match serde_json::from_str(json).map_err(|error| format!("a node's Extra must be JSON: {error}"))? {
            Value::Object(data) => Ok(Self(data.into_iter().collect())),
            _ => Ok(Self::default()),
        }
    }

    /// `value` is read as whatever kind of thing the node has. `None` if it cannot be.
    fn compare(&self, key: &str, value: &str) -> Option<Ordering> {
        let number = || value.parse::<f64>().ok().filter(|number| number.is_finite());
        match self.0.get(key)? {
            Value::String(own) => Some(own.as_str().cmp(value)),
            Value::Number(own) => {
                let difference = own.as_f64()? - number()?;
                Some(if difference.abs() < TOLERANCE { Ordering::Equal } else { difference.total_cmp(&0.0) })
            }
            Value::Bool(own) => {
                let is_word = ["false", "no", "off"].iter().any(|word| value.eq_ignore_ascii_case(word));
                Some(own.cmp(&!(is_word || number() == Some(0.0))))
            }
            Value::Null | Value::Array(_) | Value::Object(_) => None,
        }
    }
}

impl ExtraRule {
    /// The error says what is wrong.
    pub fn parse(mut text: &str) -> Result<Self, String> {
        let rule = group(&mut text, 0)?;
        if text.is_empty() { Ok(rule) } else { Err(format!("expected `&` or `|` before `{text}`")) }
    }

    pub fn admits(&self, data: &ExtraData) -> bool {
        match self {
            Self::Test { key, accepted, value } => {
                data.compare(key, value).is_some_and(|order| accepted.contains(&order))
            }
            Self::All(rules) => rules.iter().all(|rule| rule.admits(data)),
            Self::Any(rules) => rules.iter().any(|rule| rule.admits(data)),
        }
    }
}

fn take(text: &mut &str, prefix: &str) -> bool {
    text.strip_prefix(prefix).map(|rest| *text = rest).is_some()
}

fn group(text: &mut &str, depth: usize) -> Result<ExtraRule, String> {
    let (mut rules, mut is_any) = (vec![term(text, depth)?], None);
    while let Some(joiner) = ["&", ",", "|"].into_iter().find(|joiner| take(text, joiner)) {
        if *is_any.get_or_insert(joiner == "|") != (joiner == "|") {
            return Err("`&` and `|` need parentheses to be used together".into());
        }
        rules.push(term(text, depth)?);
    }
    Ok(if is_any == Some(true) { ExtraRule::Any(rules) } else { ExtraRule::All(rules) })
}

fn term(text: &mut &str, depth: usize) -> Result<ExtraRule, String> {
    use Ordering::{Equal, Greater, Less};
    const OPERATORS: [(&str, &[Ordering]); 6] = [
        ("<=", &[Less, Equal]),
        (">=", &[Greater, Equal]),
        ("!=", &[Less, Greater]),
        ("<", &[Less]),
        (">", &[Greater]),
        ("=", &[Equal]),
    ];
    if take(text, "(") {
        if depth == MAX_EXTRA_DEPTH {
            return Err(format!("parentheses are nested over {MAX_EXTRA_DEPTH} deep"));
        }
        let rule = group(text, depth + 1)?;
        return if take(text, ")") { Ok(rule) } else { Err(expected("`&`, `|` or `)`", text)) };
    }
    let key = word(text, "a key")?;
    let operator = OPERATORS.into_iter().find(|(operator, _)| take(text, operator));
    let (_, accepted) = operator.ok_or_else(|| expected("one of = != < <= > >=", text))?;
    Ok(ExtraRule::Test { key, accepted, value: word(text, "a value")? })
}

fn word(text: &mut &str, what: &str) -> Result<String, String> {
    let (word, rest) = text.split_at(text.find(RESERVED).unwrap_or(text.len()));
    *text = rest;
    if word.is_empty() { Err(expected(what, rest)) } else { Ok(word.to_owned()) }
}

fn expected(what: &str, rest: &str) -> String {
    if rest.is_empty() {
        format!("expected {what} at the end")
    } else {
        format!("expected {what} before `{rest}`")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_is_read_as_the_kind_that_the_node_has() {
        let data = ExtraData::parse(r#"{"a":1.23,"b":true,"c":0,"s":"bar","n":"12","z":null}"#).unwrap();
        let admits = |text| ExtraRule::parse(text).expect(text).admits(&data);
        let met = "a=1.23 a=123e-2 a!=1.24 b=200 b=foo b>false s!=1 s<baz n=12 n<9 c>=0.00000001 a=1.23,c=0&b=1 \
                   (c>1&a=1.23)|s=bar";
        let unmet = "a=x a!=x b=0 b!=foo c=false c>=0.0001 n=12.0 q!=1 z!=1 S=bar s=BAR (a<1|b=no)&c=0";
        met.split(' ').for_each(|text| assert!(admits(text), "{text}"));
        unmet.split(' ').for_each(|text| assert!(!admits(text), "{text}"));
    }

    /// SEC-6
    #[test]
    fn broken_filters_are_refused() {
        let broken =
            "a a= =1 a==1 a<=6<= a,<=6 a=5&&b=5 a=5& a=5&() a=5&b=5|c=5 a=1(b=2) (a=1)(b=2) (a=1 a=1)";
        let deep = |depth| format!("{}a=1{}", "(".repeat(depth), ")".repeat(depth));
        for text in broken.split(' ').chain(["", " (a=b)", &deep(MAX_EXTRA_DEPTH + 1), &deep(100_000)]) {
            assert!(ExtraRule::parse(text).is_err(), "{text}");
        }
        assert!(ExtraRule::parse(&deep(MAX_EXTRA_DEPTH)).is_ok());
    }
}
