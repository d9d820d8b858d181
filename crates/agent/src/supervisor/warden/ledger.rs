//! Where there are no cgroups, a job's supervisors on a node tell each other what their steps hold.

use std::fs::{self, File};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

/// One step's file, in a folder for its job. It is made at the first sample, so a short step has none.
pub struct Ledger {
    path: PathBuf,
    file: Option<File>,
}

impl Ledger {
    pub fn new(path: PathBuf) -> Self {
        Self { path, file: None }
    }

    /// Enters this step's bytes, and returns those of each of the job's other steps.
    pub fn exchange(&mut self, held: u64) -> Vec<u64> {
        let Some(folder) = self.path.parent() else { return Vec::new() };
        if self.file.is_none() {
            // If another step removes the folder meanwhile, the next sample tries again.
            self.file = fs::create_dir_all(folder).and_then(|()| File::create(&self.path)).ok();
        }
        self.file.iter().for_each(|file| _ = file.write_all_at(&held.to_le_bytes(), 0));
        let entries = fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path());
        let others = entries.filter(|path| *path != self.path);
        others.filter_map(|path| Some(u64::from_le_bytes(fs::read(path).ok()?.try_into().ok()?))).collect()
    }

    pub fn close(&mut self) {
        if self.file.take().is_some() {
            Self::erase(&self.path);
        }
    }

    pub fn erase(path: &Path) {
        let _ = fs::remove_file(path);
        path.parent().iter().for_each(|folder| _ = fs::remove_dir(folder));
    }
}

impl Drop for Ledger {
    fn drop(&mut self) {
        self.close();
    }
}
