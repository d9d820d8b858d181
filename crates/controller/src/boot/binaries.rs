//! The binary that machines of each architecture are given.

use std::collections::BTreeMap;
use std::fs::{File, Metadata};
use std::io::Read;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use anyhow::{Context, Result, bail, ensure};
use drover_model::{Account, Architecture, Catalogue, Listing};
use drover_wire::lock;
use ring::digest;

/// It stays the running program when an upgrade has replaced the file.
const RUNNING: &str = "/proc/self/exe";

/// Held open, so that a download outlasts the file's replacement.
pub struct Binary {
    pub file: File,
    pub size: u64,
    pub sha256: String,
    architecture: Option<Architecture>,
    version: Version,
}

type Version = (u64, u64, u64, i64, i64);

fn version(file: &Metadata) -> Version {
    (file.dev(), file.ino(), file.size(), file.mtime(), file.mtime_nsec())
}

/// Refuses a pool whose machines would have no agent. It reads each binary, so that no launch has to.
pub fn check_agents(account: &Account, catalogue: &Catalogue, own_binary: &Path) -> Result<()> {
    for (pool, listings) in catalogue {
        for (machine, Listing { architecture, .. }) in listings {
            find(account, *architecture, own_binary).with_context(|| {
                format!("pool {pool} has no agent for {machine}, which is {}", architecture.as_str())
            })?;
        }
    }
    Ok(())
}

/// It may block.
pub fn of(account: &Account, architecture: Architecture) -> Result<Arc<Binary>> {
    find(account, architecture, &std::env::current_exe()?)
}

fn find(account: &Account, architecture: Architecture, own_binary: &Path) -> Result<Arc<Binary>> {
    let name = architecture.as_str();
    let beside = own_binary.with_file_name(format!("drover-{name}"));
    let path = match account.agents.get(&architecture) {
        Some(named) => Path::new(named),
        None if name == std::env::consts::ARCH => Path::new(RUNNING),
        None if beside.exists() => &beside,
        None => bail!(
            "put this release's {name} binary at {}, or name it in the cloud's `agents: {{{name}: FILE}}`",
            beside.display()
        ),
    };
    let binary = open(path).with_context(|| format!("cannot read {}", path.display()))?;
    ensure!(
        binary.architecture == Some(architecture),
        "{} is {}; put this release's {name} binary there",
        path.display(),
        binary.architecture.map_or("no 64-bit Linux program".into(), |it| format!("for {}", it.as_str()))
    );
    Ok(binary)
}

fn open(path: &Path) -> Result<Arc<Binary>> {
    static OPEN: Mutex<BTreeMap<PathBuf, Arc<Binary>>> = Mutex::new(BTreeMap::new());
    let (mut open, found) = (lock(&OPEN), std::fs::metadata(path)?);
    ensure!(found.is_file(), "it is not a file");
    if let Some(known) = open.get(path).filter(|known| known.version == version(&found)) {
        return Ok(known.clone());
    }
    let mut file = File::open(path)?;
    let (found, mut header) = (file.metadata()?, [0; 20]);
    let architecture = file.read_exact_at(&mut header, 0).ok().and_then(|()| Architecture::of_elf(&header));
    let (mut hash, mut buffer) = (digest::Context::new(&digest::SHA256), vec![0; 1 << 18]);
    while let read @ 1.. = file.read(&mut buffer)? {
        hash.update(&buffer[..read]);
    }
    let sha256 = hex::encode(hash.finish());
    let binary =
        Arc::new(Binary { file, size: found.size(), sha256, architecture, version: version(&found) });
    open.insert(path.to_owned(), binary.clone());
    Ok(binary)
}

#[cfg(test)]
mod tests {
    use drover_model::{Hardware, MiB, Topology, Vendor};

    use super::*;

    fn elf(architecture: Architecture) -> Vec<u8> {
        let machine = if architecture == Architecture::X86_64 { 62 } else { 183 };
        [&b"\x7fELF\x02\x01"[..], &[0; 12], &[machine, 0]].concat()
    }

    #[test]
    fn a_pool_needs_a_binary_of_its_architecture() {
        let [own, other] = match Architecture::ALL {
            [first, second] if first.as_str() == std::env::consts::ARCH => [first, second],
            [first, second] => [second, first],
        };
        let folder = tempfile::tempdir().unwrap();
        let beside = folder.path().join(format!("drover-{}", other.as_str()));
        let check = |account: &Account| {
            let listing = Listing {
                hardware: Hardware {
                    topology: Topology { sockets: 1, cores_per_socket: 1, threads_per_core: 1 },
                    memory: MiB(1024),
                    tmp_disk: MiB::ZERO,
                    gres: Vec::new(),
                    gpu_sockets: Vec::new(),
                    gpu_setup: Default::default(),
                },
                architecture: other,
                image: String::new(),
                zones: Vec::new(),
                details: BTreeMap::new(),
            };
            let catalogue = [("far".into(), [("big".into(), listing)].into())].into();
            check_agents(account, &catalogue, &folder.path().join("drover")).map_err(|it| format!("{it:#}"))
        };
        let mut account = Account::new(Vendor::Aws, "here".into());
        let refusal = check(&account).unwrap_err();
        assert!(
            refusal.starts_with("pool far has no agent for big")
                && refusal.contains(beside.to_str().unwrap())
        );
        std::fs::write(&beside, elf(own)).unwrap();
        assert!(check(&account).unwrap_err().contains(&format!("is for {}", own.as_str())));
        std::fs::write(&beside, "#!/bin/sh").unwrap();
        assert!(check(&account).unwrap_err().contains("no 64-bit Linux program"));
        std::fs::write(&beside, elf(other)).unwrap();
        assert_eq!(check(&account), Ok(()));
        account.agents.insert(other, folder.path().to_str().unwrap().into());
        assert!(check(&account).unwrap_err().contains("not a file"));
    }
}
