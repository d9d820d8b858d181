//! Shared file systems.

use drover_model::limits::MAX_MOUNTS;

use super::Cluster;
use crate::Report;
use crate::draft::{Storage, StorageSource};
use crate::tree::Node;
use crate::value::{gib, is_blank, is_placeholder, placeholder};

pub const NO_DATA: &str = "the head exports a new, empty disk; copy the data to it";
/// Those that AWS recommends for EFS without its mount helper.
const EFS_OPTIONS: &str = "nfsvers=4.1,rsize=1048576,wsize=1048576,hard,timeo=600,retrans=2,noresvport";

/// The leading slash is optional.
pub fn absolute(folder: &str) -> String {
    format!("/{}", folder.trim().trim_matches('/'))
}

pub fn on_head(folder: &str, size_gib: Option<u32>) -> Storage {
    Storage { size: size_gib.map(gib), ..Storage::new(absolute(folder), StorageSource::Head) }
}

/// What an array of volumes holds. Level 1 is a mirror.
pub fn raid_gib(each: u32, level: Option<u32>, volumes: Option<u32>) -> u32 {
    if level == Some(0) { each.saturating_mul(volumes.unwrap_or(2)) } else { each }
}

fn named(id: Option<&Node>) -> &str {
    id.and_then(Node::text).filter(|id| !is_blank(id)).unwrap_or("the file system")
}

/// Only AWS knows an FSx file system's mount name, and Drover makes none.
pub fn lustre(folder: &str, id: Option<&Node>, size_gib: Option<u32>) -> Storage {
    let source = placeholder(&format!("DNS-NAME@tcp:/MOUNT-NAME of {}", named(id)));
    let mut storage = Storage::new(absolute(folder), StorageSource::Lustre(source));
    if id.is_none() {
        let size = size_gib.map(|size| format!(" of {size} GiB")).unwrap_or_default();
        storage
            .comments
            .push(format!("Make an FSx for Lustre file system{size}, or write `managed: true` for EFS."));
    }
    storage
}

pub fn nfs_volume(folder: &str, id: Option<&Node>) -> Storage {
    Storage::new(
        absolute(folder),
        StorageSource::Nfs(placeholder(&format!("DNS-NAME:/PATH of {}", named(id)))),
    )
}

impl Cluster {
    pub(super) fn mounts(&self, path: &str) -> bool {
        self.draft.storage.iter().any(|it| it.path == path)
    }

    /// A new one, unless it has an id.
    pub(super) fn efs(&self, folder: &str, id: Option<&Node>) -> Storage {
        let Some(text) = id.and_then(Node::text) else {
            return Storage::new(absolute(folder), StorageSource::Managed);
        };
        let source = match self.cloud.region.as_deref().filter(|it| !is_placeholder(it) && !is_blank(text)) {
            Some(region) if region.starts_with("cn-") => format!("{text}.efs.{region}.amazonaws.com.cn:/"),
            Some(region) => format!("{text}.efs.{region}.amazonaws.com:/"),
            None => placeholder(&format!("ID.efs.REGION.amazonaws.com:/ of {}", named(id))),
        };
        Storage {
            options: Some(EFS_OPTIONS.into()),
            ..Storage::new(absolute(folder), StorageSource::Nfs(source))
        }
    }

    pub(super) fn mount(&mut self, storage: Storage, from: &Node, report: &mut Report) {
        if self.mounts(&storage.path) {
            from.discard(&format!("something else is mounted at {}", storage.path), report);
        } else if self.draft.storage.len() >= MAX_MOUNTS {
            from.discard(&format!("a blueprint mounts up to {MAX_MOUNTS} file systems"), report);
        } else {
            self.draft.storage.push(storage);
        }
    }

    /// One that ParallelCluster has without being told, unless the file puts another there.
    pub(super) fn mount_by_default(&mut self, storage: Storage) {
        if !self.mounts(&storage.path) {
            self.draft.storage.insert(0, storage);
        }
    }
}
