//! The `drover` binary for each architecture, and how it gets to a machine.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use drover_blueprint::Foundation;
use drover_host::Download;
use drover_host::remote::{self, Call};
use drover_model::Architecture;

use crate::Target;

pub struct Binary {
    pub sha256: String,
    origin: Origin,
}

enum Origin {
    File(PathBuf),
    Url(Download),
}

pub type Binaries = BTreeMap<Architecture, Binary>;

pub fn downloads(foundation: &Foundation) -> BTreeMap<Architecture, Download> {
    let download =
        |it: &drover_blueprint::Download| Download { url: it.url.clone(), sha256: Some(it.sha256.clone()) };
    foundation.binaries.iter().map(|(architecture, it)| (*architecture, download(it))).collect()
}

/// One for each architecture that the head, the login machines or a pool has.
pub fn find(target: &Target, own: &Path) -> Result<Binaries> {
    let Target { account, foundation, loaded, .. } = target;
    let hosts = [&foundation.head.host].into_iter().chain(foundation.login.iter().map(|login| &login.host));
    let pooled = loaded.config.pools.iter().flat_map(|pool| &pool.machines).map(|machine| machine.as_str());
    let pooled = pooled.filter_map(|machine| {
        Some((drover_blueprint::architecture(&account.vendor, machine).ok()?, machine))
    });
    let needs =
        BTreeSet::from_iter(hosts.map(|host| (host.architecture, host.machine.as_str())).chain(pooled));
    let (mut binaries, mut downloads) = (Binaries::new(), downloads(foundation));
    for (architecture, machine) in needs {
        if binaries.contains_key(&architecture) {
            continue;
        }
        let name = architecture.as_str();
        let binary = match (downloads.remove(&architecture), account.agents.get(&architecture)) {
            (Some(it), _) => {
                Binary { sha256: it.sha256.clone().unwrap_or_default(), origin: Origin::Url(it) }
            }
            (None, Some(file)) => Binary::of_file(Path::new(file), architecture)?,
            (None, None) if name == std::env::consts::ARCH => Binary::of_file(own, architecture)?,
            (None, None) => bail!(
                "{machine} needs a `drover` for {name}, and this one is for {}; name one in \
                 `binaries.{name}`, or in the cloud's `agents.{name}`",
                std::env::consts::ARCH
            ),
        };
        binaries.insert(architecture, binary);
    }
    Ok(binaries)
}

fn read(path: &Path) -> Result<Vec<u8>> {
    fs::read(path).with_context(|| format!("cannot read the binary {}", path.display()))
}

impl Binary {
    fn of_file(path: &Path, architecture: Architecture) -> Result<Self> {
        let bytes = read(path)?;
        let fits = Architecture::of_elf(&bytes) == Some(architecture);
        ensure!(fits, "{} is not a Linux program for {}", path.display(), architecture.as_str());
        let sha256 = hex::encode(ring::digest::digest(&ring::digest::SHA256, &bytes));
        Ok(Self { sha256, origin: Origin::File(path.to_owned()) })
    }

    pub fn delivery(&self, architecture: Architecture) -> Result<Call<()>> {
        Ok(match &self.origin {
            Origin::File(path) => remote::send(architecture, &self.sha256, read(path)?),
            Origin::Url(download) => remote::fetch(architecture, download),
        })
    }
}
