//! The values of a blueprint, as it writes them.

use std::collections::HashMap;
use std::time::Duration;

use drover_blueprint::{PLACEHOLDER, show_duration};
use drover_model::{MiB, TimeLimit};
use drover_slurm::conf::NEVER;

/// What stands for a blank. `what` is as in `your project id`.
pub fn placeholder(what: &str) -> String {
    format!("{PLACEHOLDER}: {what}")
}

pub fn is_placeholder(text: &str) -> bool {
    text.starts_with(PLACEHOLDER)
}

/// Whether a source's value is only a mark to be replaced, such as `<ENTER-VALUE>`, `@EXC@` or `${SUBNET}`.
pub fn is_blank(text: &str) -> bool {
    let text = text.trim();
    let has = |open: &str, close: &str| text.split_once(open).is_some_and(|(_, rest)| rest.contains(close));
    let is_within =
        |open: &str, close: &str| text.len() > 2 && text.starts_with(open) && text.ends_with(close);
    let is_marked = is_within("@", "@") || is_within("${", "}");
    text.is_empty() || is_marked || !text.contains('\n') && (has("<", ">") || has("{{", "}}"))
}

#[derive(Clone, Debug, PartialEq)]
pub enum Value {
    /// A number or a truth value.
    Literal(String),
    Text(String),
    /// Written as a block of lines where YAML allows.
    Script(String),
    List(Vec<String>),
    Map(Map),
}

/// Keeps its order.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Map(pub Vec<Item>);

#[derive(Clone, Debug, PartialEq)]
pub struct Item {
    pub key: String,
    pub value: Value,
    /// Lines to go above it.
    pub comments: Vec<String>,
}

impl Map {
    /// Replaces any value that the key has.
    pub fn set(&mut self, key: &str, value: impl Into<Value>) {
        match self.0.iter_mut().find(|item| item.key == key) {
            Some(item) => item.value = value.into(),
            None => self.push(key, value, Vec::new()),
        }
    }

    /// As `set` for each pair, in linear time.
    pub fn set_all<'a>(&mut self, pairs: impl Iterator<Item = (&'a str, &'a str)>) {
        let mut places: HashMap<_, _> = self.0.iter().map(|item| item.key.clone()).zip(0..).collect();
        for (key, value) in pairs {
            let place = *places.entry(key.to_owned()).or_insert(self.0.len());
            match self.0.get_mut(place) {
                Some(item) => item.value = value.into(),
                None => self.push(key, value, Vec::new()),
            }
        }
    }

    pub fn push(&mut self, key: &str, value: impl Into<Value>, comments: Vec<String>) {
        self.0.push(Item { key: key.to_owned(), value: value.into(), comments });
    }

    /// Does nothing with `None`, or with a list or map that is empty.
    pub fn maybe(&mut self, key: &str, value: Option<impl Into<Value>>) {
        match value.map(Into::into) {
            Some(Value::List(items)) if items.is_empty() => {}
            Some(Value::Map(map)) if map.0.is_empty() => {}
            Some(value) => self.set(key, value),
            None => {}
        }
    }

    pub fn get(&self, key: &str) -> Option<&Value> {
        self.0.iter().find(|item| item.key == key).map(|item| &item.value)
    }

    pub fn remove(&mut self, key: &str) {
        self.0.retain(|item| item.key != key);
    }

    pub fn merge(&mut self, other: Self) {
        other.0.into_iter().for_each(|item| self.set(&item.key, item.value));
    }
}

macro_rules! conversions {
    ($($from:ty: $name:ident => $value:expr,)*) => {$(
        impl From<$from> for Value {
            fn from($name: $from) -> Self {
                $value
            }
        }
    )*};
}

conversions! {
    bool: it => Self::Literal(it.to_string()),
    u32: it => Self::Literal(it.to_string()),
    &str: it => Self::Text(it.to_owned()),
    String: it => Self::Text(it),
    Vec<String>: it => Self::List(it),
    Map: it => Self::Map(it),
    MiB: it => Self::Text(size(it)),
    Duration: it => Self::Text(duration(it)),
    TimeLimit: it => match it {
        TimeLimit::Minutes(minutes) => Duration::from_secs(u64::from(minutes) * 60).into(),
        TimeLimit::Unlimited => "unlimited".into(),
    },
}

pub fn gib(count: u32) -> MiB {
    MiB(u64::from(count) << 10)
}

fn size(MiB(count): MiB) -> String {
    if count > 0 && count.is_multiple_of(1024) {
        format!("{}GiB", count >> 10)
    } else {
        format!("{count}MiB")
    }
}

/// In whole seconds.
fn duration(span: Duration) -> String {
    show_duration(Duration::from_secs(span.as_secs()).min(NEVER))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_keeps_its_first_place_and_its_last_value() {
        let pairs = [("b", "1"), ("a", "2"), ("c", "3"), ("b", "4")];
        let mut one_by_one = Map::default();
        one_by_one.set("a", "0");
        let mut at_once = one_by_one.clone();
        pairs.into_iter().for_each(|(key, value)| one_by_one.set(key, value));
        at_once.set_all(pairs.into_iter());
        assert_eq!(at_once, one_by_one);
    }
}
