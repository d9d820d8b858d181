//! The shapes of `sacctmgr`'s words: `KEY=VALUE`, `KEY+=VALUE`, and lists of names.

use drover_model::UserName;

use super::stands_for;

/// Says whether the host has a user of exactly this name.
pub type IsLogin<'a> = &'a dyn Fn(&str) -> bool;

#[derive(Clone, Copy, Debug)]
pub struct Assignment<'a> {
    /// As it was given.
    pub whole: &'a str,
    pub key: &'a str,
    /// The `+` or `-` before the `=`.
    pub sign: Option<char>,
    /// Without any quotes round it.
    pub value: &'a str,
}

impl<'a> Assignment<'a> {
    pub fn parse(whole: &'a str) -> Option<Self> {
        let (left, value) = whole.split_once('=')?;
        let key = left.strip_suffix(['+', '-']).unwrap_or(left);
        Some(Self { whole, key, sign: left[key.len()..].chars().next(), value: unquoted(value) })
    }

    pub fn is(&self, name: &str, shortest: usize) -> bool {
        stands_for(self.key, name, shortest)
    }

    /// Slurm keeps text in lower case.
    pub fn text(&self) -> String {
        self.value.to_lowercase()
    }
}

/// Only a pair of quotes goes, so that `o'brien` and `students'` stay as they are.
pub fn unquoted(text: &str) -> &str {
    let within = |quote| text.strip_prefix(quote)?.strip_suffix(quote).filter(|it: &&str| !splits(it, quote));
    within('"').or_else(|| within('\'')).unwrap_or(text)
}

/// Whether the quotes round this belong to the first and the last entry of a list.
fn splits(inside: &str, quote: char) -> bool {
    inside.contains(&format!("{quote},{quote}"))
}

pub fn entries(list: &str) -> impl Iterator<Item = &str> {
    unquoted(list).split(',').map(|entry| unquoted(entry.trim())).filter(|entry| !entry.is_empty())
}

/// In lower case.
pub fn names<T: From<String>>(list: &str) -> impl Iterator<Item = T> {
    entries(list).map(|name| name.to_lowercase().into())
}

/// In lower case, unless the host spells the name as it is given: jobs go by the host's spelling.
pub fn user_name(name: &str, is_login: IsLogin) -> UserName {
    if name.contains(char::is_uppercase) && is_login(name) { name.into() } else { name.to_lowercase().into() }
}

pub fn user_names(list: &str, is_login: IsLogin) -> Vec<UserName> {
    entries(list).map(|name| user_name(name, is_login)).collect()
}

/// A line for each, indented as Slurm lists names.
pub fn indented(names: impl IntoIterator<Item = impl std::fmt::Display>) -> String {
    names.into_iter().map(|name| format!("  {name}\n")).collect()
}
