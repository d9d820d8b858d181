//! `drover restore`.

use std::path::PathBuf;

use anyhow::{Result, ensure};
use drover_controller::{Backup, Destination};
use drover_wire::ClusterDir;

use super::service::{SETTINGS_FILE, Service, setting};
use super::{down, file, print, up};

#[derive(clap::Args)]
pub struct RestoreArguments {
    /// Keep the state in this PostgreSQL database from now on
    #[arg(long, value_name = "URL", env = up::DATABASE_VARIABLE, hide_env_values = true)]
    database: Option<String>,
    /// Keep the state in the cluster's folder from now on
    #[arg(long, conflicts_with = "database")]
    sqlite: bool,
    /// Do not ask first
    #[arg(short, long)]
    yes: bool,
    /// What `drover backup` wrote
    file: PathBuf,
}

pub fn restore(dir: ClusterDir, arguments: RestoreArguments) -> Result<()> {
    ensure!(!dir.membership_file().exists(), "this host has joined a cluster; restore on its controller");
    let backup = Backup::open(&arguments.file)?;
    let service = Service::of(&dir);
    if service.is_some() && (arguments.sqlite || arguments.database.is_some()) {
        let settings = std::fs::read_to_string(SETTINGS_FILE).unwrap_or_default();
        ensure!(
            setting(&settings, up::DATABASE_VARIABLE)
                .is_none_or(|url| Some(url) == arguments.database.as_deref()),
            "the controller would start on the database that {} names in {SETTINGS_FILE}; change or remove that line first",
            up::DATABASE_VARIABLE
        );
    }
    if !arguments.yes && dir.state().exists() {
        print(
            "All that has happened since the backup will be forgotten, and jobs that have ended since will run again.\n",
        )?;
        file::confirm("Restore")?;
    }
    let destination = match arguments.database {
        Some(url) => Destination::Database(url),
        None if arguments.sqlite => Destination::Folder,
        None => Destination::AsBefore,
    };
    up::set_umask();
    let service = service.filter(|service| service.is_active());
    let was_running = down::stop(&dir)?;
    let restored =
        backup.restore(&dir, destination, |text| crate::slurm::warn(&format!("drover: warning: {text}\n")));
    // A restore that failed changed nothing, so the cluster can go on as it was.
    let resumed = match service {
        Some(service) => service.control(&["restart"]),
        None if was_running => up::run(dir, up::Arguments::resume(true)),
        None => Ok(()),
    };
    if let Some(kept) = restored? {
        print(format!("The state that was replaced is in {}.\n", kept.display()))?;
    }
    resumed?;
    print(if was_running { "Restored.\n" } else { "Restored; `drover up` starts the cluster.\n" })
}
