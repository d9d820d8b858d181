//! What jobs need of the machine.

use std::fs;
use std::path::{Path, PathBuf};

use drover_agent::{Confinement, Survey};
use drover_cloud::AgentProcess;
use drover_wire::ClusterDir;
use nix::unistd::Pid;

use super::{Finding, fault, fine, warning};

/// A few hundred tasks or hosts would use these up.
const LEAST_OPEN_FILES: u64 = 4096;
const AMPLE_OPEN_FILES: u64 = 65_536;
const NVIDIA: &str = "0x10de";
/// The PCI class of display and 3D controllers.
const DISPLAY_CLASS: &str = "0x03";

/// Daemons raise their limit to the hard one. With none running, that of this process is what one would get.
pub fn open_files(daemon: Option<Pid>) -> Option<Finding> {
    let limits = fs::read_to_string(format!("/proc/{}/limits", daemon.unwrap_or_else(Pid::this))).ok()?;
    let line = limits.lines().find_map(|line| line.strip_prefix("Max open files"))?;
    let most: u64 = line.split_whitespace().nth(1)?.parse().ok()?;
    let text =
        format!("{} may have {most}", if daemon.is_some() { "the daemon" } else { "a daemon started here" });
    let fix = format!(
        "restart it with LimitNOFILE={AMPLE_OPEN_FILES} in its unit, or after `ulimit -n {AMPLE_OPEN_FILES}`"
    );
    Some(match most {
        ..LEAST_OPEN_FILES => fault(text, fix),
        LEAST_OPEN_FILES..AMPLE_OPEN_FILES => warning(text, fix),
        _ => fine(text),
    })
}

/// Those of the agents that are running on this machine.
pub fn spools(dir: &ClusterDir) -> Vec<PathBuf> {
    let entries = [dir.nodes(), dir.instances()].into_iter().flat_map(fs::read_dir).flatten().flatten();
    let agents = entries.map(|entry| AgentProcess { spool: entry.path() });
    agents.filter(AgentProcess::is_running).map(|agent| agent.spool).collect()
}

/// Only an agent can tell, since it runs in another cgroup than this command does.
pub fn cgroups(spools: &[PathBuf], is_unused: bool) -> Option<Finding> {
    const KERNEL: &str =
        "boot with cgroup_enable=memory, or in a container, mount /sys/fs/cgroup for writing";
    if is_unused {
        let offered = fs::read_to_string("/sys/fs/cgroup/cgroup.controllers").unwrap_or_default();
        let has_memory = offered.contains("memory") || Path::new("/sys/fs/cgroup/memory/tasks").exists();
        return Some(if has_memory {
            fine("the kernel offers them")
        } else {
            warning("there is no memory controller", KERNEL)
        });
    }
    let found = spools.iter().filter_map(|spool| Confinement::of_spool(spool));
    found.map(confinement).max_by_key(|finding| finding.verdict != super::Verdict::Fine)
}

fn confinement(confinement: Confinement) -> Finding {
    const UNFENCED: &str = "memory is only sampled, and CPUs and GPUs are not fenced off";
    match confinement {
        Confinement::Unprivileged => {
            warning(format_args!("the agent is not root, so {UNFENCED}"), "run the cluster as root")
        }
        Confinement::Failed(cause) => fault(
            format_args!("{UNFENCED}: {cause}"),
            "run it from the package's units, or under `systemd-run --scope -p Delegate=yes`, with /sys/fs/cgroup writable",
        ),
        Confinement::Cgroup { path, unfenced } if unfenced.is_empty() => {
            fine(format_args!("jobs are confined beneath {path}"))
        }
        Confinement::Cgroup { unfenced, .. } => warning(
            format_args!("{} are not fenced off", unfenced.join(" and ")),
            "use cgroup version 2, with cpuset delegated (systemd 244 or later) and BPF allowed",
        ),
    }
}

pub fn gpus() -> Finding {
    let survey = Survey::take();
    let found: Vec<_> = survey
        .gpus
        .gres()
        .into_iter()
        .map(|gres| format!("{} {}", gres.count, gres.kind.unwrap_or_default()))
        .collect();
    match survey.problem {
        Some(problem) => fault(
            format_args!("NVIDIA's driver is here, but NVML cannot list its GPUs: {problem}"),
            "install the libnvidia-ml.so.1 that matches the driver, and check that `nvidia-smi` works",
        ),
        None if !found.is_empty() => fine(found.join(", ")),
        None if has_nvidia_card() => {
            warning("an NVIDIA card has no driver", "install NVIDIA's driver; the agent then finds it")
        }
        None => fine("there are none"),
    }
}

fn has_nvidia_card() -> bool {
    fs::read_dir("/sys/bus/pci/devices").into_iter().flatten().flatten().any(|device| {
        let is =
            |file, start| fs::read_to_string(device.path().join(file)).is_ok_and(|it| it.starts_with(start));
        is("vendor", NVIDIA) && is("class", DISPLAY_CLASS)
    })
}

pub fn pmix() -> Finding {
    match drover_agent::check_pmix() {
        Ok(()) => fine("libpmix loads, so Open MPI can run under srun"),
        Err(problem) => {
            warning(problem, "for `srun --mpi=pmix`, install libpmix2 (on Red Hat's systems, pmix)")
        }
    }
}
