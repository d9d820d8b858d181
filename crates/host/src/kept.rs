//! What a machine keeps of the last set-up that took effect.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use drover_model::ClusterConfig;
use drover_wire::{files, frame};
use serde::de::DeserializeOwned;

use crate::layout::PRIVATE;
use crate::{Applied, Blueprint, Document, Role};

const MOST_BLUEPRINTS: usize = 10;

fn private(name: &str) -> PathBuf {
    Path::new(PRIVATE).join(name)
}

/// What a head's controller starts from, and what `scontrol reconfigure` reads: the blueprint with its
/// variables, its scripts and the foundation's facts filled in.
pub fn cluster_file() -> PathBuf {
    private("cluster")
}

/// `None` unless the path is that of a head's cluster file, which is no blueprint.
pub fn read_cluster_file(path: &Path) -> Option<Result<ClusterConfig>> {
    let missing = || format!("{} is gone; run `drover apply` again", path.display());
    (path == cluster_file()).then(|| read(path)?.with_context(missing))
}

pub fn keep_cluster_file(config: &ClusterConfig) -> Result<()> {
    replace(&cluster_file(), 0o600, &frame::to_bytes(config)).map(drop)
}

pub fn document() -> Result<Option<Document>> {
    read(&private("document"))
}

/// The current one first.
pub fn applied() -> Result<Vec<Applied>> {
    Ok(read(&private("blueprints"))?.unwrap_or_default())
}

pub fn keep(document: &Document) -> Result<()> {
    let mut document = document.clone();
    match &mut document.role {
        Role::Login { token, .. } => token.clear(),
        Role::Head(head) => {
            keep_cluster_file(&head.cluster())?;
            let blueprints = with_latest(applied()?, &head.blueprint);
            replace(&private("blueprints"), 0o600, &frame::to_bytes(&blueprints))?;
        }
    }
    replace(&private("document"), 0o600, &frame::to_bytes(&document)).map(drop)
}

fn with_latest(mut applied: Vec<Applied>, blueprint: &Blueprint) -> Vec<Applied> {
    let is_same =
        |it: &Applied| it.blueprint.text == blueprint.text && it.blueprint.variables == blueprint.variables;
    if !applied.first().is_some_and(is_same) {
        applied.insert(0, Applied { at: drover_wire::now(), blueprint: blueprint.clone() });
        applied.truncate(MOST_BLUEPRINTS);
    }
    applied
}

fn read<T: DeserializeOwned>(path: &Path) -> Result<Option<T>> {
    let read = || anyhow::Ok(files::read_if_there(path)?.map(|bytes| frame::from_bytes(&bytes)).transpose()?);
    read().with_context(|| format!("cannot read {}", path.display()))
}

/// Gives a file this content, whole or not at all, and says whether it had another.
pub fn replace(path: &Path, mode: u32, content: &[u8]) -> Result<bool> {
    if fs::read(path).is_ok_and(|found| found == content) {
        return Ok(false);
    }
    let write = || -> io::Result<()> {
        fs::create_dir_all(path.parent().unwrap_or(Path::new("/")))?;
        files::replace(path, mode, content)
    };
    write().map(|()| true).with_context(|| format!("cannot write {}", path.display()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_last_ten_changes_of_blueprint_are_kept() {
        let blueprint = |number: u32| Blueprint { text: (number / 2).to_string(), ..Blueprint::default() };
        let applied = (0..24).fold(Vec::new(), |applied, number| with_latest(applied, &blueprint(number)));
        let texts = Vec::from_iter(applied.iter().map(|it| it.blueprint.text.as_str()));
        assert_eq!(texts.join(" "), "11 10 9 8 7 6 5 4 3 2");
        let resized = Blueprint { variables: [("size".into(), "2".into())].into(), ..blueprint(23) };
        assert_eq!(with_latest(applied, &resized)[0].blueprint, resized);
    }
}
