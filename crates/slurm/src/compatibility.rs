//! The compatibility page, generated from the option and setting tables.

mod manual;
mod tables;

use std::fmt::Write;

pub use self::tables::{all as tables, fields};
use crate::VERSION;
use crate::getopt::Takes;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Status {
    Works,
    NoEffect,
    Refused,
}

const STATUSES: [(Status, &str, &str); 3] = [
    (Status::Works, "Works", "What it does"),
    (Status::NoEffect, "No effect", "Why that is harmless"),
    (Status::Refused, "Refused", "Why, or what to use"),
];

/// The options of one command, or one kind of word or setting.
pub struct Table {
    /// Its first word is the command or the file.
    pub title: String,
    entries: Vec<Entry>,
}

pub struct Entry {
    /// The option's long name, or the word or setting.
    pub key: &'static str,
    /// As Markdown.
    pub name: String,
    /// For an option, its letter and its value.
    pub flag: Option<(Option<char>, Takes)>,
    status: Status,
    pub text: String,
}

/// Output fields that are alike in where their values come from.
pub struct FieldList {
    /// As Markdown, like the names. It starts with the command.
    pub title: &'static str,
    pub names: Vec<String>,
}

/// The text of `docs/compatibility.md`.
pub fn page() -> String {
    let tables = tables::all();
    let mut page = format!(
        "# Compatibility with Slurm

Drover follows Slurm {VERSION}. Each option and setting below is in one of three states:

- **Works**, as far as its description says.
- **No effect**: it is accepted, and ignoring it is harmless.
- **Refused**: it stops the command with an error that names it. A refused `slurm.conf` key is accepted while it
  has its default value or is turned off.

A command that is not on this page is not built. The input variables that set an option follow its name.

This page is generated from the tables that the commands parse with. To rewrite it, run
`UPDATE_DOCS=1 cargo test -p drover-slurm compatibility`.

These are the options in Slurm's manual pages:

"
    );
    manual::write(&tables, &mut page);
    page += "\nThe tables below also hold spellings that the manual leaves out.\n\n\
        | Table | Works | No effect | Refused |\n|---|--:|--:|--:|\n";
    for table in &tables {
        let counts = STATUSES.map(|(status, ..)| table.with(status).count().to_string());
        let _ = writeln!(page, "| [{}](#{}) | {} |", table.title, anchor(&table.title), counts.join(" | "));
    }
    tables.iter().for_each(|table| table.write(&mut page));
    page += "\n## Output fields\n\nA field for a feature that Drover lacks has the value that Slurm prints when the \
        feature is unused.\n\n| Command | Fields |\n|---|---|\n";
    for list in tables::fields() {
        let _ = writeln!(page, "| {} | {} |", list.title, list.names.join(", "));
    }
    page
}

impl Table {
    pub fn with(&self, status: Status) -> impl Iterator<Item = &Entry> {
        self.entries.iter().filter(move |entry| entry.status == status)
    }

    fn write(&self, page: &mut String) {
        let _ = writeln!(page, "\n## {}", self.title);
        for (status, heading, explanation) in STATUSES {
            // Entries with the same explanation share a row.
            let mut rows: Vec<(String, &str)> = Vec::new();
            for entry in self.with(status) {
                match rows.iter_mut().find(|(_, text)| *text == entry.text) {
                    Some((names, _)) => _ = write!(names, "; {}", entry.name),
                    None => rows.push((entry.name.clone(), &entry.text)),
                }
            }
            if !rows.is_empty() {
                let _ = writeln!(page, "\n| {heading} | {explanation} |\n|---|---|");
            }
            for (names, text) in rows {
                let _ = writeln!(page, "| {} | {} |", names.replace('|', r"\|"), sentence(text));
            }
        }
    }
}

/// Text for a cell: with a capital, and with nothing that Markdown would act on.
fn sentence(text: &str) -> String {
    capitalised(&text.replace('|', r"\|").replace('*', r"\*").replace('<', "&lt;"))
}

/// With a capital, unless the first word is a name.
pub fn capitalised(text: &str) -> String {
    let mut text = text.to_owned();
    let first_word = text.split(' ').next().unwrap_or_default();
    let is_command =
        ["sacct", "sacctmgr", "sbatch", "scancel", "scontrol", "sinfo", "squeue", "srun", "sstat"]
            .contains(&first_word);
    if !is_command
        && first_word.bytes().all(|byte| byte.is_ascii_lowercase() || b",;'-".contains(&byte))
        && let Some(first) = text.get_mut(..1)
    {
        first.make_ascii_uppercase();
    }
    text
}

fn anchor(title: &str) -> String {
    title
        .to_lowercase()
        .replace(' ', "-")
        .replace(|letter: char| !letter.is_alphanumeric() && letter != '-', "")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_committed_page_is_current() {
        let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/compatibility.md");
        if std::env::var_os("UPDATE_DOCS").is_some() {
            std::fs::write(path, page()).unwrap();
        }
        let is_current = std::fs::read_to_string(path).unwrap() == page();
        assert!(is_current, "docs/compatibility.md is stale: run this test with UPDATE_DOCS=1");
    }

    #[test]
    fn everything_has_an_explanation() {
        for table in tables::all() {
            for entry in &table.entries {
                assert!(!entry.text.is_empty(), "{} in {}", entry.name, table.title);
            }
        }
    }
}
