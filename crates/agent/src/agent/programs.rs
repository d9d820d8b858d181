//! Runs the site's programs that lie on the node: its health check, and the one for unkillable steps.

use std::process::Stdio;
use std::time::Duration;

use drover_model::StepId;
use drover_slurm::display;
use drover_wire::{ClusterDir, DIR_VARIABLE};
use nix::sys::signal::{Signal, killpg};
use nix::unistd::Pid;
use tokio::process::Command;
use tokio::task::JoinHandle;
use tracing::warn;

use crate::protocol::{SYSTEM_PATH, Site};

const HEALTH_CHECK_LIMIT: Duration = Duration::from_secs(60);
const UNKILLABLE_PROGRAM_LIMIT: Duration = Duration::from_secs(300);

#[derive(Default)]
pub struct HealthChecks {
    last: Option<JoinHandle<()>>,
}

impl HealthChecks {
    /// Checks never overlap, so one that hangs does not pile up.
    pub fn begin(&mut self, site: &Site, program: &str, only_if_first: bool) {
        if self.last.as_ref().is_none_or(|last| last.is_finished() && !only_if_first) {
            self.last = Some(spawn("HealthCheckProgram", site, command(site, program), HEALTH_CHECK_LIMIT));
        }
    }
}

pub fn report_unkillable(site: &Site, program: &str, step: StepId) {
    let (mut command, job, step) =
        (command(site, program), step.run.job.to_string(), display::step_number(step.number));
    command.envs([
        ("SLURM_JOB_ID", &job),
        ("SLURM_JOBID", &job),
        ("SLURM_STEP_ID", &step),
        ("SLURM_STEPID", &step),
    ]);
    spawn("UnkillableStepProgram", site, command, UNKILLABLE_PROGRAM_LIMIT);
}

fn command(site: &Site, program: &str) -> Command {
    let (mut command, dir) = (Command::new(program), ClusterDir::new(&site.cluster_dir));
    let mut search_path = dir.bin().into_os_string();
    search_path.push(format!(":{SYSTEM_PATH}"));
    command.env_clear().env("PATH", search_path).env(DIR_VARIABLE, dir.path());
    command.env("SLURMD_NODENAME", site.node.as_str()).current_dir("/").process_group(0);
    command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
    command
}

fn spawn(key: &'static str, site: &Site, command: Command, limit: Duration) -> JoinHandle<()> {
    let node = site.node.clone();
    tokio::spawn(async move {
        if let Err(error) = run(command, limit).await {
            warn!(node = node.as_str(), error, "{key} failed");
        }
    })
}

async fn run(mut command: Command, limit: Duration) -> Result<(), String> {
    // Even starting it can hang, on a file server that does not answer.
    let started = tokio::task::spawn_blocking(move || command.spawn()).await;
    let mut child =
        started.map_err(Into::into).flatten().map_err(|error: std::io::Error| error.to_string())?;
    match tokio::time::timeout(limit, child.wait()).await {
        Ok(Ok(status)) if status.success() => Ok(()),
        Ok(Ok(status)) => Err(status.to_string()),
        Ok(Err(error)) => Err(error.to_string()),
        Err(_) => {
            child
                .id()
                .into_iter()
                .for_each(|leader| _ = killpg(Pid::from_raw(leader as i32), Signal::SIGKILL));
            let _ = child.wait().await;
            Err(format!("it was killed after {} s", limit.as_secs()))
        }
    }
}
