//! Copies a cluster's state to a file, and back into a store of either kind.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use drover_model::Timestamp;
use drover_store::{Fence, Lease, Location, Reader, Store};
use drover_wire::ClusterDir;
use tempfile::NamedTempFile;

use crate::daemon;
use crate::hosts::CONTROLLER;
use crate::lead::LEASE;
use crate::site::{Site, SiteOptions};
use crate::standby::{self, MOVED};

const TAKEOVER: std::time::Duration = std::time::Duration::from_millis(500);

/// Where a restored state goes.
pub enum Destination {
    AsBefore,
    Folder,
    /// A PostgreSQL URL.
    Database(String),
}

/// Writes the state as of one moment to a new file, while the cluster runs on.
pub fn back_up(dir: &ClusterDir, database: Option<String>, file: &Path) -> Result<()> {
    let site = Site::load(dir, SiteOptions { database, ..SiteOptions::default() })?;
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
    pub fn restore(
        &self,
        dir: &ClusterDir,
        destination: Destination,
        warn: fn(&str),
    ) -> Result<Option<PathBuf>> {
        let _lock = daemon::claim(dir)?;
        let before = Site::load(dir, SiteOptions::default())?;
        let site = match destination {
            Destination::AsBefore => before.clone(),
            Destination::Folder => before.clone().moved_to(dir, None)?,
            Destination::Database(url) => before.clone().moved_to(dir, Some(url))?,
        };
        let has_moved = site.url() != before.url();
        let left = if has_moved && before.database.is_shared() { leave(&before, warn)? } else { None };
        let kept = dir.state().join(format!("replaced-{}.db", drover_wire::now().0));
        let replaced = self.replace(&site, &kept, has_moved);
        if let (Err(_), Some((mut lease, fence))) = (&replaced, left) {
            lease.release(fence)?;
        }
        let replaced = replaced.with_context(|| format!("cannot restore into {}", site.database))?;
        site.save(dir)?;
        if site.database.is_shared() && dir.database_file().exists() {
            // Opening and closing it folds its log in.
            drop(Store::open(&dir.database_file())?);
            fs::rename(dir.database_file(), kept.with_extension("moved.db"))?;
        }
        Ok(replaced.then_some(kept))
    }

    fn replace(&self, site: &Site, kept: &Path, has_moved: bool) -> Result<bool> {
        let (mut lease, mut fence) = (Lease::new(site.database.clone()), None);
        if site.database.is_shared() {
            lease.check_format()?;
            fence = Some(take(&mut lease, site, &site.id)?);
        }
        let mut store = Store::open(site.database.clone())?.fenced(fence);
        let is_in_use = store.setup()?.is_some();
        if is_in_use {
            copy_to_file(site.database.clone(), kept)?;
        }
        let mut copy = Store::open(self.0.path())?;
        standby::record_leader(&mut copy, site)?;
        // Those controllers are the old store's.
        for id in copy.entries::<String>(CONTROLLER)?.keys().filter(|_| has_moved) {
            copy.put_entry::<String>(CONTROLLER, id, None)?;
        }
        drop(copy);
        store.replace_with(&Reader::open(self.0.path())?)?;
        fence.into_iter().try_for_each(|fence| lease.release(fence))?;
        Ok(is_in_use)
    }
}

/// Fails if another controller is renewing the lease.
fn take(lease: &mut Lease, site: &Site, holder: &str) -> Result<Fence> {
    // A standby takes over from a leader that has just been stopped.
    std::thread::sleep(TAKEOVER);
    let term = lease.term()?;
    if !["", MOVED, &site.id].contains(&term.holder.as_str()) {
        std::thread::sleep(LEASE);
    }
    let in_use = || format!("another controller is using {}; stop every standby first", site.database);
    lease.take(&term, holder)?.with_context(in_use)
}

/// Sees that no controller leads from the old database again. One that is out of reach may be lost for good,
/// which is what a backup is for.
fn leave(site: &Site, warn: fn(&str)) -> Result<Option<(Lease, Fence)>> {
    let mut lease = Lease::new(site.database.clone());
    if let Err(error) = lease.term() {
        warn(&format!(
            "cannot reach {}, so see that no controller ever uses it again: {error}",
            site.database
        ));
        return Ok(None);
    }
    let fence = take(&mut lease, site, MOVED)?;
    Ok(Some((lease, fence)))
}
