//! `strigger`.

use std::ffi::OsString;
use std::path::Path;

use drover_model::Refusal;
use drover_slurm::strigger::{self, Mode, Parsed};
use drover_slurm::{Failure, messages};
use drover_wire::{Client, ClientError, Request};

use super::{call_failure, print, users, warn};

pub fn main(arguments: &[OsString]) -> Result<(), Failure> {
    let (mode, asked) = match strigger::parse(arguments, &users::uid)? {
        Parsed::Print(text) => return print(text),
        Parsed::Run(mode, asked) => (mode, asked),
    };
    let mut client = Client::from_environment();
    if let Some(wanted) = &asked.cluster {
        let cluster = client.cluster().map_err(|error| call_failure("strigger: error: ", &error))?;
        messages::check_cluster("strigger", wanted, &cluster.config.name)?;
    }
    match mode {
        Mode::Set => {
            let request = Box::new(asked.request(&|path| Path::new(path).is_file())?);
            match client.call(&Request::SetTrigger { key: drover_wire::new_request_key(), request }) {
                Ok(_) => Ok(()),
                Err(error @ ClientError::Refused(Refusal::NotOwner)) => {
                    Err(call_failure("slurm_set_trigger: ", &error).hint(
                        "only administrators may set triggers, unless the site has allow_user_triggers",
                    ))
                }
                Err(error) => Err(call_failure("slurm_set_trigger: ", &error)),
            }
        }
        Mode::Get => {
            let triggers = client
                .triggers(asked.filter)
                .map_err(|error| call_failure("slurm_get_triggers: ", &error))?;
            if asked.verbose {
                warn(&format!("strigger: Read {} trigger records\n", triggers.len()));
            }
            print(asked.listing(triggers.iter().map(|trigger| &**trigger)))
        }
        Mode::Clear => match client.call(&Request::ClearTriggers(asked.filter)) {
            Err(ClientError::Refused(Refusal::UnknownTrigger)) if asked.quiet => Ok(()),
            outcome => outcome.map(drop).map_err(|error| call_failure("slurm_clear_trigger: ", &error)),
        },
    }
}
