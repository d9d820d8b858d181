//! Copies a cluster's state to a file, and back into a store of either kind.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use drover_model::Timestamp;
use drover_store::{Lease, Location, Reader, Store};
use drover_wire::ClusterDir;
use tempfile::NamedTempFile;

use crate::daemon;
use crate::lead::LEASE;
use crate::site::{Site, SiteOptions};

/// Where a restored state goes.
pub enum Destination {
    AsBefore,
    Folder,
    /// A PostgreSQL URL.
    Database(String),
}

/// Writes the state as of one moment to a new file, while the cluster runs on.
pub fn back_up(dir: &ClusterDir, file: &Path) -> Result<()> {
    let site = Site::load(dir, SiteOptions::default())?;
    ensure!(
        site.database.is_shared() || dir.database_file().exists(),
        "there is no controller's state in {}",
        dir.path().display()
    );
    copy_to_file(site.database.clone(), file)
        .with_context(|| format!("cannot copy {} to {}", site.database, file.display()))
}

fn copy_to_file(source: Location, file: &Path) -> Result<()> {
    ensure!(!file.exists(), "that file exists");
    let file = std::path::absolute(file)?;
    let folder = file.parent().context("that is not a file's name")?;
    let staging = NamedTempFile::new_in(folder)?;
    Store::open(staging.path())?.replace_with(&Reader::open(source)?)?;
    staging.persist_noclobber(&file)?;
    Ok(File::open(folder)?.sync_all()?)
}

/// A backup that has been found whole, and brought to the current format.
pub struct Backup(NamedTempFile);

impl Backup {
    /// The file itself is left as it is.
    pub fn open(file: &Path) -> Result<Self> {
        let read = || {
            let mut copy = NamedTempFile::new()?;
            std::io::copy(&mut File::open(file)?, &mut copy)?;
            ensure!(Store::open(copy.path())?.load(Timestamp(0))?.setup.is_some(), "it holds no cluster");
            Ok(Self(copy))
        };
        read().with_context(|| format!("cannot read the backup {}", file.display()))
    }

    /// No controller may be running. Returns the file that keeps the state that was replaced, if any was.
    pub fn restore(&self, dir: &ClusterDir, destination: Destination) -> Result<Option<PathBuf>> {
        let _lock = daemon::claim(dir)?;
        let site = Site::load(dir, SiteOptions::default())?;
        let site = match destination {
            Destination::AsBefore => site,
            Destination::Folder => site.moved_to(dir, None)?,
            Destination::Database(url) => site.moved_to(dir, Some(url))?,
        };
        let kept = dir.state().join(format!("replaced-{}.db", drover_wire::now().0));
        let replaced =
            self.replace(&site, &kept).with_context(|| format!("cannot restore into {}", site.database))?;
        site.save(dir)?;
        if site.database.is_shared() && dir.database_file().exists() {
            // Opening and closing it folds its log in.
            drop(Store::open(&dir.database_file())?);
            fs::rename(dir.database_file(), kept.with_extension("moved.db"))?;
        }
        Ok(replaced.then_some(kept))
    }

    fn replace(&self, site: &Site, kept: &Path) -> Result<bool> {
        let (mut lease, mut fence) = (Lease::new(site.database.clone()), None);
        if site.database.is_shared() {
            lease.check_format()?;
            let term = lease.term()?;
            if !term.holder.is_empty() && term.holder != site.id {
                std::thread::sleep(LEASE);
            }
            fence = Some(
                lease.take(&term, &site.id)?.context("another controller is using it; stop that first")?,
            );
        }
        let mut store = Store::open(site.database.clone())?.fenced(fence);
        let is_in_use = store.setup()?.is_some();
        if is_in_use {
            copy_to_file(site.database.clone(), kept)?;
        }
        store.replace_with(&Reader::open(self.0.path())?)?;
        fence.into_iter().try_for_each(|fence| lease.release(fence))?;
        Ok(is_in_use)
    }
}
