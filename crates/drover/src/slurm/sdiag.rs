//! `sdiag`.

use std::ffi::OsString;

use drover_api::slurm::views::statistics;
use drover_slurm::display::Clock;
use drover_slurm::{Failure, messages, sdiag};
use drover_wire::{Client, ClientError, Reply, Request};

use super::structured::Printer;
use super::{call_failure, print, users};

pub fn main(arguments: &[OsString]) -> Result<(), Failure> {
    let asked = sdiag::parse(arguments, &|name| std::env::var(name).ok())?;
    if let Some(text) = &asked.answer {
        return print(text);
    }
    let printer = Printer::new("sdiag", asked.structured.as_ref(), arguments)?;
    let (request, prefix) = match asked.reset {
        true => (Request::ResetStatistics, "slurm_reset_statistics: "),
        false => (Request::Statistics, "slurm_get_statistics: "),
    };
    let failed = |error| Failure { code: 255, ..call_failure(prefix, &error) };
    let mut client = Client::from_environment();
    if let Some(wanted) = &asked.cluster {
        messages::check_cluster("sdiag", wanted, &client.cluster().map_err(failed)?.config.name)?;
    }
    if let Some(printer) = printer.filter(|_| !asked.reset) {
        return printer.print(&mut client, statistics::read);
    }
    match client.call(&request).map_err(failed)? {
        Reply::Done => print("Reset scheduling statistics\n"),
        Reply::Statistics(all) => {
            print(asked.report(&all, &Clock::from_environment(all.at), &users::user_name))
        }
        _ => Err(failed(ClientError::unexpected())),
    }
}
