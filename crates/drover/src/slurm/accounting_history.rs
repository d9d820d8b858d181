//! The commands of `sacctmgr` that read or purge the history.

use drover_model::ArchiveOrder;
use drover_slurm::display::Clock;
use drover_slurm::sacctmgr::history::{Asked, Surroundings, archive};
use drover_slurm::{Failure, messages};
use drover_wire::{Client, ClientError};

use super::{call_failure, print, users, warn};

const PREFIX: &str = "sacctmgr: error: ";

pub fn show(client: &mut Client, asked: Asked) -> Result<(), Failure> {
    let clock = Clock::from_environment(drover_wire::now());
    let surroundings = Surroundings { clock, uid: &users::uid, user_name: &users::user_name };
    let history = asked.parse(&surroundings)?;
    let failure = |error| match error {
        ClientError::Refused(refusal @ drover_model::Refusal::Private(_)) => {
            messages::failure_then(PREFIX, &refusal, history.complaint())
        }
        _ => call_failure(PREFIX, &error),
    };
    let (cluster, mut annals) = (client.cluster().map_err(failure)?, Vec::new());
    for query in history.annal_queries() {
        annals.extend(client.annals(query).map_err(failure)?);
    }
    let usage = history.usage_query().map(|query| client.usage(query)).transpose().map_err(failure)?;
    print(history.render(&cluster.config.name, annals, &usage.unwrap_or_default(), &surroundings))
}

pub fn archive(client: &mut Client, order: ArchiveOrder) -> Result<(), Failure> {
    let purged = client.archive(order.clone()).map_err(|error| match error {
        ClientError::Refused(refusal) => archive::failure(&order, &refusal),
        _ => call_failure(PREFIX, &error),
    })?;
    warn(&archive::summary(&purged));
    Ok(())
}
