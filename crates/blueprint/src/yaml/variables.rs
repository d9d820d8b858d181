//! A blueprint's `vars`, and its placeholders. Both work on parsed values, so neither can change its structure.

use std::collections::BTreeMap;

use drover_model::limits::MAX_CLUSTER_FILE_BYTES;
use drover_slurm::conf::{Findings, did_you_mean};

use super::tree::Field;
use crate::syntax::{Node, Value};
use crate::{PLACEHOLDER, Placeholder, Variables};

/// `None` is a variable that is blank or has a problem. That is reported once, where it is declared.
type Known = BTreeMap<String, Option<String>>;

/// Replaces `${NAME}` throughout, and turns placeholders into values that are read as absent.
pub fn resolve(root: &mut Node, set: &Variables, findings: &mut Findings) -> Vec<Placeholder> {
    let start = root.place.source.place(0..0);
    let Value::Map(entries) = &mut root.value else { return Vec::new() };
    let mut pass = Pass { known: None, room: MAX_CLUSTER_FILE_BYTES, placeholders: Vec::new(), findings };
    let mut place = start;
    if let Some((key, node)) = entries.iter_mut().find(|(key, _)| key.text() == Some("vars")) {
        place = key.place.clone();
        pass.known = Some(pass.declare(Field { key: "vars", place: &place, node }, set));
    }
    for name in set.keys() {
        let advice = match &pass.known {
            Some(known) if known.contains_key(name) => continue,
            Some(known) => advice(name, known),
            None => "; declare it under `vars`".into(),
        };
        pass.findings.problem(&place, format!("--set: there is no variable `{name}`{advice}"));
    }
    for (key, node) in entries.iter_mut().filter(|(key, _)| key.text() != Some("vars")) {
        pass.visit(&mut vec![key.text().unwrap_or_default().to_owned()], node);
    }
    pass.placeholders.sort_by_key(|placeholder| placeholder.place.span.start);
    pass.placeholders
}

struct Pass<'f> {
    /// `None` for a file with no `vars`, in which `$` means nothing.
    known: Option<Known>,
    /// How many more bytes variables may add.
    room: usize,
    placeholders: Vec<Placeholder>,
    findings: &'f mut Findings,
}

impl Pass<'_> {
    fn declare(&mut self, vars: Field, set: &Variables) -> Known {
        let mut known = Known::new();
        for entry in vars.entries(self.findings).unwrap_or_default() {
            if !is_name(entry.key) {
                let message = "a variable's name is letters, digits, `_` and `-`, with a letter or `_` first";
                self.findings.problem(entry.place, message);
            }
            let value = if let Some(value) = set.get(entry.key) {
                Some(value.clone())
            } else if let Some(text) = placeholder(entry.node) {
                Some(text)
            } else if matches!(entry.node.value, Value::Null) && entry.comma_advice().is_none() {
                let message = format!("`{0}` has no value; give it one, or pass --set {0}=VALUE", entry.key);
                self.findings.check(entry.place, Err(message))
            } else {
                // A default may use the variables above it.
                let text = entry.read(Ok, self.findings);
                let value = text.map(|text| substitute(text, &known, &mut self.room));
                value.and_then(|value| self.findings.check(&entry.node.place, value)).flatten()
            };
            let key = format!("vars.{}", entry.key);
            known.insert(entry.key.to_owned(), value.filter(|text| !self.notice(&key, text, entry.node)));
        }
        known
    }

    /// Whether this is a placeholder, which it keeps.
    fn notice(&mut self, key: &str, text: &str, node: &Node) -> bool {
        let Some(hint) = text.strip_prefix(PLACEHOLDER) else { return false };
        let hint = hint.trim_start_matches([':', ' ']).lines().next().unwrap_or_default().to_owned();
        self.placeholders.push(Placeholder { place: node.place.clone(), key: key.to_owned(), hint });
        true
    }

    fn visit(&mut self, path: &mut Vec<String>, node: &mut Node) {
        if placeholder(node).is_some_and(|text| self.notice(&path.join("."), &text, node)) {
            node.value = Value::Blank;
        }
        match &mut node.value {
            Value::Scalar(text) if !is_script(path) => {
                let Some(known) = self.known.as_ref().filter(|_| !self.findings.is_full()) else { return };
                let value = self.findings.check(&node.place, substitute(text, known, &mut self.room));
                node.value = value.flatten().map_or(Value::Blank, Value::Scalar);
            }
            Value::List(items) => items.iter_mut().for_each(|item| self.visit(path, item)),
            Value::Map(entries) => {
                for (key, node) in entries {
                    let name = key.text().unwrap_or_default();
                    if self.known.is_some() && name.contains("${") {
                        self.findings
                            .problem(&key.place, "a variable can stand in a value, but not in a key");
                    }
                    // Only for show, and a file can have many values under one long key.
                    path.push(name[..name.floor_char_boundary(64)].to_owned());
                    self.visit(path, node);
                    path.pop();
                }
            }
            _ => {}
        }
    }
}

/// In a list, YAML takes an unquoted `FILL-IN: a subnet` for a mapping.
fn placeholder(node: &Node) -> Option<String> {
    match &node.value {
        Value::Scalar(text) if text.starts_with(PLACEHOLDER) => Some(text.clone()),
        Value::Map(entries) => match &entries[..] {
            [(key, hint)] if key.text() == Some(PLACEHOLDER) => {
                Some(format!("{PLACEHOLDER}: {}", hint.text().unwrap_or_default()))
            }
            _ => None,
        },
        _ => None,
    }
}

/// In a script, `${NAME}` is the shell's.
fn is_script(path: &[String]) -> bool {
    matches!(
        Vec::from_iter(path.iter().map(String::as_str))[..],
        ["head" | "login", "startup"] | ["pools", _, "startup"]
    )
}

fn is_name(text: &str) -> bool {
    super::ids::is_word(text, "_-") && text.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_')
}

fn advice(name: &str, known: &Known) -> String {
    Some(did_you_mean(name, known.keys().map(String::as_str)))
        .filter(|advice| !advice.is_empty())
        .unwrap_or_else(|| "; declare it under `vars`, above any variable that uses it".into())
}

/// `None` if it uses a variable that has no value. What a variable holds is not searched again.
fn substitute(mut text: &str, known: &Known, room: &mut usize) -> Result<Option<String>, String> {
    let mut whole = String::new();
    let mut is_complete = true;
    while let Some((before, after)) = text.split_once("${") {
        if let Some(before) = before.strip_suffix('$') {
            whole.extend([before, "${"]);
            text = after;
            continue;
        }
        let (name, rest) = (after.split_once('}').filter(|(name, _)| is_name(name)))
            .ok_or("`${` starts a variable, as in `${size}`; for the characters themselves, write `$${`")?;
        let value =
            known.get(name).ok_or_else(|| format!("there is no variable `{name}`{}", advice(name, known)))?;
        is_complete &= value.is_some();
        let value = value.as_deref().unwrap_or_default();
        *room = room
            .checked_sub(value.len())
            .ok_or_else(|| format!("variables may add {} MiB to a file", MAX_CLUSTER_FILE_BYTES >> 20))?;
        whole.extend([before, value]);
        text = rest;
    }
    Ok(is_complete.then(|| whole + text))
}
