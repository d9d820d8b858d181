//! `drover plan` and `apply` for a cluster in a cloud, and `destroy`, `ssh` and `list`.

use std::io::{self, IsTerminal};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use drover_cloud::provider::Environment;
use drover_deploy::{Consent, Console, Doomed, Options, Target, Visit, Workstation};
use drover_slurm::display::Clock;
use drover_wire::ClusterDir;

use super::report::{header, table};
use super::variables::Set;
use super::{file, note, print};
use crate::slurm::warn;

#[derive(clap::Args)]
pub struct ChangeArguments {
    #[command(flatten)]
    set: Set,
    /// In place of a file, take the blueprint that this deployed cluster had before its latest `apply`
    #[arg(long, value_name = "NAME", conflicts_with_all = ["file", "assignments"])]
    previous: Option<String>,
    /// Let a head, disk or file system be replaced or deleted: head, standby, state, standby-state, shared, or a
    /// managed path such as /home. Give it once for each
    #[arg(long, value_name = "NAME")]
    allow_destroy: Vec<String>,
    /// Make a machine anew, from the current image: head, standby or login-N. A head's disks are kept
    #[arg(long, value_name = "NAME")]
    replace: Vec<String>,
    /// First release this lock on OpenTofu's state, which a command that has ended left behind
    #[arg(long, value_name = "ID")]
    unlock: Option<String>,
    #[arg(required_unless_present = "previous")]
    file: Option<PathBuf>,
}

#[derive(clap::Args)]
pub struct DestroyArguments {
    /// Do not ask first. Data still needs --delete-data
    #[arg(short, long)]
    yes: bool,
    /// Delete the cluster's disks and managed file systems without asking
    #[arg(long)]
    delete_data: bool,
    #[command(flatten)]
    set: Set,
    /// First release this lock on OpenTofu's state, which a command that has ended left behind
    #[arg(long, value_name = "ID")]
    unlock: Option<String>,
    /// The cluster's name, or its blueprint: a path with a / in it, or one that ends in .yaml or .yml
    #[arg(value_name = "NAME|FILE")]
    file: String,
}

#[derive(clap::Args)]
pub struct SshArguments {
    /// Go to the first login machine, not the head
    #[arg(long)]
    login: bool,
    /// Log in as this user, with your own SSH keys [default: drover-admin, who has sudo]
    #[arg(long, value_name = "USER")]
    user: Option<String>,
    /// The cluster [default: the only one that is deployed]
    name: Option<String>,
    /// What to run. As with ssh, the machine's shell reads these words
    #[arg(last = true)]
    command: Vec<String>,
}

struct Terminal;

impl Console for Terminal {
    fn say(&self, text: &str) -> Result<()> {
        print(text)
    }

    fn progress(&self, line: &str) {
        warn(&format!("{line}\n"));
    }

    fn can_ask(&self) -> bool {
        io::stdin().is_terminal()
    }

    fn confirm(&self, verb: &str) -> Result<()> {
        file::confirm(verb)
    }
}

pub(super) fn workstation(dir: &ClusterDir) -> Result<Workstation<'static>> {
    Ok(Workstation {
        folder: std::path::absolute(dir.path())?.join("deployments"),
        binary: std::env::current_exe()?,
        environment: Environment::of_this_process(),
        console: &Terminal,
    })
}

/// A controller's, a standby's or a joined host's, whether or not it is running.
pub(super) fn holds_a_cluster(dir: &ClusterDir) -> bool {
    [dir.socket(), dir.state()].iter().any(|path| path.exists())
}

/// `plan`, or with `yes`, `apply`.
pub fn change(dir: ClusterDir, arguments: ChangeArguments, yes: Option<bool>) -> Result<()> {
    let ChangeArguments { set, previous, allow_destroy, replace, unlock, file } = arguments;
    let (station, variables, file) = (workstation(&dir)?, set.variables(), file.unwrap_or_default());
    let target = match &previous {
        Some(name) => Some(drover_deploy::previous(&station, name)?),
        None if holds_a_cluster(&dir) && !station.folder.exists() => None,
        None if holds_a_cluster(&dir) => {
            Target::read(&file, &variables)?.filter(|it| station.has_deployed(it))
        }
        None => Target::read(&file, &variables)?,
    };
    let Some(target) = target else {
        ensure!(
            allow_destroy.is_empty() && replace.is_empty() && unlock.is_none(),
            "--allow-destroy, --replace and --unlock are for a blueprint with a real cloud, and a --dir that holds \
             no cluster of its own"
        );
        return match yes {
            Some(yes) => file::apply(dir, &file, variables, yes),
            None => file::plan(dir, &file, &variables),
        };
    };
    target.notes().iter().for_each(|it| note(it));
    let options =
        Options { yes: yes == Some(true), allow_destroy, replace, unlock, is_restoring: previous.is_some() };
    match yes {
        Some(_) => drover_deploy::apply(&station, &target, &options),
        None => drover_deploy::plan(&station, &target, &options),
    }
}

pub fn destroy(dir: &ClusterDir, arguments: DestroyArguments) -> Result<()> {
    let DestroyArguments { yes, delete_data, set, unlock, file } = arguments;
    let variables = set.variables();
    let doomed = if file.contains('/') || file.ends_with(".yaml") || file.ends_with(".yml") {
        let target = Target::read(Path::new(&file), &variables)?;
        let elsewhere = || format!("{file} names no real cloud; `drover down` ends a cluster that runs here");
        Doomed::Blueprint(Box::new(target.with_context(elsewhere)?))
    } else if variables.is_empty() {
        Doomed::Name(file)
    } else {
        bail!("--set goes with a blueprint, not with a cluster's name");
    };
    drover_deploy::destroy(&workstation(dir)?, &doomed, &Consent { yes, delete_data, unlock })
}

pub fn ssh(dir: &ClusterDir, SshArguments { login, user, name, command }: SshArguments) -> Result<()> {
    let mut ssh =
        drover_deploy::ssh(&workstation(dir)?, &Visit { name, login, user, command, tunnel: None })?;
    Err(ssh.exec()).context("cannot run ssh; install OpenSSH's client")
}

pub fn list(dir: &ClusterDir) -> Result<()> {
    let clock = Clock::from_environment(drover_wire::now());
    let mut rows = vec![header("NAME,CLOUD,STATE,SINCE,HEAD,LOGIN")];
    for it in drover_deploy::list(&workstation(dir)?)? {
        let [head, login] = [it.head, it.login].map(|it| it.map(|it| it.to_string()).unwrap_or_default());
        rows.push(vec![it.name, it.place, it.stage.into(), clock.timestamp_or(it.since, ""), head, login]);
    }
    if rows.len() == 1 {
        warn(&format!("drover: no cluster is deployed from {}\n", dir.path().display()));
        return Ok(());
    }
    print(table("<<<<<<", &rows))
}
