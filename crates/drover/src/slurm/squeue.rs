//! `squeue`.

use std::ffi::OsString;

use drover_api::slurm::views::{job_states, jobs, steps};
use drover_model::{JobView, Refusal};
use drover_slurm::Failure;
use drover_slurm::display::Clock;
use drover_slurm::listing::Asked;
use drover_slurm::squeue::{Caller, Squeue};
use drover_wire::{Client, ClientError};

use super::structured::Printer;
use super::{call_failure, print, users, warn};

fn print_structured(
    squeue: &Squeue,
    mut views: Vec<JobView>,
    printer: &Printer,
    client: &mut Client,
) -> Result<(), Failure> {
    squeue.narrow(&mut views);
    if squeue.lists_steps() {
        printer.print(client, |call| steps::list(call, &views))
    } else if squeue.only_state {
        printer.print(client, |_| Ok(job_states::list(&views)))
    } else {
        printer.print(client, |call| jobs::list(call, views))
    }
}

pub fn main(arguments: &[OsString]) -> Result<(), Failure> {
    let caller = Caller {
        uid: users::current_uid(),
        variables: &|name| std::env::var(name).ok(),
        find_user: &users::uid,
    };
    let mut squeue = match Squeue::parse(arguments, &caller)? {
        Asked::Text(text) => return print(text),
        Asked::Listing(squeue) => squeue,
    };
    let mut clock = Clock::from_environment(drover_wire::now());
    let printer = Printer::new("squeue", squeue.frame.structured.as_ref(), arguments)?;
    warn(&squeue.frame.complaints);
    warn(&clock.complaint("squeue").unwrap_or_default());

    let mut client = Client::from_environment();
    let failed = |error| call_failure("slurm_load_jobs error: ", &error);
    let cluster = squeue.needs_cluster().then(|| client.cluster()).transpose().map_err(failed)?;
    if let Some(cluster) = &cluster {
        warn(&squeue.frame.check_clusters("squeue", &cluster.config.name)?);
    }
    if !squeue.hosts.is_empty() {
        let this_host = nix::unistd::gethostname().unwrap_or_default();
        squeue.choose_nodes(&client.node_outlines().map_err(failed)?, &this_host.to_string_lossy())?;
    }
    loop {
        let mut jobs = match client.queue(squeue.query()) {
            Err(ClientError::Refused(Refusal::UnknownJob)) if !squeue.insists_on_job() => Vec::new(),
            answer => answer.map_err(failed)?,
        };
        clock.now = drover_wire::now();
        match &printer {
            Some(printer) => print_structured(&squeue, std::mem::take(&mut jobs), printer, &mut client)?,
            None => squeue.write(&mut jobs, cluster.as_ref(), &clock, &mut |text| print(text))?,
        }
        let Some(pause) = squeue.frame.iterate else {
            // The process ends sooner than a long queue is freed.
            std::mem::forget(jobs);
            return Ok(());
        };
        print("\n")?;
        std::thread::sleep(pause);
    }
}
