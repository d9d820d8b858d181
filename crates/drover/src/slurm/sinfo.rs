//! `sinfo`.

use std::ffi::OsString;

use drover_api::slurm::views::{node_groups, reservations};
use drover_slurm::Failure;
use drover_slurm::display::Clock;
use drover_slurm::listing::Asked;
use drover_slurm::sinfo::{Sinfo, Viewer};
use drover_wire::Client;

use super::structured::Printer;
use super::{call_failure, print, users, warn};

pub fn main(arguments: &[OsString]) -> Result<(), Failure> {
    let mut sinfo = match Sinfo::parse(arguments, &|name| std::env::var(name).ok())? {
        Asked::Text(text) => return print(text),
        Asked::Listing(sinfo) => sinfo,
    };
    let mut clock = Clock::from_environment(drover_wire::now());
    let printer = Printer::new("sinfo", sinfo.frame.structured.as_ref(), arguments)?;
    warn(&sinfo.frame.complaints);
    warn(&clock.complaint("sinfo").unwrap_or_default());

    let mut client = Client::from_environment();
    loop {
        let cluster = if sinfo.reservations { client.cluster() } else { client.cluster_with_partitions() };
        let cluster = cluster.map_err(|error| call_failure("slurm_load_partitions: ", &error))?;
        warn(&sinfo.frame.check_clusters("sinfo", &cluster.config.name)?);
        clock.now = drover_wire::now();
        if sinfo.reservations {
            let all =
                client.reservations().map_err(|error| call_failure("slurm_load_reservations: ", &error))?;
            match &printer {
                Some(printer) => printer.print(&mut client, |call| Ok(reservations::list(call, all)))?,
                None => {
                    sinfo.write_reservations(&cluster.config.name, &all, &clock, &mut |text| print(text))?
                }
            }
        } else {
            let nodes = client.nodes().map_err(|error| call_failure("slurm_load_node: ", &error))?;
            let viewer = Viewer { uid: users::current_uid(), clock: &clock, user_name: &users::user_name };
            match &printer {
                Some(printer) => printer.print(&mut client, |_| {
                    Ok(node_groups::list(&cluster, &nodes, sinfo.lines(&cluster, &nodes, &viewer)))
                })?,
                None => sinfo.write(&cluster, &nodes, &viewer, &mut |text| print(text))?,
            }
        }
        let Some(pause) = sinfo.frame.iterate else { return Ok(()) };
        print("\n")?;
        std::thread::sleep(pause);
    }
}
