//! `drover replay`.

mod assumptions;
mod measures;
mod render;

use std::fs::File;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use drover_blueprint::Variables;
use drover_model::ClusterConfig;
use drover_replay::{Site, Workload};
use drover_slurm::display::{Clock, counted};

use self::assumptions::{Machines, Route};
use super::{note, print, variables};

#[derive(clap::Args)]
pub struct Arguments {
    /// What sacct printed, or a file in the Standard Workload Format. `-` is standard input
    workload: PathBuf,
    /// A blueprint or slurm.conf. Several are shown side by side
    #[arg(required = true)]
    file: Vec<PathBuf>,
    /// The size of a cloud's machine type, or of nodes that the file leaves to be measured, as in
    /// m6i.xlarge:cpus=4,memory=15GiB. It also takes threads_per_core, gpus, gpu_type and price
    #[arg(long, value_name = "TYPE|NODES:KEY=VALUE,...", value_parser = assumptions::machines)]
    machine: Vec<Machines>,
    /// How long a machine takes to join [default: the local cloud's boot_time, else 60s]
    #[arg(long, value_name = "DURATION", value_parser = drover_blueprint::duration)]
    boot_time: Option<Duration>,
    /// Send the jobs of partition OLD to NEW. With no OLD, those of every partition that the file lacks
    #[arg(long, value_name = "[OLD=]NEW", value_parser = assumptions::route)]
    partition: Vec<Route>,
    /// Begin with the accounts, users and QOS in this file, which `sacctmgr dump` wrote
    #[arg(long, value_name = "FILE")]
    accounts: Option<PathBuf>,
    #[command(flatten)]
    set: variables::Set,
    /// How many partitions, accounts and users to list: those that used the most CPU time
    #[arg(long, value_name = "N", default_value_t = 10, conflicts_with_all = ["parsable", "jobs"])]
    top: usize,
    /// Print FILE|KIND|NAME|MEASURE|VALUE for every figure, in seconds, hours, fractions and dollars
    #[arg(short = 'P', long)]
    parsable: bool,
    /// Print what became of each job instead, with | between the cells
    #[arg(long, conflicts_with = "parsable")]
    jobs: bool,
}

pub fn run(arguments: Arguments) -> Result<()> {
    let (files, variables) = (&arguments.file, arguments.set.variables());
    let configs = files.iter().map(|file| load(file, &variables)).collect::<Result<Vec<_>>>()?;
    let mut assumed =
        assumptions::gather(arguments.machine, arguments.boot_time, arguments.partition, &configs)?;
    assumed.accounts = arguments.accounts.as_deref().map(assumptions::accounts).transpose()?;
    let blame = |file: &PathBuf, fault: String| anyhow!("{}: {fault}", file.display());
    let site = |(config, file)| Site::new(config, &assumed).map_err(|fault| blame(file, fault));
    let sites = configs.into_iter().zip(files).map(site).collect::<Result<Vec<_>>>()?;
    for (site, file) in sites.iter().zip(files) {
        site.notes.iter().for_each(|it| note(&format!("{}: {it}", file.display())));
    }
    let clock = Clock::from_environment(drover_wire::now());
    let workload =
        read(&arguments.workload, &clock).with_context(|| arguments.workload.display().to_string())?;
    let outcomes = std::thread::scope(|scope| {
        let threads = Vec::from_iter(sites.iter().map(|site| scope.spawn(|| site.replay(&workload))));
        Vec::from_iter(
            threads.into_iter().map(|it| it.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))),
        )
    });
    let mut trials = Vec::new();
    for (outcome, file) in outcomes.into_iter().zip(files) {
        trials.push(render::Trial::new(file, outcome.map_err(|fault| blame(file, fault))?));
    }
    if arguments.jobs || arguments.parsable {
        omissions(&workload).for_each(|it| note(&it));
    }
    match (arguments.jobs, arguments.parsable) {
        (true, _) => print(render::jobs(&trials, &clock)),
        (_, true) => print(render::parsable(&workload, &trials)),
        _ => print(render::report(&workload, &trials, arguments.top, &clock)),
    }
}

/// A replay reaches no cloud, so a blank such as a project's id does no harm.
fn load(file: &Path, variables: &Variables) -> Result<ClusterConfig> {
    let loaded = drover_blueprint::load_with(file, variables)?;
    if !loaded.placeholders.is_empty() {
        let blanks = counted(loaded.placeholders.len(), "placeholder");
        note(&format!("{}: it has {blanks}, which `drover check` lists", file.display()));
    }
    Ok(loaded.config)
}

fn read(file: &Path, clock: &Clock) -> Result<Workload> {
    Ok(match file == Path::new("-") {
        true => Workload::read(std::io::stdin().lock(), clock.zone())?,
        false => Workload::read(File::open(file)?, clock.zone())?,
    })
}

/// What the workload's file has that the replay does not.
fn omissions(workload: &Workload) -> impl Iterator<Item = String> {
    let left_out = workload
        .left_out
        .iter()
        .map(|(reason, count)| format!("{} left out: {reason}", counted(*count, "job")));
    let unfinished = format!(
        "{} replayed only up to the time of the listing",
        counted(workload.unfinished, "running job")
    );
    left_out.chain((workload.unfinished > 0).then_some(unfinished))
}
