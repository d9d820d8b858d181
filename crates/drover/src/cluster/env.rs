//! `drover env`.

use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;

use anyhow::{Context, Result, ensure};
use drover_wire::{ClusterDir, DIR_VARIABLE};

/// The variables that lead Slurm's commands and tools to this cluster.
pub fn variables(dir: &ClusterDir) -> Result<Vec<(&'static str, OsString)>> {
    ensure!(
        dir.bin().exists(),
        "there is no cluster in {}; start one with `drover up`",
        dir.path().display()
    );
    let inherited = std::env::var_os("PATH").unwrap_or_else(|| "/usr/local/bin:/usr/bin:/bin".into());
    let others = std::env::split_paths(&inherited).filter(|folder| *folder != dir.bin());
    let path = std::env::join_paths(std::iter::once(dir.bin()).chain(others))
        .with_context(|| format!("{} cannot be put in PATH", dir.bin().display()))?;
    // A compute node has no such address.
    let rest = drover_web::url(dir).map(|url| ("SLURMRESTD_URL", url.into()));
    Ok([("PATH", path), (DIR_VARIABLE, dir.path().into())].into_iter().chain(rest).collect())
}

pub fn run(dir: &ClusterDir) -> Result<()> {
    let mut text = Vec::new();
    for (name, value) in variables(dir)? {
        let quoted = shlex::bytes::try_quote(value.as_bytes())?;
        text.extend([b"export ", name.as_bytes(), b"=", &quoted, b"\n"].concat());
    }
    super::print(text)
}
