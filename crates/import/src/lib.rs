//! Turns other tools' cluster files into blueprints: texts in, a blueprint's text and a report out.
//!
//! An importer reads a `tree`, which remembers what was read, and fills a `Draft`. What it left unread is
//! reported as dropped. `settle` then holds the draft to the rules of `drover check`, so no importer repeats them.

mod citc;
mod draft;
mod emit;
mod names;
mod pcluster;
mod report;
mod settle;
mod slurm;
mod slurm_keys;
#[cfg(test)]
mod tests;
mod toolkit;
mod tree;
mod value;

use std::path::Path;
use std::sync::Arc;

use draft::Draft;
use drover_slurm::conf::Place;
pub use drover_slurm::conf::{ReadFile, Source};
use report::Report;
pub use report::{Entry, Kind};

/// The most that one file may hold.
pub const MAX_FILE_BYTES: usize = 2 << 20;
pub const MAX_FILES: usize = 16;

#[derive(Debug)]
pub struct Imported {
    /// The tool whose files they were.
    pub format: &'static str,
    /// It passes `drover check`.
    pub blueprint: String,
    /// In the order of their files and lines.
    pub report: Vec<Entry>,
}

/// A file that was named, parsed as YAML if it is that.
struct File {
    pub source: Arc<Source>,
    pub yaml: Result<tree::Node, String>,
}

struct Input<'a> {
    /// At least one, and all of this format.
    pub files: &'a [File],
    /// Gives a file that one of those leads to.
    pub read: ReadFile<'a>,
}

struct Format {
    pub name: &'static str,
    /// Whether this is one of the tool's files, a companion included.
    pub recognises: fn(&File) -> bool,
    pub import: fn(&Input, &mut Report) -> Result<Draft, String>,
}

/// The first that recognises a file has it.
const FORMATS: &[Format] =
    &[toolkit::FORMAT, pcluster::v3::FORMAT, citc::FORMAT, pcluster::v2::FORMAT, slurm::FORMAT];

/// The files are one tool's, for one cluster, in any order.
pub fn import(sources: &[Arc<Source>], read: ReadFile) -> Result<Imported, String> {
    if sources.len() > MAX_FILES {
        return Err(format!("name no more than {MAX_FILES} files: those of one cluster"));
    }
    if let Some(source) = sources.iter().find(|source| source.text.len() > MAX_FILE_BYTES) {
        return Err(format!("{} is larger than {} MiB", source.path.display(), MAX_FILE_BYTES >> 20));
    }
    let files: Vec<_> = sources.iter().map(|it| File { source: it.clone(), yaml: tree::parse(it) }).collect();
    let (first, others) = files.split_first().ok_or("name a file to import")?;
    let format = recognise(first)?;
    for file in others {
        let other = recognise(file)?.name;
        if other != format.name {
            let (first, file) = (first.path().display(), file.path().display());
            return Err(format!("{first} is for {}, and {file} for {other}; import each alone", format.name));
        }
    }
    let mut report = Report::default();
    let draft = (format.import)(&Input { files: &files, read }, &mut report)?;
    let blueprint = settle::settle(draft.into_map(), format.name, &mut report)?;
    Ok(Imported { format: format.name, blueprint, report: report.finish() })
}

fn recognise(file: &File) -> Result<&'static Format, String> {
    FORMATS.iter().find(|format| (format.recognises)(file)).ok_or_else(|| {
        let known = Vec::from_iter(FORMATS.iter().map(|format| format.name)).join(", ");
        let fault = file.yaml.as_ref().err().map(|why| format!(". If it is meant as YAML: {why}"));
        format!("{} is not a file of {known}{}", file.path().display(), fault.unwrap_or_default())
    })
}

impl File {
    pub fn path(&self) -> &Path {
        &self.source.path
    }

    /// Without its folder, in lower case.
    pub fn name(&self) -> String {
        self.path().file_name().unwrap_or_default().to_string_lossy().to_lowercase()
    }

    /// Whether it is YAML with this key at the top.
    pub fn has(&self, key: &str) -> bool {
        self.yaml.as_ref().is_ok_and(|root| root.get(key).is_some())
    }
}
