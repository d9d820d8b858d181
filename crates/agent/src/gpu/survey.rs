//! A search for GPUs, and a cheap way to tell that another is due.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use super::{HostGpus, amd, nvidia, nvml};

#[derive(Clone, Debug, Default)]
pub struct Survey {
    pub gpus: HostGpus,
    /// Why NVIDIA's driver, which is there, could not tell of all its cards.
    pub problem: Option<String>,
    signs: BTreeSet<PathBuf>,
}

impl Survey {
    pub fn take() -> Self {
        Self::of(Path::new("/"), nvml::cards)
    }

    pub fn is_stale(&self) -> bool {
        self.is_stale_in(Path::new("/"))
    }

    fn of(root: &Path, ask_nvml: impl FnOnce() -> (Vec<nvidia::Card>, Option<String>)) -> Self {
        // Read first, so that a change during the search causes another.
        let signs = signs(root);
        let (cards, problem) = if nvidia::has_driver(root) { ask_nvml() } else { (Vec::new(), None) };
        let mut gpus = nvidia::describe(root, cards);
        gpus.extend(amd::find(root));
        Self { gpus: HostGpus::new(gpus), problem, signs }
    }

    /// A driver's library is often installed after the driver, so a failure is always tried again.
    fn is_stale_in(&self, root: &Path) -> bool {
        self.problem.is_some() || self.signs != signs(root)
    }
}

/// The paths that come and go with cards and MIG instances. Listing them wakes no GPU.
fn signs(root: &Path) -> BTreeSet<PathBuf> {
    let mut found = BTreeSet::new();
    let driver = root.join(nvidia::DRIVER);
    list(&driver.join("gpus"), 1, &mut found);
    list(&driver.join("capabilities"), 4, &mut found);
    list(&root.join(amd::TOPOLOGY), 1, &mut found);
    list(&root.join("dev/dri"), 1, &mut found);
    found
}

fn list(folder: &Path, depth: u32, found: &mut BTreeSet<PathBuf>) {
    for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
        if depth > 1 {
            list(&entry.path(), depth - 1, found);
        }
        found.insert(entry.path());
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::gpu::nvidia::tests::made_up;
    use crate::gpu::tests::tree;

    #[test]
    fn hw_5_a_survey_goes_stale_when_gpus_come_or_go() {
        let root = tree(&[]);
        let root = root.path();
        let bare = Survey::of(root, || panic!("there is no driver to ask"));
        assert!(!bare.is_stale_in(root));

        let card = root.join("proc/driver/nvidia/gpus/0000:01:00.0");
        fs::create_dir_all(&card).unwrap();
        assert!(bare.is_stale_in(root));
        assert!(Survey::of(root, || (Vec::new(), Some("no library".into()))).is_stale_in(root));
        let found = Survey::of(root, || (vec![made_up("Tesla T4", 1, 0)], None));
        assert_eq!((found.gpus.gres().len(), found.is_stale_in(root)), (1, false));

        fs::remove_dir(&card).unwrap();
        assert!(found.is_stale_in(root));
    }
}
