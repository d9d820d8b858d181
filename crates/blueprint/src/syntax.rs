//! A YAML document as a tree that knows where each part was written.

use std::fmt;
use std::sync::Arc;

use drover_slurm::conf::{Place, Source};
use serde::de::{Deserialize, Deserializer, MapAccess, SeqAccess, Visitor};
use serde_saphyr::{DuplicateKeyPolicy, Location, NonFiniteFloatPolicy, Spanned, UserMessageFormatter};

pub struct Node {
    pub place: Place,
    pub value: Value,
}

pub enum Value {
    Null,
    /// A placeholder, or a value whose variable has a problem. Reading it gives nothing, and raises nothing.
    Blank,
    Scalar(String),
    List(Vec<Node>),
    Map(Vec<(Node, Node)>),
}

/// A key that is given twice is kept twice. An error has its place and its cause.
pub fn parse(source: &Arc<Source>, max_depth: usize) -> Result<Node, (Place, String)> {
    let options = serde_saphyr::options! {
        duplicate_keys: DuplicateKeyPolicy::PassThrough,
        non_finite_float_policy: NonFiniteFloatPolicy::PassThrough,
        with_snippet: false,
        budget: serde_saphyr::budget! { max_depth: max_depth },
    };
    serde_saphyr::from_str_with_options(&source.text, options).map(|raw| Node::new(raw, source)).map_err(
        |error| {
            let place =
                error.location().map_or_else(|| source.place(0..0), |location| place(source, location));
            (place, error.render_with_formatter(&UserMessageFormatter))
        },
    )
}

fn place(source: &Arc<Source>, location: Location) -> Place {
    let span = location.span();
    let start = match span.byte_offset() {
        Some(offset) => offset as usize,
        None => {
            source.text.char_indices().nth(span.offset() as usize).map_or(source.text.len(), |(at, _)| at)
        }
    };
    source.place(start..start + span.byte_len().unwrap_or(0) as usize)
}

impl Node {
    fn new(raw: Spanned<Raw>, source: &Arc<Source>) -> Self {
        let place = place(source, raw.defined);
        let node = |raw| Self::new(raw, source);
        let value = match raw.value {
            Raw::Null => Value::Null,
            Raw::Text(text) => Value::Scalar(text),
            Raw::Literal => Value::Scalar(source.text[place.span.clone()].to_owned()),
            Raw::List(items) => Value::List(items.into_iter().map(node).collect()),
            Raw::Map(entries) => {
                Value::Map(entries.into_iter().map(|(key, value)| (node(key), node(value))).collect())
            }
        };
        Self { place, value }
    }

    pub(crate) fn has_blank(&self) -> bool {
        match &self.value {
            Value::Blank => true,
            Value::List(items) => items.iter().any(Self::has_blank),
            Value::Map(entries) => entries.iter().any(|(_, node)| node.has_blank()),
            Value::Null | Value::Scalar(_) => false,
        }
    }

    pub fn text(&self) -> Option<&str> {
        match &self.value {
            Value::Scalar(text) => Some(text),
            _ => None,
        }
    }
}

enum Raw {
    Null,
    Text(String),
    /// What YAML takes for a number or a truth value. It is read again from the source, so that
    /// a feature named `1.10` or a partition named `no` keeps its spelling.
    Literal,
    List(Vec<Spanned<Raw>>),
    Map(Vec<(Spanned<Raw>, Spanned<Raw>)>),
}

impl<'de> Deserialize<'de> for Raw {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(RawVisitor)
    }
}

struct RawVisitor;

impl<'de> Visitor<'de> for RawVisitor {
    type Value = Raw;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a value, a list or a mapping")
    }

    fn visit_unit<E>(self) -> Result<Raw, E> {
        Ok(Raw::Null)
    }

    fn visit_none<E>(self) -> Result<Raw, E> {
        Ok(Raw::Null)
    }

    fn visit_bool<E>(self, _: bool) -> Result<Raw, E> {
        Ok(Raw::Literal)
    }

    fn visit_i64<E>(self, _: i64) -> Result<Raw, E> {
        Ok(Raw::Literal)
    }

    fn visit_u64<E>(self, _: u64) -> Result<Raw, E> {
        Ok(Raw::Literal)
    }

    fn visit_f64<E>(self, _: f64) -> Result<Raw, E> {
        Ok(Raw::Literal)
    }

    fn visit_str<E>(self, text: &str) -> Result<Raw, E> {
        Ok(Raw::Text(text.to_owned()))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Raw, A::Error> {
        std::iter::from_fn(|| items.next_element().transpose()).collect::<Result<_, _>>().map(Raw::List)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<Raw, A::Error> {
        std::iter::from_fn(|| entries.next_entry().transpose()).collect::<Result<_, _>>().map(Raw::Map)
    }
}
