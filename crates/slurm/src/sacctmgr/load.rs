//! `sacctmgr load`: reads a file of associations, such as `dump` writes.

use drover_model::accounting::{AccountSettings, Change, Declaration, Declared, Entry, UserSettings};
use drover_model::{AccountName, DEFAULT_ACCOUNT};

use super::conditions::Conditions;
use super::edit::Edit;
use super::words::{self, Assignment, IsLogin};
use super::{settings, stands_for};
use crate::Failure;

#[derive(Debug)]
pub struct Load {
    pub file: String,
    /// It stands in for the one in the file.
    cluster: Option<String>,
    is_clean: bool,
}

/// What the lines so far have said.
#[derive(Default)]
struct Reading {
    cluster: Option<String>,
    parent: Option<AccountName>,
    records: Vec<Declared>,
}

impl Load {
    pub fn of(file: String) -> Self {
        Self { file, cluster: None, is_clean: false }
    }

    pub(super) fn parse(words: &[String]) -> Result<Self, Failure> {
        let (mut file, mut cluster, mut is_clean) = (None, None, false);
        for word in words {
            match Assignment::parse(word) {
                None if stands_for(word, "clean", 3) => is_clean = true,
                None if file.is_none() => file = Some(word.clone()),
                Some(it) if it.is("File", 1) => file = Some(it.value.into()),
                Some(it) if it.is("Cluster", 3) => cluster = Some(it.text()),
                _ => return Err(settings::unknown_option(word)),
            }
        }
        let file = file.ok_or_else(|| Failure::new(1, " No filename given, specify one with file=''"))?;
        Ok(Self { file, cluster, is_clean })
    }

    pub fn read(&self, text: &str, is_login: IsLogin) -> Result<Edit, Failure> {
        let (mut reading, mut entries) = (Reading::default(), Vec::new());
        for (text, line) in text.trim_start_matches('\u{feff}').lines().zip(1..) {
            reading.take(text, is_login).map_err(|mut failure| {
                failure.stderr += &format!(" Problem with line({line}) of {}\n", self.file);
                failure
            })?;
            entries.extend(reading.records.drain(..).map(|record| Entry { line, record }));
        }
        let named = reading.cluster.ok_or_else(no_cluster)?;
        let conditions =
            Conditions { clusters: [self.cluster.clone().unwrap_or(named)].into(), ..Conditions::default() };
        Ok(Edit::of(
            Change::Declare { declaration: Declaration { entries }, is_clean: self.is_clean },
            conditions,
        ))
    }
}

fn no_cluster() -> Failure {
    Failure::new(1, " You need to specify a cluster name first with 'Cluster - $NAME' in your file")
}

impl Reading {
    fn take(&mut self, line: &str, is_login: IsLogin) -> Result<(), Failure> {
        if line.trim().is_empty() || line.trim_start().starts_with('#') {
            return Ok(());
        }
        let malformed = || {
            Failure::new(1, format_args!(" Misformatted line: {}", line.trim()))
                .hint("a line starts with Cluster, Parent, Account, User or QOS, then a dash and a name")
        };
        let (title, rest) = line.split_once('-').ok_or_else(malformed)?;
        let parts = parts(rest)?;
        let (name, parts) =
            parts.split_first().filter(|(name, _)| !name.1.is_empty()).ok_or_else(malformed)?;
        let (name, whole) = (
            name.0.clone() + &name.1,
            Vec::from_iter(parts.iter().map(|(key, value)| format!("{key}{value}"))),
        );
        let mut values = Vec::new();
        for ((key, value), whole) in parts.iter().zip(&whole).filter(|(_, whole)| !whole.is_empty()) {
            let word = Assignment::parse(key).ok_or_else(|| settings::unknown_option(whole))?;
            values.push(Assignment { whole, value, ..word });
        }
        let title = title.trim().to_lowercase();
        let parent = self.parent.clone().unwrap_or_else(|| DEFAULT_ACCOUNT.into());
        match title.as_str() {
            "qos" => {
                let settings = values.iter().map(settings::of_qos).collect::<Result<_, _>>()?;
                self.records.push(Declared::Qos(name.to_lowercase().into(), settings));
            }
            "cluster" | "machine" if self.cluster.is_some() => {
                return Err(Failure::new(1, " You can only add one cluster at a time."));
            }
            "cluster" | "machine" => {
                let association =
                    values.iter().map(settings::require_of_association).collect::<Result<_, _>>()?;
                let settings = AccountSettings { association, ..AccountSettings::default() };
                self.records.push(Declared::Account(DEFAULT_ACCOUNT.into(), settings));
                self.cluster = Some(name.to_lowercase());
            }
            "parent" | "account" | "project" | "user" if self.cluster.is_none() => return Err(no_cluster()),
            "parent" => match values.first() {
                Some(word) => return Err(settings::unknown_option(word.whole)),
                None => self.parent = Some(name.to_lowercase().into()),
            },
            "account" | "project" => {
                let mut settings = AccountSettings { parent: Some(parent), ..AccountSettings::default() };
                values.iter().try_for_each(|word| settings::set_on_account(&mut settings, word))?;
                self.records.push(Declared::Account(name.to_lowercase().into(), settings));
            }
            "user" => self.take_user(words::user_name(&name, is_login), parent, &values)?,
            _ => return Err(malformed()),
        }
        Ok(())
    }

    fn take_user(
        &mut self,
        user: drover_model::UserName,
        account: AccountName,
        values: &[Assignment],
    ) -> Result<(), Failure> {
        let (mut partition, mut wckeys, mut settings) = (None, Vec::new(), UserSettings::default());
        for word in values {
            if word.is("Partition", 2) {
                partition = Some(word.value).filter(|name| !name.is_empty()).map(Into::into);
            } else if word.is("WCKeys", 2) {
                wckeys.extend(words::names(word.value));
            } else if word.is("Coordinator", 3) {
                self.records
                    .extend(words::names(word.value).map(|name| Declared::Coordinator(user.clone(), name)));
            } else if !(word.value.is_empty() && (word.is("DefaultAccount", 8) || word.is("DefaultWCKey", 8)))
            {
                settings::set_on_user(&mut settings, word)?;
            }
        }
        self.records.push(Declared::Member { user, account, partition, settings, wckeys });
        Ok(())
    }
}

/// The parts between colons, up to any comment: each as its `Key=`, if it has one, and its value unquoted.
fn parts(mut rest: &str) -> Result<Vec<(String, String)>, Failure> {
    let mut parts = Vec::new();
    loop {
        rest = rest.trim_start();
        let key_end = rest.find(['=', ':', '#', '\'', '"']).filter(|&at| rest[at..].starts_with('='));
        let (key, text) = rest.split_at(key_end.map_or(0, |at| at + 1));
        let (value, after) = match text.chars().next() {
            Some(quote @ ('\'' | '"')) => quoted(&text[1..], quote)
                .ok_or_else(|| Failure::new(1, format_args!(" A quote is not closed: {}", rest.trim())))?,
            _ => {
                let (value, after) = text.split_at(plain_length(text));
                (value.trim().into(), after)
            }
        };
        parts.push((key.into(), value));
        match after.trim_start().strip_prefix(':') {
            Some(more) => rest = more,
            None => return Ok(parts),
        }
    }
}

/// A colon within a time, or before the kind of a generic resource, does not end a value.
fn plain_length(text: &str) -> usize {
    let ends = |&(at, mark): &(usize, &str)| {
        let entry = text[..at].rsplit([',', ':']).next().unwrap_or_default();
        let is_in_tres = entry.to_lowercase().starts_with("gres/") && !entry.contains('=');
        mark == "#" || !(is_in_tres || text[at + 1..].starts_with(|next: char| next.is_ascii_digit()))
    };
    text.match_indices([':', '#']).find(ends).map_or(text.len(), |(at, _)| at)
}

/// The text up to the closing quote, and what follows that. A quote that is doubled, or that the value goes
/// on after, is part of the text.
fn quoted(mut rest: &str, quote: char) -> Option<(String, &str)> {
    let mut text = String::new();
    loop {
        let (before, after) = rest.split_once(quote)?;
        text += before;
        rest = match after.strip_prefix(quote) {
            Some(after) => after,
            None if after.trim_start().chars().next().is_none_or(|next| matches!(next, ':' | '#')) => {
                return Some((text, after));
            }
            None => after,
        };
        text.push(quote);
    }
}
