//! The fields that a body has, each as the text that a command would take for it.

use std::collections::BTreeMap;

use drover_slurm::values::Tense;
use serde_json::Value;

use crate::form::{Csv, Form, Inputs, Parse, Reading, date, is_blank};
use crate::shape::{Number, Schemas};
use crate::{Call, Fault, route};

pub const YES: &str = "yes";
pub const NO: &str = "no";

/// How a field is written. A number may be plain or wrapped whatever its schema says, since a record that a
/// GET gave wraps some that a description does not.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Text,
    /// Text, or a list of the least and the most.
    Range,
    Names,
    Switch,
    Signed,
    /// Zero is what a client sends for a count that it has not set.
    Count,
    WrappedCount,
    Date,
    WrappedDate,
    /// Zero counts, and infinity is this text.
    Amount(&'static str),
    /// MiB, or text with a unit. Without limit it is all of a node's.
    Memory,
}

/// What Slurm's own programs hold in a count of 16 or 32 bits that is not set, or has no limit.
const NO_VALUES: [u64; 4] = [0xfffe, 0xffff, 0xffff_fffe, 0xffff_ffff];

impl Kind {
    fn schema(self, schemas: &mut Schemas) -> Value {
        match self {
            Self::Text | Self::Range => String::schema(schemas),
            Self::Names => Csv::schema(schemas),
            Self::Switch => bool::schema(schemas),
            Self::Signed | Self::Count => i32::schema(schemas),
            Self::Date => i64::schema(schemas),
            Self::WrappedCount => Number::<u32>::schema(schemas),
            Self::WrappedDate | Self::Amount(_) | Self::Memory => Number::<u64>::schema(schemas),
        }
    }

    /// Empty for a value that asks for nothing.
    fn text(self, value: &Value, at: &mut Reading) -> Result<String, Fault> {
        // Slurm takes these forms too, though its schema has none of them.
        let phrase = value.as_str().filter(|text| !text.is_empty() && text.trim().parse::<u64>().is_err());
        let has_unit = phrase.is_some_and(|text| text.starts_with(|it: char| it.is_ascii_digit()));
        Ok(match self {
            Self::Range if value.is_array() => Vec::<String>::parse(value, at)?.join("-"),
            Self::Memory if has_unit => String::parse(value, at)?,
            Self::Date | Self::WrappedDate if let Some(text) = phrase => {
                format!("uts{}", date(text, Tense::Future)?.seconds())
            }
            Self::Amount(most) if *value == -1 => most.into(),
            Self::Memory => Self::Amount("0").text(value, at)?,
            Self::Text | Self::Range => String::parse(value, at)?,
            Self::Names => Csv::parse(value, at)?.0.join(","),
            Self::Switch => if bool::parse(value, at)? { YES } else { NO }.into(),
            Self::Signed => i32::parse(value, at)?.to_string(),
            _ => match (self, Number::<u64>::parse(value, at)?) {
                (Self::Amount(_), Number::Set(amount)) => amount.to_string(),
                (Self::Amount(most), Number::Infinite) => most.into(),
                (Self::Date | Self::WrappedDate, Number::Set(seconds @ 1..)) => format!("uts{seconds}"),
                (_, Number::Set(count @ 1..)) if !NO_VALUES.contains(&count) => count.to_string(),
                _ => String::new(),
            },
        })
    }
}

/// By the field's name: its text, and its value as it came.
#[derive(Default)]
pub struct Given(BTreeMap<&'static str, (String, Value)>);

/// A form that keeps its fields so.
pub trait Spelt: Form {
    fn given(&mut self) -> &mut Given;

    fn field(f: &mut Inputs<Self>, path: &'static str, kind: Kind, about: &str) {
        f.custom(path, about, &|schemas| kind.schema(schemas), &|form, value, at| {
            form.given().0.insert(path, (kind.text(value, at)?, value.clone()));
            Ok(())
        });
    }

    /// Its text is what the table has for its words, with commas between.
    fn words(f: &mut Inputs<Self>, path: &'static str, about: &str, table: &[(&'static str, &'static str)]) {
        let table = Vec::from_iter(table.iter().map(|pair| (pair.0, *pair)));
        f.flags(path, about, &table, |form, chosen| {
            let (words, mut meanings): (Vec<_>, Vec<_>) = chosen.into_iter().unzip();
            meanings.retain(|meaning| !meaning.is_empty());
            form.given().0.insert(path, (meanings.join(","), words.into()));
        });
    }
}

impl Given {
    /// `None` if the field is missing or asks for nothing.
    pub fn get(&self, path: &str) -> Option<&str> {
        self.even_if_empty(path).filter(|text| !text.is_empty())
    }

    pub fn even_if_empty(&self, path: &str) -> Option<&str> {
        self.0.get(path).map(|(text, _)| text.as_str())
    }

    pub fn switch(&self, path: &str) -> Option<bool> {
        self.get(path).map(|text| text == YES)
    }

    pub fn remove(&mut self, path: &str) {
        self.0.remove(path);
    }

    pub fn has_blanks(&self) -> bool {
        self.0.values().any(|(_, value)| is_blank(value))
    }

    pub fn names(&self) -> impl Iterator<Item = &'static str> {
        self.0.keys().copied()
    }

    /// The fields that ask for something.
    pub fn paths(&self) -> impl Iterator<Item = &'static str> {
        let asks = |(text, value): &(String, Value)| !text.is_empty() && !is_blank(value);
        self.0.iter().filter(move |(_, field)| asks(field)).map(|(path, _)| *path)
    }

    /// Drops what would change nothing in any of `records`, and so must not be refused as a change: a blank
    /// for what is blank already and, if the body is a record that was sent back, a value that is as it was.
    /// `shown_as` gives a field's name in a record.
    pub fn drop_unchanged(&mut self, records: &[Value], is_record: bool, shown_as: fn(&str) -> &str) {
        self.0.retain(|path, (text, value)| {
            let is_same = |shown: &Value| match text.as_str() {
                "" | NO if is_blank(value) => is_blank(shown),
                _ => shown == value && (is_record || is_blank(value)),
            };
            records.is_empty() || !records.iter().all(|it| it.get(shown_as(path)).is_some_and(is_same))
        });
    }
}

/// These fields of the records that `GET /slurm/VERSION/KIND/NAME` gives the caller now. There are none if it
/// fails.
pub fn shown(call: &mut Call, kind: &str, name: &str, fields: &[&str]) -> Vec<Value> {
    let Some(get) = route("GET", &["slurm", &call.version().to_string(), kind, name]) else {
        return Vec::new();
    };
    let inner = Call::new(call.client, call.caller.clone(), call.dialect).in_cluster(String::new());
    let document = get.run(inner, String::new(), Vec::new(), Ok(Value::Object(Default::default())));
    document.distinct_rows(&format!("{kind}s"), fields)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    /// API-3
    #[test]
    fn only_what_differs_from_the_record_is_a_change() {
        let left = |records: &[Value], is_record| {
            let mut given = Given(BTreeMap::from([
                ("comment", (String::new(), json!(""))),
                ("excluded_nodes", (String::new(), json!([]))),
                ("hold", (NO.into(), json!(false))),
                ("name", ("a".into(), json!("a"))),
            ]));
            given.drop_unchanged(records, is_record, |path| path);
            Vec::from_iter(given.0.into_keys())
        };
        let task = |hold| json!({ "comment": "x", "excluded_nodes": "", "hold": hold, "name": "a" });
        assert_eq!(left(&[task(false)], true), ["comment"]);
        assert_eq!(left(&[task(false), task(true)], false), ["comment", "hold", "name"]);
        assert_eq!(left(&[], true).len(), 4);
    }
}
