//! A node's own folder. Users can pass through it to their scripts, and can list none of it.

use std::fs::{self, File, Permissions, TryLockError};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::time::Duration;

use drover_model::{Attempt, JobId, RunId, StepId, StepNumber, Timestamp};

use crate::record;

const SCRATCH_PREFIX: &str = "drover-step-";

#[derive(Clone, Debug)]
pub struct Spool(PathBuf);

/// Proof that this process is the spool's one agent.
pub struct Lock(File);

impl Lock {
    pub fn spool_is_gone(&self) -> bool {
        is_deleted(&self.0)
    }
}

pub fn is_deleted(file: &File) -> bool {
    file.metadata().is_ok_and(|metadata| metadata.nlink() == 0)
}

pub fn is_scratch(folder: impl AsRef<Path>) -> bool {
    folder.as_ref().file_name().is_some_and(|name| name.to_string_lossy().starts_with(SCRATCH_PREFIX))
}

impl Spool {
    pub fn new(path: impl Into<PathBuf>) -> Self {
        Self(path.into())
    }

    pub fn path(&self) -> &Path {
        &self.0
    }

    fn records(&self) -> PathBuf {
        self.0.join("steps")
    }

    fn scripts(&self) -> PathBuf {
        self.0.join("scripts")
    }

    /// Holds the copies of the site's scripts.
    pub fn site_scripts(&self) -> PathBuf {
        self.0.join("site")
    }

    /// What a prolog or epilog prints, while it runs.
    pub fn script_output(&self, step: StepId) -> PathBuf {
        self.scripts().join(format!("{}.out", file_name(step)))
    }

    /// What the last one to fail printed.
    pub fn failed_script_output(&self) -> PathBuf {
        self.0.join("failed-script.out")
    }

    /// Locked by the prolog or epilog whose turn it is.
    pub fn script_turn(&self) -> PathBuf {
        self.0.join("script.lock")
    }

    /// Holds a folder for each supervisor that shows its steps other names than the node's, by process id.
    pub fn views(&self) -> PathBuf {
        self.0.join("views")
    }

    pub fn sockets(&self) -> PathBuf {
        self.0.join("supervisors")
    }

    pub fn confinement(&self) -> PathBuf {
        self.0.join("confinement")
    }

    pub fn record(&self, step: StepId) -> PathBuf {
        self.records().join(file_name(step))
    }

    /// Where a step that has no cgroup says how much memory it holds. Each job has a folder.
    pub fn ledger(&self, step: StepId) -> PathBuf {
        self.0.join(format!("memory/{}.{}/{}", step.run.job, step.run.attempt, file_name(step)))
    }

    /// Scripts tell by the last word that they run from a copy.
    pub fn script(&self, run: RunId) -> PathBuf {
        self.scripts().join(format!("{}.{}.slurm_script", run.job, run.attempt))
    }

    /// Chooses a folder in memory for the step's owner to make. A link to it here lets it be removed
    /// whatever becomes of the supervisor.
    pub fn name_scratch(&self, step: StepId) -> io::Result<PathBuf> {
        let parent = Path::new(if Path::new("/dev/shm").is_dir() { "/dev/shm" } else { "/tmp" });
        let salt = u64::from_ne_bytes(drover_wire::random_bytes());
        let folder = parent.join(format!("{SCRATCH_PREFIX}{}-{salt:016x}", file_name(step)));
        std::os::unix::fs::symlink(&folder, self.scratch_link(step)).map(|()| folder)
    }

    pub fn remove_scratch(&self, step: StepId) {
        let link = self.scratch_link(step);
        if let Ok(folder) = fs::read_link(&link) {
            // It follows no link, so the owner can steer it to nothing else.
            let _ = fs::remove_dir_all(folder);
            let _ = fs::remove_file(link);
        }
    }

    fn scratch_link(&self, step: StepId) -> PathBuf {
        self.scripts().join(format!("{}.scratch", file_name(step)))
    }

    /// Waits up to `patience`, since an agent that was just killed may not yet have let go.
    pub fn lock(&self, patience: Duration) -> io::Result<Lock> {
        const PAUSE: Duration = Duration::from_millis(20);
        make_folder(&self.0, 0o711)?;
        let file = File::options().append(true).create(true).mode(0o600).open(self.0.join("agent.lock"))?;
        let mut waited = Duration::ZERO;
        while let Err(error) = file.try_lock() {
            match error {
                TryLockError::Error(error) => return Err(error),
                TryLockError::WouldBlock if waited >= patience => {
                    return Err(io::Error::new(ErrorKind::WouldBlock, "another agent is running there"));
                }
                TryLockError::WouldBlock => std::thread::sleep(PAUSE),
            }
            waited += PAUSE;
        }
        self.replace("agent.pid", &format!("{}\n", std::process::id()))?;
        Ok(Lock(file))
    }

    /// Makes the folders, and returns an id that changes whenever records may have been lost.
    ///
    /// Records are never synced, so they are complete only within one boot of the kernel.
    pub fn prepare(&self, kernel_boot: &str) -> io::Result<String> {
        let stored = fs::read_to_string(self.0.join("boot.id")).unwrap_or_default();
        let intact = stored.starts_with(&format!("{kernel_boot}+")) && self.records().exists();
        if !intact {
            self.end_boot()?;
        }
        make_folder(&self.records(), 0o700)?;
        make_folder(&self.sockets(), 0o700)?;
        make_folder(&self.scripts(), 0o711)?;
        for view in fs::read_dir(self.views()).into_iter().flatten().flatten() {
            if !Path::new("/proc").join(view.file_name()).exists() {
                let _ = fs::remove_dir_all(view.path());
            }
        }
        if intact {
            return Ok(stored);
        }
        let _ = fs::remove_dir_all(self.0.join("memory"));
        for step in self.recorded_steps()? {
            if record::read(&self.record(step)).report.is_none() {
                self.forget(step)?;
            }
        }
        let id = format!("{kernel_boot}+{:016x}", u64::from_ne_bytes(drover_wire::random_bytes()));
        self.replace("boot.id", &id)?;
        Ok(id)
    }

    /// Makes the next agent take this for another boot.
    pub fn end_boot(&self) -> io::Result<()> {
        remove(&self.0.join("boot.id"))
    }

    /// Whether this order to reboot is new. One that cannot be noted is obeyed all the same.
    pub fn claim_reboot(&self, issued: Timestamp) -> bool {
        let order = issued.0.to_string();
        let is_new = fs::read_to_string(self.0.join("reboot")).ok().as_ref() != Some(&order);
        let _ = self.replace("reboot", &order);
        is_new
    }

    /// Tries what every launch needs.
    pub fn probe(&self) -> io::Result<()> {
        let file = self.records().join("probe");
        fs::write(&file, [0; 4096]).and(remove(&file))
    }

    pub fn recorded_steps(&self) -> io::Result<Vec<StepId>> {
        let entries = fs::read_dir(self.records())?.collect::<io::Result<Vec<_>>>()?;
        Ok(entries.iter().filter_map(|entry| parse_file_name(entry.file_name().to_str()?)).collect())
    }

    /// The record goes last, so that a script is never left without one.
    pub fn forget(&self, step: StepId) -> io::Result<()> {
        if step.number == StepNumber::Batch {
            remove(&self.script(step.run))?;
        } else {
            self.remove_scratch(step);
        }
        if let StepNumber::Errand(_) = step.number {
            remove(&self.script_output(step))?;
        }
        remove(&self.record(step))
    }

    fn replace(&self, name: &str, text: &str) -> io::Result<()> {
        let draft = self.0.join(format!("{name}.new"));
        fs::write(&draft, text)?;
        fs::rename(draft, self.0.join(name))
    }
}

pub fn make_folder(path: &Path, mode: u32) -> io::Result<()> {
    fs::create_dir_all(path)?;
    fs::set_permissions(path, Permissions::from_mode(mode))
}

fn remove(path: &Path) -> io::Result<()> {
    fs::remove_file(path)
        .or_else(|error| if error.kind() == ErrorKind::NotFound { Ok(()) } else { Err(error) })
}

/// Such as `7.0.batch`: the job, the attempt and the step.
pub fn file_name(StepId { run, number }: StepId) -> String {
    match number {
        StepNumber::Batch => format!("{}.{}.batch", run.job, run.attempt),
        StepNumber::Numbered(number) => format!("{}.{}.{number}", run.job, run.attempt),
        StepNumber::Errand(number) => format!("{}.{}.e{number}", run.job, run.attempt),
    }
}

fn parse_file_name(name: &str) -> Option<StepId> {
    let (job, rest) = name.split_once('.')?;
    let (attempt, number) = rest.split_once('.')?;
    let run = RunId { job: JobId(job.parse().ok()?), attempt: Attempt(attempt.parse().ok()?) };
    let number = match number.strip_prefix('e') {
        _ if number == "batch" => StepNumber::Batch,
        Some(errand) => StepNumber::Errand(errand.parse().ok()?),
        None => StepNumber::Numbered(number.parse().ok()?),
    };
    Some(StepId { run, number })
}

#[cfg(test)]
mod tests {
    use drover_model::{StepResult, Usage};

    use super::*;
    use crate::record::Record;

    #[test]
    fn a_spool_has_one_agent_at_a_time() {
        let folder = tempfile::tempdir().unwrap();
        let spool = Spool::new(folder.path().join("n1"));
        let lock = spool.lock(Duration::ZERO).unwrap();
        assert_eq!(spool.lock(Duration::ZERO).err().map(|error| error.kind()), Some(ErrorKind::WouldBlock));
        assert!(!lock.spool_is_gone());
        fs::remove_dir_all(spool.path()).unwrap();
        assert!(lock.spool_is_gone());
    }

    #[test]
    fn the_boot_id_changes_exactly_when_records_may_be_lost() {
        let folder = tempfile::tempdir().unwrap();
        let spool = Spool::new(folder.path());
        let first = spool.prepare("a").unwrap();
        let [running, ended] = ["7.0.batch", "7.1.3"].map(|name| parse_file_name(name).unwrap());
        Record::claim(&spool.record(running)).unwrap();
        let report = record::report(ended, StepResult::Exited(Default::default()), Usage::default());
        Record::claim(&spool.record(ended)).unwrap().finish(&report).unwrap();

        assert_eq!(spool.prepare("a").unwrap(), first);
        assert_eq!(spool.recorded_steps().unwrap().len(), 2);

        let rebooted = spool.prepare("b").unwrap();
        assert_ne!(rebooted, first);
        assert_eq!(spool.recorded_steps().unwrap(), [ended]);

        fs::remove_dir_all(spool.records()).unwrap();
        assert_ne!(spool.prepare("b").unwrap(), rebooted);
    }
}
