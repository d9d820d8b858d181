//! `sshare`.

use std::ffi::OsString;

use drover_slurm::Failure;
use drover_slurm::listing::Asked;
use drover_slurm::sshare::{Caller, Sshare};
use drover_wire::Client;

use super::{call_failure, print, users, warn};

pub fn main(arguments: &[OsString]) -> Result<(), Failure> {
    let user_name = &|uid| Some(users::user_name(uid)).filter(|name| *name != uid.to_string());
    let caller = Caller { name: &users::user_name(users::current_uid()), user_name };
    let sshare = match Sshare::parse(arguments, &caller)? {
        Asked::Text(text) => return print(text),
        Asked::Listing(sshare) => sshare,
    };
    warn(&sshare.remarks());
    let mut client = Client::from_environment();
    let failed = |error| call_failure("Couldn't get shares from controller: ", &error);
    let config = client.cluster().map_err(failed)?.config;
    warn(&sshare.frame.check_clusters("sshare", &config.name)?);
    sshare.write(&client.shares().map_err(failed)?, &config, &mut |text| print(text))
}
