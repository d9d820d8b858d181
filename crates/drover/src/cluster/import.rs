//! `drover import`: another tool's files in, a blueprint out.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow};
use drover_import::{MAX_FILE_BYTES, Source};

use crate::slurm::warn;

pub fn run(files: &[PathBuf]) -> Result<()> {
    let load = |path: &PathBuf| {
        let text = read(path).with_context(|| format!("cannot read {}", path.display()))?;
        Ok(Source::new(path, &text))
    };
    let sources = files.iter().map(load).collect::<Result<Vec<_>>>()?;
    let imported = drover_import::import(&sources, &read_regular).map_err(|why| anyhow!(why))?;
    super::print(&imported.blueprint)?;
    warn(&String::from_iter(imported.report.iter().map(|entry| format!("drover: {entry}\n"))));
    Ok(())
}

/// For a path that a file names: a pipe or a terminal would never end.
fn read_regular(path: &Path) -> io::Result<String> {
    if path.metadata()?.is_file() { read(path) } else { Err(io::Error::other("it is not a regular file")) }
}

fn read(path: &Path) -> io::Result<String> {
    let bytes = drover_blueprint::read_within(&File::open(path)?, MAX_FILE_BYTES)?;
    if bytes.starts_with(&[0xff, 0xfe]) || bytes.starts_with(&[0xfe, 0xff]) {
        return Err(io::Error::other("it is UTF-16; save it as UTF-8"));
    }
    // Old files have comments in other encodings.
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}
