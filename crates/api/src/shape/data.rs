//! A reply on its way to JSON or YAML.

use std::borrow::Cow;

use serde::{Serialize, Serializer};

pub enum Data {
    Null,
    Bool(bool),
    Signed(i64),
    Unsigned(u64),
    Real(f64),
    Text(Cow<'static, str>),
    List(Vec<Data>),
    Object(Vec<(&'static str, Data)>),
    /// An object whose names are not known beforehand.
    Map(Vec<(String, Data)>),
    /// A list of this length whose items are made as they are written, so that they never all exist.
    Lazy(usize, Box<dyn Fn(usize) -> Data>),
}

impl Data {
    pub fn word(word: &'static str) -> Self {
        Self::Text(word.into())
    }
}

/// Adds a field to an object, beneath any objects that its path names.
pub(super) fn insert(object: &mut Vec<(&'static str, Data)>, path: &'static str, data: Data) {
    let Some((name, rest)) = path.split_once('/') else { return object.push((path, data)) };
    if let Some((_, Data::Object(inner))) = object.iter_mut().rev().find(|(known, _)| *known == name) {
        return insert(inner, rest, data);
    }
    let mut inner = Vec::new();
    insert(&mut inner, rest, data);
    object.push((name, Data::Object(inner)));
}

impl Serialize for Data {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Null => out.serialize_unit(),
            Self::Bool(it) => out.serialize_bool(*it),
            Self::Signed(it) => out.serialize_i64(*it),
            Self::Unsigned(it) => out.serialize_u64(*it),
            // JSON has no other numbers, and null would not fit the schema.
            Self::Real(it) => out.serialize_f64(if it.is_finite() { *it } else { 0.0 }),
            Self::Text(it) => out.serialize_str(it),
            Self::List(items) => out.collect_seq(items),
            Self::Object(fields) => out.collect_map(fields.iter().map(|(name, data)| (name, data))),
            Self::Map(entries) => out.collect_map(entries.iter().map(|(name, data)| (name, data))),
            Self::Lazy(length, item) => out.collect_seq((0..*length).map(item)),
        }
    }
}
