//! `sprio`.

use std::ffi::OsString;

use drover_model::Refusal;
use drover_slurm::Failure;
use drover_slurm::listing::Asked;
use drover_slurm::sprio::Sprio;
use drover_wire::{Client, ClientError};

use super::{call_failure, print, users, warn};

pub fn main(arguments: &[OsString]) -> Result<(), Failure> {
    let sprio = match Sprio::parse(arguments, &|name| std::env::var(name).ok(), &users::uid)? {
        Asked::Text(text) => return print(text),
        Asked::Listing(sprio) => sprio,
    };
    warn(&sprio.frame.complaints);
    let mut client = Client::from_environment();
    let failed = |error| call_failure("slurm_load_ctl_conf error: ", &error);
    let config = client.cluster().map_err(failed)?.config;
    warn(&sprio.frame.check_clusters("sprio", &config.name)?);
    let jobs = match sprio.query(&config)?.map(|query| client.queue(query)) {
        None | Some(Err(ClientError::Refused(Refusal::UnknownJob))) => Vec::new(),
        Some(answer) => {
            answer.map_err(|error| call_failure("Couldn't get priority factors from controller: ", &error))?
        }
    };
    sprio.write(&jobs, &config, &mut |text| print(text))
}
