//! A source's settings as a tree that knows where each was written, and which were read.
//!
//! Taking a value (`text`, `number`, `flag`, `texts`) marks it; finding one (`get`, `items`, `entries`) does not.
//! `report_unread` lists the rest.

use std::cell::Cell;
use std::sync::Arc;

use drover_blueprint::syntax::{self, Value};

use crate::value::is_blank;
use crate::{Place, Report, Source};

const MAX_DEPTH: usize = 32;

#[derive(Clone, Debug)]
pub struct Node {
    /// Its key; empty for the root and for a member of a list.
    pub key: String,
    /// That of its key, if it has one.
    pub place: Place,
    pub shape: Shape,
    is_read: Cell<bool>,
}

#[derive(Clone, Debug)]
pub enum Shape {
    Null,
    /// Numbers and truth values keep their spelling.
    Scalar(String),
    List(Vec<Node>),
    Map(Vec<Node>),
}

impl Node {
    pub fn new(key: impl Into<String>, place: Place, shape: Shape) -> Self {
        Self { key: key.into(), place, shape, is_read: Cell::new(false) }
    }

    /// The last entry with this key, unless it is null.
    pub fn get(&self, key: &str) -> Option<&Self> {
        self.entries().iter().rfind(|entry| entry.key == key).filter(|it| !matches!(it.shape, Shape::Null))
    }

    /// By keys with dots between, as in `Networking.SubnetId`.
    pub fn at(&self, path: &str) -> Option<&Self> {
        path.split('.').try_fold(self, Self::get)
    }

    pub fn entries(&self) -> &[Self] {
        if let Shape::Map(entries) = &self.shape { entries } else { &[] }
    }

    /// The members of a list. Anything else but null is a list of one.
    pub fn items(&self) -> &[Self] {
        match &self.shape {
            Shape::List(items) => items,
            Shape::Null => &[],
            _ => std::slice::from_ref(self),
        }
    }

    /// A single value, without marking it.
    pub fn peek(&self) -> Option<&str> {
        if let Shape::Scalar(text) = &self.shape { Some(text) } else { None }
    }

    /// Marks a single value only if `parse` takes it, so that a faulty one is still reported.
    pub fn read<'a, T>(&'a self, parse: impl FnOnce(&'a str) -> Option<T>) -> Option<T> {
        parse(self.peek()?).inspect(|_| self.skip())
    }

    /// Whether it is this very text. Only then is it marked.
    pub fn is(&self, text: &str) -> bool {
        self.read(|own| (own == text).then_some(())).is_some()
    }

    /// The word that it is, in any letter case.
    pub fn one_of(&self, words: &[&'static str]) -> Option<&'static str> {
        self.read(|text| words.iter().copied().find(|word| word.eq_ignore_ascii_case(text)))
    }

    pub fn text(&self) -> Option<&str> {
        self.read(Some)
    }

    /// The text, or a placeholder for `what` if it is a blank such as `<ENTER-VALUE>`.
    pub fn text_or_blank(&self, what: &str) -> Option<String> {
        self.text().map(|text| if is_blank(text) { crate::value::placeholder(what) } else { text.to_owned() })
    }

    pub fn texts(&self) -> Vec<String> {
        self.items().iter().filter_map(Self::text).map(str::to_owned).collect()
    }

    pub fn number(&self) -> Option<u32> {
        self.read(|text| text.trim().parse().ok())
    }

    pub fn flag(&self) -> Option<bool> {
        self.read(|text| match &*text.trim().to_ascii_lowercase() {
            "true" | "yes" | "on" => Some(true),
            "false" | "no" | "off" => Some(false),
            _ => None,
        })
    }

    /// Marks it and all within it as dealt with.
    pub fn skip(&self) {
        self.is_read.set(true);
    }

    /// For a setting that needs no counterpart while it has this value.
    pub fn skip_if(&self, text: &str) {
        self.is(text);
    }

    /// Reports it as dropped, with a reason.
    pub fn discard(&self, why: &str, report: &mut Report) {
        self.skip();
        let name = if self.key.is_empty() { "this entry" } else { &self.key };
        report.dropped(&self.place, format!("{name}: {why}"));
    }

    fn children(&self) -> &[Self] {
        if let Shape::List(children) | Shape::Map(children) = &self.shape { children } else { &[] }
    }

    /// Whether anything within it was read.
    pub fn is_touched(&self) -> bool {
        self.is_read.get() || self.children().iter().any(Self::is_touched)
    }

    fn is_empty(&self) -> bool {
        self.peek().is_none() && self.children().iter().all(Self::is_empty)
    }

    /// Lists as dropped each largest part of which nothing was read. `name` is its own; the root's is empty.
    pub fn report_unread(&self, name: &str, report: &mut Report) {
        if self.is_read.get() || self.is_empty() {
            return;
        }
        if !name.is_empty() && !self.is_touched() {
            return report.dropped(&self.place, name);
        }
        for (index, child) in self.children().iter().enumerate() {
            let name = match self.shape {
                Shape::List(_) => format!("{name}[{index}]"),
                _ if name.is_empty() => child.key.clone(),
                _ => format!("{name}.{}", child.key),
            };
            child.report_unread(&name, report);
        }
    }

    fn from_yaml(syntax::Node { place, value }: syntax::Node) -> Self {
        let entry = |(key, value)| {
            let key = Self::from_yaml(key);
            Self::new(key.peek().unwrap_or_default(), key.place.clone(), Self::from_yaml(value).shape)
        };
        let shape = match value {
            Value::Null | Value::Blank => Shape::Null,
            Value::Scalar(text) => Shape::Scalar(text),
            Value::List(items) => Shape::List(items.into_iter().map(Self::from_yaml).collect()),
            // To YAML, a template's `{{ name }}` is a mapping whose key is a mapping.
            Value::Map(entries) if entries.len() == 1 && matches!(entries[0].0.value, Value::Map(_)) => {
                Shape::Scalar("{{ … }}".into())
            }
            Value::Map(entries) => Shape::Map(entries.into_iter().map(entry).collect()),
        };
        Self::new("", place, shape)
    }
}

/// YAML, and so JSON.
pub fn parse(source: &Arc<Source>) -> Result<Node, String> {
    syntax::parse(source, MAX_DEPTH).map(Node::from_yaml).map_err(|(_, cause)| cause)
}
