//! Reads keys and values from a blueprint's tree, and reports each fault where it was written.
//!
//! Derived deserializers stop at the first fault. Walking a tree finds them all.

use std::collections::HashSet;
use std::sync::Arc;

use drover_slurm::conf::{Findings, Place, Source, did_you_mean};

use crate::syntax::{self, Node, Value};

/// A blueprint goes five deep.
const MAX_DEPTH: usize = 16;

pub fn parse(source: &Arc<Source>, findings: &mut Findings) -> Option<Node> {
    let refuse = |(place, cause): (Place, String)| {
        findings.problem(&place, format!("this cannot be read as YAML: {cause}{}", quoting_advice(&place)))
    };
    syntax::parse(source, MAX_DEPTH).map_err(refuse).ok()
}

fn quoting_advice(Place { source, span }: &Place) -> &'static str {
    let start = source.text[..span.start].rfind('\n').map_or(0, |newline| newline + 1);
    let line = source.text[start..].lines().next().unwrap_or_default();
    if line.contains(&format!(" {}:", crate::PLACEHOLDER)) {
        "; put the placeholder in quotes"
    } else if line.split_once("${").is_some_and(|(before, _)| before.contains(['{', '['])) {
        "; within { } or [ ], put a value that has a variable in quotes"
    } else {
        ""
    }
}

/// A key and its value.
#[derive(Clone, Copy)]
pub struct Field<'a> {
    pub key: &'a str,
    /// Where the key is.
    pub place: &'a Place,
    pub node: &'a Node,
}

impl<'a> Field<'a> {
    /// Reads a single value.
    pub fn read<T>(
        self,
        parse: impl FnOnce(&'a str) -> Result<T, String>,
        findings: &mut Findings,
    ) -> Option<T> {
        let key = self.key;
        match &self.node.value {
            Value::Scalar(text) => {
                findings.check(&self.node.place, parse(text).map_err(|why| format!("{key}: {why}")))
            }
            Value::Blank => None,
            Value::Null => {
                let advice = self.comma_advice().unwrap_or("; give it one or remove it");
                findings.check(self.place, Err(format!("`{key}` has no value{advice}")))
            }
            _ => findings.check(self.place, Err(format!("`{key}` takes a single value"))),
        }
    }

    /// In `{ monthly: 5,000 }`, YAML takes `000` for a key with no value.
    pub fn comma_advice(self) -> Option<&'static str> {
        let follows_comma = self.place.source.text[..self.place.span.start].ends_with(',');
        (follows_comma && matches!(self.node.value, Value::Null)).then_some(
            "; within { } a comma ends a value, so write a number as 5000 or 0.19, and other text in quotes",
        )
    }

    /// Reads a list, of which a single value is the shortest.
    pub fn read_list<T>(
        self,
        parse: impl Fn(&'a str) -> Result<T, String>,
        findings: &mut Findings,
    ) -> Vec<T> {
        let items = match &self.node.value {
            Value::List(items) => items.as_slice(),
            Value::Map(_) => {
                findings.problem(self.place, format!("`{}` takes a list, such as [a, b]", self.key));
                &[]
            }
            _ => std::slice::from_ref(self.node),
        };
        let mut seen = HashSet::new();
        let mut once =
            |text| if seen.insert(text) { parse(text) } else { Err(format!("`{text}` is listed twice")) };
        let mut read = Vec::new();
        for node in items {
            if !findings.is_full() {
                read.extend(Self { node, ..self }.read(&mut once, findings));
            }
        }
        read
    }

    pub fn is_mapping(self) -> bool {
        matches!(self.node.value, Value::Map(_))
    }

    pub fn is_empty(self) -> bool {
        match &self.node.value {
            Value::Null => true,
            Value::Scalar(_) | Value::Blank => false,
            Value::List(items) => items.is_empty(),
            Value::Map(entries) => entries.is_empty(),
        }
    }

    /// The entries of a mapping, in the file's order. A key with nothing under it has none.
    pub fn entries(self, findings: &mut Findings) -> Option<Vec<Self>> {
        let pairs = match &self.node.value {
            Value::Map(pairs) => pairs.as_slice(),
            Value::Null => &[],
            Value::Blank => return None,
            _ => {
                return findings.check(self.place, Err(format!("`{}` takes `key: value` entries", self.key)));
            }
        };
        let mut seen = HashSet::new();
        let mut entries = Vec::new();
        for (Node { place, value }, node) in pairs {
            match value {
                Value::Scalar(key) if seen.insert(key) => entries.push(Self { key, place, node }),
                Value::Scalar(key) => findings.problem(place, format!("`{key}` is given twice; keep one")),
                _ => findings.problem(place, "a key must be a single word"),
            }
        }
        Some(entries)
    }

    /// Reads a mapping whose keys are fixed. Those that `read` does not ask for are problems.
    pub fn record<T>(
        self,
        findings: &mut Findings,
        read: impl FnOnce(&mut Record<'a, '_>) -> T,
    ) -> Option<T> {
        if findings.is_full() {
            return None;
        }
        let fields = self.entries(findings)?;
        let mut record = Record { owner: self, fields, known: Vec::new(), findings };
        let value = read(&mut record);
        for field in record.fields.iter().filter(|field| !record.known.contains(&field.key)) {
            let similar = || did_you_mean(field.key, record.known.iter().copied());
            let mut advice = field.comma_advice().map_or_else(similar, str::to_owned);
            if advice.is_empty() {
                advice = format!("; the keys are {}", record.known.join(", "));
            }
            record
                .findings
                .problem(field.place, format!("`{}` has no key `{}`{advice}", self.key, field.key));
        }
        Some(value)
    }
}

pub struct Record<'a, 'f> {
    owner: Field<'a>,
    fields: Vec<Field<'a>>,
    pub(super) known: Vec<&'static str>,
    pub findings: &'f mut Findings,
}

impl<'a> Record<'a, '_> {
    pub fn field(&mut self, key: &'static str) -> Option<Field<'a>> {
        if !self.known.contains(&key) {
            self.known.push(key);
        }
        self.fields.iter().find(|field| field.key == key).copied()
    }

    /// Whether some of a key's value is not known yet, so that nothing can be held against it.
    pub fn has_blank(&mut self, key: &'static str) -> bool {
        self.field(key).is_some_and(|field| field.node.has_blank())
    }

    pub fn required(&mut self, key: &'static str, example: &str) -> Option<Field<'a>> {
        let missing = format!("`{}` needs `{key}`, as in `{key}: {example}`", self.owner.key);
        let field = self.field(key);
        self.findings.check(self.owner.place, field.ok_or(missing))
    }

    pub fn get<T>(
        &mut self,
        key: &'static str,
        parse: impl FnOnce(&'a str) -> Result<T, String>,
    ) -> Option<T> {
        self.field(key)?.read(parse, self.findings)
    }

    /// Leaves `target` as it is if the key is absent.
    pub fn set<T>(
        &mut self,
        key: &'static str,
        target: &mut T,
        parse: impl FnOnce(&'a str) -> Result<T, String>,
    ) {
        if let Some(value) = self.get(key, parse) {
            *target = value;
        }
    }

    pub fn list<T>(
        &mut self,
        key: &'static str,
        parse: impl Fn(&'a str) -> Result<T, String>,
    ) -> Option<Vec<T>> {
        Some(self.field(key)?.read_list(parse, self.findings))
    }

    /// Reads a mapping within this one.
    pub fn nested<T>(&mut self, key: &'static str, read: impl FnOnce(&mut Record<'a, '_>) -> T) -> Option<T> {
        self.field(key)?.record(self.findings, read)
    }

    /// Reports a fault at a key, or at the mapping's own if it is absent.
    pub fn problem(&mut self, key: &'static str, message: impl Into<String>) {
        let place = self.field(key).unwrap_or(self.owner).place;
        self.findings.problem(place, message);
    }

    /// Refuses keys that mean something elsewhere. `why` follows the key in a sentence.
    pub fn refuse(&mut self, keys: &[&str], why: &str) {
        for field in self.fields.extract_if(.., |field| keys.contains(&field.key)) {
            self.findings.problem(field.place, format!("`{}` {why}", field.key));
        }
    }

    /// Refuses every key that has not been asked for.
    pub fn refuse_rest(&mut self, why: &str) {
        let rest =
            Vec::from_iter(self.fields.iter().map(|field| field.key).filter(|key| !self.known.contains(key)));
        self.refuse(&rest, why);
    }
}
