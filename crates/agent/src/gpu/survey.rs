//! A search for GPUs, and a cheap way to tell that another is due.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use drover_model::{Fault, FaultyPart};

use super::{HostGpus, amd, nvidia, nvml};

#[derive(Clone, Debug, Default)]
pub struct Survey {
    pub gpus: HostGpus,
    /// Why NVIDIA's driver, which is there, could not tell of all its cards.
    pub problem: Option<String>,
    pub faults: Vec<Fault>,
    signs: BTreeSet<PathBuf>,
}

impl Survey {
    pub fn take() -> Self {
        Self::of(Path::new("/"), nvml::cards)
    }

    pub fn is_stale(&self) -> bool {
        self.is_stale_in(Path::new("/"))
    }

    fn of(root: &Path, ask_nvml: impl FnOnce() -> nvml::Listing) -> Self {
        // Read first, so that a change during the search causes another.
        let (signs, mut faults) = (signs(root), Vec::new());
        let listing = if nvidia::has_driver(root) { ask_nvml() } else { Ok((Vec::new(), None)) };
        let (cards, problem) = listing.unwrap_or_else(|problem| {
            faults.push(Fault {
                part: FaultyPart::GpuDriver,
                cause: format!("NVIDIA's driver fails: {problem}"),
            });
            (Vec::new(), Some(problem))
        });
        for card in cards.iter().filter(|card| card.memory_errors > 0) {
            let parts = nvidia::describe(root, vec![card.clone()]);
            faults.push(bad_memory(parts.into_iter().map(|gpu| gpu.id).collect()));
        }
        let (mut gpus, amds) = (nvidia::describe(root, cards), amd::find(root));
        let spoilt = amds.iter().filter(|gpu| amd::memory_errors(root, gpu) > 0);
        faults.extend(spoilt.map(|gpu| bad_memory(vec![gpu.id.clone()])));
        gpus.extend(amds);
        Self { gpus: HostGpus::new(gpus), problem, faults, signs }
    }

    /// GPUs that have stopped answering stay in the list as faulty, so that the others keep their numbers.
    pub fn following(mut self, last: &Self) -> Self {
        let found = self.gpus.ids();
        let silent: Vec<_> = last.gpus.ids().into_iter().filter(|id| !found.contains(id)).collect();
        if let Some(problem) = self.problem.as_ref().filter(|_| !silent.is_empty()) {
            if self.faults.iter().all(|fault| fault.part != FaultyPart::GpuDriver) {
                let cause = format!("GPU {} does not answer: {problem}", silent.join(","));
                self.faults.push(Fault { part: FaultyPart::Gpus(silent), cause });
            }
            self.gpus = last.gpus.clone();
        }
        self
    }

    /// A driver's library is often installed after the driver, so a failure is always tried again.
    fn is_stale_in(&self, root: &Path) -> bool {
        self.problem.is_some() || !self.faults.is_empty() || self.signs != signs(root)
    }
}

fn bad_memory(ids: Vec<String>) -> Fault {
    Fault {
        cause: format!("GPU {} has uncorrectable memory errors", ids.join(",")),
        part: FaultyPart::Gpus(ids),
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
        assert!(Survey::of(root, || Err("no library".into())).is_stale_in(root));
        let found = Survey::of(root, || Ok((vec![made_up("Tesla T4", 1, 0)], None)));
        assert_eq!((found.gpus.gres().len(), found.is_stale_in(root)), (1, false));

        // A driver that is upgraded under running jobs takes no GPU from them.
        let mismatched = Survey::of(root, || Err("version mismatch".into())).following(&found);
        assert_eq!((&mismatched.gpus, &mismatched.faults[0].part), (&found.gpus, &FaultyPart::GpuDriver));

        fs::remove_dir(&card).unwrap();
        assert!(found.is_stale_in(root));
    }
}
