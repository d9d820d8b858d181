//! `sshare`.

use std::ffi::OsString;

use drover_api::slurm::views::shares;
use drover_slurm::Failure;
use drover_slurm::listing::Asked;
use drover_slurm::sshare::{Caller, Sshare};
use drover_wire::Client;

use super::structured::Printer;
use super::{call_failure, print, users, warn};

pub fn main(arguments: &[OsString]) -> Result<(), Failure> {
    let user_name = &|uid| Some(users::user_name(uid)).filter(|name| *name != uid.to_string());
    let caller = Caller { name: &users::user_name(users::current_uid()), user_name };
    let sshare = match Sshare::parse(arguments, &caller)? {
        Asked::Text(text) => return print(text),
        Asked::Listing(sshare) => sshare,
    };
    let printer = Printer::new("sshare", sshare.frame.structured.as_ref(), arguments)?;
    warn(&sshare.remarks());
    let mut client = Client::from_environment();
    let failed = |error| call_failure("Couldn't get shares from controller: ", &error);
    let config = client.cluster().map_err(failed)?.config;
    warn(&sshare.frame.check_clusters("sshare", &config.name)?);
    if let Some(printer) = printer {
        return printer.print(&mut client, |call| shares::list(call, |share| sshare.admits(share)));
    }
    sshare.write(&client.shares().map_err(failed)?, &config, &mut |text| print(text))
}
